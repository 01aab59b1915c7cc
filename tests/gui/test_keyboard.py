import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import decode_number_image, get_frame_states, write_video
from qtpy.QtCore import QEvent, QPoint, Qt
from qtpy.QtGui import QKeyEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QPushButton

from napari_zibnet import Project
from napari_zibnet.api.project import get_store
from napari_zibnet.drafts.annotations import DisplayState
from napari_zibnet.gui.input.keymap import format_help_markdown


def read_track(user, row, name="clip"):
    """Return the stored states of track `row`, one character per second: "1", "0", or "." for unreviewed."""
    return "".join(".01"[state + 1] for state in get_frame_states(user.project, name)[::25, row])


def test_keys_label_an_unlabelled_video(user):
    user.press_keys("2", "Return", "Return", "1", "1", "Return", "I", "Right", "Right", "O", "2", "Enter")
    assert [read_track(user, row) for row in range(3)] == ["000000....", "100111....", "000000...."]
    assert user.session.player.frame == 150
    user.press_keys("A", "Left", "G")
    assert read_track(user, 1) == "111111...."
    user.press_keys("End", "Left", "Left", "B")
    assert read_track(user, 1) == "11111111.."
    user.press_keys("Home", "Del", "U")
    assert [read_track(user, 0), read_track(user, 1)] == [".00000....", ".0000000.."]
    user.press_keys("End", "Ctrl+Z", "Ctrl+Z")
    assert (read_track(user, 1), user.session.player.frame, user.editor.highlighted_spans) == (
        "11111111..",
        0,
        [(user.editor.tracks_by_row[1].id, 0, 200)],
    )
    user.press_keys("R", "E", "Return")
    assert read_track(user, 0) == "00000000.."


def test_keys_work_with_any_focus_widget_except_a_text_field(user):
    qt_viewer, panel = user.viewer.window._qt_viewer, user.show_dock("Study").videos_panel
    for widget in (qt_viewer.canvas.native, qt_viewer.layers, panel.table, user.dock.findChild(QPushButton)):
        widget.setFocus()
        user.press_keys("2", "Right", widget=widget)
    user.press_keys("Left", "Del", widget=qt_viewer.canvas.native)
    assert (read_track(user, 1), len(user.viewer.layers), user.session.player.layer.mode) == (
        "0000......",
        1,
        "pan_zoom",
    )
    panel.annotator_field.setFocus()
    user.wait_until(panel.annotator_field.hasFocus, 5)
    user.press_keys("End", "2", "Return", widget=panel.annotator_field)
    assert read_track(user, 0) == read_track(user, 2) == ".........."
    user.press_keys("1")
    assert set(user.project.labels().query("tool == 'Grasper' and state == 'present'").annotator) == {"first2"}


def test_a_held_key_paints_as_one_undo_step(user):
    user.press_keys("Right", "F", "Space")
    user.send_key_event(QEvent.Type.KeyPress, "1")
    user.wait_until(lambda: user.session.player.frame >= 80)
    for event_type in (QEvent.Type.KeyRelease, QEvent.Type.KeyPress):
        user.send_key_event(event_type, "1", is_auto_repeat=True)
    assert read_track(user, 0) == ".........."
    last_sample = user.session.player.frame // 25
    user.send_key_event(QEvent.Type.KeyRelease, "1")
    user.press_keys("Space")
    assert read_track(user, 0) == ("." + "1" * last_sample).ljust(10, ".")
    user.press_keys("Ctrl+Z")
    assert read_track(user, 0) == ".........."


def test_two_held_keys_paint_two_tools(user):
    user.press_keys("F", "Space")
    for key in "13":
        user.send_key_event(QEvent.Type.KeyPress, key)
    for key, frame in (("3", 30), ("1", 130)):
        user.wait_until(lambda frame=frame: user.session.player.frame >= frame)
        user.send_key_event(QEvent.Type.KeyRelease, key)
    assert (read_track(user, 0)[:6], read_track(user, 2)[:2], read_track(user, 2)[5]) == ("111111", "11", ".")


