"""UCM-MLP: a day's use from its weather, its type and the temperature's seasonal components, with no recent load.

A site's meters see the same inputs, so they share the hidden layers, and each has its own output layer.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from metercast.forecasters.models.daily.seasons import Seasons
from metercast.forecasters.models.network.training import Recipe, Trainer
from metercast.forecasters.series.arrays import Floats, Ints, Mask, known_mean
from metercast.forecasters.series.days import Days
from metercast.forecasters.series.history import DayFlag

INPUTS = (
    *("temperature", "distance from 18 °C", "dryness", "yearly component", "weekly component"),
    *("day off", "holiday", "year end", "vacation", "Monday", "Friday", "Saturday", "Sunday"),
)
ACCEPTABLE_CV_RMSE = 0.25
LEAST_CORRELATION = 0.1
LEAST_DAYS = 21

_RECENT_DAYS = 28
_SHARE_OF_METERS = 0.1  # that must correlate with an input, for it to be kept
_HIDDEN = 24
_RECIPE = Recipe(steps=120, learning_rate=0.02)
_METERS_TRAINED_ON = 200
_METERS_AT_A_TIME = 1000
_INPUT_NOISE = 0.2
_RIDGE = 2.0
_HALF_LIFE_DAYS = 150
_TEST_EVERY_WEEKS = 5


class Hidden(nn.Module):
    """From a day's raw inputs to the features that the meters' output layers weigh."""

    standard: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("standard", torch.zeros(4, len(INPUTS)))  # mean, gain, lowest and highest
        self.layers = nn.Sequential(nn.Linear(len(INPUTS), 32), nn.SiLU(), nn.Linear(32, _HIDDEN), nn.Tanh())

    def forward(self, inputs: Tensor, noise: Tensor | float = 0.0) -> Tensor:
        mean, gain, lowest, highest = self.standard
        scaled = (((inputs - mean) * gain).nan_to_num(0.0) + noise * (gain > 0)).clamp(lowest, highest)
        return torch.cat([self.layers(scaled), scaled, torch.ones_like(scaled[..., :1])], dim=-1)


class Outputs(NamedTuple):
    """Each has a row for each meter, which is NaN for one with too few days."""

    weights: Floats  # [meters, features], to kWh
    cv_rmse: Floats  # [meters], on weeks that were left out
    correlation: Floats  # [meters, INPUTS], Pearson's


class UcmMlp:
    def __init__(self, seasons: Seasons, hidden: Hidden, outputs: Outputs) -> None:
        self.seasons, self.hidden, self.outputs = seasons, hidden, outputs

    @torch.no_grad()
    def expected_kwh(self, days: Days, rows: Ints) -> Floats:
        """[rows, past days + OUTLOOK_DAYS]"""
        features = self.hidden(torch.as_tensor(inputs_of(days, self.seasons)))
        return _weigh(features, torch.as_tensor(self.outputs.weights[rows]), days.calendar).numpy()


def inputs_of(days: Days, seasons: Seasons) -> Floats:
    """[calendars, days, INPUTS]"""
    temperature, weekday = seasons.temperatures(days), (days.numbers + 3) % 7
    inputs = [
        *(temperature, np.abs(temperature - 18), days.weather[0] - days.weather[1], *seasons.on(days.numbers)[0]),
        *((days.flags & flag) > 0 for flag in DayFlag),
        *(weekday == number for number in (0, 4, 5, 6)),
    ]
    return np.stack(np.broadcast_arrays(*inputs), axis=-1).astype(np.float32)


def correlations(inputs: Floats, kwh: Floats, calendar: Ints) -> Floats:
    """Pearson's r of [meters, days] with [calendars, days, inputs], on the days that both are known."""
    found = np.full((len(kwh), inputs.shape[-1]), np.nan, np.float32)
    for number in np.unique(calendar):
        x, y = inputs[number].astype(float), kwh[calendar == number].astype(float)
        has_x, has_y, x, y = np.isfinite(x) * 1.0, np.isfinite(y) * 1.0, np.nan_to_num(x), np.nan_to_num(y)
        count, sum_x, sum_y = has_y @ has_x, has_y @ x, y @ has_x
        spread = (count * (has_y @ x**2) - sum_x**2) * (count * (y**2 @ has_x) - sum_y**2)
        varies = (count >= LEAST_DAYS) & (spread > 1e-9 * count**2 * (has_y @ x**2) * (y**2 @ has_x))
        found[calendar == number] = (count * (y @ x) - sum_x * sum_y) / np.sqrt(np.where(varies, spread, np.nan))
    return found


