"""The baseline that is fitted anew each week, by which the last day, week and month are called high or low."""

import numpy as np
import safetensors.numpy

from metercast.agent.records.catalogue import Catalogue
from metercast.agent.savings.sources import StoreSource, in_groups
from metercast.agent.store.fits import Fit
from metercast.forecasters.models.baseline.model import Baseline
from metercast.forecasters.models.baseline.verdicts import RECENT_FIT_DAYS, fit_recent
from metercast.forecasters.models.baseline.weather import WARM_UP_HOURS
from metercast.forecasters.savings.fitted import learnable_history
from metercast.forecasters.savings.spans import Span
from metercast.forecasters.series.site_time import DAY


def fit_recent_baseline(source: StoreSource, rows: list[int], origin: int) -> Baseline | None:
    """For these rows of the source. None if there are none, or the site has no hours in the year before `origin`."""
    today = int(source.site_meters.time.wall_hours(origin, origin + 1)[0] // DAY)
    start, parts = origin - (RECENT_FIT_DAYS - 1) * DAY, []
    for some in in_groups(rows):
        record = source.record(some, Span(start - 2 * DAY - WARM_UP_HOURS, origin))
        if not record.kwh.size or record.stop_hour <= start:
            return None
        parts.append(fit_recent(learnable_history(record), np.arange(len(some)), today))
    return Baseline.joined(parts) if parts else None


def completed_baseline(source: StoreSource, rows: list[int], earlier: Fit, catalogue: Catalogue) -> Baseline | None:
    """For these rows, fitting only the meters that are new or edited, on the same days as the earlier ones.

    None if that is all of them, or if those days' weather has since changed, so that the two fits can't be joined.
    """
    row_of = {meter: row for row, meter in enumerate(earlier.meters) if catalogue.edition_of(meter) <= earlier.edition}
    places = np.array([row_of.get(source.site_meters.ids[row], -1) for row in rows], np.int64)
    if len(lacking := np.flatnonzero(places < 0)) == len(rows):
        return None
    kept = Baseline.from_arrays(safetensors.numpy.load(earlier.safetensors))
    if not len(lacking):
        return kept.of_rows(places)
    added = fit_recent_baseline(source, [rows[n] for n in lacking], source.site_meters.time.hour_of(earlier.fitted_s))
    if not added or added.basis.fingerprint != kept.basis.fingerprint:
        return None
    places[lacking] = len(earlier.meters) + np.arange(len(lacking))
    return Baseline.joined([kept, added]).of_rows(places)
