"""The hourly engine of one site. The service, the demo and backtests all call the same `tick`."""

from typing import NamedTuple

import numpy as np

from metercast.agent.core.roster import Roster
from metercast.agent.core.window import Window
from metercast.forecasters.base import MEDIAN, Forecaster
from metercast.forecasters.daily.ensemble import DailyEnsemble, DailyForecasts
from metercast.forecasters.drift import Drift
from metercast.forecasters.ensemble import Ensemble, Forecasts
from metercast.forecasters.history import DAY, LEADS, WEEK, Ints
from metercast.forecasters.ledger import is_learning_origin

FORECAST_FOR_HOURS = 14 * DAY  # after a meter's last known hour
_STALE_HOURS = 2
_PARTS_NAMED = 20


class Tick(NamedTuple):
    forecasts: Forecasts | None
    drifts: list[Drift]


def rows_due(window: Window, wanted: Ints | None) -> Ints:
    """The meters to forecast at its origin. With `wanted`, others only where later forecasts depend on them."""
    rows = window.roster.own_rows
    rows = rows[window.last_known[rows] >= window.origin - FORECAST_FOR_HOURS]
    return rows if wanted is None or is_learning_origin(window.origin) else np.intersect1d(rows, wanted)


class Engine:
    def __init__(
        self, roster: Roster, networks: dict[str, Forecaster], origin: int, *, track_record: bool = True
    ) -> None:
        self.roster = roster
        self.window = Window(roster, origin)
        self.ensemble = Ensemble(len(roster.ids), networks, roster.own_rows, track_record=track_record)
        self.daily = DailyEnsemble(len(roster.ids))
        self.state = self.ensemble.state | self.daily.state  # what outlives a restart
        self._drifts: list[Drift] = []

    def catch_up(self) -> None:
        """The drifts that it finds are given by the next tick."""
        self.window.close()
        self._drifts += self.ensemble.catch_up(self.window.history, self.window.origin, self.window.estimated_from)

    def tick(self, wanted: Ints | None = None) -> Tick:
        """Learn what is new in the window, and forecast from its origin. Repeating it changes nothing."""
        window, ensemble = self.window, self.ensemble
        self.catch_up()
        drifts, self._drifts = self._drifts, []
        if not len(rows := rows_due(window, wanted)):
            return Tick(None, drifts)
        forecasts = ensemble.forecast(window.history, rows, window.origin, window.has_been_negative[rows])
        forecasts = forecasts.where(np.isfinite(forecasts.blend.sum(axis=(1, 2))))
        if wanted is None or is_learning_origin(window.origin):
            ensemble.remember(forecasts)
        return Tick(forecasts if len(forecasts.rows) else None, drifts)

    def daily_totals(self, forecasts: Forecasts) -> DailyForecasts:
        """From this tick's forecasts. No hourly forecast depends on it."""
        window, rows = self.window, forecasts.rows
        return self.daily.forecast(window.history, rows, window.column, forecasts.blend, window.has_been_negative[rows])

    def degraded(self, forecasts: Forecasts) -> list[list[str]]:
        """For each forecast, why it may be worse than usual."""
        window, rows = self.window, forecasts.rows
        known = np.isfinite(window.history.load_before(rows, window.column, 4 * WEEK))
        temperatures = np.isfinite(window.history.weather[0, window.column : window.column + LEADS]).sum()
        reasons = {
            "stale_readings": ~known[:, -_STALE_HOURS:].any(axis=1),
            "no_weather": np.full(len(rows), temperatures < 0.75 * LEADS),
            "short_history": known.sum(axis=1) < WEEK,
            "no_network": np.isnan(forecasts.models[0, :, 0, MEDIAN]),
        }
        flags = np.column_stack(list(reasons.values())).tolist()
        degraded = [[reason for reason, holds in zip(reasons, row, strict=True) if holds] for row in flags]
        for index, row in enumerate(rows.tolist()):
            parts = window.estimated_parts.get(row, rows[:0])[:_PARTS_NAMED]
            degraded[index] += [f"estimated_part:{self.roster.ids[part]}" for part in parts]
        return degraded
