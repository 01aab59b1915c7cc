"""Cholec80 and M2CAI16 tables: a `Frame` column and one column of labels or scores per tool."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from ...errors import FormatError
from ...tracks.labels import get_states_at
from ...tracks.spans import EMPTY_SPANS, UNREVIEWED, Spans, combine_spans
from ...tracks.tools import to_name_key
from ..base import ExportContents, FileLabels, FilesBySuffix, ReadOptions, VideoEntry
from ..field_names import TIME_FIELDS, VIDEO_FIELDS, is_label_validity_field, is_metadata_field
from ..frame_mapping import FrameMapper
from ..image_numbers import find_frames_after_gaps, get_sparse_image_numbers, to_label_file_frames, to_label_file_span
from ..io import file_types
from ..io.archives import ZIP_SIGNATURES, open_zip
from ..io.file_names import find_file
from ..io.packed_columns import CHUNK_ROW_COUNT
from ..io.table import Table, escape_cell, find_table, iter_table_chunks, parse_number, parse_state, serialize_table
from ..io.workbook import is_workbook, open_worksheets
from .row_spans import RowSpans, is_consecutive_from_one, map_rows_to_frames
from .unused_columns import (
    check_unused_columns,
    exclude_tool_columns,
    is_index_column,
    is_special_column_name,
    split_by_video,
)

LABELS_SUFFIX, SCORES_SUFFIX = "-tool.txt", "_pred.txt"
MASK_SUFFIX = "-tool-predicted.txt"  # 1 where the label table's cell is a prediction
EXCEPTIONS_SUFFIX = "-tool-except.txt"  # frames inside a row's span that do not have the row's label
PHASES_SUFFIX, PHASE_MASK_SUFFIX = "-phase.txt", "-phase-predicted.txt"

TABLE_SUFFIX_BY_SIDECAR = {
    MASK_SUFFIX: LABELS_SUFFIX,
    EXCEPTIONS_SUFFIX: LABELS_SUFFIX,
    PHASE_MASK_SUFFIX: PHASES_SUFFIX,
}
_EXCEPTION_COLUMNS = ("except_tool", "from_frame", "before_frame")
_TOOL_HEADER_PATTERN = re.compile(r'(^|[\t,;])[ "]*frame[ "]*[\t,;]|^frame( \w+)+$', re.IGNORECASE)
_ZIBNET_SCORE_PATTERN = re.compile(r"[01]\.\d{6}|nan")
_DISAGREEMENT_VALUE = 0.5  # in CATARACTS, the two annotators disagree
_STATE_CELLS = np.array(["0", "1", ""])  # indexed by state


@dataclass(frozen=True)
class ToolMatrix:
    frames: np.ndarray  # strictly increasing
    tool_names: list[str]
    values: np.ndarray  # (frames, tools)
    notes: tuple[str, ...] = ()
    seconds: np.ndarray | None = None  # each row's time, if the file has a time column
    is_one_based: bool = False  # the file's numbering; `frames` is always zero-based


@dataclass(frozen=True)
class ExportRows:
    """A video's candidate rows; `is_written` masks those that are exported."""

    frames: np.ndarray
    states: np.ndarray  # (frames, tools)
    is_written: np.ndarray


def is_header(keys: set[str]) -> bool:
    return "frame" in keys


def has_tool_header(path: Path) -> bool:
    """Return whether `path` is a tool table, as opposed to a data set's phase, note or licence file."""
    if path.name.endswith((PHASES_SUFFIX, PHASE_MASK_SUFFIX)):
        return False
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return any(map(_TOOL_HEADER_PATTERN.search, file.readlines(4096)))


def parse_video_name(path: Path) -> str:
    return re.sub(r"(-tool|-phase|_pred)$", "", path.stem, flags=re.IGNORECASE)


def is_scores_file_name(path: Path) -> bool:
    return path.stem.lower().endswith("_pred")


def get_table_for_sidecar(path: Path) -> Path | None:
    suffix = next((suffix for suffix in TABLE_SUFFIX_BY_SIDECAR if path.name.endswith(suffix)), None)
    return None if suffix is None else path.with_name(path.name.removesuffix(suffix) + TABLE_SUFFIX_BY_SIDECAR[suffix])


def find_sidecar(path: Path, suffix: str) -> Path | None:
    return find_file(path.with_name(parse_video_name(path) + suffix))


