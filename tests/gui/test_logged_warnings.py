import logging
import os
import subprocess
import sys
from threading import Thread

import pytest
from qtpy.QtCore import Qt, QThread

from napari_zibnet.gui.state import status
from napari_zibnet.gui.widgets import StatusLine
from napari_zibnet.jobs.messages import RetrainJobRequest
from napari_zibnet.training.settings import TrainSettings

CLOSE_WINDOW_SCRIPT = """
import sys
from pathlib import Path

import napari
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QApplication, QMessageBox

from napari_zibnet.gui.workspace import get_workspace

napari.settings.get_settings().application.confirm_close_window = False
session = get_workspace(napari.Viewer()).session
session.open_project(Path(sys.argv[1]), with_video=False)
session.project.tools.add("Clipper")


def accept_dialog():
    if isinstance(dialog := QApplication.activeModalWidget(), QMessageBox):
        print(dialog.textFormat().name, dialog.text())
        dialog.accept()


timer = QTimer(interval=300, timeout=accept_dialog)
timer.start()
QTimer.singleShot(100, session.window.close)
napari.run()
"""


def test_a_warning_from_a_thread_is_plain_text_and_persists_after_the_next_message(user, monkeypatch):
    monkeypatch.setattr(status, "_LOGGED_WARNING_DURATION_MS", 500)
    label, threads = user.dock.findChild(StatusLine), set()
    user.session.status.changed.connect(
        lambda: threads.add(QThread.currentThread()), Qt.ConnectionType.DirectConnection
    )
    Thread(target=logging.getLogger("napari_zibnet.example").warning, args=["<b>%s</b>\nfailed.", "Backup"]).start()
    user.wait_until(lambda: "failed" in label.text())
    user.session.status.show_message("Saved.")
    assert (label.text(), label.textFormat()) == ("<b>Backup</b> failed. Saved.", Qt.TextFormat.PlainText)
    assert threads == {label.thread()}
    user.wait_until(lambda: label.text() == "Saved.")
    assert not user.session.status.is_error


def test_a_warning_from_the_child_process_reaches_the_window(start, demo):
    user = start().open_path(demo.path, analyze=False)
    demo.label("demo", "Hook", 2000, 2100)
    (demo.path / "backups").rename(demo.path / "earlier-backups")
    (demo.path / "backups").touch()
    user.session.submit_job(RetrainJobRequest(TrainSettings()))
    user.wait_until(lambda: "The backup failed" in user.session.status.text)


@pytest.mark.skipif(sys.platform == "linux" and not os.environ.get("DISPLAY"), reason="needs a display, or Xvfb")
def test_a_warning_while_the_window_closes_is_shown_in_a_dialog(project, tmp_path):
    (project.path / "backups").touch()
    result = subprocess.run(
        [sys.executable, "-c", CLOSE_WINDOW_SCRIPT, project.path],
        env=os.environ | {"NAPARI_CONFIG": str(tmp_path / "napari.yaml")},
        capture_output=True,
        text=True,
        timeout=120,
        check=True,
    )
    assert result.stdout.startswith("PlainText The backup failed"), result.stderr


def test_opening_a_project_finishes_an_interrupted_removal(start, project):
    marker, orphan = project.path / "removing-0123abcd", project.path / "cache" / "0123abcd-1hz-previews"
    marker.touch()
    orphan.mkdir()
    user = start().open_path(project.path, analyze=False)
    user.wait_until(lambda: not marker.exists())
    assert not orphan.exists()
