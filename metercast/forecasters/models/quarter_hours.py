"""Share each forecast hour out among its quarters.

A smooth curve through the hours gives a first split. A meter that has quarter or half hours of its own adds how those
differed from such a curve at that time on like days, and its last quarter tilts the first hour. Nothing is trained or
saved: it is all worked out from the last four weeks.
"""

from typing import NamedTuple

import numpy as np

from metercast.forecasters.series.arrays import Floats, Ints, Mask, known_mean, padded
from metercast.forecasters.series.history import DayFlag, History
from metercast.forecasters.series.site_time import DAY, WEEK
from metercast.forecasters.series.spec import MEAN, MEDIAN, P10, P90, VALUES

SPLIT_HOURS = 2 * DAY + 1  # how much of a forecast is split: two days, also from partway through the first hour
PAST_HOURS = 4 * WEEK

# How the hour before, the hour itself and the hour after move each quarter, on the parabola that keeps all three.
_CURVE = (np.array([[7, 1, -3, -5], [-2, 2, 2, -2], [-5, -3, 1, 7]]) / 128).astype(np.float32)
# How the first hour's quarters answer to a last quarter that was above expectation.
_TILT = np.array([0.2, 0.01, -0.09, -0.12], np.float32)
_HALF_LIFE_DAYS = 14
_SAME_WEEKDAY, _OTHER_DAY_TYPE = 2.0, 0.1  # the weights of such days, beside 1 for any other
_LEVEL_APART, _SLOPE_APART = 2.0, 4.0  # how fast likeness fades, for each standard deviation of the load
_UNLIKE_LOAD = 0.05
_WEIGHT_OF_NO_PATTERN = 0.05
_SCATTERS_TO_P90 = 1.0
_FEWEST_FINE_HOURS = 12
_PEAK_SOFTNESS, _PEAK_SCATTERS_TO_P90 = 0.45, 0.8


