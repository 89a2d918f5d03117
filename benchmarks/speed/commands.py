"""The commands that don't forecast: their start, import beside pandas, and export."""

import time

import numpy as np
import pandas as pd

from benchmarks.speed.shared import scratch, timed
from tests.support.project import COUNTER_RULE
from tests.support.servers import Mosquitto


def importing(meters):
    """Two years of quarter hours in long form, on the local clock."""
    with scratch() as project:
        stamps = (
            pd.date_range("2024-01-01", periods=2 * 365 * 96, freq="15min", tz="Europe/London")
            .strftime("%Y-%m-%d %H:%M:%S")
            .tolist()
        )
        random = np.random.default_rng(0)
        with (project.configure(timezone="Europe/London").folder / "long.csv").open("w") as file:
            file.write("meter,at,value\n")
            for meter in range(meters):
                file.writelines(
                    f"m{meter},{stamp},{wh / 1000}\n"
                    for stamp, wh in zip(stamps, random.integers(99_999, size=len(stamps)).tolist(), strict=True)
                )
        peer = timed(project.folder, "-c", "import pandas; pandas.read_csv('long.csv', parse_dates=['at'])")
        options = "long.csv --meter-column meter --time at --value value --reading interval --unit kWh"
        ours = timed(project.folder, "-m", "metercast", "import", *options.split())
        print(f"import of {meters * len(stamps):,} rows: {ours}; pandas.read_csv: {peer}")
        print(f"export of {meters * len(stamps) // 4:,} hours: {timed(project.folder, '-m', 'metercast', 'export')}")


def starting():
    with scratch() as project, Mosquitto(project.folder) as broker:
        project.configure(COUNTER_RULE, broker=broker).simulate(int(time.time() // 3600))
        for command in ("--help", "export", "check --seconds 0", "forecast library"):
            print(f"{command}: {timed(project.folder, '-m', 'metercast', *command.split())}")
