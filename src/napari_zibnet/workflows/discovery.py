"""Finding the recordings in a directory tree, and reporting the skipped files."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import Failure, Remedy, RemedyMessages, VideoError
from ..project.database import DATABASE_NAME
from ..project.store import AnyPath, Store
from ..project.video_files import create_missing_fps_error
from ..video.container import get_skip_reason
from ..video.image_listing import MIN_SEQUENCE_IMAGES, find_image_listing, is_image_name
from ..video.image_sequence import validate_fps
from ..video.names import natural_sort_key, to_absolute_path
from .dataset_layouts import read_layout_fps

_MAX_STILLS_PER_VIDEO = 100  # fewer images than this per sibling video are treated as stills or thumbnails
_MAX_LISTED_NAMES = 5
_SYSTEM_NAMES = {"thumbs.db", "desktop.ini", "$recycle.bin", "system volume information", "@eadir", "lost+found"}
_PROJECT_NAMES = {DATABASE_NAME, f"{DATABASE_NAME}-journal", "cache", "models", "backups"}
UNKNOWN_RATE_REASON = Failure("numbered pictures whose rate is not known", Remedy.SPECIFY_IMAGE_SEQUENCE_FPS)
_STILL_IMAGES_REASON = Failure("still pictures, not a recording")
_OUT_OF_SEQUENCE_REASON = Failure("not numbered like the folder's other pictures")

type SkippedPaths = dict[Path, Failure]  # the reason for each path


@dataclass
class DiscoveryResult:
    recordings: list[Path] = field(default_factory=list)  # video files and image sequence directories
    skipped: SkippedPaths = field(default_factory=dict)


def find_recordings(paths: Sequence[AnyPath], fps: float | None, project: Store | None) -> DiscoveryResult:
    """Return the unique absolute paths of the recordings in `paths`. Files listed in `paths` are not checked.

    Raise for a directory without recordings, and for an image sequence of unknown frame rate. Such a sequence is only
    skipped if it was found among other recordings, since its images may be stills.
    """
    validate_fps(fps)
    explicit_paths = dict.fromkeys(map(to_absolute_path, paths))
    results = [_search_directory(path) if path.is_dir() else DiscoveryResult([path]) for path in explicit_paths]
    recordings = list(dict.fromkeys(path for result in results for path in result.recordings))
    skipped = {path: reason for result in results for path, reason in result.skipped.items()}
    without_rate = [path for path in recordings if fps is None and _is_rate_unknown(path, project)]
    for directory in without_rate:
        if directory in explicit_paths or len(without_rate) == len(recordings):
            raise create_missing_fps_error(directory)
    skipped |= dict.fromkeys(without_rate, UNKNOWN_RATE_REASON)
    return DiscoveryResult([path for path in recordings if path not in without_rate], skipped)


def _is_rate_unknown(path: Path, project: Store | None) -> bool:
    if not path.is_dir() or read_layout_fps(path):
        return False
    try:
        return not (project and (project.videos.find_and_relink([path]) or project.videos.find_shorter_version(path)))
    except VideoError:
        return False  # opening it reports this error


def _search_directory(path: Path) -> DiscoveryResult:
    """Search `path` recursively, and return the recordings in natural sort order."""
    result, image_directories = DiscoveryResult(), []
    for directory, names in _walk_directories(path, result.skipped):
        previous_count = len(result.recordings)
        for file in (directory / name for name in names if not is_image_name(name)):
            if reason := get_skip_reason(file):
                result.skipped[file] = Failure(reason)
            else:
                result.recordings.append(file)
        if image_names := list(filter(is_image_name, names)):
            image_directories.append((directory, image_names, len(result.recordings) - previous_count))
    has_videos = bool(result.recordings)
    for directory, image_names, sibling_video_count in image_directories:
        min_image_count = max(sibling_video_count * _MAX_STILLS_PER_VIDEO, MIN_SEQUENCE_IMAGES) if has_videos else 0
        _classify_images(directory, image_names, min_image_count, result)
    if not result.recordings:
        raise VideoError(" ".join([f"{path} holds no videos.", *format_skipped_paths(result.skipped)]))
    result.recordings.sort(key=natural_sort_key)
    return result


def _classify_images(directory: Path, image_names: list[str], min_image_count: int, result: DiscoveryResult) -> None:
    try:
        sequence = find_image_listing(directory)
    except VideoError:
        if not min_image_count or len(image_names) >= max(min_image_count, _MAX_STILLS_PER_VIDEO):
            return result.recordings.append(directory)  # opening it reports this error
        sequence = None
    if sequence is None or len(sequence) < min_image_count:
        result.skipped |= {directory / name: _STILL_IMAGES_REASON for name in image_names}
    else:
        result.recordings.append(directory)
        other_names = set(image_names).difference(sequence.names)
        result.skipped |= {directory / name: _OUT_OF_SEQUENCE_REASON for name in other_names}


def _walk_directories(root: Path, skipped: SkippedPaths) -> Iterator[tuple[Path, list[str]]]:
    """Yield each directory once with its file names, following symlinks and omitting hidden and project files."""

    def record_error(error: OSError) -> None:
        skipped[Path(error.filename)] = Failure(f"cannot be read: {error.strerror}")

    def is_included(name: str) -> bool:
        return not name.startswith(".") and name.lower() not in excluded_names

    visited = set(root.resolve().parents)  # a symlink to an ancestor would include unrelated directories
    for name, subdirectories, files in os.walk(root, onerror=record_error, followlinks=True):
        directory, excluded_names = Path(name), _SYSTEM_NAMES | (_PROJECT_NAMES if DATABASE_NAME in files else set())
        if (resolved_path := directory.resolve()) in visited:
            subdirectories.clear()
            continue
        visited.add(resolved_path)
        subdirectories[:] = sorted(filter(is_included, subdirectories))
        yield directory, list(filter(is_included, files))


def format_skipped_paths(skipped: Mapping[Path, Failure], remedy_messages: RemedyMessages | None = None) -> list[str]:
    """Return one line per reason."""
    paths_by_reason: dict[Failure, list[Path]] = defaultdict(list)
    for path, reason in skipped.items():
        paths_by_reason[reason].append(path)
    lines = []
    for reason, paths in paths_by_reason.items():
        line = Failure(f"Skipped {format_file_names(paths)}: {reason}.", reason.remedy)
        lines.append(line.format_with_remedy(remedy_messages) if remedy_messages else line)
    return lines


def format_file_names(paths: Sequence[Path]) -> str:
    names = sorted({path.name for path in paths}, key=natural_sort_key)[:_MAX_LISTED_NAMES]
    remaining_count = len(paths) - len(names)
    return ", ".join(names) + (f" and {remaining_count:,} more" if remaining_count else "")
