"""The timeline's preview popup and the review window's initial message disappear when they no longer apply."""

from qtpy.QtCore import QEvent
from qtpy.QtWidgets import QApplication


def test_leaving_the_timeline_hides_the_preview_popup(start, demo):
    user = start().open_path(demo.path)
    user.hover(user.get_timeline_point(1, 500))
    assert user.timeline.preview_popup.isVisible()
    QApplication.sendEvent(user.timeline, QEvent(QEvent.Type.Leave))
    assert not user.timeline.preview_popup.isVisible()


def test_closing_the_review_window_replaces_only_its_initial_message(start, demo):
    user = start().open_path(demo.path)
    status = user.session.status
    user.press_keys("Q")
    user.wait_for_review_window().accept()
    assert status.text == user.session.hint
    user.press_keys("Q")
    window = user.wait_for_review_window()
    later_message = status.text  # the same text from another source is a different message
    status.show_message(later_message)
    window.accept()
    assert status.text == later_message != user.session.hint
