"""The Recipe: everything that decides a run besides the model, the input and the question."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from numbers import Integral, Real
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack, get_args

from prunescope.core.defaults import DEFAULT_METHOD, SMALLER_INPUT, UNPRUNED
from prunescope.core.errors import (
    InputError,
    is_unset,
    require_count,
    require_flag,
    require_text,
    unknown,
)
from prunescope.core.files import (
    FilePath,
    as_path,
    read_json,
    read_originals,
    validated,
    write_json,
    write_originals,
)
from prunescope.core.layout import FrameRange, PixelBox
from prunescope.core.times import TimeRange, parse_time_range
from prunescope.core.windows import Window, parse_window

Budget = int | float

FORMAT_VERSION = 1
REVERSED = " reversed"
"""After a nested method's name: keep what it ranks lowest."""
_COUNTS = "frames", "tiles", "max_new_tokens"
_SHARED = *_COUNTS, "frame_range", "time_range", "window", "crop", "sampling"

Positions = Literal["keep", "compact"]
BudgetCounts = Literal["kept", "layer-average"]
KnobValue = bool | int | float | str
Sampling = Literal["even", "mask", "mip"]
Crop = PixelBox | Literal["body", "none"]


def parse_budget(given: object) -> Budget:
    """Check a budget given as a number or as text such as ``20%``, ``0.2`` or ``64``."""
    value = _from_text(given) if isinstance(given, str) else given
    if isinstance(value, Integral):
        if not isinstance(value, bool) and int(value) >= 1:
            return int(value)
    elif isinstance(value, Real) and 0 < float(value) <= 1:
        return float(value)
    raise InputError(
        f"Bad budget {given!r:.60}: give a share above 0 and up to 100%, such as 20% or 0.2, "
        "or a whole number of tokens, such as 64."
    )


def budget_text(budget: Budget) -> str:
    """Text that `parse_budget` turns back into ``budget``."""
    percent = f"{100 * budget:g}%"
    return percent if isinstance(budget, float) and _from_text(percent) == budget else str(budget)


def tokens_asked(budget: Budget, total: int) -> int:
    """The count that ``budget`` asks for out of ``total`` tokens. It may exceed ``total``."""
    return budget if isinstance(budget, int) else max(1, round(budget * total))


def _from_text(text: str) -> Budget | None:
    text = text.strip()
    try:
        if text.endswith("%"):
            return float(text[:-1]) / 100
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return None


