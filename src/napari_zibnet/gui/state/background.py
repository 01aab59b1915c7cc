"""Running a function on a worker thread, with its result delivered on the GUI thread."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from qtpy.QtCore import QObject, Signal

from ...progress import throttle_progress

_JOIN_TIMEOUT_SECONDS = 2


class ThreadRunner(QObject):
    failed = Signal(object)  # with the exception
    progressed = Signal(str)
    _task_finished = Signal(object, object)

    def __init__(self) -> None:
        super().__init__()
        self.running_count = 0
        self.progress = throttle_progress(self._report_progress)
        self._threads: list[threading.Thread] = []
        self._task_finished.connect(self._on_task_finished)

    def run(self, task: Callable[[], Any], on_done: Callable[[Any], None]) -> threading.Thread:
        def run_task() -> None:
            try:
                outcome = (on_done, task())
            except Exception as error:
                outcome = (self.failed.emit, error)
            with suppress(RuntimeError):  # Qt has deleted this object
                self._task_finished.emit(*outcome)

        self.running_count += 1
        thread = threading.Thread(target=run_task, daemon=True)
        self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]
        thread.start()
        return thread

    def join_threads(self) -> None:
        for thread in self._threads:
            thread.join(_JOIN_TIMEOUT_SECONDS)

    def _report_progress(self, stage: str, done: int, total: int) -> None:
        self.progressed.emit(f"{stage}: {done / max(total, 1):.0%}")

    def _on_task_finished(self, on_done: Callable[[Any], None], result: object) -> None:
        self.running_count -= 1
        on_done(result)
