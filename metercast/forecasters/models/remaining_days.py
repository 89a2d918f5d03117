"""Carry a week's forecast on for up to a month.

Each meter's days of the last year are regressed on their day type and temperature. Later days get that fit at the
season's normal temperature, moved to the meter's present level, plus some of what was special about them a year ago.
"""

from typing import NamedTuple

import numpy as np

from metercast.forecasters.series.arrays import Doubles, Flags, Floats, Ints, known_mean
from metercast.forecasters.series.day_types import day_flags
from metercast.forecasters.series.history import HISTORY_HOURS, DayFlag, History
from metercast.forecasters.series.site_meters import SiteMeters
from metercast.forecasters.series.site_time import DAY, WEEK

_PAST_DAYS = HISTORY_HOURS // DAY - 1
_DAYS = 33  # from today on, which is past the end of any billing period
_FORECAST_DAYS = 7  # today, which may have begun, and the six whole days of the week's forecast
_YEAR_DAYS = 364  # whole weeks, so that weekdays match
_NORMAL_WITHIN_DAYS = 14
_HEATS_BELOW_C, _COOLS_ABOVE_C = 14, 16
_RIDGE = np.diag([1e-6, 0.03, 1, 1, 1, 0.3, 3, 3])
_LEVEL_HALF_LIFE_DAYS = 6
_FORECASTS_SHARE_OF_LEVEL = 0.6
_LAST_YEARS_SHARE = 0.8
_UNLIKE_LAST_YEAR = 0.1  # a level this far from last year's, as a share of it, halves the trust in last year
_USUAL_WANDER = 0.05  # of a week's level in two weeks, as a share; it stands in until a meter has shown its own
_WEEKS_OF_USUAL_WANDER = 4


class Onward(NamedTuple):
    kwh: Floats  # [rows, hours] of expected use from the origin; the first week is the forecast's
    wander_kwh: Floats  # [rows]: how far the mean hour of a week typically is from that of two weeks before


class RemainingDays:
    """For one site at one origin."""

    def __init__(self, site_meters: SiteMeters, history: History, origin: int) -> None:
        column, coming = origin - history.first_hour, site_meters.time.wall_hours(origin, origin + (_DAYS + 1) * DAY)
        days = coming[0] // DAY + np.arange(-_PAST_DAYS, _DAYS + 1)
        starts = np.maximum.accumulate(np.append(history.wall_hour[:column], coming)).searchsorted(DAY * days)
        self._history = history
        self._past_edges, self._edges = starts[: _PAST_DAYS + 1], starts[_PAST_DAYS:] - column
        degrees = _temperatures(history, starts[: _PAST_DAYS + _FORECAST_DAYS + 1])
        self._inputs = [_inputs(days[:-1], day_flags(one, DAY * days[:-1]), degrees) for one in site_meters.calendars]

    def forecast(self, rows: Ints, week_kwh: Floats) -> Onward:
        """`week_kwh` is [rows, 168] of expected use. Each later day takes its shape from the same day of that week."""
        edges, past_edges = self._edges, self._past_edges
        repeated = week_kwh[:, np.arange(edges[0], edges[-1]) % WEEK]
        starts, lengths = edges[:-1] - edges[0], np.diff(edges)
        repeated_days = np.add.reduceat(repeated, starts, axis=1)
        past_days = np.add.reduceat(self._history.kwh[rows, : past_edges[-1]], past_edges[:-1], axis=1)
        known_days = np.hstack([past_days, repeated_days[:, :_FORECAST_DAYS]]).astype(float)
        known_days[:, _PAST_DAYS] = np.nan

        totals, wander = np.empty(repeated_days.shape), np.empty(len(rows))
        for calendar in np.unique(self._history.calendar[rows]):
            its = self._history.calendar[rows] == calendar
            totals[its], wander[its] = _later_days(known_days[its], self._inputs[calendar])
        totals = np.where((repeated < 0).any(axis=1, keepdims=True), totals, np.maximum(totals, 0))

        size = np.abs(repeated) + 1e-9
        change = (totals - repeated_days) / np.add.reduceat(size, starts, axis=1)
        kwh = (repeated + size * change.repeat(lengths, axis=1))[:, -edges[0] :]
        kwh[:, :WEEK] = week_kwh
        return Onward(kwh.astype(np.float32), (wander / DAY).astype(np.float32))