def test_a_selection_follows_the_playhead_until_its_out_point_and_ends_when_left(user):
    user.press_keys("I", "Right", "1", "O", "Right", "Right", "2")
    assert [read_track(user, 0), read_track(user, 1)] == ["11........", "...1......"]


@pytest.mark.parametrize("keys", [("Return",), ("E", "Return")])
@pytest.mark.parametrize("is_analyzing", [False, True])
def test_unanalyzed_samples_cannot_be_confirmed(start, tmp_path, clip, keys, is_analyzing):
    with Project.create(tmp_path) as project:
        project.add_video(clip)
    user = start().open_path(tmp_path, analyze=False)
    if is_analyzing:
        user.session.analyze_open_video()
    user.press_keys(*keys)
    assert ("has not got there yet" in user.session.status.text, read_track(user, 0)) == (True, "..........")


def test_a_focused_list_consumes_navigation_keys(user):
    user.press_keys("1")
    table = user.show_dock("Study").videos_panel.table
    table.setFocus()
    user.wait_until(table.hasFocus, 5)
    user.press_keys("Del", "Backspace", "Down", "End", widget=table)
    assert (read_track(user, 0), user.editor.frame, user.editor.selected_track.name) == ("1.........", 0, "Grasper")


def send_native_key(user, event_type, key, scan_code=0, virtual_key=0, modifiers=Qt.KeyboardModifier.NoModifier):
    QApplication.sendEvent(user.window, QKeyEvent(event_type, ord(key), modifiers, scan_code, virtual_key, 0, key))


@pytest.mark.skipif(sys.platform != "linux", reason="uses X11's scan codes")
def test_french_digits_and_russian_letters_map_by_scan_code(user):
    send_native_key(user, QEvent.Type.KeyPress, "É", 11)
    send_native_key(user, QEvent.Type.KeyPress, "К", 27)  # where R is
    send_native_key(user, QEvent.Type.KeyPress, "&", 10)
    send_native_key(user, QEvent.Type.KeyPress, "+", 10, modifiers=Qt.KeyboardModifier.ShiftModifier)  # Swiss: it zooms
    assert [read_track(user, 0), read_track(user, 1), user.editor.viewport.duration] == [".1........", "1.........", 5]


def test_releasing_shift_before_the_digit_ends_painting_on_macos(user):
    user.press_keys("Space")
    send_native_key(user, QEvent.Type.KeyPress, "1", virtual_key=18, modifiers=Qt.KeyboardModifier.ShiftModifier)
    send_native_key(user, QEvent.Type.KeyRelease, "&", virtual_key=18)
    assert (user.editor.painted_marks, read_track(user, 0)[0]) == ([], "1")


def test_dragging_an_edge_moves_it(user):
    user.drag(1, 55, 140)
    user.drag(1, 150, 200)
    user.drag(1, 50, 100)
    assert read_track(user, 1) == "..001111.."


@pytest.mark.parametrize(("retired", "expected"), [("Grasper", "..1111...."), ("SpecimenBag", "..........")])
def test_a_drag_stays_with_its_tool_when_one_is_retired_meanwhile(user, retired, expected):
    QTest.mousePress(user.timeline, Qt.MouseButton.LeftButton, pos=user.get_timeline_point(2, 55))
    user.hover(user.get_timeline_point(2, 100))
    with Project.open(user.project.path) as other_project:
        other_project.tools.update(retired, retired=True)
        user.wait_until(lambda: len(user.editor.tracks_by_row) == 2)
        user.hover(user.get_timeline_point(1, 140))
        QTest.mouseRelease(user.timeline, Qt.MouseButton.LeftButton, pos=user.get_timeline_point(1, 140))
        other_project.tools.update(retired, retired=False)
    assert [read_track(user, row) for row in range(3)] == ["..........", "..........", expected]


