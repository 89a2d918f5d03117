"""Follow meters to their new rows when a site gains, loses or changes some."""

from collections.abc import Container
from typing import NamedTuple

import numpy as np

from metercast.forecasters.series.arrays import Ints, in_groups

_ROWS_AT_A_TIME = 250


class Moves(NamedTuple):
    """Some meters' rows before and after. Both rise."""

    old: Ints
    new: Ints

    @classmethod
    def between(cls, old_ids: list[str], new_ids: list[str], without: Container[str] = ()) -> "Moves":
        """Of the meters that are in both lists. One that is now out of its old order is left out.

        >>> Moves.between(["a", "b", "c", "d"], ["b", "new", "d", "c"])
        Moves(old=array([1, 3]), new=array([0, 2]))
        """
        row_of = {meter: row for row, meter in enumerate(old_ids) if meter not in without}
        old = np.array([row_of.get(meter, -1) for meter in new_ids], np.int64)
        new = np.flatnonzero((old >= 0) & (old == np.maximum.accumulate(old)))
        return cls(old[new], new)

    def of(self, rows: Ints) -> Ints:
        """The new place of each of these old rows, or -1."""
        places = np.full(max(rows.max(initial=0), self.old.max(initial=0)) + 1, -1)
        places[self.old] = self.new
        return np.asarray(places[rows])

    def of_keys[Value](self, by_row: dict[int, Value]) -> dict[int, Value]:
        return {
            new: by_row[old] for old, new in zip(self.old.tolist(), self.new.tolist(), strict=True) if old in by_row
        }

    def rearranged(self, table: np.ndarray, meters: int, blank: float) -> np.ndarray:
        """The table with `meters` rows, of which the new ones are blank. One from `with_room` is changed in place."""
        room, pairs = table.base, np.column_stack(self)
        if room is None or len(room) < meters:
            room = with_room(meters, table.shape[1:], table.dtype)
        else:  # in this order no row is overwritten before it has moved
            upwards, downwards = pairs[self.new < self.old], pairs[self.new > self.old]
            pairs = np.vstack([upwards, downwards[::-1]])
        for some in in_groups(pairs, _ROWS_AT_A_TIME):
            old, new = some.T
            room[new] = table[old]
        room[np.setdiff1d(np.arange(meters), self.new)] = blank
        return room[:meters]


def with_room(meters: int, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An empty table that can grow without a copy, which would double the memory. Spare rows take none until used."""
    return np.empty((meters + meters // 4 + 16, *shape), dtype)[:meters]
