import tempfile
import zoneinfo
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metercast.agent.config.source import Source
from metercast.agent.files.wall_clock import WallClock
from metercast.agent.readings.hours import hours_of
from metercast.agent.readings.recorder import Recorder
from metercast.agent.readings.router import Message, Router
from metercast.agent.readings.settle import settle
from metercast.agent.store import meters
from metercast.forecasters.series.site_time import SiteTime
from tests.support import generated
from tests.support.project import COUNTER_RULE, MONDAY, MONDAY_S, Project
from tests.support.spans import spans_of

RULES = {
    "counter": COUNTER_RULE,
    "power": COUNTER_RULE.replace("counter", "power").replace("kWh", "kW"),
    "interval": COUNTER_RULE.replace("counter", "interval") + 'interval = "15m"',
}


def hours_from(rule, batches):
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder)).configure(rule)
        config = project.config
        with project.store() as store:
            store.sql.execute("PRAGMA synchronous = OFF")
            router, recorder = Router(config), Recorder(store, config)
            for batch in batches:
                recorder.commit(
                    [router.route(Message("campus/a/energy", payload, MONDAY_S + 86400)) for payload in batch]
                )
                settle(store, config, MONDAY_S + 86400)
            return meters.read_hours(store, 1).between(MONDAY - 1, MONDAY + 24)


@pytest.mark.parametrize("reading", RULES)
@settings(max_examples=25)
@given(data=st.data())
def test_any_order_and_duplication_gives_the_same_hours(reading, data):
    steps = data.draw(st.lists(st.sampled_from([0, 0, 0.5, 1, 2, 3, 1e5, -20]), min_size=8, max_size=50))
    values = 100 + np.cumsum(steps) if reading == "counter" else steps
    payloads = [b'{"t": %d, "kwh": %f}' % (MONDAY_S + 900 * n, value) for n, value in enumerate(values)]
    muddled = data.draw(st.permutations(payloads + data.draw(st.lists(st.sampled_from(payloads), max_size=20))))
    size = data.draw(st.integers(3, 30))
    batches = [muddled[start : start + size] for start in range(0, len(muddled), size)]
    np.testing.assert_allclose(hours_from(RULES[reading], batches), hours_from(RULES[reading], [payloads]), rtol=1e-6)


@given(st.lists(st.tuples(st.integers(1, 7000), st.floats(1, 200)), min_size=3, max_size=200), st.floats(0, 1e7))
def test_a_counters_hours_add_up_to_its_rise(steps, start):
    durations_s, kw = np.array(steps).T
    durations_s = np.append(durations_s, 3600 - durations_s.sum() % 3600)
    rises = durations_s * np.append(kw, 5) / 3600
    utc = SiteTime(zoneinfo.ZoneInfo("UTC"))
    spans = spans_of(
        MONDAY_S + np.cumsum([0, *durations_s]), start + np.cumsum([0, *rises]), Source("counter", 1, False, 7200), utc
    )
    assert hours_of(spans, utc).between(MONDAY, MONDAY + int(durations_s.sum() // 3600)).sum() == pytest.approx(
        rises.sum(), rel=1e-5
    )


def test_every_zone_and_clock_change_gives_each_hour_once():
    quarters_s = np.arange(1_767_225_600, 1_798_761_600, 900.0)  # 2026
    seen = set()
    for zone in map(zoneinfo.ZoneInfo, sorted(zoneinfo.available_timezones())):
        site_time = SiteTime(zone)
        noons = tuple(site_time.offset_s(time_s) for time_s in quarters_s[::96])
        if noons in seen:
            continue
        seen.add(noons)
        near_changes = [quarters_s[96 * day - 96 : 96 * day + 200] for day in [1, *np.flatnonzero(np.diff(noons))]]
        for times_s in near_changes:
            wall_s = times_s + [site_time.offset_s(time_s) for time_s in times_s]
            for stamp in ("start", "end"):
                unix_s = WallClock(zone).to_unix(wall_s, stamps_end=stamp == "end")
                hours = hours_of(
                    spans_of(unix_s, np.ones(len(unix_s)), Source("interval", 1, False, 3600, stamp=stamp), site_time),
                    site_time,
                )
                assert (hours.trimmed().kwh == 4).all(), zone
                assert len(hours.trimmed().kwh) >= len(times_s) // 4 - 1, zone
            starts = [datetime.fromisoformat(site_time.iso(hour)) for hour in range(hours.first, hours.stop)]
            assert set(np.diff([start.timestamp() for start in starts])) == {3600}, zone
            assert zone.key in ("Australia/LHI", "Australia/Lord_Howe") or {start.minute for start in starts} == {0}, (
                zone
            )
    assert len(seen) > 40


def test_generated_payloads_never_crash_or_spoil_a_forecast():
    tried = generated.try_payloads(examples=40)
    assert tried["payloads"] > 500 and tried["HTTP writes taken"] > 0


def test_generated_configs_load_or_are_explained():
    assert generated.try_configs(examples=300) == 300
