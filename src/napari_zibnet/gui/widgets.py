"""Widgets and layout functions that the docks share. User-supplied text is always shown as plain text."""

import html
from collections.abc import Callable, Iterable, Mapping, Sequence
from threading import Thread
from typing import Any

from qtpy import QtWidgets
from qtpy.QtCore import QObject, QRect, Qt, QTimer
from qtpy.QtGui import QAction, QPainter
from qtpy.QtWidgets import QHBoxLayout, QHeaderView, QLabel, QLayout, QPushButton, QTreeWidgetItem, QVBoxLayout, QWidget

from ..project.store import Store
from .palette import Palette
from .state.session import Session

_SizePolicy = QtWidgets.QSizePolicy.Policy


def create_plain_label(text: str = "", *, wrap: bool = True) -> QLabel:
    label = QLabel(text)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(wrap)
    label.setSizePolicy(_SizePolicy.Ignored if wrap else _SizePolicy.Preferred, _SizePolicy.Preferred)
    return label


class ElidedLabel(QWidget):
    """One line of text, elided to the available width. A QLabel would trigger a window layout at each change."""

    text = ""

    def set_text(self, text: str) -> None:
        self.text = text
        self.update()

    def paintEvent(self, event: object) -> None:
        elided_text = self.fontMetrics().elidedText(self.text, Qt.TextElideMode.ElideRight, self.width())
        with QPainter(self) as painter:
            painter.drawText(self.rect(), Qt.AlignmentFlag.AlignVCenter, elided_text)


class ActionButton(QPushButton):
    """Runs `action` and shows its errors. The slot is a method, since PySide6 leaks a closure and so the viewer."""

    def __init__(self, session: Session, text: str, action: Callable[[], object], tooltip: str = "") -> None:
        super().__init__(text)
        self.setToolTip(tooltip)
        self._session, self._action = session, action
        self.clicked.connect(self._on_clicked)

    def _on_clicked(self, *ignored: object) -> None:
        with self._session.status.catch_errors():
            self._action()


class MenuButton(QPushButton):
    def __init__(self, session: Session, text: str, actions: Mapping[str, Callable[[], object]]) -> None:
        super().__init__(f"{text} ▾")
        self._session, self._callbacks, menu = session, list(actions.values()), QtWidgets.QMenu(self)
        for index, label in enumerate(actions):
            action = QAction(label, menu)
            action.setData(index)
            menu.addAction(action)
        menu.triggered.connect(self._on_triggered)
        self.setMenu(menu)
        self.setStyleSheet("QPushButton::menu-indicator { width: 0 }")

    def _on_triggered(self, action: QAction) -> None:
        with self._session.status.catch_errors():
            self._callbacks[action.data()]()


def create_single_shot_timer(owner: QObject, interval_ms: int, slot: Callable[[], object]) -> QTimer:
    timer = QTimer(owner)
    timer.setSingleShot(True)
    timer.setInterval(interval_ms)
    timer.timeout.connect(slot)
    return timer


def _populate_layout[Box: QtWidgets.QBoxLayout](layout: Box, items: Iterable[QWidget | QLayout | None]) -> Box:
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for item in items:
        if item is None:
            layout.addStretch(1)
        elif isinstance(item, QLayout):
            layout.addLayout(item)
        else:
            layout.addWidget(item, isinstance(item, ReadOnlyTable))
    return layout


def create_row_layout(*items: QWidget | QLayout | None) -> QHBoxLayout:
    """Lay out `items` horizontally; None adds a stretch."""
    return _populate_layout(QHBoxLayout(), items)


def create_column_layout(owner: QWidget, *items: QWidget | QLayout | None) -> QVBoxLayout:
    layout = _populate_layout(QVBoxLayout(owner), items)
    layout.setContentsMargins(4, 4, 4, 2)
    return layout


