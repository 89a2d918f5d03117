"""Online calibration: stretch each side of a meter's interval until a tenth of hours fall beyond it."""

import numpy as np

from metercast.forecasters.base import MEDIAN, P10, P90, QUANTILES
from metercast.forecasters.blend import BAND_OF_LEAD
from metercast.forecasters.history import Floats, Ints

_LOG_STRETCH_RANGE = (np.log(0.6), np.log(3.0))


class Intervals:
    def __init__(self, meters: int, bands: Ints = BAND_OF_LEAD, rate: float = 0.04) -> None:
        self._bands, self._band_starts, self._rate = bands, np.unique(bands, return_index=True)[1], rate
        self.state: dict[str, np.ndarray] = {"log_stretch": np.zeros((meters, len(self._band_starts), 2), np.float32)}

    def around(self, rows: Ints, median: Floats, guide: Floats) -> Floats:
        """Quantiles [rows, leads, 3] about `median`, with the calibrated spread of a model's own quantiles."""
        stretch = np.exp(self.state["log_stretch"][rows])[:, self._bands]
        bounds = median[..., None] + stretch * (guide[..., [P10, P90]] - guide[..., [MEDIAN]])
        return np.stack([bounds[..., 0], median, bounds[..., 1]], axis=-1)

    def learn(self, rows: Ints, published: Floats, actual: Floats) -> None:
        beyond = np.stack([actual < published[..., P10], actual > published[..., P90]], axis=-1)
        surprise = (beyond - QUANTILES[P10]) * np.isfinite(actual + published[..., MEDIAN])[..., None]
        by_band = np.add.reduceat(surprise, self._band_starts, axis=1) / np.bincount(self._bands)[:, None]
        stretch = self.state["log_stretch"]
        stretch[rows] = np.clip(stretch[rows] + self._rate * by_band, *_LOG_STRETCH_RANGE)
