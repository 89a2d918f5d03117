"""On a GPU. With `pytest --noconftest`, these need only torch, numpy, pandas and safetensors."""

import numpy as np
import pytest
import torch

from metercast.forecasters.models.base import NETWORK
from metercast.forecasters.models.network import pretraining
from metercast.forecasters.models.network.batches import Batching
from metercast.forecasters.models.network.finetuning import fine_tune
from metercast.forecasters.models.network.forecaster import NetworkForecaster
from metercast.forecasters.models.network.weights import shipped_network
from metercast.forecasters.series.history import History
from metercast.forecasters.series.kinds import KINDS
from metercast.forecasters.series.spec import MEDIAN
from metercast.forecasters.series.sun import sun_direction

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

HOURS, LONDON = 10 * 168, (51.5, -0.1)
ORIGIN = HOURS - 168


@pytest.fixture
def history():
    """Simulated offices, boilers and solar arrays, with gaps and a spike."""
    random, hours = np.random.default_rng(0), np.arange(HOURS)
    weather = np.full((4, HOURS), np.nan, np.float32)
    weather[0] = 8 + np.interp(hours, hours[::48], random.normal(0, 4, HOURS // 48)) - 3 * np.cos(hours * np.pi / 12)
    weather[3] = 900 * sun_direction(hours, LONDON)[2].clip(min=0) * random.uniform(0.2, 1, HOURS // 24).repeat(24)
    off = (hours // 24 + 3) % 7 >= 5
    loads = [20 + 30 * (~off & (abs(hours % 24 - 13) < 5)), 25 - weather[0], weather[3] / 10]
    kwh = (np.repeat(loads, 8, axis=0) * random.normal(1, 0.05, (24, HOURS))).astype(np.float32)
    kwh[::5, 900:950], kwh[1, ORIGIN - 30] = np.nan, 1e5
    kinds = np.repeat([KINDS.index(kind) for kind in ("electricity", "gas", "solar")], 8)
    return History(kwh, kinds, hours, weather, off[None].astype(np.uint8), 0 * kinds, 0, LONDON)


def test_cuda_and_the_cpu_agree(history):
    on_cpu, on_cuda = (
        NetworkForecaster(shipped_network(), device, None, 168).forecast(history, np.arange(24), ORIGIN)
        for device in ("cpu", "cuda")
    )
    assert (np.abs(on_cuda - on_cpu) <= 0.01 * on_cpu.max(axis=(1, 2), keepdims=True)).all()
    cpu_error, cuda_error = (np.abs(one[..., MEDIAN] - history.kwh[:, ORIGIN:]).mean() for one in (on_cpu, on_cuda))
    assert cuda_error == pytest.approx(cpu_error, rel=0.005)


def test_fine_tuning_stays_on_cuda(history, caplog):
    untrained = pretraining.starting_network(NETWORK, None, 0)
    assert fine_tune(shipped_network(), untrained, history, HOURS, steps=2, device="cuda").wins
    assert "CUDA failed" not in caplog.text


def test_pretraining_learns_on_cuda(history, tmp_path, monkeypatch):
    monkeypatch.setattr(pretraining, "_CHECKPOINT_STEPS", 20)
    network = pretraining.starting_network(NETWORK, None, 0).to("cuda")
    sites = [pretraining.PretrainingSite("campus", history, np.arange(24) == 0)]
    recipe = pretraining.recipe(60, 3e-3, bfloat16=True, seed=0)
    losses = [loss for _, loss, _ in pretraining.pretrain(network, sites, recipe, tmp_path / "w", Batching(256, 2))]
    assert losses[-1] < 0.95 * losses[0]
