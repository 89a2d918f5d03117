"""The network's inputs that need no load: weather, sun, calendar and clock. A group of windows shares them.

No day's inputs depend on a later day's, so a forecast is the same whichever horizon is asked for.
"""

import math

import torch
from torch import Tensor

from metercast.forecasters.models.network.maths import beside, is_known, with_day_before
from metercast.forecasters.models.network.windows import DAYS_AGO, FIRST_DAY, LAST_DAY, PAST, Windows, earlier
from metercast.forecasters.series.history import DayFlag
from metercast.forecasters.series.site_time import DAY, WEEK

HOUR_FEATURES = 21
CHANGE_FEATURES = 8
COMPARISONS = 8
SUN_DRIVERS = 5  # the last of the drivers

_DAYS_AGO = torch.as_tensor(DAYS_AGO).float()
_HOURS_BACK = torch.arange(DAY, 2 * DAY) - torch.arange(2 * DAY)[:, None]
_SUN_UNIT_W_M2 = 20  # what counts for as much as 1 °C in the regression's penalty


def fill_weather(values: Tensor, memory: float = 0.6, lingering: float = 0.0) -> tuple[Tensor, Tensor]:
    """Fill unknown hours of [..., days, 24] from that hour in recent days. Also returns what was known.

    A day's weight falls by `memory` with each day of age. Later days look further back, as a spell of weather passes.
    Of how far the last known hour was from the usual, the share `lingering` is left after each further hour.
    """
    known, values, days = is_known(values), values.nan_to_num(0.0), values.shape[-2]
    age = _DAYS_AGO[:days] - _DAYS_AGO[FIRST_DAY:days, None]
    memories = age.new_tensor([memory] + [max(memory, 0.82)] * (len(age) - 1))
    recency = beside(memories[:, None] ** age.clamp(0, 40) * (age >= 0), values)
    usual = (recency @ values) / (recency @ known).clamp(min=1e-12)
    usual = usual.index_select(-2, (torch.arange(days, device=values.device) - FIRST_DAY).clamp(min=0))
    departures, is_latest = ((part[..., LAST_DAY:, :]).flatten(-2) for part in ((values - usual) * known, known))
    hours = torch.arange(departures.shape[-1], device=values.device)
    last_known = (is_latest * hours).cummax(-1).values.long()
    usual[..., LAST_DAY:, :] += (departures.gather(-1, last_known) * lingering ** (hours - last_known)).unflatten(
        -1, (-1, DAY)
    )
    return values + (1 - known) * usual, known


def _lagged(days: Tensor, hours: float) -> Tensor:
    """As a building feels it: a mean over the last day, whose weights fade in this many hours."""
    weights = torch.exp(-_HOURS_BACK / hours) * (_HOURS_BACK >= 0) * (_HOURS_BACK <= DAY)
    return with_day_before(days) @ beside(weights / weights.sum(0), days)


