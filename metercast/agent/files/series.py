"""What every kind of file is read into."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from metercast.agent.units import Unit
from metercast.forecasters.series.arrays import Doubles, Mask

StampEnd = Literal["start", "end"]


class Readings(NamedTuple):
    times_s: Doubles
    values: Doubles  # NaN where there is none
    ends_s: Doubles | None = None  # if the file states each value's period, which then starts at `times_s`
    estimated: Mask | None = None

    def where(self, keep: Mask) -> Readings:
        ends_s = None if self.ends_s is None else self.ends_s[keep]
        estimated = None if self.estimated is None else self.estimated[keep]
        return Readings(self.times_s[keep], self.values[keep], ends_s, estimated)


@dataclass
class Series:
    """One meter's readings in one file. They are loaded a meter at a time, as all of them might not fit in memory."""

    name: str
    file: str
    load: Callable[[], Readings]
    named_by_header: bool = False  # a header may say what is measured, and not where
    stamp: StampEnd = "start"
    unit: Unit | None = None  # of a format that describes itself; its values are each period's use
    kind: str | None = None
    exported_stamp: str | None = None  # one of its stamps, if `metercast export` wrote the file
