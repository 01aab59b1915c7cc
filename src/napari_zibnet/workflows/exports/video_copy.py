"""Exporting a copy of each video in which the redacted frames are black."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...files import open_unfinished_path, to_file_stem
from ...privacy.redaction import plan_redaction
from ...progress import ProgressCallback
from ...project.store import Store
from ...project.video_repository import VideoRecord
from ...tracks.spans import PRESENT
from ...video.writer import write_mp4
from .contents import ExportRequest
from .results import ImageExportResult, RedactionSummary
from .targets import ExportTargetGuard


def export_video_copies(project: Store, request: ExportRequest, progress: ProgressCallback) -> ImageExportResult:
    """Write one MP4 file per video; each is renamed to its final name only when complete."""
    span = request.options.span
    suffix = "-frames-{}-{}.mp4".format(*span) if span else ".mp4"
    stems = {video: to_file_stem(request.get_exported_video_name(project, video)) for video in request.videos}
    paths = {video: request.output_directory / (stem + suffix) for video, stem in stems.items()}
    guard = ExportTargetGuard(project, overwrite=request.options.overwrite)
    for video, path in paths.items():
        guard.claim_path(path)
        project.videos.get_files(video).verify_parts()
    redactions = [_write_copy(project, video, path, request, progress) for video, path in paths.items()]
    return ImageExportResult(list(paths.values()), redaction_text="black", redactions=redactions)


def _write_copy(
    project: Store, video: VideoRecord, path: Path, request: ExportRequest, progress: ProgressCallback
) -> RedactionSummary:
    start, stop = span = request.get_span(video)
    redaction = plan_redaction(project, video, span, use_model=request.options.include_predictions)
    timebase, frames = project.videos.get_timebase(video), np.arange(start, stop)
    is_released, damaged_frame_count = redaction.released.get_values_at(frames) == PRESENT, 0

    def iter_images() -> Iterator[np.ndarray | None]:
        """Yield each image, or None for black. Redacted frames are never requested, so cannot reach the encoder."""
        nonlocal damaged_frame_count
        released_images = recording.iter_intact_frames(frames[is_released], recording.size)
        for done_count, is_frame_released in enumerate(is_released.tolist(), 1):
            image = next(released_images) if is_frame_released else None
            damaged_frame_count += is_frame_released and image is None
            yield image
            progress(f"Copying {video.name}", done_count, len(frames))

    with project.videos.get_files(video).open() as recording, open_unfinished_path(path) as temporary_path:
        write_mp4(temporary_path, iter_images(), timebase.frame_edges[start : stop + 1], recording.size)
    summary = RedactionSummary.from_redaction(
        video.name, request.get_exported_video_name(project, video), redaction, timebase
    )
    return replace(summary, damaged_frame_count=damaged_frame_count)
