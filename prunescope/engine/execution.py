"""One request in progress: its stages, its answer, and the record of it."""

import pickle
import platform
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import metadata
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor

from prunescope.core.decoding import GREEDY
from prunescope.core.defaults import PAGE_TOKENS, SMALLER_INPUT, TRANSCRIPTIONS, UNPRUNED
from prunescope.core.version import __version__
from prunescope.engine.cache import AnswerKey, Cached, DraftKey, LogProbsKey
from prunescope.engine.context import Context
from prunescope.engine.decoding import Answer, Continuation, answer_together
from prunescope.engine.glances import Window
from prunescope.engine.model import ModelInfo, TrainedScorer, fitted, with_fast_preset
from prunescope.engine.prompt import Prompt, Room
from prunescope.engine.request import Request, check_question
from prunescope.engine.stages import Stages
from prunescope.engine.vision import Vision
from prunescope.media import Media
from prunescope.media.masks.coverage import mask_record
from prunescope.media.sampling import Sample, take_sample
from prunescope.methods.framework.base import Method, takes_budget
from prunescope.models.family import Family
from prunescope.records.run import (
    FEWER_STEPS,
    OVERFLOWS,
    THIN_TILES,
    Cost,
    Divergence,
    InputRecord,
    RunRecord,
    Timings,
    TokenCounts,
)


