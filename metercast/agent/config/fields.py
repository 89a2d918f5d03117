"""The kinds of value in a config file, each forgiving about case and spaces and strict about meaning."""

import hashlib
import re
import zoneinfo
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import jmespath
from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, ValidationInfo

from metercast.agent.limits import meter_id_fault
from metercast.agent.units import Unit, parse_duration_s, parse_unit, suggestion

_CRONTAB_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * sun",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}

LowerCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
UpperCase = BeforeValidator(lambda value: value.strip().upper().lstrip("°") if isinstance(value, str) else value)
AsText = BeforeValidator(lambda value: str(value).strip())
AsList = BeforeValidator(lambda value: value if isinstance(value, list) else [value])


def parse_zone(name: Any) -> zoneinfo.ZoneInfo:
    name = str(name).strip()
    try:
        return zoneinfo.ZoneInfo(name)
    except KeyError, ValueError, OSError:
        known = {zone.lower(): zone for zone in zoneinfo.available_timezones()}
    if match := known.get(name.lower().replace(" ", "_")):
        return zoneinfo.ZoneInfo(match)
    hint = suggestion(name, list(known.values())) or ' Name one like "Europe/London".'
    raise ValueError(f"{name!r} is not a time zone.{hint}")


def _expression(text: str) -> str:
    try:
        jmespath.compile(text)
    except (jmespath.exceptions.JMESPathError, RecursionError) as error:
        reason = str(error).splitlines()[0].rstrip(":")
        raise ValueError(
            f"{text!r} is not JMESPath ({reason}); put a key with odd characters in double quotes"
        ) from None
    return text


def _pattern(text: Any) -> re.Pattern[str]:
    try:
        pattern = re.compile(str(text))
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"{text!r} is not a regular expression: {error}") from None
    if pattern.groups != 1:
        raise ValueError(f"{text!r} needs exactly one group, in parentheses, around the number")
    return pattern


def check_topic_filter(text: str) -> str:
    levels = text.split("/")
    if not text or "\0" in text or len(text.encode()) > 65535:
        raise ValueError("is not a topic")
    if "#" in levels[:-1] or any(len(level) > 1 and ("+" in level or "#" in level) for level in levels):
        raise ValueError(f"{text!r} is not a topic filter: + and # stand for whole levels, and # comes last")
    if levels[0] == "$share":
        raise ValueError(
            "a shared subscription would split one meter's readings between consumers; remove $share/NAME/"
        )
    return text


def _topic_prefix(text: str) -> str:
    if not text.strip("/") or text.startswith("$") or re.search(r"[+#\x00-\x1f]", text):
        raise ValueError(f"{text!r} can't start a topic: it must not be empty, start with $, or hold + or #")
    return text.rstrip("/")


def _meter_id(text: str) -> str:
    if fault := meter_id_fault(text):
        raise ValueError(f"the meter id {fault}")
    return text


def _path(value: Path, info: ValidationInfo) -> Path:
    return (info.context or {}).get("folder", Path()) / value.expanduser()


def _address(text: Any) -> tuple[str, int]:
    host, _, port = str(text).strip().rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise ValueError(f'{text!r} is not an address and a port, like "127.0.0.1:9814"')
    return host.strip("[]") or "127.0.0.1", int(port)


def _crontab(text: str) -> str:
    line = _CRONTAB_NICKNAMES.get(text.lower(), text.lower())
    if len(line.split()) != 5 and line != "off":
        raise ValueError(f'{text!r} needs five fields, like "0 3 * * sun", or "off"')
    return line


class Shard(NamedTuple):
    number: int  # from 1
    of: int

    def owns(self, meter: str) -> bool:
        """By a hash that no release, machine or restart changes."""
        return self.of == 1 or int.from_bytes(hashlib.sha256(meter.encode()).digest()[:8]) % self.of == self.number - 1


def _shard(text: Any) -> Shard:
    match = re.fullmatch(r"\s*(\d{1,5})\s*(?:/|of)\s*(\d{1,5})\s*", str(text))
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise ValueError(f'{text!r} is not a shard like "2/8", the second of eight; they count from 1')
    return Shard(int(match[1]), int(match[2]))


ShardName = Annotated[Shard, PlainValidator(_shard)]
Zone = Annotated[zoneinfo.ZoneInfo, PlainValidator(parse_zone)]
Seconds = Annotated[float, PlainValidator(parse_duration_s)]
UnitName = Annotated[Unit, PlainValidator(lambda text: parse_unit(str(text)))]
Expression = Annotated[str, AfterValidator(_expression)]
NumberPattern = Annotated[re.Pattern[str], PlainValidator(_pattern)]
TopicFilter = Annotated[str, AfterValidator(check_topic_filter)]
TopicPrefix = Annotated[str, AfterValidator(_topic_prefix)]
MeterId = Annotated[str, AfterValidator(_meter_id)]
RelativePath = Annotated[Path, AfterValidator(_path)]
Address = Annotated[tuple[str, int], PlainValidator(_address)]
Crontab = Annotated[str, AfterValidator(_crontab)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Scale = Annotated[float, Field(allow_inf_nan=False, ge=-1e12, le=1e12)]
