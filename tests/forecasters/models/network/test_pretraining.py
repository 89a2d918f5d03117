from itertools import islice

import numpy as np
import pytest
import torch

from metercast.forecasters.models.base import NETWORK
from metercast.forecasters.models.network import pretraining, training_mix
from metercast.forecasters.models.network.batches import Batching
from metercast.forecasters.models.network.simulated_meters import FAMILIES
from metercast.forecasters.models.network.simulated_sky import city_of
from metercast.forecasters.models.network.training import Recipe, Trainer
from metercast.forecasters.models.network.weights import dump_network, load_network, shipped_network
from metercast.forecasters.series.sun import sun_direction
from tests.support.histories import history_of, simulated_record, write_dataset

HOURS = 7 * 168


@pytest.fixture(autouse=True)
def small(monkeypatch):
    monkeypatch.setattr(pretraining, "_CHECKPOINT_STEPS", 2)
    monkeypatch.setattr(pretraining, "_VALIDATION_WINDOWS_PER_METER", 8)
    monkeypatch.setattr(training_mix, "_SOURCES_IN_A_BATCH", 4)
    monkeypatch.setattr(training_mix, "_SIMULATED_SITE_METERS", 4)


@pytest.mark.filterwarnings("ignore:.*use of fork")  # for the threads that other tests have left
def test_it_resumes_from_its_checkpoint_to_the_same_weights_whoever_draws_the_batches(tmp_path):
    history = history_of(simulated_record(HOURS, meters=4))
    history.kind[2:] = 1
    sites = [pretraining.PretrainingSite("campus", history, np.array([True, False, False, False]))]

    def run(name, workers=0):
        network, recipe = (
            pretraining.starting_network(NETWORK, None, 0),
            pretraining.recipe(4, 3e-3, bfloat16=False, seed=0),
        )
        return pretraining.pretrain(network, sites, recipe, tmp_path / name, Batching(16, workers))

    whole = list(run("whole.safetensors"))
    assert len(list(islice(run("resumed.safetensors"), 1))) == 1
    assert [step for step, _, _ in run("resumed.safetensors", workers=1)] == [4]
    assert (tmp_path / "resumed.safetensors").read_bytes() == (tmp_path / "whole.safetensors").read_bytes()
    first_day, later_days = whole[-1][2]["campus electricity"]
    assert 0 < first_day < 3
    assert 0 < later_days < 3


def test_the_command_goes_on_from_given_weights(project, tmp_path):
    write_dataset(tmp_path, simulated_record(HOURS))
    start, out = tmp_path / "start.safetensors", tmp_path / "out.safetensors"
    start.write_bytes(dump_network(shipped_network()))
    command = ("pretrain", str(tmp_path), "--start-from", str(start), "--out", str(out), "--steps", "1")
    assert "another network" in project.refused(*command, "--model", "ilstm")
    project.run(*command, "--learning-rate", "1e-4", "--all-buildings")
    moved = load_network(out.read_bytes()).embed.weight - shipped_network().embed.weight
    assert 0 < moved.abs().max() < 1e-3


@pytest.mark.parametrize("family", FAMILIES)
def test_simulated_meters_have_a_load_of_their_kind(family):
    history, random = history_of(simulated_record(HOURS)), np.random.default_rng(0)
    history.weather[0] -= 8
    history.location = city_of("Europe/London")
    site = training_mix.simulate([training_mix.Meters("campus", history, np.arange(3))], family, random).history
    assert np.isfinite(site.kwh).all()
    assert site.kwh.std(axis=1).any()
    assert (site.kwh >= 0).all() or family == "net of solar"
    if family == "solar":
        sun_height = sun_direction(site.first_hour + np.arange(len(site.wall_hour)), site.location)[2]
        assert not site.kwh[:, sun_height < -0.2].any()
        assert np.corrcoef(site.kwh.mean(axis=0), site.weather[3])[0, 1] > 0.9


def test_a_time_zones_city():
    assert city_of("Australia/Sydney") == pytest.approx((-33.87, 151.21), abs=0.02)
    assert city_of("America/Chicago") == pytest.approx((41.85, -87.65), abs=0.02)
    assert city_of("UTC") is None


@pytest.mark.parametrize("muon", [False, True])
def test_training_on_the_cpu_leaves_a_gpu_alone(monkeypatch, muon):
    def start_cuda(*_):
        raise AssertionError("CUDA was started")

    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    monkeypatch.setattr(torch.accelerator, "current_stream", start_cuda)
    monkeypatch.setattr(torch.cuda, "_lazy_init", start_cuda)
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(32, 32), torch.randn(64, 32)
    losses = list(Trainer(layer, Recipe(40, 0.05, muon=muon)).run(lambda _: (layer(inputs) - inputs).square().mean()))
    assert losses[-1] < 0.2 * losses[0]
