"""Warnings as a user meets them, through the hourly cycle on a store."""

import numpy as np
import pytest

from metercast.agent.faults import Faults
from metercast.agent.site.cycle import SiteCycle
from metercast.agent.store import events
from tests.support.project import COUNTER_RULE, MONDAY

PAST = 35 * 24
HOUR = np.arange(PAST + 200) % 24
NOISE = np.random.default_rng(0).uniform(0.97, 1.03, len(HOUR))
SHOP = np.where((HOUR >= 8) & (HOUR < 18), 100, 20) * NOISE  # 1,280 kWh a day
SUN = np.clip(200 * np.sin((HOUR - 5.5) * np.pi / 12), 0, None) * NOISE  # 1,540 kWh a day


def changed(kwh, start, stop, times):
    """Hours count from the story's start."""
    kwh = kwh.copy()
    kwh[PAST + start : PAST + stop] *= times
    return kwh


class Story:
    """Each meter is a kind and its hours, of which the first five weeks are history."""

    def __init__(self, project, config="", start=MONDAY, site="", **meters):
        self.project, self.start, self.meters, self.written, self.changes = project, start, meters, -PAST, []
        self.configure(config, site)

    def configure(self, config, site=""):
        self.cycle = SiteCycle(self.project.configure(config, site=site).config, "default", Faults())

    def at(self, *hours):
        """A cycle at each of these hours. Gives the warnings that are then open."""
        for hour in hours:
            for meter, (kind, kwh) in self.meters.items():
                self.project.write_hours(
                    self.start + self.written, {meter: kwh[PAST + self.written : PAST + hour]}, kind
                )
            self.written = hour
            with self.project.store() as store:
                self.snapshot, changes = self.cycle.run(store, 3600 * (self.start + hour) + 120)
            self.changes += changes
        return {(event.meter, event.kind): event for event in self.snapshot.events}

    def ended(self, meter, kind):
        with self.project.store() as store:
            stored = events.recent_events(store, meter, 50)
        return [event for event in stored if event.kind == kind and event.cleared_s][::-1]

    def raised(self, meter):
        return {event.kind for event in self.changes if event.meter == meter}


def test_steady_and_flat_loads_are_forecast_as_they_are(project):
    steady, varying = np.full(len(HOUR), 5.0), SHOP / 10
    story = Story(
        project,
        one_zero=("electricity", changed(steady, -100, -99, 0)),
        weekly=("electricity", np.where(np.arange(len(HOUR)) % 168 == 100, 30, steady)),
        flat=("electricity", np.where(np.arange(len(HOUR)) >= PAST, 20, varying)),
    )
    for hours in ([0, 12, 24, 36, 47, 48], [144]):
        still_open = story.at(*hours)
        medians = {meter: sum(story.snapshot.forecast(row)["kwh"]) for meter, row in story.snapshot.row_of.items()}
        assert medians == pytest.approx({"one_zero": 120, "weekly": 120, "flat": 480}, rel=0.05)
        assert story.snapshot.total_kwh == pytest.approx(list(medians.values()), rel=0.1)
        assert still_open["flat", "stuck"].details == {"kwh": 20, "since": "2026-06-08T00:00:00+00:00"}
    assert "stuck" not in story.raised("one_zero") | story.raised("weekly")


def test_a_budget_is_not_said_to_be_passed_on_hours_that_were_filled_in(project):
    budgets = "[meter.heard]\ndaily_budget_kwh = 500\n[meter.unheard]\ndaily_budget_kwh = 500\n"
    story = Story(project, budgets, heard=("electricity", SHOP), unheard=("electricity", changed(SHOP, 0, 24, np.nan)))
    heard, unheard = (story.at(16)[meter, "daily_budget"].message for meter in ("heard", "unheard"))
    assert "has passed" in heard and "about" not in heard
    assert unheard.startswith("The chance is") and "It is at about" in unheard


def test_a_sums_budget_is_not_said_to_be_passed_on_a_part_that_was_filled_in(project):
    config = '[[derived]]\nid = "site"\nadd = "*"\n[meter.site]\ndaily_budget_kwh = 2200\n'
    parts = {"a": SHOP, "b": SHOP, "unheard": changed(SHOP, 0, 24, np.nan)}
    story = Story(project, config, **{name: ("electricity", kwh) for name, kwh in parts.items()})
    message = story.at(16)["site", "daily_budget"].message
    assert message.startswith("The chance is") and "It is at about" in message
    story.at(24)
    assert "It came to about" in story.ended("site", "daily_budget")[0].message


