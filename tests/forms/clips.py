"""One clip in many forms."""

import io
from fractions import Fraction

import av
import numpy as np
from PIL import Image

from tests.forms.pictures import image_bytes, picture
from tests.forms.writing import patched

FPS, FRAMES = 12, 24


def clip(height=64, width=96):
    """The picture with each frame's index as five bars: lowest bit on the left, black is 1."""
    frames = np.stack([picture(height, width)] * FRAMES)
    for index, bit in np.ndindex(FRAMES, 5):
        frames[index, 16:48, 8 + 16 * bit : 24 + 16 * bit] = 0 if index >> bit & 1 else 255
    return frames


def video_bytes(
    frames, fmt="mp4", codec="libx264", pix_fmt="yuv420p", ticks=range(FRAMES), audio=False, **muxer
):
    """Encode ``frames`` at times ``ticks / FPS``; any audio is the first stream."""
    with av.open(buffer := io.BytesIO(), "w", format=fmt, options=muxer) as container:
        sound = container.add_stream("aac", rate=8000, layout="mono") if audio else None
        if len(frames):
            options = {"x265-params": "log-level=none"} if codec == "libx265" else {}
            stream = container.add_stream(codec, rate=FPS, options=options)
            stream.height, stream.width, stream.pix_fmt = *frames.shape[1:3], pix_fmt
            for tick, rgb in zip(ticks, frames, strict=False):
                frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb), format="rgb24")
                frame.pts, frame.time_base = tick, Fraction(1, FPS)
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
        if sound:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 16000), "f4"), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux(sound.encode(silence) + sound.encode())
    return buffer.getvalue()


def add_videos(forms):
    def add(name, data, why, expect="same"):
        forms.add(name, data, why, expect, tolerance=8)  # a neighbouring frame differs by 21

    frames = clip()
    mp4 = video_bytes(frames)
    add("reference.mp4", mp4, f"{FRAMES} frames at {FPS} per second, each showing its index")
    for turns, (cos, sin) in {1: (0, 1), 2: (-1, 0), 3: (0, -1)}.items():
        mov = video_bytes(np.rot90(frames, turns, (1, 2)), "mov")
        matrix = [value << 16 for value in (cos, sin, 0, -sin, cos)]
        add(
            f"rotated_{90 * turns}.mov",
            patched(mov, mov.rindex(b"tkhd") + 44, ">5i", *matrix),
            "phone clip whose display matrix turns it clockwise",
        )
    add("vp9.webm", video_bytes(frames, "webm", "libvpx-vp9"), "no frame count")
    add(
        "browser_recording.webm",
        video_bytes(frames, "webm", "libvpx", live="1"),
        "no frame count, duration or seek index",
    )
    add("fragmented.mp4", video_bytes(frames, movflags="frag_keyframe+empty_moov"), "no count")
    add("HEVC_10BIT.MOV", video_bytes(frames, "mov", "libx265", "yuv420p10le"), "recent phones")
    add("mjpeg.avi", video_bytes(frames, "avi", "mjpeg", "yuvj420p"), "full-range colour")
    add("late_start.ts", video_bytes(frames, "mpegts", ticks=range(600, 624)), "starts at 50 s")
    add(
        "variable_rate.mp4",
        video_bytes(frames, ticks=[*range(12), *range(12, 60, 4)]),
        "index and time are not proportional",
    )
    add("audio_first.mkv", video_bytes(frames, "matroska", audio=True), "stream 0 is sound")
    rest = [Image.fromarray(frame) for frame in frames[1:]]
    for fmt in ("GIF", "WEBP", "PNG"):
        data = image_bytes(frames[0], fmt, save_all=True, append_images=rest, duration=80)
        add(f"animated.{fmt.lower()}", data, "a clip with a picture's extension")
    add("odd_size.webm", video_bytes(clip(65, 97), "webm", "libvpx-vp9"), "97 x 65", "opens")
    add("one_frame.mp4", video_bytes(frames[:1]), "fewer frames than a sampler wants", "opens")
    add("audio_only.mp4", video_bytes(frames[:0], audio=True), "no video stream", "refuse")
    add("truncated.mp4", mp4[: len(mp4) // 3], "cut before the index", "refuse")
    add("empty.mp4", b"", "no bytes", "refuse")
    add("text.mp4", b"This is not a video.\n" * 50, "wrong content", "refuse")
