"""The review window, which displays a queue page by page and is controlled by keyboard."""

from collections.abc import Callable
from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtGui import QKeyEvent
from qtpy.QtWidgets import QDialog, QGridLayout, QPushButton, QStackedLayout

from ...editing.editor import Editor
from ...project.history import Edit
from ...review import queues
from ...review.page import ReviewItem, ReviewPage
from ...review.privacy_review import PrivacyReview
from ...review.queues import ReviewQueue
from ...tracks.tools import Track
from .. import dialogs
from ..commands import APPROVE_ALL_CONDITION, approve_recording
from ..keyboard import ROW_KEYS, abbreviate_key, get_key_name
from ..state.session import Session
from ..widgets import ActionButton, ElidedLabel, StatusLine, create_column_layout, create_plain_label, create_row_layout
from .close_up import CloseUpView
from .grid import ThumbnailGrid

PAGE_HELP = (
    ("Arrows, or a click", "Choose a picture; with Shift, a range"),
    ("A", "Choose all"),
    ("1–9, 0", "Flip that tool on the chosen pictures"),
    ("T", "Flip the tool of a page that asks about one"),
    ("Space, or a double-click", "Enlarge the picture, and play the seconds around it"),
    ("S", "Skip it for now"),
    ("Enter", "Confirm the page, and bring the next"),
    ("Ctrl+Z", "Undo, back into the page before"),
    ("K", "Change to a spot check"),
    ("Esc", "Back to the timeline"),
)
_KEY_HINT = "Arrows choose (Shift: a range, A: all)  ·  digits flip  ·  Space enlarges  ·  S skips  ·  Ctrl+Z undoes"
_PRIVACY_KEY_HINT = "Arrows choose (Shift: a range)  ·  T marks  ·  Space enlarges  ·  Ctrl+Z undoes"
_INITIAL_MESSAGE = "Flip what is wrong on any picture, then press Enter."
_INITIAL_PRIVACY_MESSAGE = (
    "Choose each view of the room and press T. Press Space once to read the margins for names. "
    "Enter approves the unmarked pictures for sharing."
)
_TOOL_BUTTONS_PER_ROW = 11