def add_declared_tools(path: Path, options: ReadOptions) -> ReadOptions:
    """Add the tools that an export declares in its exceptions file when one has a special name, such as `time`."""
    exceptions = _read_exceptions(path) if path.name.endswith(LABELS_SUFFIX) else None
    return replace(options, tool_names=(*options.tool_names, *(exceptions or ())))


def read_table(path: Path) -> Table:
    """Read the single table of a text file or workbook."""
    if file_types.read_checked_head(path).startswith(ZIP_SIGNATURES):
        with open_zip(path) as archive:
            if not is_workbook(archive):
                raise file_types.create_unknown_zip_error(archive.namelist())
            with open_worksheets(path, archive) as worksheets:
                tables = [worksheet.find_table(is_header) for worksheet in worksheets if not worksheet.is_empty()]
    else:
        tables = [find_table(path, is_header)]
    if len(tables) > 1:
        raise FormatError("it has several sheets; give each a file of its own.")
    if not tables or tables[0] is None:
        raise FormatError("it has no header with a Frame column.")
    return tables[0]


def read_labels(path: Path, table: Table | None = None, options: ReadOptions | None = None) -> ToolMatrix:
    options = options or add_declared_tools(path, ReadOptions())
    matrix = _parse_matrix(table or read_table(path), options, is_scores=False)
    if not (mask_file := find_sidecar(path, MASK_SUFFIX)):
        return matrix
    mask = _parse_matrix(read_table(mask_file), options, is_scores=False)
    if mask.tool_names != matrix.tool_names or not np.array_equal(mask.frames, matrix.frames):
        raise FormatError(f"{mask_file.name}, which marks its predictions, has other rows or columns.")
    note = f"Left out the cells that {mask_file.name} marks as predictions."
    return replace(matrix, values=np.where(mask.values == 1, UNREVIEWED, matrix.values), notes=(*matrix.notes, note))


def read_scores(path: Path, options: ReadOptions | None = None) -> ToolMatrix:
    table, options = read_table(path), options or ReadOptions()
    if all(
        _ZIBNET_SCORE_PATTERN.fullmatch(cell) for cells in table.columns[1:] for cell in cells.iter_distinct_texts()
    ):
        # `serialize_scores` wrote this file, so every column after Frame is a tool.
        options = replace(options, tool_names=(*options.tool_names, *table.header[1:]))
    return _parse_matrix(table, options, is_scores=True)


def _parse_score(cell: str) -> float | None:
    return np.nan if parse_state(cell) == UNREVIEWED else parse_number(cell)


def is_tool_column(table: Table, column: int, options: ReadOptions) -> bool:
    name = table.header[column]
    if options.is_ignored(name):
        return False
    if options.is_tool(name):
        return True
    if (
        not to_name_key(name)
        or is_index_column(table, column)
        or is_metadata_field(name)
        or is_label_validity_field(name)
    ):
        return False
    cells = table.columns[column]
    return not any(cells.iter_distinct_texts()) or any(
        parse_state(cell) is not None or parse_number(cell) is not None
        for cell in filter(None, cells.iter_distinct_texts())
    )


def _parse_matrix(table: Table, options: ReadOptions, *, is_scores: bool) -> ToolMatrix:
    video_fields = exclude_tool_columns(table, VIDEO_FIELDS, options)
    time_fields = exclude_tool_columns(table, TIME_FIELDS, options)
    if len(table.group_by(*video_fields)) > 1:
        raise FormatError("it holds several videos; give each a file of its own.")
    frame_column = table.find_column("frame")
    time_column = table.find_column(*(name for name in time_fields if not options.is_ignored(name)))
    assert frame_column is not None
    frames = table.parse_integers(frame_column)
    metadata_columns = {frame_column, time_column, table.find_column(*video_fields), table.find_column("notool")}
    candidate_columns = [column for column in range(len(table.header)) if column not in metadata_columns]
    tool_columns = [column for column in candidate_columns if is_tool_column(table, column, options)]
    if not tool_columns:
        raise FormatError("it has no column for a tool.")
    notes = check_unused_columns(table, {*metadata_columns, *tool_columns}, options)
    tools = [table.header[column] for column in tool_columns]
    for tool in tools:
        table.find_column(to_name_key(tool))  # raises for a duplicate column
    may_have_votes = not is_scores and is_consecutive_from_one(frames)
    tool_cells = (cell for column in tool_columns for cell in table.columns[column].iter_distinct_texts())
    has_votes = may_have_votes and _DISAGREEMENT_VALUE in map(parse_number, tool_cells)
    values = np.empty((len(frames), len(tool_columns)), np.float64 if is_scores else np.int8, order="F")
    for index, column in enumerate(tool_columns):
        if is_scores:
            values[:, index] = table.parse_column(column, _parse_score, "is not a score", np.float64)
        elif has_votes:
            values[:, index] = table.parse_column(column, _parse_vote, "is neither 0, 0.5 nor 1", np.int8)
        else:
            values[:, index] = table.parse_states(column)
    rows = find_sorted_unique_rows(table, frames, values, "other values")
    seconds = None if time_column is None else table.parse_seconds(time_column)[rows]
    if has_votes:
        notes.append("Read as CATARACTS: frames count from 1, and 0.5 (annotators differ) stays unreviewed.")
        frames -= 1
    return ToolMatrix(frames[rows], tools, values[rows], tuple(notes), seconds, has_votes)


