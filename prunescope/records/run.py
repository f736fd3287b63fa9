"""The run record: one answer, with all that led to it."""

import json
from dataclasses import dataclass
from typing import Any, Literal, Self

from pydantic import TypeAdapter, model_validator

from prunescope.core.conversation import Conversation
from prunescope.core.decoding import DecodingOptions
from prunescope.core.defaults import SMALLER_INPUT
from prunescope.core.files import FilePath, read_versioned, write_json
from prunescope.core.layout import (
    FrameRange,
    MediaKind,
    PixelBox,
    Tile,
    TokenLayout,
    TokenPlace,
    layout_kind,
)
from prunescope.core.local_paths import Aliases, LocalPath, ModelName
from prunescope.core.recipe import Budget, KnobValue, Positions, Recipe, Sampling
from prunescope.core.selection import PatchMerges, Pruning, Selection
from prunescope.core.times import TimeRange
from prunescope.core.windows import Windowing
from prunescope.records import Later

FORMAT_VERSION = 2

Point = tuple[float, float, float, float]
"""x, y and z in DICOM's patient coordinates (LPS), and a diameter, all in mm."""

Stage = Literal["prepare", "encode", "select", "prefill", "decode"]
STAGES: tuple[Stage, ...] = ("prepare", "encode", "select", "prefill", "decode")

OVERFLOWS = (
    "This input fits the model only once it is pruned, so the kept tokens are renumbered. It has "
    "no unpruned twin, and is compared with a smaller input of as many tokens."
)
THIN_TILES = (
    "This model keeps some of what it reads in the tokens of blank regions, so leaving those out "
    "can garble its answer. The method ink with whole_tiles loses far less."
)
FEWER_STEPS = (
    "The budget is too small for every closer look at this picture, so the method took fewer "
    "steps. Raise it if small detail is missed."
)
RUN_NOTES = OVERFLOWS, THIN_TILES, FEWER_STEPS
"""Those of ``input.notes`` that come of the recipe, and not of the input."""


@dataclass(frozen=True)
class InputRecord:
    """The record's ``input``: which input was used, and which part of it the model saw."""

    name: str
    paths: list[LocalPath]
    series: int | None
    kind: MediaKind
    fingerprint: str
    frames: list[int]
    tiles: int | None
    window: Windowing | None
    spacing: tuple[float, float, float] | None
    notes: list[str]
    crop: PixelBox | None = None
    """None is the whole frame, as in every record of the first release."""
    crop_is_body: bool = False
    sampling: Sampling = "even"
    frame_range: Later[FrameRange | None] = None
    """What was sampled from, if not evenly."""
    slabs: Later[list[FrameRange] | None] = None
    """The slices that were projected into each frame."""
    parts: Later[list["InputRecord"] | None] = None
    """An album's pictures and clips. Its own ``frames`` count through all of theirs."""
    pages: Later[list[int] | None] = None
    """Of a document, from 1."""
    seconds: Later[list[float] | None] = None
    """When each of a clip's ``frames`` starts."""
    time_range: Later[TimeRange | None] = None


@dataclass(frozen=True)
class RecipeRecord:
    """The record's ``recipe``, with every default filled in."""

    method: str
    title: str
    knobs: dict[str, KnobValue]
    budget: Budget
    encoder: str | None
    positions: Positions
    weights: str | None = None
    """The digest of the trained weights, for a method that has some."""


@dataclass(frozen=True)
class TokenCounts:
    """All but ``asked`` are read off the tensors that the model ran on."""

    total: int
    encoded: int
    """Tokens whose pixels reached the encoder."""
    asked: int
    kept: int
    layer_average: float
    per_layer: list[int]
    """Visual tokens in each layer of the language model."""
    text: int
    generated: int


@dataclass(frozen=True)
class Timings:
    """Milliseconds that each stage took when it was computed, whether or not it was reused."""

    prepare: float
    encode: float
    select: float
    prefill: float
    decode: float

    @property
    def first_token(self) -> float:
        return self.prepare + self.encode + self.select + self.prefill

    @property
    def end_to_end(self) -> float:
        return self.first_token + self.decode


@dataclass(frozen=True)
class Cost:
    kv_cache_bytes: int
    """The size of the prompt's keys and values, read off the tensors."""
    estimated_encoder_flops: int
    estimated_prefill_flops: int


@dataclass(frozen=True)
class Coverage:
    """How many of a mask label's voxels or pixels were kept, merged, dropped or not sampled."""

    label: int
    name: str
    kept: int
    merged: int
    dropped: int
    never_sampled: int
    """Those four add up to the label. The first release wrote none of the parts below."""
    unmerged: Later[int | None] = None
    """Of ``kept``: under a token that nothing was merged into."""
    never_encoded: int = 0
    """Of ``dropped``."""
    cropped: int = 0
    """Of ``never_sampled``: on a sampled frame, but outside the crop."""
    hidden: int = 0
    """Of the first three: in a slab whose projection shows something else there."""
    chance: float | None = None
    """The share of the first three that as many random tokens would keep."""
    place: Later[str | None] = None
    """For a point or an event: a sentence that says where it lies."""
    event: Later[TimeRange | None] = None
    """For a stretch of a clip. Its counts are of the tokens on its sampled frames."""

    @property
    def sampled(self) -> int:
        return self.kept + self.merged + self.dropped

    @property
    def size(self) -> int:
        return self.sampled + self.never_sampled


