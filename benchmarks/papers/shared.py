"""What the papers' studies share: one building's hourly windows, and training on them."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch.nn import functional

from benchmarks.papers.plateau import until_plateau
from metercast.forecasters.series.history import DayFlag

INPUTS = ("load", "temperature", "wind", "hour", "hour", "weekday", "weekday", "day off", "vacation")
YEAR_HOURS = 8760


class Building(NamedTuple):
    """Its last year, split 70/10/20 in order of time, and standardised on the first part."""

    row: int
    first_column: int
    steps: torch.Tensor  # [hours, INPUTS]
    target: torch.Tensor  # [hours], NaN where unknown
    scale_kwh: float
    train: np.ndarray  # origins
    validation: np.ndarray
    test: np.ndarray

    def windows(self, origins):
        return self.steps[origins[:, None] + np.arange(-168, 0)], self.target[origins[:, None] + np.arange(24)]

    def without(self, name):
        return self._replace(steps=self.steps * torch.tensor([other != name for other in INPUTS]))


def buildings(folder, record, use, count):
    """The first few of that use, by name, with hardly any gap."""
    history, uses = record.history_before(record.stop_hour), pd.read_csv(folder / "meters.csv").set_index("meter").use
    whole = np.isfinite(history.kwh[:, -YEAR_HOURS:]).mean(axis=1) > 0.99
    names = sorted(
        name for name, has in zip(record.site_meters.ids, whole, strict=True) if has and use in str(uses[name]).lower()
    )
    return {name: _building(history, record.site_meters.ids.index(name)) for name in names[:count]}


def _building(history, row):
    year, train_stop, test_start = np.s_[-YEAR_HOURS:], int(0.7 * YEAR_HOURS), int(0.8 * YEAR_HOURS)
    measured = pd.DataFrame(np.array([history.kwh[row], *history.weather[[0, 2]]]).T[year])
    mean, deviation = measured[:train_stop].mean(), measured[:train_stop].std()
    standard = (measured - mean) / deviation
    wall_hour = history.wall_hour[year]
    angles = 2 * np.pi * np.array([wall_hour / 24, wall_hour // 24 / 7])
    # A calendar is known ahead, so each hour carries the next day's flags, and a window ends with those it forecasts.
    flags = np.roll(history.day_flags[history.calendar[row], year], -24)
    calendar = [
        *(wave(angle) for angle in angles for wave in (np.sin, np.cos)),
        *(flags & flag.value > 0 for flag in (DayFlag.OFF, DayFlag.VACATION)),
    ]
    steps = np.column_stack([standard.ffill().fillna(0).clip(-3, 3), *calendar])
    known = np.flatnonzero(standard[0].notna().rolling(24).sum().shift(-23) == 24)
    bounds = ((168, train_stop), (train_stop, test_start), (test_start, YEAR_HOURS))
    train, validation, test = (known[(known >= start) & (known <= stop - 24)] for start, stop in bounds)
    steps, target = (torch.tensor(np.asarray(part, np.float32)) for part in (steps, standard[0]))
    return Building(
        row, history.kwh.shape[1] - YEAR_HOURS, steps, target, deviation[0], train, validation[::7], test[::5]
    )


def mae(network, building, origins):
    inputs, target = building.windows(origins)
    with torch.no_grad():
        return float((network.eval()(inputs) - target).abs().mean())


def train(make, building, seed, make_optimiser):
    """Mean squared error on batches of 64. Gives the network, and its `Effort`."""
    torch.manual_seed(seed)
    network, random = make(), np.random.default_rng(seed)

    def loss_of_a_batch():
        inputs, target = building.windows(random.choice(building.train, 64))
        return functional.mse_loss(network(inputs), target)

    def validation_error():
        return mae(network, building, building.validation)

    return network, until_plateau(network, make_optimiser(network.parameters()), loss_of_a_batch, validation_error, 50)


def mean_and_spread(by_seed, digits=3):
    spread = f" ± {np.std(by_seed, ddof=1):.{digits}f}" if len(by_seed) > 1 else ""
    return f"{np.mean(by_seed):.{digits}f}{spread}"
