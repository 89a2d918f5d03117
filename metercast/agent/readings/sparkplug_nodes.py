"""Follow each Sparkplug node through its births, deaths and sequence numbers.

A node reports by exception: it sends a value only when it changes. So a value holds for as long as its device is
alive and no message has been missed. Each message of a node bears the next number in `seq`, which shows a miss.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import astuple, dataclass, field
from typing import Any, NamedTuple

from metercast.agent.config.source import Source
from metercast.agent.readings import sparkplug
from metercast.agent.readings.decode import LATEST_STAMP_S, as_number
from metercast.agent.readings.notes import SPARKPLUG_BIRTHS, SPARKPLUG_NODES, Note, Notes
from metercast.agent.readings.sparkplug import Definitions, Metric
from metercast.forecasters.series.site_time import DAY_S

_MESSAGE_TYPES = {4: ("NBIRTH", "NDATA", "NDEATH"), 5: ("DBIRTH", "DDATA", "DDEATH")}  # by the topic's levels
_SEQ_VALUES = 256
_MOST_OVERTAKEN = 16  # messages; a cluster of brokers may deliver a few out of order
_EXTEND_EVERY_S = 300
_IN_TRANSIT_S = 120  # a change this recent may still be on its way
_FITS_TO_TRUST_AGAIN = 3
_SAVE_EVERY_S = 300
_REPEAT_EVERY_S = 900
_LONGEST_HOLD_S = 7 * DAY_S  # that is filled in at once
_RISE_TAKES_S = 60  # so that a counter's step never follows a repeat so closely that it looks like a huge power

# From a data topic, the names of the metrics that rules read, and for each whether it only ever rises.
Wanted = Callable[[str], dict[str, bool]]


class Hold(NamedTuple):
    """A value that was read at `read_s` is now known to have held from `from_s` to `until_s` as well."""

    topic: str
    name: str
    value: float
    read_s: float
    from_s: float
    until_s: float

    def repeats_s(self, source: Source) -> list[int]:
        """The times at which to repeat the value, so that its hours are worked out like any other meter's."""
        from_s, until_s = self.from_s, self.until_s
        if source.reading == "interval":
            return []
        if source.reading == "counter":
            # A counter on a timer rises steadily between its readings. Only a long silence shows that it stood still.
            if until_s - self.read_s <= source.max_gap_s:
                return []
            from_s = self.read_s if from_s - self.read_s <= source.max_gap_s else from_s - _RISE_TAKES_S
            until_s -= _RISE_TAKES_S
        step_s = int(min(_REPEAT_EVERY_S, max(source.max_gap_s, 60)))
        first_s = math.ceil(max(from_s, until_s - _LONGEST_HOLD_S) / step_s) * step_s
        return [time_s for time_s in range(first_s, math.ceil(until_s), step_s) if time_s > self.read_s]


@dataclass(slots=True)
class News:
    """What a message, or the passing of time, tells."""

    metrics: list[Metric] = field(default_factory=list)
    holds: list[Hold] = field(default_factory=list)
    ends: list[tuple[str, str, float]] = field(default_factory=list)  # the topic, name and time of a value's end
    notes: list[Note] = field(default_factory=list)
    rejections: set[str] = field(default_factory=set)


@dataclass(slots=True)
class _Followed:
    """A metric that a rule reads."""

    value: float
    lowest: float
    highest: float
    read_s: float
    held_until_s: float | None = None
    fits_needed: int = 0  # before its alias is trusted again

    def may_be(self, value: float, others: list[float], only_rises: bool) -> bool:
        """Whether a value looks like this metric's, rather than that of one of the device's `others`."""
        if abs(value - self.value) <= 0.1 * abs(self.value):
            return True
        if any(abs(value - other) < 0.03 * abs(other) for other in others):
            return False
        if only_rises:
            return value > self.value
        size = max(abs(self.lowest), abs(self.highest))
        return not size or self.lowest - size <= value <= self.highest + size


@dataclass(slots=True)
class _Node:
    seq: int | None = None
    sent_ms: int = 0  # the stamp of the message that bore `seq`
    session: int | None = None  # bdSeq, by which a death names the birth that it ends
    devices: dict[str, dict[str, _Followed]] = field(default_factory=dict)  # by data topic, then by name
    is_watched: bool = False  # we have been connected since its last message, so we would have seen it die
    clock_s: float = 0.0  # by its last message
    heard_s: float = 0.0  # our time at that message
    extended_s: float = 0.0

    def clock_at(self, now_s: float) -> float:
        return self.clock_s + max(now_s - self.heard_s, 0) * self.is_watched

    def saved(self) -> list[Any]:
        devices = {topic: {name: astuple(one) for name, one in named.items()} for topic, named in self.devices.items()}
        return [self.seq, self.sent_ms, self.session, devices]

    @classmethod
    def restored(cls, seq: int | None, sent_ms: int, session: int | None, devices: dict[str, Any]) -> _Node:
        followed = {topic: {name: _Followed(*one) for name, one in named.items()} for topic, named in devices.items()}
        return cls(seq, sent_ms, session, followed)