def find_sorted_unique_rows(
    table: Table, frames: np.ndarray, values: np.ndarray, conflict_description: str
) -> slice | np.ndarray:
    """Return an index that selects one row per frame, in frame order. Raise if duplicate rows differ."""
    if (frames[1:] > frames[:-1]).all():
        return slice(None)
    _, first_rows, inverse_indices = np.unique(frames, return_index=True, return_inverse=True)
    is_equal = np.isclose(values, values[first_rows[inverse_indices]], equal_nan=True).reshape(len(frames), -1)
    if len(conflicts := np.flatnonzero(~is_equal.all(axis=1))):
        line, frame = table.line_numbers[conflicts[0]], frames[conflicts[0]]
        raise FormatError(f"line {line} gives frame {frame} again, with {conflict_description}.")
    return first_rows


def _parse_vote(cell: str) -> float | None:
    return UNREVIEWED if parse_number(cell) == _DISAGREEMENT_VALUE else parse_state(cell)


def read(path: Path, table: Table, options: ReadOptions) -> list[VideoEntry]:
    exceptions = _read_exceptions(path)
    return [
        VideoEntry(video or None, partial(_build_labels, read_labels(path, video_table, options), exceptions))
        for video, video_table in split_by_video(table, exclude_tool_columns(table, VIDEO_FIELDS, options)).items()
    ]


def _read_exceptions(table_path: Path) -> dict[str, Spans] | None:
    if not (path := find_sidecar(table_path, EXCEPTIONS_SUFFIX)):
        return None
    keys = [to_name_key(name) for name in _EXCEPTION_COLUMNS]
    table = find_table(path, lambda header_keys: header_keys == set(keys))
    if table is None or list(map(to_name_key, table.header)) != keys:
        raise FormatError(f"{path.name}, which belongs to it, has other columns than it was exported with.")
    return {
        to_name_key(tool): Spans.union(zip(tool_table.parse_integers(1), tool_table.parse_integers(2), strict=True))
        for tool, tool_table in table.group_by(keys[0]).items()
        if tool
    }


def _build_labels(matrix: ToolMatrix, exceptions: dict[str, Spans] | None, mapper: FrameMapper) -> FileLabels:
    timebase, image_numbers = mapper.timebase, get_sparse_image_numbers(mapper.timebase)
    file_frames = matrix.frames + 1 if matrix.is_one_based and image_numbers is not None else matrix.frames
    # Only Zibnet writes an exceptions file.
    row_spans = _compute_row_spans(file_frames, mapper, is_zibnet_export=exceptions is not None)
    if matrix.seconds is not None:
        times, file_times = timebase.frame_edges[row_spans.starts], matrix.seconds[row_spans.rows]
        if len(mismatches := np.flatnonzero(abs(times - file_times) >= 1)):
            row = mismatches[0]
            raise FormatError(
                f"frame {file_frames[row_spans.rows][row]} is at {times[row]:g} s in this video, not at "
                f"{file_times[row]:g} s. The labels are for another frame rate."
            )
    tracks = {}
    for tool, states in zip(matrix.tool_names, matrix.values.T, strict=True):
        excluded_spans = (exceptions or {}).get(to_name_key(tool), EMPTY_SPANS)
        if image_numbers is not None:
            excluded_spans = Spans.union(image_numbers.searchsorted(excluded_spans.table[:, :2]).tolist())
        tracks[tool] = row_spans.to_spans(states).subtract(excluded_spans)
    if exceptions and any(map(len, exceptions.values())):
        mapper.add_note(f"Left out the frames that the file ending {EXCEPTIONS_SUFFIX} lists.")
    return FileLabels.from_states(tracks, matrix.notes)


