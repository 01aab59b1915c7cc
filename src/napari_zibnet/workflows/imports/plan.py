"""The contents of a planned import, and their differences from the stored labels."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from ...project.store import Store
from ...project.video_repository import VideoRecord
from ...tracks.labels import NO_LABELS, LabelOrigin, LabelTrack, find_contradictions
from ...tracks.spans import ABSENT, EMPTY_SPANS, PRESENT, Spans, overlay_spans
from ...tracks.tools import TrackGroup, to_name_key


@dataclass
class ImportPlan:
    """The contents of the label files, keyed by video and by the project's track names."""

    tracks: dict[VideoRecord, dict[str, LabelTrack]] = field(default_factory=dict)
    origins: dict[LabelOrigin, int] = field(default_factory=dict)
    scores: dict[VideoRecord, dict[str, np.ndarray]] = field(default_factory=dict)
    new_tools: dict[str, str] = field(default_factory=dict)  # by name key
    new_phases: dict[str, str] = field(default_factory=dict)  # by name key
    flags: dict[VideoRecord, LabelTrack] = field(default_factory=dict)
    reader_name: str | None = None  # if set, the labels are imported as this reader's second read
    report_lines: list[str] = field(default_factory=list)
    conflict_frame_count: int = 0  # frames that conflict with stored labels, summed over tracks

    @property
    def layer_description(self) -> str:
        return f"the read by {self.reader_name}" if self.reader_name else "the project's"


def list_phase_names(project: Store, plan: ImportPlan) -> list[str]:
    existing = [track.name for track in project.tools.get_user_tracks() if track.group == TrackGroup.PHASES]
    return list(dict.fromkeys([*existing, *plan.new_phases.values()]))


def compute_video_diffs(project: Store, plan: ImportPlan, video: VideoRecord) -> dict[str, TrackImportDiff]:
    """Compare the planned labels of `video` with the stored ones, by track name. A new reader has none stored."""
    reader_keys = map(str.casefold, project.layers.get_reader_layers())
    is_new_reader = plan.reader_name and plan.reader_name.casefold() not in reader_keys
    layer = project.layers[plan.reader_name] if plan.reader_name and not is_new_reader else None
    labels_by_track_id = {} if is_new_reader else project.history.read_tracks(video.id, layer)
    stored = {track.name: labels_by_track_id.get(track.id, NO_LABELS) for track in project.tools.get_user_tracks()}
    # Since planning, another process may have added the track with a different spelling.
    name_by_key = {to_name_key(name): name for name in stored}
    incoming = {name_by_key.get(to_name_key(name), name): track for name, track in plan.tracks[video].items()}
    # Phases are mutually exclusive, so a conflict in one phase applies to all of them.
    phases = list_phase_names(project, plan)
    phase_states = (_get_exclusive_phase_states(tracks, phases) for tracks in (incoming, stored))
    phase_conflicts = overlay_spans(EMPTY_SPANS, *map(find_contradictions, *phase_states, strict=True))
    diffs = {}
    for name, track in incoming.items():
        states, stored_states = track.states, stored.get(name, NO_LABELS).states
        conflicts = phase_conflicts.intersect(states) if name in phases else find_contradictions(states, stored_states)
        diffs[name] = TrackImportDiff(track, stored_states, conflicts)
    return diffs


@dataclass(frozen=True)
class TrackImportDiff:
    """One track's incoming labels, its stored states, and the spans where they conflict."""

    incoming: LabelTrack
    stored: Spans
    conflicts: Spans

    def get_labels_to_write(self, *, overwrite: bool) -> LabelTrack:
        """Return the incoming labels to store. Matching stored labels are retained, with their annotators."""
        retained_spans = self.stored.subtract(self.conflicts) if overwrite else self.stored.overlay(self.conflicts)
        return self.incoming.subtract(retained_spans)


def _get_exclusive_phase_states(tracks: Mapping[str, LabelTrack], phases: Collection[str]) -> list[Spans]:
    """Return the states of each of `phases`, marked absent wherever another phase is present."""
    states = [tracks.get(phase, NO_LABELS).states for phase in phases]
    any_phase_spans = overlay_spans(EMPTY_SPANS, *(spans.select_value(PRESENT) for spans in states))
    return [spans.overlay(any_phase_spans.with_values(ABSENT)) for spans in states]
