"""Actions that open the review window, one for each type of queue."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ...editing.editor import Editor
from ...editing.gestures import NothingToDoError
from ...errors import ZibnetError
from ...project.store import Store
from ...review import queues, search
from ...review.privacy_review import PrivacyReview
from ...review.queues import ReviewQueue
from ...tracks.labels import get_states_at
from ...tracks.tools import OUT_OF_BODY, Track, TrackGroup
from ...workflows.compare import AgreementResult, compare_annotators
from .. import dialogs
from ..commands import APPROVE_ALL_CONDITION, approve_recording
from ..state.session import Session
from .window import ReviewWindow

_REVIEW_ANSWER, _APPROVE_ALL_ANSWER = "Review it", "This whole recording is safe"


def _open_review_window(session: Session, editor: Editor, create_queue: Callable[[], ReviewQueue]) -> None:
    """Open the window as soon as the draft includes the latest edit."""

    def show_window() -> None:
        if editor is session.editor and not any(w.isVisible() for w in session.window.findChildren(ReviewWindow)):
            with session.status.catch_errors():
                ReviewWindow(session, editor, create_queue()).open()

    if session.draft_updater:
        session.draft_updater.call_when_current(show_window)


def open_guided_review(session: Session, editor: Editor) -> None:
    if updater := session.draft_updater:
        create_queue = partial(queues.GuidedReviewQueue, editor.annotations, get_kernel=updater.get_kernel)
        _open_review_window(session, editor, lambda: create_queue(editor.non_phase_tracks))


def open_spot_check(session: Session, editor: Editor) -> None:
    _open_review_window(session, editor, lambda: queues.SpotCheckQueue(editor.annotations, editor.non_phase_tracks))


def open_disputed_labels(session: Session, editor: Editor) -> None:
    """Review the labels that the compared second read disputes, or else those that the model disputes."""
    annotations, tracks, comparison = editor.annotations, editor.non_phase_tracks, editor.comparison
    if comparison is None:
        return _open_review_window(session, editor, lambda: queues.create_model_dispute_queue(annotations, tracks))
    other_spans = [comparison.states[track.id] for track in annotations.tracks]
    _open_disagreements(session, editor, comparison.reader, get_states_at(other_spans, editor.timebase.sample_frames))


def _open_disagreements(session: Session, editor: Editor, other_name: str, other_states: np.ndarray) -> None:
    arguments = editor.annotations, editor.non_phase_tracks, other_name, other_states
    _open_review_window(session, editor, lambda: queues.create_disagreement_queue(*arguments))


def open_out_of_body_review(session: Session, editor: Editor) -> None:
    tools = editor.project.tools
    if tools.out_of_body is None:
        question = (
            f"Frames leave as pictures only once they are approved. A review adds the track {OUT_OF_BODY}, and shows "
            f"them to you. {APPROVE_ALL_CONDITION}"
        )
        answer = dialogs.ask_question(session.window, question, _REVIEW_ANSWER, _APPROVE_ALL_ANSWER)
        if answer == _APPROVE_ALL_ANSWER:
            approve_recording(session)
        if answer != _REVIEW_ANSWER:
            return
        retired = next((track for track in tools.get_user_tracks() if track.group == TrackGroup.OUT_OF_BODY), None)
        tools.update(retired.name, retired=False) if retired else tools.add(OUT_OF_BODY)
        session.refresh()
    (track,) = editor.annotations.get_group_tracks(TrackGroup.OUT_OF_BODY)
    _open_review_window(session, editor, lambda: PrivacyReview(editor.annotations, track, editor.selection))


def open_tool_search(session: Session, editor: Editor) -> None:
    """Search for the selected track within the selection if there is one, and otherwise in all videos."""
    annotations, track = editor.annotations, _get_selected_tool(editor)
    if span := editor.selection:
        return _open_review_window(session, editor, partial(queues.create_selection_queue, annotations, track, span))
    _run_search(session, editor, partial(search.search_by_score, track=track, progress=session.background.progress))


def open_similarity_search(session: Session, editor: Editor) -> None:
    track, video, progress = _get_selected_tool(editor), editor.annotations.video, session.background.progress
    sample = editor.timebase.frame_to_sample(editor.frame)
    _run_search(session, editor, lambda project: search.search_by_similarity(project, track, video, sample, progress))


def _get_selected_tool(editor: Editor) -> Track:
    """Reject the phase row: one image does not identify its phase, and per-sample answers would fragment phases."""
    if editor.is_phase_row_selected:
        raise NothingToDoError("These pages look for a tool, not a phase. Select one with Up and Down.")
    return editor.selected_track


def _run_search(session: Session, editor: Editor, create_queue: Callable[[Store], ReviewQueue]) -> None:
    session.run_in_background(create_queue, lambda queue: _open_review_window(session, editor, lambda: queue))


def open_file_comparison(session: Session, editor: Editor) -> None:
    video = editor.annotations.video

    def on_compared(results: list[AgreementResult]) -> None:
        agreement = next((result for result in results if result.video == video), None)
        if agreement is None:
            raise ZibnetError(f"That file holds the labels of {results[0].video.name}; open that video first.")
        session.agreement = agreement
        session.project_changed.emit()
        _open_disagreements(session, editor, "The file", agreement.stack_other_states(editor.annotations.tracks))

    if files := dialogs.choose_label_files(session.window, "Choose the other annotator's export"):
        session.run_in_background(
            lambda project: compare_annotators(project, files[0], fallback_video=video.name), on_compared
        )
