"""Reading label files into an `ImportPlan`, resolving their video and track names in the project."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...errors import FormatError, ZibnetError
from ...formats.base import FileLabels, ReadOptions
from ...formats.frame_mapping import FrameMapper
from ...formats.io.file_names import find_file
from ...formats.label_studio import reader as label_studio_reader
from ...formats.registry import translate_read_errors
from ...formats.tables import cholec80, quality
from ...formats.tables.row_spans import map_rows_to_frames, reaches_video_end
from ...progress import ProgressCallback, ignore_progress
from ...project.flags import MAX_NOTE_LENGTH
from ...project.store import AnyPath, Store
from ...project.video_repository import VideoRecord
from ...tracks.labels import NO_LABELS, find_contradictions
from ...tracks.smoothing import to_probabilities
from ...tracks.spans import EMPTY_SPANS, PRESENT
from ...tracks.tools import OUT_OF_BODY, TrackGroup, to_name_key, validate_track_name
from .plan import ImportPlan, compute_video_diffs, list_phase_names
from .report import format_import_report
from .video_matching import iter_video_labels, resolve_video


def plan_import(
    project: Store,
    files: Sequence[AnyPath],
    *,
    video: str | None = None,
    tool_map: Mapping[str, str] | None = None,
    options: ReadOptions | None = None,
    fallback_video: str | None = None,
    as_read: str | None = None,
    progress: ProgressCallback = ignore_progress,
) -> ImportPlan:
    """Read and validate `files` without changing the project. `tool_map` renames tools; a value of "" skips one."""
    if as_read is not None and not (as_read := as_read.strip()):
        raise ZibnetError("A second read needs its reader's name, but as_read is blank.")
    tool_map = tool_map or {}
    planner = _ImportPlanner(project, {to_name_key(source): target for source, target in tool_map.items()}, as_read)
    renamed_tools = tuple(source for source, target in tool_map.items() if target)
    options = replace(options or ReadOptions(), tool_names=renamed_tools, phase_names=tuple(tool_map))
    paths = _exclude_sidecars([Path(file) for file in files])
    for done_count, path in enumerate(paths, 1):
        if cholec80.is_scores_file_name(path):
            with translate_read_errors(path):
                record, notes = resolve_video(project, path, video, fallback_video)
                planner.notes += notes
                planner.add_scores(record, cholec80.read_scores(path, options))
        else:
            for record, labels in iter_video_labels(project, path, video, options, fallback_video):
                with translate_read_errors(path):
                    planner.add_labels(record, labels)
        progress("Reading labels", done_count, len(paths))
    return planner.finalize_plan()


def _exclude_sidecars(paths: list[Path]) -> list[Path]:
    """Drop masks and configs, which are read with their main files, and quality tables, which hold no labels."""
    given_paths = set(paths)
    json_paths = (path for path in paths if path.suffix.lower() == ".json")
    candidates = {config for path in json_paths for config in label_studio_reader.list_config_candidates(path)}
    sidecars = set(filter(label_studio_reader.is_config, candidates & given_paths))
    for path in paths:
        if (table := cholec80.get_table_for_sidecar(path)) and find_file(table) in given_paths:
            sidecars.add(path)
    paths = [path for path in paths if path not in sidecars]
    return [path for path in paths if not path.name.endswith(quality.FILE_SUFFIX)] or paths


class _ImportPlanner:
    def __init__(self, project: Store, tool_map: Mapping[str, str], reader_name: str | None) -> None:
        self.project, self.tool_map, self.plan = project, tool_map, ImportPlan(reader_name=reader_name)
        self.track_by_key = {to_name_key(tool.name): tool for tool in project.tools.get_user_tracks()}
        for track in project.tools.get_user_tracks():
            if track.group == TrackGroup.OUT_OF_BODY:  # files use the standard name even if the track was renamed
                self.track_by_key.setdefault(to_name_key(OUT_OF_BODY), track)
        self.notes: list[str] = []

    def _resolve_track_name(self, name: str, *, is_phase: bool = False) -> str | None:
        """Return the project's name for the track `name`, planning a new track if needed; None if it is skipped."""
        mapped_name = self.tool_map.get(to_name_key(name), name)
        if not mapped_name:
            self.notes.append(f"Skipped the tool {name!r}, as asked.")
            return None
        key = to_name_key(mapped_name)
        tool = self.track_by_key.get(key)
        if is_phase and (tool.group != TrackGroup.PHASES if tool else key in self.plan.new_tools):
            raise FormatError(f"its phase {name!r} has the name of a tool. Rename one of the two.")
        if tool:
            if tool.retired:
                self.notes.append(f"{tool.name} is retired: its labels are stored, but not shown.")
            return tool.name
        new_tracks = self.plan.new_phases if is_phase or key in self.plan.new_phases else self.plan.new_tools
        return new_tracks.setdefault(key, validate_track_name(mapped_name))

    def add_labels(self, video: VideoRecord, labels: FileLabels) -> None:
        self.notes += labels.notes
        origins = self.plan.origins
        origin_id_map = {}
        for origin_id, origin in labels.origins.items():
            if len(origin.note) > MAX_NOTE_LENGTH:
                raise FormatError(f"one of its notes has more than {MAX_NOTE_LENGTH:,} characters.")
            attributed_origin = replace(origin, annotator=origin.annotator or self.plan.reader_name or "")
            origin_id_map[origin_id] = origins.setdefault(attributed_origin, len(origins))
        if labels.flags:
            flags = labels.flags.remap_origins(origin_id_map)
            self.plan.flags[video] = self.plan.flags.get(video, NO_LABELS).overlay(flags)
        if not labels.tracks and labels.flags:
            return
        planned_tracks = self.plan.tracks.setdefault(video, {})
        for name, unfiltered_track in labels.tracks.items():
            if (tool := self._resolve_track_name(name, is_phase=name in labels.phase_names)) is None:
                continue
            track = labels.get_human_track(name)
            if track != unfiltered_track:
                self.notes.append("Left out the spans that are marked as predictions.")
            track = track.remap_origins(origin_id_map)
            if tool in planned_tracks:
                if len(conflicts := find_contradictions(track.states, planned_tracks[tool].states)):
                    location = f"frame {conflicts.starts[0]} of {video.name}"
                    raise FormatError(f"it disagrees with another file or column on {tool} at {location}.")
                track = planned_tracks[tool].overlay(track)
            planned_tracks[tool] = track
        self._check_phases_exclusive(video)

    def _check_phases_exclusive(self, video: VideoRecord) -> None:
        any_phase_spans = EMPTY_SPANS
        for phase in list_phase_names(self.project, self.plan):
            present = self.plan.tracks[video].get(phase, NO_LABELS).states.select_value(PRESENT)
            if len(overlap := present.intersect(any_phase_spans)):
                raise FormatError(f"{phase} and another phase both hold at frame {overlap.starts[0]} of {video.name}.")
            any_phase_spans = any_phase_spans.overlay(present)

    def add_scores(self, video: VideoRecord, matrix: cholec80.ToolMatrix) -> None:
        if self.plan.reader_name:
            raise FormatError("it holds a model's scores, which cannot be a person's second read.")
        timebase = self.project.videos.get_timebase(video)
        mapper = FrameMapper(timebase)
        row_frames = map_rows_to_frames(matrix.frames, mapper)
        # Scores that cover the whole video may come from a project with any sample rate.
        row_spans = row_frames.to_sample_spans(timebase, allow_any_rate=reaches_video_end(row_frames.frames, timebase))
        row_index_spans = row_spans.to_spans(np.arange(len(matrix.frames)))
        self.notes += [*matrix.notes, *mapper.notes]
        padded = np.vstack([to_probabilities(matrix.values), np.full(len(matrix.tool_names), np.nan)])
        sample_scores = padded[row_index_spans.get_values_at(timebase.sample_frames)]
        names = [self._resolve_track_name(name) for name in matrix.tool_names]
        self.plan.scores[video] = {name: sample_scores[:, column] for column, name in enumerate(names) if name}
        self.plan.report_lines.append(f"{video.name}: scores for {len(matrix.frames):,} samples, shown as predictions.")

    def finalize_plan(self) -> ImportPlan:
        plan = self.plan
        diffs = {video: compute_video_diffs(self.project, plan, video) for video in plan.tracks}
        for video_diffs in diffs.values():
            plan.conflict_frame_count += sum(diff.conflicts.total_length for diff in video_diffs.values())
        plan.report_lines += [*format_import_report(self.project, plan, diffs), *dict.fromkeys(self.notes)]
        return plan
