"""The service: its start, its hourly cycle beside Chronos-2, changes between two hours, and readings that are late."""

import signal
import subprocess
import time

from benchmarks.speed.estate import CONFIG, WITH_A_TOTAL, Estate, running
from benchmarks.speed.shared import scratch, timed
from metercast.agent.store import learning
from metercast.forecasters.ensemble.learning_origins import LEARNING_ORIGINS
from metercast.forecasters.ensemble.pending_forecasts import LATE_HOURS, PUBLISHED
from tests.support.servers import ROOT, Mosquitto


def chronos_s(python):
    command = [python, ROOT / "benchmarks/speed/time_chronos.py"]
    seconds = float(subprocess.run(command, capture_output=True, text=True, check=True).stdout)
    print(f"Chronos-2: {seconds:.2f} s for a meter's week")
    return seconds


def cycling(meters, peer_s=None, period_s=900):
    with scratch() as project, Mosquitto(project.folder) as broker:
        estate = Estate(project.configure(CONFIG, broker=broker), meters, period_s).fill()
        print(f"{meters:,} meters, with a reading every {period_s} s")
        print(f"  retraining: {timed(project.folder, '-m', 'metercast', 'train')}")
        on_time(estate, broker, peer_s)
        two_days_late(estate, broker)


def totalling(meters):
    with scratch() as project, Mosquitto(project.folder) as broker:
        estate = Estate(project.configure(WITH_A_TOTAL, broker=broker), meters).fill()
        print(f"{meters:,} meters, and one that adds them all up")
        on_time(estate, broker, None, WITH_A_TOTAL)


def reporting(meters):
    with scratch() as project:
        Estate(project.configure(CONFIG), meters).fill()
        print(f"report of {meters:,} meters: {timed(project.folder, '-m', 'metercast', 'report')}")


def on_time(estate, broker, peer_s, config=CONFIG):
    """The timed cycle is the second after the start, and follows an hour of readings."""
    project, now, began_s = estate.project, estate.now, time.monotonic()
    with running(project, 3600 * now + 600) as agent:
        agent.next_cycle_s()
        print(f"  first forecasts: {time.monotonic() - began_s:.1f} s")
        agent.move_to(3600 * (now + 1) + 10)
        estate.send(broker.client(), now, now + 1)
        agent.move_to(3600 * (now + 1) + 121, estate.count)
        cycle_s = agent.next_cycle_s()
        print(
            f"  the cycle: {cycle_s:.2f} s"
            + (f", 1/{peer_s * estate.count / cycle_s:,.0f} of Chronos-2's" if peer_s else "")
        )
        assert project.metrics()['metercast_degraded_meters{reason="stale_readings",site="default"}'] == 0

        rows = "".join(f"{3600 * hour},5\n" for hour in range(now - 500, now))
        project.import_text("time,kwh\n" + rows, "--meter", "annex", "--reading", "interval", "--unit", "kWh")
        print(f"  a new meter: {agent.next_cycle_s():.2f} s")
        project.run("meter", "rescale", "m1", "--by", "2", "--start", "2000-01-01", "--end", "2099-01-01")
        print(f"  an edit: {agent.next_cycle_s():.2f} s")
        project.configure(config + "[meter.m2]\nlimit_kw = 50", broker=broker)
        agent.process.send_signal(signal.SIGHUP)
        print(f"  a reload: {agent.next_cycle_s():.2f} s")
        print(f"  memory: at most {agent.resident_mb():,.0f} MB")


def two_days_late(estate, broker):
    """Copies of the last forecast stand in for those of the two days, which all still await their outcome."""
    project, now = estate.project, estate.now + 1
    with project.store() as store, store.transaction():
        (_, ids, arrays), details = learning.read_forecast(store, "default", now)
        for origin in range(now - 24, now + LATE_HOURS):
            kept = arrays if LEARNING_ORIGINS.include(origin) else {PUBLISHED: arrays[PUBLISHED]}
            learning.write_forecast(store, "default", learning.MeterArrays(origin, ids, kept), details, now + 99)
    began_s = time.monotonic()
    with running(project, 3600 * (now + LATE_HOURS - 1) + 600) as agent:
        agent.next_cycle_s()
        print(f"  first forecasts with every meter two days late: {time.monotonic() - began_s:.1f} s")
        agent.move_to(3600 * (now + LATE_HOURS) + 10)
        estate.send(broker.client(), now, now + LATE_HOURS)
        agent.move_to(3600 * (now + LATE_HOURS) + 121, estate.count)
        cycle_s = agent.next_cycle_s()
        print(f"  the cycle that takes in those days: {cycle_s:.1f} s, and at most {agent.resident_mb():,.0f} MB")
