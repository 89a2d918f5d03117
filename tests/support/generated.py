"""Generated payloads and configs. The tests run a few, and benchmarks/faults.py runs many."""

import contextlib
import copy
import json
import logging
import tempfile
import tomllib
from collections import Counter
from pathlib import Path

import httpx
import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from metercast.agent.broker.topics import retained_messages
from metercast.agent.config import schema
from metercast.agent.config.load import parse_config
from metercast.agent.discovery.survey import Survey
from metercast.agent.errors import UserError
from metercast.agent.faults import Faults
from metercast.agent.readings.recorder import Recorder
from metercast.agent.readings.router import Message, Router
from metercast.agent.readings.sparkplug import payload_class
from metercast.agent.site.cycle import SiteCycle
from metercast.agent.training.schedule import TrainingSchedule
from metercast.agent.web.server import WebServer
from metercast.agent.web.status import Status
from tests.support.project import MONDAY_S, Project, SetClock

CONFIG = """
[weather]
topic = "weather"
unit = "F"
irradiance = "v"
value = "v"
time = "t"
[[meters]]
id = "counter"
topic = "counter"
reading = "counter"
unit = "MWh"
value = "v"
time = "t"
rollover = 65536
resets = "daily"
[[meters]]
id = "roof"
topic = "power"
kind = "solar"
reading = "power"
unit = "kW"
[[meters]]
id = "taps"
topic = "counter"
kind = "water"
reading = "counter"
unit = "m3"
value = "v"
time = "t"
[[meters]]
id = "power"
topic = "power"
reading = "power"
unit = "W"
[[meters]]
id = "interval"
topic = "interval"
reading = "interval"
interval = "1h"
unit = "kW"
value = "sum([to_number(v), `0`])"
time = "t"
when = "length(keys(@)) > `0`"
[[meters]]
id = "text"
topic = "text"
reading = "counter"
unit = "Wh"
pattern = '(\\S+)'
decimal = ","
net = true
[[meters]]
id = "spark"
topic = "spBv1.0/g/NDATA/n"
metric = "kW"
reading = "power"
unit = "kW"
[meter.power]
limit_kw = 5
step = "15m"
[[derived]]
id = "sum"
add = ["power", "interval"]
[calendars.c]
closures = ["2026-01-01"]
[[exclude]]
start = "2026-01-01"
end = "2026-01-02"
"""
TOPICS = [
    "counter",
    "power",
    "interval",
    "text",
    "weather",
    "metercast/command",
    "spBv1.0/g/NDATA/n",
    "spBv1.0/g/NBIRTH/n",
    "spBv1.0/g/NDEATH/n",
    "homeassistant/sensor/x/config",
]

numbers = st.one_of(st.floats(0, 1e4), st.floats(), st.integers())
scalars = st.one_of(st.none(), st.booleans(), numbers, st.text(max_size=12), numbers.map(str))
documents = st.recursive(
    scalars,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["v", "t", "id", "exclude", "end", "accept"]), inner, max_size=3)
    ),
    max_leaves=4,
)
stamps = st.one_of(st.integers(-48, 48).map(lambda hours: MONDAY_S + 1800 * hours), scalars, st.datetimes().map(str))
metrics = st.builds(
    lambda name, hours, value, seq: payload_class()(
        seq=seq,
        metrics=[{"name": name, "alias": 1, "timestamp": 1000 * (MONDAY_S + 1800 * hours), "double_value": value}],
    ).SerializeToString(),
    st.sampled_from(["kW", ""]),
    st.integers(0, 48),
    st.floats(),
    st.integers(0, 2),
)
payloads = st.one_of(
    st.fixed_dictionaries({"v": numbers | documents, "t": stamps}).map(json.dumps).map(str.encode),
    documents.map(json.dumps).map(str.encode),
    st.binary(max_size=30),
    metrics,
)
names = st.sampled_from(["counter", "roof", "taps", "power", "sum", "*"]) | scalars
bounds = st.integers(-48, 48).map(lambda hours: f"{np.datetime64(MONDAY_S + 1800 * hours, 's')}Z") | stamps
writes = st.one_of(
    st.tuples(st.just("POST"), st.just("accept"), st.fixed_dictionaries({"meter": names})),
    st.tuples(
        st.sampled_from(["POST", "POST", "DELETE"]),
        st.just("exclusions"),
        st.fixed_dictionaries({"meter": names, "start": bounds, "end": bounds}) | documents,
    ),
)
edits = st.sampled_from(
    [
        ("limit_kw = 5", "limit_kw = 9"),
        ('unit = "W"', 'unit = "kW"'),
        ('kind = "solar"', 'kind = "gas"'),
        ('add = ["power", "interval"]', 'add = ["power"]\nsubtract = ["roof"]'),
        ('end = "2026-01-02"', 'end = "2026-12-31"'),
        ("[meter.power]", "[meter.roof]\nignore = true\n[meter.power]"),
        ("[calendars.c]", '[forecast]\nhorizon = "48h"\n[calendars.c]'),
    ]
)


