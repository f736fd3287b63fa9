"""Zip and tar archives. Nothing is unpacked before its size has been checked against the limits."""

import shutil
import struct
import tarfile
import zipfile
from pathlib import Path, PurePosixPath
from typing import IO, Any, cast

from prunescope.core import limits
from prunescope.core.errors import InputError
from prunescope.media.sniff import SCAN_FORMATS, Format, sniff, sniff_stream

ARCHIVES: tuple[Format, ...] = ("zip", "tar", "archive")

_LONGEST_ENDING = 2**16 + 128
_LONGEST_TAR_RECORD = 2**20
_ENCRYPTED = 1
# Python bounds what these unpack to. It does not for bzip2 and LZMA.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


def unpack(path: Path, folder: Path, *, everything: bool = False) -> None:
    """Writes plain files only, never links, and none outside ``folder``.

    A zip's files that can be no part of an input are left out, unless ``everything`` is wanted.
    """
    if (found := sniff(path)) == "archive":
        raise InputError(f"{path.name!r} is an archive, but not a zip or tar; unpack it first.")
    if found == "zip":
        _unzip(path, folder, everything)
    else:
        _untar(path, folder)


class _TarMember(tarfile.TarInfo):
    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        """tarfile reads a long name or other extra record into memory, whatever its size."""
        if not self.isreg() and self.size > _LONGEST_TAR_RECORD:
            raise ValueError("a member's header is too long")
        return super()._proc_member(archive)  # type: ignore[misc]


def _untar(path: Path, folder: Path) -> None:
    """A tar has no directory, so each member is checked when it is reached."""
    size = 0
    with tarfile.open(path, tarinfo=_TarMember) as archive:
        for count, member in enumerate(archive, start=1):
            if count > limits.FILES.value:
                raise limits.FILES.refusal(f"{path.name!r} holds too many files")
            size += max(0, member.size)
            limits.UNPACKED_BYTES.check(size, f"{path.name!r} unpacks to at least")
            _check_name(member.name, path.name)
            if not member.isreg():
                continue
            _check_disk(member.size, folder, path.name)
            if not (target := folder / member.name.lstrip("/")).is_relative_to(folder):
                raise _outside(member.name, path.name)  # on Windows, by naming a drive
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("wb") as file:
                shutil.copyfileobj(cast(IO[bytes], archive.extractfile(member)), file)
        # tarfile takes a missing or damaged header for the end, which is a run of zeros.
        ending = archive.fileobj.read(_LONGEST_TAR_RECORD)
        if not ending or ending[: tarfile.BLOCKSIZE].strip(b"\0"):
            raise ValueError("it ends too soon")


def _unzip(path: Path, folder: Path, everything: bool) -> None:
    subject = f"{path.name!r} holds"
    limits.FILES.check(_stated_count(path), subject)
    with zipfile.ZipFile(path) as archive:
        limits.FILES.check(len(archive.infolist()), subject)
        members = [member for member in archive.infolist() if not member.is_dir()]
        size = sum(member.file_size for member in members)
        limits.UNPACKED_BYTES.check(size, f"{path.name!r} unpacks to")
        for member in members:
            _check_member(member, path.name)

        formats = {}
        for member in members:
            with archive.open(member) as file:
                formats[member] = sniff_stream(file)
        # What has no format of its own is of use only as the data that a header names.
        if not (everything or set(SCAN_FORMATS) & set(formats.values())):
            members = [m for m in members if formats[m] or m.filename.lower().endswith(".json")]
        _check_disk(sum(member.file_size for member in members), folder, path.name)
        for member in members:
            archive.extract(member, folder)


def _check_member(member: zipfile.ZipInfo, name: str) -> None:
    if member.flag_bits & _ENCRYPTED:
        raise InputError(f"{name!r} has a password; unpack it first.")
    if member.compress_type not in _METHODS:
        raise InputError(f"{name!r} is packed by a method other than deflate; unpack it first.")
    _check_name(member.filename, name)


def _check_name(member: str, name: str) -> None:
    if ".." in PurePosixPath(member.replace("\\", "/")).parts:
        raise _outside(member, name)


def _outside(member: str, name: str) -> InputError:
    return InputError(f"{name!r} has a member outside itself: {member[:80]!r}.")


def _check_disk(size: int, folder: Path, name: str) -> None:
    if size > shutil.disk_usage(folder).free:
        raise InputError(f"There is not enough free disk to unpack {name!r}.")


def _stated_count(path: Path) -> int:
    """From the archive's last record. Listing a million members would take seconds."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _LONGEST_ENDING))
        ending = file.read()
    end = ending.rfind(b"PK\x05\x06")
    if end < 0 or len(ending) < end + 12:
        return 0
    if (zip64 := end - 76) >= 0 and ending.startswith(b"PK\x06\x06", zip64):
        return int(struct.unpack_from("<Q", ending, zip64 + 32)[0])
    return int(struct.unpack_from("<H", ending, end + 10)[0])
