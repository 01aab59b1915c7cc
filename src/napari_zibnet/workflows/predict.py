"""Scoring videos into M2CAI16's `_pred.txt` files."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ..analysis.samples import VideoSource
from ..analysis.scoring import AnalysisJob, create_analysis_job, run_analysis_jobs
from ..errors import Failure, Remedy, VideoError, ZibnetError
from ..files import to_file_stem, write_atomically
from ..formats.image_numbers import to_label_file_frames
from ..formats.tables import cholec80
from ..model.storage import STARTER_FILE, load_model
from ..progress import ProgressCallback, ignore_progress
from ..project.store import AnyPath, Store
from ..project.versions import get_adjusted_rule
from ..project.video_files import StoredPart, VideoFiles, probe_video
from ..tracks.predictions import Predictions
from ..tracks.smoothing import SmoothingMode, TrackRule
from ..tracks.timebase import Timebase
from ..tracks.tools import DEFAULT_TOOLS
from ..video.names import generate_unique_names
from .dataset_layouts import read_layout_fps
from .discovery import SkippedPaths, find_recordings


@dataclass
class PredictResult:
    """The result of `predict`.

    Attributes
    ----------
    files : list of pathlib.Path
        The `_pred.txt` files that were written.
    messages : list of str
        A line for each tool that was omitted because the model has not learned it.
    failures : list of str
        An error message for each video that was not scored.
    skipped : dict of pathlib.Path to str
        The reason for each path in a searched directory that is not a recording.
    """

    files: list[Path] = field(default_factory=list)
    messages: list[str] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    skipped: SkippedPaths = field(default_factory=dict)


def predict(
    videos: Sequence[AnyPath],
    out: AnyPath,
    project: Store | None = None,
    *,
    fps: float | None = None,
    smoothing: str = SmoothingMode.TRACKS,
    overwrite: bool = False,
    scheduler: str | None = None,
    progress: ProgressCallback = ignore_progress,
) -> PredictResult:
    """Score `videos` with the project's model, or the starter model, without adding them. Failures are per video.

    `fps` is the frame rate of image sequences for which neither the project nor their layout defines one.
    """
    mode, result = SmoothingMode(smoothing), PredictResult()
    version = project.models.active if project else None
    if project and not (version and version.can_score):
        raise ZibnetError("The project has no model to score with.", Remedy.RETRAIN)
    model = project.models.load_model(version) if project and version else load_model(STARTER_FILE)
    sample_rate = project.videos.sample_rate if project else 1.0
    if project and version:
        tools = [tool for tool in project.tools if tool.id in version.columns_by_track_id]
        columns = {tool.name: version.columns_by_track_id[tool.id] for tool in tools}
        rules = [get_adjusted_rule(version.rules, tool) for tool in tools]
        unlearned_tools = [tool for tool in project.tools if tool not in tools]
        result.messages += [f"Left out {tool.name}, which the model has not learned." for tool in unlearned_tools]
    else:
        columns = {name: column for column, name in enumerate(model.output_names.values()) if name in DEFAULT_TOOLS}
        rules = [TrackRule()] * len(columns)

    def create_job(path: Path, name: str) -> AnalysisJob:
        existing_video = project.videos.find_and_relink([path]) if project else None
        if project and existing_video and len(project.videos.get_files(existing_video).parts) == 1:
            return create_analysis_job(project, existing_video, model.backbone, version)
        return AnalysisJob(VideoSource(name, _create_standalone_source(path, fps), sample_rate), model.backbone)

    discovery = find_recordings(videos, fps, project)
    if not discovery.recordings:
        raise VideoError("There are no videos to score.")
    result.skipped, names = discovery.skipped, generate_unique_names(discovery.recordings)
    jobs: dict[Path, AnalysisJob] = {}
    for path in discovery.recordings:
        target = Path(out) / (to_file_stem(names[path]) + cholec80.SCORES_SUFFIX)
        if target in jobs:
            raise ZibnetError(f"Two videos are called {names[path]}; score them into separate output directories.")
        if target.exists() and not overwrite:
            result.failures.append(Failure(f"{target} already exists and was kept.", Remedy.OVERWRITE))
            continue
        try:
            jobs[target] = create_job(path, names[path])
        except VideoError as error:
            result.failures.append(Failure.from_exception(error))

    targets = list(jobs)
    for job_index, outcome in run_analysis_jobs(list(jobs.values()), model, scheduler, progress):
        if isinstance(outcome, Failure):
            result.failures.append(outcome)
            continue
        raw_scores = outcome.scores[:, np.array(list(columns.values()), int)]
        scores = Predictions.from_raw_scores(raw_scores, rules, sample_rate, mode).scores
        frames, files = outcome.frames, jobs[targets[job_index]].source.files
        if isinstance(files, VideoFiles):
            timebase = Timebase(files.compute_frame_edges(), sample_rate, files.get_image_numbers())
            frames = to_label_file_frames(timebase, frames)
        write_atomically(targets[job_index], cholec80.serialize_scores(frames, list(columns), scores))
        result.files.append(targets[job_index])
    return result


def _create_standalone_source(path: Path, fps: float | None) -> VideoFiles | Path:
    """Return a file unchanged, for the worker to index; probe a directory here, because that needs `fps`."""
    if not path.is_dir():
        return path
    (part,) = probe_video([path], read_layout_fps(path) or fps).parts
    return VideoFiles(None, (StoredPart.from_part(part),))
