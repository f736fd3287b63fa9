"""How public benchmarks mark one reply and ask for it, and how alike two long texts are."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean
from types import SimpleNamespace

from rapidfuzz.distance import Levenshtein

from prunescope.core.words import edit_score, plain_text
from prunescope.questions.marking.words import UNSPACED, matches, words_of

LONG_METRICS = "edit", "rouge-l", "bleu"
FOR_LABELS, FOR_AGREEMENT = "rouge-l", "edit"
_LONG_WORDS = 8
# As rouge-score parts English, but it would drop every other script.
_WORD = re.compile(rf"[{UNSPACED}]|[^\s!-/:-@\[-`{{-~{UNSPACED}]+")
_UNSPACED = re.compile(f"[{UNSPACED}]")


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
    """To the nearest of ``references``, or for BLEU, to them all."""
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
