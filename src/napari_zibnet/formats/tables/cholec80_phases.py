"""Cholec80 phase tables: `Frame` and `Phase` columns, with one row per frame or per phase start."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, repeat
from pathlib import Path

import numpy as np

from ...errors import FormatError
from ...text import format_count
from ...tracks.spans import PRESENT, UNREVIEWED, Spans
from ...tracks.timebase import Timebase
from ...tracks.tools import PHASE_GROUP_NAME, to_name_key
from ..base import ExportContents, FileLabels, FilesBySuffix, ReadOptions, VideoEntry
from ..field_names import VIDEO_FIELDS
from ..frame_mapping import END_TOLERANCE_FRAMES, FrameMapper, check_frames_are_not_seconds
from ..image_numbers import check_last_number, get_sparse_image_numbers, to_label_file_frames
from ..io.table import Table, escape_cell, iter_table_chunks, parse_number, unescape_cell
from ..phase_marks import is_phase_name
from .cholec80 import (
    PHASE_MASK_SUFFIX,
    PHASES_SUFFIX,
    find_sidecar,
    find_sorted_unique_rows,
    is_tool_column,
    read_table,
)
from .row_spans import RowSpans, map_rows_to_frames, reaches_video_end
from .unused_columns import check_unused_columns, exclude_tool_columns, split_by_video


def write(contents: ExportContents) -> FilesBySuffix:
    human, predicted = contents.get_phase_index_spans(), contents.get_phase_index_spans(predicted=True)
    phases, timebase = human.overlay(predicted), contents.timebase
    if not len(phases):
        return {}
    names = [escape_cell(phase) for phase in contents.phase_names]
    files: FilesBySuffix = {PHASES_SUFFIX: _iter_chunks(PHASE_GROUP_NAME, phases, names, timebase)}
    if len(predicted) or not _is_self_contained(phases, timebase):
        is_predicted = human.with_values(0).overlay(predicted.with_values(1))
        files[PHASE_MASK_SUFFIX] = _iter_chunks("Predicted", is_predicted, "01", timebase)
    return files


def _iter_chunks(column_name: str, spans: Spans, cell_by_value: Sequence[str], timebase: Timebase) -> Iterator[bytes]:
    """Serialize `spans` as a table with one row per labelled frame."""
    image_numbers = get_sparse_image_numbers(timebase)
    file_frames = range(timebase.frame_count) if image_numbers is None else image_numbers.tolist()
    rows = (zip(file_frames[start:stop], repeat(cell_by_value[value])) for start, stop, value in spans)
    return iter_table_chunks(("Frame", column_name), chain.from_iterable(rows), "\t")


def _is_self_contained(phases: Spans, timebase: Timebase) -> bool:
    """Return whether the rows import as single frames even without the mask file that marks a Zibnet export."""
    frames = np.concatenate([np.arange(start, stop) for start, stop, _ in phases])
    file_frames = to_label_file_frames(timebase, frames)
    try:
        round_trip_spans = _compute_row_spans(file_frames, phases.get_values_at(frames), FrameMapper(timebase))
    except FormatError:
        return False
    return round_trip_spans.has_same_bounds(RowSpans(slice(None), frames, frames + 1))


def is_phase_table(path: Path, table: Table, options: ReadOptions) -> bool:
    """Return whether to read `table` as phases. In a table with tool columns, a phase column is metadata."""
    frame_column, phase_column = table.find_column("frame"), table.find_column("phase")
    if phase_column is None:
        return False
    video_column = table.find_column(*exclude_tool_columns(table, VIDEO_FIELDS, options))
    other_columns = set(range(len(table.header))) - {frame_column, phase_column, video_column}
    has_tools = options.is_tool(PHASE_GROUP_NAME) or any(
        is_tool_column(table, column, options) for column in other_columns
    )
    return path.name.endswith(PHASES_SUFFIX) or not has_tools


def read(path: Path, table: Table, options: ReadOptions) -> list[VideoEntry]:
    mask_file = find_sidecar(path, PHASE_MASK_SUFFIX)
    mask = read_table(mask_file) if mask_file else None
    tables = split_by_video(table, VIDEO_FIELDS) if len(table.line_numbers) else {}
    return [VideoEntry(video or None, partial(_build_labels, rows, mask, options)) for video, rows in tables.items()]


def _build_labels(table: Table, mask: Table | None, options: ReadOptions, mapper: FrameMapper) -> FileLabels:
    used_columns = {table.find_column("frame"), table.find_column("phase"), table.find_column(*VIDEO_FIELDS)}
    notes = check_unused_columns(table, used_columns, options)
    frames = _parse_frames(table)
    phases, phase_indices = _parse_phase_column(table, options)
    if mask is not None:
        mask_column = mask.find_column("predicted")
        if mask_column is None or not np.array_equal(_parse_frames(mask), frames):
            raise FormatError(f"the file ending {PHASE_MASK_SUFFIX}, which marks its predictions, has other rows.")
        is_predicted = mask.columns[mask_column].to_array("0".__ne__, bool)
        phase_indices[is_predicted] = UNREVIEWED
        if is_predicted.any():
            notes.append(f"Left out the phases that the file ending {PHASE_MASK_SUFFIX} marks as predictions.")
    rows = find_sorted_unique_rows(table, frames, phase_indices, "another phase")
    file_frames = frames[rows]
    if mask is None:
        row_spans = _compute_row_spans(file_frames, phase_indices[rows], mapper)
    else:
        row_spans = map_rows_to_frames(file_frames, mapper, is_zibnet_export=True).to_single_frame_spans()
    spans = row_spans.to_spans(phase_indices[rows])
    states = {phase: spans.select_value(index).with_values(PRESENT) for index, phase in enumerate(phases)}
    return FileLabels.from_states(states, notes, phases)


def _parse_frames(table: Table) -> np.ndarray:
    column = table.find_column("frame")
    assert column is not None
    return table.parse_integers(column)


def _parse_phase_column(table: Table, options: ReadOptions) -> tuple[list[str], np.ndarray]:
    """Return the phase names in order of first appearance, and each row's index into them."""
    column, name_by_key = table.find_column("phase"), dict[str, str]()
    assert column is not None
    for cell in map(unescape_cell, table.columns[column].iter_distinct_texts()):
        if parse_number(cell) is not None and not options.is_phase(cell):
            raise FormatError(f"its phase {cell!r} is a number. Write the phase's name, or map the number to one.")
        if is_phase_name(cell, options):
            name_by_key.setdefault(to_name_key(cell), cell)
    index_by_key = {key: index for index, key in enumerate(name_by_key)}
    phase_indices = table.columns[column].to_array(
        lambda cell: index_by_key.get(to_name_key(unescape_cell(cell)), UNREVIEWED), np.int32
    )
    return list(name_by_key.values()), phase_indices


