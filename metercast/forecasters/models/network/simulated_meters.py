"""Simulated meters, made from measured buildings and their weather, so that pretraining sees more kinds of load."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from metercast.forecasters.models.network.simulated_sky import Series, smooth, solar_array, sun_of, wander, without_gaps
from metercast.forecasters.series.arrays import Flags, Ints, Mask
from metercast.forecasters.series.history import DayFlag, History
from metercast.forecasters.series.kinds import KINDS
from metercast.forecasters.series.site_time import DAY


def _in_pulses(kwh: Series, pulse_kwh: float) -> Series:
    return np.diff(np.floor(np.cumsum(kwh) / pulse_kwh), prepend=0)


class Simulator:
    """Each public method makes one meter, on no particular scale. `rows` are the measured meters that it may copy."""

    def __init__(self, history: History, rows: Ints, random: np.random.Generator) -> None:
        self.history, self.rows, self.random = history, rows, random
        self.hour, self.weekday = history.wall_hour % DAY, (history.wall_hour // DAY + 3) % 7
        self.temperature, self.dew_point, self.wind_speed, self.irradiance = map(without_gaps, history.weather)

    def mixed(self) -> Series:
        """A few measured meters added up."""
        return np.sum([self.random.uniform(0.2, 1) * self._measured() for _ in range(self.random.integers(2, 4))], 0)

    def changing(self) -> Series:
        """A measured meter whose level, base load or hours step now and then."""
        kwh, lasts_days, change = self._measured(), self.random.uniform(25, 90), self.random.integers(4)
        if change == 0:
            return kwh.take(np.arange(len(kwh)) + self._setting(-3, 3, lasts_days).round().astype(int), mode="clip")
        if change == 1:
            return kwh * np.exp(self.random.choice([0.3, 0.5, 1.2]) * self._setting(-1, 1, lasts_days))
        if change == 2:
            return kwh + self._setting(0, 0.8, lasts_days)
        return np.where(self._setting(0, 1, lasts_days) < 0.5, kwh, kwh + self.random.uniform(0.2, 1) * self._timer())

    def school(self) -> Series:
        """A measured meter that is quieter in the vacations."""
        kwh, uniform = self._measured(), self.random.uniform
        in_vacation = self._days_that_are(DayFlag.VACATION)
        emptier = uniform(0, 0.9) * self._setting(0.7, 1.1, 30) * in_vacation
        return kwh - emptier * (kwh - uniform(0.8, 1) * np.nanquantile(kwh, 0.1))

    def closing(self) -> Series:
        """A measured meter whose every holiday and closure is like the Sunday before."""
        kwh, closed = self._measured(), self._days_that_are(DayFlag.HOLIDAY)
        sunday = kwh.take(np.arange(len(kwh)) - DAY * (self.weekday + 1), mode="clip")
        return np.where(closed, sunday * np.exp(0.02 * self.wander(3)), kwh)

    def with_plant(self) -> Series:
        """A measured meter with chillers or heat pumps added."""
        kwh = self._measured()
        demand = self._thermal_demand(kwh, cools=self.random.random() < 0.7)
        return kwh + self.random.uniform(0.3, 2.0) * np.nanstd(kwh) * demand / (demand.std() + 1e-9)

    def net_of_solar(self) -> Series:
        kwh = self._measured() - np.exp(self.random.uniform(-1, 2.5)) * self.solar()
        return kwh if self.random.random() < 0.8 else np.maximum(kwh, 0)  # some meters count only what is bought

    def solar(self) -> Series:
        return solar_array(self.history, self.random)

    def chilled_water(self) -> Series:
        return self._thermal_meter(cools=True)

    def steam(self) -> Series:
        return self._thermal_meter(cools=False)

    def boiler(self) -> Series:
        """Heating on a time clock with a morning boost, a warm-weather cut-out, hot water and a pulse meter."""
        uniform, chance = self.random.uniform, self.random.random
        weekday, flags = self.weekday, self.history.day_flags[0]
        outside = self.temperature
        fabric = smooth(outside, uniform(4, 30))
        felt = outside + uniform(0.1, 0.8) * (fabric - outside) + uniform(0.2, 1.2) * self.wander(uniform(3, 30))
        felt -= uniform(0, 0.3) * self.wind_speed
        need = np.maximum(uniform(13, 20) + self._setting(-1.5, 1.5, 90) - felt, 0)

        start = (
            uniform(3, 8) + self._setting(-1, 1, 200) - uniform(0, 0.25) * np.maximum(12 - fabric, 0) * (chance() < 0.5)
        )
        stop = uniform(15, 23) + self._setting(-1, 1, 200)
        closed = (weekday >= self.random.choice([5, 5, 6, 7])) | ((flags & DayFlag.HOLIDAY > 0) & (chance() < 0.4))
        start = start + closed * uniform(0, 3) - (weekday == 0) * uniform(0, 2) * (chance() < 0.3)
        running = np.clip(self.hour + 1 - start, 0, 1) * np.clip(stop - closed * uniform(0, 5) - self.hour, 0, 1)
        running *= 1 - closed * (chance() < 0.75)
        running = np.maximum(running, uniform(0.1, 1) * (chance() < 0.35))
        running *= (outside < uniform(14, 24)) * (self._setting(0, 1, 40) < 0.97)
        cooled = np.maximum(running - smooth(running, uniform(0.5, 2)), 0) * uniform(0, 4)
        cooled += np.maximum(running - smooth(running, uniform(5, 24)), 0) * uniform(0, 1.2)
        heat = np.minimum((need + uniform(0, 3) * (need > 0)) * (running + cooled), uniform(18, 70))
        heat = heat * np.exp(uniform(0.02, 0.15) * self.wander(0.3))
        hot_water = uniform(0, 1.3) ** 3 * (running > 0 if chance() < 0.5 else 1) * np.exp(0.3 * self.wander(0.3))
        return _in_pulses(heat + hot_water, np.exp(uniform(-3, 0.7)))

    def sub_meter(self) -> Series:
        """One piece of plant, or two."""
        loads = [self._steady, self._idle, self._on_off, self._timer, self._night_lights, self._chargers, self._taps]
        uniform, chance = self.random.uniform, self.random.random
        kwh = loads[self.random.integers(len(loads))]()
        if chance() < 0.2:
            kwh = kwh + uniform(0.1, 1) * loads[self.random.integers(len(loads))]()
        kwh = kwh * np.exp(uniform(0, 0.3) ** 2 * self.wander(0.5) + (chance() < 0.4) * self._setting(-0.4, 0.4, 80))
        kwh += (chance() < 0.5) * uniform(0, 0.5) ** 2 * (1 + 0.03 * self.wander(1))
        return _in_pulses(kwh, np.exp(uniform(-5, -1))) if chance() < 0.35 else kwh

    def wander(self, half_life_hours: float) -> Series:
        return wander(len(self.hour), half_life_hours, self.random)

    def _measured(self) -> Series:
        kwh = self.history.kwh[self.random.choice(self.rows)]
        return kwh / np.float32(np.nanmean(np.abs(kwh)) + 1e-9)

    def _days_that_are(self, flag: DayFlag) -> Mask:
        calendar = self.history.calendar.item(self.rows[0])
        return self.history.day_flags[calendar] & flag > 0

    def _setting(self, low: float, high: float, lasts_days: float) -> Series:
        """A value that someone changes now and then."""
        spell = np.cumsum(self.random.random(len(self.hour)) < 1 / (DAY * lasts_days))
        return self.random.uniform(low, high, spell[-1] + 1)[spell]

    def _occupancy(self, kwh: Series) -> Series:
        """From 0 to 1, by how busy a measured building is."""
        kwh = without_gaps(kwh)
        low, high = np.quantile(kwh, [0.1, 0.9])
        return np.asarray(np.clip((kwh - low) / (high - low + 1e-9), 0, 1))

    def _thermal_demand(self, building_kwh: Series, *, cools: bool) -> Series:
        """It follows the air, the fabric's stored heat and the sun, and may be greater while the building is busy."""
        uniform = self.random.uniform
        air = smooth(self.temperature + cools * uniform(0, 0.9) * np.maximum(self.dew_point - uniform(-5, 13), 0), 0.3)
        air = air + uniform(0, 0.6) * (smooth(air, uniform(2, 30)) - air)
        felt = air + uniform(0, 0.008) * smooth(self.irradiance, uniform(0.5, 5))
        felt += uniform(0.2, 1.2) * self.wander(uniform(2, 30)) + uniform(0, 1) * self._setting(-2, 2, 60)
        felt = felt if cools else uniform(0, 0.3) * self.wind_speed - felt
        softness = uniform(0.7, 4)
        demand = np.logaddexp(0, (felt - np.quantile(felt, uniform(0.02, 0.65))) / softness) ** uniform(0.9, 1.4)
        demand *= 1 - uniform(0, 1) ** 1.5 * (1 - self._occupancy(building_kwh))
        return np.asarray(demand * np.exp(uniform(0.01, 0.08) * self.wander(1) + uniform(0, 0.15) * self.wander(400)))

    def _thermal_meter(self, *, cools: bool) -> Series:
        """With a base load, a limit, and sometimes a time clock or a season in which it is shut down."""
        uniform, chance, building = self.random.uniform, self.random.random, self._measured()
        demand = self._thermal_demand(building, cools=cools)
        demand /= demand.mean() + 1e-9
        own_pattern = without_gaps(building) if chance() < 0.6 else 1 + 0.1 * self.wander(uniform(3, 100))
        kwh = np.minimum(demand, np.quantile(demand, uniform(0.9, 1))) + uniform(0, 1.2) ** 2 * own_pattern
        if chance() < 0.35:
            running = np.maximum(self._timer(), uniform(0, 0.7) * (chance() < 0.5))
            kwh *= running + uniform(0, 2) * np.maximum(running - smooth(running, uniform(0.5, 2)), 0)
        if chance() < 0.25:
            kwh *= smooth(demand, uniform(2, 200)) > uniform(0.1, 0.6)
        return np.asarray(kwh * np.exp(uniform(0.04, 0.4) ** 2 * self.wander(np.exp(uniform(-1.5, 2.5)))))

    def _steady(self) -> Series:
        uniform = self.random.uniform
        return 1 + uniform(0.003, 0.03) * self.wander(0.3) + uniform(0, 0.03) * self.wander(uniform(5, 500))

    def _runs(self, starts_an_hour: Series, mean_hours: float, spread: float) -> Series:
        """How many runs are going on in each hour, when each starts at random and lasts about so long."""
        hours = len(self.hour)
        start_hours = np.repeat(np.arange(hours), self.random.poisson(starts_an_hour))
        starts = start_hours + self.random.random(len(start_hours))
        stops = starts + mean_hours * np.exp(spread * self.random.standard_normal(len(starts)))
        twelfths = [
            np.bincount((12 * times).astype(int), minlength=12 * hours)[: 12 * hours] for times in (starts, stops)
        ]
        return np.asarray(np.cumsum(twelfths[0] - twelfths[1]).reshape(hours, 12).mean(axis=1))

    def _idle(self) -> Series:
        """A pump or a kiln that runs now and then."""
        uniform = self.random.uniform
        when = self._timer() + 0.05 if self.random.random() < 0.5 else np.ones(len(self.hour))
        return self._runs(when / when.mean() / uniform(15, 150), uniform(0.5, 5), 0.5).clip(max=1)

    def _on_off(self) -> Series:
        """A compressor or a process line, which may be busier while the building is."""
        uniform, mean_hours = self.random.uniform, np.exp(self.random.uniform(-1, 3.5))
        busy = 1 + uniform(0, 3) ** 2 * self._occupancy(self._measured())
        return self._runs(uniform(0.08, 1.2) / mean_hours * busy / busy.mean(), mean_hours, uniform(0.1, 1)).clip(max=1)

    def _timer(self) -> Series:
        """On for the same hours of some days of the week."""
        uniform, chance, lasts_days = self.random.uniform, self.random.random, self.random.uniform(40, 400)
        start = (uniform(4, 9) if chance() < 0.6 else uniform(0, 24)) + self._setting(-2, 2, lasts_days)
        length = np.maximum(uniform(1, 15) + self._setting(-2, 2, lasts_days), 1)
        if chance() < 0.6:
            start, length = start.round(), length.round()
        days = np.arange(7) < self.random.choice([5, 5, 6, 7, 7]) if chance() < 0.8 else self.random.random(7) < 0.3
        days[self.random.integers(5)] = True
        works = days[self.weekday] & ~((self.history.day_flags[0] & DayFlag.HOLIDAY > 0) & (chance() < 0.5))
        since_start = (self.hour + 1 - start) % DAY
        return np.asarray(works * (since_start.clip(0, 1) - (since_start - length).clip(0, 1)))

    def _night_lights(self) -> Series:
        """On a photocell, and perhaps dimmed in the small hours."""
        uniform = self.random.uniform
        dark = np.clip(0.5 - 5 * (sun_of(self.history)[2] + uniform(-0.05, 0.08) + 0.01 * self.wander(5)), 0, 1)
        return np.asarray(dark * (1 - self.random.choice([0, 0, 0.5, 1]) * (self.hour < uniform(4, 6))))

    def _chargers(self) -> Series:
        """Cars that arrive at about the same time of day, at home or at work."""
        uniform, days_off = self.random.uniform, self.history.day_flags[0] & DayFlag.OFF > 0
        late_hours = (self.hour - self.random.choice([8, 8, 18, 22, uniform(0, 24)]) + 12) % DAY - 12
        arrivals = (np.exp(-np.abs(late_hours) / uniform(0.3, 3)) + uniform(0, 0.03)) * (1 - uniform(0, 1) * days_off)
        points = self.random.choice([1, 1, 2, 4, 12])
        a_day = points * uniform(0.2, 1.2) * np.exp(0.2 * self.wander(300))
        return self._runs(a_day * arrivals / (DAY * arrivals.mean()), uniform(1.5, 5), 0.45).clip(max=points) / points

    def _taps(self) -> Series:
        """A building's water: many small draws while it is busy, and now and then a leak."""
        draws = np.exp(self.random.uniform(1, 5))
        used = self.random.gamma(draws * (self._occupancy(self._measured()) ** 2 + 0.003)) / draws
        return np.asarray(used + np.maximum(self._setting(-1.5, 0.4, 20), 0))


