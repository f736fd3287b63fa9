import gc
import tempfile
from fractions import Fraction

import av
import numpy as np
import pytest
from av.video.reformatter import Colorspace

import prunescope as ps
from prunescope.core.files import hash_file
from prunescope.media.readers.video import VideoIndex
from tests.forms import all_forms
from tests.forms.clips import clip, video_bytes
from tests.forms.writing import patched, write, zip_bytes
from tests.samples import write_clip


def ramp(count):
    """Frame ``n`` is grey level 2n, with a moving bar so that encoders use their B-frames."""
    frames = np.arange(0, 2 * count, 2, dtype=np.uint8)[:, None, None, None] + np.zeros(
        (32, 48, 3), np.uint8
    )
    for index, frame in enumerate(frames):
        frame[:8, index % 40 : index % 40 + 8] = 255
    return frames


def number_of(frame):
    return round(frame[20:].mean() / 2)


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("c.mp4", "libx264", {"crf": "1"}),
        ("c.mkv", "libx264", {"crf": "1", "x264-params": "open-gop=1"}),
        ("c.ts", "libx264", {"crf": "1"}),
        ("c.avi", "libx264", {"crf": "1"}),
        ("c.avi", "mpeg4", {"bf": "2", "qmax": "1", "qmin": "1"}),
        ("c.mpg", "mpeg2video", {"bf": "2", "qmax": "1", "qmin": "1"}),
        ("c.webm", "libvpx-vp9", {"lossless": "1"}),
    ],
)
def test_any_frame_is_reached_by_seeking(tmp_path, monkeypatch, name, codec, options):
    frames = ramp(120).repeat(3, axis=1).repeat(3, axis=2)
    frames[:, -48:] = np.random.default_rng(0).integers(256, size=frames[:, -48:].shape)
    path = write_clip(tmp_path / name, frames, codec, g="10", **options)
    with av.open(path) as container:
        expected = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    media, decoded, decode_from = ps.load(path), [], VideoIndex.decode_from

    def counting(index, keyframe):
        for position, frame in decode_from(index, keyframe):
            decoded.append(position)
            yield position, frame

    monkeypatch.setattr(VideoIndex, "decode_from", counting)
    assert len(media) == 120
    assert media.notes == []
    assert media.timestamps == pytest.approx([index / 10 for index in range(120)])
    for index in (117, 63, 64, 119, 8, 70, 69, 69, 0, 100):
        decoded.clear()
        assert np.array_equal(media.frame(index), expected[index])
        assert len(decoded) < 45


@pytest.mark.parametrize(
    ("matrix", "stored"),
    [
        ((-1, 0, 0, 1), lambda frames: frames[:, :, ::-1]),
        ((1, 0, 0, -1), lambda frames: frames[:, ::-1]),
        ((0, 1, 1, 0), lambda frames: frames.transpose(0, 2, 1, 3)),
    ],
)
def test_a_mirroring_display_matrix_is_applied(tmp_path, matrix, stored):
    mov, (a, b, c, d) = video_bytes(stored(clip()), "mov"), (value << 16 for value in matrix)
    path = write(tmp_path / "c", patched(mov, mov.rindex(b"tkhd") + 44, ">5i", a, b, 0, c, d))
    assert np.abs(ps.load(path).frame(5).astype(int) - clip()[5]).mean() < 8


def encode(path, frame, **settings):
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", rate=10, width=frame.width, height=frame.height)
        for name, value in settings.items():
            setattr(stream.codec_context, name, value)
        container.mux(stream.encode(frame) + stream.encode())
    return path


def test_pixels_that_are_not_square_are_made_so(tmp_path):
    squeezed = av.VideoFrame.from_ndarray(clip()[0, :, ::2].copy(), format="rgb24")
    media = ps.load(encode(tmp_path / "c.mp4", squeezed, sample_aspect_ratio=Fraction(2)))
    assert media.size == (96, 64)
    assert np.abs(media.frame(0).astype(int) - clip()[0]).mean() < 8
    assert "not square" in media.notes[0]


