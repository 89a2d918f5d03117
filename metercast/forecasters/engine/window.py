"""The rolling window: one buffer of a site's last 54 weeks, of which the 15 days and the 168 hours are parts."""

import numpy as np

from metercast.forecasters.series.arrays import Floats, Ints, Mask, in_groups
from metercast.forecasters.series.derived import RETIRED_AFTER_DAYS, Total, add_up
from metercast.forecasters.series.history import AHEAD_HOURS, HISTORY_HOURS
from metercast.forecasters.series.hours import Hours
from metercast.forecasters.series.moves import Moves, with_room
from metercast.forecasters.series.site_meters import SiteMeters, Sum
from metercast.forecasters.series.site_time import DAY, WEEK
from metercast.forecasters.series.weather import WEATHER

_COLUMNS = HISTORY_HOURS + WEEK + AHEAD_HOURS  # a week of slack, so that it rolls once a week
_SITE_ANOMALY_HOURS = WEEK + DAY  # the network looks back a week on the wall clock, which can be longer
_LATEST_HOURS = 32 * DAY  # more than any billing period
_NEVER, _NOT_REVISED = -(1 << 40), 1 << 40
_METERS_AT_A_TIME = 500


class Window:
    """Whoever feeds it calls `advance`, writes what is new or revised, and the engine then calls `close`."""

    def __init__(self, site_meters: SiteMeters, origin: int) -> None:
        self.site_meters, self.origin, meters = site_meters, origin, len(site_meters.ids)
        kwh, weather = (with_room(rows, (_COLUMNS,), np.dtype(np.float32)) for rows in (meters, len(WEATHER)))
        kwh[:] = weather[:] = np.nan
        self.history = site_meters.history(origin - HISTORY_HOURS, kwh, weather)
        self.last_known = np.full(meters, _NEVER)
        self.filled_parts: dict[int, Ints] = {}  # of each derived meter, in its latest hour
        self.rests_on_excluded = np.zeros(meters, bool)  # as it has no other hours
        # The latest use, excluded hours too, as totals and bills must count them.
        self.latest_kwh = np.full((meters, _LATEST_HOURS), np.nan, np.float32)
        # Those of the same hours that serve forecasts, but are neither learnt nor scored.
        self.latest_estimated = np.zeros(self.latest_kwh.shape, bool)
        self._revised_from, self._closed_at = np.full(meters, self.history.first_hour), origin
        self._is_rearranged = False  # the site's anomaly also changes when a meter leaves

    @property
    def column(self) -> int:
        return self.origin - self.history.first_hour

    def last_kwh(self) -> Floats:
        """The use in each meter's last known hour."""
        rows, place = np.arange(len(self.last_known)), self.last_known - self.origin + self.latest_kwh.shape[1]
        older = self.history.load_at(rows, self.last_known - self.history.first_hour)
        return np.where(place >= 0, self.latest_kwh[rows, place.clip(0)], older)

    def latest_unmetered(self, rows: Ints) -> Mask:
        """`latest_estimated` without the excluded hours, which aren't learnt but are billed all the same."""
        return self.latest_estimated[rows] & ~self.site_meters.excluded(rows, self.origin - _LATEST_HOURS, self.origin)

    def advance(self, origin: int) -> None:
        assert origin >= self.origin, "a window can't go back"
        if origin > self.origin:
            _shift(self.latest_kwh, origin - self.origin, np.nan)
            _shift(self.latest_estimated, origin - self.origin, False)
        self.origin = origin
        if self.column + AHEAD_HOURS > _COLUMNS:
            old, first_hour = self.history, origin - HISTORY_HOURS
            self.history = self.site_meters.history(first_hour, old.kwh, old.weather)
            self.history.site_anomaly = old.site_anomaly
            for table in (old.kwh, old.weather, old.site_anomaly):
                _shift(table, first_hour - old.first_hour, np.nan)

    def rearrange(self, site_meters: SiteMeters, kept: Moves) -> None:
        """Take other meters. Those that are not kept are blank until they are written."""
        old, meters = self.history, len(site_meters.ids)
        self.site_meters = site_meters
        self.history = site_meters.history(old.first_hour, kept.rearranged(old.kwh, meters, np.nan), old.weather)
        self.latest_estimated = kept.rearranged(self.latest_estimated, meters, False)
        self.last_known = kept.rearranged(self.last_known, meters, _NEVER)
        self.rests_on_excluded = kept.rearranged(self.rests_on_excluded, meters, False)
        self.latest_kwh = kept.rearranged(self.latest_kwh, meters, np.nan)
        self._revised_from = kept.rearranged(self._revised_from, meters, old.first_hour)
        self._is_rearranged = True
        self.filled_parts = {row: kept.of(parts) for row, parts in kept.of_keys(self.filled_parts).items()}

    def with_excluded_parts(self, starts: Ints) -> Ints:
        """Given the hour from which each row is to be written, all that must be.

        A sum's latest use counts its parts' excluded hours, and those are known only as they are written.
        """
        starts, oldest = starts.copy(), self.origin - _LATEST_HOURS
        if not (sums := self.site_meters.sums):
            return starts
        parts = np.concatenate([derived.parts for derived in sums])
        first = max(int(min(starts[parts].min(), *(starts[derived.row] for derived in sums))), oldest)
        excluded = np.intersect1d(parts, self.site_meters.rows_excluded(first, self.origin))
        starts[excluded] = np.minimum(starts[excluded], first)
        return starts

    def write(self, rows: Ints | slice, start: int, kwh: Floats, estimated: Mask | bool = False) -> None:
        """Replace these rows' hours from `start` on. None may lie at the origin or after it."""
        if kwh.size:
            known = np.isfinite(kwh)
            last = start + kwh.shape[1] - 1 - known[:, ::-1].argmax(axis=1)
            earlier = self.last_known[rows].clip(max=start - 1)
            self.last_known[rows] = np.where(known.any(axis=1), last, earlier)
            self._put(rows, start, kwh, estimated)

    def estimate(self, row: int, start: int, kwh: Floats) -> None:
        """Put provisional hours after a meter's last known one, as readings cover part of them."""
        first, stop = max(start, self.last_known[row] + 1), min(start + len(kwh), self.origin)
        if first < stop:
            self._put(slice(row, row + 1), first, kwh[None, first - start : stop - start], True)

    def write_weather(self, start: int, weather: Floats) -> None:
        column = start - self.history.first_hour
        self.history.weather[:, column : column + weather.shape[1]] = weather

    def close(self) -> None:
        """Bring all that depends on the written hours up to date."""
        if not self._is_rearranged and (self._revised_from == _NOT_REVISED).all():
            return
        first_hour = self.history.first_hour
        sums = [(one, start) for one in self.site_meters.sums if (start := self._outdated_from(one)) < self.origin]
        for derived, start in sums:
            total = self._add_up(derived, start)
            self.write(np.array([derived.row]), start, total.kwh[None], total.doubtful[None])
            self.filled_parts[derived.row] = derived.parts[total.filled_last]
        hidden = self._hide_excluded(np.flatnonzero(self._revised_from < self.origin))
        if again := [(derived, start) for derived, start in sums if np.isin(derived.parts, hidden).any()]:
            for derived, start in again:  # as the models should not see a part's excluded hours in the sum either
                total = self._add_up(derived, start)
                self.history.kwh[derived.row, start - first_hour : self.column] = total.kwh
                self.latest_estimated[derived.row, -len(total.kwh) :] = total.doubtful[-_LATEST_HOURS:]
            self._hide_excluded(np.array([derived.row for derived, _ in again]))
        earliest = first_hour if self._is_rearranged else int(self._revised_from.min())
        hours = min(self.origin - earliest, _SITE_ANOMALY_HOURS)
        self.history.update_site_anomaly(self.column - hours, self.column)
        self._revised_from[:], self._is_rearranged, self._closed_at = _NOT_REVISED, False, self.origin

    def _put(self, rows: Ints | slice, start: int, kwh: Floats, estimated: Mask | bool) -> None:
        column, stop = start - self.history.first_hour, start + kwh.shape[1]
        assert column >= 0 and stop <= self.origin
        self.history.kwh[rows, column : column + kwh.shape[1]] = kwh
        if (first := max(start, oldest := self.origin - self.latest_kwh.shape[1])) < stop:
            place = rows, slice(first - oldest, stop - oldest)
            self.latest_kwh[place] = kwh[:, first - start :]
            self.latest_estimated[place] = estimated if isinstance(estimated, bool) else estimated[:, first - start :]
        self._revised_from[rows] = self._revised_from[rows].clip(max=start)

    def _outdated_from(self, derived: Sum) -> int:
        start = int(self._revised_from[derived.parts].min(initial=self._revised_from[derived.row]))
        return start if start >= self.origin else max(min(start, self._retired_from(derived)), self.history.first_hour)

    def _retired_from(self, derived: Sum) -> int:
        """A part that has lately been silent for too long was filled in since its last reading, and must come out."""
        last_known, lately = self.last_known[derived.parts], self._closed_at - (RETIRED_AFTER_DAYS + 3) * DAY
        is_retiring = (lately <= last_known) & (last_known < last_known.max() - RETIRED_AFTER_DAYS * DAY)
        return int(last_known.min(initial=self.origin, where=is_retiring))

    def _add_up(self, derived: Sum, start: int) -> Total:
        def whole_life(part: int) -> Hours:
            return Hours(self.history.first_hour, self.history.kwh[derived.parts[part], : self.column])

        def read_parts(some: slice) -> tuple[Floats, Mask]:
            kwh = self.history.kwh[derived.parts[some], start - self.history.first_hour : self.column]
            estimated = np.zeros(kwh.shape, bool)
            estimated[:, -_LATEST_HOURS:] = self.latest_estimated[derived.parts[some], -kwh.shape[1] :]
            return kwh, estimated

        latest = self.last_known[derived.parts].max()
        return add_up(derived.signs, range(start, self.origin), read_parts, whole_life, latest)

    def _hide_excluded(self, revised: Ints) -> Ints:
        """Returns the rows that had any. A meter that would be left with under a day keeps them, as estimates."""
        first_hour, kwh = self.history.first_hour, self.history.kwh[:, : self.column]
        has_some = self.rests_on_excluded.copy()
        for rows, start, stop in self.site_meters.exclusions:
            has_some[rows] |= (start < self.origin) & (self._revised_from[rows] < stop)
        rows = revised[has_some[revised]]
        for some in in_groups(rows, _METERS_AT_A_TIME):
            excluded = self.site_meters.excluded(some, first_hour, self.origin)
            has_others = (np.isfinite(kwh[some]) & ~excluded).sum(axis=1) >= DAY
            kwh[some] = np.where(excluded & has_others[:, None], np.nan, kwh[some])
            self.latest_estimated[some] |= excluded[:, -_LATEST_HOURS:]
            self.rests_on_excluded[some] = ~has_others
        return rows


def _shift(table: np.ndarray, columns: int, blank: float) -> None:
    """In place, and a few rows at a time, as a copy of a large table would double the memory."""
    kept = max(table.shape[1] - columns, 0)
    for rows in in_groups(table, _METERS_AT_A_TIME):
        rows[:, :kept], rows[:, kept:] = rows[:, columns:], blank
