"""How an answer's tokens are chosen, and where it stops."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

from prunescope.core.errors import InputError, require_integer

_COLDEST = 1e-5  # logits that are divided by less can overflow
_MOST_STOPS, _LONGEST_STOP = 16, 1000


@dataclass(frozen=True)
class DecodingOptions:
    """How answers are drawn, as in `generate`. `decoding_options` checks a user's values."""

    temperature: float = 0.0
    top_p: float = 1.0
    top_k: int = 0
    repetition_penalty: float = 1.0
    seed: int = 0
    stop_strings: tuple[str, ...] = ()

    def stop_in(self, text: str) -> int | None:
        """Where the first stop string starts."""
        return min((text.index(stop) for stop in self.stop_strings if stop in text), default=None)

    def settled(self, text: str) -> str:
        """``text`` without an end that may yet become a stop string."""
        starts = (
            start
            for stop in self.stop_strings
            for start in range(max(0, len(text) - len(stop)), len(text))
            if stop.startswith(text[start:])
        )
        return text[: min(starts, default=None)]


GREEDY = DecodingOptions()


def decoding_options(
    temperature: object = None,
    top_p: object = None,
    top_k: object = None,
    repetition_penalty: object = None,
    seed: object = None,
    stop_strings: object = None,
) -> DecodingOptions:
    """Checked options, where None is the default. A missing seed is drawn, for the record."""
    heat = _number("temperature", temperature, 0, 0, 100)
    share = _number("top_p", top_p, 1, 0, 1)
    count = 0 if top_k is None else max(0, require_integer("top_k", top_k))
    penalty = _number("repetition_penalty", repetition_penalty, 1, 0.01, 100)
    chosen = secrets.randbits(31) if seed is None else require_integer("seed", seed) % 2**64
    if heat < _COLDEST:  # the rest has no effect, and should not keep a cached answer from serving
        return DecodingOptions(repetition_penalty=penalty, stop_strings=_stops(stop_strings))
    return DecodingOptions(heat, share, count, penalty, chosen, _stops(stop_strings))


def _number(what: str, given: object, default: float, low: float, high: float) -> float:
    if given is None:
        return float(default)
    if isinstance(given, bool) or not isinstance(given, Real) or given < low or not given <= high:
        raise InputError(f"{what} must be a number from {low} to {high}, not {given!r:.60}.")
    return float(given)


def _stops(given: object) -> tuple[str, ...]:
    stops = () if given is None else [given] if isinstance(given, str) else given
    if not (
        isinstance(stops, Sequence)
        and len(stops) <= _MOST_STOPS
        and all(isinstance(stop, str) and len(stop) <= _LONGEST_STOP for stop in stops)
    ):
        raise InputError(
            f"Bad stop strings {given!r:.60}: give a text, or a list of up to {_MOST_STOPS}, "
            f"each of at most {_LONGEST_STOP:,} characters."
        )
    return tuple(stop for stop in stops if stop)
