"""Where the demand interval in progress is heading, for a site's meters that have a limit or a demand price."""

from typing import Any, NamedTuple

import numpy as np

from metercast.agent.config.schema import Config
from metercast.agent.readings.progress import latest_of, latest_spans
from metercast.agent.records.catalogue import Catalogue
from metercast.agent.records.tariffs import site_tariffs
from metercast.agent.site.month import only_known, published
from metercast.agent.site.snapshot import Snapshot
from metercast.agent.store.latest_readings import LatestReadings
from metercast.forecasters.billing.tariff import billing_period
from metercast.forecasters.engine.demand import SHARE_OF_LAST_WEEKS_PEAK
from metercast.forecasters.engine.outlook import NO_TARIFF
from metercast.forecasters.models.quarter_hours import SPLIT_HOURS
from metercast.forecasters.monitoring.projection import projected_kw
from metercast.forecasters.series.arrays import Doubles
from metercast.forecasters.series.kinds import unit_of
from metercast.forecasters.series.site_time import HOUR_S
from metercast.forecasters.series.spec import MEAN, P10, P90

LOOKS_BACK_S = 5400  # which covers all that the last hourly cycle can't have seen
_FRESH_S = 300
_VALID_S = 150
_NO_READINGS = np.empty(0)


class Heading(NamedTuple):
    """One meter's interval in progress. Powers that are not known are NaN."""

    meter: str
    unit: str
    start_s: int
    end_s: int
    is_live: bool  # its readings are recent, so this is more than a forecast
    so_far_kwh: float
    power_kw: float
    projected_kw: float
    forecast_kw: float
    limit_kw: float
    peak_kw: float
    peak_s: float
    peak_to_beat_kw: float  # NaN unless a new peak now would be charged for
    ended_kw: Doubles  # of the intervals just before, oldest first

    @property
    def level_kw(self) -> float:
        return float(np.fmin(self.limit_kw, self.peak_to_beat_kw))

    def shed_kw(self, now_s: float) -> float:
        """How much less for the rest of the interval would keep it within the level."""
        over_kw = float(np.maximum(self.projected_kw - self.level_kw, 0))
        return over_kw * (self.end_s - self.start_s) / max(self.end_s - now_s, 1)


