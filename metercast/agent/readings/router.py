"""Match each message to its rules, and say what it holds. Nothing is stored here."""

import logging
import math
import threading
import time
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from paho.mqtt.matcher import MQTTMatcher

from metercast.agent import limits
from metercast.agent.config.rules import PLACEHOLDER, Rule
from metercast.agent.config.schema import Config
from metercast.agent.config.source import Source
from metercast.agent.readings import sparkplug
from metercast.agent.readings.activity import RuleActivity
from metercast.agent.readings.commands import Acceptance, parse_command
from metercast.agent.readings.decode import Decoder, Rejected, Unavailable, checked_stamp_s, needs_zone, parse_stamp_s
from metercast.agent.readings.notes import WRONG_CLOCKS, Note, Notes
from metercast.agent.readings.sparkplug_nodes import News, Nodes
from metercast.agent.readings.stamp_offsets import StampOffsets
from metercast.agent.readings.weather_topics import WeatherRoute, weather_routes
from metercast.agent.store.events import ExcludedPeriod
from metercast.agent.store.weather import WeatherHour
from metercast.forecasters.series.site_time import DAY_S

log = logging.getLogger(__name__)

_TOPICS_REMEMBERED = 200_000
_LOG_EVERY_S = 600
_PAYLOAD_BYTES_KEPT = 1 << 16
_OWN_TOPIC_ENDINGS = {"forecast", "event", "warnings", "daily", "demand", "peak_time", "valid_until"} | {
    f"{figure}_{unit}" for figure in ("next_hour", "peak", "total") for unit in ("kwh", "m3")
}
ROUTINE_REASONS = {"when_false", "no_value", "retained"}
REBIRTH_REMEDY = "restart the node, or set sparkplug_rebirth = true under [mqtt] to ask for its births"


class Message(NamedTuple):
    topic: str
    payload: bytes
    arrival_s: float
    retained: bool = False
    untimely: str | None = None  # why the arrival time says nothing about when it was sent
    clock_jumps_s: float = 0.0  # since the start; either the old time or the new may be the true one


@dataclass(eq=False, slots=True)
class Channel:
    """One rule feeding one meter from one topic."""

    meter: str
    rule: Rule
    number: int  # of the rule, from 1
    origin: tuple[str, ...]  # what the wildcards matched
    source: Source
    decoder: Decoder


class _NodeRoute(NamedTuple):
    number: int  # of a rule that reads from the Sparkplug node


_Target = Channel | WeatherRoute | _NodeRoute
Sample = tuple[Channel, float, float]  # with Unix seconds and the raw value
Finding = WeatherHour | ExcludedPeriod | Acceptance | Note


@dataclass(slots=True)
class Contents:
    samples: list[Sample] = field(default_factory=list)
    # Stored like samples, but they make no meter: NaN where a power ends, and repeats of a value that still holds.
    implied: list[Sample] = field(default_factory=list)
    others: list[Finding] = field(default_factory=list)
    rejections: list[tuple[int, str]] = field(default_factory=list)  # the rule's number, or 0, and the reason
    wants_birth: bool = False  # of the Sparkplug node that sent the message


