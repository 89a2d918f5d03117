"""The billing period, its peak and its cost, as they are published."""

import json

import numpy as np
import pytest

from metercast.agent.store import layers, meters
from metercast.agent.web.metrics import MeterMetrics
from metercast.forecasters.series.hours import Hours, Quality
from tests.agent.site.test_cycle import START, Site
from tests.agent.site.test_warnings import SHOP, Story, changed
from tests.support.quarters import shop_kw, write_steps

HOURS = 40 * 24  # START is midnight on 9 June
TARIFF = """
[tariffs.grid]
currency = "GBP"
standing_charge_per_day = 2
price = 0.1
prices = [{ hours = "16:00-19:00", price = 0.4 }]
export_price = 0.05
"""
DEMAND = 'demand_price = 10\ndemand_window = { hours = "13:00-19:00" }\n'


def months(site):
    site.run()
    found = {meter: site.snapshot.daily_totals(row)["month"] for meter, row in site.snapshot.row_of.items()}
    assert "null" not in json.dumps(found, allow_nan=False)
    return found


def test_the_month_of_steady_meters_is_what_a_hand_works_out(project, time_machine):
    text = f'{TARIFF}[[exclude]]\nmeters = "shed"\nstart = 2026-06-03\nend = 2026-06-03\n'
    site = Site(project, text + '[[derived]]\nid = "both"\nadd = ["flat", "shed"]', weeks=0, site='tariff = "grid"')
    flat = np.full(HOURS, 10.0)
    shed, gappy = flat.copy(), flat.copy()
    shed[-6 * 24 : -5 * 24], gappy[-60:-12] = 4, np.nan
    project.write_hours(START - HOURS, {"flat": flat, "shed": shed, "gappy": gappy, "export": -flat, "guess": gappy})
    project.write_hours(START - HOURS, {"tap": flat}, "water")
    with project.store() as store, store.transaction():
        estimates = Hours(START - 60, np.full(48, 30, np.float32), np.full(48, Quality.ESTIMATED, np.uint8))
        layers.write_measured(store, [(meters.find_meter(store, "guess").key, estimates, np.ones(48, bool))])
    found = months(site)

    month, a_day = found["flat"], 10 * (21 * 0.1 + 3 * 0.4) + 2
    assert (month["start"], month["end"]) == ("2026-06-01T00:00:00+00:00", "2026-07-01T00:00:00+00:00")
    assert (month["so_far_kwh"], month["so_far_cost"], month["currency"]) == (8 * 240, 8 * a_day, "GBP")
    assert month["so_far_charges"] == {"energy": 264, "export": 0, "demand": 0, "standing": 16}
    assert (month["kwh"], month["cost"]) == pytest.approx((30 * 240, 30 * a_day), rel=0.01)
    assert month["so_far_kwh"] < month["p10"] < month["kwh"] < month["p90"] < 1.1 * month["kwh"]
    assert month["cost_p10"] < month["cost"] < month["cost_p90"]
    assert [found[meter]["so_far_kwh"] for meter in ("shed", "both")] == [1920 - 144, 3840 - 144]
    assert [found["gappy"][name] for name in ("so_far_kwh", "filled_kwh", "filled_share")] == [1920, 480, 0.25]
    assert [found["guess"][name] for name in ("so_far_kwh", "estimated_kwh", "peak_kw")] == [2880, 1440, 10]
    assert (found["shed"]["filled_share"], found["shed"]["estimated_kwh"]) == (0, 0)
    assert (found["export"]["so_far_cost"], found["export"]["exported_kwh"]) == (16 - 96, 1920)
    assert found["export"]["kwh"] == pytest.approx(-7200, rel=0.01)
    assert found["tap"]["so_far_m3"] == 1920
    assert "cost" not in found["tap"]

    metrics = MeterMetrics().render([site.snapshot], project.config).decode()
    assert 'metercast_month_so_far_cost{currency="GBP",meter="export"} -80.0' in metrics
    assert 'metercast_month_so_far_m3{meter="tap"} 1920.0' in metrics
    time_machine.move_to(3600.0 * START + 120)
    shown = project.run("forecast", "gappy")
    assert all(text in shown for text in ("1 Jun to 30 Jun", "1,920.0 kWh", "25.0% of hours", "280.00 GBP"))
    assert json.loads(project.run("forecast", "tap", "--month", "--json"))["so_far_m3"] == 1920
    assert len(project.run("forecast", "--month").splitlines()) == 1 + len(found)


@pytest.mark.parametrize(("billing_day", "days"), [(9, 0), (10, 30)])
def test_a_period_that_has_just_begun_or_is_about_to_end(project, billing_day, days):
    site = Site(project, f"{TARIFF}billing_day = {billing_day}", weeks=0, site='tariff = "grid"')
    stopped = np.where(np.arange(HOURS) < HOURS - 15 * 24, 10.0, 0)
    project.write_hours(START - HOURS, {"flat": np.full(HOURS, 10.0), "stopped": stopped})
    project.write_hours(START - 30, {"new": np.full(30, 10.0)})
    project.write_hours(START - 1, {"idle": [0]})
    found = months(site)
    assert found["idle"]["peak_chance"] < 0.5
    for meter in ("flat", "new"):
        assert found[meter]["so_far_kwh"] == 240 * days
        assert found[meter]["kwh"] == pytest.approx(240 * (31 if days else 30), rel=0.03)
    assert (found["flat"].get("peak_kw"), found["flat"]["peak_chance"] == 1) == ((10, False) if days else (None, True))
    assert found["stopped"]["kwh"] == pytest.approx(found["stopped"]["so_far_kwh"], abs=100)


