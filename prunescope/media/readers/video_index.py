"""Where a video's frames are, from its packets alone. Stated frame counts cannot be trusted."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import av
from av.container import InputContainer

from prunescope.core import limits
from prunescope.core.errors import InputError

# Playlists and scripts are left out, because FFmpeg would open whatever they point to.
_CONTAINERS = "mov,mp4,matroska,webm,avi,mpegts,mpeg,flv,ogg,asf"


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
