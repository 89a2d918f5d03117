"""How each window's load answers to the weather, fitted inside that window."""

import torch
from torch import Tensor, nn

from metercast.forecasters.history import DAY
from metercast.forecasters.network.windows import DAYS_AGO


def previous_day(days: Tensor) -> Tensor:
    """Shift [..., days, 24] by one day. The oldest day stands in for its own predecessor."""
    return torch.cat([days[..., :1, :], days[..., :-1, :]], dim=-2)


def fill_weather(values: Tensor) -> tuple[Tensor, Tensor]:
    """Fill unknown hours of [..., days, 24] from that hour in recent days. Also returns what was known."""
    known = (~values.isnan()).float()
    values = values.nan_to_num(0.0)
    recency = (0.6 ** torch.as_tensor(DAYS_AGO, device=values.device).clamp(max=20).float())[None]
    usual = (recency @ values) / (recency @ known).clamp(min=1e-12)
    return values + (1 - known) * usual, known


class WeatherResponse(nn.Module):
    """A ridge regression of day-to-day changes of load on those of the weather, with a gain for each hour.

    Differences between like days cancel the daily shape and any drift of the level, so neither is
    mistaken for weather.
    """

    recency: Tensor
    lagging: Tensor
    neighbours: Tensor

    def __init__(self) -> None:
        super().__init__()
        days_ago = torch.as_tensor(DAYS_AGO)
        follows = torch.cat([torch.tensor([False]), days_ago.diff() == -1])
        recency = torch.where(days_ago > 300, 0.15, 0.5 ** (days_ago / 18)) * follows
        age = torch.arange(DAY, 2 * DAY) - torch.arange(2 * DAY)[:, None]
        lagging = torch.stack([torch.exp(-age / hours) * (age >= 0) * (age <= DAY) for hours in (2.5, 14.0)])
        apart = (torch.arange(DAY) - torch.arange(DAY)[:, None] + 12) % DAY - 12
        self.register_buffer("recency", recency[:, None].float(), persistent=False)
        self.register_buffer("lagging", lagging / lagging.sum(1, keepdim=True), persistent=False)
        self.register_buffer("neighbours", torch.exp(-apart.abs() / 1.0), persistent=False)

    def forward(self, load: Tensor, usable: Tensor, off: Tensor, weather: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From [windows, days, 24]: the weather's part of the load, the lagged temperature, and the fit's R²."""
        temperature, dew_point, wind_speed = weather.unbind(1)
        two_days = torch.cat([previous_day(temperature), temperature], dim=-1)
        quick, slow = two_days @ self.lagging[0], two_days @ self.lagging[1]
        felt = 0.5 * (quick + slow)
        heating, cooling, muggy = (14 - felt).relu(), (quick - 19).relu(), 0.7 * (dew_point - 8).relu()
        draught = 0.06 * wind_speed * (18 - felt).clamp(0, 20)
        drivers = torch.stack([temperature, quick, slow, heating, cooling, muggy, draught], dim=1)
        weight = self.recency * usable * previous_day(usable) * (1 - (off - previous_day(off)).abs())
        change = load - previous_day(load)
        typical = weighted_mean(change.abs(), weight) + 1e-3
        weight = weight / (1 + change.abs() / (3 * typical))

        driver_change = (drivers - previous_day(drivers)).flatten(2)
        gram = _gram(driver_change, weight.flatten(1)) + 120 * torch.eye(drivers.shape[1], device=load.device)
        slopes = torch.linalg.solve(gram, ((weight * change).flatten(1)[:, None] @ driver_change.mT.squeeze(0)).mT)
        response = (slopes.mT @ drivers.flatten(2).squeeze(0)).view_as(load)
        response = response - response[:, -8:-1].mean((1, 2), keepdim=True)

        fitted = response - previous_day(response)
        agreement, power = weight * fitted * change, weight * fitted * fitted
        prior = 0.4 * power.sum(1, keepdim=True).mean(2, keepdim=True) + 1e-6

        def gain(days: Tensor) -> Tensor:
            pooled = 0.15 + 0.85 * days
            top, bottom = ((part * pooled).sum(1, keepdim=True) @ self.neighbours for part in (agreement, power))
            return ((top + prior) / (bottom + prior)).clamp(-0.5, 4.0)

        explained = weighted_mean(fitted * change, weight) / (weighted_mean(change * change, weight) + 1e-6)
        return response * torch.lerp(gain(1 - off), gain(off), off), slow, explained.clamp(0, 1)


def _gram(drivers: Tensor, weight: Tensor) -> Tensor:
    """Of [windows, drivers, hours]. When the windows share their weather, it is a single matrix product."""
    if len(drivers) == 1:
        return (weight @ (drivers[0, :, None] * drivers[0]).flatten(0, 1).T).unflatten(1, (drivers.shape[1], -1))
    return (drivers * weight[:, None]) @ drivers.mT


def weighted_mean(values: Tensor, weight: Tensor) -> Tensor:
    return (values * weight).sum((1, 2), keepdim=True) / (weight.sum((1, 2), keepdim=True) + 1e-20)
