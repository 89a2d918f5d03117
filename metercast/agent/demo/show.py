"""Run the real agent against the simulated campus, and show its forecasts against what then happens."""

import json
import logging
import queue
import tempfile
import threading
import time
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from rich.console import Console
from rich.text import Text

from metercast.agent.clock import FastClock
from metercast.agent.config.load import parse_config
from metercast.agent.config.schema import DEFAULT_SITE, Config
from metercast.agent.core.networks import use_threads
from metercast.agent.core.service import Service
from metercast.agent.demo.broker import embedded_broker, free_port
from metercast.agent.demo.campus import BUILDINGS, Campus
from metercast.agent.readings.hours import Hours
from metercast.agent.sitetime import DAY_S, HOUR_S, SiteTime
from metercast.agent.store import meters, weather
from metercast.agent.store.database import Store
from metercast.forecasters.history import DAY, LEADS, WEEK

_ZONE = "Europe/London"
_HISTORY_HOURS = 8 * WEEK
_LONGEST_HOURS = 52 * WEEK
_READING_EVERY_S = 900
_FAULT_AFTER_HOURS = 26  # the first day-ahead forecasts have met their outcome by then
_FAULTY, _LIMITED, _SHOWN = "chemistry", "offices", ("library", "chemistry", "offices")
_LIMIT_KW = 92


def run_demo(
    speed: float, hours: int | None, hours_ago: int | None, http_port: int, mqtt_port: int, stopping: threading.Event
) -> None:
    logging.getLogger("metercast").setLevel(logging.WARNING)
    console = Console(highlight=False, soft_wrap=True)
    console.print("Starting a broker, the agent and a [bold]simulated[/] campus with eight weeks of history.")
    use_threads(1)
    site_time = SiteTime(ZoneInfo(_ZONE))
    # Last week's Monday morning, so that the story always unfolds on working days.
    start = site_time.hour_of(time.time()) - (WEEK if hours_ago is None else hours_ago)
    if hours_ago is None:
        start -= (int(site_time.wall_hours(start, start + 1)[0]) + 3 * DAY - 5) % WEEK
    campus = Campus(site_time, start - _HISTORY_HOURS, _HISTORY_HOURS + _LONGEST_HOURS + 3 * DAY)
    campus.kwh[[building.id for building in BUILDINGS].index(_FAULTY), _HISTORY_HOURS + _FAULT_AFTER_HOURS :] *= 1.3
    http_port, mqtt_port = free_port(http_port), free_port(mqtt_port)

    with ExitStack() as running:
        config = _config(
            Path(running.enter_context(tempfile.TemporaryDirectory(prefix="metercast-demo-"))), http_port, mqtt_port
        )
        _store_history(config, campus, site_time)
        running.enter_context(embedded_broker(mqtt_port))
        clock = FastClock(site_time.start_s(start), speed)
        bems = running.enter_context(_Bems(campus, site_time, mqtt_port, start))
        service = Service(config, clock)
        agent = threading.Thread(target=service.run, name="agent")
        agent.start()
        running.callback(agent.join)
        running.callback(service.stop)
        console.print(
            f"Status page  [link]http://127.0.0.1:{http_port}/[/]\nMetrics      http://127.0.0.1:{http_port}/metrics"
        )
        console.print(f"Subscribe    mosquitto_sub -p {mqtt_port} -v -t 'metercast/+/forecast' -t 'metercast/+/event'")
        console.print(
            f"An hour takes {HOUR_S / speed:.2g} s. After a day, a fault raises the chemistry building's use. Ctrl-C "
            "stops.\n"
        )
        display = _Display(console, campus, site_time)
        end_s = site_time.start_s(start + min(hours or _LONGEST_HOURS, _LONGEST_HOURS))
        while agent.is_alive() and not stopping.wait(0.01) and (clock.now() < end_s or not display.has_begun):
            bems.publish_until(min(clock.now(), end_s))
            while not bems.received.empty():
                display.show(*bems.received.get())


def _config(folder: Path, http_port: int, mqtt_port: int) -> Config:
    exceptions: dict[str, dict[str, Any]] = {building.id: {"name": building.name} for building in BUILDINGS}
    exceptions[_LIMITED]["limit_kw"] = _LIMIT_KW
    document = {
        "site": {"timezone": _ZONE},
        "mqtt": {"port": mqtt_port, "protocol": "3.1.1"},
        "http": {"listen": f"127.0.0.1:{http_port}"},
        "training": {"steps": 60},
        "weather": {"topic": "campus/weather", "unit": "C", "value": "celsius", "time": "time"},
        "meters": [
            {
                "id": "{1}",
                "topic": "campus/+/energy",
                "reading": "counter",
                "unit": "kWh",
                "value": "kwh",
                "time": "time",
            }
        ],
        "derived": [{"id": "campus", "add": "*"}],
        "meter": exceptions | {"campus": {"name": "Whole campus"}},
    }
    return parse_config(document, folder / "config.toml")


