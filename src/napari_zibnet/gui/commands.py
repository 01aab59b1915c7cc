"""Commands shared by buttons, keys and drag-and-drop."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ..editing.editor import Editor
from ..errors import Remedy, VideoError, ZibnetError
from ..jobs.messages import AnalyzeJobRequest, RetrainJobRequest
from ..project.history import Edit
from ..project.store import Store, get_default_project_directory, is_project
from ..review.privacy_review import approve_frames, describe_approvals
from ..video.container import Demuxer
from ..workflows.add import AddVideosResult, add_videos
from ..workflows.discovery import UNKNOWN_RATE_REASON, format_file_names, format_skipped_paths
from . import dialogs
from .messages import format_failure
from .new_project import NewProjectDialog
from .state.session import Session

_SPECIFY_FPS = Remedy.SPECIFY_IMAGE_SEQUENCE_FPS

APPROVE_ALL_CONDITION = (
    "Call the whole recording safe only if it never shows a person, a name or the room, as in bench footage."
)


def open_paths(session: Session, paths: Sequence[Path], *, join: bool = False) -> None:
    """Open a project directory, or add video files and directories."""
    with session.status.catch_errors():
        if paths and is_project(paths[0]):
            session.open_project(paths[0])
        elif paths and _needs_project_confirmation(session, paths):
            _ask_which_project(session, paths, join)
        elif paths:
            add_paths(session, paths, join=join)


def _needs_project_confirmation(session: Session, paths: Sequence[Path]) -> bool:
    """Return whether `paths` would add a video to a project that was reopened automatically."""
    project = session.project
    if project is None or not session.was_resumed or project.path == get_default_project_directory():
        return False
    with suppress(VideoError):  # raised for a directory of videos, which is not itself a recording
        return not all(project.videos.find_and_relink([path]) for path in paths)
    return True


def _ask_which_project(session: Session, paths: Sequence[Path], join: bool) -> None:
    def add_to_project(*, use_default: bool) -> None:
        with session.status.catch_errors():
            if use_default:
                session.close_project()
            add_paths(session, paths, join=join)

    project_name = session.require_project().path.name
    question = f"The project “{project_name}” is open from last time. Does {paths[0].name} belong to it?"
    answers = {"Keep it apart": True, "Add it to this project": False}
    dialogs.ask_question_async(session.window, question, answers, lambda answer: add_to_project(use_default=answer))


def add_paths(session: Session, paths: Sequence[Path], *, join: bool = False, fps: float | None = None) -> None:
    """Add video files or directories to the open project, or else to the default one, and open the first video."""
    if not paths:
        return
    if session.project is None or session.is_demo:
        for path in paths:  # validate first, so that an unreadable file creates no project
            if not path.is_dir():
                Demuxer(path).close()
        session.open_project(None, with_video=False)
    session.was_resumed = False
    session.status.show_message(f"Opening {paths[0].name}…")

    def add_to_project(project: Store) -> AddVideosResult:
        try:
            progress = session.background.progress
            return add_videos(project, paths, join=join, fps=fps, number_duplicates=True, progress=progress)
        except VideoError as error:
            if error.remedy is not _SPECIFY_FPS:
                raise
            return AddVideosResult(skipped=dict.fromkeys(filter(Path.is_dir, paths), UNKNOWN_RATE_REASON))

    def on_added(added: AddVideosResult) -> None:
        session.project_changed.emit()
        unknown_rate_paths = [path for path, failure in added.skipped.items() if failure.remedy is _SPECIFY_FPS]
        skipped = {path: reason for path, reason in added.skipped.items() if path not in unknown_rate_paths}
        notes = [*map(format_failure, added.failures), *format_skipped_paths(skipped)]
        if files := added.label_files:
            description = files[0].name if len(files) == 1 else f"{len(files)} label files"
            notes.append(f"Imported {description}, found with the video. Ctrl+Z takes an import back.")
        if added.videos:
            session.open_video(added.videos[0], " ".join(notes))
        else:
            session.status.show_warning(" ".join(notes))
        if unknown_rate_paths:
            _ask_image_rate(session, unknown_rate_paths, unknown_rate_paths if added.videos else paths, join)

    session.run_in_background(add_to_project, on_added)


def _ask_image_rate(session: Session, directories: Sequence[Path], pending_paths: Sequence[Path], join: bool) -> None:
    dialog = dialogs.ask_image_rate(session.window, format_file_names(directories))
    dialog.doubleValueSelected.connect(lambda fps: add_paths(session, pending_paths, join=join, fps=fps))
    dialog.rejected.connect(lambda: session.status.show_message(f"Left out {format_file_names(pending_paths)}."))


def open_chosen_videos(session: Session) -> None:
    open_paths(session, dialogs.choose_videos(session.window, "Open videos"))


def add_chosen_videos(session: Session) -> None:
    add_paths(session, dialogs.choose_videos(session.window, "Add videos"))


def add_chosen_directory(session: Session) -> None:
    if directory := dialogs.choose_directory(session.window, "Add a folder of videos or of numbered pictures"):
        add_paths(session, [directory])


def add_chosen_parts(session: Session) -> None:
    paths = dialogs.choose_videos(session.window, "Choose the files of one recording")
    if paths and (ordered_paths := dialogs.ask_part_order(session.window, paths)):
        add_paths(session, ordered_paths, join=True)


def open_chosen_project(session: Session) -> None:
    directory = dialogs.choose_directory(session.window, "Choose a project, or an empty folder for a new one")
    if directory and (is_project(directory) or NewProjectDialog(session.window, directory).exec()):
        session.open_project(directory)


def toggle_flag(session: Session, editor: Editor) -> None:
    editor.playhead.pause()
    span, question = editor.target_span, "What is unclear here? It will be left out of training."
    if flag := next((flag for flag in editor.annotations.flags if flag.start <= editor.frame < flag.stop), None):
        editor.set_flag(None, (flag.start, flag.stop))
    elif (note := dialogs.ask_text(session.window, question)) is not None:
        editor.set_flag(note, span)


def approve_recording(session: Session) -> None:
    """Approve every frame of the open video."""
    project, video = session.require_project(), session.video
    assert video is not None
    approve_frames(project, video, (0, video.frames))
    session.status.show_message(describe_approvals(project, video))


def switch_video(session: Session, offset: int) -> None:
    videos = list(session.require_project().videos)
    index = videos.index(session.video) if session.video in videos else 0
    session.open_video(videos[(index + offset) % len(videos)])


def analyze_all_videos(session: Session) -> None:
    session.submit_job(AnalyzeJobRequest())
    session.analyze_open_video()


def start_retraining(session: Session) -> None:
    if session.project is None:
        raise ZibnetError("Open a video and correct some of its tracks first.")
    if not session.jobs.has_request_type(RetrainJobRequest):
        session.status.show_message("Retraining. You can go on labelling meanwhile.")
        session.submit_job(RetrainJobRequest(session.train_settings))


def undo(session: Session) -> None:
    _reveal_edit(session, session.require_project().undo(), "Undone", "There is nothing to undo.")


def redo(session: Session) -> None:
    _reveal_edit(session, session.require_project().redo(), "Redone", "There is nothing to redo.")


def _reveal_edit(session: Session, edit: Edit | None, verb: str, no_change_message: str) -> None:
    """Move the playhead to the span that `edit` changed, opening its video if necessary."""
    if edit is None:
        return session.status.show_message(no_change_message)
    video_ids = {change.address.video for change in edit.changes}
    if not video_ids:  # an approval changes no label
        session.status.show_message(f"{verb}: {edit.description}")
    elif session.editor and session.editor.annotations.video.id in video_ids:
        session.editor.reveal_edit(edit, verb)
    else:
        record = session.require_project().videos.get_by_id(min(video_ids))
        session.status.show_message(f"{verb} in {record.name}: {edit.description}")
        session.open_video(record, on_done=lambda editor: editor.reveal_edit(edit, f"{verb} in {record.name}"))
    if len(video_ids) > 1:
        session.project_changed.emit()
