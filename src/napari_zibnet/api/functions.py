"""The package's public functions. Each unwraps a `Project`, and calls its workflow in the current layer."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..errors import Failure
from ..formats.base import ReadOptions
from ..progress import ProgressCallback, ignore_progress
from ..project.store import AnyPath
from ..reporting import generation
from ..reporting.writing import StudyReportResult
from ..tracks.smoothing import SmoothingMode, TrackRule
from ..training.settings import TrainSettings
from ..training.validation import RetrainResult
from ..workflows import add, compare, remove
from ..workflows import analyze as analysis
from ..workflows import predict as prediction
from ..workflows import tune as tuning
from ..workflows.add import AddVideosResult
from ..workflows.compare import AgreementResult
from ..workflows.exports import export
from ..workflows.exports.options import ExportOptions
from ..workflows.exports.results import ExportResult
from ..workflows.imports.planning import plan_import
from ..workflows.imports.storing import apply_import
from ..workflows.predict import PredictResult
from .project import Project, get_store


def add_videos(
    project: Project,
    paths: Sequence[AnyPath],
    *,
    join: bool = False,
    name: str | None = None,
    fps: float | None = None,
    number_duplicates: bool = False,
    extend: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> AddVideosResult:
    """Add recordings, with the label files beside them, or relink recordings that have moved.

    If a path that was given cannot be added, nothing is. A bad recording inside a directory stops no other.

    Parameters
    ----------
    project : Project
        The project to add to.
    paths : sequence of path-like
        Video files, DICOM files, image sequences, or directories to search for them.
    join : bool
        Treat `paths` as the consecutive parts of one recording.
    name : str, optional
        The name of the single recording; by default, derived from its path.
    fps : float, optional
        The frame rate of image sequences whose layout does not state one.
    number_duplicates : bool
        Append a number to a name that is taken, instead of refusing the recording.
    extend : bool
        Let a recording that has grown replace its shorter version. Labels keep their frames.
    progress : callable, optional
        Called with (stage, done, total). Raise from it to cancel.

    Returns
    -------
    AddVideosResult
        The `videos`, the `failures`, and the reason for each `skipped` path.
    """
    return add.add_videos(
        get_store(project),
        paths,
        join=join,
        name=name,
        fps=fps,
        number_duplicates=number_duplicates,
        extend=extend,
        progress=progress,
    )


def remove_videos(project: Project, videos: Sequence[str]) -> list[str]:
    """Remove videos with their labels and cached images, from the backups too. This cannot be undone.

    Parameters
    ----------
    project : Project
        The project to remove from.
    videos : sequence of str
        The videos' names. Their files are not touched.

    Returns
    -------
    list of str
        The lines of the report.
    """
    return remove.remove_videos(get_store(project), videos)


def analyze(
    project: Project,
    videos: Sequence[str] | None = None,
    *,
    scheduler: str | None = None,
    progress: ProgressCallback = ignore_progress,
) -> dict[str, Failure]:
    """Compute the previews, features and scores that the cache lacks.

    Parameters
    ----------
    project : Project
        The project to analyze.
    videos : sequence of str, optional
        The videos' names; by default, all.
    scheduler : str, optional
        The address of a Dask scheduler; by default, this process does the work.
    progress : callable, optional
        Called with (stage, done, total). Raise from it to cancel.

    Returns
    -------
    dict of str to Failure
        The reason for each video that failed, by name.
    """
    return analysis.analyze(get_store(project), videos, scheduler=scheduler, progress=progress)


def retrain(
    project: Project,
    settings: TrainSettings | None = None,
    *,
    alexnet_weights: Path | None = None,
    read: str | None = None,
    progress: ProgressCallback = ignore_progress,
) -> RetrainResult:
    """Train a model version on the labels, and activate it unless validation shows that it is worse.

    Parameters
    ----------
    project : Project
        The project to learn from. No label changes.
    settings : TrainSettings, optional
        By default, a quick retrain with label-set stratification.
    alexnet_weights : Path, optional
        With `settings.paper`, a local file of AlexNet's ImageNet weights.
    read : str, optional
        The reader whose second read to learn from; by default, the project's labels.
    progress : callable, optional
        Called with (stage, done, total). Raise from it to cancel.

    Returns
    -------
    RetrainResult
        The new `version`, its validation `report`, and a `summary`.
    """
    from ..workflows import retrain as retraining  # imports torch

    store = get_store(project)
    return retraining.retrain(store, settings, alexnet_weights=alexnet_weights, read=read, progress=progress)


def tune(project: Project) -> dict[str, TrackRule]:
    """Fit each tool's smoothing and thresholds on held-out labels, and activate the result as a new version.

    Parameters
    ----------
    project : Project
        A project with a model or imported scores.

    Returns
    -------
    dict of str to TrackRule
        The fitted rules, by tool name.
    """
    return tuning.tune(get_store(project))


def predict(
    videos: Sequence[AnyPath],
    out: AnyPath,
    project: Project | None = None,
    *,
    fps: float | None = None,
    smoothing: str = SmoothingMode.TRACKS,
    overwrite: bool = False,
    scheduler: str | None = None,
    progress: ProgressCallback = ignore_progress,
) -> PredictResult:
    """Write `NAME_pred.txt` with the scores of each recording, without adding it to a project.

    Parameters
    ----------
    videos : sequence of path-like
        Recordings, or directories to search for them. A bad one stops no other.
    out : path-like
        The output directory.
    project : Project, optional
        The project whose active model to use; by default, the starter.
    fps : float, optional
        The frame rate of image sequences whose layout does not state one.
    smoothing : {"tracks", "none", "online", "centered"}
        With "tracks", a score is at least 0.5 exactly where the window shows the tool.
    overwrite : bool
        Replace existing score files.
    scheduler : str, optional
        The address of a Dask scheduler.
    progress : callable, optional
        Called with (stage, done, total). Raise from it to cancel.

    Returns
    -------
    PredictResult
        The `files`, the `failures`, and the reason for each `skipped` path.
    """
    store = get_store(project) if project else None
    return prediction.predict(
        videos, out, store, fps=fps, smoothing=smoothing, overwrite=overwrite, scheduler=scheduler, progress=progress
    )


def import_labels(
    project: Project,
    files: Sequence[AnyPath],
    *,
    video: str | None = None,
    overwrite: bool = False,
    keep: bool = False,
    tool_map: Mapping[str, str] | None = None,
    fps: float | None = None,
    gaps_absent: bool | None = None,
    ignore: Sequence[str] = (),
    dry_run: bool = False,
    as_read: str | None = None,
) -> list[str]:
    """Import label or score files, all or nothing, as one undo step.

    Parameters
    ----------
    project : Project
        The project to import into.
    files : sequence of path-like
        Files in any supported format.
    video : str, optional
        The video that the labels belong to; by default, the one that each file names.
    overwrite : bool
        Where labels conflict, take the file's.
    keep : bool
        Where labels conflict, keep the project's.
    tool_map : mapping of str to str, optional
        From a file's tool name to the project's. An empty name skips the tool.
    fps : float, optional
        The rate in Label Studio's config, or of CVAT's extracted images.
    gaps_absent : bool, optional
        Whether unmarked time is absent; by default, only where the file shows that it was reviewed.
    ignore : sequence of str
        Columns, attributes, worksheets or observations that change no label.
    dry_run : bool
        Report what would change, and store nothing.
    as_read : str, optional
        The reader whose second read the labels become.

    Returns
    -------
    list of str
        The lines of the report.
    """
    store, options = get_store(project), ReadOptions(fps, gaps_absent, tuple(ignore))
    plan = plan_import(store, files, video=video, tool_map=tool_map, options=options, as_read=as_read)
    apply_import(store, plan, overwrite=overwrite, keep_existing=keep, dry_run=dry_run)
    return plan.report_lines


def export_labels(
    project: Project,
    out: AnyPath,
    format: str = "cholec80",
    *,
    progress: ProgressCallback = ignore_progress,
    **options: Any,
) -> ExportResult:
    """Export labels, or approved frames.

    Parameters
    ----------
    project : Project
        The project to export from.
    out : path-like
        The output directory.
    format : {"cholec80", "intervals", "label-studio", "cvat", "elan", "video", "frames"}
        "video" is a copy in which withheld frames are black, and "frames" is a training set of images.
    progress : callable, optional
        Called with (stage, done, total). Raise from it to cancel.
    **options
        The fields of `ExportOptions`.

    Returns
    -------
    ExportResult
        The `files`, and `messages` about what they hold and lack.
    """
    return export.export_labels(get_store(project), out, format, ExportOptions(**options), progress)


def compare_annotators(
    project: Project, file: AnyPath, *, video: str | None = None, options: ReadOptions | None = None
) -> list[AgreementResult]:
    """Compute Cohen's kappa for each tool against another annotator's export. Nothing is stored.

    Parameters
    ----------
    project : Project
        The project whose labels to compare.
    file : path-like
        A label file in any supported format.
    video : str, optional
        The video that the labels belong to; by default, the one that the file names.
    options : ReadOptions, optional
        The file's frame rate, the meaning of its gaps, and the fields to ignore.

    Returns
    -------
    list of AgreementResult
        One for each video, over the samples that both reviewed.
    """
    return compare.compare_annotators(get_store(project), file, video=video, options=options)


def report(
    project: Project,
    out: AnyPath,
    *,
    neutral_names: bool = False,
    original_file_names: bool = False,
    overwrite: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> StudyReportResult:
    """Write report.html and its CSV tables, from the project's labels and the drafts of the analyzed videos.

    Parameters
    ----------
    project : Project
        The project to report on.
    out : path-like
        The output directory.
    neutral_names : bool
        Also number the second readers, and the videos that the user named.
    original_file_names : bool
        Keep the video names that were derived from files. They may identify a patient.
    overwrite : bool
        Replace an earlier report.
    progress : callable, optional
        Called with (stage, done, total). Raise from it to cancel.

    Returns
    -------
    StudyReportResult
        The `page`, the `tables`, and the `key` from neutral names to the project's.
    """
    return generation.report(
        get_store(project),
        out,
        neutral_names=neutral_names,
        original_file_names=original_file_names,
        overwrite=overwrite,
        progress=progress,
    )
