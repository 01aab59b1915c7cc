"""Reader for DeepEthogram's label table: an unnamed frame index, `background`, and one column per tool."""

from functools import partial
from pathlib import Path

import numpy as np

from ...errors import FormatError
from ...tracks.spans import ABSENT, PRESENT, UNREVIEWED
from ...tracks.tools import to_name_key
from ..base import FileLabels, ReadOptions, VideoEntry
from ..frame_mapping import FrameMapper, check_frames_are_not_seconds
from ..io.table import Table, parse_number, parse_state
from .cholec80 import is_tool_column
from .row_spans import RowSpans
from .unused_columns import check_unused_column

LABELS_STEM_SUFFIX = "_labels"
_PREDICTIONS_STEM_SUFFIX = "_predictions"
_UNNAMED_COLUMN_KEYS = ("", "unnamed:0")


def is_header(keys: set[str]) -> bool:
    return "background" in keys and not keys.isdisjoint(_UNNAMED_COLUMN_KEYS)


def read(path: Path, table: Table, options: ReadOptions) -> list[VideoEntry]:
    if path.stem.lower().endswith(_PREDICTIONS_STEM_SUFFIX):
        raise FormatError(
            "by its name it holds DeepEthogram's predictions, which are no person's labels. "
            f"If someone has checked them, name it VIDEO{LABELS_STEM_SUFFIX}{path.suffix}."
        )
    return [VideoEntry(None, partial(_build_labels, table, options))] if len(table.line_numbers) else []


def _parse_label(cell: str) -> float | None:
    return UNREVIEWED if parse_number(cell) == -1 else parse_state(cell)


def _build_labels(table: Table, options: ReadOptions, mapper: FrameMapper) -> FileLabels:
    background_column = table.find_column("background")
    assert background_column is not None
    frame_column = next(column for column, name in enumerate(table.header) if to_name_key(name) in _UNNAMED_COLUMN_KEYS)
    frames = table.parse_integers(frame_column)
    if not np.array_equal(frames, np.arange(len(frames))):
        raise FormatError("it has DeepEthogram's header, but its unnamed column does not count 0, 1, 2...")
    check_frames_are_not_seconds(mapper.timebase, frames)
    _, row_count = mapper.map_frames(0, len(frames), "its last row")
    if row_count < (frame_count := mapper.timebase.frame_count):
        mapper.add_note(f"Check the video: the file has {row_count:,} rows, for {frame_count:,} frames.")
    row_spans = RowSpans(slice(row_count), frames[:row_count], frames[:row_count] + 1)

    def parse_column_states(column: int) -> np.ndarray:
        return table.parse_column(column, _parse_label, "is neither 1, 0 nor -1", np.int8)

    background, tracks = parse_column_states(background_column), {}
    notes = ["Read as DeepEthogram's table: -1 stays unreviewed, and background is no tool."]
    for column in sorted(set(range(len(table.header))) - {frame_column, background_column}):
        if not is_tool_column(table, column, options):
            notes += check_unused_column(table, column, options)
            continue
        tool, states = table.header[column], parse_column_states(column)
        table.find_column(to_name_key(tool))  # raises for a duplicate column
        if len(conflicts := np.flatnonzero((states == PRESENT) & (background == PRESENT))):
            raise FormatError(f"line {table.line_numbers[conflicts[0]]} has both background and {tool!r}.")
        states[(background == UNREVIEWED) & (states == ABSENT)] = UNREVIEWED  # background -1: not reviewed
        tracks[tool] = row_spans.to_spans(states)
    if not tracks:
        raise FormatError("it has no column for a tool.")
    return FileLabels.from_states(tracks, notes)
