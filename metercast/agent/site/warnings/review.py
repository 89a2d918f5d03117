"""One site's warnings: the review that follows each cycle, and what of it outlives a restart."""

from collections.abc import Container
from dataclasses import replace
from typing import NamedTuple

from metercast.agent.config.schema import Config
from metercast.agent.site.site_forecasts import SiteForecasts
from metercast.agent.site.warnings import budgets, peaks, readings, use
from metercast.agent.site.warnings.demand import LIVE_KIND
from metercast.agent.site.warnings.evidence import Evidence, Notices, read_notices
from metercast.agent.site.warnings.open_warnings import OpenWarnings
from metercast.agent.store import events
from metercast.agent.store.database import Store
from metercast.agent.store.events import Event
from metercast.forecasters.engine.window import Window
from metercast.forecasters.monitoring.drift import Drift
from metercast.forecasters.series.arrays import Mask

KINDS = (  # the most urgent first
    *("wrong_unit", "silent", "stuck", "collapse", "unusual_use"),
    *("peak_limit", "daily_budget", "peak_month", "wrong_clock", "drift"),
)


class Review(NamedTuple):
    changed: list[Event]  # raised or cleared just now
    still_open: list[Event]  # copies, which later reviews leave alone


class Warnings:
    """Each cycle calls `read`, `review` and `save`. If the store fails, `review` works from what was last read."""

    def __init__(self, config: Config, site: str) -> None:
        self._config, self._site = config, site
        self._open: dict[tuple[str, str], Event] = {}
        self._patience_hours: dict[str, int] = {}  # of meters that are known to report late
        self._notices: Notices | None = None
        self._unsaved: list[Event] = []

    def carry_on_from(self, earlier: Warnings) -> None:
        self._open, self._patience_hours = earlier._open, earlier._patience_hours
        self._notices, self._unsaved = earlier._notices, earlier._unsaved

    def read(self, store: Store, *, readings_are_new: bool = True) -> None:
        if not self._notices:
            stored = events.open_events(store, self._site)
            self._open |= {(event.meter, event.kind): event for event in stored if event.kind != LIVE_KIND}
            self._patience_hours |= store.note(f"patience_hours/{self._site}", {})
        if readings_are_new or not self._notices:
            self._notices = read_notices(store)

    def review(self, forecasts: SiteForecasts, window: Window, drifts: list[Drift], drifting: Mask) -> Review:
        evidence = Evidence(self._config, forecasts, window, self._notices or Notices())
        warnings = OpenWarnings(self._open, forecasts)
        readings.review_units_and_clocks(evidence, warnings)
        readings.review_silence(evidence, warnings, self._patience_hours)
        readings.review_stuck(evidence, warnings)
        use.review_collapse(evidence, warnings)
        use.review_unusual_use(evidence, warnings)
        use.review_drift(evidence, warnings, drifts, drifting)
        peaks.review_peaks(evidence, warnings)
        budgets.review_budgets(evidence, warnings)
        self._unsaved += warnings.changed
        return Review(warnings.changed, [replace(event) for event in self._open.values()])

    def save(self, store: Store, now_s: float, kept: Container[str]) -> None:
        updated = (event for event in self._open.values() if event.meter not in kept)
        with store.transaction():
            events.write_events(store, self._site, [*self._unsaved, *updated], now_s)
            store.set_note(f"patience_hours/{self._site}", self._patience_hours)
        self._unsaved = []
