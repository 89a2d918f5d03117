"""Set meters' last four weeks against their expected use, on the days that can be trusted."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from metercast.agent.records.tariffs import BilledRows
from metercast.agent.report.quality import Quality
from metercast.forecasters.models.baseline.fit import LEAST_DAYS
from metercast.forecasters.models.baseline.model import Baseline
from metercast.forecasters.models.baseline.verdicts import PERIODS_DAYS, expected_days, fit_recent, judge_use
from metercast.forecasters.savings.fitted import learnable_history
from metercast.forecasters.series.arrays import Doubles, Floats, Ints, Mask
from metercast.forecasters.series.days import days_of
from metercast.forecasters.series.site_record import SiteRecord
from metercast.forecasters.series.site_time import DAY

JUDGED_DAYS = PERIODS_DAYS["month"]
DRAWN_DAYS = 3 * JUDGED_DAYS
LISTED_MONTHS = 13  # so that the latest can be set beside the same month a year before

_MOST_MISSING_HOURS = 6  # of a day that counts
_LEAST_COUNTED_DAYS = 21  # of the four weeks, as the verdicts require
_MOST_DOUBTFUL_SHARE = 0.02  # of a derived meter's day, that its parts' bad data or absence may account for
_SWITCHED_OFF_DAYS = 21  # the judge of bad data takes a longer run of zeros for a season off, if the load was low
_LEAST_WEATHER_SHARE = 0.9
_MAIN_DAYS_SHARE = 0.75  # a stretch longer than this share of its period says no more than the period does
_VERDICTS = {1.0: "high", 0.0: "normal", -1.0: "low"}

Obstacle = Literal["silent", "young", "bad data", "gaps", "excluded", "parts", "weather", "off", "erratic"]


class DaySpan(NamedTuple):
    first: int  # local days since 1970
    last: int


class Comparison(NamedTuple):
    """A day, a week or four weeks. The amounts are over the hours that count."""

    verdict: str  # high, normal or low
    days: DaySpan
    counted_days: int
    used_kwh: float
    expected_kwh: float
    extra_cost: float  # of what was used, over what was expected; NaN without a tariff
    main_days: DaySpan | None  # the stretch that made most of the difference, if one did

    @property
    def extra_kwh(self) -> float:
        return self.used_kwh - self.expected_kwh

    @property
    def extra_share(self) -> float:
        return self.extra_kwh / (abs(self.expected_kwh) or np.nan)


class Months(NamedTuple):
    """Each is [LISTED_MONTHS], without bad data. The last month is that of the report's last hour."""

    measured_kwh: Doubles
    estimated_kwh: Doubles
    hours: Doubles  # that are in either


@dataclass
class Use:
    periods: dict[str, Comparison]  # those of PERIODS_DAYS that could be judged
    obstacle: Obstacle | None  # why the four weeks could not be
    fitted_days: float
    allows_for_weather: bool
    used_kwh: Doubles  # [DRAWN_DAYS], NaN for a day with bad data or too few hours
    expected_kwh: Doubles  # [DRAWN_DAYS], for the same hours; NaN but for the days that count
    has_bad_data: Mask  # [DRAWN_DAYS]
    doubt_kwh: Doubles  # [JUDGED_DAYS], how far each day that doesn't count may mislead a sum of meters
    months: Months


