"""Clips. Opening one reads its packet index; frames are decoded when asked for."""

import hashlib
import threading
from bisect import bisect_right
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from prunescope.errors import InputError, one_line
from prunescope.media.base import Media, Pixels

# Playlists and scripts are left out, because FFmpeg would open whatever they point to.
_CONTAINERS = "mov,mp4,matroska,webm,avi,mpegts,mpeg,flv,ogg,asf,gif,apng"


class Clip(Media):
    kind = "video"

    timestamps: list[float]
    """Seconds from the first frame to each frame."""
    duration: float

    def __init__(self, path: Path) -> None:
        self.name = path.name
        self.notes = []
        self._path = path.resolve()
        self._lock = threading.Lock()
        self._decoded: Iterator[tuple[int, av.VideoFrame]] = iter(())
        self._next_index = -1
        self._read_index()
        self.frame(-1)  # a cut-off file fails here, and not in the middle of a run
        height, width, _ = self.frame(0).shape
        self._size = width, height
        with path.open("rb") as file:
            self._fingerprint = hashlib.file_digest(file, "sha256").hexdigest()

    def __len__(self) -> int:
        return len(self.timestamps)

    @property
    def size(self) -> tuple[int, int]:
        return self._size

    @property
    def fingerprint(self) -> str:
        return self._fingerprint

    def _read_index(self) -> None:
        with open_container(self._path) as container:
            if not container.streams.video:
                raise InputError(f"{self.name!r} has sound or data but no video.")
            stream = container.streams.video[0]
            packets = [
                (packet.pts, packet.is_keyframe, packet.is_discard)
                for packet in container.demux(stream)
                if packet.size
            ]
            if not packets or ("mp4" in container.format.name and len(packets) < stream.frames):
                raise InputError(f"{self.name!r} is cut off: some of its frames are missing.")
            tick = float(stream.time_base or 1)
            period = 1 / float(stream.average_rate or stream.guessed_rate or 25)
            # AVI stores frames in decoding order with no true times, so they can only be counted.
            timed = container.format.name != "avi" and all(pts is not None for pts, *_ in packets)

        shown = [(pts or 0, key) for pts, key, discarded in packets if not discarded]
        self._ticks = sorted(pts for pts, _ in shown) if timed else None
        if self._ticks is None:
            self._keyframes = [0]
            self.timestamps = [index * period for index in range(len(shown))]
        else:
            self._keyframes = sorted({0} | {self._index_at(pts) for pts, key in shown if key})
            self.timestamps = [(pts - self._ticks[0]) * tick for pts in self._ticks]
        self.duration = self.timestamps[-1] + period

    def _index_at(self, pts: int) -> int:
        return bisect_right(self._ticks or [], pts) - 1

    def _frame(self, index: int) -> Pixels:
        keyframe = self._keyframes[bisect_right(self._keyframes, index) - 1]
        with self._lock:
            try:
                if not keyframe <= self._next_index <= index:
                    self._decoded = self._decode_from(keyframe)
                frame = self._advance_to(index)
                if frame is None:  # some containers seek past the frame that was asked for
                    self._decoded = self._decode_from(0)
                    frame = self._advance_to(index)
            except av.FFmpegError as error:
                raise InputError(f"Cannot decode {self.name!r}: {one_line(error)}.") from error
        if frame is None:
            raise InputError(f"{self.name!r} is damaged or cut off at frame {index}.")
        pixels = frame.to_ndarray(format="rgb24")
        return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)), dtype=np.uint8)

    def _advance_to(self, index: int) -> av.VideoFrame | None:
        self._next_index = -1
        for position, frame in self._decoded:
            if position == index:
                self._next_index = index + 1
                return frame
            if position > index:
                break
        return None

    def _decode_from(self, keyframe: int) -> Iterator[tuple[int, av.VideoFrame]]:
        return _decode(self._path, self._ticks, keyframe)


def _decode(path: Path, ticks: list[int] | None, start: int) -> Iterator[tuple[int, av.VideoFrame]]:
    """Frames with their indices, from the keyframe ``start`` on."""
    with open_container(path) as container:
        stream = container.streams.video[0]
        if ticks and start:
            container.seek(ticks[start], stream=stream)
        for count, frame in enumerate(container.decode(stream)):
            yield (bisect_right(ticks, frame.pts or 0) - 1 if ticks else count), frame


def open_container(path: Path) -> InputContainer:
    return av.open(f"file:{path}", "r", container_options={"format_whitelist": _CONTAINERS})