def test_a_budget_warning_keeps_up_and_says_how_the_day_ended(project):
    budgets = "[meter.over]\ndaily_budget_kwh = {}\n[meter.under]\ndaily_budget_kwh = 1230\n"
    others = "[meter.lost]\ndaily_budget_kwh = 1100\n[meter.cut]\ndaily_budget_kwh = 1100\n"
    loads = {"over": SHOP, "under": changed(SHOP, 16, 24, 0.3), "lost": changed(SHOP, 9, 24, np.nan)}
    loads["cut"] = changed(SHOP, 8, 24, 0.5)
    story = Story(project, budgets.format(1200) + others, **{name: ("electricity", kwh) for name, kwh in loads.items()})
    first = story.at(0)["over", "daily_budget"]
    assert first.details["expected_kwh"] == pytest.approx(1280, rel=0.03)
    assert "The chance is" in first.message

    story.configure(budgets.format(900) + others)
    later = story.at(16)["over", "daily_budget"]
    assert (later.raised_s, later.details["budget_kwh"], later.details["chance"]) == (first.raised_s, 900, 1)
    assert later.details["so_far_kwh"] == pytest.approx(SHOP[PAST:][:16].sum(), abs=0.01)
    assert "has passed its budget of 900 kWh" in later.message
    assert first.details["budget_kwh"] == 1200  # an earlier snapshot is left as it was

    story.at(24)
    ends = {meter: story.ended(meter, "daily_budget")[0] for meter in loads}
    outcomes = {meter: event.details["outcome"] for meter, event in ends.items()}
    assert outcomes == {"over": "passed", "under": "kept", "lost": "unknown", "cut": "unlikely"}
    total = SHOP[PAST:][:24].sum()
    assert ends["over"].message == f"Use on Mon 8 Jun passed its budget of 900 kWh. It came to {total:,.0f} kWh."


def test_a_peak_warning_keeps_up_and_says_whether_the_peak_came(project):
    limits = "[meter.came]\nlimit_kw = {}\n[meter.shed]\nlimit_kw = 90\n[meter.lost]\nlimit_kw = 90\n"
    limits += '[[exclude]]\nmeters = "shed"\nstart = 2026-06-08\nend = 2026-06-08\n'  # as the manual advises
    loads = {"came": SHOP, "shed": changed(SHOP, 8, 18, 0.7), "lost": changed(SHOP, 8, 22, np.nan), "freed": SHOP}
    meters = {name: ("electricity", kwh) for name, kwh in loads.items()}
    story = Story(project, limits.format(90) + "[meter.freed]\nlimit_kw = 90", **meters)
    first = story.at(0)["came", "peak_limit"]

    story.configure(limits.format(80))
    later = story.at(4)["came", "peak_limit"]
    assert (later.raised_s, first.details["level_kw"], later.details["level_kw"]) == (first.raised_s, 90, 80)
    assert "80.0 kW" in later.message
    assert "passed its limit" in story.at(9)["came", "peak_limit"].message

    story.at(21)
    ends = {meter: story.ended(meter, "peak_limit")[0].details for meter in loads}
    outcomes = {meter: details["outcome"] for meter, details in ends.items()}
    assert outcomes == {"came": "passed", "shed": "kept", "lost": "unknown", "freed": "withdrawn"}
    assert ends["came"]["highest_kw"] == pytest.approx(SHOP[PAST:][:21].max(), abs=0.01)


def test_a_solar_array_that_stops_is_warned_of_within_a_day_and_followed_until_it_returns(project):
    story = Story(
        project,
        "[meter.bright]\nlimit_kw = 100\ndaily_budget_kwh = 100",
        failed=("solar", changed(SUN, 0, 96, 0)),
        dull=("solar", changed(SUN, 0, 96, 0.05)),
        bright=("solar", changed(SUN, 24, 48, 2)),
    )
    assert ("failed", "collapse") in story.at(0, 12)
    warning = story.at(24, 36, 40, 96)["failed", "collapse"]
    assert warning.details["shortfall_kwh"] == pytest.approx(4 * 1540, rel=0.03)
    assert warning.message.startswith("Output fell to almost nothing after Sun 7 Jun 18:00")
    story.at(108)
    assert [event.details["outcome"] for event in story.ended("failed", "collapse")] == ["recovered"]
    assert story.raised("dull") | story.raised("bright") <= {"drift"}


def test_excluded_hours_are_not_warned_about(project):
    loads = {"off": changed(SHOP, -24, 0, 0), "flat": np.where(np.arange(len(HOUR)) >= PAST - 24, 20, SHOP)}
    story = Story(project, **{name: ("electricity", kwh) for name, kwh in loads.items()})
    for start in ("2026-06-07", "2020-01-01"):
        story.configure(f"[[exclude]]\nstart = {start}\nend = 2099-01-01")
        assert not {kind for _, kind in story.at(0)} - {"peak_month"}
    story.configure("")
    assert set(story.at(0)) >= {("off", "collapse"), ("flat", "stuck")}


def test_a_collapse_that_is_accepted_is_not_raised_again(project):
    story = Story(project, shop=("electricity", changed(SHOP, -72, 200, 0)))
    assert story.at(0)["shop", "collapse"].details["since"] == "2026-06-05T00:00:00+00:00"
    with project.store() as store:
        events.write_acceptance(store, "shop", 3600 * MONDAY + 500)
    assert ("shop", "collapse") not in story.at(1, 2, 90)
    assert [event.details["outcome"] for event in story.ended("shop", "collapse")] == ["accepted"]


