"""Label edits, undo and redo, in one session and in several."""

import tempfile
import threading
from pathlib import Path

import numpy as np
import pytest
from helpers import EDGE_CASE_VIDEO_DIRECTORY, get_frame_states
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from napari_zibnet import Project, ZibnetError
from napari_zibnet.api.project import get_store

span_strategy = st.tuples(st.integers(0, 49), st.integers(1, 50)).filter(lambda span: span[0] < span[1])


class EditHistoryMachine(RuleBasedStateMachine):
    """Compares the stored labels with a reference array of shape (frames, tools) after random edits."""

    def __init__(self):
        super().__init__()
        self.directory = tempfile.TemporaryDirectory()
        self.project = Project.create(Path(self.directory.name), ["A", "B"])
        self.project.add_video(EDGE_CASE_VIDEO_DIRECTORY / "part2.mp4", "v")
        self.project.live_draft = False
        self.undo_stack, self.redo_stack = [np.full((50, 2), -1)], []

    def teardown(self):
        self.project.close()
        self.directory.cleanup()

    def record_edit(self, states, is_undo_step):
        if is_undo_step:
            self.undo_stack.append(states)
            self.redo_stack.clear()

    @rule(tool_index=st.integers(0, 1), span=span_strategy, present=st.booleans())
    def label_span(self, tool_index, span, present):
        self.project.label("v", "AB"[tool_index], *span, present=present)
        states = self.undo_stack[-1].copy()
        states[slice(*span), tool_index] = present
        self.record_edit(states, True)

    @rule(span=span_strategy)
    def confirm_span(self, span):
        self.project.confirm("v", *span)
        states = self.undo_stack[-1].copy()
        states[slice(*span)] = np.maximum(states[slice(*span)], 0)
        self.record_edit(states, (states != self.undo_stack[-1]).any())

    @rule(span=span_strategy)
    def clear_span(self, span):
        self.project.clear("v", *span)
        states = self.undo_stack[-1].copy()
        states[slice(*span)] = -1
        self.record_edit(states, (states != self.undo_stack[-1]).any())

    @rule()
    def undo_edit(self):
        assert (self.project.undo() is not None) == (len(self.undo_stack) > 1)
        if len(self.undo_stack) > 1:
            self.redo_stack.append(self.undo_stack.pop())

    @rule()
    def redo_edit(self):
        assert (self.project.redo() is not None) == bool(self.redo_stack)
        if self.redo_stack:
            self.undo_stack.append(self.redo_stack.pop())

    @rule()
    def reopen_project(self):
        self.project.close()
        self.project = Project.open(self.directory.name)

    @invariant()
    def check_labels_equal_reference_array(self):
        assert np.array_equal(get_frame_states(self.project, "v"), self.undo_stack[-1])


TestEditHistoryMachine = EditHistoryMachine.TestCase
TestEditHistoryMachine.settings = settings(max_examples=30, stateful_step_count=30)


def test_undo_preserves_the_edits_of_another_session(project):
    with Project.open(project.path) as other_session:
        project.label("clip", "Hook", 0, 100)
        other_session.label("clip", "Hook", 40, 60)
        other_session.label("clip", "Grasper", 0, 10, present=False)
        project.undo()
        assert project.undo() is None
    states = get_frame_states(project, "clip")
    assert np.flatnonzero(states[:, 1] == 1).tolist() == list(range(40, 60))
    assert (states[:10, 0] == 0).all()


def test_concurrent_writers_lose_no_edit(project):
    def write_alternate_frames(parity):
        with Project.open(project.path, f"writer {parity}") as writer:
            for frame in range(parity, 80, 2):
                writer.label("clip", "Hook", frame, frame + 1, present=bool(parity))

    threads = [threading.Thread(target=write_alternate_frames, args=(parity,)) for parity in (0, 1)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert get_frame_states(project, "clip")[:80, 1].tolist() == [0, 1] * 40


def test_labels_record_annotator_and_source(project):
    project.label("clip", "hook", 10, 20)
    get_store(project).history.session.annotator = "second"
    project.confirm("clip", 0, 30)
    rows = project.labels("clip").query("tool == 'Hook'")[["start_frame", "state", "source", "annotator"]]
    assert rows.to_numpy().tolist() == [
        [0, "absent", "confirmed", "second"],
        [10, "present", "corrected", "first"],
        [20, "absent", "confirmed", "second"],
        [30, "unreviewed", "", ""],
    ]


@pytest.mark.parametrize(
    "arguments",
    [
        ("clip", "Hook", 5, 5),
        ("clip", "Hook", -1, 5),
        ("clip", "Hook", 0, 251),
        ("clip", "Saw", 0, 5),
        ("x", "Hook", 0, 5),
    ],
)
def test_an_invalid_edit_raises_and_stores_nothing(project, arguments):
    with pytest.raises(ZibnetError):
        project.label(*arguments)
    assert (get_frame_states(project, "clip") == -1).all()


def test_renaming_moving_and_retiring_a_tool_preserves_its_labels(project):
    project.label("clip", "Hook", 0, 25)
    project.tools.update("Hook", new_name="'); DROP TABLE labels;--", colour="#102030")
    project.tools.move("'); DROP TABLE labels;--", 0)
    project.tools.update(project.tools.names[0], retired=True)
    assert project.tools.names == ["Grasper", "SpecimenBag"]
    project.tools.update("'); DROP TABLE labels;--", retired=False)
    assert get_frame_states(project, "clip")[0].tolist() == [1, -1, -1]
    with pytest.raises(ZibnetError, match="already a tool"):
        project.tools.add("specimen bag")


def test_undo_does_not_restore_a_label_that_another_session_undid(project):
    project.label("clip", "Hook", 0, 10, present=False)
    with Project.open(project.path, "second") as other_session:
        project.label("clip", "Hook", 0, 20)
        other_session.label("clip", "Hook", 0, 20)
        project.undo()
        other_session.undo()
    assert get_frame_states(project, "clip")[[0, 10], 1].tolist() == [0, -1]


def test_an_unscored_span_is_not_confirmed_as_absent(tmp_path, clip):
    with Project.create(tmp_path) as starter_project:
        starter_project.add_video(clip)
        with pytest.raises(ZibnetError, match="analyze it"):
            starter_project.confirm("clip", 0, 25)
