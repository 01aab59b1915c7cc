"""Comparison of a second read with the project's labels, for adjudication."""

from dataclasses import dataclass

from ..drafts.annotations import VideoAnnotations
from ..tracks.labels import NO_LABELS, SETTLED_SOURCES, filter_origin_ids, find_contradictions
from ..tracks.spans import EMPTY_SPANS, PRESENT, Spans
from ..tracks.tools import Track, TrackGroup


@dataclass(frozen=True)
class ReadComparison:
    reader: str
    states: dict[int, Spans]  # by track id

    @staticmethod
    def from_reader(annotations: VideoAnnotations, reader: str) -> ReadComparison:
        labels = annotations.project.history.read_tracks(annotations.video.id, annotations.project.layers[reader])
        states = {track.id: labels.get(track.id, NO_LABELS).states for track in annotations.tracks}
        return ReadComparison(reader, states)

    def format_disagreement(self, annotations: VideoAnnotations, row: Track, frame: int) -> str:
        """Return a status message with the second read's state of `row` at `frame`, and the keys that resolve it."""
        if row.group != TrackGroup.PHASES:
            state = "present" if self.states[row.id].get_values_at(frame) == PRESENT else "absent"
            return f"{self.reader} says {row.name} is {state}. Enter keeps the first read, and T takes theirs."
        first_read_phase = annotations.get_phase_at(frame)
        keep_hint = f"Enter keeps {first_read_phase.name if first_read_phase else 'the first read'}"
        for digit, phase in enumerate(annotations.phases, 1):
            if self.states[phase.id].get_values_at(frame) == PRESENT:
                return f"{self.reader} says {phase.name}. {keep_hint}, and {digit} takes theirs."
        return f"{self.reader} rules this phase out. {keep_hint}, and a digit sets another."

    def find_unresolved_disagreements(self, annotations: VideoAnnotations, row: Track) -> Spans:
        """Return the frames of `row` where the reads differ and the label was not rechecked or adjudicated."""
        disagreements, settled_origin_ids = EMPTY_SPANS, filter_origin_ids(SETTLED_SOURCES, annotations.origins)
        for track in annotations.get_row_tracks(row):
            labels = annotations.labels[track.id]
            settled = labels.select_frames_by_origin(settled_origin_ids)
            unresolved = find_contradictions(labels.states, self.states[track.id]).subtract(settled)
            disagreements = disagreements.overlay(unresolved.with_values(PRESENT))
        return disagreements
