"""Notice a lasting change in a meter's load, with river's Page-Hinkley test."""

import pickle
from typing import NamedTuple

import numpy as np
from river.drift import PageHinkley

from metercast.forecasters.history import DAY, WEEK, Floats, Ints, Mask

SETTLING_HOURS = 2 * DAY  # after a drift: the online models hurry, and no other is raised
_USUAL_CATCHES_UP_HOURS = 2 * WEEK
_LARGEST_SIGNAL = 0.16  # so that a change has to last, however large it is
_NOISE_MULTIPLE = 4.0  # a noisy meter's errors are measured against its noise, not its load


class Drift(NamedTuple):
    row: int
    hour: int
    rose: bool


class _Detectors:
    """One Page-Hinkley test for each meter. river's pickles don't outlive its version, so only the signal is saved."""

    def __init__(self, meters: int, allowance: float, threshold: float, hours_kept: int) -> None:
        self.signal = np.zeros((meters, hours_kept), np.float32)
        self._allowance, self._threshold = allowance, threshold
        # With river's default forgetting, the allowance would wear away within a year or two.
        calm = PageHinkley(delta=allowance, threshold=threshold, alpha=1.0)
        for _ in range(5000):  # it measures from its running mean, which should stay near zero
            calm.update(0.0)
        self._calm = pickle.dumps(calm)  # in memory only
        self._detectors: dict[int, PageHinkley] = {}

    def update(self, rows: Ints, signal: Floats) -> list[tuple[int, bool]]:
        """The rows that drift, and whether upwards."""
        drifts = []
        for row, value in zip(rows.tolist(), signal.tolist(), strict=True):
            if row not in self._detectors:
                self._detectors[row] = pickle.loads(self._calm)
                for earlier in np.trim_zeros(self.signal[row], "f").tolist():
                    self._detectors[row].update(earlier)
            self._detectors[row].update(value)
            if self._detectors[row].drift_detected:
                drifts.append((row, value > 0))
        self.signal[rows] = np.column_stack([self.signal[rows, 1:], signal])
        return drifts

    def reset(self, row: int) -> None:
        self._detectors.pop(row, None)
        self.signal[row] = 0

    def progress(self) -> Floats:
        hours = np.arange(1, self.signal.shape[1] + 1, dtype=np.float32)
        excess = np.abs(np.cumsum(self.signal[:, ::-1], axis=1)) - self._allowance * hours
        return np.clip(excess.max(axis=1) / self._threshold, 0, 1)


class DriftWatch:
    """Watches the day-ahead error for steps, and the load's level for a climb that the forecast keeps up with."""

    def __init__(self, meters: int) -> None:
        self._errors = _Detectors(meters, allowance=0.08, threshold=1.03, hours_kept=2 * DAY)
        self._level = _Detectors(meters, allowance=0.125, threshold=5.0, hours_kept=WEEK)
        self.state: dict[str, np.ndarray] = {
            "drift_error_signal": self._errors.signal,
            "drift_level_signal": self._level.signal,
            "drift_noise_kwh": np.zeros(meters, np.float32),
            "drift_hours_seen": np.zeros(meters, np.float32),
            "hours_since_drift": np.full(meters, _USUAL_CATCHES_UP_HOURS, np.int64),
        }

    @property
    def drifting(self) -> Mask:
        return self.state["hours_since_drift"] < SETTLING_HOURS

    def score(self) -> Floats:
        """How far each meter has gone towards a drift, from 0 to 1."""
        return np.maximum(np.maximum(self._errors.progress(), self._level.progress()), self.drifting)

    def learn(self, rows: Ints, hour: int, actual: Floats, day_ahead: Floats, usual: Floats) -> list[Drift]:
        since, noise, seen = (self.state[name] for name in ("hours_since_drift", "drift_noise_kwh", "drift_hours_seen"))
        since[rows] += 1
        known = np.isfinite(actual + day_ahead)
        if not known.any():
            return []
        rows, actual, expected = rows[known], actual[known], np.stack([day_ahead[known], usual[known]])
        yardstick = np.maximum((np.abs(actual) + np.abs(expected)) / 2, _NOISE_MULTIPLE * noise[rows]) + 1e-9
        error, level = np.clip(np.nan_to_num((actual - expected) / yardstick), -_LARGEST_SIGNAL, _LARGEST_SIGNAL)
        seen[rows] += 1
        noise[rows] += (np.abs(actual - expected[0]) - noise[rows]) / np.clip(seen[rows], DAY, WEEK)

        found = dict(self._level.update(rows, level * (since[rows] >= _USUAL_CATCHES_UP_HOURS)))
        found |= self._errors.update(rows, error * (since[rows] >= SETTLING_HOURS))
        for row in found:
            self._errors.reset(row)
            self._level.reset(row)
            since[row] = 0
        return [Drift(row, hour, rose) for row, rose in found.items()]
