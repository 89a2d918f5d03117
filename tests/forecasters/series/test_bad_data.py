import numpy as np
import pytest
import torch

from metercast.forecasters.series.bad_data import BadData, find_bad_data, hide_bad_data, hours_stuck
from tests.support.histories import simulated_record

BUILDING = simulated_record(150 * 24, meters=1).kwh[0, : 150 * 24]


def building(days, *changes):
    """Each change is a place and its value."""
    kwh = BUILDING[: days * 24].copy()
    for place, value in changes:
        kwh[place] = value
    return kwh


def hidden(kwh):
    cleaned = kwh.astype(np.float32)
    hide_bad_data(cleaned.reshape(1, -1, 24))
    return np.flatnonzero(np.isnan(cleaned) & ~np.isnan(kwh)).tolist()


def ordinary_loads(days):
    random, hour = np.random.default_rng(days), np.arange(days * 24)
    noise, day = random.uniform(0.9, 1.1, len(hour)), hour // 24
    now_and_then = np.isin(day, [3, 11, 24, 29, 41, 55, 66]) & np.isin(hour % 24, [9, 10])
    return {
        "building": building(days),
        "steady": np.full(len(hour), 5.0),
        "steady with one zero hour": np.where(hour == len(hour) - 100, 0.0, 5),
        "steady with an hour a week": np.where(hour % 168 == 100, 30.0, 5),
        "building with a weekly test run": building(days, (np.s_[100::168], 2000)),
        "timer": np.where((hour % 24 >= 7) & (hour % 24 < 21), 12.0, 0.5),
        "weekday timer": np.where(day % 7 < 5, 12.0, 0.5),
        "on-off": 20.0 * np.repeat(random.random(days * 4) < 0.4, 6),
        "flat nights": np.where(hour % 24 < 13, 3, building(days)),
        "flat Sundays": np.where(day % 7 == 6, 3, building(days)),
        "off at weekends": np.where(day % 7 > 4, 0, building(days)),
        "coarse pulses": np.diff(np.floor(np.cumsum(building(days)) / 150), prepend=0),
        "rare pulses": np.diff(np.floor(np.cumsum(building(days)) / 5000), prepend=0),
        "rarely running": 10 * noise * now_and_then,
        "rarely running, on a flat standby": np.where(now_and_then, 10 * noise, 0.2),
        "rarely running, on a noisy standby": noise * np.where(now_and_then, 10, 0.2),
    }


@pytest.mark.parametrize("days", [15, 30, 73])
def test_ordinary_loads_have_no_bad_data(days):
    loads = ordinary_loads(days)
    assert {name: hours for name, kwh in loads.items() if (hours := hidden(kwh))} == {}
    assert {name: found for name, kwh in loads.items() if (found := find_bad_data(kwh))} == {}
    for stop in range(14 * 24, 15 * 24, 5):
        assert not hours_stuck(np.array([kwh[:stop] for kwh in loads.values()], np.float32)).any()


@pytest.mark.parametrize(
    ("days", "hours", "kwh"),
    [
        (15, [100, 101], 5000),
        (15, [100, 250], 5000),
        (15, [119, 120], 5000),
        (30, [9, 177, 600], 5000),
        (15, [7], -900),
    ],
)
def test_spikes_are_hidden(days, hours, kwh):
    assert hidden(building(days, (hours, kwh))) == hours


def test_an_absurd_hour_of_a_steady_load_is_hidden():
    assert hidden(np.where(np.arange(360) == 200, 65535.0, 5)) == [200]


@pytest.mark.parametrize("hours", [10, 26])
def test_a_new_level_is_kept(hours):
    assert hidden(building(15, (np.s_[-hours:], 20 * BUILDING[:hours]))) == []


def test_a_stuck_run_is_hidden_from_end_to_end_despite_gaps_and_rounding():
    kwh = building(15, (np.s_[110:170], 88), (np.s_[111:170:2], 88.0001), (140, np.nan))
    assert hidden(kwh) == [hour for hour in range(110, 170) if hour != 140]


def test_a_run_that_goes_on_is_hidden_at_first_and_then_believed():
    lengths = [11, 12, 30, 31, 144]
    loads = [building(15, (np.s_[-hours:], 20)) for hours in lengths]
    assert [len(hidden(kwh)) for kwh in loads] == [0, 12, 30, 0, 0]
    assert hours_stuck(np.array(loads)).tolist() == [0, 12, 30, 31, 144]


def test_days_switched_off_are_kept():
    assert hidden(building(15, (np.s_[110:170], 0))) == []


def test_a_coarse_meter_may_repeat_itself():
    kwh = np.round(building(15) / 80)
    kwh[110:170] = 1
    assert hidden(kwh) == []


def test_each_window_is_judged_alone_and_loses_only_a_small_share():
    random = np.random.default_rng(0)
    kwh = random.normal(random.normal(0, 3, (300, 1)), random.choice([0.1, 1], (300, 1)), (300, 360)).astype("f4")
    for load in kwh:
        for _ in range(random.integers(6)):
            length = random.choice([1, 2, 24, 30, 70, 170, 360])
            load[random.integers(360) :][:length] = random.choice([np.nan, 0, load[0], random.normal(0, 20)])
    together = torch.tensor(kwh).view(-1, 15, 24)
    hide_bad_data(together)
    lost = together.flatten(1).isnan().numpy() & ~np.isnan(kwh)
    assert [np.flatnonzero(row).tolist() for row in lost] == [hidden(load) for load in kwh]
    assert lost.any(axis=1).sum() > 50
    assert (lost.sum(axis=1) <= 0.22 * np.isfinite(kwh).sum(axis=1)).all()


def test_each_piece_of_bad_data_is_named_with_its_span():
    changes = [([500, 620], 9000), (np.s_[1002:1032], 77), (np.s_[1500:1836], 0), (np.s_[-720:], 50)]
    assert find_bad_data(building(150, *changes)) == [
        BadData("spike", 500, 501),
        BadData("spike", 620, 621),
        BadData("stuck", 1002, 1032),
        BadData("dead", 1500, 1836),
        BadData("stuck", 2880, 3600),
    ]


def test_a_site_may_have_no_meters():
    assert hours_stuck(np.empty((0, 360), np.float32)).shape == (0,)


@pytest.mark.parametrize("kwh", [[], [np.nan] * 50, [5], [0] * 900])
def test_too_little_to_judge(kwh):
    assert find_bad_data(np.array(kwh, np.float32)) == []


def test_a_boiler_that_is_off_for_the_summer_is_not_dead():
    need_of_heat = np.clip(np.cos(np.linspace(0, 2 * np.pi, 150 * 24)) + 0.2, 0, None)
    assert find_bad_data(building(150) * need_of_heat) == []
    assert [one.kind for one in find_bad_data(building(150) * need_of_heat, spare_seasons_off=False)] == ["dead"]
    assert find_bad_data(building(150, (np.s_[:1200], 0))) == [("dead", 0, 1200)]


def test_the_first_few_hours_of_a_meter_are_not_spikes_of_one_another():
    kwh = np.full(30 * 24, np.nan)
    kwh[-26:-22] = 900, 800, 10, 12
    assert hidden(kwh) == [] and find_bad_data(kwh[-26:]) == []
    kwh[[-45, -20]], kwh[-26:-22] = (-15862, 4608), np.nan
    assert hidden(kwh) == []
