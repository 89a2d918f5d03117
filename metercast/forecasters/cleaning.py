"""Hide spikes and stuck runs from the models. The store keeps them."""

import numpy as np

from metercast.forecasters.history import Floats

_SPIKE_RANGES = 2.0
_LONGEST_SPIKE_HOURS = 3
_USUAL_REPEAT_SHARE = 0.2


def hide_faults(kwh: Floats) -> None:
    """Set spikes and stuck runs in `kwh` [windows, days, 24] to NaN, in place."""
    by_hour = np.ascontiguousarray(kwh.transpose(2, 0, 1))  # numpy reduces a short last axis slowly
    highs, lows = np.fmax.reduce(by_hour), np.fmin.reduce(by_hour)
    _hide_spikes(kwh, highs, lows)
    _hide_stuck_runs(kwh, np.where((highs == lows) & (highs != 0), highs, np.nan))


def _hide_spikes(kwh: Floats, highs: Floats, lows: Floats) -> None:
    """A spike is a few hours far outside the range of other days. A longer excursion is a new level."""
    high, low = -np.sort(-highs, axis=1)[:, 1:2], np.sort(lows, axis=1)[:, 1:2]
    margin = np.where(high > low, _SPIKE_RANGES * np.maximum(high - low, 0.5 * np.abs(high)), np.inf)
    windows, days = np.nonzero((highs > high + margin) | (lows < low - margin))
    suspect = kwh[windows, days]
    outside = (suspect > (high + margin)[windows]) | (suspect < (low - margin)[windows])
    brief = outside.sum(axis=1, keepdims=True) <= _LONGEST_SPIKE_HOURS
    kwh[windows, days] = np.where(outside & brief, np.nan, suspect)


def _hide_stuck_runs(kwh: Floats, flat_value: Floats) -> None:
    """A run is stuck if it fills a day with one value, not zero, on a meter that seldom repeats itself."""
    windows = np.flatnonzero(np.isfinite(flat_value).any(axis=1))
    if not len(windows):
        return
    load, value = kwh[windows], flat_value[windows, :, None]
    stuck = (load == value) & np.isfinite(load).all(axis=2, keepdims=True)
    value = np.where(stuck[:, :, :1], value, np.nan)
    stuck[:, 1:] |= load[:, 1:] == value[:, :-1]
    stuck[:, :-1] |= load[:, :-1] == value[:, 1:]
    moving = np.isfinite(load) & ~stuck
    repeats = (moving[:, :, 1:] & (load[:, :, 1:] == load[:, :, :-1])).sum(axis=(1, 2))
    seldom_repeats = repeats < _USUAL_REPEAT_SHARE * moving.sum(axis=(1, 2))
    kwh[windows] = np.where(stuck & seldom_repeats[:, None, None], np.nan, load)
