"""Time the commands and the service on simulated meters, beside a peer where there is one."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from metercast.agent.demo.campus import Campus
from tests.support.project import COUNTER_RULE, MONDAY, Project
from tests.support.servers import ROOT, Mosquitto, require, wait_until


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        try:
            yield project
        finally:
            project.stop_all()


def timed(folder, *command):
    """Wall seconds and peak resident MB."""
    began_s = time.monotonic()
    process = subprocess.Popen(
        [sys.executable, *command], cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return f"{time.monotonic() - began_s:.2f} s, {usage.ru_maxrss / 1024:.0f} MB"


def importing(meters):
    """Two years of quarter hours in long form, on the local clock."""
    with scratch() as project:
        stamps = (
            pd.date_range("2024-01-01", periods=2 * 365 * 96, freq="15min", tz="Europe/London")
            .strftime("%Y-%m-%d %H:%M:%S")
            .tolist()
        )
        random = np.random.default_rng(0)
        with (project.configure(timezone="Europe/London").folder / "long.csv").open("w") as file:
            file.write("meter,at,value\n")
            for meter in range(meters):
                file.writelines(
                    f"m{meter},{stamp},{wh / 1000}\n"
                    for stamp, wh in zip(stamps, random.integers(99_999, size=len(stamps)).tolist(), strict=True)
                )
        peer = timed(project.folder, "-c", "import pandas; pandas.read_csv('long.csv', parse_dates=['at'])")
        options = "long.csv --meter-column meter --time at --value value --reading interval --unit kWh"
        ours = timed(project.folder, "-m", "metercast", "import", *options.split())
        print(f"import of {meters * len(stamps):,} rows: {ours}; pandas.read_csv: {peer}")
        print(f"export of {meters * len(stamps) // 4:,} hours: {timed(project.folder, '-m', 'metercast', 'export')}")


def starting():
    with scratch() as project, Mosquitto(project.folder) as broker:
        project.configure(COUNTER_RULE, broker=broker).simulate(int(time.time() // 3600))
        for command in ("--help", "export", "check --seconds 0", "forecast library"):
            print(f"{command}: {timed(project.folder, '-m', 'metercast', *command.split())}")


def send(broker, count, meters, start_s, step_s):
    """Stamped JSON at QoS 1, through one connection for each meter."""
    for meter in range(meters):
        lines = "".join(f'{{"t": {start_s + step_s * n}, "kwh": {n}}}\n' for n in range(count // meters))
        command = [require("mosquitto_pub"), "-p", str(broker.port), "-q", "1", "-t", f"campus/m{meter}/energy", "-l"]
        subprocess.run(command, input=lines, text=True, check=True)


def ingesting(count=100_000, meters=10):
    """Both work through the same backlog, so that the publisher takes none of the processor."""
    with scratch() as project, Mosquitto(project.folder) as broker:
        parsed, bare = [], Client(CallbackAPIVersion.VERSION2, "bare", clean_session=False)
        bare.on_message = lambda client, _, message: parsed.append(json.loads(message.payload))
        bare.connect("127.0.0.1", broker.port)
        bare.subscribe("campus/+/energy", 1)
        bare.loop(0.2)
        bare.disconnect()
        agent = project.configure(COUNTER_RULE, broker=broker).spawn("run")
        wait_until(lambda: project.metrics().get("metercast_cycles_total"))
        agent.terminate()
        agent.wait()
        send(broker, count, meters, int(time.time()) - count, 1)

        bare.reconnect()
        began_s = time.monotonic()
        while len(parsed) < count:
            bare.loop()
        bare_rate = count / (time.monotonic() - began_s)
        project.spawn("run")
        first = wait_until(
            lambda: (
                project.metrics().get("metercast_messages_total", 0) > count / 3
                and (time.monotonic(), project.metrics())
            )
        )
        wait_until(lambda: time.sleep(0.2) or project.metrics()["metercast_messages_total"] >= count, 300)
        rate = (count - first[1]["metercast_messages_total"]) / (time.monotonic() - first[0])
        print(f"durable ingest: {rate:,.0f} messages/s; a bare paho subscriber: {bare_rate:,.0f}")
        return rate


def cycling(meters):
    """With 54 weeks of history. The second cycle follows four readings of each meter."""
    with scratch() as project, Mosquitto(project.folder) as broker:
        project.configure(COUNTER_RULE + '[training]\nschedule = "off"', broker=broker)
        kwh = Campus(project.config.site.time, MONDAY - 9072, 9072).kwh
        project.write_hours(MONDAY - 9072, {f"m{meter}": kwh[meter % len(kwh)] for meter in range(meters)})
        project.replay(
            (3600 * MONDAY, f"campus/m{meter}/energy", {"t": 3600 * MONDAY + 900 * n, "kwh": 100 + 20 * n})
            for n in range(-4, 1)
            for meter in range(meters)
        )
        lead_in_s, began_s = 8 + meters / 160, time.time()
        command = [
            sys.executable,
            "-m",
            "tests.support.fast_agent",
            project.path,
            str(3600 * (MONDAY + 1) + 120 - lead_in_s),
            str(began_s),
            "1",
        ]
        with subprocess.Popen(command, cwd=ROOT, stderr=subprocess.DEVNULL) as agent:
            try:
                peer = broker.client()
                wait_until(lambda: time.sleep(0.3) or project.metrics().get("metercast_cycles_total"), 300)
                first_s = time.time() - began_s
                for n in range(1, 5):
                    for meter in range(meters):
                        peer.publish(
                            f"campus/m{meter}/energy", {"t": 3600 * MONDAY + 900 * n, "kwh": 100 + 20 * n}, qos=0
                        )
                time.sleep(max(began_s + lead_in_s - time.time(), 0) + meters / 1000)
                metrics = wait_until(
                    lambda: time.sleep(1) or ((found := project.metrics())["metercast_cycles_total"] > 1 and found), 300
                )
                time.sleep(1 + meters / 3000)
                web = {
                    path: httpx.get(
                        f"http://127.0.0.1:{project.http_port}{path}", trust_env=False
                    ).elapsed.total_seconds()
                    for path in ("/metrics", "/")
                }
            finally:
                agent.kill()
        print(
            f"{meters:,} meters: first forecasts after {first_s:.1f} s, a cycle in "
            f"{metrics['metercast_cycle_seconds']:.2f} s, "
            f"a scrape in {web['/metrics']:.2f} s, the fleet page in {web['/']:.2f} s, "
            f"{metrics['metercast_process_resident_memory_bytes'] / 1e6:.0f} MB"
        )


def main():
    parts = {
        "start": starting,
        "import": lambda: [importing(meters) for meters in (30, 300)],
        "ingest": ingesting,
        "cycle": lambda: [cycling(meters) for meters in (10, 1000, 10_000)],
    }
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("parts", nargs="*", help=f"some of {', '.join(parts)}; by default all")
    for name in arguments.parse_args().parts or parts:
        parts[name]()


if __name__ == "__main__":
    main()
