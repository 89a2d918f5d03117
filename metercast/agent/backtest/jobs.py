"""Cut backtests into jobs, and run them here, in other processes or on a Ray cluster, with equal results."""

import multiprocessing
import os
import queue
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from multiprocessing.managers import SyncManager
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from metercast.agent.errors import UserError
from metercast.agent.training.serving_networks import use_threads
from metercast.forecasters.engine.replay import Backtest
from metercast.forecasters.engine.scoring import Scoreboard, daily_table, forecast_table
from metercast.forecasters.engine.steps import forecasts_in_steps
from metercast.forecasters.monitoring.scores import Sums
from metercast.forecasters.series.arrays import Ints
from metercast.forecasters.series.site_time import WEEK

_FEWEST_METERS_TO_SPLIT = 12
_METERS_PER_PAIR_OF_GROUPS = 400
_MOST_GROUPS = 32

Progress = Callable[[int], None]  # takes how many more meter-hours are done
Submit = Callable[["Job"], "Future[Outcome]"]


class Outcome(NamedTuple):
    sums: dict[str, Sums]  # by model, [its meters, leads, terms]; empty for daily totals
    table: pd.DataFrame | None


@dataclass
class Job:
    backtest: Backtest
    start: int
    stop: int
    rows_at: dict[int, Ints] | None  # the origins that are scored; None for daily totals
    keeps_forecasts: bool
    threads: int = 1
    steps_an_hour: int = 1

    @property
    def meter_hours(self) -> int:
        return len(self.backtest.record.site_meters.own_rows) * max(self.stop - self.start, 0)

    def in_groups(self) -> list[Job]:
        """Each group still sees the whole site. The cut hangs on the meters alone, and never on the machine."""
        record = self.backtest.record
        rows, everyone = record.site_meters.own_rows, frozenset(range(len(record.site_meters.ids)))
        if self.backtest.schedule or record.site_meters.sums or len(rows) < _FEWEST_METERS_TO_SPLIT:
            return [self]
        groups = np.array_split(rows, min(2 * -(-len(rows) // _METERS_PER_PAIR_OF_GROUPS), _MOST_GROUPS))
        shares = [replace(record.site_meters, elsewhere=everyone.difference(group.tolist())) for group in groups]
        return [
            replace(self, backtest=replace(self.backtest, record=replace(record, site_meters=one))) for one in shares
        ]

    def run(self, progress: Progress) -> Outcome:
        use_threads(self.threads)
        record = self.backtest.record
        own_rows, reported = record.site_meters.own_rows, self.start

        def reached(origin: int) -> None:
            nonlocal reported
            if origin >= reported + WEEK:
                progress((origin - reported) * len(own_rows))
                reported = origin

        if self.rows_at is None:
            days = []
            for day in self.backtest.run_daily(self.start, self.stop):
                days.append(day)
                reached(day.origin)
            return Outcome({}, daily_table(record, days) if days else None)
        board, batches = Scoreboard(record, self.backtest.spec, self.steps_an_hour), []
        for engine, hourly in self.backtest.run(self.start, self.stop, self.rows_at.get):
            forecasts = forecasts_in_steps(record, engine.window, hourly, self.steps_an_hour)
            reached(forecasts.origin)
            board.add(forecasts)
            batches += [forecasts] if self.keeps_forecasts else []
        table = forecast_table(record, batches, self.steps_an_hour) if batches else None
        return Outcome({"blend": board.sums["blend"], **board.sums}, table)


def run_jobs(jobs: list[Job], progress: Progress, processes: int, ray_address: str | None) -> list[Outcome]:
    processes = min(processes, len(jobs))
    if processes <= 1 and not ray_address:
        return [job.run(progress) for job in jobs]
    with _on_ray(ray_address) if ray_address else _in_processes(processes) as (submit, reports):
        futures = [submit(job) for job in jobs]
        while not all(future.done() for future in futures):
            try:
                progress(reports.get(timeout=0.2))
            except queue.Empty:
                for future in filter(Future.done, futures):
                    future.result()  # a failure ends the others too
        return [future.result() for future in futures]


def _run_and_report(job: Job, reports: queue.Queue[int]) -> Outcome:
    return job.run(reports.put)


def _end_with_parent() -> None:
    """Called in a child as it starts. Ctrl-C is left to the parent, which stops its children in order."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _in_processes(count: int) -> Iterator[tuple[Submit, Any]]:
    context = multiprocessing.get_context("spawn")
    manager = SyncManager(ctx=context)
    manager.start(_end_with_parent)
    with ProcessPoolExecutor(count, context, _end_with_parent) as pool, manager:
        reports, others = manager.Queue(), multiprocessing.active_children()
        try:
            yield lambda job: pool.submit(_run_and_report, job, reports), reports
        except BaseException:  # such as Ctrl-C, after which nobody wants to wait for the jobs
            for worker in set(multiprocessing.active_children()).difference(others):
                worker.kill()
            raise


@contextmanager
def _on_ray(address: str) -> Iterator[tuple[Submit, Any]]:
    try:
        import ray
        from ray.util.queue import Queue
    except ImportError:
        raise UserError("--ray needs an extra: pip install 'metercast[ray]', here and on every node.") from None
    try:
        ray.init(address=address, logging_level="ERROR", log_to_driver=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise UserError(f"--ray: there is no Ray cluster at {address}: {str(error)[:200]}") from None
    try:
        reports, remote = Queue(), ray.remote(_run_and_report)
        yield lambda job: remote.options(num_cpus=job.threads).remote(job, reports).future(), reports
    except ray.exceptions.RayError as error:
        raise UserError(f"--ray: a job failed. Every node needs this version of metercast.\n{error}") from None
    finally:
        ray.shutdown()
