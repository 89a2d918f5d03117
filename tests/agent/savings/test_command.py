"""The savings command and the standing baselines, on a store of simulated meters."""

import json

import numpy as np
import pandas as pd
import pytest

from metercast.agent.faults import Faults
from metercast.agent.savings import standing
from metercast.agent.savings.standing import StandingSavings
from metercast.agent.site.cycle import SiteCycle
from metercast.agent.store import fits, layers, meters, weather
from metercast.agent.training.retrain import retrain
from metercast.agent.web.metrics import MeterMetrics
from metercast.forecasters.series.hours import Hours, Quality
from tests.support.steady_meters import BASELINE, simulate

LOAD, WEATHER = simulate(2, days=365 + 59, day_noise=0.02, zone="UTC")
LOAD = LOAD.set_axis(["library", "hall"], axis=1)
LOAD.loc["2026":, "library"] *= 0.8
FIRST = int(LOAD.index[0].timestamp()) // 3600
NEW_YEAR, END = FIRST + 365 * 24, FIRST + len(LOAD)
TARIFF = '[tariffs.grid]\ncurrency = "GBP"\nprice = 0.25\n'
STANDING = f'{TARIFF}[meter.library]\nbaseline = "{BASELINE}"\ntariff = "grid"\n'


@pytest.fixture
def estate(project):
    project.write_hours(FIRST, dict(LOAD.items()))
    with project.store() as store, store.transaction():
        hours = enumerate(WEATHER.temperature.tolist(), FIRST)
        weather.write_weather(
            store, [weather.WeatherHour("default", hour, False, 0, degrees) for hour, degrees in hours]
        )
    return project


def found(project, *options):
    return {one["meter"]: one for one in json.loads(project.run("savings", "--json", *options))}


def kinds_of(one):
    return [note["kind"] for note in one["notes"]]


def test_savings_of_meters_and_their_sum_as_json_parquet_and_text(estate):
    estate.configure(TARIFF + '[[derived]]\nid = "campus"\nadd = "*"', site='tariff = "grid"')
    by_meter = found(estate, "--baseline", BASELINE, "--out", "hours.parquet")
    library, total = by_meter["library"], by_meter["library"]["total"]
    assert (library["unit"], library["currency"], library["notes"]) == ("kWh", "GBP", [])
    assert library["period"] == {"start": "2026-01-01T00:00:00+00:00", "end": "2026-03-01T00:00:00+00:00"}
    assert [month["month"] for month in library["months"]] == ["2026-01", "2026-02"]
    assert total["measured_kwh"] == pytest.approx(LOAD.library["2026":].sum())
    assert total["saved_share"] == pytest.approx(0.2, abs=0.02)
    assert total["saved_money"] == pytest.approx(0.25 * total["saved_kwh"])
    assert by_meter["campus"]["total"]["expected_kwh"] == pytest.approx(
        total["expected_kwh"] + by_meter["hall"]["total"]["expected_kwh"], rel=0.01
    )
    hours = pd.read_parquet(estate.folder / "hours.parquet").query("meter == 'library'")
    assert (hours.time == LOAD["2026":].index).all()
    assert (hours.kwh - hours.measured_kwh).sum() == pytest.approx(total["saved_kwh"], rel=1e-4)
    text = estate.run("savings", "--baseline", "2025", "--meter", "lib*")
    assert f"{total['saved_money']:,.2f} GBP" in text and "The fit meets ASHRAE" in text and "leaves out" in text
    assert "campus" in estate.run("savings", "--baseline", "2025")


def test_estimated_hours_count_but_are_not_fitted_and_excluded_ones_do_neither(estate):
    before = found(estate, "--baseline", BASELINE, "--meter", "hall")["hall"]
    with estate.store() as store, store.transaction():
        key = meters.ensure_meter(store, "hall", "default", "electricity", 0)
        for first, kwh in ((NEW_YEAR - 480, 3 * LOAD.hall.iloc[8280:8760]), (NEW_YEAR, np.full(48, 100))):
            quality = np.full(len(kwh), Quality.ESTIMATED, np.uint8)
            layers.write_measured(store, [(key, Hours(first, np.asarray(kwh, np.float32), quality), quality > 0)])
    estate.write_hours(FIRST + 24, {"hall": 3 * LOAD.hall.iloc[24:264]})
    periods = [("2025-01-02", "2025-01-11"), ("2026-02-01", "2026-02-28")]
    estate.configure("".join(f"[[exclude]]\nstart = {start}\nend = {end}\n" for start, end in periods))
    after = found(estate, "--baseline", BASELINE, "--meter", "hall")["hall"]
    assert after["baseline"]["fitted_days"] == 365 - 20 - 10
    assert after["total"]["measured_kwh"] == pytest.approx(4800 + LOAD.hall["2026-01-03":"2026-01-31"].sum())
    assert after["total"]["expected_kwh"] == pytest.approx(before["months"][0]["expected_kwh"], rel=0.02)
    assert kinds_of(after) == ["hours_left_out", "estimated_hours"]


def test_a_standing_fit_stays_until_the_user_asks(estate):
    estate.configure(STANDING)
    first = found(estate)
    assert list(first) == ["library"]
    assert first == found(estate) == found(estate, "--baseline", BASELINE, "--meter", "library")
    estate.run("meter", "rescale", "library", "--by", "2", "--start", "2025-01-01", "--end", "2026-12-31")
    with estate.store() as store:
        retrain(store, estate.config, "default", 3600 * END, only_daily=True)
    stale, expected_kwh = found(estate)["library"], first["library"]["total"]["expected_kwh"]
    assert (stale["total"]["expected_kwh"], kinds_of(stale)) == (expected_kwh, ["baseline_hours_changed"])
    refitted = found(estate, "--refit")["library"]
    assert (refitted["total"]["expected_kwh"], refitted["notes"]) == (pytest.approx(2 * expected_kwh, rel=1e-3), [])
    with estate.store() as store:
        fits.write_fit(store, "default", f"baseline/{FIRST}/{NEW_YEAR}/library", fits.Fit(0, 0, [], b"broken"))
    assert "stored fit can't be read" in estate.refused("savings")


