"""Kill the agent at random moments while readings pour in, and compare what it stored with the truth."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections import Counter

import httpx
import numpy as np
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from metercast.agent.store.events import read_exclusions
from metercast.agent.store.meters import all_meters, read_hours
from tests.support.project import COUNTER_RULE, MONDAY, MONDAY_S, SOLAR_RULE, WATER_RULE
from tests.support.servers import ROOT, wait_until

METERS, PER_HOUR = 20, 12
IMPORTED_METERS, IMPORTED_HOURS = 30, 3000
# Intervals, unlike a counter, show each single reading that is lost or doubled.
CONFIG = (
    "".join(
        rule.replace("counter", "interval") + 'interval = "5m"\n' for rule in (COUNTER_RULE, SOLAR_RULE, WATER_RULE)
    )
    + COUNTER_RULE.replace("campus/", "on-change/")
    + '[training]\nschedule = "0 */6 * * *"\nsteps = 3\n'
)
LOSSES = (
    "hours wrong or missing",
    "quarters wrong or missing",
    "kWh lost on change",
    "HTTP writes lost",
    "imports half done",
)
TOPICS = [f"{('campus', 'campus', 'solar', 'water')[meter % 4]}/m{meter}/energy" for meter in range(METERS)]


class Meters(threading.Thread):
    def __init__(self, peer, real_start_s, speed):
        super().__init__(daemon=True)
        self.client, self.real_start_s, self.stopping = peer.client, real_start_s, threading.Event()
        self.kwh, self.sent, self.register, self.speed = [], [], 0, speed

    def run(self):
        random = np.random.default_rng(0)
        self.send("on-change/pump/energy", MONDAY_S, self.register)
        while not (self.stopping.is_set() and len(self.kwh) % PER_HOUR == 0):
            time_s = MONDAY_S + 300 * (len(self.kwh) + 1)
            time.sleep(max(self.real_start_s + (time_s - MONDAY_S) / self.speed - time.time(), 0))
            self.kwh.append(random.integers(1, 100, METERS))
            for topic, kwh in zip(TOPICS, self.kwh[-1], strict=True):
                self.send(topic, time_s, kwh)
            if len(self.kwh) % (8 * PER_HOUR) < 3 * PER_HOUR:  # a pump that runs for three hours in eight
                self.register += 1
                self.send("on-change/pump/energy", time_s, self.register)
        self.send("on-change/pump/energy", time_s + 1, self.register)

    def send(self, topic, time_s, kwh):
        self.sent.append(self.client.publish(topic, f'{{"t": {time_s}, "kwh": {kwh}}}', qos=1))


def crash_repeatedly(project, broker, kills, seed, speed=7200):
    """At the default speed, cycles may follow so closely that a reload or a retraining seldom gets its turn."""
    random, tally = np.random.default_rng(seed), Counter({"imports half done": 0})
    project.configure(CONFIG, broker=broker, mqtt='client_id = "agent"').simulate(MONDAY)
    peer, real_start_s, log = broker.client("metercast/status"), time.time(), project.folder / "agent.log"

    def start_agent():
        command = [
            sys.executable,
            "-m",
            "tests.support.fast_agent",
            project.path,
            str(MONDAY_S),
            str(real_start_s),
            str(speed),
        ]
        with log.open("a") as file:
            return subprocess.Popen(command, cwd=ROOT, stderr=file, start_new_session=True)

    def kill(process):
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    agent, meters, excluded = start_agent(), Meters(peer, real_start_s, speed), []
    try:
        wait_until(lambda: peer.last("metercast/status") == b"online")
        meters.start()
        for number in range(kills):
            if number % 2:  # or it would seldom live to see a cycle or a retraining
                wait_until(lambda: project.metrics().get("metercast_cycles_total"), 120)
            if number % 4 == 1:
                excluded.append(_exclude_a_day(project, number))
                project.configure(f"{CONFIG}[meter.m0]\nlimit_kw = {number}", broker=broker, mqtt='client_id = "agent"')
                agent.send_signal(signal.SIGHUP)
                tally["HTTP writes"] += 1
            importer = _start_import(project, number) if number % 5 == 1 else None
            if number % 10 == 2:
                broker.stop()
                broker.start()
                tally["broker restarts"] += 1
            if number % 5 == 3:
                _drop_connection(broker)
                tally["dropped connections"] += 1
            if number % 10 == 9:
                begun = log.read_text().count(": retraining")
                wait_until(lambda begun=begun: time.sleep(0.2) or log.read_text().count(": retraining") > begun, 120)
                time.sleep(random.uniform(0, 6))
            time.sleep(random.uniform(0.2, 2.2))
            kill(agent)
            tally["kills"] += 1
            if importer:
                importer.kill()
                tally["imports killed"] += importer.wait() != 0
                tally["imports half done"] += _is_half_imported(project)
            agent = start_agent()
        meters.stopping.set()
        meters.join()
        wait_until(lambda: not meters.client._out_messages)
        peer.publish("campus/last/energy", {"t": MONDAY_S, "kwh": 1})
        wait_until(lambda: "last" in project.attempt("meter", "list").out or time.sleep(0.5), 120)
    finally:
        meters.stopping.set()
        kill(agent)
    tally.update({"readings": len(meters.sent), "hours": len(meters.kwh) // PER_HOUR * METERS})
    tally.update({"hours wrong or missing": _count_wrong(project, meters, 1)})
    tally.update({"quarters wrong or missing": _count_wrong(project, meters, 4)})
    tally.update(
        {"kWh lost on change": round(meters.register - sum(kwh for kwh, _ in project.qualities()["pump"].values()))}
    )
    with project.store() as store:
        tally.update({"HTTP writes lost": len(set(excluded) - read_exclusions(store).keys())})
    for name, logged in {"cycles": ": forecast ", "reloads": "Reloaded ", "retrainings begun": ": retraining"}.items():
        tally[name] = log.read_text().count(logged)
    return tally


def _count_wrong(project, meters, per_hour):
    truth = np.array(meters.kwh).reshape(-1, PER_HOUR // per_hour, METERS).sum(axis=1).T
    found, hours = project.qualities("--step", "1h" if per_hour == 1 else "15m"), np.arange(truth.shape[1]) / per_hour
    return sum(
        found.get(f"m{meter}", {}).get(MONDAY + hour) != (kwh, "measured")
        for meter in range(METERS)
        for hour, kwh in zip(hours.tolist(), truth[meter].tolist(), strict=True)
    )


def _exclude_a_day(project, number):
    day = str(np.datetime64(MONDAY_S, "s").astype("datetime64[D]") - np.timedelta64(number, "D"))
    url, period = f"http://127.0.0.1:{project.http_port}/api/v1/exclusions", {"start": day, "end": day}
    answer = httpx.post(url, json={"exclude": "library", **period}, trust_env=False, timeout=60)
    return answer.raise_for_status().json()["number"]


def _drop_connection(broker):
    """Taking over the client id closes the agent's socket. This client acknowledges nothing."""
    rival = Client(CallbackAPIVersion.VERSION2, "agent", clean_session=False, manual_ack=True)
    rival.connect("127.0.0.1", broker.port)
    rival.loop(0.1)
    rival.disconnect()


def _start_import(project, value):
    header = "time," + ",".join(f"i{meter}" for meter in range(IMPORTED_METERS))
    rows = (f"{MONDAY_S - 3600 * (5000 - hour)}" + f",{value}" * IMPORTED_METERS for hour in range(IMPORTED_HOURS))
    (project.folder / "wide.csv").write_text("\n".join([header, *rows]))
    return project.spawn("import", "wide.csv", "--reading", "interval", "--unit", "kWh")


def _is_half_imported(project):
    with project.store() as store:
        kwh = np.concatenate(
            [[], *(read_hours(store, meter.key).kwh for meter in all_meters(store) if meter.id.startswith("i"))]
        )
    return len(kwh) not in (0, IMPORTED_METERS * IMPORTED_HOURS) or len(set(kwh)) > 1