def _temperatures(history: History, edges: Ints) -> Doubles:
    """Each day's mean: as measured or forecast, or else last year's around that date, or else the latest weeks'."""
    hourly = history.weather[0, : edges[-1]]
    hours = np.add.reduceat(np.isfinite(hourly), edges[:-1], dtype=float)
    known = np.add.reduceat(np.nan_to_num(hourly), edges[:-1]) / np.where(hours >= 0.75 * DAY, hours, np.nan)
    degrees = np.append(known, np.full(_DAYS - _FORECAST_DAYS, np.nan))
    if not len(days_known := np.flatnonzero(np.isfinite(degrees))):
        return np.full(len(degrees), _HEATS_BELOW_C, float)
    latest = known[days_known[-_NORMAL_WITHIN_DAYS:]]
    for day in range(max(int(days_known[-1]) + 1, _PAST_DAYS), len(degrees)):
        year_ago = known[max(day - _YEAR_DAYS - _NORMAL_WITHIN_DAYS, 0) : day - _YEAR_DAYS + _NORMAL_WITHIN_DAYS + 1]
        has_normal = np.isfinite(year_ago).sum() >= _NORMAL_WITHIN_DAYS
        degrees[day] = np.nanmean(year_ago if has_normal else latest)
    days_known = np.flatnonzero(np.isfinite(degrees))
    return np.interp(np.arange(len(degrees)), days_known, degrees[days_known])


def _inputs(days: Ints, flags: Flags, degrees: Doubles) -> Doubles:
    """[days, inputs]. The temperature's two are rounded hinges, in units of 5 °C."""
    is_saturday = (days + 3) % 7 == 5
    hinges = (0.4 * np.logaddexp(0, beyond / 2) for beyond in (_HEATS_BELOW_C - degrees, degrees - _COOLS_ABOVE_C))
    return np.column_stack([np.ones(len(days)), *(flags & flag > 0 for flag in DayFlag), is_saturday, *hinges])


def _later_days(kwh: Doubles, inputs: Doubles) -> tuple[Doubles, Doubles]:
    """From [rows, past and forecast days]: the totals from today on, and the wander of a week's mean day."""
    known, seen = np.isfinite(kwh), inputs[: kwh.shape[1]]
    # One absurd reading must not bend the fit, so no day counts for more than thrice the eighth largest.
    sizes = np.sort(np.where(known, np.abs(kwh), 0))
    largest = 3 * np.maximum(sizes[:, -8:-7], np.abs(kwh[:, _PAST_DAYS + 1 :]).max(axis=1, keepdims=True))
    kwh = np.nan_to_num(kwh).clip(-largest, largest)
    products = (known @ (seen[:, :, None] * seen[:, None]).reshape(len(seen), -1)).reshape(len(kwh), *_RIDGE.shape)
    fitted = np.linalg.solve(products + _RIDGE, (kwh @ seen)[..., None])[..., 0] @ inputs.T
    misses = np.where(known, kwh - fitted[:, : len(seen)], np.nan)
    size = (np.abs(kwh).sum(axis=1) / known.sum(axis=1))[:, None] + 1e-9

    week_size = np.abs(kwh[:, _PAST_DAYS + 1 :]).mean(axis=1, keepdims=True)

    def level(values: Doubles) -> Doubles:
        ahead = values[:, _PAST_DAYS + 1 : len(seen)].mean(axis=1, keepdims=True)
        recent = _latest_mean(values[:, :_PAST_DAYS])
        return ahead + (1 - _FORECASTS_SHARE_OF_LEVEL) * np.nan_to_num(recent - ahead).clip(-week_size, week_size)

    fitted_level, missed_level = level(fitted), level(misses)
    missed_then = _latest_mean(misses[:, : _PAST_DAYS - _YEAR_DAYS + _FORECAST_DAYS // 2])
    special = np.nan_to_num(misses[:, _PAST_DAYS - _YEAR_DAYS :][:, :_DAYS] - missed_then).clip(-size / 2, size / 2)
    trust = _LAST_YEARS_SHARE / (1 + np.abs(np.nan_to_num(missed_level - missed_then)) / (_UNLIKE_LAST_YEAR * size))
    # A meter that now uses half as much also varies half as much, and one that has stopped stays stopped.
    scale = (np.abs(fitted_level + missed_level) / (np.abs(fitted_level) + 1e-9)).clip(0, 1.5)
    totals = fitted_level + missed_level + scale * (fitted[:, _PAST_DAYS:] - fitted_level + trust * special)

    weeks = known_mean(misses[:, _PAST_DAYS % 7 : _PAST_DAYS].reshape(len(kwh), -1, 7).astype(np.float32))
    moves = np.abs(weeks[:, 2:] - weeks[:, :-2]).clip(0, size) / size
    wander = (np.nansum(moves, axis=1) + _WEEKS_OF_USUAL_WANDER * _USUAL_WANDER) / (
        np.isfinite(moves).sum(axis=1) + _WEEKS_OF_USUAL_WANDER
    )
    return totals, wander * np.sqrt(size[:, 0] * np.abs(totals).mean(axis=1))


def _latest_mean(days: Doubles) -> Doubles:
    """[rows, 1], in which the last days count most. NaN if none of the last four weeks is known."""
    days = days[:, -28:]
    weights = 0.5 ** (np.arange(days.shape[1])[::-1] / _LEVEL_HALF_LIFE_DAYS)
    total = np.isfinite(days) @ weights
    return (np.nan_to_num(days) @ weights / np.where(total > 0, total, np.nan))[:, None]
