"""Make each training window a meter that has not been seen before, so that the network can't learn loads by heart."""

import numpy as np
import torch

from metercast.forecasters.models.network.examples import Examples
from metercast.forecasters.models.network.windows import FIRST_DAY, SOLAR
from metercast.forecasters.series.arrays import Floats, Ints, Mask
from metercast.forecasters.series.site_time import DAY

_ADDED_SHARE, _RESHAPED_SHARE, _MIRRORED_SHARE = 0.4, 0.5, 0.1
_FEWEST_KNOWN_HOURS = 14 * DAY
_MOST_EXTRA_GAPS = 0.05  # the share of a window's hours that adding another may cost it
_CORRELATION_OF_ERRORS = 0.2  # between two meters of a site


def vary_loads(examples: Examples, random: np.random.Generator) -> None:
    """Change the past and the target alike, in place. Afterwards the load is in yardsticks."""
    windows, target_kwh, yardstick_kwh = examples
    count, past = len(target_kwh), windows.kwh[:, :FIRST_DAY]
    load = np.hstack([past.numpy(), target_kwh.reshape(count, -1, DAY)]) / yardstick_kwh[:, None, None]
    # A forecast from a few days rests on what real meters of its kind are like, so those windows stay real.
    may_vary = np.isfinite(load[:, :FIRST_DAY]).sum(axis=(1, 2)) > _FEWEST_KNOWN_HOURS
    yardstick_kwh[:] = _add_neighbours(load, may_vary, count // len(windows.weather), random)
    may_vary &= windows.kind.numpy() != SOLAR
    for change, share in ((_reshaped, _RESHAPED_SHARE), (_mirrored, _MIRRORED_SHARE)):
        chosen = may_vary & (random.random(count) < share)
        load[chosen] = change(load[chosen], random)
    past.copy_(torch.as_tensor(load[:, :FIRST_DAY]))
    target_kwh[:] = load[:, FIRST_DAY:].reshape(count, -1)


def _add_neighbours(load: Floats, may_vary: Mask, group_size: int, random: np.random.Generator) -> Floats:
    """Add to some windows a part of another from their group, in place. Gives each window's new yardstick."""
    own: Ints = np.flatnonzero(may_vary & (random.random(len(load)) < _ADDED_SHARE))
    other = own - own % group_size + (own + random.integers(1, group_size, len(own))) % group_size
    gaps = np.isnan(load[:, :FIRST_DAY]).mean(axis=(1, 2))
    parts = np.zeros(len(load), np.float32)
    parts[own] = random.uniform(0.25, 1, len(own)) * (gaps[other] <= gaps[own] + _MOST_EXTRA_GAPS)
    own, other = own[parts[own] > 0], other[parts[own] > 0]
    load[own] += parts[own, None, None] * load[other]
    return np.sqrt(1 + parts**2 + 2 * _CORRELATION_OF_ERRORS * parts)


def _reshaped(load: Floats, random: np.random.Generator) -> Floats:
    """With another base load, and with the rest larger in some hours of the day and smaller in others."""
    waves, angles = np.arange(1, 4)[:, None], 2 * np.pi / DAY * np.arange(DAY)
    sizes, phases = random.normal(0, 0.16, (len(load), 3, 1)), random.uniform(0, 2 * np.pi, (len(load), 3, 1))
    gain = np.exp((sizes / waves * np.cos(waves * angles + phases)).sum(axis=1, keepdims=True))
    base = _past_extreme(np.fmin, load).clip(min=0)
    return np.asarray((load - base) * gain + base * np.exp(random.normal(0, 0.6, base.shape)), np.float32)


def _mirrored(load: Floats, random: np.random.Generator) -> Floats:
    """Upside down, and still above zero."""
    highest = _past_extreme(np.fmax, load)
    return np.asarray(highest * random.uniform(1.3, 2.5, highest.shape) - load, np.float32)


def _past_extreme(extreme: np.ufunc, load: Floats) -> Floats:
    """Of the past alone, or the change would tell the network about the target."""
    return np.asarray(np.nan_to_num(extreme.reduce(load[:, :FIRST_DAY], axis=(1, 2), keepdims=True)))
