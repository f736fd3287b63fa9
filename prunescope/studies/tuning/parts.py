"""The search part and the confirmation part, which share no input."""

import hashlib
import math
from collections.abc import Sequence

from prunescope.core.errors import InputError
from prunescope.questions import by_input
from prunescope.records.questions import Question
from prunescope.records.tuning import Part

Inputs = list[list[Question]]
"""The questions about each input."""

_CONFIRMED_SHARE = 0.6  # the search costs more for each input, and only the rest can prove a thing


def split(questions: Sequence[Question], seed: int) -> tuple[Inputs, Inputs]:
    """Shuffled by content, so that added or reordered rows leave most inputs where they were."""
    groups = sorted(by_input(questions), key=lambda g: digest(seed, g[0].fingerprint or g[0].id))
    if len(groups) < 2:
        raise InputError(
            "Tuning needs questions on at least 2 inputs, to search on some and confirm on the "
            f"others, and these are on {len(groups)}."
        )
    searched = round((1 - _CONFIRMED_SHARE) * len(groups))
    return groups[:searched], groups[searched:]


def with_search_part(confirmed: int) -> int:
    """How many inputs it takes in all for so many to be in the confirmation part."""
    return math.ceil(confirmed / _CONFIRMED_SHARE)


def flat(inputs: Inputs) -> list[Question]:
    return [question for group in inputs for question in group]


def size_of(inputs: Inputs) -> Part:
    return Part(len(flat(inputs)), len(inputs))


def digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]
