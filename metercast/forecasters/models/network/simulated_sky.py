"""Simulated sunshine for sites that measured none, and the solar arrays that pretraining puts under it."""

import re
from importlib.resources import files

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from metercast.forecasters.series.history import History
from metercast.forecasters.series.sun import sun_direction
from metercast.forecasters.series.weather import WEATHER

Series = NDArray[np.floating]

IRRADIANCE = WEATHER.index("irradiance")


def smooth(values: Series, half_life_hours: float) -> Series:
    return pd.Series(np.r_[values.mean(), values]).ewm(halflife=half_life_hours, adjust=False).mean().to_numpy()[1:]


def wander(hours: int, half_life_hours: float, random: np.random.Generator) -> Series:
    """Noise with a standard deviation of 1 that drifts this slowly."""
    noise = smooth(random.standard_normal(hours), half_life_hours)
    return noise / noise.std()


def without_gaps(values: Series) -> Series:
    known = np.flatnonzero(np.isfinite(values))
    return np.interp(np.arange(len(values)), known, values[known]) if len(known) else np.zeros(len(values))


def city_of(timezone: str) -> tuple[float, float] | None:
    """The latitude and longitude of the city that names a time zone."""
    table = files("tzdata.zoneinfo").joinpath("zone.tab").read_text("utf-8")
    if not (found := re.search(rf"([+-]\d\d)(\d\d)\d*([+-]\d\d\d)(\d\d)\d*\t{re.escape(timezone)}\s", table)):
        return None
    return float(f"{found[1]}.{int(found[2]) * 5 // 3:02}"), float(f"{found[3]}.{int(found[4]) * 5 // 3:02}")


def sun_of(history: History) -> Series:
    return sun_direction(history.first_hour + np.arange(len(history.wall_hour)), history.location or (45.0, 0.0))


def _clear_sky_w_m2(sun_up: Series) -> Series:
    """Haurwitz's formula, with a little light at dawn and dusk for the part of the hour that has sun."""
    height = np.where(sun_up < 0.08, np.maximum(sun_up + 0.08, 0) ** 2 / 0.32, sun_up)
    return np.asarray(1098 * height * np.exp(-0.057 / (height + 0.03)))


def simulated_irradiance(history: History, random: np.random.Generator) -> Series:
    """Of a climate between overcast and desert. Cloud is likelier on damp days whose temperature hardly moves."""
    hours, uniform = len(history.wall_hour), random.uniform
    temperature, dew_point = (without_gaps(row) for row in history.weather[:2])
    swing = smooth(np.abs(temperature - smooth(temperature, 12)), 8)
    dryness = np.roll(swing / (swing.std() + 1e-9) + (temperature - dew_point) / 8, -4)
    dryness = dryness - smooth(dryness, 500)
    spells = sum(uniform(0.2, most) * wander(hours, life, random) for most, life in ((0.7, 1), (1.2, 8), (0.8, 40)))
    season = uniform(0, 0.7) * wander(hours, 700, random)
    morning_fog = (
        uniform(0, 2.5) * (random.random() < 0.3) * (sun_of(history)[0] * (1 + wander(hours, 60, random)).clip(0))
    )
    clearness = uniform(0, 2.8) + 1.2 * (spells + season + uniform(0.3, 0.9) * dryness) - morning_fog
    haze = 1 + 0.025 * wander(hours, 24, random)
    return _clear_sky_w_m2(sun_of(history)[2]) * haze * (0.08 + 0.92 / (1 + np.exp(-1.3 * clearness)))


def solar_array(history: History, random: np.random.Generator) -> Series:
    """Its yield as a share of its rating. It is some way from the weather station, so its clouds differ a little."""
    hours, uniform, sun = len(history.wall_hour), random.uniform, sun_of(history)
    clear_sky, temperature = _clear_sky_w_m2(sun[2]), without_gaps(history.weather[0])
    measured = without_gaps(history.weather[IRRADIANCE]) * (clear_sky > 0)
    broken_cloud = np.sin(np.pi * np.clip(measured / (clear_sky + 10), 0, 0.95))
    own_clouds = uniform(0.04, 0.3) * (wander(hours, 0.7, random) + 0.5 * wander(hours, 8, random))
    brightest = np.maximum(measured, 1.05 * clear_sky)
    light = (measured * np.exp(broken_cloud * own_clouds)).clip(max=brightest)
    beam = light * np.clip((light / (clear_sky + 10) - uniform(0.25, 0.45)) / 0.55, 0, 1) ** uniform(1, 1.6) * 0.85

    tilt, bearing = np.radians([uniform(0, 40), random.normal(180, 40)])
    facing = np.array([np.sin(tilt) * np.sin(bearing), np.sin(tilt) * np.cos(bearing), np.cos(tilt)])
    skyline = uniform(0, 0.25) + uniform(-0.15, 0.15) * sun[0]
    direct = beam * np.maximum(facing @ sun, 0) / np.maximum(sun[2], 0.1) * np.clip(8 * (sun[2] - skyline) + 0.5, 0, 1)
    on_panel = (direct + (light - beam) * (1 + np.cos(tilt)) / 2) / 1000
    made = np.maximum(on_panel - uniform(0, 0.008), 0) * (1 - 0.004 * (temperature + 28 * on_panel - 25))
    made *= np.exp(uniform(0.005, 0.04) * wander(hours, 150, random) + 0.015 * wander(hours, 0.5, random))
    under_snow = (smooth(temperature, 24) < 1) & (wander(hours, 60, random) > uniform(0.3, 2))
    broken = wander(hours, 100, random) > uniform(2.2, 4)
    made = np.minimum(made, uniform(0.65, 1.2)) * (1 - 0.93 * under_snow) * (1 - random.choice([0.3, 0.5, 1]) * broken)
    clock_error = random.choice([0, uniform(-0.6, 0.6)])
    return np.interp(np.arange(hours) + clock_error, np.arange(hours), made)