def _store_history(config: Config, campus: Campus, site_time: SiteTime) -> None:
    with Store(config.store.path) as store, store.transaction():
        for building, kwh in zip(BUILDINGS, campus.kwh[:, :_HISTORY_HOURS].astype(np.float32), strict=True):
            key = meters.ensure_meter(store, building.id, DEFAULT_SITE, "electricity", site_time.phase_s)
            meters.write_hours(store, key, Hours(campus.first_hour, kwh), np.isfinite(kwh))
        degrees = enumerate(campus.temperature[: _HISTORY_HOURS + 2 * DAY].tolist())
        weather.write_weather(
            store,
            [weather.WeatherHour(DEFAULT_SITE, campus.first_hour + n, n >= _HISTORY_HOURS, 0, c) for n, c in degrees],
        )


class _Bems:
    """Plays the BEMS: it publishes counters and a weather forecast, and subscribes to the agent."""

    def __init__(self, campus: Campus, site_time: SiteTime, port: int, start: int) -> None:
        self._campus, self._time, self._port = campus, site_time, port
        self._next_s = site_time.start_s(start)
        self._counters = np.cumsum(campus.kwh, axis=1) - campus.kwh
        self.received: queue.SimpleQueue[tuple[str, dict[str, Any]]] = queue.SimpleQueue()
        self._client = Client(CallbackAPIVersion.VERSION2)
        self._client.on_message = lambda client, _, message: self.received.put(
            (message.topic, json.loads(message.payload))
        )
        self._agent_is_online = threading.Event()
        self._client.message_callback_add("metercast/status", lambda *_: self._agent_is_online.set())

    def __enter__(self) -> "_Bems":
        self._client.connect("127.0.0.1", self._port)
        self._client.subscribe([(f"metercast/{topic}", 0) for topic in ("+/forecast", "+/event", "status")])
        self._client.loop_start()
        return self

    def __exit__(self, *error: object) -> None:
        self._client.disconnect()
        self._client.loop_stop()

    def publish_until(self, now_s: float) -> None:
        while self._next_s <= now_s and self._agent_is_online.is_set():
            index, into_s = divmod(self._next_s - self._time.start_s(self._campus.first_hour), HOUR_S)
            counters = self._counters[:, index] + self._campus.kwh[:, index] * into_s / HOUR_S
            for building, kwh in zip(BUILDINGS, counters.tolist(), strict=True):
                self._client.publish(
                    f"campus/{building.id}/energy",
                    json.dumps({"time": self._time.iso_at(self._next_s), "kwh": round(kwh, 3)}),
                )
            if not into_s:
                times_s = list(range(self._next_s, self._next_s + 2 * DAY_S, HOUR_S))
                degrees = self._campus.temperature[index : index + len(times_s)].round(1).tolist()
                self._client.publish("campus/weather", json.dumps({"time": times_s, "celsius": degrees}))
            self._next_s += _READING_EVERY_S


class _Display:
    """Shows only what arrives over MQTT, beside what the simulation then did."""

    def __init__(self, console: Console, campus: Campus, site_time: SiteTime) -> None:
        self._console, self._campus, self._time = console, campus, site_time
        self._forecasts: dict[str, dict[str, Any]] = {}
        self._cells: dict[str, str] = {}
        self._lines = 0
        self.has_begun = False

    def show(self, topic: str, payload: dict[str, Any]) -> None:
        meter = payload["meter"]
        if topic.endswith("/event"):
            style = "yellow" if payload["state"] == "raised" else "green"
            self._console.print(Text(f"{payload['kind']} {payload['state']} for {meter}: {payload['message']}", style))
        elif meter in _SHOWN:
            earlier, self._forecasts[meter] = self._forecasts.get(meter), payload
            if not earlier:
                self._console.print(
                    f"First forecast for {meter:<10} {_outline(payload['kwh'])} {sum(payload['kwh']):,.0f} kWh in "
                    f"{LEADS} hours"
                )
                self.has_begun = True
            elif earlier["origin"] != payload["origin"]:
                self._compare(meter, earlier)

    def _compare(self, meter: str, forecast: dict[str, Any]) -> None:
        hour = self._time.hour_of(datetime.fromisoformat(forecast["origin"]).timestamp())
        actual = self._campus.kwh[[building.id for building in BUILDINGS].index(meter), hour - self._campus.first_hour]
        colour = "green" if forecast["p10"][0] <= actual <= forecast["p90"][0] else "yellow"
        self._cells[meter] = f"{forecast['kwh'][0]:>11.1f} [{colour}]{actual:>7.1f}[/]"
        if len(self._cells) == len(_SHOWN):
            if self._lines % 24 == 0:
                self._console.print("\n[bold]kWh".ljust(23) + "".join(f"{name:>19}" for name in _SHOWN))
                self._console.print("[dim]hour".ljust(21) + "   forecast    then" * len(_SHOWN))
            self._console.print(f"{self._time.in_words(hour):<16}" + "".join(self._cells[name] for name in _SHOWN))
            self._cells, self._lines = {}, self._lines + 1


def _outline(values: list[float]) -> str:
    return "".join("▁▂▃▄▅▆▇█"[int(7.99 * value / max(values))] for value in values)
