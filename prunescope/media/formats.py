"""Finds the one input among some files, and hands it to the reader of its format."""

import shutil
import tempfile
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from prunescope.core.errors import InputError
from prunescope.media.base import Media
from prunescope.media.clip import Clip
from prunescope.media.files import (
    explained,
    files_in,
    formats_of,
    having,
    header_for,
    is_dicomdir,
    name_of,
    refuse_unread_formats,
)
from prunescope.media.readers.archive import ARCHIVES, unpack
from prunescope.media.readers.arrays import read_arrays, with_pixels
from prunescope.media.readers.dicom import offer_labels, read_dicom
from prunescope.media.readers.dicom_series import read_study
from prunescope.media.readers.frame_stack import numbered_arrays, numbered_frames, read_frame_stack
from prunescope.media.readers.itk import open_metaimage, open_nrrd
from prunescope.media.readers.nifti import open_neuroimage, open_nifti
from prunescope.media.readers.pages import numbered_document, read_pdf, tiff_document
from prunescope.media.readers.picture import (
    Animation,
    is_animation,
    open_image,
    our_pixel_limit,
    read_picture,
)
from prunescope.media.readers.tiff import tiff_frames, tiff_stack
from prunescope.media.readers.video import Video
from prunescope.media.sniff import SCAN_FORMATS, sniff
from prunescope.media.volume import Volume

SCAN_READERS = {
    "nifti": open_nifti,
    "nrrd": open_nrrd,
    "metaimage": open_metaimage,
    **dict.fromkeys(["mgh", "minc", "parrec", "afni"], open_neuroimage),
}
SUPPORTED = "a picture, a PDF, a clip, or a scan in a format such as DICOM, NIfTI, NRRD or NumPy's"


def open_paths(paths: list[Path], series: int | None) -> Media:
    with explained(name := name_of(paths)):
        if len(paths) == 1 and paths[0].is_file() and not is_dicomdir(paths[0]):
            media = _file(header_for(paths[0]), series)
        else:
            media = _collection(files_in(paths, name), name, series)
    media.paths = tuple(str(path.absolute()) for path in paths)
    return media


def open_bytes(
    content: bytes, series: int | None, name: str = "bytes", longest: int | None = None
) -> Media:
    """Open a file's content. A picture several times ``longest`` is shrunk as it is read."""

    def read(folder: Path) -> Media:
        (folder / name).write_bytes(content)
        return _file(folder / name, series, longest)

    with explained(name):
        media = _through_folder(read)
    media.has_own_labels = False  # it has no paths to read them from
    return media


def _file(path: Path, series: int | None, longest: int | None = None) -> Media:
    if path.stat().st_size == 0:
        raise InputError(f"{path.name!r} is empty.")
    match found := sniff(path):
        case None:
            refuse_unread_formats([path])
            raise InputError(f"{path.name!r} is not {SUPPORTED}.")
        case "zip" | "tar" | "archive":
            return _archive(path, series)
        case "dicom":
            return read_dicom(read_study([path]), path.name, series)
        case "array":
            return read_arrays([path], path.name)
        case "picture":
            return _picture(path, longest)
        case "pdf":
            return read_pdf(path).open()
        case "video":
            return Video(path)
        case _:
            with SCAN_READERS[found](path) as stack:
                return Volume(stack.first_channel())


def _collection(files: list[Path], name: str, series: int | None, *, packed: bool = False) -> Media:
    formats = formats_of(files)
    if not formats:
        refuse_unread_formats(files)
        raise InputError(f"Nothing in {name!r} is {SUPPORTED}.")
    if dicom := having(formats, "dicom"):
        study, scans = read_study(dicom), having(formats, *SCAN_FORMATS)
        if len(scans) != 1 or any(found.role != "labels" for found in study.series):
            return read_dicom(study, name, series)
        if isinstance(converted := _file(scans[0], series), Volume):
            offer_labels(study, converted, {})
        return converted
    if len(formats) == 1 and not having(formats, "array"):
        [(path, found)] = formats.items()
        if packed and found in ARCHIVES:
            raise InputError(f"{name!r} holds another archive; unpack it first.")
        return _file(path, series)
    if set(formats.values()) == {"picture"}:
        if document := numbered_document(list(formats), name):
            return document.open()
        if frames := numbered_frames(list(formats), name):
            return read_frame_stack(frames)
    if set(formats.values()) == {"array"}:
        if stack := numbered_arrays(with_pixels(list(formats)), name):
            return Volume(stack.first_channel())
        if packed or len(with_pixels(list(formats))) <= 1:  # an .npz is a zip of arrays
            return read_arrays(list(formats), name)
    raise InputError(f"Found {len(formats)} separate inputs in {name!r}; open one at a time.")


def _archive(path: Path, series: int | None) -> Media:
    def read(folder: Path) -> Media:
        unpack(path, folder)
        return _collection(files_in([folder], path.name), path.name, series, packed=True)

    return _through_folder(read)


def _through_folder(read: Callable[[Path], Media]) -> Media:
    """``read`` is given a temporary folder, which lasts as long as its result needs it."""
    with ExitStack() as cleanup:
        folder = Path(tempfile.mkdtemp(prefix="prunescope-"))
        cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        media = read(folder)
        if media.document or isinstance(media, Clip):  # its pages or frames are read later
            weakref.finalize(media.document or media, cleanup.pop_all().close)
        return media


def _picture(path: Path, longest: int | None) -> Media:
    if document := tiff_document(path):
        return document.open()
    if stack := tiff_stack(path):
        return Volume(stack.first_channel())
    with our_pixel_limit(path.name), ExitStack() as closing:
        image = closing.enter_context(open_image(path))
        if not (frames := tiff_frames(image, path)):
            if not is_animation(image):
                return read_picture(image, path.name, longest)
            animation = Animation(image, path)
            closing.pop_all()
            return animation
    return read_frame_stack(frames)
