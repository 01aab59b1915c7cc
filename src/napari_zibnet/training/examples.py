"""The human labels of a whole project as training examples."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from ..errors import Failure, VideoError
from ..project.flags import get_flagged_frames
from ..project.store import Store
from ..project.video_repository import VideoRecord
from ..review.answers import get_answers
from ..tracks.labels import CORRECTION_SOURCES, VideoLabels, filter_origin_ids, get_states_at
from ..tracks.spans import EMPTY_SPANS, PRESENT, UNREVIEWED, Spans
from ..tracks.tools import Track

_VIDEO_ID_SHIFT_BITS = 32  # a sample key is `video_id << 32 | sample`


@dataclass(frozen=True, eq=False)
class TrainingExamples:
    """Each array has one row per sample, sorted by video and sample. Each 2-D array has one column per track."""

    tracks: Sequence[Track]
    sample_keys: np.ndarray  # increasing, and consecutive only for adjacent samples of one video
    states: np.ndarray
    origin_ids: np.ndarray
    is_correction: np.ndarray  # the first, middle and last sample of each corrected span
    is_spot_checked: np.ndarray

    @property
    def video_ids(self) -> np.ndarray:
        return self.sample_keys >> _VIDEO_ID_SHIFT_BITS

    @property
    def samples(self) -> np.ndarray:
        return self.sample_keys & ((1 << _VIDEO_ID_SHIFT_BITS) - 1)

    def __len__(self) -> int:
        return len(self.sample_keys)

    def iter_videos(self) -> Iterator[tuple[int, np.ndarray, slice]]:
        """Yield each video's id, its sample indices and its slice of rows."""
        video_ids, starts = np.unique(self.video_ids, return_index=True)
        samples = self.samples
        for video_id, start, stop in zip(video_ids.tolist(), starts, [*starts[1:], len(self)], strict=False):
            yield video_id, samples[start:stop], slice(start, stop)

    def select_by_keys(self, sample_keys: np.ndarray) -> TrainingExamples:
        """Return one row for each of `sample_keys`. A key without labels gets an unreviewed row."""
        rows = self.sample_keys.searchsorted(sample_keys).clip(max=len(self) - 1)
        is_found = self.sample_keys[rows] == sample_keys
        return replace(
            self,
            sample_keys=sample_keys,
            states=np.where(is_found[:, None], self.states[rows], UNREVIEWED).astype(np.int8),
            origin_ids=self.origin_ids[rows],
            is_correction=self.is_correction[rows] & is_found,
            is_spot_checked=self.is_spot_checked[rows] & is_found,
        )

    def compute_label_digests(self, salt: str, row_mask: np.ndarray | bool = True) -> dict[int, str]:
        """Return a hash of each track's labels in `row_mask`, by track id. Versions store these: keep the encoding."""

        def compute_digest(states: np.ndarray) -> str:
            is_labelled = row_mask & (states != UNREVIEWED)
            encoded_labels = 2 * self.sample_keys[is_labelled] + states[is_labelled]
            return hashlib.sha256(salt.encode() + encoded_labels.tobytes()).hexdigest()[:16]

        return {track.id: compute_digest(states) for track, states in zip(self.tracks, self.states.T, strict=True)}

    def get_coverage(self) -> dict[int, Spans]:
        """Return the spans of samples that have a row, by video id."""
        return {
            video_id: Spans.from_arrays(samples, samples + 1, np.full(len(samples), PRESENT))
            for video_id, samples, _ in self.iter_videos()
        }

    def get_covered_mask(self, coverage: Mapping[int, Spans]) -> np.ndarray:
        """Return which rows lie in `coverage`, a result of `get_coverage`."""
        is_covered = np.zeros(len(self), bool)
        for video_id, samples, rows in self.iter_videos():
            is_covered[rows] = coverage.get(video_id, EMPTY_SPANS).get_values_at(samples) == PRESENT
        return is_covered


def encode_sample_keys(video_id: int, samples: np.ndarray) -> np.ndarray:
    return (np.int64(video_id) << _VIDEO_ID_SHIFT_BITS) + samples


def collect_examples(project: Store, tracks: Sequence[Track]) -> tuple[TrainingExamples, list[Failure]]:
    """Return each unflagged sample with a human label, and a failure for each labelled video that cannot be read."""
    empty_keys, empty_table = np.empty(0, np.int64), np.empty((0, len(tracks)), np.int8)
    parts = [TrainingExamples(tracks, empty_keys, empty_table, empty_table, empty_keys > 0, empty_keys > 0)]
    failures = []
    for video in project.videos:
        labels = project.get_human_labels(video, tracks)
        if not labels.origins:
            continue
        try:
            if project.get_cache(video).previews.get_cached_fraction(video.samples) < 1:
                project.videos.get_files(video).verify_parts()
        except VideoError as error:
            failures.append(Failure(f"Left out {video.name}: {error}", error.remedy))
            continue
        parts.append(_collect_video_examples(project, video, tracks, labels))
    arrays = (np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(TrainingExamples)[1:])
    return TrainingExamples(tracks, *arrays), failures


def _collect_video_examples(
    project: Store, video: VideoRecord, tracks: Sequence[Track], labels: VideoLabels
) -> TrainingExamples:
    timebase = project.videos.get_timebase(video)
    frames = timebase.sample_frames
    states = get_states_at([track.states for track in labels.tracks.values()], frames)
    is_flagged = get_flagged_frames(project, video).get_values_at(frames) == PRESENT
    samples = np.flatnonzero((states != UNREVIEWED).any(axis=1) & ~is_flagged)
    origins = np.column_stack([track.origins.get_values_at(frames[samples]) for track in labels.tracks.values()])
    answered_frames = [
        check.frames[(get_answers(project, check, list(labels.tracks.values()), timebase) != UNREVIEWED).any(axis=1)]
        for check in project.spot_checks.iter_for_video(video.id, project.layer)
    ]
    return TrainingExamples(
        tracks,
        encode_sample_keys(video.id, samples),
        states[samples],
        origins.astype(np.int32),
        np.isin(samples, _find_correction_samples(labels, frames)),
        np.isin(frames[samples], np.concatenate([samples[:0], *answered_frames])),
    )


def _find_correction_samples(labels: VideoLabels, sample_frames: np.ndarray) -> np.ndarray:
    """Return the first, middle and last sample of each corrected span, with shape (3, spans)."""
    starts, stops, _, origins = np.concatenate([track.table for track in labels.tracks.values()]).T
    is_corrected = np.isin(origins, filter_origin_ids(CORRECTION_SOURCES, labels.origins))
    first, stop = sample_frames.searchsorted(starts[is_corrected]), sample_frames.searchsorted(stops[is_corrected])
    return np.stack([first, (first + stop) // 2, stop - 1])[:, stop > first]