class SiteDemand:
    """It needs no forecast, but uses the last snapshot's if there is one."""

    def __init__(self, config: Config, site: str, catalogue: Catalogue) -> None:
        self.site, self.time = site, config.all_sites[site].time
        self._per_hour = config.all_sites[site].demand_intervals_an_hour
        found = [catalogue.find(meter) for meter in catalogue.ids if config.shard.owns(meter)]
        kinds = {one.id: one.kind for one in found if one.site == site and one.kind != "solar"}
        ids = [meter for meter in kinds if not config.settings_of(meter).ignore]
        billed = site_tariffs(config, site, ids, [kinds[meter] for meter in ids])
        tariffs = {ids[row]: tariff for _, tariff, rows in billed for row in rows.tolist()}
        self._watched = {
            meter: (unit_of(kinds[meter]), limit_kw or np.nan, tariffs.get(meter, NO_TARIFF))
            for meter in ids
            if (limit_kw := config.settings_of(meter).limit_kw) or tariffs.get(meter, NO_TARIFF).demand_price
        }
        parts = [catalogue.derived[one].parts if one in catalogue.derived else {one: 1.0} for one in self._watched]
        self.keys = {part: catalogue.stored[part].key for its_parts in parts for part in its_parts}  # the measured ones
        place_of = {part: place for place, part in enumerate(self.keys)}
        self._places = [place_of[part] for its_parts in parts for part in its_parts]
        self._signs = np.array([sign for its_parts in parts for sign in its_parts.values()])
        self._starts = np.cumsum([0, *map(len, parts)])[:-1]

    def headings(self, latest: LatestReadings, snapshot: Snapshot | None, now_s: float) -> list[Heading]:
        if not self._watched:
            return []
        time, interval_s, hour = self.time, HOUR_S // self._per_hour, self.time.hour_of(now_s)
        start_s = int(now_s - (now_s - time.phase_s) % interval_s)
        edges_s = start_s + interval_s * np.arange(1 - LOOKS_BACK_S // interval_s, 2.0)
        misread = {event.meter for event in snapshot.events if event.kind == "wrong_unit"} if snapshot else set()
        records = (_NO_READINGS if part in misread else latest.records[key] for part, key in self.keys.items())
        progress, known_until_s, ended_kw = latest_of(
            [latest_spans(its_records, latest.sources, time, now_s) for its_records in records], edges_s, now_s
        )
        forecast_kw, spread_kw = self._forecast_kw(snapshot, hour, (start_s - time.start_s(hour)) // interval_s)
        heading_kw = projected_kw(progress, interval_s, forecast_kw, spread_kw)
        so_far_kwh = np.where(np.isnan(progress.slots_kw[:, -1]), np.nan, progress.so_far_kwh)

        # A part with neither readings nor a forecast has retired, and counts as nothing.
        counts = np.isfinite(heading_kw)[self._places]
        has_parts = np.logical_or.reduceat(counts, self._starts)
        is_live = np.logical_or.reduceat((now_s - known_until_s < _FRESH_S)[self._places], self._starts)
        of_parts = np.column_stack([so_far_kwh, progress.slots_kw[:, -1], heading_kw, forecast_kw, ended_kw])
        signed = self._signs[:, None] * of_parts[self._places]
        sums = np.add.reduceat(np.where(counts[:, None], signed, 0), self._starts)
        sums[~has_parts] = np.nan

        headings, terms = [], {}
        for (meter, (unit, limit_kw, tariff)), live, figures in zip(self._watched.items(), is_live, sums, strict=True):
            if id(tariff) not in terms:
                period, first = billing_period(time, tariff.billing_day, hour), time.hour_of(edges_s[0])
                window = tariff.in_demand_window(time, first, hour + 1, self._per_hour)
                charged = window[(edges_s[:-1].astype(int) - time.start_s(first)) // interval_s]
                terms[id(tariff)] = period.start, charged & (edges_s[:-1] >= time.start_s(period.start))
            period_start, charged = terms[id(tariff)]
            ended = np.where(charged[:-1], figures[4:], np.nan)
            peak_kw, peak_s, to_beat_kw = _peak(snapshot, meter, period_start, ended, edges_s)
            to_beat_kw = to_beat_kw if tariff.demand_price and charged[-1] and to_beat_kw > 0 else np.nan
            so_far, power, heading, forecast = figures[:4].tolist()
            interval = meter, unit, start_s, start_s + interval_s, bool(live)
            headings.append(
                Heading(*interval, so_far, power, heading, forecast, limit_kw, peak_kw, peak_s, to_beat_kw, figures[4:])
            )
        return headings

    def fields(self, heading: Heading, is_warned: bool, now_s: float) -> dict[str, Any]:
        """As they are published."""
        iso_at = self.time.iso_at
        powers = ("power_kw", "projected_kw", "forecast_kw", "limit_kw", "level_kw", "peak_kw")
        fields = {
            "meter": heading.meter,
            "unit": heading.unit,
            "issued_at": iso_at(now_s),
            "valid_until": iso_at(now_s + _VALID_S),
            "start": iso_at(heading.start_s),
            "end": iso_at(heading.end_s),
            "live": heading.is_live,
            f"so_far_{heading.unit.lower()}": published(heading.so_far_kwh),
            **{name: published(getattr(heading, name)) for name in powers},
            "peak_at": None if np.isnan(heading.peak_kw) else iso_at(heading.peak_s),
            "shed_kw": published(heading.shed_kw(now_s)),
            "warning": is_warned,
        }
        return only_known(fields)

    def _forecast_kw(self, snapshot: Snapshot | None, hour: int, step: int) -> tuple[Doubles, Doubles]:
        """Of each measured meter: the interval's expected power, and half of the width of its 80 % interval."""
        kw = np.full((len(self.keys), MEAN + 1), np.nan)
        if snapshot and 0 <= (lead := hour - snapshot.origin) < SPLIT_HOURS:
            rows = np.array([snapshot.row_of.get(part, -1) for part in self.keys], np.int64)
            steps = snapshot.in_steps(rows[rows >= 0], range(lead, lead + 1), self._per_hour)
            kw[rows >= 0] = self._per_hour * steps[:, step]
        return kw[:, MEAN], (kw[:, P90] - kw[:, P10]) / 2


def _peak(
    snapshot: Snapshot | None, meter: str, period_start: int, ended_kw: Doubles, starts_s: Doubles
) -> tuple[float, float, float]:
    """The period's peak so far, its time, and the level that a new one must pass to matter."""
    peak_kw = peak_s = to_beat_kw = np.nan
    if not snapshot:
        return peak_kw, peak_s, to_beat_kw
    if found := snapshot.outlook.places.get(snapshot.row_of.get(meter, -1)):
        (_, _, period, demand, _), place = found
        to_beat_kw = float(demand.peak_to_beat_kw[place])
        if period.start == period_start:
            peak_kw, peak_s = float(demand.peak_kw[place]), float(demand.peak_s[place])
        else:
            to_beat_kw *= SHARE_OF_LAST_WEEKS_PEAK
    highest_kw = float(np.fmax.reduce(ended_kw))
    if highest_kw > np.nan_to_num(peak_kw, nan=-np.inf) + 1e-3:
        peak_kw, peak_s = highest_kw, float(starts_s[np.nanargmax(ended_kw)])
    return peak_kw, peak_s, float(np.fmax(to_beat_kw, peak_kw)) if found else np.nan
