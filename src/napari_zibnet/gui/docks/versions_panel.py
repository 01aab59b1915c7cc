"""The Versions tab, which activates, exports and imports model versions."""

from datetime import datetime
from functools import partial
from pathlib import Path

from qtpy.QtCore import QSize
from qtpy.QtWidgets import QFileDialog

from ...errors import ZibnetError
from ...project.model_repository import ModelImportPlan, ModelVersion
from .. import dialogs
from ..state.session import Session
from ..widgets import (
    ActionButton,
    LazyPanel,
    ReadOnlyTable,
    create_column_layout,
    create_plain_label,
    create_row_layout,
)

_MODEL_FILE_FILTER = "Models (*.safetensors)"


class VersionsPanel(LazyPanel):
    def __init__(self, session: Session) -> None:
        super().__init__(session, session.project_changed, delay_ms=0)
        self.table, self.licence_label = ReadOnlyTable("Version", "Made", "", stretch_column=1), create_plain_label()
        self._displayed_state: object = None
        tooltip = "It becomes a new version, so you can go back. Each video is analyzed again."
        text = "Try the newer, better starter model"
        self.starter_button = ActionButton(session, text, self._import_starter, tooltip)
        file_buttons = create_row_layout(
            ActionButton(session, "Export model…", self._export_model),
            ActionButton(session, "Import model…", self._import_model),
        )
        create_column_layout(self, self.starter_button, self.table, self.licence_label, file_buttons)

    def refresh(self) -> None:
        models = self.session.project.models if self.session.project else None
        versions, active_version = (list(models)[::-1], models.active) if models else ([], None)
        self.starter_button.setVisible(bool(models and models.has_newer_starter))
        if (versions, active_version) == self._displayed_state:  # recreating a button would lose a click in progress
            return
        self._displayed_state = (versions, active_version)
        self.table.clear()
        self.table.set_rows([_format_row(version) for version in versions])
        for row_index, version in enumerate(versions):
            item = self.table.get_item(row_index)
            item.setSizeHint(2, QSize(56, self.fontMetrics().height() + 12))
            if version == active_version:
                item.setText(2, "in use")
            else:
                button = ActionButton(self.session, "Use", partial(self._use_version, version.number))
                self.table.setItemWidget(item, 2, button)
        terms = models.get_licence_terms(active_version) if models and active_version else "There is no model yet."
        self.licence_label.setText(terms)

    def _use_version(self, version_number: int) -> None:
        self.session.require_project().models.use(version_number)
        self.session.refresh()
        self.session.status.show_message(f"Version {version_number} is now in use. No label has changed.")

    def _export_model(self) -> None:
        models = self.session.require_project().models
        if (version := models.active) is None:
            raise ZibnetError("There is no model to export yet.")
        # The dialog asks for confirmation before it returns an existing file.
        title = "Export the model in use"
        if file_name := QFileDialog.getSaveFileName(self, title, "model.safetensors", _MODEL_FILE_FILTER)[0]:
            models.export(version, Path(file_name), overwrite=True)
            self.session.status.show_message(f"Exported version {version.number}.")

    def _import_model(self) -> None:
        models = self.session.require_project().models
        if file_name := QFileDialog.getOpenFileName(self, "Import a model", "", _MODEL_FILE_FILTER)[0]:
            self._apply_import(models.plan_import(Path(file_name)))

    def _import_starter(self) -> None:
        self._apply_import(self.session.require_project().models.plan_import())

    def _apply_import(self, plan: ModelImportPlan) -> None:
        if not plan.loss_message or dialogs.ask_question(self, plan.loss_message, "Use it"):
            self._use_version(self.session.require_project().models.apply_import(plan, accept_loss=True).number)


def _format_row(version: ModelVersion) -> tuple[str, str]:
    return (
        f"{version.number} {version.kind_description}",
        f"{datetime.fromisoformat(version.created_at).astimezone():%d %b %H:%M}",
    )
