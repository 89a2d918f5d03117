"""What the warnings are judged on."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from metercast.agent.config.schema import Config
from metercast.agent.readings.stamp_offsets import WrongClock, wrong_clocks
from metercast.agent.site.site_forecasts import SiteForecasts
from metercast.agent.store import events, meters
from metercast.agent.store.database import Store
from metercast.agent.store.tallies import read_tallies
from metercast.forecasters.engine.window import Window
from metercast.forecasters.series.arrays import Floats, Ints, Mask
from metercast.forecasters.series.history import RECENT_HOURS
from metercast.forecasters.series.kinds import unit_of


@dataclass(frozen=True)
class Notices:
    """What the store says of meters, by id, beyond their hours."""

    accepted_s: dict[str, float] = field(default_factory=dict)  # when a user last accepted its use
    expected_by_s: dict[str, float] = field(default_factory=dict)  # until when its silence is ordinary for it
    first_heard_s: dict[str, float] = field(default_factory=dict)  # the time of its first reading
    wrong_unit: dict[str, str] = field(default_factory=dict)  # the advice
    wrong_clock: dict[str, WrongClock] = field(default_factory=dict)


def read_notices(store: Store) -> Notices:
    with store.transaction(write=False):
        notices = Notices(accepted_s=events.read_acceptances(store), wrong_clock=wrong_clocks(store))
        stored = meters.all_meters(store)
        for place, tally in read_tallies(store, [meter.key for meter in stored]):
            notices.expected_by_s[stored[place].id] = tally.expected_by_s
            notices.first_heard_s[stored[place].id] = min(tally.eras_s.values(), default=(0.0,))[0]
            if tally.unit_jump:
                notices.wrong_unit[stored[place].id] = tally.unit_jump.advice
    return notices


@dataclass(frozen=True)
class Evidence:
    config: Config
    forecasts: SiteForecasts
    window: Window
    notices: Notices

    @cached_property
    def recent_kwh(self) -> Floats:
        """[meters, 15 days]. Each row ends at the meter's own last known hour. Excluded hours are unknown."""
        kwh = self._recent(self.window.history.kwh, self.window.history.first_hour, np.nan)
        for rows, start, stop in self.window.site_meters.exclusions:
            if stop > self.forecasts.origin - 2 * RECENT_HOURS:
                hours = self.recent_hours(rows)
                excluded = (start <= hours) & (hours < stop)
                kwh[rows] = np.where(excluded, np.nan, kwh[rows])
        return kwh

    @cached_property
    def recent_measured_kwh(self) -> Floats:
        """Also without estimated hours, whose shape is only a guess."""
        estimated = self.window.latest_estimated
        return np.where(self._recent(estimated, self.window.origin - estimated.shape[1], True), np.nan, self.recent_kwh)

    @cached_property
    def is_solar(self) -> Mask:
        return np.array([kind == "solar" for kind in self.forecasts.kinds], bool)

    def recent_hours(self, rows: int | Ints) -> Ints:
        """The hour numbers of `recent_kwh[rows]`."""
        return self.forecasts.last_known[rows, None] + np.arange(1 - RECENT_HOURS, 1)

    def kwh_between(self, row: int, start: int, stop: int) -> Floats:
        """What was really used, which for the last month takes in excluded hours, as the bill does."""
        history, latest_kwh, hours = self.window.history, self.window.latest_kwh[row], np.arange(start, stop)
        place = hours - self.window.origin + len(latest_kwh)
        older_kwh = history.load_at(np.array([row]), hours - history.first_hour)
        return np.where(place >= 0, latest_kwh.take(place, mode="clip"), older_kwh)

    def metered_kwh_between(self, row: int, start: int, stop: int) -> Floats:
        """The same, with the last month's estimated hours unknown."""
        unmetered, place = self.window.latest_unmetered(np.array([row]))[0], np.arange(start, stop) - self.window.origin
        is_estimate = unmetered.take(place + len(unmetered), mode="clip")
        return np.where(is_estimate, np.nan, self.kwh_between(row, start, stop))

    def unit(self, row: int) -> str:
        return unit_of(self.forecasts.kinds[row])

    def _recent(self, table: np.ndarray, first_hour: int, blank: float) -> np.ndarray:
        starts = self.forecasts.last_known + 1 - RECENT_HOURS - first_hour
        recent: np.ndarray = sliding_window_view(table, RECENT_HOURS, axis=1)[np.arange(len(starts)), starts.clip(0)]
        recent[starts < 0] = blank
        return recent
