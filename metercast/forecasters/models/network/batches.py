"""Draw pretraining's batches ahead of time in other processes, as one core can't keep a GPU busy."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from metercast.forecasters.models.network.examples import Examples
from metercast.forecasters.models.network.training_mix import TrainingMix


class Batching(NamedTuple):
    windows: int
    workers: int = 0  # with none, the training process draws them


class _BatchOfEachStep(Dataset[Examples]):
    """A batch depends only on the seed and its step, and not on who draws it or on where a run was resumed."""

    def __init__(self, mix: TrainingMix, horizon_hours: int, windows: int, seed: int) -> None:
        self._mix, self._horizon_hours, self._windows, self._seed = mix, horizon_hours, windows, seed

    def __getitem__(self, step: int) -> Examples:
        return self._mix.draw(self._windows, self._horizon_hours, np.random.default_rng([self._seed, step]))


def draw_batches(
    mix: TrainingMix, horizon_hours: int, batching: Batching, seed: int, steps: range
) -> Iterator[Examples]:
    yield from DataLoader(
        _BatchOfEachStep(mix, horizon_hours, batching.windows, seed),
        batch_size=None,
        sampler=steps,
        collate_fn=lambda examples: examples,
        num_workers=batching.workers,
        pin_memory=batching.workers > 0 and torch.cuda.is_available(),
        multiprocessing_context="fork" if batching.workers else None,  # which shares the mix, and copies nothing
    )
