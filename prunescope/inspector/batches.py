"""Reads a processor's batch, as `prune` finds it in a call of the model."""

import re
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import groupby

import torch
from torch import Tensor

from prunescope.core.errors import InputError
from prunescope.core.layout import MediaKind, TokenLayout
from prunescope.core.progress import Monitor
from prunescope.core.recipe import Recipe
from prunescope.core.selection import Selection
from prunescope.engine.cache import StageCache
from prunescope.engine.context import Clock, Context
from prunescope.engine.hooks import PromptState
from prunescope.engine.model import ModelInfo, ScorerSource, fitted, load_scorer, with_fast_preset
from prunescope.engine.prompt import Prompt
from prunescope.engine.stages import Stages
from prunescope.engine.vision import Vision
from prunescope.methods.framework.recipe import ResolvedRecipe
from prunescope.methods.framework.signals import OF_THE_ENCODERS_ATTENTION
from prunescope.models.family import MODALITIES, Family
from prunescope.models.hooks import Arguments, hooked
from prunescope.models.inputs import Prepared
from prunescope.records.run import Stage

IGNORED = -100  # as a label
_FRAME_TITLE = re.compile(r"Frame(\d+| from [\d:]+):")  # of clips that come as pictures
_NEEDS_THE_SOURCE = {
    "smaller_input": "resizes the input, so ask your processor for a smaller one",
    "voxels": "reads the scan itself, so use Inspector.run",
}


@dataclass(frozen=True)
class _Live(Context):
    """Nothing is timed or shared, and gradients flow through all but a method's choice."""

    def step(self, stage: Stage) -> AbstractContextManager[None]:  # type: ignore[override]
        return torch.no_grad() if stage == "select" else nullcontext()


@dataclass(frozen=True, eq=False)
class BatchRow(Stages):
    """One prompt of the caller's batch, whose states come from the pass that is running."""

    states: dict[int, PromptState] = field(default_factory=dict)
    chosen: dict[int, Selection] = field(default_factory=dict)

    def state_at(self, cut: int) -> PromptState:
        return self.states[cut]

    def selection_at(self, cut: int) -> Selection:
        """The selection at a cut, made once, also for beams and for decoding with no cache."""
        if cut not in self.chosen:
            self.chosen[cut] = super().selection_at(cut)
        return self.chosen[cut]

    def cut(self, state: PromptState) -> PromptState:
        for at in (at for at, layer in enumerate(self.cuts) if layer == state.layer):
            self.states[at] = state
            state = state.cut(self.selection_at(at), self.recipe.positions)
        self.states.clear()
        return state


class BatchReader:
    """Gives each prompt of a batch its pictures, its question and the recipe."""

    def __init__(
        self, family: Family, recipe: Recipe, kind: MediaKind | None, scorers: ScorerSource
    ) -> None:
        self._family, self._kind, model = family, kind, ModelInfo.of(family)
        self._fitted = cache(partial(_fitted, family, model, recipe))
        self._scorer = cache(partial(load_scorer, scorers, model))
        self._fitted(kind or "image")  # to refuse it now

    def read(self, ids: Tensor | None, arguments: Arguments, end: int | None) -> list[BatchRow]:
        """The rows of a batch with pictures or clips. Their pixels leave ``arguments``."""
        names = [
            name
            for name, value in arguments.items()
            if name.startswith("pixel_values") and value is not None
        ]
        if arguments.get("mm_encoder_outputs") or (names and ids is None):
            raise InputError(
                "Pruning needs the processor's input_ids and pixels, not embeddings or encodings."
            )
        if not names or ids is None:
            return []
        family, real, labels = self._family, real_rows(ids, arguments), arguments.get("labels")
        if "pixel_values_videos" in names and not family.takes_video:
            raise InputError(
                "This family fails our check on clips, so give their frames as pictures."
            )
        with hooked({}):
            given = arguments | {"input_ids": ids}
            parts = {modality: family.parts(given, modality) for modality in MODALITIES}
            rows = [
                self._row(
                    own,
                    real[at].nonzero()[:, 0],
                    parts,
                    end,
                    None if labels is None else labels[at],
                )
                for at, own in enumerate(ids.cpu())
            ]
        if any(parts.values()):
            raise InputError(
                "The batch has more pictures or frames than its prompts have places for."
            )
        for name in names:
            del arguments[name]
        return rows

    def _row(
        self,
        ids: Tensor,
        rows: Tensor,
        waiting: dict[str, list[Prepared]],
        end: int | None,
        labels: Tensor | None,
    ) -> BatchRow:
        """It takes its own parts from those ``waiting``."""
        family, modalities = self._family, set()
        parts: list[Prepared] = []
        places, done = family.placeholder_rows(ids), 0
        while done < len(places):
            modality = (
                "image"
                if ids[places[done]] == family.placeholders["image"] and waiting["image"]
                else "video"
            )
            if not waiting[modality]:
                raise InputError(
                    "A prompt has places for more pictures than there are. Is it this processor's?"
                )
            parts.append(waiting[modality].pop(0))
            modalities.add(modality)
            done += len(family.newlines(parts[-1]))
        frames = [
            [*tiles]
            for part in parts
            for _, tiles in groupby(part.layout.tiles, lambda tile: tile.frame)
        ]
        tiles = [replace(tile, frame=at) for at, frame in enumerate(frames) for tile in frame]
        text = family.template.words(ids[rows].tolist())
        alike = len({sum(map(len, frame)) for frame in frames}) == 1
        kind = self._kind or (
            "video" if alike and (modalities == {"video"} or _FRAME_TITLE.search(text)) else "image"
        )
        if parts and kind != "image" and not alike:
            raise InputError("The frames of a clip or scan must all have the same size.")
        recipe, layout = self._fitted(kind if parts else None), TokenLayout(kind, tuple(tiles))
        reads = any(
            OF_THE_ENCODERS_ATTENTION.intersection(method.reads) for method in recipe.methods
        )
        context = _Live(
            StageCache(0), Clock(torch.device("cpu")), Monitor(), reads_encoder_attention=reads
        )
        vision = Vision(family, parts, layout, recipe.encoder.inside, context)
        prompt = (
            _prompt_in(vision, ids, rows, end, labels) if parts else Prompt(vision, ids, "", rows)
        )
        if kind == "image" and len(parts) > 1 and kind not in recipe.suits:
            raise InputError(
                f"{recipe.method.name} needs a clip or scan. If these pictures are the frames of "
                'one, give prune kind="video" or kind="volume".'
            )
        recipe.check_kind(kind)
        recipe.check_prompt(layout, prompt.question, family.has_overview)
        return BatchRow(recipe, vision, prompt, self._scorer)


