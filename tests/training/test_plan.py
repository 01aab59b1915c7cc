import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_zibnet import Project, TrainSettings, analyze, retrain
from napari_zibnet.project.versions import TrainingRecord
from napari_zibnet.tracks.smoothing import TrackRule
from napari_zibnet.tracks.spans import Spans, find_runs
from napari_zibnet.tracks.tools import Track, TrackGroup
from napari_zibnet.training.examples import TrainingExamples, encode_sample_keys
from napari_zibnet.training.plan import TrainingHistory, create_training_plan

TRACKS = [
    Track(index, group, f"T{index}", "", "", False, 0, None)
    for index, group in enumerate([TrackGroup.TOOLS, TrackGroup.OUT_OF_BODY])
]


def create_examples(sample_counts):
    sample_keys = np.concatenate(
        [encode_sample_keys(video, np.arange(sample_count)) for video, sample_count in enumerate(sample_counts)]
    )
    states = np.column_stack([sample_keys % 2, sample_keys % 7 == 0]).astype(np.int8)
    return TrainingExamples(TRACKS, sample_keys, states, np.ones(states.shape, int), sample_keys < 0, sample_keys < 0)


@given(
    st.lists(st.tuples(st.integers(200, 500), st.sampled_from([0, 0, 0.2, 0.5])), min_size=1, max_size=5),
    st.integers(0, 9),
    st.sampled_from([0.25, 1, 2]),
)
def test_held_out_samples_are_new_to_both_models(videos, seed, sample_rate):
    sample_counts = dict(enumerate(sample_count for sample_count, _ in videos))
    coverage = {
        video: Spans.from_interval(0, int(sample_count * covered_fraction), 1)
        for video, (sample_count, covered_fraction) in enumerate(videos)
    }
    examples = create_examples(sample_counts.values())
    plan = create_training_plan(
        examples,
        TrainingHistory(training_record=TrainingRecord(coverage, {}, 1)),
        TrainSettings(seed=seed),
        sample_rate,
        sample_counts,
    )
    held_out = plan.examples.select_by_keys(plan.examples.sample_keys[(plan.validation_labels >= 0).any(axis=1)])
    assert len(held_out) >= 10
    assert plan.validation_basis == (
        "videos" if sum(covered_fraction == 0 for _, covered_fraction in videos) > 1 else "blocks"
    )
    for trained in (
        examples.select_by_keys(examples.sample_keys[examples.get_covered_mask(coverage)]),
        plan.examples.select_by_keys(plan.examples.sample_keys[plan.trial_training_mask]),
    ):
        assert np.abs(held_out.sample_keys[:, None] - trained.sample_keys).min(initial=99) > 8 * sample_rate
        assert plan.validation_basis == "blocks" or not set(held_out.video_ids) & set(trained.video_ids)


def test_no_tool_ignores_the_out_of_body_track():
    plan = create_training_plan(create_examples([100]), TrainingHistory(), TrainSettings(), 1, {0: 100})
    assert np.array_equal(plan.targets[:, -1], 1 - plan.targets[:, 0])


def label_video(project, name, presence):
    edges = project.videos.get_timebase(project.videos[name]).sample_edges.tolist()
    for state in (False, True):
        for start, stop in zip(*find_runs(presence[:, 0] == state), strict=True):
            project.label(name, "A", edges[start], edges[stop], state)


@pytest.mark.parametrize("sample_rate", [0.25, 2])
def test_whole_videos_are_held_out_and_validated_on_smoothed_tracks(tmp_path, add_made_up_video, sample_rate):
    presence = np.arange(60)[:, None] // 10 % 2 == 1
    with Project.create(tmp_path, ["A"], starter=False, sample_rate=sample_rate) as project:
        for name in "xyz":
            label_video(project, add_made_up_video(project, name, presence).name, presence)
        report = retrain(project).report
        add_made_up_video(project, "new", presence)
        analyze(project)
        assert (report.basis, report.tools[0].present, report.tools[0].new.f1) == ("videos", 30, 1)
        assert "A: F1 1.00, on 60 samples" in report.validation_message
        assert np.array_equal(project.tracks("new"), presence)


def test_a_retrain_fits_a_rule_to_noisy_scores(tmp_path, add_made_up_video):
    presence = np.arange(400)[:, None] // 40 % 2 == 1
    with Project.create(tmp_path, ["A"], starter=False) as project:
        for name in "xy":
            label_video(project, add_made_up_video(project, name, presence, clarity=18).name, presence)
        (rule,) = retrain(project, TrainSettings(psi=60)).version.rules.values()
    assert rule != TrackRule()
    assert rule.radius_seconds > TrackRule().radius_seconds or rule.min_duration_seconds
