"""Import history: compute every hour first, then commit once."""

import csv
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from metercast.agent.config.schema import DEFAULT_SITE, Config, Kind
from metercast.agent.errors import UserError
from metercast.agent.files.layout import TableOptions
from metercast.agent.files.reader import Account, Piece, TableReader
from metercast.agent.files.time_columns import WallClock
from metercast.agent.limits import meter_id_fault
from metercast.agent.readings.hours import Hours, hours_of, spans_of
from metercast.agent.readings.settle import settle
from metercast.agent.readings.source import Doubles, Source
from metercast.agent.readings.weather_topics import PLAUSIBLE_C, weather_hours
from metercast.agent.sitetime import DAY_S, HOUR_S
from metercast.agent.store import meters
from metercast.agent.store.database import Store
from metercast.agent.store.weather import WeatherHour, write_weather
from metercast.agent.units import Unit, celsius, find_unit
from metercast.forecasters.history import dew_point_from_humidity

EXPORT_SOURCE = Source("interval", 1.0, is_power=False, max_gap_s=HOUR_S, interval_s=HOUR_S, stamp="start")
_CONFLICTS_TOLERATED = 0.2


class ImportedMeter(NamedTuple):
    id: str
    site: str | None  # None: the stored meter's, or else the default
    kind: str | None
    hours: Hours
    step_s: float


@dataclass
class Imported:
    """Everything understood from the files. Nothing of it is stored yet."""

    meters: list[ImportedMeter] = field(default_factory=list)
    weather: list[WeatherHour] = field(default_factory=list)
    account: Account = field(default_factory=Account)


@dataclass
class Meaning:
    """What the user said the values are."""

    source: Source | None
    unit: Unit | None
    site: str | None = None
    kind: Kind | None = None
    ids: dict[str, str] = field(default_factory=dict)  # from names in the file, case-folded


def read_meter_files(
    paths: list[Path],
    options: TableOptions,
    meaning: Meaning,
    config: Config,
    on_progress: Callable[[Path, float], None],
) -> Imported:
    imported = Imported()
    series: dict[str, list[tuple[Doubles, Doubles]]] = defaultdict(list)
    sources: dict[str, Source] = {}
    unused_ids = set(meaning.ids)
    for path in paths:
        reader = TableReader(path, options, imported.account)
        source = _source_for(reader, meaning)
        named = reader.read(partial(on_progress, path))
        _check_units(reader, meaning.unit)
        unused_ids -= {name.casefold() for name in named}
        for name in list(named):
            meter = _meter_id(path, name, meaning.ids)
            sources[meter] = source
            series[meter].append(
                _in_unix_time(named.pop(name), reader.wall_clock, source.stamp, imported.account, meter)
            )
    if unused_ids and len(unused_ids) == len(meaning.ids):
        raise UserError(
            f"--map names {min(unused_ids)!r}, which is not in the file. It has {', '.join(list(series)[:20])}."
        )
    if meaning.source:  # an export's ids are exact
        _join_spellings(series)
    site_time = config.all_sites[meaning.site or DEFAULT_SITE].time
    for meter in list(series):
        times_s, values = (np.concatenate(part) for part in zip(*series.pop(meter), strict=True))
        _check_conflicts(meter, times_s, values, imported.account)
        spans = spans_of(times_s, values, sources[meter], site_time)
        lengths_s = spans.end_s - spans.start_s
        if sources[meter].reading == "interval":
            too_long = lengths_s > max(sources[meter].max_gap_s, HOUR_S) + 120
            imported.account.add(
                "covers more than --max-gap, so says nothing of single hours", int(too_long.sum()), meter
            )
            spans = spans.where(~too_long)
        hours = hours_of(spans, site_time).trimmed()
        steps_s = lengths_s if len(lengths_s) else np.diff(np.unique(times_s))
        imported.meters.append(
            ImportedMeter(
                meter, meaning.site, meaning.kind, hours, float(np.median(steps_s)) if len(steps_s) else np.nan
            )
        )
    if not any(len(meter.hours.kwh) for meter in imported.meters):
        step_s = max(meter.step_s for meter in imported.meters)
        hint = (
            f"They are {step_s / HOUR_S:g} h apart; --max-gap allows longer steps."
            if step_s > HOUR_S
            else "Check --reading and --interval."
        )
        raise UserError(f"The readings cover no whole hour, so nothing was imported. {hint}")
    return imported


