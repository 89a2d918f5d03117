"""Fill unknown hours from like ones."""

import numpy as np

from metercast.forecasters.series.arrays import Floats, padded
from metercast.forecasters.series.site_time import DAY, WEEK


def fill_gaps(kwh: Floats, periods: tuple[int, ...] = (WEEK, DAY, 1), *, from_later: bool = True) -> Floats:
    """Fill [rows, hours] from the nearest known week at the same hour, else the nearest day, else the nearest hour."""
    rows, hours = kwh.shape
    for period in periods:
        row, hour = np.divmod(np.flatnonzero(np.isnan(kwh)), max(hours, 1))
        if not len(row):
            break
        # Only the series of like hours that have a gap are looked at, which is seldom many.
        has_gap = np.zeros((rows, period), bool)
        has_gap[row, hour % period] = True
        row, phase = has_gap.nonzero()
        folded = padded(kwh, hours + -hours % period).reshape(rows, -1, period)
        like = _carried_forward(folded[row, :, phase])
        folded[row, :, phase] = _carried_forward(like[:, ::-1])[:, ::-1] if from_later else like
        kwh = folded.reshape(rows, -1)[:, :hours]
    return kwh


def _carried_forward(series: Floats) -> Floats:
    latest = np.maximum.accumulate(np.isfinite(series) * np.arange(series.shape[1], dtype=np.int32), axis=1)
    return np.take_along_axis(series, latest, axis=1)
