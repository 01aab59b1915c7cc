"""Inter-annotator agreement between the first read of a video and a blind second read."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..project.edit_rules import resolve_phase_overlaps
from ..project.layers import FIRST_READ_LAYER, PROJECT_LAYER
from ..project.store import Store
from ..project.video_repository import VideoRecord
from ..tracks.labels import NO_LABELS, LabelSource, LabelTrack, filter_origin_ids, get_states_at
from ..tracks.metrics import compute_cohens_kappa
from ..tracks.phases import to_phase_indices
from ..tracks.spans import UNREVIEWED
from ..tracks.tools import PHASE_GROUP_NAME, Track, TrackGroup


@dataclass(frozen=True)
class TrackAgreement:
    track: str  # a tool, or "Phase" for all phases together
    kappa: float | None
    samples: int  # the number of samples that both reads reviewed
    differing: int  # the number of those samples on which the reads differ


def get_first_read(project: Store, video: VideoRecord) -> dict[int, LabelTrack]:
    """Return the project's labels as they were before any adjudication, by track id."""
    current, replaced = (project.history.read_tracks(video.id, layer) for layer in (PROJECT_LAYER, FIRST_READ_LAYER))
    adjudicated = filter_origin_ids([LabelSource.ADJUDICATED], project.history.get_origins(current.values()))
    unadjudicated = {
        track_id: labels.subtract(labels.select_frames_by_origin(adjudicated)) for track_id, labels in current.items()
    }
    read = unadjudicated | {
        track_id: labels.overlay(unadjudicated.get(track_id, NO_LABELS)) for track_id, labels in replaced.items()
    }
    # An adjudication can replace a single phase's labels, and a later ordinary edit can make another phase present.
    phase_ids = [track.id for track in project.tools.get_all_tracks() if track.group == TrackGroup.PHASES]
    return resolve_phase_overlaps(read, replaced, phase_ids)


def _read_paired_states(project: Store, video: VideoRecord, reader: str, tracks: Sequence[Track]) -> list[np.ndarray]:
    """Return the (samples, tracks) states of the first read and of `reader`'s read."""
    frames = project.videos.get_timebase(video).sample_frames
    reads = get_first_read(project, video), project.history.read_tracks(video.id, project.layers[reader])
    return [get_states_at([read.get(track.id, NO_LABELS).states for track in tracks], frames) for read in reads]


def compute_track_agreements(first: np.ndarray, second: np.ndarray, tracks: Sequence[Track]) -> list[TrackAgreement]:
    is_phase = np.array([track.group == TrackGroup.PHASES for track in tracks])
    pairs = {track.name: (first[:, i], second[:, i]) for i, track in enumerate(tracks) if not is_phase[i]}
    if is_phase.any():
        pairs[PHASE_GROUP_NAME] = (to_phase_indices(first[:, is_phase]), to_phase_indices(second[:, is_phase]))
    results = []
    for name, (first_states, second_states) in pairs.items():
        is_shared = (first_states != UNREVIEWED) & (second_states != UNREVIEWED)
        kappa, is_different = compute_cohens_kappa(first_states, second_states), first_states != second_states
        results.append(TrackAgreement(name, kappa, int(is_shared.sum()), int(is_different[is_shared].sum())))
    return results


def compute_reader_agreement(
    project: Store, reader: str, videos: Sequence[VideoRecord] | None = None
) -> list[TrackAgreement]:
    """Return the agreement over the pooled samples of `videos` (default: all) that `reader` has labelled."""
    tracks, layer = project.tools.get_active_tracks(), project.layers[reader]
    pairs = [
        _read_paired_states(project, video, reader, tracks)
        for video in (project.videos if videos is None else videos)
        if layer in project.layers.get_reader_layers(video.id).values()
    ]
    if not pairs:
        return []
    first, second = map(np.concatenate, zip(*pairs, strict=True))
    return compute_track_agreements(first, second, tracks)
