"""What is done to every scan of a lesion study."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from prunescope.core.recipe import Recipe
from prunescope.studies.frames import frames_for
from prunescope.studies.workers import Workers


@dataclass(frozen=True)
class Protocol:
    recipes: list[Recipe]
    shared: Recipe
    """The slices, window and crop."""
    question: str
    encoders: list[Recipe]
    """As the user named them, since a route is for one model only."""

    def with_frames(self, workers: Workers, note: Callable[[str], None]) -> "Protocol":
        """If it names no count of slices, this loads the model for its default."""
        frames = self.shared.frames or frames_for(workers.describe(), note)
        return replace(self, shared=self.shared.override(frames=frames))
