"""What all moving pictures have in common."""

import hashlib
from pathlib import Path

from prunescope.media.base import Media


class Clip(Media):
    kind = "video"

    def __init__(
        self,
        name: str,
        size: tuple[int, int],
        timestamps: list[float],
        duration: float,
        fingerprint: str,
        notes: list[str],
    ) -> None:
        """``timestamps`` are the seconds from the first frame to each frame."""
        self.name, self.notes = name, notes
        self.timestamps, self.duration = timestamps, duration
        self._size, self._fingerprint = size, fingerprint

    def __len__(self) -> int:
        return len(self.timestamps)

    @property
    def size(self) -> tuple[int, int]:
        return self._size

    @property
    def fingerprint(self) -> str:
        return self._fingerprint


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
