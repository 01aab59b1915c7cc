"""The start and stop columns of an interval table, in frames, seconds or both."""

import re
from collections import Counter
from collections.abc import Iterable

from ...errors import FormatError
from ...tracks.timebase import Timebase
from ...tracks.tools import to_name_key
from ..frame_mapping import END_TOLERANCE_FRAMES, FrameMapper
from ..image_numbers import map_file_spans
from ..io.table import Table

_TIME_COLUMN_SUFFIXES = ("seconds", "s", "(s)", "time", "sec")
_END_COLUMN_HINT = "Name the column last_frame if that frame is included, or stop_frame if it is not."
_REQUIRED_VOTE_RATIO = 3  # rows of different tools can be adjacent by coincidence


class IntervalBounds:
    """The parsed bounds. `frames` and `seconds` are each [starts, ends], or empty without such columns."""

    def __init__(self, table: Table) -> None:
        self.table = table
        frame_columns = self._find_bound_columns(("frame",))
        self.frames = [table.parse_integers(column).tolist() for column in frame_columns]
        self._end_column_key = to_name_key(table.header[frame_columns[1]]) if frame_columns else None
        self.time_columns = self._find_bound_columns(_TIME_COLUMN_SUFFIXES)
        unitless_columns = self._find_bound_columns(("",))
        if unitless_columns and not self.time_columns:
            has_timestamps = all(":" in cell for cell in table.columns[unitless_columns[1]].iter_distinct_texts())
            self.time_columns = unitless_columns if has_timestamps else []
        self.seconds = [table.parse_seconds(column).tolist() for column in self.time_columns]
        if not self.frames and not self.seconds:
            raise FormatError(
                "it does not say whether it counts frames or seconds. Name the columns start_frame and "
                "stop_frame, or start_seconds and stop_seconds."
            )
        self.columns = {*frame_columns, *self.time_columns}

    def _find_bound_columns(self, units: tuple[str, ...]) -> list[int]:
        start = self.table.find_column(*(f"start{unit}" for unit in units))
        stop_keys = [prefix + unit for prefix in ("stop", "end") for unit in units]
        stop = self.table.find_column(*stop_keys, *(["lastframe"] if "frame" in units else []))
        return [] if start is None or stop is None else [start, stop]

    def map_to_frames(
        self, mapper: FrameMapper, inclusive_end_votes: Counter[bool] | None = None
    ) -> list[tuple[int, int]]:
        """Return each row's half-open frame span. `end_votes` is `count_end_votes` of all videos in the file."""
        locations = [f"line {line}" for line in self.table.line_numbers.tolist()]
        if not self.frames:
            return list(map(mapper.map_seconds, *self.seconds, locations, strict=False))
        includes_end = self._includes_end_frame(mapper, inclusive_end_votes or Counter())
        file_spans = [(start, end + includes_end) for start, end in zip(*self.frames, strict=True)]
        for (start, stop), location in zip(file_spans, locations, strict=True):
            if start == stop:
                raise FormatError(f"{location}: the interval at frame {start} is empty. {_END_COLUMN_HINT}")
        spans = map_file_spans(mapper, file_spans, locations)
        for bound_index, column in enumerate(self.time_columns):
            rows = zip(spans, self.seconds[bound_index], self.table.columns[column], locations, strict=True)
            for span, seconds, cell, location in rows:
                # The time of an inclusive last frame may be its start or its end.
                earliest_frame = max(span[bound_index] - (bound_index and includes_end), 0)
                _check_time_matches_frame(mapper.timebase, earliest_frame, span[bound_index], seconds, cell, location)
        return spans

    def _includes_end_frame(self, mapper: FrameMapper, inclusive_end_votes: Counter[bool]) -> bool:
        """Return True for `last_frame` and False for `stop_frame`; infer the ambiguous `end_frame` from the rows."""
        if self._end_column_key != "endframe":
            return self._end_column_key == "lastframe"
        timebase, last_end = mapper.timebase, max(self.frames[1])
        if not inclusive_end_votes.total() and timebase.image_numbers is None:
            inclusive_end_votes = Counter(
                {True: last_end == timebase.frame_count - 1, False: last_end == timebase.frame_count}
            )
        for includes_end in (True, False):
            if inclusive_end_votes[includes_end] >= max(
                _REQUIRED_VOTE_RATIO * inclusive_end_votes[not includes_end], 1
            ):
                mapper.add_note(f"Its rows show that end_frame is {'included' if includes_end else 'excluded'}.")
                return includes_end
        raise FormatError(f"its rows do not show whether end_frame is part of the interval. {_END_COLUMN_HINT}")


def count_inclusive_end_votes(video_bounds: Iterable[IntervalBounds]) -> Counter[bool]:
    """Count the rows that imply an inclusive end frame (key True) and an exclusive one (key False)."""
    votes: Counter[bool] = Counter()
    for bounds in filter(lambda bounds: bounds.frames, video_bounds):
        starts = set(bounds.frames[0])
        for start, end in zip(*bounds.frames, strict=True):
            votes[True] += start == end or end + 1 in starts
            votes[False] += start != end and end in starts
    return votes


def _check_time_matches_frame(
    timebase: Timebase, earliest_frame: int, frame: int, seconds: float, cell: str, location: str
) -> None:
    # A spreadsheet may have rounded the time to the digits that it shows.
    decimals = re.search(r"[.,](\d+)$", cell)
    rounding_seconds = 0.002 + 10.0 ** -len(decimals[1] if decimals else "")
    overshoot_seconds = END_TOLERANCE_FRAMES / timebase.fps if frame == timebase.frame_count else 0
    min_seconds, frame_seconds = timebase.frame_edges[[earliest_frame, frame]]
    if not min_seconds - rounding_seconds <= seconds <= frame_seconds + rounding_seconds + overshoot_seconds:
        raise FormatError(
            f"{location}: frame {frame} is at {frame_seconds:g} s in this video, not at "
            f"{seconds:g} s. The labels are for another frame rate, or only one column was edited."
        )


def convert_span_to_seconds(timebase: Timebase, start: int, stop: int) -> list[float]:
    """Return the times of the frame edges `start` and `stop`, rounded to milliseconds."""
    return timebase.frame_edges[[start, stop]].round(3).tolist()
