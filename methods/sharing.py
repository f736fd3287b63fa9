"""Even ways to share a budget out."""

from collections.abc import Sequence


def spread(count: int, length: int) -> list[int]:
    """The middles of ``count`` equal parts of ``range(length)``."""
    return [(2 * part + 1) * length // (2 * count) for part in range(count)]


def take_turns(sizes: Sequence[int]) -> list[int]:
    """Whose turn each pick is, so that groups of these sizes fill at one rate at every budget."""
    due = [((pick + 0.5) / size, group) for group, size in enumerate(sizes) for pick in range(size)]
    return [group for _, group in sorted(due)]
