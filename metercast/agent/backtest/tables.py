"""A backtest's scores, as the tables that it prints."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from metercast.forecasters.engine.scoring import ALL_DAILY_MODELS, daily_scores
from metercast.forecasters.monitoring.scores import Sums, scores_from, typical

_COLUMNS = {"MAE": ".3f", "CV(RMSE)": ".1%", "bias": "+.3f", "in 80 % band": ".1%", "skill": ".1%"}
_BANDS = {"day 1": slice(0, 24), "day 2": slice(24, 48), "days 3-7": slice(48, None)}
_METERS_LISTED = 100


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def hourly_tables(parts: list[dict[str, Sums]], meters: list[tuple[str, str]]) -> Iterator[Table]:
    """`parts` has each job's sums by model, and `meters` the id and kind of their rows."""
    models = dict.fromkeys(model for part in parts for model in part)
    by_model = {model: np.concatenate([part[model].sum(axis=1) for part in parts if model in part]) for model in models}
    blend, (ids, kinds) = np.concatenate([part["blend"] for part in parts]), np.array(meters).T
    by_meter = by_model["blend"]
    scored = np.flatnonzero(by_meter.any(axis=1))
    title = f"Medians over {len(scored)} meters. Skill is the share of last week's values' error that is avoided."
    yield _table(f"{title}\nMAE and bias are in each meter's unit.", "model", by_model)
    if len(bands := {name: blend[:, leads].sum(axis=1) for name, leads in _BANDS.items() if blend[:, leads].size}) > 1:
        yield _table("The blend, by how far ahead it looks:", "band", bands)
    yield _table("The blend, by kind:", "kind", {kind: by_meter[kinds == kind] for kind in sorted(set(kinds[scored]))})
    worst = scored[np.argsort(-scores_from(by_meter[scored]).cv_rmse)][:_METERS_LISTED]
    which = f"the {len(worst)} meters with the largest errors" if len(worst) < len(scored) else "meter, worst first"
    yield _table(f"The blend, by {which}:", "meter", {ids[row]: by_meter[[row]] for row in worst})


def daily_table(forecasts: pd.DataFrame) -> Table:
    scores = daily_scores(forecasts).to_dict("index")
    columns = [(0, "mape", ".2%"), (0, "bias", "+.2%"), (0, "coverage", ".1%")]
    columns += [(1, "mape", ".2%"), (6, "mape", ".2%"), (6, "coverage", ".1%")]
    rows = [
        [model, *(_shown(scores.get((model, ahead), {}).get(name, math.nan), style) for ahead, name, style in columns)]
        for model in ALL_DAILY_MODELS
    ]
    title = f"Days forecast at their midnight, and later ones. Medians over {forecasts.meter.nunique()} meters."
    return Table(title, ["model", "MAPE", "bias", "in 80 % band", "MAPE, day 2", "MAPE, day 7", "in band, day 7"], rows)


def _table(title: str, label: str, sums: dict[str, Sums]) -> Table:
    rows = [
        [name, *map(_shown, map(typical, scores_from(some)), _COLUMNS.values(), strict=True)]
        for name, some in sums.items()
    ]
    return Table(title, [label, *_COLUMNS], rows)


def _shown(value: float, style: str) -> str:
    return format(value, style) if math.isfinite(value) else "-"
