"""A real viewer for the benchmarks that need one. On Linux without a display, run them under xvfb-run."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from common import WORK_DIRECTORY

if TYPE_CHECKING:
    from napari_zibnet.gui.workspace import Workspace


def open_window(project: Path) -> tuple[Workspace, float]:
    """Open `project` in a 1366x768 viewer. Return the workspace, and the seconds until it showed the video."""
    import napari

    from napari_zibnet.gui.launch import set_up_viewer
    from napari_zibnet.gui.workspace import get_workspace

    os.environ["ZIBNET_HOME"] = str(WORK_DIRECTORY / "home")  # keeps the user's recent project unchanged
    viewer = napari.Viewer()
    viewer.window.resize(1366, 768)
    workspace = get_workspace(viewer)
    start = time.perf_counter()
    set_up_viewer(viewer, project)
    wait_until(lambda: workspace.session.editor)
    return workspace, time.perf_counter() - start


def wait_until(condition: Callable[[], object]) -> None:
    """Process Qt events until `condition` is true. Like the real event loop, it sleeps only when idle."""
    from qtpy.QtCore import QEventLoop, QTimer
    from qtpy.QtWidgets import QApplication

    wake_timer = QTimer()
    wake_timer.start(5)
    QApplication.processEvents()
    while not condition():
        QApplication.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)


def run_event_loop(seconds: float) -> None:
    deadline = time.perf_counter() + seconds
    wait_until(lambda: time.perf_counter() > deadline)
