"""An application event filter that handles keys and drops before napari, a layer or a focused button does."""

from pathlib import Path

from qtpy import QtWidgets
from qtpy.QtCore import QEvent, QObject, Signal
from qtpy.QtGui import QDropEvent, QKeyEvent
from qtpy.QtWidgets import QAbstractItemView, QApplication, QComboBox, QDockWidget, QTableView, QWidget

from ...formats.registry import is_label_file_name
from ...video.container import get_skip_reason
from ...video.dicom import is_dicom
from ...video.names import natural_sort_key
from .. import commands, exchange
from ..keyboard import get_key_name, get_physical_key
from ..state.session import Session
from .keymap import BINDINGS

_Type = QEvent.Type
_KEY_EVENTS = {_Type.ShortcutOverride, _Type.KeyPress, _Type.KeyRelease}
_DROP_EVENTS = {_Type.DragEnter, _Type.DragMove, _Type.Drop}
_FILTERED_EVENTS = _KEY_EVENTS | _DROP_EVENTS | {_Type.Close, _Type.WindowDeactivate}
_ZARR_METADATA_FILES = ("zarr.json", ".zarray", ".zgroup")
_TEXT_FIELDS = (QtWidgets.QLineEdit, QtWidgets.QAbstractSpinBox, QtWidgets.QTextEdit, QtWidgets.QPlainTextEdit)
_LIST_KEYS = {"Up", "Down", "PgUp", "PgDown", "Home", "End", "Return", "Enter", "Del", "Backspace"}
_TABLE_KEYS = _LIST_KEYS | {"Left", "Right", "Shift+Left", "Shift+Right"}


def _consumes_key(widget: QWidget | None, key: str) -> bool:
    if isinstance(widget, QAbstractItemView):
        return key in (_TABLE_KEYS if isinstance(widget, QTableView) else _LIST_KEYS)
    return isinstance(widget, _TEXT_FIELDS) or (isinstance(widget, QComboBox) and widget.isEditable())


def _is_supported_drop(path: Path) -> bool:
    """Return whether `path` may be a recording. Single images and Zarr arrays are left to napari."""
    if path.is_dir():
        return path.suffix.lower() != ".zarr" and not any((path / name).exists() for name in _ZARR_METADATA_FILES)
    return get_skip_reason(path) is None or (path.is_file() and is_dicom(path))


class InputFilter(QObject):
    window_closing = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._painted_track_ids: dict[tuple[int, int], int] = {}  # by the physical key that is held
        self._forwarded_key: int | None = None
        self._drag_cache: tuple[list[Path], bool] = ([], False)  # dragged paths, and whether all are supported

    def eventFilter(self, target: QObject | None, event: QEvent | None) -> bool:
        if event is None or event.type() not in _FILTERED_EVENTS:
            return False
        if not isinstance(target, QWidget) or not self._is_in_main_window(target):
            return False
        if isinstance(event, QKeyEvent):
            return self._on_key(target, event)
        if isinstance(event, QDropEvent):
            return self._on_drop(event)
        if target is self._session.window:
            self._finish_painting()  # the key's release will go to another window
            if event.type() == _Type.Close:
                self.window_closing.emit()
        return False

    def _is_in_main_window(self, widget: QWidget) -> bool:
        top_level, window = widget.window(), self._session.window
        return top_level is window or (isinstance(top_level, QDockWidget) and top_level.parent() is window)

    def _finish_painting(self, track_id: int | None = None) -> None:
        if self._session.editor:
            with self._session.status.catch_errors():
                self._session.editor.finish_painting(track_id)

    def _on_key(self, target: QWidget, event: QKeyEvent) -> bool:
        editor, key_id, name = self._session.editor, get_physical_key(event), get_key_name(event, BINDINGS)
        if event.type() == _Type.KeyRelease and key_id in self._painted_track_ids and not event.isAutoRepeat():
            self._finish_painting(self._painted_track_ids.pop(key_id))
            return True
        if editor is None or name not in BINDINGS or self._is_key_for_focus_widget(target, event, name):
            return False
        if QApplication.activePopupWidget() or target.inherits("QMenuBar"):
            return False
        event.accept()  # for a ShortcutOverride, this keeps napari's shortcut from firing
        binding, value = BINDINGS[name]
        if event.type() == _Type.KeyPress and (binding.should_auto_repeat or not event.isAutoRepeat()):
            previous_marks = editor.painted_marks
            with self._session.status.catch_errors():
                binding.run_action(self._session, editor, value)
            if new_marks := [mark for mark in editor.painted_marks if mark not in previous_marks]:
                self._painted_track_ids[key_id] = new_marks[0].track.id
        return True

    def _is_key_for_focus_widget(self, target: QWidget, event: QKeyEvent, name: str) -> bool:
        """Return whether a field or list consumes the key, also if it propagates to a parent after a focus change."""
        is_consumed = _consumes_key(target, name) or _consumes_key(QApplication.focusWidget(), name)
        if event.type() != _Type.KeyPress:
            self._forwarded_key = None
        elif is_consumed:
            self._forwarded_key = event.key()
        return is_consumed or event.key() == self._forwarded_key

    def _on_drop(self, event: QDropEvent) -> bool:
        mime_data = event.mimeData()
        urls = mime_data.urls() if mime_data else []
        paths = sorted((Path(url.toLocalFile()) for url in urls if url.isLocalFile()), key=natural_sort_key)
        # Checking may open the files, so it is not repeated for each DragMove.
        if paths != self._drag_cache[0] or event.type() == _Type.DragEnter:
            self._drag_cache = (paths, bool(paths) and all(map(_is_supported_drop, paths)))
        are_label_files = bool(paths and self._session.project) and all(map(is_label_file_name, paths))
        if not (are_label_files or self._drag_cache[1]):
            return False
        event.acceptProposedAction()
        if event.type() == _Type.Drop and are_label_files:
            exchange.import_files(self._session, paths)
        elif event.type() == _Type.Drop:
            commands.open_paths(self._session, paths)
        return True
