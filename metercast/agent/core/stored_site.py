"""Keep a site's engine in step with the store: its meters, hours, weather, network and what it has learnt."""

import numpy as np

from metercast.agent.calendars.periods import load_calendars
from metercast.agent.config.schema import Config
from metercast.agent.core.catalogue import Catalogue, read_block
from metercast.agent.core.engine import Engine
from metercast.agent.core.faults import Faults
from metercast.agent.core.networks import ServingNetwork
from metercast.agent.core.roster import Roster, SiteRecord, make_roster
from metercast.agent.store import events, learning, meters, readings, weather
from metercast.agent.store.database import Store
from metercast.agent.store.learning import MeterArrays
from metercast.forecasters.ensemble import NETWORK, Forecasts
from metercast.forecasters.history import LEADS, Ints
from metercast.forecasters.ledger import KEPT_HOURS, LATE_HOURS, is_learning_origin

_METERS_PER_READ = 500


class StoredSite:
    def __init__(self, config: Config, site: str, faults: Faults) -> None:
        self.site, self.time = site, config.all_sites[site].time
        self.engine: Engine | None = None
        self.demand_ratios = np.empty(0, np.float32)  # NaN where readings are too coarse
        self.changes_seen = 0
        self.network = ServingNetwork(site, config.training.device, faults)
        self._config, self._faults = config, faults
        self._calendars = load_calendars(config, site)
        self._built_from: object = None

    def roster(self, store: Store, catalogue: Catalogue, measured: list[meters.StoredMeter] | None = None) -> Roster:
        """Of the whole site, or of some of its measured meters."""
        derived = [meter for meter in catalogue.derived.values() if meter.site == self.site and measured is None]
        kinds = {meter.id: meter.kind for meter in measured or self.measured(catalogue)}
        return make_roster(
            self._config, self.site, self.time, kinds, self._calendars, derived, events.read_exclusions(store)
        )

    def measured(self, catalogue: Catalogue) -> list[meters.StoredMeter]:
        return [meter for meter in catalogue.measured if meter.site == self.site]

    def record(self, store: Store, now_s: float, most_meters: int | None = None) -> SiteRecord | None:
        """The site's whole past, if it has one. Beyond `most_meters`, a sample that changes from week to week."""
        with store.transaction(write=False):
            catalogue = Catalogue(store, self._config)
            measured, sample = self.measured(catalogue), None
            if most_meters and len(measured) > most_meters:
                picks = np.random.default_rng(int(now_s // (7 * 86400))).choice(
                    len(measured), most_meters, replace=False
                )
                measured = sample = [measured[pick] for pick in sorted(picks)]
            keys = [meter.key for meter in measured]
            start, stop = meters.span_of_hours(store, keys)
            stop = min(stop, self.time.hour_of(now_s))
            kwh = read_block(store, keys, start, max(stop, start))
            known = np.flatnonzero(np.isfinite(kwh).any(axis=0))
            if not len(known):
                return None
            kwh = np.pad(kwh[:, known[0] : known[-1] + 1], ((0, 0), (0, LEADS)), constant_values=np.nan)
            start += int(known[0])
            stop = start + kwh.shape[1]
            return SiteRecord(
                self.roster(store, catalogue, sample),
                start,
                kwh,
                weather.read_weather(store, self.site, start, stop, stop),
            )

    def sync(self, store: Store, origin: int) -> Engine:
        """Bring the engine's window up to `origin`. If the site's meters or their past were changed, build it anew."""
        network = self.network.current(store)
        with store.transaction(write=False):
            catalogue = Catalogue(store, self._config)
            measured = self.measured(catalogue)
            built_from = (meters.edition(store), measured, events.read_exclusions(store))
            changes_seen, changes = meters.changes_after(store, self.changes_seen)
            if not self.engine or built_from != self._built_from or origin < self.engine.window.origin:
                self.engine = self._built_from = None  # frees the old buffers first
                for fault in catalogue.faults:
                    self._faults.report("config", fault)
                engine = Engine(self.roster(store, catalogue), network, origin)
                self._restore(store, engine)
                start = 0
            else:
                engine = self.engine
                start = min([engine.window.origin - LATE_HOURS, *changes.values()])
                engine.window.advance(origin)
            self._load(store, engine, [meter.key for meter in measured], max(start, engine.window.history.first_hour))
        if network:
            engine.ensemble.models[NETWORK] = network
        self.engine, self._built_from, self.changes_seen = engine, built_from, changes_seen
        return engine

    def save(self, store: Store, forecasts: Forecasts) -> None:
        assert self.engine
        window, ids = self.engine.window, self.engine.roster.ids
        arrays = {"blend": forecasts.blend} | (
            {"medians": forecasts.medians} if is_learning_origin(window.origin) else {}
        )
        forecast = MeterArrays(window.origin, [ids[row] for row in forecasts.rows], arrays)
        with store.transaction():
            learning.write_learnt(
                store, self.site, MeterArrays(window.origin, ids, self.engine.ensemble.state), forecast, KEPT_HOURS
            )
            weather.write_outlook(
                store, self.site, window.origin, window.history.weather[:, window.column : window.column + LEADS]
            )

    def _load(self, store: Store, engine: Engine, keys: list[int], start: int) -> None:
        window, origin = engine.window, engine.window.origin
        for first_row in range(0, len(keys), _METERS_PER_READ):
            window.write(
                first_row, start, read_block(store, keys[first_row : first_row + _METERS_PER_READ], start, origin)
            )
        row_of = {key: row for row, key in enumerate(keys)}
        self.demand_ratios = np.full(len(engine.roster.ids), np.nan, np.float32)
        for key, tally in readings.all_tallies(store):
            if key in row_of:
                self.demand_ratios[row_of[key]] = tally.demand_ratio or np.nan
                if tally.estimates.first >= origin - LATE_HOURS:
                    window.estimate(row_of[key], *tally.estimates)
        window.write_weather(start, weather.read_weather(store, self.site, start, origin + LEADS, origin))

    def _restore(self, store: Store, engine: Engine) -> None:
        row_of = {meter: row for row, meter in enumerate(engine.roster.ids)}
        origin, ensemble = engine.window.origin, engine.ensemble

        def matched(saved: MeterArrays) -> tuple[Ints, dict[str, np.ndarray]]:
            rows = np.array([row_of.get(meter, -1) for meter in saved.meters], np.int64)
            return rows[rows >= 0], {name: array[rows >= 0] for name, array in saved.arrays.items()}

        try:
            if learnt := learning.read_learnt(store, self.site):
                rows, arrays = matched(learnt)
                for name in ensemble.state.keys() & arrays.keys():
                    ensemble.state[name][rows] = arrays[name]
                np.minimum(ensemble.state["next_to_score"], origin, out=ensemble.state["next_to_score"])
            for forecast in learning.read_forecasts(store, self.site):
                if origin - KEPT_HOURS < forecast.origin <= origin:
                    rows, arrays = matched(forecast)
                    ensemble.ledger.record(forecast.origin, rows, arrays["blend"], arrays.get("medians"))
        except learning.UNREADABLE as error:
            self._faults.report("store", f"What the blend had learnt can't be read, so it starts afresh: {error}")
