"""The export request, and the labels that it selects from each video."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...drafts.computation import DraftEngine
from ...files import to_file_stem
from ...formats.base import ExportContents
from ...privacy.pseudonyms import get_exported_video_name, get_neutral_name
from ...project.store import Store
from ...project.video_repository import VideoRecord
from ...tracks.labels import LabelOrigin, LabelSource, LabelTrack, VideoLabels
from ...tracks.spans import EMPTY_SPANS, PRESENT, overlay_spans
from ...tracks.tools import OUT_OF_BODY, Track, TrackGroup
from ...video.container import VIDEO_SUFFIXES
from ..start_delays import list_recording_parts
from .options import ExportOptions

_PREDICTED_ORIGIN_ID = 0  # no stored origin has this ID


@dataclass(frozen=True)
class ExportRequest:
    output_directory: Path
    videos: Sequence[VideoRecord]
    tools: Sequence[Track]
    options: ExportOptions

    def get_span(self, video: VideoRecord) -> tuple[int, int]:
        return self.options.span or (0, video.frames)

    def get_exported_video_name(self, project: Store, video: VideoRecord) -> str:
        """Return the video's name in image exports, which is pseudonymized by default."""
        neutral_names, original_file_names = self.options.neutral_names, self.options.original_file_names
        return get_exported_video_name(
            project, video, neutral_names=neutral_names, original_file_names=original_file_names
        )


def build_export_contents(project: Store, video: VideoRecord, request: ExportRequest) -> ExportContents:
    """Collect the requested tools, plus the out-of-body track and the phases if `video` has labels on them."""
    labelled_ids, phases = project.history.read_tracks(video.id), project.tools.get_active_tracks(TrackGroup.PHASES)
    out_of_body = [
        track for track in project.tools.get_active_tracks(TrackGroup.OUT_OF_BODY) if track.id in labelled_ids
    ]
    tracks = [*request.tools, *out_of_body, *phases]
    labels = project.get_human_labels(video, tracks)
    if request.options.include_predictions:
        labels = _merge_predictions(project, video, labels, phases)
    if not any(labels.tracks[phase.name] for phase in phases):
        tracks, phases = [*request.tools, *out_of_body], []
    names = {track: track.name for track in tracks}
    if out_of_body and not project.tools.find(OUT_OF_BODY):  # export a renamed track under the standard name
        names[out_of_body[0]] = OUT_OF_BODY
    video_name = get_neutral_name(project, video) if request.options.neutral_names else video.name
    return ExportContents(
        video_name,
        _get_media_file_name(project, video, video_name, use_original_name=request.options.original_file_names),
        (video.height, video.width),
        project.videos.get_timebase(video),
        replace(labels, tracks={name: labels.tracks[track.name] for track, name in names.items()}),
        {name: track.colour for track, name in names.items()},
        request.options.partly_reviewed_rows,
        tuple(phase.name for phase in phases),
        names[out_of_body[0]] if out_of_body else None,
        get_start_delay=list_recording_parts(project, video)[0].get_start_delay,
    )


def _get_media_file_name(project: Store, video: VideoRecord, video_name: str, *, use_original_name: bool) -> str:
    """Return the media file name to export. The original name, or an unknown suffix, can identify a patient."""
    file = project.videos.get_files(video).parts[0].candidate_paths[0]
    if use_original_name:
        return file.name.encode(errors="replace").decode()
    return to_file_stem(video_name) + (file.suffix if file.suffix.lower() in VIDEO_SUFFIXES else ".mp4")


def _merge_predictions(project: Store, video: VideoRecord, labels: VideoLabels, phases: Sequence[Track]) -> VideoLabels:
    annotations = DraftEngine().load_annotations(project, video)
    author = f"model {annotations.version.number}" if annotations.version else "draft"
    predicted = {
        track.name: annotations.draft.to_spans(annotations.get_column(track), annotations.timebase)
        for track in annotations.tracks
    }
    # The draft has sample resolution, whereas a labelled phase may start between two samples.
    present_spans = (labels.tracks[phase.name].states.select_value(PRESENT) for phase in phases)
    labelled_phase_spans = overlay_spans(EMPTY_SPANS, *present_spans)
    predicted |= {phase.name: predicted[phase.name].subtract(labelled_phase_spans) for phase in phases}
    tracks = {
        name: track.overlay(LabelTrack.from_states(predicted.get(name, EMPTY_SPANS), _PREDICTED_ORIGIN_ID))
        for name, track in labels.tracks.items()
    }
    origins = {**labels.origins, _PREDICTED_ORIGIN_ID: LabelOrigin(LabelSource.PREDICTED, author)}
    return replace(labels, tracks=tracks, origins=origins)
