"""Stretch each side of a meter's interval, until as many hours fall beyond it as its quantile says."""

import numpy as np

from metercast.forecasters.series.arrays import Doubles, Floats, Ints
from metercast.forecasters.series.spec import MEDIAN, P10, P90

_HEAVIEST_HOUR = 2.0
_LOG_STRETCH_RANGE = (np.log(0.6), np.log(3.0))


class Calibration:
    def __init__(self, meters: int, bands: Ints, quantiles: tuple[float, ...], rate: float | Doubles = 0.02) -> None:
        """`bands` is each lead's, and `rate` may be each band's."""
        self._bands, self._tails = bands, np.array([quantiles[P10], 1 - quantiles[P90]])
        self._rates = np.broadcast_to(rate, bands.max() + 1)[:, None]
        self._log_stretch, self._usual_width = np.zeros((2, meters, bands.max() + 1, 2), np.float32)
        self.state: dict[str, np.ndarray] = {"log_stretch": self._log_stretch, "usual_width_kwh": self._usual_width}

    def around(self, rows: Ints, median: Floats, guide: Floats) -> Floats:
        """A model's own [rows, leads, VALUES], moved to `median`, with its interval calibrated."""
        offsets = guide - guide[..., [MEDIAN]]
        offsets[..., [P10, P90]] *= np.exp(self._log_stretch[rows])[:, self._bands]
        return median[..., None] + offsets

    def learn(self, rows: Ints, leads: Ints, published: Floats, actual: Floats) -> None:
        """Hours count by their interval's width, so that a boiler's idle summer doesn't narrow its winter."""
        bands, starts, counts = np.unique(self._bands[leads], return_index=True, return_counts=True)
        offsets = published[..., [P10, P90]] - published[..., [MEDIAN]]
        learnt, width = np.ix_(rows, bands), np.fmax(np.abs(offsets), 0)
        usual, mean = self._usual_width[learnt], np.add.reduceat(width, starts, axis=1) / counts[:, None]
        self._usual_width[learnt] = usual = np.where(usual > 0, usual + 0.1 * self._rates[bands] * (mean - usual), mean)
        weight = np.minimum(width / (usual.repeat(counts, 1) + 1e-20), _HEAVIEST_HOUR) * np.isfinite(actual)[..., None]
        beyond = np.stack([actual < published[..., P10], actual > published[..., P90]], axis=-1)
        step = self._rates[bands] * np.add.reduceat((beyond - self._tails) * weight, starts, axis=1) / counts[:, None]
        self._log_stretch[learnt] = np.clip(self._log_stretch[learnt] + step, *_LOG_STRETCH_RANGE)
