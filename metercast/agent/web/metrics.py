"""Prometheus metrics. Those of meters are rendered once a cycle; those of the service at each scrape."""

import math
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from itertools import chain

import numpy as np
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from metercast.agent.config.schema import Config
from metercast.agent.site.snapshot import Snapshot
from metercast.agent.site.warnings import KINDS
from metercast.agent.web.savings_metrics import SAVINGS_GAUGES, savings_samples
from metercast.agent.web.status import Status
from metercast.forecasters.engine.degraded import REASONS
from metercast.forecasters.models.base import ILSTM, NETWORK, RIVER
from metercast.forecasters.models.online import ONLINE_MODELS
from metercast.forecasters.monitoring.scores import scores_from, typical
from metercast.forecasters.series.kinds import unit_of
from metercast.forecasters.series.site_time import DAY
from metercast.forecasters.series.spec import MEDIAN, P10, P90

_GROUPS = 64
_SCORED_LEADS = (1, 6, 12, 24)
_SCORES = {
    "mae_kwh": "Mean absolute error of published forecasts",
    "cv_rmse": "Root mean square error of published forecasts, as a share of the mean load",
    "bias_kwh": "Mean of forecast less actual load",
    "coverage": "Share of hours that fell between p10 and p90",
    "skill": "One less the ratio of the error to that of last week's values",
}
_GAUGES = {
    "meter_info": ("A meter's site, kind and name.", "meter", "site", "kind", "name"),
    "forecast_kwh": ("The median forecast. Lead 1 is the hour in progress.", "meter", "lead"),
    "forecast_p10_kwh": ("The forecast's 10th percentile.", "meter", "lead"),
    "forecast_p90_kwh": ("The forecast's 90th percentile.", "meter", "lead"),
    "forecast_target_timestamp_seconds": ("The start of the hour that a lead forecasts.", "meter", "lead"),
    "forecast_total_kwh": ("The expected use of the next 24 hours.", "meter"),
    "forecast_today_kwh": ("Today's expected total.", "meter"),
    "load_kwh": ("The last known hour's load.", "meter"),
    "load_timestamp_seconds": ("The start of the last known hour.", "meter"),
    "drift_score": ("How far the load has gone towards a lasting change; 1 is a drift.", "meter"),
    **{f"error_{name}": (f"{text}, over all leads.", "meter") for name, text in _SCORES.items()},
    **{f"lead_error_{name}": (f"{text}, at one lead.", "meter", "lead") for name, text in _SCORES.items()},
    "site_skill": ("The median skill of a site's meters at one lead.", "site", "lead"),
    "blend_weight": ("A model's share of the published forecast.", "meter", "model"),
    "peak_chance": ("The chance of passing the limit, or the month's peak, within 24 hours.", "meter", "kind"),
    "month_so_far_kwh": ("The billing period's use so far.", "meter"),
    "month_kwh": ("The billing period's expected use at its end.", "meter"),
    "month_p10_kwh": ("The 10th percentile of the billing period's use.", "meter"),
    "month_p90_kwh": ("The 90th percentile of the billing period's use.", "meter"),
    "month_filled_ratio": ("The share of the billing period's hours so far that were filled in.", "meter"),
    "month_peak_kw": ("The billing period's peak demand so far; for water, in m3 an hour.", "meter"),
    "month_peak_timestamp_seconds": ("The start of the peak's interval.", "meter"),
    "month_so_far_cost": ("The billing period's cost so far.", "meter", "currency"),
    "month_cost": ("The billing period's expected cost at its end.", "meter", "currency"),
    "month_p10_cost": ("The 10th percentile of the billing period's cost.", "meter", "currency"),
    "month_p90_cost": ("The 90th percentile of the billing period's cost.", "meter", "currency"),
    "excess_cost": ("What unusual use has cost, while it lasts.", "meter", "currency"),
    "warning": ("1 while a warning is open.", "meter", "kind"),
    "excess_kwh": ("Use above the earlier level, while unusual use lasts.", "meter"),
    "warnings": ("Open warnings.", "site", "kind"),
    "meters": ("Meters that are forecast.", "site"),
    "degraded_meters": ("Meters whose forecast is degraded.", "site", "reason"),
    "network_version": ("The serving version of the network; 0 is the shipped one.", "site"),
    "forecast_issued_timestamp_seconds": ("When the last forecasts were made.", "site"),
    **SAVINGS_GAUGES,
}
# A water meter's values go in twins of those gauges, so that no query adds cubic metres to kilowatt-hours.
_GAUGES |= {name.replace("kwh", "m3"): gauge for name, gauge in _GAUGES.items() if "kwh" in name}
_DEMAND_GAUGES = {  # each with its field of the demand topic
    "demand_projected_kw": ("projected_kw", "The mean power that the demand interval in progress is heading for."),
    "demand_forecast_kw": ("forecast_kw", "The mean power that was forecast for the demand interval in progress."),
    "demand_level_kw": ("level_kw", "The limit, or the level of a new peak that would be charged for."),
    "demand_warning": ("warning", "1 while the demand interval in progress is heading past that level."),
}


