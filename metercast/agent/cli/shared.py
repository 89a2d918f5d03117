"""What several commands share: the --config option, tables and progress bars."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from metercast.agent.errors import UserError

if TYPE_CHECKING:
    from metercast.agent.config.schema import Config
    from metercast.agent.store.database import Store
    from metercast.forecasters.series.site_time import SiteTime


DEFAULT_CONFIG = Path("config.toml")
ConfigOption = Annotated[Path, typer.Option("--config", metavar="PATH", help="The config file.")]
OptionalConfigOption = Annotated[
    Path | None, typer.Option("--config", metavar="PATH", help="The config file, if there is one.")
]
SiteOption = Annotated[str | None, typer.Option(metavar="NAME", help="A site from [sites.NAME].")]


def read_config(path: Path) -> Config:
    from metercast.agent.config.load import load_config

    return load_config(path)


@contextmanager
def open_store(path: Path, *, create: bool = False) -> Iterator[tuple[Config, Store]]:
    """The store, with every committed reading turned into hours."""
    import time

    from metercast.agent.readings.settle import settle
    from metercast.agent.store.database import Store

    config = read_config(path)
    with Store(config.store.path, create=create) as store:
        settle(store, config, time.time())
        yield config, store


def chosen_sites(config: Config, site: str | None) -> list[str]:
    if site and site not in config.all_sites:
        raise UserError(f"--site: the config has no [sites.{site}]. Its sites are {', '.join(config.all_sites)}.")
    return [site] if site else list(config.all_sites)


def checked[Result](option: str, parse: Callable[[str], Result], text: str) -> Result:
    try:
        return parse(text)
    except (ValueError, OverflowError) as error:
        raise UserError(f"{option}: {error}") from None


def check_writable(option: str, path: Path | None) -> None:
    """Before the work, which may be long."""
    if path and (path.is_dir() or not path.absolute().parent.is_dir()):
        raise UserError(f"{option}: {path} can't be written. Name a file in a folder that exists.")


def print_table(header: list[str], rows: Iterable[Iterable[object]], text_columns: int = 1) -> None:
    """Plain and never cut short, so that it reads the same in a terminal, a pipe and a log."""
    cells = [header, *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        aligned = (
            cell.ljust(width) if n < text_columns else cell.rjust(width)
            for n, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        print("  ".join(aligned).rstrip())


@contextmanager
def progress_bar(label: str, total: float) -> Iterator[Callable[..., None]]:
    """Gives a function that takes how much is `completed`, or by how much to `advance`."""
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), redirect_stdout=False, refresh_per_second=4) as progress:
        task = progress.add_task(escape(label), total=total)
        yield partial(progress.update, task)
        progress.update(task, completed=total)


def hour_bounds(site_time: SiteTime, start: str | None, end: str | None) -> tuple[int, int]:
    from metercast.agent.readings import commands

    return commands.hour_bounds(site_time, start, end, prefix="--")
