"""The start delay of each file of a project's video, for label formats that use a media player's clock."""

from functools import cache, partial

from ..formats.media_clock import RecordingPart
from ..project.store import Store
from ..project.video_files import StoredPart
from ..project.video_repository import VideoRecord
from ..video.start_delay import read_start_delay


def list_recording_parts(project: Store, video: VideoRecord) -> list[RecordingPart]:
    """Return the video's parts. Delays are read lazily, so frame-based formats do not need the video files."""
    parts = project.videos.get_files(video).parts
    return [RecordingPart(len(part.timestamps_us), cache(partial(_read_part_delay, part))) for part in parts]


def _read_part_delay(part: StoredPart) -> float:
    first_frame_us = int(part.timestamps_us[0])
    if part.sequence_metadata or first_frame_us <= 0:
        return 0.0
    return read_start_delay(part.resolve_path(), first_frame_us)
