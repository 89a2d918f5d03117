"""What training makes small: the pinball loss of the quantiles, and a little of the mean's squared error."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from metercast.forecasters.models.network.base import Network
from metercast.forecasters.models.network.examples import Examples
from metercast.forecasters.series.arrays import Floats
from metercast.forecasters.series.site_time import DAY
from metercast.forecasters.series.spec import MEAN

_FIRST_DAY_SHARE = 0.5
_QUANTILE_WEIGHTS = (0.5, 1.0, 0.5)
_MEAN_WEIGHT, _DAY_WEIGHT = 0.015, 0.06  # of each hour's mean, and of their total over a day
# In yardsticks. A larger error is more likely bad data than real, but the mean must count a load that seldom runs.
_LARGEST_ERROR, _LARGEST_ERROR_OF_AN_HOUR, _LARGEST_ERROR_OF_A_DAY = 12.0, 40.0, 5.0


def hour_weights(hours: int) -> Floats:
    """They add up to 1, and the first day has most."""
    later = (1 - _FIRST_DAY_SHARE) / max(hours - DAY, 1)
    weights = np.where(np.arange(hours) < DAY, _FIRST_DAY_SHARE / DAY, later).astype(np.float32)
    return weights / weights.sum()


def forecast_loss(network: Network, examples: Examples) -> Tensor:
    target_kwh = examples.target_kwh
    target, yardstick, weights, levels, level_weights = (
        torch.as_tensor(part, dtype=torch.float32, device=network.device)
        for part in (
            *(target_kwh[..., None], examples.yardstick_kwh[:, None, None], hour_weights(target_kwh.shape[1])),
            *(network.spec.quantiles, _QUANTILE_WEIGHTS),
        )
    )
    error = (target.nan_to_num(0.0) - network(examples.windows.to(network.device))) / yardstick
    error, error_of_mean = error[..., :MEAN], error[..., MEAN]
    error = torch.where(target == 0, error.clamp(max=0), error)  # a forecast below zero is raised to it afterwards
    pinball = (torch.maximum(levels * error, (levels - 1) * error) * level_weights).sum(-1)
    known = target[..., 0].isfinite()
    error_of_day = (error_of_mean * known).unflatten(1, (-1, DAY)).mean(2).repeat_interleave(DAY, dim=1)
    squared = _MEAN_WEIGHT * _huber(error_of_mean, _LARGEST_ERROR_OF_AN_HOUR) + _DAY_WEIGHT * _huber(
        error_of_day, _LARGEST_ERROR_OF_A_DAY
    )
    loss = _LARGEST_ERROR * torch.log1p(pinball / _LARGEST_ERROR) + squared
    return (loss * weights * known).sum(1).mean()


def _huber(error: Tensor, largest: float) -> Tensor:
    return functional.huber_loss(error, torch.zeros_like(error), "none", delta=largest)
