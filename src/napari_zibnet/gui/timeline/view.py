"""The timeline's layout and painting: an axis, a row for each track, and an overview strip."""

import numpy as np
from qtpy.QtCore import QPointF, QRectF, QSize, Qt
from qtpy.QtGui import QColor, QImage, QPainter, QPen
from qtpy.QtWidgets import QScrollBar, QSizePolicy, QWidget

from ...editing.editor import Editor
from ...tracks.spans import find_runs
from ...tracks.timebase import format_timestamp
from ...tracks.tools import PHASE_GROUP_NAME, Track, TrackGroup
from ..images import to_qimage
from ..keyboard import ROW_KEYS, abbreviate_key
from ..palette import Palette
from ..state.session import Session
from .image import TrackPainter, render_overview

AXIS_PIXELS, OVERVIEW_PIXELS, GUTTER_PIXELS, MARGIN_PIXELS = 20, 16, 140, 12
_MIN_ROW_PIXELS, _MAX_ROW_PIXELS = 13, 34
_TICK_STEPS_SECONDS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400)
_MIN_TICK_SPACING_PIXELS = 70
_ALIGN_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
_ELIDE_RIGHT = Qt.TextElideMode.ElideRight
_PLACEHOLDER_TEXT = "Drop a surgery video here, or press Open video.\nIts tools appear as tracks that you can correct."


