"""Kill the agent at random moments while readings pour in, and compare what it stored with the truth."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections import Counter

import numpy as np
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from metercast.agent.store.meters import all_meters, read_hours
from tests.support.project import COUNTER_RULE, MONDAY, MONDAY_S
from tests.support.servers import ROOT, wait_until

SPEED = 7200
METERS, PER_HOUR = 20, 12
IMPORTED_METERS, IMPORTED_HOURS = 30, 3000
# Intervals, unlike a counter, show each single reading that is lost or doubled.
CONFIG = (
    COUNTER_RULE.replace("counter", "interval") + 'interval = "5m"\n[training]\nschedule = "0 */6 * * *"\nsteps = 3\n'
)


class Meters(threading.Thread):
    def __init__(self, peer, real_start_s):
        super().__init__(daemon=True)
        self.client, self.real_start_s, self.stopping = peer.client, real_start_s, threading.Event()
        self.kwh, self.sent = [], []

    def run(self):
        random = np.random.default_rng(0)
        while not (self.stopping.is_set() and len(self.kwh) % PER_HOUR == 0):
            time_s = MONDAY_S + 300 * (len(self.kwh) + 1)
            time.sleep(max(self.real_start_s + (time_s - MONDAY_S) / SPEED - time.time(), 0))
            self.kwh.append(random.integers(1, 100, METERS))
            for meter, kwh in enumerate(self.kwh[-1]):
                self.sent.append(
                    self.client.publish(f"campus/m{meter}/energy", f'{{"t": {time_s}, "kwh": {kwh}}}', qos=1)
                )


def crash_repeatedly(project, broker, kills, seed):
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
            str(SPEED),
        ]
        with log.open("a") as file:
            return subprocess.Popen(command, cwd=ROOT, stderr=file, start_new_session=True)

    def kill(process):
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    agent, meters = start_agent(), Meters(peer, real_start_s)
    try:
        wait_until(lambda: peer.last("metercast/status") == b"online")
        meters.start()
        for number in range(kills):
            if number % 2:  # or it would seldom live to see a cycle or a retraining
                wait_until(lambda: project.metrics().get("metercast_cycles_total"), 120)
            importer = _start_import(project, number) if number % 5 == 1 else None
            if number % 10 == 2:
                broker.stop()
                broker.start()
                tally["broker restarts"] += 1
            if number % 5 == 3:
                _drop_connection(broker)
                tally["dropped connections"] += 1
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
        truth = np.array(meters.kwh).reshape(-1, PER_HOUR, METERS).sum(axis=1).T
        peer.publish("campus/last/energy", {"t": MONDAY_S, "kwh": 1})
        wait_until(lambda: "last" in project.attempt("meter", "list").out or time.sleep(0.5), 120)
    finally:
        meters.stopping.set()
        kill(agent)
    hours = project.hours()
    stored = [
        [hours.get(f"m{meter}", {}).get(MONDAY + hour) for hour in range(truth.shape[1])] for meter in range(METERS)
    ]
    tally.update(
        {"readings": len(meters.sent), "hours": truth.size, "hours wrong or missing": int((truth != stored).sum())}
    )
    tally.update(
        {"cycles": log.read_text().count(": forecast "), "retrainings begun": log.read_text().count(": retraining")}
    )
    return tally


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
