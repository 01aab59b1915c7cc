"""The export workflow. No export presents a prediction or an unreviewed span as a human label."""

import operator
from collections.abc import Sequence
from dataclasses import astuple, replace
from pathlib import Path

from ...drafts.computation import DraftEngine
from ...errors import ZibnetError
from ...files import stage_files, to_file_stem
from ...formats.base import FilesBySuffix
from ...formats.catalog import FORMATS, IMAGE_FORMATS, WRITABLE_FORMATS
from ...formats.registry import COMMON_SIDECAR_SUFFIXES, WRITERS
from ...formats.tables import cholec80, flags, quality
from ...progress import ProgressCallback
from ...project.flags import get_flags
from ...project.store import AnyPath, Store
from ...project.video_repository import VideoRecord
from ...review.draft_quality import DraftQuality, assess_draft
from ...review.quality import get_error_estimates
from ...tracks.tools import PHASE_GROUP_NAME, Track, TrackGroup, to_name_key
from ..analyze import analyze
from .contents import ExportRequest, build_export_contents
from .options import ExportOptions
from .results import ExportResult, VideoExportSummary
from .targets import ExportTargetGuard
from .training_set import export_training_set
from .video_copy import export_video_copies


def export_labels(
    project: Store, out: AnyPath, format: str, options: ExportOptions, progress: ProgressCallback
) -> ExportResult:
    """Write labels, or approved frames, into the directory `out`."""
    if format not in FORMATS:
        raise ZibnetError(f"The format must be one of {', '.join(FORMATS)}, not {format!r}.")
    videos = project.videos.get_by_names(options.videos or None)
    if not videos:
        raise ZibnetError("The project has no videos to export.")
    if options.span is not None:
        _check_span(options.span, format, videos)
    if options.per_label_set is not None and (format != "frames" or operator.index(options.per_label_set) < 1):
        raise ZibnetError("A limit for each label set is at least 1, and is only for the format frames.")
    tools = list(project.tools) if format == "video" else _resolve_tools(project, options.tools)
    request = ExportRequest(Path(out), videos, tools, options)
    if request.output_directory.is_dir():
        ExportTargetGuard(project, overwrite=options.overwrite).remove_unfinished_files(request.output_directory)
    if options.read is not None:
        project = project.with_layer(project.layers[options.read])
    if options.include_predictions:
        _ensure_scores(project, videos, progress, requires_model=format == "video")
    if format == "video":
        return export_video_copies(project, request, progress)
    if format == "frames":
        return export_training_set(project, request, progress)
    result = _export_label_files(project, format, request, progress)
    result.omits_retired_tools = options.tools is None and tools != project.tools.get_all_tools()
    return result


def _check_span(span: tuple[int, int], format: str, videos: Sequence[VideoRecord]) -> None:
    if format not in IMAGE_FORMATS:
        raise ZibnetError(f"Only the formats {' and '.join(IMAGE_FORMATS)} take a span.")
    if len(videos) > 1:
        raise ZibnetError("A span belongs to one video, so export only that one.")
    (video,), (start, stop) = videos, map(operator.index, span)
    if not 0 <= start < stop <= video.frames:
        raise ZibnetError(f"Frames {start} to {stop} are not a span of {video.name}, which has {video.frames} frames.")


def _resolve_tools(project: Store, names: Sequence[str] | None) -> list[Track]:
    """Return the tools in `names`; all if None. Tracks of other groups are exported whether named or not."""
    if names is None:
        return list(project.tools)
    if not names:
        raise ZibnetError("Choose at least one tool to export.")
    phase_key = to_name_key(PHASE_GROUP_NAME)
    tracks = [project.tools[name] for name in names if to_name_key(name) != phase_key or project.tools.find(name)]
    return [track for track in dict.fromkeys(tracks) if track.group == TrackGroup.TOOLS]


def _ensure_scores(
    project: Store, videos: list[VideoRecord], progress: ProgressCallback, *, requires_model: bool
) -> None:
    version = project.models.active
    if version is None and (requires_model or not project.live_draft):
        raise ZibnetError("The project has no model yet, so there are no predictions to include.")
    if version is None or version.can_score:
        for reason in analyze(project, [video.name for video in videos], progress=progress).values():
            raise ZibnetError(reason, reason.remedy)


