"""Cut the network's raw input out of a history: days on the wall clock, counted back from an origin."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nan

from metercast.forecasters.cleaning import hide_faults
from metercast.forecasters.history import DAY, WEEK, History, Ints

RECENT_DAYS = 56
# The fortnight around this day last year, then the last eight weeks, then the day to forecast.
DAYS_AGO = np.concatenate([np.arange(372, 356, -1), np.arange(RECENT_DAYS, -1, -1)])
_HOUR_OFFSETS = np.arange(DAY) - DAY * DAYS_AGO[:, None]


class Windows(NamedTuple):
    """A batch of windows. Each day starts at the origin's hour of the day, and NaN is unknown."""

    kwh: Tensor  # [windows, days, 24], the last day always unknown
    weather: Tensor  # [windows, WEATHER, days, 24], or one for all if they share their origin
    day_flags: Tensor  # [windows, days, 24]
    site_anomaly: Tensor  # [windows, 168]
    wall_hour: Tensor  # [windows], of the origin
    kind: Tensor  # [windows]


class WindowCutter:
    """Puts a history on a device once, and gathers each batch there. On the CPU nothing is copied."""

    def __init__(self, history: History, device: str = "cpu") -> None:
        self._history, self._device = history, device
        self._kwh, self._weather, self._day_flags, self._site_anomaly, self._columns, self._hour_offsets = (
            self._tensor(array)
            for array in (
                *(history.kwh, history.weather, history.day_flags, history.site_anomaly),
                *(history.column_of_wall_hour, _HOUR_OFFSETS),
            )
        )

    def cut(self, rows: Ints, origins: Ints) -> Windows:
        """The windows of these meters at these origin columns, or at one origin that they share."""
        history = self._history
        row, origin, wall_hour, kind, calendar = map(
            self._tensor, (rows, origins, history.wall_hour[origins], history.kind[rows], history.calendar[rows])
        )
        offsets = wall_hour[:, None, None] + (self._hour_offsets - int(history.wall_hour[0]))
        columns = self._columns.take(offsets.clamp(0, len(self._columns) - 1))
        unknown = (offsets < 0) | (columns >= origin[:, None, None])
        kwh = _gather(self._kwh, row, columns) + torch.where(unknown, nan, 0.0)
        hide_faults(kwh)
        last_week = np.s_[:, -WEEK // DAY - 1 : -1]
        anomaly = _gather(self._site_anomaly, kind, columns[last_week]).masked_fill_(unknown[last_week], nan)
        return Windows(
            kwh=kwh,
            weather=self._weather[:, columns].masked_fill_(offsets < 0, nan).swapaxes(0, 1).contiguous(),
            day_flags=_gather(self._day_flags, calendar, columns),
            site_anomaly=anomaly.flatten(1),
            wall_hour=wall_hour.expand(len(rows)).clone(),
            kind=kind,
        )

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self._device)


def _gather(table: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    if len(columns) == 1:  # several times faster on a CPU
        return table[rows].gather(1, columns.flatten(1).expand(len(rows), -1)).unflatten(1, columns.shape[1:])
    return table.take(rows[:, None, None] * table.shape[1] + columns)


def join_windows(batches: list[Windows]) -> Windows:
    return Windows(*(torch.cat(parts) for parts in zip(*batches, strict=True)))