def _vacations(wall_hour: Ints, random: np.random.Generator) -> Flags:
    """Whole weeks, which are the same every year."""
    spells = np.column_stack([random.integers(5, 12, 9), random.choice([1, 1, 2, 2, 4, 7], 9)]).ravel()
    by_week = np.repeat(np.resize([0, DayFlag.VACATION], len(spells)), spells).astype(np.uint8)
    return by_week[(wall_hour // DAY + 3) // 7 % 52]


def _closures(wall_hour: Ints, random: np.random.Generator) -> Flags:
    """One or a few days, about once a month."""
    day = wall_hour // DAY - wall_hour[0] // DAY
    starts = random.random(day[-1] + 1) < 1 / 30
    closed = np.convolve(starts, np.ones(random.choice([1, 1, 2, 3, 5])))[day] > 0
    return np.where(closed, DayFlag.OFF | DayFlag.HOLIDAY, 0).astype(np.uint8)


class Family(NamedTuple):
    make: Callable[[Simulator], Series]
    share: float  # of all training windows
    kind: str | None = None  # or that of the measured meters which it copies
    needs_weather: bool = True
    own_days: Callable[[Ints, np.random.Generator], Flags] | None = None  # added to the calendar


FAMILIES = {
    "mixed": Family(Simulator.mixed, 0.03, needs_weather=False),
    "school": Family(Simulator.school, 0.04, "electricity", own_days=_vacations),
    "closing": Family(Simulator.closing, 0.015, "electricity", own_days=_closures),
    "changing": Family(Simulator.changing, 0.03, needs_weather=False),
    "with plant": Family(Simulator.with_plant, 0.05, "electricity"),
    "net of solar": Family(Simulator.net_of_solar, 0.04, "electricity"),
    "solar": Family(Simulator.solar, 0.05, "solar"),
    "chilled water": Family(Simulator.chilled_water, 0.05, "cooling"),
    "steam": Family(Simulator.steam, 0.03, "heat"),
    "boiler": Family(Simulator.boiler, 0.02, "gas"),
    "sub-meter": Family(Simulator.sub_meter, 0.06, "electricity", needs_weather=False),
}


def simulated_site(history: History, rows: Ints, family: Family, meters: int, random: np.random.Generator) -> History:
    """A history of simulated meters of one family, with the weather and calendar of the measured meters in `rows`."""
    if family.own_days:
        history = replace(history, day_flags=history.day_flags | family.own_days(history.wall_hour, random))
    simulator, kind = Simulator(history, rows, random), history.kind[rows[0]]
    site = replace(
        history,
        kwh=np.array([family.make(simulator) for _ in range(meters)], np.float32),
        kind=np.full(meters, KINDS.index(family.kind) if family.kind else kind),
        calendar=np.full(meters, history.calendar[rows[0]]),
    )
    site.update_site_anomaly(0, len(site.wall_hour))
    return site
