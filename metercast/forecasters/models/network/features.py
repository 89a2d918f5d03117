"""The network's inputs, computed from raw windows in torch, for training, CPU and GPU alike.

Load is in units of the window's scale, about its centre. Differences of load are in units of the profile's error.
"""

from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional

from metercast.forecasters.models.network.maths import (
    beside,
    median_of_three,
    previous_day,
    squash,
    weighted_mean,
    with_day_before,
)
from metercast.forecasters.models.network.simple_forecasts import ScaledLoad, SimpleForecasts
from metercast.forecasters.models.network.surroundings import HOUR_FEATURES
from metercast.forecasters.models.network.windows import (
    FIRST,
    FIRST_DAY,
    LAST_DAY,
    LAST_WEEK,
    PAST,
    RECENT_DAYS,
    SOLAR,
    Windows,
    earlier,
    year_before,
)
from metercast.forecasters.series.kinds import KINDS
from metercast.forecasters.series.site_time import DAY

STEP_FEATURES = 14 + HOUR_FEATURES
GUESSES = 16
LEAD_FEATURES = STEP_FEATURES + 2 * GUESSES + 7
WINDOW_FEATURES = 4 * DAY + 27
DAY_FEATURES = 14
LATER_GUESSES = 13
LATER_FEATURES = LATER_GUESSES + 9

_STEPS = slice(LAST_WEEK.start, FIRST_DAY + 1)  # the days that the TCN reads: the last week and the first day ahead
_WEEK_AGO, _DAY_BEFORE_LAST, _LAST, _AHEAD = 0, 5, 6, 7  # places among those days
_LATEST_HOURS = torch.tensor([0.1, 0.7, 0.98]) ** torch.arange(DAY - 1, -1, -1.0)[:, None]


