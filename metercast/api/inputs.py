"""Check a caller's DataFrames, and copy them into the arrays that the forecasters take."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd

from metercast.forecasters.series.arrays import Doubles, Floats, padded
from metercast.forecasters.series.day_types import Calendar, public_holidays
from metercast.forecasters.series.history import AHEAD_HOURS
from metercast.forecasters.series.kinds import KINDS
from metercast.forecasters.series.site_meters import SiteMeters
from metercast.forecasters.series.site_record import SiteRecord, quarters_of
from metercast.forecasters.series.site_time import HOUR_S, SiteTime
from metercast.forecasters.series.weather import WEATHER, weather_rows

Kinds = str | Mapping[Hashable, str] | None
Location = tuple[float, float] | None

_LONGEST_WEATHER_STEP_S = 6 * HOUR_S
_PLAUSIBLE_CELSIUS = (-90, 60)


class InputError(ValueError):
    """An argument that can't be used. The message names the cause and the remedy."""


class Inputs(NamedTuple):
    record: SiteRecord
    labels: pd.Index  # the caller's own names of the meters, which need not be text
    last_steps: Floats  # [meters, the load's steps in an hour]: the hour that the load only begins
    steps_begun: int  # how many of those the load has

    def begun(self, per_hour: int) -> Floats:
        """[meters, steps]: the whole steps of this size with which the load begins its last hour."""
        size, left_over = divmod(self.last_steps.shape[1], per_hour)
        if left_over:
            return self.last_steps[:, :0]
        return self.last_steps.reshape(len(self.labels), per_hour, size).sum(axis=2)[:, : self.steps_begun // size]


def read_inputs(
    load: pd.Series | pd.DataFrame,
    timezone: str | None,
    weather: pd.DataFrame | None,
    country: str | None,
    kinds: Kinds,
    location: Location = None,
) -> Inputs:
    if location and not (len(location) == 2 and abs(location[0]) <= 90 and abs(location[1]) <= 180):
        raise InputError(f"location is {location!r}. Give the latitude and longitude in degrees, like (52.2, 0.1).")
    if isinstance(load, pd.Series):
        load = load.to_frame("load" if load.name is None else load.name)
    load = _checked("load", load)
    if len(load) < 2 or load.empty:
        raise InputError("load has too little history. Give at least one meter, with two days of hours.")
    time, labels = SiteTime(_zone(timezone, pd.DatetimeIndex(load.index))), load.columns
    first_hour, steps, steps_begun = _steps(load, time)
    kwh, quarters = steps[:, :-1].sum(axis=2), quarters_of(steps[:, :-1])
    ids, calendar_rows = [str(label) for label in labels], np.zeros(len(labels), np.int64)
    site_meters = SiteMeters(
        "default", time, ids, _kinds(kinds, labels), [_calendar(country)], calendar_rows, location=location
    )
    starts_s = time.start_s(first_hour) + HOUR_S * np.arange(kwh.shape[1] + AHEAD_HOURS, dtype=float)
    record = SiteRecord(site_meters, first_hour, kwh, _weather(weather, starts_s), quarters=quarters)
    return Inputs(record, labels, steps[:, -1], steps_begun)


def _checked(name: str, table: object) -> pd.DataFrame:
    """In order of time, and holding only numbers."""
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"{name} is a {type(table).__name__}. Give a pandas DataFrame with the times as its index.")
    if not isinstance(table.index, pd.DatetimeIndex):
        raise InputError(
            f"{name} is not indexed by time. Set its index, as with {name}.set_index(pd.to_datetime(times, utc=True))."
        )
    if table.index.tz is None:
        raise InputError(f"The times of {name} have no time zone. Add it, as with {name}.tz_localize('Europe/London').")
    if table.index.hasnans:
        raise InputError(f"A time of {name} is missing (NaT). Remove that row.")
    if table.index.has_duplicates:
        repeated = table.index[table.index.duplicated()][0]
        raise InputError(f"The time {repeated} is repeated in {name}. Give a row a time, and a column a meter.")
    if (twice := table.columns.map(str).duplicated()).any():
        raise InputError(f"{name} has two columns named {table.columns[twice][0]!r}. Rename one.")
    table = table.sort_index().infer_objects()
    for label, dtype in table.dtypes.items():
        if dtype.kind not in "iuf":
            raise InputError(
                f"The column {label!r} of {name} holds text or other values that are not numbers ({dtype}). "
                "Drop it, or convert it with pd.to_numeric."
            )
    return table


def _zone(timezone: str | None, index: pd.DatetimeIndex) -> ZoneInfo:
    name = str(timezone or index.tz)
    try:
        return ZoneInfo(name)
    except ZoneInfoNotFoundError, ValueError, OSError:
        raise InputError(
            f"{name!r} is not a named time zone. Give the site's, like timezone='Europe/London'."
        ) from None


