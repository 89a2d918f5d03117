"""Several agents that share one broker's meters."""

import numpy as np
import pytest

from metercast.agent.config.fields import Shard
from tests.support.project import COUNTER_RULE, MONDAY, MONDAY_S, Project, SetClock
from tests.support.servers import wait_until

METERS = [f"m{number}" for number in range(12)]
DERIVED = '[[derived]]\nid = "tens"\nadd = "m1?"\n[[derived]]\nid = "net"\nadd = ["tens", "m2"]\nsubtract = "m3"\n'


def test_the_hash_is_stable_and_even():
    owners = [[number for number in range(1, 9) if Shard(number, 8).owns(f"meter-{n}")] for n in range(8000)]
    assert [owner for (owner,) in owners[:8]] == [5, 1, 3, 1, 2, 6, 6, 6]
    assert np.ptp(np.bincount(np.ravel(owners))[1:]) < 150


@pytest.mark.parametrize(
    ("text", "message"), [('shard = "0/8"\n', "count from 1"), ('[training]\nshard = "1/8"\n', "top of the file")]
)
def test_a_wrong_shard_is_explained(project, text, message):
    project.path.write_text(text + project.path.read_text())
    assert message in project.refused("export")


def test_three_shards_publish_each_meter_exactly_once(tmp_path, mosquitto, monkeypatch, request):
    peer, shards, clock = mosquitto.client("metercast/#"), [], SetClock(MONDAY_S + 120)
    for number in (1, 2, 3):
        (tmp_path / str(number)).mkdir()
        project = Project(tmp_path / str(number)).configure(
            COUNTER_RULE + DERIVED, broker=mosquitto, mqtt='client_id = "same"'
        )
        request.addfinalizer(project.stop_all)
        monkeypatch.setenv("METERCAST_SHARD", f"{number}/3")
        shards.append((project, project.serve(clock)))
        assert peer.last(f"metercast/status/{number}") == b"online"
    monkeypatch.delenv("METERCAST_SHARD")
    for number, meter in enumerate(METERS):
        peer.publish(
            f"campus/{meter}/energy",
            {"t": [MONDAY_S - 7200, MONDAY_S - 3600, MONDAY_S], "kwh": [50, 51 + number, 52 + 2 * number]},
        )
    clock.now_s += 1
    for _, service in shards:
        wait_until(lambda: service.status.ingest.messages == len(METERS))  # noqa: B023
        service.run_cycle("default")

    everyone = [*METERS, "tens", "net"]
    assert [peer.forecast(meter)["kwh"][0] for meter in everyone] == pytest.approx([*range(1, 13), 23, 22], rel=0.02)
    peer.publish("metercast/end", "x")
    wait_until(lambda: peer.last("metercast/end"))
    assert {
        len(peer.messages[f"metercast/{meter}/{topic}"]) for meter in everyone for topic in ("forecast", "daily")
    } == {1}
    for number, (project, _) in enumerate(shards, 1):
        owns = Shard(number, 3).owns
        parts = {"m10", "m11"} if owns("tens") or owns("net") else set()
        parts |= {"m2", "m3"} if owns("net") else set()
        assert set(project.hours()) & set(METERS) == {*filter(owns, METERS), *parts}
        assert all(MONDAY - 1 in hours for hours in project.hours().values())
