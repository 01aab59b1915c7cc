"""Recomputing the open video's live draft on a worker thread, so that input is never blocked."""

from collections.abc import Callable

from qtpy.QtCore import QObject, QTimer

from ...drafts.computation import DraftEngine, DraftRequest
from ...drafts.kernel import SimilarityKernel
from ...editing.editor import Editor
from ...tracks.predictions import Predictions
from .background import ThreadRunner

_HIGHLIGHT_MS = 1500


class DraftUpdater(QObject):
    def __init__(self, editor: Editor, background: ThreadRunner) -> None:
        super().__init__()
        self._editor: Editor | None = editor
        self._background, self._draft_engine = background, DraftEngine()
        self._kernel: SimilarityKernel | None = None
        self._is_computing = self._is_stale = False
        self._pending_callbacks: list[Callable[[], None]] = []
        self._highlight_timer = QTimer(self)
        self._highlight_timer.setSingleShot(True)
        self._highlight_timer.timeout.connect(self._end_highlight)
        editor.draft_outdated.connect(self.update)

    def close(self) -> None:
        self._editor, self._pending_callbacks = None, []
        self._highlight_timer.stop()

    def get_kernel(self) -> SimilarityKernel:
        """Return the kernel of the latest draft. Valid only in a `call_when_current` callback."""
        assert self._kernel is not None
        return self._kernel

    def call_when_current(self, callback: Callable[[], None]) -> None:
        """Call `callback` once the displayed draft includes every edit so far."""
        self._pending_callbacks.append(callback)
        if not self._is_computing:
            self.update()

    def update(self) -> None:
        self._is_stale = self._is_computing
        if self._is_computing or self._editor is None:
            return
        self._is_computing, request = True, DraftRequest.from_annotations(self._editor.annotations)

        def compute_draft() -> tuple[DraftRequest, Predictions, SimilarityKernel]:
            try:
                return request, self._draft_engine.compute_draft(request), self._draft_engine.get_kernel(request)
            except BaseException:
                self._is_computing = False
                raise

        self._background.run(compute_draft, self._on_draft_computed)

    def _on_draft_computed(self, result: tuple[DraftRequest, Predictions, SimilarityKernel]) -> None:
        request, draft, self._kernel = result
        self._is_computing = False
        if self._editor is None:
            return
        # If the predictions were replaced meanwhile, the draft's columns may belong to other tracks.
        if request.model_predictions is self._editor.annotations.model_predictions:
            self._editor.set_draft(draft)
            self._highlight_timer.start(_HIGHLIGHT_MS)
        if self._is_stale:
            return self.update()
        callbacks, self._pending_callbacks = self._pending_callbacks, []
        for callback in callbacks:
            callback()

    def _end_highlight(self) -> None:
        if self._editor and self._editor.changed_draft_spans:
            self._editor.changed_draft_spans = {}
            self._editor.cursor_changed.emit()
