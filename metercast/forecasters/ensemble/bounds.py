"""What a meter's forecast is held to, whatever the models say."""

import numpy as np

from metercast.forecasters.series.arrays import Floats, Ints
from metercast.forecasters.series.history import History
from metercast.forecasters.series.site_meters import Sum
from metercast.forecasters.series.site_time import DAY
from metercast.forecasters.series.spec import MEAN, MEDIAN

_DAYS_LOOKED_AT = 56
_TIMES_LOWEST = 2  # export can grow quickly, as in spring


def lowest_plausible_kwh(history: History, rows: Ints, origin: int) -> Floats:
    """Zero, unless the meter has been exporting. One odd day counts only while it is the latest."""
    kwh = history.load_before(rows, origin, _DAYS_LOOKED_AT * DAY)
    lowest = np.zeros(len(rows), np.float32)
    if len(exports := np.flatnonzero(np.fmin.reduce(kwh, axis=1) < 0)):
        lows = np.fmin.reduce(kwh[exports].reshape(len(exports), -1, DAY), axis=2)
        latest = lows[np.arange(len(lows)), -1 - np.isfinite(lows)[:, ::-1].argmax(axis=1)]
        second_lowest = np.sort(lows)[:, 1]
        believed = np.fmin(second_lowest, latest)
        lowest[exports] = _TIMES_LOWEST * np.fmin(believed, 0)
    # With nothing known of those days, nothing says that it doesn't export.
    return np.where(np.isnan(kwh).all(axis=1), -np.inf, lowest).astype(np.float32)


def stay_level(forecast: Floats, recent_kwh: Floats) -> None:
    """Expect no more than its median, in place, of a meter that has not moved in all of [rows, hours]."""
    is_level = np.fmax.reduce(recent_kwh, axis=1) == np.fmin.reduce(recent_kwh, axis=1)
    forecast[is_level, :, MEAN] = forecast[is_level, :, MEDIAN]


def agree_with_parts(
    forecast: Floats, rows: Ints, lowest_kwh: Floats, sums: list[Sum], others_kwh: Floats | None = None
) -> None:
    """Move each derived meter's [leads, values], in place, until its expected use is the sum of its parts'.

    `rows` rise. A part that is not among them has its expected use in `others_kwh`, or is retired.
    """
    for derived in sums:
        if derived.row not in rows:
            continue
        among, shape = np.isin(derived.parts, rows), (len(derived.parts), forecast.shape[1])
        parts_kwh = np.full(shape, np.nan, np.float32) if others_kwh is None else others_kwh[derived.parts]
        parts_kwh[among] = forecast[rows.searchsorted(derived.parts[among]), :, MEAN]
        if np.isfinite(parts_kwh).any():
            place, expected = rows.searchsorted(derived.row), derived.signs.astype(float) @ np.nan_to_num(parts_kwh)
            moved = forecast[place] + (expected - forecast[place, :, MEAN])[:, None]
            forecast[place] = np.maximum(moved, np.minimum(lowest_kwh[place], _TIMES_LOWEST * expected)[:, None])
