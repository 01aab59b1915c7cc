"""Phases in the span-marking formats: one track whose values are phase names, and whose gaps are unreviewed."""

from collections import defaultdict

from ..errors import FormatError
from ..tracks.spans import UNREVIEWED
from ..tracks.tools import PREDICTED_PREFIX, to_name_key
from .base import ExportContents, ReadOptions
from .field_names import PHASE_FIELDS, create_ambiguity_error, is_metadata_field, is_phase_field
from .marks import MarkedTrack, parse_state_value

type PhaseSpan = tuple[int, int, str]  # (start frame, stop frame, phase name)


def list_phase_spans(contents: ExportContents, *, predicted: bool = False) -> list[PhaseSpan]:
    spans = contents.get_phase_index_spans(predicted=predicted)
    return [(start, stop, contents.phase_names[index]) for start, stop, index in spans]


def build_phase_tracks(contents: ExportContents) -> dict[str, list[PhaseSpan]]:
    """Return the human and the predicted phase track by name, omitting an empty one."""
    tool_keys = set(map(to_name_key, contents.independent_track_names))
    name = next((name for name in PHASE_FIELDS if to_name_key(name) not in tool_keys), None)
    if name is None:
        raise FormatError(f"Tools are named {', '.join(PHASE_FIELDS)}, so the phase track has no name. Rename one.")
    tracks = {name: list_phase_spans(contents), PREDICTED_PREFIX + name: list_phase_spans(contents, predicted=True)}
    return {name: spans for name, spans in tracks.items() if spans}


def is_phase_name(value: str, options: ReadOptions) -> bool:
    is_placeholder = not to_name_key(value) or parse_state_value(value) == UNREVIEWED
    return options.is_phase(value) or not (is_placeholder or value.startswith(PREDICTED_PREFIX))


def is_phase_track(track: MarkedTrack) -> bool:
    """Return whether `track` holds phases. A tool named Phase does not: its marks have no other value."""
    values = {to_name_key(attribute.value) for mark in track.marks for attribute in mark.attributes}
    return is_phase_field(track.name) and bool(values - {"", to_name_key(track.name)} or track.phase_choices)


def group_ranges_by_phase(track: MarkedTrack, options: ReadOptions) -> dict[str, list[tuple[int, int]]]:
    """Return the frame ranges of each phase, in the order of `track.phase_choices` and then of first use."""
    ranges: dict[str, list[tuple[int, int]]] = defaultdict(list, {choice: [] for choice in track.phase_choices})
    for start, stop, attributes in track.marks:
        values = [item for item in attributes if item.value.strip() and not options.is_ignored(item.field)]
        informative = [item for item in values if is_phase_field(item.field) or not is_metadata_field(item.field)]
        informative = sorted(dict.fromkeys(informative), key=lambda item: not is_phase_field(item.field))
        if len(informative) > 1:
            field, value = informative[1]
            raise create_ambiguity_error(f"{field!r} of {track.name!r}", field, [value])
        if informative:
            ranges[informative[0].value.strip()].append((start, stop))
    return {phase: phase_ranges for phase, phase_ranges in ranges.items() if is_phase_name(phase, options)}
