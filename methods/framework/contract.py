"""What the engine relies on in a method, checked so that a fault is named where it arises."""

import dataclasses
import inspect
import math
import re
import traceback
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from numbers import Real
from pathlib import Path
from typing import get_args

from prunescope.core.errors import InputError, one_line, out_of_memory
from prunescope.core.layout import MediaKind
from prunescope.core.selection import DROPPED, Annotation, Ranking, Selection
from prunescope.methods.framework.base import Method
from prunescope.methods.framework.signals import BEFORE_THE_ENCODER, Signal, Signals

WITHOUT_OVERVIEW = "To encode less with no overview tile, use pixelprune, downscale or Fast."
_KIND_NOUNS = {"image": "pictures", "video": "clips", "volume": "scans"}
_ANNOTATIONS = get_args(Annotation)[0]


def check_declaration(method: type[Method]) -> None:
    if not (inspect.isclass(method) and issubclass(method, Method)):
        raise InputError(f"{method!r} is not a subclass of Method or ScoringMethod.")
    with blamed_on(f"The method {method.__name__}", method.__module__):
        fault = next(_declaration_faults(method), None)
    if fault:
        raise InputError(f"The method {method.__name__} {fault}.")


def check_kind(method: Method, kind: MediaKind) -> None:
    if kind not in method.suits:
        suited = " and ".join(_KIND_NOUNS[suited] for suited in method.suits)
        hint = f" {WITHOUT_OVERVIEW}" if "overview_attention" in method.reads else ""
        raise InputError(f"{method.name} is for {suited}, not {_KIND_NOUNS[kind]}.{hint}")


def configured(method: type[Method], knobs: Mapping[str, object]) -> Method:
    """An instance with these knobs. Its declarations may depend on them, so are checked again."""
    with blamed_on(f"The method {method.name}", method.__module__):
        fault = next(_instance_faults(instance := method(**knobs)), None)
    if fault:
        raise InputError(f"The method {method.name} {fault}.")
    return instance


def checked_cuts(method: Method, depth: int) -> tuple[int, ...]:
    with _blamed(method):
        cuts = method.cuts(depth)
    listed = list(cuts) if isinstance(cuts, Iterable) else []
    if not listed or not all(map(_is_index, listed)) or listed != sorted(listed):
        raise InputError(
            f"The method {method.name} must cut at one or more whole-numbered layers, in "
            f"ascending order, but its `layer` or `cuts` gave {cuts!r:.60}."
        )
    return tuple(map(int, listed))


def checked_fixed_count(method: Method, total: int) -> int | None:
    with _blamed(method):
        count = method.fixed_count(total)
    if count is not None and not (_is_index(count) and count >= 0):
        raise InputError(
            f"The method {method.name} must return None or a number of tokens from "
            f"`fixed_count`, not {count!r:.60}."
        )
    return None if count is None else int(count)


def checked_layer_average(method: Method, keep: int, total: int, depth: int) -> float:
    with _blamed(method):
        return float(method.layer_average(keep, total, depth))


def checked_selection(method: Method, signals: Signals, total: int, keep: int) -> Selection:
    """The method's choice among the ``total`` tokens in ``signals``, for a budget of ``keep``."""
    with _blamed(method):
        due = method.count_after(signals.cut, keep, len(signals.layout))
        selection = method.select(signals, due)
        # A method may also work each count out itself, by asking `count_after` about the budget.
        if due != keep and isinstance(selection, Selection) and len(selection.kept) != due:
            again = method.select(signals, keep)
            selection = again if len(again.kept) == due else selection
        fault = next(_selection_faults(method, selection, total, due), None)
    if fault:
        raise InputError(f"The method {method.name} {fault}.")
    return selection


def checked_ranking(method: Method, signals: Signals) -> Ranking:
    with _blamed(method):
        ranking = method.ranking(signals)
        complete = sorted(ranking.order) == list(range(len(signals.layout)))
    if not complete:
        raise InputError(f"The method {method.name} is nested, but does not rank every token once.")
    return ranking


def _blamed(method: Method) -> AbstractContextManager[None]:
    return blamed_on(f"The method {method.name}", type(method).__module__)


def _is_index(value: object) -> bool:
    return isinstance(value, Real) and float(value).is_integer()


