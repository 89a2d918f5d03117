"""A site's hourly forecasts from one origin, and the form in which they are published."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from metercast.agent.horizons import LONGEST_IN_STEPS_HOURS, STEP_NAMES
from metercast.forecasters.engine.degraded import NORMAL_WEATHER
from metercast.forecasters.models.quarter_hours import Split
from metercast.forecasters.series.arrays import Floats, Ints
from metercast.forecasters.series.kinds import unit_of
from metercast.forecasters.series.site_time import DAY, HOUR_S, SiteTime
from metercast.forecasters.series.spec import MEAN, MEDIAN, P10, P90
from metercast.forecasters.series.totals import expected_totals

SMOOTH_SPLIT = "smooth_split"  # a reason to trust steps less: the meter has not been measured that finely


@dataclass(frozen=True)
class HourlyForecasts:
    """Arrays have a row for each of `ids`, and NaN where a meter has no forecast."""

    site: str
    time: SiteTime
    origin: int
    issued_s: float
    kept_since_s: dict[int, float]  # the rows whose forecasts were issued earlier in the hour, and when
    ids: list[str]
    kinds: list[str]
    horizon_hours: list[int]  # how much of each meter's is published
    steps_an_hour: list[int]  # and in which steps
    quantiles: Floats  # [meters, leads, VALUES]
    split: Split
    weights: dict[str, Floats]  # of each model in use
    degraded: dict[int, list[str]]  # has exactly the rows that are forecast
    normal_weather_from: int  # the first lead for which normals stand in for a weather forecast

    @cached_property
    def row_of(self) -> dict[str, int]:
        return {meter: row for row, meter in enumerate(self.ids)}

    @cached_property
    def issued_at(self) -> str:
        return self.time.iso_at(self.issued_s)

    @cached_property
    def kept_meters(self) -> set[str]:
        return {self.ids[row] for row in self.kept_since_s}

    def has_same_hours(self, other: HourlyForecasts) -> bool:
        same_meters = (self.origin, self.ids, self.degraded) == (other.origin, other.ids, other.degraded)
        return same_meters and np.array_equal(self.quantiles, other.quantiles, equal_nan=True)

    def issued_s_of(self, row: int) -> float:
        return self.kept_since_s.get(row, self.issued_s)

    def issued_at_of(self, row: int) -> str:
        return self.time.iso_at(self.kept_since_s[row]) if row in self.kept_since_s else self.issued_at

    @cached_property
    def total_kwh(self) -> Floats:
        """The expected use of the next 24 hours."""
        return expected_totals(self.quantiles, [0, DAY])[:, 0]

    @cached_property
    def times(self) -> list[str]:
        """The start of each lead, and the end of the last."""
        return [self.time.iso(self.origin + lead) for lead in range(self.quantiles.shape[1] + 1)]

    @cached_property
    def _quarter_times(self) -> list[str]:
        start_s = self.time.start_s(self.origin)
        return [self.time.iso_at(start_s + n * HOUR_S // 4) for n in range(4 * LONGEST_IN_STEPS_HOURS)]

    @cached_property
    def _rounded(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        weights = np.column_stack(list(self.weights.values())).astype(float).round(3)
        return rounding_scale(self.quantiles[:, :DAY]), weights, significant(self.total_kwh[:, None, None])[:, 0, 0]

    def in_steps(self, rows: Ints | slice, leads: range, step: int) -> Floats:
        """[rows, steps, VALUES] of these hours, with `step` steps in each."""
        hourly = self.quantiles[rows]
        steps = hourly if step == 1 else self.split.take(rows).in_steps(hourly, step)
        return steps[:, step * leads.start : step * leads.stop]

    def step_times(self, leads: range, step: int) -> list[str]:
        times = self.times if step == 1 else self._quarter_times[:: 4 // step]
        return times[step * leads.start : step * leads.stop]

    def forecast(self, row: int, leads: range | None = None, step: int | None = None) -> dict[str, Any]:
        """As it is published, or with other leads or steps an hour. Where the config clashes, it gives way."""
        unit, longest = unit_of(self.kinds[row]), LONGEST_IN_STEPS_HOURS
        leads = leads or range(min(self.horizon_hours[row], longest) if step and step > 1 else self.horizon_hours[row])
        step = step or (self.steps_an_hour[row] if leads.stop <= longest else 1)
        scale, weights, total = (part[row] for part in self._rounded)
        values = (np.rint(self.in_steps(slice(row, row + 1), leads, step)[0].T * scale) / scale + 0.0).tolist()
        return {
            "meter": self.ids[row],
            "origin": self.times[0],
            "issued_at": self.issued_at_of(row),
            "valid_until": self.times[leads.stop],
            "unit": unit,
            "step": STEP_NAMES[step],
            "time": self.step_times(leads, step),
            unit.lower(): values[MEDIAN],
            "p10": values[P10],
            "p90": values[P90],
            f"expected_{unit.lower()}": values[MEAN],
            f"total_{unit.lower()}": float(total),
            "weights": dict(zip(self.weights, weights.tolist(), strict=True)),
            "degraded": self.degraded[row]
            + [NORMAL_WEATHER] * (leads.stop > self.normal_weather_from)
            + [SMOOTH_SPLIT] * (step > int(self.split.finest[row])),
        }


def rounding_scale(kwh: Floats) -> np.ndarray:
    """For [meters, any, any]: what keeps six digits of each meter's largest value, as more would be noise."""
    largest = np.nan_to_num(np.abs(kwh)).max(axis=(1, 2), keepdims=True, initial=0)
    return 10.0 ** np.maximum(5 - np.floor(np.log10(np.maximum(largest, 1e-3), dtype=float)), 0)


def significant(kwh: Floats) -> np.ndarray:
    scale = rounding_scale(kwh)
    return np.rint(kwh * scale) / scale + 0.0
