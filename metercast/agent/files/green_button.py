"""Read Green Button XML, in which North American utilities give their customers' readings.

A feed's entries are usage points (meters), their meter readings (channels), each channel's reading type (its unit and
direction), and blocks of intervals. Links tie them together. Some utilities' links lead nowhere, and then an entry
belongs to the last one of the kind above it.
"""

from array import array
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import partial
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from metercast.agent import limits
from metercast.agent.files.account import Account
from metercast.agent.files.bad_files import BadFile, NoReadings
from metercast.agent.files.series import Readings, Series
from metercast.agent.files.tables.periods import made_to_adjoin
from metercast.agent.files.tables.stated_units import conversion
from metercast.agent.files.unpacking import InputFile, check_size
from metercast.agent.units import parse_unit

# The codes are those of the ESPI standard.
_UNITS = {
    "72": "Wh", "31": "J", "132": "Btu", "169": "therm",
    "42": "m3", "119": "ft3", "128": "gal", "130": "imp-gal", "134": "l",
}  # fmt: skip
_KINDS = {"0": "electricity", "1": "gas", "2": "water", "5": "heat", "6": "cooling"}
_DIRECTIONS = {"": "delivered", "0": "delivered", "1": "delivered", "4": "net", "19": "received"}
_REGISTERS = ("1", "2", "3", "9")  # ways to accumulate, in which a value may be all that was ever used
_RESOURCES = ("UsagePoint", "MeterReading", "ReadingType", "IntervalBlock")


@dataclass(eq=False)
class _Entry:
    resource: str
    title: str
    addresses: list[str]  # its own, and that of the collection it is in
    related: list[str]
    fields: dict[str, str]
    last_before: dict[str, _Entry]  # by resource
    intervals: array = field(default_factory=lambda: array("d"))  # each one's start, duration and value


def read_green_button(file: InputFile, channels: list[str], kind: str | None, account: Account) -> list[Series]:
    """A series for each usage point: what was delivered to it, or failing that its net use."""
    check_size(file.size_bytes, limits.UNPACKED_IN_MEMORY_BYTES)
    if len(channels) > 1 or not {name.lower() for name in channels} <= set(_DIRECTIONS.values()):
        raise BadFile("in Green Button, --channel is one of delivered, received and net")
    entries = _entries(file)
    if not any(block.intervals for block in entries["IntervalBlock"]):
        raise NoReadings("it is XML, but holds none of Green Button's interval readings")
    found = {}
    for point, by_type in _blocks_by_point(entries).items():
        usable = defaultdict(list)
        for reading_type, blocks in by_type.items():
            readings = _readings(blocks, reading_type)
            direction = _DIRECTIONS.get(reading_type.fields.get("flowDirection", ""))
            if direction and reading_type.fields.get("uom") in _UNITS and not _is_register(reading_type, readings):
                usable[direction].append((_UNITS[reading_type.fields["uom"]], readings))
            else:
                account.add("is not an amount used, but a demand or a register", len(readings.values), file.name)
        wanted = [name for name in [name.lower() for name in channels] or ["delivered", "net"] if name in usable][:1]
        for name in usable.keys() - wanted:
            account.note(f"{file.name} also has the channel {name!r}, which --channel {name} reads instead.")
        if wanted:
            found[point] = _series(file.name, point, usable[wanted[0]])
    if len({series.kind for series in found.values()}) > 1 and kind:
        found = {point: series for point, series in found.items() if series.kind == kind}
    if not found:
        raise BadFile("it has no amounts used in Wh, J, Btu, therms or a volume. Check --channel and --kind")
    _tell_apart(found)
    return list(found.values())


def _entries(file: InputFile) -> dict[str, list[_Entry]]:
    entries: dict[str, list[_Entry]] = defaultdict(list)
    intervals = array("d")
    try:
        with file.open() as stream:
            for _, element in iterparse(stream):
                if (tag := _tag(element)) == "IntervalReading":
                    fields = _fields(element)
                    intervals.extend(float(fields.get(name) or "nan") for name in ("start", "duration", "value"))
                    element.clear()
                elif tag == "entry":
                    if entry := _entry(element, {resource: some[-1] for resource, some in entries.items()}):
                        entry.intervals, intervals = intervals, array("d")
                        entries[entry.resource].append(entry)
                    element.clear()
    except DefusedXmlException:
        raise BadFile("it defines XML entities, which Green Button never needs and which can be unsafe") from None
    except ParseError as error:
        raise BadFile(f"its XML is broken ({error}). Download it again") from None
    return entries


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _fields(element: Element) -> dict[str, str]:
    """The first text of each tag within it."""
    return {_tag(part): text for part in reversed(list(element.iter())) if (text := (part.text or "").strip())}


def _entry(element: Element, last_before: dict[str, _Entry]) -> _Entry | None:
    content = next((part for part in element.iter() if _tag(part) in _RESOURCES), None)
    if content is None:
        return None
    links = defaultdict(list)
    for link in element.iterfind("{*}link"):
        links[link.get("rel")].append(link.get("href", "").strip().rstrip("/"))
    title = " ".join(element.findtext("{*}title", "").split())
    return _Entry(_tag(content), title, links["self"] + links["up"], links["related"], _fields(content), last_before)