def test_the_service_keeps_the_metrics_up_to_date(estate):
    estate.configure(STANDING + 'savings_period = "2026-02-01.."\n[meter.hall]\nbaseline = "2023"')
    cycle = SiteCycle(estate.config, "default", Faults())

    def metrics(hour):
        with estate.store() as store:
            text = MeterMetrics().render([cycle.run(store, 3600 * hour + 120)[0]], estate.config).decode()
        lines = (line.rsplit(" ", 1) for line in text.splitlines() if line.startswith("metercast_savings_"))
        return {name.removeprefix("metercast_savings_"): float(value) for name, value in lines}

    earlier, later = metrics(END - 24), metrics(END)
    assert earlier['measured_kwh{meter="library"}'] == pytest.approx(LOAD.library["2026-02":"2026-02-27"].sum())
    total = found(estate)["library"]["total"]
    for name in ("saved_kwh", "saved_low_kwh", "saved_high_kwh", "expected_kwh"):
        assert later[f'{name}{{meter="library"}}'] == pytest.approx(total[name])
    assert later['money{currency="GBP",meter="library"}'] == pytest.approx(total["saved_money"])
    assert [name for name in later if "hall" in name] == ['note{kind="no_baseline_hours",meter="hall"}']


def test_many_baselines_are_updated_in_turns_and_an_unfinished_one_is_not_stored(estate, monkeypatch):
    monkeypatch.setattr(standing, "_METERS_A_CYCLE", 1)
    estate.configure(STANDING + f'[meter.hall]\nbaseline = "{BASELINE}"')
    savings, hours = StandingSavings(estate.config, "default", Faults()), []
    with estate.store() as store:
        for hour in (1, 2, 3):
            savings.update(store, 3600 * (NEW_YEAR + hour))
            hours.append(sorted(one.total.hours for one in savings.latest.values()))
        assert not fits.read_fit(store, "default", f"baseline/{FIRST}/{NEW_YEAR}/library")
    assert hours == [[1], [1, 2], [2, 3]]


def test_an_event_is_set_against_the_forecast_from_just_before_it(estate):
    usual = LOAD.hall["2026-02-17 14:00":"2026-02-17 16:00"]
    start = int(usual.index[0].timestamp()) // 3600
    estate.configure(
        f'{TARIFF}[[exclude]]\nmeters = "hall"\nstart = 2026-02-17T14:00:00\nend = 2026-02-17T17:00:00\n'
        "[[exclude]]\nstart = 2025-03-01\nend = 2025-03-09",
        site='tariff = "grid"',
    )
    options = ("--event", "2026-02-17T14:00..2026-02-17T17:00", "--meter", "hall")
    untouched = found(estate, *options)["hall"]["total"]
    estate.write_hours(start, {"hall": [*(usual * 0.4), *[999] * 30]})
    (shed,) = (one["total"] for one in found(estate, "--excluded").values())
    assert (shed["hours"], shed["expected_kwh"]) == (3, untouched["expected_kwh"])
    assert 0 < shed["saved_low_kwh"] < 0.6 * usual.sum() < shed["saved_high_kwh"]
    assert shed["saved_money"] == pytest.approx(0.25 * shed["saved_kwh"], rel=1e-4)
    assert "2026-02-17 14:00 to 2026-02-17 17:00" in estate.run("savings", *options)


def test_a_data_set_needs_no_config_or_store(project):
    project.path.unlink()
    LOAD.rename_axis("time").to_parquet(project.folder / "load.parquet")
    WEATHER.rename_axis("time").reset_index().assign(site="x").to_parquet(project.folder / "weather.parquet")
    rows = "meter,site,timezone,country,kind\nlibrary,x,UTC,,electricity\nhall,x,UTC,,water\n"
    (project.folder / "meters.csv").write_text(rows)
    by_meter = found(project, ".", "--baseline", BASELINE, "--period", "2026-02")
    assert by_meter["library"]["total"]["saved_share"] == pytest.approx(0.2, abs=0.02)
    assert by_meter["hall"]["total"]["measured_m3"] == pytest.approx(LOAD.hall["2026-02":].sum())


def test_what_cannot_be_done_is_refused_with_the_reason(estate):
    for options, message in {
        "": "None of these meters has a baseline in the config",
        "--baseline 2025 --period 2025-06..2026-01": "overlaps the baseline, from 2025-06-01 to 2025-12-31",
        "--baseline 2020 --period 2021": "no known hour in the baseline",
        "--baseline 2025-02-01..2025-02-14": "is too short",
        "--baseline 2025 --meter libary": "Did you mean 'library'?",
        "--baseline 2025 --out config.toml": "ends in .parquet",
        "--baseline 2025-01-01..9999-12-31": "in the years 1970 to 2199",
        "--period 2026": "--period goes with --baseline",
        "--baseline 2025 --refit": "only one of",
        "--event 2026-02": "it may last 24 hours",
        "--event 2025-01-02": "no forecast to judge by",
        "--event 2020-01-02": "no forecast to judge by",
        "--event 2026-03-01T10:00..2026-03-01T12:00": "hours are unknown",
        "--excluded": "No excluded period",
    }.items():
        assert message in estate.refused("savings", *options.split())
    estate.configure(STANDING + 'savings_period = "2025-12.."')
    assert "[meter.library] savings_period: the period overlaps the baseline" in estate.refused("savings")
