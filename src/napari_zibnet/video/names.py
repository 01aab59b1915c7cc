"""Video names: derivation from paths, validation, Unicode normalization and sorting."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile
from pathlib import Path

from ..errors import ZibnetError

MAX_NAME_LENGTH = 200
_MAX_DIRECTORIES_IN_NAME = 3


def natural_sort_key(path: Path | str) -> list[tuple[int, str]]:
    """Return a sort key under which "part2" precedes "part10"."""
    return [(int(digits or -1), text) for digits, text in re.findall(r"(\d+)|(\D+)", str(path).casefold())]


def to_absolute_path(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (removes ".." without resolving symlinks)


def normalize_unicode(name: str) -> str:
    """Return the composed form (NFC). macOS lists file names decomposed, and label files store them composed."""
    return unicodedata.normalize("NFC", name)


def list_unicode_forms(path: Path) -> list[Path]:
    """Return `path` and its distinct NFC and NFD forms, since copying between systems may convert it."""
    forms = (unicodedata.normalize("NFC", str(path)), unicodedata.normalize("NFD", str(path)))
    return list(dict.fromkeys([path, *map(Path, forms)]))


def validate_video_name(name: str) -> str:
    """Return the user-supplied `name` with normalized whitespace and Unicode; raise ZibnetError if it is invalid."""
    name = normalize_unicode(" ".join(name.split()))
    if not 0 < len(name) <= MAX_NAME_LENGTH or not name.isprintable():
        raise ZibnetError(f"A video's name needs 1 to {MAX_NAME_LENGTH} printable characters, not {name[:99]!r}.")
    return name


def is_file_name(name: str, paths: Iterable[Path]) -> bool:
    """Return whether `name` is the name or the stem of one of `paths`, ignoring case and repeated whitespace."""
    file_names = {" ".join(text.split()) for path in paths for text in (path.name, path.stem)}
    return name.casefold() in {normalize_unicode(text).casefold() for text in file_names}


def get_video_stem(path: Path) -> str:
    """Return `path.stem`, or the full name of a directory or a DICOM UID, whose last component is not a suffix."""
    return path.name if path.suffix[1:].isdigit() or path.is_dir() else path.stem


def is_derived_from_path(name: str, path: Path) -> bool:
    """Return whether `generate_unique_names` could have derived `name` from `path`."""
    components = [_join_name_parts([component]).casefold() for component in (*path.parts, path.stem)]
    tokens = {token for component in components for token in component.split("-")}
    return tokens.issuperset(normalize_unicode(name).casefold().split("-"))


def generate_unique_names(
    paths: Sequence[Path], existing_paths: Iterable[Path] = (), is_taken: Callable[[str], bool] = lambda name: False
) -> dict[Path, str]:
    """Name each of `paths` by its stem or, where stems collide, by the parent directories that differ.

    `existing_paths` are recordings that already have names. If no candidate is available, the stem is returned even
    though it is taken.
    """
    groups: dict[str, list[Path]] = defaultdict(list)
    for path in dict.fromkeys([*paths, *existing_paths]):
        groups[normalize_unicode(get_video_stem(path)).casefold()].append(path)
    distinct_parts, relative_parts = {}, {}
    for group in groups.values():
        shared_parts = set.intersection(*(set(path.parent.parts) for path in group))
        levels = zip(*(path.parent.parts for path in group), strict=False)
        common_depth = len(list(takewhile(lambda level: len(set(level)) == 1, levels)))
        for path in group:
            relative_parts[path] = path.parent.parts[max(common_depth, 1) :]
            unique_parts = [directory for directory in relative_parts[path] if directory not in shared_parts]
            distinct_parts[path] = tuple(unique_parts[-_MAX_DIRECTORIES_IN_NAME:]) or relative_parts[path]
    path_counts = Counter(distinct_parts[path] for path in paths)
    names: dict[Path, str] = {}
    used_names: set[str] = set()
    # Paths with no distinguishing directory go first, so that a directory-based name cannot take their stem.
    for path in sorted(paths, key=lambda path: bool(distinct_parts[path])):
        directories, stem = distinct_parts[path], get_video_stem(path)
        candidates = [directories] if directories and path_counts[directories] == 1 else []
        candidates += [(*directories, stem), (*relative_parts[path], stem), (*directories, path.name)]
        joined_names = map(_join_name_parts, candidates)
        available_names = (name for name in joined_names if name.casefold() not in used_names and not is_taken(name))
        names[path] = next(available_names, _join_name_parts([stem]))
        used_names.add(names[path].casefold())
    return names


def _join_name_parts(parts: Sequence[str]) -> str:
    return normalize_unicode("-".join(parts)).encode(errors="replace").decode()[-MAX_NAME_LENGTH:]