class Features:
    """The simple forecasts of the last week and how they missed. Each method makes one group of inputs from them."""

    def __init__(self, windows: Windows) -> None:
        self.scaled = scaled = ScaledLoad(windows)
        self._actual, self._seen = actual, seen = scaled.load[:, _STEPS], scaled.known[:, _STEPS]
        simple, self._year_known = scaled.simple_forecasts(_STEPS), scaled.known[:, year_before(_STEPS)]
        self._rise_in_a_year = weighted_mean(actual - simple.year, seen * self._year_known)
        self._simple = simple._replace(year=simple.year + self._rise_in_a_year * self._year_known)
        self._yesterday = scaled.load_on(earlier(_STEPS, 1), simple.profile)
        self._last_week = scaled.load_on(_STEPS, simple.profile)[:, :_AHEAD]
        self._residual = (actual - simple.profile) * seen
        too_little_seen = seen.sum((1, 2), keepdim=True) < 2 * DAY
        self.error = weighted_mean(self._residual.abs(), seen) + 0.03 + 0.3 * too_little_seen  # [windows, 1, 1]
        self._miss = squash(self._residual / self.error)
        self._hourly_error = (self._residual.abs().sum(1, keepdim=True) + self.error) / (seen.sum(1, keepdim=True) + 1)
        self._site_anomaly = functional.pad(12 * windows.site_anomaly.nan_to_num(0.0), (0, DAY)).view_as(seen)
        # These four are [windows, 1, 24].
        self.lead_error = 0.5 * (self.error + self._hourly_error)
        self.first_day = SimpleForecasts(*(part[:, _AHEAD:] for part in self._simple))
        self.last_day, self.last_day_known = actual[:, _LAST, None], seen[:, _LAST, None]
        # Weights [windows, 24, 3] that average the last day over its last known hour, few hours and all its hours.
        latest = self.last_day_known.mT * beside(_LATEST_HOURS, seen)
        self.latest = latest / (latest.sum(1, keepdim=True) + 1e-30)
        self._last_hour, self._last_few_hours, _ = self.latest.split(1, dim=-1)

    @cached_property
    def erratic(self) -> Tensor:
        """[windows, 1, 1]: 1 where the profile foretells little of the load, unless the load has stopped. Else 0."""
        lowest = self._last_week.amin((1, 2), keepdim=True)
        lately, usually = (part.mean((1, 2), keepdim=True) - lowest for part in (self._last_week, self._simple.slow))
        # The quick profile has forgotten an earlier level, which would otherwise pass for erratic load.
        error = weighted_mean((self._actual - self._simple.quick).abs(), self._seen)
        return ((error - 0.35) / 0.25).clamp(0, 1) * (lately / (0.4 * usually.relu() + 1e-3)).clamp(max=1)

    def steps(self) -> Tensor:
        """[windows, STEP_FEATURES, 8, 24]: what the TCN reads of each hour."""
        simple, weather_effect = self._simple, squash(self.scaled.response[:, _STEPS] / self.error)
        levels = (squash(self._actual), self._seen, self._miss, squash(simple.profile), weather_effect)
        others = (
            simple.quick,
            simple.slow,
            self._yesterday,
            simple.week,
            simple.median_week,
            simple.year,
            simple.sunlit,
        )
        departures = (squash((guess - simple.profile) / self.error) for guess in others)
        own = torch.stack([*levels, *departures, self._year_known, self._site_anomaly], dim=1)
        return torch.cat([own, self.scaled.each(self.scaled.around.hours(_STEPS))], dim=1)

    def guesses(self) -> Tensor:
        """[windows, GUESSES, 24]: the forecasts of the first day that the output mixes."""
        week = self._last_week
        last_days = (week[:, _LAST, None], week[:, _DAY_BEFORE_LAST, None], median_of_three(*week[:, -3:].split(1, 1)))
        last_hour_held = (self.last_day @ self._last_hour).expand_as(self.last_day)
        shifted_profile = self.first_day.profile + self._residual[:, _LAST, None] @ self._last_few_hours
        extremes = (week.amin(1, keepdim=True), week.amax(1, keepdim=True))
        typical, _ = self.scaled.typical(FIRST)
        return torch.cat([*self.first_day, *last_days, last_hour_held, shifted_profile, *extremes, typical], dim=1)

    def leads(self, steps: Tensor, guesses: Tensor) -> Tensor:
        """[windows, LEAD_FEATURES, 24]: what the output reads of each hour of the first day."""
        departures = squash((guesses - self.first_day.profile) / self.error)
        misses = torch.stack([self._miss[:, day] for day in (_WEEK_AGO, _DAY_BEFORE_LAST, _LAST)], dim=1)
        _, deviation = self.scaled.typical(FIRST)
        errors = ((self._hourly_error / self.error).log(), (deviation / self.error + 0.1).log())
        is_zero = (self.scaled.windows.kwh[:, LAST_WEEK] == 0).float().mean(1, keepdim=True)
        above_zero = squash((self.first_day.profile - self.scaled.zero_kwh) / self.lead_error).clamp(max=4) / 2
        return torch.cat([steps[:, :, _AHEAD], departures, squash(guesses), misses, *errors, is_zero, above_zero], 1)

    def window(self) -> Tensor:
        """[windows, WINDOW_FEATURES]: how misses persist, which forecasts did well, the last day, and the meter."""
        scaled, simple, kind = self.scaled, self._simple, self.scaled.windows.kind
        misses = self._miss[:, :_AHEAD].flatten(1)
        products = torch.stack([(misses[:, n:] * misses[:, :-n]).sum(1) for n in (1, 2, 3, 4, 6, 12, DAY)], dim=1)
        tried = (simple.quick, simple.slow, simple.weekly, self._yesterday, simple.week, simple.year, simple.sunlit)
        errors = torch.cat([weighted_mean((self._actual - guess).abs(), self._seen) for guess in tried], dim=1)
        features = [
            2 * products / (misses.square().sum(1, keepdim=True) + 1),
            2 * (errors / self.error + 0.1).log(),
            *(squash(self.last_day), self.last_day_known, self._miss[:, _LAST], self._site_anomaly[:, _LAST]),
            squash(self._residual[:, _LAST, None] @ self.latest / self.error),
            *(self.error.log(), squash(scaled.zero_kwh.clamp(-50, 50)) / 3, scaled.explained),
            *(scaled.known[:, -RECENT_DAYS - 1 :].mean((1, 2)), self._seen.mean((1, 2))),
            (kind == KINDS.index("gas")) | (kind == KINDS.index("heat")),
            *(scaled.each(scaled.around.season()), kind == SOLAR, scaled.each(scaled.around.has_sun[:, FIRST_DAY, 0])),
        ]
        return torch.cat([part.reshape(len(kind), -1) for part in features], dim=1)

    def past_days(self) -> tuple[Tensor, Tensor]:
        """[windows, past days, 48]: each day after its eve, in the weather of the last day and the first day ahead.

        With it comes a weight for each hour, which is low where the hour is unknown or of another type of day.
        """
        scaled, last_and_first = self.scaled, slice(LAST_DAY, FIRST_DAY + 1)
        load = with_day_before(scaled.without_weather).add_(scaled.response[:, last_and_first].flatten(1)[:, None])
        like_last, like_first = scaled.around.likeness(last_and_first).unbind(1)
        likeness = scaled.each(torch.cat([previous_day(like_last), like_first], dim=-1))
        return load, with_day_before(scaled.known[:, PAST]).mul_(likeness)

    def describe(self, past_days: Tensor) -> Tensor:
        """[windows, past days, DAY_FEATURES]: how each eve compares with the last day, and each day with the next."""
        (eve, day), known, around = past_days.split(DAY, dim=-1), self.scaled.known[:, PAST], self.scaled.around
        both = previous_day(known) * self.last_day_known
        missed, unusual = (self.last_day - eve).mul_(both), (day - self.first_day.profile).mul_(known)
        means = [part.mean(2) for part in (missed, missed.abs(), unusual, unusual.abs())]
        misses = squash(torch.stack([*means, (missed.abs() @ self._last_few_hours)[..., 0]], dim=1) / self.error)
        warmer, brighter, other_type, other_term = (
            around.differences(part, FIRST)[:, 0]
            for part in (around.slow_temperature / 4, around.irradiance / 80, around.off, around.vacation)
        )
        other_eve = (previous_day(around.off[:, PAST]) - around.off[:, LAST_DAY, None]).abs()
        day_types = (other_eve, other_type.abs(), around.holiday[:, PAST], around.year_end[:, PAST], other_term.abs())
        shared = self.scaled.each(torch.stack([part.mean(2) for part in (warmer, *day_types, brighter)], dim=1))
        return torch.cat([misses, both.mean(2)[:, None], known.mean(2)[:, None], shared], dim=1).mT

    def unlike_hours(self, past_days: Tensor, expected: Tensor) -> Tensor:
        """[windows, 3, past days, 24]: how far each hour's warmth, light and load were from the first day's."""
        around = self.scaled.around
        warmth, light = (
            self.scaled.each(around.differences(part, FIRST)[:, 0].abs_())
            for part in (around.temperature / 3, around.irradiance / 120)
        )
        return torch.stack([warmth, light, (past_days - expected).abs_().div_(2 * self.lead_error).clamp_(max=3)], 1)

    def later(self, days: slice, first_median: Tensor) -> tuple[SimpleForecasts, Tensor, Tensor]:
        """For later days: the simple forecasts, and [windows, days, LATER_GUESSES or LATER_FEATURES, 24]."""
        scaled, error = self.scaled, self.error
        simple, response = scaled.simple_forecasts(days), scaled.response[:, days]
        week_before, year_known = earlier(days, 7), scaled.known[:, year_before(days)]
        week_known, (typical, deviation) = scaled.known[:, week_before], scaled.typical(days)
        simple = simple._replace(
            week=simple.week + (response - scaled.response[:, week_before]) * week_known,
            year=simple.year + self._rise_in_a_year * year_known,
        )
        from_first_day = (
            first_median + response - scaled.response[:, FIRST],
            first_median + simple.profile - self.first_day.profile,
        )
        recent = (self._last_week[:, _LAST, None], self._last_week.amin(1, keepdim=True))
        guesses = torch.stack([*simple, typical, *from_first_day, *(part.expand_as(typical) for part in recent)], dim=2)
        departures = squash((guesses - simple.profile[:, :, None]).div_(error[..., None]))
        first_departure = squash((first_median - self.first_day.profile) / error)
        others = (
            *(squash(simple.profile), squash(response / error), week_known, year_known),
            self._miss[:, earlier(week_before, _STEPS.start)],
            (deviation / error + 0.1).log(),
            squash((simple.profile - scaled.zero_kwh) / self.lead_error).clamp(max=4) / 2,
            *(part.mean(2, keepdim=True).expand_as(typical) for part in (first_departure, first_departure[..., -3:])),
        )
        return simple, guesses, torch.cat([departures, torch.stack(others, dim=2)], dim=2)
