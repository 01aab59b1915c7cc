"""The Gaussian process draft and its cache."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import get_frame_states

from napari_zibnet import Project, analyze, export_labels, import_labels, retrain
from napari_zibnet.api.project import get_store
from napari_zibnet.drafts import gaussian_process
from napari_zibnet.drafts.annotations import VideoAnnotations
from napari_zibnet.drafts.computation import DraftEngine, DraftRequest
from napari_zibnet.drafts.observations import extract_observations
from napari_zibnet.project.cache import load_embeddings, save_embeddings
from napari_zibnet.review.page import ReviewItem, ReviewPage

SECONDS = np.arange(600)
TRUTH = SECONDS % 100 >= 80  # six appearances with similar embeddings


@pytest.fixture
def study(tmp_path, add_made_up_video):
    """Ten minutes at four frames a second, analyzed, with no model."""
    with Project.create(tmp_path / "p", ["A", "B"], starter=False) as project:
        add_made_up_video(project, "v", np.column_stack([TRUTH, SECONDS // 7 % 2]))
        analyze(project)
        yield project


def import_scores(project, scores):
    file = project.path / "v_pred.txt"
    pd.DataFrame({"Frame": SECONDS * 4, "A": scores, "B": 0.02}).to_csv(file, index=False)
    import_labels(project, [file])


def label_seconds(project, seconds, truth=TRUTH):
    for second in seconds:
        project.label("v", "A", second * 4, second * 4 + 4, bool(truth[second]))


def count_wrong_seconds(project):
    return int((project.tracks("v")["A"] != TRUTH).sum())


def test_a_new_tool_is_drafted_from_one_page_with_no_model_and_no_torch(study):
    label_seconds(study, [frame // 4 for frame in study.questions("v")])
    label_seconds(study, [frame // 4 for frame in study.questions("v")])
    assert count_wrong_seconds(study) <= 12
    assert (get_frame_states(study, "v")[::4, 0] >= 0).sum() == 24
    script = "import sys, napari_zibnet as z\n"
    script += "print(z.Project.open(sys.argv[1]).tracks('v').to_csv(), 'torch' in sys.modules)"
    reopened = subprocess.run([sys.executable, "-c", script, study.path], capture_output=True, text=True, check=True)
    assert reopened.stdout == study.tracks("v").to_csv() + " False\n"


def test_a_correction_updates_similar_samples_until_undone_or_live_draft_is_disabled(study):
    import_scores(study, np.where(TRUTH, 0.4, 0.02))
    label_seconds(study, [90])
    assert count_wrong_seconds(study) < 30
    study.live_draft = False
    assert count_wrong_seconds(study) == 119
    study.live_draft = True
    study.undo()
    assert count_wrong_seconds(study) == 120


@pytest.mark.parametrize("second", [30, 90])
def test_one_wrong_label_has_bounded_influence(study, second):
    import_scores(study, np.where(TRUTH, 0.97, 0.03))
    label_seconds(study, range(5, 600, 45))
    label_seconds(study, [second], ~TRUTH)
    assert count_wrong_seconds(study) <= 15


def test_a_long_confirmed_span_does_not_outweigh_a_correction(study):
    import_scores(study, np.where(TRUTH, 0.2, 0.02))
    study.confirm("v", 0, 450 * 4)  # wrongly confirms four appearances as absent
    label_seconds(study, [590])
    assert study.tracks("v")["A"].iloc[588:593].all()


def test_a_subset_of_observations_approximates_the_full_posterior_mode(study, monkeypatch):
    import_scores(study, np.where(TRUTH, 0.4, 0.1))
    label_seconds(study, range(0, 600, 5))
    expected = study.tracks("v")
    monkeypatch.setattr(gaussian_process, "_MAX_OBSERVATION_COUNT", 40)
    with Project.open(study.path) as reopened:
        assert (reopened.tracks("v") != expected).sum(axis=None) <= 3


def test_a_retrain_uses_only_labels_and_marks_their_observations_as_trained_on(study):
    label_seconds(study, [10, 30, 50, 85, 90, 95])
    assert retrain(study).report.trained_samples == 6
    label_seconds(study, [190])
    request = DraftRequest.from_annotations(VideoAnnotations(get_store(study), study.videos["v"]))
    observations = extract_observations(
        request.labels[0], request.correction_origin_ids, request.timebase, request.training
    )
    assert observations.is_trained_on.tolist() == [True] * 6 + [False]


def test_an_export_contains_the_displayed_tracks_and_the_error_estimate(study, tmp_path):
    import_scores(study, np.where(TRUTH, 0.3, 0.02))
    frames = study.spot_check("v", 100, seed=1)
    label_seconds(study, [frame // 4 for frame in frames])
    quality = study.quality("v").loc["A"]
    assert quality.low <= 120 <= quality.high < 200
    assert quality.wrong == pytest.approx(6 * TRUTH[np.array(frames) // 4].sum())
    exported = export_labels(study, tmp_path / "out", include_predictions=True)
    assert np.array_equal(pd.read_csv(tmp_path / "out" / "v-tool.txt", sep="\t", index_col=0), study.tracks("v"))
    assert pd.read_csv(tmp_path / "out" / "v-quality.csv").wrong_seconds[0] == pytest.approx(quality.wrong)
    assert f"A: about {quality.wrong / 60:.0f} min wrong in 10 min" in exported.messages[0]


def test_a_retrain_is_validated_on_the_spot_check_and_reports_draft_changes(study):
    import_scores(study, np.where(TRUTH, 0.3, 0.02))
    study.live_draft = False
    label_seconds(study, range(0, 600, 6))
    label_seconds(study, [frame // 4 for frame in study.spot_check("v", 40, seed=0)])
    result = retrain(study)
    assert (result.report.basis, result.report.tools[0].old.f1) == ("spot-check", 0)
    assert 80 < result.report.changes.seconds_by_track["A"] < 120
    assert result.summary.index("it changes A for") < result.summary.index("A: F1 0.00 before")


def test_confirming_a_tool_page_does_not_label_out_of_body(study):
    study.tools.add("OutOfBody")
    annotations = VideoAnnotations(get_store(study), study.videos["v"])
    ReviewPage(get_store(study), annotations.tracks, [ReviewItem.from_sample(annotations, 3)]).confirm()
    assert set(study.labels("v").query("state != 'unreviewed'").tool) == {"A", "B"}


def test_a_cached_draft_is_reused_until_an_input_changes(study, monkeypatch):
    video, calls, predict_scores = study.videos["v"], [], gaussian_process.GaussianProcessDrafter.predict_scores
    monkeypatch.setattr(
        gaussian_process.GaussianProcessDrafter,
        "predict_scores",
        lambda *arguments: calls.append(arguments) or predict_scores(*arguments),
    )
    cache_directory = get_store(study).get_cache(video).directory

    def compute_scores():
        return DraftEngine().load_annotations(get_store(study), video).draft.scores

    def reverse_embeddings():
        (file,) = cache_directory.glob("looks-*")
        save_embeddings(file, load_embeddings(file, video.samples)[::-1])

    changes = [
        lambda: label_seconds(study, [10, 90]),
        lambda: import_scores(study, np.where(TRUTH, 0.3, 0.02)),
        lambda: label_seconds(study, [290]),
        study.undo,
        reverse_embeddings,
        lambda: next(cache_directory.glob("draft-*")).write_bytes(b"damaged"),
    ]
    for change in changes:
        change()
        calls.clear()
        computed, cached = compute_scores(), compute_scores()
        assert len(calls) == 1
        next(cache_directory.glob("draft-*")).unlink()
        np.testing.assert_array_equal(computed, cached)
        np.testing.assert_array_equal(computed, compute_scores())
