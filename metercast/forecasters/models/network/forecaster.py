"""A network as a forecaster."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from metercast.forecasters.models.base import NewHours
from metercast.forecasters.models.network.base import Network
from metercast.forecasters.models.network.repeated_values import pull_to_levels
from metercast.forecasters.models.network.solar_nights import solar_by_day_only
from metercast.forecasters.models.network.windows import (
    FIRST_DAY,
    SOLAR,
    WindowCutter,
    Windows,
    days_in,
    follows_the_sun,
    for_each_window,
    join_windows,
)
from metercast.forecasters.series.arrays import Floats, Ints, in_groups
from metercast.forecasters.series.bad_data import hide_bad_data
from metercast.forecasters.series.history import History
from metercast.forecasters.series.site_time import DAY
from metercast.forecasters.series.threads import for_each

BATCH_WINDOWS = {"cpu": 128, "cuda": 4096}  # on a CPU, what stays in its cache
_RECENT_DAYS = 28
_LEVEL_DAYS = 14
_MOST_SILENT_DAYS = 7  # training has no longer silence, so after it the other models serve


class Piece(NamedTuple):
    """One group of windows. It keeps nothing of the history, so that may move on."""

    windows: Windows
    places: Ints  # among the rows that were asked for
    leads: Ints  # the wall-clock hour of each lead, as a clock change repeats or skips one


def cut_pieces(history: History, rows: Ints, origin: int, horizon_hours: int = DAY) -> Iterator[Piece]:
    cutter = WindowCutter(history)
    for places in _alike_groups(history, rows, "cpu"):
        yield _cut_piece(cutter, history, rows, places, origin, horizon_hours)


def _alike_groups(history: History, rows: Ints, device: str) -> Iterator[Ints]:
    """Places among the rows. The meters of a group keep one clock and one calendar."""
    clocks = np.where(follows_the_sun(history, rows), -1, history.calendar[rows])
    for clock in set(clocks.tolist()):
        yield from in_groups(np.flatnonzero(clocks == clock), BATCH_WINDOWS[device])


def _cut_piece(
    cutter: WindowCutter, history: History, rows: Ints, places: Ints, origin: int, horizon_hours: int
) -> Piece:
    windows, hours = (
        cutter.cut(rows[places], np.array([origin]), horizon_hours),
        np.arange(DAY * days_in(horizon_hours)),
    )
    if follows_the_sun(history, rows[places])[0]:
        return Piece(windows, places, hours)
    within = np.minimum(hours, len(history.wall_hour) - 1 - origin)
    by_wall_clock = (hours + history.wall_hour[origin + within] - history.wall_hour[origin] - within).clip(min=0)
    by_wall_clock[:DAY] = by_wall_clock[:DAY].clip(max=DAY - 1)  # the first day is the same with any horizon
    return Piece(windows, places, by_wall_clock)


class NetworkForecaster:
    def __init__(
        self,
        network: Network,
        device: str = "cpu",
        on_device_failure: Callable[[Exception], None] | None = None,
        horizon_hours: int = DAY,
    ) -> None:
        """With `on_device_failure`, a failing GPU is reported to it and the CPU takes over.

        It forecasts whole days, up to the network's own horizon. A day is the same whichever horizon is asked for.
        """
        self._device, self._on_device_failure = device, on_device_failure
        self.horizon_hours = DAY * days_in(min(horizon_hours, network.spec.horizon_hours))
        self._network = network.eval()
        self._on_device: Network | None = None

    def learn(self, history: History, hours: NewHours) -> None:
        """It learns by weekly retraining, not by the hour."""

    def forecast(self, history: History, rows: Ints, origin: int) -> Floats:
        """kWh [rows, horizon, 4]: the three quantiles and the mean."""

        def work(network: Network) -> Floats:
            forecast = replace(network.spec, horizon_hours=self.horizon_hours).unknown(len(rows))
            cutter = WindowCutter(history, self._device)

            def fill(places: Ints) -> None:
                piece = _cut_piece(cutter, history, rows, places, origin, self.horizon_hours)
                (forecast[places],) = self._forecast(network, [piece])

            for_each(fill, _alike_groups(history, rows, self._device))
            return forecast

        return self._on_any_device(work)

    def forecast_pieces(self, pieces: list[Piece]) -> list[Floats]:
        """Pieces of one size and horizon, from any origins, as one batch."""
        return self._on_any_device(lambda network: self._forecast(network, pieces))

    def _on_any_device[Result](self, work: Callable[[Network], Result]) -> Result:
        if self._device != "cpu":
            try:
                self._on_device = self._on_device or self._network.copy_to(self._device)
                return work(self._on_device)
            except (RuntimeError, AssertionError) as error:  # torch asserts when it has no CUDA
                if not self._on_device_failure:
                    raise
                self._on_device_failure(error)
                self._device, self._on_device = "cpu", None
        return work(self._network)

    def _forecast(self, network: Network, pieces: list[Piece]) -> list[Floats]:
        windows = join_windows([piece.windows.until(self.horizon_hours) for piece in pieces])
        hide_bad_data(windows.kwh)
        batch = network.quantiles_kwh(windows.to(network.device))
        recent, hours = windows.kwh[:, FIRST_DAY - _RECENT_DAYS : FIRST_DAY].cpu().numpy(), batch.shape[1]
        pull_to_levels(batch, recent[:, -_LEVEL_DAYS:].reshape(len(batch), -1))
        if (solar := windows.kind.cpu().numpy() == SOLAR).any():
            _, _, sun_height = for_each_window(windows.sun[:, :, FIRST_DAY:], len(batch)).flatten(2).unbind(1)
            batch[solar] = solar_by_day_only(batch[solar], recent[solar], sun_height.cpu().numpy()[solar])
        batch[np.isnan(recent[:, -_MOST_SILENT_DAYS:]).all(axis=(1, 2))] = np.nan
        parts = zip(pieces, np.split(batch, len(pieces)), strict=True)
        return [part.take(piece.leads[:hours], axis=1, mode="clip") for piece, part in parts]
