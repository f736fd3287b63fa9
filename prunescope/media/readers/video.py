"""Video files, through PyAV. A frame is decoded when asked for, from the keyframe before it."""

import hashlib
import threading
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer

from prunescope.core import limits
from prunescope.core.errors import InputError, one_line
from prunescope.core.files import hash_file
from prunescope.media.base import Pixels
from prunescope.media.clip import Clip
from prunescope.media.readers.hdr import HDR_TRANSFERS, TONE_MAPPED, tone_map

# Playlists and scripts are left out, because FFmpeg would open whatever they point to.
_CONTAINERS = "mov,mp4,matroska,webm,avi,mpegts,mpeg,flv,ogg,asf"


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


class _Packet(NamedTuple):
    pts: int | None
    dts: int | None
    key: bool
    trimmed: bool
    """Cut by a lossless trim, and kept only because later frames build on it."""


@dataclass(frozen=True)
class VideoIndex:
    path: Path
    ticks: list[int]
    """When each frame is shown, in the stream's own unit."""
    keyframes: list[int]
    timestamps: list[float]
    duration: float
    stated_duration: float
    pixel_aspect: float
    track: int
    """How many video tracks come before this one."""
    decoder_delay: int | None
    """If there are no showing times, as in AVI: a frame comes out this many packets late."""

    def decode_from(self, keyframe: int) -> Iterator[tuple[int, av.VideoFrame]]:
        """Frames with their indices. In some containers the first lies past ``keyframe``."""
        with _open(self.path) as container:
            stream = _main_stream(container, self.path)
            if keyframe:
                container.seek(self.ticks[keyframe], stream=stream)
            index = None if keyframe else -1
            for frame in container.decode(stream):
                tick = frame.pts if self.decoder_delay is None else frame.dts
                if tick is not None:
                    index = _rank(self.ticks, tick) - (self.decoder_delay or 0)
                elif index is None:
                    return
                else:
                    index += 1
                yield index, frame


def read_index(path: Path) -> VideoIndex:
    """Where the frames are, from the packets alone. Stated frame counts cannot be trusted."""
    with _open(path) as container:
        stream = _main_stream(container, path)
        limits.PIXELS.check(stream.width * stream.height, f"A frame of {path.name!r} has")
        if "mp4" in container.format.name and len(entries := stream.index_entries):
            last = entries[len(entries) - 1]
            if last.pos + last.size > path.stat().st_size:
                raise InputError(f"{path.name!r} is cut off: some of its frames are missing.")
        packets = [
            _Packet(packet.pts, packet.dts, packet.is_keyframe, packet.is_discard)
            for packet in container.demux(stream)
            if packet.size
        ]
        untimed = sum(packet.pts is None for packet in packets)
        by_decoding_order = container.format.name == "avi" or untimed > sum(
            packet.dts is None for packet in packets
        )
        unit = float(stream.time_base or 1)
        rate = float(stream.average_rate or stream.guessed_rate or 25)
        stated = (container.duration or 0) / av.time_base if len(container.streams) == 1 else 0
        stated -= max(0, (container.start_time or 0) / av.time_base)
        aspect = float(stream.sample_aspect_ratio or 1)
        track = _tracks(container).index(stream)

    timed = {packet.dts if by_decoding_order else packet.pts: packet for packet in packets}
    shown = {tick for tick, packet in timed.items() if tick is not None and not packet.trimmed}
    keys = {tick for tick, packet in timed.items() if tick is not None and packet.key}
    # A recording that starts between keyframes has nothing to show until the first.
    first_key = min(keys or shown, default=0)
    ticks = sorted(tick for tick in shown if tick >= first_key)
    if not ticks:
        raise InputError(f"{path.name!r} is damaged or cut off: it has no whole frame.")
    timestamps = [(tick - ticks[0]) * unit for tick in ticks]
    return VideoIndex(
        path.resolve(),
        ticks,
        sorted({0} | {max(0, _rank(ticks, tick)) for tick in keys}),
        timestamps,
        timestamps[-1] + 1 / rate,
        stated,
        aspect,
        track,
        _decoder_delay(path, ticks) if by_decoding_order else None,
    )


def _decoder_delay(path: Path, ticks: list[int]) -> int:
    with _open(path) as container:
        first = next(container.decode(_main_stream(container, path)), None)
    return 0 if first is None or first.dts is None else _rank(ticks, first.dts)


def _tracks(container: InputContainer) -> list[av.VideoStream]:
    cover = av.stream.Disposition.attached_pic
    return [stream for stream in container.streams.video if cover not in stream.disposition]


def _main_stream(container: InputContainer, path: Path) -> av.VideoStream:
    if not (streams := _tracks(container)):
        raise InputError(f"{path.name!r} has sound or data but no video.")
    default = av.stream.Disposition.default
    stream = max(
        streams, key=lambda one: (one.codec_context is not None, default in one.disposition)
    )
    if stream.codec_context is None:
        raise InputError(f"{path.name!r} is damaged, or in a codec that FFmpeg cannot decode.")
    # A later frame may be larger than the header says.
    stream.codec_context.options = {"max_pixels": str(min(limits.PIXELS.value, 2**31 - 1))}
    return stream


def _rank(ticks: list[int], tick: int) -> int:
    return bisect_right(ticks, tick) - 1


def _open(path: Path) -> InputContainer:
    options = {"format_whitelist": _CONTAINERS}
    return av.open(f"file:{path}", "r", container_options=options, metadata_errors="replace")
