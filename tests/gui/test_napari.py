import gc
import shutil
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest
from helpers import EDGE_CASE_VIDEO_DIRECTORY, decode_number_image, get_frame_states, write_image_sequence, write_video
from napari._qt.utils import QImg2array
from napari.components import ViewerModel
from napari.layers._layer_actions import _duplicate_layer
from napari.layers.image._slice import _ImageSliceRequest
from napari.layers.image.image import _ImageSlicingState
from napari.settings import get_settings
from npe2 import PluginManifest
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QApplication

from napari_zibnet import Project, analyze
from napari_zibnet.gui import commands, dialogs, exchange
from napari_zibnet.gui.docks import videos_panel
from napari_zibnet.gui.napari_private import get_canvas_widget
from napari_zibnet.gui.reader import get_reader
from napari_zibnet.gui.workspace import get_workspace
from napari_zibnet.project.backups import list_rotating_backups, restore_backup
from napari_zibnet.project.preferences import set_preference
from napari_zibnet.video.container import VIDEO_SUFFIXES
from napari_zibnet.video.dicom import DICOM_SUFFIXES
from napari_zibnet.video.recording import Video

MANIFEST = PluginManifest.from_distribution("napari-zibnet")


def test_the_manifest_is_valid_and_claims_every_video_suffix():
    MANIFEST.validate_imports()
    suffixes = {pattern[1:] for pattern in MANIFEST.contributions.readers[0].filename_patterns}
    assert suffixes == VIDEO_SUFFIXES | DICOM_SUFFIXES


def test_a_reader_layer_is_exact_after_3d_mode_and_rolled_axes(tmp_path, start):
    start().workspace.close()  # only to register the plugin
    viewer = ViewerModel()
    (layer,) = viewer.open(
        shutil.copy(EDGE_CASE_VIDEO_DIRECTORY / "open_gop_hevc.mp4", tmp_path / "V.MP4"), plugin="napari-zibnet"
    )
    viewer.dims.ndisplay = 3
    viewer.dims.ndisplay = 2
    for _ in range(3):
        viewer.dims.roll()
    viewer.dims.set_point(0, 149)
    assert decode_number_image(layer._data_view, 8) == 149
    assert [decode_number_image(image, 8) for image in layer.data[5:7]] == [5, 6]


@pytest.mark.parametrize("initial_ndisplay", [2, 3])
def test_3d_and_rolled_axes_decode_no_other_frames_of_a_reader_layer_or_its_duplicate(
    clip, monkeypatch, initial_ndisplay
):
    decoded_frames, read_frame = set(), Video.__getitem__
    monkeypatch.setattr(
        Video, "__getitem__", lambda video, frame: decoded_frames.add(frame) or read_frame(video, frame)
    )
    viewer = ViewerModel(ndisplay=initial_ndisplay)
    ((data, options, _),) = get_reader(str(clip))(str(clip))
    viewer.add_image(data, **options)
    _duplicate_layer(viewer.layers)
    viewer.dims.ndisplay = 3
    viewer.dims.ndisplay = 2
    for _ in range(3):
        viewer.dims.roll()
    viewer.dims.set_point(0, 7)
    assert [decode_number_image(layer._data_view) for layer in viewer.layers] == [7, 7]
    assert decoded_frames <= {0, 7, 124}  # napari starts at the first and the middle frame
    assert np.array_equal(data[:, :, :][9], data[9])


