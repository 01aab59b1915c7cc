"""The label balance panel: an UpSet plot or a chord diagram, above the imbalance metrics."""

from typing import Any

import numpy as np
from qtpy.QtWidgets import QDialog, QSizePolicy

from ...project.store import Store
from ...tracks.imbalance import compute_imbalance, format_imbalance, format_label_shortages, format_sample_counts
from ...tracks.stratification import StratificationStrategy, select_stratified_states
from ...workflows.statistics import collect_project_states
from ..palette import Palette
from ..state.session import Session
from ..widgets import ActionButton, LazyPanel, create_column_layout, create_plain_label, create_row_layout


class BalancePanel(LazyPanel):
    def __init__(self, session: Session, *, show_pairs: bool) -> None:
        super().__init__(session, session.project_changed, session.tracks_changed, session.theme_changed, delay_ms=400)
        self._should_show_pairs = show_pairs
        self._states, self._colours = np.empty((0, 0), np.int8), dict[str, str]()
        self.canvas: Any = None
        self.summary_label = create_plain_label("Label some seconds to see how the tools are balanced.")
        bottom_row = create_row_layout(self.summary_label, ActionButton(session, "Enlarge", self._show_enlarged))
        bottom_row.setStretch(0, 1)
        self._layout = create_column_layout(self, bottom_row)

    def refresh(self) -> None:
        if self.session.project:
            self.read_project(_read_states_and_colours, self._on_states_loaded)

    def _on_states_loaded(self, result: tuple[np.ndarray, dict[str, str]]) -> None:
        self._states, self._colours = result
        if self.canvas is None:
            self.canvas = _create_canvas()
            self._layout.insertWidget(0, self.canvas, 1)
        self._draw_figure(self.canvas, font_size=7, max_set_count=12)
        metrics = compute_imbalance(self._states, list(self._colours))
        summary = format_imbalance(metrics) if self._should_show_pairs else format_label_shortages(metrics, max_tools=4)
        prefix = f"{format_sample_counts(metrics)} " if metrics.partly_reviewed_samples else ""
        self.summary_label.setText(prefix + summary)

    def _draw_figure(self, canvas: Any, font_size: float, max_set_count: int) -> None:
        from ...plots import figures

        palette, settings = Palette.from_theme(self.session.viewer.theme), self.session.train_settings
        with figures.use_style(palette.text, palette.background, font_size):
            canvas.figure.clear()
            canvas.figure.set_facecolor(palette.background)
            if self._should_show_pairs:
                figures.draw_chord(canvas.figure, self._states, self._colours)
            else:
                strategy = StratificationStrategy(settings.stratify)
                stratified_states = select_stratified_states(self._states, strategy, settings.psi)
                figures.draw_upset(canvas.figure, self._states, stratified_states, self._colours, max_set_count)
            canvas.draw()

    def _show_enlarged(self) -> None:
        dialog, canvas = QDialog(self), _create_canvas()
        dialog.setWindowTitle("Pairs" if self._should_show_pairs else "Label sets")
        create_column_layout(dialog, canvas)
        dialog.resize(900, 600)
        dialog.show()
        self._draw_figure(canvas, font_size=10, max_set_count=30)


def _read_states_and_colours(project: Store) -> tuple[np.ndarray, dict[str, str]]:
    return collect_project_states(project), {tool.name: tool.colour for tool in project.tools}


def _create_canvas() -> Any:
    # Imported lazily, because matplotlib would add 0.5 s to the plugin's start-up.
    from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
    from matplotlib.figure import Figure

    canvas = FigureCanvasQTAgg(Figure(layout="constrained"))
    canvas.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
    canvas.setMinimumHeight(60)
    return canvas
