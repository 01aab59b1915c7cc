"""`compute_confidence_interval` against exact integer arithmetic."""

from math import comb

import pytest

from napari_zibnet.review.quality import compute_confidence_interval


@pytest.mark.parametrize(
    ("error_count", "sample_size", "population_size"),
    [
        *[(0, 0, 5), (0, 5, 5), (5, 5, 5), (0, 96, 100_000), (5, 96, 100_000), (96, 96, 100_000)],
        # In these, a tail probability is exactly 1/40.
        *[(0, 2, 16), (2, 2, 16), (0, 1, 40), (1, 1, 80), (78, 79, 80)],
    ],
)
def test_each_bound_is_the_last_total_with_a_tail_probability_of_at_least_one_fortieth(
    error_count, sample_size, population_size
):
    def is_accepted(counts, total):
        combinations = sum(comb(total, count) * comb(population_size - total, sample_size - count) for count in counts)
        return 40 * combinations >= comb(population_size, sample_size)

    low, high = compute_confidence_interval(error_count, sample_size, population_size)
    at_least, at_most = range(error_count, sample_size + 1), range(error_count + 1)
    assert is_accepted(at_least, low) and (low == 0 or not is_accepted(at_least, low - 1))
    assert is_accepted(at_most, high) and (high == population_size or not is_accepted(at_most, high + 1))
