"""Fixtures that drive a real napari viewer."""

import os
import sys

import pytest
from qtpy.QtCore import QEvent, QMimeData, QPoint, QPointF, Qt, QUrl
from qtpy.QtGui import QDragEnterEvent, QDropEvent, QKeyEvent, QKeySequence, QMouseEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

from napari_zibnet import Project
from napari_zibnet.gui import commands
from napari_zibnet.gui.napari_private import get_main_window
from napari_zibnet.gui.playback.frame_source import FrameQuality

LEFT_BUTTON, NO_MODIFIER = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier


class GuiDriver:
    """Operates a real viewer through mouse and key events."""

    def __init__(self, viewer, qtbot):
        self.viewer, self.qtbot, self.window = viewer, qtbot, get_main_window(viewer)
        self.window.resize(1366, 740)
        self.window.activateWindow()
        self.dock = viewer.window.add_plugin_dock_widget("napari-zibnet", "Timeline")[1]
        self.workspace, self.session, self.timeline = self.dock.workspace, self.dock.session, self.dock.timeline
        self.wait_until(lambda: len(viewer.window.dock_widgets) == 3)

    def wait_until(self, condition, timeout_seconds=90):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=timeout_seconds * 1000)

    def wait_until_idle(self):
        self.wait_until(lambda: not self.session.background.running_count and self.session.jobs.current_job is None)
        self.qtbot.wait(20)

    def wait_for_video(self, name):
        self.wait_until(lambda: self.session.video and self.session.video.name == name)

    def wait_for_dialog(self):
        self.wait_until(QApplication.activeModalWidget)
        return QApplication.activeModalWidget()

    def open_path(self, path, analyze=True):
        commands.open_paths(self.session, [path])
        self.wait_until(lambda: self.editor and not self.session.background.running_count)
        self.wait_until_idle() if analyze else self.session.jobs.stop()
        return self

    @property
    def editor(self):
        return self.session.editor

    @property
    def project(self):
        return Project(self.session.project)

    def show_dock(self, name):
        dock, widget = self.viewer.window.add_plugin_dock_widget("napari-zibnet", name)
        dock.raise_()
        return widget

    def press_keys(self, *keys, widget=None):
        for key in keys:
            combination = QKeySequence(key)[0]
            target = widget or QApplication.activeModalWidget() or QApplication.focusWidget() or self.window
            QTest.keyClick(target, combination.key(), combination.keyboardModifiers())

    def send_key_event(self, event_type, key, is_auto_repeat=False):
        event = QKeyEvent(event_type, QKeySequence(key)[0].key(), NO_MODIFIER, key, is_auto_repeat)
        QApplication.sendEvent(self.window, event)

    def drop_path(self, path, widget=None):
        widget, mime_data = widget or self.viewer.window._qt_viewer, QMimeData()
        mime_data.setUrls([QUrl.fromLocalFile(str(path))])
        arguments = (Qt.DropAction.CopyAction, mime_data, LEFT_BUTTON, NO_MODIFIER)
        QApplication.sendEvent(widget, QDragEnterEvent(widget.rect().center(), *arguments))
        QApplication.sendEvent(widget, QDropEvent(QPointF(widget.rect().center()), *arguments))

    def click(self, widget, position=None):
        QTest.mouseClick(widget, LEFT_BUTTON, NO_MODIFIER, position or widget.rect().center())

    def get_timeline_point(self, row, frame):
        return QPoint(
            round(self.timeline.frame_to_x(frame)), self.timeline.get_row_top(row) + self.timeline.row_height // 2
        )

    def hover(self, point, buttons=Qt.MouseButton.NoButton):
        positions = QPointF(point), QPointF(self.timeline.mapToGlobal(point))
        event = QMouseEvent(QEvent.Type.MouseMove, *positions, Qt.MouseButton.NoButton, buttons, NO_MODIFIER)
        QApplication.sendEvent(self.timeline, event)

    def drag(self, row, start, stop, button=LEFT_BUTTON, modifier=NO_MODIFIER):
        QTest.mousePress(self.timeline, button, modifier, self.get_timeline_point(row, start))
        for frame in ((start + stop) // 2, stop):
            self.hover(self.get_timeline_point(row, frame), button)
        QTest.mouseRelease(self.timeline, button, modifier, self.get_timeline_point(row, stop))

    def wait_for_review_window(self):
        """Return the review window, once its page is painted."""
        self.wait_until(
            lambda: (window := QApplication.activeModalWidget()) and window.page and window.grid.was_painted
        )
        return QApplication.activeModalWidget()

    def wait_for_exact_frame(self):
        player = self.session.player
        self.wait_until(
            lambda: (
                (player.source.displayed.frame, player.source.displayed.quality) == (player.frame, FrameQuality.EXACT)
            )
        )
        self.qtbot.wait(50)
        return player.layer._data_view


@pytest.fixture
def start(make_napari_viewer, qtbot):
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        pytest.skip("needs a display, or Xvfb")
    drivers = []

    def start_napari():
        drivers.append(GuiDriver(make_napari_viewer(show=True), qtbot))
        return drivers[-1]

    yield start_napari
    for driver in drivers:
        driver.workspace.close()
        vars(driver).clear()
    qtbot.wait(20)


@pytest.fixture
def user(start, project):
    """A driver at frame 0 of a 10 s video, with no model and no live draft."""
    project.live_draft = False
    return start().open_path(project.path, analyze=False)