@contextmanager
def blamed_on(subject: str, module: str) -> Iterator[None]:
    """Report an error in a plug-in's ``module`` in one line, with the place where it arose."""
    try:
        yield
    except (Exception, SystemExit) as error:
        if isinstance(error, InputError) or out_of_memory(error):
            raise
        if module.startswith("prunescope."):  # our own fault, which deserves its traceback
            raise
        places = [
            f" at {Path(frame.f_code.co_filename).name} line {line}"
            for frame, line in traceback.walk_tb(error.__traceback__)
            if frame.f_globals.get("__name__") == module
        ]
        where = places[-1] if places else ""
        raise InputError(
            f"{subject} raised {type(error).__name__}{where}: {one_line(error)}."
        ) from error


def _declaration_faults(method: type[Method]) -> Iterator[str]:
    name = vars(method).get("name")
    if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_-]*", name):
        yield 'needs a lower-case name of letters, digits, - or _, as in name = "mine"'
    if missing := sorted(method.__abstractmethods__):
        yield f"must define `{missing[0]}`"
    if inspect.get_annotations(method) and "__dataclass_fields__" not in vars(method):
        yield "has knobs, so it needs @dataclass(frozen=True)"
    for field in dataclasses.fields(method):
        if not isinstance(field.default, bool | int | float | str):
            yield f"needs a number, text, True or False as the default of its knob `{field.name}`"
    yield from _instance_faults(method())


def _instance_faults(instance: Method) -> Iterator[str]:
    if not isinstance(instance.title, str):
        yield "must give `title` as text"
    _ = bool(instance.nested), bool(instance.exact)  # either may be a property that raises
    for attribute, known in (("reads", get_args(Signal)), ("suits", get_args(MediaKind))):
        listed = getattr(instance, attribute)
        if isinstance(listed, str):
            yield f'must give `{attribute}` as a tuple, as in ("{listed}",)'
        for stranger in (item for item in listed if item not in known):
            yield f"has {stranger!r} in `{attribute}`, which takes: {', '.join(known)}"
    if instance.before_encoder and not set(instance.reads) <= set(BEFORE_THE_ENCODER):
        allowed = ", ".join(BEFORE_THE_ENCODER)
        yield f"cuts before the encoder, so its `reads` can hold only: {allowed}"


def _selection_faults(method: Method, chosen: Selection, total: int, keep: int) -> Iterator[str]:
    if not isinstance(chosen, Selection):
        yield f"must return a Selection, not {type(chosen).__name__}"
    for field in ("kept", "owner", "order", "weights", "scores"):
        values = getattr(chosen, field)
        if values is None and field not in ("kept", "owner"):
            continue
        if not isinstance(values, list) or not all(isinstance(v, int | float) for v in values):
            yield f"must give `{field}` as a flat list of Python numbers; use .tolist()"
        if field not in ("kept", "order") and len(values) != total:
            yield f"gave `{field}` the wrong shape: {len(values)} values for {total} tokens"
        if not all(map(math.isfinite, values)):
            yield f"gave NaN or infinity in `{field}`"
        if field in ("kept", "order") and not all(isinstance(v, int) for v in values):
            yield f"must give `{field}` as whole numbers"
    if method.before_encoder and not chosen.kept:
        yield "chose no block to encode, and must choose at least one"
    if outside := [token for token in chosen.kept if not 0 <= token < total]:
        yield f"kept token {outside[0]}, but there are only 0 to {total - 1}"
    if twice := [token for token, count in Counter(chosen.kept).items() if count > 1]:
        yield f"kept duplicate ids, such as {twice[0]}"
    if chosen.kept != [token for token, owner in enumerate(chosen.owner) if owner == token]:
        yield "must list in `kept`, in ascending order, the tokens that are their own `owner`"
    if strays := set(chosen.owner) - {*chosen.kept, DROPPED}:
        yield f"merged tokens into {min(strays)}, which it did not keep"
    if method.before_encoder and chosen.weights is not None:
        yield "cuts before the encoder, where blocks can be kept or left out, but not merged"
    if chosen.weights is None and chosen.merged:
        yield "merged tokens, but gave no `weights`"
    if not all(isinstance(found, _ANNOTATIONS) for found in chosen.annotations):
        yield "gave `annotations` of a type that prunescope does not know"
    kept = set(chosen.kept)
    if not all(into in kept and 0 <= token < total for into, token, _ in chosen.further_terms):
        yield "has `further_terms` that add a missing token, or add into one that it did not keep"
    if method.exact and len(chosen.kept) != keep:
        yield f"missed its budget: it kept {len(chosen.kept)} tokens when asked for {keep}"
    if chosen.order is not None and sorted(chosen.order) != chosen.kept:
        yield "must list the same ids in `order` as in `kept`"
    if method.nested and chosen.order is None:
        yield "is nested, so it must give an `order`"
