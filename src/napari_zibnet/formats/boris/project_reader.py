"""Reader for BORIS project files.

An event's time is the first player's time, cumulative across its files, plus the observation's time offset.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from math import inf
from pathlib import Path
from typing import Any

from ...errors import FormatError
from ...tracks.spans import EMPTY_SPANS, PRESENT, Spans
from ..base import FileLabels, ReadOptions, VideoEntry, append_omission_notes, get_media_stem
from ..field_names import is_label_validity_field
from ..frame_mapping import FrameMapper
from ..marks import MarkAttribute, MarkedTrack
from ..media_clock import MediaClock
from .events import BorisEvent, convert_events_to_labels, parse_modifiers
from .media import MediaSegment, count_observed_frames, create_playlist_entry

_FIRST_PLAYER = "1"


@dataclass(frozen=True)
class _Observation:
    name: str
    fields: dict[str, Any]
    ethogram: dict[str, Any]  # by behavior code

    @property
    def files_by_player(self) -> dict[str, list[str]]:
        return {player: files for player, files in self.fields["file"].items() if files}

    @property
    def time_offset(self) -> float:
        return float(self.fields.get("time offset") or 0)

    def get_media_info(self, key: str) -> dict[str, Any]:
        return self.fields.get("media_info", {}).get(key) or {}


def is_document(document: Any) -> bool:
    return isinstance(document, dict) and "observations" in document and "behaviors_conf" in document


def read(path: Path, document: dict[str, Any], options: ReadOptions) -> list[VideoEntry]:
    ethogram = {behavior["code"]: behavior for behavior in document["behaviors_conf"].values()}
    entries, omissions = [], []
    for name, fields in document["observations"].items():
        observation = _Observation(name, fields, ethogram)
        if reason := _get_skip_reason(observation, options):
            omissions.append(f"Skipped the observation {name!r}: {reason}.")
            continue
        entries += [_create_player_entry(observation, player, options) for player in observation.files_by_player]
    return append_omission_notes(entries, omissions)


def _get_skip_reason(observation: _Observation, options: ReadOptions) -> str | None:
    if options.is_ignored(observation.name):
        return "it was to be ignored"
    if observation.fields["type"] != "MEDIA":
        return f"it is of the type {observation.fields['type']!r}, so its times are not a video's"
    if _FIRST_PLAYER not in observation.files_by_player:
        return "it names no video"
    return None if observation.fields["events"] else "it has no events, so perhaps nobody looked"


def _create_player_entry(observation: _Observation, player: str, options: ReadOptions) -> VideoEntry:
    files, is_first_player = observation.files_by_player[player], player == _FIRST_PLAYER
    durations = [float(observation.get_media_info("length").get(file) or 0) for file in files]
    offset_seconds = 0 if is_first_player else float(observation.get_media_info("offset").get(player) or 0)
    stems = [get_media_stem(paths[0]) for key, paths in observation.files_by_player.items() if key != _FIRST_PLAYER]
    note = "{!r}, in another of BORIS's players, gets labels only if named as the video."
    notes = tuple(map(note.format, stems)) if is_first_player else ()
    if len(files) > 1 and not all(durations):
        raise FormatError(f"the observation {observation.name!r} has several files, but not their lengths.")
    times = [float(event[0]) - observation.time_offset for event in observation.fields["events"]]
    spans = [(min(times), max(times))]
    playlist = MediaSegment(offset_seconds, durations, is_first_player, is_first_player)
    read_labels = partial(_build_labels, observation, options)
    return create_playlist_entry(files, playlist, read_labels, spans, notes, is_secondary_camera=not is_first_player)


def _build_labels(
    observation: _Observation, options: ReadOptions, media: MediaSegment, mapper: FrameMapper
) -> FileLabels:
    fields, location = observation.fields, f"the observation {observation.name!r}"
    if fields.get("media_creation_date_as_offset") or observation.get_media_info("offset").get(_FIRST_PLAYER):
        raise FormatError(
            f"{location} offsets its first player, or counts from the file's date. Turn that off in BORIS."
        )
    if offset := observation.time_offset:
        mapper.add_note(f"Took the time offset of {offset:g} s off the events of {location}.")
    if any(len(event) > 4 and event[4] for event in fields["events"]):
        mapper.add_note("Ignored the events' comments.")
    variables = {name: str(value) for name, value in fields.get("independent_variables", {}).items() if value}
    for name in filter(lambda name: not is_label_validity_field(name), variables):
        mapper.add_note(f"Ignored the variable {name!r}.")
    qualifiers = tuple(MarkAttribute(name, value) for name, value in variables.items() if is_label_validity_field(name))
    events, clock = list(_iter_events(observation, qualifiers, location)), mapper.create_clock(media.file_durations)
    reviewed_spans = _find_reviewed_spans(observation, media, clock, options, mapper)
    # Every tool in the ethogram counts as reviewed, even if it has no event.
    tools = [code for code, item in observation.ethogram.items() if _is_state_behavior(item) and options.is_tool(code)]
    unused_tracks = [MarkedTrack(tool, [], reviewed_spans) for tool in tools]
    return convert_events_to_labels(events, media, clock, reviewed_spans, options, mapper, unused_tracks)


def _is_state_behavior(behavior: dict[str, Any]) -> bool:
    return "state" in behavior["type"].casefold()


def _iter_events(
    observation: _Observation, qualifiers: tuple[MarkAttribute, ...], location: str
) -> Iterator[BorisEvent]:
    """Yield the events. A state behavior's records alternate between start and stop, per subject and modifiers."""
    open_event_starts: dict[tuple[str, str, str], float] = {}
    for time, subject, code, modifiers, *_ in sorted(observation.fields["events"], key=lambda event: float(event[0])):
        if code not in observation.ethogram:
            raise FormatError(f"{location} has the behavior {code!r}, which the ethogram lacks.")
        behavior, event_key, seconds = observation.ethogram[code], (subject, code, modifiers), float(time)
        if _is_state_behavior(behavior) and event_key not in open_event_starts:
            open_event_starts[event_key] = seconds
            continue
        modifier_sets = behavior["modifiers"] if isinstance(behavior.get("modifiers"), dict) else {}
        set_names = [modifier_sets[set_id].get("name", "") for set_id in sorted(modifier_sets, key=int)]
        attributes = parse_modifiers(modifiers, set_names)
        start, is_point = open_event_starts.pop(event_key, seconds), not _is_state_behavior(behavior)
        offset = observation.time_offset
        yield BorisEvent(location, subject, code, attributes + qualifiers, start - offset, seconds - offset, is_point)
    for (_, code, _), seconds in open_event_starts.items():
        raise FormatError(f"{location}: {code!r} starts at {seconds:g} s but never stops.")


