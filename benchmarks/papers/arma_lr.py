"""Daily ARMA-LR against ARMA, LR, SVR and an LSTM by cluster, over each data set's last 150 days, and the APF line."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.svm import SVR
from torch import nn
from torch.nn import functional

from benchmarks.papers.plateau import until_plateau
from benchmarks.papers.shared import mean_and_spread
from benchmarks.shared import parser, print_markdown, sites
from metercast.forecasters.models.arma_lr import DAYS
from metercast.forecasters.models.daily.arma_lr import CLUSTERS, JUDGED_DAYS, fit_clusters, mean_share, one_day_ahead

TRAINING_DAYS, SEEDS = 100, (0, 1, 2)  # as the paper's first period


class Lstm(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.output = nn.LSTM(1, 16, batch_first=True), nn.Linear(16, 1)

    def forward(self, days):
        return self.output(self.lstm(days[..., None])[0][:, -1])[:, 0]


def lstm(inputs, target, test_inputs, seed):
    torch.manual_seed(seed)
    network, inputs, target = Lstm(), torch.tensor(inputs), torch.tensor(target)
    validating = torch.arange(len(target)) % 5 == 4

    def error(days):
        return lambda: functional.mse_loss(network(inputs[days]), target[days])

    until_plateau(network, torch.optim.Adam(network.parameters(), 0.03), error(~validating), error(validating), 10)
    return network(torch.tensor(test_inputs)).detach().numpy()


def learnt(kwh, forecast):
    """A model of each meter's next day from its last 15, fitted on the 100 days before the judged ones."""
    for days in kwh[:, -JUDGED_DAYS - TRAINING_DAYS - DAYS :]:
        mean, deviation = np.nanmean(days[:-JUDGED_DAYS]), np.nanstd(days[:-JUDGED_DAYS])
        windows = sliding_window_view(pd.Series((days - mean) / deviation).ffill().fillna(0).to_numpy(), DAYS + 1)
        past, test = windows[:TRAINING_DAYS], windows[TRAINING_DAYS:]
        yield mean + deviation * forecast(past[:, :-1], past[:, -1], test[:, :-1])


def main():
    table = {}
    for folder, record in sites(parser(__doc__).parse_args()):
        days = record.days_before(record.stop_hour, 500)
        whole = np.isfinite(days.kwh[:, -JUDGED_DAYS - TRAINING_DAYS :]).mean(axis=1) > 0.9
        kwh, kind = days.kwh[whole], days.kind[whole]
        clusters, actual = fit_clusters(replace(days, kwh=kwh[:, :-JUDGED_DAYS], kind=kind)), kwh[:, -JUDGED_DAYS:]
        (arma, line), weight = one_day_ahead(kwh[:, -JUDGED_DAYS - DAYS :]), clusters.arma_weight[:, None]
        forecasts = {
            "ARMA": [arma],
            "LR": [line],
            "ARMA-LR": [weight * arma + (1 - weight) * line],
            "SVR": [list(learnt(kwh, lambda inputs, target, test: SVR().fit(inputs, target).predict(test)))],
            "LSTM": [list(learnt(kwh, lambda *data, seed=seed: lstm(*data, seed))) for seed in SEEDS],
        }
        mape = {model: 100 * mean_share(np.array(runs) - actual, actual) for model, runs in forecasts.items()}
        apf = 100 * mean_share(np.diff(actual), actual[:, :-1])
        groups = {name: clusters.cluster == number for number, name in enumerate(CLUSTERS)} | {"all": apf >= 0}
        for name, rows in groups.items():
            found = {"meters": rows.sum(), "weight": f"{weight[rows][0, 0]:.2f}" if name != "all" else ""}
            found |= {model: mean_and_spread(errors[:, rows].mean(axis=1), 1) for model, errors in mape.items()}
            x, y = apf[rows], mape["ARMA-LR"][0, rows]
            fitted = (
                "{:.2f} APF {:+.1f}, R² {:.2f}".format(*np.polyfit(x, y, 1), np.corrcoef(x, y)[0, 1] ** 2)
                if len(x) > 3
                else ""
            )
            table[f"{folder.name}, {name}"] = found | {"line": fitted}
    print_markdown(pd.DataFrame.from_dict(table, orient="index").rename_axis("MAPE, %"))


if __name__ == "__main__":
    main()
