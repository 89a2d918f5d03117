"""Warnings about the meter rather than the building: it is silent or stuck, or its unit or clock is wrong."""

import numpy as np

from metercast.agent.site.warnings.evidence import Evidence
from metercast.agent.site.warnings.open_warnings import OpenWarnings
from metercast.forecasters.engine.engine import FORECAST_FOR_HOURS
from metercast.forecasters.series.bad_data import SAME_VALUE_TOLERANCE, hours_stuck
from metercast.forecasters.series.site_time import HOUR_S

_SILENT_HOURS = 4
_LONGEST_PATIENCE_HOURS = 52


def review_units_and_clocks(evidence: Evidence, warnings: OpenWarnings) -> None:
    """Both are noticed as readings come in."""
    notices, row_of = evidence.notices, evidence.forecasts.row_of
    for _, event in warnings.of_kind("wrong_unit"):
        if event.meter not in notices.wrong_unit:
            warnings.clear(event, "recovered", "Its values and its rule's unit agree again.")
    for _, event in warnings.of_kind("wrong_clock"):
        if event.meter not in notices.wrong_clock:
            warnings.clear(event, "recovered", "Its time stamps and their arrival agree again.")
    for meter, advice in notices.wrong_unit.items():
        if meter in row_of:
            warnings.hold(row_of[meter], "wrong_unit", advice)
    for meter, clock in notices.wrong_clock.items():
        if meter in row_of:
            warnings.hold(row_of[meter], "wrong_clock", clock.message, late_s=round(clock.late_s))


def review_silence(evidence: Evidence, warnings: OpenWarnings, patience_hours: dict[str, int]) -> None:
    """It adds to `patience_hours` the meters that turn out to report late."""
    forecasts, window, notices = evidence.forecasts, evidence.window, evidence.notices
    is_covered = np.isfinite(window.latest_kwh[:, -1])
    for row, event in warnings.of_kind("silent"):
        since = event.details["_since"]
        if forecasts.last_known[row] >= since or is_covered[row]:
            if np.isfinite(evidence.recent_kwh[row, evidence.recent_hours(row) >= since]).all():
                # It filled in its silence, as a meter that reports once a day does. Wait longer next time.
                patience_hours[event.meter] = min(forecasts.origin - since + _SILENT_HOURS, _LONGEST_PATIENCE_HOURS)
            warnings.clear(event, "recovered", f"{event.message} It is reporting again.")
        elif event.meter in notices.wrong_unit:
            warnings.clear(event, "withdrawn", f"{event.message} It is reporting, but in another unit.")

    silent_hours = np.where(is_covered, 0, forecasts.origin - 1 - forecasts.last_known)
    for row in np.flatnonzero((silent_hours >= _SILENT_HOURS) & (silent_hours < FORECAST_FOR_HOURS)).tolist():
        meter, since = forecasts.ids[row], int(forecasts.last_known[row]) + 1
        # Readings that have only just begun, as after an import, need time to cover an hour.
        settled_s = notices.first_heard_s.get(meter, 0) + _SILENT_HOURS * HOUR_S
        is_overdue = forecasts.issued_s > max(notices.expected_by_s.get(meter, 0), settled_s)
        if is_overdue and silent_hours[row] >= patience_hours.get(meter, 0) and meter not in notices.wrong_unit:
            message = f"No readings have covered an hour since {forecasts.time.in_words(since)}."
            warnings.hold(row, "silent", message, since=forecasts.time.iso(since), _since=since)


def review_stuck(evidence: Evidence, warnings: OpenWarnings) -> None:
    forecasts, last_kwh = evidence.forecasts, evidence.recent_measured_kwh[:, -1]
    for row, event in warnings.of_kind("stuck"):
        kwh = warnings.amount(event, "kwh")
        if abs(last_kwh[row] - kwh) > 10 * SAME_VALUE_TOLERANCE * abs(kwh):
            warnings.clear(event, "recovered", f"{event.message} Its value is moving again.")
    hours = hours_stuck(evidence.recent_measured_kwh)
    for row in np.flatnonzero(hours * np.isfinite(last_kwh)).tolist():
        if not warnings.has(row, "stuck"):
            kwh, known = float(last_kwh[row]), np.isfinite(evidence.recent_measured_kwh[row])
            since = int(evidence.recent_hours(row)[known][-hours[row]])
            value = f"{kwh:.4g} {evidence.unit(row)}"
            message = f"It has shown exactly {value} for every hour since {forecasts.time.in_words(since)}."
            warnings.hold(row, "stuck", message, kwh=kwh, since=forecasts.time.iso(since))
