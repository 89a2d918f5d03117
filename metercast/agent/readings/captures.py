"""Feed a capture made by `mosquitto_sub -F %j` through the same path as live messages."""

import json
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice

from metercast.agent.config.schema import Config
from metercast.agent.readings.notes import stored_notes
from metercast.agent.readings.recorder import Recorder
from metercast.agent.readings.router import Message, Router
from metercast.agent.readings.settle import settle
from metercast.agent.store.database import Store

_MESSAGES_PER_COMMIT = 20_000


@dataclass
class ReplaySummary:
    messages: int = 0
    readings: int = 0
    meters: set[str] = field(default_factory=set)
    rejections: Counter[str] = field(default_factory=Counter)
    unreadable_lines: list[int] = field(default_factory=list)


def read_capture(lines: Iterable[bytes], unreadable_lines: list[int]) -> Iterator[Message]:
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line.decode("utf-8-sig", "replace"), strict=False)
            payload = record.get("payload")
            text = payload if isinstance(payload, str) else "" if payload is None else json.dumps(payload)
            yield Message(
                str(record["topic"]),
                text.encode(errors="replace"),
                _arrival_s(record["tst"]),
                bool(record.get("retain")),
            )
        except ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError:
            unreadable_lines.append(number)


def _arrival_s(tst: str | float) -> float:
    if not isinstance(tst, str):
        return datetime.fromtimestamp(tst).timestamp()  # noqa: DTZ006 - only checks that it is a time
    # Mosquitto 2.0.11 writes local time, then a false Z, then the true offset.
    time = datetime.fromisoformat(tst.replace("Z+", "+").replace("Z-", "-"))
    if not time.tzinfo:
        raise ValueError("the time has no offset")
    return time.timestamp()


def replay(lines: Iterable[bytes], store: Store, config: Config) -> ReplaySummary:
    summary = ReplaySummary()
    router, recorder = Router(config, stored_notes(store)), Recorder(store, config)
    messages = read_capture(lines, summary.unreadable_lines)
    while batch := [router.route(message) for message in islice(messages, _MESSAGES_PER_COMMIT)]:
        recorder.commit(batch)
        summary.messages += len(batch)
        summary.readings += sum(len(contents.samples) for contents in batch)
        summary.meters.update(channel.meter for contents in batch for channel, _, _ in contents.samples)
        summary.rejections.update(reason for contents in batch for _, reason in contents.rejections)
    settle(store, config, time.time())
    return summary
