"""The long form of the fault suite, on simulated meters. Each part exits with an error if its promise is broken."""

import argparse
import json
import queue
import resource
import signal
import subprocess
import sys
import time
from collections import defaultdict
from datetime import UTC, datetime

import httpx
import numpy as np

from benchmarks.speed.shared import resident_mb, scratch
from metercast.agent.demo.campus import BUILDINGS, Campus
from metercast.agent.training.serving_networks import use_threads
from tests.support import generated
from tests.support.crashes import LOSSES, crash_repeatedly
from tests.support.project import COUNTER_RULE, SOLAR_RULE, WATER_RULE
from tests.support.servers import ROOT, Mosquitto, wait_until

RESIDENT = "metercast_process_resident_memory_bytes"
WATCHED = "metercast/m9/forecast"
MEMORY_CAP = 2 << 30


def kills():
    with scratch() as project, Mosquitto(project.folder) as broker:
        tally = crash_repeatedly(project, broker, kills=100, seed=1, speed=2400)
    print(dict(tally))
    assert tally["reloads"] and tally["retrainings begun"] and not any(tally[loss] for loss in LOSSES)


def fuzz():
    use_threads(1)
    print(f"With each payload on {len(generated.TOPICS)} topics: {dict(generated.try_payloads(2600))}")
    print(f"{generated.try_configs(20_000):,} configs")


def topic_of(meter):
    return f"{('campus', 'campus', 'campus', 'solar', 'water')[meter % 5]}/m{meter}/energy"


def reload_and_exclude(project, broker, agent, text, number, **site):
    """The exclusion is of a day long past, so it changes no hour that is checked."""
    project.configure(f"{text}\n[meter.m1]\nlimit_kw = {number + 1}", broker=broker, **site)
    agent.send_signal(signal.SIGHUP)
    period = {"exclude": "m2", "start": "2020-01-01", "end": f"2020-01-{number % 28 + 1:02}"}
    url = f"http://127.0.0.1:{project.http_port}/api/v1/exclusions"
    httpx.post(url, json=period, trust_env=False, timeout=120).raise_for_status()


