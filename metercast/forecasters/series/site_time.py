"""A site's hours: numbered from 1970, and starting on its local hour boundaries."""

from dataclasses import dataclass, field
from datetime import date, datetime
from zoneinfo import ZoneInfo

import numpy as np

from metercast.forecasters.series.arrays import Ints

DAY, WEEK = 24, 168  # in hours
HOUR_S = 3600
DAY_S = 86400


@dataclass
class SiteTime:
    """Converts between Unix seconds and a site's hour numbers.

    >>> india = SiteTime(ZoneInfo("Asia/Kolkata"))
    >>> india.iso(india.hour_of(1_800_000_000))
    '2027-01-15T13:00:00+05:30'
    """

    zone: ZoneInfo
    phase_s: int = field(init=False)

    def __post_init__(self) -> None:
        # A fixed date, so that an hour's number never depends on when it is asked for.
        self.phase_s = -self.offset_s(1_751_328_000) % HOUR_S

    def offset_s(self, time_s: float) -> int:
        offset = datetime.fromtimestamp(time_s, self.zone).utcoffset()
        return int(offset.total_seconds()) if offset else 0

    def hour_of(self, time_s: float) -> int:
        return int((time_s - self.phase_s) // HOUR_S)

    def midnight(self, day: date) -> int:
        """The hour with which a local day begins."""
        return self.hour_of(datetime(day.year, day.month, day.day, tzinfo=self.zone).timestamp())

    def start_s(self, hour: int) -> int:
        return hour * HOUR_S + self.phase_s

    def local(self, hour: int) -> datetime:
        return datetime.fromtimestamp(self.start_s(hour), self.zone)

    def iso(self, hour: int) -> str:
        return self.local(hour).isoformat()

    def iso_at(self, time_s: float) -> str:
        return datetime.fromtimestamp(time_s, self.zone).isoformat(timespec="seconds")

    def in_words(self, hour: int) -> str:
        return self.in_words_at(self.start_s(hour))

    def in_words_at(self, time_s: float) -> str:
        time = datetime.fromtimestamp(time_s, self.zone)
        return f"{time:%a} {time.day} {time:%b %H:%M}"

    def wall_hours(self, start: int, stop: int) -> Ints:
        """What the local clock shows at each hour, as hours since 1970."""
        starts_s = np.arange(start, stop) * HOUR_S + self.phase_s
        offsets_s = np.empty(len(starts_s), np.int64)
        for day in range(0, len(starts_s), DAY):
            times = starts_s[day : day + DAY].tolist()
            first = self.offset_s(times[0])
            steady = first == self.offset_s(times[-1])
            offsets_s[day : day + DAY] = first if steady else [self.offset_s(time_s) for time_s in times]
        return (starts_s + offsets_s) // HOUR_S
