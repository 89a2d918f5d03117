"""All of a site's models as one: they learn each hour in order, and forecast through the blend."""

import logging
from collections import Counter
from typing import NamedTuple

import numpy as np

from metercast.forecasters.arma_lr import ArmaLr
from metercast.forecasters.base import MEDIAN, MODELS, NETWORK, P10, QUANTILES, Forecaster, NewHours
from metercast.forecasters.blend import Blend
from metercast.forecasters.drift import Drift, DriftWatch
from metercast.forecasters.history import LEADS, RECENT_HOURS, WEEK, Floats, History, Ints, Mask
from metercast.forecasters.intervals import Intervals
from metercast.forecasters.ledger import LEARNING_EVERY_HOURS, Ledger
from metercast.forecasters.new_hours import new_stretches
from metercast.forecasters.online import RiverOnline
from metercast.forecasters.scores import HOURLY_MEMORY, TERMS, score_terms
from metercast.forecasters.seasonal import Seasonal, usual_kwh

log = logging.getLogger(__name__)

_SEASONAL = MODELS.index("seasonal")
_METERS_AT_A_TIME = 250  # a restart cleans a window of 15 days for each of their latest hours
_DIVERGED_TIMES_LARGEST_LOAD = 20


class Forecasts(NamedTuple):
    origin: int  # an hour's number, not a column
    rows: Ints
    blend: Floats  # [rows, 24, 3]
    models: Floats  # [MODELS, rows, 24, 3]
    weights: Floats  # [rows, MODELS], the mean over leads

    @property
    def medians(self) -> Floats:
        return np.moveaxis(self.models[..., MEDIAN], 0, -1)

    def where(self, keep: Mask) -> "Forecasts":
        return Forecasts(self.origin, self.rows[keep], self.blend[keep], self.models[:, keep], self.weights[keep])


