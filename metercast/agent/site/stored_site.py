"""Keep a site's engine in step with the store: its meters, hours, weather, fitted models and what it has learnt."""

import numpy as np

from metercast.agent.config.schema import Config
from metercast.agent.faults import Faults
from metercast.agent.records.catalogue import Catalogue
from metercast.agent.records.site_reader import METERS_PER_READ, SiteReader
from metercast.agent.records.terms import terms_of_meters
from metercast.agent.site.hourly_forecasts import HourlyForecasts
from metercast.agent.site.issued import save_issued
from metercast.agent.site.recent_fit import RecentFit
from metercast.agent.store import events, learning, meters, tallies, weather
from metercast.agent.store.database import Store
from metercast.agent.store.learning import MeterArrays
from metercast.agent.store.meters import StoredMeter
from metercast.agent.training.serving_networks import ServingNetworks
from metercast.forecasters.engine.engine import Engine
from metercast.forecasters.engine.window import Window
from metercast.forecasters.ensemble.pending_forecasts import LATE_HOURS
from metercast.forecasters.series.arrays import Ints, in_groups
from metercast.forecasters.series.history import AHEAD_HOURS
from metercast.forecasters.series.moves import Moves
from metercast.forecasters.series.site_time import WEEK
from metercast.forecasters.series.spec import ForecastSpec