@dataclass(frozen=True, eq=False)
class Execution(Stages):
    request: Request
    model: ModelInfo
    overflows: bool = field(default=False, kw_only=True)
    """Whether its prompt fits the model only once it is pruned."""

    @classmethod
    def start(
        cls,
        family: Family,
        model: ModelInfo,
        request: Request,
        context: Context,
        scorer: Callable[[], TrainedScorer],
        method: Method | None = None,
    ) -> "Execution":
        """Prepare the input, or refuse the request before anything is encoded."""
        # With nothing to prune, any recipe serves text alone.
        chosen = request.recipe if request.media.parts else request.recipe.unpruned()
        request = replace(request, recipe=with_fast_preset(chosen, request.media.kind, model))
        recipe = fitted(request.recipe, family, model, method)
        if not chosen.max_new_tokens and (model.own_prompt or request.question in TRANSCRIPTIONS):
            recipe = replace(recipe, max_new_tokens=PAGE_TOKENS)
            request = replace(request, clamps_length=True)
        sample = take_sample(
            request.media, request.recipe, recipe.frames, request.mask, model.most_frames
        )
        if not request.messages:
            check_question(request.question)
        recipe.check_kind(sample.media.kind)
        if "trained_saliency" in recipe.method.reads:
            scorer()

        # A method that shrinks the input needs the full one only to draw on, so that is not timed.
        own = context.untimed() if recipe.shrinks else context
        needs_patches = "features" in recipe.method.reads
        room = Room(family, recipe, request)
        full = Vision.of(family, sample, recipe.encoder.inside, own, room.check_estimate)
        is_huge = full.segments is not None and full.segments.overflows
        vision = full = replace(full, pooled=is_huge and not needs_patches)
        recipe.check_prompt(full.layout, request.question, family.has_overview)
        total = len(full.layout)
        keep = recipe.asked(total, model.decoder_depth)
        if recipe.windowed and keep < total:
            small = Vision.of(family, replace(sample, tiles=1), recipe.encoder, context)
            vision = Window.planned(small, full, keep)
        elif recipe.shrinks:
            sizes = {sample: total} | (full.smaller(keep) if keep < total else {})
            nearest = min(sizes, key=lambda option: abs(sizes[option] - keep))
            vision = Vision.of(family, nearest, recipe.encoder, context)

        execution = cls(recipe, full, Prompt.of(vision, request), scorer, request, model)
        visual = len(vision.layout)
        text = len(execution.whole.ids) - visual
        if not room.fits(visual, text) and room.can_renumber:
            renumbered = replace(recipe, positions="compact")
            execution = replace(execution, recipe=renumbered, overflows=True)
            visual = execution.first_layer_tokens
        length = room.answer_length(visual, text)
        return replace(execution, recipe=replace(execution.recipe, max_new_tokens=length))

    @property
    def sample(self) -> Sample:
        assert self.full.sample
        return self.full.sample

    @property
    def timings(self) -> Timings:
        """The times of the stages so far."""
        return self.context.clock.timings

    @property
    def answer_key(self) -> AnswerKey:
        request = self.request
        return AnswerKey(self.key, self.recipe.max_new_tokens, request.ignore_eos, request.decoding)

    @property
    def first_layer_tokens(self) -> int:
        """The visual tokens that the first layer is to read. It encodes nothing but a glance."""
        if self.cuts[:1] == (0,):
            return self.recipe.method.count_after(0, self.keep, self.present)
        return len(self.vision.kept_layout)

    def kept_tokens(self) -> Tensor:
        """K x D: the tokens that are kept, as they left the projector."""
        tokens = self.signal("input_tokens")
        for cut in range(len(self.cuts)):
            tokens = tokens[self.selection_at(cut).kept]
        return tokens

    def rival(self) -> Request | None:
        """The request for fewer tiles or frames that encode as much as this cut before the encoder.

        None for any other recipe, and for an input that cannot be made smaller.
        """
        if not (
            (self.regions or self.window) and (sizes := self.full.smaller(self.encoded).values())
        ):
            return None
        recipe = self.request.recipe.unpruned().override(
            method=SMALLER_INPUT,
            budget=min(sizes, key=lambda size: abs(size - self.encoded)),
            encoder=self.full.plan.spec,
        )
        return replace(self.request, recipe=recipe)

    def as_many_tokens(self, unpruned: Request) -> Request:
        """``unpruned`` with the frames or tiles that make about as many tokens as this reads."""
        tokens, recipe = self.first_layer_tokens, unpruned.recipe
        if not (sizes := self.full.smaller(tokens)):
            return unpruned
        nearest = min(sizes, key=lambda option: abs(sizes[option] - tokens))
        frames = None if self.layout.kind == "image" else len(nearest.frames)
        return replace(unpruned, recipe=recipe.override(tiles=nearest.tiles, frames=frames))

    def answer(self, *, uses_drafts: bool = False) -> Answer:
        answer_together([self], uses_drafts=uses_drafts)
        answer: Answer = self.context.held(self.answer_key)
        return answer

    def drafts(self) -> list[list[int]]:
        """The latest answers to its question: the unpruned model's, and then its own method's."""
        names = dict.fromkeys([UNPRUNED, self.recipe.method.name])
        found = (self.context.cache.get(self._draft_key(name)) for name in names)
        return [draft.value for draft in found if draft]

    def keep_as_draft(self, ids: list[int]) -> None:
        self.context.cache.put(self._draft_key(self.recipe.method.name), Cached(ids, {}))

    def _draft_key(self, name: str) -> DraftKey:
        request = self.request
        return DraftKey(request.media.fingerprint, request.question, request.messages, name)

    def log_probs(self, ids: list[int]) -> Tensor:
        """Row ``t``: the log-probability of every token as the successor of ``ids[:t]``."""
        prefilled = self.prefilled()

        def follow() -> Tensor:
            with self.context.step("decode"):
                if len(ids) == 1:
                    return self._log_probs()
                return self._log_probs(
                    Continuation(self.family, [prefilled.past]).feed([ids[:-1]])[0]
                )

        return self.context.cached(LogProbsKey(self.key, tuple(ids)), follow)

    def keep_log_probs(self, ids: list[int], logits: Tensor) -> None:
        """Spare `log_probs` its pass, given the ``logits`` that follow each of ``ids[:-1]``."""
        self.context.cache.put(
            LogProbsKey(self.key, tuple(ids)), Cached(self._log_probs(logits), {})
        )

    def _log_probs(self, *later: Tensor) -> Tensor:
        logits = torch.cat([self.prefilled().first_logits[None], *later])
        return self.vision.finite(logits.log_softmax(dim=1))

    def divergence_from(self, unpruned: "Execution") -> Divergence:
        """The KL divergence along the unpruned answer, by one pass over it and no decoding.

        That pass adds to both runs' timings, so take their records first.
        """
        ids = unpruned.answer().ids
        reference, own = unpruned.log_probs(ids), self.log_probs(ids)
        by_token = (reference.exp() * (reference - own)).sum(dim=1).clamp_min(0)
        parted = [at for at, best in enumerate(own.argmax(dim=1).tolist()) if best != ids[at]]
        return Divergence(
            mean_kl=float(by_token.mean()),
            first_token_kl=float(by_token[0]),
            agreed=parted[0] if parted and self.key != unpruned.key else len(ids),
            length=len(ids),
        )

    def record(self) -> RunRecord:
        """Finish the run."""
        answer = self.answer()
        self.context.monitor.on_text(answer.text)
        return _record_of(self, answer)


