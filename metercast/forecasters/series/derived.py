"""The one sum of a derived meter's parts, for exports, forecasts, scores and daily fits alike.

A part counts from its first reading to its last, and is zero outside them. A part that is missing in between, or has
been silent for less than 14 days, is filled in from its own past. If over half of the parts are, the sum is unknown.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from metercast.forecasters.series.arrays import Floats, Mask
from metercast.forecasters.series.gaps import fill_gaps
from metercast.forecasters.series.hours import Hours
from metercast.forecasters.series.site_time import DAY

RETIRED_AFTER_DAYS = 14
_MOST_MISSING_SHARE = 0.5
_NEGLIGIBLE_SHARE = 0.02
_VALUES_AT_A_TIME = 200_000  # a whole estate's year at once would double the service's memory


class Total(NamedTuple):
    kwh: Floats
    filled_last: Mask  # [parts]: those that were filled in at the last step
    estimated: Mask  # where any part is filled in or estimated
    doubtful: Mask  # where that is enough to matter. A sum of many parts is seldom wholly known, but can be learnt.


def add_up(
    signs: Floats,
    steps: range,
    read_parts: Callable[[slice], tuple[Floats, Mask]],
    whole_life: Callable[[int], Hours],
    latest: int,
    steps_a_day: int = DAY,
) -> Total:
    """`latest` is the last step that any part has ever known.

    `read_parts` gives [some parts, steps], and which of those are estimated. `whole_life` gives all of one part's
    steps.
    """
    total, size, guessed_size, living, filled = np.zeros((5, len(steps)))
    any_guessed, filled_last = np.zeros(len(steps), bool), np.zeros(len(signs), bool)
    at_a_time = max(_VALUES_AT_A_TIME // max(len(steps), 1), 1)
    for first in range(0, len(signs), at_a_time):
        some = slice(first, first + at_a_time)
        kwh, estimated = read_parts(some)
        missing, living = np.isnan(kwh), living + len(kwh)
        if missing.any():
            # Most gaps are filled from an earlier week among these steps. The others take the part's whole life.
            kwh = fill_gaps(kwh, (7 * steps_a_day,), from_later=False)
            for part in np.flatnonzero(np.isnan(kwh).any(axis=1) | missing[:, -1]).tolist():
                counts = _fill(kwh[part], steps, whole_life(first + part).trimmed(), latest, steps_a_day)
                missing[part] &= counts
                living -= ~counts
            filled += missing.view(np.uint8).sum(axis=0, dtype=np.int32)
        filled_last[some] = missing[:, -1:].any(axis=1)
        total += signs[some].astype(float) @ kwh
        size += np.abs(signs[some]) @ (sizes := np.abs(kwh))
        if (guessed := missing | estimated).any():
            any_guessed |= guessed.any(axis=0)
            guessed_size += np.abs(signs[some]) @ (sizes * guessed)
    is_known = (filled <= _MOST_MISSING_SHARE * living) & (living > 0)
    return Total(
        kwh=np.where(is_known, total, np.nan).astype(np.float32),
        filled_last=filled_last,
        estimated=is_known & any_guessed,
        doubtful=is_known & (guessed_size > _NEGLIGIBLE_SHARE * size),
    )


def _fill(kwh: Floats, steps: range, life: Hours, latest: int, steps_a_day: int) -> Mask:
    """Fill one part's gaps, in place. Returns the steps in which it counts; in the others it is made zero."""
    is_retired = not len(life.kwh) or latest - life.stop >= RETIRED_AFTER_DAYS * steps_a_day
    numbers = np.arange(steps.start, steps.stop)
    counts = (numbers >= life.first) & ((numbers < life.stop) | (not is_retired))
    if (np.isnan(kwh) & counts).any():
        past = life.between(life.first, steps.stop)
        filled = fill_gaps(past[None], (7 * steps_a_day, steps_a_day, 1), from_later=False)[0]
        kwh[:] = Hours(life.first, filled).between(steps.start, steps.stop)
    kwh[~counts] = 0
    return counts


def add_up_table(signs: Floats, kwh: Floats, estimated: Mask | bool = False, steps_a_day: int = DAY) -> Total:
    """For parts whose whole past is in [parts, steps]."""
    latest = int(np.flatnonzero(np.isfinite(kwh).any(axis=0)).max(initial=0))
    steps, flags = range(kwh.shape[1]), np.broadcast_to(estimated, kwh.shape)
    return add_up(signs, steps, lambda some: (kwh[some], flags[some]), lambda n: Hours(0, kwh[n]), latest, steps_a_day)
