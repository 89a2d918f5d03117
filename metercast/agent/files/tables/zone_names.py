"""What the abbreviations and names of time zones mean."""

from datetime import datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from metercast.agent.files.bad_files import BadFile
from metercast.forecasters.series.site_time import HOUR_S

# The tz database gives much of the world only numbers, such as +07, where Java and so Niagara write letters.
_NAMES_BY_HOURS = {
    -10: "HST", -9: "AKST", -8: "PST AKDT", -7: "PDT MST", -6: "MDT CST", -5: "EST CDT COT PET",
    -4: "EDT CLT BOT VET PYT AST AMT", -3: "BRT ART UYT CLST PYST ADT", -2: "BRST", 0: "Z UTC UT GMT WET",
    1: "WEST CET MEZ WAT BST IST", 2: "CEST MESZ EET SAST CAT IST", 3: "EEST MSK TRT EAT AST", 3.5: "IRST",
    4: "GST AZT GET MUT RET AMT", 4.5: "AFT", 5: "PKT UZT TJT TMT MVT YEKT", 5.5: "IST", 5.75: "NPT",
    6: "BST BDT BTT KGT", 6.5: "MMT", 7: "ICT WIB", 8: "SGT MYT PHT HKT BNT WITA AWST ULAT CST", 9: "JST KST WIT",
    9.5: "ACST", 10: "AEST PGT", 10.5: "ACDT", 11: "AEDT NCT", 12: "NZST FJT", 13: "NZDT",
}  # fmt: skip
_OFFSETS_S = {
    name: {hours * HOUR_S for hours, sharers in _NAMES_BY_HOURS.items() if name in sharers.split()}
    for names in _NAMES_BY_HOURS.values()
    for name in names.split()
}


class UnknownZone(BadFile):
    def __init__(self, name: str) -> None:
        super().__init__(f"the zone {name} is unknown or has several meanings. Name the file's zone with --timezone")


def is_abbreviation(text: str) -> bool:
    return text in _OFFSETS_S


@lru_cache(maxsize=1 << 12)
def offsets_of_zone_s(zone: ZoneInfo, year: int) -> dict[str | None, float]:
    """By abbreviation, in January and July."""
    times = [datetime(year, month, 15, tzinfo=zone) for month in (1, 7)]
    return {time.tzname(): (time.utcoffset() or timedelta()).total_seconds() for time in times}


def abbreviation_offset_s(abbreviation: str, zone: ZoneInfo, year: int) -> float:
    """One with several meanings, such as CST or IST, counts only where `zone` has one of them."""
    own, meanings = offsets_of_zone_s(zone, year), _OFFSETS_S.get(abbreviation, set())
    if abbreviation in own:
        return own[abbreviation]
    if len(meanings) > 1:
        meanings = meanings & {offset_s for name, offset_s in own.items() if name and not name.isalpha()}
    if len(meanings) != 1:
        raise UnknownZone(abbreviation)
    return min(meanings)


def named_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except ZoneInfoNotFoundError, ValueError, OSError:
        raise UnknownZone(name) from None
