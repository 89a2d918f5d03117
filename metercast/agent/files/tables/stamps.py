"""Dates and times as files spell them."""

import re
import unicodedata
from datetime import date
from functools import lru_cache
from typing import Literal, NamedTuple

from metercast.agent.files.tables.zone_names import is_abbreviation
from metercast.agent.readings.decode import unix_seconds
from metercast.forecasters.series.site_time import DAY_S, HOUR_S

DateOrder = Literal["dmy", "mdy", "ymd"]
DATE_ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy", "ymd")

_MONTH_STEMS = (
    "jan ene gen", "feb fev", "mar maa mrt mrz", "apr avr abr", "may mai mei mag", "jun juin giu",
    "jul juil lug", "aug aou ago", "sep set", "oct okt ott out", "nov", "dec dez dic",
)  # fmt: skip
_MONTHS = {stem: month for month, stems in enumerate(_MONTH_STEMS, 1) for stem in stems.split()}
_WORDS_FOR_O_CLOCK = ("UHR", "UUR", "H", "HRS")
_EPOCH_ORDINAL = date(1970, 1, 1).toordinal()
_EXCEL_EPOCH_DAYS = 25569
_YEARS = range(1980, 2100)

_TIME = r"""(?:[\sT,_@-]+(?:at\s+)?
    (?P<hour>\d{1,2})(?:[:.h](?P<minute>\d\d)(?:[:.](?P<second>\d\d(?:[.,]\d+)?))?|(?=\s*[ap]\.?m))
    \s*(?:(?P<half>[ap])\.?\s?m\b\.?)?
    (?:\s*(?P<zone>[a-z]{1,5}|[a-z]+/[a-z_/-]+))?
    (?:\s*(?P<offset>[-+]\d{1,2}(?::?\d\d)?))?
    (?:(?(offset)|(?<=z))\s+[a-z][\w/+-]*)?  # Haystack names a city after the offset
    (?:\s*[\[(](?P<bracketed>[^\])]+)[\])])?
)?"""
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+)?"
_PART = r"\d{1,4}|[a-z]{3,10}"
_SPELT = re.compile(
    rf"{_WEEKDAY}(?P<a>{_PART})(?:st|nd|rd|th)?(?P<mark>[-/.,\s]+)(?P<b>{_PART})(?:st|nd|rd|th)?[-/.,\s]+(?P<c>\d{{1,4}})\.?{_TIME}",
    re.VERBOSE | re.IGNORECASE,
)
_COMPACT = re.compile(r"((?:19|20)\d\d)([01]\d)([0-3]\d)(?:[T_ ]?(\d\d):?(\d\d):?(\d\d)?\s*(Z|[-+][\d:]+)?)?")
_NUMBER = re.compile(r"\d{5,19}(?:[.,]\d+)?(?:e0)?")


class Stamp(NamedTuple):
    days: tuple[int | None, ...]  # since 1970, for each of DATE_ORDERS; None where that order gives no date
    second_of_day: float
    offset_s: float | None
    zone: str | None = None  # an abbreviation or a name, if there is no offset


@lru_cache(maxsize=1 << 18)
def parse_stamp(text: str) -> Stamp | None:
    """
    >>> parse_stamp("03-Jan-24 1:15:00 PM EST")
    Stamp(days=(19725, 19725, 19725), second_of_day=47700.0, offset_s=None, zone='EST')
    """
    text = text.strip().strip("'")
    if len(text) > 80:
        return None
    if not text.isascii():
        text = unicodedata.normalize("NFKD", text.replace("\u2212", "-")).encode("ascii", "ignore").decode()
    if match := _COMPACT.fullmatch(text):
        year, month, day, hour, minute, second, zone = match.groups()
        text = f"{year}-{month}-{day} {hour or 0}:{minute or '00'}:{second or '00'}{zone or ''}"
    if _NUMBER.fullmatch(text):
        return _numeric_stamp(float(text.replace(",", ".")))
    if not (match := _SPELT.fullmatch(text)):
        return None
    days = _days(match["a"].lower(), match["b"].lower(), match["c"], match["mark"])
    hour, minute, second = (
        int(match["hour"] or 0),
        int(match["minute"] or 0),
        float((match["second"] or "0").replace(",", ".")),
    )
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"].lower() == "p") if hour <= 12 else hour
    second_of_day = hour * HOUR_S + minute * 60 + second
    if days == (None,) * len(DATE_ORDERS) or second_of_day > DAY_S or minute > 59 or second >= 61:
        return None
    if match["offset"]:
        hours, minutes = (
            divmod(int(digits), 100) if len(digits := re.sub(r"\D", "", match["offset"])) > 2 else (int(digits), 0)
        )
        offset_s = (hours * HOUR_S + minutes * 60) * (-1 if match["offset"][0] == "-" else 1)
        return Stamp(days, second_of_day, offset_s) if hours <= 14 and minutes < 60 else None
    return Stamp(days, second_of_day, None, _zone(match["zone"] or "", match["bracketed"] or ""))


def _zone(bare: str, bracketed: str) -> str | None:
    if bare and bare.upper() not in _WORDS_FOR_O_CLOCK:
        return bare if "/" in bare else bare.upper()
    is_name = "/" in bracketed and not bracketed.isupper()  # CET/CEST says only that the clock is the local one
    return bracketed if is_name or is_abbreviation(bracketed) else None


def _numeric_stamp(number: float) -> Stamp | None:
    if 29221 <= number < 73051:  # a spreadsheet's count of days, from 1980 to 2100
        day, second = divmod(round((number - _EXCEL_EPOCH_DAYS) * DAY_S / 10) * 10, DAY_S)
        return Stamp((day,) * len(DATE_ORDERS), second, None)
    if 6e8 < (time_s := unix_seconds(number)) < 4e9:
        return Stamp((int(time_s // DAY_S),) * len(DATE_ORDERS), time_s % DAY_S, 0)
    return None


@lru_cache(maxsize=1 << 16)
def _days(a: str, b: str, c: str, mark: str) -> tuple[int | None, ...]:
    readings = {"dmy": (c, b, a), "mdy": (c, a, b), "ymd": (a, b, c)}
    certain = (
        "ymd"
        if len(a) == 4 and a.isdigit()
        else "mdy"
        if a.isalpha()
        else "dmy"
        if b.isalpha() or mark.strip() == "."
        else None
    )
    if certain == "dmy" and b.isdigit() and int(b) > 12:
        return (None, _day(*readings["mdy"]), None)
    return tuple(_day(*readings[certain or order]) for order in DATE_ORDERS)


def _day(year: str, month: str, day: str) -> int | None:
    try:
        number = int(month) if month.isdigit() else _MONTHS.get(month[:4]) or _MONTHS[month[:3]]
        full_year = int(year) + {2: 1900 if int(year) >= 80 else 2000, 4: 0}[len(year)]
        return date(full_year, number, int(day)).toordinal() - _EPOCH_ORDINAL if full_year in _YEARS else None
    except ValueError, KeyError:
        return None