def _record_of(run: Execution, answer: Answer) -> RunRecord:
    model = run.model
    recipe, layout, clock = run.recipe, run.layout, run.context.clock
    pruning, request, media = run.select(), run.request, run.sample.media
    weights = run.scorer().digest if "trained_saliency" in recipe.method.reads else None
    # Copies, so that a caller who edits the record cannot reach into the cache.
    selection, merges = pickle.loads(pickle.dumps((pruning.selection, pruning.patch_merges)))
    return RunRecord(
        question=run.prompt.question,
        messages=request.messages or None,
        decoding=None if request.decoding == GREEDY else request.decoding,
        answer=answer.text,
        answer_ids=list(answer.ids),
        finished=answer.finished,
        max_new_tokens=recipe.max_new_tokens,
        model=model.name,
        model_fingerprint=model.fingerprint,
        input=_input_of(replace(run.sample, notes=(*run.sample.notes, *_notes_on(run)))),
        recipe=recipe.record(len(layout), model.decoder_depth, run.present, weights),
        tokens=_counts_of(run, answer),
        cost=_cost_of(run),
        timings_ms=clock.timings,
        reused=clock.reused,
        batched=["decode"] if answer.batched else [],
        drafted=answer.drafted or None,
        mask=mask_record(request.mask, media, pruning) if request.mask else None,
        hardware=model.hardware,
        versions=dict(versions()),
        selection=selection,
        patch_merges=merges,
        tiles=list(layout.tiles),
        layout=[
            replace(at, box=layout.shown_part(at.box, media.size_of(at.frame)))
            for at in layout.places
        ],
    )


def _notes_on(run: Execution) -> list[str]:
    thins_tiles = any(key.tokens for key in run.vision.keys.values())
    notes = {
        OVERFLOWS: run.overflows,
        THIN_TILES: run.model.own_prompt and thins_tiles,
        FEWER_STEPS: run.lacks_a_step,
    }
    return [note for note, applies in notes.items() if applies]


@cache
def versions() -> dict[str, str]:
    libraries = {name: metadata.version(name) for name in ("torch", "transformers")}
    return {"prunescope": __version__, "python": platform.python_version(), **libraries}


def _input_of(sample: Sample) -> InputRecord:
    media = sample.media
    return InputRecord(
        name=_without_folders(media.name, media.parts),
        paths=list(media.paths),
        series=media.series,
        kind=media.kind,
        fingerprint=media.fingerprint,
        frames=list(sample.frames),
        tiles=sample.tiles,
        window=sample.window,
        spacing=sample.spacing,
        notes=[_without_folders(note, media.parts) for note in (*media.notes, *sample.notes)],
        crop=sample.crop,
        crop_is_body=sample.crop_is_body,
        sampling=sample.sampling,
        frame_range=sample.frame_range,
        slabs=list(sample.slabs) or None,
        parts=list(map(_input_of, sample.parts)) if media.kind == "album" else None,
        pages=list(media.pages) or None,
        seconds=sample.seconds and [round(second, 3) for second in sample.seconds],
        time_range=sample.time_range,
    )


def _without_folders(text: str, sources: Sequence[Media]) -> str:
    """An input's name or note, without the name of any folder that was given as the input."""
    for folder in (Path(path) for one in sources for path in one.paths[:1]):
        if folder.is_dir():
            name = re.escape(folder.name)
            text = re.sub(rf"^{name}(?=$|:| and \d+ more)|['\"]{name}['\"]", "a folder", text)
    return text


def _counts_of(run: Execution, answer: Answer) -> TokenCounts:
    per_layer = list(run.prefilled().visual_counts)
    asked = run.recipe.asked(len(run.layout), len(per_layer), run.present)
    method = run.recipe.method
    follows_content = method.before_encoder and not takes_budget(method)
    return TokenCounts(
        total=len(run.layout),
        encoded=run.encoded,
        asked=per_layer[-1] if follows_content else asked,
        kept=per_layer[-1],
        layer_average=fmean(per_layer),
        per_layer=per_layer,
        text=len(run.prompt.ids) - len(run.vision.layout),
        generated=len(answer.ids),
    )


def _cost_of(run: Execution) -> Cost:
    family, past = run.family, run.prefilled().past
    patches = [count for crop in run.vision.crops().values() for count in crop.rows_per_block]
    patches += [count for glimpse in run.glimpses[1:] for count in glimpse.patches]
    passes = [past.lengths, *(lengths for one in run.glimpses for lengths in one.passes)]
    return Cost(
        kv_cache_bytes=past.size,
        estimated_encoder_flops=family.encoder.flops(patches, family.survey.width),
        estimated_prefill_flops=sum(map(family.language.flops, passes)),
    )
