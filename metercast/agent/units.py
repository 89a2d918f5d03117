"""Units of energy, power and temperature, and lengths of time as users write them."""

import difflib
import re
from typing import NamedTuple

_KWH_PER_BTU = 0.00029307107
_ENERGY_KWH = {
    "Wh": 1e-3,
    "kWh": 1.0,
    "MWh": 1e3,
    "J": 1 / 3.6e6,
    "kJ": 1 / 3.6e3,
    "MJ": 1 / 3.6,
    "GJ": 1e3 / 3.6,
    "Btu": _KWH_PER_BTU,
    "kBtu": 1e3 * _KWH_PER_BTU,
    "MMBtu": 1e6 * _KWH_PER_BTU,
    "therm": 1e5 * _KWH_PER_BTU,
    "ton-hours": 12e3 * _KWH_PER_BTU,
}
_POWER_KW = {
    "W": 1e-3,
    "kW": 1.0,
    "MW": 1e3,
    "Btu/h": _KWH_PER_BTU,
    "kBtu/h": 1e3 * _KWH_PER_BTU,
    "tons": 12e3 * _KWH_PER_BTU,
}
_NEED_HEAT_CONTENT = ("m3", "ft3", "ccf", "mcf", "l", "gal", "kg", "lb", "klb")
_SPELLINGS = {
    "therms": "therm",
    "ton": "tons",
    "tonhour": "ton-hours",
    "tonh": "ton-hours",
    "tonhr": "ton-hours",
    "kwhr": "kWh",
}
_SECONDS = {
    "s": 1,
    "sec": 1,
    "second": 1,
    "m": 60,
    "min": 60,
    "minute": 60,
    "h": 3600,
    "hr": 3600,
    "hour": 3600,
    "d": 86400,
    "day": 86400,
}


class Unit(NamedTuple):
    name: str
    factor: float  # to kWh, or to kW if it is a power
    is_power: bool
    needs_heat_content: bool = False


def _folded(text: str) -> str:
    return re.sub(r"[\s_·-]", "", text).lower().replace("³", "3")


_UNITS = {
    **{_folded(name): Unit(name, factor, is_power=False) for name, factor in _ENERGY_KWH.items()},
    **{_folded(name): Unit(name, factor, is_power=True) for name, factor in _POWER_KW.items()},
    **{name: Unit(name, 1.0, is_power=False, needs_heat_content=True) for name in _NEED_HEAT_CONTENT},
}


def find_unit(text: str) -> Unit | None:
    """Letter case is free, except that milliwatts are never taken for megawatts.

    >>> find_unit("KWH").name, find_unit("mW")
    ('kWh', None)
    """
    if text.strip().startswith(("mW", "mJ")):
        return None
    folded = _folded(text)
    return _UNITS.get(_folded(_SPELLINGS.get(folded, folded)))


def parse_unit(text: str) -> Unit:
    if unit := find_unit(text):
        return unit
    names = [*_ENERGY_KWH, *_POWER_KW, *_NEED_HEAT_CONTENT]
    raise ValueError(f"{text!r} is not a unit.{suggestion(text, names)} The units are {', '.join(names)}")


def suggestion(word: str, choices: list[str]) -> str:
    by_lower_case = {choice.lower(): choice for choice in choices}
    near = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[near[0]]!r}?" if near else ""


def parse_duration_s(text: str) -> float:
    """
    >>> parse_duration_s("1h 30min")
    5400.0
    """
    parts = re.findall(r"(\d+(?:\.\d+)?) *([a-z]+?)s? *(?=\d|$)|(.)", str(text).strip().lower())
    if not parts or any(stray or unit not in _SECONDS for _, unit, stray in parts) or str(text).endswith("ms"):
        raise ValueError(f'{text!r} is not a length of time; write it with its unit, like "90s", "15m", "2h" or "1d"')
    seconds = sum(float(number) * _SECONDS[unit] for number, unit, _ in parts)
    if not 0 < seconds <= 31 * _SECONDS["d"]:
        raise ValueError(f"{text!r} must be longer than zero and at most 31 days")
    return seconds


def celsius(degrees: float, unit: str) -> float:
    return {"C": degrees, "F": (degrees - 32) / 1.8, "K": degrees - 273.15}[unit]
