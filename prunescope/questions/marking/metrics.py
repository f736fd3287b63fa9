"""How public benchmarks ask for a reply, mark it and total the marks, and how alike texts are."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean
from types import SimpleNamespace

from rapidfuzz.distance import Levenshtein

from prunescope.core.words import edit_score, plain_text
from prunescope.questions.marking.words import UNSPACED, matches, words_of
from prunescope.records.questions import Question

LONG_METRICS = "edit", "rouge-l", "bleu"
FOR_LABELS, FOR_AGREEMENT = "rouge-l", "edit"
_LONG_WORDS = 8
# As rouge-score parts English, but it would drop every other script.
_WORD = re.compile(rf"[{UNSPACED}]|[^\s!-/:-@\[-`{{-~{UNSPACED}]+")
_UNSPACED = re.compile(f"[{UNSPACED}]")

_Marked = list[tuple[Question, float]]
_COGNITION = (
    "commonsense reasoning",
    "numerical calculation",
    "text translation",
    "code reasoning",
)


@dataclass(frozen=True)
class Metric:
    title: str
    suffix: str = "Answer the question using a single word or phrase."
    tokens: int = 16
    """The longest reply."""
    revision: int = 0
    """Raised when its marks change."""


ACCURACY = "accuracy"
"""The name of the default, which a question stores as no metric."""
METRICS = {
    "vqa": Metric("VQA accuracy"),
    "vqav2": Metric("VQAv2's accuracy"),
    "exact": Metric("exact match, ignoring case and punctuation"),
    "anls": Metric("ANLS", tokens=32),
    "relaxed": Metric("relaxed accuracy", "Answer the question with a single word.", revision=1),
    "pope": Metric("POPE's accuracy, F1 and share of yes", revision=1),
    "mme": Metric("MME's accuracy and scores"),
    "choice": Metric(
        "accuracy of the option's letter (choice)",
        "Answer with the option's letter from the given choices directly.",
    ),
    "medical": Metric("medical scores (accuracy if closed, recall if open)", tokens=32),
    "edit": Metric("one minus the normalised edit distance (edit)", "", revision=1),
    "rouge-l": Metric("ROUGE-L's F-measure", "", revision=1),
    "bleu": Metric("sentence BLEU", "", revision=1),
}

_VQA_MARKS = ';/[]"{}()=+\\_-><@`,?!'
_VQA_NUMBERS = "zero one two three four five six seven eight nine ten"
_VQA_SAME = {word: str(value) for value, word in enumerate(_VQA_NUMBERS.split())} | {"none": "0"}
_CONTRACTIONS = (
    "ain't aren't can't could've couldn't didn't doesn't don't hadn't hasn't haven't he'd how'd "
    "how'll isn't it'd it'll ma'am mightn't might've mustn't must've needn't o'clock oughtn't "
    "shan't should've shouldn't there'd they'd they'll they're they've wasn't we've weren't "
    "what'll what're what've where'd where've who'd who'll who've why'll why're won't would've "
    "wouldn't y'all you'd you'll you're you've"
)
_VQA_SAME |= {word.replace("'", ""): word for word in _CONTRACTIONS.split()}


def by_votes(hits: Sequence[bool]) -> float:
    """VQA accuracy: three of the others agreeing is enough, with each person left out in turn."""
    return fmean(min(1, (sum(hits) - own) / 3) for own in hits)


def textvqa_form(text: str) -> str:
    """TextVQA's normal form, which is VQAv2's after a pass of its own."""
    return vqav2_form(re.sub("[,?]", "", text.lower()).replace("'s", " 's"))


def vqav2_form(text: str) -> str:
    """The benchmark's own normal form, quirks included, so that scores can be compared."""
    plain = text = re.sub(r"[\n\t]", " ", text).strip()
    has_thousands = re.search(r"\d,\d", text)
    for mark in set(_VQA_MARKS) & set(text):
        dropped = has_thousands or f"{mark} " in text or f" {mark}" in text
        plain = plain.replace(mark, "" if dropped else " ")
    words = re.sub(r"\.(?!\d)", "", plain).lower().split()
    return " ".join(_VQA_SAME.get(word, word) for word in words if word not in ("a", "an", "the"))


def anls(reply: str, label: str) -> float:
    edits = Levenshtein.distance(*(" ".join(text.lower().split()) for text in (reply, label)))
    similarity = 1 - edits / max(len(reply), len(label), 1)
    return similarity if similarity >= 0.5 else 0.0


def relaxed(reply: str, label: str) -> bool:
    said, wanted = _number(reply), _number(label)
    if said is None or not wanted:
        return reply.lower() == label.lower()
    return abs(said - wanted) / abs(wanted) <= 0.05


def pope_reading(reply: str) -> str:
    """POPE's own rule, quirks included: a yes, unless its first sentence has No, no or not."""
    words = reply.split(".")[0].replace(",", "").split(" ")
    return "no" if {"No", "no", "not"} & set(words) else "yes"


def mme_reading(reply: str) -> str | None:
    start = reply.lower().replace(".", "").strip()
    return next((word for word in ("yes", "no") if word in start[:4] or start == word[0]), None)