class Surroundings:
    """Each attribute is [groups, days, 24]."""

    def __init__(self, windows: Windows) -> None:
        self._wall_hour = windows.wall_hour
        self.off, self.holiday, self.year_end, self.vacation = (
            (windows.day_flags & flag.value).clamp(max=1).float()
            for flag in (DayFlag.OFF, DayFlag.HOLIDAY, DayFlag.YEAR_END, DayFlag.VACATION)
        )
        air, known = fill_weather(windows.weather[:, :-1], lingering=0.97)
        self.temperature, self.dew_point, self.wind_speed = air.unbind(1)
        self.has_temperature, self.has_dew_point, _ = known.unbind(1)
        self.slow_temperature = _lagged(self.temperature, 14.0)
        self.irradiance, self.has_irradiance = fill_weather(windows.weather[:, -1].clamp(0, 1400), memory=0.88)
        self.has_sun = is_known(windows.sun[:, 0])
        self.sun_east, self.sun_north, sun_up = windows.sun.nan_to_num(0.0).unbind(1)
        self.sun_height = sun_up.relu()
        self.daylight = (0.5 + 5 * sun_up).clamp(0, 1) * self.has_sun  # about the share of the hour with the sun up

    def drivers(self) -> Tensor:
        """[groups, drivers, days, 24]: the forms of the weather that load may follow."""
        quick, slow = _lagged(self.temperature, 2.5), self.slow_temperature
        felt = 0.5 * (quick + slow)
        heating, cooling, muggy = (14 - felt).relu(), (quick - 19).relu(), 0.7 * (self.dew_point - 8).relu()
        draught = 0.06 * self.wind_speed * (18 - felt).clamp(0, 20)
        # The response may also bend at the temperature that is usual now, wherever a building's balance point lies.
        warm_spell = (quick - self.temperature[:, FIRST_DAY - 14 : FIRST_DAY].mean((1, 2), keepdim=True)).relu()
        air = (self.temperature, quick, slow, heating, cooling, muggy, draught, warm_spell)
        sunlight = (part / _SUN_UNIT_W_M2 for part in self._sunlight())
        return torch.stack([*air, *sunlight], dim=1)

    def _sunlight(self) -> tuple[Tensor, ...]:
        """A panel that faces any way gets a weighted sum of all the light and the three parts of the direct beam."""
        brightest_lately = self.irradiance[:, FIRST_DAY - 28 : FIRST_DAY].amax(1, keepdim=True)
        clear_sky = torch.lerp(brightest_lately, self.sun_height * (800 + 250 * self.sun_height), self.has_sun)
        beam = self.irradiance * (1.4 * (self.irradiance / (clear_sky + 20) - 0.35)).clamp(0, 0.85)
        facing_the_sun = beam / self.sun_height.clamp(min=0.15)
        east, north = facing_the_sun * self.sun_east, facing_the_sun * self.sun_north
        return self.irradiance, _lagged(self.irradiance, 4.0), beam, east, north

    def hours(self, days: slice) -> Tensor:
        """[groups, HOUR_FEATURES, days, 24]: each hour's weather, type of day and place on the clock."""

        def rise(values: Tensor, since_days: int) -> Tensor:
            return values[:, days] - values[:, earlier(days, since_days)]

        hour = torch.arange(DAY * (days.start - FIRST_DAY), DAY * (days.stop - FIRST_DAY), device=self.off.device)
        hour = self._wall_hour[:, None, None] % WEEK + hour.view(-1, DAY)
        angles = [hour * (2 * math.pi / period) for period in (DAY, WEEK)]
        features = [
            (self.temperature[:, days] - 15) / 10 * self.has_temperature[:, days],
            rise(self.temperature, 1) / 4,
            rise(self.slow_temperature, 7) / 4,
            rise(self.dew_point, 1) / 4,
            (self.temperature[:, days] - self.dew_point[:, days]).clamp(0, 20) / 8 * self.has_dew_point[:, days],
            *(part[:, days] for part in (self.has_temperature, self.off, self.holiday, self.year_end)),
            *(wave(angle) for angle in angles for wave in (torch.sin, torch.cos)),
            rise(self.wind_speed, 1) / 4,
            self.irradiance[:, days] / 400 * self.has_irradiance[:, days],
            rise(self.irradiance, 1) / 200,
            self.has_irradiance[:, days],
            self.sun_height[:, days],
            3 * rise(self.daylight, 7) + 10 * rise(self.sun_height, 7),
            self.vacation[:, days],
            rise(self.vacation, 7),
        ]
        return torch.stack(features, dim=1)

    def changes(self, days: slice) -> Tensor:
        """[groups, CHANGE_FEATURES, days, 24]: how later days differ from the days that their guesses come from."""
        warmer = (self.slow_temperature[:, days] - self.slow_temperature[:, day, None] for day in (LAST_DAY, FIRST_DAY))
        other_type = (self.off[:, days] - self.off[:, day, None] for day in (LAST_DAY, FIRST_DAY))
        other_term = self.vacation[:, days] - self.vacation[:, LAST_DAY, None]
        week_before = (part[:, earlier(days, 7)] for part in (self.holiday, self.year_end))
        changes = [*(part / 4 for part in warmer), *other_type, other_term, *week_before, self.off[:, earlier(days, 1)]]
        return torch.stack(changes, dim=1)

    def season(self) -> Tensor:
        """[groups, 2]"""
        warmth, damp = (part[:, FIRST_DAY].mean(1) for part in (self.slow_temperature, self.dew_point))
        return torch.stack([warmth - 15, damp - 8], dim=1) / 10

    def differences(self, values: Tensor, days: slice) -> Tensor:
        """[groups, days, past days, 24]: each past day's values less those of each of these days."""
        return values[:, None, PAST] - values[:, days, None]

    def likeness(self, days: slice) -> Tensor:
        """[groups, days, past days, 24]: 1, or less where a past hour is of another type of day or out of term."""
        other_type, other_term = (self.differences(part, days).abs_() for part in (self.off, self.vacation))
        return (1 - 0.9 * other_type) * (1 - 0.7 * other_term)

    def comparisons(self, days: slice) -> Tensor:
        """[groups, days, past days, COMPARISONS]: how far each past day as a whole is from each of these days."""
        weather = (self.slow_temperature / 4, self.temperature / 4, self.irradiance / 80)
        wholes = (part.mean(2, keepdim=True) for part in (*weather, self.holiday, self.year_end, self.vacation))
        apart = [self.differences(part, days).abs().mean(3) for part in (*wholes, self.off)]
        same_weekday = beside((_DAYS_AGO[PAST] - _DAYS_AGO[days, None]) % 7 == 0, self.off).float()
        return torch.stack([same_weekday.expand_as(apart[0]), *apart], dim=-1)
