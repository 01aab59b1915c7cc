"""The error estimate and its hypergeometric confidence interval."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import hypergeom

from napari_zibnet.project.spot_checks import CheckedDraft
from napari_zibnet.review.quality import ErrorEstimate, compute_confidence_interval, estimate_draft_error


@pytest.mark.parametrize(
    ("population_size", "error_count", "sample_size"), [(3000, 0, 96), (3000, 10, 96), (3000, 150, 96), (400, 90, 24)]
)
def test_the_confidence_interval_has_at_least_95_percent_coverage(population_size, error_count, sample_size):
    rng, draft = (
        np.random.default_rng(0),
        CheckedDraft(population_size, float(population_size), np.zeros(sample_size, int)),
    )
    estimates = [
        estimate_draft_error("A", draft, (rng.choice(population_size, sample_size, replace=False) < error_count) * 1)
        for _ in range(400)
    ]
    assert np.mean([estimate.low <= error_count <= estimate.high for estimate in estimates]) >= 0.95
    assert np.mean([estimate.wrong for estimate in estimates]) == pytest.approx(error_count, rel=0.2)


@given(st.integers(0, 20), st.integers(1, 20), st.integers(0, 200))
def test_the_interval_is_the_narrowest_exact_one(error_count, correct_count, unsampled_count):
    sample_size, totals = error_count + correct_count, np.arange(error_count + correct_count + unsampled_count + 1)
    distribution = hypergeom(totals[-1], totals, sample_size)
    accepted_totals = totals[
        (distribution.cdf(error_count) > 0.025 + 1e-9) & (distribution.sf(error_count - 1) > 0.025 + 1e-9)
    ]
    low, high = compute_confidence_interval(error_count, sample_size, totals[-1])
    assert (accepted_totals[0] - low, high - accepted_totals[-1]) in {(0, 0), (0, 1), (1, 0), (1, 1)}


def test_a_skipped_frame_widens_the_interval_and_out_of_order_labels_are_ignored():
    draft = CheckedDraft(1000, 1000.0, np.zeros(96, int))
    answers = np.r_[np.zeros(24, int), np.full(72, -1)]
    baseline = estimate_draft_error("A", draft, answers)
    answers[90] = 1  # a correction made during playback, which is not a random sample
    assert estimate_draft_error("A", draft, answers) == baseline
    answers[3] = -1
    assert estimate_draft_error("A", draft, answers).high > baseline.high


def test_the_estimate_message_states_the_interval():
    assert ErrorEstimate("Hook", 40, 10, 95, 3120, 96).message == "Hook: about 40 s wrong in 52 min (10 s to 95 s)"
