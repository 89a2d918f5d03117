"""A tariff as tables by month, day type and quarter hour, and its billing periods."""

from calendar import monthrange
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

import numpy as np

from metercast.forecasters.series.arrays import Doubles, Ints, Mask
from metercast.forecasters.series.day_types import Calendar, day_flags
from metercast.forecasters.series.history import DayFlag
from metercast.forecasters.series.site_time import DAY, SiteTime

MONTHS = 12
HOLIDAY = 7  # the day types are Monday to Sunday, and then this one
QUARTERS_AN_HOUR = 4
TABLE_SHAPE = (MONTHS, HOLIDAY + 1, DAY * QUARTERS_AN_HOUR)


class BillingPeriod(NamedTuple):
    start: int  # the site's hour numbers, at local midnights
    stop: int
    days: int


@dataclass(frozen=True)
class Tariff:
    """Prices are for a kWh, or for a m³ of water. The tables have TABLE_SHAPE."""

    currency: str
    prices: Doubles
    billing_day: int = 1
    standing_charge_per_day: float = 0.0
    standing_charge_per_month: float = 0.0
    export_price: float = 0.0
    demand_price: float = 0.0  # for each kW of a billing period's peak
    demand_window: Mask = field(default_factory=lambda: np.ones(TABLE_SHAPE, bool))
    holidays: Calendar | None = None  # without one, a public holiday is priced as its weekday

    def step_prices(self, time: SiteTime, start: int, stop: int, steps_an_hour: int = 1) -> Doubles:
        """[steps] for the hours from `start` to `stop`. A step within which the price changes has the mean."""
        return self._by_step(self.prices, time, start, stop, steps_an_hour).mean(axis=1)

    def in_demand_window(self, time: SiteTime, start: int, stop: int, steps_an_hour: int = 1) -> Mask:
        """[steps]: whether the whole step lies in the window in which a peak is charged for."""
        return np.asarray(self._by_step(self.demand_window, time, start, stop, steps_an_hour).all(axis=1))

    def step_costs(self, time: SiteTime, start: int, kwh: np.ndarray, steps_an_hour: int = 1) -> Doubles:
        """What each of [..., steps] of use costs."""
        return kwh * self.unit_prices(time, start, kwh, steps_an_hour)

    def unit_prices(self, time: SiteTime, start: int, kwh: np.ndarray, steps_an_hour: int = 1) -> Doubles:
        """The price of each of [..., steps] of use. Negative use is export, which earns the export price."""
        prices = self.step_prices(time, start, start - (-kwh.shape[-1] // steps_an_hour), steps_an_hour)
        return np.where(kwh < 0, self.export_price, prices[: kwh.shape[-1]])

    def _by_step(self, table: np.ndarray, time: SiteTime, start: int, stop: int, steps_an_hour: int) -> np.ndarray:
        """[steps, the quarter hours in a step]"""
        wall_hours = time.wall_hours(start, stop)
        days = wall_hours // DAY
        months = days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64) % MONTHS
        by_hour = table.reshape(MONTHS, -1, DAY, QUARTERS_AN_HOUR)[
            months, self._day_types(wall_hours), wall_hours % DAY
        ]
        return by_hour.reshape(-1, QUARTERS_AN_HOUR // steps_an_hour)

    def _day_types(self, wall_hours: Ints) -> Ints:
        weekdays = (wall_hours // DAY + 3) % 7  # 1970 began on a Thursday
        if self.holidays is None:
            return weekdays
        return np.where(day_flags(self.holidays, wall_hours) & DayFlag.HOLIDAY, HOLIDAY, weekdays)


def billing_period(time: SiteTime, billing_day: int, hour: int) -> BillingPeriod:
    """The period that holds this hour. In a month too short for the billing day, it starts on the last day.

    >>> from zoneinfo import ZoneInfo
    >>> time = SiteTime(ZoneInfo("Europe/London"))
    >>> period = billing_period(time, 31, time.hour_of(1_804_000_000))
    >>> time.iso(period.start), time.iso(period.stop), period.days
    ('2027-02-28T00:00:00+00:00', '2027-03-31T00:00:00+01:00', 31)
    """

    def first_day(months_since_year_0: int) -> date:
        year, month = months_since_year_0 // MONTHS, months_since_year_0 % MONTHS + 1
        return date(year, month, min(billing_day, monthrange(year, month)[1]))

    today = time.local(hour).date()
    month = today.year * MONTHS + today.month - 1
    month -= today < first_day(month)
    first, following = first_day(month), first_day(month + 1)
    return BillingPeriod(time.midnight(first), time.midnight(following), (following - first).days)
