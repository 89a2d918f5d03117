"""What a site's hourly forecasts mean for its bills: their quarter hours, the demand, and the billing period."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from metercast.forecasters.billing.tariff import TABLE_SHAPE, BillingPeriod, Tariff, billing_period
from metercast.forecasters.engine.demand import Demand, Metered, demand_outlook
from metercast.forecasters.engine.month import Month, month_outlook
from metercast.forecasters.engine.window import Window
from metercast.forecasters.ensemble.hourly import Forecasts
from metercast.forecasters.models.quarter_hours import Split, split_hours
from metercast.forecasters.models.remaining_days import RemainingDays
from metercast.forecasters.series.arrays import Floats, Ints, in_groups
from metercast.forecasters.series.hours import kwh_in_steps
from metercast.forecasters.series.spec import MEAN
from metercast.forecasters.series.threads import for_each

NO_TARIFF = Tariff(currency="", prices=np.zeros(TABLE_SHAPE))  # its periods are calendar months
_METERS_AT_A_TIME = 250

# From rows and two hours: [rows, hours, 4] as in `Hours.quarters`, or None if there are none.
ReadQuarters = Callable[[Ints, int, int], Floats | None]


class Billed(NamedTuple):
    """Some meters that are on one tariff."""

    rows: Ints
    tariff: Tariff
    period: BillingPeriod
    demand: Demand
    month: Month


@dataclass(frozen=True)
class Outlook:
    split: Split  # with a row for every meter of the site
    groups: list[Billed]

    @cached_property
    def places(self) -> dict[int, tuple[Billed, int]]:
        """Of each row that is forecast: its group, and its index there."""
        return {row: (group, index) for group in self.groups for index, row in enumerate(group.rows.tolist())}


def site_outlook(
    window: Window,
    forecasts: Forecasts,
    tariffs: Iterable[tuple[Tariff, Ints]],
    intervals_an_hour: int,
    limits_kw: Floats,
    read_quarters: ReadQuarters,
) -> Outlook:
    """`forecasts` are a week long, and `tariffs` have the rows of each. It holds few meters' quarters at once."""
    site_meters, history, origin = window.site_meters, window.history, window.origin
    split, remaining_days = Split.even(len(site_meters.ids)), RemainingDays(site_meters, history, origin)
    one_reader = threading.Lock()

    def billed(group: tuple[Tariff, Ints]) -> Billed:
        tariff, rows = group
        period = billing_period(site_meters.time, tariff.billing_day, origin)
        hourly = forecasts.blend[forecasts.rows.searchsorted(rows)]
        with one_reader:
            quarters = read_quarters(rows, origin - window.latest_kwh.shape[1], origin)
        split.put(rows, its_split := split_hours(history, rows, window.column, hourly, quarters))
        terms = (
            tariff,
            site_meters.time,
            period,
            origin,
            metered_in_intervals(window, rows, quarters, intervals_an_hour),
        )
        demand = demand_outlook(*terms, hourly, its_split, limits_kw[rows])
        month = month_outlook(*terms, demand, hourly, remaining_days.forecast(rows, hourly[..., MEAN]))
        return Billed(rows, tariff, period, demand, month)

    groups = (
        (tariff, some)
        for tariff, rows in tariffs
        for some in in_groups(np.intersect1d(rows, forecasts.rows), _METERS_AT_A_TIME)
    )
    return Outlook(split, for_each(billed, groups))


def metered_in_intervals(window: Window, rows: Ints, quarters: Floats | None, per_hour: int) -> Metered:
    return Metered(kwh_in_steps(window.latest_kwh[rows], quarters, per_hour), window.latest_unmetered(rows))
