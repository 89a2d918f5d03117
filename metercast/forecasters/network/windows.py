"""Cut the network's raw input out of a history: days on the wall clock, counted back from an origin."""

from typing import NamedTuple

import numpy as np

from metercast.forecasters.cleaning import hide_faults
from metercast.forecasters.history import DAY, WEEK, Flags, Floats, History, Ints

RECENT_DAYS = 56
# The fortnight around this day last year, then the last eight weeks, then the day to forecast.
DAYS_AGO = np.concatenate([np.arange(372, 356, -1), np.arange(RECENT_DAYS, -1, -1)])
_HOUR_OFFSETS = np.arange(DAY) - DAY * DAYS_AGO[:, None]


class Windows(NamedTuple):
    """A batch of windows. Each day starts at the origin's hour of the day, and NaN is unknown."""

    kwh: Floats  # [windows, days, 24], the last day always unknown
    weather: Floats  # [windows, WEATHER, days, 24]
    day_flags: Flags  # [windows, days, 24]
    site_anomaly: Floats  # [windows, 168]
    wall_hour: Ints  # [windows], of the origin
    kind: Ints  # [windows]


def cut_windows(history: History, rows: Ints, origins: Ints) -> Windows:
    """The windows of these meters at these origin columns, or at one origin that they share."""
    wall_hour = history.wall_hour[origins]
    columns = history.columns_at(wall_hour[:, None, None] + _HOUR_OFFSETS)
    past = np.where(columns < origins[:, None, None], columns, -1)
    kwh = history.load_at(rows[:, None, None], past)
    hide_faults(kwh)
    hours = len(history.wall_hour)
    last_week = past.reshape(len(origins), -1)[:, -WEEK - DAY : -DAY]
    anomaly = history.site_anomaly.take(history.kind[rows, None] * hours + last_week, mode="clip")
    weather = np.where(columns < 0, np.float32("nan"), history.weather.take(columns, axis=1))
    return Windows(
        kwh=kwh,
        weather=weather.swapaxes(0, 1).repeat(len(rows) // len(origins), axis=0),
        day_flags=history.day_flags.take(history.calendar[rows, None, None] * hours + np.maximum(columns, 0)),
        site_anomaly=np.where(last_week < 0, np.float32("nan"), anomaly),
        wall_hour=wall_hour.repeat(len(rows) // len(origins)),
        kind=history.kind[rows],
    )


def join_windows(batches: list[Windows]) -> Windows:
    return Windows(*(np.concatenate(parts) for parts in zip(*batches, strict=True)))
