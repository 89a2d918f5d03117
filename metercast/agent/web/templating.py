"""The templates, and how numbers look in them, for the status page and the report."""

import math
from datetime import date
from urllib.parse import urlencode

import jinja2
import numpy as np

_NOTHING = "\u2013"


def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": _number, "percent": _percent, "weekday": _weekday, "query": urlencode}
    return environment


def series(values: np.ndarray) -> list[float | None]:
    """For a chart."""
    return [float(f"{value:.5g}") if math.isfinite(value) else None for value in values.tolist()]


def _number(value: float) -> str:
    if not math.isfinite(value):
        return _NOTHING
    return f"{value:,.{0 if abs(value) >= 100 else 1 if abs(value) >= 1 else 3}f}"


def _percent(value: float, digits: int = 0) -> str:
    return f"{value:z.{digits}%}" if math.isfinite(value) else _NOTHING


def _weekday(iso_date: str) -> str:
    day = date.fromisoformat(iso_date)
    return f"{day:%a} {day.day} {day:%b}"
