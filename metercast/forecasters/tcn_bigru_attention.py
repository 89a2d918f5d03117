"""The network as a forecaster. After the TCN-BiGRU-Attention paper; see docs/model-card.md for what differs."""

from collections.abc import Callable

import numpy as np
import torch

from metercast.forecasters.base import QUANTILES, NewHour
from metercast.forecasters.history import LEADS, Floats, History, Ints
from metercast.forecasters.levels import pull_to_levels
from metercast.forecasters.network.layers import Network
from metercast.forecasters.network.windows import RECENT_DAYS, Windows, cut_windows

_LEVEL_DAYS = 14
_BATCH_WINDOWS = {"cpu": 96, "cuda": 4096}  # on a CPU, what stays in its cache


class TcnBigruAttention:
    def __init__(
        self, network: Network, device: str = "cpu", on_device_failure: Callable[[Exception], None] | None = None
    ) -> None:
        """With `on_device_failure`, a failing GPU is reported to it and the CPU takes over."""
        self._device, self._on_device_failure = device, on_device_failure
        self._network = network.eval()
        self._on_device: Network | None = None

    def learn(self, history: History, hour: NewHour) -> None:
        """It learns by weekly retraining, not by the hour."""

    def forecast(self, history: History, rows: Ints, origin: int) -> Floats:
        quantiles = np.empty((len(rows), LEADS, len(QUANTILES)), np.float32)
        size = _BATCH_WINDOWS[self._device]
        for start in range(0, len(rows), size):
            windows = cut_windows(history, rows[start : start + size], np.array([origin]))
            batch = self._run(windows)
            pull_to_levels(batch, windows.kwh[:, -_LEVEL_DAYS - 1 : -1].reshape(len(batch), -1))
            batch[np.isnan(windows.kwh[:, -RECENT_DAYS // 2 :]).all(axis=(1, 2))] = np.nan
            quantiles[start : start + size] = batch
        # The network works on the wall clock, where a clock change repeats or skips a lead.
        leads = history.wall_hour[origin : origin + LEADS] - history.wall_hour[origin]
        return quantiles[:, np.clip(leads, 0, LEADS - 1)]

    def _run(self, windows: Windows) -> Floats:
        if self._device != "cpu":
            try:
                self._on_device = self._on_device or self._network.copy_to(self._device)
                return self._on_device.quantiles_kwh(windows)
            except (RuntimeError, AssertionError) as error:  # torch asserts when it has no CUDA
                if not self._on_device_failure:
                    raise
                self._on_device_failure(error)
                self._device, self._on_device = "cpu", None
        return self._network.quantiles_kwh(windows)


def choose_device(setting: str) -> str:
    return ("cuda" if torch.cuda.is_available() else "cpu") if setting == "auto" else setting
