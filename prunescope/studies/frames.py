"""The frame count of work that names none. It waits for the model, which may be on a cluster."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from prunescope.core.hardware import default_frames
from prunescope.engine import ModelInfo
from prunescope.media.sampling import fewer_frames_note
from prunescope.records.questions import PromptOptions, Question

UNNAMED = 0
"""The ``frames`` of prompt options until `with_frames` has filled them in."""


def frames_for(model: ModelInfo, note: Callable[[str], None]) -> int:
    if (usual := default_frames(model.device)) > model.most_frames:
        note(fewer_frames_note(model.most_frames, usual, "frames or slices"))
    return min(usual, model.most_frames)


def with_frames(
    options: PromptOptions,
    questions: Sequence[Question],
    model: ModelInfo,
    note: Callable[[str], None],
) -> PromptOptions:
    if options.frames != UNNAMED:
        return options
    # Pictures need no fitting, and work on them that was stored with the usual count can go on.
    unused = all(question.kind == "image" for question in questions)
    frames = default_frames(model.device) if unused else frames_for(model, note)
    return replace(options, frames=frames)
