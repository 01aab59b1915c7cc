"""Sliders for the selected track's sensitivity and smoothing."""

from bisect import bisect_right

from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtWidgets import QSlider, QWidget

from ...project.track_repository import MAX_SENSITIVITY
from ...tracks.tools import TrackGroup
from ..state.session import Session
from ..widgets import create_plain_label, create_row_layout

_STEPS_PER_LOGIT = 2
_SMOOTHING_CHOICES_SECONDS = (0, 2, 3, 5, 10, 15, 30, 60)  # slider positions 1 and up; position 0 is automatic
_SENSITIVITY_TOOLTIP = "To the right, the selected track shows the tool more readily"
_SMOOTHING_TOOLTIP = "To the right, brief segments and gaps disappear"


class TrackControls(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        limit = int(MAX_SENSITIVITY * _STEPS_PER_LOGIT)
        self.sensitivity_slider = self._create_slider(-limit, limit, _SENSITIVITY_TOOLTIP)
        self.smoothing_slider = self._create_slider(0, len(_SMOOTHING_CHOICES_SECONDS), _SMOOTHING_TOOLTIP)
        self._sensitivity_label, self._smoothing_label = create_plain_label(wrap=False), create_plain_label(wrap=False)
        self._smoothing_label.setMinimumWidth(self.fontMetrics().horizontalAdvance(" smoothing auto "))
        widgets = self._sensitivity_label, self.sensitivity_slider, self._smoothing_label, self.smoothing_slider
        self.setLayout(create_row_layout(*widgets))
        self._displayed_track: object = None
        for signal in (session.video_changed, session.tracks_changed, session.cursor_changed):
            signal.connect(self._update_controls)
        self._update_controls()

    def _create_slider(self, minimum: int, maximum: int, tooltip: str) -> QSlider:
        slider = QSlider(Qt.Orientation.Horizontal)
        slider.setRange(minimum, maximum)
        slider.setPageStep(1)
        slider.setFixedWidth(80)
        slider.setToolTip(tooltip)
        slider.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        slider.valueChanged.connect(self._store_settings)
        return slider

    def _update_controls(self) -> None:
        track = self._session.editor.selected_track if self._session.editor else None
        self.setVisible(track is not None and track.group != TrackGroup.PHASES)
        if track is None or track == self._displayed_track:
            return
        self._displayed_track = track
        seconds = track.smoothing
        with QSignalBlocker(self.sensitivity_slider), QSignalBlocker(self.smoothing_slider):
            self.sensitivity_slider.setValue(round(track.sensitivity * _STEPS_PER_LOGIT))
            self.smoothing_slider.setValue(0 if seconds is None else bisect_right(_SMOOTHING_CHOICES_SECONDS, seconds))
        name = self.fontMetrics().elidedText(track.name, Qt.TextElideMode.ElideRight, 100)
        self._sensitivity_label.setText(f"{name}: sensitivity {track.sensitivity:+.1f}")
        self._smoothing_label.setText(" smoothing " + ("auto" if seconds is None else f"{seconds:g} s"))

    def _store_settings(self) -> None:
        if editor := self._session.editor:
            sensitivity = self.sensitivity_slider.value() / _STEPS_PER_LOGIT
            smoothing = (None, *_SMOOTHING_CHOICES_SECONDS)[self.smoothing_slider.value()]
            with self._session.status.catch_errors():
                editor.project.tools.adjust(editor.selected_track.name, sensitivity=sensitivity, smoothing=smoothing)
                editor.reload()
