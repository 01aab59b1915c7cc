import numpy as np
import pandas as pd
import pytest
from helpers import get_frame_states
from qtpy.QtWidgets import QApplication

from napari_zibnet import Project, analyze, import_labels
from napari_zibnet.api.project import get_store
from napari_zibnet.demo.video import TOOL_SPANS_SECONDS
from napari_zibnet.project.view_states import ViewState
from napari_zibnet.tracks.tools import TrackGroup

GROUND_TRUTH = np.array(
    [
        [any(start <= second < stop for start, stop in spans) for spans in TOOL_SPANS_SECONDS.values()]
        for second in range(120)
    ]
)


@pytest.fixture
def user(start, demo):
    return start().open_path(demo.path)


def read_sample_states(user):
    return get_frame_states(user.project, "demo")[::25]


def answer_page(user):
    page = user.wait_for_review_window().page
    for item in page.items:
        user.press_keys(
            *(
                str(n + 1)
                for n, track in enumerate(page.tracks)
                if item.is_present(track) != GROUND_TRUTH[item.sample, n]
            )
        )
        user.press_keys("Right")
    user.press_keys("Return")
    return [item.sample for item in page.items]


def test_two_review_pages_correct_the_demo_without_retraining_and_a_spot_check_reports_it(user):
    expected = [frame // 25 for frame in user.project.questions("demo")]
    user.press_keys("Q")
    reviewed_samples = answer_page(user)
    with Project.open(user.project.path) as other_project:
        # A write from a second window must not change the page.
        get_store(other_project).view_states.save("second", ViewState(user.session.video.id, 25))
    second_page = user.wait_for_review_window().page
    user.qtbot.wait(900)
    assert (reviewed_samples, user.wait_for_review_window().page) == (expected, second_page)
    reviewed_samples += answer_page(user)
    user.wait_for_review_window()
    assert np.flatnonzero(read_sample_states(user)[48:, 0] >= 0).tolist() == sorted(
        sample - 48 for sample in reviewed_samples
    )
    assert np.array_equal(read_sample_states(user)[reviewed_samples], GROUND_TRUTH[reviewed_samples])
    assert (user.editor.annotations.get_presence() != GROUND_TRUTH).sum() <= 4
    assert np.array_equal(user.editor.annotations.get_presence(), user.project.tracks("demo"))
    user.press_keys("K")
    answer_page(user)
    assert "Hook: " in " ".join(user.wait_for_review_window().queue.advice)


@pytest.mark.parametrize("has_model", [True, False])
def test_guided_review_asks_about_what_is_analyzed_so_far_and_waits_for_more(start, demo, has_model):
    if not has_model:
        get_store(demo).database.execute("UPDATE project SET active_model = NULL")
    previews = get_store(demo).get_cache(demo.videos["demo"]).previews.directory
    for chunk in ("00001", "00002", "00003"):
        (previews / f"{chunk}.zip").rename(previews / f"later-{chunk}")
    user = start()
    user.session.analyze_open_video = lambda: None
    user.open_path(demo.path, analyze=False).press_keys("Q")
    user.wait_until(
        lambda: (window := QApplication.activeModalWidget()) and "has got further" in window.grid.placeholder
    )
    (previews / "later-00002").rename(previews / "00002.zip")
    for embeddings_file in previews.parent.glob("looks-*"):
        embeddings_file.touch()
    assert [item.sample // 32 for item in user.wait_for_review_window().page.items] == [2] * 12
    user.press_keys("Esc")


def test_ranges_skipping_enlarging_and_undoing_on_a_page(user):
    user.press_keys("Q")
    window = user.wait_for_review_window()
    first_page, samples = window.page, [item.sample for item in window.page.items]
    user.press_keys("Shift+Right", "Shift+Right", "3")
    assert read_sample_states(user)[samples[:4], 2].tolist() == [1, 1, 1, -1]
    user.press_keys("Ctrl+Z", "Right", "S", "Space")
    user.wait_until(lambda: len(window.close_up.timed_images) > 10)
    assert np.array_equal(dict(window.close_up.timed_images)[0], user.session.player.data[samples[3] * 25])
    # Close the close-up, and confirm. The third Return must not confirm a page that is not yet painted.
    user.press_keys("Return", "Return", "Return")
    assert (read_sample_states(user)[48:] >= 0).all(axis=1).sum() == 11
    assert samples[3] not in [item.sample for item in user.wait_for_review_window().page.items]
    user.press_keys("Ctrl+Z")
    assert (window.page, read_sample_states(user)[48:].max()) == (first_page, -1)


def test_an_edit_reports_draft_changes_and_w_confirms_only_unchanged_watched_samples(start, demo, tmp_path):
    # Imported scores, unlike trained ones, are the same on every processor. They narrowly miss the blue hook.
    scores = pd.DataFrame(
        np.where(GROUND_TRUTH, 0.97, 0.03), pd.Index(np.arange(120) * 25, name="Frame"), list(TOOL_SPANS_SECONDS)
    )
    scores.loc[GROUND_TRUTH[:, 1] & (scores.index >= 48 * 25), "Hook"] = 0.4
    scores.to_csv(tmp_path / "demo_pred.txt")
    import_labels(demo, [tmp_path / "demo_pred.txt"])
    user = start().open_path(demo.path)
    user.editor.select((48 * 25, 90 * 25))
    user.editor.playhead.seek(48 * 25)
    user.wait_for_exact_frame()
    user.press_keys("F", "F", "F", "F", "F", "Space")
    user.wait_until(lambda: not user.editor.playhead.is_playing)
    watched_presence = user.editor.annotations.get_presence()
    user.drag(1, 1260, 1490)
    user.wait_until(lambda: "other seconds" in user.session.status.text)
    is_changed = (watched_presence != user.editor.annotations.get_presence()).any(axis=1) & (
        read_sample_states(user)[:, 1] < 0
    )
    assert f"That changed {is_changed.sum()} other seconds" in user.session.status.text
    assert is_changed[72:86].any()  # the blue hook's next appearance
    user.press_keys("W")
    assert np.array_equal((read_sample_states(user)[48:90] >= 0).all(axis=1), ~is_changed[48:90])


def test_confirming_a_disputed_label_resolves_the_dispute(user):
    user.project.label("demo", "Grasper", 5 * 25, 7 * 25, present=False)
    user.session.refresh()
    user.press_keys("N")
    assert [(item.sample, item.note) for item in user.wait_for_review_window().page.items] == [
        (n, "The model: Grasper") for n in (5, 6)
    ]
    user.press_keys("Return", "Esc")
    user.press_keys("N", widget=user.window)
    user.wait_until(lambda: (window := QApplication.activeModalWidget()) and "No disputed" in window.grid.placeholder)
    assert read_sample_states(user)[5:7, 0].tolist() == [0, 0]
    user.press_keys("Esc")


def test_search_across_videos_by_score_and_by_similarity(user, add_made_up_video):
    project = user.project
    add_made_up_video(project, "other", np.zeros((8, 1)))
    user.editor.select(None, project.tools["Scissors"])
    user.press_keys("C")
    assert "could not search all of 1 video" in user.wait_for_review_window().advice_label.text()
    assert all(GROUND_TRUTH[item.sample, 2] for item in user.wait_for_review_window().page.items)
    user.press_keys("Return", "Esc")
    assert ((read_sample_states(user)[48:] >= 0).sum(axis=0)).tolist() == [0, 0, 12]

    blue_hook = project.tools.add("Blue hook")
    analyze(project)
    user.session.refresh()
    user.editor.select(None, blue_hook)
    user.editor.playhead.seek(76 * 25)
    user.press_keys("L", widget=user.window)
    window = user.wait_for_review_window()
    assert sum(item.video.name == "demo" and GROUND_TRUTH[item.sample, 1] for item in window.page.items) >= 6
    assert {item.video.name for item in window.queue.items} == {"demo", "other"}
    user.press_keys("Esc")


def test_the_sliders_change_the_track_at_once_and_are_stored(user):
    user.editor.select(None, user.editor.tracks_by_row[1])
    initial_counts = user.editor.annotations.get_presence()[48:].sum(axis=0)
    user.dock.track_controls.sensitivity_slider.setValue(8)
    user.wait_until(lambda: user.editor.annotations.get_presence()[48:, 1].sum() > initial_counts[1])
    user.dock.track_controls.smoothing_slider.setValue(5)
    with Project.open(user.project.path) as reopened:
        assert (reopened.tools["Hook"].sensitivity, reopened.tools["Hook"].smoothing) == (4, 10)
        assert reopened.tracks("demo")["Grasper"].iloc[48:].sum() == initial_counts[0]


def test_searches_reject_a_phase_track(user):
    user.project.tools.add("Access", group=TrackGroup.PHASES)
    user.session.refresh()
    for key in "CL":
        user.session.status.show_message("")
        user.editor.select(None, user.editor.tracks_by_row[-1])
        user.press_keys(key)
        assert "not a phase" in user.session.status.text


def test_long_names_do_not_widen_the_review_window(user):
    for tool in user.project.tools:
        user.project.tools.update(tool.name, new_name=tool.name.ljust(80, "W"))
    user.session.refresh()
    width = user.window.width()
    for key in "CQ":
        user.press_keys(key)
        assert user.wait_for_review_window().width() <= width
        user.press_keys("Esc")