def _join_spellings(series: dict[str, list[tuple[Doubles, Doubles]]]) -> None:
    """Ids that differ only in letter case and never share a stamp are one meter, under its commonest spelling."""
    commonest: dict[str, str] = {}
    for meter in sorted(series, key=lambda meter: -sum(len(times_s) for times_s, _ in series[meter])):
        usual = commonest.setdefault(unicodedata.normalize("NFKC", meter).casefold(), meter)
        if usual != meter and not any(
            np.isin(ours, theirs).any() for ours, _ in series[meter] for theirs, _ in series[usual]
        ):
            series[usual] += series.pop(meter)


def _source_for(reader: TableReader, meaning: Meaning) -> Source:
    if not meaning.source:
        if reader.layout.is_export:
            return EXPORT_SOURCE
        raise UserError(
            f"{reader.path}: say what the values are, as in --reading interval --unit kWh. The readings are counter, "
            "power and interval."
        )
    if reader.layout.row_a_day and meaning.source.reading != "counter":
        return meaning.source._replace(reading="interval", interval_s=DAY_S / len(reader.layout.values), stamp="start")
    return meaning.source


def _check_units(reader: TableReader, unit: Unit | None) -> None:
    for text in sorted(reader.units):
        if (found := find_unit(text)) is None or found.name != (unit.name if unit else "kWh"):
            raise UserError(
                f"{reader.path} has values followed by {text!r}, which is not the --unit given. Correct one of them."
            )


def _meter_id(path: Path, name: str, ids: dict[str, str]) -> str:
    # Spreadsheets wrap long numbers as ="0123", and `export` puts a quote before what could pass for a formula.
    name = (
        name[2:-1]
        if name.startswith('="') and name.endswith('"')
        else name[1:]
        if name[:2] in ("'=", "'+", "'-", "'@", "''")
        else name
    )
    name = name.replace("\r", "").replace("\n", " ")
    meter = unicodedata.normalize("NFC", ids.get(name.casefold(), name))
    if fault := meter_id_fault(meter):
        raise UserError(f"{path}: the meter id {meter[:80]!r} {fault}. Give it another with --map.")
    return meter


def _in_unix_time(
    pieces: list[Piece], clock: WallClock, stamp: Literal["start", "end"], account: Account, name: str
) -> tuple[Doubles, Doubles]:
    seconds, is_local, values = (np.concatenate(part) for part in zip(*pieces, strict=True))
    if is_local.any():
        seconds[is_local] = clock.to_unix(seconds[is_local], stamps_end=stamp == "end")
    real = np.isfinite(seconds)
    account.add(
        "has a time that the clocks skipped; is --timezone right?", int((~real & np.isfinite(values)).sum()), name
    )
    return (seconds, values) if real.all() else (seconds[real], values[real])


def _check_conflicts(meter: str, times_s: Doubles, values: Doubles, account: Account) -> None:
    if (np.diff(times_s) > 0).all():
        return
    known = np.isfinite(values)
    order = np.lexsort((values[known], times_s[known]))
    repeats = np.diff(times_s[known][order]) == 0
    conflicts = int((repeats & (np.diff(values[known][order]) != 0)).sum())
    if conflicts > max(_CONFLICTS_TOLERATED * len(order), 4 if len(order) > 24 else 0):
        raise UserError(
            f"{meter!r} has {conflicts:,} readings that share a time with a different one. If the rows are of several "
            "meters or "
            "registers, add --meter-column or --where; if the time of day has its own column, give --time twice."
        )
    account.add("repeats another", int(repeats.sum()) - conflicts, meter)
    account.add("disagrees with another at the same time", conflicts, meter)


def read_id_map(entries: list[str]) -> dict[str, str]:
    """From NAME=ID entries, and CSV files of names and ids."""
    ids: dict[str, str] = {}
    for entry in entries:
        if "=" in entry and not Path(entry).is_file():
            rows = [entry.rsplit("=", 1)]
        else:
            try:
                lines = Path(entry).read_text("utf-8-sig").splitlines()
            except (OSError, UnicodeError) as error:
                raise UserError(f"--map takes NAME=ID, or a UTF-8 CSV file of names and ids: {error}") from None
            rows = list(csv.reader(lines, delimiter=max(",;\t", key="".join(lines).count)))
        for row in rows:
            cells = [cell.strip() for cell in row if cell.strip()]
            if len(cells) not in (0, 2):
                raise UserError(f"--map {entry}: {row} is not a name and an id.")
            ids |= {cells[0].casefold(): cells[1]} if cells else {}
    return ids


