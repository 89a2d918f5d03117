"""The simulated building management system."""

import json
import queue
import threading
from typing import Any

import numpy as np
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from metercast.agent.demo.estate import Estate
from metercast.forecasters.series.site_time import DAY_S, HOUR_S, SiteTime

_QUARTER_S = 900
_OFTEN_S = 300


class Bems:
    """Plays the BEMS: it publishes counters and a weather forecast, and subscribes to the agent."""

    def __init__(self, estate: Estate, site_time: SiteTime, port: int, start: int, read_often: list[str]) -> None:
        """The meters in `read_often` report every five minutes, and the others every quarter hour."""
        self._estate, self._time, self._port, self._read_often = estate, site_time, port, read_often
        self._next_s = site_time.start_s(start)
        self._counters = [np.append(0, meter.quarters.cumsum()) for meter in estate.meters]
        self.received: queue.SimpleQueue[tuple[str, dict[str, Any]]] = queue.SimpleQueue()
        self._client = Client(CallbackAPIVersion.VERSION2)
        self._client.on_message = lambda client, _, message: self.received.put(
            (message.topic, json.loads(message.payload))
        )
        self._agent_is_online = threading.Event()
        self._client.message_callback_add("metercast/status", lambda *_: self._agent_is_online.set())

    def __enter__(self) -> Bems:
        self._client.connect("127.0.0.1", self._port)
        self._client.subscribe([(f"metercast/{topic}", 0) for topic in ("+/forecast", "+/daily", "+/event", "status")])
        self._client.loop_start()
        return self

    def __exit__(self, *error: object) -> None:
        self._client.disconnect()
        self._client.loop_stop()

    def publish_until(self, now_s: float) -> None:
        while self._next_s <= now_s and self._agent_is_online.is_set():
            elapsed_s = self._next_s - self._time.start_s(self._estate.first_hour)
            quarter, into_s = divmod(elapsed_s, _QUARTER_S)
            for meter, counters in zip(self._estate.meters, self._counters, strict=True):
                if not into_s or meter.id in self._read_often:
                    total = float(np.interp(into_s, [0, _QUARTER_S], counters[quarter : quarter + 2]))
                    reading = {"time": self._time.iso_at(self._next_s), "total": round(total, 3)}
                    self._client.publish(f"campus/{meter.id}/{meter.kind}", json.dumps(reading))
            if not elapsed_s % HOUR_S:
                times_s = list(range(self._next_s, self._next_s + 2 * DAY_S, HOUR_S))
                hours = slice(elapsed_s // HOUR_S, elapsed_s // HOUR_S + len(times_s))
                degrees, sun = (
                    one[hours].round(1).tolist() for one in (self._estate.temperature, self._estate.irradiance)
                )
                self._client.publish("campus/weather", json.dumps({"time": times_s, "celsius": degrees, "ghi": sun}))
            self._next_s += _OFTEN_S