def _compute_row_spans(file_frames: np.ndarray, mapper: FrameMapper, *, is_zibnet_export: bool) -> RowSpans:
    row_frames = map_rows_to_frames(file_frames, mapper, is_zibnet_export=is_zibnet_export)
    return row_frames.to_sample_spans(mapper.timebase, is_zibnet_export=is_zibnet_export)


def select_export_rows(contents: ExportContents) -> ExportRows:
    """Return a row per sample, plus one after each gap in the image numbers, because no row spans a gap."""
    frames = np.union1d(contents.timebase.sample_frames, find_frames_after_gaps(contents.timebase))
    states = get_states_at([track.states for track in contents.labels.tracks.values()], frames)
    is_reviewed = states != UNREVIEWED
    is_written = is_reviewed.any(axis=1) & (contents.partly_reviewed_rows | is_reviewed.all(axis=1))
    return ExportRows(frames, states, is_written)


def write(contents: ExportContents) -> FilesBySuffix:
    labels, tools, rows = contents.labels, list(contents.labels.tracks), select_export_rows(contents)
    frames = rows.frames[rows.is_written]
    file_frames = to_label_file_frames(contents.timebase, frames)
    iter_chunks = partial(_iter_matrix_chunks, file_frames, tools, format_cells=_STATE_CELLS.take)
    files: FilesBySuffix = {LABELS_SUFFIX: iter_chunks(rows.states[rows.is_written])}
    is_predicted = get_states_at([labels.get_predicted_track(tool).states for tool in tools], frames) != UNREVIEWED
    if is_predicted.any():
        files[MASK_SUFFIX] = iter_chunks(is_predicted.astype(np.int8))
    return files | _build_exceptions_file(contents, frames)


def _build_exceptions_file(contents: ExportContents, frames: np.ndarray) -> FilesBySuffix:
    """Return the exceptions file if importing the rows alone would fail or create spurious labels, else {}."""
    timebase, file_frames = contents.timebase, to_label_file_frames(contents.timebase, frames)
    row_spans = _compute_row_spans(file_frames, FrameMapper(timebase), is_zibnet_export=True)
    exceptions = []
    if any(map(is_special_column_name, contents.labels.tracks)):  # an empty span declares a tool
        exceptions += [(escape_cell(tool), 0, 0) for tool in contents.labels.tracks]
    for tool in contents.labels.tracks:
        human_states = contents.labels.get_human_track(tool).states
        round_trip_states = row_spans.to_spans(human_states.get_values_at(frames))
        spurious_spans = combine_spans(_mark_spurious_states, round_trip_states, human_states)
        exceptions += [
            (escape_cell(tool), *to_label_file_span(timebase, start, stop)) for start, stop, _ in spurious_spans
        ]
    try:
        is_self_contained = not exceptions and row_spans.has_same_bounds(
            _compute_row_spans(file_frames, FrameMapper(timebase), is_zibnet_export=False)
        )
    except FormatError:
        is_self_contained = False
    return {} if is_self_contained else {EXCEPTIONS_SUFFIX: serialize_table(_EXCEPTION_COLUMNS, exceptions, "\t")}


def _mark_spurious_states(round_trip: np.ndarray, original: np.ndarray) -> np.ndarray:
    return np.where((round_trip >= 0) & (round_trip != original), 1, UNREVIEWED)


def serialize_scores(frames: np.ndarray, tools: Sequence[str], scores: np.ndarray) -> bytes:
    frames, first_rows = np.unique(frames, return_index=True)
    return b"".join(_iter_matrix_chunks(frames, tools, scores[first_rows], partial(np.char.mod, "%.6f")))


def _iter_matrix_chunks(
    frames: np.ndarray, tools: Sequence[str], values: np.ndarray, format_cells: Callable[[np.ndarray], np.ndarray]
) -> Iterator[bytes]:
    chunks = (slice(start, start + CHUNK_ROW_COUNT) for start in range(0, len(frames), CHUNK_ROW_COUNT))
    rows = (zip(frames[chunk].tolist(), *format_cells(values[chunk]).T.tolist(), strict=True) for chunk in chunks)
    return iter_table_chunks(["Frame", *tools], chain.from_iterable(rows), "\t")
