"""Forwarding the package's logged warnings to a front end."""

import logging
from collections.abc import Callable, Generator
from contextlib import contextmanager

PACKAGE_LOGGER = logging.getLogger("napari_zibnet")


class _CallbackHandler(logging.Handler):
    def __init__(self, callback: Callable[[str], object]) -> None:
        super().__init__(logging.WARNING)
        self._callback = callback

    def emit(self, record: logging.LogRecord) -> None:
        try:
            self._callback(" ".join(record.getMessage().splitlines()))
        except Exception:
            self.handleError(record)


@contextmanager
def forward_warnings(callback: Callable[[str], object], *, propagate: bool = True) -> Generator[None]:
    """Call `callback` with each warning or error as one line, on the thread that logged it.

    With `propagate=False`, a handler that a library has added to the root logger does not print it again.
    """
    handler = _CallbackHandler(callback)
    PACKAGE_LOGGER.addHandler(handler)
    if not propagate:
        PACKAGE_LOGGER.propagate = False
    try:
        yield
    finally:
        PACKAGE_LOGGER.removeHandler(handler)
        if not propagate:
            PACKAGE_LOGGER.propagate = True
