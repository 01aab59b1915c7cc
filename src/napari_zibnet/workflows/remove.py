"""Removing videos from a project."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from ..project.layers import PROJECT_LAYER
from ..project.removal import erase_videos, find_uids_in_backups, has_unfinished_removal
from ..project.store import Store
from ..project.video_repository import VideoRecord
from ..text import format_count
from ..tracks.spans import Spans


@dataclass(frozen=True)
class RemovalPlan:
    videos: tuple[VideoRecord, ...]
    labelled_seconds: float
    trained_version_numbers: tuple[int, ...]
    missing_names: tuple[str, ...] = ()  # not in the project, but with residual data to delete
    backup_uids: tuple[str, ...] = ()  # the UIDs that `missing_names` have in backups

    @property
    def warning(self) -> str:
        sentences = [self._format_data_loss()] if self.videos else []
        if self.missing_names:
            sentences.append(
                f"The project has no video called {', '.join(map(repr, self.missing_names))}. "
                "This deletes what an interrupted removal or a restore left, from the backups too."
            )
        return " ".join(sentences)

    def _format_data_loss(self) -> str:
        names = ", ".join(video.name for video in self.videos)
        text = (
            f"This removes {names} from the project, with {self.labelled_seconds:,.0f} labelled seconds. "
            "It cannot be undone: the backups lose them too. The video files themselves are not touched."
        )
        if self.trained_version_numbers:
            versions = ", ".join(map(str, self.trained_version_numbers))
            text += f" Model versions that learned from them stay ({versions}); they hold no picture or name."
        return text


def plan_removal(project: Store, videos: Sequence[str]) -> RemovalPlan:
    """Return what removing `videos` would delete, without changing the project."""
    database = project.database
    uids_by_name = {name: find_uids_in_backups(database, name) for name in videos if not project.videos.find(name)}
    missing_names = tuple(name for name, uids in uids_by_name.items() if uids or has_unfinished_removal(database))
    records, seconds = project.videos.get_by_names([name for name in videos if name not in missing_names]), 0.0
    for video in records:
        layers = [PROJECT_LAYER, *project.layers.get_reader_layers(video.id).values()]
        tracks = [track for layer in layers for track in project.history.read_tracks(video.id, layer).values()]
        labelled_spans = Spans.union((start, stop) for track in tracks for start, stop, _ in track.states)
        seconds += project.videos.get_timebase(video).sum_seconds(labelled_spans.starts, labelled_spans.stops)
    version_numbers = [
        version.number
        for version in project.models
        if any(project.models.get_training_record(version, record.id).samples_by_video_id for record in records)
    ]
    backup_uids = tuple(chain(*uids_by_name.values()))
    return RemovalPlan(tuple(records), seconds, tuple(version_numbers), missing_names, backup_uids)


def apply_removal(project: Store, plan: RemovalPlan) -> list[str]:
    """Delete the planned data, and return the report lines."""
    damaged_backups = erase_videos(project.database, [*(video.uid for video in plan.videos), *plan.backup_uids])
    lines = [f"Removed {format_count(len(plan.videos), 'video')}."] if plan.videos else []
    if plan.missing_names:
        lines.append("Deleted what was left of videos that are no longer in the project.")
    for file in damaged_backups:
        lines.append(f"Deleted the backup {file.name}, which was damaged and could not be cleaned.")
    return lines


def remove_videos(project: Store, videos: Sequence[str]) -> list[str]:
    """Remove `videos` and their labels from the project and its backups, without confirmation."""
    return apply_removal(project, plan_removal(project, videos))
