"""Mouse interaction with the timeline."""

import html
from collections.abc import Callable

from qtpy.QtCore import QEvent, QPoint, Qt
from qtpy.QtGui import QHelpEvent, QMouseEvent, QWheelEvent
from qtpy.QtWidgets import QLabel, QToolTip

from ...editing.editor import Editor
from ...editing.gestures import SpanMark, create_boundary_mark, find_nearest_boundary
from ...tracks.spans import ABSENT, PRESENT
from ...tracks.tools import Track, TrackGroup
from ...video.previews import decode_preview
from ..images import create_scaled_pixmap, crop_black_borders
from ..state.session import Session
from .view import AXIS_PIXELS, GUTTER_PIXELS, OVERVIEW_PIXELS, TimelineView

MOUSE_HELP = (
    ("Click", "Go there, and select that track"),
    ("Drag on a track", "Mark the tool present"),
    ("Right-drag or Alt+drag", "Mark the tool absent"),
    ("Drag a segment's edge", "Move it"),
    ("Shift+drag", "Select a span"),
    ("Double-click", "Select a segment or a gap"),
    ("Drag on the axis or overview", "Scrub"),
    ("Wheel", "Zoom the timeline or the picture"),
    ("Shift+wheel or middle-drag", "Pan"),
)
_EDGE_TOLERANCE_PIXELS, _MIN_DRAG_PIXELS, _PREVIEW_WIDTH_PIXELS = 4, 4, 224
_POPUP_HIDING_EVENTS = (QEvent.Type.Leave, QEvent.Type.Hide, QEvent.Type.WindowDeactivate)

type _DragHandler = Callable[[float], None]  # receives the pointer's x coordinate