def yes_or_no(reply: str) -> str | None:
    """The word that it starts with, or else the only one of the two that it holds."""
    for match in ("first-word", "contains"):
        if len(said := [word for word in ("yes", "no") if matches(reply, word, match)]) == 1:
            return said[0]
    return None


def closed(reply: str, label: str) -> bool:
    if words_of(label) in (("yes",), ("no",)):
        return yes_or_no(reply) == words_of(label)[0]
    return matches(reply, label, "contains")


def recall(reply: str, label: str) -> float:
    """LLaVA-Med's, in which a right word counts each time that it is said."""
    said, wanted = words_of(reply), words_of(label)
    hits, misses = sum(word in wanted for word in said), sum(word not in said for word in wanted)
    return hits / (hits + misses) if hits else 0.0


def _number(text: str) -> float | None:
    with suppress(ValueError):
        return float(text.rstrip("%")) / 100 if text.endswith("%") else float(text)
    return None


def is_long(text: str) -> bool:
    """Whether it is a sentence or more. Two characters of an unspaced script count as a word."""
    text = plain_text(text)
    return len(text.split()) + len(_UNSPACED.findall(text)) / 2 >= _LONG_WORDS


def has_long_label(labels: Sequence[str]) -> bool:
    return bool(labels) and all(map(is_long, labels))


def similarity(metric: str, reply: str, references: Sequence[str]) -> float:
    """A reply's mark against the nearest of ``references``, or for BLEU, against them all."""
    reply, *references = map(plain_text, (reply, *references))
    if reply in references:
        return 1.0
    if metric == "edit":
        return max(edit_score(reply, one) for one in references)
    # Each is imported only now, as that takes seconds, which the page should not wait for.
    if metric == "bleu":
        from sacrebleu import sentence_bleu

        words = "zh" if _UNSPACED.search(references[0]) else "13a"
        return min(1.0, float(sentence_bleu(reply, references, tokenize=words).score) / 100)
    from rouge_score.rouge_scorer import RougeScorer

    tokenizer = SimpleNamespace(tokenize=lambda text: _WORD.findall(text.lower()))
    scores = RougeScorer(["rougeL"], tokenizer=tokenizer).score_multi(references, reply)
    return float(scores["rougeL"].fmeasure)


def benchmark_scores(answered: Sequence[tuple[Question, float | None]]) -> dict[str, float]:
    """The benchmarks' own figures by title, in percent, but for MME's 200 a category."""
    totals = {"pope": _pope, "mme": _mme, "choice": _circular, "medical": _medical}
    marked = defaultdict[str, _Marked](list)
    for question, mark in answered:
        if question.metric in totals and mark is not None:
            marked[question.metric].append((question, mark))
    return {title: x for name, some in marked.items() for title, x in totals[name](some).items()}


def _pope(marked: _Marked) -> dict[str, float]:
    figures, categories = _yes_figures(marked), _by_capability(marked)
    if len(categories) > 1:
        figures |= {f"F1, {name}": _yes_figures(some)["F1"] for name, some in categories.items()}
    return figures


def _yes_figures(marked: _Marked) -> dict[str, float]:
    said_yes = [mark for question, mark in marked if bool(mark) == _expects_yes(question)]
    found = sum(said_yes)
    missed = sum(not mark for _, mark in marked) - (len(said_yes) - found)
    return {
        "Precision": 100 * found / max(1, len(said_yes)),
        "Recall": 100 * found / max(1, found + missed),
        "F1": 200 * found / max(1, len(said_yes) + found + missed),
        "Share of yes": 100 * len(said_yes) / len(marked),
    }


def _expects_yes(question: Question) -> bool:
    return words_of(question.answers[0]) == ("yes",)


def _mme(marked: _Marked) -> dict[str, float]:
    figures = defaultdict[str, float](float)
    for name, some in _by_capability(marked).items():
        pairs = defaultdict[str, list[float]](list)
        for question, mark in some:
            pairs[question.group or question.fingerprint].append(mark)
        both = fmean(len(marks) > 1 and all(marks) for marks in pairs.values())
        part = "cognition" if name.replace("_", " ") in _COGNITION else "perception"
        figures[f"MME {part}"] += 100 * (fmean(mark for _, mark in some) + both)
    return {"MME": sum(figures.values()), **figures}


def _circular(marked: _Marked) -> dict[str, float]:
    if not any(question.group for question, _ in marked):
        return {}
    copies = defaultdict[str, list[float]](list)
    for question, mark in marked:
        copies[question.group or question.id].append(mark)
    return {"Circular accuracy": 100 * fmean(map(all, copies.values()))}


def _medical(marked: _Marked) -> dict[str, float]:
    kinds: dict[str, list[float]] = {"Closed accuracy": [], "Open recall": []}
    for question, mark in marked:
        kinds["Open recall" if question.open_ended else "Closed accuracy"].append(mark)
    return {title: 100 * fmean(marks) for title, marks in kinds.items() if marks}


def _by_capability(marked: _Marked) -> dict[str, _Marked]:
    groups = defaultdict[str, _Marked](list)
    for one in marked:
        groups[one[0].capability].append(one)
    return groups
