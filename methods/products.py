"""One row of a Gram matrix at a time, for methods that need only their picks' rows."""

from torch import Tensor, bmm, cat

_BANDS = 8


class RowProducts:
    """A plain matrix-vector product runs on one core of a CPU. A batch of bands uses them all."""

    def __init__(self, rows: Tensor) -> None:
        whole = len(rows) - len(rows) % _BANDS
        self._bands = rows[:whole].unflatten(0, (_BANDS, whole // _BANDS))
        self._rest = rows[whole:]

    def __call__(self, row: Tensor) -> Tensor:
        """1 x D -> its inner product with each of the N rows."""
        banded = bmm(self._bands, row.T.expand(_BANDS, -1, -1))
        return cat([banded.flatten(), self._rest @ row[0]])
