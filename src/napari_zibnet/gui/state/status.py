"""The model of the status line: the latest message and recent logged warnings."""

import sys
from collections.abc import Generator
from contextlib import ExitStack, contextmanager

from qtpy.QtCore import QObject, Qt, QThread, QTimer, Signal
from qtpy.QtWidgets import QMessageBox

from ...editing.gestures import NothingToDoError
from ...errors import Failure, to_expected_failure
from ...jobs.logs import forward_warnings
from ..messages import format_failure

_LOGGED_WARNING_DURATION_MS = 30_000


class StatusModel(QObject):
    """Logged warnings precede the latest message for a fixed time, as the next message often follows at once."""

    changed = Signal()
    _warning_logged = Signal(str)  # emitted on any thread

    def __init__(self) -> None:
        super().__init__()
        self._message, self._is_message_error = "", False
        self._logged_warnings: list[str] = []
        self._expiry_timer = QTimer(self)
        self._expiry_timer.setSingleShot(True)
        self._expiry_timer.timeout.connect(self._clear_logged_warnings)
        self._warning_logged.connect(self._show_logged_warning)
        self._log_subscription = ExitStack()
        self._log_subscription.enter_context(forward_warnings(self._warning_logged.emit))

    @property
    def text(self) -> str:
        return " ".join(filter(None, [*self._logged_warnings, self._message]))

    @property
    def is_error(self) -> bool:
        return self._is_message_error or bool(self._logged_warnings)

    def _show_logged_warning(self, text: str) -> None:
        self._logged_warnings = list(dict.fromkeys([text, *self._logged_warnings]))
        self._expiry_timer.start(_LOGGED_WARNING_DURATION_MS)
        self.changed.emit()

    def _clear_logged_warnings(self) -> None:
        self._logged_warnings = []
        self.changed.emit()

    def show_message(self, text: str) -> None:
        self._message, self._is_message_error = text, False
        self.changed.emit()

    def show_warning(self, text: str) -> None:
        self._message, self._is_message_error = format_failure(text) if isinstance(text, Failure) else text, True
        self.changed.emit()

    def show_error(self, error: Exception) -> None:
        """Show an expected failure, and re-raise any other exception."""
        if (failure := to_expected_failure(error)) is None:
            raise error
        self.show_message(failure) if isinstance(error, NothingToDoError) else self.show_warning(failure)

    @contextmanager
    def catch_errors(self) -> Generator[None]:
        try:
            yield
        except Exception as error:
            self.show_error(error)

    @contextmanager
    def report_final_warnings(self) -> Generator[None]:
        """Collect the warnings during shutdown, when the status line is hidden, and show them afterwards."""
        self._log_subscription.close()
        self._expiry_timer.stop()
        self._is_message_error = False
        warnings: list[str] = []
        with forward_warnings(warnings.append):
            yield
        if self._is_message_error:
            warnings.append(self._message)
        if warnings:
            _show_final_warning("\n\n".join(dict.fromkeys(warnings)))


def _show_final_warning(text: str) -> None:
    thread = QThread.currentThread()
    if thread is None or thread.loopLevel() == 0:  # a script is exiting, and a dialog would block it
        print(text, file=sys.stderr)
        return
    dialog = QMessageBox(QMessageBox.Icon.Warning, "ZIBNet", text)
    dialog.setTextFormat(Qt.TextFormat.PlainText)
    dialog.exec()
