"""Adding recordings, and their sidecar label files, to a project."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np

from ..errors import Failure, ZibnetError
from ..formats.tables.cholec80 import get_table_for_sidecar
from ..progress import ProgressCallback, ignore_progress
from ..project.layers import PROJECT_LAYER
from ..project.store import AnyPath, Store
from ..project.video_files import probe_video
from ..project.video_repository import VideoRecord
from ..text import format_count
from ..video.names import get_video_stem, list_unicode_forms, to_absolute_path, validate_video_name
from ..video.recording import Video
from .dataset_layouts import find_label_files, read_layout_fps
from .discovery import SkippedPaths, find_recordings
from .imports.planning import plan_import
from .imports.storing import apply_import


@dataclass
class AddVideosResult:
    """The result of `add_videos`.

    Attributes
    ----------
    videos : list of VideoRecord
        The videos that were added, extended or already in the project.
    messages : list of str
        Report lines on the videos and their imported labels.
    label_files : list of pathlib.Path
        The sidecar label files that were imported.
    failures : list of str
        An error message for each recording or label file that could not be read.
    skipped : dict of pathlib.Path to str
        The reason for each path in a searched directory that is not a recording.
    """

    videos: list[VideoRecord] = field(default_factory=list)
    messages: list[str] = field(default_factory=list)
    label_files: list[Path] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    skipped: SkippedPaths = field(default_factory=dict)


def add_videos(
    project: Store,
    paths: Sequence[AnyPath],
    *,
    join: bool = False,
    name: str | None = None,
    fps: float | None = None,
    number_duplicates: bool = False,
    extend: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> AddVideosResult:
    """Add video files and image sequences, searching directories recursively; with `join`, as one recording.

    `fps` is the frame rate of image sequences whose layout defines none. With `extend`, a recording that has grown
    replaces its shorter version. If a recording listed in `paths` fails, nothing is added; one that was found in a
    directory is only recorded in `failures`.
    """
    name = None if name is None else validate_video_name(name)
    sources, explicit_paths = find_recordings(paths, fps, project), set(map(to_absolute_path, paths))
    recordings = [sources.recordings] if join else [[source] for source in sources.recordings]
    if name and len(recordings) > 1:
        raise ZibnetError(f"The name {name!r} can be given to only one recording, but {len(recordings)} were found.")
    first_parts = [parts[0] for parts in recordings]
    derived_names = project.videos.generate_names(first_parts)
    label_files = {source: _find_label_files(source) for source in first_parts}
    found_files = set(chain(*label_files.values()))
    result = AddVideosResult()
    for path, reason in sources.skipped.items():
        if found_files.isdisjoint([path, get_table_for_sidecar(path)]):
            result.skipped[path] = reason

    def probe_recording(parts: list[Path]) -> Video | VideoRecord:
        if extend and (shorter_video := _find_shorter_recording(project, parts[-1], name)):
            video = project.videos.extend(shorter_video, parts[-1])
            added_frame_count = video.frames - shorter_video.frames
            result.messages.append(f"Took the longer file for {video.name}: {added_frame_count:,} frames more.")
            return video
        if existing_video := project.videos.find_and_relink(parts):
            return existing_video
        project.videos.raise_if_extended(parts[-1])  # before the slow probe, which may also require `fps`
        stage, sequence_fps = f"Reading {parts[0].name}", read_layout_fps(parts[0]) or fps
        return probe_video(parts, sequence_fps, lambda fraction: progress(stage, int(fraction * 100), 100))

    def register_recording(recording: Video | VideoRecord) -> VideoRecord:
        if isinstance(recording, VideoRecord):
            rate = _format_rate(project, recording, fps)
            result.messages.append(f"{recording.name} is already in the project{rate}.")
            return recording
        derived_name = derived_names[recording.parts[0].path]
        video = project.videos.add(recording, name, derived_name=derived_name, number_duplicates=number_duplicates)
        rate = _format_rate(project, video, fps)
        result.messages += [f"Added {video.name} ({video.frames:,} frames){rate}.", *recording.warning_messages]
        result.messages += _format_gaps(project, video)
        return video

    probed = {parts[0]: probe_recording(parts) for parts in recordings if join or parts[0] in explicit_paths}
    with project.database.transaction():
        added = {first_part: register_recording(recording) for first_part, recording in probed.items()}
    for done_count, parts in enumerate(recordings):
        progress("Adding videos", done_count, len(recordings))
        try:
            result.videos.append(added.get(parts[0]) or register_recording(probe_recording(parts)))
            _import_sidecar_labels(project, result.videos[-1], label_files[parts[0]], result)
        except ZibnetError as error:
            result.failures.append(Failure.from_exception(error))
    progress("Adding videos", len(recordings), len(recordings))
    return result


def _find_label_files(recording: Path) -> list[Path]:
    """Try each Unicode normalization form of the name, since a label file's may differ from the recording's."""
    forms = (recording.parent / name for name in list_unicode_forms(Path(recording.name)))
    return next(filter(None, map(find_label_files, forms)), [])


def _find_shorter_recording(project: Store, path: Path, name: str | None) -> VideoRecord | None:
    """Find the video that `path` extends: by name, which allows another location, or else by path."""
    video = project.videos.find(name or get_video_stem(path))
    if video and project.videos.get_files(video).parts[-1].content.is_extended_by(path):
        return video
    return project.videos.find_shorter_version(path)


def _format_rate(project: Store, video: VideoRecord, requested_fps: float | None) -> str:
    """Describe an image sequence's frame rate, and `requested_fps` if that was not applied."""
    sequence = project.videos.get_files(video).parts[0].sequence_metadata
    if sequence is None:
        return ""
    mismatch = "" if requested_fps in (None, sequence.fps) else f" and not {requested_fps:g}"
    return f", at {sequence.fps:g} a second{mismatch}"


def _format_gaps(project: Store, video: VideoRecord) -> list[str]:
    """Report gaps in the image numbers, because missing files would otherwise shorten the video silently."""
    image_numbers = project.videos.get_files(video).get_image_numbers()
    if image_numbers is None or len(image_numbers) < 2:
        return []
    steps = np.diff(image_numbers)
    numbers_before_gaps = image_numbers[:-1][steps >= 2 * np.quantile(steps, 0.25, method="lower")]
    if not len(numbers_before_gaps):
        return []
    gaps, first_number = format_count(len(numbers_before_gaps), "gap"), numbers_before_gaps[0]
    return [f"Its numbers have {gaps}, from picture {first_number} on. The pictures play without a pause there."]


def _import_sidecar_labels(project: Store, video: VideoRecord, files: list[Path], result: AddVideosResult) -> None:
    # Only for an unedited video: adding it again must not restore labels that were changed or undone.
    if files and len(project.videos.get_files(video).parts) == 1 and not project.history.has_edits(video.id):
        _import_label_files(project.with_layer(PROJECT_LAYER), video, files, result)


def _import_label_files(project: Store, video: VideoRecord, files: list[Path], result: AddVideosResult) -> None:
    """Import `files` as one undo step. If that fails, import each separately so that the valid one is kept."""
    try:
        plan = plan_import(project, files, video=video.name)
        apply_import(project, plan)
        result.messages += plan.report_lines
        result.label_files += files
    except ZibnetError as error:
        if len(files) == 1:
            result.failures.append(Failure.from_exception(error))
        else:
            for file in files:
                _import_label_files(project, video, [file], result)
