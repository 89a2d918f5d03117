"""Commands that list and correct meters. They all work while the service runs."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from metercast.agent.cli.shared import DEFAULT_CONFIG, ConfigOption, hour_bounds, open_store, print_table
from metercast.agent.errors import UserError

if TYPE_CHECKING:
    from metercast.agent.config.schema import Config
    from metercast.agent.store.database import Store
    from metercast.agent.store.meters import StoredMeter

app = typer.Typer(
    help="List, rename, merge, move, delete and correct meters.",
    epilog="Example: metercast meter list",
    no_args_is_help=True,
)

MeterArgument = Annotated[str, typer.Argument(metavar="METER")]
StartOption = Annotated[str, typer.Option(metavar="TIME", help="The first date or time.")]
EndOption = Annotated[str, typer.Option(metavar="TIME", help="The last date, or the time to stop before.")]
_LATEST_READING_HOURS = 366 * 24
_RULE_ADVICE = "If a rule feeds the old id, change it, or the next reading will make that meter again."


@contextmanager
def _editing(path: Path, meter: str) -> Iterator[tuple[Config, Store]]:
    from metercast.agent.readings.settle import settle
    from metercast.agent.store.meters import start_new_edition

    with open_store(path) as (config, store), store.lock("hours"), store.transaction():
        settle(store, config, time.time())  # what came in meanwhile still belongs to the meters as they were
        yield config, store
        start_new_edition(store, [meter])


@app.command("list", epilog="Example: metercast meter list")
def list_(config: ConfigOption = DEFAULT_CONFIG) -> None:
    """Show every meter, with the span of its hours."""
    import numpy as np

    from metercast.agent.records.catalogue import Catalogue

    rows = []
    with open_store(config) as (settings, store):
        catalogue = Catalogue(store, settings)
        for meter in catalogue.ids:
            hours, found = catalogue.hours(store, meter), catalogue.find(meter)
            known, site_time = int(np.isfinite(hours.kwh).sum()), settings.all_sites[found.site].time
            span = [f"{site_time.local(hour):%Y-%m-%d %H:%M}" if known else "" for hour in (hours.first, hours.stop)]
            rows.append((meter, found.site, found.kind, *span, known, len(hours.kwh) - known, hours.estimated.sum()))
    print_table(["meter", "site", "kind", "from", "to", "hours", "gaps", "estimated"], rows, text_columns=5)
    for fault in catalogue.faults:
        print(fault, file=sys.stderr)


@app.command(epilog="Example: metercast meter rename plug-7 kitchen")
def rename(
    meter: MeterArgument,
    new_id: Annotated[str, typer.Argument(metavar="NEW_ID")],
    config: ConfigOption = DEFAULT_CONFIG,
) -> None:
    """Give a meter another id, with all its history."""
    from metercast.agent.limits import meter_id_fault
    from metercast.agent.store import meters

    with _editing(config, new_id.strip()) as (settings, store):
        if fault := meter_id_fault(new_id):
            raise UserError(f"The new id {fault}.")
        if meters.find_meter(store, new_id.strip()) or any(derived.id == new_id for derived in settings.derived):
            raise UserError(
                f"There is already a meter {new_id!r}. To join two meters' hours, use `metercast meter merge`."
            )
        meters.rename_meter(store, meters.require_meter(store, meter), new_id.strip())
    print(f"Renamed {meter} to {new_id}. {_RULE_ADVICE}")


@app.command(epilog="Example: metercast meter merge library-old library")
def merge(
    meter: MeterArgument, into: Annotated[str, typer.Argument(metavar="INTO")], config: ConfigOption = DEFAULT_CONFIG
) -> None:
    """Fill the unknown and estimated hours of INTO from METER, and then delete METER."""
    import numpy as np

    from metercast.agent.readings.settle import import_hours
    from metercast.agent.store import meters

    with _editing(config, into) as (settings, store):
        old, kept = meters.require_meter(store, meter), meters.require_meter(store, into)
        if old == kept or (old.site, old.kind, old.phase_s) != (kept.site, kept.kind, kept.phase_s):
            raise UserError("Name two different meters of the same site and kind.")
        hours = meters.read_hours(store, old.key, quarters=True)
        existing = meters.read_hours(store, kept.key).cut(hours.first, hours.stop)
        ours, theirs = hours.without_estimates().kwh, existing.without_estimates().kwh
        if conflicts := int((np.isfinite(ours + theirs) & ~np.isclose(ours, theirs, rtol=0.01, atol=1e-3)).sum()):
            raise UserError(
                f"The two disagree on {conflicts:,} hours, and merging would lose one side. First blank those hours "
                "in one of them."
            )
        missing = np.where(hours.estimated, np.isnan(existing.kwh), np.isnan(theirs) & np.isfinite(ours))
        import_hours(
            store,
            settings,
            kept,
            hours._replace(kwh=np.where(missing, hours.kwh, np.nan), quality=hours.qualities * missing),
            time.time(),
        )
        meters.delete_meter(store, old)
    print(f"Moved {missing.sum():,} hours into {into}, and deleted {meter}. {_RULE_ADVICE}")


@app.command(epilog="Example: metercast meter delete test-plug --yes")
def delete(
    meter: MeterArgument,
    yes: Annotated[bool, typer.Option("--yes", help="Confirm it.")] = False,
    config: ConfigOption = DEFAULT_CONFIG,
) -> None:
    """Delete a meter and all its history."""
    from metercast.agent.store import meters

    with _editing(config, meter) as (_, store):
        found = meters.require_meter(store, meter)
        if not yes:
            raise UserError(
                f"This deletes {len(meters.read_hours(store, found.key).kwh):,} hours of {meter!r} for good. Add "
                "--yes to go ahead."
            )
        meters.delete_meter(store, found)
    print(f"Deleted {meter}. To keep a rule from making it again, set ignore = true under its [meter.ID].")


def _bounds(config: Config, meter: StoredMeter, start: str, end: str) -> tuple[int, int]:
    from metercast.agent.readings.settle import time_of

    return hour_bounds(time_of(meter, config), start, end)


def _correct(path: Path, meter: str, start: str, end: str, factor: float | None) -> int:
    """Returns how many known hours it touched. It also holds for gaps that late readings may yet fill."""
    import numpy as np

    from metercast.agent.readings.settle import time_of
    from metercast.agent.store import layers, meters

    with _editing(path, meter) as (config, store):
        found = meters.require_meter(store, meter)
        first, stop = _bounds(config, found, start, end)
        hours, now = meters.read_hours(store, found.key), time_of(found, config).hour_of(time.time())
        if factor:  # hours still to come will be read by the rule as it is by then, which may already be mended
            first, stop = max(first, hours.first), min(stop, hours.stop)
        else:
            first, stop = (
                max(first, min(hours.first or now, now) - _LATEST_READING_HOURS),
                min(stop, max(hours.stop, now)),
            )
        layers.correct(store, found.key, first, stop, factor)
        return int(np.isfinite(hours.between(first, stop)).sum())


@app.command(epilog="Example: metercast meter rescale library --by 40 --start 2026-03-01 --end 2026-03-14")
def rescale(
    meter: MeterArgument,
    by: Annotated[float, typer.Option(help="The multiplier.")],
    start: StartOption,
    end: EndOption,
    config: ConfigOption = DEFAULT_CONFIG,
) -> None:
    """Multiply a range of a meter's hours, as after a wrong unit or CT ratio."""
    if not 1e-12 <= abs(by) <= 1e12:
        raise UserError("--by must be a number other than zero. To make hours unknown, use `metercast meter blank`.")
    print(f"Rescaled {_correct(config, meter, start, end, by):,} hours of {meter}.")


