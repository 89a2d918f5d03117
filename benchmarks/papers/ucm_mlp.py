"""The paper's 16 MLPs with and without the temperature's seasonal components: a year to train, the next to test."""

from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pandas as pd
import torch
from torch import nn
from torch.nn import functional

from benchmarks.papers.plateau import until_plateau
from benchmarks.papers.shared import mean_and_spread
from benchmarks.shared import parser, print_markdown, sites
from metercast.forecasters.models.daily.arma_lr import mean_share
from metercast.forecasters.models.daily.seasons import fit_seasons
from metercast.forecasters.models.daily.ucm_mlp import ACCEPTABLE_CV_RMSE, fit_ucm_mlp
from metercast.forecasters.series.arrays import known_mean
from metercast.forecasters.series.days import OUTLOOK_DAYS

LAYERS = ([12, 16, 32, 16, 12, 6], [18, 24, 48, 24, 18, 12], [24, 32, 64, 32, 24, 18], [12, 16, 32, 64, 32, 16, 12])
DESIGNS = list(product(LAYERS, (0.0, 0.01), (32, 64)))
YEAR, METERS, SEEDS = 364, 4, (0, 1, 2)
VALIDATING = np.arange(YEAR) // 7 % 5 == 4


class Mlps(nn.Module):
    """An MLP of its own for each of several runs, side by side: [days, runs, inputs] to [days, runs]."""

    def __init__(self, runs, widths, dropout):
        super().__init__()
        self.weights = nn.ParameterList(torch.randn(runs, *shape) / shape[0] ** 0.5 for shape in pairwise([*widths, 1]))
        self.norms = nn.ModuleList(nn.BatchNorm1d(runs * width) for width in widths[1:])
        self.bias, self.dropout = nn.Parameter(torch.zeros(runs)), nn.Dropout(dropout)

    def forward(self, values):
        for weight, norm in zip(self.weights, self.norms, strict=False):
            values = torch.einsum("dri,rio->dro", values, weight)
            values = self.dropout(norm(values.flatten(1)).view_as(values).relu())
        return (values * self.weights[-1][..., 0]).sum(-1) + self.bias


def forecast(inputs, kwh, layers, dropout, batch):
    """[seeds, meters, days] for the second year."""
    torch.manual_seed(0)
    mean, deviation = np.nanmean(kwh[:, :YEAR], 1)[:, None], np.nanstd(kwh[:, :YEAR], 1)[:, None]
    target = torch.tensor(np.tile((kwh - mean) / deviation, (len(SEEDS), 1)).T)
    inputs = torch.tensor(inputs, dtype=torch.float32)[:, None].expand(-1, target.shape[1], -1)
    network = Mlps(target.shape[1], [inputs.shape[-1], *layers], dropout)

    def error(days):
        losses = functional.mse_loss(network(inputs[days]), target[days].nan_to_num(), reduction="none")
        return (losses * target[days].isfinite()).mean()

    random, training, validation = np.random.default_rng(0), np.flatnonzero(~VALIDATING), np.flatnonzero(VALIDATING)
    optimiser = torch.optim.Adam(network.parameters(), 0.02)
    until_plateau(network, optimiser, lambda: error(random.choice(training, batch)), lambda: error(validation), 25)
    return mean + deviation * network.eval()(inputs[YEAR:]).detach().numpy().T.reshape(len(SEEDS), len(kwh), -1)


def errors(forecasts, actual):
    """MAPE and CV(RMSE), in per cent."""
    miss = forecasts - actual
    return 100 * np.array([mean_share(miss, actual), np.sqrt(known_mean(miss**2)) / known_mean(actual)])


def main():
    table = {}
    for folder, record in sites(parser(__doc__).parse_args()):
        days, first = record.days_before(record.stop_hour, 2 * YEAR), np.s_[:, : YEAR + OUTLOOK_DAYS]
        first_year = replace(
            days, today=days.today - YEAR, kwh=days.kwh[:, :YEAR], weather=days.weather[first], flags=days.flags[first]
        )
        seasons = fit_seasons(first_year)
        temperature = seasons.temperatures(days)
        plain = [temperature, np.abs(temperature - 18), temperature - days.weather[1], (days.numbers + 3) % 7]
        inputs = np.column_stack([*plain, *seasons.on(days.numbers)[0]])[: 2 * YEAR]
        inputs = np.nan_to_num((inputs - np.nanmean(inputs[:YEAR], axis=0)) / np.nanstd(inputs[:YEAR], axis=0))
        rows = np.flatnonzero(np.isfinite(days.kwh).mean(axis=1) > 0.9)[:METERS]
        kwh = days.kwh[rows]
        for name, count in (("without the components", len(plain)), ("with them", inputs.shape[1])):
            found = errors(
                np.array([forecast(inputs[:, :count], kwh, *design) for design in DESIGNS]), kwh[:, YEAR:]
            ).mean(-1)
            table[f"{folder.name}, {name}"] = {
                f"{measure}, {which}": mean_and_spread(pick(by_design, axis=0), 1)
                for measure, by_design in zip(("MAPE", "CV(RMSE)"), found, strict=True)
                for which, pick in (("mean of 16", np.mean), ("best", np.min))
            }
        ours = fit_ucm_mlp(first_year, seasons).expected_kwh(days, np.arange(len(days.kwh)))[:, YEAR : 2 * YEAR]
        mape, cv_rmse = errors(np.maximum(ours, 0), days.kwh[:, YEAR:])
        table[f"{folder.name}, metercast's form"] = {
            "MAPE, mean of 16": f"{mape[rows].mean():.1f}",
            "CV(RMSE), mean of 16": f"{cv_rmse[rows].mean():.1f}",
        }
        meeting = (cv_rmse < 100 * ACCEPTABLE_CV_RMSE).sum()
        print(f"{folder.name}: metercast's form meets the bar on {meeting} of {len(cv_rmse)} meters.")
    print_markdown(pd.DataFrame.from_dict(table, orient="index").rename_axis("%"))


if __name__ == "__main__":
    main()
