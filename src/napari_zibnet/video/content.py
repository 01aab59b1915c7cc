"""Content hashes that identify a video file or an image sequence, and detection of changes to it."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..errors import VideoError
from ..files import read_stat_key
from .container import read_header_bytes
from .image_listing import ImageListing, get_image_listing

_BLOCK_GAP_COUNT = 16  # between the 17 hashed blocks
_BLOCK_BYTES = 1 << 16


@dataclass(frozen=True)
class ContentSignature:
    """Hashes of evenly spaced blocks of a file, or of sampled images of a directory: fast on a network share."""

    fingerprint: str
    size: int | None  # in bytes or images; `size` and `middle` are None for files added in project format 1
    middle: str | None  # hash that excludes both ends of a file, which a recorder rewrites on finalizing

    @staticmethod
    def from_path(path: Path) -> ContentSignature:
        if path.is_dir():
            listing = get_image_listing(path)
            return ContentSignature(_hash_image_sequence(path, listing, len(listing)), len(listing), None)
        read_header_bytes(path)
        size = path.stat().st_size
        last_offset = max(size - _BLOCK_BYTES, 0)
        offsets = (last_offset * step // _BLOCK_GAP_COUNT for step in range(_BLOCK_GAP_COUNT + 1))
        return ContentSignature(_hash_blocks(path, size, offsets, _BLOCK_BYTES), size, _hash_middle_blocks(path, size))

    def is_extended_by(self, path: Path) -> bool:
        """Return whether `path` holds this content followed by more bytes or images."""
        if self.size is None:
            return False
        if path.is_dir():
            with suppress(VideoError):  # the directory is no longer an image sequence
                listing = get_image_listing(path)
                return len(listing) > self.size and _hash_image_sequence(path, listing, self.size) == self.fingerprint
            return False
        return path.stat().st_size > self.size and _hash_middle_blocks(path, self.size) == self.middle


def _hash_image_sequence(directory: Path, listing: ImageListing, image_count: int) -> str:
    """Hash the numbers of the first `image_count` images, and a block from each of up to 17 of them."""
    if listing.numbers is None:
        digest = hashlib.sha256(os.fsencode("/".join(listing.names[:image_count])))
    else:
        digest = hashlib.sha256(listing.numbers[:image_count].astype("<i8").tobytes())
    for index in sorted({(image_count - 1) * step // _BLOCK_GAP_COUNT for step in range(_BLOCK_GAP_COUNT + 1)}):
        file = directory / listing.names[index]
        try:
            size = file.stat().st_size
            digest.update(_hash_blocks(file, size, [max(size - _BLOCK_BYTES, 0) // 2], _BLOCK_BYTES).encode())
        except OSError as error:
            raise VideoError(f"{file} cannot be read: {error.strerror}.") from error
    return digest.hexdigest()[:32]


def _hash_middle_blocks(path: Path, size: int) -> str:
    offsets = (size * step // _BLOCK_GAP_COUNT for step in range(_BLOCK_GAP_COUNT // 4, _BLOCK_GAP_COUNT - 1))
    return _hash_blocks(path, size, offsets, min(_BLOCK_BYTES, size // _BLOCK_GAP_COUNT))


def _hash_blocks(path: Path, size: int, offsets: Iterable[int], block_bytes: int) -> str:
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for offset in offsets:
            file.seek(offset)
            digest.update(file.read(block_bytes))
    return digest.hexdigest()[:32]


class ContentChangeDetector:
    """Detects a replaced file, which decoding cannot: another recording may have identical packet sizes."""

    def __init__(self, path: Path, content: ContentSignature) -> None:
        self._path, self._content = path, content
        self._verified_stat_key: object = None

    def raise_if_changed(self) -> None:
        try:
            stat_key = read_stat_key(self._path)
        except OSError:
            return  # the open file descriptor still refers to the original
        if stat_key == self._verified_stat_key:
            return
        is_same = ContentSignature.from_path(self._path).fingerprint == self._content.fingerprint
        if not is_same and not self._content.is_extended_by(self._path):
            raise VideoError(f"{self._path.name} has changed since it was opened.")
        self._verified_stat_key = stat_key
