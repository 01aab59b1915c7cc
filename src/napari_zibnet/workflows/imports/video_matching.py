"""Matching each entry of a label file to a video of the project."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from ...errors import AmbiguousFieldError, FormatError, Remedy
from ...files import to_file_stem
from ...formats.base import FileLabels, ReadOptions, VideoEntry, get_media_stem
from ...formats.field_names import format_examples
from ...formats.registry import read_entries, translate_read_errors
from ...formats.tables import cholec80, deepethogram
from ...project.store import Store
from ...project.video_repository import VideoRecord
from ...tracks.tools import TrackGroup, to_name_key
from ...video.container import VIDEO_SUFFIXES
from ...video.names import get_video_stem, normalize_unicode
from ..start_delays import list_recording_parts

_STEM_SUFFIXES = ("-intervals", "-label-studio", "-cvat", "-flags", deepethogram.LABELS_STEM_SUFFIX, ".boris")
type _ExtentsByTrack = dict[str, list[tuple[str, int, int]]]  # (worksheet title, start frame, stop frame)


def iter_video_labels(
    project: Store, path: Path, video_name: str | None, options: ReadOptions, fallback_video: str | None = None
) -> Iterator[tuple[VideoRecord, FileLabels]]:
    """Yield (video, labels) for each entry of the label file `path`."""
    known_tools = (*options.tool_names, *(tool.name for tool in project.tools.get_all_tools()))
    phases = (track.name for track in project.tools.get_user_tracks() if track.group == TrackGroup.PHASES)
    known_phases = (*options.phase_names, *phases)
    entries = read_entries(path, replace(options, tool_names=known_tools, phase_names=known_phases))
    with translate_read_errors(path):
        entries = list(map(_normalize_names, entries))
        entries = [part for entry in entries for part in _choose_joined_or_parts(project, path, entry, video_name)]
        entries = _apply_worksheet_hints(project, _disambiguate_hints(project, entries))
        entries, omissions = _select_entries(project, entries, video_name)
        is_for_one_video = len({entry.video_hint for entry in entries}) == 1
        extents: _ExtentsByTrack = {}
        for entry in entries:
            notes: Sequence[str] = ()
            if video_name or is_for_one_video:
                record, notes = resolve_video(project, path, video_name, fallback_video, entry.video_hint)
            elif matched_video := _find_video_by_hint(project, entry.video_hint):
                record = matched_video
            elif _is_unassigned_worksheet(entry):
                record, notes = resolve_video(project, path, None, None)
            else:
                raise _create_no_video_error(entry.video_hint or "")
            with translate_read_errors(f"sheet {entry.worksheet_title!r}") if entry.worksheet_title else nullcontext():
                labels = entry.map_to_frames(project.videos.get_timebase(record), list_recording_parts(project, record))
            if entry.worksheet_title and len(entries) > 1:
                notes = [*notes, f"Read the sheet {entry.worksheet_title!r} for {record.name}."]
                if not entry.video_hint:
                    _check_worksheet_overlap(entry.worksheet_title, labels, extents)
            yield record, replace(labels, notes=(*notes, *labels.notes, *omissions))


def _is_unassigned_worksheet(entry: VideoEntry) -> bool:
    return bool(entry.worksheet_title and not entry.video_hint)


def _normalize_names(entry: VideoEntry) -> VideoEntry:
    return replace(
        entry,
        video_hint=entry.video_hint and normalize_unicode(entry.video_hint),
        video_directory=normalize_unicode(entry.video_directory),
        parts=tuple(map(_normalize_names, entry.parts)),
    )


def _choose_joined_or_parts(
    project: Store, path: Path, entry: VideoEntry, video_name: str | None
) -> Sequence[VideoEntry]:
    """Return `[entry]` if the project has its files as one joined video, else its parts."""
    if not entry.parts:
        return [entry]
    first_name = entry.video_hint
    if video_name:
        record: VideoRecord | None = project.videos[video_name]
    else:
        joined_videos = [candidate for candidate in project.videos if _get_first_stem(project, candidate) == first_name]
        record = _find_video_by_hint(project, first_name) or _get_single_match(joined_videos)
        record = record or project.videos.find(normalize_unicode(path.stem))
    if record is None:
        return _skip_missing_optional_parts(project, entry.parts)
    min_part_difference = min(abs(record.seconds - part.duration_seconds) for part in entry.parts)
    if min_part_difference <= abs(record.seconds - entry.duration_seconds):
        return entry.parts if video_name else _skip_missing_optional_parts(project, entry.parts)
    has_same_first_part = _get_first_stem(project, record) == first_name
    return [replace(entry, video_hint=record.name) if has_same_first_part else entry]


def _skip_missing_optional_parts(project: Store, parts: Sequence[VideoEntry]) -> Sequence[VideoEntry]:
    """Drop the parts that the project lacks, if they are all optional, others remain, and all names are distinct."""
    missing = [part for part in parts if not _find_video_by_hint(project, part.video_hint)]
    has_distinct_names = len({part.video_hint for part in parts}) == len(parts)
    if not (0 < len(missing) < len(parts) and has_distinct_names and all(part.is_optional for part in missing)):
        return parts
    note = f"Skipped {format_examples([part.video_hint or '' for part in missing])}: no events, and not in the project."
    return [replace(part, notes=(*part.notes, note)) for part in parts if part not in missing]


def _disambiguate_hints(project: Store, entries: list[VideoEntry]) -> list[VideoEntry]:
    """Resolve video hints by parent directory, because recorders give different videos the same file name."""
    directories_by_hint: dict[str | None, set[str]] = defaultdict(set)
    for entry in entries:
        directories_by_hint[entry.video_hint].add(entry.video_directory)
    ambiguous_hints = {
        hint
        for hint, directories in directories_by_hint.items()
        if hint and any(directories) and (len(directories) > 1 or not _find_video_by_hint(project, hint))
    }
    if not ambiguous_hints:
        return entries
    videos_by_location: dict[tuple[str, str | None], list[VideoRecord]] = defaultdict(list)
    for video in project.videos:
        directory_name = normalize_unicode(_get_first_part_path(project, video).parent.name)
        videos_by_location[directory_name, _get_source_stem(project, video)].append(video)

    def disambiguate_entry(entry: VideoEntry) -> VideoEntry:
        if found := _get_single_match(videos_by_location[entry.video_directory, entry.video_hint]):
            return replace(entry, video_hint=found.name)
        has_duplicates = len(directories_by_hint[entry.video_hint]) > 1
        return replace(entry, video_hint=f"{entry.video_directory}/{entry.video_hint}") if has_duplicates else entry

    return [disambiguate_entry(entry) if entry.video_hint in ambiguous_hints else entry for entry in entries]


def _apply_worksheet_hints(project: Store, entries: list[VideoEntry]) -> list[VideoEntry]:
    """Use all worksheet titles as video hints if any of them matches a video."""
    if not any(_find_video_by_hint(project, entry.worksheet_title) for entry in entries if not entry.video_hint):
        return entries
    return [replace(entry, video_hint=entry.video_hint or entry.worksheet_title) for entry in entries]


def _select_entries(
    project: Store, entries: list[VideoEntry], video_name: str | None
) -> tuple[list[VideoEntry], list[str]]:
    """Return the entries for `video_name` (None: all videos), and notes on the omitted entries."""
    primary_entries = [entry for entry in entries if not entry.is_secondary_camera]
    if not primary_entries:
        raise FormatError("it holds no labels.")
    if not video_name:
        return primary_entries, []
    hints = {entry.video_hint for entry in entries}
    matching_hints = {hint for hint in hints if _find_video_by_hint(project, hint) == project.videos[video_name]}
    if not matching_hints:
        if len({entry.video_hint for entry in primary_entries}) > 1:
            raise FormatError(f"it holds several videos, and none is called {video_name!r}.")
        return primary_entries, []
    selected = [entry for entry in entries if entry.video_hint in matching_hints or _is_unassigned_worksheet(entry)]
    if other_hints := [entry.video_hint or "" for entry in primary_entries if entry not in selected]:
        return selected, [f"Left out what it holds for other videos: {format_examples(other_hints)}."]
    return selected, []


def _check_worksheet_overlap(title: str, labels: FileLabels, extents: _ExtentsByTrack) -> None:
    """Raise if worksheets without a video hint overlap on a track, since they may be for different videos."""
    for name, track in labels.tracks.items():
        if not track:
            continue
        start, stop = track.states.extent
        for other_title, other_start, other_stop in extents.setdefault(to_name_key(name), []):
            if start < other_stop and other_start < stop:
                raise AmbiguousFieldError(
                    f"the sheets {other_title!r} and {title!r} both label {name}, and may be of different videos. "
                    "Name each sheet after its video, or give it a video column.",
                    title,
                )
        extents[to_name_key(name)].append((title, start, stop))


def resolve_video(
    project: Store, path: Path, video_name: str | None, fallback_video: str | None, hint: str | None = None
) -> tuple[VideoRecord, list[str]]:
    """Return the video given by `video_name`, the file name, `hint` (from the content) or the fallback, and notes."""
    hint_match = _find_video_by_hint(project, hint)
    if video_name:
        return _attach_mismatch_note(project, project.videos[video_name], hint, hint_match)
    names = [path.stem, cholec80.parse_video_name(path), *(path.stem.removesuffix(suffix) for suffix in _STEM_SUFFIXES)]
    names = list(map(normalize_unicode, names))
    name_match = next(filter(None, map(project.videos.find, names)), None)
    # Recorders reuse file names, so the source file of "video (2)" may be video.mp4.
    if name_match and hint_match and name_match != hint_match and _get_source_stem(project, name_match) != hint:
        message = f"its name says {name_match.name!r}, but its content {hint_match.name!r}."
        raise FormatError(message, Remedy.SPECIFY_VIDEO)
    if matched_video := name_match or hint_match or _find_video_by_export_stem(project, names):
        return _attach_mismatch_note(project, matched_video, hint, hint_match)
    requested_name = hint or cholec80.parse_video_name(path)
    if fallback_video is None:
        raise _create_no_video_error(requested_name)
    note = f"Check the video: this file is for {requested_name!r}, and the open video is {fallback_video!r}."
    return project.videos[fallback_video], [note]


def _attach_mismatch_note(
    project: Store, video: VideoRecord, hint: str | None, hint_match: VideoRecord | None
) -> tuple[VideoRecord, list[str]]:
    if not hint or video == hint_match or hint == _get_source_stem(project, video):
        return video, []
    return video, [f"Check the video: this file names {hint!r}, and its labels go to {video.name!r}."]


def _create_no_video_error(requested_name: str) -> FormatError:
    return FormatError(f"the project has no video for {requested_name!r}.", Remedy.SPECIFY_VIDEO)


def _find_video_by_hint(project: Store, hint: str | None) -> VideoRecord | None:
    """Match `hint`, with or without an extension, to a video's name, or else to a unique source file name."""
    if not hint:
        return None
    hint = normalize_unicode(hint)
    stem = get_media_stem(hint) if Path(hint).suffix.lower() in VIDEO_SUFFIXES else hint
    if found := project.videos.find(hint) or project.videos.find(stem) or _find_video_by_export_stem(project, [stem]):
        return found
    return _get_single_match([video for video in project.videos if _get_source_stem(project, video) == stem])


def _find_video_by_export_stem(project: Store, stems: Sequence[str]) -> VideoRecord | None:
    """Match `stems` to the video names as exported, with invalid file name characters replaced."""
    return _get_single_match(
        [video for video in project.videos if normalize_unicode(to_file_stem(video.name)) in stems]
    )


def _get_first_part_path(project: Store, video: VideoRecord) -> Path:
    return project.videos.get_files(video).parts[0].candidate_paths[0]


def _get_first_stem(project: Store, video: VideoRecord) -> str:
    return normalize_unicode(get_video_stem(_get_first_part_path(project, video)))


def _get_source_stem(project: Store, video: VideoRecord) -> str | None:
    """Return the source file's stem, or None for a joined recording, whose times match no single file."""
    return _get_first_stem(project, video) if len(project.videos.get_files(video).parts) == 1 else None


def _get_single_match(videos: list[VideoRecord]) -> VideoRecord | None:
    return videos[0] if len(videos) == 1 else None
