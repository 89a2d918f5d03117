"""The layers that a meter's hours are worked out from.

Readings, imports and corrections each write only to their own, so none can undo another, whichever comes first. An hour
is the first of these that is known: imported, measured, estimated in a file, estimated from readings. It is then
multiplied by its correction, if it has one.
"""

import json
import math
import time
from typing import NamedTuple

import numpy as np

from metercast.agent.store.database import Store
from metercast.forecasters.series.arrays import Flags, Floats, Mask
from metercast.forecasters.series.hours import Hours, Quality, for_each_quarter
from metercast.forecasters.series.site_time import DAY, DAY_S, WEEK

QUARTERS_KEPT_DAYS = 428  # 14 months, so that a month can be set beside the same one a year before
_BLANK = 0.0
_NAN = np.array(np.nan, "<f4").tobytes()


class Patch(NamedTuple):
    """Sets the chosen hours of a meter, from `start` on. Without values it clears them."""

    meter: int
    start: int
    values: Floats | None
    where: Mask


class Layer(NamedTuple):
    """A table with a row for each meter and week, or for quarters each meter and day. NaN says nothing."""

    table: str
    hours_per_row: int = WEEK
    shape: tuple[int, ...] = ()  # of each hour's values

    def span(self, store: Store, meters: list[int]) -> tuple[int, int] | None:
        extremes = (
            f"{extreme}((SELECT {extreme}(row) FROM {self.table} WHERE meter = value))" for extreme in ("min", "max")
        )
        first, last = store.sql.execute(f"SELECT {', '.join(extremes)} FROM json_each(?)", (str(meters),)).fetchone()
        return None if first is None else (first * self.hours_per_row, (last + 1) * self.hours_per_row)

    def read(self, store: Store, meters: list[int], start: int, stop: int) -> Floats | None:
        """[meters, hours], or None if the layer has nothing there."""
        first, last = start // self.hours_per_row, (stop - 1) // self.hours_per_row
        query = f"SELECT key, row, kwh FROM json_each(?) JOIN {self.table} ON meter = value AND row BETWEEN ? AND ?"
        found = store.sql.execute(query, (str(meters), first, last)).fetchall()
        if not found:
            return None
        places, rows, blobs = zip(*found, strict=True)
        values = np.full((len(meters), last + 1 - first, self.hours_per_row, *self.shape), np.nan, np.float32)
        values[places, np.subtract(rows, first)] = np.frombuffer(b"".join(blobs), "<f4").reshape(-1, *values.shape[2:])
        offset = first * self.hours_per_row
        return values.reshape(len(meters), -1, *self.shape)[:, start - offset : stop - offset]

    def read_one(self, store: Store, meter: int, start: int, stop: int) -> Floats:
        values = self.read(store, [meter], start, stop)
        return np.full((stop - start, *self.shape), np.nan, np.float32) if values is None else values[0]

    def write(self, store: Store, patches: list[Patch]) -> None:
        """Apply them in order, and note for each meter the first hour that this changed."""
        size, patches = self.hours_per_row, [patch for patch in patches if len(patch.where)]
        ranges = [(meter, start // size, (start + len(where) - 1) // size) for meter, start, _, where in patches]
        its_meter, its_first, its_last = (f"json_extract(value, '$[{n}]')" for n in range(3))
        query = f"""SELECT meter, row, kwh FROM json_each(?) CROSS JOIN {self.table}
            ON meter = {its_meter} AND row BETWEEN {its_first} AND {its_last}"""
        before = {(meter, row): blob for meter, row, blob in store.sql.execute(query, (json.dumps(ranges),))}
        if not before and all(patch.values is None for patch in patches):
            return
        rows = sorted({(meter, row) for meter, first, last in ranges for row in range(first, last + 1)})
        places = {row: place for place, row in enumerate(rows)}
        nothing = _NAN * (size * math.prod(self.shape))  # a row like this is not stored
        old = np.frombuffer(b"".join([before.get(row, nothing) for row in rows]), "<f4").reshape(-1, *self.shape)
        new = old.copy()
        for meter, start, values, where in patches:
            at = places[meter, start // size] * size + start % size
            np.copyto(new[at : at + len(where)].T, np.nan if values is None else values.T, where=where)
        new[np.isnan(new)] = np.nan  # a NaN has many forms, and rows are compared bit for bit
        old, new = (part.reshape(len(rows), -1).view("<u4") for part in (old, new))
        changed = np.flatnonzero((differs := old != new).any(axis=1)).tolist()
        blobs = [(*rows[place], new[place].tobytes()) for place in changed]
        emptied = [(meter, row) for meter, row, blob in blobs if blob == nothing]
        store.sql.executemany(f"DELETE FROM {self.table} WHERE meter = ? AND row = ?", emptied)
        store.sql.executemany(
            f"REPLACE INTO {self.table} VALUES (?, ?, ?)", (one for one in blobs if one[2] != nothing)
        )
        hours_in = (differs[changed].argmax(axis=1) // math.prod(self.shape)).tolist()
        firsts = {meter: row * size + hour for (meter, row, _), hour in zip(blobs[::-1], hours_in[::-1], strict=True)}
        store.sql.executemany("INSERT INTO changes VALUES (NULL, ?, ?)", firsts.items())


MEASURED, ESTIMATED = Layer("measured_hours"), Layer("estimated_hours")
IMPORTED, IMPORTED_ESTIMATES = Layer("imported_hours"), Layer("imported_estimates")
CORRECTIONS = Layer("corrections")
MEASURED_QUARTERS, IMPORTED_QUARTERS = Layer("measured_quarters", DAY, (4,)), Layer("imported_quarters", DAY, (4,))
HOUR_LAYERS = {  # each covers those before it
    ESTIMATED: Quality.ESTIMATED,
    IMPORTED_ESTIMATES: Quality.ESTIMATED,
    MEASURED: Quality.MEASURED,
    IMPORTED: Quality.IMPORTED,
}


class Block(NamedTuple):
    """[meters, hours], with each field as in `Hours`."""

    kwh: Floats
    quality: Flags
    quarters: Floats | None = None

    @property
    def estimated(self) -> Mask:
        return self.quality == Quality.ESTIMATED.value

    def hours_of(self, row: int, first: int) -> Hours:
        return Hours(first, self.kwh[row], self.quality[row], None if self.quarters is None else self.quarters[row])


def read_block(store: Store, meters: list[int], start: int, stop: int, *, quarters: bool = False) -> Block:
    shape = (len(meters), max(stop - start, 0))
    kwh, quality = np.full(shape, np.nan, np.float32), np.zeros(shape, np.uint8)
    parts = np.full((*shape, 4), np.nan, np.float32) if quarters else None
    if not kwh.size:
        return Block(kwh, quality, parts)
    with store.transaction(write=False):
        for layer, its_quality in HOUR_LAYERS.items():
            if (values := layer.read(store, meters, start, stop)) is not None:
                known = np.isfinite(values)
                np.copyto(kwh, values, where=known)
                np.copyto(quality, np.uint8(its_quality), where=known)
        if parts is not None:
            for layer, its_quality in ((MEASURED_QUARTERS, Quality.MEASURED), (IMPORTED_QUARTERS, Quality.IMPORTED)):
                if (values := layer.read(store, meters, start, stop)) is not None:
                    np.copyto(parts, values, where=for_each_quarter(quality == its_quality.value))
        factors = CORRECTIONS.read(store, meters, start, stop)
    if factors is not None:
        corrected, blanked = np.isfinite(factors), factors == _BLANK
        quality[corrected & np.isin(quality, [Quality.MEASURED, Quality.IMPORTED])] = Quality.CORRECTED
        quality[blanked] = Quality.UNKNOWN
        factors = np.where(blanked, np.nan, np.where(corrected, factors, 1))
        kwh *= factors
        parts = None if parts is None else parts * factors[..., None]
    return Block(kwh, quality, parts)


def write_measured(store: Store, found: list[tuple[int, Hours, Mask]]) -> None:
    """What each meter's readings came to in the chosen hours, unknown ones too."""
    measured, estimates = [], []
    for meter, hours, where in found:
        kwh, estimated_kwh = hours.kwh, None
        if hours.quality is not None:
            kwh, estimated_kwh = (np.where(hours.estimated == wanted, kwh, np.nan) for wanted in (False, True))
        measured.append(Patch(meter, hours.first, kwh, where))
        estimates.append(Patch(meter, hours.first, estimated_kwh, where))
    MEASURED.write(store, measured)
    ESTIMATED.write(store, estimates)
    MEASURED_QUARTERS.write(store, [_quarters_to_keep(*one) for one in found])


def write_imported(store: Store, meter: int, hours: Hours) -> None:
    """Known hours replace earlier imports, and lift earlier corrections. Estimated ones replace only estimates."""
    estimated = hours.estimated
    known = np.isfinite(hours.kwh) & ~estimated
    IMPORTED.write(store, [Patch(meter, hours.first, hours.kwh, known)])
    CORRECTIONS.write(store, [Patch(meter, hours.first, None, known)])
    IMPORTED_QUARTERS.write(store, [_quarters_to_keep(meter, hours, known)])
    if estimated.any():
        uncorrected = np.isnan(CORRECTIONS.read_one(store, meter, hours.first, hours.stop))
        IMPORTED_ESTIMATES.write(store, [Patch(meter, hours.first, hours.kwh, estimated & uncorrected)])


def correct(store: Store, meter: int, start: int, stop: int, factor: float | None) -> None:
    """Multiply hours by `factor`, or with None make them unknown, whatever readings may yet say of them."""
    if start < stop:
        factors = np.nan_to_num(CORRECTIONS.read_one(store, meter, start, stop), nan=1) * np.float32(factor or _BLANK)
        CORRECTIONS.write(store, [Patch(meter, start, factors, np.ones(stop - start, bool))])


def clear(store: Store, meter: int, start: int, stop: int, layers: list[Layer]) -> None:
    for layer in layers:
        if span := layer.span(store, [meter]):
            first, count = max(start, span[0]), min(stop, span[1]) - max(start, span[0])
            layer.write(store, [Patch(meter, first, None, np.ones(max(count, 0), bool))])


def prune_quarters(store: Store, meter: int, latest_hour: int) -> None:
    for layer in (MEASURED_QUARTERS, IMPORTED_QUARTERS):
        store.sql.execute(f"DELETE FROM {layer.table} WHERE meter = ? AND row < ?", (meter, _first_day(latest_hour)))


def _first_day(latest_hour: int) -> int:
    """Quarters are counted back from a meter's latest hour, so that an old file's are kept too."""
    return min(latest_hour // DAY, int(time.time() // DAY_S)) - QUARTERS_KEPT_DAYS


def _quarters_to_keep(meter: int, hours: Hours, where: Mask) -> Patch:
    quarters, too_old = hours.quarters, _first_day(hours.stop) * DAY - hours.first
    if quarters is not None and too_old > 0:
        quarters = quarters.copy()
        quarters[:too_old] = np.nan
    return Patch(meter, hours.first, quarters, where)
