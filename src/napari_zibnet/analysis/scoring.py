"""Analysis: cache each sample's preview and features, and score them with a model."""

import time
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import Failure, VideoError
from ..model.backbone import Backbone
from ..model.scorer import Model
from ..progress import ProgressCallback, ignore_progress
from ..project.cache import CHUNK_SAMPLES, load_embeddings, load_scores, save_embeddings, save_scores, split_by_chunk
from ..project.store import Store
from ..project.versions import ModelVersion
from ..project.video_repository import VideoRecord
from .samples import ExtractorPool, SampleReader, VideoSource

_MIN_SAVE_INTERVAL_SECONDS = 0.5
_MAX_SAVE_TIME_FRACTION = 0.02  # of the wall time; a long video's arrays are slow to write


@dataclass(frozen=True)
class AnalysisJob:
    source: VideoSource
    backbone: Backbone
    scores_file: Path | None = None
    get_playhead_frame: Callable[[], int] | None = None  # called before each chunk, to prioritize the displayed frame


@dataclass(frozen=True, eq=False)
class VideoScores:
    frames: np.ndarray
    scores: np.ndarray  # (samples, model outputs)


type AnalysisOutcome = VideoScores | Failure


def create_analysis_job(
    project: Store, video: VideoRecord, backbone: Backbone, version: ModelVersion | None
) -> AnalysisJob:
    scores_file = project.get_scores_file(video, version) if version else None
    return AnalysisJob(VideoSource.from_record(project, video), backbone, scores_file)


def run_analysis_job(
    job: AnalysisJob, model: Model | None, extractors: ExtractorPool, progress: ProgressCallback = ignore_progress
) -> AnalysisOutcome:
    """Analyze the samples of one video that are not cached yet. Write only to the cache."""
    try:
        with SampleReader(job.source, extractors) as reader:
            return _analyze_video(job, model, reader, progress)
    except VideoError as error:
        return Failure.from_exception(error)


def _analyze_video(
    job: AnalysisJob, model: Model | None, reader: SampleReader, progress: ProgressCallback
) -> VideoScores:
    cache, backbone, sample_count = job.source.cache, job.backbone, len(reader.sample_frames)
    shape = (sample_count, len(model.output_ids) if model else 0)
    scores = load_scores(job.scores_file, shape) if job.scores_file else np.full(shape, np.nan, np.float32)
    embeddings_file = cache.get_embeddings_file(backbone.key) if cache else None
    shape = (sample_count, backbone.architecture.channels)
    embeddings = load_embeddings(embeddings_file, *shape) if embeddings_file else np.zeros(shape, np.float16)
    is_pending = np.isnan(scores).any(axis=1) | np.isnan(embeddings[:, 0])
    if cache:
        is_pending |= ~cache.get_feature_store(backbone.key).get_cached_mask(sample_count)
        lacks_preview = ~cache.previews.get_cached_mask(sample_count)
        for start in np.flatnonzero(lacks_preview & ~is_pending)[::CHUNK_SAMPLES]:
            reader.load_previews(np.array([start]))
    stage, done_count = f"Analyzing {job.source.name}", sample_count - int(is_pending.sum())
    next_save_time, has_new_embeddings = time.monotonic() + _MIN_SAVE_INTERVAL_SECONDS, False
    if done_count < sample_count:
        progress(stage, done_count, sample_count)
    groups = _iter_chunks_from_playhead(np.flatnonzero(is_pending), reader.sample_frames, job)
    for samples, features in reader.iter_features(backbone, groups):
        done_count += len(samples)
        if model:
            scores[samples] = model.predict_scores(features)
        if np.isnan(embeddings[samples, 0]).any():
            embeddings[samples], has_new_embeddings = features.mean(axis=1, dtype=np.float32), True
        if (save_start := time.monotonic()) > next_save_time or done_count == sample_count:
            if embeddings_file and has_new_embeddings:
                save_embeddings(embeddings_file, embeddings)
            if job.scores_file:
                save_scores(job.scores_file, scores)
            save_seconds = time.monotonic() - save_start
            next_save_time = save_start + max(_MIN_SAVE_INTERVAL_SECONDS, save_seconds / _MAX_SAVE_TIME_FRACTION)
        progress(stage, done_count, sample_count)
    if cache and is_pending.any():
        cache.delete_stale_features(backbone)
    return VideoScores(reader.sample_frames, scores)


def _iter_chunks_from_playhead(samples: np.ndarray, frames: np.ndarray, job: AnalysisJob) -> Iterator[np.ndarray]:
    """Yield `samples` by chunk: each time the first remaining chunk at or after the playhead, or else the earliest."""
    groups = split_by_chunk(samples)
    while groups:
        playhead_sample = frames.searchsorted(job.get_playhead_frame(), "right") - 1 if job.get_playhead_frame else 0
        yield groups.pop(bisect_left(groups, playhead_sample, key=lambda group: group[-1]) % len(groups))


def run_analysis_jobs(
    jobs: Sequence[AnalysisJob], model: Model | None, scheduler: str | None, progress: ProgressCallback
) -> Iterator[tuple[int, AnalysisOutcome]]:
    """Yield (job index, outcome) in completion order. `scheduler` is a Dask address, or None to run in this process."""
    if scheduler:
        from .cluster import submit_cluster_jobs

        yield from submit_cluster_jobs(_run_on_worker, jobs, model, scheduler, progress)
        return
    with ExtractorPool() as extractors:
        for job_index, job in enumerate(jobs):
            yield job_index, run_analysis_job(job, model, extractors, progress)


_WORKER_EXTRACTORS = ExtractorPool()  # a worker keeps its backbone loaded between videos


def _run_on_worker(job: AnalysisJob, model: Model | None) -> AnalysisOutcome:
    return run_analysis_job(job, model, _WORKER_EXTRACTORS)
