"""Disjoint half-open intervals, each with a value."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

# The states of a tool in a frame. UNREVIEWED is also the value between spans.
UNREVIEWED, ABSENT, PRESENT = -1, 0, 1


@dataclass(frozen=True, eq=False)
class Spans:
    """Sorted, non-empty, disjoint intervals with values of at least 0. Adjacent ones of equal value are merged."""

    starts: np.ndarray
    stops: np.ndarray
    values: np.ndarray

    @staticmethod
    def from_rows(rows: Iterable[tuple[int, int, int]] | np.ndarray = ()) -> Spans:
        """Create spans from sorted, disjoint (start, stop, value) rows."""
        table = np.array(rows if isinstance(rows, np.ndarray) else list(rows), np.int64).reshape(-1, 3)
        return Spans.from_arrays(*table.T)

    @staticmethod
    def from_interval(start: int, stop: int, value: int) -> Spans:
        return Spans.from_rows([(start, stop, value)])

    @staticmethod
    def from_steps(edges: np.ndarray, values: np.ndarray) -> Spans:
        """Create spans in which `values[i]` extends from `edges[i]` to `edges[i + 1]`."""
        return Spans.from_arrays(edges[:-1], edges[1:], values)

    @staticmethod
    def from_arrays(starts: np.ndarray, stops: np.ndarray, values: np.ndarray) -> Spans:
        """Create spans from sorted, disjoint intervals, dropping those that are empty or have a negative value."""
        is_valid = (stops > starts) & (values >= 0)
        starts, stops, values = (column[is_valid].astype(np.int64) for column in (starts, stops, values))
        if len(starts) < 2:
            return Spans(starts, stops, values)
        is_break = (starts[1:] != stops[:-1]) | (values[1:] != values[:-1])
        is_first, is_last = np.concatenate([[True], is_break]), np.concatenate([is_break, [True]])
        return Spans(starts[is_first], stops[is_last], values[is_first])

    @staticmethod
    def union(ranges: Iterable[tuple[int, int]], value: int = PRESENT) -> Spans:
        """Create spans from (start, stop) `ranges`, which may be unsorted and may overlap."""
        starts, stops = np.array(sorted(ranges), np.int64).reshape(-1, 2).T
        covered = np.maximum.accumulate(np.r_[0, np.where(stops > starts, stops, 0)])
        return Spans.from_arrays(np.maximum(starts, covered[:-1]), stops, np.full(len(starts), value))

    @staticmethod
    def from_selection(spans: Spans, is_selected: np.ndarray) -> Spans:
        """Return the spans selected by the mask `is_selected`, with the value PRESENT."""
        return spans.with_values(np.where(is_selected, PRESENT, UNREVIEWED))

    def __len__(self) -> int:
        return len(self.starts)

    def __iter__(self) -> Iterator[tuple[int, int, int]]:
        return zip(self.starts.tolist(), self.stops.tolist(), self.values.tolist(), strict=True)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Spans) and np.array_equal(self.table, other.table)

    def __hash__(self) -> int:
        return hash(self.table.tobytes())

    @property
    def table(self) -> np.ndarray:
        return np.column_stack([self.starts, self.stops, self.values])

    @property
    def total_length(self) -> int:
        return int((self.stops - self.starts).sum())

    @property
    def extent(self) -> tuple[int, int]:
        return int(self.starts[0]), int(self.stops[-1])

    def get_values_at(self, frames: np.ndarray | int) -> np.ndarray:
        """Return the value at each of `frames`, or UNREVIEWED outside all spans."""
        if not len(self):
            return np.full(np.shape(frames), UNREVIEWED)
        span_index = self.starts.searchsorted(frames, "right") - 1
        return np.where((span_index >= 0) & (frames < self.stops[span_index]), self.values[span_index], UNREVIEWED)

    def find_span_at(self, frame: int) -> tuple[int, int] | None:
        """Return the (start, stop) of the span that contains `frame`, or None."""
        span_index = int(self.starts.searchsorted(frame, "right")) - 1
        is_inside = span_index >= 0 and frame < self.stops[span_index]
        return (int(self.starts[span_index]), int(self.stops[span_index])) if is_inside else None

    def clip(self, start: int, stop: int) -> Spans:
        if stop <= start:
            return EMPTY_SPANS
        overlapping = slice(self.stops.searchsorted(start, "right"), self.starts.searchsorted(stop))
        starts, stops = np.maximum(self.starts[overlapping], start), np.minimum(self.stops[overlapping], stop)
        return Spans(starts, stops, self.values[overlapping])

    def select_value(self, value: int) -> Spans:
        is_match = self.values == value
        return Spans(self.starts[is_match], self.stops[is_match], self.values[is_match])

    def with_values(self, values: np.ndarray | int) -> Spans:
        return Spans.from_arrays(self.starts, self.stops, np.broadcast_to(values, len(self)))

    def replace_range(self, start: int, stop: int, replacement: Spans) -> Spans:
        """Return a copy with frames `start` to `stop` replaced by `replacement`, which must lie within them."""
        parts = (self.clip(0, start), replacement, self.clip(stop, np.iinfo(np.int64).max))
        return Spans.from_arrays(*np.concatenate([part.table for part in parts]).T)

    def overlay(self, background: Spans) -> Spans:
        return overlay_spans(self, background)

    def intersect(self, mask: Spans) -> Spans:
        return combine_spans(lambda value, mask_value: np.where(mask_value >= 0, value, UNREVIEWED), self, mask)

    def subtract(self, mask: Spans) -> Spans:
        return combine_spans(lambda value, mask_value: np.where(mask_value >= 0, UNREVIEWED, value), self, mask)


EMPTY_SPANS = Spans.from_rows()


def combine_spans(function: Callable[..., Any], *tracks: Spans) -> Spans:
    """Call `function` with an array per track, holding its value on each interval where no track changes."""
    edges = np.unique(np.concatenate([bounds for track in tracks for bounds in (track.starts, track.stops)]))
    if not len(edges):
        return EMPTY_SPANS
    return Spans.from_steps(edges, function(*(track.get_values_at(edges[:-1]) for track in tracks)))


def overlay_spans(*tracks: Spans) -> Spans:
    """Return, at each frame, the value of the first of `tracks` that covers it."""
    return combine_spans(lambda *values: np.select([value >= 0 for value in values], values, UNREVIEWED), *tracks)


def find_runs(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the starts and stops of the runs of True in `mask`."""
    transitions = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return transitions[::2], transitions[1::2]
