"""The import and export commands."""

import shlex
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..errors import AmbiguousFieldError, FormatError, Remedy
from ..formats.base import ReadOptions
from ..jobs.messages import ExportJobRequest
from ..project.store import Store
from ..workflows.imports.plan import ImportPlan
from ..workflows.imports.planning import plan_import
from ..workflows.imports.storing import apply_import
from . import dialogs, exchange_dialogs
from .exchange_dialogs import ImportChoice
from .state.session import Session


@dataclass(frozen=True)
class _ImportAttempt:
    """The parameters of one import. Each answer to a question starts a new attempt with updated parameters."""

    session: Session
    project: Store
    files: list[Path]
    fallback_video_name: str | None  # for a file whose name matches no video
    chosen_video_name: str | None = None
    options: ReadOptions = field(default_factory=ReadOptions)
    reader: str | None = None

    def start(self) -> None:
        self.session.run_in_background(self._create_plan, self._on_planned)

    def _create_plan(self, project: Store) -> ImportPlan | FormatError:
        video, fallback = self.chosen_video_name, self.fallback_video_name
        try:
            return plan_import(
                project, self.files, video=video, options=self.options, fallback_video=fallback, as_read=self.reader
            )
        except FormatError as error:
            return error

    def _on_planned(self, outcome: ImportPlan | FormatError) -> None:
        window = self.session.window
        if isinstance(outcome, FormatError):
            if (next_attempt := self._ask_to_resolve(outcome)) is None:
                raise outcome
            next_attempt.start()
        elif (choice := exchange_dialogs.confirm_import(window, outcome)) is ImportChoice.AS_READ:
            if (reader_name := exchange_dialogs.ask_reader_name(window, outcome)) is not None:
                replace(self, reader=reader_name).start()
        elif choice is not None:
            self._apply_plan(outcome, choice)

    def _apply_plan(self, plan: ImportPlan, choice: ImportChoice) -> None:
        project, reader = self.project, plan.reader_name
        edit = apply_import(
            project, plan, overwrite=choice is ImportChoice.OVERWRITE, keep_existing=choice is ImportChoice.KEEP
        )
        self.session.refresh()
        if edit and reader and project.layers[reader] != project.layer:
            command = f"zibnet undo PROJECT --read {shlex.quote(reader)}"
            message = f"Imported as the second read by {reader}. Ctrl+Z leaves it alone; “{command}” takes it back"
        else:
            message = "Imported. " + ("Ctrl+Z takes its labels back" if edit else "No label changed")
        self.session.editor.announce_edit(message) if self.session.editor else self.session.status.show_message(message)

    def _ask_to_resolve(self, error: FormatError) -> _ImportAttempt | None:
        """Return an attempt with the user's answer to `error`, or None if no answer applies or the user cancels."""
        window, reason = self.session.window, str(error)
        if isinstance(error, AmbiguousFieldError):
            if dialogs.ask_question(window, reason, "It changes none: ignore it"):
                ignored_fields = (*self.options.ignored_fields, error.field)
                return replace(self, options=replace(self.options, ignored_fields=ignored_fields))
        elif error.remedy == Remedy.SPECIFY_RATE:
            if rate := exchange_dialogs.ask_frame_rate(window, reason):
                return replace(self, options=replace(self.options, fallback_fps=rate))
        elif error.remedy == Remedy.SPECIFY_VIDEO and len(self.files) == 1:
            names = [video.name for video in self.project.videos]
            if name := exchange_dialogs.ask_video_name(window, reason, names):
                return replace(self, chosen_video_name=name)
        return None


def import_labels(session: Session) -> None:
    session.require_project()  # to fail before the files are chosen
    if files := dialogs.choose_label_files(session.window, "Import labels or scores"):
        import_files(session, files)


def import_files(session: Session, files: list[Path]) -> None:
    project = session.require_project()
    # With several files or videos, the user must choose the video.
    is_unambiguous = len(files) == len(list(project.videos)) == 1
    _ImportAttempt(session, project, files, session.video.name if session.video and is_unambiguous else None).start()


def export_labels(session: Session) -> None:
    project, video_name = session.require_project(), session.video.name if session.video else None
    readers = [] if project.layer.is_second_read else list(project.layers.get_reader_layers())
    selection = session.editor.selection if session.editor else None
    dialog = exchange_dialogs.ExportDialog(session.window, video_name, project.tools.names, readers, selection)
    if dialogs.run_dialog(dialog, "Export", dialog.form):
        # Read the controls first: the next dialog's event loop may delete them.
        format, options = dialog.format_combo.currentData(), dialog.get_options()
        if directory := dialogs.choose_directory(session.window, "Export into"):
            session.submit_job(ExportJobRequest(directory, format, options))
