"""Conversion of BORIS events, from an exported table or a project file, to labels."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate

from ...tracks.spans import EMPTY_SPANS, Spans
from ..base import FileLabels, ReadOptions
from ..frame_mapping import FrameMapper
from ..marks import MarkAttribute, MarkedSpan, MarkedTrack
from ..media_clock import MediaClock
from ..presence import convert_marks_to_labels
from .media import MediaSegment


@dataclass(frozen=True)
class BorisEvent:
    location: str  # the position in the file, for errors
    subject: str
    behavior: str
    attributes: tuple[MarkAttribute, ...]
    start_seconds: float  # on the first player's clock
    stop_seconds: float
    is_point: bool


def parse_modifiers(joined_values: str, set_names: Sequence[str] = ()) -> tuple[MarkAttribute, ...]:
    """Return one attribute per modifier set. BORIS joins the sets' values with "|"."""
    names = dict(enumerate(set_names, 1))
    values = ((number, value) for number, value in enumerate(joined_values.split("|"), 1) if value not in ("", "None"))
    return tuple(MarkAttribute(names.get(number) or f"Modifier #{number}", value) for number, value in values)


def convert_events_to_labels(
    events: Sequence[BorisEvent],
    media: MediaSegment,
    clock: MediaClock,
    reviewed_spans: Spans,
    options: ReadOptions,
    mapper: FrameMapper,
    other_tracks: Iterable[MarkedTrack] = (),
) -> FileLabels:
    marks: dict[tuple[str, bool], list[MarkedSpan]] = defaultdict(list)
    for event, stop in zip(events, _correct_automatic_stops(events, media), strict=True):
        name, attributes = event.behavior, event.attributes
        if options.is_tool(event.subject):
            name, attributes = event.subject, (MarkAttribute("Behavior", event.behavior), *attributes)
        frames = _find_frames(media.clip_span(event.start_seconds, stop), media, clock, mapper, event.location)
        marks[name, event.is_point].append(MarkedSpan(*frames, attributes))
    # A point event does not imply absence at other times.
    tracks = [
        MarkedTrack(name, track_marks, EMPTY_SPANS if is_point else reviewed_spans)
        for (name, is_point), track_marks in marks.items()
    ]
    return convert_marks_to_labels([*tracks, *other_tracks], options)


def _correct_automatic_stops(events: Sequence[BorisEvent], media: MediaSegment) -> list[float]:
    """Return each event's stop time. BORIS writes automatic stops 1 ms before the excluding event or the file's end."""
    file_ends = accumulate(media.file_durations, initial=media.start_seconds)
    boundaries_ms = {round(seconds * 1000) for seconds in (*file_ends, *(event.start_seconds for event in events))}
    stops = []
    for event in events:
        is_automatic = not event.is_point and round(event.stop_seconds * 1000) + 1 in boundaries_ms
        stops.append(event.stop_seconds + (0.001 if is_automatic else 0))
    return stops


def _find_frames(
    span: tuple[float, float] | None, media: MediaSegment, clock: MediaClock, mapper: FrameMapper, location: str
) -> tuple[int, int]:
    """Return the frame range of `span`. It is empty for an event in another file, whose behavior is still reviewed."""
    if span is None:
        return 0, 0
    start, stop = span
    if not media.is_last:  # an event may continue through trailing audio into the next file
        video_end = clock.media_starts[-1] + mapper.timebase.duration - clock.video_starts[-1]
        if start >= video_end:
            return 0, 0
        stop = min(stop, video_end)
    return mapper.find_media_frames(clock, start, stop, location)
