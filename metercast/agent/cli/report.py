"""The report command."""

import time
from pathlib import Path
from typing import Annotated

import typer

from metercast.agent.cli.shared import DEFAULT_CONFIG, ConfigOption, check_writable, open_store

app = typer.Typer()


@app.command(epilog="Example: metercast report library --out library.html")
def report(
    meter: Annotated[str | None, typer.Argument(metavar="[METER]", help="By default, the whole fleet.")] = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write it.")] = Path("report.html"),
    config: ConfigOption = DEFAULT_CONFIG,
) -> None:
    """Write one self-contained HTML file: data quality, accuracy, clusters, and what drives each meter."""
    from metercast.agent.report.page import write_report

    check_writable("--out", out)
    with open_store(config) as (settings, store):
        write_report(store, settings, meter, time.time(), out)
    print(f"The report is in {out}.")
