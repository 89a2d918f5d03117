"""Savings of DataFrames, against a baseline that is fitted on a chosen period."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

import pandas as pd
from pydantic import ValidationError

from metercast.agent.config import tariffs
from metercast.agent.config.load import describe_faults
from metercast.agent.config.periods import judged_span, parse_closed_period, parse_period
from metercast.api.inputs import InputError, Kinds, read_inputs
from metercast.forecasters.billing.tariff import Tariff
from metercast.forecasters.savings.fitted import fit_period
from metercast.forecasters.savings.measure import measure_savings
from metercast.forecasters.savings.results import why_nothing
from metercast.forecasters.savings.tables import hourly_table, monthly_table
from metercast.forecasters.series.site_meters import SiteMeters


def savings(
    load: pd.Series | pd.DataFrame,
    timezone: str | None = None,
    weather: pd.DataFrame | None = None,
    country: str | None = None,
    kinds: Kinds = None,
    *,
    baseline: str | tuple[Any, Any],
    period: str | tuple[Any, Any] | None = None,
    tariff: Mapping[str, Any] | None = None,
    by: Literal["month", "hour"] = "month",
) -> pd.DataFrame:
    """Set each meter's use against what a model of the baseline period expects from the weather and the calendar.

    The first five arguments are those of `forecast`, and the weather is required.

    Args:
        baseline: The period to fit on, as "2025-01-01..2025-12-31" or a pair of dates. Both days are included.
        period: The period to judge. By default it is all that follows the baseline.
        tariff: For money, the keys of a config's [tariffs.NAME]. It applies to the meters of its kind.
        by: With "hour", the result has the columns meter, time, kwh (expected), measured_kwh and counted.

    Returns:
        A row for each meter and month, and for the month "all": measured_kwh, expected_kwh and saved_kwh, its 90 %
        interval from saved_low_kwh to saved_high_kwh, the same in money, how well the model fits, and `notes` on what
        weakens the result. The interval leaves out lasting changes that have other causes.

    Raises:
        InputError: An argument can't be used, or no meter can be judged. It is a ValueError.

    >>> import numpy as np
    >>> hours = pd.date_range("2025-01-01", "2026-03-31 23:00", freq="h", tz="Europe/London")
    >>> weather = pd.DataFrame({"temperature": 10 - 8 * np.cos(hours.day_of_year / 58) + np.sin(hours.day)}, hours)
    >>> load = (90 - 2 * weather.temperature + hours.hour) * np.where(hours.year == 2026, 0.8, 1)
    >>> found = savings(load, weather=weather, baseline="2025-01-01..2025-12-31")
    >>> found.set_index("month").saved_share.round(2).to_dict()
    {'2026-01': 0.2, '2026-02': 0.2, '2026-03': 0.2, 'all': 0.2}
    """
    if by not in ("month", "hour"):
        raise InputError(f"by: {by!r} is neither 'month' nor 'hour'.")
    fitted_on = _checked("baseline", lambda: parse_closed_period(baseline))
    inputs = read_inputs(load, timezone, weather, country, kinds)
    record, site_meters, time = inputs.record, inputs.record.site_meters, inputs.record.site_meters.time
    judged = _checked("period", lambda: judged_span(time, fitted_on, None if period is None else parse_period(period)))
    tariff_of_row = _checked("tariff", lambda: _tariff_of_rows(tariff, site_meters)) if tariff else {}

    span = fitted_on.span(time)
    found = measure_savings(record, fit_period(record, span), span, judged, tariff_of_row)
    if not any(one.total for one in found):
        raise InputError(why_nothing(found))
    table = monthly_table(found) if by == "month" else hourly_table(found)
    table["meter"] = inputs.labels.take(pd.Index(site_meters.ids).get_indexer(pd.Index(table["meter"])))
    return table if by == "month" else table.assign(time=table["time"].dt.tz_convert(time.zone))


def _tariff_of_rows(keys: Mapping[str, Any], site_meters: SiteMeters) -> dict[int, Tariff]:
    try:
        settings, calendar = tariffs.Tariff.model_validate(dict(keys)), site_meters.calendars[0]
    except ValidationError as error:
        raise ValueError("; ".join(describe_faults(error))) from None
    if not (rows := [row for row, kind in enumerate(site_meters.kinds) if kind == settings.kind]):
        raise ValueError(f"it is for {settings.kind}, and no meter is of that kind; set its key 'kind'")
    return dict.fromkeys(rows, settings.tables(calendar.country, calendar.region))


def _checked[Result](argument: str, read: Callable[[], Result]) -> Result:
    try:
        return read()
    except ValueError as error:
        raise InputError(f"{argument}: {error}.") from None
