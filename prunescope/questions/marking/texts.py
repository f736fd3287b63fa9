"""How alike two long texts are, from 0 to 1."""

import re
from collections.abc import Sequence
from types import SimpleNamespace

from prunescope.questions.marking.words import UNSPACED

LONG_METRICS = "edit", "rouge-l", "bleu"
FOR_LABELS, FOR_AGREEMENT = "rouge-l", "edit"
_LONG_WORDS = 8
# As rouge-score parts English, but it would drop every other script.
_WORD = re.compile(rf"[{UNSPACED}]|[^\s!-/:-@\[-`{{-~{UNSPACED}]+")
_UNSPACED = re.compile(f"[{UNSPACED}]")


def is_long(text: str) -> bool:
    """Whether it is a sentence or more. Two characters of an unspaced script count as a word."""
    return len(text.split()) + len(_UNSPACED.findall(text)) / 2 >= _LONG_WORDS


def has_long_label(labels: Sequence[str]) -> bool:
    return bool(labels) and all(map(is_long, labels))


def similarity(metric: str, reply: str, references: Sequence[str]) -> float:
    """To the nearest of ``references``, or for BLEU, to them all."""
    reply, *references = (" ".join(text.split()) for text in (reply, *references))
    if reply in references:
        return 1.0
    # Each is imported only now, as that takes seconds, which the page should not wait for.
    if metric == "edit":
        from rapidfuzz.distance import Levenshtein

        return max(Levenshtein.normalized_similarity(reply, one) for one in references)
    if metric == "bleu":
        from sacrebleu import sentence_bleu

        words = "zh" if _UNSPACED.search(references[0]) else "13a"
        return min(1.0, float(sentence_bleu(reply, references, tokenize=words).score) / 100)
    from rouge_score.rouge_scorer import RougeScorer

    tokenizer = SimpleNamespace(tokenize=lambda text: _WORD.findall(text.lower()))
    scores = RougeScorer(["rougeL"], tokenizer=tokenizer).score_multi(references, reply)
    return float(scores["rougeL"].fmeasure)
