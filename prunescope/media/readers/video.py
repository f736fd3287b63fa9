"""Video files, through PyAV. A frame is decoded when asked for, from the keyframe before it."""

import hashlib
import threading
from bisect import bisect_right
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np

from prunescope.core import limits
from prunescope.core.errors import InputError, one_line
from prunescope.media.base import Pixels
from prunescope.media.clip import Clip, hash_file
from prunescope.media.readers.hdr import HDR_TRANSFERS, TONE_MAPPED, tone_map
from prunescope.media.readers.video_index import read_index


class Video(Clip):
    def __init__(self, path: Path) -> None:
        self.name = path.name
        self._index = index = read_index(path)
        self._lock = threading.Lock()
        self._decoded: Iterator[tuple[int, av.VideoFrame]] = iter(())
        self._next_position = -1

        self._decode(len(index.ticks) - 1)  # a damaged end fails here, and not during a run
        first = self._decode(0)
        self._stored_size = max(1, round(first.width * index.pixel_aspect)), first.height
        limits.PIXELS.check(self._stored_size[0] * first.height, f"A frame of {self.name!r} has")
        self._turn = _display_turn(first)
        height, width, _ = self._upright(first).shape
        notes = self._notes(first)
        fingerprint = hash_file(path)
        if index.track or first.color_trc in HDR_TRANSFERS:  # not the frames of older results
            fingerprint = hashlib.sha256(f"{fingerprint} {index.track}".encode()).hexdigest()
        super().__init__(
            path.name, (width, height), index.timestamps, index.duration, fingerprint, notes
        )

    def _notes(self, first: av.VideoFrame) -> list[str]:
        index, notes = self._index, []
        if self._stored_size[0] != first.width:
            notes.append(
                f"The stored pixels are not square, so {first.width} columns are shown as "
                f"{self._stored_size[0]}."
            )
        if first.color_trc in HDR_TRANSFERS:
            notes.append(TONE_MAPPED)
        if index.track:
            notes.append(f"Video track {index.track + 1} is shown, as a player would show it.")
        if index.stated_duration > 1.05 * index.duration + 0.5:
            notes.append(
                f"The file claims {index.stated_duration:.1f} s and holds {index.duration:.1f} s, "
                "so it may be cut off."
            )
        return notes

    def _frame(self, index: int) -> Pixels:
        with self._lock:
            return self._upright(self._decode(index))

    def _upright(self, frame: av.VideoFrame) -> Pixels:
        """At the first frame's size, as a call's recording can change size midway."""
        width, height = self._stored_size
        hdr = frame.color_trc in HDR_TRANSFERS
        pixels = frame.to_ndarray(format="rgb48le" if hdr else "rgb24", width=width, height=height)
        if hdr:
            pixels = tone_map(pixels, frame.color_trc)
        transposed, across, down = self._turn
        pixels = pixels.transpose(1, 0, 2) if transposed else pixels
        return np.ascontiguousarray(pixels[::down, ::across], dtype=np.uint8)

    def _decode(self, wanted: int) -> av.VideoFrame:
        keyframes = self._index.keyframes
        nearest = bisect_right(keyframes, wanted) - 1
        try:
            if keyframes[nearest] <= self._next_position <= wanted and (
                frame := self._advance_to(wanted)
            ):
                return frame
            # A seek can land late, so the keyframes before the nearest are tried as well.
            for start in sorted({max(0, nearest - back) for back in (0, 1, 2, 8)}, reverse=True):
                self._decoded = self._index.decode_from(keyframes[start])
                if frame := self._advance_to(wanted):
                    return frame
        except av.FFmpegError as error:
            raise InputError(f"Cannot decode {self.name!r}: {one_line(error)}.") from error
        raise InputError(f"{self.name!r} is damaged or cut off at frame {wanted}.")

    def _advance_to(self, wanted: int) -> av.VideoFrame | None:
        self._next_position, previous = -1, None
        for position, frame in self._decoded:
            if position == wanted:
                self._next_position = wanted + 1
                return frame
            if position > wanted:
                break
            previous = frame if position == wanted - 1 else None
        # A packet can be a second field, or say "no change": the frame before is still on show.
        return previous


def _display_turn(frame: av.VideoFrame) -> tuple[bool, int, int]:
    """Whether the display matrix swaps the axes, and then the direction of columns and of rows."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return False, 1, 1
    a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist()
    transposed = abs(b) > abs(a)
    across, down = (c, b) if transposed else (a, d)
    return transposed, -1 if across < 0 else 1, -1 if down < 0 else 1
