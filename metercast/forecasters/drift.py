"""Notice a lasting change in a meter's load, with river's Page-Hinkley test."""

import pickle
from typing import NamedTuple

import numpy as np
from river.drift import PageHinkley

from metercast.forecasters.history import DAY, Floats, Ints, Mask

SETTLING_HOURS = 3 * DAY  # after a drift: the online models hurry, and no other is raised
_SIGNAL_HOURS = 2 * DAY
_LARGEST_SIGNAL = 0.2
_ALLOWANCE = 0.07
_THRESHOLD = 0.9
_NOISE_ALLOWANCE = 5.0
_NOISE_RATE = 1 / (7 * DAY)


class Drift(NamedTuple):
    row: int
    hour: int
    rose: bool


class DriftWatch:
    """Watches the share by which load departs both from the day-ahead forecast and from its usual level.

    The forecast knows about weather and holidays but adapts within a day; the usual level does neither.
    Counting only what they agree on keeps out most of each one's false alarms.
    """

    def __init__(self, meters: int) -> None:
        self.state = {
            "drift_signal": np.zeros((meters, _SIGNAL_HOURS), np.float32),
            "drift_noise_kwh": np.zeros(meters, np.float32),
            "drift_hours_seen": np.zeros(meters, np.float32),
            "drift_hours_to_settle": np.zeros(meters, np.int64),
        }
        calm = PageHinkley(delta=_ALLOWANCE, threshold=_THRESHOLD)
        for _ in range(2000):  # it measures from its running mean, which should stay near zero
            calm.update(0.0)
        self._calm = pickle.dumps(calm)  # in memory only
        self._detectors: dict[int, PageHinkley] = {}

    @property
    def drifting(self) -> Mask:
        return self.state["drift_hours_to_settle"] > 0

    def score(self) -> Floats:
        """How far each meter's latest hours have gone towards a drift, from 0 to 1."""
        latest_first = self.state["drift_signal"][:, ::-1]
        excess = np.abs(np.cumsum(latest_first, axis=1)) - _ALLOWANCE * np.arange(1, _SIGNAL_HOURS + 1)
        return np.where(self.drifting, 1, np.clip(excess.max(axis=1) / _THRESHOLD, 0, 1)).astype(np.float32)

    def learn(self, rows: Ints, hour: int, actual: Floats, day_ahead: Floats, usual: Floats) -> list[Drift]:
        settling = self.state["drift_hours_to_settle"]
        settling[rows] = np.maximum(settling[rows] - 1, 0)
        known = np.isfinite(actual + day_ahead)
        rows = rows[known]
        signal = self._signal(rows, actual[known], day_ahead[known], usual[known]) * (settling[rows] == 0)
        recent = self.state["drift_signal"]
        drifts = []
        for row, value in zip(rows.tolist(), signal.tolist(), strict=True):
            detector = self._detector(row)
            detector.update(value)
            if detector.drift_detected:
                drifts.append(Drift(row, hour, rose=value > 0))
        recent[rows] = np.column_stack([recent[rows, 1:], signal])
        for drift in drifts:
            del self._detectors[drift.row]
            recent[drift.row], settling[drift.row] = 0, SETTLING_HOURS
        return drifts

    def _signal(self, rows: Ints, actual: Floats, day_ahead: Floats, usual: Floats) -> Floats:
        noise, seen = self.state["drift_noise_kwh"], self.state["drift_hours_seen"]
        error = actual - day_ahead
        shift = np.where(np.isnan(usual), error, actual - usual)
        agreed = np.clip(shift, np.minimum(error, 0), np.maximum(error, 0))
        yardstick = np.maximum(np.abs(day_ahead), _NOISE_ALLOWANCE * noise[rows]) + 1e-9
        seen[rows] += 1
        noise[rows] += np.maximum(1 / seen[rows], _NOISE_RATE) * (np.abs(error) - noise[rows])
        return np.clip(agreed / yardstick, -_LARGEST_SIGNAL, _LARGEST_SIGNAL)

    def _detector(self, row: int) -> PageHinkley:
        """river's pickles don't outlive its version, so a detector is rebuilt from the saved signal."""
        if row not in self._detectors:
            self._detectors[row] = pickle.loads(self._calm)
            for value in np.trim_zeros(self.state["drift_signal"][row], "f").tolist():
                self._detectors[row].update(value)
        return self._detectors[row]
