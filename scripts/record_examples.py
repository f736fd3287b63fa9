"""Records the examples' opening comparisons, for the page to show before its model has loaded.

Run it on a quiet machine, as ``python -m scripts.record_examples [TITLE ...]``.
"""

import json
import lzma
import os
import sys
import tempfile
import time

from prunescope import assets
from prunescope.app.page.inspect import inputs
from prunescope.app.page.server import recordings
from prunescope.app.page.server.models import ModelHost
from prunescope.app.page.server.recordings import RecordedRanking, RecordedSide, Recording
from prunescope.app.page.server.session import Session
from prunescope.app.page.server.settings import SIDES
from prunescope.app.page.server.state import SideState
from prunescope.app.page.server.uploads import portable
from prunescope.core.defaults import DEFAULT_MODEL
from prunescope.core.progress import Monitor
from prunescope.core.selection import Ranking
from prunescope.media import load
from prunescope.viewers.shapes.frames import thumbnail_of

_RESIDUAL_ROWS = 320  # one for each pick of a photo, so that its replay shows every step


def record(host: ModelHost, example: assets.Example) -> Recording:
    """Record an example through a session of the page, so that it is what a visitor would get."""
    host.engine(host.names[0], Monitor())
    session = Session(host)
    inputs.open_example(session, example.title)
    session.change({})  # in place of any older recording
    while session.state.status.busy:
        time.sleep(0.05)
    shown = session.state.shown
    if session.state.message or any(answer.recorded for answer in shown.answers().values()):
        raise RuntimeError(f"{example.title} did not run: {session.state.message}")
    sides = {name: _side(shown.side(name)) for name in SIDES}
    return Recording(portable(shown.runs()["A"][1]), sides)


def as_bytes(recording: Recording) -> bytes:
    """Five digits are more than a drawing shows, and make the file a third as large."""
    stored = json.loads(recordings.FORMAT.dump_json(recording))
    for side in stored["sides"].values():
        for part in ("ranking", "selections"):
            side[part] = json.loads(
                json.dumps(side[part]), parse_float=lambda x: float(f"{float(x):.5g}")
            )
    return lzma.compress(json.dumps(stored, separators=(",", ":")).encode())


def _side(side: SideState) -> RecordedSide:
    assert side.overlay
    assert side.answer
    overlay, run, divergence = side.overlay.overlay, side.answer.run, side.answer.divergence
    assert run
    assert divergence
    ranking = _thinned(overlay.ranking) if overlay.ranking else None
    percents = range(1, 101) if overlay.keep_at and not ranking else []
    selections = [side.overlay.select(percent) for percent in percents]
    assert all(selections)
    return RecordedSide(
        portable(run),
        divergence,
        overlay.summary,
        overlay.score_meaning,
        overlay.keep_at or [],
        ranking,
        [*filter(None, selections)],
    )


def _thinned(ranking: Ranking) -> RecordedRanking:
    if ranking.residuals is None:
        return RecordedRanking(**vars(ranking))
    every = max(1, len(ranking.residuals) // _RESIDUAL_ROWS)
    rows = ranking.residuals[::every].astype(float).round(3)
    thin = {"residuals": rows.tolist(), "stride": ranking.stride * every}
    return RecordedRanking(**vars(ranking) | thin)


def main(titles: list[str]) -> None:
    host = ModelHost([DEFAULT_MODEL], "cpu", "float32")
    for example in (*assets.EXAMPLES, *assets.KNOWLEDGE_EXAMPLES):
        thumbnail_of(load(example.path)).save(assets.THUMBNAILS / example.thumbnail, quality=85)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PRUNESCOPE_CACHE_DIR"] = folder  # or an encoding could bring an older time
        for example in assets.EXAMPLES:
            if example.title in (titles or [example.title]):
                recordings.file_of(example).write_bytes(as_bytes(record(host, example)))
                print(f"Recorded {example.title}.", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
