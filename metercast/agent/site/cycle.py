"""One site's hourly cycle: close the hour, learn, forecast, warn and save. A failing store never stops the forecast."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

from metercast.agent.config.schema import Config
from metercast.agent.faults import Faults
from metercast.agent.readings.settle import settle
from metercast.agent.records.terms import terms_of_site
from metercast.agent.savings.standing import StandingSavings
from metercast.agent.site.kept_forecasts import with_kept
from metercast.agent.site.site_forecasts import SiteForecasts, gather_forecasts
from metercast.agent.site.snapshot import Snapshot
from metercast.agent.site.stored_site import StoredSite
from metercast.agent.site.warnings import Warnings
from metercast.agent.store.database import STORE_ERRORS, Store, describe_failure
from metercast.agent.store.events import Event
from metercast.forecasters.engine.engine import Engine
from metercast.forecasters.models.base import NETWORK
from metercast.forecasters.monitoring.drift import Drift
from metercast.forecasters.series.moves import Moves
from metercast.forecasters.series.spec import MEAN


class SiteCycle:
    def __init__(self, config: Config, site: str, faults: Faults) -> None:
        self.stored = StoredSite(config, site, faults)
        self.newly_drifting_share = 0.0
        self.has_days_to_fit = False
        self._config, self._faults = config, faults
        self._warnings = Warnings(config, site)
        self._savings = StandingSavings(config, site, faults)
        self._latest: Snapshot | None = None

    def carry_on_from(self, earlier: SiteCycle) -> None:
        """After a reload, keep all that it has left true."""
        if terms_of_site(self._config, self.stored.site) == terms_of_site(earlier._config, earlier.stored.site):
            self.stored.carry_on_from(earlier.stored)
            self._warnings.carry_on_from(earlier._warnings)
            self._latest, self._savings.latest = earlier._latest, earlier._savings.latest
            self.has_days_to_fit = earlier.has_days_to_fit

    def warm_up(self, store: Store, now_s: float) -> None:
        """At the start: read the window and replay its last 15 days, which no later cycle has to do."""
        if self.stored.engine:
            return
        with suppress(*STORE_ERRORS):  # the cycle that follows reports them
            settle(store, self._config, now_s)
            self.stored.sync(store, self.stored.time.hour_of(now_s)).catch_up()

    def run(self, store: Store, now_s: float, *, only_changed: bool = False) -> tuple[Snapshot, list[Event]] | None:
        """The forecasts, and the events raised or cleared. None only if the store has never been readable.

        With `only_changed`, a meter that has not changed keeps its forecast, if that is from this hour.
        """
        origin, earlier = self.stored.time.hour_of(now_s), self._latest
        if not (only_changed and earlier and earlier.origin == origin and self.stored.engine):
            earlier = None
            with self._carrying_on(store):
                settle(store, self._config, now_s)
        with self._carrying_on(store):
            self.stored.sync(store, origin, only_changed=bool(earlier))
        engine = self.stored.engine
        if not engine or origin < engine.window.origin:
            return None
        engine.window.advance(origin)
        if earlier and not self.stored.outdated and earlier.ids == engine.site_meters.ids:
            return earlier, []
        with self._carrying_on(store):
            self._warnings.read(store, readings_are_new=not earlier)
        found, drifts = self._forecast(store, engine, now_s, earlier)
        drifting = engine.drift.drifting
        self.newly_drifting_share = float(np.mean(drifting)) if drifts else 0.0
        self.has_days_to_fit = any("short_history" not in reasons for reasons in found.degraded.values())
        changed, still_open = self._warnings.review(found, engine.window, drifts, drifting)
        with self._carrying_on(store):
            self._warnings.save(store, now_s, found.kept_meters)
            if found.degraded:
                self.stored.save(store, found)
        with self._carrying_on(store):
            self._savings.update(store, now_s, found.kept_meters)
        version, savings = self.stored.networks.versions[NETWORK], list(self._savings.latest.values())
        self._latest = Snapshot.of(found, network_version=version, events=still_open, savings=savings)
        self.stored.outdated = set()
        return self._latest, changed

    def _forecast(
        self, store: Store, engine: Engine, now_s: float, earlier: Snapshot | None
    ) -> tuple[SiteForecasts, list[Drift]]:
        ids = engine.site_meters.ids
        kept = Moves.between(earlier.ids if earlier else [], ids, without=self.stored.outdated)
        if earlier and len(kept.new):
            kept_kwh = kept.rearranged(earlier.quantiles[..., MEAN].copy(), len(ids), np.nan)
            forecasts, drifts = engine.revise(np.setdiff1d(np.arange(len(ids)), kept.new), kept_kwh)
        else:
            forecasts, drifts = engine.tick()
        found = None
        with self._carrying_on(store):
            found = gather_forecasts(engine, forecasts, self._config, now_s, store, self.stored.catalogue)
        found = found or gather_forecasts(engine, forecasts, self._config, now_s, None)
        return with_kept(found, earlier, kept) if earlier and len(kept.new) else found, drifts

    @contextmanager
    def _carrying_on(self, store: Store) -> Iterator[None]:
        try:
            yield
        except STORE_ERRORS as error:
            self._faults.report("store", describe_failure(store.folder, error))
