"""From the names in a file to meter ids."""

import csv
import unicodedata
from pathlib import Path

from metercast.agent.errors import UserError
from metercast.agent.limits import meter_id_fault


def meter_id(path: Path, name: str, ids: dict[str, str]) -> str:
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
