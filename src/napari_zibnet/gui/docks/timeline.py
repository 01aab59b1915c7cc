"""The bottom dock: playback controls, the timeline and the status line."""

from functools import partial
from typing import Any

from qtpy.QtCore import QRectF, QSize, Qt
from qtpy.QtGui import QColor, QPainter
from qtpy.QtWidgets import QComboBox, QDockWidget, QSizePolicy, QWidget

from ...drafts.annotations import DisplayState
from ...tracks.timebase import Timebase, format_timestamp
from ...tracks.tools import PALETTE
from .. import commands
from ..images import to_qimage
from ..input.keymap import BINDINGS, show_help
from ..palette import Palette
from ..playback.player import PLAYBACK_SPEEDS
from ..state.session import Session
from ..timeline.image import render_pattern_tiles
from ..timeline.mouse import InteractiveTimeline
from ..widgets import (
    ActionButton,
    ElidedLabel,
    JobProgressBar,
    StatusLine,
    create_column_layout,
    create_row_layout,
    create_single_shot_timer,
)
from ..workspace import get_workspace
from .track_controls import TrackControls

_MAX_HEIGHT_FRACTION = 0.56  # of the window
_LEGEND_ENTRIES = {
    "predicted": DisplayState.PREDICTED_PRESENT,
    "confirmed": DisplayState.CONFIRMED_PRESENT,
    "corrected": DisplayState.CORRECTED_PRESENT,
    "absent": DisplayState.CONFIRMED_ABSENT,
}


class Legend(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._viewer = session.viewer
        self.setToolTip("A plain background is unreviewed. The thin line on each track is its score.")
        self.setSizePolicy(QSizePolicy.Policy.Maximum, QSizePolicy.Policy.Fixed)

    def sizeHint(self) -> QSize:
        return QSize(sum(self.fontMetrics().horizontalAdvance(label) + 30 for label in _LEGEND_ENTRIES), 18)

    def paintEvent(self, event: object) -> None:
        palette, x = Palette.from_theme(self._viewer.theme), 0
        with QPainter(self) as painter:
            painter.setPen(QColor(palette.text))
            for label, display_state in _LEGEND_ENTRIES.items():
                if x + self.fontMetrics().horizontalAdvance(label) + 22 > self.width():
                    break
                swatch = to_qimage(render_pattern_tiles(palette, PALETTE[0], 18, 1)[:, display_state])
                for repeat in range(3):
                    painter.drawImage(x + repeat * swatch.width(), 0, swatch)
                painter.drawText(QRectF(x + 22, 0, 200, 18), Qt.AlignmentFlag.AlignVCenter, label)
                x += self.fontMetrics().horizontalAdvance(label) + 30


class TimelineDock(QWidget):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        self.workspace = get_workspace(napari_viewer)
        self.session = session = self.workspace.session
        self.timeline, self.track_controls = InteractiveTimeline(session), TrackControls(session)
        self.status_line, self.progress_bar = StatusLine(session), JobProgressBar(session)
        self.progress_bar.setFixedWidth(330)
        self.open_button = ActionButton(session, "Open video…", partial(commands.open_chosen_videos, session))
        self._fitted_row_count = 0
        self._video_widgets: list[QWidget] = []
        self.play_button = self._create_key_button("Play", "Space")
        self.play_button.setFixedWidth(58)
        self.speed_combo = QComboBox()
        self.speed_combo.setToolTip("Playback speed (S slower, F faster)")
        self.speed_combo.addItems([f"{speed:g}×" for speed in PLAYBACK_SPEEDS])
        self.speed_combo.activated.connect(self._on_speed_selected)
        self.position_label = ElidedLabel()
        self.confirm_button = self._create_key_button("Confirm", "Return")
        self.undo_button = self._create_key_button("Undo", "Ctrl+Z")
        top_row = create_row_layout(
            *(self.open_button, self.play_button, self.speed_combo, self.position_label),
            self._create_key_button("Guided review", "Q"),
            self.confirm_button,
            self._create_key_button("Confirm watched", "W"),
            self.undo_button,
            self._create_key_button("Redo", "Ctrl+Shift+Z"),
            ActionButton(session, "Retrain", partial(commands.start_retraining, session), "Ctrl+R"),
            ActionButton(session, "Keys", partial(show_help, session), "?"),
            Legend(session),
        )
        top_row.setStretchFactor(self.position_label, 1)
        bottom_row = create_row_layout(self.status_line, self.progress_bar, self.track_controls)
        bottom_row.setStretchFactor(self.status_line, 1)
        create_column_layout(self, top_row, self.timeline, bottom_row).setStretchFactor(self.timeline, 1)
        session.video_changed.connect(self._on_video_changed)
        session.cursor_changed.connect(self._update_position)
        # Delayed until Qt has updated the layout.
        self._fit_timer = create_single_shot_timer(self, 250, self._fit_height)
        session.video_changed.connect(self._fit_timer.start)
        session.project_changed.connect(self._fit_timer.start)
        self._fit_timer.start()
        self._on_video_changed()

    def _create_key_button(self, text: str, key: str) -> ActionButton:
        binding, value = BINDINGS[key]

        def run_binding() -> None:
            if self.session.editor:
                binding.run_action(self.session, self.session.editor, value)

        button = ActionButton(self.session, text, run_binding, f"{binding.description} ({binding.label})")
        self._video_widgets.append(button)
        return button

    def _fit_height(self) -> None:
        """Resize the dock if the row count has changed; otherwise keep the height that the user chose."""
        row_count = len(self.session.editor.tracks_by_row) if self.session.editor else self._fitted_row_count
        if row_count != self._fitted_row_count and isinstance(dock := self.parentWidget(), QDockWidget):
            self._fitted_row_count, window = row_count, self.session.window
            preferred_height = dock.height() - self.timeline.height() + self.timeline.sizeHint().height()
            height = min(preferred_height, int(window.height() * _MAX_HEIGHT_FRACTION))
            window.resizeDocks([dock], [height], Qt.Orientation.Vertical)

    def _on_speed_selected(self, index: int) -> None:
        if self.session.player:
            self.session.player.set_speed(PLAYBACK_SPEEDS[index])

    def _on_video_changed(self) -> None:
        editor = self.session.editor
        for widget in (*self._video_widgets, self.speed_combo):
            widget.setEnabled(editor is not None)
        longest_text = _format_position(editor.timebase, editor.timebase.frame_count - 1) if editor else ""
        self.position_label.setMinimumWidth(self.fontMetrics().horizontalAdvance(f"{longest_text}…"))
        self._update_position()

    def _update_position(self) -> None:
        editor, player = self.session.editor, self.session.player
        self.play_button.setText("Pause" if player and player.is_playing else "Play")
        self.speed_combo.setCurrentIndex(PLAYBACK_SPEEDS.index(player.speed if player else 1))
        text = _format_position(editor.timebase, editor.frame) + editor.annotations.video.name if editor else ""
        self.position_label.set_text(text)


def _format_position(timebase: Timebase, frame: int) -> str:
    image_numbers = timebase.image_numbers
    image_text = "" if image_numbers is None else f" (picture {image_numbers[frame]})"
    time_text = f"{format_timestamp(timebase.frame_edges[frame])} / {format_timestamp(timebase.duration)}"
    return f"  {time_text}   frame {frame:,}{image_text}   "
