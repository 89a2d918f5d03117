import numpy as np
import pytest
import torch

from metercast.forecasters.models.network.examples import ExampleSource
from metercast.forecasters.models.network.variations import vary_loads
from metercast.forecasters.models.network.windows import LAST_WEEK, SOLAR
from tests.support.histories import history_of, simulated_record

WEEKS = 12


def weekly_examples(kind=0):
    """Of meters that repeat every week exactly, and rest at zero at night."""
    history, random = history_of(simulated_record(168 * WEEKS, meters=6)), np.random.default_rng(0)
    history.wall_hour[:] = history.wall_hour[0] + np.arange(len(history.wall_hour))
    history.__post_init__()
    week = random.uniform(1, 9, (6, 168)) * (np.arange(168) % 24 > 5)
    history.kwh[:] = np.resize(week.T, history.kwh.shape[::-1]).T
    history.kind[:] = kind
    return ExampleSource(history, np.arange(6), 168, 168 * WEEKS).draw_groups(16, 4, random, 24)


def last_weeks_day(examples):
    return examples.windows.kwh[:, LAST_WEEK.start].numpy()


def test_the_past_and_the_target_change_alike():
    examples = weekly_examples()
    before = examples.target_kwh / examples.yardstick_kwh[:, None]
    vary_loads(examples, np.random.default_rng(1))
    np.testing.assert_allclose(examples.target_kwh, last_weeks_day(examples), rtol=1e-5)
    assert 0.5 < (~np.isclose(examples.target_kwh, before)).any(axis=1).mean() < 0.95
    assert (examples.target_kwh >= 0).all()


def test_the_changed_past_says_nothing_of_the_target():
    plain, other = weekly_examples(), weekly_examples()
    other.target_kwh[:] = np.where(np.arange(24) % 2, 1e4, -1e4)
    for examples in (plain, other):
        vary_loads(examples, np.random.default_rng(1))
    torch.testing.assert_close(plain.windows.kwh, other.windows.kwh, equal_nan=True, rtol=0, atol=0)


def test_a_solar_array_stays_at_zero_at_night():
    examples = weekly_examples(SOLAR)
    nights = examples.target_kwh == 0
    vary_loads(examples, np.random.default_rng(1))
    assert nights.mean() == pytest.approx(0.25)
    assert ((examples.target_kwh == 0) == nights).all()
