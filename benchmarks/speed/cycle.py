"""The service and its retraining with two years of history, beside one forecast by Chronos-2."""

import subprocess
import sys
import time

import httpx
import numpy as np

from benchmarks.speed.shared import resident_mb, scratch, timed
from metercast.agent.demo.campus import Campus
from metercast.agent.store import weather
from tests.support.project import COUNTER_RULE
from tests.support.servers import ROOT, Mosquitto, wait_until

HOURS, READING_DAYS = 2 * 8760, 2


def chronos_s(python):
    """Wall seconds for one forecast on every core."""
    seconds = float(
        subprocess.run(
            [python, ROOT / "benchmarks/speed/time_chronos.py"], capture_output=True, text=True, check=True
        ).stdout
    )
    print(f"Chronos-2: {seconds:.2f} s a forecast")
    return seconds


def fill(project, meters, now):
    """Hours and weather, and the last days' quarter-hourly readings. Returns each building's counter."""
    campus = Campus(project.config.site.time, now - HOURS, HOURS + 200)
    project.write_hours(now - HOURS, {f"m{meter}": campus.kwh[meter % 6, :HOURS] for meter in range(meters)})
    with project.store() as store, store.transaction():
        degrees = enumerate(campus.temperature.tolist(), now - HOURS)
        weather.write_weather(store, [weather.WeatherHour("default", hour, hour >= now, 0, c) for hour, c in degrees])
    counters = np.cumsum(np.repeat(campus.kwh[:, HOURS - 24 * READING_DAYS - 1 :] / 4, 4, axis=1), axis=1)[:, 3:]
    times_s = list(range(3600 * (now - 24 * READING_DAYS), 3600 * now + 1, 900))
    project.replay(
        (3600 * now, f"campus/m{meter}/energy", {"t": times_s, "kwh": counters[meter % 6, : len(times_s)].tolist()})
        for meter in range(meters)
    )
    return counters[:, len(times_s) - 1 :]


def cycling(meters, peer_s):
    """The timed cycle is the second after a restart, and follows four new readings of each meter."""
    with scratch() as project, Mosquitto(project.folder) as broker:
        now = int(time.time() // 3600)
        counters = fill(project.configure(COUNTER_RULE + '[training]\nschedule = "off"', broker=broker), meters, now)
        print(f"{meters:,} meters: retraining {timed(project.folder, '-m', 'metercast', 'train')}")
        lead_in_s, began_s = 7 + meters / 300, time.time()
        clock = (3600 * (now + 1) + 120 - lead_in_s, began_s, 1)
        command = [sys.executable, "-m", "tests.support.fast_agent", project.path, *map(str, clock)]
        with subprocess.Popen(command, cwd=ROOT, stderr=subprocess.DEVNULL) as agent:
            try:
                peer = broker.client()
                wait_until(lambda: time.sleep(0.2) or project.metrics().get("metercast_cycles_total"), 300)
                first_s = time.time() - began_s
                for meter in range(meters):
                    readings = {
                        "t": [3600 * now + 900 * n for n in range(1, 5)],
                        "kwh": counters[meter % 6, 1:5].tolist(),
                    }
                    peer.publish(f"campus/m{meter}/energy", readings, qos=0)
                assert time.time() < began_s + lead_in_s, "the readings came too late for the cycle"
                time.sleep(began_s + lead_in_s - time.time() + meters / 1000)
                metrics = wait_until(
                    lambda: time.sleep(1) or ((found := project.metrics())["metercast_cycles_total"] > 1 and found), 300
                )
                time.sleep(1 + meters / 3000)
                url = f"http://127.0.0.1:{project.http_port}"
                scrape_s, page_s = (
                    httpx.get(url + path, trust_env=False).elapsed.total_seconds() for path in ("/metrics", "/")
                )
                resident = resident_mb(agent.pid)
            finally:
                agent.kill()
        assert metrics['metercast_meters{site="default"}'] == meters
        cycle_s = metrics["metercast_cycle_seconds"]
        print(
            f"{meters:,} meters: first forecasts after {first_s:.1f} s, a cycle in {cycle_s:.2f} s"
            + (f" (1/{peer_s * meters / cycle_s:,.0f} of Chronos-2)" if peer_s else "")
            + f", a scrape in {scrape_s:.2f} s, the fleet page in {page_s:.2f} s, at most {resident:,.0f} MB"
        )
        print(f"{meters:,} meters: report {timed(project.folder, '-m', 'metercast', 'report')}")
