"""The forecast command."""

import sys
import time
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from metercast.agent.cli.shared import DEFAULT_CONFIG, ConfigOption, checked, open_store, print_table
from metercast.agent.errors import UserError

if TYPE_CHECKING:
    from metercast.agent.config.schema import Config
    from metercast.agent.site.site_forecasts import SiteForecasts
    from metercast.agent.store.database import Store

app = typer.Typer()


@app.command(epilog="Example: metercast forecast library --day tomorrow --csv")
def forecast(
    meter: Annotated[str | None, typer.Argument(metavar="[METER]", help="By default, a line for each meter.")] = None,
    horizon: Annotated[
        str | None, typer.Option(metavar="TIME", help="From 24h to 7d; by default the config's.")
    ] = None,
    step: Annotated[
        str | None, typer.Option(metavar="TIME", help="1h, or for 48 hours 30m or 15m; by default the config's.")
    ] = None,
    day: Annotated[
        str | None, typer.Option(metavar="DATE", help="Midnight to midnight of a date, or tomorrow.")
    ] = None,
    daily: Annotated[bool, typer.Option("--daily", help="Totals for today and the six days after.")] = False,
    month: Annotated[bool, typer.Option("--month", help="The billing period's use, peak and cost.")] = False,
    warmer: Annotated[
        float, typer.Option(metavar="DEGREES", help="What if the coming weather were warmer, in °C?")
    ] = 0,
    closed: Annotated[list[str] | None, typer.Option(metavar="DATE", help="What if this day were a closure?")] = None,
    issued: Annotated[str | None, typer.Option(metavar="TIME", help="What the service published then.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="As it is published; a list unless METER is given.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="A row for each meter and time.")] = False,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw it, as PNG, SVG or PDF.")] = None,
    config: ConfigOption = DEFAULT_CONFIG,
) -> None:
    """Forecast up to a week ahead from the store. The service need not be running, and nothing is published."""
    import json

    from metercast.agent.cli.months import print_months
    from metercast.agent.files.forecast_csv import write_forecasts
    from metercast.agent.readings.commands import bound_s
    from metercast.agent.records.catalogue import Catalogue
    from metercast.agent.site.issued import read_issued
    from metercast.agent.site.questions import leads_asked, step_asked
    from metercast.forecasters.series.kinds import unit_of
    from metercast.forecasters.series.site_time import WEEK

    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise UserError("--plot: name a file that ends in .png, .svg or .pdf.")
    _refuse_together("--daily", daily, plot=plot, horizon=horizon, step=step, day=day, issued=issued)
    _refuse_together(
        "--month", month, daily=daily, plot=plot, horizon=horizon, step=step, day=day, issued=issued, csv=as_csv
    )
    _refuse_together("--issued", issued, warmer=warmer, closed=closed)
    _refuse_together("--json", as_json, csv=as_csv)
    payloads, months, origins = [], [], []
    step_asked(step, None)  # before any slow work
    with open_store(config) as (settings, store):
        catalogue = Catalogue(store, settings)
        for site in [catalogue.site_of(meter)] if meter else sorted(set(map(catalogue.site_of, catalogue.ids))):
            if issued:
                time_s = checked("--issued", partial(bound_s, zone=settings.all_sites[site].timezone), issued)
                found = read_issued(store, settings, site, time_s, split=bool(step))
            else:
                found = now = _forecast_now(store, settings, site, meter, warmer, closed or [])
            leads, rows = leads_asked(found, horizon, day), [n for n in found.degraded if meter in (None, found.ids[n])]
            steps_an_hour = step_asked(step, leads)
            payloads += [now.daily_totals(row) if daily else found.forecast(row, leads, steps_an_hour) for row in rows]
            months += (
                []
                if issued
                else [{"meter": now.ids[row], "unit": unit_of(now.kinds[row]), **now.month(row)} for row in rows]
            )
            origins += [found.origin] * len(rows)
        if not payloads:
            whose = f"{meter!r} has no" if meter else "No meter has a"
            what = "forecast from then." if issued else "known hour in the last 14 days. Import newer history."
            raise UserError(f"{whose} {what}")
        if plot:
            from metercast.agent.files.plot import plot_forecasts

            last_weeks = (
                catalogue.hours(store, payload["meter"], origin - WEEK, origin).between(origin - WEEK, origin)
                for payload, origin in zip(payloads, origins, strict=True)
            )
            plot_forecasts(payloads, last_weeks, plot)
            print(f"Drawn in {plot}.", file=sys.stderr)
    if as_json:
        shown = months if month else payloads
        print(json.dumps(shown[0] if meter else shown, ensure_ascii=False))
    elif month:
        print_months(months)
    elif as_csv:
        write_forecasts(payloads, sys.stdout)
    elif daily:
        totals = [(one["meter"], *(f"{use:,.1f}" for use in one[one["unit"].lower()])) for one in payloads]
        print_table([f"meter, {' or '.join(sorted({one['unit'] for one in payloads}))}", *payloads[0]["day"]], totals)
    elif not plot:
        (_print_hours if len(payloads) == 1 else _print_summaries)(payloads)
    if (priced := [one for one in months if "currency" in one]) and not (month or as_json or as_csv or plot):
        print()
        print_months(priced)


def _refuse_together(option: str, value: object, **others: object) -> None:
    if value and (other := next((name for name, given in others.items() if given), None)):
        raise UserError(f"{option} can't go with --{other}. Leave one of them out.")


def _forecast_now(
    store: Store, config: Config, site: str, meter: str | None, warmer_c: float, closed: list[str]
) -> SiteForecasts:
    import numpy as np

    from metercast.agent.faults import Faults
    from metercast.agent.site.questions import what_if_asked
    from metercast.agent.site.site_forecasts import gather_forecasts
    from metercast.agent.site.stored_site import StoredSite
    from metercast.agent.training.serving_networks import share_forecasting
    from metercast.forecasters.engine.what_if import WhatIf

    share_forecasting(config)
    stored, now_s = StoredSite(config, site, Faults()), time.time()
    engine = stored.sync(store, stored.time.hour_of(now_s))
    what_if = what_if_asked(engine.window, warmer_c, closed)
    ids = engine.site_meters.ids
    if what_if or meter in ids:  # one meter is forecast by itself
        forecasts = engine.what_if(what_if or WhatIf(), np.array([ids.index(meter)]) if meter in ids else None)
    else:
        forecasts = engine.tick().forecasts
    return gather_forecasts(engine, forecasts, config, now_s, store)


def _print_hours(payloads: list[dict[str, Any]]) -> None:
    (one,) = payloads
    print(one["meter"] + (f" (degraded: {', '.join(one['degraded'])})" if one["degraded"] else ""))
    columns = [[f"{value:,.3f}" for value in one[name]] for name in (one["unit"].lower(), "p10", "p90")]
    print_table(["time", one["unit"], "p10", "p90"], zip(one["time"], *columns, strict=True))


def _print_summaries(payloads: list[dict[str, Any]]) -> None:
    rows = []
    for one in payloads:
        medians, total = one[one["unit"].lower()], sum(one[f"expected_{one['unit'].lower()}"])
        amounts = (f"{amount:,.3f}" for amount in (medians[0], total, max(medians)))
        peak_at = one["time"][medians.index(max(medians))]
        rows.append(
            (one["meter"], one["unit"], ", ".join(one["degraded"]), one["step"], len(medians), *amounts, peak_at)
        )
    print_table(["meter", "unit", "degraded", "step", "steps", "first", "expected total", "peak", "peak at"], rows, 3)
