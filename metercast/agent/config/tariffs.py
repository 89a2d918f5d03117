"""What energy and water cost: the tables [tariffs.NAME]. docs/tariffs.md explains them."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
from pydantic import Field, PlainValidator, model_validator

from metercast.agent.config.fields import UpperCase
from metercast.agent.config.section import Kind, Section
from metercast.forecasters.series.arrays import Doubles, Mask

if TYPE_CHECKING:
    from metercast.forecasters.billing import tariff as billing

_MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_DAY_TYPES = (*_WEEKDAYS, "public holidays")
_HOLIDAY = len(_WEEKDAYS)
_DAY_GROUPS = {"weekday": range(5), "weekend": range(5, 7), "holiday": [_HOLIDAY]}
_QUARTERS = 96
_RANGE_SIGN = re.compile(r"\s*(?:-|\N{EN DASH}|\.\.|\bto\b)\s*")
_CLOCK = re.compile(r"(\d{1,2})(?:[:.](\d\d))?")


def _items(value: Any) -> list[str]:
    """A list, or text with commas."""
    entries = value if isinstance(value, list) else [value]
    if not entries:
        raise ValueError("is empty; leave the key out to mean all")
    return [item.strip().lower() for entry in entries for item in str(entry).split(",")]


def _around(first: int, count: int, size: int) -> set[int]:
    """A range may run over the end of the year, the week or the day."""
    return {(first + step) % size for step in range(count)}


def _named_range(item: str, names: Sequence[str], hint: str) -> set[int]:
    def number(word: str) -> int:
        for index, name in enumerate(names):
            if (len(word) >= 3 and name.lower().startswith(word)) or (names is _MONTHS and word == str(index + 1)):
                return index
        raise ValueError(f"{item!r} is not {hint}")

    ends = [number(word.lstrip("0")) for word in _RANGE_SIGN.split(item, maxsplit=1)]
    return _around(ends[0], (ends[-1] - ends[0]) % len(names) + 1, len(names))


def _months(value: Any) -> frozenset[int]:
    hint = 'a month or a range of them, like "jun" or "nov-feb"'
    return frozenset().union(*(_named_range(item, _MONTHS, hint) for item in _items(value)))


def _days(value: Any) -> frozenset[int]:
    hint = 'a day type: write "weekdays", "weekends", "holidays", a day like "sat" or a range like "sun-thu"'
    return frozenset().union(
        *(_DAY_GROUPS.get(item.removesuffix("s")) or _named_range(item, _WEEKDAYS, hint) for item in _items(value))
    )


def _quarters(value: Any) -> frozenset[int]:
    quarters: set[int] = set()
    for item in _items(value):
        clocks = [_CLOCK.fullmatch(end) for end in _RANGE_SIGN.split(item)]
        minutes = [60 * int(clock[1]) + int(clock[2] or 0) for clock in clocks if clock and int(clock[2] or 0) < 60]
        if len(minutes) != 2 or len(clocks) != 2 or max(minutes) > 24 * 60:
            raise ValueError(f'{item!r} is not a span on the 24-hour clock, like "16:00-19:00" or "23:30-05:30"')
        if any(minute % 15 for minute in minutes):
            raise ValueError(f'{item!r} must start and end on a quarter hour; "07:00-23:00" ends as 23:00 begins')
        first, stop = (minute // 15 for minute in minutes)
        quarters |= _around(first, (stop - first) % _QUARTERS or _QUARTERS, _QUARTERS)
    return frozenset(quarters)


Price = Annotated[float, Field(allow_inf_nan=False, ge=-1e9, le=1e9)]
Charge = Annotated[float, Field(allow_inf_nan=False, ge=0, le=1e12)]


class Window(Section):
    """Some times of some days of some months. A key that is left out means all of them."""

    months: Annotated[frozenset[int], PlainValidator(_months)] | None = None
    days: Annotated[frozenset[int], PlainValidator(_days)] | None = None
    hours: Annotated[frozenset[int], PlainValidator(_quarters)] | None = None

    def table(self) -> Mask:
        """[months, day types, quarter hours]"""
        sizes = (len(_MONTHS), len(_DAY_TYPES), _QUARTERS)
        chosen = zip((self.months, self.days, self.hours), sizes, strict=True)
        table = np.zeros(sizes, bool)
        table[np.ix_(*(sorted(part or range(size)) for part, size in chosen))] = True
        return table


class TimedPrice(Window):
    price: Price


class Tariff(Section):
    currency: Annotated[str, UpperCase, Field(min_length=1, max_length=12)]
    kind: Kind = "electricity"
    billing_day: Annotated[int, Field(ge=1, le=31)] = 1
    standing_charge_per_day: Charge = 0.0
    standing_charge_per_month: Charge = 0.0
    price: Price | None = None
    prices: list[TimedPrice] = []
    export_price: Price = 0.0
    demand_price: Charge = 0.0
    demand_window: Window | None = None

    @property
    def names_holidays(self) -> bool:
        """If it does, a public holiday is a day type of its own, and no longer its weekday."""
        return any(_HOLIDAY in (window.days or ()) for window in [*self.prices, self.demand_window] if window)

    def price_table(self) -> Doubles:
        table = np.full_like(Window().table(), np.nan if self.price is None else self.price, float)
        for entry in self.prices:
            table[entry.table()] = entry.price
        return table

    def tables(self, country: str | None, region: str | None) -> billing.Tariff:
        """As the arithmetic takes it. Only public holidays count, as a building's own closures change no price."""
        from metercast.forecasters.billing import tariff as billing  # loading the holidays would slow every command
        from metercast.forecasters.series.day_types import Calendar

        if self.names_holidays and not country:
            raise ValueError('it prices public holidays, but the site has no country; add one, such as "GB"')
        return billing.Tariff(
            **self.model_dump(exclude={"kind", "price", "prices", "demand_window"}),
            prices=self.price_table(),
            demand_window=(self.demand_window or Window()).table(),
            holidays=Calendar(country, region) if self.names_holidays else None,
        )

    @model_validator(mode="after")
    def _has_one_price_at_all_times(self) -> Self:
        if self.price is None and not self.prices:
            raise ValueError("needs a price, such as price = 0.25, or a list of prices by time")
        if self.demand_window and not self.demand_price:
            raise ValueError("has a demand_window but no demand_price; add it, or remove the window")
        day_types = len(_WEEKDAYS) + self.names_holidays
        owner = np.zeros((len(_MONTHS), day_types, _QUARTERS), int)
        for number, entry in enumerate(self.prices, 1):
            table = entry.table()[:, :day_types]
            if other := owner[table].max():
                when = _in_words(table & (owner == other))
                raise ValueError(f"prices number {other} and {number} both cover {when}; narrow one of them")
            owner[table] = number
        if self.price is None and not owner.all():
            raise ValueError(
                f"no price covers {_in_words(owner == 0)}; add one to prices, or set price for all other times"
            )
        return self


