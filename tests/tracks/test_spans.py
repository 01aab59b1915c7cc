import numpy as np
from helpers import create_uniform_timebase
from hypothesis import given
from hypothesis import strategies as st

from napari_zibnet.tracks.spans import Spans
from napari_zibnet.tracks.timebase import Timebase

FRAME_COUNT = 30
FRAMES = np.arange(FRAME_COUNT)
value_arrays = st.lists(st.integers(-1, 2), min_size=FRAME_COUNT, max_size=FRAME_COUNT).map(np.array)
intervals = st.tuples(st.integers(0, FRAME_COUNT), st.integers(0, FRAME_COUNT)).map(sorted)


def to_spans(values):
    return Spans.from_steps(np.arange(FRAME_COUNT + 1), values)


@given(value_arrays, value_arrays, intervals)
def test_span_operations_equal_dense_array_operations(first, second, interval):
    is_inside = (interval[0] <= FRAMES) & (interval[1] > FRAMES)
    assert np.array_equal(to_spans(first).get_values_at(FRAMES), first)
    assert to_spans(first).overlay(to_spans(second)) == to_spans(np.where(first >= 0, first, second))
    assert to_spans(first).intersect(to_spans(second)) == to_spans(np.where(second >= 0, first, -1))
    assert to_spans(first).subtract(to_spans(second)) == to_spans(np.where(second >= 0, -1, first))
    assert to_spans(first).clip(*interval) == to_spans(np.where(is_inside, first, -1))
    assert to_spans(first).replace_range(*interval, to_spans(second).clip(*interval)) == to_spans(
        np.where(is_inside, second, first)
    )
    assert to_spans(first).total_length == (first >= 0).sum()


@given(st.lists(intervals, max_size=8))
def test_union_covers_exactly_the_ranges(ranges):
    expected = np.full(FRAME_COUNT, -1)
    for start, stop in ranges:
        expected[start:stop] = 1
    assert Spans.union(map(tuple, ranges)) == to_spans(expected)


@given(st.lists(st.integers(2, 2500), min_size=1, max_size=60))
def test_sample_frame_is_the_frame_displayed_at_the_sample_time(durations_ms):
    starts = np.r_[0, np.cumsum(durations_ms)]
    expected = [int(np.flatnonzero(starts <= time_ms)[-1]) for time_ms in range(0, starts[-1], 1000)]
    assert Timebase(starts / 1000).sample_frames.tolist() == expected


def test_times_rounded_to_milliseconds_map_to_the_same_frame():
    timebase = create_uniform_timebase(100_000, 30_000 / 1001)
    assert np.array_equal(timebase.time_to_edge_index(timebase.frame_edges.round(3)), np.arange(100_001))
