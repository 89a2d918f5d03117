"""Forecasts that await their outcome."""

import numpy as np

from metercast.forecasters.base import QUANTILES
from metercast.forecasters.history import LEADS, Floats, Ints

LATE_HOURS = 48  # how long an hour's readings are waited for
KEPT_HOURS = LATE_HOURS + LEADS + 1
LEARNING_EVERY_HOURS = 5  # shares no factor with 24 or 168, so every hour of the week gets its turn


def is_learning_origin(origin: int) -> bool:
    """Only these origins change later forecasts, so a backtest may skip all the others."""
    return origin % LEARNING_EVERY_HOURS == 0


class Ledger:
    """Rings indexed by origin hour. What was never forecast reads as NaN."""

    def __init__(self, meters: int, models: int) -> None:
        learning_slots = KEPT_HOURS // LEARNING_EVERY_HOURS + 1
        self._origins = np.full(KEPT_HOURS, -1)
        self._published = np.full((KEPT_HOURS, meters, LEADS, len(QUANTILES)), np.nan, np.float32)
        self._medians = np.full((learning_slots, meters, LEADS, models), np.nan, np.float32)

    def record(self, origin: int, rows: Ints, published: Floats, medians: Floats | None) -> None:
        slot = origin % KEPT_HOURS
        self._origins[slot] = origin
        self._published[slot] = np.nan
        self._published[slot, rows] = published
        if medians is not None and is_learning_origin(origin):
            self._medians[self._learning_slot(origin)] = np.nan
            self._medians[self._learning_slot(origin), rows] = medians

    def has_forecast_of(self, hour: int) -> bool:
        return bool(((self._origins <= hour) & (self._origins > hour - LEADS)).any())

    def forecasts_of(self, hour: int, rows: Ints) -> Floats:
        """What was published for this hour at each lead, [rows, 24, 3]."""
        leads = np.arange(LEADS)
        slots = (hour - leads) % KEPT_HOURS
        forecasts = self._published[slots, rows[:, None], leads]
        forecasts[:, self._origins[slots] != hour - leads] = np.nan
        return forecasts

    def learning_forecast(self, origin: int, rows: Ints) -> tuple[Floats, Floats] | None:
        """What was published at a learning origin, and each model's median."""
        if not is_learning_origin(origin) or self._origins[origin % KEPT_HOURS] != origin:
            return None
        return self._published[origin % KEPT_HOURS, rows], self._medians[self._learning_slot(origin), rows]

    def _learning_slot(self, origin: int) -> int:
        return origin // LEARNING_EVERY_HOURS % len(self._medians)
