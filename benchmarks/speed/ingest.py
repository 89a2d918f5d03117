"""Durable ingest beside a bare paho subscriber. Both work through the same backlog, so no publisher competes."""

import json
import signal
import subprocess
import time

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from benchmarks.speed.shared import scratch
from metercast.agent.demo.campus import Campus
from tests.support.project import COUNTER_RULE
from tests.support.servers import Mosquitto, require, wait_until

MESSAGES, TOPICS, BUSY_METERS = 150_000, 5, 5000


def send(broker, count, start_s):
    """Stamped JSON at QoS 1."""
    for meter in range(TOPICS):
        lines = "".join(f'{{"t": {start_s + n}, "kwh": {n}}}\n' for n in range(count // TOPICS))
        command = [require("mosquitto_pub"), "-p", str(broker.port), "-q", "1", "-t", f"campus/m{meter}/energy", "-l"]
        subprocess.run(command, input=lines, text=True, check=True)


def rate_of_backlog(project, broker, agent, start_s, count=MESSAGES):
    before = project.metrics()["metercast_messages_total"]
    agent.send_signal(signal.SIGSTOP)
    send(broker, count, start_s)
    agent.send_signal(signal.SIGCONT)
    began_s = time.monotonic()
    wait_until(lambda: time.sleep(0.05) or project.metrics()["metercast_messages_total"] >= before + count, 300)
    return count / (time.monotonic() - began_s)


def ingesting(rules):
    with scratch() as project, Mosquitto(project.folder) as broker:
        parsed, bare = [], Client(CallbackAPIVersion.VERSION2, "bare", clean_session=False)
        bare.on_message = lambda client, _, message: parsed.append(json.loads(message.payload))
        bare.connect("127.0.0.1", broker.port)
        bare.subscribe("campus/+/energy", 1)
        bare.loop(0.2)
        bare.disconnect()
        text = "".join(COUNTER_RULE.replace("{1}", f"m{n}").replace("+", f"m{n}") for n in range(rules))
        agent = project.configure(text if rules > 1 else COUNTER_RULE, broker=broker).spawn("run")
        wait_until(lambda: project.metrics().get("metercast_cycles_total"))
        rate = rate_of_backlog(project, broker, agent, int(time.time()) - MESSAGES)
        bare.reconnect()
        began_s = time.monotonic()
        while len(parsed) < MESSAGES:
            bare.loop()
        bare_rate = MESSAGES / (time.monotonic() - began_s)
        print(f"durable ingest with {rules:,} rules: {rate:,.0f} messages/s; a bare paho subscriber: {bare_rate:,.0f}")


def ingesting_while_busy():
    """A reload that changes the site's calendar has every meter read and forecast again."""
    with scratch() as project, Mosquitto(project.folder) as broker:
        project.configure(COUNTER_RULE, broker=broker)
        first = int(time.time() // 3600) - 1680
        kwh = Campus(project.config.site.time, first, 1680).kwh
        project.write_hours(first, {f"stored{meter}": kwh[meter % len(kwh)] for meter in range(BUSY_METERS)})
        agent = project.spawn("run")
        wait_until(lambda: time.sleep(0.5) or project.metrics().get("metercast_cycles_total", 0) > 1, 300)
        training = project.spawn("train")
        time.sleep(3)
        rate = rate_of_backlog(project, broker, agent, int(time.time()) - 2 * MESSAGES)
        assert training.poll() is None, "the training ended too soon"
        training.kill()
        print(f"during retraining: {rate:,.0f} messages/s")
        cycles = project.metrics()["metercast_cycles_total"]
        project.configure(COUNTER_RULE, site='country = "GB"', broker=broker)
        agent.send_signal(signal.SIGHUP)
        time.sleep(1.5)
        rate = rate_of_backlog(project, broker, agent, int(time.time()) - MESSAGES, MESSAGES // 2)
        assert project.metrics()["metercast_cycles_total"] == cycles, "the cycle ended too soon"
        print(f"while {BUSY_METERS:,} meters are forecast again: {rate:,.0f} messages/s")