class StoredSite:
    def __init__(self, config: Config, site: str, faults: Faults) -> None:
        self.site, self.time = site, config.all_sites[site].time
        self.engine: Engine | None = None
        self.catalogue: Catalogue | None = None  # as of the last sync
        self.changes_seen = 0
        self.networks = ServingNetworks(config, site, faults)
        self.recent_fit = RecentFit(site, faults)
        self.outdated: set[str] = set()  # the meters that have changed. Whoever forecasts them empties it.
        self._config, self._faults = config, faults
        self._reader = SiteReader(config, site)
        self._built_from: object = None
        self._terms: dict[str, object] = {}

    def carry_on_from(self, earlier: StoredSite) -> None:
        """After a reload that left the site's own terms as they were."""
        self.engine, self.changes_seen, self.networks = earlier.engine, earlier.changes_seen, earlier.networks
        self.outdated, self._terms, self.recent_fit = earlier.outdated, earlier._terms, earlier.recent_fit

    def sync(self, store: Store, origin: int, *, only_changed: bool = False) -> Engine:
        """Bring the engine up to `origin`. With `only_changed`, new readings wait, unless their meter has changed."""
        networks = self.networks.current(store)
        with store.transaction(write=False):
            catalogue = self.catalogue = Catalogue(store, self._config)
            measured = self._reader.measured(catalogue)
            changes_seen, changes = meters.changes_after(store, self.changes_seen)
            built_from, unread = (measured, events.read_exclusions(store)), set[str]()
            engine = self.engine if self.engine and self.engine.window.origin <= origin else None
            awaited_from = (engine.window.origin if engine else origin) - LATE_HOURS
            if engine:
                engine.window.advance(origin)
            if not engine or built_from != self._built_from:
                self.engine = None  # until its meters have been read
                engine, unread = self._arranged(store, catalogue, engine, origin)
            starts = [origin if only_changed else min(awaited_from, changes.get(one.key, origin)) for one in measured]
            self._load(store, engine.window, measured, starts, unread)
            engine.daily.baseline, newly_fitted = self.recent_fit.follow(store, catalogue, engine.site_meters.ids)
        engine.ensemble.models |= networks
        self.engine, self._built_from, self.outdated = engine, built_from, self.outdated | unread | newly_fitted
        self.changes_seen = self.changes_seen if only_changed else changes_seen
        return engine

    def save(self, store: Store, forecasts: HourlyForecasts) -> None:
        assert self.engine
        window, ids = self.engine.window, self.engine.site_meters.ids
        with store.transaction():
            if not forecasts.kept_since_s:  # or else next to nothing has been learnt since the last time
                learning.write_learnt(store, self.site, MeterArrays(window.origin, ids, self.engine.state))
            save_issued(store, self._config, forecasts, self.engine.ensemble)
            outlook = window.history.weather[:, window.column : window.column + AHEAD_HOURS]
            weather.write_outlook(store, self.site, window.origin, outlook)

    def _arranged(
        self, store: Store, catalogue: Catalogue, engine: Engine | None, origin: int
    ) -> tuple[Engine, set[str]]:
        """An engine with the site's present meters, and those of them whose past is yet to be read."""
        for fault in catalogue.faults:
            self._faults.report("config", fault)
        site_meters = self._reader.site_meters(store, catalogue)
        terms, ids = terms_of_meters(self._config, catalogue, site_meters), site_meters.ids
        changed = {meter for meter in ids if terms[meter] != self._terms.get(meter)}
        self._terms = terms
        if not engine:
            engine = Engine(site_meters, ForecastSpec(WEEK), self.networks.current(store), origin)
            self._restore(store, engine)
            return engine, set(ids)
        unchanged = Moves.between(engine.site_meters.ids, ids, without=changed)
        engine.rearrange(site_meters, unchanged)
        return engine, set(ids).difference(ids[row] for row in unchanged.new.tolist())

    def _load(
        self, store: Store, window: Window, measured: list[StoredMeter], hours: list[int], unread: set[str]
    ) -> None:
        """Each measured meter from its own hour on, or from the window's start if it is unread."""
        origin, first_hour, ids = window.origin, window.history.first_hour, window.site_meters.ids
        starts = np.array(hours + [origin] * (len(ids) - len(hours)), np.int64)
        starts[np.array([meter in unread for meter in ids], bool)] = first_hour
        weeks_back = (origin + WEEK - 1 - starts) // WEEK
        for weeks in np.unique(weeks_back):  # meters that go about as far back are read together
            starts[weeks_back == weeks] = max(int(starts[weeks_back == weeks].min()), first_hour)
        starts = window.with_excluded_parts(starts)[: len(measured)]
        keys = np.array([meter.key for meter in measured], np.int64)
        for start in np.unique(starts[starts < origin]).tolist():
            for rows in in_groups(np.flatnonzero(starts == start), METERS_PER_READ):
                block = meters.read_block(store, keys[rows].tolist(), start, origin)
                window.write(rows, start, block.kwh, block.estimated)
        rows = np.flatnonzero(starts < origin)
        for place, tally in tallies.read_tallies(store, keys[rows].tolist()):
            if tally.estimates.first >= origin - LATE_HOURS:
                window.estimate(int(rows[place]), *tally.estimates)
        window.write_weather(
            first_hour, weather.read_weather(store, self.site, first_hour, origin + AHEAD_HOURS, origin)
        )

    def _restore(self, store: Store, engine: Engine) -> None:
        row_of = {meter: row for row, meter in enumerate(engine.site_meters.ids)}
        origin = engine.window.origin

        def matched(saved: MeterArrays) -> tuple[Ints, dict[str, np.ndarray]]:
            rows = np.array([row_of.get(meter, -1) for meter in saved.meters], np.int64)
            return rows[rows >= 0], {name: array[rows >= 0] for name, array in saved.arrays.items()}

        try:
            for learnt in learning.read_learnt(store, self.site):
                rows, arrays = matched(learnt)
                for name in engine.state.keys() & arrays.keys():
                    engine.state[name][rows] = arrays[name]
                np.minimum(engine.cursor.next_to_score, origin, out=engine.cursor.next_to_score)
            for forecast in learning.read_forecasts(store, self.site, origin - engine.ensemble.kept_hours, origin):
                engine.ensemble.remember(forecast.origin, *matched(forecast))
        except learning.UNREADABLE as error:
            self._faults.report("store", f"What the blend had learnt can't be read, so it starts afresh: {error}")
