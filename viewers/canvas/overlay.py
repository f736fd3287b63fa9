"""An overlay: one recipe's choice of tokens, with all that is needed to scrub its budget."""

from dataclasses import dataclass, replace

from prunescope.core.selection import Pruning, Ranking, Selection
from prunescope.media.base import Media
from prunescope.viewers.shapes.subject import Subject


@dataclass(frozen=True)
class Overlay:
    method: str
    title: str
    summary: str
    score_meaning: str
    pruning: Pruning
    percent: float
    """The budget that ``pruning`` was made for."""
    keep_at: list[int] | None
    """The count asked for at 1% to 100%, if the recipe follows the budget."""
    ranking: Ranking | None = None
    drift: list[float] | None = None
    """How far an encoder reduction moved each token, as a cosine distance."""

    @property
    def frames(self) -> list[int]:
        """Those that its tokens lie on. Another side may have been shown others."""
        tiles = self.pruning.layout.tiles
        return sorted({frame for tile in tiles for frame in (tile.frame, *tile.later_frames)})

    def subject(self, media: Media, selection: Selection | None = None) -> Subject:
        """``selection`` is that of another budget. A ranking serves every budget by itself."""
        if ranking := self.ranking:
            total = len(self.pruning.layout)
            picks = Selection.keeping(ranking.order, total, ordered=True, scores=ranking.scores)
            selection = replace(picks, annotations=ranking.annotations)
        pruning = replace(self.pruning, selection=selection or self.pruning.selection)
        return Subject(media, pruning, ranking, self.score_meaning, self.drift)
