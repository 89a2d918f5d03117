"""Every key of config.toml. docs/configuration.md explains them."""

import re
from collections.abc import Sequence
from datetime import date, datetime
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, SecretStr, field_validator, model_validator

from metercast.agent.config import fields
from metercast.agent.config.fields import AsList, AsText, LowerCase, UpperCase
from metercast.agent.readings.source import Reading, Source, describe_source
from metercast.agent.sitetime import SiteTime
from metercast.agent.units import suggestion

DEFAULT_SITE = "default"
PLACEHOLDER = re.compile(r"\{(\d+)\}")
Kind = Annotated[Literal["electricity", "gas", "heat", "cooling"], LowerCase]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, str_strip_whitespace=True, coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                if key == "shard":
                    raise ValueError("shard goes at the top of the file, before any [heading]")
                known = list(cls.model_fields)
                raise ValueError(
                    f"unknown key {key!r}.{suggestion(key, known) or ' The keys here are ' + ', '.join(known)}"
                )
        return values


class PayloadFields(Section):
    """Where a number and its stamp are in a message."""

    value: fields.Expression | None = None
    time: fields.Expression | None = None
    when: fields.Expression | None = None
    pattern: fields.NumberPattern | None = None
    decimal: Literal[".", ","] = "."
    timezone: fields.Zone | None = None


class Rule(PayloadFields):
    id: fields.MeterId
    topic: fields.TopicFilter
    reading: Annotated[Reading, LowerCase]
    unit: fields.UnitName
    scale: fields.Scale = 1.0
    heat_content: fields.Positive | None = None
    kind: Kind = "electricity"
    site: str = DEFAULT_SITE
    metric: str | None = None
    interval: fields.Seconds | None = None
    stamp: Annotated[Literal["start", "end"], LowerCase] = "end"
    max_gap: fields.Seconds | None = None
    max_kw: fields.Positive | None = None
    rollover: fields.Positive | None = None
    net: bool = False
    resets: Annotated[Literal["daily"], LowerCase] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        wildcards = sum(level in "+#" for level in self.topic.split("/") if level)
        for number in PLACEHOLDER.findall(self.id):
            if not 1 <= int(number) <= wildcards:
                raise ValueError(f"id uses {{{number}}}, but the topic has {wildcards} wildcards, counted from 1")
        if (self.reading == "interval") != (self.interval is not None):
            raise ValueError('interval, such as "15m", goes with reading = "interval", and only with it')
        if self.reading != "counter" and (self.rollover or self.resets):
            raise ValueError('rollover and resets are only for reading = "counter"')
        if self.metric and not re.fullmatch(r"spBv1\.0/[^/#]+/[^/#]+/[^/#]+(/[^/#]+)?", self.topic):
            raise ValueError('metric is for Sparkplug B, whose topics are like "spBv1.0/GROUP/DDATA/NODE/DEVICE"')
        if self.metric and (self.value or self.time or self.when or self.pattern):
            raise ValueError("a Sparkplug metric brings its own value and stamp; remove value, time, when and pattern")
        self.source(None)
        return self

    def source(self, scale: float | None) -> Source:
        """How to read this rule's values, with a meter's own scale if it has one."""
        source = describe_source(
            self.reading, self.unit, self.scale if scale is None else scale, self.heat_content, self.max_gap
        )
        return source._replace(
            stamped=bool(self.time or self.metric),
            interval_s=self.interval,
            stamp=self.stamp,
            max_kw=self.max_kw,
            rollover=self.rollover,
            net=self.net,
            resets_daily=self.resets == "daily",
        )


class Meter(Section):
    name: str | None = None
    scale: fields.Scale | None = None
    limit_kw: fields.Positive | None = None
    daily_budget_kwh: fields.Positive | None = None
    calendar: str | None = None
    ignore: bool = False
    curve: bool = False

    @field_validator("scale")
    @classmethod
    def _not_zero(cls, scale: float | None) -> float | None:
        if scale == 0:
            raise ValueError("must not be zero; to leave a meter out, set ignore = true")
        return scale


