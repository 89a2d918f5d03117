"""Time the commands and the service on simulated meters, beside a peer where there is one."""

import argparse
import sys

from benchmarks import store
from benchmarks.speed import api, backtest, commands, cycle, ingest, outlook, web

ESTATES = (10, 1000, 10_000)


def main():
    def each(measure, sizes, *more):
        for size in arguments.meters or sizes:
            measure(size, *more)

    parts = {
        "start": commands.starting,
        "import": lambda: each(commands.importing, (10, 300)),
        "ingest": lambda: (ingest.ingesting(1), ingest.ingesting(5000), ingest.ingesting_while_busy()),
        "cycle": lambda: each(
            cycle.cycling, (10, 1000, 2000, 10_000), arguments.chronos and cycle.chronos_s(arguments.chronos)
        ),
        "total": lambda: each(cycle.totalling, ESTATES),
        "chatty": lambda: [each(cycle.cycling, (1000,), None, period_s) for period_s in (900, 10)],
        "demand": lambda: each(outlook.demanding, ESTATES),
        "http": lambda: each(web.serving, ESTATES),
        "python": lambda: each(api.calling, ESTATES),
        "report": lambda: each(cycle.reporting, ESTATES),
        "migration": lambda: each(store.migration, ESTATES),
        "backtest": lambda: each(backtest.backtesting, (16, 200)),
    }
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("parts", nargs="*", help=f"some of {', '.join(parts)}; by default all")
    options.add_argument("--meters", type=int, nargs="+", help="in place of each part's own sizes")
    options.add_argument("--chronos", metavar="PYTHON", help="a Python that has chronos-forecasting")
    arguments = options.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    for name in arguments.parts or parts:
        parts[name]()


if __name__ == "__main__":
    main()
