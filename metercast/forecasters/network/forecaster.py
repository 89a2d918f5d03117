"""A network as a forecaster."""

from collections.abc import Callable

import numpy as np

from metercast.forecasters.base import QUANTILES, NewHours
from metercast.forecasters.history import LEADS, Floats, History, Ints
from metercast.forecasters.levels import pull_to_levels
from metercast.forecasters.network.base import Network
from metercast.forecasters.network.windows import RECENT_DAYS, WindowCutter

_LEVEL_DAYS = 14
_BATCH_WINDOWS = {"cpu": 96, "cuda": 4096}  # on a CPU, what stays in its cache


class NetworkForecaster:
    def __init__(
        self, network: Network, device: str = "cpu", on_device_failure: Callable[[Exception], None] | None = None
    ) -> None:
        """With `on_device_failure`, a failing GPU is reported to it and the CPU takes over."""
        self._device, self._on_device_failure = device, on_device_failure
        self._network = network.eval()
        self._on_device: Network | None = None

    def learn(self, history: History, hours: NewHours) -> None:
        """It learns by weekly retraining, not by the hour."""

    def forecast(self, history: History, rows: Ints, origin: int) -> Floats:
        if self._device != "cpu":
            try:
                self._on_device = self._on_device or self._network.copy_to(self._device)
                return self._forecast_with(self._on_device, history, rows, origin)
            except (RuntimeError, AssertionError) as error:  # torch asserts when it has no CUDA
                if not self._on_device_failure:
                    raise
                self._on_device_failure(error)
                self._device, self._on_device = "cpu", None
        return self._forecast_with(self._network, history, rows, origin)

    def _forecast_with(self, network: Network, history: History, rows: Ints, origin: int) -> Floats:
        quantiles = np.empty((len(rows), LEADS, len(QUANTILES)), np.float32)
        cutter, size = WindowCutter(history, self._device), _BATCH_WINDOWS[self._device]
        for start in range(0, len(rows), size):
            windows = cutter.cut(rows[start : start + size], np.array([origin]))
            batch, recent = network.quantiles_kwh(windows), windows.kwh[:, -RECENT_DAYS // 2 :].cpu().numpy()
            pull_to_levels(batch, recent[:, -_LEVEL_DAYS - 1 : -1].reshape(len(batch), -1))
            batch[np.isnan(recent).all(axis=(1, 2))] = np.nan
            quantiles[start : start + size] = batch
        # The network works on the wall clock, where a clock change repeats or skips a lead.
        leads = history.wall_hour[origin : origin + LEADS] - history.wall_hour[origin]
        return quantiles[:, np.clip(leads, 0, LEADS - 1)]
