"""Zibnet's CSV table with one interval per row, the only format that holds every label attribute."""

from collections import Counter, defaultdict
from functools import partial
from itertools import filterfalse
from pathlib import Path
from typing import Any

from ...errors import FormatError
from ...tracks.labels import Label, LabelOrigin, LabelSource, LabelTrack, VideoLabels
from ...tracks.spans import PRESENT, UNREVIEWED, Spans
from ...tracks.timebase import Timebase
from ...tracks.tools import TrackGroup, to_name_key
from ..base import ExportContents, FileLabels, FilesBySuffix, ReadOptions, VideoEntry
from ..field_names import STATE_FIELDS, VIDEO_FIELDS
from ..frame_mapping import FrameMapper
from ..image_numbers import to_label_file_span
from ..io.table import Table, escape_cell, serialize_table
from .interval_bounds import IntervalBounds, convert_span_to_seconds, count_inclusive_end_votes
from .unused_columns import check_unused_columns, split_by_video

FILE_SUFFIX = "-intervals.csv"
_BOUND_COLUMNS = ("start_frame", "stop_frame", "start_seconds", "stop_seconds")
COLUMNS = ("video", "tool", *_BOUND_COLUMNS, "state", "source", "annotator")
_STATE_NAMES = ("absent", "present", "unreviewed")  # indexed by state


def is_header(keys: set[str]) -> bool:
    return "tool" in keys and any(key.startswith("start") for key in keys)


def build_records(video_name: str, timebase: Timebase, labels: VideoLabels) -> list[tuple[Any, ...]]:
    """Return rows of `COLUMNS` that cover every frame of every track, including unreviewed frames."""
    rows = [
        (tool, start, stop, state, str(origin.source), origin.annotator)
        for tool, start, stop, state, origin in labels.iter_rows()
    ]
    full_span = Spans.from_interval(0, timebase.frame_count, PRESENT)
    rows += [
        (tool, start, stop, UNREVIEWED, "", "")
        for tool, track in labels.tracks.items()
        for start, stop, _ in full_span.subtract(track.states)
    ]
    index_by_tool = {tool: index for index, tool in enumerate(labels.tracks)}
    rows.sort(key=lambda row: (index_by_tool[row[0]], row[1]))
    return [
        (video_name, tool, start, stop, *convert_span_to_seconds(timebase, start, stop), _STATE_NAMES[state], *origin)
        for tool, start, stop, state, *origin in rows
    ]


def write(contents: ExportContents) -> FilesBySuffix:
    rows = [
        (video, tool, *to_label_file_span(contents.timebase, start, stop), *rest)
        for video, tool, start, stop, *rest in build_records(contents.video_name, contents.timebase, contents.labels)
    ]
    columns: tuple[str, ...] = COLUMNS
    if contents.phase_names:  # without phases, a reader needs no group column
        groups = {contents.out_of_body_name: TrackGroup.OUT_OF_BODY}
        groups |= dict.fromkeys(contents.phase_names, TrackGroup.PHASES)
        columns, rows = (*COLUMNS, "group"), [(*row, groups.get(str(row[1]), TrackGroup.TOOLS)) for row in rows]
    cells = ([escape_cell(value) if isinstance(value, str) else value for value in row] for row in rows)
    return {FILE_SUFFIX: serialize_table(columns, cells, ",")}


def read(path: Path, table: Table, options: ReadOptions) -> list[VideoEntry]:
    tables = split_by_video(table, VIDEO_FIELDS) if len(table.line_numbers) else {}
    state_column = _find_state_column(table, options)
    rows_by_video = {video: _IntervalRows(video_table, state_column, options) for video, video_table in tables.items()}
    inclusive_end_votes = count_inclusive_end_votes(rows.bounds for rows in rows_by_video.values())
    return [
        VideoEntry(video or None, partial(rows.build_labels, inclusive_end_votes))
        for video, rows in rows_by_video.items()
    ]


