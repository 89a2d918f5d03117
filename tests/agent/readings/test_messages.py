import json
import struct

import pytest

from metercast.agent import limits
from metercast.agent.readings.router import Birth, Message, Router
from metercast.agent.readings.sparkplug import payload_class
from tests.support.project import COUNTER_RULE, MONDAY, MONDAY_S

BARE_RULE = '[[meters]]\nid = "{1}"\ntopic = "#"\nreading = "power"\nunit = "kW"\n'
SPARKPLUG_RULE = (
    '[[meters]]\nid = "{1}"\ntopic = "spBv1.0/plant/DDATA/edge/+"\nmetric = "Power"\nreading = "power"\nunit = "kW"\n'
)


def read(router, payload, topic="campus/a/energy", arrival_s=MONDAY_S, **flags):
    contents = router.route(
        Message(topic, payload if isinstance(payload, bytes) else payload.encode(), arrival_s, **flags)
    )
    return [(time_s - MONDAY_S, value) for _, time_s, value in contents.samples] or [
        reason for _, reason in contents.rejections
    ]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("12.5", (0, 12.5)),
        ('"0012.50"', (0, 12.5)),
        ("null", "no_value"),
        ("NaN", "no_value"),
        ('"unavailable"', "no_value"),
        ("true", "not_a_number"),
        ('"1_000"', "not_a_number"),
        ('"1,5"', "not_a_number"),
        ("1e300", "not_a_number"),
        ("{}", "not_a_number"),
        ("[1, 2]", "unpaired"),
        ("12.", "bad_json"),
        ("[" * 100 + "]" * 100, "too_deep"),
        ('"' + "9" * limits.PAYLOAD_BYTES + '"', "too_large"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_values(project, value, expected):
    assert read(Router(project.configure(COUNTER_RULE).config), f'{{"t": {MONDAY_S}, "kwh": {value}}}') == [expected]


@pytest.mark.parametrize(
    ("stamp", "expected"),
    [
        *(
            (stamp, (-60, 1))
            for stamp in (MONDAY_S - 60, 1000 * (MONDAY_S - 60), 10**6 * (MONDAY_S - 60), str(MONDAY_S - 60))
        ),
        *(
            (stamp, (-60, 1))
            for stamp in ("2026-06-08T01:59:00", "2026-06-07 23:59:00Z", "2026-06-07T18:59:00.000000000-05:00")
        ),
        (MONDAY_S + 301, "stamp_in_future"),
        (MONDAY_S - 366 * 86400, "stamp_too_old"),
        (0, "stamp_too_old"),
        ("yesterday noon", "bad_stamp"),
        (None, "bad_stamp"),
    ],
)
def test_stamps(project, stamp, expected):
    assert read(
        Router(project.configure(COUNTER_RULE, "Europe/Berlin").config), json.dumps({"t": stamp, "kwh": 1})
    ) == [expected]


def test_a_repeated_autumn_stamp_is_settled_by_arrival(project):
    router, first_pass_s = Router(project.configure(COUNTER_RULE, "Europe/Berlin").config), 1_792_888_200
    for sent_s in (first_pass_s, first_pass_s + 3600):
        assert read(router, '{"t": "2026-10-25T02:30:00", "kwh": 1}', arrival_s=sent_s + 40) == [(sent_s - MONDAY_S, 1)]


def test_unstamped_messages_of_unknown_age_are_no_readings(project):
    router = Router(project.configure(BARE_RULE + "max_kw = 10").config)
    assert read(router, "5") == [(0, 5)]
    assert read(router, "5", retained=True) == ["retained"]
    assert read(router, "5", untimely="backlog") == ["backlog"]
    assert read(router, "11") == ["over_max_kw"]


def test_the_agent_never_ingests_its_own_output(project):
    router = Router(project.configure(BARE_RULE).config)
    for topic in ("metercast/status", "metercast/a/forecast", "metercast/a/total_kwh", "metercast/marker"):
        assert read(router, "5", topic) == []


def test_limits_on_meters(project, monkeypatch):
    monkeypatch.setattr(limits, "METERS_PER_RULE", 2)
    router = Router(project.configure(BARE_RULE).config)
    assert read(router, "5", "x" * 201) == ["bad_meter_id"]
    assert [read(router, "5", topic) for topic in "abca"] == [[(0, 5)], [(0, 5)], ["too_many_meters"], [(0, 5)]]


def test_two_rules_never_mix_under_one_id(project):
    router = Router(project.configure(BARE_RULE.replace("#", "a/+") + BARE_RULE.replace("#", "b/+")).config)
    assert [read(router, "5", topic) for topic in ("a/x", "b/x", "b/y")] == [[(0, 5)], ["id_conflict"], [(0, 5)]]


def test_a_meters_own_scale_replaces_the_rules_and_ignored_meters_are_left_out(project):
    project.configure(COUNTER_RULE + "scale = 2\n[meter.a]\nscale = 40\n[meter.c]\nignore = true")
    project.replay(
        (MONDAY_S + 3600 * n, f"campus/{meter}/energy", {"t": MONDAY_S + 3600 * n, "kwh": n})
        for n in range(2)
        for meter in "abc"
    )
    assert project.hours() == {"a": {MONDAY: 40}, "b": {MONDAY: 2}}


def test_replay_skips_and_counts_what_it_cant_read(project):
    project.configure(BARE_RULE)
    lines = [
        '{"tst":"2026-06-08T01:00:00.000000Z+0100","topic":"a","payload":"4"}',
        "junk",
        '{"tst":"2026-06-08T01:00:00Z","topic":"a","payload":4}',
    ]
    (project.folder / "capture").write_text("\n".join(lines))
    assert "first: line 2" in project.run("replay", "capture")
    assert project.hours() == {"a": {MONDAY: 4}}
    assert "mosquitto_sub -F %j" in project.refused("replay", "config.toml")


def test_sparkplug_births_aliases_history_and_nulls(project):
    config, now_ms = project.configure(SPARKPLUG_RULE).config, 1000 * MONDAY_S
    router, data_topic = Router(config), "spBv1.0/plant/DDATA/edge/chiller"

    def payload(*metrics):
        return payload_class()(timestamp=now_ms, metrics=metrics).SerializeToString()

    assert read(router, payload({"alias": 7, "int_value": 5}), data_topic) == ["no_birth"]
    birth = payload(
        {"name": "Power", "alias": 7, "datatype": 3, "int_value": 4}, {"name": "Volts", "alias": 8, "int_value": 230}
    )
    contents = router.route(Message("spBv1.0/plant/DBIRTH/edge/chiller", birth, MONDAY_S))
    assert [(channel.meter, value) for channel, _, value in contents.samples] == [("chiller", 4)]
    restarted = Router(
        config, json.loads(json.dumps(dict(found for found in contents.others if isinstance(found, Birth))))
    )
    history = {"alias": 7, "int_value": 2**32 - 3, "timestamp": now_ms - 60_000, "is_historical": True}
    assert read(
        restarted, payload(history, {"alias": 8, "int_value": 231}, {"alias": 7, "int_value": 6}), data_topic
    ) == [(-60, -3), (0, 6)]
    assert read(restarted, payload({"alias": 7, "is_null": True}), data_topic) == ["no_value"]
    assert read(restarted, payload({"alias": 7, "int_value": 1, "is_historical": True}), data_topic) == ["bad_stamp"]
    assert read(restarted, b"\xff\xff", data_topic) == ["bad_protobuf"]


def test_sparkplug_bytes_written_from_the_wire_format():
    metric = b"\x0a\x02kW" + b"\x10\x07" + b"\x20\x0a" + b"\x28\x01" + b"\x69" + struct.pack("<d", 2.5)
    (parsed,) = payload_class().FromString(b"\x08\x05\x12" + bytes([len(metric)]) + metric + b"\x18\x09").metrics
    assert (parsed.name, parsed.alias, parsed.datatype, parsed.is_historical, parsed.double_value) == (
        "kW",
        7,
        10,
        True,
        2.5,
    )
