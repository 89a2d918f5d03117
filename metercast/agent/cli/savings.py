"""The savings command."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from metercast.agent.cli.shared import (
    DEFAULT_CONFIG,
    OptionalConfigOption,
    check_writable,
    checked,
    open_store,
    progress_bar,
    read_config,
)
from metercast.agent.errors import UserError

if TYPE_CHECKING:
    from metercast.agent.config.periods import Period
    from metercast.agent.config.schema import Config
    from metercast.agent.savings.sources import Source, StoreSource
    from metercast.agent.store.database import Store
    from metercast.forecasters.savings.results import Savings

app = typer.Typer()

Work = tuple[int, Callable[[], Iterator["Savings"]]]  # how many results there will be, and what makes them


@app.command(epilog="Example: metercast savings --baseline 2025-01-01..2025-12-31 --meter library")
def savings(
    dataset: Annotated[
        Path | None, typer.Argument(metavar="[DATASET]", help="A data set folder; by default the store.")
    ] = None,
    baseline: Annotated[
        str | None,
        typer.Option(metavar="FIRST..LAST", help="The days to fit on. By default, the baselines in the config."),
    ] = None,
    period: Annotated[
        str | None, typer.Option(metavar="FIRST..LAST", help="The days to judge; by default all that follow.")
    ] = None,
    event: Annotated[
        str | None, typer.Option(metavar="START..END", help="What these hours shed, against the forecast before them.")
    ] = None,
    excluded: Annotated[
        bool, typer.Option("--excluded", help="Each excluded period of up to a day, as an event.")
    ] = False,
    meter: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="An id or a pattern, which may be repeated. By default, all.")
    ] = None,
    refit: Annotated[bool, typer.Option("--refit", help="Replace the stored fits of the config's baselines.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="A list, with each meter's months.")] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write each hour's expected and measured use, as Parquet.")
    ] = None,
    config: OptionalConfigOption = None,
) -> None:
    """Show what was saved against a baseline period, or shed in an event."""
    from metercast.agent.config.periods import parse_closed_period, parse_period

    check_writable("--out", out)
    if out and out.suffix.lower() not in (".parquet", ".pq"):
        raise UserError("--out writes Parquet, so name a file that ends in .parquet.")
    if sum(map(bool, (baseline, event, excluded, refit))) > 1:
        raise UserError("Give only one of --baseline, --event, --excluded and --refit.")
    if period and not baseline:
        raise UserError("--period goes with --baseline. For a baseline in the config, set savings_period beside it.")
    if out and (event or excluded):
        raise UserError("--out is for savings against a baseline. For events, use --json.")
    if dataset and not (baseline or event or excluded):
        raise UserError("A data set has no stored baselines. Name one, as in --baseline 2025-01-01..2025-12-31.")
    fitted_on = checked("--baseline", parse_closed_period, baseline) if baseline else None
    judged = checked("--period", parse_period, period) if period else None
    hours = checked("--event", parse_closed_period, event) if event else None

    from metercast.agent.cli.savings_output import print_savings, write_hours
    from metercast.agent.savings.sources import DatasetSource, StoreSource
    from metercast.forecasters.savings.results import why_nothing

    now_s, found = time.time(), []
    with ExitStack() as stack:
        sources: list[Source]
        if dataset:
            from metercast.agent.backtest.inputs import dataset_sites

            settings = read_config(config) if config else None
            sources = [DatasetSource(record, settings) for record in dataset_sites(dataset, settings)]
        else:
            settings, store = stack.enter_context(open_store(config or DEFAULT_CONFIG))
            stored = [StoreSource(store, settings, site, now_s) for site in settings.all_sites]
            sources = list(stored)
        rows = _chosen_rows(sources, meter or ["*"])
        if fitted_on:
            work = [_against_baseline(*site, fitted_on, judged) for site in zip(sources, rows, strict=True)]
        elif hours or excluded:
            work = _events(sources, rows, hours, settings)
        else:
            assert settings
            work = _standing(store, settings, stored, rows, now_s, refit)
        with progress_bar("Savings", sum(count for count, _ in work)) as show:
            for one in (one for _, make in work for one in make()):
                found.append(one if out else one.without_hours())
                show(advance=1)
    if not any(one.total for one in found):
        raise UserError(why_nothing(found))
    if out:
        write_hours(found, out)
    print_savings(found, as_json=as_json)


def _chosen_rows(sources: list[Source], patterns: list[str]) -> list[list[int]]:
    from metercast.agent.config.schema import matches
    from metercast.agent.units import suggestion

    ids = [source.site_meters.ids[row] for source in sources for row in source.site_meters.own_rows]
    if not ids:
        raise UserError("There are no meters yet. Import their history first, with `metercast import`.")
    for pattern in patterns:
        if not any(matches(one, [pattern]) for one in ids):
            raise UserError(f"--meter: no meter matches {pattern!r}.{suggestion(pattern, ids)}")
    sites = (source.site_meters for source in sources)
    return [[row for row in site.own_rows.tolist() if matches(site.ids[row], patterns)] for site in sites]


def _against_baseline(source: Source, rows: list[int], baseline: Period, period: Period | None) -> Work:
    from metercast.agent.config.periods import judged_span
    from metercast.agent.savings.asked import against_baseline

    site_time = source.site_meters.time
    judged = checked("--period", lambda _: judged_span(site_time, baseline, period), "")
    return len(rows), partial(against_baseline, source, rows, baseline.span(site_time), judged)


def _events(
    sources: list[Source], rows_of_sites: list[list[int]], event: Period | None, config: Config | None
) -> list[Work]:
    from metercast.agent.savings.asked import excluded_events, of_event
    from metercast.agent.training.serving_networks import networks_in_use
    from metercast.forecasters.models.network.weights import shipped_network
    from metercast.forecasters.savings.events import LONGEST_EVENT_HOURS

    # The shipped networks, since a fine-tuned one may have seen the event and what followed it.
    networks = {model: shipped_network(model) for model in networks_in_use(config)}
    work: list[Work] = []
    for source, rows in zip(sources, rows_of_sites, strict=True):
        events = {event.span(source.site_meters.time): rows} if event else excluded_events(source, rows)
        if any(span.hours > LONGEST_EVENT_HOURS for span in events):
            raise UserError(
                f"--event: it may last {LONGEST_EVENT_HOURS} hours. For longer, use --baseline and --period."
            )
        work += [(len(some), partial(of_event, source, some, span, networks)) for span, some in events.items() if some]
    if not work:
        raise UserError(f"No excluded period of these meters lasts {LONGEST_EVENT_HOURS} hours or less. Use --event.")
    return work


def _standing(
    store: Store, config: Config, sources: list[StoreSource], chosen: list[list[int]], now_s: float, refit: bool
) -> list[Work]:
    from metercast.agent.savings.standing import standing_rows, standing_savings

    stored = {meter for source in sources for meter in source.site_meters.ids}
    for meter, settings in config.meter.items():
        if settings.baseline and meter not in stored and config.takes_in(meter):
            typer.echo(f"[meter.{meter}] has a baseline, but the store has no meter with that id.", err=True)
    work: list[Work] = []
    for source, rows in zip(sources, chosen, strict=True):
        if standing := sorted(set(rows).intersection(standing_rows(config, source))):
            work.append((len(standing), partial(standing_savings, store, config, source, standing, now_s, refit=refit)))
    if not work:
        raise UserError(
            "None of these meters has a baseline in the config. Name one, as in --baseline 2025-01-01..2025-12-31, or "
            "add it under [meter.ID]."
        )
    return work
