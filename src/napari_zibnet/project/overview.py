"""The review and analysis progress of each video."""

from dataclasses import dataclass

import numpy as np

from ..model.backbone import Backbone
from .store import Store
from .video_repository import VideoRecord


@dataclass(frozen=True)
class VideoStatus:
    video: VideoRecord
    reviewed_fraction: float  # both fractions are in [0, 1]
    analyzed_fraction: float
    is_missing: bool

    @property
    def analysis_text(self) -> str:
        if self.is_missing:
            return "file missing"
        if self.analyzed_fraction >= 1:
            return "done"
        return f"{self.analyzed_fraction:.0%}" if self.analyzed_fraction else "not yet"


def compute_reviewed_fraction(video: VideoRecord, reviewed_frame_count: int, tool_count: int) -> float:
    """Return the labelled fraction of all (frame, tool) pairs, rounded down to 0.01 so that 1 means complete."""
    return reviewed_frame_count * 100 // (video.frames * max(tool_count, 1)) / 100


def get_video_status(project: Store, video: VideoRecord, reviewed_fraction: float, backbone: Backbone) -> VideoStatus:
    analyzed_fraction = project.get_cache(video).get_feature_store(backbone.key).get_cached_fraction(video.samples)
    return VideoStatus(video, reviewed_fraction, analyzed_fraction, project.videos.get_files(video).is_missing)


def get_video_statuses(project: Store) -> list[VideoStatus]:
    tools, active_version = list(project.tools), project.models.active
    reviewed_frame_counts = project.history.count_reviewed_frames(tool.id for tool in tools)
    backbones: dict[str | None, Backbone] = {}

    def get_status(video: VideoRecord) -> VideoStatus:
        reviewed_fraction = compute_reviewed_fraction(video, reviewed_frame_counts.get(video.id, 0), len(tools))
        version = project.get_drafting_version(video) if project.layer.is_second_read else active_version
        if (uid := version.uid if version else None) not in backbones:
            backbones[uid] = project.models.get_backbone(version)
        return get_video_status(project, video, reviewed_fraction, backbones[uid])

    return list(map(get_status, project.videos))


def find_unscored_videos(project: Store) -> list[VideoRecord]:
    """Return the analyzed videos that the active version has not fully scored. A retrain defers their scoring."""
    version, tools = project.models.active, list(project.tools)
    if version is None or not version.can_score:
        return []
    videos = (status.video for status in get_video_statuses(project) if status.analyzed_fraction >= 1)
    return [video for video in videos if np.isnan(project.load_raw_scores(video, version, tools)).all(axis=1).any()]
