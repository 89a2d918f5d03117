"""The network's inputs, computed from raw windows in torch, for training, CPU and GPU alike."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from metercast.forecasters.history import DAY, WEEK, DayFlag
from metercast.forecasters.network.weather_response import WeatherResponse, fill_weather, previous_day, weighted_mean
from metercast.forecasters.network.windows import DAYS_AGO, Windows

STEP_DAYS = 8  # the last 168 hours and the day to forecast
STEP_FEATURES = 27
GUESSES = 13
LEAD_FEATURES = STEP_FEATURES + 2 * GUESSES + 6
WINDOW_FEATURES = 4 * DAY + 24
DAY_FEATURES = 12
_YEAR_AGO = slice(1, 1 + STEP_DAYS)  # 52 weeks before each step's day


class Features(NamedTuple):
    """Load is in units of `scale` about `centre`. Differences of load are in units of `error`."""

    centre: Tensor  # [windows, 1], kWh
    scale: Tensor  # [windows, 1], kWh
    error: Tensor  # [windows, 1], the profile's recent error, in units of scale
    lead_error: Tensor  # [windows, 24], the same, leaning to each hour's own
    steps: Tensor  # [windows, STEP_FEATURES, 8, 24]
    window: Tensor  # [windows, WINDOW_FEATURES]
    leads: Tensor  # [windows, LEAD_FEATURES, 24]
    guesses: Tensor  # [windows, GUESSES, 24], simple forecasts; the first is the profile
    days: Tensor  # [windows, past days, DAY_FEATURES], how each day compares with the one to forecast
    day_load: Tensor  # [windows, past days, 48], the day before and the day, moved to today's weather
    day_weight: Tensor  # [windows, past days, 48], low where the hour is unknown or of another type
    last_day: Tensor  # [windows, 24]
    last_day_weights: Tensor  # [windows, 24, 3], which average the last known hour, few hours and day
    last_day_known: Tensor  # [windows, 24]


def squash(values: Tensor) -> Tensor:
    """Nearly linear about zero and like a square root far from it, so outliers keep their order."""
    return values * torch.rsqrt(1 + 0.5 * values.abs())


def _median_of_three(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    return torch.maximum(torch.minimum(a, b), torch.minimum(torch.maximum(a, b), c))


class FeatureMaker(nn.Module):
    """Has no learnt parameters. It is a module so that its constants follow the network to a device."""

    recency: Tensor
    profile_weights: Tensor
    last_hours: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.weather_response = WeatherResponse()
        days_ago = torch.as_tensor(DAYS_AGO).float()
        recency = torch.stack([0.75 ** days_ago.clamp(max=50), 0.96**days_ago])
        age = days_ago - days_ago[-STEP_DAYS:, None]
        earlier = (age > 0) * (age < 300)
        age = age.clamp(0, 60)
        profiles = torch.cat([0.65**age * earlier, 0.93**age * earlier, 0.955**age * earlier * (age % 7 == 0)])
        hours_ago = torch.arange(DAY - 1, -1, -1.0)[:, None]
        self.register_buffer("recency", recency[..., None], persistent=False)
        self.register_buffer("profile_weights", profiles, persistent=False)
        self.register_buffer("last_hours", torch.tensor([0.1, 0.7, 0.98]) ** hours_ago, persistent=False)

    @torch.no_grad()
    def forward(self, windows: Windows) -> Features:
        kwh, weather, flags, site, wall_hour, kind = windows
        known = (~kwh.isnan()).float()
        kwh = kwh.nan_to_num(0.0)
        centre, scale = self._normalisation(kwh, known)
        load = ((kwh - centre) / scale).clamp(-50, 50) * known
        off, holiday, year_end, vacation = ((flags & flag.value).clamp(max=1).float() for flag in DayFlag)
        weather, has_weather = fill_weather(weather)
        (temperature, dew_point, wind_speed), (has_temperature, has_dew_point, _) = (
            weather.unbind(1),
            has_weather.unbind(1),
        )
        response, slow_temperature, explained = self.weather_response(load, known * has_temperature, off, weather)
        adjusted = (load - response) * known

        now = slice(-STEP_DAYS, None)
        seen, actual, step_response = known[:, now], load[:, now], response[:, now]
        quick, slow, weekly = (part + step_response for part in self._profiles(adjusted, known, off, holiday))
        profile = 0.5 * (quick + weekly)
        residual = (actual - profile) * seen
        error = weighted_mean(residual.abs(), seen) + 0.03 + 0.3 * (seen.sum((1, 2), keepdim=True) < 2 * DAY)

        def lag(days: slice) -> Tensor:
            return torch.lerp(profile, load[:, days], known[:, days])

        def gap(values: Tensor) -> Tensor:
            return squash((values - profile) / error)

        def days_before(count: int) -> slice:
            return slice(-STEP_DAYS - count, -count)

        yesterday, week, fortnight, three_weeks = (lag(days_before(count)) for count in (1, 7, 14, 21))
        year = lag(_YEAR_AGO)
        year = year + weighted_mean(actual - year, seen * known[:, _YEAR_AGO]) * known[:, _YEAR_AGO]
        median = _median_of_three(week, fortnight, three_weeks)
        hour = (wall_hour[:, None] % WEEK + torch.arange(-WEEK, DAY, device=kwh.device)).view(-1, STEP_DAYS, DAY)
        day_angle, week_angle = hour * (2 * math.pi / DAY), hour * (2 * math.pi / WEEK)
        site = torch.cat([site.nan_to_num(0.0).view(-1, 7, DAY), torch.zeros_like(seen[:, :1])], dim=1)
        warmth = temperature[:, now]
        steps = torch.stack(
            torch.broadcast_tensors(
                *(squash(actual), seen, squash(residual / error), squash(profile), squash(step_response / error)),
                *(gap(quick), gap(slow), gap(yesterday), gap(week), gap(median), gap(year), known[:, _YEAR_AGO]),
                (warmth - 15) / 10 * has_temperature[:, now],
                (warmth - temperature[:, days_before(1)]) / 4,
                (slow_temperature[:, now] - slow_temperature[:, days_before(7)]) / 4,
                (dew_point[:, now] - dew_point[:, days_before(1)]) / 4,
                (warmth - dew_point[:, now]).clamp(0, 20) / 8 * has_dew_point[:, now],
                *(has_temperature[:, now], off[:, now], holiday[:, now], year_end[:, now], 12 * site),
                *(day_angle.sin(), day_angle.cos(), week_angle.sin(), week_angle.cos()),
                (wind_speed[:, now] - wind_speed[:, days_before(1)]) / 4,
            ),
            dim=1,
        )

        last_day, last_known = actual[:, -2], seen[:, -2]
        last_weights = last_known[..., None] * self.last_hours
        last_weights = last_weights / (last_weights.sum(1, keepdim=True) + 1e-30)
        last_load = last_day[:, None] @ last_weights
        last_residual = residual[:, -2:-1] @ last_weights
        ahead = profile[:, -1:]
        last_week = torch.lerp(profile, actual, seen)[:, :-1]
        zero = (-centre / scale).clamp(-50, 50)
        guesses = torch.cat(
            [
                *(part[:, -1:] for part in (profile, quick, slow, weekly, yesterday, week, median, year)),
                last_week[:, -2:-1],
                _median_of_three(*last_week[:, -3:].split(1, dim=1)),
                last_load[..., :1].expand_as(ahead),
                ahead + last_residual[..., 1:2],
                last_week.amin(1, keepdim=True),
            ],
            dim=1,
        )
        hourly_error = (residual.abs().sum(1, keepdim=True) + error) / (seen.sum(1, keepdim=True) + 1)
        leads = torch.cat(
            [
                steps[:, :, -1],
                squash((guesses - ahead) / error),
                squash(guesses),
                squash(residual[:, [0, -3, -2]] / error),
                (hourly_error / error).log(),
                squash(last_week.amax(1, keepdim=True)),
                ((kwh[:, -8:-1] == 0) * seen[:, :-1]).mean(1, keepdim=True),
            ],
            dim=1,
        )
        series = steps[:, 2].flatten(1)[:, :WEEK]
        persistence = torch.stack([(series[:, n:] * series[:, :-n]).sum(1) for n in (1, 2, 3, 4, 6, 12, DAY)], dim=1)
        track_record = [
            weighted_mean((actual - guess).abs(), seen) for guess in (quick, slow, weekly, yesterday, week, year)
        ]
        window = torch.cat(
            [
                2 * persistence / (series.square().sum(1, keepdim=True) + 1),
                2 * (torch.cat(track_record, dim=1) / error + 0.1).log()[..., 0],
                *(squash(last_day), last_known, squash(residual[:, -2] / error[:, 0]), steps[:, 21, -2]),
                *(squash(last_residual / error)[:, 0], error.log()[:, 0], squash(zero)[:, 0] / 3, explained[:, 0]),
                known[:, -57:].mean((1, 2))[:, None],
                seen.mean((1, 2))[:, None],
                ((kind == 1) | (kind == 2)).float()[:, None],
                ((slow_temperature[:, -1].mean(1, keepdim=True) - 15) / 10).expand(len(kwh), 1),
                ((dew_point[:, -1].mean(1, keepdim=True) - 8) / 10).expand(len(kwh), 1),
            ],
            dim=1,
        )

        def with_day_before(days: Tensor) -> Tensor:
            return torch.cat([previous_day(days), days], dim=-1)

        def differs(flag: Tensor) -> Tensor:
            pair = with_day_before(flag)
            return (pair[:, :-1] - pair[:, -1:]).abs()

        day_load = with_day_before(adjusted)[:, :-1] + with_day_before(response[:, -2:])[:, -1:]
        day_known, other_type = with_day_before(known)[:, :-1], differs(off)
        day_weight = day_known * (1 - 0.9 * other_type) * (1 - 0.7 * differs(vacation))
        both = day_known[..., :DAY] * last_known[:, None]
        missed = (last_day[:, None] - day_load[..., :DAY]) / error * both
        unusual = (day_load[..., DAY:] - ahead) / error * day_known[..., DAY:]
        warmer = (slow_temperature[:, :-1] - slow_temperature[:, -1:]).mean(2).expand(len(kwh), -1) / 4
        days = torch.stack(
            [
                *(squash(part.mean(2)) for part in (missed, missed.abs(), unusual, unusual.abs())),
                squash((missed.abs() @ last_weights[..., 1:2])[..., 0]),
                *(warmer, both.mean(2), day_known[..., DAY:].mean(2)),
                *(other_type[..., :DAY].mean(2), other_type[..., DAY:].mean(2)),
                *(holiday[:, :-1].mean(2), year_end[:, :-1].mean(2)),
            ],
            dim=-1,
        )
        return Features(
            centre=centre[:, 0],
            scale=scale[:, 0],
            error=error[:, 0],
            lead_error=0.5 * (error + hourly_error)[:, 0],
            steps=steps,
            window=window,
            leads=leads,
            guesses=guesses,
            days=days,
            day_load=day_load,
            day_weight=day_weight,
            last_day=last_day,
            last_day_weights=last_weights,
            last_day_known=last_known,
        )

    def _normalisation(self, kwh: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
        """Mostly the last week's mean and mean deviation. Older weeks keep the scale sane after a flat one."""
        quick, slow = known * self.recency[0], known * self.recency[1]
        centre = weighted_mean(kwh, quick)
        deviation = (kwh - centre).abs()
        spread = 0.8 * weighted_mean(deviation, quick) + 0.2 * weighted_mean(deviation, slow)
        return centre, spread + 0.005 * centre.abs() + 1e-12

    def _profiles(self, load: Tensor, known: Tensor, off: Tensor, holiday: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Means of earlier days for each step: of its type with a short and a long memory, and of its weekday."""
        by_type, by_weekday = self.profile_weights[: 2 * STEP_DAYS], self.profile_weights[2 * STEP_DAYS :]
        step_off = off[:, -STEP_DAYS:].repeat(1, 2, 1)

        def over_like_days(values: Tensor) -> Tensor:
            every, days_off = by_type @ values, by_type @ (values * off)
            return torch.lerp(every - days_off, days_off, step_off) + 0.002 * every

        quick, slow = (over_like_days(load) / (over_like_days(known) + 1e-14)).split(STEP_DAYS, dim=1)
        ordinary = 1 - 0.98 * holiday
        weekly = (by_weekday @ (load * ordinary) + 0.1 * slow) / (by_weekday @ (known * ordinary) + 0.1)
        return quick, slow, torch.lerp(weekly, slow, holiday[:, -STEP_DAYS:])
