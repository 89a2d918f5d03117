"""Forecast each data set's origins with statsforecast's MSTL, and with LightGBM through mlforecast.

Run it in an environment of its own, with statsforecast, mlforecast, lightgbm, holidays and pyarrow:
python benchmarks/peers.py RESULTS DATASET...
"""

import sys
from pathlib import Path

import holidays
import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from mlforecast import MLForecast
from mlforecast.lag_transforms import RollingMean, SeasonalRollingMean
from statsforecast.models import MSTL

HOUR = pd.Timedelta(hours=1)
MSTL_CONTEXT_HOURS = 8 * 168


def filled(kwh):
    """Neither peer takes gaps."""
    return kwh.fillna(kwh.shift(168)).interpolate(limit_direction="both")


def frame(model, meter, origin, kwh, p10=np.nan, p90=np.nan):
    times = pd.date_range(origin, periods=24, freq="h")
    return pd.DataFrame(
        {"model": model, "meter": meter, "origin": origin, "time": times, "kwh": kwh, "p10": p10, "p90": p90}
    )


def mstl(load, pairs):
    for meter, origin in pairs.itertuples(index=False):
        context = filled(load.loc[: origin - HOUR, meter].iloc[-MSTL_CONTEXT_HOURS:]).to_numpy(float)
        found = MSTL(season_length=[24, 168]).forecast(context, 24, level=[80])
        yield frame("mstl", meter, origin, *(np.maximum(found[name], 0) for name in ("mean", "lo-80", "hi-80")))


def lightgbm(load, pairs, inputs):
    """One model for the site on the absolute error, refitted each quarter, with measured weather as the forecast."""
    for quarter, asked in pairs.groupby(pairs.origin.dt.tz_localize(None).dt.to_period("Q")):
        past = load.loc[: quarter.start_time.tz_localize("UTC") - HOUR]
        scale = past.mean()

        def long(kwh, scale=scale):
            rows = (
                (filled(kwh) / scale[kwh.columns])
                .rename_axis("ds")
                .reset_index()
                .melt("ds", var_name="unique_id", value_name="y")
            )
            return rows.join(inputs, on="ds")

        model = MLForecast(
            LGBMRegressor(objective="l1", n_estimators=200, learning_rate=0.1, num_leaves=63, n_jobs=1, verbose=-1),
            freq="h",
            lags=[1, 2, 3, 24, 25, 48, 167, 168, 169, 336],
            lag_transforms={1: [RollingMean(24)], 24: [SeasonalRollingMean(24, 7)], 168: [SeasonalRollingMean(168, 3)]},
        )
        model.fit(long(past.iloc[-8760:]), static_features=[])
        # Each origin becomes a series of its own, so that one call forecasts them all.
        contexts, futures = [], []
        for number, (meter, origin) in enumerate(asked.itertuples(index=False)):
            contexts.append(long(load.loc[origin - 700 * HOUR : origin - HOUR, [meter]]).assign(unique_id=number))
            futures.append(
                inputs.loc[origin : origin + 23 * HOUR].rename_axis("ds").reset_index().assign(unique_id=number)
            )
        found = (
            model.predict(24, new_df=pd.concat(contexts), X_df=pd.concat(futures)).groupby("unique_id").LGBMRegressor
        )
        for number, (meter, origin) in enumerate(asked.itertuples(index=False)):
            yield frame("lightgbm", meter, origin, np.maximum(found.get_group(number).to_numpy() * scale[meter], 0))


def main():
    for folder in map(Path, sys.argv[2:]):
        load, site = pd.read_parquet(folder / "load.parquet"), pd.read_csv(folder / "meters.csv").iloc[0]
        pairs = pd.read_parquet(folder / "peers.parquet")[["meter", "origin"]].drop_duplicates()
        temperature = (
            pd.read_parquet(folder / "weather.parquet")
            .set_index("time")
            .temperature.reindex(load.index)
            .ffill()
            .bfill()
        )
        local, public = (
            load.index.tz_convert(site.timezone),
            holidays.country_holidays(site.country, subdiv="ENG" if site.country == "GB" else None),
        )
        inputs = pd.DataFrame(
            {
                "temperature": temperature,
                **{f"change_{hours}": temperature.diff(hours).fillna(0) for hours in (1, 24, 168)},
                "hour": local.hour,
                "weekday": local.weekday,
                "holiday": [int(day in public) for day in local.date],
            }
        )
        forecasts = pd.concat([*lightgbm(load, pairs, inputs), *mstl(load, pairs)], ignore_index=True)
        forecasts.to_parquet(Path(sys.argv[1]) / f"{folder.name}-peers.parquet")


if __name__ == "__main__":
    main()
