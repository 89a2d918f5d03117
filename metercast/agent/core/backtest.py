"""Replay a site's past through the live engine, revealing one hour at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from metercast.agent.core.engine import Engine
from metercast.agent.core.roster import SiteRecord
from metercast.agent.core.schedule import TrainingSchedule
from metercast.agent.sitetime import HOUR_S
from metercast.forecasters.base import MEDIAN, P10, P90
from metercast.forecasters.ensemble import MODELS, NETWORK, Forecasts
from metercast.forecasters.history import LEADS, WEATHER, WEEK, Floats, Ints
from metercast.forecasters.network.finetuning import TooLittleHistory, fine_tune
from metercast.forecasters.network.layers import Network
from metercast.forecasters.scores import TERMS, Scores, score_terms, scores_from
from metercast.forecasters.tcn_bigru_attention import TcnBigruAttention

ALL_MODELS = ("blend", *MODELS)
NO_OUTLOOK = np.full((len(WEATHER), LEADS), np.nan, np.float32)
_NOBODY = np.empty(0, np.int64)


@dataclass
class Backtest:
    record: SiteRecord
    shipped: Network
    outlook: Callable[[int], Floats]  # the 24 hours of weather that are known at an origin
    schedule: TrainingSchedule | None = None
    training_steps: int = 0
    device: str = "cpu"
    late_hours: int = 0  # how far the readings lag

    def run(
        self, start: int, stop: int, wanted: Callable[[int], Ints | None]
    ) -> Iterator[tuple[Engine, Forecasts | None]]:
        """Start as a service would at `start`, with the history before it, and yield each origin's wanted forecasts."""
        record, time = self.record, self.record.roster.time
        serving = self.shipped
        engine = Engine(record.roster, TcnBigruAttention(serving, self.device), start)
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
            yield engine, forecasts.where(np.isin(forecasts.rows, rows)) if forecasts and rows is not None else None

            drifting_share = float(engine.ensemble.drift.drifting.mean()) if drifts else 0.0
            if self.schedule and self.schedule.is_due(trained_s, time.start_s(origin), drifting_share):
                trained_s, serving = time.start_s(origin), self._retrained(serving, load_to)
                engine.ensemble.models[NETWORK] = TcnBigruAttention(serving, self.device)

    def _retrained(self, serving: Network, now: int) -> Network:
        history = self.record.history_before(now)
        try:
            candidate = fine_tune(
                self.shipped, serving, history, history.kwh.shape[1], self.training_steps, self.device
            )
        except TooLittleHistory:
            return serving
        return candidate.network if candidate.wins else serving


def measured_outlook(record: SiteRecord) -> Callable[[int], Floats]:
    return lambda origin: record.weather[:, origin - record.first_hour : origin - record.first_hour + LEADS]


def _of_all_models(forecasts: Forecasts) -> Floats:
    return np.concatenate([forecasts.blend[None], forecasts.models])


class Scoreboard:
    """Every model's scores by meter, on the hours that all of them forecast."""

    def __init__(self, record: SiteRecord) -> None:
        sums = [signs @ record.kwh[parts] for _, parts, signs in record.roster.sums]
        self._actual = np.pad(np.vstack([record.kwh, *sums]), ((0, 0), (WEEK, LEADS)), constant_values=np.nan)
        self._first_hour = record.first_hour - WEEK
        self.sums = np.zeros((len(ALL_MODELS), len(self._actual), TERMS))

    def add(self, forecasts: Forecasts) -> None:
        column, quantiles = forecasts.origin - self._first_hour, _of_all_models(forecasts)
        actual, last_week = (self._actual[forecasts.rows, start : start + LEADS] for start in (column, column - WEEK))
        actual[np.isnan(quantiles[..., MEDIAN]).any(axis=0)] = np.nan
        self.sums[:, forecasts.rows] += score_terms(quantiles, actual, last_week).sum(axis=2)


def pooled_scores(boards: list[Scoreboard]) -> Scores:
    """[models, meters]"""
    return scores_from(np.concatenate([board.sums for board in boards], axis=1))


def forecast_table(record: SiteRecord, batches: list[Forecasts]) -> pd.DataFrame:
    """The columns model, meter, origin, time, kwh, p10 and p90, without the hours for which a model has no forecast."""
    quantiles = np.concatenate([_of_all_models(batch) for batch in batches], axis=1)
    rows = np.concatenate([batch.rows for batch in batches])
    origins_s = np.concatenate(
        [np.full(len(batch.rows), record.roster.time.start_s(batch.origin)) for batch in batches]
    )
    model, forecast, lead = np.nonzero(np.isfinite(quantiles[..., MEDIAN]))
    values = quantiles[model, forecast, lead]
    return pd.DataFrame(
        {
            "model": pd.Series(ALL_MODELS).array.take(model),
            "meter": pd.Series(record.roster.ids).array.take(rows[forecast]),
            "origin": pd.to_datetime(origins_s[forecast], unit="s", utc=True).as_unit("ns"),
            "time": pd.to_datetime(origins_s[forecast] + HOUR_S * lead, unit="s", utc=True).as_unit("ns"),
            "kwh": values[:, MEDIAN],
            "p10": values[:, P10],
            "p90": values[:, P90],
        }
    )
