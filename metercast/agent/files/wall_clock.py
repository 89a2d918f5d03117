"""Between the time on a zone's clocks and Unix seconds, across the clock changes."""

from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache

import numpy as np

from metercast.forecasters.series.arrays import Doubles
from metercast.forecasters.series.site_time import DAY_S

_OFFSET_STEP_S = 900  # every clock change falls on a quarter hour


class WallClock:
    """Wall-clock seconds count from 1970 on the zone's clocks, so that each of their days is equally long."""

    def __init__(self, zone: tzinfo) -> None:
        self._zone = zone
        self._steady_offset_s, self._offset_s = cache(self._look_up_steady_offset_s), cache(self._look_up_offset_s)

    def passes(self, wall_s: Doubles) -> tuple[Doubles, Doubles]:
        """The first and the second pass. They are equal on most days, and reversed for a time that was skipped."""
        days = (wall_s / DAY_S).astype(np.int64)
        first_day = int(days.min()) if len(days) else 0
        days -= first_day
        present = np.flatnonzero(np.bincount(days))
        offsets_s = np.zeros(present.max(initial=0) + 1)
        offsets_s[present] = [self._steady_offset_s(day) for day in (first_day + present).tolist()]
        first = wall_s - offsets_s[days]
        second = first.copy()
        changing = np.flatnonzero(np.isnan(first))
        steps_s, rows = np.unique(wall_s[changing] // _OFFSET_STEP_S * _OFFSET_STEP_S, return_inverse=True)
        for fold, times_s in enumerate((first, second)):
            times_s[changing] = wall_s[changing] - np.array([self._offset_s(s, fold) for s in steps_s.tolist()])[rows]
        return first, second

    def to_wall(self, unix_s: Doubles) -> Doubles:
        """Right but for the hour after a change."""
        wall_s = unix_s
        for _ in range(2):  # the offset is looked up by the wall time, so the first try only comes near
            wall_s = unix_s + wall_s - self.passes(wall_s)[0]
        return wall_s

    def to_unix(self, wall_s: Doubles, *, stamps_end: bool) -> Doubles:
        """For one meter's stamps, in the file's order. A time that never was gives NaN."""
        if is_newest_first(wall_s):
            return self.to_unix(wall_s[::-1], stamps_end=stamps_end)[::-1]
        first, second = self.passes(wall_s)
        skipped, repeated = first > second, first < second
        if skipped.any() and len(wall_s) > 1 and not np.ptp(wall_s % DAY_S):
            return first  # a row a day, where the clocks skip midnight
        unix_s = np.where(skipped, np.nan, first)
        if stamps_end:
            # An interval may end on the stroke of a change, by the clock that it began on.
            just_before, just_before_again = self.passes(wall_s - 1)
            unix_s = np.where(skipped & (just_before == just_before_again), first, unix_s)
            for row in np.flatnonzero(~repeated[:-1] & (just_before < just_before_again)[:-1] & repeated[1:]):
                unix_s[row] = just_before[row] + 1
        rows = np.flatnonzero(repeated)
        days = wall_s[rows] // DAY_S
        for day in np.unique(days):
            night = rows[days == day]
            turned_back = np.logical_or.accumulate(np.diff(wall_s[night], prepend=-np.inf) < 0)
            seen = np.ones(len(night), bool)
            seen[np.unique(wall_s[night], return_index=True)[1]] = False
            # In a shuffled file a stamp's first occurrence is all there is to go by.
            winter = seen | turned_back if np.count_nonzero(np.diff(wall_s[night]) < 0) == 1 else seen
            unix_s[night[winter]] = second[night[winter]]
        return unix_s

    def next_time_at(self, wall_s: Doubles, after_s: Doubles) -> Doubles:
        """When the clocks next reach `wall_s`, or show it on being changed. Infinite if they have passed it."""
        candidates_s = np.array([*self.passes(wall_s), *(time_s + 1 for time_s in self.passes(wall_s - 1))])
        first, second = candidates_s[:2]
        candidates_s[1] = np.maximum(first, second)  # the second pass of a skipped time lies before the change
        candidates_s[3] = candidates_s[2:].max(axis=0)
        return np.where(candidates_s > after_s, candidates_s, np.inf).min(axis=0)

    def _look_up_steady_offset_s(self, day: int) -> float:
        """NaN for a day on which the clocks change."""
        offset_s = self._look_up_offset_s(day * DAY_S, 0)
        return offset_s if offset_s == self._look_up_offset_s((day + 1) * DAY_S - 1, 1) else np.nan

    def _look_up_offset_s(self, wall_s: float, fold: int) -> float:
        time = datetime.fromtimestamp(wall_s, UTC).replace(tzinfo=self._zone, fold=fold)
        return (time.utcoffset() or timedelta()).total_seconds()


def is_newest_first(times: Doubles) -> bool:
    return bool(np.count_nonzero(times[1:] < times[:-1]) > np.count_nonzero(times[1:] > times[:-1]))
