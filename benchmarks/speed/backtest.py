"""A year's backtest of all the models, beside river's evaluation of one SNARIMAX on the same meters."""

import time
import warnings

from river import metrics, time_series

from benchmarks.speed.shared import scratch, timed
from tests.support.histories import simulated_record, write_dataset


def backtesting(meters):
    record = simulated_record(8760 - 24, meters)
    with scratch() as project:
        write_dataset(project.folder, record)
        ours = timed(project.folder, "-m", "metercast", "backtest", ".", "--retrain", "off")
    began_s = time.monotonic()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        for kwh in record.kwh:
            model = time_series.SNARIMAX(p=2, d=0, q=1, m=168, sd=1)
            time_series.evaluate(
                [({}, value) for value in (kwh / kwh.mean()).tolist()], model, metrics.MAE(), horizon=24
            )
    print(f"a year's backtest of {meters} meters: {ours}; river's SNARIMAX: {time.monotonic() - began_s:.1f} s")
