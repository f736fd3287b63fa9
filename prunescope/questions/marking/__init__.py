"""One answer's mark, and how far two answers agree. docs/questions.md gives the rules."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from numbers import Real
from string import ascii_uppercase

from prunescope.core.errors import InputError, one_line
from prunescope.core.words import without_tags
from prunescope.questions.marking import metrics, words
from prunescope.records.questions import PromptOptions, Question
from prunescope.records.study import Failure

MetricFunction = Callable[[str, list[str]], float]
"""Marks an answer from 0 to 1, given what was expected."""
MATCHES = ("first-word", "exact", "contains")
# Not the A of "A cat", the I of "I think", the X of "X-ray" or the O of "O-".
_LETTER = r"(?<![\w'-])(?!A (?!and\b|or\b|is\b|because\b)[a-z\d]|I [a-z])([A-Z])(?![\w'+#-])"
_LISTED = re.compile(rf"[\s).\]]*(?:(?:[,/&;]|and\b|or\b)[\s(\[]*)+{_LETTER}")
_STATED = re.compile(
    rf"(?i:answer|choice|答案)\s*(?:is|would be|是|为)?[\s:]*(?i:option )?[(\[]?"
    rf"(?:{_LETTER}|([a-z])[.)\]]*$)",
    re.ASCII,
)


def matches(answer: str, expected: str, match: str) -> bool:
    if match != "exact" and _is_letter(expected):
        return picked(answer) == words.words_of(expected)[0].upper()
    return words.matches(answer, expected, match)


def score(answer: str, question: Question, options: PromptOptions) -> float | None:
    if not question.answers:
        return None
    if question.metric in metrics.LONG_METRICS:
        return metrics.similarity(question.metric, answer, question.answers)
    if not any("<" in label for label in question.answers):
        answer = without_tags(answer)
    scores = [_mark(answer.strip(), one, question, options.match) for one in question.answers]
    return metrics.by_votes([one == 1 for one in scores]) if question.voted else float(max(scores))


def agree(answer: str, unpruned: str, question: Question, options: PromptOptions) -> bool:
    """Answers agree if the marker reads the same in both, so never with two different marks."""
    by_start = bool(question.answers) and options.match == "first-word"
    if score(answer, question, options) != score(unpruned, question, options):
        return False
    answer, unpruned = without_tags(answer), without_tags(unpruned)
    if any(readings := [reading(one, question) for one in (answer, unpruned)]):
        return readings[0] == readings[1]
    count = None
    if by_start and not question.metric:
        count = max(1, min(len(words.words_of(one)) for one in question.answers))
    said, other = words.words_of(answer), words.words_of(unpruned)
    return said[:count] == other[:count] if said or other else answer.strip() == unpruned.strip()


def likeness(answer: str, unpruned: str, question: Question) -> float | None:
    """How far a long answer agrees with the unpruned one. None if they can only agree or not."""
    if question.metric in metrics.LONG_METRICS:
        return metrics.similarity(question.metric, answer, [unpruned])
    if question.answers or question.options or question.metric or not metrics.is_long(unpruned):
        return None
    return metrics.similarity(metrics.FOR_AGREEMENT, answer, [unpruned])


def by_function(
    metric: MetricFunction, answer: str, expected: tuple[str, ...], question: Question
) -> float:
    """The mark that a caller's function gives. Any fault of it names the row."""
    try:
        mark = metric(answer, list(expected))
        is_number = isinstance(mark, Real) or getattr(mark, "shape", None) == ()
        if is_number and 0 <= float(mark) <= 1:
            return float(mark)
        cause = f"returned {mark!r:.60}, and must return a number from 0 to 1"
    except Exception as error:
        cause = f"raised {type(error).__name__}: {one_line(error)}"
    where = question.benchmark or None
    raise InputError(Failure(question.line, f"the metric {cause}.", benchmark=where).message)


def reading(answer: str, question: Question) -> str | None:
    """What the answer picks, if the question offers a choice: a letter, or yes or no."""
    if question.metric == "pope":
        return metrics.pope_reading(answer)
    if question.metric == "mme":
        return metrics.mme_reading(answer)
    lettered = not question.metric and any(map(_is_letter, question.answers))
    if question.options or question.metric == "choice" or lettered:
        return picked(answer, question.options)
    if question.metric == "medical" and not question.open_ended:
        return metrics.yes_or_no(answer)
    return None


