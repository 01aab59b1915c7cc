"""The dialog that creates a project."""

from pathlib import Path

from qtpy import QtWidgets
from qtpy.QtWidgets import QComboBox, QDialog, QDialogButtonBox, QFormLayout, QPlainTextEdit, QWidget

from ..errors import to_expected_failure
from ..project.store import SAMPLE_RATE_LIMITS_HZ, Store
from ..tracks.phases import CHOLEC80_PHASES
from ..tracks.tools import DEFAULT_TOOLS, split_names, to_name_key
from .widgets import create_plain_label

# (tools, phases) by label
_PRESETS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "Cholecystectomy: tools": (tuple(DEFAULT_TOOLS), ()),
    "Cholecystectomy: tools and phases": (tuple(DEFAULT_TOOLS), CHOLEC80_PHASES),
    "My own lists": ((), ()),
}
_Buttons = QDialogButtonBox.StandardButton


class NewProjectDialog(QDialog):
    """Creates the project on OK. If that fails, it stays open and shows the error."""

    def __init__(self, parent: QWidget, directory: Path) -> None:
        super().__init__(parent)
        self._directory = directory
        self.preset_combo, self.tools_field, self.phases_field = QComboBox(), QPlainTextEdit(), QPlainTextEdit()
        self.starter_checkbox = QtWidgets.QCheckBox("Draft the tracks with the starter model (non-commercial use only)")
        self.rate_spinbox, self.error_label = QtWidgets.QDoubleSpinBox(), create_plain_label()
        self.preset_combo.addItems(list(_PRESETS))
        self.tools_field.setPlaceholderText("With commas or new lines between them: Clip, Trocar, Gauze")
        self.phases_field.setPlaceholderText("Optional. One of them holds at a time.")
        for field in (self.tools_field, self.phases_field):
            field.setTabChangesFocus(True)
            field.setMaximumHeight(90)
            field.setStyleSheet("border: 1px solid gray")  # napari's theme draws none
        self.rate_spinbox.setRange(*SAMPLE_RATE_LIMITS_HZ)
        self.rate_spinbox.setValue(1)
        buttons, form = QDialogButtonBox(_Buttons.Ok | _Buttons.Cancel), QFormLayout(self)
        form.addRow("Start from", self.preset_combo)
        form.addRow("Tools, with commas", self.tools_field)
        form.addRow("Phases, with commas", self.phases_field)
        form.addRow("Pictures a second", self.rate_spinbox)
        for widget in (self.starter_checkbox, self.error_label, buttons):
            form.addRow(widget)
        self.preset_combo.currentIndexChanged.connect(self._apply_preset)
        self.tools_field.textChanged.connect(self._update_starter_checkbox)
        buttons.accepted.connect(self._create_project)
        buttons.rejected.connect(self.reject)
        self.setWindowTitle("New project")
        self.setMinimumWidth(560)
        self.starter_checkbox.setChecked(True)
        self._apply_preset(0)

    def _apply_preset(self, index: int) -> None:
        for field, names in zip((self.tools_field, self.phases_field), list(_PRESETS.values())[index], strict=True):
            field.setPlainText(", ".join(names))

    def _update_starter_checkbox(self) -> None:
        entered_keys = set(map(to_name_key, split_names(self.tools_field.toPlainText())))
        self.starter_checkbox.setEnabled(bool(entered_keys & set(map(to_name_key, DEFAULT_TOOLS))))

    def _create_project(self) -> None:
        tools, phases = (split_names(field.toPlainText()) for field in (self.tools_field, self.phases_field))
        use_starter, sample_rate = self.starter_checkbox.isChecked(), self.rate_spinbox.value()
        try:
            Store.create(self._directory, tools, phases=phases, starter=use_starter, sample_rate=sample_rate).close()
        except Exception as error:
            if (failure := to_expected_failure(error)) is None:
                raise
            return self.error_label.setText(failure)
        self.accept()
