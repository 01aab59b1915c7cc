"""Second reads, agreement, adjudication and flags."""

import tempfile
from contextlib import nullcontext

import numpy as np
import pytest
from helpers import EDGE_CASE_VIDEO_DIRECTORY, get_frame_states, run_cli
from hypothesis import example, given, settings
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score

from napari_zibnet import Project, analyze, retrain
from napari_zibnet.api.project import get_store
from napari_zibnet.review.reads import get_first_read
from napari_zibnet.tracks.labels import get_states_at
from napari_zibnet.training.examples import collect_examples


@pytest.fixture
def two_read_project(tmp_path, clip):
    with Project.create(tmp_path, ["Hook"], starter=False, phases=["A", "B", "C"]) as project:
        project.add_video(clip)
        for reader, hook_stop, phase_b_start in ((None, 100, 50), ("Second", 150, 75)):
            with project.second_read(reader) if reader else nullcontext():
                project.label("clip", "Hook", 0, hook_stop)
                project.label("clip", "Hook", hook_stop, 250, present=False)
                for phase, start in (("A", 0), ("B", phase_b_start), ("C", 200)):
                    project.label("clip", phase, start, 250)
        yield project


def test_kappa_for_tools_and_phases(two_read_project):
    agreement = two_read_project.agreement("second")
    assert agreement.kappa["Hook"] == pytest.approx(cohen_kappa_score(list("1111000000"), list("1111110000")))
    assert agreement.kappa["Phase"] == pytest.approx(cohen_kappa_score(list("AABBBBBBCC"), list("AAABBBBBCC")))
    assert agreement.differing.tolist() == [2, 1]
    assert f"{agreement.kappa['Hook']:.3f}" in run_cli("reads", two_read_project.path).stdout


def test_adjudication_sets_the_projects_labels_and_leaves_both_reads(two_read_project):
    project, expected = two_read_project, two_read_project.agreement("Second")
    with project.adjudicating():
        project.label("clip", "Hook", 100, 150)
        project.label("clip", "Hook", 125, 175, present=False)
        project.label("clip", "A", 50, 75)
        project.clear("clip", 0, 25)
    assert get_frame_states(project, "clip")[::25, 0].tolist() == [-1, 1, 1, 1, 1, 0, 0, 0, 0, 0]
    assert project.agreement("Second").equals(expected)
    for _ in range(4):
        project.undo()
    assert get_frame_states(project, "clip")[::25, 0].tolist() == [1] * 4 + [0] * 6
    assert project.agreement("Second").equals(expected)


@pytest.mark.parametrize("is_adjudicated_again", [False, True])
def test_an_edit_over_an_adjudicated_phase_keeps_the_first_read(two_read_project, is_adjudicated_again):
    project, expected = two_read_project, two_read_project.agreement("Second")
    with project.adjudicating():
        project.label("clip", "B", 50, 200, present=False)
    project.label("clip", "A", 50, 200)
    if is_adjudicated_again:
        with project.adjudicating():
            project.label("clip", "C", 50, 200)
    assert project.agreement("Second").equals(expected)


def test_a_redo_after_edits_from_another_connection_leaves_one_phase(two_read_project):
    with Project.open(two_read_project.path, "other") as other:
        two_read_project.label("clip", "A", 0, 50, present=False)
        other.label("clip", "B", 0, 50)
        two_read_project.undo()
        other.undo()
        other.redo()
    phases = [two_read_project.tools[name] for name in "ABC"]
    states = get_store(two_read_project).get_sample_states(two_read_project.videos["clip"], tracks=phases)
    assert states[0].tolist() == [1, 0, 0]


PHASE_EDITS = st.tuples(
    st.integers(0, 1),
    st.sampled_from(["plain", "adjudication", "second read"]),
    st.sampled_from(["present", "present", "absent", "clear", "undo", "redo"]),
    st.sampled_from("ABC"),
    st.sampled_from([(0, 50), (0, 30), (20, 50), (10, 40)]),
)


@settings(max_examples=20)
@given(st.lists(PHASE_EDITS, min_size=10, max_size=30))
@example(
    [
        (0, "plain", "present", "A", (0, 50)),
        (0, "adjudication", "absent", "A", (0, 30)),
        (0, "plain", "present", "B", (20, 50)),
    ]
)
def test_no_read_has_two_phases_at_one_frame(edits):
    with (
        tempfile.TemporaryDirectory() as directory,
        Project.create(directory, ["Hook"], starter=False, phases=["A", "B", "C"]) as first_connection,
        Project.open(directory, "other") as second_connection,
    ):
        video = first_connection.add_video(EDGE_CASE_VIDEO_DIRECTORY / "part2.mp4", "v")
        second_layer = get_store(first_connection).layers.get_or_create_layer("Second")
        for connection_index, mode, action, phase, span in edits:
            project = (first_connection, second_connection)[connection_index]
            modes = {
                "plain": nullcontext(),
                "adjudication": project.adjudicating(),
                "second read": project.second_read("Second"),
            }
            with modes[mode]:
                if action in ("undo", "redo"):
                    getattr(project, action)()
                elif action == "clear":
                    project.clear("v", *span, phase)
                else:
                    project.label("v", phase, *span, present=action == "present")
            history = get_store(project).history
            for read in (
                history.read_tracks(video.id),
                get_first_read(get_store(project), video),
                history.read_tracks(video.id, second_layer),
            ):
                states = get_states_at([labels.states for labels in read.values()], np.arange(video.frames))
                assert (states == 1).sum(axis=1).max() <= 1


def test_a_second_read_uses_no_model_trained_on_the_first_read(demo, tmp_path, add_made_up_video):
    add_made_up_video(demo, "unlabelled", np.zeros((8, 1)))
    with demo.second_read("Second"):
        analyze(demo)
        assert not demo.tracks("demo").any(axis=None)
        assert demo.scores("unlabelled").notna().all(axis=None)
        assert (set(demo.labels("demo").state), demo.undo()) == ({"unreviewed"}, None)
        demo.label("demo", "Hook", 0, 3000)
        assert retrain(demo).report.labelled_samples == 48
    assert get_frame_states(demo, "demo")[0].tolist() == [0, 0, 0]


def test_a_flag_is_listed_left_out_of_training_and_undone(demo):
    demo.flag("demo", 250, 500, "Smoke;\nis that <b>the hook?")
    assert demo.flags().to_numpy().tolist() == [["demo", 250, 500, "Smoke; is that <b>the hook?", "first"]]
    assert collect_examples(get_store(demo), list(demo.tools))[0].samples.tolist() == [*range(10), *range(20, 48)]
    assert "<b>the hook?" in run_cli("flags", demo.path).stdout
    demo.undo()
    assert demo.flags().empty