def _find_state_column(table: Table, options: ReadOptions) -> int | None:
    if (column := table.find_column(*filterfalse(options.is_ignored, STATE_FIELDS))) is not None:
        return column
    # In a column with a generic name, 1 or "yes" is ambiguous, so every cell must be a state name.
    column = table.find_column(*filterfalse(options.is_ignored, ("status", "label", "value", "annotation")))
    if column is None:
        return None
    return (
        column
        if {cell.casefold() for cell in table.columns[column].iter_distinct_texts()} <= {*_STATE_NAMES, ""}
        else None
    )


class _IntervalRows:
    """The parsed rows of one video."""

    def __init__(self, table: Table, state_column: int | None, options: ReadOptions) -> None:
        self.table = table
        self.bounds = IntervalBounds(table)
        row_count = len(table.line_numbers)
        self.states = [PRESENT] * row_count if state_column is None else table.parse_states(state_column).tolist()
        self.tools, self.sources = table.get_cells("tool"), table.get_cells("source")
        self.annotators = table.get_cells("annotator")
        groups = [group.casefold() for group in table.get_cells("group")]
        group_column = table.find_column("group") if set(groups) <= {*TrackGroup, ""} else None
        self.phase_keys = {
            to_name_key(tool) for tool, group in zip(self.tools, groups, strict=True) if group == TrackGroup.PHASES
        }
        used_columns = {state_column, group_column, table.find_column(*VIDEO_FIELDS), *self.bounds.columns}
        used_columns.update(map(table.find_column, ("tool", "source", "annotator")))
        self.notes = tuple(check_unused_columns(table, used_columns, options))

    def build_labels(self, inclusive_end_votes: Counter[bool], mapper: FrameMapper) -> FileLabels:
        id_by_origin: dict[LabelOrigin, int] = {}
        name_by_key: dict[str, str] = {}
        labels_by_tool: dict[str, list[tuple[Label, int]]] = defaultdict(list)
        for row, (start, stop) in enumerate(self.bounds.map_to_frames(mapper, inclusive_end_votes)):
            location = f"line {self.table.line_numbers[row]}"
            if not self.tools[row]:
                raise FormatError(f"{location} names no tool.")
            tool_labels = labels_by_tool[name_by_key.setdefault(to_name_key(self.tools[row]), self.tools[row])]
            if self.states[row] != UNREVIEWED:
                origin_id = id_by_origin.setdefault(self._parse_origin(row, location), len(id_by_origin))
                tool_labels.append((Label(start, stop, self.states[row], origin_id), self.table.line_numbers[row]))
        origins = dict(enumerate(id_by_origin))
        predicted_ids = {origin_id for origin_id, origin in origins.items() if origin.source == LabelSource.PREDICTED}
        tracks = {}
        for tool, tool_labels in labels_by_tool.items():
            human = [(label, line) for label, line in tool_labels if label.origin_id not in predicted_ids]
            predicted = [(label, line) for label, line in tool_labels if label.origin_id in predicted_ids]
            tracks[tool] = _merge_overlapping_labels(tool, human).overlay(_merge_overlapping_labels(tool, predicted))
        phases = tuple(name for name in tracks if to_name_key(name) in self.phase_keys)
        return FileLabels(tracks, origins, self.notes, phases)

    def _parse_origin(self, row: int, location: str) -> LabelOrigin:
        source = self.sources[row].casefold() or LabelSource.IMPORTED
        if source not in list(LabelSource):
            raise FormatError(f"{location}: the source {source[:40]!r} is none of {', '.join(LabelSource)}.")
        return LabelOrigin(LabelSource(source), self.annotators[row])


def _merge_overlapping_labels(tool: str, labels_and_lines: list[tuple[Label, int]]) -> LabelTrack:
    merged: list[Label] = []
    last_stop, last_state, last_line = 0, UNREVIEWED, 0
    for label, line in sorted(labels_and_lines):
        if label.start < min(last_stop, label.stop) and label.state != last_state:
            raise FormatError(f"lines {last_line} and {line} disagree on {tool} at frame {label.start}.")
        if label.stop > max(last_stop, label.start):
            merged.append(label._replace(start=max(label.start, last_stop)))
            last_stop, last_state, last_line = label.stop, label.state, line
    return LabelTrack.from_rows(merged)
