import numpy as np
from helpers import encode_number_image, write_video

from napari_zibnet import Project
from napari_zibnet.api.project import get_store
from napari_zibnet.gui import dialogs
from napari_zibnet.project.approvals import Approvals


def get_approved_ranges(user):
    approved = Approvals(get_store(user.project).database).get_approved_spans(user.session.video.id)
    return [(start, stop) for start, stop, _ in approved]


def draw_frame_with_margins(index):
    """Return a frame with a dim caption in a black margin, which the tool review pages crop."""
    frame = np.pad(encode_number_image(index), ((0, 0), (48, 48), (0, 0)))
    frame[:, :16] = 28
    return frame


def test_the_review_shows_one_whole_frame_a_second_at_a_low_sample_rate(start, tmp_path, monkeypatch):
    with Project.create(tmp_path / "study", ["Hook"], starter=False, sample_rate=0.1) as project:
        project.add_video(write_video(tmp_path / "v.mp4", render_frame=draw_frame_with_margins))
    user = start().open_path(tmp_path / "study", analyze=False)
    monkeypatch.setattr(dialogs, "ask_question", lambda parent, text, *answers, **options: answers[0])
    user.press_keys("V")
    window = user.wait_for_review_window()
    assert [item.span[0] for item in window.page.items] == [*range(0, 250, 25), 249]
    assert window.advice_label.text() == "No model has checked 11 of these pictures: look at each."
    thumbnail = window.grid.get_thumbnail(window.page.items[1])
    assert round(thumbnail.width() / thumbnail.height()) == 4
    user.press_keys("Right", "Shift+Right", "T")
    assert get_approved_ranges(user) == []
    user.press_keys("Return")
    assert get_approved_ranges(user) == [(0, 1), (75, 250)]
    intervals = user.project.labels().query("tool == 'OutOfBody'")[["start_frame", "state"]]
    assert intervals.to_numpy().tolist() == [[0, "absent"], [25, "present"], [75, "absent"]]
    user.press_keys("Ctrl+Z")
    assert get_approved_ranges(user) == []


def test_a_whole_recording_is_approved_without_an_out_of_body_track(user, monkeypatch):
    monkeypatch.setattr(dialogs, "ask_question", lambda parent, text, *answers, **options: answers[-1])
    user.press_keys("V")
    assert (get_approved_ranges(user), user.project.tools.out_of_body) == ([(0, 250)], None)
    user.press_keys("Ctrl+Z")
    assert get_approved_ranges(user) == []
