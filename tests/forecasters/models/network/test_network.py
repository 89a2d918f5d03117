from dataclasses import replace
from importlib.resources import files

import numpy as np
import pytest

from metercast.forecasters.models.base import ILSTM, NETWORK
from metercast.forecasters.models.network.examples import ExampleSource
from metercast.forecasters.models.network.finetuning import TooLittleHistory, fine_tune
from metercast.forecasters.models.network.forecaster import NetworkForecaster, cut_pieces
from metercast.forecasters.models.network.weights import (
    BadWeights,
    dump_network,
    load_network,
    shipped_network,
    untrained_network,
)
from metercast.forecasters.models.network.windows import WindowCutter
from metercast.forecasters.series.bad_data import hide_bad_data
from metercast.forecasters.series.day_types import Calendar
from metercast.forecasters.series.history import DayFlag
from metercast.forecasters.series.spec import ForecastSpec
from tests.support.histories import history_of, simulated_record

HOURS = 7 * 168


@pytest.fixture(autouse=True)
def few_test_windows(monkeypatch):
    monkeypatch.setattr("metercast.forecasters.models.network.finetuning._TEST_WINDOWS", 256)


def damaged_network():
    network = shipped_network()
    network.head.output.bias.data[-6] += 3  # the median's correction
    return network


def test_the_shipped_weights_are_small():
    assert (
        len(files("metercast.forecasters.models.network").joinpath("tcn-bigru-attention.safetensors").read_bytes())
        < 10e6
    )


def test_the_spec_is_saved_with_the_weights():
    spec = ForecastSpec(24, (0.05, 0.5, 0.95), ("temperature",))
    assert load_network(dump_network(untrained_network(ILSTM, spec)), ILSTM).spec == spec


def test_corrupt_weights_are_refused():
    network = shipped_network()
    with pytest.raises(BadWeights):
        load_network(dump_network(network)[:-100])
    network.head.output.bias.data[0] = np.nan
    with pytest.raises(BadWeights, match="finite"):
        load_network(dump_network(network))


def test_a_candidate_wins_only_if_it_is_better():
    history = history_of(simulated_record(HOURS, meters=2))
    assert fine_tune(shipped_network(), damaged_network(), history, HOURS, steps=2).wins
    loser = fine_tune(damaged_network(), shipped_network(), history, HOURS, steps=2)
    assert not loser.wins
    assert loser.mae_ratio > 1


def test_fine_tuning_learns_and_never_sees_the_held_out_days():
    record, start = simulated_record(HOURS, meters=6), damaged_network()
    first = fine_tune(start, start, history_of(record), HOURS, steps=6)
    record.kwh[:, HOURS - 14 * 24 :] *= 3
    second = fine_tune(start, start, history_of(record), HOURS, steps=6)
    assert first.mae_ratio < 0.98
    assert dump_network(first.network) == dump_network(second.network)


def test_fine_tuning_starts_again_on_the_cpu_when_a_gpu_fails(caplog):
    history = history_of(simulated_record(HOURS, meters=2))
    assert fine_tune(shipped_network(), damaged_network(), history, HOURS, steps=2, device="cuda:99").wins
    assert "CUDA failed" in caplog.text


def test_fine_tuning_refuses_a_short_history():
    with pytest.raises(TooLittleHistory):
        fine_tune(shipped_network(), shipped_network(), history_of(simulated_record(20 * 24)), 20 * 24, steps=2)


@pytest.mark.parametrize("model", [NETWORK, ILSTM])
@pytest.mark.parametrize("meters", [3, 20])
def test_a_forecast_is_what_training_sees_whatever_shares_its_batch(model, meters):
    record, rows, origins = simulated_record(HOURS, meters), np.arange(meters), [900, 905, 1010]
    record.site_meters = replace(record.site_meters, calendars=[Calendar(), Calendar("GB")], calendar_rows=rows % 2)
    record.kwh[0, 880] *= 100
    history, network = history_of(record), shipped_network(model)
    history.day_flags[1, 890:960] = DayFlag.OFF | DayFlag.HOLIDAY
    windows = WindowCutter(history).cut(np.tile(rows, len(origins)), np.repeat(origins, meters), 168)
    hide_bad_data(windows.kwh)
    in_training = network(windows).detach().numpy().reshape(len(origins), meters, -1, 4)
    forecaster = NetworkForecaster(network, horizon_hours=168)
    np.testing.assert_allclose([forecaster.forecast(history, rows, at) for at in origins], in_training, rtol=2e-4)
    pieces = [piece for at in origins for piece in cut_pieces(history, rows[1::2], at, 168)]
    np.testing.assert_allclose(forecaster.forecast_pieces(pieces), in_training[:, 1::2], rtol=2e-4)


def test_mixed_precision_keeps_the_error(monkeypatch):
    source = ExampleSource(history_of(simulated_record(HOURS, meters=6)), np.arange(6), 4 * 168, HOURS)
    windows, target_kwh, _ = source.draw(64, np.random.default_rng(0))
    exact = shipped_network().quantiles_kwh(windows)[..., 1]
    monkeypatch.setattr("metercast.forecasters.models.network.base.has_fast_bfloat16", lambda _: True)
    rough = shipped_network().quantiles_kwh(windows)[..., 1]
    assert (rough != exact).any()
    assert np.nanmean(np.abs(rough - target_kwh)) == pytest.approx(np.nanmean(np.abs(exact - target_kwh)), rel=0.005)
