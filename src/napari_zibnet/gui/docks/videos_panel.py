"""The Videos tab: the list of videos, and the project-wide actions."""

from functools import partial
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLineEdit

from ...errors import ZibnetError
from ...project.cache import clear_cache, compute_cache_bytes
from ...project.overview import VideoStatus, get_video_status, get_video_statuses
from ...project.preferences import get_default_annotator, set_preference
from ...project.store import Store
from ...project.video_repository import VideoRecord
from ...workflows.remove import apply_removal, plan_removal
from .. import commands, dialogs, exchange, reporting
from ..state.session import Session
from ..widgets import (
    ActionButton,
    LazyPanel,
    MenuButton,
    ReadOnlyTable,
    create_column_layout,
    create_plain_label,
    create_row_layout,
)


class VideosPanel(LazyPanel):
    def __init__(self, session: Session) -> None:
        super().__init__(session, session.video_changed, session.tracks_changed, session.project_changed)
        self._statuses: list[VideoStatus] = []
        self._is_overview_stale = True
        self._highlighted_video: VideoRecord | None = None
        session.project_changed.connect(self._invalidate_overview)
        session.jobs.stage_changed.connect(self._invalidate_overview)
        self.heading_label, self.cache_label = create_plain_label(), create_plain_label()
        self.table = ReadOnlyTable("Video", "Reviewed", "Analysis")
        self.table.itemClicked.connect(self._open_selected_video)
        self.table.itemActivated.connect(self._open_selected_video)
        self.annotator_field = QLineEdit(get_default_annotator())
        self.annotator_field.setToolTip("Stored with each of your edits")
        self.annotator_field.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.annotator_field.editingFinished.connect(self._rename_annotator)
        create_button = partial(ActionButton, session)
        add_actions = {
            "Videos…": partial(commands.add_chosen_videos, session),
            "A folder of videos or pictures…": partial(commands.add_chosen_directory, session),
            "Several files as one recording…": partial(commands.add_chosen_parts, session),
        }
        video_actions = {"Rename…": self.rename_video, "Relink…": self.relink_video, "Remove…": self.remove_video}
        open_project = partial(commands.open_chosen_project, session)
        project_button = create_button("Project…", open_project, "Open or make a project")
        top_row = create_row_layout(self.heading_label, project_button)
        bottom_row = create_row_layout(self.cache_label, create_button("Clear cache", self._clear_cache))
        top_row.setStretch(0, 1)
        bottom_row.setStretch(0, 1)
        report_tooltip = "Each tool's use, for the whole study"
        create_column_layout(
            self,
            top_row,
            self.table,
            create_row_layout(
                MenuButton(session, "Add", add_actions),
                MenuButton(session, "This video", video_actions),
                create_button("Analyze all", partial(commands.analyze_all_videos, session), "In the background"),
            ),
            create_row_layout(
                create_button("Import labels…", partial(exchange.import_labels, session)),
                create_button("Export…", partial(exchange.export_labels, session)),
                create_button("Report…", partial(reporting.write_report, session), report_tooltip),
            ),
            create_row_layout(create_plain_label("Annotator", wrap=False), self.annotator_field),
            bottom_row,
        )

    def _invalidate_overview(self) -> None:
        self._is_overview_stale = True
        self.invalidate()

    def refresh(self) -> None:
        project, video = self.session.project, self.session.video
        if project is None:
            self.heading_label.setText("No project yet: just open a video.")
            return self.table.set_rows([])
        has_videos = next(iter(project.videos), None) is not None
        self.heading_label.setText(f"Project: {project.path.name}" + ("" if has_videos else ". Add a video."))
        row_index = next((index for index, status in enumerate(self._statuses) if status.video == video), None)
        if self._is_overview_stale:
            self._is_overview_stale = False
            self.read_project(_read_overview, self._on_overview_loaded)
        elif row_index is not None and self.session.editor:
            annotations = self.session.editor.annotations
            self._statuses[row_index] = get_video_status(
                project, annotations.video, annotations.reviewed_fraction, annotations.backbone
            )
            self.table.set_row(row_index, _format_row(self._statuses[row_index]))
            if video != self._highlighted_video:  # otherwise each refresh would reset the user's selection
                self._highlighted_video, self.table.current_row = video, row_index

    def _on_overview_loaded(self, result: tuple[list[VideoStatus], int]) -> None:
        self._statuses, cache_size_bytes = result
        self.table.set_rows([_format_row(status) for status in self._statuses])
        self.cache_label.setText(f"Cache: {cache_size_bytes / 1e6:,.0f} MB")
        self.invalidate()

    @property
    def _selected_video(self) -> VideoRecord:
        if self.table.current_row < 0:
            raise ZibnetError("Select a video in the list first.")
        return self.session.require_project().videos.get_by_id(self._statuses[self.table.current_row].video.id)

    def _open_selected_video(self) -> None:
        self.table.clearFocus()  # returns keyboard input to the timeline
        with self.session.status.catch_errors():
            if self._selected_video != self.session.video:
                self.session.open_video(self._selected_video)

    def rename_video(self) -> None:
        video = self._selected_video
        if name := dialogs.ask_text(self, "The video's name in the project and in exports", video.name):
            self.session.require_project().videos.rename(video.name, name)
            self.session.refresh()
            self.session.cursor_changed.emit()

    def relink_video(self) -> None:
        project, video = self.session.require_project(), self._selected_video
        last_part = project.videos.get_files(video).parts[-1]
        if longer_file := last_part.find_extended_file():
            paths = [longer_file]
        elif last_part.sequence_metadata:
            paths = list(filter(None, [dialogs.choose_directory(self, "Where are its pictures now?")]))
        else:
            paths = dialogs.choose_videos(self, "Where is it now?")
        for path in paths:
            if last_part.content.is_extended_by(path):
                return self._offer_longer_file(video, path)
            project.videos.relink(video.name, path)
        if paths:
            self._reopen_video(video)

    def _offer_longer_file(self, video: VideoRecord, path: Path) -> None:
        question = f"{path.name} starts the same as {video.name}, and is longer. Your labels keep their frames."
        if dialogs.ask_question(self, question, "Take the longer file"):
            self.session.jobs.stop()
            self.session.run_in_background(lambda store: store.videos.extend(video, path), self._reopen_video)

    def _reopen_video(self, video: VideoRecord) -> None:
        self.session.project_changed.emit()
        self.session.open_video(video)

    def remove_video(self) -> None:
        session, video = self.session, self._selected_video
        plan = plan_removal(session.require_project(), [video.name])
        if not dialogs.ask_question(self, plan.warning, "Remove", is_destructive=True):
            return
        session.jobs.stop()
        if video == session.video:
            session.close_video()

        def on_removed(lines: list[str]) -> None:
            session.refresh()
            session.analyze_open_video()
            session.status.show_message(" ".join(lines))

        session.status.show_message("Removing…")
        session.run_in_background(lambda store: apply_removal(store, plan), on_removed)

    def _rename_annotator(self) -> None:
        name = " ".join(self.annotator_field.text().split()) or get_default_annotator()
        self.annotator_field.setText(name)
        self.annotator_field.clearFocus()  # returns keyboard input to the timeline
        set_preference("annotator", name)
        if self.session.project:
            history = self.session.project.history
            if name != history.annotator:
                history.session.annotator = name
                with self.session.status.catch_errors():
                    self.session.resume_annotator_read()

    def _clear_cache(self) -> None:
        path = self.session.require_project().path
        question = "Labels and models are kept, but each video must be analyzed again."
        if dialogs.ask_question(self, question, "Clear the cache"):
            self.session.jobs.stop()
            clear_cache(path)
            self.session.refresh()


def _read_overview(project: Store) -> tuple[list[VideoStatus], int]:
    """Return the status of each video, and the cache size in bytes."""
    return get_video_statuses(project), compute_cache_bytes(project.path)


def _format_row(status: VideoStatus) -> tuple[str, str, str]:
    return status.video.name, f"{status.reviewed_fraction:.0%}", status.analysis_text