class Ensemble:
    def __init__(self, meters: int, networks: dict[str, Forecaster], own_rows: Ints | None = None) -> None:
        """Only `own_rows` are learnt and may be forecast; by default all."""
        self._own = np.arange(meters) if own_rows is None else own_rows
        self.models: dict[str, Forecaster] = {
            "river": RiverOnline(meters),
            "seasonal": Seasonal(),
            "arma-lr": ArmaLr(meters),
            **networks,
        }
        self._failures: Counter[str] = Counter()
        self.drift = DriftWatch(meters)
        self._blend, self._intervals = Blend(meters, len(MODELS)), Intervals(meters)
        self._next_to_learn = np.zeros(meters, np.int64)
        # What outlives a restart. The online models are instead rebuilt from the last 15 days.
        self.state: dict[str, np.ndarray] = {
            "next_to_score": np.zeros(meters, np.int64),
            "score_sums": np.zeros((meters, LEADS, TERMS), np.float32),
            "day_ahead_kwh": np.full((meters, WEEK, len(QUANTILES)), np.nan, np.float32),  # a ring, by hour
            **self._blend.state,
            **self._intervals.state,
            **self.drift.state,
        }
        self.ledger = Ledger(self.state["next_to_score"], len(MODELS))

    @property
    def in_use(self) -> list[str]:
        return [model for model in MODELS if model in self.models or model == NETWORK]

    def catch_up(self, history: History, origin: int, estimated_from: Ints) -> list[Drift]:
        """Score and learn the hours before `origin` that are new. Those from `estimated_from` on are provisional."""
        drifts, cursors = [], (self.state["next_to_score"], self._next_to_learn)
        for start in range(0, len(self._own), _METERS_AT_A_TIME):
            own = self._own[start : start + _METERS_AT_A_TIME]
            for rows, hours, last_days, to_score, to_learn in new_stretches(
                history, own, origin, estimated_from, *cursors
            ):
                if to_score.any():
                    drifts += self._score(history, rows[to_score], hours, last_days[to_score])
                if to_learn.any():
                    self._learn(history, rows[to_learn], hours, last_days[to_learn, :, -1])
        return drifts

    def forecast(self, history: History, rows: Ints, origin: int, may_be_negative: Mask) -> Forecasts:
        """Changes nothing that a later forecast depends on; `remember` does."""
        column = origin - history.first_hour
        models = np.full((len(MODELS), len(rows), LEADS, len(QUANTILES)), np.nan, np.float32)
        for name, model in self.models.items():
            try:
                models[MODELS.index(name)] = model.forecast(history, rows, column)
            except Exception:
                self._failed(name, len(rows))
        self._drop_diverged(models, history.load_before(rows, column, RECENT_HOURS))
        floor = np.where(may_be_negative, -np.inf, 0).astype(np.float32)[:, None, None]
        medians = np.moveaxis(np.maximum(models[..., MEDIAN], floor[..., 0]), 0, -1)
        weights = self._blend.weights(rows, medians)
        median = np.where(weights > 0, weights * medians, 0).sum(axis=-1)
        guide = np.where(np.isnan(models[0, ..., P10 : P10 + 1]), models[_SEASONAL], models[0])
        blend = self._intervals.around(rows, median, guide)
        return Forecasts(origin, rows, np.maximum(blend, floor), np.maximum(models, floor), weights.mean(axis=1))

    def remember(self, forecasts: Forecasts) -> None:
        self.ledger.record(forecasts.origin, forecasts.rows, forecasts.blend, forecasts.medians)

    def take_failures(self) -> Counter[str]:
        """For how many meters each model has failed or diverged since this was last asked."""
        failures, self._failures = self._failures, Counter()
        return failures

    def _score(self, history: History, rows: Ints, hours: Ints, last_days: Floats) -> list[Drift]:
        self.state["day_ahead_kwh"][rows[:, None], hours % WEEK] = np.nan
        if not (were_forecast := self.ledger.has_forecast_of(hours)).any():
            return []
        hours, last_days = hours[were_forecast], last_days[:, were_forecast]
        actual, columns = last_days[..., -1], hours - history.first_hour
        published = self.ledger.forecasts_of(hours, rows)
        last_week = history.load_at(rows[:, None], history.columns_at(history.wall_hour[columns] - WEEK))
        terms, sums = score_terms(published, actual[..., None], last_week[..., None]), self.state["score_sums"][rows]
        for index, origin in enumerate((hours - LEADS + 1).tolist()):
            sums = HOURLY_MEMORY * sums + terms[:, index]
            if finished := self.ledger.learning_forecast(origin, rows):
                self._blend.learn(rows, finished[1], finished[0][..., MEDIAN], last_days[:, index])
                self._intervals.learn(rows, finished[0], last_days[:, index])
        self.state["score_sums"][rows] = sums

        # The longest lead from a learning origin, so that a backtest that skips the others agrees.
        day_ahead = published[:, np.arange(len(hours)), LEADS - 1 - (LEADS - 1 - hours) % LEARNING_EVERY_HOURS]
        self.state["day_ahead_kwh"][rows[:, None], hours % WEEK] = day_ahead
        return self.drift.learn(rows, hours, actual, day_ahead[..., MEDIAN], usual_kwh(history, rows, columns))

    def _learn(self, history: History, rows: Ints, hours: Ints, kwh: Floats) -> None:
        new_hours = NewHours(rows, hours - history.first_hour, kwh, self.drift.were_drifting(rows, hours))
        for name, model in self.models.items():
            try:
                model.learn(history, new_hours)
            except Exception:
                self._failed(name, len(rows))

    def _drop_diverged(self, models: Floats, recent_kwh: Floats) -> None:
        largest = np.fmax(np.fmax.reduce(np.abs(recent_kwh), axis=1), np.abs(models[_SEASONAL]).max(axis=(1, 2)))
        size = np.abs(models[..., MEDIAN]).max(axis=-1)
        diverged = np.isinf(models).any(axis=(2, 3)) | (size > _DIVERGED_TIMES_LARGEST_LOAD * largest + 1e-3)
        models[diverged] = np.nan
        self._failures += Counter(dict(zip(MODELS, diverged.sum(axis=1).tolist(), strict=True)))

    def _failed(self, name: str, meters: int) -> None:
        if not self._failures[name]:
            log.exception("The model %s failed, and the others carry on without it", name)
        self._failures[name] += meters