class Nodes:
    def __init__(self, notes: Notes) -> None:
        # Births are not retained, so without these a restart would be deaf until each device is reborn.
        self._births: dict[str, dict[str, Definitions]] = defaultdict(dict)  # by node, then by device
        for device, known in notes.get(SPARKPLUG_BIRTHS, {}).items():
            self._births[sparkplug.node_topic(device, "")][device] = known
        self._saved_s = 0.0
        self._nodes = {key: _Node.restored(*saved) for key, saved in notes.get(SPARKPLUG_NODES, {}).items()}

    def read(self, topic: str, data: bytes, arrival_s: float, retained: bool, wanted: Wanted) -> News:
        news, levels = News(), topic.split("/")
        if (kind := levels[2]) not in _MESSAGE_TYPES.get(len(levels), ()):
            return news
        payload, key = sparkplug.parse_payload(data), sparkplug.node_topic(topic, "")
        node = self._nodes.get(key) or self._nodes.setdefault(key, _Node())
        if kind == "NDEATH":
            ends_an_earlier_session = len({_session(payload), node.session} - {None}) == 2
            if not retained and not ends_an_earlier_session:
                self._bury(key, node, payload, arrival_s, news)
            return news
        device, source = sparkplug.with_message_type(topic, ""), sparkplug.data_topic(topic)
        is_birth, names = kind.endswith("BIRTH"), wanted(source)
        known = {} if is_birth else self._births[key].get(device, {})
        metrics = sparkplug.read_metrics(payload, known) if names or is_birth else []
        is_current = not retained and self._follow(key, node, kind, payload, arrival_s, news)
        if is_birth:
            self._births[key][device] = sparkplug.definitions(metrics)
            news.notes.append(Note(SPARKPLUG_BIRTHS, device, self._births[key][device]))
        followed = node.devices.setdefault(source, {}) if names else node.devices.get(source, {})
        if kind == "DDEATH":
            for name, one in followed.items() if is_current else ():
                _extend(source, name, one, node.clock_s, news, ends=True)
            return news
        if not all(metric.name for metric in metrics) and not is_birth:
            news.rejections.add("unknown_alias" if known else "no_birth")
            _doubt(followed)
        for metric in metrics:
            if metric.name not in names:
                continue
            if not _is_trusted(metric, followed.get(metric.name), known, names[metric.name]):
                news.rejections.add("alias_in_doubt")
                continue
            news.metrics.append(metric)
            if is_current and not metric.is_historical:
                _take(source, metric, followed, node, is_birth, arrival_s, news)
        if is_current:
            _extend_all(node, node.clock_s, news)
        return news

    def tick(self, now_s: float) -> News:
        """A node that has sent no death is alive. That is trusted only where we have seen the node's birth."""
        news = News()
        for node in self._nodes.values():
            if node.is_watched and node.session is not None:
                _extend_all(node, node.clock_at(now_s), news)
        if abs(now_s - self._saved_s) >= _SAVE_EVERY_S:
            self._saved_s, news.notes = now_s, self.notes()
        return news

    def connection_lost(self) -> None:
        for node in self._nodes.values():
            node.is_watched = False

    def notes(self) -> list[Note]:
        return [Note(SPARKPLUG_NODES, key, node.saved()) for key, node in self._nodes.items()]

    def _follow(self, key: str, node: _Node, kind: str, payload: Any, arrival_s: float, news: News) -> bool:
        """Check the message's place in the sequence. False for one that came before, or was overtaken."""
        seq = payload.seq % _SEQ_VALUES if payload.HasField("seq") else None
        step = None if seq is None or node.seq is None else (seq - node.seq) % _SEQ_VALUES
        was_passed = step is not None and -step % _SEQ_VALUES < _MOST_OVERTAKEN
        if was_passed and kind != "NBIRTH" and 0 < payload.timestamp <= node.sent_ms:
            return False
        stamps_ms = (metric.timestamp for metric in payload.metrics if not metric.is_historical)
        clock_s = min((max(stamps_ms, default=0) or payload.timestamp) / 1000, arrival_s) or node.clock_at(arrival_s)
        if kind == "NBIRTH":
            if node.is_watched and node.session is not None and node.session == _session(payload):
                _extend_all(node, clock_s, news)  # asked for its births, it never went away
            self._forget(key, node, news)
            node.session = _session(payload)
        elif step not in (None, 1):
            # What was missed may have changed any value, or been a birth that gave the aliases new meanings.
            news.rejections |= {"seq_gap"} if node.is_watched else set()
            for followed in node.devices.values():
                _doubt(followed)
        node.seq, node.sent_ms, node.is_watched = seq, payload.timestamp, True
        node.clock_s, node.heard_s = clock_s, arrival_s
        return True

    def _bury(self, key: str, node: _Node, payload: Any, arrival_s: float, news: News) -> None:
        # The broker sends a death for a node that vanished, with the stamp that the node gave it on connecting.
        died_s = max(node.clock_at(arrival_s), min(payload.timestamp / 1000, arrival_s) * node.is_watched)
        for topic, followed in node.devices.items():
            for name, one in followed.items():
                _extend(topic, name, one, died_s, news, ends=True)
        self._forget(key, node, news)
        node.seq, node.session, node.is_watched = None, None, False
        news.notes.append(Note(SPARKPLUG_NODES, key, node.saved()))

    def _forget(self, key: str, node: _Node, news: News) -> None:
        """Aliases and held values last only as long as the node's session."""
        news.notes += [Note(SPARKPLUG_BIRTHS, device, None) for device in self._births.pop(key, ())]
        for followed in node.devices.values():
            for one in followed.values():
                one.held_until_s = None


