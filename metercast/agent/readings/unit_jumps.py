"""Values that become a thousand times as large or as small and stay so, as when an update turns kWh into Wh."""

import numpy as np

from metercast.agent.config.source import Source, UnitJump
from metercast.agent.readings.spans import lower_median
from metercast.forecasters.series.arrays import Doubles, Mask
from metercast.forecasters.series.site_time import DAY_S, HOUR_S

_NEIGHBOURS = 8
_SHORTEST_PAST_S = 3 * HOUR_S
_SMALLEST_REGISTER_KWH = 1.0  # below this, one ordinary burst can multiply a young register by a thousand
_LARGEST_STANDBY_KW = 1.0  # going from standby to full load can be a thousandfold step too
_SMALLEST_VARYING_KW = 0.1


def in_another_unit(
    times_s: Doubles, values: Doubles, source: Source, jump: UnitJump | None
) -> tuple[Mask, UnitJump | None]:
    """Which readings are in another unit than the rule says, and the latest jump. `jump` is one found earlier."""
    wrong = np.zeros(len(values), bool)
    is_counter = source.reading == "counter"
    if source.max_kw and not is_counter:  # the user's own ceiling decides
        return wrong, None
    if not len(values) or not (jump or values.max() > 100 * values.min()):
        return wrong, jump
    if jump and jump.until_s and not is_counter:
        next_day = (times_s > jump.until_s) & (times_s <= jump.until_s + DAY_S)
        if _are_high(values[next_day], jump).any():  # it was only a lull
            jump = jump._replace(until_s=None)
    positive = np.flatnonzero(values > 0)
    find, is_back = (_in_counter, _counter_is_back) if is_counter else (_in_level, _level_is_back)
    latest = jump or find(times_s[positive], values[positive], source)
    while latest:
        jump = latest
        if jump.until_s is None:
            positive = positive[times_s[positive] >= jump.since_s]
            back_s = times_s[positive][is_back(times_s[positive], values[positive], source, jump)]
            if not len(back_s):
                return wrong | (times_s >= jump.since_s), jump
            jump = jump._replace(until_s=float(back_s[0]))
        assert jump.until_s is not None
        if is_counter or jump.until_s - jump.since_s > DAY_S:  # a power that was back within the day may have been true
            wrong |= (times_s >= jump.since_s) & (times_s < jump.until_s)
        positive = positive[times_s[positive] >= jump.until_s]
        latest = find(times_s[positive], values[positive], source)
    return wrong, jump


def _in_counter(times_s: Doubles, values: Doubles, source: Source) -> UnitJump | None:
    """The register carries on from where it was, with the decimal point moved, and so do its steps."""
    with np.errstate(over="ignore"):  # a register that leaves next to nothing has an infinite ratio, which is no jump
        ratios = values[1:] / values[:-1]
    up = (ratios > 990) & (ratios < 2000) & (values[:-1] * abs(source.factor) >= _SMALLEST_REGISTER_KWH)
    down = (ratios > 0.00099) & (ratios < 0.00102) & (not source.resets_daily)
    for step in np.flatnonzero(up | down).tolist():
        times = 1000.0 if up[step] else 0.001
        steps = np.diff(values)
        before, after = steps[:step], steps[step + 1 :]
        before, after = before[before > 0][-_NEIGHBOURS:], after[after > 0][:_NEIGHBOURS]
        if len(before) and len(after):
            change = np.log(lower_median(after) / lower_median(before))
            fits = abs(change - np.log(times)) < abs(change)
        else:
            fits = ratios[step] / times < 1.02
        if fits:
            return UnitJump(float(times_s[step + 1]), times, float(values[step]), source.unit, is_counter=True)
    return None


def _counter_is_back(times_s: Doubles, values: Doubles, source: Source, jump: UnitJump) -> Mask:
    back = np.zeros(len(values), bool)
    back[1:] = (np.abs(np.log(values[1:] / values[:-1] * jump.times)) < 1) & (values[1:] >= 0.99 * jump.value_before)
    return back & (times_s - jump.since_s <= source.longest_gap_s) if source.resets_daily else back


def _in_level(times_s: Doubles, values: Doubles, source: Source) -> UnitJump | None:
    """Only a rise is judged, as a thousandfold fall looks just like a load going to standby."""
    to_kw = abs(source.factor) * (1 if source.is_power else HOUR_S / (source.interval_s or HOUR_S))
    for step in np.flatnonzero(values[1:] > 100 * np.maximum.accumulate(values[:-1])).tolist():
        before, after = values[: step + 1], values[step + 1 : np.searchsorted(times_s, times_s[step] + DAY_S)]
        if len(before) < _NEIGHBOURS or len(after) < 3 or times_s[step] - times_s[0] < _SHORTEST_PAST_S:
            continue
        low, usual, high = np.quantile(before, [0.1, 0.5, 0.9])
        was_in_use = usual * to_kw >= (_SMALLEST_VARYING_KW if high > 1.5 * low else _LARGEST_STANDBY_KW)
        if was_in_use and 300 * low < lower_median(after) < 3000 * high:
            return UnitJump(float(times_s[step + 1]), 1000.0, float(before.max()), source.unit, is_counter=False)
    return None


def _level_is_back(times_s: Doubles, values: Doubles, source: Source, jump: UnitJump) -> Mask:
    """From the first reading after which none is high for a day, or until the readings end an hour or more later."""
    high_s = np.append(times_s[_are_high(values, jump)], np.inf)
    stays_low = high_s[np.searchsorted(high_s, times_s)] > times_s + DAY_S
    return stays_low & (times_s <= times_s.max(initial=0) - HOUR_S)


def _are_high(values: Doubles, jump: UnitJump) -> Mask:
    return values > 3 * jump.value_before
