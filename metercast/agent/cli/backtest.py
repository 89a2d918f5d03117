"""The backtest command."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from metercast.agent.cli.shared import (
    DEFAULT_CONFIG,
    OptionalConfigOption,
    hour_bounds,
    open_store,
    print_table,
    progress_bar,
    read_config,
)
from metercast.agent.errors import UserError

if TYPE_CHECKING:
    from metercast.agent.core.backtest import Scoreboard

app = typer.Typer()

_QUARTERLY = "0 3 1 1,4,7,10 *"


@app.command(epilog="Example: metercast backtest --start 2026-09-01 --retrain off")
def backtest(
    dataset: Annotated[
        Path | None, typer.Argument(metavar="[DATASET]", help="A data set folder; by default the store.")
    ] = None,
    origins: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Parquet with the meter and origin pairs to forecast.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write every model's forecasts, as Parquet.")] = None,
    retrain: Annotated[
        Literal["weekly", "quarterly", "off"], typer.Option(help="How often to fine-tune.")
    ] = "quarterly",
    weather: Annotated[Literal["auto", "none"], typer.Option(help="With none, no weather is known ahead.")] = "auto",
    start: Annotated[
        str | None, typer.Option(metavar="TIME", help="Start here, with the earlier hours as history.")
    ] = None,
    end: Annotated[str | None, typer.Option(metavar="TIME", help="The last date, or the time to stop before.")] = None,
    config: OptionalConfigOption = None,
) -> None:
    """Replay the store or a data set through the live engine, and score every model."""
    import numpy as np
    import pandas as pd

    from metercast.agent.config.schema import Training
    from metercast.agent.core import backtest as replay
    from metercast.agent.core.backtest_inputs import dataset_sites, read_origins, stored_sites
    from metercast.agent.core.networks import use_threads
    from metercast.agent.core.schedule import TrainingSchedule
    from metercast.forecasters.ledger import is_learning_origin
    from metercast.forecasters.network.weights import shipped_network
    from metercast.forecasters.tcn_bigru_attention import choose_device

    if out and (out.is_dir() or not out.absolute().parent.is_dir()):
        raise UserError(f"--out: {out} can't be written. Name a file in a folder that exists.")
    if dataset:
        settings = read_config(config) if config else None
        sites = dataset_sites(dataset, settings)
    else:
        with open_store(config or DEFAULT_CONFIG) as (settings, store):
            sites = stored_sites(store, settings, time.time())
    training = settings.training if settings else Training()
    use_threads(training.threads)
    asked = read_origins(origins, [record for record, _ in sites]) if origins else None
    weekly = training.schedule if training.schedule != "off" else Training().schedule
    crontab = {"weekly": weekly, "quarterly": _QUARTERLY, "off": "off"}[retrain]
    boards, tables = [], []
    for record, outlook in sites:
        site_time, everyone = record.roster.time, np.arange(len(record.roster.ids))
        first, stop = hour_bounds(site_time, start, end)
        first, stop = max(first, record.first_hour + 1), min(stop, record.stop_hour + 1)
        rows_at = (
            asked[record.roster.site]
            if asked
            else {
                hour: everyone for hour in range(max(first, record.first_hour + 168), stop) if is_learning_origin(hour)
            }
        )
        stop = min(stop, max(rows_at, default=first) + 1)
        schedule = TrainingSchedule(crontab, site_time.zone, early_on_drift=retrain == "weekly")
        outlook = outlook if weather == "auto" else lambda _: replay.NO_OUTLOOK  # noqa: PLW2901
        run = replay.Backtest(
            record, shipped_network(), outlook, schedule, training.steps, choose_device(training.device)
        )
        board, batches = replay.Scoreboard(record), []
        with progress_bar(f"Backtest of {record.roster.site}", max(stop - first, 1)) as show:
            for done, (_, forecasts) in enumerate(run.run(first, stop, rows_at.get), 1):
                if forecasts:
                    board.add(forecasts)
                    batches += [forecasts] if out else []
                show(done)
        boards.append(board)
        tables += [replay.forecast_table(record, batches)] if batches else []
    if not tables and not any(board.sums.any() for board in boards):
        raise UserError("There was nothing to score. A backtest needs over a week of hours, between --start and --end.")
    if out:
        pd.concat(tables, ignore_index=True).to_parquet(out)
    used = "measured weather stood in for a forecast" if dataset else "only the forecasts that the service had"
    print(f"Weather: {used if weather == 'auto' else 'none was known ahead'}. Retraining: {retrain}.")
    _print_scores(boards)


def _print_scores(boards: list["Scoreboard"]) -> None:
    import numpy as np

    from metercast.agent.core.backtest import ALL_MODELS, pooled_scores

    def typical(values: np.ndarray, style: str) -> str:
        return format(np.nanmedian(values), style) if np.isfinite(values).any() else "-"

    scores, styles = pooled_scores(boards), (".3f", ".1%", "+.3f", ".1%", ".1%")
    print(
        f"Medians over {np.isfinite(scores.mae_kwh[0]).sum()} meters. Skill is the share of last week's values' error "
        "that is avoided."
    )
    rows = [
        (model, *(typical(score[n], style) for score, style in zip(scores, styles, strict=True)))
        for n, model in enumerate(ALL_MODELS)
    ]
    print_table(["model", "MAE, kWh", "CV(RMSE)", "bias, kWh", "in 80 % band", "skill"], rows)
