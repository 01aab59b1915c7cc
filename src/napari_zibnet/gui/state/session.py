"""A viewer's state. Docks can be closed and rebuilt, so they hold none of it."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Any

from qtpy.QtCore import QObject, QTimer, Signal

from ...demo.project import DEMO_HINT, get_demo_directory
from ...drafts.annotations import VideoAnnotations
from ...editing.comparison import ReadComparison
from ...editing.editor import Editor
from ...errors import ZibnetError
from ...jobs.messages import AnalyzeJobRequest, JobRequest, JobResult, ProjectJob, RetrainJobRequest
from ...project.cache import get_file_cache_key
from ...project.layers import ADJUDICATION_LAYER, PROJECT_LAYER
from ...project.preferences import set_preference
from ...project.removal import erase_videos, get_pending_uids
from ...project.store import Store
from ...project.video_repository import VideoRecord
from ...project.view_states import ViewState
from ...training.settings import TrainSettings
from ...training.validation import RetrainResult
from ...video.recording import Video
from ...workflows.compare import AgreementResult
from ..messages import format_job_result
from ..napari_private import get_main_window
from ..playback.player import Player
from .background import ThreadRunner
from .drafts import DraftUpdater
from .jobs import JobRunner
from .status import StatusModel

_POLL_INTERVAL_MS = 700
_DEFAULT_HINT = (
    "Press Q for guided review, the fastest way through. Or: Space plays, digits flip a tool. ? shows all keys."
)
_DEMO_TRAINING_HINT = "The demo is training its first model. Its tracks will appear in a moment."
_COMPARING_HINT = (
    "Each row has the second read beneath it, and is red where they differ. X goes to the next such place."
)


class Session(QObject):
    project_changed = Signal()  # its videos, tools or models
    video_changed = Signal()
    tracks_changed = Signal()
    cursor_changed = Signal()  # the playhead, selection, zoom or playback
    theme_changed = Signal()

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self.viewer, self.window = viewer, get_main_window(viewer)
        self.project: Store | None = None
        self.editor: Editor | None = None
        self.player: Player | None = None
        self.draft_updater: DraftUpdater | None = None
        self.agreement: AgreementResult | None = None  # the last comparison with another annotator
        self.compared_reader: str | None = None  # whose second read is being adjudicated
        self.was_resumed = False  # the project was reopened automatically, and the user has not confirmed it
        self.is_heat_map_visible = False
        self.train_settings = TrainSettings()
        self.status, self.jobs, self.background = StatusModel(), JobRunner(), ThreadRunner()
        self._opening_video: VideoRecord | None = None
        self._data_version = 0
        self._saved_view_state: ViewState | None = None
        self._file_keys: object = None
        self.jobs.finished.connect(self._on_job_finished)
        self.background.failed.connect(self.status.show_error)
        self.background.progressed.connect(self.status.show_message)
        viewer.events.theme.connect(self._on_theme_changed)
        self._poll_timer = QTimer(self)
        self._poll_timer.timeout.connect(self._poll_external_changes)
        self._poll_timer.start(_POLL_INTERVAL_MS)

    def _on_theme_changed(self) -> None:
        self.theme_changed.emit()

    def _on_tracks_changed(self) -> None:
        self.tracks_changed.emit()

    def _on_cursor_changed(self) -> None:
        self.cursor_changed.emit()

    @property
    def is_demo(self) -> bool:
        return self.project is not None and self.project.path == get_demo_directory()

    @property
    def hint(self) -> str:
        if self.project and self.project.layer.is_second_read:
            return f"This is the blind second read of {self.project.history.annotator}. {_DEFAULT_HINT}"
        project = self.project
        if project and self.is_demo and self.jobs.has_request_type(RetrainJobRequest) and project.models.active is None:
            return _DEMO_TRAINING_HINT
        return _COMPARING_HINT if self.compared_reader else DEMO_HINT if self.is_demo else _DEFAULT_HINT

    @property
    def video(self) -> VideoRecord | None:
        return self.editor.annotations.video if self.editor else None

    def require_project(self) -> Store:
        if self.project is None:
            raise ZibnetError("Open a video or a project first.")
        return self.project

    def run_in_background(self, task: Callable[[Store], Any], on_done: Callable[[Any], None]) -> Thread:
        """Run `task` on a thread with its own connection; pass its result to `on_done` if the project is still open."""
        project = self.require_project()

        def run_task() -> Any:
            with Store.open(project.path) as store:
                # With the same session ID, this window can undo the task's edits.
                return task(store.with_layer(project.layer, project.history.session))

        def deliver_result(result: Any) -> None:
            if self.project and self.project.database is project.database:
                with self.status.catch_errors():
                    on_done(result)

        return self.background.run(run_task, deliver_result)

    # Opening and closing

    def open_project(self, directory: Path | None, *, with_video: bool = True) -> None:
        """Open the project in `directory`, or the default project for None."""
        project = Store.default() if directory is None else Store.open(directory)
        self.close_project()
        self.project, self._data_version = project, project.database.get_data_version()
        self.resume_annotator_read()
        # Finish an interrupted removal: its video is no longer listed, so the user cannot repeat it.
        if get_pending_uids(project.database):
            self.run_in_background(lambda store: erase_videos(store.database, []), lambda result: None)
        if not self.is_demo:
            set_preference("project", str(project.path))
        elif project.models.active is None:
            self.submit_job(RetrainJobRequest(TrainSettings()))
        self.project_changed.emit()
        view_state = project.view_states.find_latest(project.history.annotator)
        last_video = project.videos.find_by_id(view_state.video) if view_state else next(iter(project.videos), None)
        if with_video and last_video:
            self.open_video(last_video)

    def close_project(self) -> None:
        self.jobs.stop()
        self.close_video()
        if self.project:
            self.project.close()
        self.project = self._opening_video = self._saved_view_state = None
        self.was_resumed, self.compared_reader = False, None

    def choose_read(self, *, is_blind: bool = False, compared_reader: str | None = None) -> None:
        """Select the label layer: the project's, the annotator's blind read, or adjudication of `compared_reader`."""
        project, video = self.require_project(), self.video
        layer = PROJECT_LAYER if compared_reader is None else ADJUDICATION_LAYER
        if is_blind:
            layer = project.layers.get_or_create_layer(project.history.annotator)
        if (layer, compared_reader) == (project.layer, self.compared_reader):
            return
        self.close_video()
        self.project = project.with_layer(layer)
        self.compared_reader, self.agreement = compared_reader, None
        self.project_changed.emit()
        if video:
            self.open_video(video)

    def resume_annotator_read(self) -> None:
        """Select the annotator's blind read if there is one, unless their last edit was in the project's layer."""
        project = self.require_project()
        has_second_read = project.history.annotator.casefold() in map(str.casefold, project.layers.get_reader_layers())
        was_on_project_layer = project.history.get_last_layer_id() == PROJECT_LAYER.id
        self.choose_read(is_blind=has_second_read and not was_on_project_layer)

    def close(self) -> None:
        self.viewer.events.theme.disconnect(self._on_theme_changed)
        self._poll_timer.stop()
        with self.status.report_final_warnings():
            self.close_project()
            self.background.join_threads()

    def open_video(
        self, record: VideoRecord, warning_text: str = "", on_done: Callable[[Editor], None] | None = None
    ) -> None:
        self._opening_video = record

        def on_opened(video: Video) -> None:
            if self._opening_video is not record:
                return
            editor = self._show_video(record, video)
            if warning := " ".join([warning_text, *video.warning_messages]).strip():
                self.status.show_warning(warning)
            else:
                self.status.show_message(self.hint)
            if on_done:
                on_done(editor)

        def report_progress(fraction: float) -> None:
            self.background.progress(f"Indexing {record.name}", int(fraction * 100), 100)

        self.run_in_background(lambda project: project.videos.get_files(record).open(report_progress), on_opened)

    def _show_video(self, record: VideoRecord, video: Video) -> Editor:
        project = self.require_project()
        self.close_video()
        annotations = VideoAnnotations(project, record)
        self.player = player = Player(self.viewer, video, record.name, annotations.timebase, project.get_cache(record))
        self.editor = editor = Editor(annotations, player, self.status.show_message)
        if self.compared_reader:
            editor.comparison = ReadComparison.from_reader(annotations, self.compared_reader)
        self.draft_updater = DraftUpdater(editor, self.background)
        player.source.failed.connect(self.status.show_warning)
        player.frame_changed.connect(editor.follow_playhead)
        player.sample_played.connect(editor.watch_history.record_sample)
        player.state_changed.connect(self._on_playback_changed)
        view_state = project.view_states.find_latest(project.history.annotator, record.id)
        editor.restore_view_state(view_state or ViewState(record.id))
        editor.tracks_changed.connect(self._on_tracks_changed)
        editor.cursor_changed.connect(self._on_cursor_changed)
        self._save_view_state()
        self.video_changed.emit()
        self.draft_updater.update()
        self.analyze_open_video()
        return editor

    def _on_playback_changed(self) -> None:
        if self.editor and not self.editor.playhead.is_playing:
            with self.status.catch_errors():
                self.editor.finish_painting()
        self.cursor_changed.emit()

    def close_video(self) -> None:
        if self.editor and self.player and self.draft_updater:
            with self.status.catch_errors():
                self.editor.finish_painting()
            self._save_view_state()
            self.draft_updater.close()
            player, self.editor, self.player, self.draft_updater = self.player, None, None, None
            player.close()
            self.video_changed.emit()

    def _save_view_state(self) -> None:
        if self.project and self.editor and (view_state := self.editor.get_view_state()) != self._saved_view_state:
            self._saved_view_state = view_state
            with suppress(ZibnetError):  # a read-only project can still be viewed
                self.project.view_states.save(self.project.history.annotator, view_state)

    # The child process

    def submit_job(self, request: JobRequest) -> None:
        project = self.require_project()
        self.jobs.submit(ProjectJob(project.path, project.layer, request))

    def analyze_open_video(self) -> None:
        if self.video:
            self.submit_job(AnalyzeJobRequest((self.video.id,)))

    def _on_job_finished(self, result: JobResult) -> None:
        self._poll_external_changes()
        message, is_warning = format_job_result(result)
        is_first_demo_model = self.is_demo and isinstance(result, RetrainResult) and result.version.number == 1
        if is_warning:
            self.status.show_warning(message)
        elif message:
            self.status.show_message(self.hint if is_first_demo_model else message)
        self.project_changed.emit()

    # Changes to the database and the cache

    def refresh(self) -> None:
        """Reload the project's state after a change other than an edit."""
        project, editor = self.require_project(), self.editor
        record = project.videos.find_by_id(editor.annotations.video.id) if editor else None
        if editor and record is None:
            self.close_video()
            self.status.show_warning("The video that was open is no longer in the project.")
        elif editor and record and record.frames != editor.annotations.video.frames:
            self.close_video()
            self.open_video(record)
        elif editor and record and self.player:
            editor.annotations.video, self.player.layer.name = record, record.name
            old_version = editor.annotations.version
            editor.reload()
            new_version = editor.annotations.version
            if (old_version and old_version.uid) != (new_version and new_version.uid):
                self.analyze_open_video()
        self.project_changed.emit()

    def _poll_external_changes(self) -> None:
        """Load the changes made by the child process, the command line or another window."""
        if self.project is None:
            return
        with self.status.catch_errors():
            if (data_version := self.project.database.get_data_version()) != self._data_version:
                self._data_version = data_version
                self.refresh()
            if self.editor:
                annotations, version = self.editor.annotations, self.editor.annotations.version
                scores_key = version and get_file_cache_key(self.project.get_scores_file(annotations.video, version))
                if (file_keys := (scores_key, get_file_cache_key(annotations.embeddings_file))) != self._file_keys:
                    self._file_keys = file_keys
                    self.editor.reload()
            if self.editor and not self.editor.playhead.is_playing:
                self._save_view_state()