def test_later_days_follow_the_calendar_and_last_years_season(project):
    site = Site(project, '[calendars.works]\nclosures = ["2026-06-22..2026-06-26"]', weeks=0, site='calendar = "works"')
    day = START // 24 + np.arange(-380, 22)
    office = np.where((day + 3) % 7 < 5, 30.0, 10)
    in_summer = (day - START // 24 - 11) % 364 < 60  # from 20 June, as last year
    project.write_hours(
        START - 380 * 24, {"office": office[:380].repeat(24), "halls": np.where(in_summer, 6.0, 10)[:380].repeat(24)}
    )
    found = months(site)
    assert found["office"]["kwh"] == pytest.approx(24 * (office[-30:].sum() - 5 * 20), rel=0.03)
    assert 24 * (19 * 10 + 11 * 6) <= found["halls"]["kwh"] < 24 * (19 * 10 + 11 * 7.5)


def test_the_peak_is_the_highest_interval_in_the_demand_window(project):
    text = (
        f'{TARIFF}{DEMAND}[meter.billed]\ntariff = "grid"\n[meter.shop]\nlimit_kw = 140\n[meter.hourly]\nlimit_kw = 140'
    )
    site, kw = Site(project, text + '\n[[derived]]\nid = "both"\nadd = ["shop", "billed"]', weeks=0), shop_kw(0, HOURS)
    kw[-3 * 24 + 12, 1], kw[-2 * 24 + 15, 3], kw[-12 * 24 + 9, 0] = 170, 130, 200  # the last is in May
    loads = {"shop": kw / 4, "billed": kw / 4, "halves": kw.reshape(-1, 2, 2).sum(axis=2) / 4}
    write_steps(project, START - HOURS, loads | {"hourly": kw.mean(axis=1, keepdims=True)})
    found = months(site)
    peaks = {meter: (month["peak_kw"], month["peak_at"][5:16], month["peak_basis"]) for meter, month in found.items()}
    assert peaks["shop"] == (170, "06-06T12:15", "15-minute demand")
    assert peaks["both"] == (340, "06-06T12:15", "15-minute demand")
    assert peaks["billed"] == (130, "06-07T15:45", "15-minute demand")
    assert peaks["halves"] == (pytest.approx(135, abs=1), "06-06T12:00", "30-minute demand")
    assert (peaks["hourly"][0], peaks["hourly"][2]) == (pytest.approx(117, abs=2), "hourly mean")
    assert found["billed"]["so_far_charges"]["demand"] == 1300
    a_day = (shop_kw(0, 24).mean(axis=1) * np.where(np.isin(np.arange(24), [16, 17, 18]), 0.4, 0.1)).sum() + 2
    assert found["billed"]["cost"] == pytest.approx(30 * a_day + 1300, rel=0.02)
    assert found["shop"]["limit_chance"] > 0.9 > 0.1 > found["hourly"]["limit_chance"]
    ((_, _, warning),) = site.story("shop", "peak_limit")
    assert warning["likeliest_at"] == "2026-06-09T12:15:00+00:00"


def test_a_new_peak_is_warned_of_from_the_periods_first_day_and_its_end_is_told(project):
    loads = {"came": SHOP, "shed": changed(SHOP, 8, 18, 0.1), "lost": changed(SHOP, 8, 22, np.nan)}
    meters = {name: ("electricity", changed(kwh, 0, 1, 1.5)) for name, kwh in loads.items()}
    story = Story(project, f"{TARIFF}billing_day = 8", site='tariff = "grid"', **meters)
    first = story.at(3)["came", "peak_month"]
    assert first.details["level_kw"] == pytest.approx(30, rel=0.03)
    story.at(12, 23)
    ends = {meter: story.ended(meter, "peak_month")[0].details for meter in loads}
    assert {meter: end["outcome"] for meter, end in ends.items()} == {
        "came": "passed",
        "shed": "kept",
        "lost": "unknown",
    }


def test_a_warning_of_waste_gives_its_cost_at_each_hours_price(project):
    story = Story(
        project, TARIFF, site='tariff = "grid"', leak=("electricity", SHOP + 100 * (np.arange(len(SHOP)) >= 874))
    )
    event = story.at(*range(10, 20), 36, 38, 40, 44)["leak", "unusual_use"]
    hours = 44 - (int(event.details["since"][11:13]) + 24)
    assert event.details["excess_kwh"] == pytest.approx(100 * hours, rel=0.03)
    assert event.details["excess_cost"] == pytest.approx(100 * (0.1 * hours + 0.3 * 3), rel=0.03)
    assert f"{event.details['excess_cost']:.2f} GBP" in event.message
