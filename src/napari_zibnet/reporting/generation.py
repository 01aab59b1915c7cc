"""The report's entry point for the API and the CLI. The GUI scores in its child process instead."""

from ..progress import ProgressCallback, ignore_progress
from ..project.layers import PROJECT_LAYER
from ..project.overview import find_unscored_videos
from ..project.store import AnyPath, Store
from ..workflows.analyze import analyze
from .writing import StudyReportResult, write_report


def report(
    project: Store, out: AnyPath, *, progress: ProgressCallback = ignore_progress, **options: bool
) -> StudyReportResult:
    """Score the analyzed videos that lack the active model's scores, and then call `write_report` with `options`."""
    project = project.with_layer(PROJECT_LAYER)
    if unscored_videos := find_unscored_videos(project):
        analyze(project, [video.name for video in unscored_videos], progress=progress)
    return write_report(project, out, progress=progress, **options)