def test_an_ordinary_days_load_on_a_public_holiday_is_not_unusual(project):
    weekdays = np.where(np.arange(len(HOUR)) // 24 % 7 < 5, SHOP, 20 * NOISE)
    weekdays[:24] = 20 * NOISE[:24]  # it was shut on Labor Day
    columbus_day, meters = (
        MONDAY + 18 * 168,
        {"open": changed(weekdays, 0, 24, 1.07), "waste": changed(weekdays, 0, 24, 2)},
    )
    story = Story(
        project, "", columbus_day, 'country = "US"', **{name: ("electricity", kwh) for name, kwh in meters.items()}
    )
    story.at(*range(-24, -4), 12, 14, 18)
    assert story.snapshot.time.iso(columbus_day).startswith("2026-10-12")
    _, median, p90 = story.snapshot.day_ahead[story.snapshot.row_of["open"], -6]
    assert 1.07 * SHOP[12] > max(1.25 * median, p90)  # the forecast expected a quieter day
    assert ("unusual_use" in story.raised("open"), "unusual_use" in story.raised("waste")) == (False, True)


def test_a_water_meters_warnings_speak_of_cubic_metres(project):
    water = SHOP / 100
    story = Story(
        project,
        "[meter.leak]\ndaily_budget_m3 = 10\nlimit_kw = 0.9",
        leak=("water", changed(water, 0, 24, 3)),
        dry=("water", changed(water, -24, 24, 0)),
        stuck=("water", np.where(np.arange(len(HOUR)) >= PAST - 12, 0.5, water)),
    )
    still_open = [event for event in story.at(*range(-23, -17), 4, 5).values() if event.kind != "drift"]
    assert {event.kind for event in still_open} == {"unusual_use", "daily_budget", "peak_limit", "collapse", "stuck"}
    for event in still_open:
        assert ("m3" in event.message, "kW" in event.message) == (True, False)
        assert not [name for name in event.details if "kwh" in name and name[0] != "_"]
    leak = next(event for event in still_open if (event.meter, event.kind) == ("leak", "unusual_use"))
    assert leak.details["excess_m3"] == pytest.approx(5 * 0.4, rel=0.1)


def test_a_clock_that_is_an_hour_off_is_warned_of_until_it_is_put_right(project):
    def readings(start, stop, late_s):
        times_s = range(3600 * (MONDAY + start), 3600 * (MONDAY + stop), 300)
        return [(s, "campus/plug/energy", {"t": s - late_s, "kwh": s / 3600 - MONDAY}) for s in times_s]

    story = Story(project, COUNTER_RULE)
    project.replay(readings(0, 6, 3600))
    assert story.at(6)["plug", "wrong_clock"].details["late_s"] == 3600
    project.replay(readings(6, 12, 0))
    assert ("plug", "wrong_clock") not in story.at(12)


def counter_readings(kwh, start, stop, *, times=1, on_change=False):
    """Every quarter of an hour, between two of the story's hours."""
    steps = np.repeat(kwh, 4) / 4
    return [
        (s, "campus/array/energy", {"t": s, "kwh": round(times * total, 3)})
        for n, total in enumerate(5000 + np.cumsum(steps), 1)
        if 3600 * (MONDAY + start) < (s := 3600 * (MONDAY - PAST) + 900 * n) <= 3600 * (MONDAY + stop)
        and (steps[n - 1] or not on_change)
    ]


def test_a_silence_that_comes_every_night_is_no_warning_but_one_that_lasts_into_the_day_is(project):
    story = Story(project, COUNTER_RULE)
    project.replay(counter_readings(SUN, -5 * 24, 0, on_change=True))
    assert ("array", "silent") not in story.at(0, 3, 6)
    assert ("array", "silent") in story.at(12)


def test_a_meter_that_has_just_begun_to_report_after_an_old_import_is_not_silent_until_it_stops(project):
    story = Story(project, COUNTER_RULE)
    project.write_hours(MONDAY - PAST, {"array": SHOP[: PAST - 20]})
    project.replay([(3600 * MONDAY - 60, "campus/array/energy", {"t": 3600 * MONDAY - 60, "kwh": 5000})])
    assert not story.at(0, 1)
    assert ("array", "silent") in story.at(4)


def test_a_lasting_thousandfold_jump_names_the_likely_unit_until_the_rule_is_corrected(project):
    story = Story(project, COUNTER_RULE)
    project.replay(counter_readings(SHOP, -48, 0) + counter_readings(SHOP, 0, 8, times=1000))
    still_open = story.at(8)
    assert 'set unit = "Wh"' in still_open["array", "wrong_unit"].message
    assert ("array", "silent") not in still_open
    story.configure(COUNTER_RULE.replace('"kWh"', '"Wh"'))
    project.replay(counter_readings(SHOP, 8, 10, times=1000))
    assert not story.at(10)
