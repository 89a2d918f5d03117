"""Work out what a meter's new readings change in its hours. Nothing is written until `write_revisions`."""

from dataclasses import dataclass, field

import numpy as np

from metercast.agent.config.source import UnitJump
from metercast.agent.readings.eras import in_their_eras, mends_unit_jump
from metercast.agent.readings.estimates import SHAPE_HOURS
from metercast.agent.readings.hours import hours_of, provisional_hours, spans_and_unit_jump
from metercast.agent.readings.kept_readings import Stretch, with_context
from metercast.agent.readings.silences import note_arrivals
from metercast.agent.readings.spans import Spans
from metercast.agent.store import layers, readings, tallies
from metercast.agent.store.database import Store
from metercast.agent.store.readings import Records, StoredSource
from metercast.forecasters.series.arrays import Mask
from metercast.forecasters.series.hours import NO_HOURS, Hours, Quality
from metercast.forecasters.series.site_time import DAY_S, SiteTime

_MOVES_THAT_GIVE_CONTEXT = 3


@dataclass
class Revision:
    store: Store
    meter: int
    sources: dict[int, StoredSource]
    site_time: SiteTime
    tally: tallies.Tally
    changes: list[tuple[Stretch, Hours, Mask]] = field(default_factory=list)
    _needed_from_s: float = 0.0  # the readings from here on are kept however old they are

    def __post_init__(self) -> None:
        self._last_day = self.tally.last_reading_s // DAY_S

    def take(self, new: Records, now_s: float) -> Revision:
        if self.tally.last_reading_s > now_s + DAY_S > new["time_s"].max():  # the clock was ahead, and has been set
            self.tally.last_reading_s = self._last_day = 0.0
        new = in_their_eras(new, self.tally, self.sources)
        very_late = new["time_s"] < self.tally.pruned_before_s
        if very_late.any():
            self._fill_pruned_time(new[very_late])
            new = new[~very_late]
        if len(new):
            self._revise(new, float(new["time_s"].min()))
        return self

    def redo_estimates(self) -> Revision:
        """After an import, which may cover part of a silence, or show the meter's shape better."""
        span = layers.ESTIMATED.span(self.store, [self.meter])
        if span and self.site_time.start_s(span[1]) > self.tally.pruned_before_s:
            self._revise(np.empty(0, readings.RECORD), self.tally.pruned_before_s)
        return self

    def tidy(self, too_old_s: float) -> None:
        """Once a day for each meter, drop what is too old to keep."""
        tally, store = self.tally, self.store
        if tally.last_reading_s // DAY_S > self._last_day:
            pruned_before_s = readings.prune_chunks(store, self.meter, self._needed_from_s, too_old_s)
            tally.pruned_before_s = max(tally.pruned_before_s, pruned_before_s)
            layers.prune_quarters(store, self.meter, self.site_time.hour_of(tally.last_reading_s))
            tallies.write_tally(store, self.meter, tally)

    def _revise(self, new: Records, from_s: float) -> None:
        tally, site_time = self.tally, self.site_time
        latest = int(new["source"].max()) if len(new) else max(tally.eras_s)
        is_late, jump = from_s < tally.last_reading_s, tally.unit_jump
        stretch = self._stretch(new, latest, from_s)
        times_s, values = stretch.records["time_s"], stretch.records["value"]
        is_all = stretch.is_whole and not tally.pruned_before_s
        if is_all:  # a jump is remembered only for when its start is out of sight
            tally.latest_jump = None
        spans = self._spans_by_source(stretch.records, is_latest=True)

        revised_from_s = stretch.revised_from_s
        if jump != tally.unit_jump:  # one has begun or ended
            revised_from_s = min([revised_from_s, *(one.since_s - DAY_S for one in (jump, tally.latest_jump) if one)])
        first = site_time.hour_of(times_s[0] - (self.sources[latest].source.interval_s or 0))
        if not is_all:  # the readings may begin within an hour that earlier ones helped to cover
            first = max(site_time.hour_of(times_s[0]) + 1, site_time.hour_of(revised_from_s))
        hours = self._hours(spans, stretch.records, first, replacing=True)

        where = np.ones(len(hours.kwh), bool)
        if is_late and stretch.is_whole and not is_all:
            # The oldest kept readings have lost their context, so known hours there stay as they were worked out.
            moves = np.flatnonzero(values[1:] != values[:-1])[:_MOVES_THAT_GIVE_CONTEXT]
            trusted_from = site_time.hour_of(times_s[moves[-1] + 1 if len(moves) else 0]) + 1
            where = (np.arange(first, hours.stop) >= trusted_from) | (self._stored_quality(hours) == Quality.UNKNOWN)
        self.changes.append((stretch, hours, where))
        self._needed_from_s = float(times_s[0])

        last = int(stretch.records["source"][-1])
        last_value = np.nan if tally.unit_jump else float(values[-1])
        tally.estimates = tallies.Provisional(
            *provisional_hours(spans[last], float(times_s[-1]), last_value, self.sources[last].source, site_time)
        )
        note_arrivals(tally, np.sort(new["time_s"]), hours, site_time)

    def _stretch(self, new: Records, latest: int, from_s: float) -> Stretch:
        tally, source = self.tally, self.sources[latest].source
        bounds_s, jump = (tally.pruned_before_s, np.inf), tally.unit_jump
        if jump and mends_unit_jump(tally, latest, self.sources):
            stretch = with_context(self.store, self.meter, new, source, bounds_s, min(from_s, jump.since_s))
            tally.eras_s = {
                key: (min(first_s, jump.since_s), last_s) if key == latest else (first_s, min(last_s, jump.since_s - 1))
                for key, (first_s, last_s) in tally.eras_s.items()
            }
            tally.latest_jump = None
            records = stretch.records.copy()
            records["source"][records["time_s"] >= jump.since_s] = latest
            return stretch._replace(records=records, unfiled=records[len(records) - len(stretch.unfiled) :])
        stretch = with_context(self.store, self.meter, new, source, bounds_s, from_s)
        if source.reading != "counter" and not stretch.is_whole:
            # Whether a power has changed its unit can only be judged against days of it.
            values = np.nan_to_num(stretch.records["value"])
            first_new = stretch.records["time_s"].searchsorted(from_s)
            leaps = values[first_new:].max() > 100 * values[:first_new].max() > 0
            if leaps or (tally.latest_jump and from_s < tally.latest_jump.since_s + 2 * DAY_S):
                return with_context(self.store, self.meter, new, source, bounds_s, from_s - 2 * DAY_S)
        return stretch

    def _fill_pruned_time(self, new: Records) -> None:
        """Without the readings around them, very late ones may fill or measure an hour, but not change a known one."""
        source, bounds_s = self.sources[int(new["source"].max())].source, (-np.inf, self.tally.pruned_before_s)
        stretch = with_context(self.store, self.meter, new, source, bounds_s, float(new["time_s"].min()))
        spans = self._spans_by_source(stretch.records, is_latest=False)
        hours = self._hours(spans, stretch.records, self.site_time.hour_of(stretch.revised_from_s), replacing=False)
        stored = self._stored_quality(hours)
        improves = (stored == Quality.UNKNOWN) | ((stored == Quality.ESTIMATED) & (hours.qualities == Quality.MEASURED))
        self.changes.append((stretch, hours, improves))

    def _spans_by_source(self, records: Records, *, is_latest: bool) -> dict[int, Spans]:
        """For each source, newest first, the spans of its whole series as that source's settings read them."""
        tally, keys = self.tally, records["source"]
        present = [int(keys[0])] if (keys == keys[0]).all() else np.unique(keys)[::-1].tolist()
        spans = {}
        found: tuple[UnitJump | None, int] = (None, 0)  # the newest series' jump, if any has one
        for key in present:
            _, series, source = self.sources[key]
            members = [other for other in present if self.sources[other].series == series]
            own = records if members == present else records[np.isin(keys, members)]
            times_s, values = np.ascontiguousarray(own["time_s"]), np.ascontiguousarray(own["value"])
            jump = tally.latest_jump if series == tally.jump_series else None
            away_s = times_s[np.isnan(values)]
            spans[key], jump = spans_and_unit_jump(times_s, values, source, self.site_time, away_s, jump)
            if not found[0]:
                found = jump, series
        if is_latest and found[0]:
            tally.latest_jump, tally.jump_series = found
            if tally.unit_jump and tally.jump_series != self.sources[present[0]].series:  # another rule has taken over
                tally.latest_jump = tally.unit_jump._replace(until_s=np.inf)
        return spans

    def _hours(self, spans: dict[int, Spans], records: Records, first: int, *, replacing: bool) -> Hours:
        """The newest settings of each series fill its hours, but what earlier ones measured in their time stands."""
        site_time, filled_series = self.site_time, set()
        last_s = records["time_s"][-1] + max(self.sources[key].source.interval_s or 0 for key in spans)
        stop, hours = max(site_time.hour_of(last_s) + 2, first + 1), None
        for key, its_spans in spans.items():
            recent = its_spans.where(slice(int(its_spans.end_s.searchsorted(site_time.start_s(first), "right")), None))
            its_hours = hours_of(recent, site_time, self._known(recent, first if replacing else None)).cut(first, stop)
            if hours is None:
                hours = its_hours
            else:
                era_stop = site_time.hour_of(records["time_s"][records["source"] == key][-1])
                stands = (its_hours.qualities == Quality.MEASURED) & (np.arange(first, stop) < era_stop)
                is_new_series = self.sources[key].series not in filled_series
                hours = hours.overlaid(its_hours, np.isfinite(its_hours.kwh) if is_new_series else stands)
            filled_series.add(self.sources[key].series)
        assert hours is not None
        return hours

    def _known(self, spans: Spans, replaced_from: int | None) -> Hours:
        """What is stored around untimed spans: imports, and the measured hours that the spans don't replace."""
        if spans.untimed is None or not spans.untimed.any():
            return NO_HOURS
        start = self.site_time.hour_of(spans.start_s[0]) - SHAPE_HOURS
        stop = self.site_time.hour_of(spans.end_s[-1]) + 1
        measured, imported = (
            layer.read_one(self.store, self.meter, start, stop) for layer in (layers.MEASURED, layers.IMPORTED)
        )
        if replaced_from is not None:  # a first span that is untimed is shared out whole, as it was before
            measured[SHAPE_HOURS if spans.untimed[0] else max(replaced_from - start, 0) :] = np.nan
        return Hours(start, np.where(np.isnan(imported), measured, imported))

    def _stored_quality(self, hours: Hours) -> np.ndarray:
        measured, estimated = (
            np.isfinite(layer.read_one(self.store, self.meter, hours.first, hours.stop))
            for layer in (layers.MEASURED, layers.ESTIMATED)
        )
        return np.select([measured, estimated], [Quality.MEASURED, Quality.ESTIMATED], Quality.UNKNOWN)


def write_revisions(store: Store, revisions: list[Revision], now_s: float) -> None:
    layers.write_measured(store, [(one.meter, hours, where) for one in revisions for _, hours, where in one.changes])
    for one in revisions:
        for stretch, _, _ in one.changes:
            readings.replace_chunks(store, one.meter, stretch.stale_chunks, stretch.unfiled, now_s)
        if one.changes:
            tallies.write_tally(store, one.meter, one.tally)