class Derived(Section):
    id: fields.MeterId
    add: Annotated[list[str], AsList, Field(min_length=1)]
    subtract: Annotated[list[str], AsList] = []
    kind: Kind | None = None
    site: str | None = None


class WeatherTopic(PayloadFields):
    topic: fields.TopicFilter | None = None
    unit: Annotated[Literal["C", "F", "K"], UpperCase] | None = None
    humidity: fields.Expression | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.topic and not self.unit:
            raise ValueError('a topic needs its unit: add unit = "C", "F" or "K"')
        return self


class OpenMeteo(Section):
    latitude: Annotated[float, Field(ge=-90, le=90)]
    longitude: Annotated[float, Field(ge=-180, le=180)]
    url: Annotated[str, Field(pattern=r"^https?://[^/\s]+")] | None = None
    key_file: fields.RelativePath | None = None


class Weather(WeatherTopic):
    forecast: WeatherTopic | None = None
    open_meteo: OpenMeteo | None = None


class Site(Section):
    timezone: fields.Zone
    country: Annotated[str, UpperCase] | None = None
    region: str | None = None
    calendar: str | None = None
    demand_interval: Annotated[Literal["15m", "30m"], LowerCase] = "15m"
    weather: Weather | None = None

    @property
    def time(self) -> SiteTime:
        return SiteTime(self.timezone)


Periods = Annotated[list[Annotated[str, AsText]], AsList]


class Calendar(Section):
    country: Annotated[str, UpperCase] | None = None
    region: str | None = None
    closures: Periods = []
    terms: Periods = []
    vacations: Periods = []


class Exclusion(Section):
    meters: Annotated[list[str], AsList] = ["*"]
    start: Annotated[str, AsText]
    end: Annotated[str, AsText]
    reason: str | None = None

    @field_validator("start", "end")
    @classmethod
    def _is_a_time(cls, text: str) -> str:
        try:
            datetime.fromisoformat(text)
        except ValueError:
            raise ValueError(f"{text!r} is not a date or a time like {date(2027, 3, 1)} or 2027-03-01T18:00") from None
        return text


class Mqtt(Section):
    host: Annotated[str, Field(min_length=1)] = "127.0.0.1"
    port: Annotated[int, Field(gt=0, lt=65536)] | None = None
    prefix: fields.TopicPrefix = "metercast"
    client_id: Annotated[str, Field(min_length=1)] | None = None
    protocol: Annotated[Literal["auto", "3.1.1", "5", "5.0"], AsText, LowerCase] = "auto"
    username: str | None = None
    password: SecretStr | None = None
    password_file: fields.RelativePath | None = None
    tls: bool = False
    ca_file: fields.RelativePath | None = None
    cert_file: fields.RelativePath | None = None
    key_file: fields.RelativePath | None = None
    sparkplug_rebirth: bool = False
    plain_topics: bool = False
    home_assistant: bool = False

    @property
    def uses_tls(self) -> bool:
        return self.tls or bool(self.ca_file or self.cert_file)

    @property
    def address(self) -> tuple[str, int]:
        return self.host, self.port or (8883 if self.uses_tls else 1883)

    @field_validator("host")
    @classmethod
    def _is_a_host(cls, host: str) -> str:
        if re.search(r"[/@\s]|^[^:]*:\d+$", host):
            raise ValueError("give only the name or address; port, tls and username have their own keys")
        return host


class Http(Section):
    listen: fields.Address = ("127.0.0.1", 9814)
    max_curves: Annotated[int, Field(ge=0)] = 200


class StoreSettings(Section):
    path: Annotated[fields.RelativePath, Field(validate_default=True)] = Path("state")
    keep_readings: fields.Seconds = 7 * 86400


class Training(Section):
    schedule: fields.Crontab = "0 3 * * sun"
    device: Annotated[Literal["auto", "cpu", "cuda"], LowerCase] = "auto"
    steps: Annotated[int, Field(ge=1, le=1_000_000)] = 250
    threads: Annotated[int, Field(ge=1, le=1024)] = 1


