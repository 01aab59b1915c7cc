"""Approvals: how they are granted, revoked and migrated, and that no other edit releases a frame."""

import shutil
import sqlite3
import tempfile
from contextlib import closing, nullcontext, suppress
from pathlib import Path

import numpy as np
import pytest
from helpers import EDGE_CASE_VIDEO_DIRECTORY, create_uniform_timebase, run_cli
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from napari_zibnet import Project, ZibnetError, import_labels
from napari_zibnet.api.project import get_store
from napari_zibnet.drafts.computation import DraftEngine
from napari_zibnet.privacy.redaction import plan_redaction
from napari_zibnet.review import queues
from napari_zibnet.review.page import ReviewItem, ReviewPage
from napari_zibnet.review.privacy_review import PrivacyReview
from napari_zibnet.tracks.privacy import get_thumbnail_frames
from napari_zibnet.tracks.spans import PRESENT

FRAME_COUNT = 200


def create_project(directory, sample_rate=1.0):
    project = Project.create(directory, ["Hook", "OutOfBody"], starter=False, sample_rate=sample_rate)
    project.add_video(EDGE_CASE_VIDEO_DIRECTORY / "plain.mp4", "v")
    project.live_draft = False
    return project


def get_released_ranges(project, name="v"):
    video = project.videos[name]
    released = plan_redaction(get_store(project), video, (0, video.frames), use_model=False).released
    return [(start, stop) for start, stop, _ in released]


def open_privacy_page(project, selection=None):
    annotations = DraftEngine().load_annotations(get_store(project), project.videos["v"])
    review = PrivacyReview(annotations, project.tools.out_of_body, selection)
    return review.create_page(get_store(project), review.get_next_items())


def flip_items(page, first_index, last_index):
    page.move_cursor(first_index)
    page.move_cursor(last_index, extend=True)
    page.flip_track(page.tracks[-1])


@pytest.fixture
def study(tmp_path):
    with create_project(tmp_path / "study") as project:
        yield project


@pytest.mark.parametrize("fps", [0.25, 4, 25, 30000 / 1001])
def test_thumbnails_are_at_most_a_second_or_a_frame_apart_and_include_both_ends(fps):
    edges = create_uniform_timebase(500, fps).frame_edges
    frames = get_thumbnail_frames(edges)
    assert (frames[0], frames[-1]) == (0, 499)
    assert np.diff(edges[frames]).max() <= max(1.002, 1 / fps)


@pytest.mark.parametrize("sample_rate", [0.1, 1, 3])
def test_a_page_approves_only_between_two_unmarked_thumbnails(tmp_path, sample_rate):
    with create_project(tmp_path / "study", sample_rate) as project:
        page = open_privacy_page(project)
        assert [item.span[0] for item in page.items] == [*range(0, 200, 25), 199]
        flip_items(page, 2, 2)
        page.move_cursor(6)
        page.toggle_skipped()
        page.confirm()
        assert get_released_ranges(project) == [(0, 26), (75, 126), (175, 200)]

        page = open_privacy_page(project)
        assert [item.span[0] for item in page.items] == [125, 150, 175]
        page.confirm()
        assert get_released_ranges(project) == [(0, 26), (75, 200)]
        project.undo()
        assert get_released_ranges(project) == [(0, 26), (75, 126), (175, 200)]


def test_consecutive_pages_leave_no_gap(study):
    open_privacy_page(study, (0, 76)).confirm()
    open_privacy_page(study, (100, 200)).confirm()
    assert get_released_ranges(study) == [(0, 200)]


def test_flipping_adjacent_items_twice_approves_nothing_and_preserves_the_label_between(study):
    study.label("v", "OutOfBody", 30, 40)
    page = open_privacy_page(study, (0, 200))
    flip_items(page, 1, 2)
    flip_items(page, 1, 2)
    assert get_released_ranges(study) == []
    page.confirm()
    assert get_released_ranges(study) == [(0, 26), (50, 200)]


def test_confirming_while_adjudicating_preserves_out_of_body_labels(study):
    study.label("v", "OutOfBody", 30, 40)
    with study.adjudicating():
        open_privacy_page(study, (0, 200)).confirm()
    assert study.labels().query("state == 'present'")[["start_frame", "stop_frame"]].values.tolist() == [[30, 40]]
    assert get_released_ranges(study) == [(0, 26), (50, 200)]


