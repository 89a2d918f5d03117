"""A coarse meter reads only a few values, and a boiler that is off reads exactly zero. A good median is one of them."""

import numpy as np
import torch

from metercast.forecasters.series.arrays import Floats, Ints
from metercast.forecasters.series.spec import MEDIAN, P10, P90

_REPEATS_OF_A_LEVEL = 3
# How far a level pulls, in widths of the interval. A value that recurs only by chance must leave the median alone.
_REACH_PER_SHARE_OF_HOURS, _LONGEST_REACH = 2.5, 0.3
_STEEPNESS = 4.0


def pull_to_levels(quantiles: Floats, recent_kwh: Floats) -> None:
    """Move the medians of [rows, leads, 4] onto nearby values that [rows, hours] keeps repeating, in place.

    The pull fades smoothly with distance, so that a rounding error never flips a forecast from one level to the next.
    """
    ordered, apart = np.sort(recent_kwh, axis=1), _REPEATS_OF_A_LEVEL - 1
    repeats = ordered[:, apart:] == ordered[:, :-apart]
    rows = np.flatnonzero(repeats.any(axis=1))
    low, median, high = (quantiles[rows, :, index] for index in (P10, MEDIAN, P90))
    levels = np.sort(np.where(repeats[rows], ordered[rows, apart:], np.inf), axis=1)
    levels = np.pad(levels, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
    place = _count_below(levels, median).clip(1, levels.shape[1] - 1)
    below, above = (np.take_along_axis(levels, places, axis=1) for places in (place - 1, place))
    nearest = np.where(above - median < median - below, above, below)
    hours = _count_below(levels, nearest, or_equal=True) - _count_below(levels, nearest) + apart
    share = hours / np.isfinite(ordered[rows]).sum(axis=1, keepdims=True)
    widths = np.minimum(_REACH_PER_SHARE_OF_HOURS * share, _LONGEST_REACH)
    distance, reach = np.abs(nearest - median), np.minimum((above - below) / 2, widths * (high - low))
    remaining = np.clip(reach - _STEEPNESS * (reach - distance), 0, distance)
    quantiles[rows, :, MEDIAN] = np.clip(nearest + np.sign(median - nearest) * remaining, low, high)


def _count_below(ordered: Floats, values: Floats, *, or_equal: bool = False) -> Ints:
    """Row by row, which numpy's `searchsorted` can't do."""
    return torch.searchsorted(torch.as_tensor(ordered), torch.as_tensor(values), right=or_equal).numpy()
