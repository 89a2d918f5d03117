"""Change training windows into what service brings: gaps, poor weather forecasts, and other climates."""

import numpy as np
import torch

from metercast.forecasters.models.network.windows import DAYS_AGO, FIRST_DAY, Windows
from metercast.forecasters.series.arrays import Floats, Ints
from metercast.forecasters.series.kinds import KINDS
from metercast.forecasters.series.site_time import DAY, WEEK
from metercast.forecasters.series.weather import WEATHER

_TEMPERATURE, _DEW_POINT, _WIND, _IRRADIANCE = (
    WEATHER.index(name) for name in ("temperature", "dew_point", "wind_speed", "irradiance")
)


def add_hardships(windows: Windows, random: np.random.Generator) -> None:
    """Make some windows late, gappy, dead for a while, short or short of weather, in place."""
    _record_outages_as_zero(windows, random)
    _spoil_load(windows, random)
    _spoil_weather(windows, random)
    _install_lately(windows, random)


def _some(count: int, share: float, random: np.random.Generator) -> Ints:
    return np.flatnonzero(random.random(count) < share)


def _record_outages_as_zero(windows: Windows, random: np.random.Generator) -> None:
    """From an hour to five days, and over before the origin. The judge of bad data never hides zeros."""
    hours = windows.kwh.flatten(1)
    for window in _some(len(hours), 0.06, random):
        length, ago = np.exp(random.uniform(0, np.log([5 * DAY, 4 * WEEK]))).astype(int).tolist()
        hours[window, -DAY - ago - length : -DAY - ago] *= 0


def _spoil_load(windows: Windows, random: np.random.Generator) -> None:
    count, hours = len(windows.kwh), windows.kwh.flatten(1)
    for window in _some(count, 0.1, random):
        late_hours = int(random.choice(random.integers([1, 1, 2, 3, 13, 0], [2, 2, 3, 13, 49, WEEK])))
        hours[window, -DAY - late_hours :] = np.nan
        if late_hours and random.random() < 0.6:
            windows.site_anomaly[window, -late_hours:] = np.nan
    for window in _some(count, 0.04, random):
        hours[window, torch.as_tensor(random.random(hours.shape[1]) < random.uniform(0.02, 0.25))] = np.nan
    for window in _some(count, 0.05, random):
        days = int(np.exp(random.uniform(0, np.log(45))))
        windows.kwh[window, : np.count_nonzero(days < DAYS_AGO)] = np.nan
        windows.site_anomaly[window, : max(WEEK - DAY * (days - 7), 0)] = np.nan
    windows.kwh[_some(count, 0.06, random), : np.count_nonzero(DAYS_AGO > 300)] = np.nan
    windows.site_anomaly[_some(count, 0.15, random)] = np.nan


def _spoil_weather(windows: Windows, random: np.random.Generator) -> None:
    weather, groups = windows.weather, len(windows.weather)
    rough, days = _some(groups, 0.15, random), weather.shape[2] - FIRST_DAY
    ahead = weather[rough, :, FIRST_DAY:].flatten(2)
    spoil_forecast(outlook := ahead.cpu().numpy(), random)
    weather[rough, :, FIRST_DAY:] = torch.as_tensor(outlook, device=weather.device).unflatten(2, (days, DAY))
    for group in _some(groups, 0.22, random):
        hours_of_forecast = random.choice(random.integers([0, 12, 0], [1, 72, WEEK]), p=[0.55, 0.33, 0.12])
        weather[group].flatten(1)[:, FIRST_DAY * DAY + hours_of_forecast :] = np.nan
    for group in _some(groups, 0.03, random):
        weather[group, random.choice([0, _IRRADIANCE]) :, : FIRST_DAY - random.integers(28)] = np.nan
    weather[_some(groups, 0.1, random), _DEW_POINT : _WIND + 1] = np.nan
    for lost, share in ((_DEW_POINT, 0.05), (_WIND, 0.05), (_IRRADIANCE, 0.3)):
        weather[_some(groups, share, random), lost] = np.nan
    weather[_some(groups, 0.04, random), _IRRADIANCE, FIRST_DAY:] = np.nan
    weather[_some(groups, 0.05, random)] = np.nan
    windows.sun[_some(groups, 0.4, random)] = np.nan


def _install_lately(windows: Windows, random: np.random.Generator) -> None:
    """A new installation lacks the earlier weather too, and its other meters are as new."""
    size = len(windows.kwh) // len(windows.weather)
    for group in _some(len(windows.weather), 0.07, random):
        before = np.count_nonzero(int(np.exp(random.uniform(0.3, np.log(20)))) < DAYS_AGO)
        members = slice(group * size, (group + 1) * size)
        windows.kwh[members, :before] = windows.weather[group, :, :before] = np.nan
        windows.site_anomaly[members] = np.nan


def spoil_forecast(outlooks: Floats, random: np.random.Generator) -> None:
    """Give true weather, [count, WEATHER, hours ahead], simulated errors that grow with the lead, in place.

    The temperature is off by about 1.4 °C on the first day and 3.2 °C on the seventh, and the irradiance by about 25 %
    and 50 %. Errors last for about half a day.
    """
    count, _, hours = outlooks.shape
    leads = np.arange(hours)
    lasting = np.linalg.cholesky(0.93 ** np.abs(leads - leads[:, None])).T
    air, damp, light = random.standard_normal((3, count, hours)) @ lasting * (1 + leads / 100)
    outlooks[:, _TEMPERATURE] += 1.25 * air
    outlooks[:, _DEW_POINT] += 0.7 * air + damp
    outlooks[:, _IRRADIANCE] *= np.clip(1 + 0.22 * light, 0.2, 1.8)


def shift_climate_and_schedule(windows: Windows, random: np.random.Generator) -> None:
    """Move some groups to a hotter, colder or drier climate and an earlier or later day, in place."""
    count = len(windows.weather)
    moved, heats = random.random(count) < 0.5, windows.kind.view(count, -1)[:, 0] == KINDS.index("gas")
    changes = [random.normal(1.5, 4, count), random.normal(0.05, 0.2, count), random.exponential(3, count)]
    warmer, log_swing, drier = (windows.kwh.new_tensor(moved * np.array(changes)) * ~heats)[..., None, None]
    swing = torch.exp(log_swing)
    for row, shift in ((_TEMPERATURE, warmer), (_DEW_POINT, warmer - drier)):
        windows.weather[:, row] = windows.weather[:, row] * swing + (15 * (1 - swing) + shift)
    windows.wall_hour[:] += windows.wall_hour.new_tensor(random.integers(-2, 3, count) * (random.random(count) < 0.3))
