import io

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms
from pydicom import uid

import prunescope as ps
from tests.forms.dicom_files import dataset, dicom, dicom_bytes
from tests.forms.pictures import image_bytes, picture
from tests.forms.writing import write

UPRIGHT = picture(48, 72)
# For each EXIF orientation, what a camera stores so that the upright picture is shown.
STORED = {
    1: UPRIGHT,
    2: UPRIGHT[:, ::-1],
    3: UPRIGHT[::-1, ::-1],
    4: UPRIGHT[::-1],
    5: UPRIGHT.transpose(1, 0, 2),
    6: np.rot90(UPRIGHT),
    7: UPRIGHT[::-1, ::-1].transpose(1, 0, 2),
    8: np.rot90(UPRIGHT, -1),
}


def distance(path, expected=UPRIGHT):
    frame = ps.load(path).frame(0)
    assert frame.shape == expected.shape
    return np.abs(frame.astype(int) - expected).mean()


@pytest.mark.parametrize("fmt", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize("code", STORED)
def test_every_exif_orientation_comes_upright(tmp_path, fmt, code):
    pillow_heif.register_heif_opener()
    (exif := Image.Exif())[0x0112] = code
    content = image_bytes(
        STORED[code], fmt, exif=exif.tobytes(), **{"quality": 95} if fmt != "TIFF" else {}
    )
    assert distance(write(tmp_path / "photo", content)) < 5


def profile_with_red_and_blue_swapped():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")


@pytest.mark.parametrize(
    ("fmt", "mode"), [("PNG", "RGB"), ("PNG", "RGBA"), ("PNG", "P"), ("TIFF", "RGB")]
)
def test_a_colour_profile_is_applied(tmp_path, fmt, mode):
    stored = Image.fromarray(UPRIGHT[..., ::-1])
    stored = stored.quantize(8) if mode == "P" else stored.convert(mode)
    content = image_bytes(stored, fmt, icc_profile=profile_with_red_and_blue_swapped())
    assert distance(write(tmp_path / "photo", content)) < 1


def test_a_broken_profile_and_further_pages_are_noted(tmp_path):
    pages = {"save_all": True, "append_images": [Image.new("RGB", (4, 4))]}
    path = write(tmp_path / "p", image_bytes(UPRIGHT, "TIFF", icc_profile=b"nonsense", **pages))
    assert distance(path) == 0
    assert ps.load(path).notes == [
        "The file holds 2 pictures, and only one is shown.",
        "The colour profile cannot be used, so sRGB is assumed.",
    ]


def test_a_picture_is_converted_alike_in_every_band(tmp_path, monkeypatch):
    monkeypatch.setattr("prunescope.media.readers.picture._BAND_PIXELS", 500)
    assert distance(write(tmp_path / "p", image_bytes(UPRIGHT, "PNG"))) == 0


def test_pillows_own_limit_neither_applies_nor_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert distance(write(tmp_path / "p", image_bytes(UPRIGHT, "TIFF"))) == 0
    assert Image.MAX_IMAGE_PIXELS == 10


def test_a_radiograph_takes_its_own_window_and_pixel_shape(tmp_path):
    values = np.tile(np.array([0, 1000, 1500, 2000, 4000], "u2").repeat(4), (6, 1))
    tags = {"WindowCenter": 1500, "WindowWidth": 1000, "ImagerPixelSpacing": [0.1, 0.2]}
    film = dicom(values, SOPClassUID=uid.ComputedRadiographyImageStorage, Modality="CR", **tags)
    media = ps.load(write(tmp_path / "film", dicom_bytes(film)))
    assert media.kind == "image"
    assert media.size == (40, 6)
    assert len(media.notes) == 2
    assert media.frame(0)[0, 4::8, 0] == pytest.approx([0, 0, 128, 255, 255], abs=1)


def film_greys(values, **tags):
    film = dicom(np.array([values], "u2"), Modality="DX", **tags)
    return ps.load(dicom_bytes(film)).frame(0)[0, :, 0].tolist()


@pytest.mark.parametrize("function", ["LINEAR", "SIGMOID"])
def test_values_that_do_not_fill_the_window_are_not_stretched(function):
    tags = {"WindowCenter": 2000, "WindowWidth": 4000, "VOILUTFunction": function}
    assert film_greys([1500, 2000, 2500], **tags) == pytest.approx([96, 128, 159], abs=1)


def test_values_that_do_not_fill_the_look_up_table_are_not_stretched():
    table = dataset(LUTDescriptor=[256, 100, 12])
    table.add_new("LUTData", "US", list(range(0, 4096, 16)))
    assert film_greys([164, 228], VOILUTSequence=[table]) == [64, 128]


def test_a_radiographs_padding_is_black_and_outside_its_range():
    assert film_greys([4095, 100, 200, 300], PixelPaddingValue=4095) == [0, 0, 128, 255]


@pytest.mark.parametrize(("fmt", "code"), [("TIFF", 1), ("TIFF", 6), ("PNG", 1), ("PNG", 8)])
def test_a_fax_is_shown_in_its_true_proportions(fmt, code):
    (exif := Image.Exif())[0x0112] = code
    dpi = (200, 100) if code == 1 else (100, 200)
    squeezed = np.rot90(UPRIGHT[::2], {1: 0, 6: 1, 8: -1}[code])
    fax = ps.load(image_bytes(squeezed, fmt, dpi=dpi, exif=exif.tobytes()))
    assert fax.size == (72, 48)
    assert np.abs(fax.frame(0).astype(int) - UPRIGHT).mean() < 4
    red = UPRIGHT[..., 0] == 220
    assert np.array_equal(ps.load_mask(Image.fromarray(red[::2]), fax).labels[0], red)


def test_an_hdr_photo_is_tone_mapped():
    grey = np.full((16, 16, 3), 97, "u1")  # 26 nits in PQ, which is a grey card
    profile = {"color_primaries": 9, "transfer_characteristics": 16, "matrix_coefficients": 9}
    photo = ps.load(image_bytes(grey, "HEIF", quality=-1, **profile))
    assert photo.notes == ["The colours are HDR, and were tone-mapped to sRGB."]
    assert photo.frame(0)[8, 8] == pytest.approx([100] * 3, abs=2)


def test_a_slides_tiles_are_one_picture():
    tiles = np.pad(UPRIGHT, [(0, 16), (0, 24), (0, 0)]).reshape(2, 32, 3, 32, 3).swapaxes(1, 2)
    size = {"TotalPixelMatrixRows": 48, "TotalPixelMatrixColumns": 72}
    slide = dicom(np.zeros((2, 2), "u2"), Modality="SM", **size)
    slide.set_pixel_data(tiles.reshape(6, 32, 32, 3), "RGB", 8)
    with pytest.raises(ps.InputError, match="slide of scattered tiles"):
        ps.load(dicom_bytes(slide))
    slide.DimensionOrganizationType = "TILED_FULL"
    assert distance(dicom_bytes(slide)) == 0


def test_an_ultrasound_loop_is_a_clip(tmp_path):
    loop = dicom(np.zeros((2, 2), "u2"), Modality="US", FrameTime=40)
    loop.set_pixel_data(np.stack([UPRIGHT, UPRIGHT[::-1], UPRIGHT]), "RGB", 8)
    loop.save_as(buffer := io.BytesIO(), enforce_file_format=True)
    media = ps.load(write(tmp_path / "loop", buffer.getvalue()))
    assert media.kind == "video"
    assert media.timestamps == pytest.approx([0, 0.04, 0.08])
    assert np.array_equal(media.frame(1), UPRIGHT[::-1])
