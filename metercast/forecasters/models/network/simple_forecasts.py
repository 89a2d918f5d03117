"""Each window's load on its own scale, and the simple forecasts of it that the network mixes and corrects."""

from typing import NamedTuple

import torch
from torch import Tensor

from metercast.forecasters.models.network.maths import beside, is_known, median_of_three, weighted_mean
from metercast.forecasters.models.network.surroundings import Surroundings
from metercast.forecasters.models.network.weather_response import weather_response
from metercast.forecasters.models.network.windows import (
    DAYS_AGO,
    FIRST_DAY,
    PAST,
    SOLAR,
    Windows,
    earlier,
    for_each_window,
    year_before,
)

_LARGEST_LOAD = 200  # in units of scale; a load that runs for one hour a week reaches about 80
_OTHER_TERM = 0.2  # the weight of a day in vacation for one in term, and the other way round
_DAYS_AGO = torch.as_tensor(DAYS_AGO).float()
_LAST_MONTH = slice(FIRST_DAY - 28, FIRST_DAY)


class SimpleForecasts(NamedTuple):
    """Each is [windows, days, 24], and uses only earlier days. The means are moved to the day's own weather."""

    profile: Tensor  # halfway between quick and weekly
    quick: Tensor  # the mean of days of the same type, with a short memory
    slow: Tensor  # the same, with a long memory
    weekly: Tensor  # the mean of the same weekday
    week: Tensor  # the load a week before
    median_week: Tensor  # the median of that and the two weeks before it
    year: Tensor  # the load 52 weeks before
    sunlit: Tensor  # of a solar array: its recent yield for each W/m², times the day's irradiance


