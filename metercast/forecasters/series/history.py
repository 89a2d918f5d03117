"""What the forecasters may know about a site: its meters' hours, its weather and its calendars."""

from dataclasses import dataclass, field
from enum import IntFlag

import numpy as np

from metercast.forecasters.series.arrays import Flags, Floats, Ints, known_mean
from metercast.forecasters.series.kinds import KINDS
from metercast.forecasters.series.site_time import DAY, WEEK

AHEAD_HOURS = 8 * DAY  # how far calendars and a weather forecast are looked at
RECENT_HOURS = 15 * DAY
HISTORY_HOURS = 54 * WEEK

_MIN_SITE_METERS = 3


class DayFlag(IntFlag):
    OFF = 1  # a weekend, holiday or closure
    HOLIDAY = 2  # a holiday or closure
    YEAR_END = 4
    VACATION = 8


@dataclass
class History:
    """One site on consecutive hours. Columns are hours, and NaN is unknown.

    Columns from an origin on may hold load, as in training. It is the reader's duty not to look.
    """

    kwh: Floats  # [meters, hours]
    kind: Ints  # [meters], index into KINDS
    wall_hour: Ints  # [hours], hours since 1970 on the local clock: repeats in autumn and skips in spring
    weather: Floats  # [WEATHER, hours]
    day_flags: Flags  # [calendars, hours], DayFlag bits
    calendar: Ints  # [meters], row of day_flags
    first_hour: int = 0  # the number of column 0, which ties learnt state to time as the columns roll
    location: tuple[float, float] | None = None  # latitude and longitude
    site_anomaly: Floats = field(init=False)  # [kinds, hours]
    column_of_wall_hour: Ints = field(init=False)

    def __post_init__(self) -> None:
        every_wall_hour = np.arange(self.wall_hour[0], self.wall_hour[-1] + 1)
        ordered = np.maximum.accumulate(self.wall_hour)
        self.column_of_wall_hour = np.searchsorted(ordered, every_wall_hour, side="right") - 1
        self.site_anomaly = np.full((len(KINDS), len(self.wall_hour)), np.nan, np.float32)

    def columns_at(self, wall_hours: Ints) -> Ints:
        """The columns of these local hours, or -1 before the history starts.

        An hour that a clock change skipped gives the one before it, and a repeated hour its second pass.
        """
        offsets = wall_hours - self.wall_hour[0]
        return np.where(offsets < 0, -1, self.column_of_wall_hour.take(offsets, mode="clip"))

    def load_at(self, rows: Ints, columns: Ints) -> Floats:
        """Load for broadcast rows and columns, unknown at negative columns."""
        return np.where(columns < 0, np.nan, self.kwh.take(rows * self.kwh.shape[1] + columns, mode="clip"))

    def load_in(self, rows: Ints, columns: Ints) -> Floats:
        """[rows, columns], unknown at negative columns. For columns near each other it is faster than `load_at`."""
        last = self.kwh.shape[1] - 1
        first = columns.min(initial=last, where=columns >= 0)
        inside = columns.clip(first, last)
        kwh = self.kwh[rows, first : inside.max(initial=0) + 1].take(inside - first, axis=1)
        kwh[:, columns < 0] = np.nan
        return kwh

    def load_before(self, rows: Ints, column: int, hours: int) -> Floats:
        """A copy of the `hours` before a column, [rows, hours]."""
        if column >= hours:
            return self.kwh[rows, column - hours : column]
        return self.load_at(rows[:, None], np.arange(column - hours, column))

    def update_site_anomaly(self, start: int, stop: int) -> None:
        """Measure how far each kind's meters, taken together, were from the same hour in the weeks before.

        A dip that the whole site shares, such as a closure, lasts differently from one meter's own.
        """
        columns = np.arange(max(start, 0), stop)
        earlier = self.columns_at(self.wall_hour[columns] - WEEK * np.arange(1, 4)[:, None])
        for kind in np.flatnonzero(np.bincount(self.kind) >= _MIN_SITE_METERS):
            rows = np.flatnonzero(self.kind == kind)
            kwh, *weeks = (self.load_in(rows, some) for some in (columns, *earlier))
            usual = known_mean(np.stack(weeks), axis=0)
            with np.errstate(invalid="ignore"):
                change = ((kwh - usual) / (np.abs(kwh) + np.abs(usual))).clip(-0.3, 0.3)
            known = np.isfinite(change)
            meters = known.sum(axis=0)
            shrunk_mean = np.where(known, change, 0).sum(axis=0, dtype=float) / (meters + _MIN_SITE_METERS)
            self.site_anomaly[kind, columns] = np.where(meters >= _MIN_SITE_METERS, shrunk_mean, np.nan)
