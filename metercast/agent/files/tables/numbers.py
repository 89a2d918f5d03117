"""Numbers as files spell them: decimal and thousands marks, signs, and units after the digits."""

from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from metercast.agent.files.tables.cells import as_text
from metercast.agent.limits import LARGEST_VALUE
from metercast.agent.readings.decode import NO_VALUE_WORDS, NUMBER
from metercast.forecasters.series.arrays import Doubles, Mask

Decimal = Literal[".", ","]

_GROUPED = {".": r"^[-+]?[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d*)?$", ",": r"^[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?$"}
_UNGROUPED = {".": r"^[-+]?\d*\.\d*$", ",": r"^[-+]?\d*,\d*$"}
_WITH_UNIT = r"^(?P<number>.*?\d) ?(?P<unit>(?i:m|ft)3(?:/[a-z]+)?|[°A-Za-z][-A-Za-z/·]*(?:/m2)?)$"
_FIRST_LOOK_CELLS = 10_000
_NO_VALUE = pa.array(sorted(NO_VALUE_WORDS | {"#n/a", "#nv", "no data", "missing", "\u2013", "\u2014"}))


class Numbers(NamedTuple):
    values: Doubles  # NaN where there is none
    unreadable: Mask  # cells that hold something else than a number or a word for "none"
    units: pa.Array | None = None  # what follows each number, or null; None if nothing follows any


def is_numeric(column: pa.Array) -> bool:
    return any(check(column.type) for check in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal))


def texts_of(columns: list[pa.Array]) -> pa.Array:
    """The cells of those that are not numeric, as one column, since even a short column takes time to search."""
    texts = [
        column if pa.types.is_string(column.type) else as_text(column) for column in columns if not is_numeric(column)
    ]
    return pa.concat_arrays(texts) if texts else pa.array([], pa.string())


def are_whole(cells: pa.Array) -> bool:
    parts = (cells[:_FIRST_LOOK_CELLS], cells[_FIRST_LOOK_CELLS:])
    return not any(pc.match_substring_regex(as_text(part), r"[^-\d]").true_count for part in parts)


def _tidy(cells: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Leave digits, a leading sign, points and commas. Also returns the units that followed them."""
    text = pc.replace_substring_regex(pc.utf8_normalize(as_text(cells), "NFKC"), r"^=\"(.*)\"$|^'", r"\1")
    with_unit = pc.extract_regex(text, _WITH_UNIT)
    text = pc.coalesce(pc.struct_field(with_unit, "number"), text)
    text = pc.replace_substring_regex(text, r"^\((.*\d)\)$|^(.*\d)-$|^[\x{2212}\x{2013}] ?(.*\d)$", r"-\1\2\3")
    for _ in range(2):  # neighbouring groups overlap
        text = pc.replace_substring_regex(text, r"(\d)[ '\x{2019}](\d{3})\b", r"\1\2")
    return text, pc.struct_field(with_unit, "unit")


class DecimalSurvey:
    """Finds the decimal mark from numbers that can be read only one way."""

    def __init__(self, separator: str | None) -> None:
        self._separator = separator
        self._votes = {".": 0, ",": 0}
        self._doubtful: dict[str, str] = {}  # a number whose only mark, this one, might group thousands
        self._has_short_integers = False

    def see(self, column: pa.Array) -> None:
        self._see(pc.unique(column[:_FIRST_LOOK_CELLS]))
        if not self.is_proven or all(self._votes.values()):
            self._see(pc.unique(column[_FIRST_LOOK_CELLS:]))

    def _see(self, cells: pa.Array) -> None:
        text, _ = _tidy(cells)
        reads = {
            mark: pc.or_(*(pc.match_substring_regex(text, forms[mark]) for forms in (_GROUPED, _UNGROUPED)))
            for mark in self._votes
        }
        for mark, other in (".,", ",."):
            self._votes[mark] += pc.and_not(reads[mark], reads[other]).true_count
            either_way = text.filter(pc.and_(pc.and_(reads[mark], reads[other]), pc.match_substring(text, mark)))
            if len(either_way):
                self._doubtful.setdefault(mark, either_way[0].as_py())
        self._has_short_integers |= pc.match_substring_regex(text, r"^-?[1-9]\d{0,2}$").true_count > 0

    @property
    def is_proven(self) -> bool:
        return any(self._votes.values())

    def doubt(self) -> str | None:
        """A number that could be read two ways, if nothing in the file settles it."""
        if self.is_proven:
            return None
        # Points that group thousands come with semicolons, or beside smaller numbers that have no point.
        points_may_group = self._separator == ";" or (self._separator != "," and self._has_short_integers)
        return self._doubtful.get(",") or (self._doubtful.get(".") if points_may_group else None)

    def decimal(self) -> Decimal:
        return "," if self._votes[","] > self._votes["."] else "."


def parse_numbers(column: pa.Array, decimal: Decimal) -> Numbers:
    plain = column if is_numeric(column) or decimal == "." else None
    if decimal == "," and pa.types.is_string(column.type):
        plain = None if pc.match_substring(column, ".").true_count else pc.replace_substring(column, ",", ".")
    if plain is not None:
        try:
            plain = plain if is_numeric(plain) else pc.if_else(pc.equal(plain, ""), None, plain)
            pc.cast(plain[:100], pa.float64(), safe=False)  # a cast that fails is slow
            values = pc.cast(plain, pa.float64(), safe=False).to_numpy(zero_copy_only=False)
            absurd = np.abs(values) > LARGEST_VALUE
            return Numbers(np.where(absurd, np.nan, values) if absurd.any() else values, absurd)
        except pa.ArrowInvalid, pa.ArrowNotImplementedError:
            pass
    encoded = pc.dictionary_encode(as_text(column))
    text, units = _tidy(encoded.dictionary)
    thousands = "," if decimal == "." else "."
    ungrouped = pc.if_else(
        pc.match_substring_regex(text, _GROUPED[decimal]), pc.replace_substring(text, thousands, ""), text
    )
    wrong_mark = pc.and_not(pc.match_substring(ungrouped, thousands), pc.match_substring_regex(text, r"\d[eE][-+]?\d"))
    number = pc.replace_substring(ungrouped, ",", ".")
    readable = pc.and_not(pc.match_substring_regex(number, f"^{NUMBER.pattern}$"), wrong_mark)
    values = pc.cast(pc.if_else(readable, number, None), pa.float64()).to_numpy(zero_copy_only=False)
    values = np.where(np.abs(values) > LARGEST_VALUE, np.nan, values)
    is_none = pc.is_in(pc.utf8_lower(encoded.dictionary), _NO_VALUE).to_numpy(zero_copy_only=False)
    rows, has_units = encoded.indices.to_numpy(), units.null_count < len(units)
    return Numbers(values[rows], (np.isnan(values) & ~is_none)[rows], units.take(rows) if has_units else None)
