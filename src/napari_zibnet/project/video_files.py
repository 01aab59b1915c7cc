"""Locating a recording's files, and verifying that they are the ones that were labelled."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import Remedy, VideoError
from ..video.content import ContentSignature
from ..video.image_listing import get_image_listing
from ..video.image_sequence import ImageSequencePart
from ..video.indexing import FractionCallback
from ..video.recording import Video, VideoPart, join_frame_edges, open_file_part, open_video
from .cache import get_index_file
from .codec import pack_deltas, pack_integers, unpack_deltas, unpack_integers


class ImageSequenceMetadata(NamedTuple):
    """The additional data that is stored for an image directory."""

    fps: float
    packed_numbers: bytes | None
    packed_sizes: bytes

    def is_prefix_of(self, part: VideoPart) -> bool:
        sizes = unpack_integers(self.packed_sizes)
        return isinstance(part, ImageSequencePart) and np.array_equal(sizes, part.file_sizes[: len(sizes)])


@dataclass(frozen=True, eq=False)
class StoredPart:
    candidate_paths: tuple[Path, ...]  # in search order
    content: ContentSignature
    packed_timestamps: bytes
    sequence_metadata: ImageSequenceMetadata | None  # None for a file
    is_legacy: bool = False  # see `FrameIndex`

    @staticmethod
    def from_part(part: VideoPart) -> StoredPart:
        sequence_metadata = None
        if isinstance(part, ImageSequencePart):
            image_numbers = None if part.listing.numbers is None else pack_deltas(part.listing.numbers)
            sequence_metadata = ImageSequenceMetadata(part.fps, image_numbers, pack_integers(part.file_sizes))
        return StoredPart((part.path,), part.content, pack_deltas(part.timestamps_us), sequence_metadata)

    @property
    def timestamps_us(self) -> np.ndarray:
        return unpack_deltas(self.packed_timestamps)

    def open(self, project_directory: Path | None, progress: FractionCallback = lambda fraction: None) -> VideoPart:
        path = self.resolve_path()
        if metadata := self.sequence_metadata:
            sizes = unpack_integers(metadata.packed_sizes)
            return ImageSequencePart(path, self.content, get_image_listing(path), metadata.fps, sizes, self.is_legacy)
        index_path = get_index_file(project_directory, self.content.fingerprint) if project_directory else None
        part = open_file_part(path, index_path, progress, is_legacy=self.is_legacy)
        return replace(part, content=self.content, timestamps_us=self.timestamps_us)

    def resolve_path(self) -> Path:
        """Return the first candidate path whose fingerprint matches, or raise `VideoError` with the cause."""
        existing_paths = [path for path in self.candidate_paths if path.exists()]
        for path in existing_paths:
            with suppress(VideoError):  # the next candidate may be readable
                if ContentSignature.from_path(path).fingerprint == self.content.fingerprint:
                    return path
        if not existing_paths:
            raise VideoError(f"{self.candidate_paths[0]} is missing. Add or open it from its new path to relink it.")
        actual_content = ContentSignature.from_path(existing_paths[0])
        if extended_file := self.find_extended_file():
            raise VideoError(f"{extended_file} has grown since it was added.", Remedy.EXTEND_VIDEO)
        if self.sequence_metadata:
            raise VideoError(
                f"Images in {existing_paths[0]} were added, removed, renumbered or replaced since it was labelled "
                f"({self.content.size:,} then, {actual_content.size:,} now). Put them back, or relink the original."
            )
        raise VideoError(f"{existing_paths[0]} is not the file that was labelled. Relink the original one.")

    def find_extended_file(self) -> Path | None:
        return next(filter(self.content.is_extended_by, filter(Path.exists, self.candidate_paths)), None)


@dataclass(frozen=True)
class VideoFiles:
    """The data needed to open a recording without the database, on any thread or machine."""

    project: Path | None  # the project directory, whose cache stores the frame indexes
    parts: tuple[StoredPart, ...]

    def open(self, progress: FractionCallback = lambda fraction: None) -> Video:
        return Video([part.open(self.project, progress) for part in self.parts])

    @property
    def is_missing(self) -> bool:
        return not all(any(path.exists() for path in part.candidate_paths) for part in self.parts)

    def verify_parts(self) -> None:
        for part in self.parts:
            part.resolve_path()

    def compute_frame_edges(self) -> np.ndarray:
        return join_frame_edges([part.timestamps_us for part in self.parts])

    def get_image_numbers(self) -> np.ndarray | None:
        """Return the number in each image's file name; None unless all parts are numbered in ascending order."""
        packed = [part.sequence_metadata.packed_numbers if part.sequence_metadata else None for part in self.parts]
        if not all(packed):
            return None
        numbers = np.concatenate([unpack_deltas(part_numbers) for part_numbers in packed if part_numbers])
        return numbers if (np.diff(numbers) > 0).all() else None


def create_missing_fps_error(directory: Path) -> VideoError:
    image_count = len(get_image_listing(directory))
    message = f"{directory.name} is a folder of {image_count:,} pictures, which do not say their rate (fps)."
    return VideoError(message, Remedy.SPECIFY_IMAGE_SEQUENCE_FPS)


def probe_video(
    paths: Sequence[Path], fps: float | None = None, progress: FractionCallback = lambda fraction: None
) -> Video:
    """Index and validate `paths` as one recording, without modifying a project. The returned video is closed."""
    if fps is None and (directory := next(filter(Path.is_dir, paths), None)):
        raise create_missing_fps_error(directory)
    with open_video(paths, 1.0 if fps is None else fps, progress=progress) as video:
        return video