class Split(NamedTuple):
    """How some meters' next SPLIT_HOURS divide."""

    offsets: Floats  # [rows, hours, 4]: how far each quarter is expected to be from an even share. They add up to 0.
    scatter: Floats  # [rows, hours, 2]: the root mean square miss of that, for a half hour and for a quarter
    finest: Ints  # [rows]: the most steps an hour in which the meter has lately been measured: 1, 2 or 4

    @classmethod
    def even(cls, meters: int) -> "Split":
        offsets, scatter = (np.zeros((meters, SPLIT_HOURS, values), np.float32) for values in (4, 2))
        return cls(offsets, scatter, np.ones(meters, np.int64))

    def take(self, rows: Ints | slice) -> "Split":
        return Split(self.offsets[rows], self.scatter[rows], self.finest[rows])

    def put(self, rows: Ints, split: "Split") -> None:
        self.offsets[rows], self.scatter[rows], self.finest[rows] = split

    def in_steps(self, hourly: Floats, per_hour: int) -> Floats:
        """From [rows, hours, VALUES], [rows, steps, VALUES]. The medians add up to the hour's, and so do the means."""
        if per_hour == 1:
            return hourly
        hourly = hourly[:, :SPLIT_HOURS]
        rows, hours = hourly.shape[:2]
        offsets = self.offsets[:, :hours].reshape(rows, hours, per_hour, 4 // per_hour).sum(axis=3)
        scatter = _SCATTERS_TO_P90 * self.scatter[:, :hours, per_hour // 4, None]
        low, median, high, mean = (hourly[..., value, None] / per_hour for value in (P10, MEDIAN, P90, MEAN))
        may_export = (np.fmin(low, median) < 0).any(axis=1, keepdims=True)
        medians, means = (_shared_out(even, offsets, may_export) for even in (median, mean))
        lows, highs = medians - np.hypot(median - low, scatter), medians + np.hypot(high - median, scatter)
        # Without export, no step is negative, and none holds more than its hour.
        lows = np.where(may_export, lows, np.maximum(lows, 0))
        highs = np.where(may_export, highs, np.minimum(highs, np.maximum(per_hour * high, medians)))
        return np.stack([lows, medians, highs, means], axis=-1).reshape(rows, hours * per_hour, len(VALUES))

    def highest_kw(self, hourly: Floats, per_hour: int, counts: Mask | bool = True) -> tuple[Floats, Ints]:
        """Each hour's highest mean power over one step: its quantiles, [rows, hours, 3], and its likeliest step.

        Only the steps in `counts`, which is [hours, per_hour], are looked at. An hour with none is NaN.
        """
        hourly = hourly[:, :SPLIT_HOURS, :MEAN]
        rows, hours = hourly.shape[:2]
        offsets_kw = per_hour * self.offsets[:, :hours].reshape(rows, hours, per_hour, 4 // per_hour).sum(axis=3)
        offsets_kw = np.where(counts, offsets_kw, -np.inf)
        scatter_kw = per_hour * self.scatter[:, :hours, per_hour // 4, None]
        # The highest of several uncertain steps is above the highest of their forecasts, most of all where they tie.
        top_kw, softness_kw = offsets_kw.max(axis=2, keepdims=True), _PEAK_SOFTNESS * scatter_kw + 1e-9
        top_kw = np.where(np.isfinite(top_kw), top_kw, np.nan)
        top_kw += softness_kw * np.log(np.exp((offsets_kw - top_kw) / softness_kw).sum(axis=2, keepdims=True))
        median = hourly[..., [MEDIAN]]
        spread = np.hypot(hourly - median, _PEAK_SCATTERS_TO_P90 * scatter_kw) * np.arange(-1, 2)
        return (median + top_kw + spread).astype(np.float32), offsets_kw.argmax(axis=2)


def split_hours(history: History, rows: Ints, origin: int, hourly: Floats, quarters: Floats | None) -> Split:
    """`hourly` is the forecast from the column `origin`, and `quarters` those of the hours that end there.

    They are [rows, hours, 4], in the form of `Hours.quarters`. Those of an hour that the history hides aren't learnt.
    """
    split, past_kwh = Split.even(len(rows)), history.load_before(rows, origin, PAST_HOURS)
    medians = hourly[:, :SPLIT_HOURS, MEDIAN]
    curve = _curve(np.hstack([past_kwh[:, -2:], medians]))
    split.offsets[:, : medians.shape[1]] = np.nan_to_num(curve[:, 2:])
    if quarters is None or not len(fine := np.flatnonzero(np.isfinite(quarters[:, -PAST_HOURS:, 0]).any(axis=1))):
        return split

    quarters, past_kwh = quarters[fine, -PAST_HOURS:], past_kwh[fine]
    past_curve = _curve(past_kwh)
    past_curve[:, -1] = curve[fine, 1]
    misses = _misses(quarters, past_kwh[..., None] / 4 + past_curve)
    # A spike in the past must not set a pattern that is larger than the load.
    largest = np.nan_to_num(np.abs(hourly[fine, :SPLIT_HOURS])).max(axis=(1, 2))[:, None]
    misses *= np.minimum(1, largest / (np.abs(misses).max(axis=1) + 1e-20))[:, None]

    split.finest[fine] = 2 ** sum(np.isfinite(quarters[..., n]).sum(axis=1) >= _FEWEST_FINE_HOURS for n in (0, 1))
    places, weights = _like_hours(history, rows[fine], origin)
    weights *= _likeness_of_load(past_kwh, padded(medians[fine], SPLIT_HOURS), places)
    pattern, split.scatter[fine] = _pattern(misses, places, weights)
    split.offsets[fine] += pattern
    split.offsets[fine, 0] += _TILT * np.nan_to_num(misses[:, 3, -1] - pattern[:, DAY - 1, 3])[:, None]
    return split


def _curve(kwh: Floats) -> Floats:
    """[rows, hours, 4] of offsets from an even share. Beside an unknown hour, the load is taken to stay level."""
    edged = np.pad(kwh, ((0, 0), (1, 1)), "edge")
    before, after = (np.where(np.isnan(beside), kwh, beside) for beside in (edged[:, :-2], edged[:, 2:]))
    return np.stack([before, kwh, after], axis=1).mT @ _CURVE


def _misses(quarters: Floats, expected: np.ndarray) -> Floats:
    """[rows, 4, hours]. A half hour's is shared between its quarters."""
    quarters, expected = (np.ascontiguousarray(part.swapaxes(1, 2)) for part in (quarters, expected))
    of_halves = (quarters[:, ::2] - expected[:, ::2] - expected[:, 1::2]).repeat(2, axis=1) / 2
    misses = np.where(np.isnan(quarters[:, 1:2]), of_halves, quarters - expected)
    return misses - misses.mean(axis=1, keepdims=True)


def _like_hours(history: History, rows: Ints, origin: int) -> tuple[Ints, Floats]:
    """Where each coming hour's time of day is in the past, [hours, days], with weights [rows, hours, days]."""
    leads = np.arange(SPLIT_HOURS)
    coming = np.minimum(origin + leads, len(history.wall_hour) - 1)[:, None]
    days_back = 1 + leads[:, None] // DAY + np.arange(PAST_HOURS // DAY)
    columns = history.columns_at(history.wall_hour[coming] - DAY * days_back)
    is_off = [history.day_flags[:, some] & DayFlag.OFF for some in (coming, columns)]
    weights = np.where(is_off[0] == is_off[1], 1, _OTHER_DAY_TYPE) * np.where(days_back % 7, 1, _SAME_WEEKDAY)
    weights *= 0.5 ** ((origin - columns) / (_HALF_LIFE_DAYS * DAY))
    weights *= (columns >= max(origin - PAST_HOURS, 0)) & (columns < origin)
    return (columns - origin + PAST_HOURS).clip(0, PAST_HOURS - 1), weights.astype(np.float32)[history.calendar[rows]]


def _likeness_of_load(past_kwh: Floats, coming_kwh: Floats, places: Ints) -> Floats:
    """[rows, hours, days]: near 1 where that past hour was as high as the coming one, and rose or fell as fast."""
    kwh = np.hstack([past_kwh, coming_kwh])
    deviation = np.sqrt(known_mean((past_kwh - known_mean(past_kwh)[:, None]) ** 2))[:, None, None] + 1e-20

    def distance(values: Floats) -> Floats:
        difference = values[:, PAST_HOURS:, None] - values[:, places]
        return np.nan_to_num(np.abs(difference))

    apart = _LEVEL_APART * distance(kwh) + _SLOPE_APART * distance(np.gradient(kwh, axis=1))
    return np.asarray(_UNLIKE_LOAD + np.exp(-apart / np.nan_to_num(deviation, nan=np.inf)), np.float32)


def _pattern(misses: Floats, places: Ints, weights: Floats) -> tuple[Floats, Floats]:
    """The weighted mean of the misses, shrunk where it may be chance, and the scatter that is left about it."""
    weights = weights * np.isfinite(misses[:, 0])[:, places]
    weights /= weights.sum(axis=2, keepdims=True) + _WEIGHT_OF_NO_PATTERN
    misses = np.where(np.isnan(misses), np.float32(0), misses)

    def weighted_mean(values: np.ndarray) -> Floats:
        return np.einsum("rhd,rhd->rh", values[:, places], weights)

    mean = np.stack([weighted_mean(misses[:, quarter]) for quarter in range(4)], axis=-1)
    square, mean_squared = weighted_mean((misses**2).mean(axis=1)), (mean**2).mean(axis=2)
    by_chance = (square - mean_squared) * (weights**2).sum(axis=2)
    pattern = mean * (1 - by_chance / (mean_squared + 1e-20)).clip(0, 1)[..., None]
    of_halves = weighted_mean((misses[:, 0] + misses[:, 1]) ** 2) - (pattern[..., 0] + pattern[..., 1]) ** 2
    variances = np.stack([of_halves, square - (pattern**2).mean(axis=2)], axis=-1)
    return pattern, np.sqrt(np.maximum(variances, 0))


def _shared_out(even: np.ndarray, offsets: Floats, may_export: Mask | np.bool_) -> Floats:
    """Where a step would be negative on a meter that doesn't export, its hour's offsets all shrink until it isn't."""
    room = np.minimum(even / (np.abs(offsets.min(axis=2, keepdims=True)) + 1e-20), 1)
    return np.where(may_export, even + offsets, np.maximum(even + room * offsets, 0))
