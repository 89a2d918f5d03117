"""Changing the config of a running service."""

import contextvars
import json
import logging
import threading

import pytest

from metercast.agent.config.mqtt import Mqtt
from metercast.agent.service.reload import RESTART_KEYS, reread_config
from metercast.agent.training.serving_networks import share_forecasting
from metercast.forecasters.series.threads import helpers
from tests.support.project import COUNTER_RULE, MONDAY, MONDAY_S, SetClock
from tests.support.servers import ROOT, wait_until

OTHER_RULE = COUNTER_RULE.replace("campus/", "annex/")


def reload(project, service):
    cycles = service.status.cycles
    service.reload(project.path)
    wait_until(lambda: service.status.cycles > cycles)


def test_rules_limits_calendars_and_derived_meters_change(project, mosquitto):
    project.configure(COUNTER_RULE, broker=mosquitto).write_hours(MONDAY - 48, {"a": [5] * 48, "b": [7] * 48})
    peer, service = mosquitto.client("metercast/#"), project.serve(SetClock(MONDAY_S))
    changes = (
        '[[derived]]\nid = "both"\nadd = "*"\n[meter.a]\nlimit_kw = 1\nname = "Archive"\ncalendar = "shut"\n'
        '[calendars.shut]\nclosures = ["2026-06-08"]\n'
    )
    reload(project.configure(OTHER_RULE + changes, broker=mosquitto), service)

    assert peer.forecast("both")["kwh"][0] == pytest.approx(12, rel=0.05)
    assert [one["kind"] for one in json.loads(wait_until(lambda: peer.last("metercast/a/warnings")))] == ["peak_limit"]
    wait_until(lambda: any('name="Archive"' in sample for sample in project.metrics()))
    assert service._sites.cycles["default"].stored.engine.site_meters.calendar_rows.tolist() == [1, 0, 0]
    for campus in ("campus", "annex"):
        peer.publish(f"{campus}/c/energy", {"t": MONDAY_S, "kwh": 1})
    wait_until(lambda: service.status.ingest.readings)
    assert service.status.ingest.messages == 1  # the old rule's subscription is gone

    reload(project.configure(OTHER_RULE, broker=mosquitto), service)
    wait_until(lambda: peer.last("metercast/both/forecast") == peer.last("metercast/a/warnings") == b"")
    assert not any(service.status.faults.counts.values())


def test_no_reading_is_lost_or_given_to_another_rule_while_rules_are_moved_and_widened(project, mosquitto):
    def configure(*rules):
        return project.configure("".join(rules), broker=mosquitto)

    in_mwh = OTHER_RULE.replace('"kWh"', '"MWh"').replace("{1}", "annex-{1}")
    widened = COUNTER_RULE.replace("campus/+/energy", "campus/+/#")
    service = configure(COUNTER_RULE).serve(SetClock(MONDAY_S))
    peer, reloaded, sent = mosquitto.client(), threading.Event(), []

    def send():
        """Each reading is the only one in its hour, so one that is lost leaves a gap."""
        while not reloaded.wait(0.002):
            meter, hour = divmod(len(sent), 100)
            peer.publish(f"campus/m{meter}/energy", {"t": MONDAY_S + 3600 * (hour - 100), "kwh": 50 + hour * hour})
            sent.append((meter, hour))

    (sender := threading.Thread(target=send)).start()
    try:
        for rules in ([in_mwh, COUNTER_RULE], [widened, in_mwh], [COUNTER_RULE]):
            reload(configure(*rules), service)
    finally:
        reloaded.set()
        sender.join()
    wait_until(lambda: service.status.ingest.readings >= len(sent))
    assert (service.status.ingest.readings, service.status.ingest.session.connections) == (len(sent), 1)
    stored = {(meter, hour): kwh for meter, hours in project.hours().items() for hour, kwh in hours.items()}
    assert stored == {(f"m{meter}", MONDAY - 101 + hour): 2 * hour - 1 for meter, hour in sent if hour}


def test_a_bad_config_is_reported_each_time_and_the_old_one_stays(project, mosquitto, caplog):
    project.configure(COUNTER_RULE, broker=mosquitto).write_hours(MONDAY - 48, {"a": [5] * 48})
    service, good = project.serve(SetClock(MONDAY_S)), project.path.read_text()
    other = good.replace("campus/", "annex/")
    mistakes = [
        (other + "[[derived\n", "config.toml"),
        (other + "[[derived\n", "config.toml"),
        (other.replace("[site]", '[site]\ncalendar = "c"') + '[calendars.c]\nclosures = "gone.ics"', "gone.ics"),
        (other.replace('"UTC"', '"Asia/Kolkata"'), "timezone"),
    ]
    for count, (text, named) in enumerate(mistakes, 1):
        caplog.clear()
        project.path.write_text(text)
        service.reload(project.path)
        wait_until(lambda: "the old one stays" in caplog.text)
        assert (named in caplog.text, service.status.faults.counts["config"]) == (True, count)
    mosquitto.client().publish("campus/a/energy", {"t": MONDAY_S, "kwh": 1})
    wait_until(lambda: service.status.ingest.readings)
    assert (service.status.trouble(), service.status.cycles) == (None, 1)


def test_a_key_that_needs_a_restart_is_named_and_the_rest_is_taken(project, mosquitto, caplog):
    caplog.set_level(logging.INFO, "metercast")
    project.configure(broker=mosquitto).write_hours(MONDAY - 48, {"a": [5] * 48})
    peer, service = mosquitto.client("#"), project.serve(SetClock(MONDAY_S))
    mqtt = 'prefix = "other"\npassword = "hunter2"\nplain_topics = true'
    reload(project.configure('[store]\npath = "moved"', broker=mosquitto, mqtt=mqtt), service)
    assert "keep their old values until then: store.path, mqtt.prefix, mqtt.password." in caplog.text
    assert float(wait_until(lambda: peer.last("metercast/a/next_hour_kwh"))) == pytest.approx(5, rel=0.05)
    assert "hunter2" not in caplog.text and not (project.folder / "moved").exists()


def test_the_keys_that_need_a_restart_are_real_complete_and_in_the_manual(project):
    running = project.config
    project.path.write_text('shard = "2/2"\n' + project.path.read_text())
    assert reread_config(project.path, running) == (running, ["shard"])
    reloadable = set(Mqtt.model_fields) - {name.removeprefix("mqtt.") for name in RESTART_KEYS}
    assert reloadable == {"sparkplug_rebirth", "plain_topics", "home_assistant"}
    section = (ROOT / "docs/deploying.md").read_text().split("## Changing the config")[1].split("\n## ")[0]
    assert [name for name in RESTART_KEYS if f"{name.rpartition('.')[2]}`" not in section] == []


def test_the_forecasting_threads_outlast_a_reload_unless_their_number_changes(project):
    def pool_with(text):
        share_forecasting(project.configure(text).config)
        return helpers.get()

    def pools():
        return [pool_with(text) for text in ("", "[meter.a]\nlimit_kw = 5", "[training]\nthreads = 3")]

    first, reloaded, larger = contextvars.copy_context().run(pools)
    assert first is reloaded and larger is not first
