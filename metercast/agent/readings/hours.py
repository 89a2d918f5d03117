"""From readings to hours: the one path for live messages, replays and files. It does no I/O."""

import numpy as np

from metercast.agent.config.source import Source, UnitJump
from metercast.agent.limits import LARGEST_KW
from metercast.agent.readings.bursts import in_backlog
from metercast.agent.readings.counters import counter_spans
from metercast.agent.readings.estimates import SHAPE_HOURS, shared_out
from metercast.agent.readings.intervals import interval_spans
from metercast.agent.readings.power import power_spans
from metercast.agent.readings.spans import Spans
from metercast.agent.readings.unit_jumps import in_another_unit
from metercast.forecasters.series.arrays import Doubles, Floats, Mask
from metercast.forecasters.series.hours import NO_HOURS, Hours, Quality, fold_into_halves
from metercast.forecasters.series.site_time import HOUR_S, SiteTime

QUARTER_S = HOUR_S // 4
_TOLERANCE_S = 0.01
_JITTER_S = 120  # a span that reaches no further than this into an hour doesn't lower its quality
_COVERED_FOR_A_PROVISIONAL_HOUR = 0.2


def spans_and_unit_jump(
    times_s: Doubles, values: Doubles, source: Source, site_time: SiteTime, away_s: Doubles, jump: UnitJump | None
) -> tuple[Spans, UnitJump | None]:
    """Readings in any order, with any duplicates, give the same spans. A NaN is no reading, as in an empty cell.

    At `away_s` the device was said to be unavailable. `jump` is one that began before these readings.
    """
    if not (times_s[1:] > times_s[:-1]).all():
        order = np.lexsort((values, times_s))
        times_s, values = times_s[order], values[order]
    usable = np.isfinite(values)
    backlog_s = times_s[:0]
    if not source.stamped:
        times_s, values = times_s[usable], values[usable]
        late = in_backlog(times_s, values, source)
        backlog_s, times_s, values, usable = times_s[late], times_s[~late], values[~late], ~late[~late]
    wrong, jump = in_another_unit(times_s[usable], values[usable], source, jump)
    usable[usable] = ~wrong
    if source.reading == "interval":
        spans = interval_spans(times_s, np.where(usable, values, np.nan), source, site_time)
        if source.max_kw:
            spans = spans.where(~(np.abs(spans.kwh) > source.max_kw * (spans.end_s - spans.start_s) / HOUR_S))
        return spans, jump

    if source.reading == "power" and source.max_kw:
        usable &= np.abs(values * source.factor) <= source.max_kw
    times_s, values = times_s[usable], values[usable]
    if (times_s[1:] == times_s[:-1]).any():
        last_of_stamp = np.diff(times_s, append=np.inf) > 0
        times_s, values = times_s[last_of_stamp], values[last_of_stamp]
    if source.reading == "counter":
        return counter_spans(times_s, values, source, site_time), jump
    return power_spans(times_s, values, source, away_s, backlog_s), jump


def hours_of(spans: Spans, site_time: SiteTime, known: Hours = NO_HOURS) -> Hours:
    """The hours that the spans cover whole, with their quarters where the spans are that short.

    Untimed spans give estimated hours, which follow the spans' own earlier hours and those that are otherwise `known`.
    """
    spans = sound_spans(spans)
    if not len(spans.kwh):
        return NO_HOURS
    first, last = site_time.hour_of(spans.start_s[0]), site_time.hour_of(spans.end_s[-1])
    untimed = spans.where(spans.untimed) if spans.untimed is not None and spans.untimed.any() else None
    timed = spans.where(~spans.untimed_mask) if untimed else spans
    durations_s = np.where(timed.kwh != 0, timed.end_s - timed.start_s, np.nan)
    per_hour = 4 if (durations_s <= 1.05 * 2 * QUARTER_S).any() else 1
    edges_s = site_time.start_s(first) + HOUR_S / per_hour * np.arange(per_hour * (last + 1 - first) + 1)
    parts, parts_s = (totals.reshape(-1, per_hour) for totals in energy_between(timed, edges_s))
    kwh, covered_s = parts @ np.ones(per_hour), parts_s @ np.ones(per_hour)  # `sum` is slow along so short an axis
    is_known = covered_s >= HOUR_S - _TOLERANCE_S
    hours = Hours(first, np.where(is_known, kwh, np.nan).astype(np.float32))

    if untimed:
        shape = known.cut(first - SHAPE_HOURS, last + 1)
        shape.kwh[SHAPE_HOURS:] = np.where(np.isnan(shape.kwh[SHAPE_HOURS:]), hours.kwh, shape.kwh[SHAPE_HOURS:])
        kwh += shared_out(untimed, shape, site_time)[SHAPE_HOURS:]
        untimed_s = energy_between(untimed, edges_s[::per_hour])[1]
        is_covered = covered_s + untimed_s >= HOUR_S - _TOLERANCE_S
        quality = is_covered * np.where(untimed_s > _JITTER_S, Quality.ESTIMATED, Quality.MEASURED)
        hours = Hours(first, np.where(is_covered, kwh, np.nan).astype(np.float32), quality.astype(np.uint8))
    if per_hour == 1:
        return hours
    quarters = parts.astype(np.float32)
    is_idle = np.abs(parts) @ np.ones(per_hour) == 0  # such an hour needs no quarters to say that they were idle
    quarters[~is_known | is_idle] = np.nan
    if (durations_s > 1.05 * QUARTER_S).any():
        fold_into_halves(quarters, _touched(timed.where(durations_s > 1.05 * QUARTER_S), hours, site_time))
        quarters[_touched(timed.where(durations_s > 1.05 * 2 * QUARTER_S), hours, site_time)] = np.nan
    return hours._replace(quarters=quarters)


