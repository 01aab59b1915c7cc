"""Checks on an export's target paths: no duplicates, no recordings, and existing files only with `overwrite`."""

import logging
import re
import shutil
from functools import cached_property
from pathlib import Path

from ...errors import Failure, Remedy, ZibnetError
from ...files import UNFINISHED_SUFFIX, FileContent, lock_abandoned_files
from ...formats.catalog import LABEL_FORMATS
from ...formats.registry import COMMON_SIDECAR_SUFFIXES
from ...project.store import Store

logger = logging.getLogger(__name__)

_LABEL_SUFFIXES = [suffix for format in LABEL_FORMATS for suffix in format.written_suffixes]
_SUFFIX_PATTERN = "|".join(map(re.escape, [*_LABEL_SUFFIXES, *COMMON_SIDECAR_SUFFIXES, ".mp4"]))
# Matches the name of any file or directory that an export writes.
_EXPORT_NAME_PATTERN = re.compile(rf".+({_SUFFIX_PATTERN})|labels\.csv|pictures")


class ExportTargetGuard:
    def __init__(self, project: Store, *, overwrite: bool) -> None:
        self._overwrite = overwrite
        self._claimed_paths: set[str] = set()
        self._project = project

    @cached_property
    def _recording_paths(self) -> list[Path]:
        videos = self._project.videos
        parts = [part for video in videos for part in videos.get_files(video).parts]
        return [path.resolve() for part in parts for path in part.candidate_paths if path.exists()]

    def claim_path(self, target: Path, *, allowed_content: FileContent | None = None) -> None:
        """Reserve `target`, or raise. An existing file that equals `allowed_content` needs no `overwrite`."""
        if str(target).casefold() in self._claimed_paths:
            raise ZibnetError(f"Two videos would both be exported as {target.name}; export them one by one.")
        self._claimed_paths.add(str(target).casefold())
        if not target.exists():
            return
        self.check_not_recording(target)
        is_unchanged = isinstance(allowed_content, bytes) and target.read_bytes() == allowed_content
        if not (self._overwrite or is_unchanged):
            raise ZibnetError(f"{target} already exists, so nothing was exported.", Remedy.OVERWRITE)

    def check_not_recording(self, target: Path) -> None:
        protected_paths = (path for recording in self._recording_paths for path in (recording, *recording.parents))
        if any(map(target.samefile, protected_paths)):
            raise ZibnetError(
                f"Exporting would replace a recording of the project, at {target}. Choose another folder."
            )

    def check_only_exported_files(self, directory: Path) -> None:
        """Raise unless `directory` holds only exported images, so that it is safe to delete."""
        if not directory.exists():
            return
        self.check_not_recording(directory)
        for file in directory.rglob("*") if directory.is_dir() else [directory]:
            name_pattern = rf"{re.escape(file.parent.name)}_\d{{6,}}\.jpg|\.DS_Store|Thumbs\.db"
            if not (re.fullmatch(name_pattern, file.name) or file.is_dir()):
                raise ZibnetError(f"{file} is not from an export, and would be lost. Choose another folder.")

    def remove_unfinished_files(self, directory: Path) -> None:
        """Delete the temporary files that an interrupted export of any format or video left in `directory`."""
        with lock_abandoned_files(directory) as abandoned_paths:
            for path in abandoned_paths:
                if not _EXPORT_NAME_PATTERN.fullmatch(path.name.removesuffix(UNFINISHED_SUFFIX)):
                    continue
                try:
                    if path.is_dir():
                        self.check_only_exported_files(path)
                        shutil.rmtree(path)
                    else:
                        self.check_not_recording(path)
                        path.unlink()
                except (ZibnetError, OSError) as error:  # it may hold frames that must not be shared
                    message = (
                        "Cannot delete %s, which an interrupted export left. Check it before you share %s. Cause: %s"
                    )
                    logger.warning(message, path.name, directory, Failure.from_exception(error))
