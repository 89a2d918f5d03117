"""Raw readings: the inbox that ingest appends to, and the chunks that are kept so that late ones can revise hours."""

import json
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from metercast.agent.config.source import Source
from metercast.agent.store.database import Store

RECORD = np.dtype([("source", "<i8"), ("time_s", "<f8"), ("value", "<f8")])
Records = np.ndarray
_RECORDS_PER_CHUNK = 512


class Chunk(NamedTuple):
    key: int
    last_s: float
    records: Records  # in order of time


class StoredSource(NamedTuple):
    meter: int
    series: int  # readings of different series are never compared, so a change of unit or scale makes no false step
    source: Source


def source_key(store: Store, meter: int, source: Source, *, fresh: bool = False) -> int:
    """Each change of a meter's rule makes a new source, so that earlier readings keep their meaning."""
    query = "SELECT key, coalesce(series, key), json FROM sources WHERE meter = ? ORDER BY key DESC LIMIT 1"
    latest, series = store.sql.execute(query, (meter,)).fetchone(), None
    if latest and not fresh and source.continues(earlier := Source(**json.loads(latest[2]))):
        if source == earlier._replace(unit=earlier.unit or source.unit):  # format 1 kept no unit
            store.sql.execute("UPDATE sources SET json = ?1 WHERE key = ?2 AND json != ?1", (_text(source), latest[0]))
            return int(latest[0])
        series = latest[1]
    insert = "INSERT INTO sources VALUES (NULL, ?, ?, ?) RETURNING key"
    return int(store.sql.execute(insert, (meter, _text(source), series)).fetchall()[0][0])


def _text(source: Source) -> str:
    return json.dumps(source._asdict())


def read_sources(store: Store, meter: int | None = None) -> dict[int, StoredSource]:
    """Of one meter or of all, by key, oldest first."""
    where, arguments = ("", ()) if meter is None else ("WHERE meter = ?", (meter,))
    query = f"SELECT key, meter, coalesce(series, key), json FROM sources {where} ORDER BY key"
    rows = store.sql.execute(query, arguments).fetchall()
    parsed = {text: Source(**json.loads(text)) for text in {row[3] for row in rows}}
    return {key: StoredSource(owner, series, parsed[text]) for key, owner, series, text in rows}


def append_to_inbox(store: Store, records: list[tuple[int, float, float]] | Records) -> None:
    store.sql.execute("INSERT INTO inbox VALUES (NULL, ?)", (np.array(records, RECORD).tobytes(),))


def newest_in_inbox(store: Store) -> int:
    return int(store.sql.execute("SELECT coalesce(max(seq), 0) FROM inbox").fetchone()[0])


def read_inbox(store: Store, up_to_seq: int, most_records: int) -> tuple[int, Records]:
    """The oldest records, and the number of the last batch among them."""
    blobs, size, seq = [], 0, 0
    cursor = store.sql.execute("SELECT seq, records FROM inbox WHERE seq <= ? ORDER BY seq", (up_to_seq,))
    for seq, blob in cursor:  # noqa: B007 - the last is returned
        blobs.append(blob)
        size += len(blob)
        if size >= most_records * RECORD.itemsize:
            break
    cursor.close()
    return seq, np.frombuffer(b"".join(blobs), RECORD)


def clear_inbox(store: Store, up_to_seq: int) -> None:
    store.sql.execute("DELETE FROM inbox WHERE seq <= ?", (up_to_seq,))


def newest_chunks(store: Store, meter: int, start_s: float, stop_s: float) -> Generator[Chunk]:
    """Those that end within the bounds, newest first. Only as many are read as are asked for."""
    query = """SELECT key, last_s, records FROM reading_chunks WHERE meter = ? AND last_s >= ? AND last_s < ?
        ORDER BY last_s DESC"""
    cursor = store.sql.execute(query, (meter, start_s, stop_s))
    try:
        for key, last_s, blob in cursor:
            yield Chunk(key, last_s, np.frombuffer(blob, RECORD))
    finally:
        cursor.close()


def replace_chunks(store: Store, meter: int, old_keys: list[int], records: Records, now_s: float) -> None:
    store.sql.executemany("DELETE FROM reading_chunks WHERE key = ?", [(key,) for key in old_keys])
    times_s, start = records["time_s"], 0
    while start < len(records):
        last_s = float(times_s[min(start + _RECORDS_PER_CHUNK, len(records)) - 1])
        stop = int(times_s.searchsorted(last_s, side="right"))  # records of one moment stay together
        row = (meter, last_s, now_s, records[start:stop].tobytes())
        store.sql.execute("INSERT INTO reading_chunks VALUES (NULL, ?, ?, ?, ?)", row)
        start = stop


def prune_chunks(store: Store, meter: int, before_s: float, touched_before_s: float) -> float:
    """Returns a time just after the last record that was deleted, or 0."""
    prune = "DELETE FROM reading_chunks WHERE meter = ? AND last_s < ? AND touched_s < ? RETURNING last_s"
    rows = store.sql.execute(prune, (meter, before_s, touched_before_s)).fetchall()
    return max((float(np.nextafter(last_s, np.inf)) for (last_s,) in rows), default=0.0)
