"""Greedy decoding, streamed a token at a time."""

from dataclasses import dataclass
from functools import partial

from prunescope.engine.pipeline import Pipeline, Prefilled
from prunescope.models.decoder import Continuation
from prunescope.progress import Progress


@dataclass(frozen=True)
class Answer:
    ids: list[int]
    text: str
    finished: bool


def answer_of(pipeline: Pipeline) -> Answer:
    key = "answer", pipeline.key, pipeline.query.max_new_tokens
    return pipeline.meter.cached(key, partial(_write, pipeline, pipeline.prefilled()))


def _write(pipeline: Pipeline, prefilled: Prefilled) -> Answer:
    adapter, meter, watcher = pipeline.adapter, pipeline.meter, pipeline.meter.watcher
    watcher.report(Progress("Writing the answer"))
    with meter.step("decode"):
        continuation = Continuation(adapter.decoder, prefilled.past)
        ids = [int(prefilled.first_logits.argmax())]
    while ids[-1] not in adapter.stop_tokens and len(ids) < pipeline.query.max_new_tokens:
        # A character can span tokens; hold back the half that has come so far.
        watcher.on_text(adapter.text_of(ids).rstrip("\ufffd"))
        with meter.step("decode"):
            ids.append(int(continuation.feed(ids[-1:]).argmax()))
    return Answer(ids, adapter.text_of(ids), ids[-1] in adapter.stop_tokens)