def test_an_out_of_body_label_in_any_layer_permanently_revokes_an_approval(study):
    study.approve_frames("v", 0, 100)
    with study.second_read("second"):
        study.label("v", "OutOfBody", 30, 40)
        study.undo()
    assert get_released_ranges(study) == [(0, 30), (40, 100)]
    study.undo()
    assert get_released_ranges(study) == []
    study.redo()
    assert get_released_ranges(study) == [(0, 30), (40, 100)]


def test_the_command_approves_and_revokes_without_an_out_of_body_track(project):
    assert "10.0 of 10.0 s" in run_cli("approve", project.path, "clip").stdout
    run_cli("approve", project.path, "clip", "--frames", 50, 60, "--revoke")
    assert get_released_ranges(project, "clip") == [(0, 50), (60, 250)]
    with pytest.raises(ZibnetError, match="not a span"):
        project.approve_frames("clip", 0, 251)


span_strategy = st.tuples(st.integers(0, FRAME_COUNT - 1), st.integers(1, FRAME_COUNT)).map(
    lambda pair: (pair[0], min(pair[0] + pair[1], FRAME_COUNT))
)
mode_strategy = st.sampled_from(["project", "second read", "adjudication"])


class NonApprovingEditsMachine(RuleBasedStateMachine):
    """Checks that, after one approval by another annotator, no other kind of edit releases an additional frame."""

    @initialize(
        sample_rate=st.sampled_from([0.2, 1.0]),
        approved_span=span_strategy,
        out_of_body=span_strategy,
        by_review=st.booleans(),
    )
    def create_approved_project(self, sample_rate, approved_span, out_of_body, by_review):
        self.directory = Path(tempfile.mkdtemp())
        with create_project(self.directory / "study", sample_rate) as project:
            project.label("v", "OutOfBody", *out_of_body)
            get_store(project).history.session.annotator = "lead"
            if by_review:
                open_privacy_page(project, approved_span).confirm()
            else:
                project.approve_frames("v", *approved_span)
        self.project = Project.open(self.directory / "study")
        get_store(self.project).database.execute("PRAGMA synchronous = OFF")
        self.was_released = self.get_released_mask()

    def teardown(self):
        if hasattr(self, "project"):
            self.project.close()
            shutil.rmtree(self.directory)

    def get_released_mask(self):
        redaction = plan_redaction(get_store(self.project), self.project.videos["v"], (0, FRAME_COUNT), use_model=False)
        return redaction.released.get_values_at(np.arange(FRAME_COUNT)) == PRESENT

    def enter_mode(self, mode):
        if mode == "project":
            return nullcontext()
        return self.project.second_read("second") if mode == "second read" else self.project.adjudicating()

    @rule(mode=mode_strategy, span=span_strategy, is_present=st.booleans())
    def label_span(self, mode, span, is_present):
        with self.enter_mode(mode):
            self.project.label("v", "OutOfBody", *span, is_present)

    @rule(mode=mode_strategy, span=span_strategy)
    def confirm_span(self, mode, span):
        with self.enter_mode(mode):
            self.project.confirm("v", *span, tracks=["Hook", "OutOfBody"])

    @rule(mode=mode_strategy, span=span_strategy)
    def clear_span(self, mode, span):
        with self.enter_mode(mode):
            self.project.clear("v", *span, "OutOfBody")

    @rule(gesture=st.sampled_from(["delete_segment", "fill_gap", "move_boundary"]), span=span_strategy)
    def edit_segment(self, gesture, span):
        with suppress(ZibnetError):  # there may be no segment
            getattr(self.project, gesture)("v", "OutOfBody", span[0])

    @rule(mode=mode_strategy, is_recheck=st.booleans(), flip_count=st.integers(0, 2))
    def confirm_other_page(self, mode, is_recheck, flip_count):
        with self.enter_mode(mode):
            annotations = DraftEngine().load_annotations(get_store(self.project), self.project.videos["v"])
            items = queues.create_selection_queue(
                annotations, annotations.tracks[-1], (0, FRAME_COUNT)
            ).get_next_items()
            page = ReviewPage(get_store(self.project), annotations.tracks[-1:], items, is_recheck=is_recheck)
            for _ in range(flip_count):
                flip_items(page, 0, 1)
            page.confirm()

    @rule(mode=mode_strategy, flip_count=st.integers(1, 2))
    def flip_on_privacy_page(self, mode, flip_count):
        with self.enter_mode(mode):
            page = open_privacy_page(self.project, (0, FRAME_COUNT))
            for _ in range(flip_count):
                flip_items(page, 1, 4)

    @rule(span=span_strategy, state=st.sampled_from(["present", "absent"]))
    def import_file(self, span, state):
        file = self.directory / "v.csv"
        file.write_text("tool,start_frame,stop_frame,state\nOutOfBody,{},{},{}".format(*span, state), encoding="utf-8")
        import_labels(self.project, [file], overwrite=True)

    @rule(mode=mode_strategy, is_redo=st.booleans())
    def step_history(self, mode, is_redo):
        with self.enter_mode(mode):
            self.project.redo() if is_redo else self.project.undo()

    @rule()
    def retire_track(self):
        self.project.tools.update("OutOfBody", retired=True)
        self.check_nothing_new_is_released()
        self.project.tools.update("OutOfBody", retired=False)

    @invariant()
    def check_nothing_new_is_released(self):
        is_released = self.get_released_mask()
        assert not (is_released & ~self.was_released).any()
        self.was_released = is_released


