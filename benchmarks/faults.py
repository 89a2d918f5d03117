"""The long form of the fault suite, on simulated meters. Each part exits with an error if its promise is broken."""

import argparse
import json
import resource
import signal
import subprocess
import sys
import time
from datetime import UTC, datetime

import numpy as np

from benchmarks.speed.shared import resident_mb, scratch
from metercast.agent.demo.campus import BUILDINGS, Campus
from tests.support import generated
from tests.support.crashes import crash_repeatedly
from tests.support.project import COUNTER_RULE
from tests.support.servers import ROOT, Mosquitto, wait_until

RESIDENT = "metercast_process_resident_memory_bytes"
WATCHED = "metercast/m0/forecast"
MEMORY_CAP = 2 << 30


def kills(arguments):
    with scratch() as project, Mosquitto(project.folder) as broker:
        tally = crash_repeatedly(project, broker, kills=100, seed=1)
    print(dict(tally))
    assert not tally["hours wrong or missing"] + tally["imports half done"]


def fuzz(arguments):
    print(
        f"{generated.try_payloads(2600):,} payloads, each on {len(generated.TOPICS)} topics, and "
        f"{generated.try_configs(20_000):,} configs"
    )


def year(arguments, meters=200, hours=8760):
    """A reading of each meter each hour, weekly retraining, and a subscriber that notes every origin."""
    start = int(datetime(2026, 1, 5, tzinfo=UTC).timestamp() // 3600)
    with scratch() as project, Mosquitto(project.folder) as broker:
        project.configure("max_curves = 5\n" + COUNTER_RULE + "[training]\nsteps = 2", "Europe/London", broker=broker)
        kwh = Campus(project.config.site.time, start - 840, 840 + hours + 1, (BUILDINGS * meters)[:meters]).kwh
        project.write_hours(start - 840, {f"m{meter}": kwh[meter, :840] for meter in range(meters)})
        counters = np.cumsum(kwh[:, 839:], axis=1)
        peer, real_start_s, resident = broker.client(WATCHED), time.time() + 10, {}
        command = [
            sys.executable,
            "-m",
            "tests.support.fast_agent",
            project.path,
            str(3600 * start),
            str(real_start_s),
            str(3600 / arguments.hour_s),
        ]
        with (project.folder / "log").open("w") as log, subprocess.Popen(command, cwd=ROOT, stderr=log) as agent:
            try:
                for hour in range(hours + 1):
                    time.sleep(max(real_start_s + (hour - 0.05) * arguments.hour_s - time.time(), 0))
                    for meter, value in enumerate(counters[:, hour].tolist()):
                        peer.client.publish(
                            f"campus/m{meter}/energy", f'{{"t": {3600 * (start + hour)}, "kwh": {value}}}', qos=1
                        )
                    if hour % 73 == 0 and hour:
                        resident[hour // 730] = [*resident.get(hour // 730, []), project.metrics()[RESIDENT]]
                    if hour % 730 == 0 and hour:
                        megabytes, forecasts = np.median(resident[hour // 730 - 1]) / 1e6, len(peer.messages[WATCHED])
                        print(f"hour {hour}: {megabytes:.0f} MB, {forecasts} forecasts", flush=True)
                time.sleep(2)
            finally:
                agent.terminate()
        origins = {
            datetime.fromisoformat(json.loads(message.payload)["origin"]).timestamp() // 3600
            for message in peer.messages[WATCHED]
        }
        missed, growth = (
            set(range(start, start + hours)) - origins,
            np.median(resident[11]) / np.median(resident[2]) - 1,
        )
        stored = project.hours()["m0"]
        size = sum(file.stat().st_size for file in (project.folder / "state").iterdir())
        print(
            f"{len(missed)} cycles missed; memory grew {growth:.1%} from the third month to the twelfth; the store "
            f"has {size / meters / 1e6:.2f} MB a meter"
        )
        print(
            f"{(project.folder / 'log').read_text().count(': retraining')} retrainings; missed hours: "
            f"{sorted(hour - start for hour in missed)[:20]}"
        )
        np.testing.assert_allclose(
            [stored[start + hour] for hour in range(hours)], kwh[0, 840 : 840 + hours], rtol=1e-5
        )
        assert not missed and growth < 0.05


def flood(arguments, seconds=60, meters=100):
    """No publisher here can send ten times what the agent takes, so the agent is stopped for most of each second.

    The cap is on its data segment, which is its heap: a cap on address space would count torch's mapped libraries.
    """
    with scratch() as project, Mosquitto(project.folder) as broker:
        project.configure(COUNTER_RULE.replace("counter", "interval") + 'interval = "1m"', broker=broker)
        agent = project.spawn("run")
        resource.prlimit(agent.pid, resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
        wait_until(lambda: project.metrics().get("metercast_cycles_total"))
        peer, start_s, sent, began_s = broker.client(), (int(time.time()) // 3600 - 1000) * 3600, 0, time.monotonic()
        while time.monotonic() - began_s < seconds:
            agent.send_signal(signal.SIGSTOP)
            for minute in range(sent // meters + 1, sent // meters + 61):
                for meter in range(meters):
                    peer.client.publish(f"campus/m{meter}/energy", f'{{"t": {start_s + 60 * minute}, "kwh": 1}}', qos=1)
                peer.publish("sync", "")  # or the client's own queue would grow instead
            sent += 60 * meters
            agent.send_signal(signal.SIGCONT)
            time.sleep(0.02)
        taken, ended_s = project.metrics()["metercast_messages_total"], time.monotonic()
        wait_until(lambda: time.sleep(0.5) or project.metrics()["metercast_messages_total"] >= sent, 900)
        print(
            f"{sent:,} sent while it took {taken:,.0f}; caught up in {time.monotonic() - ended_s:.0f} s; "
            f"at most {resident_mb(agent.pid):.0f} MB"
        )
        assert sum(sum(hours.values()) for hours in project.hours().values()) == sent
        assert sent >= 10 * taken and agent.poll() is None


def main():
    parts = {part.__name__: part for part in (kills, fuzz, year, flood)}
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("part", choices=parts)
    options.add_argument("--hour-s", type=float, default=0.35, help="real seconds for each hour of the year")
    arguments = options.parse_args()
    parts[arguments.part](arguments)


if __name__ == "__main__":
    main()
