"""Neutral names for videos and readers. A file's name can identify a patient."""

from ..project.store import Store
from ..project.video_repository import VideoRecord


def get_neutral_name(project: Store, video: VideoRecord) -> str:
    """Return a name derived from `video.id`, so that it identifies the same video in every export of the project."""
    name = f"Operation {video.id}"
    while project.videos.find(name) not in (None, video):  # the user gave this name to another video
        name += "b"
    return name


def get_exported_video_name(
    project: Store, video: VideoRecord, *, neutral_names: bool = False, original_file_names: bool = False
) -> str:
    """Return the video's name for the report and image exports: by default neutral, unless the user chose it."""
    is_neutral = neutral_names or not (video.is_name_chosen or original_file_names)
    return get_neutral_name(project, video) if is_neutral else video.name


def get_neutral_reader_name(index: int) -> str:
    return f"Reader {index + 2}"  # reader 1 is the project's layer
