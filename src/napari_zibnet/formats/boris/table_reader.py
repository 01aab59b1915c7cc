"""Reader for BORIS's tabular and aggregated exports."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from ...errors import FormatError
from ...tracks.spans import EMPTY_SPANS, PRESENT, Spans
from ...tracks.tools import to_name_key
from ..base import FileLabels, ReadOptions, VideoEntry
from ..field_names import is_label_validity_field
from ..frame_mapping import END_TOLERANCE_FRAMES, FrameMapper
from ..io.table import Table, parse_number
from ..marks import MarkAttribute
from ..media_clock import MediaClock
from .events import BorisEvent, convert_events_to_labels, parse_modifiers
from .media import MediaSegment, count_observed_frames, create_playlist_entry

_MODIFIER_PATTERN = re.compile(r"modifiers?#?\d*")
_FIRST_PLAYER_PATTERN = re.compile(r"player #1: ?(.*?)(\|+player #\d.*)?", re.IGNORECASE)
_FILE_COLUMNS = ("mediafile", "mediafilepath", "mediafilename")
_STANDARD_COLUMN_PATTERN = re.compile(
    r"(observation|media|image|total|behavior|fps).*|description|source|subject|status|time|codingduration"
    r"|(timeoffset|start|stop|duration)\(s\)"
)


class _EventTiming(NamedTuple):
    row: int
    start_seconds: float
    stop_seconds: float
    is_point: bool


def is_header(keys: set[str]) -> bool:
    return "behavior" in keys and bool(keys & {"time", "start(s)"})


def read(path: Path, table: Table, options: ReadOptions) -> list[VideoEntry]:
    offsets = table.get_cells("timeoffset(s)")
    offsets += [row[1].strip() for row in table.preamble if len(row) > 1 and to_name_key(row[0]) == "timeoffset(s)"]
    if any(parse_number(offset) for offset in offsets):
        raise FormatError("its observation has a time offset. Import BORIS's project file (.boris) instead.")
    if other_types := {cell for cell in table.get_cells("observationtype") if cell and "media" not in cell.casefold()}:
        raise FormatError(f"its observation is of the type {min(other_types)!r}, so its times are not a video's.")
    entries = []
    for observation in table.group_by("observationid").values() if len(table.line_numbers) else ():
        timings = list(_iter_event_timings(observation))
        files, durations = _read_playlist(observation, min(timings, key=lambda timing: timing.start_seconds).row)
        read_labels = partial(_build_labels, observation, timings, options, sum(durations))
        spans = [(timing.start_seconds, timing.stop_seconds) for timing in timings]
        entries.append(create_playlist_entry(files, MediaSegment(0, durations, True, True), read_labels, spans))
    return entries


def _read_playlist(table: Table, first_row: int) -> tuple[list[str], list[float]]:
    """Return the first player's files and durations in seconds. Before version 8, BORIS gives only the total."""
    cell = table.get_cells("totallength", "totalduration", "mediaduration(s)")[0]
    durations = [parse_number(text.strip()) or 0 for text in cell.split("|")[0].split(";")]
    source = _FIRST_PLAYER_PATTERN.fullmatch(table.get_cells("source")[0])
    if len(durations) == 1:
        return [source[1] if source else table.get_cells(*_FILE_COLUMNS)[first_row]], durations
    files = [file.strip() for file in source[1].split(";")] if source else []
    if len(files) != len(durations) or not all(durations):
        raise FormatError(
            "its observation has several media files, but 'Source' and 'Media duration (s)' do not give each one's "
            "duration. Import BORIS's project file (.boris) instead."
        )
    return files, durations


def _check_file_position(table: Table, media: MediaSegment, clock: MediaClock, mapper: FrameMapper) -> None:
    """Raise if the video may be one file of a playlist whose durations the export omits."""
    listed_files = [row for row in table.preamble if row and to_name_key(row[0]) == "player#1"]
    has_playlist = _FIRST_PLAYER_PATTERN.fullmatch(table.get_cells("source")[0]) or len(listed_files) == 1
    duration = mapper.timebase.duration
    if not has_playlist and clock.to_video_seconds(media.duration_seconds) > duration + 1:
        raise FormatError(
            f"its observation lasts {media.duration_seconds:g} s and the video {duration:g} s. Times run on across an "
            "observation's files, and this export omits their durations. Import BORIS's project file (.boris) instead."
        )


def _parse_modifier_columns(table: Table) -> list[tuple[MarkAttribute, ...]]:
    """Return the modifiers of each row. Older BORIS versions put all modifier sets in one cell."""
    keys = map(to_name_key, table.header)
    columns = [column for column, key in zip(table.columns, keys, strict=True) if _MODIFIER_PATTERN.fullmatch(key)]
    rows = zip(*columns, strict=True) if columns else [()] * len(table.line_numbers)
    return [parse_modifiers("|".join(cells)) for cells in rows]