class TimelineView(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.scrollbar = QScrollBar(Qt.Orientation.Vertical, self)
        self.scrollbar.hide()
        self._image_cache: tuple[object, QImage, QImage] | None = None
        self._revealed_track: Track | None = None
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setMinimumHeight(AXIS_PIXELS + OVERVIEW_PIXELS + 3 * _MIN_ROW_PIXELS)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        session.video_changed.connect(self._on_content_changed)
        session.tracks_changed.connect(self._on_content_changed)
        session.cursor_changed.connect(self._on_cursor_changed)
        self.scrollbar.valueChanged.connect(self._on_content_changed)

    @property
    def _all_rows(self) -> list[Track]:
        return self.session.editor.tracks_by_row if self.session.editor else []

    def sizeHint(self) -> QSize:
        row_count = len(self._all_rows) or 7
        rows_height = max(min(row_count * 21, 170), row_count * _MIN_ROW_PIXELS, 90)
        return QSize(900, AXIS_PIXELS + OVERVIEW_PIXELS + rows_height)

    def _on_content_changed(self, *ignored: object) -> None:
        self._update_layout()
        self.update()

    def _on_cursor_changed(self) -> None:
        if self.session.editor and self.session.editor.selected_track != self._revealed_track:
            self._update_layout()
        self.update()

    def resizeEvent(self, event: object) -> None:
        self._update_layout()

    def _update_layout(self) -> None:
        editor, rows = self.session.editor, self._all_rows
        hidden_count = max(len(rows) - self._rows_height // self.row_height, 0)
        self.scrollbar.setRange(0, hidden_count)
        self.scrollbar.setVisible(hidden_count > 0)
        self.scrollbar.setGeometry(self.width() - MARGIN_PIXELS, AXIS_PIXELS, MARGIN_PIXELS, self._rows_height)
        if editor:
            editor.viewport.width = max(self.width() - GUTTER_PIXELS - MARGIN_PIXELS, 1)
            if editor.selected_track != self._revealed_track:
                self._revealed_track, row = editor.selected_track, rows.index(editor.selected_track)
                self.scrollbar.setValue(int(np.clip(self.scrollbar.value(), row - len(self.visible_rows) + 1, row)))
            editor.hidden_track_ids = {track.id for track in rows} - {track.id for track in self.visible_rows}

    @property
    def _rows_height(self) -> int:
        return self.height() - AXIS_PIXELS - OVERVIEW_PIXELS

    @property
    def row_height(self) -> int:
        return min(max(self._rows_height // max(len(self._all_rows), 1), _MIN_ROW_PIXELS), _MAX_ROW_PIXELS)

    @property
    def visible_rows(self) -> list[Track]:
        first = self.scrollbar.value()
        return self._all_rows[first : first + self._rows_height // self.row_height]

    def get_row_top(self, row: int) -> int:
        return AXIS_PIXELS + (row - self.scrollbar.value()) * self.row_height

    def frame_to_x(self, frame: int) -> float:
        editor = self.session.editor
        assert editor is not None
        x = editor.viewport.seconds_to_x(editor.timebase.frame_edges[frame])
        # Clamped, because Qt draws dashed lines slowly at coordinates far outside the widget.
        return GUTTER_PIXELS + min(max(x, -50), self.width())

    def _get_span_rect(self, start: int, stop: int, top: float, height: float) -> QRectF:
        left = self.frame_to_x(start)
        return QRectF(left, top, max(self.frame_to_x(stop) - left, 1), height)

    def paintEvent(self, event: object) -> None:
        palette, editor = Palette.from_theme(self.session.viewer.theme), self.session.editor
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(palette.background))
            painter.setPen(QColor(palette.text))
            if editor is None:
                painter.drawText(self.rect(), Qt.AlignmentFlag.AlignCenter, _PLACEHOLDER_TEXT)
                return
            self._paint_tracks(painter, editor, palette)
            self._paint_names(painter, editor, palette)
            painter.setClipRect(QRectF(GUTTER_PIXELS - 1, 0, editor.viewport.width + 2, self.height()))
            self._paint_phase_names(painter, editor)
            self._paint_axis(painter, editor, palette)
            self._paint_cursor(painter, editor, palette)

    def _paint_tracks(self, painter: QPainter, editor: Editor, palette: Palette) -> None:
        annotations, viewport, rows = editor.annotations, editor.viewport, self.visible_rows
        ratio = self.devicePixelRatioF()
        size = (round(self.row_height * ratio), round(viewport.width * ratio))
        cache_key = (annotations, annotations.revision, viewport.start, viewport.stop, size, rows, palette)
        if self._image_cache is None or self._image_cache[0] != cache_key:
            track_painter = TrackPainter(annotations, viewport, palette, size, max(round(ratio), 1))
            track_pixels = np.concatenate([track_painter.render_row(track, editor.comparison) for track in rows])
            overview_pixels = render_overview(annotations, palette, size[1])
            self._image_cache = cache_key, to_qimage(track_pixels), to_qimage(overview_pixels)
        tracks_rect = QRectF(GUTTER_PIXELS, AXIS_PIXELS, viewport.width, len(rows) * self.row_height)
        painter.drawImage(tracks_rect, self._image_cache[1])
        strip = QRectF(GUTTER_PIXELS, self.height() - OVERVIEW_PIXELS + 4, viewport.width, OVERVIEW_PIXELS - 7)
        painter.drawImage(strip, self._image_cache[2])
        pixels_per_second = viewport.width / editor.timebase.duration
        left, width = GUTTER_PIXELS + viewport.start * pixels_per_second, max(viewport.duration * pixels_per_second, 2)
        painter.drawRect(QRectF(left, strip.top() - 2, width, strip.height() + 3))
        playhead_x = GUTTER_PIXELS + editor.timebase.frame_edges[editor.frame] * pixels_per_second
        painter.fillRect(QRectF(playhead_x - 1, strip.top() - 2, 2, strip.height() + 4), QColor(palette.accent))

    def _paint_names(self, painter: QPainter, editor: Editor, palette: Palette) -> None:
        annotations, frame, height, selected = editor.annotations, editor.frame, self.row_height, editor.selected_track
        for row, track in enumerate(self.visible_rows, self.scrollbar.value()):
            top = self.get_row_top(row)
            if track == selected:
                painter.fillRect(QRectF(0, top, GUTTER_PIXELS - 2, height - 1), palette.blend_qcolor(0.2))
            is_phase_row = track.group == TrackGroup.PHASES
            key = "P" if is_phase_row else abbreviate_key(ROW_KEYS[row]) if row < len(ROW_KEYS) else ""
            if is_phase_row or not editor.is_phase_row_selected:
                painter.drawText(QRectF(6, top, 20, height), _ALIGN_LEFT, key)
            row_tracks = annotations.get_row_tracks(track)
            present_track = next((t for t in row_tracks if annotations.get_display_state_at(t, frame).is_present), None)
            indicator = QRectF(26, top + height / 2 - 5, 9, 9)  # filled while the tool is present at the playhead
            if present_track:
                painter.fillRect(indicator, QColor(present_track.colour))
            painter.setPen(QColor((present_track or track).colour))
            painter.drawRect(indicator)
            painter.setPen(QColor(palette.text))
            name = PHASE_GROUP_NAME if is_phase_row else track.name
            name = painter.fontMetrics().elidedText(name, _ELIDE_RIGHT, GUTTER_PIXELS - 46)
            painter.drawText(QRectF(42, top, GUTTER_PIXELS - 44, height), _ALIGN_LEFT, name)
        bottom = QRectF(6, self.height() - OVERVIEW_PIXELS, GUTTER_PIXELS - 8, OVERVIEW_PIXELS)
        painter.drawText(bottom, _ALIGN_LEFT, f"{editor.annotations.reviewed_fraction:.0%} reviewed")
        mode = "adjudicating" if editor.comparison else ""
        mode = "blind second read" if editor.project.layer.is_second_read else mode
        mode = "snaps to frames" if editor.viewport.should_snap_to_frames else mode
        painter.setPen(QColor(palette.accent))
        painter.drawText(QRectF(6, 0, GUTTER_PIXELS - 8, AXIS_PIXELS), _ALIGN_LEFT, mode)
        painter.setPen(QColor(palette.text))

    def _paint_phase_names(self, painter: QPainter, editor: Editor) -> None:
        if self.visible_rows[-1].group != TrackGroup.PHASES or editor.comparison:
            return
        top, metrics = AXIS_PIXELS + (len(self.visible_rows) - 1) * self.row_height, painter.fontMetrics()
        painter.save()
        painter.setPen(QColor("white"))
        for digit, phase in enumerate(editor.annotations.phases, 1):
            for start, stop, _ in editor.annotations.get_segments(phase):
                box = self._get_span_rect(start, stop, top + 2, self.row_height - 4)
                box = box.intersected(QRectF(GUTTER_PIXELS, 0, 1e5, 1e5))
                if box.width() > 30:
                    name = metrics.elidedText(f" {digit} {phase.name} ", _ELIDE_RIGHT, int(box.width()) - 8)
                    label = QRectF(box.left() + 4, box.top(), metrics.horizontalAdvance(name), box.height())
                    painter.fillRect(label, QColor(0, 0, 0, 190))
                    painter.drawText(label, _ALIGN_LEFT, name)
        painter.restore()

    def _paint_axis(self, painter: QPainter, editor: Editor, palette: Palette) -> None:
        viewport = editor.viewport
        for step in _TICK_STEPS_SECONDS:
            if step / viewport.duration * viewport.width >= _MIN_TICK_SPACING_PIXELS:
                break
        for tick in range(int(viewport.start / step), int(viewport.stop / step) + 1):
            x = GUTTER_PIXELS + viewport.seconds_to_x(tick * step)
            painter.drawLine(QPointF(x, AXIS_PIXELS - 8), QPointF(x, AXIS_PIXELS - 1))
            if x < self.width() - 50:
                text = format_timestamp(tick * step) + (f".{round(tick * step * 10) % 10}" if step < 1 else "")
                painter.drawText(QRectF(x + 3, 0, _MIN_TICK_SPACING_PIXELS, AXIS_PIXELS - 4), _ALIGN_LEFT, text)
        if viewport.should_snap_to_frames:
            for x in map(self.frame_to_x, range(*editor.viewport.frame_span)):
                painter.drawLine(QPointF(x, AXIS_PIXELS - 3), QPointF(x, AXIS_PIXELS - 1))
        for flag in editor.annotations.flags:
            band = self._get_span_rect(flag.start, flag.stop, 0, AXIS_PIXELS - 5)
            band.setWidth(max(band.width(), 10))
            painter.fillRect(band, palette.blend_qcolor(0.6, palette.error))
            painter.drawText(band, Qt.AlignmentFlag.AlignCenter, "?")
        edges = editor.timebase.sample_edges
        for start, stop in zip(*find_runs(editor.watch_history.is_watched), strict=True):
            painter.fillRect(self._get_span_rect(edges[start], edges[stop], AXIS_PIXELS - 4, 3), QColor(palette.accent))

    def _paint_cursor(self, painter: QPainter, editor: Editor, palette: Palette) -> None:
        accent, target_colour = QColor(palette.accent), QColor(palette.accent)
        target_colour.setAlpha(50)
        height = len(self.visible_rows) * self.row_height
        target = self._get_span_rect(*editor.target_span, AXIS_PIXELS, height)
        painter.fillRect(target, target_colour)
        if editor.selection:
            painter.setPen(accent)
            painter.drawRect(target)
        marks = filter(None, (editor.pending_mark, *editor.painted_marks))
        pending_spans = [(mark.track.id, mark.start, mark.stop) for mark in marks]
        painter.setPen(QPen(accent, 2, Qt.PenStyle.DashLine if pending_spans else Qt.PenStyle.SolidLine))
        row_tops = {
            track.id: AXIS_PIXELS + row_index * self.row_height
            for row_index, row in enumerate(self.visible_rows)
            for track in editor.annotations.get_row_tracks(row)
        }
        for track_id, start, stop in (*editor.highlighted_spans, *pending_spans):
            if track_id in row_tops:
                painter.drawRect(self._get_span_rect(start, stop, row_tops[track_id] + 1, self.row_height - 3))
        flip_colour = QColor(palette.text)
        flip_colour.setAlpha(150)
        for track_id in row_tops.keys() & editor.changed_draft_spans.keys() if editor.was_flipped_by_edit else ():
            for start, stop, _ in editor.changed_draft_spans[track_id].clip(*editor.viewport.frame_span):
                painter.fillRect(self._get_span_rect(start, stop, row_tops[track_id], self.row_height - 1), flip_colour)
        painter.fillRect(QRectF(self.frame_to_x(editor.frame) - 1, 2, 2, AXIS_PIXELS + height - 2), accent)
