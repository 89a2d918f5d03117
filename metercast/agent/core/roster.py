"""Who is at a site: its meters in row order, with their calendars, excluded periods and derived sums."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from metercast.agent.calendars.day_types import Calendar, day_flags
from metercast.agent.config.schema import Config, matches
from metercast.agent.core.derived import DerivedMeter
from metercast.agent.readings.commands import bound_s
from metercast.agent.sitetime import SiteTime
from metercast.agent.store.events import ExcludedPeriod
from metercast.forecasters.daily.days import Days, days_of
from metercast.forecasters.history import KINDS, LEADS, Floats, History, Ints
from metercast.forecasters.seasonal import fill_gaps

_MOST_MISSING_PARTS = 0.2


class Exclusion(NamedTuple):
    rows: Ints
    start: int
    stop: int


class Sum(NamedTuple):
    row: int
    parts: Ints
    signs: Floats


@dataclass
class Roster:
    site: str
    time: SiteTime
    ids: list[str]
    kinds: list[str]
    calendars: list[Calendar]
    calendar_rows: Ints
    sums: list[Sum] = field(default_factory=list)
    exclusions: list[Exclusion] = field(default_factory=list)
    elsewhere: frozenset[int] = frozenset()  # rows that are only inputs here: another shard or job forecasts them

    @cached_property
    def own_rows(self) -> Ints:
        return np.array([row for row in range(len(self.ids)) if row not in self.elsewhere], np.int64)

    def history(self, first_hour: int, kwh: Floats, weather: Floats) -> History:
        """Wraps these arrays without copying them."""
        wall_hour = self.time.wall_hours(first_hour, first_hour + kwh.shape[1])
        return History(
            kwh=kwh,
            kind=np.array([KINDS.index(kind) for kind in self.kinds], np.int64),
            wall_hour=wall_hour,
            weather=weather,
            day_flags=np.stack([day_flags(calendar, wall_hour) for calendar in self.calendars]),
            calendar=self.calendar_rows,
            first_hour=first_hour,
        )

    def with_sums(self, kwh: Floats) -> Floats:
        """The measured meters' rows, and then the derived ones', which are unknown where any part is."""
        return np.vstack([kwh, *(signs @ kwh[parts] for _, parts, signs in self.sums)])

    def hide_excluded(self, history: History, start: int) -> None:
        for rows, first, stop in self.exclusions:
            columns = np.maximum([max(first, start) - history.first_hour, stop - history.first_hour], 0)
            history.kwh[rows, columns[0] : columns[1]] = np.nan


def make_roster(
    config: Config,
    site: str,
    site_time: SiteTime,
    kinds: dict[str, str],
    calendars: dict[str | None, Calendar],
    derived: list[DerivedMeter],
    excluded: list[ExcludedPeriod],
) -> Roster:
    """`kinds` has the measured meters, which take the first rows. The derived ones follow."""
    kinds = kinds | {meter.id: meter.kind for meter in derived}
    row_of = {meter: row for row, meter in enumerate(kinds)}
    names = list(calendars)
    periods = [([period.meters], period.start_s, period.end_s) for period in excluded] + [
        (period.meters, bound_s(period.start, site_time.zone), bound_s(period.end, site_time.zone, is_end=True))
        for period in config.exclude
    ]
    return Roster(
        site=site,
        time=site_time,
        ids=list(kinds),
        kinds=list(kinds.values()),
        calendars=list(calendars.values()),
        calendar_rows=np.array([names.index(config.settings_of(meter).calendar) for meter in kinds], np.int64),
        sums=[
            Sum(
                row_of[meter.id],
                np.array([row_of[part] for part in meter.parts]),
                np.array(list(meter.parts.values()), np.float32),
            )
            for meter in derived
        ],
        exclusions=[
            Exclusion(
                np.array([row for meter, row in row_of.items() if matches(meter, patterns)], np.int64),
                site_time.hour_of(start_s),
                site_time.hour_of(end_s - 1e-3) + 1,
            )
            for patterns, start_s, end_s in periods
        ],
        elsewhere=frozenset(row for meter, row in row_of.items() if not config.shard.owns(meter)),
    )


@dataclass
class SiteRecord:
    """All of a site's past, for backtests and training. Its arrays run a day past the last load."""

    roster: Roster
    first_hour: int
    kwh: Floats  # [measured meters, hours]
    weather: Floats  # [WEATHER, hours]

    @property
    def stop_hour(self) -> int:
        return self.first_hour + self.kwh.shape[1] - LEADS

    def history_before(self, stop: int) -> History:
        """For training. Excluded periods are unknown in it, and so are derived meters, which add nothing new."""
        history = self._history(stop - self.first_hour)
        history.update_site_anomaly(0, history.kwh.shape[1])
        return history

    def days_before(self, origin: int, past_days: int) -> Days:
        """For fitting the daily models."""
        history, column = self._history(origin + 1 - self.first_hour), origin - self.first_hour
        history.weather[:, column:] = np.nan
        return days_of(history, np.arange(len(self.kwh)), column, past_days)

    def _history(self, hours: int) -> History:
        kwh = np.pad(self.kwh[:, :hours], ((0, len(self.roster.sums)), (0, 0)), constant_values=np.nan)
        history = self.roster.history(self.first_hour, kwh, self.weather[:, :hours].copy())
        self.roster.hide_excluded(history, self.first_hour)
        return history


def days_of_site(roster: Roster, parts: list[Days]) -> Days:
    """Join the days of all the measured meters, in row order, and add the derived ones'."""
    kwh = np.vstack([*(part.kwh for part in parts), np.empty((len(roster.sums), parts[0].kwh.shape[1]), np.float32)])
    for row, rows, signs in roster.sums:
        missing = np.isnan(kwh[rows])
        total = signs @ fill_gaps(kwh[rows], periods=(7, 1))
        kwh[row] = np.where(missing.mean(axis=0) <= _MOST_MISSING_PARTS, total, np.nan)
    kind = np.array([KINDS.index(kind) for kind in roster.kinds], np.int64)
    return replace(parts[0], kwh=kwh, so_far_kwh=kwh[:, 0] * np.nan, calendar=roster.calendar_rows, kind=kind)
