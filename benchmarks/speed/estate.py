"""A store of simulated counters with two years of history, and the service on it, on a clock that is moved by hand."""

import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import orjson

from benchmarks.speed.shared import resident_mb
from metercast.agent.demo.campus import Campus
from metercast.agent.readings.settle import settle
from metercast.agent.store import meters, readings, weather
from metercast.forecasters.ensemble.learning_origins import LEARNING_ORIGINS
from tests.support.project import COUNTER_RULE
from tests.support.servers import ROOT, wait_until

CONFIG = COUNTER_RULE + '[training]\nschedule = "off"\n[forecast]\nhorizon = "168h"\n'
WITH_A_TOTAL = CONFIG + '[[derived]]\nid = "estate"\nadd = ["*"]\n'
HOURS, KEPT_HOURS, AHEAD_HOURS = 2 * 8760, 48, 260


class Estate:
    """The hour after `now` is one that is learnt from, as those cost the most."""

    def __init__(self, project, count, period_s=900):
        self.project, self.count, per_hour = project, count, 3600 // period_s
        self.now = LEARNING_ORIGINS.between(0, int(time.time() // 3600))[-1] - 1
        self.campus = Campus(project.config.site.time, self.now - HOURS, HOURS + AHEAD_HOURS)
        kwh = np.repeat(self.campus.kwh[:, HOURS - KEPT_HOURS :] / per_hour, per_hour, axis=1)
        self._counters = np.cumsum(kwh, axis=1, dtype=float)
        self._times_s = 3600 * (self.now - KEPT_HOURS) + period_s * np.arange(1, kwh.shape[1] + 1)

    def fill(self):
        """Hours and weather, and the last two days' readings."""
        project, campus, config = self.project, self.campus, self.project.config
        project.write_hours(self.now - HOURS, {f"m{n}": campus.kwh[n % 6, :HOURS] for n in range(self.count)})
        kept = self._times_s <= 3600 * self.now
        with project.store() as store:
            with store.transaction():
                degrees = enumerate(campus.temperature.tolist(), self.now - HOURS)
                hours = [weather.WeatherHour("default", hour, hour >= self.now, 0, c) for hour, c in degrees]
                weather.write_weather(store, hours)
                for meter in meters.all_meters(store):
                    records = np.zeros(kept.sum(), readings.RECORD)
                    records["source"] = readings.source_key(store, meter.key, config.meters[0].source(None))
                    records["time_s"], records["value"] = (
                        self._times_s[kept],
                        self._counters[int(meter.id[1:]) % 6, kept],
                    )
                    readings.append_to_inbox(store, records)
            settle(store, config, 3600 * self.now)
        return self

    def send(self, peer, start, stop):
        """One message for each meter, with its readings between two hours."""
        due = (self._times_s > 3600 * start) & (self._times_s <= 3600 * stop)
        payloads = [
            orjson.dumps({"t": self._times_s[due].tolist(), "kwh": one[due].tolist()}) for one in self._counters
        ]
        for meter in range(self.count):
            peer.publish(f"campus/m{meter}/energy", payloads[meter % 6], qos=0)


class Agent:
    def __init__(self, project, process):
        self.project, self.process = project, process

    def move_to(self, time_s, messages=0):
        """Once so many messages have come since its start."""
        print(messages, time_s, file=self.process.stdin, flush=True)
        assert self.process.stdout.readline(), "the agent has ended"

    def next_cycle_s(self):
        """Its log says when a cycle has ended, which unlike polling costs it nothing."""
        while ": forecast " not in (line := self.process.stderr.readline()):
            assert line, "the agent has ended"
        return wait_until(self.project.metrics)["metercast_cycle_seconds"]

    def resident_mb(self):
        return resident_mb(self.process.pid)


@contextmanager
def running(project, start_s):
    command = [sys.executable, "-m", "benchmarks.stepped_agent", project.path, str(start_s), "--no-fits"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, cwd=ROOT, text=True, **pipes) as process:
        try:
            yield Agent(project, process)
        finally:
            process.kill()
