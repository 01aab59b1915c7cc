"""The command that writes the study report."""

from qtpy.QtCore import QUrl
from qtpy.QtGui import QDesktopServices

from ..jobs.messages import AnalyzeJobRequest, ProjectJob
from ..project.layers import PROJECT_LAYER
from ..project.overview import find_unscored_videos
from ..project.store import Store
from ..project.video_repository import VideoRecord
from ..reporting import writing
from ..reporting.writing import StudyReportResult, find_existing_files
from . import dialogs
from .state.session import Session

_UNBLINDING_WARNING = "You are in a blind second read, and the report shows the project's own labels."


def write_report(session: Session) -> None:
    project, window = session.require_project(), session.window
    is_blind = project.layer.is_second_read
    if is_blind and not dialogs.ask_question(window, _UNBLINDING_WARNING, "Write it anyway", is_destructive=True):
        return
    directory = dialogs.choose_directory(window, "Choose a folder for the report")
    if directory is None:
        return
    existing_names = [file.name for file in find_existing_files(directory)]
    question = f"That folder already has {', '.join(existing_names)}."
    if existing_names and not dialogs.ask_question(window, question, "Replace", is_destructive=True):
        return

    def offer_to_open(report: StudyReportResult) -> None:
        session.status.show_message(report.message)
        key_note = " The details say which name each number stands for; the report does not."
        text = report.message + (key_note if report.key else "")
        details = "\n".join(report.key_lines)
        should_open = dialogs.ask_question(window, text, "Open the report", details=details, is_informational=True)
        if should_open and not QDesktopServices.openUrl(QUrl.fromLocalFile(str(report.page))):
            session.status.show_warning(f"No web browser could be started. The report is {report.page}.")

    def write_files(store: Store) -> StudyReportResult:
        progress = session.background.progress
        return writing.write_report(store, directory, overwrite=bool(existing_names), progress=progress)

    def start_writing() -> None:
        if session.project and session.project.database is project.database:
            session.run_in_background(write_files, offer_to_open)

    def analyze_then_write(unscored_videos: list[VideoRecord]) -> None:
        if not unscored_videos:
            return start_writing()
        request = AnalyzeJobRequest(tuple(video.id for video in unscored_videos))
        session.jobs.submit_with_callback(ProjectJob(project.path, PROJECT_LAYER, request), start_writing)

    session.run_in_background(find_unscored_videos, analyze_then_write)
