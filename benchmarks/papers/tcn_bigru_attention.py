"""TCN-BiGRU-Attention as published, against its baselines and ablations and our pretrained form, on three offices."""

from collections import defaultdict
from functools import partial

import numpy as np
import pandas as pd
import torch
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from torch import nn

from benchmarks.papers.shared import INPUTS, buildings, mae, mean_and_spread, train
from benchmarks.shared import parser, print_markdown, sites
from metercast.forecasters.models.network.tcn_bigru_attention import CausalBlock
from metercast.forecasters.models.network.weights import shipped_network
from metercast.forecasters.models.network.windows import FIRST_DAY, WindowCutter
from metercast.forecasters.series.bad_data import hide_bad_data
from metercast.forecasters.series.spec import MEDIAN

WIDTH, ADAM = 24, partial(torch.optim.Adam, lr=0.01)
FULL = "TCN-BiGRU-Attention"


class Published(nn.Module):
    def __init__(self, tcn=True, gru_directions=2, attention=True, transformer=False):
        super().__init__()
        self.embed = nn.Linear(len(INPUTS), WIDTH)
        self.tcn = nn.Sequential(*(CausalBlock(WIDTH, dilation) for dilation in (1, 2, 4, 8, 16, 32, 64) if tcn))
        self.gru = gru_directions and nn.GRU(
            WIDTH, WIDTH // gru_directions, batch_first=True, bidirectional=gru_directions == 2
        )
        self.position = nn.Parameter(0.1 * torch.randn(168, WIDTH)) if transformer else None
        self.transformer = transformer and nn.TransformerEncoderLayer(WIDTH, 1, 2 * WIDTH, dropout=0, batch_first=True)
        self.score = attention and nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Tanh(), nn.Linear(WIDTH, 1))
        self.output = nn.Sequential(nn.Dropout(0.2), nn.Linear(WIDTH, 24))

    def forward(self, inputs):
        states = self.tcn(self.embed(inputs))
        if self.gru:
            states = self.gru(states)[0]
        if self.transformer:
            states = self.transformer(states + self.position)
        return self.output((self.score(states).softmax(1) * states).sum(1) if self.score else states[:, -1])


NETWORKS = {
    "GRU": partial(Published, tcn=False, gru_directions=1, attention=False),
    "TCN": partial(Published, gru_directions=0, attention=False),
    "TCN-GRU": partial(Published, gru_directions=1, attention=False),
    "Transformer": partial(Published, tcn=False, gru_directions=0, attention=False, transformer=True),
    FULL: Published,
    "without attention": partial(Published, attention=False),
    "without the BiGRU": partial(Published, gru_directions=0),
    "without the TCN": partial(Published, tcn=False),
}


def classical(model, building):
    (inputs, target), (test_inputs, test_target) = map(building.windows, (building.train, building.test))
    forecast = model.fit(inputs.flatten(1).numpy(), target.numpy()).predict(test_inputs.flatten(1).numpy())
    return np.abs(forecast - test_target.numpy()).mean()


def pretrained(history, building):
    """Like the others, it gets no weather forecast."""
    origins = building.first_column + building.test
    windows = WindowCutter(history).cut(np.full(len(origins), building.row), origins)
    hide_bad_data(windows.kwh)
    windows.weather[:, :, FIRST_DAY:] = np.nan
    actual = history.kwh[building.row, origins[:, None] + np.arange(24)]
    return np.abs(shipped_network().quantiles_kwh(windows)[..., MEDIAN] - actual).mean() / building.scale_kwh


def main():
    torch.set_flush_denormal(True)
    options = parser(__doc__)
    options.add_argument("--seeds", type=int, default=1, help="each takes about 20 minutes")
    arguments = options.parse_args()
    for folder, record in sites(arguments):
        offices = {name: one.without("vacation") for name, one in buildings(folder, record, "office", 3).items()}
        errors, history = defaultdict(lambda: defaultdict(list)), record.history_before(record.stop_hour)
        steps = defaultdict(list)
        for name, office in offices.items():
            inputs, target = office.windows(office.test)
            errors["last week's values"][name] = [(inputs[:, :24, 0] - target).abs().mean().item()]
            errors["linear regression"][name] = [classical(Ridge(1e-3), office._replace(steps=office.steps.double()))]
            for seed in range(arguments.seeds):
                forest = RandomForestRegressor(40, max_features=0.03, min_samples_leaf=3, random_state=seed)
                errors["random forest"][name].append(classical(forest, office))
                networks = {}
                for model, make in NETWORKS.items():
                    networks[model], effort = train(make, office, seed, ADAM)
                    steps[model].append(effort.steps)
                    errors[model][name].append(mae(networks[model], office, office.test))
                for removed in ("temperature", "wind", "load"):
                    errors[f"{removed} hidden"][name].append(mae(networks[FULL], office.without(removed), office.test))
                for other in sorted(offices.keys() - {name}):
                    errors["trained on another office"][other].append(
                        mae(networks[FULL], offices[other], offices[other].test)
                    )
            errors["metercast's pretrained form"][name] = [pretrained(history, office)]
        table = {
            model: {name: mean_and_spread(found[name], 2) for name in offices}
            | {"mean": np.mean([np.mean(by_seed) for by_seed in found.values()])}
            | {"steps": f"{np.mean(steps[model]):.0f}" if model in steps else ""}
            for model, found in errors.items()
        }
        print_markdown(pd.DataFrame.from_dict(table, orient="index").rename_axis("MAE, standardised"))


if __name__ == "__main__":
    main()