class RecipeKeywords(TypedDict, total=False):
    """What `Recipe` takes. None means the same as leaving a keyword out."""

    method: str | None
    budget: Budget | str | None
    budget_counts: str | None
    encoder: FilePath | None
    fast: bool | None
    set: Mapping[str, object] | None
    positions: str | None
    frames: int | None
    frame_range: Sequence[int] | str | None
    time_range: Sequence[float | str] | str | None
    tiles: int | None
    window: Sequence[float] | str | None
    crop: Sequence[int] | str | bool | None
    sampling: str | None
    max_new_tokens: int | None


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Recipe:
    """A method, its budget, and how the input is sampled and encoded.

    Recipe(method="dive", budget=0.2, encoder="mpm:2,5", set={"layer": 3}, tiles=2)

    The keywords are the flags of `prunescope run`: method, budget, budget_counts, encoder, fast,
    set, positions, frames, frame_range, time_range, tiles, window, crop, sampling and
    max_new_tokens. A float budget is a share and an int is a count. Names of methods and knobs are
    checked in a run.
    """

    set: Mapping[str, KnobValue]
    method: str | None = None
    budget: Budget | None = None
    budget_counts: BudgetCounts = "kept"
    encoder: str | None = None
    fast: bool = False
    positions: Positions | None = None
    frames: int | None = None
    frame_range: FrameRange | None = None
    time_range: TimeRange | None = None
    tiles: int | None = None
    window: Window | str | None = None
    crop: Crop | None = None
    """None crops a CT to the body, and leaves any other input whole."""
    sampling: Sampling | None = None
    """None takes a scan's slices through its labels if it has any, and otherwise evenly."""
    max_new_tokens: int | None = None

    def __init__(self, **keywords: Unpack[RecipeKeywords]) -> None:
        object.__setattr__(self, "set", {})
        for name, value in keywords.items():
            if name not in _PARSERS:
                raise unknown("recipe keyword", name, _PARSERS)
            if value is not None:
                object.__setattr__(self, name, _PARSERS[name](value))
        if self.frame_range and self.time_range:
            raise InputError("Give a range of frames or a range of time, but not both.")

    def to_dict(self) -> dict[str, Any]:
        """The keywords that differ from their defaults."""
        values = {name: getattr(self, name) for name in _PARSERS}
        return {name: value for name, value in values.items() if value != _DEFAULTS[name]}

    def override(self, **keywords: Unpack[RecipeKeywords]) -> "Recipe":
        """A copy with these ``keywords``. Knobs add up, unless the method changes."""
        new, values = Recipe(**keywords), self.to_dict()
        if self.method == UNPRUNED and not new.method and (new.budget or new.fast):
            values |= {"method": None, "budget": None}  # or the budget would have no effect
        if new.frame_range or new.time_range:
            values |= {"frame_range": None, "time_range": None}
        values |= {
            name: getattr(new, name) for name, given in keywords.items() if given is not None
        }
        same_method = self.method in (None, values.get("method"))
        values["set"] = {**self.set, **new.set} if same_method else new.set
        return Recipe(**values)

    def unpruned(self) -> "Recipe":
        """The stock model on the same frames and tiles: the baseline for speed-ups and KL."""
        return Recipe(method=UNPRUNED, **{name: getattr(self, name) for name in _SHARED})

    def save(self, path: FilePath) -> None:
        """Write it as JSON. A route file goes by its name, as in every file that is shared."""
        stored, routes = self.to_dict(), {}
        if self.encoder:
            parts = encoder_parts(self.encoder)
            routes = {Path(part).name: part for part in parts if Path(part).is_absolute()}
            stored["encoder"] = "+".join(
                Path(part).name if part in routes.values() else part for part in parts
            )
        write_json(path, {"format_version": FORMAT_VERSION, **stored})
        write_originals(path, {"paths": routes} if routes else {})

    @staticmethod
    def load(path: FilePath) -> "Recipe":
        """Read a file that `save` wrote, or that was typed with the same keywords."""
        found, name = read_json(path, "recipe"), Path(path).name
        if not isinstance(found, dict):
            raise InputError(f'{name!r} is not a recipe such as {{"method": "dive"}}.')
        if "answer_ids" in found:
            raise InputError(f"{name!r} is a run record, not a recipe. Repeat it with --replay.")
        typed = {"format_version": 1} | {plain_name(key): value for key, value in found.items()}
        for key in typed.keys() & {"format_version", *_COUNTS}:
            # Other programs write 2 as 2.0 or "2".
            if whole := re.fullmatch(r"(\d{1,9})(\.0*)?", str(typed[key]).strip()):
                typed[key] = int(whole[1])
        keywords = validated(typed, name, dict, "recipe", FORMAT_VERSION)
        del keywords["format_version"]
        if isinstance(encoder := keywords.get("encoder"), str):
            keywords["encoder"] = _with_route_files(encoder, as_path("The recipe", path))
        try:
            return Recipe(**keywords)
        except InputError as error:
            raise InputError(f"In the recipe {name!r}: {error}") from error

    def _identity(self) -> tuple[object, ...]:
        # With the budget's type, since 1 == 1.0, yet they mean one token and all of them.
        values = (getattr(self, name) for name in _PARSERS if name != "set")
        return type(self.budget), frozenset(self.set.items()), *values

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Recipe) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __repr__(self) -> str:
        return f"Recipe({', '.join(f'{k}={value!r}' for k, value in self.to_dict().items())})"


def method_name(recipe: Recipe) -> str:
    """The method that runs. With none named, a budget means the default, and none no pruning."""
    unnamed = UNPRUNED if recipe.budget is None else DEFAULT_METHOD
    return unnamed if recipe.method is None else recipe.method


def takes_whole_preset(recipe: Recipe) -> bool:
    """Whether it asks for Fast, and names none of the parts that the preset decides."""
    return recipe.fast and not (recipe.method or recipe.budget or recipe.encoder or recipe.set)


def with_preset(recipe: Recipe, preset: Recipe | None = None) -> Recipe:
    """A Fast recipe with the preset's method, budget and encoder where it has none."""
    if not recipe.fast:
        return recipe
    return replace(Recipe(**(preset or FAST["image"]).to_dict() | recipe.to_dict()), fast=False)


def split_knobs(texts: Iterable[str]) -> list[tuple[str, str]]:
    """The name and value in each ``--set KNOB=VALUE``."""
    pairs = []
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals:
            raise InputError(f"Bad --set {text!r}: give KNOB=VALUE.")
        pairs.append((name, value.strip()))
    return pairs


def knob_pairs(given: object) -> list[tuple[str, Any]]:
    """The items of the keyword ``set``."""
    if isinstance(given, Mapping):
        return list(given.items())
    if not is_unset(given):
        raise InputError(f"set must be a dict such as {{'layer': 2}}, not {given!r:.60}.")
    return []


def plain_name(name: object) -> str:
    return str(name).strip().replace("-", "_")


def encoder_parts(spec: str) -> list[str]:
    """The reductions that ``+`` joins. A route file's own path may hold a ``+``."""
    whole = spec.endswith(".json") and Path(spec).is_file()
    return [spec] if whole else [part.strip() for part in spec.split("+")]


