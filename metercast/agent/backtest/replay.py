"""Replay a site's past through the live engine, revealing one hour at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from metercast.agent.core.engine import Engine
from metercast.agent.core.roster import SiteRecord, days_of_site
from metercast.agent.core.schedule import TrainingSchedule
from metercast.forecasters.daily.ensemble import DailyForecasts
from metercast.forecasters.daily.fit import FITTED_DAYS, fit_daily
from metercast.forecasters.ensemble import Forecasts
from metercast.forecasters.history import AHEAD_HOURS, DAY, LEADS, WEATHER, WEEK, Floats, Ints
from metercast.forecasters.network.base import Network, choose_device
from metercast.forecasters.network.finetuning import TooLittleHistory, fine_tune
from metercast.forecasters.network.forecaster import NetworkForecaster

Outlook = Callable[[int], Floats]  # the weather that is known at an origin, from it on

_NO_WEATHER = np.full((len(WEATHER), LEADS), np.nan, np.float32)
_NOBODY = np.empty(0, np.int64)


@dataclass
class Backtest:
    record: SiteRecord
    shipped: dict[str, Network]
    outlook: Outlook
    schedule: TrainingSchedule | None = None
    training_steps: int = 0
    device: str = "cpu"
    late_hours: int = 0  # how far the readings lag

    def run(
        self, start: int, stop: int, wanted: Callable[[int], Ints | None]
    ) -> Iterator[tuple[Engine, Forecasts | None]]:
        """Start as a service would at `start`, with the history before it, and yield each origin's wanted forecasts."""
        record, time, device = self.record, self.record.roster.time, choose_device(self.device)
        serving = dict(self.shipped)
        engine = Engine(record.roster, {name: NetworkForecaster(one, device) for name, one in serving.items()}, start)
        window, trained_s = engine.window, float(time.start_s(start))
        load_from = weather_from = max(record.first_hour, window.history.first_hour)
        for origin in range(start, stop):
            window.advance(origin)
            load_to = max(origin - self.late_hours, load_from)
            window.write(0, load_from, record.kwh[:, load_from - record.first_hour : load_to - record.first_hour])
            window.write_weather(
                weather_from, record.weather[:, weather_from - record.first_hour : origin - record.first_hour]
            )
            window.write_weather(origin, self.outlook(origin))
            load_from, weather_from = load_to, origin

            rows = wanted(origin)
            forecasts, drifts = engine.tick(_NOBODY if rows is None else rows)
            chosen = forecasts.where(np.isin(forecasts.rows, rows)) if forecasts and rows is not None else None
            yield engine, chosen if chosen and len(chosen.rows) else None

            drifting_share = float(engine.ensemble.drift.drifting.mean()) if drifts else 0.0
            if self.schedule and self.schedule.is_due(trained_s, time.start_s(origin), drifting_share):
                trained_s = time.start_s(origin)
                for name, shipped in self.shipped.items():
                    serving[name] = self._retrained(shipped, serving[name], load_to, device)
                    engine.ensemble.models[name] = NetworkForecaster(serving[name], device)

    def run_daily(self, start: int, stop: int) -> Iterator[tuple[Forecasts, DailyForecasts] | None]:
        """For each origin: at a local midnight its forecasts, and otherwise None. The daily models refit weekly."""
        roster, fitted = self.record.roster, None
        days = roster.time.wall_hours(start - 1, stop) // DAY
        midnights = dict.fromkeys((start + np.flatnonzero(np.diff(days) > 0)).tolist(), roster.own_rows)
        for engine, forecasts in self.run(start, stop, midnights.get):
            origin = engine.window.origin
            if not forecasts:
                yield None
                continue
            if fitted is None or origin - fitted >= WEEK - 1:
                past = self.record.days_before(origin, FITTED_DAYS)
                engine.daily.fit, fitted = fit_daily(days_of_site(roster, [past])), origin
            yield forecasts, engine.daily_totals(forecasts)

    def _retrained(self, shipped: Network, serving: Network, now: int, device: str) -> Network:
        history = self.record.history_before(now)
        try:
            candidate = fine_tune(shipped, serving, history, history.kwh.shape[1], self.training_steps, device)
        except TooLittleHistory:
            return serving
        return candidate.network if candidate.wins else serving


# Outlooks are partials rather than closures, so that they can be sent to another process.
def measured_outlook(record: SiteRecord) -> Outlook:
    return partial(_measured, record)


def kept_outlook(by_origin: dict[int, Floats]) -> Outlook:
    return partial(_kept, by_origin)


def _measured(record: SiteRecord, origin: int) -> Floats:
    return record.weather[:, origin - record.first_hour : origin - record.first_hour + AHEAD_HOURS]


def _kept(by_origin: dict[int, Floats], origin: int) -> Floats:
    return by_origin.get(origin, _NO_WEATHER)