TestNonApprovingEditsMachine = NonApprovingEditsMachine.TestCase
TestNonApprovingEditsMachine.settings = settings(max_examples=25, stateful_step_count=15)


def test_a_page_alters_no_frame_exact_label_that_was_not_flipped(study):
    study.label("v", "Hook", 0, 100, present=False)
    study.label("v", "Hook", 30, 45)
    annotations = DraftEngine().load_annotations(get_store(study), study.videos["v"])

    def get_segments():
        return study.labels().query("state == 'present'")[["start_frame", "stop_frame"]].values.tolist()

    ReviewPage(get_store(study), annotations.tools, [ReviewItem.from_sample(annotations, 1)], is_recheck=True).confirm()
    assert get_segments() == [[30, 45]]
    with study.adjudicating():
        ReviewPage(get_store(study), annotations.tools, [ReviewItem.from_sample(annotations, 1)]).confirm()
    assert get_segments() == [[30, 45]]
    page = ReviewPage(get_store(study), annotations.tools, [ReviewItem.from_sample(annotations, 1)])
    flip_items(page, 0, 0)
    assert get_segments() == [[25, 45]]
    flip_items(page, 0, 0)
    assert get_segments() == [[30, 45]]


@pytest.mark.parametrize(
    ("sample_rate", "description", "source", "expected"),
    [
        (1, "16 pictures confirmed", "confirmed", [(0, 76), (125, 376)]),
        (0.5, "16 pictures confirmed", "confirmed", []),
        (1, "12 pictures confirmed", "confirmed", []),
        (1, "16 pictures confirmed", "adjudicated", []),
        (1, "OutOfBody confirmed, 0:00–0:16", "confirmed", []),
        (1, "OutOfBody absent, 16 pictures", "corrected", []),
        (1, "Import", "imported", []),
    ],
)
def test_migration_approves_only_frames_confirmed_on_a_privacy_page(
    tmp_path, sample_rate, description, source, expected
):
    directory = shutil.copytree(Path(__file__).parents[1] / "project" / "format-2", tmp_path / "project")
    with closing(sqlite3.connect(directory / "project.sqlite")) as connection, connection:
        connection.execute("UPDATE project SET sample_rate = ?", (sample_rate,))
        connection.execute("DELETE FROM labels WHERE track = 7")  # OutOfBody
        connection.execute("INSERT INTO edits VALUES (900, 1, 'a', 's', '2026', ?, 'done', NULL)", (description,))
        connection.execute("INSERT INTO origins VALUES (900, 900, ?, 'a', '')", (source,))
        connection.executemany(
            "INSERT INTO labels VALUES (1, 1, 7, ?, ?, ?, 900)", [(0, 100, 0), (100, 125, 1), (125, 400, 0)]
        )
    with Project.open(directory) as project:
        assert get_released_ranges(project, "stripes") == expected
