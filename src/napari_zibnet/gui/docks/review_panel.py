"""The Review tab: the review actions, the choice of read, and the draft's estimated error."""

from collections.abc import Callable
from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QCheckBox, QComboBox, QPlainTextEdit

from ...editing.editor import Editor
from ...editing.gestures import format_time_range
from ...errors import ZibnetError
from ...review.draft_quality import assess_draft
from ...review.reads import compute_reader_agreement
from ..review import actions
from ..state.session import Session
from ..widgets import ActionButton, LazyPanel, create_column_layout, create_row_layout

_NO_ESTIMATE_MESSAGE = (
    "Start with guided review. When its pages stop needing corrections, a spot check says how much is wrong."
)
# (text, action, tooltip) of each button
_BUTTON_ROWS = (
    (
        ("Guided review (Q)", actions.open_guided_review, "The pictures whose answers fix the most"),
        ("Spot check (K)", actions.open_spot_check, "Random seconds, to learn how much is wrong"),
    ),
    (
        ("Find this tool (C)", actions.open_tool_search, "The selected track, in all videos"),
        ("More like this (L)", actions.open_similarity_search, "Pictures like the one on screen"),
    ),
    (
        ("Disputed (N)", actions.open_disputed_labels, "Where the model is sure that you erred"),
        ("Privacy (V)", actions.open_out_of_body_review, "Approve frames for sharing"),
        ("Compare…", actions.open_file_comparison, "With a second annotator's export"),
    ),
)


class ReviewPanel(LazyPanel):
    def __init__(self, session: Session) -> None:
        super().__init__(session, session.video_changed, session.project_changed, session.tracks_changed, delay_ms=300)
        self.live_draft_checkbox = QCheckBox("Labels move the draft of similar seconds")
        self.live_draft_checkbox.clicked.connect(self._on_live_draft_toggled)
        self.read_combo = QComboBox()
        self.read_combo.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.read_combo.activated.connect(self._on_read_selected)
        self.summary_view = QPlainTextEdit()
        self.summary_view.setReadOnly(True)
        self.summary_view.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.summary_view.setMinimumHeight(40)
        button_rows = [create_row_layout(*(self._create_button(*button) for button in row)) for row in _BUTTON_ROWS]
        layout = create_column_layout(self, self.read_combo, *button_rows, self.live_draft_checkbox, self.summary_view)
        layout.setStretchFactor(self.summary_view, 1)

    def _create_button(self, text: str, action: Callable[[Session, Editor], None], tooltip: str) -> ActionButton:
        return ActionButton(self.session, text, partial(self._run_action, action), tooltip)

    def _run_action(self, action: Callable[[Session, Editor], None]) -> None:
        if self.session.editor is None:
            raise ZibnetError("Open a video first.")
        action(self.session, self.session.editor)

    def _on_live_draft_toggled(self) -> None:
        with self.session.status.catch_errors():
            self.session.require_project().live_draft = self.live_draft_checkbox.isChecked()
            self.session.refresh()

    def _on_read_selected(self, index: int) -> None:
        with self.session.status.catch_errors():
            self.session.choose_read(is_blind=index == 1, compared_reader=self.read_combo.itemData(index))

    def refresh(self) -> None:
        project, editor, compared_reader = self.session.project, self.session.editor, self.session.compared_reader
        self.live_draft_checkbox.setChecked(project is None or project.live_draft)
        readers = list(project.layers.get_reader_layers()) if project else []
        self.read_combo.clear()
        self.read_combo.addItems(["The project's labels", "My second read, blind"])
        for reader in readers:
            self.read_combo.addItem(f"Adjudicate, beside the read of {reader}", reader)
        is_blind = project is not None and project.layer.is_second_read
        index = 2 + readers.index(compared_reader) if compared_reader in readers else int(is_blind)
        self.read_combo.setCurrentIndex(index)
        sections = [self._format_agreement(editor), _format_flags(editor), _format_quality(editor)] if editor else []
        if (text := "\n\n".join("\n".join(lines) for lines in sections if lines)) != self.summary_view.toPlainText():
            self.summary_view.setPlainText(text)

    def _format_agreement(self, editor: Editor) -> list[str]:
        file_agreement = self.session.agreement
        kappas = file_agreement.kappa if file_agreement and file_agreement.video == editor.annotations.video else {}
        sample_count_text = ""
        if editor.comparison:
            agreements = compute_reader_agreement(editor.project, editor.comparison.reader, [editor.annotations.video])
            kappas = {agreement.track: agreement.kappa for agreement in agreements}
            sample_count = max((agreement.samples for agreement in agreements), default=0)
            sample_count_text = f" on the {sample_count:,} samples that both read"
        kappa_text = ", ".join(f"{track} {kappa:.2f}" for track, kappa in kappas.items() if kappa is not None)
        return [f"Agreement{sample_count_text} (Cohen's kappa; 1 is perfect): {kappa_text}."] if kappa_text else []


def _format_quality(editor: Editor) -> list[str]:
    sentences = assess_draft(editor.annotations).summary_lines
    return ["From the spot check, for the draft as it is now:", *sentences] if sentences else [_NO_ESTIMATE_MESSAGE]


def _format_flags(editor: Editor) -> list[str]:
    flags = editor.annotations.flags
    lines = [f"{format_time_range(editor.timebase, flag.start, flag.stop)} {flag.note}" for flag in flags]
    return ["Flagged as unsure (X goes there):", *lines] if lines else []