def _is_phase_start_table(file_frames: np.ndarray, phase_indices: np.ndarray, timebase: Timebase) -> bool:
    """Return whether most rows change the phase and skip frames, unlike per-frame or per-sample rows."""
    if len(file_frames) < 2:
        return file_frames.tolist() == [0]
    image_numbers = get_sparse_image_numbers(timebase)
    frames = file_frames if image_numbers is None else image_numbers.searchsorted(file_frames)
    return bool(np.mean(np.diff(phase_indices) != 0) > 0.5 and np.mean(np.diff(frames) > 1) >= 0.5)


def _extend_to_next_row(file_frames: np.ndarray, mapper: FrameMapper) -> RowSpans:
    timebase, image_numbers = mapper.timebase, get_sparse_image_numbers(mapper.timebase)
    if image_numbers is None:
        row_frames = map_rows_to_frames(file_frames, mapper)
        rows, starts = row_frames.rows, row_frames.frames
    else:  # a phase may start at a number that has no image
        check_last_number(timebase, int(file_frames[-1]), "its Frame column")
        rows, starts = slice(None), image_numbers.searchsorted(file_frames)
    mapper.add_note("Its rows are phase starts: each phase runs to the next row, and the last to the video's end.")
    return RowSpans(rows, starts, np.r_[starts, timebase.frame_count][1:])


def _compute_row_spans(file_frames: np.ndarray, phase_indices: np.ndarray, mapper: FrameMapper) -> RowSpans:
    """Map third-party rows to single frames, unless they are phase starts or evenly spaced over the video."""
    if _is_phase_start_table(file_frames, phase_indices, mapper.timebase):
        return _extend_to_next_row(file_frames, mapper)
    timebase, row_frames = mapper.timebase, map_rows_to_frames(file_frames, mapper)
    if not len(row_frames.frames):
        return row_frames.to_single_frame_spans()
    frames = row_frames.frames
    if frames[0] == 0 and _is_evenly_subsampled(file_frames) and reaches_video_end(frames, timebase):
        return row_frames.to_sample_spans(timebase)
    missing_frame_count = timebase.frame_count - 1 - int(frames[-1])
    if 0 < missing_frame_count <= END_TOLERANCE_FRAMES:
        count_text = format_count(missing_frame_count, "frame")
        mapper.add_note(f"Its phases end {count_text} before the video does; that stays unreviewed.")
    elif missing_frame_count and row_frames.max_stops is None:
        check_frames_are_not_seconds(timebase, frames)
    return row_frames.to_single_frame_spans()


def _is_evenly_subsampled(file_frames: np.ndarray) -> bool:
    gaps = np.diff(file_frames)
    return len(gaps) > 0 and 1 < gaps.min() >= gaps.max() - 1