def real_rows(ids: Tensor, arguments: Arguments) -> Tensor:
    """B x L: which rows are not padding."""
    mask, positions = arguments.get("attention_mask"), arguments.get("position_ids")
    restarts = (
        mask is None
        and positions is not None
        and positions.ndim == 2
        and (positions[:, 1:] == 0).any()
    )
    if (
        restarts
        or "cu_seq_lens_q" in arguments
        or (mask is not None and getattr(mask, "ndim", 0) != 2)
    ):
        raise InputError(
            "Packed sequences and masks of your own cannot be pruned. "
            "Pad the batch, and give the processor's mask."
        )
    return torch.ones(ids.shape, dtype=torch.bool) if mask is None else mask.bool().cpu()


def _prompt_in(
    vision: Vision, ids: Tensor, rows: Tensor, end: int | None, labels: Tensor | None
) -> Prompt:
    """The part of a row that comes before its answer, which no method may see, and its question."""
    family = vision.family
    after = int(family.placeholder_rows(ids)[-1]) + 1
    opening, closing = family.template.around_a_question
    closings = [at + len(closing) for at in _occurrences(ids, closing) if at >= after]
    if end is None:
        learned = (
            rows[:0]
            if labels is None
            else after + (labels[after:] != IGNORED).nonzero()[:, 0].cpu()
        )
        if len(learned):  # the first turn that is learned
            end = min((at for at in closings if at >= learned[0]), default=int(learned[0]))
        end = end if end and end > after else max(closings, default=len(ids))
    rows = rows[rows < end]
    stop = max((at - len(closing) for at in closings if at <= end), default=int(rows[-1]) + 1)
    start = max(
        (at + len(opening) for at in _occurrences(ids, opening) if at < stop), default=after
    )
    if start < after and family.template.words(ids[after:stop].tolist()).strip():
        start = after  # the question follows the pictures
    question = family.template.words(ids[start:stop].tolist()).strip()
    return Prompt(vision, ids, question, rows, None if start == after else start)


def _occurrences(ids: Tensor, part: list[int]) -> list[int]:
    if not 0 < len(part) <= len(ids):
        return []
    found: list[int] = (
        (ids.unfold(0, len(part), 1) == torch.tensor(part)).all(dim=1).nonzero()[:, 0].tolist()
    )
    return found


def _fitted(
    family: Family, model: ModelInfo, given: Recipe, kind: MediaKind | None
) -> ResolvedRecipe:
    """For an input of this ``kind``, or for text alone."""
    chosen = with_fast_preset(given, kind, model) if kind else Recipe()
    recipe = fitted(chosen, family, model)
    if recipe.windowed:
        raise InputError(
            f"On this model {recipe.method.name} crops a window from the picture itself, which a "
            "processor's output no longer holds. Use Inspector.run."
        )
    for method in recipe.methods:
        for signal in _NEEDS_THE_SOURCE.keys() & method.reads:
            why = _NEEDS_THE_SOURCE[signal]
            raise InputError(f"{method.name} cannot work on a processor's output, as it {why}.")
    return recipe
