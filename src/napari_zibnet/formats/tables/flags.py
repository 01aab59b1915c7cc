"""Zibnet's CSV table of the spans flagged as unsure, with their notes."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from ...tracks.labels import NO_LABELS, LabelOrigin, LabelSource, LabelTrack
from ...tracks.spans import PRESENT, Spans
from ...tracks.timebase import Timebase
from ...tracks.tools import to_name_key
from ..base import FileLabels, ReadOptions, VideoEntry
from ..frame_mapping import FrameMapper
from ..image_numbers import to_label_file_span
from ..io.table import Table, escape_cell, serialize_table
from .interval_bounds import IntervalBounds, convert_span_to_seconds

FILE_SUFFIX = "-flags.csv"
_COLUMNS = ("video", "start_frame", "stop_frame", "start_seconds", "stop_seconds", "note", "annotator")


def is_header(keys: set[str]) -> bool:
    return {"startframe", "stopframe", "note"} <= keys <= {"", *map(to_name_key, _COLUMNS)}


def serialize_flags(video_name: str, timebase: Timebase, flags: Iterable[tuple[int, int, str, str]]) -> bytes:
    """Return the CSV content for `flags`, each of which is (start frame, stop frame, note, annotator)."""
    rows = []
    for start, stop, *texts in flags:
        bounds = (*to_label_file_span(timebase, start, stop), *convert_span_to_seconds(timebase, start, stop))
        rows.append((escape_cell(video_name), *bounds, *map(escape_cell, texts)))
    return serialize_table(_COLUMNS, rows, ",")


def read(path: Path, table: Table, options: ReadOptions) -> list[VideoEntry]:
    return [VideoEntry(video or None, partial(_build_labels, rows)) for video, rows in table.group_by("video").items()]


def _build_labels(table: Table, mapper: FrameMapper) -> FileLabels:
    flags, origins = NO_LABELS, {}
    spans = IntervalBounds(table).map_to_frames(mapper)
    rows = zip(spans, table.get_cells("note"), table.get_cells("annotator"), strict=True)
    for row, (span, note, annotator) in enumerate(rows):
        origins[row] = LabelOrigin(LabelSource.IMPORTED, annotator, " ".join(note.split()))
        flags = flags.overlay(LabelTrack.from_states(Spans.from_interval(*span, PRESENT), row))
    return FileLabels({}, origins, flags=flags)
