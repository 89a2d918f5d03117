"""ILSTM against a plain LSTM in error and training time, with three optimisers, and without the vacation flag."""

from functools import partial

import numpy as np
import pandas as pd
import torch
from torch import nn

from benchmarks.papers.shared import INPUTS, buildings, mae, mean_and_spread, train
from benchmarks.shared import parser, print_markdown, sites
from metercast.forecasters.models.network.ilstm import PERIODS_HOURS, ClockedLstm
from metercast.forecasters.series.history import DayFlag

UNITS, SEEDS = 152, (0, 1)  # the paper's 150 units, rounded up to four equal modules
ADAM = partial(torch.optim.Adam, lr=0.015, betas=(0.85, 0.999))  # its β2 of 1.0 would never learn
RUNS = {
    "ILSTM, Adam": (PERIODS_HOURS, ADAM, None),
    "LSTM, Adam": ((1,), ADAM, None),
    "ILSTM, SGD": (PERIODS_HOURS, partial(torch.optim.SGD, lr=0.5), None),
    "ILSTM, AdaGrad": (PERIODS_HOURS, partial(torch.optim.Adagrad, lr=0.05), None),
    "ILSTM, Adam, without the vacation flag": (PERIODS_HOURS, ADAM, "vacation"),
}


def network(periods):
    return nn.Sequential(ClockedLstm(len(INPUTS), UNITS, periods), nn.Dropout(0.2), nn.Linear(UNITS, 24))


def has_term_dates(record):
    return (record.history_before(record.stop_hour).day_flags & DayFlag.VACATION.value).any()


def main():
    torch.set_flush_denormal(True)  # or the timings would be of vanishing gradients
    for folder, record in sites(parser(__doc__).parse_args(), has_term_dates):
        classrooms, table = buildings(folder, record, "classroom", 3).values(), {}
        for name, (periods, optimiser, removed) in RUNS.items():
            found = np.empty((len(SEEDS), len(classrooms), 3))
            for seed in SEEDS:
                for number, building in enumerate(one.without(removed) for one in classrooms):
                    trained, effort = train(partial(network, periods), building, seed, optimiser)
                    found[seed, number] = mae(trained, building, building.test), *effort
            table[name] = {
                "MAE, standardised": mean_and_spread(found[..., 0].mean(axis=1)),
                "steps": found[..., 1].mean(),
                "ms a step": found[..., 2].mean(),
            }
        print_markdown(pd.DataFrame.from_dict(table, orient="index").rename_axis(folder.name), digits=0)


if __name__ == "__main__":
    main()
