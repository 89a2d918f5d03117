"""What the benchmarks share: the scoring of forecasts against a data set's frozen peers, and Markdown tables."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from metercast.agent.files.datasets import read_dataset
from metercast.agent.training.serving_networks import use_threads
from metercast.forecasters.engine.replay import Backtest
from metercast.forecasters.models.base import NETWORK
from metercast.forecasters.models.network.weights import shipped_network

KEY = ["meter", "origin", "time"]


def parser(description):
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("datasets", nargs="+", type=Path, help="data set folders; each one's largest site is used")
    arguments.add_argument("--results", type=Path, default=Path("build/results"), help="where forecasts are kept")
    return arguments


def sites(arguments, suits=lambda record: True):
    use_threads(1)
    arguments.results.mkdir(parents=True, exist_ok=True)
    for folder in arguments.datasets:
        yield folder, max(filter(suits, read_dataset(folder)), key=lambda record: len(record.kwh))


def plain_backtest(record):
    return Backtest(record, {NETWORK: shipped_network()})


def with_actuals(folder, forecasts):
    load = pd.read_parquet(folder / "load.parquet")
    forecasts = forecasts.astype({"meter": str, "model": str})
    return forecasts.assign(
        actual=load.to_numpy()[load.index.get_indexer(forecasts.time), load.columns.get_indexer(forecasts.meter)]
    )


def scores(rows, reference="chronos-2"):
    """By model: errors relative to the reference's on the same hours, as geometric means over meters, and coverage."""
    miss = rows.actual.to_numpy()[:, None] - rows[["p10", "kwh", "p90"]].to_numpy()
    levels = np.array([0.1, 0.5, 0.9])
    rows = rows.assign(mae=np.abs(miss[:, 1]), pinball=np.maximum(levels * miss, (levels - 1) * miss).sum(axis=1))
    rows = rows.assign(cover80=rows.actual.between(rows.p10, rows.p90).where(rows.p10.notna()).astype(float))
    paired = rows.dropna(subset="actual").merge(
        rows.loc[rows.model == reference, [*KEY, "mae", "pinball"]], on=KEY, suffixes=("", "_ref")
    )
    by_meter = paired.groupby(["model", "meter"])[["mae", "pinball", "mae_ref", "pinball_ref"]].mean()
    by_meter = by_meter[(by_meter.mae > 0) & (by_meter.mae_ref > 0)]
    ratios = {
        f"{name}_ratio": np.exp(np.log(by_meter[name] / by_meter[f"{name}_ref"]).groupby("model").mean())
        for name in ("mae", "pinball")
    }
    # Hours of exactly zero, such as a solar array's nights, would flatter any interval.
    covered = {"cover80": paired, "cover80_running": paired[paired.actual != 0]}
    return pd.DataFrame(ratios | {name: some.groupby("model").cover80.mean() for name, some in covered.items()})


def print_markdown(table, digits=3):
    table = table.reset_index()
    rows = [
        [f"{cell:.{digits}f}".replace("nan", "") if isinstance(cell, float) else str(cell) for cell in row]
        for row in table.astype(object).to_numpy()
    ]
    for row in ([str(name) for name in table.columns], ["---"] * table.shape[1], *rows):
        print("|", " | ".join(row), "|")
    print(flush=True)
