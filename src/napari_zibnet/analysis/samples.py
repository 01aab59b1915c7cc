"""Reading a video's previews and features through the cache, computing missing chunks."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from ..model.backbone import Backbone
from ..model.runtime import FeatureExtractor
from ..project.cache import CHUNK_SAMPLES, VideoCache, split_by_chunk
from ..project.store import Store
from ..project.video_files import VideoFiles
from ..project.video_repository import VideoRecord
from ..tracks.timebase import Timebase
from ..video.previews import compute_preview_size, encode_preview
from ..video.recording import Video, open_video


@dataclass(frozen=True)
class VideoSource:
    """A video to analyze. It needs no database, so it can be sent to another machine."""

    name: str
    files: VideoFiles | Path  # a bare path is a video outside any project, which has no cache
    sample_rate: float
    cache: VideoCache | None = None

    @staticmethod
    def from_record(project: Store, video: VideoRecord) -> VideoSource:
        videos = project.videos
        return VideoSource(video.name, videos.get_files(video), videos.sample_rate, project.get_cache(video))


class ExtractorPool:
    """One feature extractor per backbone, loaded on first use."""

    def __init__(self) -> None:
        self._extractors_by_key: dict[str, FeatureExtractor] = {}

    def __getitem__(self, backbone: Backbone) -> FeatureExtractor:
        if backbone.key not in self._extractors_by_key:
            self._extractors_by_key[backbone.key] = FeatureExtractor(backbone)
        return self._extractors_by_key[backbone.key]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for extractor in self._extractors_by_key.values():
            extractor.close()


class SampleReader:
    """Reads one video's samples. Opens the video only on a cache miss."""

    def __init__(self, source: VideoSource, extractors: ExtractorPool) -> None:
        self._cache, self._extractors, self._files = source.cache, extractors, source.files
        self._video: Video | None = None
        edges = self._get_video().frame_edges if isinstance(self._files, Path) else self._files.compute_frame_edges()
        self.sample_frames = Timebase(edges, source.sample_rate).sample_frames

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._video is not None:
            self._video.close()

    def _get_video(self) -> Video:
        if self._video is None:
            self._video = open_video(self._files) if isinstance(self._files, Path) else self._files.open()
        return self._video

    def load_previews(self, samples: np.ndarray) -> list[bytes]:
        return [jpeg for chunk_samples in split_by_chunk(samples) for jpeg in self._load_chunk_previews(chunk_samples)]

    def _expand_to_chunk(self, samples: np.ndarray) -> np.ndarray:
        start = samples[0] - samples[0] % CHUNK_SAMPLES
        return np.arange(start, min(start + CHUNK_SAMPLES, len(self.sample_frames)))

    def _load_chunk_previews(self, samples: np.ndarray) -> list[bytes]:
        if self._cache and (cached := self._cache.previews.read(samples)):
            return cached
        video, chunk = self._get_video(), self._expand_to_chunk(samples)
        images = video.iter_frames(self.sample_frames[chunk], compute_preview_size(video.size))
        previews = [encode_preview(image) for image in images]
        if self._cache:
            self._cache.previews.write(chunk[0] // CHUNK_SAMPLES, previews)
        return [previews[sample - chunk[0]] for sample in samples]

    def iter_features(
        self, backbone: Backbone, sample_groups: Iterable[np.ndarray]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield (samples, features) per group; cached groups can come early. Each group must lie within one chunk.

        The next chunk is decoded while the backbone runs on the previous one.
        """
        store = self._cache.get_feature_store(backbone.key) if self._cache else None
        pending: deque[tuple[np.ndarray, Callable[[], list[bytes]]]] = deque()

        def collect_oldest() -> tuple[np.ndarray, np.ndarray]:
            samples, get_records = pending.popleft()
            records = get_records()
            if store:
                store.write(samples[0] // CHUNK_SAMPLES, records)
            return samples, backbone.unpack_features([records[sample % CHUNK_SAMPLES] for sample in samples])

        for samples in sample_groups:
            if store and (cached := store.read(samples)):
                yield samples, backbone.unpack_features(cached)
                continue
            extractor = self._extractors[backbone]
            pending.append((samples, extractor.submit(self._load_chunk_previews(self._expand_to_chunk(samples)))))
            if len(pending) > 1:
                yield collect_oldest()
        while pending:
            yield collect_oldest()
