"""Validating the base model on labels, and the guard that compares two versions."""

import numpy as np
import pytest

from napari_zibnet import Project, analyze, retrain
from napari_zibnet.review.queues import is_another_page_worthwhile
from napari_zibnet.tracks.training_report import compare_errors
from napari_zibnet.training.base_validation import validate_base_model

LABELS = np.eye(3, dtype=np.int8)[np.arange(24) % 3]
SCATTERED_KEYS = np.arange(24) * 50


def test_a_base_that_errs_on_half_of_the_guided_answers_is_not_refuted():
    scores = LABELS * (np.arange(24) % 2)[:, None]
    validation = validate_base_model(scores.astype(float), LABELS, SCATTERED_KEYS)
    assert not validation.is_refuted
    assert not validation.is_output_refuted.any()


def test_a_refuted_base_retains_weight_only_for_the_tool_that_it_gets_right():
    scores = np.column_stack([LABELS[:, 0], LABELS[:, 2], LABELS[:, 1]]).astype(float)
    validation = validate_base_model(scores, LABELS, SCATTERED_KEYS)
    assert validation.is_refuted
    assert validation.is_output_refuted.tolist() == [False, True, True]
    assert (validation.residual_weights > 0.5).tolist() == [True, False, False]
    assert not validation.residual_weights[1:].any()


def test_lone_corrections_and_one_long_run_do_not_refute_a_base():
    wrong_scores = 1.0 - LABELS
    lone_corrections = np.where(LABELS == 1, 1, -1)
    assert not validate_base_model(wrong_scores, lone_corrections, SCATTERED_KEYS).is_refuted
    assert not validate_base_model(np.zeros((24, 3)), np.ones((24, 3), int), np.arange(24)).is_refuted
    assert not validate_base_model(np.zeros((24, 1)), np.ones((24, 1), int), SCATTERED_KEYS).is_refuted
    assert not validate_base_model(np.empty((0, 3)), np.empty((0, 3), int), np.empty(0, int)).is_refuted


def test_one_page_supersedes_a_starter_that_is_wrong_on_these_videos(tmp_path, add_made_up_video):
    presence, tools = np.eye(3, dtype=bool)[np.arange(36) % 3], ["Grasper", "Hook", "Clipper"]
    with Project.create(tmp_path, tools, sample_rate=0.25) as project:
        for name in ("first", "second"):
            add_made_up_video(project, name, presence)
        analyze(project)
        out_of_body_scores = project.scores("second", tracks=["OutOfBody"])
        assert ((project.scores("second") >= 0.5) != presence).sum(axis=None) > 18
        for frame, row in zip(project.scores("first").index[:12], presence, strict=False):
            for tool, is_present in zip(tools, row, strict=True):
                project.label("first", tool, frame, frame + 1, bool(is_present))
        assert "your labels replace it" in retrain(project).summary
        analyze(project)
        assert np.array_equal(project.scores("second") >= 0.5, presence)
        assert np.allclose(project.scores("second", tracks=["OutOfBody"]), out_of_body_scores, atol=1e-5)


@pytest.mark.parametrize(
    ("new_error_samples", "is_regression"),
    [([], False), ([3, 50], False), (range(8), False), (range(0, 100, 10), True), (range(40), True)],
)
def test_only_more_errors_than_noise_explains_are_a_regression(new_error_samples, is_regression):
    truth, new_scores = np.zeros((100, 1), int), np.zeros((100, 1))
    new_scores[list(new_error_samples)] = 1
    assert compare_errors(truth, np.zeros((100, 1)), new_scores, 4).is_regression == is_regression


def test_a_newly_learned_tool_outweighs_a_few_errors_on_another():
    truth = np.ones((100, 2), int)
    old_scores, new_scores = np.column_stack([np.ones(100), np.full(100, np.nan)]), np.ones((100, 2))
    new_scores[::10, 0] = 0
    errors = compare_errors(truth, old_scores, new_scores, 4)
    assert (errors.old_count, errors.new_count, errors.is_regression) == (100, 10, False)


@pytest.mark.parametrize(
    ("correction_counts", "expected"),
    [((18, 4, 0), False), ((1, 1, 1), False), ((18, 9, 4), True), ((0, 1, 3), True), ((2, 2, 2), True)],
)
def test_the_advice_to_stop_follows_the_trend(correction_counts, expected):
    assert is_another_page_worthwhile(correction_counts) == expected