def read_weather_files(paths: list[Path], options: TableOptions, unit: str, site: str, config: Config) -> Imported:
    """`options.value` names the temperature's column, and perhaps the humidity's after it."""
    imported = Imported()
    for path in paths:
        reader = TableReader(path, options, imported.account)
        named = reader.read(lambda _: None)
        if len(named) != max(len(options.value), 1):
            raise UserError(f"{path}: say which column is the temperature, with --value: {', '.join(named)}")
        columns = [
            _in_unix_time(pieces, reader.wall_clock, "start", imported.account, name) for name, pieces in named.items()
        ]
        times_s, degrees = columns[0][0], celsius(columns[0][1], unit)  # type: ignore[arg-type]
        humidity = columns[1][1] if len(columns) > 1 else np.full(len(times_s), np.nan)
        plausible = (degrees > PLAUSIBLE_C[0]) & (degrees < PLAUSIBLE_C[1])
        absurd = int(np.isfinite(degrees).sum() - np.sum(plausible))
        if absurd > 0.05 * np.sum(plausible):
            raise UserError(
                f"{path}: {absurd:,} values are not outdoor temperatures in {unit}. Check --unit and --value."
            )
        imported.account.add("is not an outdoor temperature", absurd, path.name)
        rows = np.flatnonzero(plausible)[np.argsort(times_s[plausible], kind="stable")]
        temperature = np.asarray(degrees, np.float32)[rows]
        series = [temperature, dew_point_from_humidity(temperature, humidity[rows].astype(np.float32))]
        imported.weather += weather_hours(site, config.all_sites[site].time, False, times_s[rows], series)
    return imported


def read_dataset_folder(folder: Path, site: str | None, config: Config) -> Imported:
    from metercast.agent.files.datasets import read_dataset

    imported, dataset = Imported(), read_dataset(folder)
    for part in dataset:
        roster = part.roster
        name = roster.site if roster.site in config.sites and not site else site or DEFAULT_SITE
        if name != roster.site and len(dataset) > 1:
            raise UserError(
                f"{folder} has several sites. Add [sites.{roster.site}] with its timezone to the config, and likewise "
                "the others."
            )
        if config.all_sites[name].time.phase_s != roster.time.phase_s:
            raise UserError(
                f"{folder} is in {roster.time.zone.key}, whose hours don't line up with the site's. Correct the "
                "site's timezone."
            )
        for meter, kind, kwh in zip(roster.ids, roster.kinds, part.kwh, strict=True):
            imported.meters.append(
                ImportedMeter(_meter_id(folder, meter, {}), name, kind, Hours(part.first_hour, kwh).trimmed(), HOUR_S)
            )
        known = np.flatnonzero(np.isfinite(part.weather[0])).tolist()
        imported.weather += [
            WeatherHour(name, part.first_hour + n, False, 0.0, *part.weather[:, n].tolist()) for n in known
        ]
    return imported


def commit(imported: Imported, store: Store, config: Config, now_s: float, *, dry_run: bool) -> dict[str, int]:
    """Store it all, or nothing. Returns how many of each meter's stored hours this changed."""
    settle(store, config, now_s)  # or readings that came before the import would later overwrite it
    derived = {meter.id for meter in config.derived}
    changed = {}
    with store.lock("hours"), store.transaction(rehearse=dry_run):
        for meter in imported.meters:
            if meter.id in derived or config.settings_of(meter.id).ignore or not len(meter.hours.kwh):
                imported.account.add(
                    "is of a derived, ignored or empty meter", int(np.isfinite(meter.hours.kwh).sum()) or 1, meter.id
                )
                continue
            stored = meters.find_meter(store, meter.id)
            site = meter.site or (stored.site if stored else DEFAULT_SITE)
            if not meter.site and site != DEFAULT_SITE:
                raise UserError(
                    f"{meter.id!r} belongs to the site {site!r}. Add --site {site}, so that its time zone is used."
                )
            kind = meter.kind or (stored.kind if stored else "electricity")
            key = meters.ensure_meter(store, meter.id, site, kind, config.all_sites[site].time.phase_s)
            changed[meter.id] = meters.write_hours(store, key, meter.hours, np.isfinite(meter.hours.kwh))
        write_weather(store, imported.weather)
        meters.start_new_edition(store)
    return changed
