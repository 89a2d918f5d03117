"""From one message's payload to numbers and their stamps."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from typing import Any
from zoneinfo import ZoneInfo

import jmespath
import orjson

from metercast.agent.config.rules import PayloadFields
from metercast.agent.limits import LARGEST_VALUE, PAYLOAD_NESTING
from metercast.forecasters.series.site_time import DAY_S

LATEST_STAMP_S = 300
OLDEST_STAMP_S = 365 * DAY_S
NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
NO_VALUE_WORDS = frozenset({"", "nan", "null", "none", "unavailable", "unknown", "offline", "n/a", "na", "-", "--"})

_PLAIN_PATH = re.compile(r"[A-Za-z_][A-Za-z0-9_]*(?:\.[A-Za-z_][A-Za-z0-9_]*)*")
_THOUSANDS_AND_COMMA = re.compile(r"[-+]?[0-9]{1,3}(?:\.[0-9]{3})+,[0-9]+")
_NULL = re.compile(rb"(?i)null|nan")
_DSMR_STAMP = re.compile(r"(?:20)?([0-9]{12})([SW]?)")
_OWN_OFFSET = re.compile(r"[:.][0-9]+ ?[-+][0-9:]{2,5}$|[Zz]$")


class Rejected(Exception):
    """No reading. The argument is the reason, by which rejections are counted."""


class Unavailable(Rejected):
    """The device says that it has no value, which is more than leaving the field out of one message."""

    def __init__(self) -> None:
        super().__init__("no_value")


def as_number(value: Any) -> float | None:
    if isinstance(value, str) and NUMBER.fullmatch(value.strip()):
        value = float(value)
    return float(value) if type(value) in (int, float) and abs(value) < LARGEST_VALUE else None


def _says_no_value(text: str) -> bool:
    return text.strip(' \t\r\n\0"').lower() in NO_VALUE_WORDS


def _nulls_as_words(node: Any) -> Any:
    """JMESPath gives null for a missing field too, and leaves nulls out of the lists that it gathers."""
    if type(node) is dict:
        return {key: _nulls_as_words(child) for key, child in node.items()}
    return [_nulls_as_words(child) for child in node] if type(node) is list else "null" if node is None else node


def parse_json(payload: bytes) -> Any:
    try:
        document = orjson.loads(payload)
    except orjson.JSONDecodeError:
        document = _parse_lax_json(payload)
    if len(payload) > PAYLOAD_NESTING and payload.count(b"[") + payload.count(b"{") > PAYLOAD_NESTING:
        level = [document]
        for _ in range(PAYLOAD_NESTING + 1):
            level = [node for node in level if isinstance(node, dict | list)]
            if not level:
                return document
            level = [child for node in level for child in (node.values() if isinstance(node, dict) else node)]
        raise Rejected("too_deep")
    return document


def _parse_lax_json(payload: bytes) -> Any:
    """Devices write a bare NaN for one failed field, and the others are still good."""
    try:
        return orjson.loads(
            re.sub(rb"(?i)(?<=[:,\[])\s*-?(?:nan|inf|infinity)\s*(?=[,\]}])", b"null", payload).strip(b"\0\xef\xbb\xbf")
        )
    except orjson.JSONDecodeError:
        raise Rejected("bad_json") from None


def compile_path(expression: str) -> Callable[[Any], Any]:
    if _PLAIN_PATH.fullmatch(expression):  # most rules, and a tenth of the interpreter's cost
        keys = expression.split(".")

        def follow(document: Any) -> Any:
            for key in keys:
                document = document.get(key) if type(document) is dict else None
            return document

        return follow
    compiled = jmespath.compile(expression)

    def search(document: Any) -> Any:
        try:
            return compiled.search(document)
        except ValueError, TypeError, ArithmeticError:  # JMESPath's own errors are ValueErrors
            raise Rejected("wrong_type") from None

    return search


class Decoder:
    def __init__(self, fields: PayloadFields, zone: ZoneInfo) -> None:
        self._value, self._time, self._when = (
            compile_path(text) if text else None for text in (fields.value, fields.time, fields.when)
        )
        self._pattern, self._comma, self.zone = fields.pattern, fields.decimal == ",", fields.timezone or zone
        self.reads_json = bool(fields.value or fields.time or fields.when)

    def raw_samples(self, payload: bytes) -> list[tuple[Any, Any]]:
        """Pairs of a stamp and a value, neither checked yet. The stamp is None if the rule has no `time`."""
        if not self.reads_json:
            return [(None, payload.decode("utf-8-sig", "replace"))]
        if len(payload) < 16 and _says_no_value(payload.decode(errors="replace")):
            raise Unavailable
        document = parse_json(payload)
        if self._when and not self._when(document):
            raise Rejected("when_false")
        stamps, values = self._search(document)
        if len(values) != len(stamps) and _NULL.search(payload):
            with suppress(Rejected):
                stamps, values = self._search(_nulls_as_words(document))
        if not values:
            raise Rejected("no_value")
        if len(values) != len(stamps):
            raise Rejected("unpaired")
        return list(zip(stamps, values, strict=True))

    def _search(self, document: Any) -> tuple[list[Any], list[Any]]:
        value = self._value(document) if self._value else document
        stamp = self._time(document) if self._time else None
        return stamp if type(stamp) is list else [stamp], value if type(value) is list else [] if value is None else [
            value
        ]

    def number(self, value: Any) -> float:
        if type(value) is str:
            value = self._number_in(value)
        if value is None:
            raise Unavailable
        if type(value) not in (float, int) or not abs(value) < LARGEST_VALUE:
            raise Rejected("not_a_number")
        return float(value)

    def _number_in(self, text: str) -> float | None:
        text = text.strip(" \t\r\n\0")
        if self._pattern:
            if not (match := self._pattern.search(text[:4096])):
                raise Unavailable if _says_no_value(text) else Rejected("no_match")
            text = match[1] or ""
        text = text.strip('" ')
        if text.lower() in NO_VALUE_WORDS:
            return None
        if self._comma:
            if "." in text and not _THOUSANDS_AND_COMMA.fullmatch(text):
                raise Rejected("not_a_number")
            text = text.replace(".", "").replace(",", ".")
        return float(text) if len(text) < 64 and NUMBER.fullmatch(text) else math.nan

    def time_s(self, stamp: Any, arrival_s: float, ahead_s: float = LATEST_STAMP_S) -> float:
        return (
            checked_stamp_s(parse_stamp_s(stamp, self.zone, arrival_s), arrival_s, ahead_s) if self._time else arrival_s
        )


def checked_stamp_s(time_s: float, arrival_s: float, ahead_s: float = LATEST_STAMP_S) -> float:
    if time_s > arrival_s + ahead_s:
        raise Rejected("stamp_in_future")
    if not time_s >= arrival_s - OLDEST_STAMP_S:
        raise Rejected("stamp_too_old")
    return time_s


def unix_seconds(number: float) -> float:
    """From seconds, milliseconds, microseconds or nanoseconds, told apart by size."""
    for per_second in (1, 1e3, 1e6):
        if number < 1e11 * per_second:
            return number / per_second
    return number / 1e9


def parse_stamp_s(stamp: Any, zone: ZoneInfo, arrival_s: float) -> float:
    if type(stamp) in (int, float):
        return unix_seconds(stamp)
    if type(stamp) is not str or not 10 <= len(stamp) < 64:
        raise Rejected("bad_stamp")
    dsmr = stamp[4] != "-" and _DSMR_STAMP.fullmatch(stamp)
    if stamp[4] != "-" and not dsmr and NUMBER.fullmatch(stamp):
        return unix_seconds(float(stamp))
    try:
        time = _dsmr_time(dsmr[1], dsmr[2], zone) if dsmr else datetime.fromisoformat(stamp.strip())
        if time.tzinfo:
            return time.timestamp()
        first, second = (time.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
    except ValueError, OverflowError:
        raise Rejected("bad_stamp") from None
    # In autumn's repeated hour, the later pass is meant once it has come.
    return second if first < second <= arrival_s + LATEST_STAMP_S else first


def _dsmr_time(digits: str, season: str, zone: ZoneInfo) -> datetime:
    """A smart meter's YYMMDDhhmmss, then W for winter time or S for summer time. Older meters write no letter."""
    time = datetime.fromisoformat(f"20{digits[:6]}T{digits[6:]}")
    if not season:
        return time
    winter = min(datetime(time.year, month, 1, tzinfo=zone).utcoffset() or timedelta() for month in (1, 7))
    return time.replace(tzinfo=timezone(winter + timedelta(hours=season == "S")))


def needs_zone(stamp: Any) -> bool:
    """Whether the stamp is a local time, with no offset of its own."""
    if type(stamp) is not str:
        return False
    return bool(_DSMR_STAMP.fullmatch(stamp)) or not (NUMBER.fullmatch(stamp) or _OWN_OFFSET.search(stamp.strip()))
