"""Small operations on tensors that end in [days, 24]."""

import torch
from torch import Tensor


def beside(constant: Tensor, other: Tensor) -> Tensor:
    """On the other's device, without waiting for a GPU to finish its work first."""
    return constant.to(other.device, non_blocking=True)


def is_known(values: Tensor) -> Tensor:
    """1 or, for NaN, 0. Unlike `isnan`, it makes no booleans, which torch handles one at a time."""
    return torch.eq(values, values, out=torch.empty_like(values))


def squash(values: Tensor) -> Tensor:
    """Nearly linear about zero and like a square root far from it, so outliers keep their order."""
    return values * values.abs().mul_(0.5).add_(1).rsqrt_()


def total(days: Tensor) -> Tensor:
    return days.sum((-2, -1), keepdim=True)


def weighted_mean(days: Tensor, weight: Tensor) -> Tensor:
    return total(days * weight) / (total(weight) + 1e-20)


def median_of_three(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    return torch.maximum(torch.minimum(a, b), torch.minimum(torch.maximum(a, b), c))


def previous_day(days: Tensor) -> Tensor:
    """Shift by one day. The oldest day stands in for its own predecessor."""
    return torch.cat([days[..., :1, :], days[..., :-1, :]], dim=-2)


def with_day_before(days: Tensor) -> Tensor:
    return torch.cat([previous_day(days), days], dim=-1)
