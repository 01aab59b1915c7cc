"""Spot checks, and their estimates after the draft changes."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest

from napari_zibnet import Project, ZibnetError, analyze, import_labels, report, retrain
from napari_zibnet.api.project import get_store
from napari_zibnet.drafts.computation import DraftEngine
from napari_zibnet.review.draft_quality import assess_draft
from napari_zibnet.review.page import ReviewItem, ReviewPage
from napari_zibnet.review.quality import get_error_estimates
from napari_zibnet.training.examples import collect_examples

SAMPLES = np.arange(120)
TRUTH = SAMPLES % 60 >= 40
ACCURATE_SCORES = np.where(TRUTH, 0.8, 0.2)


def import_scores(project, scores):
    file = project.path / "v_pred.txt"
    pd.DataFrame({"Frame": SAMPLES * 4, "A": scores, "B": 0.02}).to_csv(file, index=False)
    import_labels(project, [file])


@pytest.fixture
def study(tmp_path, add_made_up_video):
    """120 s at 4 frames a second, with a correct draft."""
    with Project.create(tmp_path / "p", ["A", "B"], starter=False) as project:
        add_made_up_video(project, "v", TRUTH[:, None])
        analyze(project)
        import_scores(project, ACCURATE_SCORES)
        yield project


def label_frames(project, frames):
    for frame in frames:
        project.label("v", "A", frame, frame + 4, bool(TRUTH[frame // 4]))


def load_annotations(project):
    return DraftEngine().load_annotations(get_store(project), project.videos["v"])


def count_wrong_seconds(project):
    return int((project.tracks("v")["A"] != TRUTH).sum())


def test_labels_that_update_the_draft_do_not_invalidate_the_check(study):
    import_scores(study, np.where(TRUTH, 0.3, 0.02))
    label_frames(study, study.spot_check("v", 30, seed=0))
    estimate, quality = assess_draft(load_annotations(study)).estimates["A"], study.quality("v").loc["A"]
    assert quality.low <= TRUTH.sum() <= quality.high
    assert estimate.changed_seconds > 0
    assert estimate.low <= count_wrong_seconds(study) <= estimate.high == quality.current_high


def test_a_sensitivity_change_raises_the_estimate_by_the_flipped_seconds(study):
    study.live_draft = False
    label_frames(study, study.spot_check("v", 30, seed=0))
    before = assess_draft(load_annotations(study)).estimates["A"]
    study.tools.adjust("A", sensitivity=-2.0)
    after, wrong_seconds = assess_draft(load_annotations(study)).estimates["A"], count_wrong_seconds(study)
    assert (before.wrong, before.changed_seconds) == (0, 0)
    assert before.high < wrong_seconds == after.wrong == after.changed_seconds
    assert (after.low, after.high) == pytest.approx((wrong_seconds - before.high, wrong_seconds + before.high))


def test_later_labels_widen_the_estimate(study):
    frames = study.spot_check("v", 8, seed=0)
    label_frames(study, frames)
    mislabelled = [sample for sample in SAMPLES[TRUTH][::3].tolist() if sample * 4 not in frames]
    for sample in mislabelled:
        study.label("v", "A", sample * 4, sample * 4 + 4, present=False)
    estimate = assess_draft(load_annotations(study)).estimates["A"]
    assert 0 < count_wrong_seconds(study) - len(mislabelled) == estimate.wrong <= estimate.high


def test_cleared_labels_raise_the_upper_bound(study):
    study.live_draft = False
    study.label("v", "A", 0, 80, present=False)
    label_frames(study, study.spot_check("v", 30, seed=0))
    study.clear("v", 0, 80)
    quality = study.quality("v").loc["A"]
    assert quality.current_high == pytest.approx(quality.high + 20)


def test_the_estimate_is_withheld_until_the_checked_model_is_active_again(study, tmp_path):
    study.live_draft, checked_version = False, study.models.active.number
    label_frames(study, study.spot_check("v", 30, seed=0))
    import_scores(study, 1 - ACCURATE_SCORES)
    assert "A" not in assess_draft(load_annotations(study)).estimates
    assert np.isnan(study.quality("v").current_high["A"])
    assert "the model and 90 s of the draft changed" in report(study, tmp_path / "report").page.read_text("utf-8")
    assert pd.read_csv(tmp_path / "report" / "usage.csv").spot_check_high.isna().all()
    study.models.use(checked_version)
    quality = study.quality("v").loc["A"]
    assert quality.current_high == quality.high


def test_a_retrain_that_has_not_scored_the_video_withholds_the_estimate(study):
    label_frames(study, study.spot_check("v", 30, seed=0))
    study.models.use(retrain(study).version.number)
    get_store(study).get_cache(study.videos["v"]).get_scores_file(study.models.active.uid).unlink(missing_ok=True)
    assert "has not scored" in assess_draft(load_annotations(study)).withheld_reasons["A"]


@pytest.mark.parametrize("is_adjudicating", [False, True])
def test_confirming_a_span_does_not_answer_a_check(study, is_adjudicating):
    frames = study.spot_check("v", 10, seed=0)
    with study.adjudicating() if is_adjudicating else nullcontext():
        study.confirm("v", frames[0], frames[0] + 1)
        study.confirm("v", 0, 480)
    with pytest.raises(ZibnetError, match="confirm does not answer"):
        study.quality("v")
    assert not collect_examples(get_store(study), list(study.tools))[0].is_spot_checked.any()


def test_confirming_a_page_answers_a_check(study):
    frames, annotations = study.spot_check("v", 12, seed=0), load_annotations(study)
    ReviewPage(
        get_store(study), annotations.tools, [ReviewItem.from_sample(annotations, frame // 4) for frame in frames]
    ).confirm()
    assert study.quality("v").checked_samples.tolist() == [12, 12]


def test_only_a_finished_check_replaces_a_finished_check(study):
    study.label("v", "B", 0, 480, present=False)
    label_frames(study, study.spot_check("v", 30, seed=0))
    frames = study.spot_check("v", 20, seed=1)
    label_frames(study, frames[:2])
    assert study.quality("v").checked_samples["A"] == 30
    assert assess_draft(load_annotations(study)).estimates["A"].checked_samples == 30
    label_frames(study, frames[2:])
    assert study.quality("v").checked_samples["A"] == 20


def test_a_tool_without_answers_gets_a_reason_instead_of_nan(study):
    label_frames(study, study.spot_check("v", 10, seed=0))
    assert get_error_estimates(get_store(study), study.videos["v"])[1].message == "B: not checked"
    expected = "B: no estimate, because no spot check frame is answered for it"
    assert assess_draft(load_annotations(study)).summary_lines[1] == expected
