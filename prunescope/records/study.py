"""What every study stores: its plan, and a line for each answer and each timing."""

import hashlib
import json
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import (
    AliasChoices,
    AliasPath,
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
)

from prunescope.core.defaults import UNPRUNED
from prunescope.core.files import FilePath, read_versioned
from prunescope.core.local_paths import LocalText, ModelName
from prunescope.core.recipe import REVERSED, Recipe
from prunescope.records import Later
from prunescope.records.questions import PromptOptions, Question
from prunescope.records.run import Hardware, Timings

FORMAT_VERSION = 3
FEWEST_INPUTS = 5
"""For an interval: resampling fewer says too little."""

Interval = tuple[float, float]
Control = Literal["reversed", "smaller input", "no visual tokens"]
StoredPromptOptions = Annotated[PromptOptions, Field(alias="asking")]
_LIKE = "smaller input like "


def digest(*values: object) -> str:
    """A short hash, by which a stored result is found again."""
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]


def _recipe_from_json(stored: Any) -> Recipe:
    if not isinstance(stored, dict):
        raise ValueError("it must be an object")
    if "knobs" not in stored:
        return Recipe(**stored)
    # Up to format 2, a study spelled recipes in a way of its own.
    shared = {name: stored.get(name) for name in ("budget", "encoder", "frames", "tiles")}
    return Recipe(method=str(stored.get("method")), set=stored["knobs"], **shared)


StoredRecipe = Annotated[Recipe, PlainValidator(_recipe_from_json), PlainSerializer(Recipe.to_dict)]
"""As in a recipe's own file."""


@dataclass(frozen=True)
class Arm:
    """One row of a study: a recipe, or a control that is made from it.

    A *reversed* control keeps what the method ranks lowest. A *smaller input* has fewer tiles or
    frames, with about as many tokens as the recipe encodes.
    """

    recipe: StoredRecipe
    control: Later[Control | None] = None

    @cached_property
    def key(self) -> str:
        """What its results are filed under."""
        return digest(json.dumps(self.recipe.to_dict(), sort_keys=True), self.control)

    @property
    def runnable(self) -> Recipe:
        """The recipe that the engine is given. A smaller input is then worked out from its run."""
        if self.control == "reversed":
            return replace(self.recipe, method=f"{self.recipe.method}{REVERSED}")
        return self.recipe

    # Up to format 2, results were filed under these names, so their spelling must not change.
    @property
    def method(self) -> str:
        if self.control == "no visual tokens":
            return self.control
        return _LIKE * (self.control == "smaller input") + str(self.runnable.method)

    @property
    def series(self) -> str:
        """Its name without the budget."""
        recipe = self.recipe
        parts = [self.method, *(f"{knob}={value}" for knob, value in recipe.set.items())]
        parts += [f"+ {recipe.encoder}"] * bool(recipe.encoder)
        parts += [f"on {recipe.frames} frames"] * bool(recipe.frames)
        parts += [f"on {recipe.tiles} tile{'s' * (recipe.tiles != 1)}"] * bool(recipe.tiles)
        return " ".join(parts)

    @cached_property
    def name(self) -> str:
        """The name for display, as in ``dive at 10%``."""
        if (budget := self.recipe.budget) is None:
            return self.series
        amount = f"{100 * budget:g}%" if isinstance(budget, float) else budget
        averaged = self.recipe.budget_counts == "layer-average"
        return f"{self.series} at {amount}" + " on average" * averaged


BASELINE = Arm(Recipe(method=UNPRUNED))
BLIND = Arm(Recipe(method="manual"), "no visual tokens")


def _arm_from_json(stored: Any) -> Any:
    """Up to format 2, a control was a part of its recipe."""
    if not (isinstance(stored, dict) and "knobs" in stored):
        return stored
    method, control = str(stored.get("method")), "reversed" if stored.get("reverse") else None
    if method.startswith(_LIKE):
        method, control = method.removeprefix(_LIKE), "smaller input"
    elif method == BLIND.recipe.method and not stored["knobs"]:
        control = BLIND.control
    return {"recipe": stored | {"method": method}, "control": control}


_StoredArm = Annotated[Arm, BeforeValidator(_arm_from_json)]
# A tuning's plan had these two elsewhere, up to format 2.
_DTYPE = AliasChoices("dtype", AliasPath("hardware", "dtype"))
_ASKING = AliasChoices("asking", "prompt_options")


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What the latest run of a study was asked for."""

    format_version: int = FORMAT_VERSION
    model: ModelName
    model_fingerprint: Later[str | None] = None
    dtype: Annotated[str | None, Field(validation_alias=_DTYPE)]
    weights: str | None = None
    """The digest of those that were given, if any were."""
    prompt_options: Annotated[
        PromptOptions, Field(validation_alias=_ASKING, serialization_alias="asking")
    ]
    hardware: Later[Hardware | None] = None
    seed: Later[int | None] = None
    arms: Annotated[list[_StoredArm], Field(alias="settings")] = field(default_factory=list)
    """Those of a sweep. A search makes its own as it goes."""
    questions: list[Question]
    code: Later[dict[str, str | None] | None] = None
    """For each of the arms: the ``code`` of the results that count."""

    @staticmethod
    def load(path: FilePath, noun: str) -> "Plan":
        return read_versioned(path, Plan, noun, FORMAT_VERSION)


@dataclass(frozen=True, kw_only=True, slots=True)
class Entry:
    """One question under one arm. The study fills these fields in."""

    question: str = ""
    setting: str = ""
    """The arm's name, and next, its key."""
    key: Later[str | None] = None
    asked: Later[str | None] = None
    """A digest of the question, as ``code`` is of the recipe's methods."""
    code: Later[str | None] = None


@dataclass(frozen=True, kw_only=True, slots=True)
class Result(Entry):
    answer: str
    score: float | None
    agrees: bool
    kl: float
    first_token_kl: float
    total: int
    kept: int
    layer_average: float
    gflop: float
    redundancy: float | None
    evidence_recall: float | None = None
    evidence_chance: float | None = None
    evidence_sampled: float | None = None
    encoded: Later[int | None] = None
    question_text: Later[str | None] = None
    expected: Later[list[str] | None] = None
    finished: Later[bool | None] = None
    encoder_gflop: Later[float | None] = None
    """The encoder's part of ``gflop``, and next, the language model's."""
    language_gflop: Later[float | None] = None
    kv_cache_mb: Later[float | None] = None


@dataclass(frozen=True, kw_only=True)
class Latency(Entry):
    """One run with nothing cached."""

    timings_ms: Timings
    hardware: Hardware
    round: Later[str | None] = None
    """Only the times of one round are compared."""


@dataclass(frozen=True)
class Failure:
    """A row of a question file that could not be used, or not under one arm."""

    line: int
    cause: LocalText
    question: str | None = None
    setting: str | None = None
    benchmark: Later[str | None] = None

    @property
    def message(self) -> str:
        where = f" of {self.benchmark}" if self.benchmark else ""
        return f"The question on line {self.line}{where}: {self.cause}"
