import numpy as np
import pytest

from metercast.agent.readings.recorder import Recorder
from metercast.agent.readings.router import Message, Router
from metercast.agent.readings.settle import settle
from metercast.agent.store import meters, readings
from tests.support.project import COUNTER_RULE, MONDAY, MONDAY_S


def counter(hours, kwh=lambda hour: 100 + 4 * hour):
    return [
        (MONDAY_S + 3600 * hour, "campus/a/energy", {"t": MONDAY_S + 3600 * hour, "kwh": kwh(hour)}) for hour in hours
    ]


def feed(project, hour_now, values):
    config, now_s = project.config, MONDAY_S + 3600 * hour_now
    with project.store() as store:
        messages = [
            Message("campus/a/energy", b'{"t": %d, "kwh": %f}' % (MONDAY_S + 3600 * hour, kwh), now_s)
            for hour, kwh in values
        ]
        Recorder(store, config).commit(list(map(Router(config).route, messages)))
        settle(store, config, now_s)
        return meters.read_hours(store, 1).between(MONDAY, MONDAY + int(hour_now)), len(readings.read_days(store, 1))


def test_a_late_reading_revises_its_hours(project):
    project.configure(COUNTER_RULE).replay(counter([0, 2]))
    assert project.hours()["a"] == {MONDAY: 4, MONDAY + 1: 4}
    project.replay(counter([1], lambda _: 107))
    assert project.hours()["a"] == {MONDAY: 7, MONDAY + 1: 1}


@pytest.mark.parametrize(
    ("change", "later_kwh"),
    [("scale = 2", lambda hour: 100 + 4 * hour), ("scale = 0.002", lambda hour: 1000 * (100 + 4 * hour))],
)
def test_changing_a_rules_scale_makes_no_false_step(project, change, later_kwh):
    project.configure(COUNTER_RULE).replay(counter(range(3)))
    project.configure(COUNTER_RULE + change).replay(counter(range(3, 6), later_kwh))
    assert project.hours()["a"] == {MONDAY: 4, MONDAY + 1: 4, MONDAY + 3: 8, MONDAY + 4: 8}


def test_later_readings_leave_imports_and_edits_alone(project):
    project.configure(COUNTER_RULE).replay(counter(range(4)))
    project.import_text("meter,time,kwh\na,2026-06-08T00:00Z,9\n")
    project.run("meter", "blank", "a", "--start", "2026-06-08T01:00", "--end", "2026-06-08T02:00")
    project.replay(counter(range(2, 6)))
    assert project.hours()["a"] == {MONDAY: 9, MONDAY + 2: 4, MONDAY + 3: 4, MONDAY + 4: 4}


def test_readings_are_pruned_and_a_very_late_one_spoils_nothing(project):
    project.configure(COUNTER_RULE)
    truth = lambda hours: [(hour, 100 + 4 * hour) for hour in hours if not 30 < hour < 40]  # noqa: E731
    for day in range(1, 21):
        before, days_kept = feed(project, 24 * day, truth(np.arange(24 * day - 24, 24 * day + 0.1, 0.5)))
    assert days_kept <= 10
    assert np.flatnonzero(before != 4).tolist() == list(range(30, 40))
    after, _ = feed(project, 480, [(5.25, 0), (7, 500), (8, 900), (100.1, 1e6)])
    np.testing.assert_array_equal(after, before)
    filled, _ = feed(project, 480, [(hour, 100 + 4 * hour) for hour in range(30, 41)])
    assert (filled == 4).all()


def test_a_freeze_that_outlasts_the_kept_readings_is_still_unknown(project):
    project.configure(COUNTER_RULE)
    for day in range(1, 16):
        hours, _ = feed(
            project,
            24 * day,
            [(hour, 4 * (30 if 30 < hour < 340 else hour)) for hour in range(24 * day - 24, 24 * day + 1)],
        )
    assert np.flatnonzero(hours != 4).tolist() == list(range(30, 340))
    assert np.isnan(hours[30:340]).all()


def test_a_long_idle_spell_that_looked_like_a_freeze_is_restored_when_use_carries_on(project):
    steps = [1] * 10 + [0] * 60 + [20] * 6
    project.configure(COUNTER_RULE)
    totals = list(enumerate(np.cumsum([0, *steps])))
    assert np.isnan(feed(project, 71, totals[:72])[0][10:]).all()
    for hour, kwh in totals[72:]:
        hours, _ = feed(project, hour, [(hour, kwh)])
    assert hours.tolist() == steps