def year(meters=200, hours=8760):
    """Quarter-hourly readings, weekly retraining, reloads and exclusions, and a subscriber that notes every origin.

    Solar arrays report only on change, so they are silent at night.
    """
    start = int(datetime(2026, 1, 5, tzinfo=UTC).timestamp() // 3600)
    text = "max_curves = 5\n" + COUNTER_RULE + SOLAR_RULE + WATER_RULE + "[training]\nsteps = 2"
    with scratch() as project, Mosquitto(project.folder) as broker:
        project.configure(text, "Europe/London", broker=broker)
        kwh = Campus(project.config.site.time, start - 840, 840 + hours + 1, (BUILDINGS * meters)[:meters]).kwh
        kwh[3::5] *= np.maximum(np.sin((np.arange(kwh.shape[1]) % 24 - 5.5) * np.pi / 12), 0)
        for meter in range(meters):
            kind = topic_of(meter).partition("/")[0].replace("campus", "electricity")
            project.write_hours(start - 840, {f"m{meter}": kwh[meter, :840]}, kind)
        counters, sent = np.cumsum(np.repeat(kwh[:, 839:] / 4, 4, axis=1), axis=1, dtype=float), 0
        peer, resident, missed = broker.client(WATCHED), defaultdict(list), []
        origins = queue.SimpleQueue()
        peer.client.on_message = lambda client, _, message: origins.put(json.loads(message.payload)["origin"])
        command = [sys.executable, "-m", "benchmarks.stepped_agent", project.path, str(3600 * start - 1800)]
        with (
            (project.folder / "log").open("w") as log,
            subprocess.Popen(
                command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True
            ) as agent,
        ):

            def step(messages, time_s):
                print(messages, time_s, file=agent.stdin, flush=True)
                assert agent.stdout.readline(), "the agent has ended"

            origins.get(timeout=120)
            for hour in range(hours + 1):
                time_s = 3600 * (start + hour)
                step(0, time_s + 10)
                for meter in np.flatnonzero(kwh[:, 839 + hour]).tolist():
                    values = counters[meter, 4 * hour : 4 * hour + 4].tolist()
                    readings = {"t": list(range(time_s - 2700, time_s + 1, 900)), "kwh": values}
                    peer.client.publish(topic_of(meter), json.dumps(readings), qos=1)
                    sent += 1
                step(sent, time_s + 121)
                try:
                    while datetime.fromisoformat(origins.get(timeout=60)).timestamp() != time_s:
                        pass
                except queue.Empty:
                    missed.append(hour)
                if hour % 168 == 100:
                    reload_and_exclude(project, broker, agent, text, hour // 168, timezone="Europe/London")
                if hour % 73 == 0:
                    resident[hour // 730].append(project.metrics()[RESIDENT])
                if hour % 730 == 729:
                    print(f"month {hour // 730 + 1}: {np.median(resident[hour // 730]) / 1e6:.0f} MB", flush=True)
        growth = np.median(resident[max(hours // 730 - 1, 0)]) / np.median(resident[min(hours // 730, 2)]) - 1
        stored = project.qualities()
        size = sum(file.stat().st_size for file in (project.folder / "state").iterdir())
        print(
            f"{len(missed)} cycles missed; memory grew {growth:.1%} from the third month to the twelfth; the store "
            f"has {size / meters / 1e6:.2f} MB a meter"
        )
        print(f"{(project.folder / 'log').read_text().count(': retraining')} retrainings; missed hours: {missed[:20]}")
        for meter in range(5):
            found = [stored[f"m{meter}"][start + hour][0] for hour in range(24, hours - 24)]
            np.testing.assert_allclose(found, kwh[meter, 864 : 816 + hours], rtol=1e-5, atol=1e-3)
        assert not missed and growth < 0.05


def flood(seconds=60, meters=100):
    """No publisher here can send ten times what the agent takes, so the agent is stopped for most of each second.

    The cap is on its data segment, which is its heap: a cap on address space would count torch's mapped libraries.
    """
    with scratch() as project, Mosquitto(project.folder) as broker:
        rules = (COUNTER_RULE, SOLAR_RULE, WATER_RULE)
        text = "".join(rule.replace("counter", "interval") + 'interval = "1m"\n' for rule in rules)
        text += COUNTER_RULE.replace("campus/", "on-change/")
        agent = project.configure(text, broker=broker).spawn("run")
        resource.prlimit(agent.pid, resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
        wait_until(lambda: project.metrics().get("metercast_cycles_total"))
        peer, start_s, sent, began_s = broker.client(), (int(time.time()) // 3600 - 1000) * 3600, 0, time.monotonic()
        register = 0

        def report_pump(time_s):
            peer.client.publish("on-change/pump/energy", f'{{"t": {time_s}, "kwh": {register}}}', qos=1)

        report_pump(start_s)
        while time.monotonic() - began_s < seconds:
            agent.send_signal(signal.SIGSTOP)
            for minute in range(sent // meters + 1, sent // meters + 61):
                for meter in range(meters):
                    peer.client.publish(topic_of(meter), f'{{"t": {start_s + 60 * minute}, "kwh": 1}}', qos=1)
                if minute % 480 < 180:  # it runs for three hours in eight
                    register += 1
                    report_pump(start_s + 60 * minute)
                peer.publish("sync", "")  # or the client's own queue would grow instead
            sent += 60 * meters
            agent.send_signal(signal.SIGCONT)
            time.sleep(0.003)
            if sent == 600 * meters:
                reload_and_exclude(project, broker, agent, text, 0)
        report_pump(start_s + 60 * minute + 1)
        messages = sent + register + 2
        taken, ended_s = project.metrics()["metercast_messages_total"], time.monotonic()
        wait_until(lambda: time.sleep(0.5) or project.metrics()["metercast_messages_total"] >= messages, 900)
        print(
            f"{messages:,} sent while it took {taken:,.0f}; caught up in {time.monotonic() - ended_s:.0f} s; "
            f"at most {resident_mb(agent.pid):.0f} MB"
        )
        totals = {meter: sum(use for use, _ in hours.values()) for meter, hours in project.qualities().items()}
        assert round(totals.pop("pump")) == register and sum(totals.values()) == sent
        assert messages >= 10 * taken and agent.poll() is None


def main():
    parts = {part.__name__: part for part in (kills, fuzz, year, flood)}
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("part", choices=parts)
    parts[options.parse_args().part]()


if __name__ == "__main__":
    main()
