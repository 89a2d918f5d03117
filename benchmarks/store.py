"""Time and size the store on simulated meters: a migration, an hour's settling, and a year of quarter hours."""

import argparse
import shutil
import sqlite3
import time
from contextlib import closing

import numpy as np

from benchmarks.speed.shared import scratch, timed
from metercast.agent.readings.settle import settle
from metercast.agent.store import layers, meters, readings
from metercast.agent.store.database import FILE_NAME
from metercast.forecasters.series.hours import Hours
from tests.support.project import COUNTER_RULE, MONDAY, MONDAY_S
from tests.support.servers import ROOT


def size_mb(store):
    pages, free = (store.sql.execute(f"PRAGMA {count}").fetchone()[0] for count in ("page_count", "freelist_count"))
    return (pages - free) * store.sql.execute("PRAGMA page_size").fetchone()[0] / 1e6


def migration(count=10_000, weeks=104):
    """The worst case: all of the hours were imported, so each must move to another table, and a week is kept raw."""
    with scratch() as project:
        folder = shutil.copytree(ROOT / "tests/fixtures/store-format-1", project.folder / "state")
        week, records = np.ones(168, "<f4").tobytes(), np.zeros((7, 96), readings.RECORD)
        records["time_s"] = MONDAY_S + 900 * np.arange(7 * 96).reshape(7, -1)
        with closing(sqlite3.connect(folder / FILE_NAME)) as sql, sql:
            for key in range(100, 100 + count):
                sql.execute("INSERT INTO meters VALUES (?, ?, 'default', 'electricity', 0)", (key, f"m{key}"))
                sql.executemany(
                    "INSERT INTO hours VALUES (?, ?, ?)", [(key, MONDAY // 168 - n, week) for n in range(weeks)]
                )
                sql.execute("INSERT INTO tallies VALUES (?, ?, ?, 0, x'', 0, NULL)", (key, MONDAY, week))
                days = [(key, MONDAY // 24 + n, MONDAY_S, day.tobytes()) for n, day in enumerate(records)]
                sql.executemany("INSERT INTO readings VALUES (?, ?, ?, ?)", days)
        before_mb = (folder / FILE_NAME).stat().st_size / 1e6
        cost = timed(project.folder, "-m", "metercast", "export", "--meter", "m100")
        after_mb = (folder / FILE_NAME).stat().st_size / 1e6
        print(
            f"Migrating {count:,} meters with {weeks} weeks: {cost}. "
            f"The file went from {before_mb:.0f} to {after_mb:.0f} MB."
        )


def settling(count=100):
    """CPU time to settle an hour of readings, over the ninth day, when a week of them is kept."""
    for reading, period_s in (("counter", 900), ("counter", 10), ("power", 900), ("power", 10)):
        with scratch() as project, project.store() as store:
            rule = (
                COUNTER_RULE if reading == "counter" else COUNTER_RULE.replace("counter", "power").replace("kWh", "kW")
            )
            config, per_hour, spent_s = project.configure(rule).config, 3600 // period_s, []
            keys = [meters.ensure_meter(store, f"m{meter}", "default", "electricity", 0) for meter in range(count)]
            sources = [readings.source_key(store, key, config.meters[0].source(None)) for key in keys]
            kw = np.random.default_rng(0).uniform(5, 15, 9 * 24 * per_hour)
            values = np.cumsum(kw) / per_hour if reading == "counter" else kw
            for start, stop in [(24 * day, 24 * day + 24) for day in range(8)] + [(n, n + 1) for n in range(192, 216)]:
                steps = np.arange(start * per_hour, stop * per_hour)
                records = np.zeros((len(steps), count), readings.RECORD)
                records["source"], records["value"] = sources, values[steps, None]
                records["time_s"] = MONDAY_S + 3 + period_s * steps[:, None]
                readings.append_to_inbox(store, records.ravel())
                began_s = time.process_time()
                settle(store, config, MONDAY_S + 3600 * stop)
                spent_s.append(time.process_time() - began_s)
            print(
                f"A {reading} every {period_s} s: {1000 * np.mean(spent_s[8:]) / count:.2f} ms a meter an hour, "
                f"and {size_mb(store) / count:.2f} MB a meter."
            )


def quarters(count=100):
    """Written a day at a time for every meter, as the service does."""
    with scratch() as project, project.store() as store, store.transaction():
        keys = [meters.ensure_meter(store, f"m{meter}", "default", "electricity", 0) for meter in range(count)]
        empty_mb, day = size_mb(store), np.ones((24, 4), np.float32)
        for first in range(MONDAY, MONDAY + 365 * 24, 24):
            for key in keys:
                layers.write_measured(store, [(key, Hours(first, day.sum(axis=1), None, day), np.ones(24, bool))])
        meters.forget_changes(store, meters.changes_after(store, 0)[0])
        with_quarters_mb = size_mb(store)
        store.sql.execute("DELETE FROM measured_quarters")
        each_kb = [1000 * mb / count for mb in (with_quarters_mb - size_mb(store), size_mb(store) - empty_mb)]
        print("A meter's year: {:.0f} kB of quarter hours, and {:.0f} kB of hours.".format(*each_kb))


def main():
    parts = {part.__name__: part for part in (migration, settling, quarters)}
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("part", choices=parts)
    parts[options.parse_args().part]()


if __name__ == "__main__":
    main()
