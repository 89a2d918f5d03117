"""What the shipped network makes of simulated meters, which are built here and not by pretraining's simulator."""

from dataclasses import replace
from functools import cache
from zoneinfo import ZoneInfo

import numpy as np
import pytest
import torch

from metercast.forecasters.models.base import ILSTM, NETWORK
from metercast.forecasters.models.network.forecaster import NetworkForecaster
from metercast.forecasters.models.network.hardships import spoil_forecast
from metercast.forecasters.models.network.surroundings import fill_weather
from metercast.forecasters.models.network.weights import shipped_network
from metercast.forecasters.models.network.windows import FIRST_DAY, WindowCutter
from metercast.forecasters.series.day_types import Calendar
from metercast.forecasters.series.history import DayFlag
from metercast.forecasters.series.site_meters import SiteMeters
from metercast.forecasters.series.site_time import SiteTime
from metercast.forecasters.series.spec import MEAN, MEDIAN, P10, P90
from metercast.forecasters.series.sun import sun_direction

DAYS = 70
HOURS, ORIGIN = 24 * DAYS, 24 * (DAYS - 8) + 10
SUMMER, SPRING, AUTUMN = (
    int(np.datetime64(day, "h").astype(int)) - ORIGIN for day in ("2025-06-10T10", "2025-03-29T10", "2025-10-25T10")
)
LONDON = (51.5, -0.1)
AHEAD = np.s_[ORIGIN : ORIGIN + 168]

shipped = cache(shipped_network)


