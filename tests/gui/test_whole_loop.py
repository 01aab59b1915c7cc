import shutil
import subprocess
import sys

import numpy as np
import psutil
from helpers import DATA_DIRECTORY, get_frame_states, needs_data
from qtpy.QtCore import Qt

from napari_zibnet import Project
from napari_zibnet.api.project import get_store
from napari_zibnet.gui import commands
from napari_zibnet.project.store import get_default_project_directory


def get_child_processes():
    return [child for child in psutil.Process().children() if "napari_zibnet.jobs.child" in child.cmdline()]


@needs_data
def test_open_correct_retrain_and_reopen_on_a_real_operation(start, tmp_path):
    user = start()
    user.drop_path(shutil.copy(DATA_DIRECTORY / "operations" / "videos" / "case1.mp4", tmp_path))
    user.wait_until(lambda: user.editor)
    assert user.wait_for_exact_frame().shape == (334, 596, 3)

    def count_scored_samples():
        return int((~np.isnan(user.editor.annotations.model_predictions.raw_scores[:, 0])).sum())

    user.wait_until(count_scored_samples)
    assert user.dock.progress_bar.isVisible()
    user.click(user.dock.progress_bar.cancel_button)
    assert (0 < count_scored_samples() < 148, get_child_processes()) == (True, [])
    commands.analyze_all_videos(user.session)
    user.wait_until(lambda: count_scored_samples() == 148)
    user.wait_until_idle()
    assert user.editor.annotations.model_predictions.is_present[:, 0].mean() > 0.5
    user.click(user.timeline, user.get_timeline_point(0, 260))
    assert user.viewer.dims.current_step[0] == 250
    assert "Grasper (predicted)" in user.workspace.overlays.caption_label.text()

    user.drag(5, 510, 990)
    user.drag(5, 1000, 1250)
    user.drag(0, 510, 740, Qt.MouseButton.RightButton)
    user.drag(1, 1510, 1990, modifier=Qt.KeyboardModifier.ShiftModifier)
    user.click(user.dock.confirm_button)
    user.press_keys("Ctrl+Z", "Ctrl+Z", "Ctrl+Shift+Z", "Ctrl+Shift+Z")
    with Project.open(get_default_project_directory()) as other_project:
        labels = get_frame_states(other_project, "case1")
    assert np.flatnonzero(labels[:, 5] == 1).tolist() == list(range(500, 1250))
    assert (labels[500:750, 0] == 0).all()
    assert np.flatnonzero((labels >= 0).all(axis=1)).tolist() == list(range(1500, 2000))

    old_scores = user.editor.annotations.model_predictions.raw_scores
    user.click(user.show_dock("Retrain").retrain_button.native)
    user.wait_until(lambda: "Version 2" in user.session.status.text)
    user.wait_until_idle()
    new_scores = user.editor.annotations.model_predictions.raw_scores
    assert new_scores[20:50, 5].mean() > old_scores[20:50, 5].mean() + 0.1
    assert np.array_equal(get_frame_states(user.project, "case1"), labels)

    user.press_keys("+", "Right")
    view_state = user.editor.get_view_state()
    display_states = list(map(user.editor.annotations.get_display_states, user.editor.tracks_by_row))
    user.viewer.close()
    user.wait_until(lambda: not get_child_processes())
    restarted = start()
    restarted.wait_until(lambda: restarted.editor)
    restarted.wait_until_idle()
    assert restarted.editor.get_view_state() == view_state
    assert list(map(restarted.editor.annotations.get_display_states, restarted.editor.tracks_by_row)) == display_states
    restarted.press_keys("Ctrl+Z")
    assert (get_frame_states(restarted.project, "case1")[1500:2000] == -1).all()


def test_the_demo_improves_after_one_drag_and_a_retrain(start, demo):
    user = start().open_path(demo.path)
    first_draft = user.editor.annotations.model_predictions.is_present.copy()
    assert first_draft[72:, 1].sum() <= 4  # of the 26 seconds with the blue hook; rounding varies between CPUs
    user.drag(1, 1260, 1490)
    user.press_keys("Ctrl+R")
    user.click(user.dock.progress_bar.cancel_button)
    assert (user.session.status.text, len(list(demo.models))) == ("Cancelled.", 1)
    user.press_keys("Ctrl+R")
    user.wait_until(lambda: user.editor.annotations.model_predictions.is_present[np.r_[73:85, 99:109], 1].all())
    user.wait_until_idle()

    dock = user.show_dock("Retrain")
    dock.tabs.setCurrentWidget(dock.versions_panel)
    table = dock.versions_panel.table
    user.wait_until(lambda: table.topLevelItemCount() == 2 and table.itemWidget(table.topLevelItem(1), 2).x() > 0)
    user.click(table.itemWidget(table.topLevelItem(1), 2))
    assert demo.models.active.number == 1
    assert np.array_equal(user.editor.annotations.model_predictions.is_present, first_draft)
    dock.tabs.setCurrentWidget(dock.pairs_panel)
    user.wait_until(lambda: "MeanIR" in dock.pairs_panel.summary_label.text())


def test_an_unreadable_file_shows_one_error_line_and_creates_no_project(start, tmp_path):
    user = start()
    (tmp_path / "notes.mp4").write_bytes(b"words")
    user.drop_path(tmp_path / "notes.mp4")
    assert user.dock.status_line.text() == "notes.mp4 is not a video that can be read."
    assert (len(user.viewer.layers), get_default_project_directory().exists()) == (0, False)


def test_retraining_with_too_few_labels_says_what_to_label(user):
    user.press_keys("Ctrl+R")
    user.wait_until(lambda: user.session.status.is_error)
    assert "Correct or confirm some seconds" in user.dock.status_line.text()


def test_a_child_that_is_killed_is_reported(user):
    user.session.analyze_open_video()
    user.wait_until(get_child_processes)
    get_child_processes()[0].kill()
    user.wait_until(lambda: "lack of memory" in user.session.status.text)
    user.session.analyze_open_video()
    user.wait_until_idle()
    assert get_store(user.project).get_cache(user.editor.annotations.video).read_preview(9)


def test_a_child_does_not_outlive_a_killed_parent():
    parent_code = (
        "import subprocess, sys, time\n"
        "child = subprocess.Popen([sys.executable, '-m', 'napari_zibnet.jobs.child'], stdin=subprocess.PIPE)\n"
        "print(child.pid, flush=True); time.sleep(60)"
    )
    with subprocess.Popen([sys.executable, "-c", parent_code], stdout=subprocess.PIPE) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
        assert parent.stdout.read() == b""  # returns only once the child has closed the pipe too
    assert not psutil.wait_procs([child], timeout=10)[1] or child.status() == psutil.STATUS_ZOMBIE