def _find_reviewed_spans(
    observation: _Observation, media: MediaSegment, clock: MediaClock, options: ReadOptions, mapper: FrameMapper
) -> Spans:
    timebase, fields = mapper.timebase, observation.fields
    observed_spans = Spans.from_interval(0, count_observed_frames(media, clock, mapper), PRESENT)
    if options.gaps_absent:
        return observed_spans
    if fields.get("media_scan_sampling_duration"):
        mapper.add_note("The observation samples the video at intervals, so no absence is assumed.")
        return EMPTY_SPANS
    start, stop = (float(seconds or 0) for seconds in fields.get("observation time interval") or (0, 0))
    if start or stop:
        mapper.add_note(f"The observation {observation.name!r} is limited in time; the rest stays unreviewed.")
    # A secondary camera may outlast the first player, and only the first player's duration was observed.
    durations = observation.get_media_info("length")
    first_player_seconds = sum(float(durations.get(file) or inf) for file in observation.files_by_player[_FIRST_PLAYER])
    end_seconds = stop or (inf if media.is_last else first_player_seconds)
    video_seconds = (clock.to_video_seconds(time - media.start_seconds) for time in (start, end_seconds))
    return observed_spans.clip(*(int(timebase.time_to_edge_index(seconds)) for seconds in video_seconds))