def test_closing_the_workspace_restores_every_patch(start, project):
    user = start()
    user.workspace.close()  # the docks stay, so only the next workspace's callbacks are added below
    viewer = user.viewer
    sliders = viewer.window._qt_viewer.dims
    assert (weakref.ref(viewer), "_update_layers") in viewer.dims.events.point.callbacks
    assert (weakref.ref(sliders), "_update_slider") in viewer.dims.events.current_step.callbacks

    def get_callbacks():
        """Return the number of the plugin's callbacks, and the callbacks of the two patched events."""
        sources = (viewer, viewer.dims, viewer.layers, viewer.canvas)
        callbacks = [
            callback
            for source in sources
            for emitter in source.events.emitters.values()
            for callback in emitter.callbacks
        ]
        owners = [callback[0]() if isinstance(callback, tuple) else callback for callback in callbacks]
        plugin_count = sum(getattr(owner, "__module__", "").startswith("napari_zibnet") for owner in owners)
        return plugin_count, viewer.dims.events.point.callbacks, viewer.dims.events.current_step.callbacks

    expected = get_callbacks()
    workspace = get_workspace(viewer)
    user.session = workspace.session
    user.open_path(project.path, analyze=False)
    _duplicate_layer(viewer.layers)
    assert get_callbacks()[0] > expected[0] == 0
    assert _ImageSlicingState._slice_request_class is not _ImageSliceRequest
    workspace.close()
    user.wait_until(lambda: not len(viewer.layers))
    user.qtbot.wait(20)
    gc.collect()  # for the reader layers of earlier tests
    assert get_callbacks() == expected
    assert _ImageSlicingState._slice_request_class is _ImageSliceRequest
    layer = viewer.add_image(np.arange(9).reshape(9, 1, 1) * np.ones((2, 2), int))
    viewer.dims.set_point(0, 7)
    assert layer._data_view[0, 0] == sliders.slider_widgets[0].slider.value() == 7


@pytest.mark.parametrize("sliced_async", [False, True])
def test_3d_rolling_duplicating_and_deleting_the_layer(start, project, sliced_async):
    get_settings().experimental.async_ = sliced_async
    user = start().open_path(project.path, analyze=False)
    viewer = user.viewer
    viewer.dims.ndisplay = 3
    viewer.dims.roll()
    _duplicate_layer(viewer.layers)
    viewer.dims.set_point(0, 137)
    user.wait_for_exact_frame()
    assert (viewer.dims.ndisplay, viewer.dims.order) == (2, (0, 1, 2))
    user.wait_until(lambda: [decode_number_image(layer._data_view) for layer in viewer.layers] == [137, 137])
    viewer.layers.remove(user.session.player.layer)
    user.press_keys("1")
    user.wait_until(lambda: not len(viewer.layers))
    assert (user.editor, get_frame_states(project, "clip").max()) == (None, -1)


def test_grid_mode_clips_the_video_to_its_cell(start, demo):
    user = start().open_path(demo.path)
    viewer = user.viewer
    viewer.add_image(np.zeros((2, 2)))
    viewer.canvas.grid.shape, viewer.canvas.grid.enabled = (1, 2), True
    user.qtbot.wait(100)
    viewer.scene.camera.zoom *= 20
    screenshot = QImg2array(get_canvas_widget(viewer).grabFramebuffer())[..., :3]
    darker, brighter = sorted(half.mean() for half in np.array_split(screenshot, 2, axis=1))
    assert darker < 2 < 20 < brighter


@pytest.mark.parametrize("transposed", [False, True])
def test_a_preview_has_the_extent_of_the_exact_frame(start, demo, transposed):
    user = start().open_path(demo.path)
    if transposed:
        user.viewer.dims.transpose()
    _duplicate_layer(user.viewer.layers)
    user.session.player.seek(250)
    assert [max(layer._data_view.shape) for layer in user.viewer.layers] == [512, 512]
    canvas = get_canvas_widget(user.viewer)
    preview = QImg2array(canvas.grabFramebuffer()).astype(int)
    assert max(user.wait_for_exact_frame().shape) == 640
    assert np.abs(QImg2array(canvas.grabFramebuffer()) - preview).mean() < 1 < preview.std()


def test_contrast_gamma_and_opacity_draw_as_in_a_plain_layer(start, demo):
    user = start().open_path(demo.path)
    viewer, video_layer = user.viewer, user.session.player.layer
    reference_layer = viewer.add_image(
        user.wait_for_exact_frame(), rgb=True, interpolation2d="linear", contrast_limits=(0, 255)
    )

    def render_layer(layer):
        video_layer.visible, reference_layer.visible = layer is video_layer, layer is reference_layer
        return QImg2array(get_canvas_widget(viewer).grabFramebuffer())

    screenshots = []
    for setting in ({}, {"gamma": 0.5}, {"gamma": 1, "contrast_limits": (40, 120)}, {"opacity": 0.5}):
        for layer in (video_layer, reference_layer):
            for name, value in setting.items():
                setattr(layer, name, value)
        screenshots.append(render_layer(video_layer))
        assert np.abs(screenshots[-1].astype(int) - render_layer(reference_layer)).max() <= 1, setting
    assert len({screenshot.tobytes() for screenshot in screenshots}) == 4