def _iter_event_timings(table: Table) -> Iterator[_EventTiming]:
    behaviors = table.get_cells("behavior")
    event_types = [cell.upper() for cell in table.get_cells("status", "behaviortype")]
    if "" in behaviors:
        raise FormatError(f"line {table.line_numbers[behaviors.index('')]} names no behavior.")
    start_column, stop_column, time_column = map(table.find_column, ("start(s)", "stop(s)", "time"))
    if start_column is not None and stop_column is not None:
        starts, stops = table.parse_seconds(start_column).tolist(), table.parse_seconds(stop_column).tolist()
        for row, span in enumerate(zip(starts, stops, strict=True)):
            yield _EventTiming(row, *span, event_types[row] == "POINT")
        return
    if time_column is None:
        raise FormatError("it has a column 'Start (s)' but no column 'Stop (s)'.")
    subjects, modifiers = table.get_cells("subject"), _parse_modifier_columns(table)
    event_keys = list(zip(subjects, map(to_name_key, behaviors), modifiers, strict=True))
    open_events: dict[object, list[tuple[int, float]]] = defaultdict(list)
    for row, seconds in sorted(enumerate(table.parse_seconds(time_column).tolist()), key=itemgetter(1)):
        if event_types[row] == "START":
            open_events[event_keys[row]].append((row, seconds))
        elif event_types[row] == "STOP" and open_events[event_keys[row]]:
            yield _EventTiming(row, open_events[event_keys[row]].pop(0)[1], seconds, False)
        elif event_types[row] == "POINT":
            yield _EventTiming(row, seconds, seconds, True)
        else:
            problem = "stops without a START" if event_types[row] == "STOP" else "is neither START, STOP nor POINT"
            raise FormatError(f"line {table.line_numbers[row]}: {behaviors[row]!r} {problem}.")
    for row, _ in (open_event for starts in open_events.values() for open_event in starts):
        raise FormatError(f"line {table.line_numbers[row]}: {behaviors[row]!r} starts but never stops.")


def _build_labels(
    table: Table,
    timings: list[_EventTiming],
    options: ReadOptions,
    total_seconds: float,
    media: MediaSegment,
    mapper: FrameMapper,
) -> FileLabels:
    clock = mapper.create_clock(media.file_durations)
    _check_file_position(table, media, clock, mapper)
    extra_columns = []
    for name, cells in zip(table.header, map(list, table.columns), strict=True):
        key = to_name_key(name)
        if _STANDARD_COLUMN_PATTERN.fullmatch(key) or _MODIFIER_PATTERN.fullmatch(key) or not any(cells):
            continue
        if len(set(cells)) > 1 or is_label_validity_field(name):
            extra_columns.append((name, cells))
        else:  # an independent variable, which describes the whole observation
            mapper.add_note(f"Ignored the column {name!r}.")
    subjects, behaviors = table.get_cells("subject"), table.get_cells("behavior")
    modifiers = _parse_modifier_columns(table)
    events = []
    for row, start, stop, is_point in timings:
        attributes = (*modifiers[row], *(MarkAttribute(field, cells[row]) for field, cells in extra_columns))
        location = f"line {table.line_numbers[row]}"
        events.append(BorisEvent(location, subjects[row], behaviors[row], attributes, start, stop, is_point))
    reviewed_spans = _find_reviewed_spans(table, total_seconds, media, clock, options, mapper)
    return convert_events_to_labels(events, media, clock, reviewed_spans, options, mapper)


def _find_reviewed_spans(
    table: Table,
    total_seconds: float,
    media: MediaSegment,
    clock: MediaClock,
    options: ReadOptions,
    mapper: FrameMapper,
) -> Spans:
    coded_seconds = parse_number(table.get_cells("codingduration", "observationduration")[0])
    timebase, stop_frame = mapper.timebase, count_observed_frames(media, clock, mapper)
    # The export gives the total coded duration over all files, but not the coded interval.
    expected_seconds = timebase.frame_edges[stop_frame] + total_seconds - media.duration_seconds
    min_seconds = expected_seconds - END_TOLERANCE_FRAMES / timebase.fps - 0.001
    if coded_seconds is not None and coded_seconds < min_seconds and not options.gaps_absent:
        mapper.add_note(f"Only {coded_seconds:g} s of the video were coded, so no absence is assumed.")
        return EMPTY_SPANS
    return Spans.from_interval(0, stop_frame, PRESENT)
