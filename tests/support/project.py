"""A user's folder: a config, a store, and the commands run on them."""

import contextlib
import csv
import io
import json
import signal
import subprocess
import sys
import threading
from datetime import UTC, datetime
from typing import NamedTuple
from unittest import mock

import numpy as np

from metercast.agent.cli.main import main
from metercast.agent.clock import Clock
from metercast.agent.config.load import load_config
from metercast.agent.demo.broker import free_port
from metercast.agent.demo.campus import BUILDINGS, Campus
from metercast.agent.service.service import Service
from metercast.agent.store import layers, meters
from metercast.agent.store.database import Store
from metercast.forecasters.series.hours import Hours
from tests.support.servers import scrape, wait_until

COUNTER_RULE = """
[[meters]]
id = "{1}"
topic = "campus/+/energy"
reading = "counter"
unit = "kWh"
value = "kwh"
time = "t"
"""
# Rules like it for the topics under solar/ and water/.
SOLAR_RULE = COUNTER_RULE.replace("campus/", "solar/") + 'kind = "solar"\n'
WATER_RULE = COUNTER_RULE.replace("campus/", "water/").replace("kWh", "m3") + 'kind = "water"\n'
MONDAY_S = int(datetime(2026, 6, 8, tzinfo=UTC).timestamp())
MONDAY = MONDAY_S // 3600


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


class SetClock(Clock):
    """Stands still until a test moves it."""

    def __init__(self, now_s):
        self.now_s = now_s

    def now(self):
        return self.now_s


class Project:
    def __init__(self, folder):
        self.folder, self.path, self.http_port = folder, folder / "config.toml", free_port()
        self._running = contextlib.ExitStack()
        self.configure()

    def configure(self, text="", timezone="UTC", site="", broker=None, mqtt=""):
        mqtt = f"port = {broker.port if broker else free_port()}\n{mqtt}"
        self.path.write_text(
            f'[site]\ntimezone = "{timezone}"\n{site}\n[mqtt]\n{mqtt}\n[http]\nlisten = "127.0.0.1:{self.http_port}"\n'
            f"{text}",
            "utf-8",
        )
        return self

    @property
    def config(self):
        return load_config(self.path)

    def store(self):
        return Store(self.folder / "state")

    def attempt(self, *arguments):
        out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
        with (
            mock.patch.object(sys, "argv", ["metercast", *map(str, arguments)]),
            contextlib.chdir(self.folder),
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(err),
        ):
            try:
                main()
            except SystemExit as end:
                return Outcome(end.code, out.buffer.getvalue().decode(), err.getvalue())
        raise AssertionError("the command did not exit")

    def run(self, *arguments):
        outcome = self.attempt(*arguments)
        assert outcome.status == 0, outcome.err
        return outcome.out

    def refused(self, *arguments):
        outcome = self.attempt(*arguments)
        assert outcome.status == 2, outcome
        return outcome.err

    def import_text(self, text, *options, name="history.csv"):
        (self.folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return self.run("import", name, *options)

    def replay(self, messages):
        """From (arrival, topic, payload) and perhaps a retain flag."""
        with (self.folder / "capture.jsonl").open("w") as capture:
            for arrival_s, topic, payload, *retain in messages:
                text = payload if isinstance(payload, str) else json.dumps(payload)
                record = {
                    "tst": datetime.fromtimestamp(arrival_s, UTC).isoformat(),
                    "topic": topic,
                    "payload": text,
                    "retain": int(any(retain)),
                }
                print(json.dumps(record), file=capture)
        return self.run("replay", "capture.jsonl")

    def hours(self):
        """Known hours by meter and Unix hour, as `export` gives them."""
        hours = {}
        for row in csv.DictReader(io.StringIO(self.run("export"))):
            if row["kwh"]:
                hours.setdefault(row["meter"], {})[datetime.fromisoformat(row["time"]).timestamp() / 3600] = float(
                    row["kwh"]
                )
        return hours

    def qualities(self, *options):
        """Each meter's values and their qualities by Unix hour, as `export --quality` gives them."""
        rows = {}
        for row in csv.DictReader(io.StringIO(self.run("export", "--quality", *options))):
            if value := row.get("kwh") or row.get("m3"):
                hour = datetime.fromisoformat(row["time"]).timestamp() / 3600
                rows.setdefault(row["meter"], {})[hour] = (float(value), row["quality"])
        return rows

    def write_hours(self, first_hour, kwh_of_meter, kind="electricity"):
        with self.store() as store, store.transaction():
            for meter, values in kwh_of_meter.items():
                kwh = np.asarray(values, np.float32)
                key = meters.ensure_meter(store, meter, "default", kind, 0)
                layers.write_measured(store, [(key, Hours(first_hour, kwh), np.isfinite(kwh))])

    def simulate(self, origin, weeks=5, ahead=400, count=3):
        """Store a simulated campus up to `origin`. Returns what its meters go on to use."""
        campus = Campus(self.config.site.time, origin - 168 * weeks, 168 * weeks + ahead, BUILDINGS[:count])
        kwh = dict(zip((building.id for building in campus.buildings), campus.kwh.round(3), strict=True))
        self.write_hours(campus.first_hour, {meter: values[: 168 * weeks] for meter, values in kwh.items()})
        return {meter: values[168 * weeks :] for meter, values in kwh.items()}

    def serve(self, clock):
        """The service in a thread, once its first cycle is done."""
        service = Service(self.config, clock)
        thread = threading.Thread(target=service.run)
        thread.start()
        service.join = lambda: (service.stop(), thread.join())
        self._running.callback(service.join)
        wait_until(
            lambda: any(name.startswith("metercast_meters{") for name in self.metrics()) or not thread.is_alive()
        )
        assert thread.is_alive()
        service.run_cycle = service._cycles.run
        return service

    def spawn(self, *arguments):
        """A command in its own process. Its log gathers in `process.log`, through a pipe that no file limit stops."""
        command = [sys.executable, "-m", "metercast", *map(str, arguments)]
        process = subprocess.Popen(
            command, cwd=self.folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8"
        )
        process.log = []
        threading.Thread(target=lambda: [process.log.append(line) for line in process.stdout], daemon=True).start()
        self._running.callback(lambda: (process.send_signal(signal.SIGKILL), process.wait()))
        return process

    def metrics(self):
        return scrape(self.http_port)

    def stop_all(self):
        self._running.close()