def site(*kinds, first_hour=SUMMER):
    """With no load yet. Each day has its own warmth and its own clouds."""
    random, hours = np.random.default_rng(0), np.arange(HOURS)
    weather = np.full((4, HOURS), np.nan, np.float32)
    spells = np.interp(hours, hours[::48], random.normal(0, 4, DAYS // 2))
    weather[0] = 15 + spells - 4 * np.cos((first_hour + hours - 3) * np.pi / 12)
    clearness = np.interp(hours, hours[::12], random.uniform(0.15, 1, 2 * DAYS))
    weather[3] = 950 * sun_direction(first_hour + hours, LONDON)[2].clip(min=0) * clearness
    time, calendar_rows = SiteTime(ZoneInfo("Europe/London")), np.zeros(len(kinds), int)
    meters = SiteMeters("site", time, list(kinds), list(kinds), [Calendar()], calendar_rows, location=LONDON)
    return meters.history(first_hour, np.zeros((len(kinds), HOURS), np.float32), weather)


def office(history):
    working = (history.day_flags[0] & DayFlag.OFF == 0) & (abs(history.wall_hour % 24 - 13) < 5)
    return (20 + 30 * working) * np.random.default_rng(1).normal(1, 0.03, HOURS)


def forecast(history, hours=168, model=NETWORK):
    return NetworkForecaster(shipped(model), horizon_hours=hours).forecast(history, np.arange(len(history.kwh)), ORIGIN)


def relative_error(history, medians):
    return np.abs(medians - history.kwh[:, AHEAD]).mean(axis=1) / np.abs(history.kwh[:, AHEAD]).mean(axis=1)


@pytest.mark.parametrize("first_hour", [SUMMER, SPRING, AUTUMN])
def test_the_first_day_is_the_same_at_any_horizon(first_hour):
    history = site("electricity", "solar", first_hour=first_hour)
    history.kwh[:] = office(history), history.weather[3] / 10
    history.weather[:, ORIGIN + 5 : ORIGIN + 9] = np.nan
    week = forecast(history)
    assert week.shape == (2, 168, 4)
    np.testing.assert_allclose(forecast(history, 24), week[:, :24], rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(forecast(history, 50)[:, :50], week[:, :50], rtol=1e-4, atol=1e-4)
    assert forecast(history, model=ILSTM).shape == (2, 24, 4)


@pytest.mark.parametrize("first_hour", [SPRING, AUTUMN])
def test_across_a_clock_change_an_office_keeps_the_clock_and_an_array_the_sun(first_hour):
    history = site("electricity", "solar", first_hour=first_hour)
    history.weather[:] = np.nan
    history.kwh[:] = office(history), sun_direction(first_hour + np.arange(HOURS), LONDON)[2].clip(min=0)
    assert (relative_error(history, forecast(history)[..., MEDIAN]) < [0.04, 0.15]).all()


def test_a_week_sees_no_load_after_its_origin():
    history = site("electricity", "solar", first_hour=AUTUMN)
    history.kwh[:] = office(history), history.weather[3] / 10
    honest = forecast(history)
    history.kwh[:, ORIGIN:] = 1e6
    np.testing.assert_array_equal(forecast(history), honest)


@pytest.mark.parametrize("location", [LONDON, None])
def test_it_follows_the_sun_and_the_weather_and_finds_solar_behind_a_meter(location):
    history = replace(site("solar", "electricity", "cooling", "heat"), location=location)
    temperature, solar = history.weather[0], history.weather[3] / 10
    history.kwh[:] = (
        solar,
        office(history) - solar,
        5 + (temperature - 12).clip(min=0),
        3 + (18 - temperature).clip(min=0),
    )
    with_weather = relative_error(history, forecast(history)[..., MEDIAN])
    history.weather[:, ORIGIN:] = np.nan
    assert (with_weather < 0.1).all()
    assert (with_weather < 0.4 * relative_error(history, forecast(history)[..., MEDIAN])).all()


def test_the_interval_widens_where_the_weather_forecast_ends():
    history = site("heat")
    history.kwh[:] = 3 + (20 - history.weather[0]).clip(min=0)
    whole = forecast(history)
    history.weather[:, ORIGIN + 48 :] = np.nan
    short = forecast(history)
    np.testing.assert_array_equal(short[:, :48], whole[:, :48])
    assert (short[..., P90] - short[..., P10])[:, 72:].mean() > 2 * (whole[..., P90] - whole[..., P10])[:, 72:].mean()


@pytest.mark.parametrize("model", [NETWORK, ILSTM])
@pytest.mark.parametrize("location", [LONDON, None, (51.5, 120.0)], ids=["known", "unknown", "wrong"])
def test_solar_is_zero_at_night_and_only_then(model, location):
    history = replace(site("solar", "solar", "solar"), location=location)
    sun_height = sun_direction(SUMMER + np.arange(HOURS), LONDON)[2]
    # At night one reads zero, one draws a little for its inverter, and one is silent.
    history.kwh[:] = np.where(sun_height > 0, history.weather[3] / 10, [[0], [-0.02], [np.nan]])
    values = forecast(history, model=model)
    sun_height = sun_height[AHEAD][: values.shape[1]]
    assert (values >= 0).all()
    assert (values[:, sun_height > 0.3, MEDIAN] > 0).all()
    assert not values[:, sun_height < -0.2].any()


def test_the_interval_holds_a_trickle_that_a_solar_meter_counts_all_night():
    history, sun_height = replace(site("solar"), location=LONDON), sun_direction(SUMMER + np.arange(HOURS), LONDON)[2]
    history.kwh[:] = np.where(sun_height > 0, history.weather[3] / 10, 0.01)
    nights = forecast(history)[0, sun_height[AHEAD] < -0.2]
    np.testing.assert_allclose(nights, np.broadcast_to([0, 0, 0.01, 0], nights.shape), rtol=1e-6)


@pytest.mark.parametrize("share_on", [0.07, 0.3])
def test_the_mean_counts_a_load_that_seldom_runs(share_on):
    history = site(*["electricity"] * 24)
    history.kwh[:] = 20 * (np.random.default_rng(0).random(history.kwh.shape) < share_on)
    values = forecast(history)
    assert values[..., MEDIAN].mean() < 0.3 * 20 * share_on
    assert [values[:, :24, MEAN].mean(), values[:, 24:, MEAN].mean()] == pytest.approx([20 * share_on] * 2, rel=0.1)


def test_a_load_that_stopped_weeks_ago_is_expected_to_stay_off():
    history = site("electricity")
    history.kwh[:, : ORIGIN - 25 * 24] = office(history)[: ORIGIN - 25 * 24]
    assert forecast(history)[..., MEAN].mean() < 0.05 * office(history).mean()


def test_a_level_that_ended_a_month_ago_is_not_in_the_mean():
    history = site("electricity")
    history.kwh[:] = office(history) + 100 * (np.arange(HOURS) < ORIGIN - 30 * 24)
    assert forecast(history)[..., MEAN].sum() == pytest.approx(history.kwh[:, AHEAD].sum(), rel=0.05)


@pytest.mark.parametrize(("hours", "ended_hours_ago"), [(24, 1), (72, 24)])
def test_an_outage_that_was_recorded_as_zero_is_not_expected_again(hours, ended_hours_ago):
    history, random, every_hour = site(*["electricity"] * 8), np.random.default_rng(0), np.arange(HOURS)
    levels = [np.interp(every_hour, every_hour[::24], random.normal(1, 0.04, DAYS)) for _ in range(8)]
    history.kwh[:] = (60 + office(history)) * levels
    undisturbed = relative_error(history, forecast(history)[..., MEDIAN]).mean()
    history.kwh[:, ORIGIN - ended_hours_ago - hours : ORIGIN - ended_hours_ago] = 0
    assert relative_error(history, forecast(history)[..., MEDIAN]).mean() < 1.15 * undisturbed


def test_a_vacation_is_forecast_from_the_last_one():
    history = site("electricity")
    vacation = np.isin((np.arange(HOURS) - ORIGIN) // 168, [-6, -5, 0])
    history.kwh[:] = np.where(vacation, 20 + 0.3 * (office(history) - 20), office(history))
    unaware = relative_error(history, forecast(history)[..., MEDIAN])
    history.day_flags[0] |= np.uint8(DayFlag.VACATION) * vacation
    assert relative_error(history, forecast(history)[..., MEDIAN]) < 0.7 * unaware


@pytest.mark.parametrize("silent_days", [3, 6, 8])
def test_a_silent_meter_is_forecast_well_or_not_at_all(silent_days):
    history = site("electricity")
    history.kwh[:] = office(history)
    history.kwh[:, ORIGIN - 24 * silent_days : ORIGIN] = np.nan
    expected = history.kwh[:, AHEAD].sum() if silent_days < 7 else np.nan
    assert forecast(history)[..., MEAN].sum() == pytest.approx(expected, rel=0.03, nan_ok=True)


def test_every_tensor_follows_the_network_to_its_device(monkeypatch):
    """torch's meta device holds no values, but like a GPU it refuses tensors that were left on the CPU."""
    windows = WindowCutter(site("electricity", "solar"), "meta").cut(np.arange(2), np.array([ORIGIN] * 2), 168)
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: torch.no_grad())
    assert shipped(NETWORK).copy_to("meta")(windows).shape == (2, 168, 4)


def test_simulated_weather_errors_grow_with_the_lead():
    outlooks = np.full((400, 4, 168), 100, np.float32)
    spoil_forecast(outlooks, np.random.default_rng(0))
    first_day, last_day = (part.std(axis=(0, 2)) for part in (outlooks[..., :24], outlooks[..., -24:]))
    np.testing.assert_allclose([first_day[[0, 3]], last_day[[0, 3]]], [[1.4, 25], [3.2, 50]], rtol=0.1)


def test_where_the_weather_ends_it_carries_on_from_its_last_hour_and_fades_to_the_usual():
    degrees = torch.full((1, FIRST_DAY + 7, 24), 10.0)
    degrees[:, FIRST_DAY - 1, -1], degrees[:, FIRST_DAY:] = 2, torch.nan
    filled = fill_weather(degrees, lingering=0.97)[0][0, FIRST_DAY:, :-1]
    assert 5 < filled[0, 0] < 6 < filled[0, 20] < filled[1, 20] < 10
    assert filled[6].tolist() == pytest.approx([10] * 23, abs=0.1)