@app.command(epilog="Example: metercast meter blank library --start 2026-03-01T08:00 --end 2026-03-01T14:00")
def blank(meter: MeterArgument, start: StartOption, end: EndOption, config: ConfigOption = DEFAULT_CONFIG) -> None:
    """Make a range of a meter's hours unknown."""
    print(f"Blanked {_correct(config, meter, start, end, None):,} hours of {meter}.")


@app.command(epilog="Example: metercast meter restore library --start 2026-03-01 --end 2026-03-14")
def restore(
    meter: MeterArgument,
    start: StartOption,
    end: EndOption,
    imports: Annotated[bool, typer.Option("--imports", help="Also delete what was imported or merged in.")] = False,
    config: ConfigOption = DEFAULT_CONFIG,
) -> None:
    """Undo every rescale and blank in a range of a meter's hours."""
    import numpy as np

    from metercast.agent.readings.settle import redo_estimates
    from metercast.agent.store import layers, meters

    with _editing(config, meter) as (settings, store):
        found = meters.require_meter(store, meter)
        bounds, (first, stop) = _bounds(settings, found, start, end), meters.span_of_hours(store, [found.key])
        before = meters.read_hours(store, found.key, *bounds).between(first, stop)
        imported = [layers.IMPORTED, layers.IMPORTED_ESTIMATES, layers.IMPORTED_QUARTERS]
        layers.clear(store, found.key, *bounds, [layers.CORRECTIONS, *(imported if imports else [])])
        redo_estimates(store, settings, found, time.time())
        after = meters.read_hours(store, found.key, *bounds).between(first, stop)
    print(f"Restored {(~np.isclose(before, after, rtol=1e-6, atol=0, equal_nan=True)).sum():,} hours of {meter}.")


@app.command(epilog="Example: metercast meter move library north")
def move(
    meter: MeterArgument, site: Annotated[str, typer.Argument(metavar="SITE")], config: ConfigOption = DEFAULT_CONFIG
) -> None:
    """Put a meter at another site, with all its history. The site in [site] is called default."""
    from metercast.agent.store import meters

    with _editing(config, meter) as (settings, store):
        if site not in settings.all_sites:
            raise UserError(f"The config has no [sites.{site}]. Its sites are {', '.join(settings.all_sites)}.")
        kind = meters.require_meter(store, meter).kind
        meters.ensure_meter(store, meter, site, kind, settings.all_sites[site].time.phase_s)
    print(f"Moved {meter} to the site {site}. If a rule feeds it, change the rule's site too.")


@app.command(epilog="Example: metercast meter accept chemistry")
def accept(meter: MeterArgument, config: ConfigOption = DEFAULT_CONFIG) -> None:
    """Accept a meter's unusual use as its new normal. The warning clears at the next cycle."""
    from metercast.agent.records.catalogue import Catalogue
    from metercast.agent.store.events import write_acceptance

    with open_store(config) as (settings, store):
        Catalogue(store, settings).site_of(meter)
        write_acceptance(store, meter, time.time())
    print(f"Accepted the present use of {meter}.")