class UseJudge:
    """For a record without sums that ends where the report does. Tables of days are [meters, DRAWN_DAYS]."""

    def __init__(self, record: SiteRecord, qualities: list[Quality], tariffs: list[BilledRows]) -> None:
        self._record, self._tariffs, self._rows = record, tariffs, np.arange(len(record.kwh))
        self._history = learnable_history(record)
        self._days = days_of(self._history, self._rows, record.kwh.shape[1], JUDGED_DAYS)
        self._day_of_column = np.maximum.accumulate(self._history.wall_hour) // DAY
        self._numbers = self._days.today + np.arange(-DRAWN_DAYS, 0)
        self._midnights = self._day_of_column.searchsorted(self._days.today + np.arange(-DRAWN_DAYS, 1))
        self._judged = slice(int(self._midnights[-JUDGED_DAYS - 1]), int(self._midnights[-1]))  # columns

        is_bad = np.zeros(record.kwh.shape, bool)
        for row, quality in enumerate(qualities):
            for flaw in quality.bad_data:
                is_bad[row, flaw.start - record.first_hour : flaw.stop - record.first_hour] = True
        self._is_sound = np.isfinite(record.kwh) & ~is_bad
        self._known_hours = self._by_day(np.isfinite(record.kwh))
        self._has_bad_data = self._by_day(is_bad) > 0
        self._has_gaps = self._known_hours < DAY - _MOST_MISSING_HOURS
        self._used_kwh = np.where(self._has_bad_data | self._has_gaps, np.nan, self._sound_by_day(record.kwh))

    def judge(self, parts_doubt_kwh: Doubles) -> list[Use]:
        """`parts_doubt_kwh` is [meters, JUDGED_DAYS]: for a derived meter, the sum of its parts' `doubt_kwh`."""
        record, rows, today = self._record, self._rows, self._days.today
        baseline = fit_recent(self._history, rows, today) if record.kwh.shape[1] > LEAST_DAYS * DAY else None
        hourly_kwh, whole_day_kwh = self._expected(baseline)
        fitted_days = baseline.meters.fitted_days if baseline else np.zeros(len(rows))
        is_unlearnt = np.ones_like(self._has_gaps)
        if baseline:  # a day that the fit saw can't be judged by it
            is_unlearnt = (fitted_days[:, None] < LEAST_DAYS) | (self._numbers <= baseline.meters.last_day[:, None])
        obstacles = self._obstacles(whole_day_kwh, is_unlearnt, parts_doubt_kwh)
        counts = ~is_unlearnt & np.isfinite(whole_day_kwh) & ~np.any(list(obstacles.values()), axis=0)
        expected_kwh = np.where(counts, self._sound_by_day(hourly_kwh), np.nan)
        # The verdicts take whole days, so a day's few missing hours are taken to have been as expected.
        whole_used_kwh = (self._used_kwh - expected_kwh + whole_day_kwh)[:, -JUDGED_DAYS:].astype(np.float32)
        signs = judge_use(baseline, self._history, rows, replace(self._days, kwh=whole_used_kwh)).sign
        extra_costs, months = self._extra_costs(hourly_kwh), self._months()
        doubt_kwh = np.abs(self._by_day(np.nan_to_num(record.kwh)) - np.nan_to_num(whole_day_kwh))
        doubt_kwh *= ~counts & self._known_hours.any(axis=1, keepdims=True)  # a part that ended long ago is no matter
        has_weather = np.isfinite(record.weather[0, self._judged]).sum() >= _LEAST_WEATHER_SHARE * JUDGED_DAYS * DAY

        found = []
        for row in rows.tolist():
            periods = {
                period: self._compare(_VERDICTS[sign], length, self._used_kwh[row], expected_kwh[row], extra_costs[row])
                for (period, length), sign in zip(PERIODS_DAYS.items(), signs[row].tolist(), strict=True)
                if sign in _VERDICTS
            }
            obstacle: Obstacle | None = None
            if signs[row, -1] < 0 and (self._used_kwh[row, -JUDGED_DAYS:] == 0).sum() >= _SWITCHED_OFF_DAYS:
                periods, obstacle = {}, "off"
            elif "month" not in periods:
                obstacle = self._chief_obstacle(row, obstacles, is_unlearnt[row, -JUDGED_DAYS], counts[row].sum())
            use = Use(
                periods=periods,
                obstacle=obstacle,
                fitted_days=float(fitted_days[row]),
                allows_for_weather=bool(baseline and baseline.basis.has_weather and has_weather),
                used_kwh=self._used_kwh[row],
                expected_kwh=expected_kwh[row],
                has_bad_data=self._has_bad_data[row],
                doubt_kwh=doubt_kwh[row, -JUDGED_DAYS:],
                months=Months(*months[:, row]),
            )
            found.append(use)
        return found

    def _expected(self, baseline: Baseline | None) -> tuple[Floats, Doubles]:
        """For each of the record's hours and each day. Both are NaN before the four weeks."""
        hourly_kwh, daily_kwh = np.full_like(self._record.kwh, np.nan), np.full_like(self._used_kwh, np.nan)
        if baseline:
            judged = self._judged
            hourly_kwh[:, judged] = baseline.expected_kwh(self._history, self._rows, judged.start, judged.stop)
            daily_kwh[:, -JUDGED_DAYS:] = expected_days(baseline, self._history, self._rows, self._days)
        return hourly_kwh, daily_kwh

    def _obstacles(self, whole_day_kwh: Doubles, is_unlearnt: Mask, parts_doubt_kwh: Doubles) -> dict[Obstacle, Mask]:
        """The days that don't count, by reason."""
        record, rows = self._record, self._rows
        parts_doubt_kwh = np.pad(parts_doubt_kwh, ((0, 0), (DRAWN_DAYS - JUDGED_DAYS, 0)))
        return {
            "bad data": self._has_bad_data,
            "excluded": self._by_day(record.site_meters.excluded(rows, record.first_hour, record.stop_hour)) > 0,
            "gaps": self._has_gaps,
            "weather": np.isnan(whole_day_kwh) & ~is_unlearnt,
            "parts": parts_doubt_kwh > _MOST_DOUBTFUL_SHARE * np.abs(whole_day_kwh),
        }

    def _extra_costs(self, expected_kwh: Floats) -> Doubles:
        record, judged, costs = self._record, self._judged, np.full_like(self._used_kwh, np.nan)
        extra = np.zeros(record.kwh.shape, np.float32)
        for _, tariff, rows in self._tariffs if judged.start < judged.stop else []:
            both_kwh = np.stack([record.kwh[rows, judged], expected_kwh[rows, judged]])
            used, expected = tariff.step_costs(record.site_meters.time, record.first_hour + judged.start, both_kwh)
            extra[rows, judged] = used - expected
            costs[rows] = self._sound_by_day(extra)[rows]
        return costs

    def _compare(
        self, verdict: str, length: int, used_kwh: Doubles, expected_kwh: Doubles, costs: Doubles
    ) -> Comparison:
        counted = np.flatnonzero(np.isfinite(expected_kwh) & (self._numbers >= self._days.today - length))
        numbers, extra_kwh = self._numbers[counted].tolist(), (used_kwh - expected_kwh)[counted]
        main_days = None
        if verdict != "normal":
            first, last = strongest_stretch(extra_kwh if verdict == "high" else -extra_kwh)
            if last + 1 - first <= _MAIN_DAYS_SHARE * len(counted):
                main_days = DaySpan(numbers[first], numbers[last])
        days = DaySpan(self._days.today - length, self._days.today - 1)
        used, expected, cost = (float(part[counted].sum()) for part in (used_kwh, expected_kwh, costs))
        return Comparison(verdict, days, len(counted), used, expected, cost, main_days)

    def _chief_obstacle(self, row: int, obstacles: dict[Obstacle, Mask], is_young: bool, counted_days: int) -> Obstacle:
        """Why a meter's four weeks have no verdict."""
        days_lost = {obstacle: int(days[row, -JUDGED_DAYS:].sum()) for obstacle, days in obstacles.items()}
        if not self._known_hours[row, -JUDGED_DAYS:].any() and not self._is_sound[row, self._judged.stop :].any():
            return "silent"
        if is_young:  # bad data may be why the fit had too few days
            return "bad data" if JUDGED_DAYS - days_lost["bad data"] < _LEAST_COUNTED_DAYS else "young"
        # With enough days and still no verdict, the meter strays too far by itself for one.
        return "erratic" if counted_days >= _LEAST_COUNTED_DAYS else max(days_lost, key=lambda one: days_lost[one])

    def _months(self) -> Doubles:
        """[the fields of Months, meters, LISTED_MONTHS]"""
        record, last = self._record, np.datetime64(int(self._day_of_column[-1]), "D").astype("datetime64[M]")
        first_days = (
            (last + np.arange(1 - LISTED_MONTHS, 2).astype("timedelta64[M]")).astype("datetime64[D]").astype(np.int64)
        )
        kwh, edges = np.where(self._is_sound, record.kwh, 0), self._day_of_column.searchsorted(first_days)
        estimated_kwh = kwh * (False if record.estimated is None else record.estimated)
        return np.array([_sums(table, edges) for table in (kwh - estimated_kwh, estimated_kwh, self._is_sound)])

    def _by_day(self, table: np.ndarray) -> Doubles:
        return _sums(table, self._midnights)

    def _sound_by_day(self, table: Floats) -> Doubles:
        return self._by_day(np.where(self._is_sound, table, 0))


def _sums(table: np.ndarray, edges: Ints) -> Doubles:
    """Of the columns between each two edges."""
    return np.column_stack([table[:, start:stop].sum(axis=1, dtype=float) for start, stop in pairwise(edges)])


def strongest_stretch(values: Doubles) -> tuple[int, int]:
    """The first and last place of the stretch whose sum stands out most from noise, which grows as its length's root.

    >>> strongest_stretch(np.array([1, -1, 0, 9, 11, 8, 10, 1]))
    (3, 6)
    """
    totals, (firsts, lasts) = np.append(0, values.cumsum()), np.triu_indices(len(values))
    best = np.argmax((totals[lasts + 1] - totals[firsts]) / np.sqrt(lasts + 1 - firsts))
    return int(firsts[best]), int(lasts[best])
