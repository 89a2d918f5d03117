"""Teach one small network the mean forecast of several wide ones.

Each wide network fits some of the data's noise in its own way, so their mean is better than any of them. As a target it
has none of the noise that measured load has.
"""

from collections.abc import Iterator
from itertools import batched
from typing import NamedTuple

import torch
from torch import Tensor

from metercast.forecasters.models.network.base import Network
from metercast.forecasters.models.network.examples import Examples
from metercast.forecasters.models.network.loss import hour_weights
from metercast.forecasters.models.network.windows import Windows, join_windows
from metercast.forecasters.series.spec import MEDIAN, P10, P90

_BATCHES_TAUGHT_TOGETHER = 4  # a GPU takes about as long for these as for one
_VALUE_WEIGHTS = (0.4, 1.0, 0.4, 0.5)  # of the three quantiles and the mean
_LARGEST_ERROR = 4.0  # in yardsticks


class Lesson(NamedTuple):
    windows: Windows
    taught_kwh: Tensor  # [windows, hours, 4]
    yardstick_kwh: Tensor  # [windows, 1, 1]


def lessons(teachers: list[Network], batches: Iterator[Examples]) -> Iterator[Lesson]:
    """On the teachers' device."""
    device = teachers[0].device
    for some in batched(batches, _BATCHES_TAUGHT_TOGETHER):
        windows = [examples.windows.to(device) for examples in some]
        with torch.no_grad():
            joined = join_windows(windows)
            taught_kwh = torch.stack([teacher.bounded(joined) for teacher in teachers]).mean(0)
        yardsticks = (torch.as_tensor(examples.yardstick_kwh[:, None, None], device=device) for examples in some)
        yield from map(Lesson, windows, taught_kwh.chunk(len(some)), yardsticks)


def imitation_loss(network: Network, lesson: Lesson) -> Tensor:
    """About what a difference from the teachers costs: its square well within their interval, and its size beyond."""
    windows, taught_kwh, yardstick_kwh = lesson
    weights = taught_kwh.new_tensor(hour_weights(taught_kwh.shape[1])[:, None] * _VALUE_WEIGHTS)
    error = (taught_kwh - network(windows)) / yardstick_kwh
    error = torch.where(taught_kwh == 0, error.clamp(max=0), error)  # a forecast below zero is raised to it afterwards
    low, median, high = (taught_kwh[..., index, None] / yardstick_kwh for index in (P10, MEDIAN, P90))
    doubt = 0.25 * torch.minimum(median - low, high - median) + 0.03
    cost = _LARGEST_ERROR * torch.log1p((torch.hypot(error, doubt) - doubt) / _LARGEST_ERROR)
    return (cost * weights).sum((1, 2)).mean()
