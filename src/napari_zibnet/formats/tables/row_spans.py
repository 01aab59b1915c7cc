"""Mapping the rows of a table with a Frame column to frame spans, independently of the project's sample rate."""

from dataclasses import dataclass, replace

import numpy as np

from ...errors import FormatError
from ...tracks.spans import Spans
from ...tracks.timebase import Timebase
from ..frame_mapping import END_TOLERANCE_FRAMES, FrameMapper, check_frames_are_not_seconds, merge_adjacent_runs
from ..image_numbers import (
    COMMON_FRAME_RATES,
    NO_IMAGE,
    check_last_number,
    find_frames_after_gaps,
    find_image_frames,
    get_sparse_image_numbers,
    infer_frame_offset,
    infer_frames_per_image,
)

_SUBSECOND_SAMPLE_RATES = np.arange(1.5, 10.5, 0.5).tolist()
_FRAME_COLUMN_LOCATION = "its Frame column"


@dataclass(frozen=True)
class RowSpans:
    """The half-open frame span that each table row covers."""

    rows: slice | np.ndarray  # selects the table rows that have a frame in the video
    starts: np.ndarray
    stops: np.ndarray

    def to_spans(self, value_by_row: np.ndarray) -> Spans:
        return Spans.from_arrays(*merge_adjacent_runs(self.starts, self.stops, value_by_row[self.rows]))

    def has_same_bounds(self, other: RowSpans) -> bool:
        return np.array_equal(self.starts, other.starts) and np.array_equal(self.stops, other.stops)


@dataclass(frozen=True)
class RowFrames:
    """The video frame of each table row."""

    rows: slice | np.ndarray  # as in `RowSpans`
    frames: np.ndarray
    max_stops: np.ndarray | None = None  # for numbered images: the frame of the next row or numbering gap

    def to_single_frame_spans(self) -> RowSpans:
        return RowSpans(self.rows, self.frames, self.frames + 1)

    def to_sample_spans(
        self, timebase: Timebase, *, is_zibnet_export: bool = False, allow_any_rate: bool = False
    ) -> RowSpans:
        """Extend each row to one second, or less if the row spacing is shorter."""
        if self.max_stops is None:
            stops = _infer_row_stops(self.frames, timebase, is_rate_trusted=is_zibnet_export or allow_any_rate)
        elif is_zibnet_export:  # its exceptions file lists the frames that this covers wrongly
            stops = np.minimum(self.frames + int(np.ceil(round(timebase.fps, 6))), self.max_stops)
        else:
            stops = np.minimum(_infer_row_stops(self.frames, timebase, is_rate_trusted=True), self.max_stops)
        return RowSpans(self.rows, self.frames, stops)


def map_rows_to_frames(file_frames: np.ndarray, mapper: FrameMapper, *, is_zibnet_export: bool = False) -> RowFrames:
    """Map the ascending `file_frames` to video frames. With `is_zibnet_export`, infer no other image rate."""
    timebase, frame_count = mapper.timebase, mapper.timebase.frame_count
    if not len(file_frames):
        return RowFrames(slice(0), file_frames)
    if file_frames[0] < 0:
        raise FormatError(f"{_FRAME_COLUMN_LOCATION} has {file_frames[0]}, which is no frame.")
    if not is_zibnet_export and (rate := infer_frames_per_image(mapper, file_frames)):
        whole_second_rows = np.flatnonzero(file_frames % rate == 0)
        seconds = file_frames[whole_second_rows] // rate
        location = f"{_FRAME_COLUMN_LOCATION}, divided by {rate}"
        match_rows = _match_by_position if get_sparse_image_numbers(timebase) is None else _match_by_image_number
        row_frames = match_rows(seconds, mapper, location)
        return RowFrames(whole_second_rows[row_frames.rows], row_frames.frames, row_frames.frames + 1)
    if get_sparse_image_numbers(timebase) is not None:
        return _match_by_image_number(file_frames, mapper, _FRAME_COLUMN_LOCATION)
    if is_consecutive_from_one(file_frames) and frame_count <= len(file_frames) <= frame_count + END_TOLERANCE_FRAMES:
        mapper.add_note("Its frames count from 1: it has a row for each, and none for frame 0.")
        return _match_by_position(file_frames - 1, mapper, _FRAME_COLUMN_LOCATION)
    offset = infer_frame_offset(mapper, int(file_frames[0]), int(file_frames[-1]))
    if file_frames[0] == 1 and not (offset or is_zibnet_export):
        mapper.add_note("Its first row is frame 1, taken as the video's second frame.")
    return _match_by_position(file_frames - offset if offset else file_frames, mapper, _FRAME_COLUMN_LOCATION)


