"""Conversion between labels and the formats that mark only presence, in which a gap means absent.

Each tool's unreviewed spans are written to an extra track, so that they are never read as absent.
"""

from collections import defaultdict
from collections.abc import Iterable

from ..errors import FormatError
from ..tracks.spans import ABSENT, EMPTY_SPANS, PRESENT, UNREVIEWED, Spans
from ..tracks.tools import PREDICTED_PREFIX, UNREVIEWED_PREFIX, to_name_key
from .base import ExportContents, FileLabels, ReadOptions
from .marks import MarkedTrack, MarkInterpreter
from .phase_marks import group_ranges_by_phase, is_phase_track


def build_human_tracks(contents: ExportContents) -> dict[str, Spans]:
    """Return each tool's present spans, and its unreviewed spans, if any, under a prefixed name."""
    full_span = Spans.from_interval(0, contents.timebase.frame_count, PRESENT)
    human = {tool: contents.labels.get_human_track(tool).states for tool in contents.independent_track_names}
    gaps = {UNREVIEWED_PREFIX + tool: full_span.subtract(track) for tool, track in human.items()}
    present = {tool: track.select_value(PRESENT) for tool, track in human.items()}
    return present | {name: spans for name, spans in gaps.items() if len(spans)}


def build_predicted_tracks(contents: ExportContents) -> dict[str, Spans]:
    states = {tool: contents.labels.get_predicted_track(tool).states for tool in contents.independent_track_names}
    tracks = {tool: spans.select_value(PRESENT) for tool, spans in states.items()}
    return {PREDICTED_PREFIX + tool: track for tool, track in tracks.items() if len(track)}


def convert_marks_to_labels(
    tracks: Iterable[MarkedTrack], options: ReadOptions, notes: Iterable[str] = ()
) -> FileLabels:
    """Return the labels of `tracks`. A gap is absent only within the `reviewed_spans` of one of the tool's tracks."""
    name_by_key: dict[str, str] = {}
    ranges: dict[tuple[str, int], list[tuple[int, int]]] = defaultdict(list)
    reviewed_spans: dict[str, Spans] = defaultdict(lambda: EMPTY_SPANS)
    phases: dict[str, Spans] = {}
    notes = list(notes)
    for track in tracks:
        is_human = not track.name.startswith(UNREVIEWED_PREFIX)
        unprefixed_track = track if is_human else _strip_unreviewed_prefix(track)
        if unprefixed_track.name.startswith(PREDICTED_PREFIX) or not to_name_key(track.name):
            continue
        if is_phase_track(unprefixed_track):
            if options.is_ignored(unprefixed_track.name):
                notes.append(f"Ignored {unprefixed_track.name!r}.")
            elif is_human:
                for phase, marked_ranges in group_ranges_by_phase(unprefixed_track, options).items():
                    phases[phase] = Spans.union(marked_ranges).overlay(phases.get(phase, EMPTY_SPANS))
            continue
        interpreter = MarkInterpreter(unprefixed_track, options)
        notes += interpreter.notes
        for tool in interpreter.reviewed_tools if is_human else ():
            name_by_key.setdefault(to_name_key(tool), tool)
            reviewed_spans[to_name_key(tool)] = reviewed_spans[to_name_key(tool)].overlay(track.reviewed_spans)
        for (tool, state), marked_ranges in interpreter.ranges_by_tool_state.items():
            ranges[to_name_key(tool), state if is_human else UNREVIEWED] += marked_ranges
            if is_human:
                name_by_key.setdefault(to_name_key(tool), tool)
    labels, has_assumed_absence = {}, False
    for key, tool in name_by_key.items():
        gaps = EMPTY_SPANS if options.gaps_absent is False else reviewed_spans[key].with_values(ABSENT)
        absent = Spans.union(ranges[key, ABSENT], ABSENT).overlay(gaps).subtract(Spans.union(ranges[key, UNREVIEWED]))
        labels[tool] = Spans.union(ranges[key, PRESENT]).overlay(absent)
        has_assumed_absence |= len(gaps) > 0
    gap_state = "absent" if has_assumed_absence else "unreviewed"
    notes.append(f"This format marks only presence; its gaps are taken as {gap_state}.")
    if conflicting_names := labels.keys() & phases.keys():
        raise FormatError(f"it has {min(conflicting_names)!r} both as a tool and as a phase.")
    return FileLabels.from_states(labels | phases, notes, phases)


def _strip_unreviewed_prefix(track: MarkedTrack) -> MarkedTrack:
    marks = [
        mark._replace(attributes=tuple(item for item in mark.attributes if item.value != track.name))
        for mark in track.marks
    ]
    return MarkedTrack(track.name.removeprefix(UNREVIEWED_PREFIX), marks, track.reviewed_spans)
