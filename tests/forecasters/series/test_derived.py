import numpy as np

from metercast.forecasters.series.derived import add_up_table


def test_a_year_of_many_parts_is_added_up_with_each_gap_filled_from_its_own_part():
    hours, random = np.arange(8760), np.random.default_rng(0)
    truth = (random.uniform(1, 9, (100, 1)) * (1 + hours % 168)).astype(np.float32)
    truth[70, :1000] = truth[99, 5000:] = 0
    kwh, signs = np.where(truth > 0, truth, np.nan), np.resize(np.float32([1, 1, -1]), 100)
    kwh[[3, 50, 98], -5:] = kwh[10:70, 2000] = np.nan

    total = add_up_table(signs, kwh)

    np.testing.assert_allclose(total.kwh, np.where(hours == 2000, np.nan, signs @ truth), rtol=1e-5)
    assert np.flatnonzero(total.filled_last).tolist() == [3, 50, 98]
    assert np.flatnonzero(total.estimated).tolist() == hours[-5:].tolist()
