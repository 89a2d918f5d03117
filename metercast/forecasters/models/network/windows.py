"""Cut the network's raw input out of a history: days on the meter's clock, counted back from an origin."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nan

from metercast.forecasters.series.arrays import Ints, Mask
from metercast.forecasters.series.history import History
from metercast.forecasters.series.kinds import KINDS
from metercast.forecasters.series.site_time import DAY, WEEK
from metercast.forecasters.series.sun import sun_direction

SOLAR = KINDS.index("solar")
RECENT_DAYS = 56
MOST_DAYS_AHEAD = WEEK // DAY
# A window's days: the fortnight around this day last year, the last eight weeks, and the days to forecast.
DAYS_AGO = np.concatenate([np.arange(372, 356, -1), np.arange(RECENT_DAYS, -MOST_DAYS_AHEAD, -1)])
FIRST_DAY = int(np.count_nonzero(DAYS_AGO > 0))  # the place among them of the first day to forecast
LAST_DAY = FIRST_DAY - 1  # and of the last day that has load
PAST, FIRST = slice(0, FIRST_DAY), slice(FIRST_DAY, FIRST_DAY + 1)
LAST_WEEK = slice(FIRST_DAY - WEEK // DAY, FIRST_DAY)
_HOUR_OFFSETS = np.arange(DAY) - DAY * DAYS_AGO[:, None]


class Windows(NamedTuple):
    """A batch of windows. Each day starts at the origin's hour of the day, and NaN is unknown.

    The windows come in groups of equal size, which share an origin, a calendar and a clock.
    """

    kwh: Tensor  # [windows, past days + 1, 24], the last day always unknown
    weather: Tensor  # [groups, WEATHER, days, 24]
    sun: Tensor  # [groups, 3, days, 24], its direction: east, north and up
    day_flags: Tensor  # [groups, days, 24]
    site_anomaly: Tensor  # [windows, 168]
    wall_hour: Tensor  # [groups], of the origin
    kind: Tensor  # [windows]

    def to(self, device: torch.device) -> "Windows":
        return Windows(*(part.to(device) for part in self))

    def until(self, horizon_hours: int) -> "Windows":
        """Without the days to forecast that lie beyond a horizon."""
        days = slice(0, FIRST_DAY + days_in(horizon_hours))
        return self._replace(
            weather=self.weather[:, :, days], sun=self.sun[:, :, days], day_flags=self.day_flags[:, days]
        )


def days_in(horizon_hours: int) -> int:
    return min(-(-horizon_hours // DAY), MOST_DAYS_AHEAD)


def follows_the_sun(history: History, rows: Ints) -> Mask:
    """A solar array keeps neither daylight saving nor days off. Every other meter follows the wall clock."""
    return np.asarray(history.kind[rows] == SOLAR)


def columns_after(history: History, rows: Ints, origins: Ints, hours: Ints) -> Ints:
    """[origins, hours]: the columns so many hours from each origin on its meter's clock. Outside the history, -1."""
    wall_hours = history.wall_hour[origins, None] + hours
    by_wall_clock = np.where(wall_hours > history.wall_hour[-1], -1, history.columns_at(wall_hours))
    columns = np.where(follows_the_sun(history, rows)[:, None], origins[:, None] + hours, by_wall_clock)
    return np.where((columns < 0) | (columns >= len(history.wall_hour)), -1, columns)


class WindowCutter:
    """Puts a history on a device once, and gathers each batch there. On the CPU nothing is copied."""

    def __init__(self, history: History, device: str = "cpu") -> None:
        self._history, self._device = history, device
        self._kwh, self._weather = self._tensor(history.kwh), self._tensor(history.weather)
        self._site_anomaly = self._tensor(history.site_anomaly)

    def cut(self, rows: Ints, origins: Ints, horizon_hours: int = DAY) -> Windows:
        """A group of windows at each origin column, with the meters in `rows` shared out evenly among the groups.

        Bad data is still in them, as hiding it costs less for a whole batch.
        """
        history, firsts = self._history, rows[:: len(rows) // len(origins)]
        offsets = _HOUR_OFFSETS[: FIRST_DAY + days_in(horizon_hours)]
        hours = columns_after(history, firsts, origins, offsets.ravel()).reshape(-1, *offsets.shape)
        nan_if_outside, nan_if_unknown = (
            self._tensor(np.where(mask, np.float32(nan), 0))
            for mask in (hours < 0, (hours < 0) | (hours >= origins[:, None, None]))
        )
        columns, kind = self._tensor(np.maximum(hours, 0)), history.kind[rows]

        def gather(table: Tensor, table_rows: Ints, days: slice) -> Tensor:
            return self._gather(table, table_rows, columns[:, days]).add_(nan_if_unknown[:, None, days]).flatten(0, 1)

        weather = self._weather.index_select(1, columns.flatten()).unflatten(1, columns.shape).add_(nan_if_outside)
        has_calendar = (hours >= 0) & ~follows_the_sun(history, firsts)[:, None, None]
        sun = sun_direction(
            history.first_hour + np.where(hours < 0, origins[:, None, None] + offsets, hours), history.location
        )
        return Windows(
            kwh=gather(self._kwh, rows, slice(0, FIRST_DAY + 1)),
            weather=weather.swapaxes(0, 1).contiguous(),
            sun=self._tensor(sun.swapaxes(0, 1)).contiguous(),
            day_flags=self._tensor(history.day_flags[history.calendar[firsts, None, None], hours] * has_calendar),
            site_anomaly=gather(self._site_anomaly, kind, LAST_WEEK).flatten(1),
            wall_hour=self._tensor(history.wall_hour[origins]),
            kind=self._tensor(kind),
        )

    def _gather(self, table: Tensor, rows: Ints, columns: Tensor) -> Tensor:
        """[groups, windows in each, days, 24]"""
        if len(columns) > 1:
            return table.take(self._tensor(rows.reshape(len(columns), -1, 1, 1) * table.shape[1]) + columns[:, None])
        shared = table[rows.min() : rows.max() + 1].index_select(1, columns.flatten())  # several times faster on a CPU
        return shared.index_select(0, self._tensor(rows - rows.min())).view(1, len(rows), *columns.shape[1:])

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self._device)


def join_windows(batches: list[Windows]) -> Windows:
    return Windows(*(torch.cat(parts) for parts in zip(*batches, strict=True)))


def for_each_window(by_group: Tensor, windows: int) -> Tensor:
    return by_group[:, None].expand(-1, windows // len(by_group), *by_group.shape[1:]).flatten(0, 1)


def earlier(days: slice, count: int) -> slice:
    """The days that lie `count` days before these."""
    return slice(days.start - count, days.stop - count)


def year_before(days: slice) -> slice:
    """The days that lie 52 weeks before these."""
    return earlier(days, FIRST_DAY - int(np.count_nonzero(DAYS_AGO > 364)))