def test_confirming_what_was_watched_leaves_out_what_was_skipped(user):
    user.wait_for_exact_frame()
    user.press_keys("F", "F", "F", "I", "Right", "Right", "O", "Home", "Space")
    user.wait_until(lambda: not user.session.player.is_playing)
    user.press_keys("Esc", "End", "Left", "Left")
    user.wait_for_exact_frame()
    user.press_keys("Space")
    user.wait_until(lambda: not user.session.player.is_playing)
    user.press_keys("W")
    assert read_track(user, 2) == "000.....00"


def test_playback_shows_the_playheads_frame_in_both_directions(user):
    player, displayed_frames = user.session.player, []
    player.frame_changed.connect(
        lambda: displayed_frames.append((player.frame, decode_number_image(player.layer._data_view)))
    )
    user.wait_for_exact_frame()
    user.press_keys("F", "Space")
    user.wait_until(lambda: player.frame > 40)
    user.press_keys("J")
    user.wait_until(lambda: not player.is_playing)
    assert player.frame == 0
    assert len(displayed_frames) > 6
    assert all(frame == number for frame, number in displayed_frames)


def test_edits_snap_to_frames_when_zoomed_in(user):
    user.press_keys("Right", "Right", "+", "+", "+", "Shift+Right", "I", "Shift+Right", "O", "1")
    user.drag(1, 55, 58)
    states = get_frame_states(user.project, "clip")
    assert np.flatnonzero(states[:, 0] == 1).tolist() == [51, 52]
    assert 3 <= (states[:, 1] == 1).sum() <= 5


def test_an_edit_that_was_not_stored_is_not_shown(user):
    get_store(user.project).database.execute("PRAGMA query_only = ON")
    user.press_keys("1")
    user.drag(1, 60, 140)
    assert "Not saved" in user.dock.status_line.text()
    assert {
        user.editor.annotations.get_display_state_at(user.editor.tracks_by_row[row], 75 * row) for row in (0, 1)
    } == {DisplayState.UNSCORED}
    assert user.editor.pending_mark is None


def test_external_edits_appear_and_undo_opens_the_edited_video(user, tmp_path):
    with Project.open(user.project.path) as other_project:
        other_project.label("clip", "Hook", 0, 25)
        other_project.add_video(write_video(tmp_path / "second.mp4", 50, first_number=1000))
    user.wait_until(lambda: user.workspace.overlays.caption_label.text() == "Hook")
    user.press_keys("Right", "1", "Ctrl+PgDown")
    user.wait_for_video("second")
    assert decode_number_image(user.wait_for_exact_frame()) == 1000
    user.press_keys("Ctrl+Z")
    user.wait_for_video("clip")
    assert (read_track(user, 0), read_track(user, 1), len(user.viewer.layers)) == ("..........", "1.........", 1)


def test_heat_map_and_hover(start, demo):
    demo.tools.update("Hook", new_name="<b>Hook", definition="<i>L-shaped")
    user = start().open_path(demo.path)
    user.press_keys("H", widget=user.window)
    heat_map_layer, peak_x = user.viewer.layers["Heat map"], []
    for row in (0, 1):  # at 0:12, the grasper is far to the left and the hook far to the right
        user.click(user.timeline, user.get_timeline_point(row, 312))
        assert heat_map_layer.data.max() > 0.5
        peak_x.append(
            heat_map_layer.data_to_world(np.unravel_index(heat_map_layer.data.argmax(), heat_map_layer.data.shape))[1]
        )
    assert 70 < peak_x[0] < 320 < peak_x[1] < 570
    user.hover(user.get_timeline_point(1, 500))
    assert user.timeline.preview_popup.isVisible()
    assert "&lt;b&gt;Hook</b>: &lt;i&gt;L-shaped" in user.timeline.get_tooltip_at(
        QPoint(40, user.get_timeline_point(1, 0).y())
    )
    user.qtbot.wait(300)
    user.session.close_video()  # with two layers on screen, this can crash napari's next drawing
    user.wait_until(lambda: not len(user.viewer.layers))


def test_the_docs_list_the_same_keys():
    assert (Path(__file__).parents[2] / "docs" / "keys.md").read_text(encoding="utf-8") == format_help_markdown()