class Router:
    def __init__(self, config: Config, notes: Notes | None = None) -> None:
        self._config = config
        self._nodes, self._nodes_lock = Nodes(notes or {}), threading.Lock()
        self.stamp_offsets = StampOffsets(set((notes or {}).get(WRONG_CLOCKS, ())))
        self.command_topic = f"{config.mqtt.prefix}/command"
        targets: list[tuple[str, int | WeatherRoute | _NodeRoute]] = []
        for number, rule in enumerate(config.meters, 1):
            if rule.metric:
                # A node numbers all its messages in one sequence, whichever of its devices they are about.
                targets.append((sparkplug.node_topic(rule.topic, "+") + "/#", _NodeRoute(number)))
            else:
                targets.append((rule.topic, number))
        targets += [(route.topic, route) for route in weather_routes(config)]
        self.filters = list(dict.fromkeys(topic_filter for topic_filter, _ in targets))
        self._matcher = _matcher(targets)
        self._metric_matcher = _matcher(
            [(sparkplug.data_topic(rule.topic), number) for number, rule in enumerate(config.meters, 1) if rule.metric]
        )
        self._metric_channels: dict[str, dict[str, list[Channel]]] = {}
        self._decoders = [Decoder(rule, config.all_sites[rule.site].timezone) for rule in config.meters]
        self._derived = {derived.id for derived in config.derived}
        self._targets_of_topic: dict[str, list[_Target]] = {}
        self._feeders: dict[str, tuple[Channel, float]] = {}
        self._meters_of_rule: Counter[int] = Counter()
        self._logged: dict[tuple[int, str], float] = {}
        # By the rule's number; 0 is for the weather and commands.
        self.activity = [RuleActivity() for _ in range(len(config.meters) + 1)]
        self.last_reading_s: dict[str, float] = {}  # by meter

    def route(self, message: Message) -> Contents:
        contents = Contents()
        targets = self._targets_of_topic.get(message.topic)
        if targets is None:
            targets = self._find_targets(message.topic)
        if message.topic == self.command_topic and not message.retained:
            try:
                contents.others += parse_command(message.payload, message.arrival_s, self._config.site.timezone)
            except Rejected as rejection:
                self._reject(contents, message, 0, *rejection.args)
        for target in targets:
            if not isinstance(target, _NodeRoute):
                self._hear(getattr(target, "number", 0), message)
            try:
                if len(message.payload) > limits.PAYLOAD_BYTES:
                    raise Rejected("too_large")
                if isinstance(target, Channel):
                    self._take_payload(target, message, contents)
                elif isinstance(target, _NodeRoute):
                    self._take_sparkplug(target.number, message, contents)
                else:
                    contents.others += target.read(
                        message.payload, message.arrival_s, message.retained or bool(message.untimely)
                    )
            except Rejected as rejection:
                self._reject(contents, message, getattr(target, "number", 0), *rejection.args)
                if isinstance(rejection, Unavailable) and isinstance(target, Channel):
                    self._take_unavailable(target, None, message, contents)
        return contents

    def tick(self, now_s: float) -> Contents:
        """Sparkplug values hold while their nodes live. Call this every minute or so, while messages arrive live."""
        contents = Contents()
        with self._nodes_lock:
            self._take_news(self._nodes.tick(now_s), contents)
        return contents

    def connection_lost(self) -> None:
        with self._nodes_lock:
            self._nodes.connection_lost()

    def notes_at_stop(self) -> Contents:
        """With these, the next start can tell whether it has missed a Sparkplug message."""
        with self._nodes_lock:
            return Contents(others=list(self._nodes.notes()))

    def reconfigured(self, config: Config) -> Router:
        """A router for new rules, which keeps what this one has learnt about the devices."""
        router = Router(config)
        router._nodes, router._nodes_lock, router.stamp_offsets = self._nodes, self._nodes_lock, self.stamp_offsets
        router.last_reading_s = self.last_reading_s
        return router

    def _take_payload(self, channel: Channel, message: Message, contents: Contents) -> None:
        if not channel.source.stamped and (message.retained or message.untimely):
            raise Rejected("retained" if message.retained else message.untimely)
        decoder = channel.decoder
        newest: tuple[float, Any] | None = None
        for stamp, value in decoder.raw_samples(message.payload):
            try:
                number, time_s = decoder.number(value), message.arrival_s
                if channel.source.stamped:
                    time_s = parse_stamp_s(stamp, decoder.zone, message.arrival_s)
                    newest = newest if newest and newest[0] > time_s else (time_s, stamp)
                    _check_stamp(time_s, message)
                self._take(channel, time_s, number, message, contents)
            except Rejected as rejection:
                self._reject(contents, message, channel.number, *rejection.args)
                if isinstance(rejection, Unavailable):
                    self._take_unavailable(channel, stamp, message, contents)
        if newest:
            self._compare_with_arrival(channel, *newest, message, contents)

    def _take_unavailable(self, channel: Channel, stamp: Any, message: Message, contents: Contents) -> None:
        if stamp not in (None, "null"):
            with suppress(Rejected):
                self._end_power(channel, channel.decoder.time_s(stamp, message.arrival_s), contents)
        elif not (message.retained or message.untimely):
            self._end_power(channel, message.arrival_s, contents)

    def _end_power(self, channel: Channel, time_s: float, contents: Contents) -> None:
        if channel.source.reading == "power" and self._feeds(channel):
            contents.implied.append((channel, time_s, math.nan))

    def _compare_with_arrival(
        self, channel: Channel, time_s: float, stamp: Any, message: Message, contents: Contents
    ) -> None:
        source = channel.source
        late_s = message.arrival_s - time_s - (source.interval_s or 0) * (source.stamp == "start")
        if message.retained or message.untimely or not self.stamp_offsets.is_of_interest(channel.meter, late_s):
            return
        zone = channel.decoder.zone if needs_zone(stamp) else None
        if source.interval_s and not zone:
            late_s = min(late_s, 0)  # a supplier's feed often comes hours late, with stamps that are right
        if note := self.stamp_offsets.see(channel.meter, time_s, late_s, zone):
            contents.others.append(note)
            if note.value:
                log.warning("Meter %r: %s", channel.meter, note.value.message)

    def _take_sparkplug(self, number: int, message: Message, contents: Contents) -> None:
        with self._nodes_lock:
            news = self._nodes.read(message.topic, message.payload, message.arrival_s, message.retained, self._wanted)
            self._take_news(news, contents)
            channels = self._channels_of(sparkplug.data_topic(message.topic))
        rules = {channel.number for named in channels.values() for channel in named} or {number}
        for rule in rules:
            self._hear(rule, message)
        for reason in news.rejections:
            contents.wants_birth = True
            for rule in rules:
                self._reject(contents, message, rule, reason, REBIRTH_REMEDY)
        for metric in news.metrics:
            for channel in channels[metric.name]:
                try:
                    self._take_metric(channel, metric, message, contents)
                except Rejected as rejection:
                    self._reject(contents, message, channel.number, *rejection.args)

    def _take_metric(self, channel: Channel, metric: sparkplug.Metric, message: Message, contents: Contents) -> None:
        if metric.time_ms is None:
            raise Rejected("bad_stamp")
        time_s = metric.time_ms / 1000
        if not metric.is_historical and "BIRTH" not in message.topic:
            self._compare_with_arrival(channel, time_s, metric.time_ms, message, contents)
        _check_stamp(time_s, message)
        if metric.is_historical and (metric.is_bad or metric.value is None):
            self._end_power(channel, time_s, contents)
        if metric.is_bad:
            raise Rejected("bad_quality")
        self._take(channel, time_s, channel.decoder.number(metric.value), message, contents)

    def _take_news(self, news: News, contents: Contents) -> None:
        contents.others += news.notes
        for hold in news.holds:
            for channel in self._channels_of(hold.topic).get(hold.name, ()):
                if self._feeds(channel) and not _is_too_high(channel.source, hold.value):
                    contents.implied += [(channel, time_s, hold.value) for time_s in hold.repeats_s(channel.source)]
        for topic, name, time_s in news.ends:
            for channel in self._channels_of(topic).get(name, ()):
                self._end_power(channel, time_s, contents)

    def _channels_of(self, data_topic: str) -> dict[str, list[Channel]]:
        """By the name of their Sparkplug metric."""
        if (channels := self._metric_channels.get(data_topic)) is None:
            if len(self._metric_channels) >= _TOPICS_REMEMBERED:
                self._metric_channels.clear()
            channels = self._metric_channels[data_topic] = {}
            for number in _matches(self._metric_matcher, data_topic):
                if channel := self._channel(number, data_topic):
                    channels.setdefault(channel.rule.metric or "", []).append(channel)
        return channels

    def _wanted(self, data_topic: str) -> dict[str, bool]:
        return {
            name: first.rule.reading == "counter" and not (first.rule.net or first.rule.resets or first.rule.rollover)
            for name, (first, *_) in self._channels_of(data_topic).items()
        }

    def _feeds(self, channel: Channel) -> bool:
        """Whether this is the meter's own channel, as far as is known."""
        feeder = self._feeders.get(channel.meter)
        return not feeder or (feeder[0].number, feeder[0].origin) == (channel.number, channel.origin)

    def _take(self, channel: Channel, time_s: float, value: float, message: Message, contents: Contents) -> None:
        if _is_too_high(channel.source, value):
            raise Rejected("over_max_kw")
        feeder = self._feeders.get(channel.meter)
        if feeder is None or feeder[0] is not channel:
            self._claim(channel, feeder, message.arrival_s)
        self._feeders[channel.meter] = channel, message.arrival_s
        contents.samples.append((channel, time_s, value))
        activity = self.activity[channel.number]
        activity.readings += 1
        activity.latest_reading = channel.meter, time_s, value
        self.last_reading_s[channel.meter] = time_s

    def _claim(self, channel: Channel, feeder: tuple[Channel, float] | None, now_s: float) -> None:
        """Two devices under one id would mix into nonsense. A replacement takes over once the old one is silent."""
        if fault := limits.meter_id_fault(channel.meter):
            raise Rejected("bad_meter_id", f"the id {fault}")
        if channel.meter in self._derived:
            raise Rejected("id_conflict", f"{channel.meter!r} is a derived meter")
        if feeder is None:
            if self._meters_of_rule[channel.number] >= limits.METERS_PER_RULE:
                raise Rejected("too_many_meters", f"one rule may make {limits.METERS_PER_RULE} meters")
            self._meters_of_rule[channel.number] += 1
            return
        other, heard_s = feeder
        same_rule = other.number == channel.number
        if same_rule and (other.origin == channel.origin or channel.rule.when):
            return
        if now_s - heard_s < (other.source.max_gap_s if same_rule else DAY_S):
            raise Rejected(
                "id_conflict", f"rule {other.number} already feeds {channel.meter!r} from another topic or field"
            )

    def _find_targets(self, topic: str) -> list[_Target]:
        matched = [] if self._is_own(topic) else _matches(self._matcher, topic)
        nodes = [target for target in matched if isinstance(target, _NodeRoute)]
        targets = nodes[:1] + [
            self._channel(target, topic) if isinstance(target, int) else target
            for target in matched
            if not isinstance(target, _NodeRoute)
        ]
        if len(self._targets_of_topic) >= _TOPICS_REMEMBERED:
            self._targets_of_topic.clear()
        self._targets_of_topic[topic] = [target for target in targets if target]
        return self._targets_of_topic[topic]

    def _is_own(self, topic: str) -> bool:
        prefix = self._config.mqtt.prefix + "/"
        if topic.startswith("homeassistant/sensor/metercast_"):
            return True
        rest = topic.removeprefix(prefix).split("/")
        return topic.startswith(prefix) and (
            rest[0] in ("status", "command", "marker") or rest[-1] in _OWN_TOPIC_ENDINGS
        )

    def _channel(self, number: int, topic: str) -> Channel | None:
        rule, levels = self._config.meters[number - 1], topic.split("/")
        wildcards = [(place, level) for place, level in enumerate(rule.topic.split("/")) if level in ("+", "#")]
        matched = ["/".join(levels[place : place + 1 if level == "+" else None]) for place, level in wildcards]
        meter = PLACEHOLDER.sub(lambda match: matched[int(match[1]) - 1], rule.id).strip()
        settings = self._config.settings_of(meter)
        origin = (topic,) if rule.metric else tuple(matched)
        return (
            Channel(meter, rule, number, origin, rule.source(settings.scale), self._decoders[number - 1])
            if self._config.takes_in(meter)
            else None
        )

    def _hear(self, number: int, message: Message) -> None:
        activity = self.activity[number]
        activity.messages += 1
        activity.latest = message.arrival_s, message.topic, message.payload[:_PAYLOAD_BYTES_KEPT]

    def _reject(self, contents: Contents, message: Message, number: int, reason: str, detail: str = "") -> None:
        contents.rejections.append((number, reason))
        self.activity[number].refuse(reason, message.arrival_s, message.topic, detail)
        now_s = time.monotonic()
        last_s = self._logged.get((number, reason))
        if last_s is None or (reason not in ROUTINE_REASONS and now_s - last_s > _LOG_EVERY_S):
            self._logged[number, reason] = now_s
            # The payload stays out of the log: a rule with a wide wildcard may match anything.
            level = logging.INFO if reason in ROUTINE_REASONS else logging.WARNING
            log.log(
                level,
                "No reading from %.200r (%s)%s. Others like it are counted.",
                message.topic,
                reason,
                detail and f": {detail}",
            )


def _matcher(targets: list[tuple[str, Any]]) -> MQTTMatcher:
    by_filter = defaultdict(list)
    for topic_filter, target in targets:
        by_filter[topic_filter].append(target)
    matcher = MQTTMatcher()
    for topic_filter, found in by_filter.items():
        matcher[topic_filter] = found
    return matcher


def _matches(matcher: MQTTMatcher, topic: str) -> list[Any]:
    return [target for targets in matcher.iter_match(topic) for target in targets]


def _is_too_high(source: Source, value: float) -> bool:
    return source.is_power and abs(value * source.factor) > (source.max_kw or limits.LARGEST_KW)


def _check_stamp(time_s: float, message: Message) -> None:
    try:
        checked_stamp_s(time_s, message.arrival_s)
    except Rejected:
        if not message.clock_jumps_s:
            raise
        checked_stamp_s(time_s, message.arrival_s - message.clock_jumps_s)
