"""Meters with quarter hours, whose right answers are known."""

import numpy as np

from metercast.agent.store import layers, meters
from metercast.forecasters.series.hours import Hours
from metercast.forecasters.series.site_record import quarters_of


def shop_kw(first_hour, hours, seed=0):
    """[hours, 4] in UTC: 20 kW, and 100 from 08:30 to 18:00, with ovens that add 60 from 12:15 to 12:30."""
    quarter = (4 * first_hour + np.arange(4 * hours)) % 96
    kw = 20 + 80 * ((quarter >= 34) & (quarter < 72)) + 60 * (quarter == 49)
    return (kw * np.random.default_rng(seed).uniform(0.98, 1.02, len(kw))).reshape(hours, 4)


def write_steps(project, first_hour, kwh_of_meter, kind="electricity"):
    """From each meter's [hours, 1, 2 or 4 steps]."""
    with project.store() as store, store.transaction():
        for meter, kwh in kwh_of_meter.items():
            steps = np.asarray(kwh, np.float32)
            quarters = quarters_of(steps[None])
            hours = Hours(first_hour, steps.sum(axis=1), None, None if quarters is None else quarters[0])
            key = meters.ensure_meter(store, meter, "default", kind, 0)
            layers.write_measured(store, [(key, hours, np.isfinite(hours.kwh))])
