"""Turn the inbox's raw readings into stored hours. It is safe to interrupt, and to repeat."""

from itertools import islice

import numpy as np

from metercast.agent.config.schema import Config
from metercast.agent.readings.revision import Revision, write_revisions
from metercast.agent.store import layers, meters, readings, tallies
from metercast.agent.store.database import Store
from metercast.agent.store.meters import StoredMeter
from metercast.agent.store.readings import Records
from metercast.forecasters.series.hours import Hours
from metercast.forecasters.series.site_time import SiteTime

_RECORDS_AT_A_TIME = 4_000_000
_METERS_PER_TRANSACTION = 200  # short, so that ingest never waits long


def settle(store: Store, config: Config, now_s: float) -> None:
    """Readings that arrive meanwhile are left for the next time."""
    newest = readings.newest_in_inbox(store)
    if not newest:
        return
    with store.lock("hours"):
        while (batch := readings.read_inbox(store, newest, _RECORDS_AT_A_TIME))[0]:
            _settle_records(store, config, batch[1], now_s)
            with store.transaction():
                readings.clear_inbox(store, batch[0])


def import_hours(store: Store, config: Config, meter: StoredMeter, hours: Hours, now_s: float) -> int:
    """Put hours in a meter's layer of imports. Returns how many of its known hours this changed."""
    before = meters.read_hours(store, meter.key, hours.first, hours.stop)
    layers.write_imported(store, meter.key, hours)
    layers.prune_quarters(store, meter.key, meters.span_of_hours(store, [meter.key])[1] - layers.MEASURED.hours_per_row)
    redo_estimates(store, config, meter, now_s)
    after = layers.read_block(store, [meter.key], before.first, before.stop).kwh[0]
    return int((np.abs(before.kwh - after) > 1e-6 * np.abs(after)).sum())


def redo_estimates(store: Store, config: Config, meter: StoredMeter, now_s: float) -> None:
    """A meter's estimated hours depend on its imports, so they follow every change in those."""
    if sources := readings.read_sources(store, meter.key):
        revision = Revision(store, meter.key, sources, time_of(meter, config), tallies.read_tally(store, meter.key))
        write_revisions(store, [revision.redo_estimates()], now_s)


def _settle_records(store: Store, config: Config, records: Records, now_s: float) -> None:
    sources = readings.read_sources(store)
    stored = {meter.key: meter for meter in meters.all_meters(store)}
    one_of_each_site = {(meter.site, meter.phase_s): meter for meter in stored.values()}
    times = {place: time_of(meter, config) for place, meter in one_of_each_site.items()}

    owner_of_source = np.full(max([int(records["source"].max()), *sources]) + 1, -1, np.int32)
    owner_of_source[list(sources)] = [source.meter for source in sources.values()]
    owners = owner_of_source[records["source"]]
    order = np.argsort(owners, kind="stable")
    starts = np.flatnonzero(np.diff(owners[order], prepend=-2))
    arrivals = zip(owners[order[starts]].tolist(), np.split(records.take(order), starts[1:]), strict=True)
    while chunk := list(islice(arrivals, _METERS_PER_TRANSACTION)):
        revisions, known = [], dict(tallies.read_tallies(store, [key for key, _ in chunk]))
        for place, (key, new) in enumerate(chunk):
            if meter := stored.get(key):  # unless it has been deleted
                site_time, tally = times[meter.site, meter.phase_s], known.get(place) or tallies.Tally()
                revisions.append(Revision(store, key, sources, site_time, tally).take(new, now_s))
        with store.transaction():
            write_revisions(store, revisions, now_s)
            for revision in revisions:
                revision.tidy(now_s - config.store.keep_readings)


def time_of(meter: StoredMeter, config: Config) -> SiteTime:
    """Its hours keep their boundaries, whatever has become of its site in the config."""
    site_time = SiteTime(config.all_sites.get(meter.site, config.site).timezone)
    site_time.phase_s = meter.phase_s
    return site_time
