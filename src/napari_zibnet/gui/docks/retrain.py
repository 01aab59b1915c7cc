"""The Retrain dock: the training options, the report, the model versions and the label balance."""

from typing import Any

from magicgui.widgets import CheckBox, ComboBox, Container, PushButton, SpinBox
from qtpy.QtWidgets import QSizePolicy, QTabWidget, QWidget

from ...jobs.messages import RetrainJobRequest
from ...model.hardware import may_have_gpu
from ...tracks.stratification import StratificationStrategy, select_stratified_states
from ...training.settings import TrainSettings, estimate_deep_cpu_minutes
from ...workflows.statistics import collect_project_states
from .. import commands
from ..state.session import Session
from ..widgets import (
    ActionButton,
    JobProgressBar,
    LazyPanel,
    ReadOnlyTable,
    create_column_layout,
    create_plain_label,
    create_row_layout,
)
from ..workspace import get_workspace
from .balance_panel import BalancePanel
from .versions_panel import VersionsPanel


class RetrainDock(QWidget):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        self.session = session = get_workspace(napari_viewer).session
        settings = session.train_settings
        self.retrain_button = PushButton(text="Retrain", tooltip="Learn from every label in the project (Ctrl+R)")
        self.advanced_checkbox = CheckBox(text="Advanced")
        strategies = [str(strategy) for strategy in StratificationStrategy]
        option_widgets = [
            ComboBox(name="stratify", label="Strategy", choices=strategies, value=str(settings.stratify)),
            SpinBox(name="psi", label="Most of a kind (psi)", min=1, max=100_000, step=50, value=settings.psi),
            SpinBox(name="seed", label="Seed", max=2**31 - 1, value=settings.seed),
            CheckBox(name="deep", text="Deep: slower, and learns more", value=settings.deep),
        ]
        self.options = Container(widgets=option_widgets)
        self.options.psi.tooltip = "The most samples to learn from for each combination of tools"
        self.options.margins = (0, 0, 0, 0)
        self.options.native.layout().setSpacing(2)
        self.progress_bar = JobProgressBar(session, RetrainJobRequest)
        self.report_panel, self.versions_panel = TrainingReportPanel(session), VersionsPanel(session)
        self.label_sets_panel, self.pairs_panel = (BalancePanel(session, show_pairs=pairs) for pairs in (False, True))
        self.tabs, self.estimate_label = QTabWidget(), create_plain_label("A deep retrain takes up to about an hour.")
        self.tabs.addTab(self.report_panel, "Report")
        self.tabs.addTab(self.versions_panel, "Versions")
        self.tabs.addTab(self.label_sets_panel, "Label sets")
        self.tabs.addTab(self.pairs_panel, "Pairs")
        top_row = create_row_layout(self.retrain_button.native, self.advanced_checkbox.native)
        top_row.setStretch(0, 1)
        items = top_row, self.options.native, self.estimate_label, self.progress_bar, self.tabs
        create_column_layout(self, *items).setStretchFactor(self.tabs, 1)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.options.visible = False
        self.estimate_label.hide()
        self.retrain_button.changed.connect(self._on_retrain_clicked)
        self.advanced_checkbox.changed.connect(self._set_options_visible)
        self.options.changed.connect(self._store_settings)
        session.jobs.changed.connect(self._on_jobs_changed)

    def _set_options_visible(self, is_visible: bool) -> None:
        self.options.visible = is_visible

    def _store_settings(self) -> None:
        self.session.train_settings = TrainSettings(**self.options.asdict())
        self.label_sets_panel.invalidate()
        self.estimate_label.setVisible(self.options.deep.value)
        if self.options.deep.value and self.session.project:
            strategy, psi = StratificationStrategy(self.options.stratify.value), self.options.psi.value
            self.session.run_in_background(
                lambda project: len(select_stratified_states(collect_project_states(project), strategy, psi)),
                self._show_estimate,
            )

    def _show_estimate(self, sample_count: int) -> None:
        minutes = estimate_deep_cpu_minutes(sample_count)
        hardware = "without a GPU, far less with one" if may_have_gpu() else "on this processor"
        self.estimate_label.setText(f"About {minutes} min {hardware}. Each video is then analyzed again.")

    def _on_jobs_changed(self) -> None:
        self.retrain_button.enabled = not self.session.jobs.has_request_type(RetrainJobRequest)

    def _on_retrain_clicked(self) -> None:
        with self.session.status.catch_errors():
            commands.start_retraining(self.session)


class TrainingReportPanel(LazyPanel):
    def __init__(self, session: Session) -> None:
        super().__init__(session, session.project_changed, delay_ms=0)
        self.summary_label = create_plain_label()
        self.table = ReadOnlyTable("Tool", "Present in", "F1 before → now")
        self.use_button = ActionButton(session, "Use it anyway", self._use_rejected_version)
        self.use_button.hide()
        self._latest_version_number = 0
        create_column_layout(self, self.summary_label, self.use_button, self.table)

    def _use_rejected_version(self) -> None:
        self.session.require_project().models.use(self._latest_version_number)
        self.session.refresh()

    def refresh(self) -> None:
        project = self.session.project
        trained_versions = [version for version in project.models if version.report] if project else []
        latest_version = max(trained_versions, key=lambda version: version.number, default=None)
        if project is None or latest_version is None or latest_version.report is None:
            self.use_button.hide()
            self.summary_label.setText("Correct or confirm some seconds, then press Retrain. The result appears here.")
            return self.table.set_rows([])
        report = latest_version.report
        is_active = latest_version == project.models.active
        self._latest_version_number = latest_version.number
        self.use_button.setVisible(report.is_regression and not is_active)
        state = "in use" if is_active else "not in use" + ", as it is clearly worse" * report.is_regression
        lines = [
            f"Version {latest_version.number} ({state}) learned from {report.trained_samples:,} samples.",
            report.changes.message if report.changes else "",
            report.validation_message,
            *report.advice[:3],
        ]
        self.summary_label.setText(" ".join(filter(None, lines)))
        rows = []
        for comparison in report.validated_tools:
            old_f1, new_f1 = (f"{metrics.f1:.2f}" if metrics else "–" for metrics in (comparison.old, comparison.new))
            present_text = f"{comparison.present} of {comparison.present + comparison.absent}"
            rows.append((comparison.tool, present_text, f"{old_f1} → {new_f1}"))
        self.table.set_rows(rows)
