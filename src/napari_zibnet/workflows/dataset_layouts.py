"""Data set directory layouts, which define a recording's label files and image frame rate."""

import json
from pathlib import Path

from ..formats import cholect50
from ..formats.io.file_names import find_file
from ..formats.tables.cholec80 import LABELS_SUFFIX, PHASES_SUFFIX, has_tool_header
from ..video.names import get_video_stem


def find_label_files(recording: Path) -> list[Path]:
    """Return the tool and phase files of `recording` in a Cholec80, M2CAI16, CholecT50 or Zibnet export layout."""
    name = get_video_stem(recording)

    def find_layout_file(directory: str, suffix: str) -> Path | None:
        candidates = [recording.parent.parent / directory / (name + suffix), recording.parent / (name + suffix)]
        return next(filter(None, map(find_file, candidates)), None)

    tool_file = find_layout_file("tool_annotations", LABELS_SUFFIX)
    sibling_file = find_file(recording.parent / f"{name}.txt")
    if tool_file is None and sibling_file and has_tool_header(sibling_file):  # it could be any text file
        tool_file = sibling_file
    if tool_file is None and read_layout_fps(recording):
        tool_file = _get_cholect50_path(recording)
    return [file for file in (tool_file, find_layout_file("phase_annotations", PHASES_SUFFIX)) if file]


def read_layout_fps(recording: Path) -> float | None:
    """Return the frame rate if `recording` is an image directory in CholecT50's layout, else None."""
    if not recording.is_dir():
        return None
    try:
        document = json.loads(_get_cholect50_path(recording).read_bytes())
        return float(document.get("fps", 1)) if cholect50.is_document(document) else None
    except OSError, ValueError, TypeError:
        return None


def _get_cholect50_path(directory: Path) -> Path:
    path = directory.parent.parent / "labels" / f"{directory.name}.json"
    return find_file(path) or path
