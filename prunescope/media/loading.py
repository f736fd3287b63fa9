"""The one way in: any path, folder or list of paths becomes Media, or one clear error."""

import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from prunescope.errors import InputError, one_line
from prunescope.media.base import Media
from prunescope.media.clip import Clip
from prunescope.media.dicom import read_dicom
from prunescope.media.itk import read_metaimage, read_nrrd
from prunescope.media.nifti import read_nifti
from prunescope.media.picture import read_picture
from prunescope.media.sniff import Format, sniff

Source = str | PathLike[str] | Iterable[str | PathLike[str]]

_READERS: dict[Format, Callable[[Path], Media]] = {
    "picture": read_picture,
    "clip": Clip,
    "nifti": read_nifti,
    "nrrd": read_nrrd,
    "metaimage": read_metaimage,
}
_SUPPORTED = "a picture, a clip, or a scan in NIfTI, NRRD, MetaImage or DICOM format"


def load(source: Source) -> Media:
    """Open a picture, clip or scan. A DICOM series is a folder, a zip or a list of files."""
    paths = paths_of(source)
    if not paths:
        raise InputError("No file was given.")
    name = paths[0].resolve().name + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
    with _explained(name):
        for path in paths:
            if not path.exists():
                raise InputError(f"There is no file or folder {str(path)!r}.")
        if len(paths) == 1 and paths[0].is_file():
            media = _load_file(paths[0])
        else:
            media = _load_collection([file for path in paths for file in _files_in(path)], name)
    media.paths = tuple(str(path.resolve()) for path in paths)
    return media


def paths_of(source: Source) -> list[Path]:
    given = [source] if isinstance(source, str | PathLike) else list(source)
    return [Path(path).expanduser() for path in given]


def _load_file(path: Path) -> Media:
    if path.stat().st_size == 0:
        raise InputError(f"{path.name!r} is empty.")
    found = sniff(path)
    if found is None:
        raise InputError(f"{path.name!r} is not {_SUPPORTED}.")
    if found == "dicom":
        return read_dicom([path], path.name)
    return _load_zip(path) if found == "zip" else _READERS[found](path)


def _load_collection(files: list[Path], name: str, *, temporary: bool = False) -> Media:
    """The one input among ``files``. Read-me files and other strays are passed over."""
    formats = {path: found for path in files if (found := sniff(path))}
    if slices := [path for path, found in formats.items() if found == "dicom"]:
        return read_dicom(slices, name)
    if not formats:
        raise InputError(f"Nothing in {name!r} is {_SUPPORTED}.")
    if len(formats) > 1:
        raise InputError(f"Found {len(formats)} separate inputs in {name!r}; open one at a time.")
    [(path, found)] = formats.items()
    if temporary and found in ("clip", "zip"):
        raise InputError(f"{name!r} holds a {found}; unpack it first.")
    return _load_file(path)


def _load_zip(path: Path) -> Media:
    with zipfile.ZipFile(path) as archive, tempfile.TemporaryDirectory() as folder:
        archive.extractall(folder)
        return _load_collection(_files_in(Path(folder)), path.name, temporary=True)


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return sorted(file for file in path.rglob("*") if file.is_file() and file.name[0] != ".")


@contextmanager
def _explained(name: str) -> Iterator[None]:
    """Readers fail on damaged files with errors of every type; the user needs just one."""
    try:
        yield
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"No permission to read {name!r}.") from error
    except Exception as error:
        cause = getattr(error, "strerror", None) or one_line(error)
        raise InputError(f"{name!r} is damaged or cut off ({cause}).") from error
