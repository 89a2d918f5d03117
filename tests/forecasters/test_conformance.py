"""What every forecaster, and the blend of them, must do."""

from functools import cache

import numpy as np
import pytest

from metercast.forecasters.base import MEDIAN, P10, P90
from metercast.forecasters.ensemble import MODELS, Ensemble
from metercast.forecasters.network.weights import shipped_network
from metercast.forecasters.tcn_bigru_attention import TcnBigruAttention
from tests.support.histories import history_of, simulated_record
from tests.support.project import MONDAY

ORIGIN = 5 * 168 + 9
SPRING = MONDAY - 71 * 24  # midnight before London's clocks go forward
AUTUMN = MONDAY + 139 * 24

pytestmark = pytest.mark.parametrize("model", [*MODELS, "blend"])


def set_to(index, value):
    return lambda kwh: kwh.__setitem__(np.s_[:, index], value)


CHANGES = {
    "none": lambda kwh: None,
    "future": set_to(np.s_[ORIGIN:], 1e6),
    "scaled": lambda kwh: kwh.__imul__(1024),
    "gaps": lambda kwh: np.putmask(kwh, np.random.default_rng(0).random(kwh.shape) < 0.3, np.nan),
    "late": set_to(np.s_[ORIGIN - 30 :], np.nan),
    "zeros": set_to(np.s_[:], 0),
    "constant": set_to(np.s_[:], 7.5),
    "negative": lambda kwh: kwh.__isub__(150),
    "spike": set_to(ORIGIN - 30, 1e9),
    "one day": set_to(np.s_[: ORIGIN - 24], np.nan),
    "one hour": set_to(np.s_[: ORIGIN - 1], np.nan),
    "nothing": set_to(np.s_[:], np.nan),
}


@cache
def all_forecasts(change, batches=((0, 1, 2),), origin_hour=MONDAY + ORIGIN, attempt=0):
    record = simulated_record(ORIGIN + 48, first_hour=origin_hour - ORIGIN)
    CHANGES[change](record.kwh)
    history, ensemble = history_of(record), Ensemble(3, TcnBigruAttention(shipped_network()))
    ensemble.catch_up(history, origin_hour, np.full(3, origin_hour))
    parts = [ensemble.forecast(history, np.array(rows), origin_hour, np.ones(len(rows), bool)) for rows in batches]
    assert not ensemble.take_failures()
    by_model = dict(zip(MODELS, np.concatenate([part.models for part in parts], axis=1), strict=True))
    return by_model | {"blend": np.concatenate([part.blend for part in parts])}, record.kwh[:, ORIGIN : ORIGIN + 24]


def forecast(model, *arguments, **options):
    return all_forecasts(*arguments, **options)[0][model]


@pytest.mark.parametrize("origin_hour", [MONDAY + ORIGIN, SPRING - 3, SPRING + 1, AUTUMN, AUTUMN + 1])
def test_load_after_the_origin_changes_nothing(model, origin_hour):
    honest = forecast(model, "none", origin_hour=origin_hour)
    assert np.isfinite(honest[..., MEDIAN]).all()
    np.testing.assert_array_equal(forecast(model, "future", origin_hour=origin_hour), honest)


def test_batches_change_nothing(model):
    np.testing.assert_allclose(forecast(model, "none", ((0,), (1, 2))), forecast(model, "none"), rtol=1e-4)


def test_scaling_the_load_scales_the_forecast(model):
    np.testing.assert_allclose(forecast(model, "scaled"), 1024 * forecast(model, "none"), rtol=1e-4)


def test_the_same_input_gives_the_same_output(model):
    np.testing.assert_array_equal(forecast(model, "none", attempt=1), forecast(model, "none"))


@pytest.mark.parametrize("change", ["gaps", "late", "zeros", "constant", "negative", "spike", "one day", "one hour"])
def test_hard_input_gives_finite_output_or_no_forecast(model, change):
    quantiles = forecast(model, change)
    assert not np.isinf(quantiles).any()
    assert not (quantiles[..., P10] > quantiles[..., MEDIAN]).any()
    assert not (quantiles[..., P90] < quantiles[..., MEDIAN]).any()
    if model in ("blend", "seasonal", "tcn-bigru-attention"):
        assert np.isfinite(quantiles).all()


def test_no_history_is_no_forecast(model):
    assert np.isnan(forecast(model, "nothing")).all()


@pytest.mark.parametrize(("change", "level"), [("zeros", 0), ("constant", 7.5)])
def test_a_flat_load_stays_flat(model, change, level):
    np.testing.assert_allclose(forecast(model, change)[..., MEDIAN], level, atol=0.02)


def test_a_spike_is_not_learnt(model):
    np.testing.assert_allclose(forecast(model, "spike")[..., MEDIAN], forecast(model, "none")[..., MEDIAN], rtol=0.2)


@pytest.mark.parametrize("origin_hour", [MONDAY + ORIGIN + 24, SPRING + 48, AUTUMN + 48])
def test_it_follows_the_local_working_day(model, origin_hour):
    forecasts, actual = all_forecasts("none", origin_hour=origin_hour)
    error = np.abs(forecasts[model][..., MEDIAN] - actual).mean() / actual.mean()
    assert error < (0.2 if model == "arma-lr" else 0.06)