class ScaledLoad:
    """Load in units of `scale` about `centre`, and 0 where it is unknown. Tensors are [windows, days, 24]."""

    def __init__(self, windows: Windows) -> None:
        self.windows, self.around = windows, Surroundings(windows)
        self.known, kwh = is_known(windows.kwh), windows.kwh.nan_to_num(0.0)
        self.centre, self.scale = _centre_and_scale(kwh, self.known)
        self.load = (kwh - self.centre).div_(self.scale).clamp_(-_LARGEST_LOAD, _LARGEST_LOAD).mul_(self.known)
        self.zero_kwh = (-self.centre / self.scale).clamp(-_LARGEST_LOAD, _LARGEST_LOAD)
        self.floor = torch.minimum(self.zero_kwh, self.load.amin((1, 2), keepdim=True))
        self.response, self.explained = weather_response(self.load, self.known, self.around)
        self.without_weather = (self.load[:, PAST] - self.response[:, PAST]).mul_(self.known[:, PAST])
        self.off, self.holiday, self.vacation = map(
            self.each, (self.around.off, self.around.holiday, self.around.vacation)
        )
        self._typical, self._deviation = self._typical_days()

    def each(self, by_group: Tensor) -> Tensor:
        return for_each_window(by_group, len(self.known))

    def load_on(self, days: slice, where_unknown: Tensor) -> Tensor:
        return torch.lerp(where_unknown, self.load[:, days], self.known[:, days])

    def simple_forecasts(self, days: slice) -> SimpleForecasts:
        age = beside(_DAYS_AGO[PAST] - _DAYS_AGO[days, None], self.load)
        recent, age = (age > 0) * (age < 300), age.clamp(0, 70)
        quick, slow = self._means_of_like_days(torch.cat([0.65**age * recent, 0.93**age * recent]), days)
        weekly = self._mean_of_weekday(0.955**age * recent * (age % 7 == 0), slow, days)
        quick, slow, weekly = (part + self.response[:, days] for part in (quick, slow, weekly))
        profile = 0.5 * (quick + weekly)
        week, *older = (self.load_on(earlier(days, count), profile) for count in (7, 14, 21))
        year, sunlit = self.load_on(year_before(days), profile), self._sunlit(0.8**age * recent, profile, days)
        return SimpleForecasts(profile, quick, slow, weekly, week, median_of_three(week, *older), year, sunlit)

    def typical(self, days: slice) -> tuple[Tensor, Tensor]:
        """For days to forecast: about the median of last month's like days, and their mean distance from it."""
        off = self.off[:, days]
        return torch.lerp(*self._typical, off) + self.response[:, days], torch.lerp(*self._deviation, off)

    def share_at(self, level: Tensor) -> Tensor:
        """For [windows, days, 24]: on what share of the last month's days that hour's load was at this level."""
        load, known = self.load[:, None, _LAST_MONTH], self.known[:, None, _LAST_MONTH]
        near = (load - level[:, :, None]).abs_().mul_(-6).add_(1.5).clamp_(0, 1)
        return near.mul_(known).sum(2) / (known.sum(2) + 0.5)

    def weather_doubt(self, days: slice) -> Tensor:
        """Where the weather is unknown, how far it has lately moved that hour's load. Elsewhere, zero."""
        lately = self.response[:, _LAST_MONTH]
        has_air, has_light = (
            self.each(part[:, days]) for part in (self.around.has_temperature, self.around.has_irradiance)
        )
        has_weather = torch.maximum(has_air * (self.windows.kind != SOLAR)[:, None, None], has_light)
        return (1 - has_weather) * (lately - lately.mean(1, keepdim=True)).abs().mean(1, keepdim=True)

    def _sum_by_term(self, weights: Tensor, values: Tensor, days: slice) -> Tensor:
        every, vacations = weights @ values, weights @ (values * self.vacation[:, PAST])
        in_vacation = self.vacation[:, days].repeat(1, len(weights) // (days.stop - days.start), 1)
        return torch.lerp(torch.lerp(every - vacations, vacations, in_vacation), every, _OTHER_TERM)

    def _means_of_like_days(self, weights: Tensor, days: slice) -> tuple[Tensor, ...]:
        off = self.off[:, days].repeat(1, 2, 1)

        def over_like_days(values: Tensor) -> Tensor:
            every, days_off = (self._sum_by_term(weights, part, days) for part in (values, values * self.off[:, PAST]))
            return torch.lerp(every - days_off, days_off, off) + 0.002 * every

        return (over_like_days(self.without_weather) / (over_like_days(self.known[:, PAST]) + 1e-14)).chunk(2, dim=1)

    def _mean_of_weekday(self, weights: Tensor, slow: Tensor, days: slice) -> Tensor:
        ordinary = 1 - 0.98 * self.holiday[:, PAST]
        load, known = (
            self._sum_by_term(weights, part * ordinary, days) for part in (self.without_weather, self.known[:, PAST])
        )
        return torch.lerp((load + 0.1 * slow) / (known + 0.1), slow, self.holiday[:, days])

    def _sunlit(self, weights: Tensor, profile: Tensor, days: slice) -> Tensor:
        """Any other meter, or an hour without irradiance, gets the profile."""
        light, has_light = self.each(self.around.irradiance) + 3, self.each(self.around.has_irradiance)
        both = self.known[:, PAST] * has_light[:, PAST]
        made, received = (weights @ (part * both) for part in (self.load[:, PAST] - self.zero_kwh, light[:, PAST]))
        sunlit = (self.zero_kwh + made / (received + 1e-6) * light[:, days]).clamp(-_LARGEST_LOAD, _LARGEST_LOAD)
        trust = (self.windows.kind == SOLAR)[:, None, None] * has_light[:, days] * received.clamp(max=1)
        return torch.lerp(profile, sunlit, trust)

    def _typical_days(self) -> tuple[tuple[Tensor, Tensor], tuple[Tensor, Tensor]]:
        """Of working days and of days off. A mean nears the median when far values are given less and less weight."""
        load, off = self.without_weather[:, _LAST_MONTH], self.off[:, _LAST_MONTH]
        recency = self.known[:, _LAST_MONTH] * beside(0.93 ** _DAYS_AGO[_LAST_MONTH, None], load)
        of_each_type = torch.stack([recency * (1.002 - off), recency * (0.002 + off)]) + 1e-9

        def mean(values: Tensor, weight: Tensor) -> Tensor:
            return (values * weight).sum(2, keepdim=True) / weight.sum(2, keepdim=True)

        typical = mean(load, of_each_type)
        for _ in range(3):
            typical = mean(load, of_each_type / (load - typical).abs_().add_(0.02))
        deviation = mean((load - typical).abs_(), of_each_type)
        return (typical[0], typical[1]), (deviation[0], deviation[1])


def _centre_and_scale(kwh: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
    """Mostly the last week's mean and mean deviation. Older weeks keep the scale sane after a flat one."""
    age = beside(_DAYS_AGO[: kwh.shape[1], None], kwh)
    quick, slow = known * 0.75 ** age.clamp(max=50), known * 0.96**age
    centre = weighted_mean(kwh, quick)
    deviation = (kwh - centre).abs()
    spread = 0.8 * weighted_mean(deviation, quick) + 0.2 * weighted_mean(deviation, slow)
    return centre, spread + 0.005 * centre.abs() + 1e-12
