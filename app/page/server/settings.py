"""The values of the page's controls, and the run that they ask for on each side."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from prunescope import assets
from prunescope.core.conversation import Conversation, Message
from prunescope.core.defaults import DEFAULT_BUDGET
from prunescope.core.errors import InputError
from prunescope.core.layout import layout_kind
from prunescope.core.recipe import KnobValue, Recipe
from prunescope.media.base import Media

SideName = Literal["a", "b"]
SIDES: tuple[SideName, ...] = ("a", "b")
OPENING_METHODS: dict[str, dict[SideName, str]] = {
    "image": {"a": "dive", "b": "mpm"},
    "page": {"a": "ink", "b": "dive"},
    "video": {"a": "dive", "b": "mpm"},
    "volume": {"a": "carve", "b": "dive"},
}
BY_HAND = "manual"
Precision = Literal["full", "low"] | None
"""None leaves it to the hardware."""
Typed = int | float | None
"""What a number box holds. The recipe checks it, so that its message is the command line's."""

_MOST_CHARACTERS, MOST_FRAMES = 1_000_000, 384


@dataclass(frozen=True)
class Turn:
    """An earlier turn, as every run is told it."""

    question: str
    answer: str
    """The unpruned one, so that the runs of the next turn differ in nothing but their pruning."""
    parts: int
    """How many of the input's pictures had been shown by then."""


@dataclass(frozen=True)
class Query:
    """All that decides one side's run on an input."""

    model: str
    precision: Precision
    question: str
    recipe: Recipe
    baseline: Recipe
    """The unpruned run that it is measured against."""
    earlier: tuple[Turn, ...] = ()

    @property
    def is_resized(self) -> bool:
        """Whether it has other tiles or frames than its baseline, and so other tokens."""
        return self.recipe.unpruned() != self.baseline

    @property
    def token_layout(self) -> tuple[object, ...]:
        """What decides which part of an input a token's id stands for."""
        own = self.recipe
        ranges = own.frame_range, own.time_range
        return self.model, own.tiles, own.frames, ranges, own.crop, own.sampling

    def conversation(self, parts: int) -> Conversation:
        """The messages, with each of ``parts`` before the first question that it was there for."""
        messages, shown = list[Message](), 0
        for turn in (*self.earlier, Turn(self.question, "", parts)):
            asked = Message("user", (*range(shown, turn.parts), turn.question.strip()))
            messages += [asked, Message("assistant", (turn.answer,))]
            shown = turn.parts
        return tuple(messages[:-1])

    def before(self) -> "Query":
        """The same of the previous turn."""
        return replace(self, question=self.earlier[-1].question, earlier=self.earlier[:-1])

    def unpruned(self) -> "Query":
        return replace(self, recipe=self.baseline)

    def at(self, budget: float | None) -> "Query":
        return replace(self, recipe=replace(self.recipe, budget=budget))


@dataclass(frozen=True)
class Stroke:
    """What Undo needs: the side's method before the stroke, and the tokens that it toggled."""

    method: str | None
    preset: bool
    toggled: str


@dataclass(frozen=True)
class SideSettings:
    method: str | None = None
    """None follows the kind of input."""
    preset: bool = False
    """Whether the Fast preset stands in for the method, encoder and budget, which it leaves be."""
    encoder: str = ""
    knobs: dict[str, dict[str, KnobValue]] = field(default_factory=dict)
    """By method, so that going back to one finds its knobs as they were."""
    question: str = ""
    """In place of the shared one."""
    tiles: Typed = None
    frames: Typed = None
    """These two are for this side alone. The unpruned run keeps the shared ones."""
    strokes: tuple[Stroke, ...] = ()

    @property
    def painting(self) -> KnobValue:
        """The ids of the painted tokens, which stay while another method is chosen."""
        return self.knobs.get(BY_HAND, {}).get("tokens", "")

    @property
    def runs_painting(self) -> bool:
        return self.method == BY_HAND and not self.preset

    def checked_encoder(self) -> str | None:
        if ".json" in self.encoder.lower():  # a visitor must not make the server read files
            raise InputError("The page takes no route file here. Pick it under Routes.")
        return self.encoder.strip() or None


