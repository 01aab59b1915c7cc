"""The project's recordings, which are referenced by path, never copied, and identified by content."""

import hashlib
import os
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from itertools import count
from pathlib import Path

import numpy as np

from ..errors import Remedy, VideoError, ZibnetError
from ..tracks.timebase import Timebase
from ..video.content import ContentSignature
from ..video.file_part import FilePart
from ..video.names import (
    generate_unique_names,
    get_video_stem,
    is_derived_from_path,
    is_file_name,
    list_unicode_forms,
    normalize_unicode,
    to_absolute_path,
    validate_video_name,
)
from ..video.recording import Video, VideoPart, open_part
from .cache import VideoCache, get_index_file
from .database import Database
from .video_files import ImageSequenceMetadata, StoredPart, VideoFiles

# If a file was still being written, frames may be missing among this many at its end.
_UNRELIABLE_TAIL_FRAMES = 16
# The uid suffix of videos added since format 3. Older videos keep the stream, rate and colours that they were labelled
# with. The uid names the cache directory, so previews from the two decoding modes are never mixed.
_UID_SUFFIX = "v3"
_SEQUENCE_COLUMNS = ("fps", "picture_numbers", "picture_sizes")  # in the order of `ImageSequenceMetadata`


@dataclass(frozen=True)
class VideoRecord:
    """A recording in a project.

    Attributes
    ----------
    id : int
        The video's id in the project, which is never reused.
    uid : str
        The key that names its files in the project directory. It does not change when the recording is extended.
    name : str
        The name by which the API and the commands refer to it.
    frames : int
        The number of frames.
    samples : int
        The number of samples at the project's sample rate.
    seconds : float
        The duration in seconds.
    height, width : int
        The frame size in pixels.
    is_name_chosen : bool
        Whether the user chose `name`. Otherwise it derives from a path, which may identify the patient.
    """

    id: int
    uid: str
    name: str
    frames: int
    samples: int
    seconds: float
    height: int
    width: int
    is_name_chosen: bool


_RECORD_COLUMNS = ", ".join(field.name for field in fields(VideoRecord))


def _compute_video_fingerprint(contents: Sequence[ContentSignature]) -> str:
    return hashlib.sha256(" ".join(content.fingerprint for content in contents).encode()).hexdigest()[:24]


