"""The import and export dialogs."""

from enum import StrEnum

from qtpy import QtWidgets
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QCheckBox, QComboBox, QDialog, QDoubleSpinBox, QFormLayout, QWidget

from ..formats.catalog import FORMATS, IMAGE_FORMATS
from ..workflows.exports.options import ExportOptions
from ..workflows.exports.results import ANONYMITY_DISCLAIMER
from ..workflows.imports.plan import ImportPlan
from . import dialogs
from .widgets import create_plain_label

_PREDICTIONS_TEXT = "Fill unreviewed spans with predictions, marked as such"
_PREDICTIONS_TEXT_BY_FORMAT = {
    "video": "Let the model release unapproved frames too",
    "frames": "Let the model release frames, and fill in labels",
}
_PROJECT_NAMES = "As in the project"
_SHARED_NAMES = "Numbered, unless renamed"
_NEUTRAL_NAMES = "All numbered"
_FILE_NAMES = "As the files"


class ImportChoice(StrEnum):
    IMPORT = "Import"
    KEEP = "Keep mine where they differ"
    OVERWRITE = "Overwrite mine"
    AS_READ = "As a second read…"


def ask_frame_rate(parent: QWidget, reason: str) -> float | None:
    """Return the entered rate, or None. There is no default, since a wrong rate puts labels on the wrong frames."""
    rate_spinbox, form = QDoubleSpinBox(), QFormLayout()
    rate_spinbox.setDecimals(3)
    rate_spinbox.setMaximum(1000)
    rate_spinbox.clear()
    form.addRow("Frames or pictures a second", rate_spinbox)
    is_accepted = dialogs.run_dialog(QDialog(parent), "Which rate?", create_plain_label(reason), form)
    return (rate_spinbox.value() or None) if is_accepted else None


def ask_video_name(parent: QWidget, reason: str, names: list[str]) -> str | None:
    video_combo = QComboBox()
    video_combo.addItems(names)
    video_combo.setCurrentIndex(-1)
    is_accepted = dialogs.run_dialog(QDialog(parent), "Which video is it for?", create_plain_label(reason), video_combo)
    return (video_combo.currentText() or None) if is_accepted else None


def ask_reader_name(parent: QWidget, plan: ImportPlan) -> str | None:
    """Return the entered name, or None. The default is the files' annotator, if they name exactly one."""
    annotators = {origin.annotator for origin in plan.origins} - {""}
    return dialogs.ask_text(parent, "Whose read is this?", annotators.pop() if len(annotators) == 1 else "")


def confirm_import(parent: QWidget, plan: ImportPlan) -> ImportChoice | None:
    """Show the report of `plan`, and return the user's choice, or None for Cancel."""
    is_long = len(plan.report_lines) > 24
    report = [*plan.report_lines[:12], "…", *plan.report_lines[-10:]] if is_long else plan.report_lines
    choices = [ImportChoice.KEEP, ImportChoice.OVERWRITE] if plan.conflict_frame_count else [ImportChoice.IMPORT]
    if not (plan.reader_name or plan.scores):
        choices.append(ImportChoice.AS_READ)
    details = "\n".join(plan.report_lines) if is_long else ""
    return dialogs.ask_question(parent, "\n".join(report), *choices, details=details)


