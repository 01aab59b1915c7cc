import pytest
from helpers import get_frame_states
from qtpy.QtWidgets import QDialogButtonBox

from napari_zibnet import Project
from napari_zibnet.api.project import get_store
from napari_zibnet.gui import dialogs
from napari_zibnet.gui.new_project import NewProjectDialog


@pytest.fixture
def user(start, tmp_path, clip):
    with Project.create(tmp_path / "p", ["Hook", "Bag"], starter=False, phases=["Open", "Work", "Close"]) as project:
        project.add_video(clip)
        project.live_draft = False
    return start().open_path(tmp_path / "p", analyze=False)


def read_phases(user):
    """Return the initial of each second's labelled phase, or "." for none."""
    rows = user.project.labels("clip").query("state == 'present' and tool not in ['Hook', 'Bag']")
    letters = {n: row.tool[0] for row in rows.itertuples() for n in range(row.start_frame // 25, row.stop_frame // 25)}
    return "".join(letters.get(second, ".") for second in range(10))


def choose_read(user, index):
    panel = user.show_dock("Study").review_panel
    user.show_dock("Study").setCurrentWidget(panel)
    user.wait_until(lambda: panel.read_combo.count() > index)
    panel.read_combo.activated.emit(index)
    user.wait_until(lambda: user.editor and not user.session.background.running_count)
    user.session.jobs.stop()
    return panel


def test_phases_by_key_and_by_dragging_a_boundary(user):
    user.project.live_draft = True
    user.editor.reload()
    user.press_keys("Return", "P", "Right", "2", "End", "Left", "Left", "T")
    assert read_phases(user) == "..WWWWWWCC"
    user.drag(2, 200, 150)
    assert read_phases(user) == "..WWWWCCCC"
    user.wait_until(lambda: not user.session.background.running_count)
    user.qtbot.wait(250)
    user.press_keys("Home", "Return")
    assert read_phases(user) == "WWWWWWCCCC"
    assert get_frame_states(user.project, "clip")[25:].max() == -1


def test_a_blind_read_is_compared_and_adjudicated(user, start):
    project = user.project
    user.press_keys("I", "Right", "Right", "O", "1", "I", "End", "O", "Return")
    get_store(project).history.session.annotator = "second"
    choose_read(user, 1)
    assert not user.editor.annotations.get_presence().any()
    user.press_keys("Home", "I", "Right", "O", "1", "Right", "I", "End", "O", "Return", "End", "1")
    panel = choose_read(user, 2)
    user.wait_until(lambda: "Hook 0.52" in panel.summary_view.toPlainText())
    user.press_keys("X")
    assert user.editor.selection == (50, 75)
    assert "second says Hook is absent" in user.session.status.text
    user.press_keys("Return", "X", "1", "X")
    assert "No disagreement is left" in user.session.status.text
    assert get_frame_states(project, "clip")[::25, 0].tolist() == [1, 1, 1, 0, 0, 0, 0, 0, 0, 1]
    assert project.agreement("second").differing["Hook"] == 2
    user.session.resume_annotator_read()
    assert not get_store(project).layer.is_second_read


def test_reopening_resumes_the_blind_read_of_a_second_reader(start, project, monkeypatch):
    project.label("clip", "Hook", 0, 250)
    get_store(project).layers.get_or_create_layer("second")
    monkeypatch.setenv("ZIBNET_ANNOTATOR", "second")
    assert not start().open_path(project.path, analyze=False).editor.annotations.get_presence().any()


def test_flagging_and_finding_a_flag(user, monkeypatch):
    monkeypatch.setattr(dialogs, "ask_text", lambda *ignored: "smoke")
    user.press_keys("Right", "Right", "M", "Home", "X")
    assert (user.editor.selection, "smoke" in user.session.status.text) == ((50, 75), True)
    user.press_keys("M")
    assert user.project.flags().empty


def test_twenty_tools_are_visible_and_bound_and_hidden_ones_are_not_confirmed(start, tmp_path, clip):
    with Project.create(tmp_path, [f"Tool {n}" for n in range(1, 21)]) as project:
        project.add_video(clip)
        project.live_draft = False
    user = start().open_path(tmp_path, analyze=False)
    user.wait_until(lambda: len(user.timeline.visible_rows) == 20, 5)
    user.press_keys("Ctrl+0")
    user.timeline.setFixedHeight(150)
    user.wait_until(lambda: user.editor.hidden_track_ids, 5)
    user.press_keys("Return")
    states = get_frame_states(user.project, "clip")[0]
    assert (states[19], (states[:19] == -1).sum()) == (
        1,
        len(user.editor.hidden_track_ids - {user.editor.tracks_by_row[19].id}),
    )


def test_the_new_project_dialog_parses_name_lists(user, tmp_path):
    dialog = NewProjectDialog(user.window, tmp_path / "new")
    accept_dialog = dialog.findChild(QDialogButtonBox).accepted.emit
    dialog.preset_combo.setCurrentText("My own lists")
    accept_dialog()
    assert "at least one tool" in dialog.error_label.text()
    dialog.tools_field.setPlainText("Clip, Trocar\nGauze")
    dialog.phases_field.setPlainText("In, Out")
    accept_dialog()
    with Project.open(tmp_path / "new") as project:
        assert [track.name for track in project.tools.get_active_tracks()] == ["Clip", "Trocar", "Gauze", "In", "Out"]
        assert project.models.active is None