def _blocks_by_point(entries: dict[str, list[_Entry]]) -> dict[_Entry | None, dict[_Entry, list[_Entry]]]:
    """For each usage point, its blocks by their reading type."""
    owners = {resource: _by_address(entries[resource]) for resource in ("UsagePoint", "MeterReading")}
    types = {address: entry for entry in entries["ReadingType"] for address in entry.addresses[:1]}
    own_types = Counter(address for entry in entries["ReadingType"] for address in entry.addresses[:1])

    def nearest(resource: str, entry: _Entry) -> _Entry | None:
        return entries[resource][0] if len(entries[resource]) == 1 else entry.last_before.get(resource)

    def owner(resource: str, entry: _Entry) -> _Entry | None:
        paths = (address.rsplit("/", up)[0] for up in range(3) for address in entry.addresses)
        return next(filter(None, map(owners[resource].get, paths)), None) or nearest(resource, entry)

    points: dict[_Entry | None, dict[_Entry, list[_Entry]]] = defaultdict(lambda: defaultdict(list))
    for block in entries["IntervalBlock"]:
        channel = owner("MeterReading", block)
        linked = (types[address] for address in (channel.related if channel else ()) if own_types[address] == 1)
        if not (reading_type := next(linked, None) or nearest("ReadingType", block)):
            raise BadFile("it has readings with no ReadingType, so their unit is unknown. Ask for the file again")
        points[owner("UsagePoint", channel or block)][reading_type].append(block)
    return points


def _by_address(entries: list[_Entry]) -> dict[str, _Entry]:
    """By the addresses that lead to only one of them."""
    pairs = [(address, entry) for entry in entries for address in {*entry.addresses[:1], *entry.related}]
    counts = Counter(address for address, _ in pairs)
    return {address: entry for address, entry in pairs if counts[address] == 1}


def _readings(blocks: list[_Entry], reading_type: _Entry) -> Readings:
    parts = []
    for block in blocks:
        starts_s, durations_s, values = np.array(block.intervals).reshape(-1, 3).T
        # A reading with no period of its own follows on from the start of its block.
        durations_s[np.isnan(durations_s)] = float(reading_type.fields.get("intervalLength", "nan"))
        in_turn_s = float(block.fields.get("start", "nan")) + np.cumsum(durations_s) - durations_s
        parts.append((np.where(np.isnan(starts_s), in_turn_s, starts_s), durations_s, values))
    starts_s, durations_s, values = (np.concatenate(part) for part in zip(*parts, strict=True))
    if not ((starts_s > 3.2e8) & (starts_s + durations_s < 4.1e9) & (durations_s >= 0)).all():
        raise BadFile("it has readings whose start or duration is missing or absurd. Ask for the file again")
    starts_s, ends_s = made_to_adjoin(starts_s, starts_s + durations_s)
    power = float(reading_type.fields.get("powerOfTenMultiplier", 0))
    return Readings(starts_s, values * 10 ** np.clip(power, -30, 30), ends_s)


def _is_register(reading_type: _Entry, readings: Readings) -> bool:
    """Utilities also give plain intervals these codes, so the values must bear it out."""
    rises = np.diff(readings.values[np.argsort(readings.times_s)])
    never_falls = bool((rises >= 0).all() and (rises > 0).any())
    return reading_type.fields.get("accumulationBehaviour") in _REGISTERS and never_falls


def _series(file: str, point: _Entry | None, channels: list[tuple[str, Readings]]) -> Series:
    """Gas may come both as a volume and as energy. Then the energy is read, which needs no heat content."""
    unit = min((parse_unit(name) for name, _ in channels), key=lambda unit: unit.needs_heat_content)
    parts = [
        readings._replace(values=readings.values * factor)
        for name, readings in channels
        if (factor := conversion(name, unit))
    ]
    kind = _KINDS.get(point.fields.get("kind", "")) if point else None
    return Series("", file, partial(_finest, parts), unit=unit, kind=kind)


def _finest(parts: list[Readings]) -> Readings:
    """Without the totals of days or bills whose intervals are also given."""
    starts_s, values, ends_s = map(np.concatenate, zip(*(part[:3] for part in parts), strict=True))
    order = np.lexsort((-ends_s, starts_s))
    starts_s, values, ends_s = starts_s[order], values[order], ends_s[order]
    soonest_later_end_s = np.append(np.minimum.accumulate(ends_s[::-1])[::-1][1:], np.inf)
    return Readings(starts_s, values, ends_s).where(soonest_later_end_s >= ends_s)


def _tell_apart(found: dict[_Entry | None, Series]) -> None:
    """A title is often the street address, which a building's meters share."""
    titles = Counter(point.title for point in found if point)
    for number, (point, series) in enumerate(found.items(), 1):
        if point:
            key = point.addresses[0].rpartition("/")[2] if point.addresses else str(number)
            series.name = point.title if point.title and titles[point.title] == 1 else f"{point.title} {key}".strip()
