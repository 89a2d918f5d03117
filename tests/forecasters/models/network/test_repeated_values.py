import numpy as np

from metercast.forecasters.models.network.repeated_values import pull_to_levels


def pulled(medians, recent):
    quantiles = np.add.outer(np.array([medians], np.float32), [-1, 0, 1])
    pull_to_levels(quantiles, np.array([recent], np.float32))
    return quantiles[0, :, 1]


def test_medians_move_onto_repeated_values_that_are_near():
    np.testing.assert_allclose(
        pulled([0.1, 0.8, 1.25, 4.9, 9], [0, 0, 0, 1, 1, 1, 5, np.nan]), [0, 1, 1, 4.9, 9], atol=1e-6
    )


def test_a_value_that_a_fine_meter_repeats_by_chance_hardly_pulls():
    recent = [*np.linspace(0, 10, 333), 5.01, 5.01, 5.01]
    np.testing.assert_allclose(pulled([4.8, 4.95, 5.1, 5.3], recent), [4.8, 4.95, 5.1, 5.3], atol=1e-6)


def test_the_pull_has_no_jumps():
    assert np.abs(np.diff(pulled(np.linspace(-2, 3, 5001), [0, 0, 0, 1, 1, 1]))).max() < 0.005