def _seconds(index: pd.Index) -> Doubles:
    return ((pd.DatetimeIndex(index) - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(seconds=1)).to_numpy()


def _steps(load: pd.DataFrame, time: SiteTime) -> tuple[int, Floats, int]:
    """The first hour's number; [meters, hours, steps], whose last hour is not whole; and how many steps that has."""
    times_s = _seconds(load.index)
    steps_s = np.diff(times_s)
    step_s = float(steps_s.min())
    if uneven := np.flatnonzero(steps_s != step_s).tolist():
        raise InputError(
            f"The times of load are uneven: {load.index[uneven[0]]} is followed by {load.index[uneven[0] + 1]}, but "
            f"elsewhere the step is {step_s:g} s. Give unknown intervals as NaN, as load.asfreq('h') does."
        )
    if HOUR_S % step_s or (times_s[0] - time.phase_s) % step_s:
        raise InputError(
            f"The intervals of load, {step_s:g} s from {load.index[0]}, don't make up whole hours in {time.zone.key}. "
            "Give the use in each hour, or in an even part of it, stamped with its start."
        )
    with np.errstate(over="ignore"):
        use = load.to_numpy(np.float32, na_value=np.nan).T
    if infinite := np.flatnonzero(np.isinf(use).any(axis=1)).tolist():
        raise InputError(f"The column {load.columns[infinite[0]]!r} of load has an infinite value. Make that NaN.")
    first_hour, per_hour = time.hour_of(times_s[0]), round(HOUR_S / step_s)
    use = np.pad(use, ((0, 0), (round((times_s[0] - time.start_s(first_hour)) / step_s), 0)), constant_values=np.nan)
    hours, steps_begun = divmod(use.shape[1], per_hour)
    return first_hour, padded(use, (hours + 1) * per_hour).reshape(len(use), hours + 1, per_hour), steps_begun


def _kinds(kinds: Kinds, labels: pd.Index) -> list[str]:
    by_label = dict.fromkeys(labels, kinds) if isinstance(kinds, str) else dict({} if kinds is None else kinds)
    for label, kind in by_label.items():
        if label not in labels:
            raise InputError(f"kinds names {label!r}, which is not a column of load. Correct or remove it.")
        if kind not in KINDS:
            raise InputError(f"{kind!r} is not a kind of meter. Use one of {', '.join(KINDS)}.")
    return [by_label.get(label, KINDS[0]) for label in labels]


def _calendar(country: str | None) -> Calendar:
    if not country:
        return Calendar()
    code, _, region = country.upper().partition("-")
    try:
        public_holidays(code, region or None)
    except NotImplementedError, ValueError:
        raise InputError(f"No holidays are known for {country!r}. Give an ISO code, like 'GB' or 'DE-BY'.") from None
    return Calendar(code, region or None)


def _weather(weather: pd.DataFrame | None, starts_s: Doubles) -> Floats:
    """[WEATHER, hours], interpolated to the start of each hour between rows that are up to six hours apart."""
    if isinstance(weather, pd.DataFrame):
        if "temperature" not in weather:
            raise InputError(f"weather has no column 'temperature'. Its columns may be {', '.join(WEATHER)}, humidity.")
        weather = weather[weather.columns.intersection([*WEATHER, "humidity"])]
    if weather is None or (weather := _checked("weather", weather)).empty:
        return padded(np.empty((len(WEATHER), 0), np.float32), len(starts_s))
    rows, times_s = weather_rows(weather.astype(float)), _seconds(weather.index)
    if len(odd := rows[0][(rows[0] < _PLAUSIBLE_CELSIUS[0]) | (rows[0] > _PLAUSIBLE_CELSIUS[1])]):
        raise InputError(f"weather has a temperature of {odd[0]:g}. Give °C, with NaN where it is unknown.")
    before, after = times_s.searchsorted(starts_s, "right") - 1, times_s.searchsorted(starts_s)
    near = times_s.take(after, mode="clip") - times_s[before] <= _LONGEST_WEATHER_STEP_S
    hourly = [np.interp(starts_s, times_s, row, np.nan, np.nan) for row in rows]
    # Irradiance is the hour's mean, so where there are several rows in an hour it is theirs.
    sun = WEATHER.index("irradiance")
    means = pd.Series(rows[sun]).groupby((times_s - starts_s[0]) // HOUR_S).mean().reindex(np.arange(len(starts_s)))
    hourly[sun] = np.where(means.notna(), means, hourly[sun])
    return np.where(near, hourly, np.nan).astype(np.float32)
