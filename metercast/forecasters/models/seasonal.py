"""The same local hour in recent weeks: the baseline, and the last resort."""

import numpy as np

from metercast.forecasters.models.base import NewHours
from metercast.forecasters.series.arrays import Floats, Ints, in_groups, known_mean
from metercast.forecasters.series.history import HISTORY_HOURS, History
from metercast.forecasters.series.moves import Moves
from metercast.forecasters.series.site_time import DAY, WEEK
from metercast.forecasters.series.spec import ForecastSpec

_P90_IN_MEAN_ERRORS = 1.6  # as for normal errors
_METERS_AT_A_TIME = 100


class Seasonal:
    def __init__(self, meters: int, spec: ForecastSpec) -> None:
        self._leads = np.arange(spec.horizon_hours)

    def learn(self, history: History, hours: NewHours) -> None:
        """It has no state: the history is all it needs."""

    def take_over(self, earlier: "Seasonal", moves: Moves) -> None:
        pass

    def forecast(self, history: History, rows: Ints, origin: int) -> Floats:
        median = best_guess_kwh(history, rows, origin + self._leads, origin)
        days = history.load_before(rows, origin, 8 * DAY)
        spread = _P90_IN_MEAN_ERRORS * known_mean(np.abs(days[:, DAY:] - days[:, :-DAY]))[:, None]
        spread = np.where(np.isnan(spread), 0.5 * np.abs(median), spread)
        return np.stack([median - spread, median, median + spread, median], axis=-1)


def usual_kwh(history: History, rows: Ints, columns: Ints) -> Floats:
    """The median of the same local hour in the three weeks before each column, [rows, columns]."""
    earlier = history.columns_at(history.wall_hour[columns] - WEEK * np.arange(1, 4)[:, None])
    earlier[earlier >= columns[0]] = -1  # as for the end of a week that loses an hour
    one, two, three = (history.load_in(rows, week) for week in earlier)
    lower, higher = np.minimum(one, two), np.maximum(one, two)
    median = np.maximum(lower, np.minimum(higher, three))
    return np.where(np.isnan(median), np.where(np.isnan(one), np.where(np.isnan(two), three, two), one), median)


def best_guess_kwh(history: History, rows: Ints, columns: Ints, origin: int) -> Floats:
    """The usual load. Failing that, the latest at that hour of the week, or of the day, or the mean of the rest."""
    kwh = usual_kwh(history, rows, columns)
    for period, longest_hours in ((WEEK, HISTORY_HOURS), (DAY, 2 * WEEK), (DAY, HISTORY_HOURS)):
        for some in in_groups(np.flatnonzero(np.isnan(kwh).any(axis=1)), _METERS_AT_A_TIME):
            earlier = history.columns_at(history.wall_hour[columns, None] - np.arange(period, longest_hours, period))
            past = history.load_at(rows[some, None, None], np.where(earlier < origin, earlier, -1))
            latest = np.take_along_axis(past, np.isfinite(past).argmax(axis=2)[..., None], axis=2)[..., 0]
            so_far = kwh[some]
            kwh[some] = np.where(np.isnan(so_far), latest, so_far)
    return np.where(np.isnan(kwh), known_mean(kwh)[:, None], kwh)
