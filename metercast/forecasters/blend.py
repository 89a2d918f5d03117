"""The published median: the first model's forecast, moved towards the others only on evidence."""

import numpy as np

from metercast.forecasters.history import LEADS, Floats, Ints

LEAD_BAND_STARTS = np.array([0, 2, 6, 12])
BAND_OF_LEAD = np.searchsorted(LEAD_BAND_STARTS, np.arange(LEADS), side="right") - 1

_MEMORY = 0.997  # a forecast; half-life of seven weeks at one every five hours
_EVIDENCE_NEEDED = 1.5  # standard errors
_WEIGHT_PER_EVIDENCE = 0.04


class Blend:
    """Dual averaging on the absolute error, with a dead zone, by meter and band of leads.

    The evidence for a model is how consistently moving towards it would have cut the blend's error.
    """

    def __init__(self, meters: int, models: int) -> None:
        shape = (meters, len(LEAD_BAND_STARTS), models - 1)
        self.state: dict[str, np.ndarray] = {
            "blend_gain": np.zeros(shape, np.float32),
            "blend_gain_squared": np.zeros(shape, np.float64),
        }

    def weights(self, rows: Ints, medians: Floats) -> Floats:
        """[rows, 24, models] for `medians` of that shape. Models are in order of trust; a NaN one gets nothing."""
        evidence = self.state["blend_gain"][rows] / np.sqrt(self.state["blend_gain_squared"][rows] + 1e-300)
        available = np.isfinite(medians)
        weights = np.zeros(medians.shape, np.float32)
        weights[..., 1:] = (_WEIGHT_PER_EVIDENCE * np.maximum(evidence - _EVIDENCE_NEEDED, 0))[:, BAND_OF_LEAD]
        weights *= available
        weights /= np.maximum(weights.sum(axis=-1, keepdims=True), 1)
        most_trusted = available.argmax(axis=-1)[..., None] == np.arange(medians.shape[-1])
        return weights + most_trusted * np.maximum(1 - weights.sum(axis=-1, keepdims=True), 0)

    def learn(self, rows: Ints, medians: Floats, blended: Floats, actual: Floats) -> None:
        """From one whole forecast of each meter: `medians` [rows, 24, models], the others [rows, 24]."""
        gain = np.sign(actual - blended)[..., None] * (medians[..., 1:] - medians[..., :1])
        gain = np.add.reduceat(np.where(np.isnan(gain), 0, gain), LEAD_BAND_STARTS, axis=1, dtype=np.float64)
        total, squared = self.state["blend_gain"], self.state["blend_gain_squared"]
        total[rows] = _MEMORY * total[rows] + gain
        squared[rows] = _MEMORY**2 * squared[rows] + gain**2