def _export_label_files(
    project: Store, format: str, request: ExportRequest, progress: ProgressCallback
) -> ExportResult:
    """Write the label files of `request.videos`. They are staged, and appear only once all are complete."""
    result, stale_paths, targets = ExportResult(), [], ExportTargetGuard(project, overwrite=request.options.overwrite)
    directory = request.output_directory
    with stage_files() as stage_file:
        for done_count, video in enumerate(request.videos, 1):
            summary, files = _build_video_files(project, video, format, request)
            stem = to_file_stem(summary.name)
            paths = {suffix: directory / (stem + suffix) for suffix in files}
            for suffix, path in paths.items():
                # An export in another format may already have written the same sidecar.
                targets.claim_path(path, allowed_content=files[suffix] if suffix in COMMON_SIDECAR_SUFFIXES else None)
            for suffix in reversed(files):  # a table must never exist without its sidecars
                stage_file(paths[suffix], files[suffix])
            result.videos.append(summary)
            result.files += paths.values()
            stale_suffixes = _get_stale_sidecar_suffixes(files)
            if request.options.overwrite:
                stale_suffixes |= _get_previous_suffixes(project, video, format, directory, stem) - files.keys()
            # Sorted so that tables are deleted before their sidecars.
            stale_paths += [directory / (stem + suffix) for suffix in sorted(stale_suffixes, key=len)]
            progress("Exporting", done_count, len(request.videos))
    result.deleted_files = [path for path in stale_paths if path.is_file()]
    for path in result.deleted_files:
        path.unlink()
    if not result.files:
        raise result.create_empty_export_error()
    return result


def _build_video_files(
    project: Store, video: VideoRecord, format: str, request: ExportRequest
) -> tuple[VideoExportSummary, FilesBySuffix]:
    contents, video_flags = build_export_contents(project, video, request), get_flags(project, video)
    includes_draft = request.options.include_predictions and not project.layer.is_second_read
    draft_quality = DraftQuality({}, {})
    if includes_draft and get_error_estimates(project, video):
        draft_quality = assess_draft(DraftEngine().load_annotations(project, video)).select(contents.colours)
    tool_estimates = list(draft_quality.estimates.values())
    summary = VideoExportSummary.from_contents(contents, format, draft_quality, len(video_flags))
    files = WRITERS[format](contents) if summary.has_labels else {}
    if files and tool_estimates and summary.has_predictions:
        files[quality.FILE_SUFFIX] = quality.serialize_estimates(map(astuple, tool_estimates))
    if video_flags:
        if not request.options.flag_notes:  # free text can name the patient
            video_flags = [replace(flag, note="") for flag in video_flags]
        flag_rows = map(astuple, video_flags)
        files[flags.FILE_SUFFIX] = flags.serialize_flags(contents.video_name, contents.timebase, flag_rows)
    return summary, files


def _get_stale_sidecar_suffixes(files: FilesBySuffix) -> set[str]:
    """Return the suffixes of an earlier export's sidecars that would appear to describe `files`."""
    suffixes = {sidecar for sidecar, table in cholec80.TABLE_SUFFIX_BY_SIDECAR.items() if table in files}
    if files.keys() - {flags.FILE_SUFFIX}:
        suffixes.add(quality.FILE_SUFFIX)
    return suffixes - files.keys()


def _get_previous_suffixes(project: Store, video: VideoRecord, format: str, directory: Path, stem: str) -> set[str]:
    """Return the suffixes that an earlier export of `video` in `format` can have written.

    Track groups never edited for `video` are excluded: such a file has another source, such as a data set.
    """
    edited_ids = project.history.get_edited_track_ids(video.id)
    groups = {track.group for track in project.tools.get_all_tracks() if track.id in edited_ids}
    suffixes = {flags.FILE_SUFFIX} if TrackGroup.UNSURE in groups else set()
    if format != "cholec80":
        return suffixes | (set(WRITABLE_FORMATS[format].written_suffixes) if groups - {TrackGroup.UNSURE} else set())
    for group, table in ((TrackGroup.TOOLS, cholec80.LABELS_SUFFIX), (TrackGroup.PHASES, cholec80.PHASES_SUFFIX)):
        sidecars = {sidecar for sidecar, owner in cholec80.TABLE_SUFFIX_BY_SIDECAR.items() if owner == table}
        if group in groups or any((directory / (stem + sidecar)).exists() for sidecar in sidecars):
            suffixes |= {table, *sidecars}
    return suffixes