class _Families:
    def __init__(self, families: Iterable[Metric]) -> None:
        self._families = families

    def collect(self) -> Iterable[Metric]:
        return self._families


class MeterMetrics:
    """Meters are rendered in fixed groups, so that when one is forecast again, only its group is rendered again."""

    def __init__(self) -> None:
        self._groups: dict[object, dict[str, bytes]] = {}  # each gauge's lines, by the group's members
        self._snapshots: list[Snapshot] = []

    def render(self, snapshots: list[Snapshot], config: Config) -> bytes:
        """Give it every snapshot in turn, as the rows that one has kept are taken to be as in the last."""
        forecast = sorted(snapshot.ids[row] for snapshot in snapshots for row in snapshot.degraded)
        curves = {*forecast[: config.http.max_curves], *(meter for meter, own in config.meter.items() if own.curve)}
        earlier, self._groups, sites = self._groups, {}, []
        for snapshot in snapshots:
            water = {meter for meter, kind in zip(snapshot.ids, snapshot.kinds, strict=True) if unit_of(kind) == "m3"}
            sites.append(_lines(_of_site(snapshot), water))
            groups, columns = defaultdict(list), _columns(snapshot)
            for row in snapshot.degraded:
                groups[zlib.crc32(snapshot.ids[row].encode()) % _GROUPS].append(row)
            is_old = any(snapshot is one for one in self._snapshots)
            for rows in groups.values():
                key = tuple((snapshot.ids[row], snapshot.ids[row] in curves) for row in rows)
                is_kept = is_old or all(row in snapshot.kept_since_s for row in rows)
                samples = chain(_of_meters(snapshot, rows, columns, config, curves), _of_months(snapshot, rows, curves))
                self._groups[key] = (is_kept and earlier.get(key)) or _lines(samples, water)
        self._snapshots, parts = snapshots, [*sites, *self._groups.values()]
        return b"".join(
            chain.from_iterable((_text(name, []), *(one.get(name, b"") for one in parts)) for name in _GAUGES)
        )


def _lines(samples: Iterable[Sample], water: set[str]) -> dict[str, bytes]:
    """By gauge, without the two lines that introduce it."""
    by_gauge = defaultdict(list)
    for name, labels, value in samples:
        if not math.isnan(value):
            by_gauge[name.replace("kwh", "m3") if labels[0] in water else name].append((labels, value))
    return {name: _text(name, its_samples).split(b"\n", 2)[2] for name, its_samples in by_gauge.items()}


def _text(name: str, samples: list[tuple[list[str], float]]) -> bytes:
    text, *label_names = _GAUGES[name]
    gauge = GaugeMetricFamily(f"metercast_{name}", text, labels=label_names)
    for labels, value in samples:
        gauge.add_metric(labels, value)
    return generate_latest(_Families([gauge]))


Sample = tuple[str, list[str], float]


def _of_site(snapshot: Snapshot) -> Iterator[Sample]:
    site = snapshot.site
    yield "meters", [site], len(snapshot.degraded)
    yield "network_version", [site], snapshot.network_version
    yield "forecast_issued_timestamp_seconds", [site], snapshot.issued_s
    kinds = Counter(event.kind for event in snapshot.events)
    yield from (("warnings", [site, kind], kinds[kind]) for kind in KINDS)
    reasons = Counter(name for found in snapshot.degraded.values() for name in {text.split(":")[0] for text in found})
    yield from (("degraded_meters", [site, reason], reasons[reason]) for reason in REASONS)
    for lead, skill in enumerate(scores_from(snapshot.score_sums).skill.T, 1):
        yield "site_skill", [site, str(lead)], typical(skill)
    yield from savings_samples(snapshot.savings)
    for event in snapshot.events:
        yield "warning", [event.meter, event.kind], 1
        yield "excess_kwh", [event.meter], event.details.get("excess_kwh", event.details.get("excess_m3", np.nan))
        yield "excess_cost", [event.meter, event.details.get("currency", "")], event.details.get("excess_cost", np.nan)


def _columns(snapshot: Snapshot) -> dict[str, np.ndarray]:
    """The gauges that have one value for each meter."""
    today_kwh = np.full(len(snapshot.ids), np.nan)
    if snapshot.daily:
        today_kwh[snapshot.daily.rows] = snapshot.daily.blend[:, 0, MEDIAN]
    return {
        "forecast_today_kwh": today_kwh,
        "forecast_total_kwh": snapshot.total_kwh,
        "load_kwh": snapshot.last_kwh,
        "load_timestamp_seconds": snapshot.time.start_s(0) + 3600.0 * snapshot.last_known,
        "drift_score": snapshot.drift_score,
    } | {f"error_{name}": score for name, score in scores_from(snapshot.score_sums.sum(axis=1))._asdict().items()}


