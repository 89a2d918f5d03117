"""Read a data set folder: load.parquet, meters.csv and, if there is one, weather.parquet."""

from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from metercast.agent.calendars.day_types import Calendar
from metercast.agent.core.roster import Roster, SiteRecord
from metercast.agent.errors import UserError
from metercast.agent.sitetime import HOUR_S, SiteTime
from metercast.forecasters.history import KINDS, LEADS, dew_point_from_humidity


def read_dataset(folder: Path) -> list[SiteRecord]:
    try:
        load = pd.read_parquet(folder / "load.parquet")
        meters = pd.read_csv(folder / "meters.csv", dtype=str, keep_default_na=False, encoding="utf-8-sig")
        weather_path = folder / "weather.parquet"
        weather = pd.read_parquet(weather_path) if weather_path.exists() else None
        return [_read_site(str(name), rows, load, weather) for name, rows in meters.groupby("site", sort=False)]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"{folder} is not a data set: {error}. It needs load.parquet (a UTC time index and a column a meter) "
            "and meters.csv (meter, site, timezone, country, kind)."
        ) from error


def _read_site(name: str, meters: pd.DataFrame, load: pd.DataFrame, weather: pd.DataFrame | None) -> SiteRecord:
    time = SiteTime(ZoneInfo(meters["timezone"].iloc[0]))
    kinds = [kind or KINDS[0] for kind in meters.get("kind", [""] * len(meters))]
    if unknown := set(kinds) - set(KINDS):
        raise ValueError(f"meters.csv has the kind {min(unknown)!r}, which is none of {', '.join(KINDS)}")
    first_hour, last_hour = (time.hour_of(stamp.timestamp()) for stamp in (load.index.min(), load.index.max()))
    hours = pd.to_datetime(np.arange(first_hour, last_hour + 1 + LEADS) * HOUR_S + time.phase_s, unit="s", utc=True)
    if not load.index.isin(hours).all():
        raise ValueError(f"the times in load.parquet are not all hour starts in {time.zone.key}, with an offset")
    kwh = load[list(meters["meter"])].reindex(hours).to_numpy(np.float32).T.copy()
    kwh[np.isinf(kwh)] = np.nan
    observed = pd.DataFrame() if weather is None else weather[weather["site"] == name].set_index("time")
    observed = observed.reindex(index=hours, columns=["temperature", "dew_point", "humidity", "wind_speed"])
    temperature, dew_point, humidity, wind_speed = observed.to_numpy(np.float32).T
    dew_point = np.where(np.isnan(dew_point), dew_point_from_humidity(temperature, humidity), dew_point)
    calendar = Calendar(country=meters["country"].iloc[0] or None)
    roster = Roster(name, time, list(meters["meter"]), kinds, [calendar], np.zeros(len(meters), np.int64))
    return SiteRecord(roster, first_hour, kwh, np.stack([temperature, dew_point, wind_speed]))
