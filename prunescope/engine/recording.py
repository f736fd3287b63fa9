"""Writes a finished run down as a record. Counts and sizes are read off the real tensors."""

import pickle
import platform
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from importlib import metadata
from pathlib import Path
from statistics import fmean

from prunescope.core.decoding import GREEDY
from prunescope.core.version import __version__
from prunescope.engine.decoding import Answer
from prunescope.engine.hooks import ModelInfo
from prunescope.engine.pipeline import Pipeline
from prunescope.media import Media
from prunescope.media.masks.coverage import mask_record
from prunescope.media.sampling import Sample
from prunescope.methods.framework.base import takes_budget
from prunescope.records.run import Cost, InputRecord, RunRecord, TokenCounts


def record_of(pipeline: Pipeline, answer: Answer, model: ModelInfo) -> RunRecord:
    recipe, layout, clock = pipeline.recipe, pipeline.layout, pipeline.context.clock
    pruning, request, media = pipeline.pruning(), pipeline.request, pipeline.sample.media
    weights = pipeline.scorer().digest if "trained_saliency" in recipe.method.reads else None
    # Copies, so that a caller who edits the record cannot reach into the cache.
    selection, merges = pickle.loads(pickle.dumps((pruning.selection, pruning.patch_merges)))
    return RunRecord(
        question=pipeline.prompt.question,
        messages=request.messages or None,
        decoding=None if request.decoding == GREEDY else request.decoding,
        answer=answer.text,
        answer_ids=list(answer.ids),
        finished=answer.finished,
        max_new_tokens=recipe.max_new_tokens,
        model=model.name,
        model_fingerprint=model.fingerprint,
        input=_input_of(pipeline.sample),
        recipe=recipe.record(len(layout), model.decoder_depth, pipeline.present, weights),
        tokens=_counts_of(pipeline, answer),
        cost=_cost_of(pipeline),
        timings_ms=clock.timings,
        reused=clock.reused,
        batched=["decode"] if answer.batched else [],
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
    )


def _without_folders(text: str, sources: Sequence[Media]) -> str:
    """An input's name or note, without the name of any folder that was given as the input."""
    for folder in (Path(path) for one in sources for path in one.paths[:1]):
        if folder.is_dir():
            name = re.escape(folder.name)
            text = re.sub(rf"^{name}(?=$|:| and \d+ more)|['\"]{name}['\"]", "a folder", text)
    return text


def _counts_of(pipeline: Pipeline, answer: Answer) -> TokenCounts:
    per_layer = [layer.visual_tokens for layer in pipeline.prefilled().past]
    asked = pipeline.recipe.asked(len(pipeline.layout), len(per_layer), pipeline.present)
    method = pipeline.recipe.method
    follows_content = method.before_encoder and not takes_budget(method)
    return TokenCounts(
        total=len(pipeline.layout),
        encoded=pipeline.encoded,
        asked=per_layer[-1] if follows_content else asked,
        kept=per_layer[-1],
        layer_average=fmean(per_layer),
        per_layer=per_layer,
        text=len(pipeline.prompt.ids) - len(pipeline.vision.layout),
        generated=len(answer.ids),
    )


def _cost_of(pipeline: Pipeline) -> Cost:
    adapter, past = pipeline.adapter, pipeline.prefilled().past
    patches = [count for crop in pipeline.vision.crops().values() for count in crop.rows_per_block]
    rows = [layer.keys.shape[-2] for layer in past]
    rows += pipeline.blocks.glance_rows() if pipeline.blocks else []
    return Cost(
        kv_cache_bytes=sum(layer.keys.nbytes + layer.values.nbytes for layer in past),
        estimated_encoder_flops=adapter.tower.block_shape.flops(patches),
        estimated_prefill_flops=adapter.decoder.layer_shape.flops(rows),
    )