@dataclass(frozen=True)
class Settings:
    model: str
    question: str = assets.PLAIN_QUESTION
    next_question: str = ""
    """A follow-up that has not been asked yet."""
    percent: Typed = 100 * DEFAULT_BUDGET
    count: int | None = None
    """A loaded recipe's budget in tokens, until the model has said what share that is."""
    precision: Precision = None
    budget_counts: str = "kept"
    positions: str = "keep"
    max_new_tokens: Typed = None
    tiles: Typed = None
    frames: Typed = None
    first: Typed = None
    last: Typed = None
    time_range: str = ""
    window: str = ""
    crop: str = ""
    sampling: str = ""
    a: SideSettings = SideSettings()
    b: SideSettings = SideSettings()

    def side(self, name: SideName) -> SideSettings:
        return self.a if name == "a" else self.b

    def changed(self, changes: Mapping[str, Any]) -> "Settings":
        """A side's changes are a mapping of their own, and so are its knobs, by method."""
        if len(str(changes)) > _MOST_CHARACTERS:
            raise InputError(f"A setting has over {_MOST_CHARACTERS:,} characters.")
        values = asdict(self) | ({"count": None} if "percent" in changes else {})
        try:
            return _SETTINGS.validate_python(_merged(values, changes))
        except (AttributeError, KeyError, ValidationError) as error:
            raise InputError("The page sent a setting that it has no control for.") from error

    def painted(self, name: SideName) -> bool:
        return bool(self.side(name).painting or self.side(name).strokes)

    def unpainted(self, names: Iterable[SideName] = SIDES) -> "Settings":
        changes = dict[str, Any]()
        for name in filter(self.painted, names):
            method = None if self.side(name).method == BY_HAND else self.side(name).method
            changes[name] = {"method": method, "knobs": {BY_HAND: {}}, "strokes": ()}
        return self.changed(changes)

    def token_layout(self, name: SideName) -> tuple[object, ...]:
        """The settings that decide which part of an input a token's id stands for."""
        own = self._sized_for(name)
        ranges = own.first, own.last, own.time_range
        return own.model, own.tiles, own.frames, ranges, own.crop, own.sampling

    def method(self, name: SideName, media: Media) -> str:
        kind = "page" if media.document else layout_kind(media.kind)
        return self.side(name).method or OPENING_METHODS[kind][name]

    def baseline(self, media: Media) -> Recipe:
        """What the sides share with the unpruned run, as far as it applies to this input."""
        given: dict[str, Any] = {"tiles": self.tiles}
        if layout_kind(media.kind) != "image":
            if (self.frames or 0) > MOST_FRAMES:
                raise InputError(f"The page samples at most {MOST_FRAMES} {media.frame_noun}s.")
            given = {"frames": self.frames}
            if media.kind == "video" and self.time_range.strip():
                given["time_range"] = self.time_range
            elif (self.first, self.last) != (None, None):
                last = len(media) - 1 if self.last is None else self.last
                given["frame_range"] = self.first or 0, last
        if media.kind == "volume":
            given["window"] = self.window.strip() or None
            given["sampling"] = self.sampling or None
        given["crop"] = self.crop.strip() or None
        given["max_new_tokens"] = self.max_new_tokens
        return Recipe(**given)

    def shared(self, media: Media) -> Recipe:
        """What every method gets alike."""
        if self.percent is None or not 0 < self.percent <= 100:
            raise InputError("The budget must be a number above 0 and at most 100%.")
        return self.baseline(media).override(
            budget=self.percent / 100,
            budget_counts=self.budget_counts,
            positions=None if self.positions == "keep" else self.positions,
        )

    def for_all_methods(self, media: Media, earlier: tuple[Turn, ...] = ()) -> Query:
        shared = self.shared(media)
        return Query(self.model, self.precision, self.question, shared, shared.unpruned(), earlier)

    def query(self, name: SideName, media: Media, earlier: tuple[Turn, ...] = ()) -> Query:
        side, method = self.side(name), self.method(name, media)
        encoder, knobs = side.checked_encoder(), side.knobs.get(method)
        shared = self._sized_for(name).shared(media)
        recipe = replace(shared, budget=None, fast=True)
        if not side.preset:
            recipe = shared.override(method=method, encoder=encoder, set=knobs)
        question = side.question.strip() or self.question
        baseline = self.baseline(media).unpruned()
        return Query(self.model, self.precision, question, recipe, baseline, earlier)

    def _sized_for(self, name: SideName) -> "Settings":
        side = self.side(name)
        return replace(self, tiles=side.tiles or self.tiles, frames=side.frames or self.frames)


_SETTINGS = TypeAdapter(Settings)


@dataclass(frozen=True)
class Loan:
    """The settings that came with a question of a sweep or cohort, and the visitor's own before."""

    lent: Settings
    own: Settings

    def returned(self, settings: Settings) -> Settings:
        """The settings with the visitor's own value in each control not set since."""
        values = _restored(asdict(settings), asdict(self.lent), asdict(self.own))
        if self.lent.count:  # it has become a share since, by no doing of the visitor's
            values["percent"] = self.own.percent
        return _SETTINGS.validate_python(values)

    def without_limit(self, settings: Settings) -> Settings:
        """The settings with the visitor's own answer length, for a question of their own."""
        return replace(settings, max_new_tokens=self.returned(settings).max_new_tokens)


def _merged(values: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    nested = changes.keys() & {*SIDES, "knobs"}
    return {**values, **changes, **{key: _merged(values[key], changes[key]) for key in nested}}


def _restored(now: dict[str, Any], lent: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    values = dict(own)
    for key, value in now.items():
        if isinstance(value, dict):
            values[key] = _restored(value, lent.get(key, {}), own.get(key, {}))
        elif value != lent.get(key):
            values[key] = value
    return values
