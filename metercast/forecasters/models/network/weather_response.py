"""How each window's load answers to the weather and the sun, fitted inside that window.

It is a ridge regression of changes of load, over a day and over a week, on those of the weather, with a gain for each
hour. Differences between like days cancel the daily shape and any drift of the level, so neither is mistaken for
weather. Solar panels behind a meter need not be declared: they show as load that falls when the sun comes out.
"""

import torch
from torch import Tensor

from metercast.forecasters.models.network.maths import beside, total, weighted_mean
from metercast.forecasters.models.network.surroundings import SUN_DRIVERS, Surroundings
from metercast.forecasters.models.network.windows import DAYS_AGO, LAST_WEEK, PAST
from metercast.forecasters.series.site_time import DAY

_RIDGE = 250
_DAYS_AGO = torch.as_tensor(DAYS_AGO[PAST])
_APART = _DAYS_AGO - _DAYS_AGO[:, None]
_LATER, _EARLIER = ((_APART == 1) | (_APART == 7)).nonzero(as_tuple=True)  # the pairs of days that are compared
_RECENCY = torch.where(_DAYS_AGO > 300, 0.15, 0.5 ** (_DAYS_AGO / 18))[_LATER, None]
_NEIGHBOURS = torch.exp(-((torch.arange(DAY) - torch.arange(DAY)[:, None] + 12) % DAY - 12).abs())


def weather_response(load: Tensor, known: Tensor, around: Surroundings) -> tuple[Tensor, Tensor]:
    """From [windows, days, 24]: the weather's part of the load, also on the days to forecast, and the fit's R²."""
    drivers, off = around.drivers(), around.off[:, None]
    load, known = (part.unflatten(0, (len(drivers), -1)) for part in (load, known))
    has_air, has_light = (_both_days(part[:, None]) for part in (around.has_temperature, around.has_irradiance))
    comparable = beside(_RECENCY, load) * torch.maximum(has_air, has_light) * (1 - _change(off).abs())
    weight, change = comparable * _both_days(known), _change(load)
    size = change.abs()
    weight /= size.div_(3 * (weighted_mean(size, weight) + 1e-3)).add_(1)  # so that one odd day can't decide the fit
    weighted_change = weight * change

    driver_change = _change(drivers)
    driver_change[:, :-SUN_DRIVERS] *= has_air
    driver_change[:, -SUN_DRIVERS:] *= has_light
    driver_change = driver_change.flatten(2)
    gram = _gram(driver_change, weight.flatten(2)) + _RIDGE * torch.eye(drivers.shape[1], device=load.device)
    slopes = torch.linalg.solve_ex(gram, (weighted_change.flatten(2) @ driver_change.mT)[..., None])[0][..., 0]
    response = (slopes @ drivers.flatten(2)).unflatten(2, (-1, DAY))
    response -= response[:, :, LAST_WEEK].mean((-2, -1), keepdim=True)

    fitted = (slopes @ driver_change).view_as(change)
    agreement, power = weighted_change * fitted, (weight * fitted).mul_(fitted)
    explained = total(agreement) / (total(weighted_change * change) + 1e-6 * total(weight) + 1e-26)
    gains = _hourly_gains(agreement, power, _both_days(off))
    return response.mul_(torch.lerp(*gains, off)).flatten(0, 1), explained.clamp(0, 1).flatten(0, 1)


def _hourly_gains(agreement: Tensor, power: Tensor, off: Tensor) -> tuple[Tensor, Tensor]:
    """For working days and for days off. Each borrows from the other and from the hours nearby, and leans to 1."""
    (all_agreement, off_agreement), (all_power, off_power) = (
        (part.sum(-2, keepdim=True), (part * off).sum(-2, keepdim=True)) for part in (agreement, power)
    )
    prior, neighbours = 0.2 * all_power.mean(-1, keepdim=True) + 1e-6, beside(_NEIGHBOURS, power)

    def gain(own_agreement: Tensor, own_power: Tensor) -> Tensor:
        top, bottom = (0.15 * all_agreement + 0.85 * own_agreement), (0.15 * all_power + 0.85 * own_power)
        return ((top @ neighbours + prior) / (bottom @ neighbours + prior)).clamp(-0.5, 4.0)

    return gain(all_agreement - off_agreement, all_power - off_power), gain(off_agreement, off_power)


def _on(days: Tensor, chosen: Tensor) -> Tensor:
    return days.index_select(-2, beside(chosen, days))


def _change(days: Tensor) -> Tensor:
    return _on(days, _LATER).sub_(_on(days, _EARLIER))


def _both_days(days: Tensor) -> Tensor:
    return _on(days, _LATER).mul_(_on(days, _EARLIER))


def _gram(drivers: Tensor, weight: Tensor) -> Tensor:
    """Of [groups, drivers, hours], with weights [groups, windows, hours]. A large group shares the products."""
    if weight.shape[1] > drivers.shape[1]:
        return (weight @ (drivers[:, :, None] * drivers[:, None]).flatten(1, 2).mT).unflatten(2, (drivers.shape[1], -1))
    return ((drivers[:, None] * weight[:, :, None]).flatten(1, 2) @ drivers.mT).unflatten(1, (weight.shape[1], -1))