class Models(Section):
    ilstm: bool = False


class Config(Section):
    shard: fields.ShardName = fields.Shard(1, 1)
    site: Site
    sites: dict[str, Site] = {}
    mqtt: Mqtt = Field(default_factory=Mqtt)
    http: Http = Field(default_factory=Http)
    store: StoreSettings = Field(default={}, validate_default=True)
    training: Training = Field(default_factory=Training)
    models: Models = Field(default_factory=Models)
    weather: Weather | None = None
    meters: list[Rule] = []
    meter: dict[str, Meter] = {}
    derived: list[Derived] = []
    calendars: dict[str, Calendar] = {}
    exclude: list[Exclusion] = []
    _folder: Path = Path()

    def model_post_init(self, context: Any) -> None:
        self._folder = (context or {}).get("folder", Path())

    def resolve(self, path: str) -> Path:
        return self._folder / Path(path).expanduser()

    @property
    def all_sites(self) -> dict[str, Site]:
        return {DEFAULT_SITE: self.site, **self.sites}

    def weather_of(self, site: str) -> Weather | None:
        return self.all_sites[site].weather or (self.weather if site == DEFAULT_SITE else None)

    def settings_of(self, meter: str) -> Meter:
        return self.meter.get(meter) or _NO_EXCEPTIONS

    @cached_property
    def needed_derived(self) -> list[Derived]:
        """This shard's own derived meters, and those that they are made of."""
        needed: list[Derived] = []
        for derived in reversed(self.derived):
            if self.shard.owns(derived.id) or any(derived.id in later.add + later.subtract for later in needed):
                needed.insert(0, derived)
        return needed

    def takes_in(self, meter: str) -> bool:
        """A shard needs its own meters, and the parts of its derived ones."""
        return not self.settings_of(meter).ignore and (
            self.shard.owns(meter) or any(matches(meter, one.add + one.subtract) for one in self.needed_derived)
        )

    @property
    def shard_suffix(self) -> str:
        return str(self.shard.number) if self.shard.of > 1 else ""

    @property
    def status_topic(self) -> str:
        return f"{self.mqtt.prefix}/status/{self.shard_suffix}".rstrip("/")

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if DEFAULT_SITE in self.sites:
            raise ValueError(f"[sites.{DEFAULT_SITE}] is the name of [site]; choose another")
        owners: dict[str, str] = {}
        tables: dict[str, Sequence[Rule | Derived]] = {"meters": self.meters, "derived": self.derived}
        for table, entries in tables.items():
            for number, entry in enumerate(entries, 1):
                place = f"[[{table}]] number {number}"
                _must_be_among(entry.site, list(self.all_sites), place, "sites")
                # Ids from wildcards can be compared only as their messages arrive, unless the rules are alike.
                from_wildcard = isinstance(entry, Rule) and PLACEHOLDER.search(entry.id)
                feed = (
                    repr((entry.id, entry.topic, entry.when)) if isinstance(entry, Rule) and from_wildcard else entry.id
                )
                if owners.setdefault(feed, place) != place:
                    raise ValueError(f"{owners[feed]} and {place} both feed the id {entry.id!r}; give each its own")
        for name, site in self.all_sites.items():
            _must_be_among(site.calendar, list(self.calendars), f"the site {name!r}", "calendars")
        for name, meter in self.meter.items():
            _must_be_among(meter.calendar, list(self.calendars), f"[meter.{name}]", "calendars")
        return self


def _must_be_among(name: str | None, known: list[str], place: str, table: str) -> None:
    if name is not None and name not in known:
        raise ValueError(f"{place} names {name!r}, but there is no [{table}.{name}].{suggestion(name, known)}")


def matches(meter: str, patterns: list[str]) -> bool:
    """An id matches itself, whatever characters it has, and patterns with * and ?."""
    return any(meter == pattern or fnmatchcase(meter, pattern.replace("[", "[[]")) for pattern in patterns)


_NO_EXCEPTIONS = Meter.model_construct()
