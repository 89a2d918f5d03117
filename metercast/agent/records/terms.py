"""All that the config and the store say of each meter, so that a change in any of it can be told."""

from collections import defaultdict

from metercast.agent.config.schema import Config
from metercast.agent.records.catalogue import Catalogue
from metercast.agent.records.tariffs import tariff_names
from metercast.forecasters.series.site_meters import SiteMeters


def terms_of_site(config: Config, site: str) -> object:
    """What all its meters' forecasts depend on."""
    return config.all_sites[site], config.weather_of(site), config.models, config.training.device


def terms_of_meters(config: Config, catalogue: Catalogue, site_meters: SiteMeters) -> dict[str, object]:
    """By id. A meter whose terms are equal to what they were needs no new forecast before the next hour."""
    calendars = [repr(calendar) for calendar in site_meters.calendars]  # text is quick to compare
    tariffs = {name: repr(tariff) for name, tariff in config.tariffs.items()}
    billed_on = tariff_names(config, site_meters.site, site_meters.ids, site_meters.kinds)
    excluded = defaultdict(list)
    for rows, start, stop in site_meters.exclusions:
        for row in rows.tolist():
            excluded[row].append((start, stop))

    terms: dict[str, object] = {}
    for row, (meter, calendar) in enumerate(zip(site_meters.ids, site_meters.calendar_rows.tolist(), strict=True)):
        found, settings = catalogue.find(meter), config.settings_of(meter)
        tariff = tariffs.get(billed_on[row] or "")
        parts = [terms[part] for part in catalogue.derived[meter].parts] if meter in catalogue.derived else []
        published = config.horizon_and_step_of(meter)
        terms[meter] = found, settings, published, calendars[calendar], tariff, excluded.get(row), parts
    return terms