class ReadOnlyTable(QtWidgets.QTreeWidget):
    """A read-only table that updates in place, so that it keeps its scroll position."""

    def __init__(self, *headers: str, stretch_column: int = 0) -> None:
        super().__init__()
        self.setRootIsDecorated(False)
        self.setUniformRowHeights(True)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setHeaderLabels(headers)
        self.setEditTriggers(QtWidgets.QAbstractItemView.EditTrigger.NoEditTriggers)
        self.setMinimumHeight(48)
        self.setSizePolicy(_SizePolicy.Expanding, _SizePolicy.Ignored)
        self.setStyleSheet("QHeaderView::section { padding: 1px 4px; }")
        header = self.header()
        assert header is not None
        header.setStretchLastSection(False)
        header.setMinimumSectionSize(16)
        header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        header.setSectionResizeMode(stretch_column, QHeaderView.ResizeMode.Stretch)

    def set_rows(self, rows: Sequence[Sequence[str]], current_row: int | None = None) -> None:
        while self.topLevelItemCount() > len(rows):
            self.takeTopLevelItem(self.topLevelItemCount() - 1)
        self.addTopLevelItems([QTreeWidgetItem() for _ in range(len(rows) - self.topLevelItemCount())])
        for row_index, cells in enumerate(rows):
            self.set_row(row_index, cells)
        if current_row is not None:
            self.current_row = current_row

    def set_row(self, row_index: int, cells: Sequence[str]) -> None:
        for column_index, cell in enumerate(cells):
            self.get_item(row_index).setText(column_index, cell)

    @property
    def current_row(self) -> int:
        return int(self.currentIndex().row())

    @current_row.setter
    def current_row(self, row_index: int) -> None:
        self.setCurrentItem(self.topLevelItem(row_index))

    def get_item(self, row_index: int) -> QTreeWidgetItem:
        item = self.topLevelItem(row_index)
        assert item is not None
        return item


class StatusLine(QLabel):
    """The status message, two to six lines high. The minimum keeps the timeline from moving at most changes."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setWordWrap(True)
        self.setSizePolicy(_SizePolicy.Ignored, _SizePolicy.Fixed)
        session.status.changed.connect(self._update_text)
        self._update_text()

    def resizeEvent(self, event: object) -> None:
        self._fit_height()

    def _update_text(self) -> None:
        status, theme = self._session.status, self._session.viewer.theme
        style = f"color: {Palette.from_theme(theme).error}; font-weight: bold" if status.is_error else ""
        if style != self.styleSheet():
            self.setStyleSheet(style)
        self.setText(status.text)
        self.setToolTip(f"<p>{html.escape(status.text)}</p>")
        self._fit_height()

    def _fit_height(self) -> None:
        metrics = self.fontMetrics()
        available_rect = QRect(0, 0, max(self.width() - 8, 200), 0)
        text_height = metrics.boundingRect(available_rect, Qt.TextFlag.TextWordWrap, self.text()).height()
        self.setFixedHeight(min(max(text_height, 2 * metrics.lineSpacing()), 6 * metrics.lineSpacing()) + 2)


class JobProgressBar(QWidget):
    """Progress, remaining time and a Cancel button; visible only while a job of `request_type` runs."""

    def __init__(self, session: Session, request_type: type = object) -> None:
        super().__init__()
        self._jobs, self._request_type = session.jobs, request_type
        self.bar = QtWidgets.QProgressBar()
        self.bar.setMinimumWidth(200)
        self.bar.setMaximumHeight(20)
        self.cancel_button = ActionButton(session, "Cancel", session.jobs.cancel)
        self.setLayout(create_row_layout(self.bar, self.cancel_button))
        session.jobs.changed.connect(self._on_jobs_changed)
        self._on_jobs_changed()

    def _on_jobs_changed(self) -> None:
        job, activity = self._jobs.current_job, self._jobs.activity
        self.setVisible(job is not None and isinstance(job.request, self._request_type))
        self.bar.setRange(0, max(activity.step.total_count, 1))
        self.bar.setValue(activity.step.done_count)
        self.bar.setFormat(activity.text.replace("%", "%\u200b"))  # escapes a placeholder such as "%p" in a video name


class LazyPanel(QWidget):
    """Calls `refresh` while visible, `delay_ms` after the last emission of any of `signals`."""

    def __init__(self, session: Session, *signals: Any, delay_ms: int = 150) -> None:
        super().__init__()
        self.session = session
        self._is_stale = True
        self._reader_thread: Thread | None = None
        self._timer = create_single_shot_timer(self, delay_ms, self._refresh_if_visible)
        for signal in signals:
            signal.connect(self.invalidate)

    def invalidate(self, *ignored: object) -> None:
        self._is_stale = True
        self._timer.start()

    def paintEvent(self, event: object) -> None:
        # A dock behind another's tab counts as shown, but is never painted.
        if self._is_stale and not self._timer.isActive():
            self._timer.start()

    def _refresh_if_visible(self) -> None:
        if self._reader_thread and self._reader_thread.is_alive():
            self._timer.start()
        elif self._is_stale and not self.visibleRegion().isEmpty():
            self._is_stale = False
            with self.session.status.catch_errors():
                self.refresh()

    def read_project(self, task: Callable[[Store], Any], on_done: Callable[[Any], None]) -> None:
        """Run `task` on a thread. The next refresh waits for it, so that slow reads do not accumulate."""
        self._reader_thread = self.session.run_in_background(task, on_done)

    def refresh(self) -> None:
        raise NotImplementedError
