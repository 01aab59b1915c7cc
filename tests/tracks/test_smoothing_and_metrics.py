import numpy as np
import pytest
from helpers import DATA_DIRECTORY, needs_data
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, cohen_kappa_score, f1_score

from napari_zibnet import evaluate, smooth
from napari_zibnet.review.disputes import find_disagreements
from napari_zibnet.tracks.metrics import compute_cohens_kappa, compute_curves, compute_f1, count_fixes
from napari_zibnet.tracks.smoothing import TrackRule, to_probabilities
from napari_zibnet.tracks.tuning import fit_rule


def test_online_smoothing_matches_the_weighted_mean_formula():
    smoothed = smooth([[1], [0], [0.5], [0], [1], [0]], mode="online")
    assert smoothed[:, 0] == pytest.approx([1, 0.8 / 1.8, 1.1 / 2.4, 0.8 / 2.8, 1.5 / 3, 1.0 / 3])


def test_centered_is_the_default_and_has_no_lag():
    step = np.repeat([0.0, 1.0, 0.0], 12)[:, None]
    assert np.array_equal(smooth(step) >= 0.5, step == 1)
    assert smooth(np.eye(1, 21, 10).T)[6:15, 0] == pytest.approx(np.array([1, 2, 3, 4, 5, 4, 3, 2, 1]) / 25)


@pytest.mark.parametrize("mode", ["none", "online", "centered"])
@pytest.mark.parametrize("length", [0, 1, 3, 20])
def test_a_constant_stays_constant_at_any_length(mode, length):
    assert smooth(np.full((length, 2), 0.3), mode) == pytest.approx(np.full((length, 2), 0.3))


@pytest.mark.parametrize("rate", [0.25, 1, 2, 5])
def test_smoothing_radius_in_seconds_is_independent_of_sample_rate(rate):
    seconds = np.arange(0, 40, 1 / rate)
    impulse_response = smooth(seconds == 20, rate=rate)
    assert impulse_response / impulse_response.max() == pytest.approx((1 - np.abs(seconds - 20) / 5).clip(0))


@pytest.mark.parametrize("rate", [0.25, 1, 5])
def test_default_rule_preserves_a_single_confident_sample(rate):
    scores = np.full(41, 0.01)
    scores[[10, 30]] = 0.99, 0.55
    assert np.flatnonzero(TrackRule().apply(scores, rate) >= 0.5).tolist() == [10]
    assert np.flatnonzero(TrackRule().apply(1 - scores, rate) < 0.5).tolist() == [10]


def test_nan_scores_stay_nan_and_have_zero_weight():
    assert smooth([1, np.nan, 1]) == pytest.approx([1, np.nan, 1], nan_ok=True)
    with pytest.raises(ValueError, match="mode"):
        smooth([1], "median")


def test_to_probabilities_preserves_the_decision_threshold():
    assert (to_probabilities(np.array([0, 0.2, 0.9, 850])) >= 0.5).tolist() == [False, False, True, True]
    assert (to_probabilities(np.array([-3, 0.2])) >= 0.5).tolist() == [False, True]


@given(st.lists(st.tuples(st.integers(-1, 1), st.integers(0, 5)), max_size=40))
def test_metrics_equal_scikit_learns(rows):
    truth, scores = np.array([*rows, (1, 3), (0, 2)]).T
    is_reviewed, predicted = truth >= 0, scores > 2
    assert compute_curves(truth, scores / 5).average_precision == pytest.approx(
        average_precision_score(truth[is_reviewed], scores[is_reviewed])
    )
    assert compute_f1(truth, predicted) == pytest.approx(f1_score(truth[is_reviewed], predicted[is_reviewed]))
    assert compute_cohens_kappa(truth, predicted * 1) == pytest.approx(
        cohen_kappa_score(truth[is_reviewed], predicted[is_reviewed])
    )


def test_eleven_point_ap_interpolates_precision():
    assert compute_curves(np.array([1, 0, 1]), np.array([0.9, 0.8, 0.7])).eleven_point_ap == pytest.approx(
        (6 + 5 * 2 / 3) / 11
    )


@pytest.mark.parametrize(
    ("predicted", "fix_count"),
    [("0011110000", 0), ("0001111000", 0), ("0000110000", 1), ("0010110010", 2), ("0000000000", 1), ("0011001100", 2)],
)
def test_count_fixes_ignores_a_boundary_that_is_off_by_one_sample(predicted, fix_count):
    assert count_fixes(np.array(list("0011110000"), int), np.array(list(predicted)) == "1") == fix_count


def test_rule_retains_only_long_segments_that_reach_the_high_threshold():
    scores = np.array([0.4, 0.9, 0.4, 0, 0.6, 0.6, 0, 0.9, 0])
    rule = TrackRule(0, 0.8, 0.3, 2, confident_threshold=None)
    assert (rule.apply(scores, 1) >= 0.5).astype(int).tolist() == [1, 1, 1, 0, 0, 0, 0, 0, 0]


def test_a_fitted_rule_needs_fewer_fixes_on_new_data():
    rng = np.random.default_rng(0)
    truth = np.tile(np.repeat([0, 1], 60), 10)
    train_scores, test_scores = ((truth * 0.3 + 0.35 + rng.normal(0, 0.4, 1200)).clip(0, 1) for _ in range(2))
    default_rule = TrackRule(confident_threshold=None)
    fitted_rule = fit_rule([truth], [train_scores], 1, default_rule)
    fitted_fixes, default_fixes = (
        count_fixes(truth, rule.apply(test_scores, 1) >= 0.5) for rule in (fitted_rule, default_rule)
    )
    assert fitted_fixes < default_fixes / 2
    assert fit_rule([truth[:100]], [train_scores[:100]], 1, default_rule) is None


@needs_data
@pytest.mark.parametrize(
    ("mode", "mean_ap", "fix_count"), [("none", 0.733, 1370), ("online", 0.785, 788), ("centered", 0.823, 583)]
)
def test_smoothing_improves_map_and_fix_count_of_a_published_detector(mode, mean_ap, fix_count):
    result = evaluate(
        DATA_DIRECTORY / "m2cai16-labels" / "test", DATA_DIRECTORY / "m2cai16-scores", smoothing=mode
    ).to_dict()
    assert (result["map"], result["fixes"]) == (pytest.approx(mean_ap, abs=0.001), fix_count)


def test_disagreements_exclude_samples_unreviewed_by_either_annotator():
    states, other_states = np.array([[1, 1, 0, -1, 0]]).T, np.array([[0, 0, 0, 1, -1]]).T
    disagreements = find_disagreements(states, other_states, ["A"])
    assert [(run.start, run.stop, run.tool, run.is_present_in_other) for run in disagreements] == [(0, 2, "A", False)]
