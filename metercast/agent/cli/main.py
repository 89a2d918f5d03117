"""The command line. Each command imports what it needs when it runs, so that the others start quickly."""

import atexit
import gc
import os
import sqlite3
import sys

import typer

from metercast.agent.cli import backtest, connect, forecast, history, importing, meter, models, report, serve
from metercast.agent.errors import UserError
from metercast.agent.logs import start_logging

app = typer.Typer(
    help="Forecast each building's next 24 hours from its meters on MQTT.",
    epilog="Example: metercast demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for commands in (serve, connect, importing, history, forecast, backtest, models, report):
    app.add_typer(commands.app)
app.add_typer(meter.app, name="meter")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"metercast {version('metercast')}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(False, "--version", callback=_show_version, is_eager=True, help="Show the version."),
) -> None:
    start_logging()


def main() -> None:
    # Before numpy loads: its threads would only fight torch's, and the host's other work, for the cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Before torch loads: its two caches of kernels, one for each layer and size of batch, would grow to 350 MB.
    for cache in ("LRU_CACHE_CAPACITY", "ONEDNN_PRIMITIVE_CACHE_CAPACITY"):
        os.environ.setdefault(cache, "64")
    # Searching torch's and scipy's objects for garbage takes a second, as they load and again at exit.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        app(prog_name="metercast")
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except sqlite3.Error as error:
        from metercast.agent.store.database import describe_failure

        print(f"Error: {describe_failure(None, error)}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        print(f"Error: {error}. Check the path, the disk and this user's rights.", file=sys.stderr)
        sys.exit(2)