class InteractiveTimeline(TimelineView):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._drag_handler: _DragHandler | None = None
        self._pressed_x, self._has_dragged = 0.0, False
        self.preview_popup = QLabel(self, Qt.WindowType.ToolTip | Qt.WindowType.WindowTransparentForInput)
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.PreventContextMenu)
        session.video_changed.connect(self._cancel_drag)
        session.cursor_changed.connect(self.preview_popup.hide)

    def _cancel_drag(self) -> None:
        self._drag_handler = None

    def _get_track_at(self, y: float) -> Track | None:
        rows, row_index = self.visible_rows, int((y - AXIS_PIXELS) // self.row_height)
        return rows[row_index] if 0 <= row_index < len(rows) else None

    def _get_frame_at(self, editor: Editor, x: float) -> int:
        return editor.timebase.time_to_frame(editor.viewport.x_to_seconds(x - GUTTER_PIXELS))

    def _get_overview_seconds_at(self, editor: Editor, x: float) -> float:
        return (x - GUTTER_PIXELS) / editor.viewport.width * editor.timebase.duration

    def _seek_snapped(self, editor: Editor, frame: int) -> None:
        editor.playhead.seek(editor.snap_frame(frame))

    def _find_boundary_at(self, editor: Editor, track: Track, x: float) -> int | None:
        boundary = find_nearest_boundary(editor.annotations, track, self._get_frame_at(editor, x))
        is_near = boundary is not None and abs(self.frame_to_x(boundary) - x) <= _EDGE_TOLERANCE_PIXELS
        return boundary if is_near else None

    def mousePressEvent(self, event: QMouseEvent) -> None:  # type: ignore[override]
        editor, x, y = self.session.editor, event.position().x(), event.position().y()
        if editor is None or self._drag_handler is not None:
            return
        self.preview_popup.hide()
        self._pressed_x, self._has_dragged, track = x, False, self._get_track_at(y)
        if x < GUTTER_PIXELS - _EDGE_TOLERANCE_PIXELS:
            return editor.select(editor.selection, track)
        editor.playhead.pause()
        if event.button() == Qt.MouseButton.MiddleButton:
            self._drag_handler = self._create_pan_handler(editor, x)
        elif event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self._drag_handler = self._create_select_handler(editor, track, self._get_frame_at(editor, x))
        elif track is None:
            self._drag_handler = self._create_scrub_handler(editor, is_overview=y >= self.height() - OVERVIEW_PIXELS)
            self._has_dragged = True
            self._drag_handler(x)
        else:
            has_alt = event.modifiers() & Qt.KeyboardModifier.AltModifier
            is_erasing = event.button() == Qt.MouseButton.RightButton or has_alt
            boundary = None if is_erasing else self._find_boundary_at(editor, track, x)
            editor.select(None, track)
            self._seek_snapped(editor, self._get_frame_at(editor, x))
            frame = self._get_frame_at(editor, x)  # the seek may have scrolled the viewport
            if boundary is not None:
                self._drag_handler = self._create_boundary_handler(editor, track, boundary)
            elif track.group != TrackGroup.PHASES:
                self._drag_handler = self._create_mark_handler(editor, track, frame, ABSENT if is_erasing else PRESENT)
            elif not is_erasing and (phase := editor.annotations.get_phase_at(frame)):
                self._drag_handler = self._create_mark_handler(editor, phase, frame, PRESENT)

    def _create_pan_handler(self, editor: Editor, x: float) -> _DragHandler:
        anchor_seconds = editor.viewport.x_to_seconds(x)

        def on_drag(x: float) -> None:
            editor.viewport.pan(anchor_seconds - editor.viewport.x_to_seconds(x))
            editor.cursor_changed.emit()

        return on_drag

    def _create_select_handler(self, editor: Editor, track: Track | None, anchor_frame: int) -> _DragHandler:
        def on_drag(x: float) -> None:
            self._seek_snapped(editor, self._get_frame_at(editor, x))
            editor.select(editor.get_snapped_span(anchor_frame, self._get_frame_at(editor, x)), track)

        return on_drag

    def _create_scrub_handler(self, editor: Editor, *, is_overview: bool) -> _DragHandler:
        def on_drag(x: float) -> None:
            viewport = editor.viewport
            if is_overview:
                seconds = self._get_overview_seconds_at(editor, x)
                viewport.pan(seconds - (viewport.start + viewport.stop) / 2)
            else:
                seconds = viewport.x_to_seconds(x - GUTTER_PIXELS)
            self._seek_snapped(editor, editor.timebase.time_to_frame(seconds))
            editor.cursor_changed.emit()

        return on_drag

    def _create_mark_handler(self, editor: Editor, track: Track, anchor_frame: int, state: int) -> _DragHandler:
        def on_drag(x: float) -> None:
            frame = self._get_frame_at(editor, x)
            editor.pending_mark = SpanMark(track, *editor.get_snapped_span(anchor_frame, frame), state)
            self._seek_snapped(editor, frame)

        return on_drag

    def _create_boundary_handler(self, editor: Editor, track: Track, boundary: int) -> _DragHandler:
        def on_drag(x: float) -> None:
            frame = self._get_frame_at(editor, x)
            target_frame = min(editor.get_snapped_span(frame, frame), key=lambda side: abs(self.frame_to_x(side) - x))
            editor.pending_mark = None
            if editor.annotations.find_track(track.id):
                editor.pending_mark = create_boundary_mark(editor.annotations, track, boundary, target_frame)
            editor.playhead.seek(target_frame)

        return on_drag

    def mouseMoveEvent(self, event: QMouseEvent) -> None:  # type: ignore[override]
        editor, x, track = self.session.editor, event.position().x(), self._get_track_at(event.position().y())
        if editor is None:
            return
        if self._drag_handler is not None:
            self._has_dragged |= abs(x - self._pressed_x) >= _MIN_DRAG_PIXELS
            if self._has_dragged:
                # x is clamped to the viewport, which would otherwise scroll on each move event.
                self._drag_handler(min(max(x, GUTTER_PIXELS), GUTTER_PIXELS + editor.viewport.width - 0.5))
                self.update()
            return
        is_on_boundary = x >= GUTTER_PIXELS and track and self._find_boundary_at(editor, track, x) is not None
        self.setCursor(Qt.CursorShape.SplitHCursor if is_on_boundary else Qt.CursorShape.ArrowCursor)
        self._show_preview(editor, x, event.position().y())

    def _show_preview(self, editor: Editor, x: float, y: float) -> None:
        frame = self._get_frame_at(editor, x)
        if y >= self.height() - OVERVIEW_PIXELS:
            frame = editor.timebase.time_to_frame(self._get_overview_seconds_at(editor, x))
        jpeg = editor.project.get_cache(editor.annotations.video).read_preview(editor.timebase.frame_to_sample(frame))
        if x < GUTTER_PIXELS or jpeg is None or editor.playhead.is_playing:
            return self.preview_popup.hide()
        image, size = crop_black_borders(decode_preview(jpeg)), _PREVIEW_WIDTH_PIXELS
        self.preview_popup.setPixmap(create_scaled_pixmap(image, size, size, self.devicePixelRatioF()))
        self.preview_popup.adjustSize()
        left = min(max(int(x) - self.preview_popup.width() // 2, 0), self.width() - self.preview_popup.width())
        self.preview_popup.move(self.mapToGlobal(QPoint(left, -self.preview_popup.height() - 2)))
        self.preview_popup.show()

    def mouseReleaseEvent(self, event: object) -> None:
        if self._drag_handler is not None and self.session.editor:
            self._drag_handler = None
            with self.session.status.catch_errors():
                self.session.editor.commit_pending_mark()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:  # type: ignore[override]
        editor, x, track = self.session.editor, event.position().x(), self._get_track_at(event.position().y())
        if editor and track is not None and x >= GUTTER_PIXELS:
            editor.select(editor.annotations.get_segment_at(track, self._get_frame_at(editor, x)), track)
        else:
            self.mousePressEvent(event)

    def wheelEvent(self, event: QWheelEvent) -> None:  # type: ignore[override]
        editor, x, delta = self.session.editor, event.position().x(), event.angleDelta()
        if editor is None:
            return
        if x < GUTTER_PIXELS:
            self.scrollbar.setValue(self.scrollbar.value() + (delta.y() < 0) - (delta.y() > 0))
        elif abs(delta.x()) > abs(delta.y()) or event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            editor.viewport.pan(-(delta.x() + delta.y()) / 1200 * editor.viewport.duration)
        else:
            editor.viewport.zoom(1.3 ** (delta.y() / 120), editor.viewport.x_to_seconds(x - GUTTER_PIXELS))
        editor.cursor_changed.emit()

    def event(self, event: QEvent | None) -> bool:
        event_type = event.type() if event else None
        # Events can arrive before `__init__` has created the popup.
        if event_type in _POPUP_HIDING_EVENTS and hasattr(self, "preview_popup"):
            self.preview_popup.hide()
        elif event_type == QEvent.Type.ToolTip and isinstance(event, QHelpEvent):
            QToolTip.showText(event.globalPos(), self.get_tooltip_at(event.pos()), self)
            return True
        return super().event(event)

    def get_tooltip_at(self, point: QPoint) -> str:
        editor, track = self.session.editor, self._get_track_at(point.y())
        if editor is None or track is None:
            return ""
        annotations, is_in_gutter = editor.annotations, point.x() < GUTTER_PIXELS
        frame = editor.frame if is_in_gutter else self._get_frame_at(editor, point.x())
        if track.group == TrackGroup.PHASES:
            track = annotations.get_phase_at(frame) or track
        if is_in_gutter:
            text = track.definition or "No definition yet; add one under Tools."
        else:
            text = annotations.get_display_state_at(track, frame).description
            if origin := annotations.origins.get(int(annotations.labels[track.id].origins.get_values_at(frame))):
                text += f" by {origin.annotator}"
        return f"<b>{html.escape(track.name)}</b>: {html.escape(text)}"
