"""Computing a video's live draft from a snapshot of its annotations."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ..project.cache import get_file_cache_key, load_embeddings
from ..project.store import Store
from ..project.versions import ModelVersion, TrainingRecord
from ..project.video_repository import VideoRecord
from ..tracks.labels import CORRECTION_SOURCES, NO_LABELS, LabelTrack, filter_origin_ids
from ..tracks.predictions import Predictions
from ..tracks.timebase import Timebase
from ..tracks.tools import Track
from .annotations import VideoAnnotations
from .cache import DraftCache
from .gaussian_process import GaussianProcessDrafter
from .kernel import SimilarityKernel
from .observations import extract_observations
from .phase_decoder import decode_phases


@dataclass(frozen=True, eq=False)
class DraftRequest:
    """An immutable snapshot of all the draft's inputs, so that any thread can compute it."""

    timebase: Timebase
    embeddings_file: Path
    model_predictions: Predictions
    is_pending: np.ndarray  # (samples, tracks): the cells that await analysis, whose scores stay NaN
    labels: Sequence[LabelTrack]
    correction_origin_ids: Sequence[int]
    training: TrainingRecord
    tracks: Sequence[Track]
    states: np.ndarray  # (samples, tracks) of PRESENT, ABSENT or UNREVIEWED

    @staticmethod
    def from_annotations(annotations: VideoAnnotations) -> DraftRequest:
        labels = [annotations.labels[track.id] if annotations.is_live else NO_LABELS for track in annotations.tracks]
        return DraftRequest(
            annotations.timebase,
            annotations.embeddings_file,
            annotations.model_predictions,
            annotations.pending_cells,
            labels,
            filter_origin_ids(CORRECTION_SOURCES, annotations.origins),
            annotations.training,
            annotations.tracks,
            annotations.states.copy(),
        )


class _VideoDraftEngine:
    """The drafter and caches of one video, valid until its embeddings file changes."""

    def __init__(self, embeddings_file: Path, timebase: Timebase) -> None:
        self._embeddings_file, self._timebase = embeddings_file, timebase
        self._draft_cache = DraftCache(embeddings_file, timebase.sample_rate)
        # By column: the inputs, which are compared by identity, and the scores.
        self._cached_columns: dict[int, tuple[tuple[object, ...], np.ndarray | None]] = {}

    @cached_property
    def drafter(self) -> GaussianProcessDrafter:
        embeddings = load_embeddings(self._embeddings_file, self._timebase.sample_count)
        return GaussianProcessDrafter(SimilarityKernel(embeddings, self._timebase.sample_rate))

    def condition_on_labels(self, request: DraftRequest) -> Predictions:
        scores = request.model_predictions.scores.copy()
        for column, labels in enumerate(request.labels):
            inputs, cached = (labels, request.model_predictions, request.training), self._cached_columns.get(column)
            # Most edits change one track, so only its column is recomputed.
            if cached is None or not all(map(operator.is_, inputs, cached[0], strict=True)):
                cached = self._cached_columns[column] = (inputs, self._compute_track_scores(request, column))
            if cached[1] is not None:
                scores[:, column] = np.where(request.is_pending[:, column], np.nan, cached[1])
        return Predictions(request.model_predictions.raw_scores, scores)

    def _compute_track_scores(self, request: DraftRequest, column: int) -> np.ndarray | None:
        """Return the scores of one track, or None if it has no observations."""
        labels, model_scores = request.labels[column], request.model_predictions.scores[:, column]
        observations = extract_observations(labels, request.correction_origin_ids, request.timebase, request.training)
        if not len(observations.samples):
            return None
        inputs = (model_scores, *vars(observations).values())
        return self._draft_cache.get_or_compute(
            request.tracks[column].id, inputs, lambda: self.drafter.predict_scores(model_scores, observations)
        )


class DraftEngine:
    """Computes drafts, and caches the most recent video's kernel and scores. Not thread-safe."""

    def __init__(self) -> None:
        self._cached_engine: tuple[object, _VideoDraftEngine] | None = None

    def _get_video_engine(self, source: DraftRequest | VideoAnnotations) -> _VideoDraftEngine:
        cache_key = (get_file_cache_key(source.embeddings_file), source.timebase.sample_count)
        if self._cached_engine is None or self._cached_engine[0] != cache_key:
            self._cached_engine = (cache_key, _VideoDraftEngine(source.embeddings_file, source.timebase))
        return self._cached_engine[1]

    def get_kernel(self, source: DraftRequest | VideoAnnotations) -> SimilarityKernel:
        return self._get_video_engine(source).drafter.kernel

    def compute_draft(self, request: DraftRequest) -> Predictions:
        predictions = request.model_predictions
        if any(request.labels):
            predictions = self._get_video_engine(request).condition_on_labels(request)
        return decode_phases(predictions, request.tracks, request.states, request.timebase.sample_rate)

    def load_annotations(
        self,
        project: Store,
        video: VideoRecord,
        *,
        only_track: Track | None = None,
        version: ModelVersion | None = None,
    ) -> VideoAnnotations:
        """Return the annotations of `video` with a current draft, from `version` or else the drafting version."""
        annotations = VideoAnnotations(project, video, only_track=only_track, version=version)
        annotations.set_draft(self.compute_draft(DraftRequest.from_annotations(annotations)))
        return annotations