def _session(payload: Any) -> int | None:
    return next((metric.long_value or metric.int_value for metric in payload.metrics if metric.name == "bdSeq"), None)


def _doubt(followed: dict[str, _Followed]) -> None:
    for one in followed.values():
        one.fits_needed, one.held_until_s = max(one.fits_needed, 1), None


def _is_trusted(metric: Metric, followed: _Followed | None, known: Definitions, only_rises: bool) -> bool:
    """After a miss, an alias is believed only if its values look like its metric's."""
    value = as_number(metric.value)
    if not followed or not followed.fits_needed or value is None or metric.is_bad:
        return True
    others = [first[0] for name, _, *first in known.values() if name != metric.name and first and first[0]]
    if not metric.by_alias:
        followed.fits_needed = 0
    elif followed.may_be(value, others, only_rises):
        followed.fits_needed -= 1
    else:
        followed.fits_needed = _FITS_TO_TRUST_AGAIN
    return not followed.fits_needed


def _take(
    topic: str, metric: Metric, followed: dict[str, _Followed], node: _Node, is_birth: bool, now_s: float, news: News
) -> None:
    read_s, value = (metric.time_ms or 0) / 1000, None if metric.is_bad else as_number(metric.value)
    # A birth gives the present value, though its stamp may be that of the last change.
    from_s = max(read_s, node.clock_s) if is_birth else read_s
    one = followed.get(metric.name)
    if one:
        if from_s < one.read_s:
            return
        if read_s > now_s + LATEST_STAMP_S:
            one.held_until_s = None
        _extend(topic, metric.name, one, from_s, news, ends=value is None)
    if value is None or not 0 < read_s <= now_s + LATEST_STAMP_S:
        return
    one = one or followed.setdefault(metric.name, _Followed(value, value, value, read_s))
    one.value, one.lowest, one.highest, one.read_s = value, min(one.lowest, value), max(one.highest, value), from_s
    one.held_until_s = None if node.seq is None else max(from_s, one.held_until_s or 0)


def _extend(topic: str, name: str, one: _Followed, until_s: float, news: News, ends: bool = False) -> None:
    if one.held_until_s is not None and until_s > one.held_until_s:
        news.holds.append(Hold(topic, name, one.value, one.read_s, one.held_until_s, until_s))
        one.held_until_s = until_s
    if ends:
        news.ends.append((topic, name, max(until_s, one.held_until_s or one.read_s)))
        one.held_until_s = None


def _extend_all(node: _Node, clock_s: float, news: News) -> None:
    if abs(clock_s - node.extended_s) < _EXTEND_EVERY_S:
        return
    node.extended_s = clock_s
    for topic, followed in node.devices.items():
        for name, one in followed.items():
            _extend(topic, name, one, clock_s - _IN_TRANSIT_S, news)