class ReviewWindow(QDialog):
    def __init__(self, session: Session, editor: Editor, queue: ReviewQueue) -> None:
        super().__init__(session.window)
        self._session, self._editor, self.queue = session, editor, queue
        self._track_keys = dict(zip(editor.non_phase_tracks, ROW_KEYS, strict=False))
        self._key_labels = {track.id: abbreviate_key(key) for track, key in self._track_keys.items()}
        self._undo_stack: list[ReviewPage] = []  # the page of each edit made in this window
        self._is_open = True
        self._unanalyzed_count = 0  # unanalyzed samples when the last page was requested
        self.grid, self.close_up = ThumbnailGrid(session, self._key_labels), CloseUpView(session, self._key_labels)
        self.heading_label, self.advice_label = create_plain_label(wrap=False), create_plain_label()
        self.heading_label.setStyleSheet("font-weight: bold")
        self._views = QStackedLayout()
        self._views.addWidget(self.grid)
        self._views.addWidget(self.close_up)
        confirm_button = ActionButton(session, "Confirm page (Enter)", self._confirm_page)
        close_button = ActionButton(session, "Close (Esc)", self.accept)
        # No text may widen the window, or thumbnails outside the screen would be confirmed unseen.
        hint = ElidedLabel()
        hint.set_text(f"     {_PRIVACY_KEY_HINT if isinstance(queue, PrivacyReview) else _KEY_HINT}")
        self.heading_label.setMinimumWidth(1)
        top_row = create_row_layout(self.heading_label, hint, confirm_button, close_button)
        top_row.setStretchFactor(hint, 1)
        bottom_row = create_row_layout(StatusLine(session), self.advice_label)
        layout = create_column_layout(self, top_row, self._create_tool_buttons(), self._views, bottom_row)
        layout.setStretchFactor(self._views, 1)
        for button in self.findChildren(QPushButton):
            button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._actions = self._create_key_actions()
        self.grid.clicked.connect(self._on_click)
        self.grid.double_clicked.connect(self._toggle_close_up)
        session.tracks_changed.connect(self._on_tracks_changed)
        session.video_changed.connect(self.accept)
        self.finished.connect(self._on_finished)
        self.setWindowTitle(f"Review: {editor.annotations.video.name}")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setGeometry(session.window.geometry())
        editor.playhead.pause()
        session.status.show_message(_INITIAL_PRIVACY_MESSAGE if isinstance(queue, PrivacyReview) else _INITIAL_MESSAGE)
        self._is_initial_message_shown = True
        session.status.changed.connect(self._on_status_changed)
        self._request_next_page()

    def _create_tool_buttons(self) -> QGridLayout:
        buttons, is_privacy_review = QGridLayout(), isinstance(self.queue, PrivacyReview)
        for index, track in enumerate(self.queue.tracks):
            key = "T" if is_privacy_review else self._key_labels.get(track.id, "")
            text = f"{key}  {track.name.replace('&', '&&')}"
            button = ActionButton(self._session, text, partial(self._flip_track, track))
            button.setStyleSheet(f"border-bottom: 3px solid {track.colour}; padding: 2px")
            button.setMinimumWidth(1)
            buttons.addWidget(button, *divmod(index, _TOOL_BUTTONS_PER_ROW))
        if is_privacy_review:
            button = ActionButton(self._session, "This whole recording is safe…", self._approve_recording)
            buttons.addWidget(button, 0, 1)
        return buttons

    def _create_key_actions(self) -> dict[str, Callable[[], object]]:
        actions: dict[str, Callable[[], object]] = {
            "A": partial(self._apply_to_page, ReviewPage.toggle_select_all),
            "Ctrl+A": partial(self._apply_to_page, ReviewPage.toggle_select_all),
            "S": partial(self._apply_to_page, ReviewPage.toggle_skipped),
            "Space": self._toggle_close_up,
            "Return": self._confirm_page,
            "Enter": self._confirm_page,
            "Ctrl+Z": self._undo,
            "K": self._switch_to_spot_check,
            "Esc": self._on_escape,
        }
        for key, step in {"Left": (-1, 0), "Right": (1, 0), "Up": (0, -1), "Down": (0, 1)}.items():
            actions[key] = partial(self._move_cursor, *step, extend=False)
            actions[f"Shift+{key}"] = partial(self._move_cursor, *step, extend=True)
        for track, key in self._track_keys.items():
            if track in self.queue.tracks:
                actions[key] = partial(self._flip_track, track)
        if len(self.queue.tracks) == 1:
            actions["T"] = partial(self._flip_track, self.queue.tracks[0])
        return actions

    def keyPressEvent(self, event: QKeyEvent | None) -> None:
        name = get_key_name(event, self._actions) if event else ""
        if event and name in self._actions and (not event.isAutoRepeat() or name.endswith(("Left", "Right"))):
            with self._session.status.catch_errors():
                self._actions[name]()

    @property
    def page(self) -> ReviewPage | None:
        return self.grid.page

    @property
    def _is_enlarged(self) -> bool:
        return self._views.currentWidget() is self.close_up

    # Pages

    def _request_next_page(self) -> None:
        self._unanalyzed_count = int(self._editor.annotations.is_unreviewable.sum())
        self._show_page(None, "Choosing pictures…")
        if self._session.draft_updater:
            self._session.draft_updater.call_when_current(self._on_draft_current)

    def _on_draft_current(self) -> None:
        if not self._is_open or self.page is not None:
            return
        items, queue = self.queue.get_next_items(), self.queue
        if not items:
            self._show_page(None, "\n".join([queue.end_message, "", *queue.advice, "", "Esc closes this window."]))
        elif isinstance(queue, PrivacyReview):
            self._load_privacy_page(queue, items)
        else:
            self._show_page(queue.create_page(self._editor.project, items))

    def _load_privacy_page(self, queue: PrivacyReview, items: list[ReviewItem]) -> None:
        def show_page(_: None) -> None:
            if self._is_open and self.page is None and queue.get_next_items() == items:
                self._show_page(queue.create_page(self._editor.project, items))
                prefetch = partial(queue.load_thumbnails, items=queue.get_prefetch_items())
                self._session.run_in_background(prefetch, lambda _: None)

        self._show_page(None, "Reading one frame of each second…")
        self._session.run_in_background(partial(queue.load_thumbnails, items=items), show_page)

    def _approve_recording(self) -> None:
        if dialogs.ask_question(self, APPROVE_ALL_CONDITION, "Approve every frame", is_destructive=True):
            approve_recording(self._session)
            self.accept()

    def _show_page(self, page: ReviewPage | None, placeholder: str = "") -> None:
        self.grid.show_page(page, placeholder)
        self._views.setCurrentWidget(self.grid)
        self.close_up.clear()
        self.heading_label.setText(f"{self.queue.title}  ({self.queue.progress_text})" if page else self.queue.title)
        self.advice_label.setText(" ".join(self.queue.advice[:2]) if page else "")

    def _confirm_page(self) -> None:
        if self._is_enlarged:  # the other items are not visible, so they must not be confirmed
            return self._toggle_close_up()
        if self.page is None or not self.grid.was_painted:
            return
        page = self.page
        page.skipped_items |= {item for item in page.items if self.grid.get_thumbnail(item) is None}
        edit = page.confirm()
        self.queue.completed_pages.append(page)
        self._on_edit_stored(page, edit)
        self._request_next_page()

    def _undo(self) -> None:
        """Undo the last edit made in this window. Older edits are excluded, because they are not visible here."""
        if not self._undo_stack:
            return self._session.status.show_message("There is nothing to undo on these pages.")
        page = self._undo_stack.pop()
        edit = self._editor.project.undo()
        if page is not self.page:
            del self.queue.completed_pages[self.queue.completed_pages.index(page) :]
            self._show_page(page)
        self._editor.show_edit(edit, verb="Undone")

    def _on_edit_stored(self, page: ReviewPage, edit: Edit | None) -> None:
        if edit:
            self._undo_stack.append(page)
        self._editor.show_edit(edit, "Nothing new to store on that page.")

    # Items

    def _apply_to_page(self, action: Callable[[ReviewPage], None]) -> None:
        if self.page:
            action(self.page)
            if self._is_enlarged:
                self.close_up.show_item(self.page)
            self.grid.update()

    def _move_cursor(self, column_offset: int, row_offset: int, extend: bool) -> None:
        offset = column_offset + row_offset * self.grid.column_count
        extend = extend and not self._is_enlarged
        self._apply_to_page(lambda page: page.move_cursor(page.cursor_index + offset, extend=extend))

    def _on_click(self, index: int, extend: bool) -> None:
        self._apply_to_page(lambda page: page.move_cursor(index, extend=extend))

    def _flip_track(self, track: Track) -> None:
        if self.page and all(self.grid.get_thumbnail(item) is not None for item in self.page.selected_items):
            self.page.skipped_items -= set(self.page.selected_items)
            self._on_edit_stored(self.page, self.page.flip_track(track))

    def _toggle_close_up(self) -> None:
        self._views.setCurrentWidget(self.grid if self._is_enlarged or not self.page else self.close_up)
        self.close_up.clear()
        if self._is_enlarged:
            self._apply_to_page(lambda page: page.move_cursor(page.cursor_index))

    def _on_escape(self) -> None:
        self._toggle_close_up() if self._is_enlarged else self.accept()

    def _switch_to_spot_check(self) -> None:
        queue = queues.SpotCheckQueue(self._editor.annotations, self._editor.non_phase_tracks)
        self.accept()
        ReviewWindow(self._session, self._editor, queue).open()

    def _on_tracks_changed(self) -> None:
        if any(self._editor.annotations.find_track(track.id) is None for track in self.queue.tracks):
            return self.accept()
        if self.page:
            self.page.reload_labels()
        elif self._editor.annotations.is_unreviewable.sum() < self._unanalyzed_count:
            self._request_next_page()
        self.update()

    def _on_status_changed(self) -> None:
        self._is_initial_message_shown = False

    def _on_finished(self) -> None:
        self._is_open = False
        self.close_up.clear()
        if self._is_initial_message_shown:
            self._session.status.show_message(self._session.hint)
        self._session.project_changed.emit()
