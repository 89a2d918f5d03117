"""Derived meters: sums and differences of others. They are worked out when read, so they never go stale."""

from typing import NamedTuple

import numpy as np

from metercast.agent.config.schema import Config, Derived, matches
from metercast.agent.store import meters
from metercast.agent.store.database import Store
from metercast.agent.store.meters import StoredMeter
from metercast.agent.units import suggestion
from metercast.forecasters.series.arrays import Floats, Mask
from metercast.forecasters.series.derived import Total, add_up
from metercast.forecasters.series.hours import NO_HOURS, Hours, Quality, fold_into_halves, kwh_in_steps
from metercast.forecasters.series.site_time import WEEK


class DerivedMeter(NamedTuple):
    id: str
    site: str
    kind: str
    parts: dict[str, float]  # measured meters, and how many times each counts


def resolve_derived(config: Config, measured: list[StoredMeter]) -> tuple[list[DerivedMeter], list[str]]:
    """The derived meters that can be worked out, and why the others can't. One may use those defined above it."""
    if not config.needed_derived:
        return [], []
    known = {meter.id: DerivedMeter(meter.id, meter.site, meter.kind, {meter.id: 1.0}) for meter in measured}
    resolved, faults = [], []
    for definition in config.needed_derived:
        try:
            terms, place = _terms(definition, known, measured)
        except ValueError as error:
            faults.append(f"The derived meter {definition.id!r} is left out: {error}")
            continue
        parts: dict[str, float] = {}
        for term, sign in terms.items():
            for part, times in known[term].parts.items():
                parts[part] = parts.get(part, 0.0) + sign * times
        known[definition.id] = DerivedMeter(definition.id, *place, parts)
        resolved.append(known[definition.id])
    return resolved, faults


def _terms(
    definition: Derived, known: dict[str, DerivedMeter], measured: list[StoredMeter]
) -> tuple[dict[str, float], tuple[str, str]]:
    """The meters that it names, with their signs; and their site and kind."""
    if definition.id in known:
        raise ValueError("a stored meter has this id; rename or delete one of them")
    like = [one.id for one in measured if definition.kind in (None, one.kind) and definition.site in (None, one.site)]
    terms: dict[str, float] = {}
    for sign, patterns in ((1.0, definition.add), (-1.0, definition.subtract)):
        for pattern in patterns:
            if not (ids := [pattern] if pattern in known else [meter for meter in like if matches(meter, [pattern])]):
                raise ValueError(f"no meter matches {pattern!r} yet.{suggestion(pattern, list(known))}")
            terms |= dict.fromkeys(ids, sign)
    if len(places := sorted({(known[term].site, known[term].kind) for term in terms})) > 1:
        raise ValueError(f"its parts are of different kinds or sites, {places}; choose one with kind or site")
    return terms, places[0]


def derived_hours(store: Store, parts: dict[int, float], start: int, stop: int, *, quarters: bool = False) -> Hours:
    """From the keys of its parts, and how many times each counts. Its first and last hours are known."""
    keys, signs = list(parts), np.array(list(parts.values()), np.float32)
    first, end = meters.span_of_hours(store, keys)
    if (start := max(start, first)) >= (stop := min(stop, end)):
        return NO_HOURS
    last_week = np.isfinite(meters.read_block(store, keys, end - WEEK, end).kwh).any(axis=0)
    latest = end - WEEK + int(np.flatnonzero(last_week).max(initial=0))
    reader = _PartsReader(store, keys, signs, range(start, stop), quarters)
    total = add_up(signs, reader.hours, reader.read, lambda part: meters.read_hours(store, keys[part]), latest)
    quality = np.where(total.estimated, Quality.ESTIMATED.value, reader.quality * np.isfinite(total.kwh))
    return Hours(start, total.kwh, quality.astype(np.uint8), reader.quarters(total) if quarters else None).trimmed()


class _PartsReader:
    """Reads a few parts at a time for their sum, and meanwhile gathers its qualities and its quarters."""

    def __init__(self, store: Store, keys: list[int], signs: Floats, hours: range, quarters: bool) -> None:
        self._store, self._keys, self._signs, self.hours, self._wants_quarters = store, keys, signs, hours, quarters
        self.quality, self._quarters = np.zeros(len(hours), np.uint8), np.zeros((len(hours), 4))
        self._lacks_halves, self._lacks_quarters = np.zeros((2, len(hours)), bool)

    def read(self, some: slice) -> tuple[Floats, Mask]:
        start, stop = self.hours.start, self.hours.stop
        block = meters.read_block(self._store, self._keys[some], start, stop, quarters=self._wants_quarters)
        # Qualities are numbered so that a sum takes the highest of its parts'.
        self.quality = np.maximum(self.quality, block.quality.max(axis=0))
        if block.quarters is not None:
            steps = kwh_in_steps(np.nan_to_num(block.kwh), block.quarters, 4)
            self._quarters += np.tensordot(self._signs[some], steps, 1)
            runs = np.abs(steps) @ np.ones(4, np.float32) > 0  # an idle hour needs no finer readings
            self._lacks_halves |= (runs & np.isnan(block.quarters[..., 0])).any(axis=0)
            self._lacks_quarters |= (runs & np.isnan(block.quarters[..., 1])).any(axis=0)
        return block.kwh, block.estimated

    def quarters(self, total: Total) -> Floats:
        """Quarters where every part has them, or else halves, in the form of `Hours.quarters`."""
        fold_into_halves(quarters := self._quarters.astype(np.float32), self._lacks_quarters)
        quarters[self._lacks_halves | np.isnan(total.kwh) | total.estimated] = np.nan
        return quarters
