"""One meter's consecutive hours, and where each came from."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from metercast.forecasters.series.arrays import Flags, Floats, Mask


class Quality(IntEnum):
    """An hour is estimated when its meter says how much was used, but not when."""

    UNKNOWN = 0
    MEASURED = 1
    IMPORTED = 2
    CORRECTED = 3
    ESTIMATED = 4


class Hours(NamedTuple):
    first: int
    kwh: Floats  # NaN where unknown. Estimated hours have their values.
    quality: Flags | None = None  # of each hour; None if all that are known were measured
    # [hours, 4], NaN where only the hour is known. Half hours stand in quarters 0 and 2, with NaN in 1 and 3.
    quarters: Floats | None = None

    @property
    def stop(self) -> int:
        return self.first + len(self.kwh)

    @property
    def qualities(self) -> Flags:
        return np.isfinite(self.kwh).astype(np.uint8) if self.quality is None else self.quality

    @property
    def estimated(self) -> Mask:
        return self.qualities == Quality.ESTIMATED.value

    def between(self, start: int, stop: int) -> Floats:
        return self._cut(self.kwh, start, stop, np.nan)

    def cut(self, start: int, stop: int) -> "Hours":
        """Exactly these hours, unknown where there were none."""
        quality = None if self.quality is None else self._cut(self.quality, start, stop, Quality.UNKNOWN)
        quarters = None if self.quarters is None else self._cut(self.quarters, start, stop, np.nan)
        return Hours(start, self.between(start, stop), quality, quarters)

    def trimmed(self) -> "Hours":
        known = np.flatnonzero(np.isfinite(self.kwh))
        return self.cut(self.first + int(known[0]), self.first + int(known[-1]) + 1) if len(known) else NO_HOURS

    def without_estimates(self) -> "Hours":
        estimated = self.estimated
        return self._replace(kwh=np.where(estimated, np.nan, self.kwh), quality=self.qualities * ~estimated)

    def overlaid(self, other: "Hours", where: Mask) -> "Hours":
        """With the chosen hours taken from `other`, which has the same ones."""
        ours, theirs = (np.float32(np.nan) if one.quarters is None else one.quarters for one in (self, other))
        quarters = np.where(where[:, None], theirs, ours) * np.ones(4, np.float32)
        return Hours(
            self.first, np.where(where, other.kwh, self.kwh), np.where(where, other.qualities, self.qualities), quarters
        )

    def in_steps(self, per_hour: int) -> tuple[Floats, Flags]:
        """The kWh and quality of each hour, half hour or quarter hour."""
        return in_steps(self.kwh, self.qualities, self.quarters, per_hour)

    def is_known_in_steps(self, per_hour: int) -> bool:
        """Whether any hour is known in halves, or in quarters."""
        return self.quarters is not None and bool(np.isfinite(self.quarters[:, per_hour // 4]).any())

    def _cut(self, values: np.ndarray, start: int, stop: int, absent: float) -> np.ndarray:
        dtype = np.uint8 if values is self.quality else np.float32
        part = np.full((max(stop - start, 0), *values.shape[1:]), absent, dtype)
        low, high = max(start, self.first), min(stop, self.stop)
        if low < high:
            part[low - start : high - start] = values[low - self.first : high - self.first]
        return part


def in_steps(kwh: Floats, quality: Flags, quarters: Floats | None, per_hour: int) -> tuple[Floats, Flags]:
    """Split [..., hours] into 1, 2 or 4 steps each. What is not known that finely is split evenly, and estimated."""
    if per_hour == 1:
        return kwh, quality
    steps = kwh_in_steps(kwh, quarters, per_hour)
    is_coarser = True if quarters is None else np.isnan(quarters[..., [per_hour // 4]])
    guessed = is_coarser & (np.abs(steps) > 0)
    qualities = np.where(guessed, Quality.ESTIMATED.value, quality[..., None]).astype(np.uint8)
    shape = (*kwh.shape[:-1], kwh.shape[-1] * per_hour)
    return steps.reshape(shape), qualities.reshape(shape)


def kwh_in_steps(kwh: Floats, quarters: Floats | None, per_hour: int) -> Floats:
    """[..., hours, per_hour], with 2 or 4 steps an hour."""
    steps = np.stack([(kwh / 4).astype(np.float32, copy=False)] * 4, axis=-1)
    if quarters is not None:
        has_quarters = np.isfinite(quarters[..., 1])
        if (halved := np.isfinite(quarters[..., 0]) & ~has_quarters).any():
            steps[halved] = np.repeat(quarters[halved][:, ::2] / 2, 2, axis=-1)
        np.copyto(steps, quarters, where=for_each_quarter(has_quarters))
    return steps if per_hour == 4 else steps[..., ::2] + steps[..., 1::2]


def for_each_quarter(hours: Mask) -> Mask:
    """[..., hours, 4]. numpy is several times slower to broadcast along so short an axis."""
    return np.stack([hours] * 4, axis=-1)


def fold_into_halves(quarters: Floats, which: Mask) -> None:
    """Keep only the half hours of some of [hours, 4], in place."""
    quarters[which, ::2] += quarters[which, 1::2]
    quarters[which, 1::2] = np.nan


NO_HOURS = Hours(0, np.empty(0, np.float32))