def describe(
    questions: Sequence[Question], options: PromptOptions, function: MetricFunction | None = None
) -> str:
    if function:
        return f"Marked by the function {getattr(function, '__name__', type(function).__name__)}."
    titles = dict.fromkeys(_title(question, options) for question in questions if question.answers)
    named = {question.metric for question in questions}.intersection(metrics.LONG_METRICS)
    degrees = f" by {metrics.METRICS[min(named)].title}" if named else ""
    by = " and ".join(titles) or f"agreement with the unpruned model{degrees}"
    whose = ", the first release's" if options.rules == 1 else ""
    return f"Marked by {by}, under rules {options.rules}{whose}."


def _title(question: Question, options: PromptOptions) -> str:
    if question.metric:
        return metrics.METRICS[question.metric].title
    return f"{'VQA ' * question.voted}accuracy ({options.match} match)"


def _mark(reply: str, label: str, question: Question, match: str) -> float:
    match "choice" if question.options else question.metric:
        case "choice":
            return picked(reply, question.options) == label
        case "pope" | "mme":
            return (reading(reply, question),) == words.words_of(label)
        case "vqa":
            return metrics.textvqa_form(reply) == metrics.textvqa_form(label)
        case "vqav2":
            return metrics.vqav2_form(reply) == metrics.vqav2_form(label)
        case "exact":
            return (words.tokens_of(reply) or reply) == (words.tokens_of(label) or label)
        case "anls":
            return metrics.anls(_unstopped(reply, label), label)
        case "relaxed":
            return metrics.relaxed(_unstopped(reply, label), label)
        case "medical":
            return (metrics.recall if question.open_ended else metrics.closed)(reply, label)
        case _:
            return matches(reply, label, match)


def _unstopped(reply: str, label: str) -> str:
    """Chat models end even one word with a full stop, which is no part of the answer."""
    return reply if label.endswith(".") else reply.removesuffix(".")


def _is_letter(label: str) -> bool:
    return bool(re.fullmatch(r"\(?[A-Za-z][.)]?", label))


def picked(reply: str, options: Sequence[str] = ()) -> str | None:
    """A letter, or None if it picks none or several. Without ``options``, any letter counts."""
    texts = {letter: text for letter, text in zip(ascii_uppercase, options, strict=False) if text}
    reply = re.sub(r"[*_`\"]", "", unicodedata.normalize("NFKC", reply)).strip()
    letter = _pick(reply, texts)
    return letter if not texts or letter in texts else None


def _pick(reply: str, texts: dict[str, str]) -> str | None:
    said = words.words_of(reply)
    lone = len(said) == 1 and re.fullmatch("[a-z]", said[0])
    if lone and (not texts or said[0].upper() in texts):
        return said[0].upper()
    if (
        len(same := [one for one, text in texts.items() if words.matches(reply, text, "exact")])
        == 1
    ):
        return same[0]
    leading = re.match(r"[(\[]?([A-Za-z])(?:[)\]:]|\.(?!\w)| *\n)", reply)
    if leading and re.search(r"\s\(?[B-H][.)]\s", reply):
        leading = None  # it recites the options
    if found := _STATED.search(reply) or leading:
        letter = next(filter(None, found.groups())).upper()
        return None if _LISTED.match(reply, found.end()) else letter
    named = set(re.findall(_LETTER, reply, re.ASCII)) & set(texts or ascii_uppercase)
    if named:
        denied = re.search(r"(?i:not|n't) (?:option )?\(?[A-Z]\b", reply)
        return named.pop() if len(named) == 1 and not denied else None
    found_texts = [one for one, text in texts.items() if words.matches(reply, text, "contains")]
    # "Dark red" holds the option "red" too.
    longest = max(found_texts, key=lambda one: len(texts[one]), default=None)
    if longest and all(
        words.matches(texts[longest], texts[one], "contains") for one in found_texts
    ):
        return longest
    return None
