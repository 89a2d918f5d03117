"""Backtest each data set at its peers' origins, and score it by model and by lead, with a plot."""

import subprocess
import sys
import time

import pandas as pd
from matplotlib.figure import Figure

from benchmarks.shared import parser, print_markdown, scores, with_actuals

BANDS = {"1-2": (1, 2), "3-6": (3, 6), "7-12": (7, 12), "13-24": (13, 24)}
PLOTTED = {
    "blend": "metercast",
    "chronos-2": "Chronos-2",
    "lightgbm": "LightGBM",
    "mstl": "MSTL",
    "same-hour-last-week": "Last week",
}


def main():
    options = parser(__doc__)
    options.add_argument("--retrain", default="quarterly")
    options.add_argument("--reuse", action="store_true", help="score the forecasts of an earlier run")
    options.add_argument("--config", help="for the backtests, as to switch a model on")
    arguments = options.parse_args()
    arguments.results.mkdir(parents=True, exist_ok=True)
    figure = Figure(figsize=(11, 3.4), layout="constrained")
    for folder, axes in zip(
        arguments.datasets, figure.subplots(1, len(arguments.datasets), squeeze=False, sharey=True)[0], strict=True
    ):
        out, began_s = arguments.results / f"{folder.name}-{arguments.retrain}.parquet", time.monotonic()
        if not arguments.reuse:
            command = [
                "backtest",
                folder,
                "--origins",
                folder / "peers.parquet",
                "--retrain",
                arguments.retrain,
                "--out",
                out,
                *(["--config", arguments.config] if arguments.config else []),
            ]
            subprocess.run([sys.executable, "-m", "metercast", *command], check=True, stdout=subprocess.DEVNULL)
            print(f"{folder.name}: the backtest took {time.monotonic() - began_s:.0f} s")
        files = [out, folder / "peers.parquet", *arguments.results.glob(f"{folder.name}-peers.parquet")]
        rows = with_actuals(folder, pd.concat(map(pd.read_parquet, files), ignore_index=True))
        lead = (rows.time - rows.origin) // pd.Timedelta(hours=1) + 1
        by_lead = {f"leads {name}": scores(rows[lead.between(*band)]).mae_ratio for name, band in BANDS.items()}
        print_markdown(scores(rows).assign(**by_lead).sort_values("mae_ratio").rename_axis(folder.name))

        reference = (rows.actual - rows.kwh).abs()[rows.model == "chronos-2"].groupby(rows.meter).mean()
        curves = (
            ((rows.actual - rows.kwh).abs() / rows.meter.map(reference)).groupby([lead, rows.model]).mean().unstack()
        )
        for number, (model, label) in enumerate(PLOTTED.items()):
            if model in curves:
                axes.plot(curves[model], label=label, color=f"C{number}", lw=2.5 if model == "blend" else 1.3)
        axes.set(title=folder.name, xlabel="Hours ahead", xticks=[1, 6, 12, 18, 24], ylim=(0, 2.6))
        axes.grid(alpha=0.25)
    figure.axes[0].set_ylabel("Error / Chronos-2's mean error")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False)
    figure.savefig(arguments.results / "accuracy.png", dpi=110)


if __name__ == "__main__":
    main()
