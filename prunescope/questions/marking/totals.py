"""The figures of a benchmark that are not a mean of its marks."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from prunescope.questions.marking.words import words_of
from prunescope.records.questions import Question

_Marked = list[tuple[Question, float]]
_COGNITION = (
    "commonsense reasoning",
    "numerical calculation",
    "text translation",
    "code reasoning",
)


def benchmark_scores(answered: Sequence[tuple[Question, float | None]]) -> dict[str, float]:
    """By title. All are in percent, but MME's, which give up to 200 for each category."""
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