def _in_words(table: Mask) -> str:
    """Names the first day's hours in [months, day types, quarter hours], and the days and months that are like it."""
    month, day, _ = np.argwhere(table)[0]
    alike = (table == table[month, day]).all(axis=2)
    days = alike[month]
    months = alike[:, days].all(axis=1)
    words = " and ".join(f"{_clock(first)}-{_clock(stop)}" for first, stop in _runs(table[month, day]))
    if days.all():
        words += " every day"
    else:
        holidays = [_DAY_TYPES[_HOLIDAY]] * bool(days[_HOLIDAY:].any())
        words += " on " + " and ".join(_named_runs(days[:_HOLIDAY], _WEEKDAYS) + holidays)
    if not months.all():
        words += " in " + " and ".join(_named_runs(months, _MONTHS))
    has_more = table.sum() > months.sum() * days.sum() * table[month, day].sum()
    return words + ", among other times" * bool(has_more)


def _runs(chosen: Mask) -> list[list[int]]:
    return np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2).tolist()


def _named_runs(chosen: Mask, names: Sequence[str]) -> list[str]:
    return [names[first] + f" to {names[stop - 1]}" * (stop - first > 1) for first, stop in _runs(chosen)]


def _clock(quarter: int) -> str:
    return f"{quarter // 4:02}:{quarter % 4 * 15:02}"


def check_site_tariffs(site: str, chosen: list[str], tariffs: dict[str, Tariff]) -> None:
    """A site has at most one tariff for each kind of meter."""
    by_kind: dict[str, str] = {}
    for name in chosen:
        if (first := by_kind.setdefault(tariffs[name].kind, name)) != name:
            raise ValueError(
                f"the site {site!r} has two tariffs for {tariffs[name].kind}, {first!r} and {name!r}; "
                "set kind in one of them, or give it to its meters with tariff in [meter.ID]"
            )
