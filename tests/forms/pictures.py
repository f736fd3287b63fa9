"""One picture in many forms."""

import io
import zlib

import numpy as np
from PIL import Image
from pydicom import uid

from tests.forms.dicom_files import dicom, dicom_bytes
from tests.forms.writing import patched


def picture(height, width):
    """White, with red, green, blue and yellow corners clockwise from the top left."""
    rgb = np.full((height, width, 3), 255, np.uint8)
    h, w = height // 4, width // 3
    rgb[:h, :w], rgb[:h, -w:] = (220, 30, 30), (30, 180, 30)
    rgb[-h:, -w:], rgb[-h:, :w] = (30, 30, 220), (230, 210, 30)
    return rgb


def image_bytes(pixels, fmt, **options):
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(buffer := io.BytesIO(), fmt, **options)
    return buffer.getvalue()


def add_images(forms):
    add, rgb = forms.add, picture(96, 144)
    image, png, jpeg = Image.fromarray(rgb), image_bytes(rgb, "PNG"), image_bytes(rgb, "JPEG")
    add("reference.png", png, "red, green, blue, yellow corners clockwise from the top left")
    stored = {2: rgb[:, ::-1], 3: rgb[::-1, ::-1], 6: np.rot90(rgb), 8: np.rot90(rgb, -1)}
    for code, pixels in stored.items():
        (exif := Image.Exif())[0x0112] = code
        add(
            f"exif_{code}.jpg",
            image_bytes(pixels, "JPEG", exif=exif, quality=95),
            f"EXIF orientation {code}",
            tolerance=4,
        )
    add("cmyk.jpg", image_bytes(image.convert("CMYK"), "JPEG"), "print colours", tolerance=4)
    add("Scan é (1).JPEG", jpeg, "upper case, spaces and an accent in the name", tolerance=4)
    add(
        "phone_mpo.jpg",
        image_bytes(rgb, "MPO", save_all=True, append_images=[image.reduce(2)]),
        "a photo with a second embedded picture is not a clip",
        tolerance=4,
    )
    for fmt in ("WEBP", "AVIF", "TIFF", "BMP", "GIF"):
        add(f"photo.{fmt.lower()}", image_bytes(rgb, fmt), f"still {fmt}", tolerance=4)
    add("png_named.jpg", png, "the extension is wrong")
    add("palette.png", image_bytes(image.quantize(8), "PNG"), "indexed colour")
    add("opaque_alpha.png", image_bytes(image.convert("RGBA"), "PNG"), "four channels")
    ink = (rgb != 255).any(axis=2, keepdims=True)
    rgba = np.dstack([rgb * ink, 255 * ink]).astype(np.uint8)
    add("transparent.png", image_bytes(rgba, "PNG"), "black hides under the transparent part")
    grey = np.array(image.convert("L"))
    grey[40:56, 20:60] = 0  # full range: stretching and shifting bits then agree
    deep = grey.astype(np.uint16) * 257
    add("reference_grey.png", image_bytes(grey, "PNG"), "one channel")
    add("grey16.png", image_bytes(deep, "PNG"), "16 bits must be scaled, not clipped", tolerance=1)
    add("grey16_big_endian.tif", image_bytes(deep.astype(">u2"), "TIFF"), "I;16B", tolerance=1)
    add("grey12_in_16.png", image_bytes(deep >> 4, "PNG"), "uses 12 of 16 bits", tolerance=1)
    add("float.tif", image_bytes(grey.astype("f4") / 255, "TIFF"), "floats in 0..1", tolerance=1)
    film = dicom(~deep, SOPClassUID=uid.ComputedRadiographyImageStorage, Modality="CR")
    film.PhotometricInterpretation = "MONOCHROME1"
    add("monochrome1.dcm", dicom_bytes(film), "radiograph where low is white", tolerance=1)
    add("one_pixel.png", image_bytes(rgb[:1, :1], "PNG"), "smaller than a patch", "opens")
    add("strip.png", image_bytes(picture(8, 3000), "PNG"), "extreme aspect ratio", "opens")
    huge = patched(png, 16, ">II", 90_000, 90_000)
    add("absurd_size.png", patched(huge, 29, ">I", zlib.crc32(huge[12:29])), "8 Gpixel", "refuse")
    add("truncated.jpg", jpeg[: len(jpeg) * 3 // 4], "interrupted download", "refuse")
    add("empty.png", b"", "no bytes", "refuse")
    add("web_page.jpg", b"<html>Not found</html>", "a saved error page", "refuse")
