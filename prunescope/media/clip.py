"""What all moving pictures have in common."""

from bisect import bisect_left, bisect_right

from prunescope.core.errors import InputError
from prunescope.core.times import TimeRange, time_range_text, time_text
from prunescope.media.base import Media

_ROUNDING = 5e-4  # times are typed to the millisecond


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

    def label_of(self, index: int) -> str:
        return time_text(self.timestamps[index], 2)

    def name_of(self, index: int) -> str:
        return self.label_of(index)

    def frames_in(self, times: TimeRange) -> range:
        """The frames that are on show from the start until just before the end."""
        start, end = times
        # A player shows the length in whole seconds.
        if start >= self.duration or end > self.duration + 1:
            raise InputError(
                f"{time_range_text(times)} reaches past the end of {self.name!r}, which lasts "
                f"{time_text(self.duration, 1)}."
            )
        first = bisect_right(self.timestamps, start + _ROUNDING) - 1
        return range(first, max(first + 1, bisect_left(self.timestamps, end - _ROUNDING)))
