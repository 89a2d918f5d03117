"""The warning that today's use may pass a meter's daily budget."""

from datetime import date, timedelta

import numpy as np

from metercast.agent.site.warnings.evidence import Evidence
from metercast.agent.site.warnings.open_warnings import OpenWarnings, in_figures, in_percent
from metercast.agent.store.events import Event
from metercast.forecasters.monitoring.peaks import CLEAR_AT_CHANCE, RAISE_AT_CHANCE, chance_above
from metercast.forecasters.series.gaps import fill_gaps
from metercast.forecasters.series.site_time import WEEK
from metercast.forecasters.series.spec import MEDIAN

_KIND = "daily_budget"
_MOST_MISSING_HOURS = 6  # of a day whose total can still be estimated


def review_budgets(evidence: Evidence, warnings: OpenWarnings) -> None:
    forecasts, daily = evidence.forecasts, evidence.forecasts.daily
    today = forecasts.time.local(forecasts.origin).date()
    budgets_kwh = {
        row: amount
        for meter, settings in evidence.config.meter.items()
        if (amount := settings.daily_budget_m3 or settings.daily_budget_kwh)
        and (row := forecasts.row_of.get(meter)) is not None
        and not evidence.is_solar[row]
    }
    for row, event in warnings.of_kind(_KIND):
        if event.details["day"] != today.isoformat():
            _end_the_day(evidence, warnings, row, event)
        elif row not in budgets_kwh:
            warnings.clear(event, "withdrawn", "The meter no longer has a budget.")

    open_events = dict(warnings.of_kind(_KIND))
    for row, budget_kwh in budgets_kwh.items():
        if not daily or row not in forecasts.degraded:
            continue
        index, unit = daily.rows.searchsorted(row), evidence.unit(row)
        quantiles, so_far_kwh = daily.blend[index, 0].tolist(), float(daily.so_far_kwh[index])
        expected_kwh = quantiles[MEDIAN]  # in a day's quantiles, the expected total has the median's place
        metered_kwh = evidence.metered_kwh_between(row, forecasts.time.midnight(today), forecasts.origin)
        # Hours that were estimated or filled in prove nothing, and a net meter's total may yet come down again.
        has_passed = np.nansum(metered_kwh) > budget_kwh and min(quantiles) > budget_kwh
        chance = 1.0 if has_passed else chance_above(quantiles, budget_kwh)
        budget = f"its budget of {budget_kwh:,.6g} {unit}"
        so_far = f"{'about ' if np.isnan(metered_kwh).any() else ''}{in_figures(so_far_kwh)} {unit}"
        heading = f"It is at {so_far}, and heading for {in_figures(expected_kwh)} {unit}."
        figures = {"budget_kwh": budget_kwh, "expected_kwh": round(expected_kwh, 3), "so_far_kwh": round(so_far_kwh, 3)}
        figures["chance"] = round(chance, 2)
        if chance >= (CLEAR_AT_CHANCE if row in open_events else RAISE_AT_CHANCE):
            likely = f"The chance is {in_percent(chance)} that today's use passes"
            opening = "Today's use has passed" if has_passed else likely
            warnings.hold(row, _KIND, f"{opening} {budget}. {heading}", day=today.isoformat(), **figures)
        elif row in open_events:
            message = f"Today's use is no longer likely to pass {budget}. {heading}"
            warnings.clear(open_events[row], "unlikely", message, **figures)


def _end_the_day(evidence: Evidence, warnings: OpenWarnings, row: int, event: Event) -> None:
    time, unit, day = evidence.forecasts.time, evidence.unit(row), date.fromisoformat(event.details["day"])
    start, stop = time.midnight(day), time.midnight(day + timedelta(days=1))
    budget_kwh, kwh = warnings.amount(event, "budget_kwh"), evidence.kwh_between(row, start - WEEK, stop)
    missing_hours = np.isnan(kwh[WEEK:]).sum()  # at midnight, the last hour may be on its way
    is_whole = missing_hours <= _MOST_MISSING_HOURS
    used_kwh = float(np.nansum((fill_gaps(kwh[None])[0] if is_whole else kwh)[WEEK:]))
    budget, when = f"its budget of {budget_kwh:,.6g} {unit}", f"{day:%a} {day.day} {day:%b}"
    if not is_whole and used_kwh <= budget_kwh:
        warnings.clear(event, "unknown", f"Too few readings came on {when} to tell whether its use passed {budget}.")
        return
    outcome = "passed" if used_kwh > budget_kwh else "kept"
    is_exact = np.isfinite(evidence.metered_kwh_between(row, start, stop)).all()
    used = f"{'' if is_exact else 'about ' if is_whole else 'at least '}{in_figures(used_kwh)} {unit}"
    message = f"Use on {when} {'passed' if outcome == 'passed' else 'kept within'} {budget}. It came to {used}."
    total_kwh = round(used_kwh, 3)
    warnings.clear(
        event, outcome, message, chance=float(outcome == "passed"), so_far_kwh=total_kwh, expected_kwh=total_kwh
    )
