"""Analyzing a project's videos."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ..analysis.scoring import create_analysis_job, run_analysis_jobs
from ..errors import Failure
from ..progress import ProgressCallback, ignore_progress
from ..project.removal import sweep_cache
from ..project.store import Store
from ..project.video_repository import VideoRecord


def analyze(
    project: Store,
    videos: Sequence[str] | None = None,
    *,
    scheduler: str | None = None,
    progress: ProgressCallback = ignore_progress,
) -> dict[str, Failure]:
    """Analyze the remaining samples of `videos` (default: all) from the playhead; return failures by video name."""
    videos_by_version: dict[int | None, list[VideoRecord]] = {}
    for video in project.videos.get_by_names(videos):
        version = project.get_drafting_version(video)
        videos_by_version.setdefault(version.number if version else None, []).append(video)
    failures = {}
    for version_number, records in videos_by_version.items():
        version = None if version_number is None else project.models[version_number]
        scoring_version = version if version and version.can_score else None
        backbone = project.models.get_backbone(version)
        jobs = [create_analysis_job(project, video, backbone, scoring_version) for video in records]
        if not scheduler:  # cluster workers have no database access
            jobs = [
                replace(job, get_playhead_frame=partial(project.view_states.get_playhead_frame, video.id))
                for job, video in zip(jobs, records, strict=True)
            ]
        model = project.models.load_model(scoring_version) if scoring_version else None
        try:
            for job_index, outcome in run_analysis_jobs(jobs, model, scheduler, progress):
                if isinstance(outcome, Failure):
                    failures[records[job_index].name] = outcome
        finally:
            if not all(project.videos.find_by_id(video.id) for video in records):  # a video was removed during analysis
                sweep_cache(project.database)
    return failures
