"""Progress callbacks for workflows. To cancel a workflow, raise an exception from its callback."""

import time
from collections.abc import Callable

type ProgressCallback = Callable[[str, int, int], None]  # (stage, done, total)
_THROTTLE_INTERVAL_SECONDS = 0.4


def ignore_progress(stage: str, done: int, total: int) -> None:
    """Do nothing. This is the default callback."""


def throttle_progress(progress: ProgressCallback) -> ProgressCallback:
    """Limit the rate of calls to `progress`, because GUI redraws compete with the workflow for a CPU core."""
    last_report_time = 0.0

    def report_progress(stage: str, done: int, total: int) -> None:
        nonlocal last_report_time
        if time.monotonic() - last_report_time > _THROTTLE_INTERVAL_SECONDS:
            last_report_time = time.monotonic()
            progress(stage, done, total)

    return report_progress
