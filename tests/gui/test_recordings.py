import shutil

import pytest
from helpers import EDGE_CASE_VIDEO_DIRECTORY, decode_number_image, write_image_sequence

from napari_zibnet.gui import dialogs
from napari_zibnet.gui.state.session import Session


def test_image_directories_and_dicom_files_open_by_drag_and_drop(user, tmp_path, monkeypatch):
    monkeypatch.setattr(Session, "analyze_open_video", lambda session: None)
    user.drop_path(shutil.copy(EDGE_CASE_VIDEO_DIRECTORY / "pacs_export.dcm", tmp_path / "IM0001"), user.window)
    user.wait_for_video("IM0001")
    user.press_keys("Right", widget=user.window)
    assert decode_number_image(user.wait_for_exact_frame(), 8) == 25

    directory = write_image_sequence(tmp_path / "frames", range(10, 40))
    user.drop_path(directory, user.window)
    user.wait_for_dialog().reject()
    assert (len(list(user.project.videos)), "Left out frames" in user.session.status.text) == (2, True)
    user.drop_path(directory, user.window)
    user.wait_for_dialog().setDoubleValue(5)
    user.press_keys("Return")
    user.wait_for_video("frames")
    user.press_keys("Right", widget=user.window)
    assert (user.session.video.seconds, decode_number_image(user.wait_for_exact_frame())) == (6, 15)
    assert "frame 5 (picture 15)" in user.dock.position_label.text
    fitting_zoom = user.viewer.scene.camera.zoom
    user.viewer.scene.camera.zoom *= 3
    user.press_keys("Z", widget=user.window)
    assert user.viewer.scene.camera.zoom == pytest.approx(fitting_zoom, rel=0.2)

    moved_directory, panel = directory.rename(tmp_path / "moved"), user.show_dock("Study").videos_panel
    monkeypatch.setattr(dialogs, "choose_directory", lambda *ignored: moved_directory)
    user.wait_until(lambda: panel.table.current_row == 2)
    panel.relink_video()
    assert not user.project.videos.get_files(user.session.video).is_missing