class VideoRepository:
    def __init__(self, database: Database) -> None:
        self._db = database
        self._project_directory = database.path.parent
        self.sample_rate = float(database.fetch_value("SELECT sample_rate FROM project"))

    def _select_videos(self, condition: str = "1", *parameters: object) -> list[VideoRecord]:
        rows = self._db.fetch_rows(f"SELECT {_RECORD_COLUMNS} FROM videos WHERE {condition} ORDER BY id", *parameters)
        return [
            VideoRecord(video_id, uid, self._compose_name(name), frames, samples, seconds, height, width, bool(chosen))
            for video_id, uid, name, frames, samples, seconds, height, width, chosen in rows
        ]

    def _compose_name(self, stored_name: str) -> str:
        """Return the NFC form of `stored_name`, unless another video has it. Formats 1 and 2 also stored NFD names."""
        name = normalize_unicode(stored_name)
        is_taken = name != stored_name and self._db.fetch_value("SELECT 1 FROM videos WHERE name = ?", name)
        return stored_name if is_taken else name

    def __iter__(self) -> Iterator[VideoRecord]:
        return iter(self._select_videos())

    def find_by_id(self, video_id: int) -> VideoRecord | None:
        return next(iter(self._select_videos("id = ?", video_id)), None)

    def get_by_id(self, video_id: int) -> VideoRecord:
        record = self.find_by_id(video_id)
        if record is None:
            raise ZibnetError(f"The video with id {video_id} is no longer in the project.")
        return record

    def find(self, name: str) -> VideoRecord | None:
        # Case-insensitive, because exports are named after videos and some file systems ignore case.
        if matches := self._select_videos("name = ? COLLATE NOCASE", name):
            return matches[0]
        key = normalize_unicode(name).casefold()
        candidates = [] if name.isascii() else self._select_videos("name GLOB '*[^ -~]*'")
        matches = [video for video in candidates if normalize_unicode(video.name).casefold() == key]
        return min(matches, key=lambda video: video.name != normalize_unicode(name), default=None)

    def __getitem__(self, name: str) -> VideoRecord:
        video = self.find(name)
        if video is None:
            raise ZibnetError(f"The project has no video called {name!r}.")
        return video

    def get_by_names(self, names: Sequence[str] | None) -> list[VideoRecord]:
        """Return the named videos without duplicates, or all videos if `names` is None."""
        return list(self) if names is None else list(dict.fromkeys(self[name] for name in names))

    def rename(self, name: str, new_name: str) -> None:
        """Rename a video in the project. Its files and labels do not change.

        Parameters
        ----------
        name : str
            The video's current name.
        new_name : str
            1 to 200 printable characters, unique apart from case. Unless it is the name of the video's file, it
            counts as chosen by the user, and appears in the report and in image exports.
        """
        new_name = validate_video_name(new_name)
        with self._db.transaction():
            video = self[name]
            if self.find(new_name) not in (None, video):
                raise ZibnetError(f"There is already a video called {new_name!r}.")
            paths = [path for part in self.get_files(video).parts for path in part.candidate_paths]
            # Accepting the rename dialog with the derived name unchanged does not count as choosing it.
            is_derived = not video.is_name_chosen and new_name.casefold() == " ".join(video.name.split()).casefold()
            is_name_chosen = not is_derived and not is_file_name(new_name, paths)
            self._db.update("videos", video.id, name=new_name, is_name_chosen=is_name_chosen)

    def _select_by_contents(self, contents: Sequence[ContentSignature]) -> list[VideoRecord]:
        fingerprint = _compute_video_fingerprint(contents)
        return self._select_videos("? IN (fingerprint, uid) OR uid = ?", fingerprint, fingerprint + _UID_SUFFIX)

    def find_and_relink(self, paths: Sequence[Path]) -> VideoRecord | None:
        """Return the recording that consists of `paths`, or that contains a single path. Relink files that moved."""
        contents = [ContentSignature.from_path(path) for path in paths]
        matches = self._select_by_contents(contents)
        if not matches and len(paths) == 1:
            condition = "id IN (SELECT video FROM parts WHERE fingerprint = ?)"
            matches = self._select_videos(condition, contents[0].fingerprint)
        if not matches:
            return None
        files = {content.fingerprint: (content, path) for content, path in zip(contents, paths, strict=True)}
        for part in self.get_files(matches[0]).parts:
            if part.content.fingerprint in files:
                try:
                    part.resolve_path()
                except VideoError:
                    self._update_part_path(*files[part.content.fingerprint])
        return matches[0]

    def relink(self, name: str, path: Path) -> None:
        content, parts = ContentSignature.from_path(path), self.get_files(self[name]).parts
        if content.fingerprint not in [part.content.fingerprint for part in parts]:
            remedy = Remedy.EXTEND_VIDEO if parts[-1].content.is_extended_by(path) else None
            raise VideoError(f"{path.name} is not the recording that was labelled as {name!r}.", remedy)
        self._update_part_path(content, path)

    def _update_part_path(self, content: ContentSignature, path: Path) -> None:
        self._db.execute(
            "UPDATE parts SET path = ?, relative_path = ?, size = ?, middle = ? WHERE fingerprint = ?",
            *(*self._encode_paths(path), content.size, content.middle, content.fingerprint),
        )

    def _encode_paths(self, path: Path) -> tuple[bytes, bytes | None]:
        """Return `path` as absolute and project-relative bytes. The latter lets a project move with its videos."""
        relative_path = None
        with suppress(ValueError):  # on another Windows drive
            relative_path = os.fsencode(Path(os.path.relpath(path, self._project_directory)).as_posix())
        return os.fsencode(to_absolute_path(path)), relative_path

    def generate_names(self, paths: Sequence[Path]) -> dict[Path, str]:
        """Return unique names for new recordings, by absolute path. No existing video is renamed."""
        stems = set(map(get_video_stem, paths))
        existing_names = {path: name for stem in stems for path, name in self._iter_videos_with_stem(stem)}
        names = generate_unique_names(paths, existing_names, is_taken=lambda name: self.find(name) is not None)
        # A file at an existing recording's path gets that recording's name, which `add` rejects.
        return {path: existing_names.get(path, names[path]) for path in paths}

    def _iter_videos_with_stem(self, stem: str) -> Iterator[tuple[Path, str]]:
        """Yield the path and name of each video whose name derives from a file with this `stem`."""
        rows = self._db.fetch_rows(
            "SELECT name, path, relative_path FROM parts JOIN videos ON id = video "
            "WHERE position = 0 AND (instr(path, ?) OR instr(path, ?) OR instr(path, ?))",
            *map(os.fsencode, (stem, normalize_unicode(stem), unicodedata.normalize("NFD", stem))),
        )
        for name, path, relative_path in rows:
            candidate_paths = self._decode_paths(path, relative_path)
            video_path = next(filter(Path.exists, candidate_paths), candidate_paths[0])
            has_stem = normalize_unicode(get_video_stem(video_path)) == normalize_unicode(stem)
            if has_stem and is_derived_from_path(name, candidate_paths[0]):
                yield video_path, self._compose_name(name)

    def add(
        self, video: Video, name: str | None = None, *, derived_name: str | None = None, number_duplicates: bool = False
    ) -> VideoRecord:
        """Add `video` as the user's `name`, or else as `derived_name`, which defaults to that of `generate_names`.

        If the name is taken, `number_duplicates` appends " (2)", " (3)" and so on instead of raising `VideoError`.
        """
        name = None if name is None else validate_video_name(name)
        is_name_chosen = name is not None and not is_file_name(name, [part.path for part in video.parts])
        first_path, contents = video.parts[0].path, [part.content for part in video.parts]
        with self._db.transaction():
            if matches := self._select_by_contents(contents):
                return matches[0]
            self.raise_if_extended(video.parts[-1].path)
            name = name or derived_name or self.generate_names([first_path])[first_path]
            if self.find(name) and not number_duplicates:
                raise VideoError(f"{first_path} differs from the project's video {name!r}.", Remedy.CHOOSE_OTHER_NAME)
            if self.find(name):
                name = next(candidate for number in count(2) if not self.find(candidate := f"{name} ({number})"))
            (height, width), fingerprint = video.size, _compute_video_fingerprint(contents)
            identifiers = {"uid": fingerprint + _UID_SUFFIX, "fingerprint": fingerprint, "name": name}
            columns = self._get_length_columns(video) | {"height": height, "width": width}
            video_id = self._db.insert("videos", **identifiers, is_name_chosen=is_name_chosen, **columns)
            for position, part in enumerate(video.parts):
                self._insert_part(video_id, position, part)
        return self.get_by_id(video_id)

    def _get_length_columns(self, video: Video) -> dict[str, float]:
        sample_count = Timebase(video.frame_edges, self.sample_rate).sample_count
        return {"frames": len(video), "samples": sample_count, "seconds": video.duration}

    def _insert_part(self, video_id: int, position: int, part: VideoPart) -> None:
        stored, (path, relative_path) = StoredPart.from_part(part), self._encode_paths(part.path)
        # Timestamps are stored in the database, not in the cache, because they define the frames of the labels.
        columns: dict[str, object] = {"path": path, "relative_path": relative_path, "clock": stored.packed_timestamps}
        if stored.sequence_metadata:
            columns |= dict(zip(_SEQUENCE_COLUMNS, stored.sequence_metadata, strict=True))
        self._db.insert("parts", video=video_id, position=position, **columns, **vars(part.content))
        if isinstance(part, FilePart):
            part.index.save(get_index_file(self._project_directory, part.content.fingerprint))

    def raise_if_extended(self, path: Path) -> None:
        if shorter := self.find_shorter_version(path):
            raise VideoError(f"{path} is {shorter.name!r}, but has grown since.", Remedy.EXTEND_VIDEO)

    def find_shorter_version(self, path: Path) -> VideoRecord | None:
        """Return the recording whose last part was at `path`, and is a prefix of the file that is there now."""
        condition = "id IN (SELECT video FROM parts WHERE path = ? OR relative_path = ?)"
        for form in list_unicode_forms(path):
            for video in self._select_videos(condition, *self._encode_paths(form)):
                if self.get_files(video).parts[-1].content.is_extended_by(path):
                    return video
        return None

    def extend(self, video: VideoRecord, path: Path) -> VideoRecord:
        """Replace the last part of `video` with `path`, a longer file with the same start. Labels keep their frames."""
        *earlier_parts, last_part = self.get_files(video).parts
        if not last_part.content.is_extended_by(path):
            raise VideoError(f"{path.name} does not start like {video.name!r}, or is not longer.")
        sequence = last_part.sequence_metadata
        new_part = open_part(to_absolute_path(path), sequence.fps if sequence else 1.0, is_legacy=last_part.is_legacy)
        with Video([*(part.open(self._project_directory) for part in earlier_parts), new_part]) as extended_video:
            length_columns = self._get_length_columns(extended_video)
            fingerprint = _compute_video_fingerprint([part.content for part in extended_video.parts])
        old_times_us, new_times_us = last_part.timestamps_us, new_part.timestamps_us
        reliable = slice(max(len(old_times_us) - _UNRELIABLE_TAIL_FRAMES, 1))
        if len(new_times_us) < len(old_times_us) or not np.array_equal(old_times_us[reliable], new_times_us[reliable]):
            raise VideoError(f"The frame timestamps of {path.name} differ from those of {video.name!r}.")
        if sequence and not sequence.is_prefix_of(new_part):
            raise VideoError(f"Some images in {path.name} are not those that were labelled as {video.name!r}.")
        cache = VideoCache.from_video_uid(self._project_directory, video.uid, self.sample_rate)
        cache.invalidate_from_sample(max(video.samples - _UNRELIABLE_TAIL_FRAMES, 0))
        get_index_file(self._project_directory, last_part.content.fingerprint).unlink(missing_ok=True)
        with self._db.transaction():
            self._db.execute("DELETE FROM parts WHERE video = ? AND position = ?", video.id, len(earlier_parts))
            self._insert_part(video.id, len(earlier_parts), new_part)
            self._db.update("videos", video.id, fingerprint=fingerprint, **length_columns)
        return self.get_by_id(video.id)

    def get_files(self, video: VideoRecord) -> VideoFiles:
        rows = self._db.fetch_rows(
            "SELECT path, relative_path, clock, fingerprint, size, middle, fps, picture_numbers, picture_sizes "
            "FROM parts WHERE video = ? ORDER BY position",
            video.id,
        )
        if not rows:
            raise ZibnetError(f"{video.name} is no longer in the project.")
        parts, is_legacy = [], not video.uid.endswith(_UID_SUFFIX)
        for path, relative_path, timestamps, fingerprint, size, middle, fps, image_numbers, image_sizes in rows:
            paths, content = self._decode_paths(path, relative_path), ContentSignature(fingerprint, size, middle)
            sequence = None if fps is None else ImageSequenceMetadata(fps, image_numbers, image_sizes)
            parts.append(StoredPart(paths, content, timestamps, sequence, is_legacy))
        return VideoFiles(self._project_directory, tuple(parts))

    def _decode_paths(self, absolute_path: bytes, relative_path: bytes | None) -> tuple[Path, ...]:
        """Return a part's candidate paths: absolute, then project-relative, each in all Unicode forms."""
        paths = [Path(os.fsdecode(absolute_path))]
        if relative_path is not None:
            paths.append(to_absolute_path(self._project_directory / os.fsdecode(relative_path)))
        return tuple(form for path in paths for form in list_unicode_forms(path))

    def get_timebase(self, video: VideoRecord) -> Timebase:
        files = self.get_files(video)
        return Timebase(files.compute_frame_edges(), self.sample_rate, files.get_image_numbers())
