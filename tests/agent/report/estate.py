"""A simulated estate in which one thing has happened to each meter. Its last four weeks are 9 Nov to 6 Dec 2025."""

import numpy as np
import pandas as pd

from metercast.agent.store import layers, meters, weather
from metercast.forecasters.series.hours import Hours, Quality
from tests.support.steady_meters import simulate

ODD = '=<b>Süd & "Nord"</b>'
DAYS = 340
FOUR_WEEKS = slice("2025-11-09", "2025-12-06")
PRICES = {"electricity": 0.25, "gas": 0.05, "water": 2.0}

CONFIG = f"""
[sites.annexe]
timezone = "Europe/London"

[meter.retrofit]
baseline = "2025-01-01..2025-09-30"

[meter.odd]
name = '{ODD}'

[[derived]]
id = "with a dead part"
add = ["dead", "block 10"]

[[derived]]
id = "with a wasteful part"
add = ["odd", "block 10"]

[[exclude]]
meters = "works"
start = 2025-11-15
end = 2025-11-30
""" + "".join(f'[tariffs.{kind}]\nkind = "{kind}"\ncurrency = "GBP"\nprice = {PRICES[kind]}\n' for kind in PRICES)

KINDS = {"boiler": "gas", "leak": "water", "dirty panels": "solar", "new panels": "solar"}
NAMES = [
    *("block 9", "block 10", "odd", "retrofit", "spikes", "stuck a night", "stuck a month", "dead", "silent"),
    *("since October", "estimated", "works", *KINDS),
]
ESTIMATED = slice("2025-11-20", "2025-11-29")


def make_estate(project):
    """Fills the project's store. Returns the load as stored, and as it would have been had nothing happened."""
    project.configure(CONFIG, "Europe/London", f"tariff = {list(PRICES)}")
    usual, outdoors = simulate(3 * len(NAMES), DAYS, day_noise=0.02)
    usual = usual.iloc[:, ::3].set_axis(NAMES, axis=1)  # the offices
    usual["boiler"] *= 1.5 * usual["odd"].mean() / usual["boiler"].mean()
    usual["leak"] /= 100
    usual[["dirty panels", "new panels"]] /= 4
    load = usual.copy()
    load.loc[FOUR_WEEKS, ["odd", "boiler", "new panels"]] *= 1.3
    load.loc[FOUR_WEEKS, "dirty panels"] *= 0.7
    load.loc["2025-11-24":, "leak"] += 0.5
    load.loc["2025-10-01":, "retrofit"] *= 0.8
    load.loc[["2025-11-12 03:00Z", "2025-11-26 15:00Z"], "spikes"] = 90_000
    load.loc["2025-11-17 20:00":"2025-11-19 01:00", "stuck a night"] = 777
    load.loc["2025-11-07":, "stuck a month"] = 555
    load.loc["2025-11-23":, "dead"] = 0
    load.loc["2025-11-01":, "silent"] = np.nan
    load.loc[:"2025-10-24", "since October"] = np.nan
    load.loc[ESTIMATED, "estimated"] = load.loc[ESTIMATED, "estimated"].mean()
    load.loc["2025-11-15":"2025-11-30", "works"] *= 3
    is_estimated = pd.Series(False, load.index)
    is_estimated[ESTIMATED] = True

    first_hour = int(load.index[0].timestamp()) // 3600
    wandering = 100 * np.exp(np.random.default_rng(0).normal(0, 0.02, 15 * 168).cumsum())  # only its last day tells
    with project.store() as store, store.transaction():

        def write(meter, site, kwh, estimated=False):
            key = meters.ensure_meter(store, meter, site, KINDS.get(meter, "electricity"), 0)
            marks = np.where(estimated, Quality.ESTIMATED, np.isfinite(kwh)).astype(np.uint8)
            hours = Hours(first_hour + len(load) - len(kwh), kwh.astype(np.float32), marks)
            layers.write_measured(store, [(key, hours, np.isfinite(kwh))])

        for meter, kwh in load.items():
            write(meter, "default", kwh.to_numpy(), is_estimated & (meter == "estimated"))
        write("wandering", "annexe", wandering)
        meters.ensure_meter(store, "not yet wired", "default", "electricity", 0)
        degrees = enumerate(outdoors.temperature.tolist(), first_hour)
        weather.write_weather(store, [weather.WeatherHour("default", hour, False, 0, c) for hour, c in degrees])
    return load, usual
