"""The one judge of bad data, for the models, the warnings and the report. The store keeps every hour as it came.

There are three kinds:
- a spike is a few hours far outside the range of the meter's other days;
- a stuck run is one value for hours on end, on a meter that otherwise keeps moving;
- a dead run is days of exactly zero, on a meter that otherwise has some use every day.

Each is judged against the meter's own habits, so that timers, coarse pulses and loads that seldom run are left alone.
It runs on every window that the network sees, so each search starts with a quick look that most windows pass.
"""

from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, inf, nan
from torch.nn import functional

from metercast.forecasters.series.arrays import Floats, Ints
from metercast.forecasters.series.site_time import DAY, WEEK

CLEANED_TOGETHER_DAYS = 30  # a longer span is cut into windows of this size, as its range changes with the seasons
STUCK_HOURS = 12
SAME_VALUE_TOLERANCE = 1e-5  # relative; a counter's equal steps differ by rounding

_MOST_HIDDEN_SHARE = 0.2  # of a window's known hours
_BELIEVED_AFTER_HOURS = 30  # a flat run that is still going on after this long is taken as the new load
_DEAD_HOURS = 2 * DAY
_SHORTEST_SEASON_HOURS = 3 * WEEK
_FADED_SHARE = 0.5  # of the meter's mean load
_HOURS_TO_SHOW_HABITS = 2 * DAY
_MOST_REPEAT_SHARE = 0.2  # a meter that repeats the hour before more often than this is never called stuck
_HABIT_DAYS = 30  # a value at which the meter rests at least this often is a habit

_LONGEST_SPIKE_HOURS = 3
_LONE_SPIKE_RANGES = 2.0  # how far outside the other days' range, in widths of that range
_REPEATED_SPIKE_RANGES = 4.0
_IDLE_SPIKE_RANGES = 400.0  # an idle meter's range says little about what it draws when it runs
_DAYS_FOR_EACH_SPIKE = 8  # what happens every week is the meter's own doing
_IDLE_SHARE = 0.85  # of hours at its lowest value
_NOISE_STEP_SHARE = 0.22  # pure noise moves by 0.29 of a day's range each hour, and a building by about 0.1


class BadData(NamedTuple):
    kind: Literal["spike", "stuck", "dead"]
    start: int  # an index into the hours that were judged
    stop: int  # the index after its last hour


