"""What a counter's standstills and silences mean.

A counter that has not moved used nothing. When it moves again, the rise is nearly always that of a load that has just
come on. Sometimes it is too large for that: the link was down or the value was frozen, and the rise belongs to the
whole wait. Such a span is untimed. The moves around it tell which it was. `benchmarks.counters` tries these limits.
"""

import numpy as np

from metercast.agent.config.source import Source
from metercast.agent.readings.spans import Spans, joined_spans, larger_neighbour
from metercast.forecasters.series.arrays import Doubles, Ints, Mask
from metercast.forecasters.series.site_time import DAY_S, HOUR_S, SiteTime

MOVES_AFTER = 4  # a verdict can change until the counter has moved this many more times
_MOVES_BEFORE = 200
_SHORTEST_FREEZE_S = 1200
_HABIT_S = 7 * DAY_S
# The rise after a silence is one ordinary step if it is at most this many times...
_TIMES_NEAREST_STEP = 1.3
_TIMES_LARGEST_STEP = 2.5  # ...or this, for a meter that was silent in the last week too...
_TIMES_LARGEST_STEP_IN_A_BOOST = 5  # ...or this, if it is also tiny for so long a silence.
_TINY_SHARE = 0.1
# A freeze's rise gives the rate on either side to within this factor, or it is this many times every other step.
_SAME_RATE = 1.6
_STANDS_OUT = 2.0


def with_silences_explained(spans: Spans, source: Source) -> Spans:
    """A silence that ends in one ordinary step was idle until that step. Any other rise across a silence is untimed."""
    durations_s, sizes = spans.end_s - spans.start_s, np.abs(spans.kwh)
    is_long = durations_s > source.longest_gap_s
    silences = np.flatnonzero(is_long & (sizes > 0) & ~spans.untimed_mask)
    if not len(silences):
        return spans
    untimed = spans.untimed_mask.copy()
    ordinary = np.flatnonzero(~is_long & (sizes > 0) & ~untimed)
    untimed[silences] = True
    if source.net or not len(ordinary):  # in a net counter's silence, import and export may have cancelled out
        return spans._replace(untimed=untimed)

    rises, following = sizes[silences], np.searchsorted(ordinary, silences)
    nearest = _largest(sizes[ordinary], following - 2, following + 2)
    largest = _largest(sizes[ordinary], following - _MOVES_BEFORE, following + MOVES_AFTER)
    has_the_habit = spans.start_s[silences] - np.append(-np.inf, spans.end_s[silences[:-1]]) < _HABIT_S
    is_one_step = rises <= np.where(has_the_habit, _TIMES_LARGEST_STEP * largest, _TIMES_NEAREST_STEP * nearest)

    # If the rise is even half of what the load on both sides would have used meanwhile, the load never stopped.
    near = ordinary[np.clip(following[:, None] + np.arange(-2, 2), 0, len(ordinary) - 1)]
    kept_running = rises >= 0.5 * durations_s[silences] * (sizes[near] / durations_s[near]).mean(axis=1)
    # A boiler that starts from cold burns more than usual, but next to nothing for the time that it was off.
    is_tiny = rises < _TINY_SHARE * nearest * durations_s[silences] / HOUR_S
    is_a_boost = is_tiny & (rises <= _TIMES_LARGEST_STEP_IN_A_BOOST * largest)
    idle = (is_one_step | is_a_boost) & ~kept_running

    untimed[silences[idle]] = False
    woke_s = spans.end_s[silences[idle]] - np.minimum(durations_s[near[idle]].min(axis=1), HOUR_S)
    start_s = spans.start_s.copy()
    start_s[silences[idle]] = woke_s
    idle_spans = Spans(spans.start_s[silences[idle]], woke_s, np.zeros(len(woke_s)))
    return joined_spans([Spans(start_s, spans.end_s, spans.kwh, untimed), idle_spans])


def with_freezes_joined(spans: Spans, steps: Doubles, site_time: SiteTime) -> Spans:
    """A freeze is a standstill amid steady use, ended by one step that makes up for it. It becomes one untimed span.

    `steps` are the spans' rises, also where they seemed too large to be believed.
    """
    moves = np.flatnonzero(steps != 0)
    if len(moves) in (0, len(steps)):
        return spans
    since = np.append(0, moves[:-1] + 1)
    waits_s, sizes = spans.end_s[moves] - spans.start_s[since], np.abs(steps[moves])
    stands_out = sizes > 1.9 * larger_neighbour(sizes)
    is_rise = np.isfinite(spans.kwh[moves]) | (steps[moves] > 0)
    suspects = np.flatnonzero((moves > since) & (waits_s >= _SHORTEST_FREEZE_S) & stands_out & is_rise)
    if not len(suspects):
        return spans
    frozen = suspects[_made_up_for_it(suspects, sizes, waits_s, spans.end_s[-1] - spans.end_s[moves[-1]])]

    start_s, kwh = spans.start_s.copy(), spans.kwh.copy()
    untimed, keep = np.zeros(len(steps), bool), np.ones(len(steps), bool)
    for first, last in zip(since[frozen].tolist(), moves[frozen].tolist(), strict=True):
        keep[first:last], start_s[last], kwh[last] = False, start_s[first], steps[last]
        untimed[last] = site_time.hour_of(start_s[first]) != site_time.hour_of(spans.end_s[last] - 1e-3)
    return Spans(start_s, spans.end_s, kwh, untimed).where(keep)


def _made_up_for_it(suspects: Ints, sizes: Doubles, waits_s: Doubles, still_since_s: float) -> Mask:
    """Judged by the two moves on either side. Those that have yet to come count only by how long they are awaited."""
    sides = suspects[:, None] + np.array([0, 1, 3, 4], np.int64)  # in arrays with two places before the first move
    side_waits_s = np.concatenate([[0, 0], waits_s, [still_since_s, 0]])[sides]
    side_rates = np.concatenate([[np.nan] * 2, sizes / waits_s, [np.nan] * 2])[sides]
    was_running = side_waits_s.max(axis=1) < waits_s[suspects] / 1.9
    rate = sizes[suspects] / waits_s[suspects]
    lowest, highest = np.fmin.reduce(side_rates, axis=1), np.fmax.reduce(side_rates, axis=1)
    fits_exactly = (highest < _SAME_RATE * rate) & (lowest > rate / _SAME_RATE)
    others = np.maximum(
        _largest(sizes, suspects - _MOVES_BEFORE, suspects), _largest(sizes, suspects + 1, suspects + 1 + MOVES_AFTER)
    )
    fits_roughly = (rate > 0.15 * lowest) & (rate < 20 * highest) & (sizes[suspects] > _STANDS_OUT * others)
    return was_running & (np.isfinite(side_rates).sum(axis=1) >= 2) & (fits_exactly | fits_roughly)


def _largest(values: Doubles, starts: Ints, stops: Ints) -> Doubles:
    """The largest value in each range, or 0 if it is empty."""
    starts, stops = np.clip(starts, 0, len(values)), np.clip(stops, 0, len(values))
    largest = np.maximum.reduceat(np.append(values, 0), np.column_stack([starts, stops]).ravel())[::2]
    return np.where(starts < stops, largest, 0)
