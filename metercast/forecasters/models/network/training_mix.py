"""The measured and simulated meters that pretraining draws its batches from."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from metercast.forecasters.models.network.examples import Examples, ExampleSource, join_examples
from metercast.forecasters.models.network.hardships import add_hardships, shift_climate_and_schedule
from metercast.forecasters.models.network.simulated_meters import FAMILIES, Family, simulated_site
from metercast.forecasters.models.network.simulated_sky import IRRADIANCE, simulated_irradiance
from metercast.forecasters.models.network.variations import vary_loads
from metercast.forecasters.series.arrays import Ints, Mask
from metercast.forecasters.series.history import History
from metercast.forecasters.series.kinds import KINDS
from metercast.forecasters.series.site_time import DAY

_EMPHASIS = {"gas": 3.0, "solar": 1.3, "water": 2.5}  # the kinds of which there are few
_SOURCES_IN_A_BATCH = 16
_GROUP_WINDOWS = 4
_SIMULATED_PER_MEASURED_METER = 6
_SIMULATED_SITE_METERS = 16
_SIMULATED_HOURS = 2 * 365 * DAY


class Meters(NamedTuple):
    """Those of one kind on one site."""

    name: str
    history: History
    rows: Ints

    def source(self) -> ExampleSource:
        return ExampleSource(self.history, self.rows, 0, len(self.history.wall_hour))

    @property
    def kind(self) -> str:
        return KINDS[self.history.kind.item(self.rows[0])]

    @property
    def weight(self) -> float:
        """Many meters count for more than long histories."""
        meter_days = np.isfinite(self.history.kwh[self.rows, ::DAY]).sum()
        return float((len(self.rows) * meter_days) ** 0.4 * _EMPHASIS.get(self.kind, 1))


def by_kind(site: str, history: History, chosen: Mask) -> Iterator[Meters]:
    for kind in np.unique(history.kind[chosen]):
        yield Meters(f"{site} {KINDS[kind]}", history, np.flatnonzero(chosen & (history.kind == kind)))


def _with_sunshine(history: History, random: np.random.Generator) -> History:
    """A site with weather but no irradiance gets a simulated sky, so that having one says nothing about a meter."""
    if np.isnan(history.weather[0]).all() or np.isfinite(history.weather[IRRADIANCE]).any():
        return history
    sunny = replace(history, weather=history.weather.copy())
    sunny.weather[IRRADIANCE] = np.where(np.isnan(history.weather[0]), np.nan, simulated_irradiance(history, random))
    sunny.site_anomaly = history.site_anomaly
    return sunny


def simulate(measured: list[Meters], name: str, random: np.random.Generator) -> Meters:
    """A site of one family, on up to two years of the weather and calendar of a measured one."""
    family = FAMILIES[name]
    odds = np.array([meters.weight * _suits(meters, family) for meters in measured])
    _, history, rows = measured[random.choice(len(measured), p=odds / odds.sum())]
    days = np.flatnonzero(np.isfinite(history.kwh[rows, ::DAY]).any(axis=0))
    start = DAY * random.choice(days[days <= max(days[-1] - _SIMULATED_HOURS // DAY, days[0])])
    span = slice(start, min(start + _SIMULATED_HOURS, DAY * (days[-1] + 1)))
    part = replace(
        history,
        kwh=history.kwh[:, span],
        wall_hour=history.wall_hour[span],
        weather=history.weather[:, span].copy(),
        day_flags=history.day_flags[:, span],
        first_hour=history.first_hour + int(start),
    )
    known = np.isfinite(part.kwh[rows]).sum(axis=1)
    fullest = rows[known >= 0.7 * known.max()]
    site = simulated_site(_with_sunshine(part, random), fullest, family, _SIMULATED_SITE_METERS, random)
    if family.needs_weather:
        site.kwh[:, np.isnan(site.weather[0])] = np.nan
    return Meters(f"simulated {name}", site, np.arange(len(site.kwh)))


def _suits(meters: Meters, family: Family) -> float:
    """Unsuitable meters keep a small chance, for data sets that have no others."""
    kind, has_weather = meters.kind, np.isfinite(meters.history.weather[0]).any()
    copies_well = kind == "electricity" or (family.kind is None and kind != "solar")
    return 1.0 if copies_well and (has_weather or not family.needs_weather) else 1e-9


class TrainingMix:
    def __init__(self, measured: list[Meters], seed: int) -> None:
        random = np.random.default_rng(seed)
        sites = _SIMULATED_PER_MEASURED_METER * sum(len(meters.rows) for meters in measured) / _SIMULATED_SITE_METERS
        simulated_share, weights = sum(family.share for family in FAMILIES.values()), [m.weight for m in measured]
        self._sources = [m._replace(history=_with_sunshine(m.history, random)).source() for m in measured]
        shares = [(1 - simulated_share) * weight / sum(weights) for weight in weights]
        for name, family in FAMILIES.items():
            count = int(np.ceil(sites * family.share / simulated_share))
            self._sources += [simulate(measured, name, random).source() for _ in range(count)]
            shares += [family.share / count] * count
        self._shares = np.cumsum(np.array(shares) * [len(source) > 0 for source in self._sources])

    def draw(self, windows: int, horizon_hours: int, random: np.random.Generator) -> Examples:
        """Sources are picked at even steps through their shares, so every batch has about the same mix."""
        picks = (random.random() + np.arange(_SOURCES_IN_A_BATCH)) / _SOURCES_IN_A_BATCH * self._shares[-1]
        groups = max(windows // (_SOURCES_IN_A_BATCH * _GROUP_WINDOWS), 1)
        sources = (self._sources[index] for index in np.searchsorted(self._shares, picks))
        examples = join_examples(
            [source.draw_groups(groups, _GROUP_WINDOWS, random, horizon_hours) for source in sources]
        )
        shift_climate_and_schedule(examples.windows, random)
        add_hardships(examples.windows, random)
        vary_loads(examples, random)
        return examples.cleaned()
