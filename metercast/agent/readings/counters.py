"""From a cumulative counter to spans of energy, through its glitches, resets, swaps, silences and freezes."""

import numpy as np

from metercast.agent.config.source import Source
from metercast.agent.readings.restarts import DailyRestarts, unwrapped
from metercast.agent.readings.spans import NO_SPANS, Spans, lower_median
from metercast.agent.readings.standstills import with_freezes_joined, with_silences_explained
from metercast.forecasters.series.arrays import Doubles, Mask
from metercast.forecasters.series.site_time import DAY_S, HOUR_S, SiteTime

_SLIP_KWH = 0.011
_FLOAT32_PRECISION = 2.4e-7
_TIMES_MEDIAN_RATE = 600  # real loads reach 300
_TIMES_SUSTAINED_RATE = 5
_TIMES_HIGHEST_RATE_IN_SILENCE = 20
_ALWAYS_BELIEVED_KW = 25  # a shower or a charger, on a meter that has only shown standby
_LONE_STEP_KW = 20_000  # with nothing to compare it with
_ABRUPT_SHARE = 0.8
_LONGEST_SILENCE_S = 5 * 365 * DAY_S  # a longer one is the work of a clock that was wrong


def counter_spans(times_s: Doubles, values: Doubles, source: Source, site_time: SiteTime) -> Spans:
    """`times_s` rise strictly."""
    # A negative scale flips the energy, not the way the register turns.
    kwh, sign = values * abs(source.factor), np.sign(source.factor)
    if len(kwh) < 2:
        return NO_SPANS
    slip_kwh = max(_SLIP_KWH, _FLOAT32_PRECISION * lower_median(np.abs(kwh)))
    restarts = DailyRestarts(source, site_time, slip_kwh) if source.resets_daily else None
    if restarts:
        keep = ~_lone_spikes(times_s, kwh, _Judge(times_s, kwh, slip_kwh, source))
        shown_at_s, shown_kwh = times_s[keep], kwh[keep]
        times_s, kwh = restarts.undo_at_midnight(shown_at_s, shown_kwh)
    if source.rollover:
        kwh = unwrapped(times_s, kwh, source.rollover * abs(source.factor))
    judge = _Judge(times_s, kwh, slip_kwh, source)
    steps = kwh[1:] - kwh[:-1]
    believed = judge.believes(steps, times_s[1:] - times_s[:-1])
    if not believed.all():
        keep = _without_glitches(times_s, kwh, judge, source.longest_gap_s)
        times_s, kwh = times_s[keep], kwh[keep]
        if restarts:
            times_s, kwh = restarts.undo_at_other_hours(times_s, kwh, np.interp(times_s, shown_at_s, shown_kwh))
        steps = np.diff(kwh)
        believed = judge.believes(steps, np.diff(times_s))
    if not source.net and steps.min() < 0:
        # After a slip the counter makes up the same amount, which must not count again.
        total = np.maximum.accumulate(np.concatenate([[0], np.cumsum(np.where(believed, steps, 0))]))
        steps = np.where(believed, np.diff(total), steps)

    energy = np.where(believed & (times_s[1:] - times_s[:-1] < _LONGEST_SILENCE_S), steps, np.nan)
    if not believed.all():
        _forget_false_zeros(kwh, energy)
    spans = with_freezes_joined(Spans(times_s[:-1], times_s[1:], energy), steps, site_time)
    spans = with_silences_explained(spans, source)
    if restarts:
        spans = restarts.with_lost_evenings(spans)
    return spans if sign > 0 else spans._replace(kwh=-spans.kwh)


