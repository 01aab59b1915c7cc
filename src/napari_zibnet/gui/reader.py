"""napari's reader for video files and DICOM videos."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..video.container import get_skip_reason
from ..video.names import get_video_stem
from ..video.recording import open_video
from .playback.lazy_frames import LAYER_OPTIONS, LazyFrames


def _to_paths(path: str | list[str]) -> list[Path]:
    return [Path(name) for name in (path if isinstance(path, list) else [path])]


def get_reader(path: str | list[str]) -> Callable[[Any], list[tuple[Any, ...]]] | None:
    return read_video if all(get_skip_reason(file) is None and not file.is_dir() for file in _to_paths(path)) else None


def read_video(path: str | list[str]) -> list[tuple[Any, ...]]:
    """Return one lazy image layer; a list of paths is one recording.

    The plugin, if open, then adds it to its project.
    """
    paths = _to_paths(path)
    return [(LazyFrames(open_video(paths)), LAYER_OPTIONS | {"name": get_video_stem(paths[0])}, "image")]
