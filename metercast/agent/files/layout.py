"""Find a table's header, and which of its columns hold times, meters and values."""

import re
from dataclasses import dataclass, field
from zoneinfo import ZoneInfo

from metercast.agent.files.numbers import Decimal
from metercast.agent.files.stamps import DateOrder, looks_like_date
from metercast.agent.readings.decode import NUMBER
from metercast.agent.units import find_unit, suggestion

_EXPORT_HEADER = ["meter", "time", "kwh"]
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d(:\d\d)?( ?[ap]m)?", re.IGNORECASE)


class BadLayout(ValueError):
    """The options and the table don't fit. The message says how."""


@dataclass
class TableOptions:
    """What the user said about a file. A column is named by its header or its number from 1."""

    zone: ZoneInfo
    time: list[str] = field(default_factory=list)
    value: list[str] = field(default_factory=list)
    meter: str | None = None
    meter_column: str | None = None
    where: list[str] = field(default_factory=list)
    date_order: DateOrder | None = None
    decimal: Decimal | None = None
    encoding: str | None = None
    sheet: str | None = None


@dataclass
class Layout:
    header: list[str]
    rows_above_data: int
    time: list[int]
    values: list[int]
    meter_column: int | None
    where: list[tuple[int, re.Pattern[str]]]
    row_a_day: bool = False
    is_export: bool = False


def _folded(name: str) -> str:
    return " ".join(name.casefold().split())


def find_layout(head: list[list[str]], options: TableOptions) -> Layout:
    header_row, first_data_row = _find_header(head, options)
    width = max(len(head[first_data_row]), 0 if header_row is None else len(head[header_row]))
    header = ([] if header_row is None else head[header_row]) + [""] * width
    header = header[:width]
    names = [_folded(name) for name in header]

    def column(name: str) -> int:
        if names.count(_folded(name)) > 1:
            raise BadLayout(f"several columns are called {name!r}; give the number of the one to read")
        if _folded(name) in names:
            return names.index(_folded(name))
        if name.isdecimal() and 1 <= int(name) <= width:
            return int(name) - 1
        raise BadLayout(
            f"there is no column {name!r}.{suggestion(name, header)} The columns are {', '.join(header[:30])}"
        )

    where = [(column(name), _pattern(pattern)) for name, pattern in map(_condition, options.where)]
    if set(_EXPORT_HEADER) <= set(names) and not (options.time or options.value or options.meter_column):
        exact = len(list(filter(None, names))) == len(_EXPORT_HEADER)  # or it may come from elsewhere, and be a counter
        return Layout(
            header, first_data_row, [column("time")], [column("kwh")], column("meter"), where, is_export=exact
        )

    rows = head[first_data_row:]
    time = [column(name) for name in options.time] or _default_time_columns(rows)
    meter_column = column(options.meter_column) if options.meter_column else None
    if len(options.value) == 1 and ".." in options.value[0] and _folded(options.value[0]) not in names:
        first, last = (column(name.strip()) for name in options.value[0].split("..", 1))
        if first > last or 1440 % (last - first + 1):
            raise BadLayout(f"--value {options.value[0]} is {last - first + 1} columns, which don't split a day evenly")
        return Layout(header, first_data_row, time, list(range(first, last + 1)), meter_column, where, row_a_day=True)
    used = {*time, meter_column, *(index for index, _ in where)}
    unused = [
        index
        for index in range(width)
        if index not in used and (header[index] or any("".join(row[index : index + 1]) for row in rows))
    ]
    values = [column(name) for name in options.value] or unused
    return Layout(header, first_data_row, time, values, meter_column, where)


def _condition(text: str) -> tuple[str, str]:
    name, equals, pattern = text.partition("=")
    if not equals:
        raise BadLayout(f"--where {text} must be COLUMN=PATTERN")
    return name.strip(), pattern


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text, re.IGNORECASE)
    except re.error as error:
        raise BadLayout(f"--where: {text!r} is not a regular expression: {error}") from None


def _default_time_columns(rows: list[list[str]]) -> list[int]:
    """The first column with a date, and the next if that is a time of day. A bare number counts only in the first."""
    dated = (
        index for index, cell in enumerate(rows[0]) if looks_like_date(cell) and not (index and NUMBER.fullmatch(cell))
    )
    first = next(dated, 0)
    return [first, first + 1] if _TIME_OF_DAY.fullmatch("".join(rows[0][first + 1 : first + 2])) else [first]


def _find_header(head: list[list[str]], options: TableOptions) -> tuple[int | None, int]:
    """The header's row, if there is one, and the first row of data."""
    named = {_folded(name) for name in (*options.time, options.meter_column or "") if name and not name.isdecimal()}
    for index, row in enumerate(head[:-1]):
        cells = set(map(_folded, row))
        if named <= cells if named else set(_EXPORT_HEADER) <= cells:
            return index, next((later for later in range(index + 1, len(head)) if any(head[later])), index + 1)

    # Title rows may hold dates too, so the data is the longest stretch of rows with a date in one column.
    filled = [index for index, row in enumerate(head) if any(row)]
    best: list[int] = []
    for column in range(min(max(map(len, head), default=0), 12)):
        stretch: list[int] = []
        for index in filled:
            if _is_data(head[index], column):
                stretch.append(index)
                best = stretch if len(stretch) > len(best) else best
            elif len(stretch) < 3:
                stretch = []
        if 2 * len(best) > len(filled):
            break
    if not best:
        raise BadLayout("no rows with a date and a value were found; is this a table of readings?")
    above = [
        index for index in filled if index < best[0] and sum(map(bool, head[index])) >= min(2, len(head[best[0]]) - 1)
    ]
    # A row of units, or a first row whose stamp is spoilt, may lie between the header and the data.
    while len(above) > 1 and not any(map(_could_name_a_meter, head[above[-1]][1:])):
        if sum(map(bool, head[above[-2]])) < sum(map(bool, head[above[-1]])):
            break
        above.pop()
    return above[-1] if above else None, best[0]


def _could_name_a_meter(cell: str) -> bool:
    text = cell.strip("[]() ")
    return any(map(str.isalpha, text)) and not (find_unit(text) or NUMBER.fullmatch(text) or text[0] == "°")


def _is_data(row: list[str], column: int) -> bool:
    return len(row) > max(column, 1) and looks_like_date(row[column])