def test_other_layers_and_the_slider_stay_synchronized_with_the_video(user):
    viewer, player = user.viewer, user.session.player
    index_layer = viewer.add_image(np.arange(250).reshape(250, 1, 1) * np.ones((2, 2), int))
    slider = viewer.window._qt_viewer.dims.slider_widgets[0].slider
    for move, frame in ((player.seek, 75), (slider.setValue, 9), (player.seek, 75), (player.seek, 249)):
        move(frame)
        assert (
            decode_number_image(user.wait_for_exact_frame()) == slider.value() == index_layer._data_view[0, 0] == frame
        )
        assert viewer.cursor.position[0] == frame
    assert player.layer.thumbnail[..., :3].std() > 0


def test_a_new_video_fills_the_canvas_below_annotation_layers(user, tmp_path):
    viewer = user.viewer
    viewer.add_image(np.zeros((900, 900)))
    points = viewer.add_points([[0, 500, 500]])
    commands.add_paths(user.session, [write_video(tmp_path / "second.mp4", 50, first_number=5)])
    user.wait_for_video("second")
    assert list(viewer.layers)[1:] == [user.session.player.layer, points]
    assert viewer.scene.camera.center[-2:] == pytest.approx((24, 48), abs=1)
    viewer.layers.selection.active = points
    assert viewer.help == ""


def test_space_stops_napari_playback(user):
    sliders = user.viewer.window._qt_viewer.dims
    sliders.play()
    user.wait_until(lambda: user.editor.frame > 0)
    user.press_keys("Space")
    assert not (sliders.is_playing or user.session.player.is_playing)


def test_layer_data_indexes_exact_frames_like_numpy(user):
    analyze(user.project)  # creates previews, which indexing must not return
    data = user.session.player.layer.data
    all_frames = np.stack(list(data.video))
    keys = np.s_[
        (75, slice(None), slice(None)), (slice(None), 5, 9), -1, (Ellipsis, 1), ([7, 3], slice(None), 20),
        ([7, 3], [1, 2]), (slice(9, 2, -3), [1, 2]), (np.arange(250) < 2, None), (4, 5, 6, 0), slice(0),
    ]  # fmt: skip
    for key in keys:
        assert np.array_equal(data[key], all_frames[key]), key
    for key in ((250, slice(None), slice(None)), -251, (0, 48)):
        with pytest.raises(IndexError):
            data[key]


def test_the_displayed_frame_matches_the_playhead_with_a_scaled_time_axis(user):
    user.session.player.layer.scale, user.session.player.layer.translate = (0.04, 1, 1), (3, 0, 0)
    user.press_keys("Home", "Right", "Right")
    assert decode_number_image(user.wait_for_exact_frame()) == user.editor.frame == 50
    user.viewer.dims.set_point(0, 7)
    assert decode_number_image(user.wait_for_exact_frame()) == user.editor.frame == 100


