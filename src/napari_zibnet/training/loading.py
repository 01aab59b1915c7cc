"""Loading the examples' features, previews and scores from the cache, computing only the chunks that are missing."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..analysis.samples import ExtractorPool, SampleReader, VideoSource
from ..model.backbone import Backbone
from ..progress import ProgressCallback
from ..project.cache import split_by_chunk
from ..project.store import Store
from ..project.versions import ModelVersion
from .examples import TrainingExamples


@dataclass(frozen=True)
class ExampleLoader:
    project: Store
    extractors: ExtractorPool
    progress: ProgressCallback

    def _iter_readers(self, examples: TrainingExamples) -> Iterator[tuple[SampleReader, np.ndarray, slice]]:
        for video_id, samples, rows in examples.iter_videos():
            source = VideoSource.from_record(self.project, self.project.videos.get_by_id(video_id))
            with SampleReader(source, self.extractors) as reader:
                yield reader, samples, rows

    def load_features(self, backbone: Backbone, examples: TrainingExamples) -> np.ndarray:
        loaded, loaded_count = np.empty((len(examples), *backbone.feature_shape), backbone.architecture.dtype), 0
        for reader, samples, rows in self._iter_readers(examples):
            for chunk_samples, features in reader.iter_features(backbone, split_by_chunk(samples)):
                loaded[rows.start + samples.searchsorted(chunk_samples)] = features
                loaded_count += len(chunk_samples)
                self.progress("Reading the labelled samples", loaded_count, len(examples))
        return loaded

    def load_previews(self, examples: TrainingExamples) -> list[bytes]:
        previews: list[bytes] = []
        for reader, samples, _ in self._iter_readers(examples):
            previews += reader.load_previews(samples)
            self.progress("Reading the labelled pictures", len(previews), len(examples))
        return previews

    def load_scores(self, version: ModelVersion | None, examples: TrainingExamples) -> np.ndarray:
        """Return the (rows, tracks) scores of `version`, computing those that are not cached. NaN means no score."""
        scores = np.full(examples.states.shape, np.nan, np.float32)
        for video_id, samples, rows in examples.iter_videos():
            video = self.project.videos.get_by_id(video_id)
            scores[rows] = self.project.load_raw_scores(video, version, examples.tracks)[samples]
        is_unscored = np.isnan(scores).all(axis=1)
        if version and version.can_score and is_unscored.any():
            model = self.project.models.load_model(version)
            features = self.load_features(model.backbone, examples.select_by_keys(examples.sample_keys[is_unscored]))
            scores[is_unscored] = version.select_track_scores(model.predict_scores(features), examples.tracks)
        return scores
