"""Time the network on 1,000 simulated windows, on the CPU and, where there is one, on CUDA."""

import time

import numpy as np
import torch

from metercast.forecasters.history import HISTORY_HOURS, History
from metercast.forecasters.network.forecaster import NetworkForecaster
from metercast.forecasters.network.weights import shipped_network

WINDOWS = 1000


def main():
    torch.set_num_threads(1)
    random, hours = np.random.default_rng(0), np.arange(HISTORY_HOURS + 24)
    kwh = (50 + 20 * np.sin(hours * np.pi / 12) + random.standard_normal((WINDOWS, len(hours)))).astype(np.float32)
    weather, zeros = random.normal(12, 3, (3, len(hours))).astype(np.float32), np.zeros(WINDOWS, int)
    history = History(kwh, zeros, hours, weather, np.zeros((1, len(hours)), np.uint8), zeros)
    for device in ["cpu"] + ["cuda"] * torch.cuda.is_available():
        forecaster, times_s = NetworkForecaster(shipped_network(), device), []
        for _ in range(6):
            began_s = time.perf_counter()
            forecaster.forecast(history, np.arange(WINDOWS), HISTORY_HOURS)
            times_s.append(time.perf_counter() - began_s)
        print(
            f"{device}: {1000 * np.median(times_s[1:]):.1f} ms for {WINDOWS:,} windows, cutting and features included"
        )


if __name__ == "__main__":
    main()