def fit_ucm_mlp(days: Days, seasons: Seasons) -> UcmMlp:
    """Fitted on days before the last four weeks where there are enough, so that it leans on no recent load."""
    kwh, count = days.kwh.copy(), days.kwh.shape[1]
    recent = np.s_[:, -_RECENT_DAYS:]
    has_enough = np.isfinite(kwh).sum(axis=1) - np.isfinite(kwh[recent]).sum(axis=1) >= 3 * LEAST_DAYS
    kwh[recent][has_enough] = np.nan
    kwh[np.isfinite(kwh).sum(axis=1) < LEAST_DAYS] = np.nan
    mean = known_mean(kwh)[:, None]
    scale = known_mean(np.abs(kwh - mean))[:, None] + 1e-4 * np.abs(mean) + 1e-12
    load = (kwh - mean) / scale
    inputs = inputs_of(days, seasons)[:, :count]
    correlation = correlations(inputs, kwh, days.calendar)
    weight = np.isfinite(load) * (0.5 ** (np.arange(count, 0, -1) / _HALF_LIFE_DAYS)).astype(np.float32)
    left_out = np.arange(count, 0, -1) // 7 % _TEST_EVERY_WEEKS == 1

    hidden = _train_hidden(inputs, _screened(correlation), np.nan_to_num(load), weight * ~left_out, days.calendar)
    with torch.no_grad():
        features = hidden(torch.as_tensor(inputs))
    trial, weights = (_fit_outputs(features, load, part, days.calendar) for part in (weight * ~left_out, weight))
    tested = scale * (_weigh(features, trial, days.calendar).numpy() - load)
    rmse = np.sqrt(known_mean(tested[:, left_out] ** 2))
    in_kwh = weights.numpy() * scale
    in_kwh[:, -1:] += mean
    cv_rmse = rmse / np.where(mean[:, 0] == 0, np.nan, np.abs(mean[:, 0]))
    return UcmMlp(seasons, hidden, Outputs(in_kwh, cv_rmse.astype(np.float32), correlation))


def _screened(correlation: Floats) -> Mask:
    matters = (np.abs(correlation) >= LEAST_CORRELATION).sum(axis=0)
    return matters > _SHARE_OF_METERS * np.isfinite(correlation).sum(axis=0)


def _train_hidden(inputs: Floats, kept: Mask, load: Floats, weight: Floats, calendar: Ints) -> Hidden:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(_RECIPE.seed)
        hidden = Hidden()
    rows, columns = np.flatnonzero(weight.any(axis=1)), np.flatnonzero(weight.any(axis=0))
    if not len(rows):
        return hidden
    rows, inputs = rows[:: -(-len(rows) // _METERS_TRAINED_ON)], inputs[:, columns]
    seen = inputs.reshape(-1, len(INPUTS))
    mean = np.nan_to_num(known_mean(seen, axis=0))
    # A rare flag would otherwise be blown up, and escape the ridge.
    gain = kept / np.fmax(np.sqrt(known_mean((seen - mean) ** 2, axis=0)), 0.4)
    scaled = np.nan_to_num((seen - mean) * gain)
    hidden.standard[:] = torch.as_tensor(np.array([mean, gain, scaled.min(axis=0) - 1, scaled.max(axis=0) + 1]))
    x, y, w = map(torch.as_tensor, (inputs, load[rows][:, columns], weight[rows][:, columns]))
    outputs = nn.Linear(_HIDDEN + len(INPUTS) + 1, len(rows), bias=False)
    nn.init.zeros_(outputs.weight)

    def loss_of_a_batch(random: np.random.Generator) -> Tensor:
        noise = _INPUT_NOISE * torch.as_tensor(random.standard_normal(x.shape, np.float32))
        fitted = _weigh(hidden(x, noise), outputs.weight, calendar[rows])
        return (functional.huber_loss(fitted, y, reduction="none") * w).sum() / w.sum()

    for _ in Trainer(nn.ModuleList([hidden, outputs]), _RECIPE).run(loss_of_a_batch):
        pass
    return hidden


def _fit_outputs(features: Tensor, load: Floats, weight: Floats, calendar: Ints) -> Tensor:
    """Ridge regression for each meter, on the days that it has."""
    found = torch.empty(len(load), features.shape[-1])
    penalty = torch.diag(torch.tensor([_RIDGE] * (features.shape[-1] - 1) + [1e-3]))
    for number in np.unique(calendar):
        x, among = features[number], np.flatnonzero(calendar == number)
        products = (x[:, :, None] * x[:, None]).flatten(1)
        for rows in np.array_split(among, -(-len(among) // _METERS_AT_A_TIME)):
            y, w = torch.as_tensor(np.nan_to_num(load[rows]).clip(-8, 8)), torch.as_tensor(weight[rows])
            found[rows.tolist()] = torch.linalg.solve((w @ products).view(-1, *penalty.shape) + penalty, (w * y) @ x)
    return found


def _weigh(features: Tensor, weights: Tensor, calendar: Ints) -> Tensor:
    """[meters, days] from [calendars, days, features] and [meters, features]."""
    result = features.new_empty(len(weights), features.shape[1])
    for number in np.unique(calendar):
        rows = torch.as_tensor(calendar == number)
        result[rows] = weights[rows] @ features[number].T
    return result
