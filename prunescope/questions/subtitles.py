"""A clip's subtitles, put before a question as Video-MME does: those of the sampled frames."""

from collections.abc import Sequence
from pathlib import Path

import pysubs2

from prunescope.core.errors import InputError
from prunescope.records.tables import read_text

Cue = tuple[float, float, str]
"""Its start and end in seconds, and its text."""


def read_subtitles(path: str) -> list[Cue]:
    if not (text := read_text(Path(path))).strip():
        return []
    try:
        events = pysubs2.SSAFile.from_string(text).get_text_events()
    except (pysubs2.Pysubs2Error, ValueError) as error:
        raise InputError(f"{Path(path).name!r} has no subtitles in SRT, WebVTT or ASS.") from error
    return [(one.start / 1000, one.end / 1000, " ".join(one.plaintext.split())) for one in events]


def with_subtitles(prompt: str, cues: Sequence[Cue], seconds: Sequence[float]) -> str:
    """``seconds`` are the times of the frames."""
    shown = [text for start, end, text in cues if any(start <= at < end for at in seconds)]
    return "\n".join(["The video's subtitles:", *shown, "", prompt]) if shown else prompt