def _with_route_files(spec: str, recipe: Path) -> str:
    """With each route file where it was when the ``recipe`` was saved, or else beside that."""
    originals = read_originals(recipe).get("paths", {})

    def found(part: str) -> str:
        places = Path(originals.get(part, recipe.parent / part)), recipe.parent / part
        return next((str(at) for at in places if part.endswith(".json") and at.is_file()), part)

    return "+".join(map(found, [spec] if spec in originals else encoder_parts(spec)))


def _encoder(given: object) -> str:
    """A route file goes by its absolute path, so that a saved recipe works from any folder."""
    given = "" if is_unset(given) else given
    spec = fspath(given) if isinstance(given, PathLike) else require_text("encoder", given)
    return "+".join(
        str(Path(part).resolve()) if part.endswith(".json") and Path(part).is_file() else part
        for part in encoder_parts(spec)
    )


def _knobs(given: object) -> dict[str, KnobValue]:
    knobs = {}
    for name, value in knob_pairs(given):
        plain = value.item() if getattr(value, "shape", None) == () else value  # NumPy or torch
        if not isinstance(plain, KnobValue):
            raise InputError(f"The knob {name} takes a number, text or a bool, not {value!r:.60}.")
        knobs[plain_name(name)] = plain
    return knobs


def _frame_range(given: object) -> FrameRange:
    text = str(given)
    if isinstance(given, Iterable) and not isinstance(given, str):
        text = "-".join(map(str, given))
    if not (ends := re.fullmatch(r"\s*(\d+)\s*[-–,:]\s*(\d+)\s*", text)):
        raise InputError(
            f"Bad frame range {given!r:.60}: give the first and last frame or slice, counted "
            "from 0, as in 10-40."
        )
    return int(ends[1]), int(ends[2])


def _window(given: Any) -> Window | str:
    window = parse_window(given)
    return given if isinstance(given, str) else window


def _crop(given: object) -> Crop:
    text = "none" if given is False else str(given).strip().lower()
    if isinstance(given, Iterable) and not isinstance(given, str):
        text = ",".join(map(str, given))
    if text in ("body", "none"):
        return "body" if text == "body" else "none"
    edges = re.split(r"\s*[,;]\s*|\s+", text.strip("()[] "))
    if len(edges) == 4 and all(re.fullmatch(r"\d{1,9}(\.\d*)?", edge) for edge in edges):
        x0, y0, x1, y1 = (round(float(edge)) for edge in edges)
        if x0 < x1 and y0 < y1:
            return x0, y0, x1, y1
    raise InputError(
        f"Bad crop {given!r:.60}: give body, none, or the pixels X0,Y0,X1,Y1 from the top left "
        "corner to the bottom right one, as in 40,60,470,420."
    )


def crop_text(crop: PixelBox | str) -> str:
    return crop if isinstance(crop, str) else ",".join(map(str, crop))


def _choice(what: str, choices: tuple[str, ...], given: object) -> str:
    if (name := require_text(what, given).strip().lower().replace("_", "-")) not in choices:
        raise unknown(what, given, choices)
    return name


_PARSERS: dict[str, Callable[[Any], object]] = {
    "method": lambda given: require_text("method", given).strip().lower(),
    "budget": parse_budget,
    "budget_counts": partial(_choice, "way to count the budget", get_args(BudgetCounts)),
    "encoder": _encoder,
    "fast": partial(require_flag, "fast"),
    "set": _knobs,
    "positions": partial(_choice, "position policy", get_args(Positions)),
    "frames": partial(require_count, "frames"),
    "frame_range": _frame_range,
    "time_range": parse_time_range,
    "tiles": partial(require_count, "tiles"),
    "window": _window,
    "crop": _crop,
    "sampling": partial(_choice, "way to sample", get_args(Sampling)),
    "max_new_tokens": partial(require_count, "max_new_tokens"),
}
_DEFAULTS: dict[str, object] = {field.name: field.default for field in fields(Recipe)} | {"set": {}}
KEYWORDS = tuple(_PARSERS)
FAST = {
    "image": Recipe(method="dive", budget=0.33, encoder="mpm:2,5"),  # it suits any other input too
    "tiles": Recipe(method="focus", budget=0.3),
    "page": Recipe(method="ink", set={"whole_tiles": True}),  # all of a page must be read
    "video": Recipe(method=SMALLER_INPUT, budget=0.5, encoder="mpm:2,5"),
    "volume": Recipe(method="pixelprune", encoder="mpm:2,5"),  # a lesion can lie on any slice
}


@dataclass(frozen=True)
class ServingFlags:
    engine: str
    flags: str
    about: str
    """The families that it supports, where it differs, and that we have not run it."""
