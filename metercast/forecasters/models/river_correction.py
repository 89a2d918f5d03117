"""river's Holt-Winters, learning every hour what the network keeps getting wrong for each meter.

It follows the level and the daily shape of the day-ahead misses. They are measured against the forecast's own interval,
so an hour that the network knew to be uncertain teaches little, and a median that rests at zero is left there.
"""

import pickle
from math import isnan

import numpy as np
from river.time_series import HoltWinters

from metercast.forecasters.models.base import without_interval
from metercast.forecasters.series.arrays import Floats, Ints, Mask
from metercast.forecasters.series.site_time import DAY
from metercast.forecasters.series.spec import MEDIAN, P10, P90

_LEVEL_RATE = 0.01
_LEVEL_RATE_IN_DRIFT = 0.02
_DAILY_SHAPE_RATE = 0.1
_NO_TREND = 1e-300  # river's seasonal term needs a trend to exist
_LARGEST_MISS = 4.0  # in spreads


class RiverCorrection:
    """river's pickles don't outlive its version, so each model's level and shape are read out to be saved."""

    def __init__(self, meters: int) -> None:
        self._level, self._shape = np.zeros(meters), np.zeros((meters, DAY))  # the shape is by the hour's number
        self.state: dict[str, np.ndarray] = {"river_level": self._level, "river_shape": self._shape}
        self._models: dict[int, tuple[int, HoltWinters]] = {}  # each with the hour that it is to learn next
        blank = HoltWinters(alpha=_LEVEL_RATE, beta=_NO_TREND, gamma=_DAILY_SHAPE_RATE, seasonality=DAY)
        for _ in range(DAY):
            blank.learn_one(0.0)
        self._blank = pickle.dumps(blank)  # in memory only: far faster than priming or deep-copying each

    def learn(self, rows: Ints, hours: Ints, missed_kwh: Floats, forecast: Floats, drifting: Mask) -> None:
        """From [rows, consecutive hours]. The misses are measured against the intervals of `forecast`."""
        spread_kwh = _spread_kwh(forecast)
        misses = (missed_kwh / np.where(spread_kwh > 0, spread_kwh, np.nan)).clip(-_LARGEST_MISS, _LARGEST_MISS)
        rates, due = np.where(drifting, _LEVEL_RATE_IN_DRIFT, _LEVEL_RATE), np.isfinite(misses).any(axis=1)
        first, stop = int(hours[0]), int(hours[-1]) + 1
        hours_of_day = np.arange(stop, stop + DAY) % DAY
        for row, its_misses, its_rates in zip(*(part[due].tolist() for part in (rows, misses, rates)), strict=True):
            model = self._model_at(row, first)
            for miss, rate in zip(its_misses, its_rates, strict=True):
                model.level.alpha = rate
                # One NaN would spoil the model for good, and skipping would slip its daily shape.
                model.learn_one(model.forecast(1)[0] if isnan(miss) else miss)
            self._models[row] = stop, model
            self._level[row], self._shape[row, hours_of_day] = model.level[-1], list(model.season or ())[-DAY:]

    def corrected(self, rows: Ints, origin: int, forecast: Floats) -> Floats:
        """[rows, leads, VALUES] from the hour `origin`, moved by the misses that are expected of it."""
        misses = self._level[rows, None] + self._shape[rows][:, (origin + np.arange(forecast.shape[1])) % DAY]
        return without_interval(forecast[..., MEDIAN] + misses.astype(np.float32) * _spread_kwh(forecast))

    def _model_at(self, row: int, hour: int) -> HoltWinters:
        next_hour, model = self._models.get(row, (None, None))
        if model and next_hour == hour:
            return model
        rebuilt: HoltWinters = pickle.loads(self._blank)
        assert rebuilt.season
        rebuilt.level.append(float(self._level[row]))
        rebuilt.season.extend(np.roll(self._shape[row], -hour).tolist())
        return rebuilt


def _spread_kwh(forecast: Floats) -> Floats:
    """From the median to the nearer end of the interval."""
    low, median, high = forecast[..., P10], forecast[..., MEDIAN], forecast[..., P90]
    return np.minimum(median - low, high - median)
