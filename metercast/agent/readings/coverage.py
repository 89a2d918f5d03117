"""Find hours of the day that a meter's readings never cover, and say what would mend that."""

import math

import numpy as np

from metercast.agent.config.source import Source
from metercast.agent.store import layers, meters, readings, tallies
from metercast.agent.store.database import Store
from metercast.agent.store.meters import StoredMeter
from metercast.forecasters.series.arrays import Mask
from metercast.forecasters.series.site_time import DAY, HOUR_S, WEEK, SiteTime

_LOOKED_AT_HOURS = 2 * WEEK
_FEWEST_HOURS = 2 * DAY


def blind_hours(store: Store, meter: StoredMeter, site_time: SiteTime) -> str | None:
    """Sentences on any hours of the day that were never measured in its last two weeks of readings."""
    tally = tallies.read_tally(store, meter.key)
    if tally.unit_jump:
        return tally.unit_jump.advice
    if not tally.eras_s:
        return None
    stop = site_time.hour_of(tally.last_reading_s)
    start = max(stop - _LOOKED_AT_HOURS, site_time.hour_of(min(first_s for first_s, _ in tally.eras_s.values())) + 1)
    if stop - start < _FEWEST_HOURS:
        return None
    measured = np.isfinite(layers.MEASURED.read_one(store, meter.key, start, stop))
    hour_of_day = site_time.wall_hours(start, stop) % DAY
    blind = np.bincount(hour_of_day[measured], minlength=DAY) == 0
    if not blind.any():
        return None
    is_estimated = meters.read_hours(store, meter.key, start, stop).cut(start, stop).estimated[blind[hour_of_day]].any()
    source = readings.read_sources(store, meter.key)[max(tally.eras_s)].source
    longest_silence_s = max((silence.end_s - silence.start_s for silence in tally.silences), default=0)
    state = "only ever estimated" if is_estimated else "never known"
    return f"{_in_words(blind)} {state}. {_remedy(source, longest_silence_s, bool(is_estimated))}"


def _in_words(blind: Mask) -> str:
    if blind.all():
        return "Its hours are"
    starts, stops = np.flatnonzero(blind & ~np.roll(blind, 1)), np.flatnonzero(~blind & np.roll(blind, 1))
    stops = np.roll(stops, -int(stops[0] < starts[0]))
    ranges = (f"from {start:02}:00 to {stop:02}:00" for start, stop in zip(starts, stops, strict=True))
    return f"Its hours {' and '.join(ranges)} are"


def _remedy(source: Source, longest_silence_s: float, is_estimated: bool) -> str:
    if is_estimated:
        return "It is silent then, while its counter moves on. To measure them, make the device report every hour."
    if source.reading == "power":
        hours = math.ceil(1.25 * max(longest_silence_s, 2 * source.max_gap_s) / HOUR_S)
        return (
            f'It is silent or unavailable then. If it reports only when its power changes, set max_gap = "{hours}h" in '
            "its rule. If it also has an energy counter, read that instead."
        )
    if source.reading == "interval":
        return "Intervals are missing or overlap then. Check the rule's interval, or read the device's counter instead."
    if source.resets_daily:
        return "It is silent over its restart, which loses the evening's use. Read the device's lifetime total instead."
    return (
        'Its counter falls or leaps then. If it restarts each day, set resets = "daily" in its rule. If it can run '
        "backwards, set net = true."
    )
