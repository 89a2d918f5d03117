"""Which of a site's meters are billed on which of the config's tariffs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from metercast.agent.config.schema import Config
from metercast.agent.errors import UserError
from metercast.forecasters.billing.tariff import Tariff
from metercast.forecasters.series.arrays import Ints


class BilledRows(NamedTuple):
    name: str
    tariff: Tariff
    rows: Ints


def tariff_names(config: Config, site: str, ids: Sequence[str], kinds: Sequence[str]) -> list[str | None]:
    """A meter has its own tariff, or else the site's for its kind."""
    of_kind: dict[str, str] = {config.tariffs[name].kind: name for name in config.all_sites[site].tariff}
    return [config.settings_of(meter).tariff or of_kind.get(kind) for meter, kind in zip(ids, kinds, strict=True)]


def site_tariffs(config: Config, site: str, ids: Sequence[str], kinds: Sequence[str]) -> list[BilledRows]:
    """A meter without a tariff is in no group."""
    rows_of: dict[str, list[int]] = {}
    for row, name in enumerate(tariff_names(config, site, ids, kinds)):
        if name:
            rows_of.setdefault(name, []).append(row)
    return [BilledRows(name, _tariff(config, site, name), np.array(rows, np.int64)) for name, rows in rows_of.items()]


def tariff_of_rows(config: Config, site: str, ids: Sequence[str], kinds: Sequence[str]) -> dict[int, Tariff]:
    return {row: tariff for _, tariff, rows in site_tariffs(config, site, ids, kinds) for row in rows.tolist()}


def _tariff(config: Config, site: str, name: str) -> Tariff:
    place = config.all_sites[site]
    try:
        return config.tariffs[name].tables(place.country, place.region)
    except ValueError as error:
        raise UserError(f"[tariffs.{name}] at the site {site!r}: {error}.") from None
