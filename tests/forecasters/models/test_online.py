"""The online models as a set."""

import numpy as np
import pytest

from metercast.forecasters.engine.replay import Backtest
from metercast.forecasters.models.base import without_interval
from metercast.forecasters.models.online import ONLINE_MODELS
from metercast.forecasters.series.spec import MEDIAN, ForecastSpec
from tests.support.histories import simulated_record
from tests.support.project import MONDAY


class LastHour:
    """A toy, which is all that a new model's file needs."""

    def __init__(self, meters, spec):
        self._horizon_hours = spec.horizon_hours

    def learn(self, history, hours):
        pass

    def take_over(self, earlier, moves):
        pass

    def forecast(self, history, rows, origin):
        return without_interval(history.load_before(rows, origin, 1).repeat(self._horizon_hours, axis=1))


def last_forecast(record, spec, days):
    origin = MONDAY + 28 * 24
    ((engine, forecasts),) = Backtest(record, {}, spec).run(origin - days * 24, origin + 1, {origin: np.arange(3)}.get)
    assert not engine.ensemble.take_failures()
    return engine, forecasts


def test_a_new_model_takes_one_line_and_reshapes_no_saved_state(monkeypatch):
    record = simulated_record(28 * 24)
    without, _ = last_forecast(record, ForecastSpec(), 1)
    monkeypatch.setitem(ONLINE_MODELS, "last-hour", LastHour)
    engine, forecasts = last_forecast(record, ForecastSpec(), 2)
    np.testing.assert_array_equal(forecasts.models["last-hour"][:, 5, MEDIAN], record.kwh[:, 28 * 24 - 1])
    assert "last-hour" in forecasts.weights
    assert {name: engine.state[name].shape for name in without.state} == {
        name: array.shape for name, array in without.state.items()
    }
    assert engine.state.keys() - without.state.keys() == {"blend_gain/last-hour", "blend_gain_squared/last-hour"}


@pytest.mark.parametrize("horizon_hours", [48, 168])
def test_they_forecast_any_horizon(horizon_hours):
    record = simulated_record(35 * 24)
    _, day = last_forecast(record, ForecastSpec(), 3)
    _, longer = last_forecast(record, ForecastSpec(horizon_hours), 3)
    actual = record.kwh[:, 28 * 24 :][:, :horizon_hours]
    np.testing.assert_allclose(longer.blend[:, :24], day.blend, rtol=1e-6)
    assert np.abs(longer.blend[..., MEDIAN] - actual).mean() < 0.3 * actual.std(axis=1).mean()
    assert all(np.isfinite(longer.models[model][..., MEDIAN]).all() for model in ("river", *ONLINE_MODELS))
