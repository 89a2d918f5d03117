"""Pretraining: its recipe, validation on buildings that it leaves out, and checkpoints."""

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.torch
import torch

from metercast.forecasters.models.network.base import Network
from metercast.forecasters.models.network.batches import Batching, draw_batches
from metercast.forecasters.models.network.loss import forecast_loss
from metercast.forecasters.models.network.training import Recipe, Trainer
from metercast.forecasters.models.network.training_mix import Meters, TrainingMix, by_kind
from metercast.forecasters.models.network.weights import dump_network, load_network, untrained_network
from metercast.forecasters.models.network.windows import LAST_WEEK
from metercast.forecasters.series.arrays import Mask
from metercast.forecasters.series.history import History
from metercast.forecasters.series.site_time import DAY
from metercast.forecasters.series.spec import MEDIAN

_CHECKPOINT_STEPS = 250
_VALIDATION_WINDOWS_PER_METER = 100


class PretrainingSite(NamedTuple):
    name: str
    history: History
    held_out: Mask  # [meters]


def held_out_buildings(meters: list[str]) -> Mask:
    """About one building in seven, with all its meters: ids like b7-gas and b7-electricity are one building."""
    return np.array([zlib.crc32(meter.split("-")[0].encode()) % 7 == 0 for meter in meters])


def recipe(steps: int, learning_rate: float, *, bfloat16: bool, seed: int) -> Recipe:
    return Recipe(
        steps, learning_rate, weight_decay=0.06, muon=True, narrow_layers=("later_days",), bfloat16=bfloat16, seed=seed
    )


def starting_network(model: str, weights: Path | None, seed: int) -> Network:
    torch.manual_seed(seed)
    return load_network(weights.read_bytes(), model) if weights else untrained_network(model)


def pretrain(
    network: Network, sites: list[PretrainingSite], recipe: Recipe, out: Path, batching: Batching
) -> Iterator[tuple[int, float, dict[str, list[float]]]]:
    """At each checkpoint, writes the weights and yields the step, the mean loss and the validation errors.

    It runs on the network's device.
    """
    trainer, checkpoint = Trainer(network, recipe), out.with_suffix(".checkpoint")
    if checkpoint.exists():
        trainer.restore(safetensors.torch.load_file(checkpoint))
    held_out = [meters for site in sites for meters in by_kind(site.name, site.history, site.held_out)]
    trained = [meters for site in sites for meters in by_kind(site.name, site.history, ~site.held_out)]
    validate, losses = Validation(held_out, network.spec.horizon_hours), []
    mix = TrainingMix(trained, recipe.seed)
    batches = draw_batches(mix, network.spec.horizon_hours, batching, recipe.seed, range(trainer.step, recipe.steps))
    for loss in trainer.run(lambda _: forecast_loss(network, next(batches))):
        losses.append(loss)
        if trainer.step % _CHECKPOINT_STEPS == 0 or trainer.step == recipe.steps:
            safetensors.torch.save_file(trainer.checkpoint(), out.with_suffix(".partial"))
            out.with_suffix(".partial").replace(checkpoint)
            out.write_bytes(dump_network(network))
            yield trainer.step, float(np.mean(losses[-_CHECKPOINT_STEPS:])), validate(network)
    checkpoint.unlink()


class Validation:
    """MAE relative to the same hour last week, as a geometric mean over meters: on the first day, and on later ones."""

    def __init__(self, held_out: list[Meters], horizon_hours: int) -> None:
        random = np.random.default_rng(0)
        self._examples = {
            meters.name: [
                source.draw(_VALIDATION_WINDOWS_PER_METER, random, horizon_hours)
                for row in meters.rows
                if (source := meters._replace(rows=np.array([row])).source())
            ]
            for meters in held_out
        }

    def __call__(self, network: Network) -> dict[str, list[float]]:
        network.eval()
        logs: dict[str, list[list[float]]] = {}
        for name, meters in self._examples.items():
            for windows, target_kwh, _ in meters:
                last_week = windows.kwh[:, LAST_WEEK].flatten(1)[:, : target_kwh.shape[1]].numpy()
                median = network.quantiles_kwh(windows.to(network.device))[..., MEDIAN]
                errors = np.abs(np.array([median, last_week]) - target_kwh)
                by_lead = np.where(np.isfinite(errors[1]), errors, 0).sum(axis=1) + 1e-12
                bands = [band.sum(axis=1) for band in np.split(by_lead, [DAY], axis=1) if band.size]
                logs.setdefault(name, []).append([np.log(own / reference) for own, reference in bands])
        logs["all"] = [value for values in logs.values() for value in values]
        return {name: np.exp(np.mean(values, axis=0)).tolist() for name, values in logs.items() if values}
