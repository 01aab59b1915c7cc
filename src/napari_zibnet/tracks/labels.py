"""Label tracks, with the annotator and source of each label."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from .spans import EMPTY_SPANS, UNREVIEWED, Spans, combine_spans


class LabelSource(StrEnum):
    CORRECTED = "corrected"
    CONFIRMED = "confirmed"
    RECHECKED = "rechecked"  # set or confirmed in a second review, after the model or a person disputed it
    ADJUDICATED = "adjudicated"  # decided by comparing two annotators' labels
    IMPORTED = "imported"
    PREDICTED = "predicted"  # only in exports: a project never stores a prediction as a label


SETTLED_SOURCES = (LabelSource.RECHECKED, LabelSource.ADJUDICATED)
CORRECTION_SOURCES = (LabelSource.CORRECTED, *SETTLED_SOURCES)


@dataclass(frozen=True)
class LabelOrigin:
    source: LabelSource
    annotator: str = ""
    note: str = ""
    is_span_confirmation: bool = field(default=False, compare=False)  # copied from the draft, not from a question


class Label(NamedTuple):
    start: int
    stop: int
    state: int
    origin_id: int


@dataclass(frozen=True)
class LabelTrack:
    """One track's labels. `states` and `origins` cover the same frames; all other frames are unreviewed."""

    states: Spans = EMPTY_SPANS  # PRESENT or ABSENT
    origins: Spans = EMPTY_SPANS  # keys of a separate mapping to `LabelOrigin`

    @staticmethod
    def from_states(states: Spans, origin_id: int = 0) -> LabelTrack:
        return LabelTrack(states, states.with_values(origin_id))

    @staticmethod
    def from_rows(labels: Iterable[Sequence[int]] | np.ndarray) -> LabelTrack:
        """Create a track from sorted, disjoint rows with the fields of `Label`."""
        table = np.array(labels if isinstance(labels, np.ndarray) else list(labels), np.int64).reshape(-1, 4)
        starts, stops, states, origins = table.T
        return LabelTrack(Spans.from_arrays(starts, stops, states), Spans.from_arrays(starts, stops, origins))

    @property
    def table(self) -> np.ndarray:
        """Return a row with the fields of `Label` for each interval of constant state and origin."""
        starts = np.union1d(self.states.starts, self.origins.starts)
        stops = np.union1d(self.states.stops, self.origins.stops)
        return np.column_stack([starts, stops, self.states.get_values_at(starts), self.origins.get_values_at(starts)])

    def __iter__(self) -> Iterator[Label]:
        return map(Label._make, self.table.tolist())

    def __bool__(self) -> bool:
        return bool(len(self.states))

    def clip(self, start: int, stop: int) -> LabelTrack:
        return LabelTrack(self.states.clip(start, stop), self.origins.clip(start, stop))

    def replace_range(self, start: int, stop: int, replacement: LabelTrack) -> LabelTrack:
        states = self.states.replace_range(start, stop, replacement.states)
        return LabelTrack(states, self.origins.replace_range(start, stop, replacement.origins))

    def overlay(self, background: LabelTrack) -> LabelTrack:
        return LabelTrack(self.states.overlay(background.states), self.origins.overlay(background.origins))

    def intersect(self, mask: Spans) -> LabelTrack:
        return LabelTrack(self.states.intersect(mask), self.origins.intersect(mask))

    def subtract(self, mask: Spans) -> LabelTrack:
        return LabelTrack(self.states.subtract(mask), self.origins.subtract(mask))

    def select_frames_by_origin(self, origin_ids: Collection[int]) -> Spans:
        return Spans.from_selection(self.origins, np.isin(self.origins.values, list(origin_ids)))

    def remap_origins(self, id_mapping: Mapping[int, int]) -> LabelTrack:
        new_ids = np.array([id_mapping[origin_id] for origin_id in self.origins.values.tolist()], np.int64)
        return LabelTrack(self.states, self.origins.with_values(new_ids))

    def find_differing_frames(self, other: LabelTrack) -> Spans:
        """Return the frames whose state or origin differs, including those reviewed in only one track."""

        def mark_differences(*values: np.ndarray) -> np.ndarray:
            state, other_state, origin, other_origin = values
            return np.where((state != other_state) | (origin != other_origin), 0, UNREVIEWED)

        return combine_spans(mark_differences, self.states, other.states, self.origins, other.origins)


NO_LABELS = LabelTrack()


def find_contradictions(first: Spans, second: Spans) -> Spans:
    """Return the states of `first` on the frames where one track is PRESENT and the other ABSENT."""

    def select_contradicted(state: np.ndarray, other_state: np.ndarray) -> np.ndarray:
        return np.where((other_state != UNREVIEWED) & (state != other_state), state, UNREVIEWED)

    return combine_spans(select_contradicted, first, second)


def get_states_at(tracks: Sequence[Spans], frames: np.ndarray) -> np.ndarray:
    """Return PRESENT, ABSENT or UNREVIEWED in an int8 array of shape (frames, tracks)."""
    return np.array([track.get_values_at(frames) for track in tracks], np.int8).reshape(len(tracks), len(frames)).T


def filter_origin_ids(sources: Collection[LabelSource], origins: Mapping[int, LabelOrigin]) -> list[int]:
    return [origin_id for origin_id, origin in origins.items() if origin.source in sources]


@dataclass(frozen=True)
class VideoLabels:
    """One video's labels, keyed by track name as in label files."""

    tracks: Mapping[str, LabelTrack]
    origins: Mapping[int, LabelOrigin] = field(default_factory=lambda: {0: LabelOrigin(LabelSource.IMPORTED)})
    notes: tuple[str, ...] = ()

    def get_human_track(self, name: str) -> LabelTrack:
        track = self.tracks.get(name, NO_LABELS)
        predicted = track.select_frames_by_origin(filter_origin_ids([LabelSource.PREDICTED], self.origins))
        return track.subtract(predicted) if len(predicted) else track

    def get_predicted_track(self, name: str) -> LabelTrack:
        return self.tracks[name].subtract(self.get_human_track(name).states)

    def iter_rows(self) -> Iterator[tuple[str, int, int, int, LabelOrigin]]:
        """Yield (track name, start, stop, state, origin), merging adjacent labels of equal state and origin."""
        canonical_ids = {origin: origin_id for origin_id, origin in self.origins.items()}
        id_mapping = {origin_id: canonical_ids[origin] for origin_id, origin in self.origins.items()}
        for name, track in self.tracks.items():
            for label in track.remap_origins(id_mapping):
                yield name, label.start, label.stop, label.state, self.origins[label.origin_id]