def _of_meters(
    snapshot: Snapshot, rows: list[int], columns: dict[str, np.ndarray], config: Config, with_curves: set[str]
) -> Iterator[Sample]:
    start_s = snapshot.time.start_s
    for name, column in columns.items():
        yield from ((name, [snapshot.ids[row]], value) for row, value in zip(rows, column[rows].tolist(), strict=True))
    for row in rows:
        meter, has_curve = snapshot.ids[row], snapshot.ids[row] in with_curves
        yield "meter_info", [meter, snapshot.site, snapshot.kinds[row], config.settings_of(meter).name or meter], 1
        for lead, quantiles in enumerate(snapshot.quantiles[row, : DAY if has_curve else 1].tolist()):
            labels = [meter, str(lead + 1)]
            yield "forecast_kwh", labels, quantiles[MEDIAN]
            yield "forecast_target_timestamp_seconds", labels, start_s(snapshot.origin + lead)
            if has_curve:
                yield "forecast_p10_kwh", labels, quantiles[P10]
                yield "forecast_p90_kwh", labels, quantiles[P90]
        if has_curve:
            for model, weights in snapshot.weights.items():
                yield "blend_weight", [meter, model], float(weights[row])
            for name, by_lead in scores_from(snapshot.score_sums[row])._asdict().items():
                for lead in _SCORED_LEADS:
                    yield f"lead_error_{name}", [meter, str(lead)], float(by_lead[lead - 1])


def _of_months(snapshot: Snapshot, rows: list[int], with_curves: set[str]) -> Iterator[Sample]:
    for row in rows:
        meter, ((_, tariff, _, demand, month), place) = snapshot.ids[row], snapshot.outlook.places[row]
        has_curve, peak_kw = meter in with_curves, demand.peak_kw[place]
        yield "month_so_far_kwh", [meter], month.so_far_kwh[place]
        yield "month_kwh", [meter], month.kwh[place, MEDIAN]
        yield "month_peak_kw", [meter], peak_kw
        yield "peak_chance", [meter, "peak_limit"], demand.limit_chance[place]
        if has_curve or tariff.demand_price:
            yield "peak_chance", [meter, "peak_month"], demand.peak_chance[place]
        if has_curve:
            yield "month_p10_kwh", [meter], month.kwh[place, P10]
            yield "month_p90_kwh", [meter], month.kwh[place, P90]
            yield "month_filled_ratio", [meter], month.so_far.filled_share[place]
            yield "month_peak_timestamp_seconds", [meter], np.nan if np.isnan(peak_kw) else demand.peak_s[place]
        if currency := tariff.currency:
            yield "month_so_far_cost", [meter, currency], month.so_far.cost[place]
            yield "month_cost", [meter, currency], month.cost[place, MEDIAN]
        if currency and has_curve:
            yield "month_p10_cost", [meter, currency], month.cost[place, P10]
            yield "month_p90_cost", [meter, currency], month.cost[place, P90]


class ServiceMetrics:
    def __init__(self, status: Status) -> None:
        self._status, self._version = status, version("metercast")
        self._registry = CollectorRegistry()
        ProcessCollector(namespace="metercast", registry=self._registry)
        self._registry.register(self)

    def render(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        status, ingest, gauge = self._status, self._status.ingest, GaugeMetricFamily
        assert ingest
        info = gauge("metercast_build_info", "The version that is running.", labels=["version"])
        info.add_metric([self._version], 1)
        yield info
        yield _counter("messages", "Messages dealt with, counted after their commit.", ingest.messages)
        yield _counter("readings", "Readings stored.", ingest.readings)
        rejections = {"bad_json": 0} | ingest.rejections
        yield _counter("rejections", "Messages and values that were no reading.", rejections, "reason")
        yield _counter("faults", "Faults that the service carried on through.", status.faults.counts, "kind")
        failures = dict.fromkeys([NETWORK, RIVER, *ONLINE_MODELS, ILSTM], 0) | status.model_failures
        yield _counter("model_failures", "Times that a model failed or diverged for a meter.", failures, "model")
        yield _counter("cycles", "Hourly cycles completed.", status.cycles)
        if status.cycles:
            yield gauge("metercast_cycle_seconds", "The last cycle, up to its last publish.", status.cycle_s)
        yield gauge("metercast_broker_connected", "1 while subscribed.", ingest.session.subscribed.is_set())
        yield gauge("metercast_healthy", "1 while /healthz passes.", not status.trouble())
        demand = status.demand
        for name, (field, text) in _DEMAND_GAUGES.items():
            family = gauge(f"metercast_{name}", text, labels=["meter"])
            for meter, payload in demand.items():
                if field in payload:
                    family.add_metric([meter], payload[field])
            yield family


def _counter(name: str, text: str, counts: int | dict[str, int], *label: str) -> Metric:
    family = CounterMetricFamily(f"metercast_{name}", text, labels=label)
    for value, count in list(counts.items()) if isinstance(counts, dict) else [("", counts)]:
        family.add_metric([value] * len(label), count)
    return family
