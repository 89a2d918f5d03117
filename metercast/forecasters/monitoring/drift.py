"""Notice a lasting change in a meter's load, with river's Page-Hinkley test."""

import pickle
from functools import cache
from math import isnan
from typing import NamedTuple

import numpy as np
from river.drift import PageHinkley

from metercast.forecasters.series.arrays import Floats, Ints, Mask
from metercast.forecasters.series.moves import Moves
from metercast.forecasters.series.site_time import DAY, WEEK

SETTLING_HOURS = 2 * DAY  # after a drift: the online models hurry, and no other is raised
_USUAL_CATCHES_UP_HOURS = 2 * WEEK
_LARGEST_SIGNAL = 0.16  # so that a change has to last, however large it is
_NOISE_MULTIPLE = 4.0  # a noisy meter's errors are measured against its noise, not its load
_DRIFTS_KEPT = 3  # as many as can fall within the time that learning may wait at a gap


class Drift(NamedTuple):
    row: int
    hour: int
    rose: bool


@cache
def _calm_detector(allowance: float, threshold: float) -> bytes:
    """Pickled, in memory only, as that is the quickest way to copy it."""
    # With river's default forgetting, the allowance would wear away within a year or two.
    calm = PageHinkley(delta=allowance, threshold=threshold, alpha=1.0)
    for _ in range(5000):  # it measures from its running mean, which should stay near zero
        calm.update(0.0)
    return pickle.dumps(calm)


class _Detectors:
    """One Page-Hinkley test for each meter. river's pickles don't outlive its version, so only the signal is saved."""

    def __init__(self, meters: int, allowance: float, threshold: float, hours_kept: int) -> None:
        self.signal = np.zeros((meters, hours_kept), np.float32)
        self._allowance, self._threshold = allowance, threshold
        self._detectors: dict[int, PageHinkley] = {}

    def update(self, rows: Ints, hours: Ints, signal: Floats) -> list[Drift]:
        """Each meter's first drift in `signal` [rows, hours], where NaN is unknown. After one, it needs a reset."""
        drifts, numbers, earlier = [], hours.tolist(), self.signal[rows]
        begun = set(rows[earlier.any(axis=1)].tolist())  # a test begins at a meter's first signal that is not zero
        for row, values in zip(rows.tolist(), signal.tolist(), strict=True):
            detector = self._detectors.get(row)
            for hour, value in zip(numbers, values, strict=True):
                if isnan(value) or not (detector or value or row in begun):
                    continue
                if not detector:
                    detector = self._detectors[row] = self._rebuilt(row)
                detector.update(value)
                if detector.drift_detected:
                    drifts.append(Drift(row, hour, value > 0))
                    break
        joined, kept = np.concatenate([earlier, signal], axis=1), self.signal.shape[1]
        if np.isnan(signal).any():
            joined = np.take_along_axis(joined, np.isfinite(joined).argsort(axis=1, stable=True), axis=1)
        self.signal[rows] = joined[:, -kept:]
        return drifts

    def take_over(self, earlier: "_Detectors", moves: Moves) -> None:
        """It only saves the time of rebuilding them."""
        self._detectors = moves.of_keys(earlier._detectors)

    def _rebuilt(self, row: int) -> PageHinkley:
        detector = pickle.loads(_calm_detector(self._allowance, self._threshold))
        for value in np.trim_zeros(self.signal[row], "f").tolist():
            detector.update(value)
        return detector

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
            "drift_hours": np.zeros((meters, _DRIFTS_KEPT), np.int64),
        }

    def take_over(self, earlier: "DriftWatch", moves: Moves) -> None:
        self._errors.take_over(earlier._errors, moves)
        self._level.take_over(earlier._level, moves)

    @property
    def drifting(self) -> Mask:
        return self.state["hours_since_drift"] < SETTLING_HOURS

    def score(self) -> Floats:
        """How far each meter has gone towards a drift, from 0 to 1."""
        return np.maximum(np.maximum(self._errors.progress(), self._level.progress()), self.drifting)

    def were_drifting(self, rows: Ints, hours: Ints) -> Mask:
        """[rows, hours], for hours that it has lately seen."""
        after = hours[:, None] - self.state["drift_hours"][rows, None]
        return ((after >= 0) & (after < SETTLING_HOURS)).any(axis=2)

    def learn(self, rows: Ints, hours: Ints, actual: Floats, day_ahead: Floats, usual: Floats) -> list[Drift]:
        """From up to a day of hours, in which a meter drifts at most once. The loads are [rows, hours]."""
        since = self.state["hours_since_drift"][rows, None] + np.arange(1, len(hours) + 1)
        self.state["hours_since_drift"][rows] = since[:, -1]
        expected, miss = np.array([day_ahead, usual]), np.abs(actual - day_ahead)
        noise = self._follow_noise(rows, miss)
        yardstick = np.maximum((np.abs(actual) + np.abs(expected)) / 2, _NOISE_MULTIPLE * noise) + 1e-9
        signals = ((actual - expected) / yardstick).clip(-_LARGEST_SIGNAL, _LARGEST_SIGNAL)
        signals[np.isnan(signals) | [since < SETTLING_HOURS, since < _USUAL_CATCHES_UP_HOURS]] = 0
        signals[:, ~np.isfinite(miss)] = np.nan

        alarms = self._errors.update(rows, hours, signals[0]) + self._level.update(rows, hours, signals[1])
        found = {drift.row: drift for drift in sorted(alarms, key=lambda drift: -drift.hour)}  # each meter's first
        for row, hour, _ in found.values():
            self._errors.reset(row)
            self._level.reset(row)
            self.state["hours_since_drift"][row] = (hours > hour).sum()
            self.state["drift_hours"][row] = *self.state["drift_hours"][row, 1:], hour
        return list(found.values())

    def _follow_noise(self, rows: Ints, miss: Floats) -> Floats:
        """The running mean of [rows, hours] as it stood before each hour."""
        noise, known = self.state["drift_noise_kwh"][rows], np.isfinite(miss)
        seen = self.state["drift_hours_seen"][rows, None] + known.cumsum(axis=1, dtype=np.float32)
        rates, miss, before = known / seen.clip(DAY, WEEK), np.where(known, miss, 0), np.empty_like(miss)
        for index in range(miss.shape[1]):
            before[:, index] = noise
            noise += (miss[:, index] - noise) * rates[:, index]
        self.state["drift_noise_kwh"][rows], self.state["drift_hours_seen"][rows] = noise, seen[:, -1]
        return before