def seeded(examples):
    return settings(
        max_examples=examples, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
    )


def try_payloads(examples):
    """Each example is a day of messages, each sent to every rule, and a cycle; then HTTP writes, a reload and a cycle.

    Returns how many there were of each.
    """
    tried, status = Counter(), Status(SetClock(MONDAY_S), Faults())
    with tempfile.TemporaryDirectory() as folder:
        web = WebServer(Project(Path(folder)).config, status)
    url, headers = f"http://127.0.0.1:{status.http_port}/api/v1/", {"Content-Type": "application/json"}
    client = httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=60)

    def check(config, snapshot):
        assert np.isfinite(snapshot.quantiles[list(snapshot.degraded)]).all()
        assert not any(b"null" in payload or b"nan" in payload for _, payload in retained_messages(config, snapshot))

    @seeded(examples)
    @given(st.lists(payloads, min_size=25, max_size=50), st.lists(writes, min_size=1, max_size=3), edits)
    def attempt(day, requests, edit):
        with tempfile.TemporaryDirectory() as folder:
            project = Project(Path(folder)).configure(CONFIG, mqtt="plain_topics = true")
            config, faults = project.config, Faults()
            messages = [
                Message(topic, payload, MONDAY_S + 1800 * n) for n, payload in enumerate(day) for topic in TOPICS
            ]
            router, survey = Router(config), Survey("metercast", config.site.timezone)
            with project.store() as store:
                store.sql.execute("PRAGMA synchronous = OFF")
                Recorder(store, config).commit([router.route(message) for message in messages])
                cycle, now_s = SiteCycle(config, "default", faults), messages[-1].arrival_s + 120
                snapshot, _ = cycle.run(store, now_s)
                check(config, snapshot)

                status.snapshots, status.clock.now_s = {"default": snapshot}, now_s
                web.reconfigure(config)
                for method, path, body in requests:
                    answer = client.request(method, path, content=json.dumps(body))
                    assert answer.status_code in (200, 400, 404), answer.text
                    tried["HTTP writes taken" if answer.is_success else "HTTP writes refused"] += 1
                edited = project.configure(CONFIG.replace(*edit), mqtt="plain_topics = true").config
                reloaded = SiteCycle(edited, "default", faults)
                reloaded.carry_on_from(cycle)
                check(edited, reloaded.run(store, now_s, only_changed=True)[0])
            assert not faults.counts["store"]
            for message in messages:
                survey.see(message)
            parse_config({"site": {"timezone": "UTC"}} | tomllib.loads(survey.rules() + survey.weather()), project.path)
        tried.update(payloads=len(day), reloads=1)

    with quiet(), web, client:
        attempt()
    return tried


def try_configs(examples):
    """Each example is a good config with a few keys set to anything."""
    good = tomllib.loads('[site]\ntimezone = "UTC"\n[mqtt]\n[http]\n[store]\n[training]\n' + CONFIG)
    tables = {
        (): schema.Config,
        ("site",): schema.Site,
        ("mqtt",): schema.Mqtt,
        ("http",): schema.Http,
        ("store",): schema.StoreSettings,
        ("training",): schema.Training,
        ("weather",): schema.Weather,
        ("meters", 0): schema.Rule,
        ("meters", 4): schema.Rule,
        ("meter", "power"): schema.Meter,
        ("derived", 0): schema.Derived,
        ("exclude", 0): schema.Exclusion,
    }
    keys = st.sampled_from([(path, key) for path, model in tables.items() for key in [*model.model_fields, "typo"]])
    words = st.sampled_from(
        [
            "15m",
            "kW",
            "a/+/#",
            "{2}",
            "0 3 * * 9",
            "* * * * */0",
            "[::1]:80",
            "a[",
            "(",
            "../x",
            "~nobody/x",
            "\0",
            "a[::0]",
            "²",
        ]
    )
    tried = []

    @seeded(examples)
    @given(st.lists(st.tuples(keys, documents | words | st.dates()), min_size=1, max_size=2))
    def attempt(changes):
        document = copy.deepcopy(good)
        for (path, key), value in sorted(changes, key=lambda change: -len(change[0][0])):
            table = document
            for step in path:
                table = table[step]
            table[key] = value
        with contextlib.suppress(UserError):
            config = parse_config(document, Path("config.toml"))
            TrainingSchedule(config.training.schedule, config.site.timezone)
            router = Router(config)
            for topic in TOPICS:
                router.route(Message(topic, b'{"v": 1, "a": [1], "t": %d}' % MONDAY_S, MONDAY_S))
        tried.append(1)

    with quiet():
        attempt()
    return len(tried)


@contextlib.contextmanager
def quiet():
    logging.disable(logging.ERROR)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
