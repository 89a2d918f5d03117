"""What a meter's raw values mean."""

from typing import Literal, NamedTuple

import numpy as np

from metercast.agent.units import Unit
from metercast.forecasters.series.site_time import HOUR_S

Reading = Literal["counter", "power", "interval"]
_THOUSANDFOLD_UNITS = (
    ("Wh", "kWh", "MWh"),
    ("W", "kW", "MW"),
    ("J", "kJ", "MJ", "GJ"),
    ("Btu", "kBtu", "MMBtu"),
    ("l", "m3"),
    ("l/h", "m3/h"),
    ("gal", "kgal"),
    ("ft3", "mcf"),
)


class Source(NamedTuple):
    reading: Reading
    factor: float  # from a raw value to kWh, or to kW if `is_power`; for water, to m3 or m3/h
    is_power: bool
    max_gap_s: float
    stamped: bool = True
    interval_s: float | None = None  # found from the stamps if it is not given
    stamp: Literal["start", "end"] = "end"
    max_kw: float | None = None
    rollover: float | None = None  # in raw units
    net: bool = False
    resets_daily: bool = False
    unit: str = ""  # its name, for messages

    @property
    def longest_gap_s(self) -> float:
        """`max_gap`, with room for a timer's jitter and for a day of 25 hours."""
        return 1.05 * self.max_gap_s

    def continues(self, earlier: Source) -> bool:
        """Whether values read this way may be compared with those read the earlier way."""
        meaning = ("reading", "factor", "is_power", "stamped", "interval_s", "stamp")
        return all(getattr(self, key) == getattr(earlier, key) for key in meaning)


class UnitJump(NamedTuple):
    """From `since_s` on, a meter's raw values have been `times` as large as before."""

    since_s: float
    times: float  # 1000 or 0.001
    value_before: float
    unit: str  # that the rule gives
    is_counter: bool
    until_s: float | None = None  # when they came back, if they have

    @property
    def advice(self) -> str:
        likely = _unit_that_gives(self.unit, self.times)
        change = f"Its values have become 1,000 times as {'large' if self.times > 1 else 'small'}"
        remedy = f'set unit = "{likely}" in its rule' if likely else f"multiply its rule's scale by {1 / self.times:g}"
        return (
            f"{change}, as if they were now in {likely or 'another unit'}, so its hours are unknown. If that is so, "
            f"{remedy}, and the hours will be recovered from the readings that are kept."
        ) + ("" if self.is_counter else " If the load really is that large, set max_kw in the rule.")


def _unit_that_gives(unit: str, times: float) -> str | None:
    """The unit in which the same amount has a value `times` as large."""
    for ladder in _THOUSANDFOLD_UNITS:
        if unit in ladder and 0 <= (place := ladder.index(unit) + (-1 if times > 1 else 1)) < len(ladder):
            return ladder[place]
    return None


def describe_source(
    reading: Reading,
    unit: Unit,
    scale: float,
    heat_content: float | None,
    max_gap_s: float | None,
    kind: str = "electricity",
) -> Source:
    factor = unit.factor_for(kind, heat_content) * scale
    amount, rate, example = ("a volume", "a flow", "m3/h") if kind == "water" else ("an energy", "a power", "kW")
    if reading == "counter" and unit.is_power:
        raise ValueError(
            f'a counter counts {amount}, but {unit.name} is {rate}; use {amount} unit, or the reading "power"'
        )
    if reading == "power" and not unit.is_power:
        raise ValueError(
            f'{unit.name} is {amount}, not {rate}; use a unit such as {example}, or the reading "counter" or "interval"'
        )
    if not scale or not np.isfinite(scale):
        raise ValueError("scale must be a number other than zero")
    max_gap_s = max_gap_s or (2 * HOUR_S if reading == "counter" else HOUR_S)
    return Source(reading, factor, unit.is_power, max_gap_s, unit=unit.name)
