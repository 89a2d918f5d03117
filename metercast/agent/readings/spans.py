"""What readings say: how much was used in each stretch of time."""

from typing import NamedTuple

import numpy as np

from metercast.forecasters.series.arrays import Doubles, Ints, Mask


class Spans(NamedTuple):
    """Stretches of time, in order, and the energy used in each. NaN energy makes the hours it touches unknown."""

    start_s: Doubles
    end_s: Doubles
    kwh: Doubles
    untimed: Mask | None = None  # spans that say how much was used but not when, so that their hours are estimated

    @property
    def untimed_mask(self) -> Mask:
        return np.zeros(len(self.kwh), bool) if self.untimed is None else self.untimed

    def where(self, keep: Mask | Ints | slice) -> Spans:
        untimed = None if self.untimed is None else self.untimed[keep]
        return Spans(self.start_s[keep], self.end_s[keep], self.kwh[keep], untimed)


NO_SPANS = Spans(np.empty(0), np.empty(0), np.empty(0))


def joined_spans(parts: list[Spans]) -> Spans:
    if len(parts) == 1:
        return parts[0]
    start_s, end_s, kwh = map(np.concatenate, zip(*(part[:3] for part in parts), strict=True))
    spans = Spans(start_s, end_s, kwh, np.concatenate([part.untimed_mask for part in parts]))
    return spans.where(np.argsort(start_s, kind="stable"))


def larger_neighbour(values: Doubles) -> Doubles:
    """Beyond each end there is a zero."""
    before, after = np.append(0, values[:-1]), np.append(values[1:], 0)
    return np.maximum(before, after)


def lower_median(values: Doubles) -> float:
    """Always one of the values, and quicker than `np.median`."""
    middle = (len(values) - 1) // 2
    return float(np.partition(values, middle)[middle])
