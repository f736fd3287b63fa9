"""Peak memory as a clip's sampled frames grow past what the model could read unpruned.

All but one block of the encoder are skipped, which saves an hour and changes no tensor's size.
"""

import tempfile
from pathlib import Path

import av
import numpy as np

from benchmarks.measuring import measured
from benchmarks.selection import MODEL
from prunescope.core.recipe import Recipe
from prunescope.engine import Engine, Request
from prunescope.media import load

_FRAMES = 40, 120, 240
_RECIPE = Recipe(method="evs", budget=1024, encoder="skip:1,2,3,4,5,6,7,8,9,10,11")


def write_clip(path: Path, minutes: int) -> int:
    """1080p at 30 frames a second. Two seconds are encoded once, and their packets repeated."""
    with av.open(path, "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate=30, options={"preset": "ultrafast"})
        stream.width, stream.height = 1920, 1080
        packets = []
        for shade in range(60):
            pixels = np.full((1080, 1920, 3), 4 * shade, np.uint8)
            packets += stream.encode(av.VideoFrame.from_ndarray(pixels))
        packets += stream.encode()
        for tick in range(1800 * minutes):
            original = packets[tick % 60]
            packet = av.Packet(bytes(original))
            packet.stream, packet.time_base = stream, original.time_base
            packet.pts = packet.dts = tick
            packet.is_keyframe = original.is_keyframe
            container.mux(packet)
    return 0


def _run(path: Path, frames: int) -> int:
    request = Request(
        load(path), "What happens?", _RECIPE.override(frames=frames, max_new_tokens=1)
    )
    return Engine.open(MODEL, "cpu").run(request).tokens.total


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_clip(path := Path(folder) / "clip.mp4", minutes=10)
        for frames in _FRAMES:
            tokens, seconds, peak = measured(_run, path, frames)
            print(
                f"{frames} frames, {tokens} tokens: {peak / 1e9:.2f} GB, {seconds:.0f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
