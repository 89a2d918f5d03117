"""Irradiance is kept as each hour's mean, since it changes too fast for one sample to stand for an hour."""

import numpy as np

from metercast.agent.readings.spans import larger_neighbour
from metercast.forecasters.series.arrays import Doubles
from metercast.forecasters.series.site_time import HOUR_S, SiteTime

PLAUSIBLE_W_M2 = (-50.0, 1800.0)  # a pyranometer reads a little below zero at night
_LEAST_COVERED = 0.75
_LONGEST_STEP_S = 6 * HOUR_S
_LONGEST_SILENCE_S = 1.5 * HOUR_S
_DARK_W_M2 = 25
_LONGEST_NIGHT_S = 20 * HOUR_S
_RESOLUTION_S = 10


def means_of_steps(times_s: Doubles, w_m2: Doubles, site_time: SiteTime, *, stamps_end: bool) -> dict[int, float]:
    """By hour, from values that are each the mean of the step that their stamp starts, or ends. The times rise."""
    gaps_s = np.diff(times_s)
    # A missing row is a hole, and not a longer step.
    beside_s = larger_neighbour(gaps_s)
    steps_s = np.minimum(gaps_s, np.where(beside_s > 0, beside_s, gaps_s))
    steps_s = np.where(steps_s <= _LONGEST_STEP_S, steps_s, HOUR_S) if len(gaps_s) else np.array([HOUR_S], float)
    if stamps_end:
        return _hourly(times_s - np.append(steps_s[0], steps_s)[: len(times_s)], times_s, w_m2, site_time)
    return _hourly(times_s, times_s + np.append(steps_s, steps_s[-1])[: len(times_s)], w_m2, site_time)


class Pyranometer:
    """Averages a sensor's samples. It remembers only those that the hour in progress needs."""

    def __init__(self, site_time: SiteTime) -> None:
        self._time = site_time
        self._samples: dict[float, float] = {}

    def means(self, samples: dict[float, float]) -> dict[int, float]:
        """By hour, of the hours that these samples add to."""
        new = {
            float(time_s // _RESOLUTION_S * _RESOLUTION_S): value
            for time_s, value in samples.items()
            if PLAUSIBLE_W_M2[0] < value < PLAUSIBLE_W_M2[1]
        }
        if not new:
            return {}
        times_s, w_m2 = np.array(sorted((self._samples | new).items())).T
        gaps_s = np.diff(times_s)
        # A sensor that reports on change says nothing from dusk to dawn.
        is_night = (np.maximum(w_m2[:-1], w_m2[1:]) <= _DARK_W_M2) & (gaps_s <= _LONGEST_NIGHT_S)
        between = np.where(gaps_s <= _LONGEST_SILENCE_S, (w_m2[:-1] + w_m2[1:]) / 2, np.where(is_night, 0.0, np.nan))
        first, last = (
            self._time.hour_of(times_s.take(np.searchsorted(times_s, time_s) + shift, mode="clip"))
            for time_s, shift in ((min(new), -1), (max(new), 1))
        )
        kept = np.abs(times_s - max(new)) <= HOUR_S + _LONGEST_SILENCE_S
        self._samples = dict(zip(times_s[kept].tolist(), w_m2[kept].tolist(), strict=True))
        means = _hourly(times_s[:-1], times_s[1:], between, self._time)
        return {hour: mean for hour, mean in means.items() if first <= hour <= last}


def _hourly(start_s: Doubles, end_s: Doubles, w_m2: Doubles, site_time: SiteTime) -> dict[int, float]:
    good = (w_m2 > PLAUSIBLE_W_M2[0]) & (w_m2 < PLAUSIBLE_W_M2[1])
    start_s, end_s, w_m2 = start_s[good], end_s[good], np.maximum(w_m2[good], 0)
    if not good.any():
        return {}
    first, last = site_time.hour_of(start_s[0]), site_time.hour_of(end_s[-1])
    edges_s = site_time.start_s(first) + HOUR_S * np.arange(last - first + 2.0)

    def each_hour(amounts: Doubles) -> Doubles:
        so_far = np.cumsum(amounts)
        times_s, totals = (np.column_stack(pair).ravel() for pair in ((start_s, end_s), (so_far - amounts, so_far)))
        return np.diff(np.interp(edges_s, times_s, totals))

    covered_s, j_m2 = each_hour(end_s - start_s), each_hour(w_m2 * (end_s - start_s))
    known = np.flatnonzero(covered_s >= _LEAST_COVERED * HOUR_S)
    means = np.maximum(j_m2[known] / covered_s[known], 0).round(2)
    return dict(zip((first + known).tolist(), means.tolist(), strict=True))