@torch.inference_mode()
def hide_bad_data(load: Floats | Tensor) -> None:
    """Set spikes and stuck runs in [windows, days, 24] to NaN, in place, on whichever device it is.

    Zeros are never hidden, as plant that is off reads the same as a dead meter. Nor is a flat run that has gone on for
    so long that the forecast had better follow it, or one that ended within a day, which does the models no harm.
    """
    kwh = torch.as_tensor(load)
    windows, spikes = _find_spikes(kwh)
    if len(windows):
        kwh[windows] = kwh[windows].masked_fill(spikes, nan)
    if len(windows := _may_be_stuck(kwh.flatten(1))):
        suspects = kwh[windows].flatten(1)
        runs = _find_flat_runs(suspects)
        hidden = runs.stuck & torch.where(runs.ongoing, runs.hours <= _BELIEVED_AFTER_HOURS, runs.hours >= DAY)
        hidden_hours = _sum_by_window(runs.window, runs.hours * hidden, len(windows))
        hidden &= hidden_hours[runs.window] <= _MOST_HIDDEN_SHARE * runs.known_hours
        lengths = (runs.stop - runs.start) * hidden
        run = torch.repeat_interleave(lengths)  # for each hour to hide
        hour = (runs.start + lengths - lengths.cumsum(0))[run] + torch.arange(len(run), device=run.device)
        kwh[windows[runs.window[run]], hour // DAY, hour % DAY] = nan


@torch.inference_mode()
def hours_stuck(load: Floats) -> Ints:
    """For how many hours each of [rows, hours] has been stuck at its end, or 0."""
    kwh, hours = torch.as_tensor(load), np.zeros(len(load), np.int64)
    if len(rows := _may_be_stuck(kwh[:, -2 * DAY :])):
        runs = _find_flat_runs(kwh[rows])
        chosen = runs.stuck & runs.ongoing
        hours[rows[runs.window[chosen]].numpy()] = runs.hours[chosen].numpy()
    return hours


@torch.inference_mode()
def find_bad_data(load: Floats, *, spare_seasons_off: bool = True) -> list[BadData]:
    """All the bad data in one meter's consecutive hours, in order of time.

    A long run of zeros that the load faded into is taken for a season off. A caller who knows better can keep those.
    """
    kwh, size = torch.tensor(load, dtype=torch.float32), CLEANED_TOGETHER_DAYS * DAY
    if kwh.isnan().all():
        return []
    # The last window overlaps the one before, so that it is whole.
    kwh = functional.pad(kwh, (0, max(size - len(kwh), 0)), value=nan)
    starts = torch.arange(0, len(kwh), size).clamp(max=len(kwh) - size)
    hours = starts[:, None] + torch.arange(size)
    windows, spikes = _find_spikes(kwh[hours].view(len(starts), -1, DAY))
    is_spike = np.zeros(len(kwh), np.int8)
    is_spike[hours[windows][spikes.flatten(1)].numpy()] = 1
    edges = np.flatnonzero(np.diff(is_spike, prepend=0, append=0)).reshape(-1, 2).tolist()
    found = [BadData("spike", start, stop) for start, stop in edges]
    runs = _find_flat_runs(kwh.masked_fill(torch.as_tensor(is_spike == 1), nan)[None])
    for run in (runs.stuck | runs.dead).nonzero()[:, 0].tolist():
        one = BadData("stuck" if runs.stuck[run] else "dead", int(runs.start[run]), int(runs.stop[run]))
        if one.kind == "stuck" or not (spare_seasons_off and _is_a_season_off(load, one)):
            found.append(one)
    return sorted(found, key=lambda one: one.start)


def _is_a_season_off(kwh: Floats, zeros: BadData) -> bool:
    """A meter dies in full use, but a boiler's load fades before it is switched off for the summer."""
    size = np.abs(kwh)
    before, after = (part[np.isfinite(part)] for part in (size[: zeros.start], size[zeros.stop :]))
    week_beside = before[-WEEK:] if len(before) else after[:WEEK]
    has_faded = bool(week_beside.mean() < _FADED_SHARE * np.concatenate([before, after]).mean())
    return has_faded and zeros.stop - zeros.start > _SHORTEST_SEASON_HOURS


def _find_spikes(kwh: Tensor) -> tuple[Tensor, Tensor]:
    """The windows of [windows, days, 24] that may hold spikes, and a mask of the spikes in those.

    One day may stand out from all the others, or a few days may stand far out from the rest.
    """
    # Each day's highest load, and minus its lowest: [2, windows, days]. Pooling is several times faster than `amax`.
    extremes = functional.max_pool1d(torch.stack([kwh, -kwh]).nan_to_num_(-inf).flatten(2), DAY)
    known_days = (extremes[0] > -inf).sum(1)
    spike_days = (known_days // _DAYS_FOR_EACH_SPIKE).clamp(min=2).where(known_days >= WEEK // DAY, 1)
    ranked = extremes.topk(max(kwh.shape[1] // _DAYS_FOR_EACH_SPIKE, 2) + 1, dim=2).values
    top, second, ordinary = (
        ranked[..., 0],
        ranked[..., 1],
        ranked.gather(2, spike_days.expand(2, -1)[..., None])[..., 0],
    )
    stands_out = (top > _limits(second, _LONE_SPIKE_RANGES)) | (top > _limits(ordinary, _REPEATED_SPIKE_RANGES))
    windows = stands_out.any(0).nonzero()[:, 0]
    kwh, second, ordinary, known_days = kwh[windows], second[:, windows], ordinary[:, windows], known_days[windows]
    if not len(windows):
        return windows, kwh.bool()

    known_hours = (kwh == kwh).sum((1, 2))
    idle = (kwh == -ordinary[1, :, None, None]).sum((1, 2)) >= _IDLE_SHARE * known_hours
    lone = _outside(kwh, _limits(second, torch.where(idle, _IDLE_SPIKE_RANGES, _LONE_SPIKE_RANGES)))
    lone &= lone.sum(2, keepdim=True) <= _LONGEST_SPIKE_HOURS  # a longer excursion is a new level

    ordinary_days = (extremes[:, windows] <= ordinary[..., None]).all(0) & (extremes[0, windows] > -inf)
    steps = (kwh.diff(dim=2).abs_().nansum(2) * ordinary_days).sum(1) / (DAY - 1)
    on_standby = steps > _NOISE_STEP_SHARE * extremes[:, windows].sum(0).where(ordinary_days, 0).sum(1)
    repeated = _outside(
        kwh, _limits(ordinary, torch.where(idle | on_standby, _IDLE_SPIKE_RANGES, _REPEATED_SPIKE_RANGES))
    )
    hours = repeated.flatten(1)
    # Once the meter has held such a load for long, or a week apart in a short window, the load is real.
    lasting = (repeated.sum(2) > _LONGEST_SPIKE_HOURS).any(1) | (
        hours[:, _LONGEST_SPIKE_HOURS:] & hours[:, :-_LONGEST_SPIKE_HOURS]
    ).any(1)
    weekly = (hours[:, WEEK:] & hours[:, :-WEEK]).any(1) & (known_days * DAY < 3 * WEEK)
    spikes = lone | (repeated & ~(lasting | weekly)[:, None, None])
    return windows, spikes & (spikes.sum((1, 2)) <= _MOST_HIDDEN_SHARE * known_hours)[:, None, None]


def _limits(extremes: Tensor, ranges: float | Tensor) -> Tensor:
    """[2, windows] of highs and minus lows, moved outwards. A meter that shows only zero, or nothing, has no limits."""
    width = torch.maximum(extremes.sum(0), 0.5 * extremes.abs().amax(0))
    return (extremes + ranges * width).where((width > 0) & (width < inf), inf)


def _outside(kwh: Tensor, limits: Tensor) -> Tensor:
    return (kwh > limits[0, :, None, None]) | (kwh < -limits[1, :, None, None])


class _FlatRuns(NamedTuple):
    """Long runs of one value. Each field is [runs]. Unknown hours don't end a run."""

    window: Tensor
    start: Tensor
    stop: Tensor
    hours: Tensor  # the known ones
    known_hours: Tensor  # of its whole window
    ongoing: Tensor  # no known hour follows it
    stuck: Tensor
    dead: Tensor


def _may_be_stuck(kwh: Tensor) -> Tensor:
    """The rows of [rows, hours] that hold one value, not zero, for ten hours. Every third hour rules most out."""
    rows = _rows_with_repeats(kwh[:, ::3].contiguous(), 3)
    return rows[_rows_with_repeats(kwh[rows], 9)]


def _rows_with_repeats(kwh: Tensor, repeats: int) -> Tensor:
    if not len(kwh):
        return kwh.new_zeros(0, dtype=torch.int64)
    # This is negative just where a value other than zero repeats. Arithmetic is several times faster than comparing.
    moves = kwh.diff().abs_().sub_(kwh[:, 1:].abs(), alpha=SAME_VALUE_TOLERANCE).nan_to_num_(0)
    return (functional.max_pool1d(moves, repeats, 1).amin(1) < 0).nonzero()[:, 0]


def _find_flat_runs(kwh: Tensor) -> _FlatRuns:
    """In [windows, hours], each of which has a known hour."""
    windows, known = len(kwh), kwh == kwh
    places = known.flatten().nonzero()[:, 0]
    values, known_hours = kwh.flatten()[places], known.sum(1)
    window_stops = known_hours.cumsum(0)
    repeats = functional.pad(values.diff().abs_() <= values[1:].abs().mul_(SAME_VALUE_TOLERANCE), (1, 1))
    repeats[window_stops] = False
    firsts, lasts = (repeats[1:] != repeats[:-1]).nonzero().view(-1, 2).T  # of every run of two hours or more
    window, hours, value = places[firsts] // kwh.shape[1], lasts + 1 - firsts, values[firsts]

    # Runs of under a day show how often the meter repeats itself. Longer ones may all be bad data.
    short = hours < DAY
    moving_hours = known_hours - _sum_by_window(window, hours * ~short, windows)
    repeating_hours = _sum_by_window(window, (hours - 1) * short, windows)
    long = ((hours >= STUCK_HOURS) & ~(short & (value == 0))).nonzero()[:, 0]
    firsts, lasts, window, hours, value, short = (part[long] for part in (firsts, lasts, window, hours, value, short))
    other_hours = moving_hours[window] - hours * short
    repeat_share = (repeating_hours[window] - (hours - 1) * short) / other_hours

    unusual = (other_hours >= _HOURS_TO_SHOW_HABITS) & (
        (_count_alike(window, value) - 1) * _HABIT_DAYS * DAY < known_hours[window]
    )
    # The more a meter repeats itself, the longer a run must be: from 12 hours up to a day.
    seldom_repeats = repeat_share < _MOST_REPEAT_SHARE * (hours / DAY).clamp(max=1)
    return _FlatRuns(
        window=window,
        start=places[firsts] % kwh.shape[1],
        stop=places[lasts] % kwh.shape[1] + 1,
        hours=hours,
        known_hours=known_hours[window],
        ongoing=lasts + 1 == window_stops[window],
        stuck=unusual & (value != 0) & seldom_repeats,
        dead=unusual & (value == 0) & (hours >= _DEAD_HOURS),
    )


def _count_alike(window: Tensor, value: Tensor) -> Tensor:
    """For each run, how many runs of its window have its value, to three significant digits."""
    digits = (value + 0.0).float().view(torch.int32).long().add(1 << 12) >> 13  # the bits of the float, rounded
    _, group, counts = torch.unique((window << 32) + digits, return_inverse=True, return_counts=True)
    alike: Tensor = counts[group]
    return alike


def _sum_by_window(window: Tensor, hours: Tensor, windows: int) -> Tensor:
    return hours.new_zeros(windows).index_add_(0, window, hours)
