"""The report's statistics for one video."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..drafts.annotations import VideoAnnotations
from ..drafts.computation import DraftEngine
from ..project.flags import get_flagged_frames, get_flags
from ..project.store import Store
from ..project.video_repository import VideoRecord
from ..review.draft_quality import DraftQuality, assess_draft
from ..review.quality import ErrorEstimate
from ..tracks.labels import NO_LABELS
from ..tracks.spans import ABSENT, EMPTY_SPANS, PRESENT, Spans, overlay_spans
from ..tracks.tools import PHASE_GROUP_NAME, Track
from .timeline import TimelineChart, build_chart_row
from .usage import FrameStatus, StatusDurations, TrackUsage, compute_statuses, restrict_to_phase, select_frames


@dataclass(frozen=True)
class OperationSummary:
    """One video's totals. It holds no per-frame or per-sample array, so that a large study fits in memory."""

    name: str
    duration_seconds: float
    tools: dict[Track, TrackUsage]
    phases: dict[Track, TrackUsage]
    phase_durations: StatusDurations  # of the union of the phases
    tools_by_phase: dict[Track | None, dict[Track, TrackUsage]]  # phases that occur, and None for frames without one
    spot_check: dict[str, ErrorEstimate]  # by tool name, for the current draft
    withheld_reasons: dict[str, str]  # by tool name, why a spot-checked video has no estimate for it
    flag_count: int
    flagged_seconds: float
    timeline: TimelineChart

    @property
    def tool_durations(self) -> StatusDurations:
        return sum((usage.durations for usage in self.tools.values()), StatusDurations())


def summarize_operation(
    project: Store, video: VideoRecord, name: str, tools: Sequence[Track], phases: Sequence[Track]
) -> OperationSummary:
    timebase = project.videos.get_timebase(video)
    labels = _get_label_states(project, video, tools, phases)
    has_unreviewed = any(states.total_length < video.frames for states in labels.values())
    # The draft is slow to compute, and a fully reviewed video needs none.
    annotations = DraftEngine().load_annotations(project, video) if has_unreviewed else None
    statuses = {
        track: compute_statuses(states, _get_draft_spans(annotations, track), video.frames)
        for track, states in labels.items()
    }
    quality = assess_draft(annotations) if annotations else DraftQuality({}, {})
    phase_union_statuses = (
        _merge_phase_statuses([statuses[phase] for phase in phases], video.frames) if phases else EMPTY_SPANS
    )
    rows = [build_chart_row(tool.name, {tool: statuses[tool]}, statuses[tool], timebase) for tool in tools]
    if phases:
        rows.insert(
            0,
            build_chart_row(
                PHASE_GROUP_NAME, {phase: statuses[phase] for phase in phases}, phase_union_statuses, timebase
            ),
        )
    statuses_by_phase: dict[Track | None, dict[Track, Spans]] = {
        phase: {tool: restrict_to_phase(statuses[tool], statuses[phase]) for tool in tools}
        for phase in phases
        if len(select_frames(statuses[phase], FrameStatus.PRESENT, FrameStatus.PREDICTED_PRESENT))
    }
    if len(no_phase_spans := select_frames(phase_union_statuses, FrameStatus.ABSENT, FrameStatus.UNKNOWN)):
        statuses_by_phase[None] = {tool: statuses[tool].intersect(no_phase_spans) for tool in tools}
    flagged = get_flagged_frames(project, video)
    return OperationSummary(
        name=name,
        duration_seconds=timebase.duration,
        tools={tool: TrackUsage.from_statuses(statuses[tool], timebase) for tool in tools},
        phases={phase: TrackUsage.from_statuses(statuses[phase], timebase) for phase in phases},
        phase_durations=StatusDurations.from_statuses(phase_union_statuses, timebase),
        tools_by_phase={
            phase: {tool: TrackUsage.from_statuses(spans, timebase) for tool, spans in tool_statuses.items()}
            for phase, tool_statuses in statuses_by_phase.items()
        },
        spot_check=quality.estimates,
        withheld_reasons=quality.withheld_reasons,
        flag_count=len(get_flags(project, video)),
        flagged_seconds=timebase.sum_seconds(flagged.starts, flagged.stops),
        timeline=TimelineChart(timebase.duration, rows),
    )


def _get_label_states(
    project: Store, video: VideoRecord, tools: Sequence[Track], phases: Sequence[Track]
) -> dict[Track, Spans]:
    stored = project.history.read_tracks(video.id)
    labels = {track: stored.get(track.id, NO_LABELS).states for track in (*tools, *phases)}
    # A phase that was added later is unlabelled where another phase is present, and counts as absent there.
    has_phase = overlay_spans(EMPTY_SPANS, *(labels[phase].select_value(PRESENT) for phase in phases))
    return labels | {phase: labels[phase].overlay(has_phase.with_values(ABSENT)) for phase in phases}


def _get_draft_spans(annotations: VideoAnnotations | None, track: Track) -> Spans:
    if annotations is None or annotations.find_track(track.id) is None:
        return EMPTY_SPANS
    return annotations.draft.to_spans(annotations.get_column(track), annotations.timebase)


def _merge_phase_statuses(phases: Sequence[Spans], frame_count: int) -> Spans:
    """Return the statuses of the union of `phases`. A frame is ABSENT only if every phase is labelled absent."""
    present = [phase.select_value(FrameStatus.PRESENT) for phase in phases]
    predicted = [phase.select_value(FrameStatus.PREDICTED_PRESENT) for phase in phases]
    undecided = [select_frames(phase, FrameStatus.PREDICTED_ABSENT, FrameStatus.UNKNOWN) for phase in phases]
    unknown = overlay_spans(*undecided).with_values(FrameStatus.UNKNOWN)
    return overlay_spans(*present, *predicted, unknown, Spans.from_interval(0, frame_count, FrameStatus.ABSENT))