def test_the_stated_colour_matrix_is_used(tmp_path):
    green = av.VideoFrame.from_ndarray(np.full((32, 32, 3), (20, 200, 40), np.uint8), "rgb24")
    frame = green.reformat(format="yuv420p", dst_colorspace=Colorspace.ITU709)
    media = ps.load(encode(tmp_path / "c.mp4", frame, colorspace=1))
    assert media.frame(0)[16, 16] == pytest.approx((20, 200, 40), abs=4)


@pytest.mark.parametrize(
    ("transfer", "signals"),
    [
        (16, [(0.380,) * 3, (0.46, 0.332, 0.263), (0.752,) * 3]),
        (18, [(0.378,) * 3, (0.571, 0.286, 0.184), (1,) * 3]),
    ],
)
def test_an_hdr_clip_is_tone_mapped(tmp_path, transfer, signals):
    """A grey card of 26 nits, sRGB's 180, 60, 40, and a highlight of 1,000 nits."""
    stored = (65535 * np.array([signals])).astype("u2").repeat(32, 0).repeat(32, 1)
    frame = av.VideoFrame.from_ndarray(stored, "rgb48le")
    frame = frame.reformat(format="yuv420p10le", dst_colorspace=9)
    tags = {"colorspace": 9, "color_primaries": 9, "color_trc": transfer}
    media = ps.load(encode(tmp_path / "c.mp4", frame, pix_fmt="yuv420p10le", **tags))
    grey, red, highlight = media.frame(0)[16, 16::32].tolist()
    assert grey == pytest.approx([100] * 3, abs=4)
    assert red == pytest.approx([180, 60, 40], abs=4)
    assert 240 < min(highlight) < 255
    assert "tone-mapped" in media.notes[0]


@pytest.mark.parametrize("name", ["c.mkv", "c.mp4"])
def test_the_default_track_is_shown(tmp_path, name):
    with av.open(tmp_path / name, "w") as container:
        tracks = [container.add_stream("libx264", 10, width=48, height=32) for _ in range(2)]
        tracks[1].disposition = av.stream.Disposition.default
        for track, pixels in zip(tracks, ramp(60)[[10, 50]], strict=True):
            container.mux(
                track.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")) + track.encode()
            )
    media = ps.load(tmp_path / name)
    assert number_of(media.frame(0)) == pytest.approx(50, abs=1)
    assert media.fingerprint != hash_file(tmp_path / name), "older results are of the first track"


def test_a_losslessly_trimmed_clip_starts_at_its_trim(tmp_path):
    media = ps.load(write_clip(tmp_path / "c.mp4", ramp(30), ticks=range(-4, 26), crf="1"))
    assert len(media) == 26
    assert number_of(media.frame(0)) == pytest.approx(4, abs=1)


def test_a_broadcast_joined_midway_starts_at_a_keyframe(tmp_path):
    whole = write_clip(tmp_path / "c.ts", ramp(60), g="20", crf="1", sc_threshold="0").read_bytes()
    media = ps.load(write(tmp_path / "late.ts", whole[len(whole) // 188 // 6 * 188 :]))
    assert len(media) == 40
    assert number_of(media.frame(0)) == pytest.approx(20, abs=1)


def test_a_cut_off_clip_is_refused_or_noted(tmp_path):
    for name, muxer in (("c.mp4", {"movflags": "faststart"}), ("c.mkv", None)):
        whole = write_clip(tmp_path / name, ramp(120), muxer=muxer, crf="1").read_bytes()
        write(tmp_path / name, whole[: len(whole) * 2 // 3])
    with pytest.raises(ps.InputError, match="cut off"):
        ps.load(tmp_path / "c.mp4")
    assert "may be cut off" in ps.load(tmp_path / "c.mkv").notes[0]


def test_a_zipped_clip_stays_unpacked_while_it_is_in_use(tmp_path, monkeypatch):
    path = write(tmp_path / "c.zip", zip_bytes({"c.mp4": all_forms()["reference.mp4"].content}))
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    media = ps.load(path)
    assert np.abs(media.frame(9).astype(int) - clip()[9]).mean() < 8
    del media
    gc.collect()
    assert list(scratch.iterdir()) == []
