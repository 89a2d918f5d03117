"""The warning that the demand interval in progress is heading past a limit or a new peak. It follows no cycle."""

from typing import Any

import numpy as np

from metercast.agent.site.demand import LOOKS_BACK_S, Heading
from metercast.agent.site.warnings.open_warnings import power_in_words
from metercast.agent.store.events import Event
from metercast.forecasters.series.site_time import SiteTime

LIVE_KIND = "demand"
PEAK_MARGIN = 1.02  # or a flat load, which is always about at its peak, would keep raising it
_CLEAR_BELOW = 0.97  # of the level


class DemandWarnings:
    """One stays open while interval after interval heads too high."""

    def __init__(self, open_events: list[Event]) -> None:
        self.open = {event.meter: event for event in open_events if event.kind == LIVE_KIND}

    def review(self, headings: list[Heading], time: SiteTime, now_s: float) -> list[Event]:
        """Returns those that were raised or cleared."""
        watched = {heading.meter for heading in headings}
        changed = [
            self._clear(meter, "withdrawn", "The meter no longer has a limit or a demand price.", now_s)
            for meter in self.open.keys() - watched
        ]
        for heading in headings:
            if event := self.open.get(heading.meter):
                changed += self._follow(event, heading, time, now_s)
            elif heading.is_live and (
                heading.projected_kw > heading.limit_kw or heading.projected_kw > PEAK_MARGIN * heading.peak_to_beat_kw
            ):
                first = {"_start_s": heading.start_s, "_level_kw": heading.level_kw}
                event = self.open[heading.meter] = Event(heading.meter, LIVE_KIND, now_s, details=first)
                _update(event, heading, time, now_s)
                changed.append(event)
        return changed

    def _follow(self, event: Event, heading: Heading, time: SiteTime, now_s: float) -> list[Event]:
        interval_s, details = heading.end_s - heading.start_s, event.details
        ended = max((heading.start_s - details["_start_s"]) // interval_s, 0)
        highest_kw = float(np.fmax.reduce(heading.ended_kw[::-1][:ended], initial=details.get("highest_kw", np.nan)))
        if np.isfinite(highest_kw):
            details["highest_kw"] = round(highest_kw, 3)
        # A new peak raises the level, so the outcome is judged against the level as it was first.
        level_kw = details["_level_kw"] if heading.level_kw != heading.limit_kw else heading.limit_kw
        level = power_in_words(level_kw, heading.unit)
        if heading.is_live and heading.projected_kw >= _CLEAR_BELOW * heading.level_kw:
            _update(event, heading, time, now_s)
            return []
        if not heading.is_live and np.isfinite(heading.power_kw):
            return []  # its readings may come only as each interval ends
        if highest_kw > level_kw:
            outcome, message = (
                "passed",
                f"Demand passed {level}, and reached {power_in_words(highest_kw, heading.unit)}.",
            )
        elif not heading.is_live or (ended and np.isnan(highest_kw)) or now_s - details["_seen_s"] > LOOKS_BACK_S:
            outcome, message = "unknown", f"Too few readings came to tell whether demand passed {level}."
        elif ended:
            outcome, message = "kept", f"Demand stayed within {level}."
        else:
            outcome, message = "unlikely", f"Demand is no longer heading past {level}."
        return [self._clear(heading.meter, outcome, message, now_s)]

    def _clear(self, meter: str, outcome: str, message: str, now_s: float) -> Event:
        event = self.open.pop(meter)
        event.cleared_s, event.message, event.details = (
            now_s,
            message,
            event.details | {"outcome": outcome, "shed_kw": 0},
        )
        return event


def _update(event: Event, heading: Heading, time: SiteTime, now_s: float) -> None:
    def in_words(kw: float) -> str:
        return power_in_words(kw, heading.unit)

    level = "its limit" if heading.level_kw == heading.limit_kw else "the level of a new monthly peak"
    shed_kw, until = heading.shed_kw(now_s), time.iso_at(heading.end_s)
    event.message = (
        f"Demand in the interval that ends at {until[11:16]} is heading for {in_words(heading.projected_kw)}, "
        f"{'above' if shed_kw else 'close to'} {level}, {in_words(heading.level_kw)}."
    )
    if shed_kw > heading.power_kw:
        event.message += " It is too late to keep this interval within it, but not the next."
    elif shed_kw:
        event.message += f" Shedding {in_words(shed_kw)} until then would keep within it."
    figures: dict[str, Any] = {"projected_kw": heading.projected_kw, "level_kw": heading.level_kw, "shed_kw": shed_kw}
    event.details = (
        event.details | {name: round(kw, 3) for name, kw in figures.items()} | {"end": until, "_seen_s": now_s}
    )
