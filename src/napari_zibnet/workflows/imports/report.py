"""The import report, with lines per video and track."""

from collections.abc import Mapping

from ...project.store import Store
from ...project.video_repository import VideoRecord
from ...tracks.spans import ABSENT, PRESENT, Spans, overlay_spans
from ...tracks.timebase import Timebase
from .plan import ImportPlan, TrackImportDiff, list_phase_names

type DiffsByTrack = Mapping[str, TrackImportDiff]


def format_import_report(project: Store, plan: ImportPlan, diffs: Mapping[VideoRecord, DiffsByTrack]) -> list[str]:
    lines, phases = [], list_phase_names(project, plan)
    if plan.reader_name:
        lines.append(f"As the second read by {plan.reader_name}; the project's labels stay as they are.")
    for video, video_diffs in diffs.items():
        timebase = project.videos.get_timebase(video)
        phase_diffs = {name: diff for name, diff in video_diffs.items() if name in phases}
        tool_diffs = {name: diff for name, diff in video_diffs.items() if name not in phases}
        if tool_diffs or not phase_diffs:
            lines += _format_tool_lines(plan, video, timebase, tool_diffs)
        if phase_diffs:
            lines += _format_phase_lines(plan, video, timebase, phase_diffs)
    lines += [f"{video.name}: spans flagged as unsure: {len(flags.table)}." for video, flags in plan.flags.items()]
    for kind, names in (("tools", plan.new_tools), ("phases", plan.new_phases)):
        if names:
            lines.append(f"New {kind}: {', '.join(names.values())}.")
    return lines


def _format_tool_lines(plan: ImportPlan, video: VideoRecord, timebase: Timebase, diffs: DiffsByTrack) -> list[str]:
    total_frames = sum(diff.incoming.states.total_length for diff in diffs.values())
    known_frames = sum(diff.incoming.states.intersect(diff.stored).total_length for diff in diffs.values())
    conflict_frames = sum(diff.conflicts.total_length for diff in diffs.values())
    subject = f"labels, summed over {len(diffs)} tools" if len(diffs) > 1 else "labels"
    summary = _format_summary(plan, video, subject, total_frames, known_frames, conflict_frames)
    return [summary, *(_format_tool_line(name, diff.incoming.states, timebase) for name, diff in diffs.items())]


def _format_phase_lines(plan: ImportPlan, video: VideoRecord, timebase: Timebase, diffs: DiffsByTrack) -> list[str]:
    labelled = overlay_spans(*(diff.incoming.states for diff in diffs.values()))
    new_spans = overlay_spans(*(diff.get_labels_to_write(overwrite=False).states for diff in diffs.values()))
    conflicts = overlay_spans(*(diff.conflicts for diff in diffs.values()))
    total_frames = labelled.total_length
    known_frames = total_frames - new_spans.total_length
    lines = [_format_summary(plan, video, "phases", total_frames, known_frames, conflicts.total_length)]
    for name, diff in diffs.items():
        present = diff.incoming.states.select_value(PRESENT)
        lines.append(f"  {name}: {timebase.sum_seconds(present.starts, present.stops):,.1f} s.")
    return lines


def _format_summary(
    plan: ImportPlan, video: VideoRecord, subject: str, total_frames: int, known_frames: int, conflict_frames: int
) -> str:
    """Summarize new, matching and conflicting time. `known_frames` are those that have a stored label."""
    frame_seconds = video.seconds / video.frames
    line = f"{video.name}: {(total_frames - known_frames) * frame_seconds:,.1f} s of new {subject}"
    if known_frames:
        line += f"; {(known_frames - conflict_frames) * frame_seconds:,.1f} s agree with {plan.layer_description}"
        line += f", {conflict_frames * frame_seconds:,.1f} s differ"
    return line + "."


def _format_tool_line(tool: str, states: Spans, timebase: Timebase) -> str:
    unreviewed = Spans.from_interval(0, timebase.frame_count, PRESENT).subtract(states)
    parts = {"present": states.select_value(PRESENT), "absent": states.select_value(ABSENT), "unreviewed": unreviewed}
    seconds = (f"{timebase.sum_seconds(spans.starts, spans.stops):,.1f} s {state}" for state, spans in parts.items())
    return f"  {tool}: {', '.join(seconds)}."