def sound_spans(spans: Spans) -> Spans:
    """Without the spans that are spoilt or absurd, or that overlap, since those can't both be right."""
    overlaps = spans.start_s[1:] < np.maximum.accumulate(spans.end_s[:-1]) - _TOLERANCE_S
    good = np.abs(spans.kwh) <= LARGEST_KW / HOUR_S * (spans.end_s - spans.start_s)
    good &= spans.end_s > spans.start_s
    good[1:] &= ~overlaps
    good[:-1] &= ~overlaps
    return spans if good.all() else spans.where(good)


def energy_between(spans: Spans, edges_s: Doubles) -> tuple[Doubles, Doubles]:
    """The energy of sound spans between each pair of evenly spaced edges, and the seconds of it that they cover."""
    if not len(spans.kwh):
        return np.zeros(len(edges_s) - 1), np.zeros(len(edges_s) - 1)
    durations_s = spans.end_s - spans.start_s
    if edges_s[0] <= spans.start_s[0] and spans.end_s[-1] <= edges_s[-1]:
        bins = ((spans.start_s - edges_s[0]) / (edges_s[1] - edges_s[0])).astype(np.int64)
        if (spans.end_s <= edges_s[1:][bins]).all():  # none crosses an edge, so none needs to be split
            kwh, covered_s = (np.bincount(bins, amounts, len(edges_s) - 1) for amounts in (spans.kwh, durations_s))
            return np.asarray(kwh, float), np.asarray(covered_s, float)
    span = np.maximum(np.searchsorted(spans.start_s, edges_s, side="right") - 1, 0)
    share = ((edges_s - spans.start_s[span]) / durations_s[span]).clip(0, 1)
    moves_on = span[1:] > span[:-1]

    def totals(amounts: Doubles) -> Doubles:
        # Summed within each pair of edges, so that one huge hour can't cost the others their precision.
        before_edge = share * amounts[span]
        return np.where(moves_on, np.add.reduceat(amounts, span)[:-1], 0) - before_edge[:-1] + before_edge[1:]

    return totals(spans.kwh), totals(durations_s)


def _touched(spans: Spans, hours: Hours, site_time: SiteTime) -> Mask:
    starts_s = site_time.start_s(hours.first) + HOUR_S * np.arange(len(hours.kwh))
    begun = np.searchsorted(spans.start_s, starts_s + HOUR_S - _JITTER_S)
    return begun > np.searchsorted(spans.end_s, starts_s + _JITTER_S, side="right")


def provisional_hours(
    spans: Spans, last_s: float, last_value: float, source: Source, site_time: SiteTime
) -> tuple[int, Floats]:
    """The hour that the readings end in, and guesses from there on, which serve only forecasts."""
    first = site_time.hour_of(max(spans.end_s.max(initial=0), last_s if source.reading == "power" else 0))
    start_s, end_s, kwh, _ = spans.where(spans.end_s > site_time.start_s(first))
    if source.reading == "power" and np.isfinite(last_value):
        start_s, end_s = np.append(start_s, last_s), np.append(end_s, last_s + source.max_gap_s)
        kwh = np.append(kwh, last_value * source.factor * source.max_gap_s / HOUR_S)
    if not len(kwh):
        return first, NO_HOURS.kwh
    edges_s = site_time.start_s(first) + HOUR_S * np.arange(site_time.hour_of(end_s.max()) - first + 2.0)
    kwh, covered_s = energy_between(sound_spans(Spans(start_s, end_s, kwh)), edges_s)
    enough = covered_s >= _COVERED_FOR_A_PROVISIONAL_HOUR * HOUR_S - _TOLERANCE_S
    return first, np.where(enough, kwh * HOUR_S / np.maximum(covered_s, 1), np.nan).astype(np.float32)
