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
from prunescope.app.page import opening, recorded
from prunescope.app.page.models import ModelHost
from prunescope.app.page.portable import portable
from prunescope.app.page.recorded import RecordedRanking, RecordedSide, Recording
from prunescope.app.page.session import Session
from prunescope.app.page.settings import SIDES
from prunescope.app.page.state import SideState
from prunescope.core.defaults import DEFAULT_MODEL
from prunescope.core.progress import Monitor
from prunescope.core.selection import Ranking

_RESIDUAL_ROWS = 64


def record(host: ModelHost, example: assets.Example) -> Recording:
    """By a session of the page itself, so that it holds what a visitor would get."""
    host.engine(host.names[0], Monitor())
    session = Session(host)
    opening.open_example(session, example.title)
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
    stored = json.loads(recorded.FORMAT.dump_json(recording))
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
    thin = {"residuals": ranking.residuals[::every].tolist(), "stride": ranking.stride * every}
    return RecordedRanking(**vars(ranking) | thin)


def main(titles: list[str]) -> None:
    host = ModelHost([DEFAULT_MODEL], "cpu", "float32")
    assets.RECORDED.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PRUNESCOPE_CACHE_DIR"] = folder  # or an encoding could bring an older time
        for example in assets.EXAMPLES:
            if example.title in (titles or [example.title]):
                recorded.file_of(example).write_bytes(as_bytes(record(host, example)))
                print(f"Recorded {example.title}.", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
