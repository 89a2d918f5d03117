"""Many meters' bills for a billing period, or for its hours so far."""

from typing import NamedTuple

import numpy as np

from metercast.forecasters.billing.tariff import BillingPeriod, Tariff
from metercast.forecasters.series.arrays import Doubles, Floats, Ints, Mask
from metercast.forecasters.series.gaps import fill_gaps
from metercast.forecasters.series.site_time import DAY, WEEK, SiteTime


class Peaks(NamedTuple):
    kw: Doubles  # [meters], NaN where no interval in the demand window was measured
    step: Ints  # [meters], the first step of the peak's interval, or -1


class Bills(NamedTuple):
    """Each is [meters]. Use and costs are NaN for a meter with nothing to fill its unknown steps from."""

    used_kwh: Doubles  # drawn from the supply, with the estimated and filled steps
    exported_kwh: Doubles
    estimated_kwh: Doubles
    filled_kwh: Doubles
    filled_share: Doubles  # of the steps
    peak_kw: Doubles
    energy_cost: Doubles
    export_credit: Doubles
    demand_cost: Doubles
    standing_cost: Doubles

    @property
    def cost(self) -> Doubles:
        return self.energy_cost - self.export_credit + self.demand_cost + self.standing_cost


def bill(
    tariff: Tariff,
    time: SiteTime,
    period: BillingPeriod,
    kwh: Floats,
    steps_an_hour: int = 1,
    *,
    estimated: Mask | None = None,
    fill_kwh: Floats | None = None,
    peak_kw: Doubles | None = None,
) -> Bills:
    """`kwh` is [meters, steps] from the period's start, and may end before the period does.

    Unknown steps take `fill_kwh`, or else the like steps of other weeks and days. Estimated and filled steps count as
    use, but never set the peak. Pass `peak_kw` if the demand interval is not one step.
    """
    unknown = np.isnan(kwh)
    estimated = np.zeros_like(unknown) if estimated is None else estimated & ~unknown
    if peak_kw is None:
        peak_kw = demand_peaks(tariff, time, period.start, np.where(estimated, np.nan, kwh), steps_an_hour).kw
    given = kwh if fill_kwh is None else np.where(unknown, fill_kwh, kwh)
    filled = fill_gaps(given, (WEEK * steps_an_hour, DAY * steps_an_hour, 1)).astype(float)
    used, exported = np.maximum(filled, 0), np.maximum(-filled, 0).sum(axis=1)
    costs = tariff.step_costs(time, period.start, used, steps_an_hour)

    # A day's standing charge falls due as the day begins, and a month's is shared among its days.
    days_begun = len(np.unique(time.wall_hours(period.start, period.start - (-kwh.shape[1] // steps_an_hour)) // DAY))
    standing = days_begun * (tariff.standing_charge_per_day + tariff.standing_charge_per_month / period.days)
    return Bills(
        used_kwh=used.sum(axis=1),
        exported_kwh=exported,
        estimated_kwh=np.where(estimated, filled, 0).sum(axis=1),
        filled_kwh=np.where(unknown, filled, 0).sum(axis=1),
        filled_share=unknown.sum(axis=1) / max(kwh.shape[1], 1),
        peak_kw=peak_kw,
        energy_cost=costs.sum(axis=1),
        export_credit=tariff.export_price * exported,
        demand_cost=tariff.demand_price * np.fmax(peak_kw, 0),
        standing_cost=np.full(len(kwh), standing),
    )


def demand_peaks(
    tariff: Tariff, time: SiteTime, start: int, kwh: Floats, steps_an_hour: int = 1, steps_an_interval: int = 1
) -> Peaks:
    """The highest mean power of a whole, known interval in the demand window, from [meters, steps] at `start`."""
    intervals, intervals_an_hour = kwh.shape[1] // steps_an_interval, steps_an_hour // steps_an_interval
    whole = kwh[:, : intervals * steps_an_interval].reshape(len(kwh), intervals, steps_an_interval)
    kw = whole.sum(axis=2, dtype=float) * intervals_an_hour
    window = tariff.in_demand_window(time, start, start - (-intervals // intervals_an_hour), intervals_an_hour)
    charged = np.where(window[:intervals] & np.isfinite(kw), kw, -np.inf)
    highest = charged.max(axis=1, initial=-np.inf)
    found = np.isfinite(highest)
    step = charged.argmax(axis=1) * steps_an_interval if intervals else 0
    return Peaks(np.where(found, highest, np.nan), np.where(found, step, -1))