def _match_by_position(frames: np.ndarray, mapper: FrameMapper, location: str) -> RowFrames:
    _, stop = mapper.map_frames(int(frames[0]), int(frames[-1]) + 1, location)
    valid_rows = slice(int(frames.searchsorted(stop)))
    return RowFrames(valid_rows, frames[valid_rows])


def _match_by_image_number(file_frames: np.ndarray, mapper: FrameMapper, location: str) -> RowFrames:
    timebase, image_numbers = mapper.timebase, mapper.timebase.image_numbers
    assert image_numbers is not None
    check_last_number(timebase, int(file_frames[-1]), location)
    image_frames = find_image_frames(mapper, file_frames, "row")
    rows = np.flatnonzero(image_frames != NO_IMAGE)
    next_rows = np.r_[image_numbers.searchsorted(file_frames[1:]), timebase.frame_count]
    gaps = np.r_[find_frames_after_gaps(timebase), timebase.frame_count]
    next_gaps = gaps[gaps.searchsorted(image_frames[rows], "right")]
    return RowFrames(rows, image_frames[rows], np.minimum(next_rows[rows], next_gaps))


def is_consecutive_from_one(sorted_frames: np.ndarray) -> bool:
    return len(sorted_frames) > 1 and sorted_frames[0] == 1 and sorted_frames[-1] == len(sorted_frames)


def _infer_row_stops(frames: np.ndarray, timebase: Timebase, *, is_rate_trusted: bool) -> np.ndarray:
    """Return each row's stop frame. Unless `is_rate_trusted`, raise if the spacing implies another frame rate."""
    if not len(frames):
        return frames
    if len(frames) == timebase.frame_count:
        return frames + 1
    if (stops := _find_sample_stops(frames, timebase, 1)) is not None:
        return stops
    if len(frames) == 1:  # not on a whole second, so from a table of finer, unknown spacing
        return frames + 1
    median_gap_frames = float(np.median(np.diff(frames)))
    if not is_rate_trusted:
        check_frames_are_not_seconds(timebase, frames)
    # At 50 fps, rows 25 frames apart are either 2 Hz samples or Cholec80's 1 Hz rows counted at 25 fps.
    may_be_seconds = median_gap_frames in COMMON_FRAME_RATES and not reaches_video_end(frames, timebase)
    if is_rate_trusted or not may_be_seconds:
        for rate in _SUBSECOND_SAMPLE_RATES:
            stops = _find_sample_stops(frames, timebase, rate)
            if stops is not None and (stops[:-1] == frames[1:]).any():
                return stops
    if median_gap_frames == 1:
        return frames + 1
    times = timebase.frame_edges[frames]
    gaps = np.diff(times)
    median_gap_seconds = float(np.median(gaps))
    rounded_gap_seconds, tolerance_seconds = round(median_gap_seconds), max(0.02, 0.9 / timebase.fps)
    are_whole_seconds = rounded_gap_seconds > 0 and abs(median_gap_seconds - rounded_gap_seconds) <= tolerance_seconds
    if not (are_whole_seconds or is_rate_trusted):
        raise FormatError(
            f"its rows are {median_gap_frames:g} frames apart, which is {median_gap_seconds:.3g} s in this video of "
            f"{timebase.fps:.4g} frames a second. They seem made for another frame rate."
        )
    span_seconds = 1.0 if are_whole_seconds else min(median_gap_seconds, 1.0)
    stops = np.maximum(timebase.time_to_edge_index(times + span_seconds), frames + 1)
    is_contiguous = gaps <= span_seconds + 1.05 / timebase.fps  # rounding can leave a one-frame gap
    clipped_stops = np.minimum(stops[:-1], frames[1:])
    return np.r_[np.where(is_contiguous, frames[1:], clipped_stops), stops[-1]]


def reaches_video_end(frames: np.ndarray, timebase: Timebase) -> bool:
    """Return whether the last row is within one row gap of the end; rows counted at a lower fps end early."""
    return len(frames) > 1 and frames[-1] + np.diff(frames).max() + 1 >= timebase.frame_count


def _find_sample_stops(frames: np.ndarray, timebase: Timebase, rate: float) -> np.ndarray | None:
    """Return each row's stop frame at the sample rate `rate`, or None unless every row starts a sample."""
    edges = replace(timebase, sample_rate=rate).sample_edges
    if len(frames) > len(edges):
        return None
    return edges[edges.searchsorted(frames, "right")] if np.isin(frames, edges).all() else None