class _Judge:
    """Says which steps can be real use, by `max_kw` or else by the meter's own rates."""

    def __init__(self, times_s: Doubles, kwh: Doubles, slip_kwh: float, source: Source) -> None:
        steps, durations_s = kwh[1:] - kwh[:-1], times_s[1:] - times_s[:-1]
        self._slip_kwh, self._net, self._longest_gap_s = slip_kwh, source.net, source.longest_gap_s
        self.restarts_daily = source.resets_daily
        # Two readings a moment apart still differ by a whole unit of the register.
        moved = steps != 0
        self._shortest_s = min(lower_median(durations_s[moved] if moved.any() else durations_s), source.max_gap_s)
        sizes = np.abs(steps) if source.net else steps
        rates = sizes * HOUR_S / np.maximum(durations_s, self._shortest_s)
        is_moving = rates > 0
        moving = rates[is_moving]
        self._resolution = float(sizes[is_moving].min()) if len(moving) > 8 else 0.0
        if source.max_kw:
            self._ceiling_kw = self._silence_ceiling_kw = source.max_kw
        elif len(moving) < 2:
            started_at_zero = kwh[0] == 0 and len(kwh) > 2 and steps.max() > 1000
            self._ceiling_kw = self._silence_ceiling_kw = 0.0 if started_at_zero else _LONE_STEP_KW
        else:
            of_two = np.minimum(rates[:-1], rates[1:])
            sustained = np.minimum(of_two[:-1], of_two[1:]).max(initial=0) * (not source.net)
            self._ceiling_kw = max(
                _TIMES_MEDIAN_RATE * lower_median(moving), _TIMES_SUSTAINED_RATE * sustained, _ALWAYS_BELIEVED_KW
            )
            # No burst lasts through a whole silence, and a meter that was swapped in one must not pass for use.
            seen = moving[(moving <= self._ceiling_kw) & (durations_s[is_moving] <= self._longest_gap_s)]
            in_silence_kw = _TIMES_HIGHEST_RATE_IN_SILENCE * seen.max() if len(seen) else np.inf
            self._silence_ceiling_kw = min(self._ceiling_kw, max(in_silence_kw, _ALWAYS_BELIEVED_KW))

    def believes(self, steps: Doubles, durations_s: Doubles) -> Mask:
        ceiling_kw = np.where(durations_s > self._longest_gap_s, self._silence_ceiling_kw, self._ceiling_kw)
        largest = np.maximum(ceiling_kw * np.maximum(durations_s, self._shortest_s) / HOUR_S, 1.001 * self._resolution)
        return (steps <= largest) & (steps >= (-largest if self._net else -self._slip_kwh))


def _lone_spikes(times_s: Doubles, kwh: Doubles, judge: _Judge) -> Mask:
    """Readings far above both their neighbours, such as an underflow at the moment of a restart."""
    spikes = np.zeros(len(kwh), bool)
    above = kwh[1:-1] - np.maximum(kwh[:-2], kwh[2:])
    spikes[1:-1] = (above > 0) & ~judge.believes(above, np.diff(times_s)[:-1])
    return spikes


def _without_glitches(times_s: Doubles, kwh: Doubles, judge: _Judge, longest_gap_s: float) -> Mask:
    """Drop readings that leave the counter's level abruptly and come back to it as abruptly.

    They must be back within `longest_gap_s`, unless they stand still while they are away, as a lost link's zeros do.
    """
    keep = np.ones(len(kwh), bool)
    steps = np.diff(kwh)
    moves = np.flatnonzero(steps != 0)
    resumed = 0
    for step in np.flatnonzero(~judge.believes(steps, np.diff(times_s))).tolist():
        if step < resumed:
            continue
        size = steps[step]
        later = np.arange(step + 2, np.searchsorted(times_s, times_s[step] + longest_gap_s, side="right"))
        later = np.append(later, moves[np.searchsorted(moves, step, side="right") :][:1] + 1)
        returns = judge.believes(kwh[later] - kwh[step], times_s[later] - times_s[step])
        returns &= ~judge.believes(steps[later - 1], times_s[later] - times_s[later - 1]) | (
            steps[later - 1] / -size >= _ABRUPT_SHARE
        )
        if judge.restarts_daily:
            returns &= times_s[later] - times_s[step] <= longest_gap_s
        if returns.any():
            resumed = int(later[returns.argmax()])
            keep[step + 1 : resumed] = False
            continue
        # The way out may have looked like real use, so that only the way back shows the glitch.
        earlier = np.arange(step - 1, max(np.searchsorted(times_s, times_s[step + 1] - longest_gap_s), resumed) - 1, -1)
        if step > resumed and not len(earlier) and not judge.restarts_daily:
            earlier = np.array([step - 1])
        leaves = judge.believes(kwh[step + 1] - kwh[earlier], times_s[step + 1] - times_s[earlier])
        leaves &= (steps[earlier] / -size >= _ABRUPT_SHARE) & (kwh[step + 1] != 0)
        if leaves.any():
            keep[earlier[leaves.argmax()] + 1 : step + 1] = False
    return keep


def _forget_false_zeros(kwh: Doubles, energy: Doubles) -> None:
    """A register that showed zero until it leapt to its true level was not idle: it was not being read."""
    for leap in np.flatnonzero(np.isnan(energy) & (kwh[:-1] == 0) & (kwh[1:] > 0)).tolist():
        read = np.flatnonzero(kwh[:leap])
        energy[read[-1] + 1 if len(read) else 0 : leap] = np.nan