class ExportDialog(QDialog):
    """The export options. Only the controls that apply to the selected format are visible."""

    def __init__(
        self,
        parent: QWidget,
        video_name: str | None,
        tools: list[str],
        readers: list[str],
        selection: tuple[int, int] | None,
    ) -> None:
        super().__init__(parent)
        self._video_name, self._tools, self._readers, self._selection = video_name, tools, readers, selection
        self.format_combo, self.read_combo, self.names_combo = QComboBox(), QComboBox(), QComboBox()
        for format in FORMATS:
            self.format_combo.addItem(format, format)
        self.read_combo.addItem("The project’s", None)
        for reader in readers:
            self.read_combo.addItem(f"The second read by {reader}", reader)
        self.tool_list, self.limit_spinbox = QtWidgets.QListWidget(), QtWidgets.QSpinBox()
        self.tool_items = {tool: QtWidgets.QListWidgetItem(tool, self.tool_list) for tool in tools}
        for tool_item in self.tool_items.values():
            tool_item.setCheckState(Qt.CheckState.Checked)
        self.limit_spinbox.setMaximum(1_000_000)
        self.limit_spinbox.setSpecialValueText("All")
        self.limit_spinbox.setToolTip("At most this many training pictures of each combination of tools")
        self.form = QFormLayout()
        self.form.addRow("Format", self.format_combo)
        self.form.addRow("Labels", self.read_combo)
        self.names_combo.setToolTip("A name that comes from a file can identify a patient")
        self.form.addRow("Video names", self.names_combo)
        self.form.addRow("Tools", self.tool_list)
        self.form.addRow("Pictures for each label set", self.limit_spinbox)
        self.only_open_checkbox = self._add_checkbox("Only the open video")
        self.only_open_checkbox.setEnabled(video_name is not None)
        self.only_selection_checkbox = self._add_checkbox("Only the selected span")
        self.predictions_checkbox = self._add_checkbox(_PREDICTIONS_TEXT)
        self.partly_reviewed_checkbox = self._add_checkbox("Keep partly reviewed rows, with empty cells")
        self.flag_notes_checkbox = self._add_checkbox("Include the notes of flags")
        self.overwrite_checkbox = self._add_checkbox("Replace files that already exist")
        self.caution_label = create_plain_label(f"Only approved frames leave; V approves them. {ANONYMITY_DISCLAIMER}")
        self.form.addRow(self.caution_label)
        self.format_combo.currentIndexChanged.connect(self._update_controls)
        self._update_controls()

    def _add_checkbox(self, text: str) -> QCheckBox:
        self.form.addRow(checkbox := QCheckBox(text))
        return checkbox

    def _update_controls(self) -> None:
        format = self.format_combo.currentData()
        has_images = format in IMAGE_FORMATS
        self.predictions_checkbox.setText(_PREDICTIONS_TEXT_BY_FORMAT.get(format, _PREDICTIONS_TEXT))
        self.names_combo.clear()
        # Each item's data is a dictionary of `ExportOptions` fields.
        self.names_combo.addItem(_SHARED_NAMES if has_images else _PROJECT_NAMES, {})
        self.names_combo.addItem(_NEUTRAL_NAMES, {"neutral_names": True})
        self.names_combo.addItem(_FILE_NAMES, {"original_file_names": True})
        self._is_control_used: dict[QWidget, bool] = {
            self.read_combo: bool(self._readers),
            self.tool_list: format != "video",
            self.limit_spinbox: format == "frames",
            self.only_selection_checkbox: has_images and self._selection is not None,
            self.partly_reviewed_checkbox: format == "cholec80",
            self.flag_notes_checkbox: not has_images,
            self.caution_label: has_images,
        }
        for control, is_used in self._is_control_used.items():
            for widget in (control, self.form.labelForField(control)):
                # Showing a widget that has no parent yet would open it as a window.
                if widget is not None and (widget.parent() or not is_used):
                    widget.setVisible(is_used)

    def _is_checked(self, checkbox: QCheckBox) -> bool:
        return checkbox.isChecked() and self._is_control_used.get(checkbox, True)

    def get_options(self) -> ExportOptions:
        tools = [tool for tool, item in self.tool_items.items() if item.checkState() == Qt.CheckState.Checked]
        span = self._selection if self._is_checked(self.only_selection_checkbox) else None
        is_single_video = span or self._is_checked(self.only_open_checkbox)
        return ExportOptions(
            videos=(self._video_name,) if self._video_name and is_single_video else None,
            tools=None if tools == self._tools else tuple(tools),
            include_predictions=self._is_checked(self.predictions_checkbox),
            partly_reviewed_rows=self._is_checked(self.partly_reviewed_checkbox),
            flag_notes=self._is_checked(self.flag_notes_checkbox),
            overwrite=self._is_checked(self.overwrite_checkbox),
            read=self.read_combo.currentData(),
            span=span,
            per_label_set=(self.limit_spinbox.value() or None) if self._is_control_used[self.limit_spinbox] else None,
            **self.names_combo.currentData(),
        )