@dataclass(frozen=True)
class MaskRecord:
    paths: list[LocalPath]
    coverage: list[Coverage]
    notes: list[str]
    fingerprint: Later[str | None] = None
    """A hash of the labels. Older records have none."""
    points: Later[list[Point] | None] = None
    """Labels that were added to those in ``paths``."""
    events: Later[list[TimeRange] | None] = None


@dataclass(frozen=True)
class Divergence:
    """A pruned model against the unpruned one, along the unpruned answer's ``length`` tokens."""

    mean_kl: float
    first_token_kl: float
    agreed: int
    """How many of those tokens it would have written itself, before the first that it would not."""
    length: int


@dataclass(frozen=True)
class Hardware:
    device: str
    name: str
    dtype: str
    threads: int
    quantisation: Later[str | None] = None
    """How the weights are stored, if not in ``dtype``."""


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    """docs/runs.md lists the fields."""

    format_version: int = FORMAT_VERSION
    question: str
    messages: Later[Conversation | None] = None
    """The whole conversation, unless it was just the input and then the question."""
    decoding: Later[DecodingOptions | None] = None
    """None is greedy."""
    answer: str
    answer_ids: list[int]
    finished: bool
    """False if the answer was cut off at ``max_new_tokens``."""
    max_new_tokens: int
    model: ModelName
    model_fingerprint: Later[str | None] = None
    input: InputRecord
    recipe: RecipeRecord
    tokens: TokenCounts
    timings_ms: Timings
    reused: list[Stage]
    """The stages that came from the cache, in whole or in part."""
    batched: list[Stage]
    """The stages that ran in a batch with other runs. Their time is the batch's, not a latency."""
    drafted: Later[bool | None] = None
    """Whether earlier answers served as drafts. Then ``decode`` is no latency either."""
    cost: Cost
    mask: MaskRecord | None
    hardware: Hardware
    versions: dict[str, str]
    selection: Selection
    patch_merges: PatchMerges | None
    tiles: list[Tile]
    layout: list[TokenPlace]

    @model_validator(mode="before")
    @classmethod
    def _with_later_fields(cls, stored: Any) -> Any:
        """The first release wrote neither ``batched`` nor ``tokens.encoded``."""
        match stored:
            case {"tokens": {"total": total, "kept": kept} as tokens, "recipe": {"method": method}}:
                encoded = kept if method == SMALLER_INPUT else total
                return {"batched": [], **stored, "tokens": {"encoded": encoded, **tokens}}
        return stored

    def __repr__(self) -> str:
        kept = f"{self.tokens.kept} of {self.tokens.total} tokens"
        answer = self.answer if len(self.answer) <= 60 else f"{self.answer[:60]}…"
        return f"<Run {self.recipe.method}, {kept}: {answer!r}>"

    @property
    def has_latency(self) -> bool:
        """Whether its time from end to end is what this run alone would take."""
        return not (self.batched or self.drafted)

    def mark_of(self, stage: Stage) -> str:
        """What sets this stage's time apart, if anything does."""
        if stage == "decode" and self.drafted:
            return "drafted"
        return "batched" if stage in self.batched else "reused" * (stage in self.reused)

    def to_dict(self) -> dict[str, Any]:
        fields: dict[str, Any] = _RUN.dump_python(self, mode="json", context=Aliases())
        return fields

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), allow_nan=False)

    def to_recipe(self) -> Recipe:
        """The recipe that repeats this run."""
        recipe, seen = self.recipe, self.input
        whole = "none" if seen.kind == "volume" else None  # or a CT would be cropped
        stacks = [part for part in seen.parts or [seen] if part.kind in ("video", "volume")]
        ends = (seen.frames[0], seen.frames[-1]) if seen in stacks else None
        return Recipe(
            method=recipe.method,
            budget=recipe.budget,
            encoder=recipe.encoder,
            set=recipe.knobs,
            positions=recipe.positions,
            frames=max((len(stack.frames) for stack in stacks), default=None),
            frame_range=None if seen.time_range else seen.frame_range or ends,
            time_range=seen.time_range,
            tiles=seen.tiles,
            window=seen.window,
            crop="body" if seen.crop_is_body else seen.crop or whole,
            # Through the labels is the default, which unlike "mask" never adds a slice.
            sampling=seen.sampling if seen.kind == "volume" and seen.sampling != "mask" else None,
            max_new_tokens=self.max_new_tokens,
        )

    def save(self, path: FilePath) -> None:
        write_json(path, self, RunRecord, indent=None)

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Read a record written by `save`."""
        return cls(**vars(read_versioned(path, RunRecord, "run record", FORMAT_VERSION)))


_RUN = TypeAdapter(RunRecord)


def pruning_of(run: RunRecord) -> Pruning:
    seen, slabs = run.input, tuple(run.input.slabs or ())
    layout = TokenLayout(layout_kind(seen.kind), tuple(run.tiles), seen.spacing, seen.crop, slabs)
    return Pruning(layout, run.selection, run.patch_merges)