@pytest.mark.parametrize(
    "steps", ["viewer.close(); app.processEvents()", "app.processEvents(); viewer.close()", "pass"]
)
def test_a_script_that_opens_the_plugin_exits_cleanly(start, steps):
    script = (
        "import napari; from qtpy.QtWidgets import QApplication; viewer = napari.Viewer();"
        "app = QApplication.instance();"
        f"viewer.window.add_plugin_dock_widget('napari-zibnet', 'Timeline'); {steps}"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert (result.returncode, "Traceback" in result.stderr) == (0, False), result.stderr


@pytest.mark.parametrize(("answer", "expected_video_count"), [("Keep it apart", 1), ("Add it to this project", 2)])
def test_adding_to_a_resumed_project_needs_confirmation(start, project, tmp_path, answer, expected_video_count):
    set_preference("project", str(project.path))
    user = start()
    user.wait_until(lambda: user.editor)
    commands.open_paths(user.session, [write_video(tmp_path / "new.mp4", 30, first_number=7)])
    buttons = {button.text(): button for button in user.wait_for_dialog().buttons()}
    user.click(buttons[answer])
    user.wait_for_video("new")
    assert len(list(project.videos)) == expected_video_count


def test_renaming_and_removing_the_open_video(user, monkeypatch):
    panel, questions = user.show_dock("Study").videos_panel, []
    user.press_keys("1", "Right", "2")
    user.wait_until(lambda: panel.table.current_row == 0)
    monkeypatch.setattr(dialogs, "ask_text", lambda *ignored: "case01")
    monkeypatch.setattr(
        dialogs, "ask_question", lambda parent, text, *answers, **options: questions.append(text) or answers[0]
    )
    panel.rename_video()
    assert "case01" in user.dock.position_label.text
    panel.remove_video()
    user.wait_until(lambda: "Removed 1 video" in user.session.status.text)
    assert "case01 from the project, with 2 labelled seconds" in questions[0]
    assert (user.editor, list(user.project.videos)) == (None, [])


def test_changes_during_a_slow_refresh_coalesce_into_one_refresh(user, monkeypatch):
    panel, status_reads, release_event = user.show_dock("Study").videos_panel, [], threading.Event()
    user.wait_until(lambda: panel.table.current_row == 0 and not user.session.jobs.current_job)
    monkeypatch.setattr(
        videos_panel, "get_video_statuses", lambda store: status_reads.append(store) or (release_event.wait(20) and [])
    )
    for _ in range(4):
        user.session.project_changed.emit()
        user.qtbot.wait(250)
    assert len(status_reads) == 1
    release_event.set()
    user.wait_until(lambda: len(status_reads) == 2)


def test_an_edit_after_a_restore_does_not_modify_another_video(user, tmp_path):
    project = user.project
    user.press_keys("1")
    backup = list_rotating_backups(project.path)[0]
    commands.add_paths(user.session, [write_video(tmp_path / "second.mp4", 50, first_number=5)])
    user.wait_for_video("second")
    restore_backup(project.path, backup.name)
    with Project.open(project.path) as other_project:
        other_project.add_video(write_video(tmp_path / "third.mp4", 50, first_number=9))
        user.press_keys("2")
        assert "no longer in the project" in user.session.status.text
        assert get_frame_states(other_project, "third").max() == -1


def test_the_workspace_replaces_a_reader_layer(user):
    user.viewer.open(EDGE_CASE_VIDEO_DIRECTORY / "cut_short.mp4", plugin="napari-zibnet")
    user.wait_for_video("cut_short")
    assert "cut short" in user.dock.status_line.text()
    assert len(user.viewer.layers) == 1


def test_a_reopened_dock_shows_the_current_state(user):
    user.press_keys("Right", "1")
    user.viewer.window.remove_dock_widget(user.dock)
    user.dock.deleteLater()
    user.qtbot.wait(50)
    user.press_keys("Right", widget=user.window)
    assert "frame 50" in user.viewer.window.add_plugin_dock_widget("napari-zibnet", "Timeline")[1].position_label.text


def test_import_export_and_join_through_their_dialogs(user, tmp_path, monkeypatch):
    def answer_next_dialog():
        def answer():
            if QApplication.activeModalWidget():
                timer.stop()
                user.press_keys("Return")

        timer = QTimer(user.window, interval=20, timeout=answer)
        timer.start()

    (tmp_path / "any name.csv").write_text("tool,start_s,stop_s\nHook,1,3", encoding="utf-8")
    monkeypatch.setattr(dialogs, "choose_label_files", lambda *ignored: [tmp_path / "any name.csv"])
    monkeypatch.setattr(dialogs, "choose_directory", lambda *ignored: tmp_path / "out")
    monkeypatch.setattr(dialogs, "choose_videos", lambda *ignored: sorted(EDGE_CASE_VIDEO_DIRECTORY.glob("part*")))
    answer_next_dialog()
    exchange.import_labels(user.session)
    user.wait_until(lambda: len(user.editor.annotations.get_segments(user.editor.tracks_by_row[1])))
    user.press_keys("Return", widget=user.window)
    answer_next_dialog()
    exchange.export_labels(user.session)
    user.wait_until(lambda: "Exported " in user.session.status.text)
    assert (tmp_path / "out" / "clip-tool.txt").exists()
    user.press_keys("Ctrl+Z", "Ctrl+Z", widget=user.window)
    assert get_frame_states(user.project, "clip").max() == -1
    answer_next_dialog()
    commands.add_chosen_parts(user.session)
    user.wait_for_video("part0")
    assert user.editor.timebase.frame_count == 200


def test_the_reader_claims_no_directory(tmp_path):
    directory = write_image_sequence(tmp_path / "array.zarr", range(12))
    assert not any(reader.accepts_directories for reader in MANIFEST.contributions.readers)
    assert get_reader(str(directory)) is None
