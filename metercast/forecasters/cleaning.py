"""Hide spikes and stuck runs from the models. The store keeps them."""

import torch
from torch import Tensor, inf, nan
from torch.nn import functional

from metercast.forecasters.history import DAY, Floats

CLEANED_TOGETHER_DAYS = 30  # of a long span, which may hold many faults

_SPIKE_RANGES = 2.0
_LONGEST_SPIKE_HOURS = 3
_USUAL_REPEAT_SHARE = 0.2


def hide_faults(load: Floats | Tensor) -> None:
    """Set spikes and stuck runs in [windows, days, 24] to NaN, in place, on whichever device it is."""
    kwh = torch.as_tensor(load)
    highs, lows = _daily_highs(kwh), -_daily_highs(-kwh)
    _hide_spikes(kwh, highs, lows)
    flat = (highs == lows) & (highs != 0)
    if flat.any():
        _hide_stuck_runs(kwh, torch.where(flat, highs, nan))


def _daily_highs(kwh: Tensor) -> Tensor:
    """Pooling is several times faster than `amax` over so few values."""
    return functional.max_pool1d(kwh.nan_to_num(-inf).flatten(1), DAY)


def _hide_spikes(kwh: Tensor, highs: Tensor, lows: Tensor) -> None:
    """A spike is a few hours far outside the range of other days. A longer excursion is a new level."""
    high, low = highs.topk(2).values[:, 1:], lows.topk(2, largest=False).values[:, 1:]
    margin = _SPIKE_RANGES * torch.maximum(high - low, 0.5 * high.abs())
    ceiling, floor = high + margin, low - margin
    windows, days = (((highs > ceiling) | (lows < floor)) & (high > low)).nonzero(as_tuple=True)
    if len(windows):
        suspect = kwh[windows, days]
        outside = (suspect > ceiling[windows]) | (suspect < floor[windows])
        brief = outside.sum(1, keepdim=True) <= _LONGEST_SPIKE_HOURS
        kwh[windows, days] = suspect.masked_fill(outside & brief, nan)


def _hide_stuck_runs(kwh: Tensor, flat_value: Tensor) -> None:
    """A run is stuck if it fills a day with one value, not zero, on a meter that seldom repeats itself."""
    windows = flat_value.isfinite().any(1).nonzero()[:, 0]
    load, value = kwh[windows], flat_value[windows, :, None]
    known = ~load.isnan()
    stuck = (load == value) & known.all(2, keepdim=True)
    value = torch.where(stuck[:, :, :1], value, nan)
    stuck[:, 1:] |= load[:, 1:] == value[:, :-1]
    stuck[:, :-1] |= load[:, :-1] == value[:, 1:]
    moving = known & ~stuck
    repeats = (moving[:, :, 1:] & (load[:, :, 1:] == load[:, :, :-1])).sum((1, 2))
    seldom_repeats = repeats < _USUAL_REPEAT_SHARE * moving.sum((1, 2))
    kwh[windows] = load.masked_fill(stuck & seldom_repeats[:, None, None], nan)
