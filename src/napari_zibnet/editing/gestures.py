"""The labels that each edit stores, shared by the GUI and the Python API."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..drafts.annotations import VideoAnnotations
from ..errors import ZibnetError
from ..project.history import Edit, LabelWrite
from ..project.store import Store
from ..project.video_repository import VideoRecord
from ..tracks.labels import NO_LABELS, LabelOrigin, LabelSource, LabelTrack
from ..tracks.spans import ABSENT, PRESENT, Spans
from ..tracks.timebase import Timebase, format_timestamp
from ..tracks.tools import Track, TrackGroup

type Span = tuple[int, int]  # frames, half-open


class NothingToDoError(ZibnetError):
    """The gesture does not apply at the current position or selection."""


@dataclass(frozen=True)
class SpanMark:
    """One state for a span of one track."""

    track: Track
    start: int
    stop: int
    state: int


def format_time_range(timebase: Timebase, start: int, stop: int) -> str:
    return f"{format_timestamp(timebase.frame_edges[start])}–{format_timestamp(timebase.frame_edges[stop])}"


def write_labels_batch(
    project: Store, states: Mapping[tuple[VideoRecord, Track], Spans], origin: LabelOrigin, description: str
) -> Edit | None:
    """Store PRESENT and ABSENT spans as one undo step. A confirmation replaces no label, except in adjudication."""

    def iter_writes() -> Iterator[LabelWrite]:
        for (video, track), spans in states.items():
            address = project.history.get_label_address(video.id, track.id)
            if origin.source == LabelSource.CONFIRMED and len(spans) and not project.layer.is_adjudicating:
                spans = spans.subtract(project.history.read_labels(address, *spans.extent).states)
            yield LabelWrite(address, spans, LabelTrack.from_states(spans))

    return project.apply_edit(description, iter_writes(), {0: origin})


def write_labels(
    project: Store, video: VideoRecord, states: Mapping[Track, Spans], source: LabelSource, description: str
) -> Edit | None:
    origin = LabelOrigin(source, is_span_confirmation=source == LabelSource.CONFIRMED)
    return write_labels_batch(project, {(video, track): spans for track, spans in states.items()}, origin, description)


def store_mark(project: Store, video: VideoRecord, mark: SpanMark, detail: str = "") -> Edit | None:
    description = f"{mark.track.name} {'present' if mark.state == PRESENT else 'absent'}" + (detail and f", {detail}")
    states = {mark.track: Spans.from_interval(mark.start, mark.stop, mark.state)}
    return write_labels(project, video, states, LabelSource.CORRECTED, description)


def clear_labels(project: Store, video: VideoRecord, tracks: Sequence[Track], span: Span) -> Edit | None:
    region, track_ids = Spans.from_interval(*span, PRESENT), {track.id for track in tracks}
    if any(track.group == TrackGroup.PHASES for track in tracks):
        track_ids |= {track.id for track in project.tools.get_user_tracks() if track.group == TrackGroup.PHASES}
    addresses = (project.history.get_label_address(video.id, track_id) for track_id in sorted(track_ids))
    writes = [LabelWrite(address, region, NO_LABELS) for address in addresses]
    return project.apply_edit("Return to unreviewed", writes, {})


def clip_to_analyzed(annotations: VideoAnnotations, region: Spans) -> Spans:
    return region.subtract(annotations.timebase.samples_to_spans(annotations.is_awaiting_analysis))


def _require_scores(annotations: VideoAnnotations, tracks: Sequence[Track], region: Spans) -> None:
    """Raise if a frame of `region` has no label and is blank only because analysis or scores are missing."""
    is_missing = annotations.find_missing_scores()
    for track in tracks:
        unscored_spans = annotations.timebase.samples_to_spans(is_missing[:, annotations.get_column(track)])
        if not len(unknown_spans := unscored_spans.intersect(region).subtract(annotations.labels[track.id].states)):
            continue
        if annotations.expects_scores:
            raise ZibnetError(
                f"The analysis of {annotations.video.name} has not got there yet, so there is nothing to confirm. "
                "Wait for it or analyze it, or mark each tool yourself."
            )
        raise ZibnetError(
            f"The imported scores do not cover {track.name} at frame {unknown_spans.starts[0]} of "
            f"{annotations.video.name}, so there is nothing to confirm. "
            "Import scores for it, use a model and analyze it, or mark each tool yourself."
        )


def confirm_displayed(annotations: VideoAnnotations, tracks: Sequence[Track], region: Spans) -> Edit | None:
    """Store the displayed states of `tracks` within `region` as confirmed labels."""
    _require_scores(annotations, tracks, region)
    names = dict.fromkeys("phases" if track.group == TrackGroup.PHASES else track.name for track in tracks)
    track_names = "all tools" if set(tracks) >= set(annotations.tools) else ", ".join(names)
    span_count_text = f" in {len(region)} pieces" if len(region) > 1 else ""
    description = f"{track_names} confirmed, {format_time_range(annotations.timebase, *region.extent)}{span_count_text}"
    states = {track: annotations.get_effective_states(track, region) for track in tracks}
    # A frame that displays no phase only lacks a draft, so no phase is stored as absent.
    states |= {track: states[track].select_value(PRESENT) for track in tracks if track.group == TrackGroup.PHASES}
    return write_labels(annotations.project, annotations.video, states, LabelSource.CONFIRMED, description)


def create_flip_mark(
    annotations: VideoAnnotations, track: Track, span: Span, reference_frame: int | None = None
) -> SpanMark:
    """Return a mark that inverts the state at `reference_frame`, or the majority state of `span` if that is None."""
    start, stop = span if reference_frame is None else (reference_frame, reference_frame + 1)
    is_present = 2 * annotations.get_segments(track).clip(start, stop).total_length > stop - start
    return SpanMark(track, *span, ABSENT if is_present else PRESENT)


def create_phase_mark(annotations: VideoAnnotations, phase: Track, start: int) -> SpanMark:
    """Return a mark that sets `phase` from frame `start` to the next displayed phase boundary."""
    return SpanMark(phase, start, annotations.get_segment_at(phase, start)[1], PRESENT)


def _require_non_phase(track: Track) -> None:
    if track.group == TrackGroup.PHASES:
        raise NothingToDoError("One phase always holds, so set another in its place.")


def create_segment_deletion_mark(annotations: VideoAnnotations, track: Track, frame: int) -> SpanMark:
    _require_non_phase(track)
    segment = annotations.get_segments(track).find_span_at(frame)
    if segment is None:
        raise NothingToDoError(f"There is no {track.name} segment here.")
    return SpanMark(track, *segment, ABSENT)


def create_gap_fill_mark(annotations: VideoAnnotations, track: Track, frame: int) -> SpanMark:
    _require_non_phase(track)
    gap = annotations.get_effective_states(track).select_value(ABSENT).find_span_at(frame)
    if gap is None or gap[0] == 0 or gap[1] == annotations.timebase.frame_count:
        raise NothingToDoError(f"This is not a gap between two {track.name} segments.")
    return SpanMark(track, *gap, PRESENT)


def find_nearest_boundary(annotations: VideoAnnotations, track: Track, frame: int) -> int | None:
    boundaries = annotations.get_boundaries(track)
    return int(boundaries[np.abs(boundaries - frame).argmin()]) if len(boundaries) else None


def create_boundary_mark(
    annotations: VideoAnnotations, track: Track, boundary: int, target_frame: int
) -> SpanMark | None:
    """Return a mark that moves `boundary` to `target_frame`, or None if there is nothing to extend."""
    if target_frame == boundary:
        return None
    # The segment or gap that contains `source_frame` is extended over `span`.
    source_frame = boundary - 1 if target_frame > boundary else boundary
    span = min(boundary, target_frame), max(boundary, target_frame)
    if track.group == TrackGroup.PHASES:
        phase = annotations.get_phase_at(source_frame)
        return SpanMark(phase, *span, PRESENT) if phase else None
    is_present = annotations.get_display_state_at(track, source_frame).is_present
    return SpanMark(track, *span, PRESENT if is_present else ABSENT)


def create_nearest_boundary_mark(annotations: VideoAnnotations, track: Track, target_frame: int) -> SpanMark:
    boundary = find_nearest_boundary(annotations, track, target_frame)
    mark = None if boundary is None else create_boundary_mark(annotations, track, boundary, target_frame)
    if mark is None:
        raise NothingToDoError(f"{track.name} has no boundary to pull here.")
    return mark
