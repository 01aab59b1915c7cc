"""A directory of numbered images as a part of a recording."""

import io
import os
import struct
from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import av
import numpy as np
from PIL import ExifTags, Image, ImageOps, ImageSequence

from ..errors import VideoError
from .content import ContentSignature
from .conversion import FrameConverter
from .image_listing import ImageListing, get_image_listing

FPS_LIMITS = (0.001, 1000)
_MAX_SIZE_PROBE_IMAGES = 250  # leading images tried in order to determine the frame size
_IMAGE_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP")
_WHITE_IS_ZERO = 0  # a value of TIFF's PhotometricInterpretation
_REDUCED_RESOLUTION = 1  # a bit of TIFF's NewSubfileType


def validate_fps(fps: float | None) -> None:
    if fps is not None and not FPS_LIMITS[0] <= fps <= FPS_LIMITS[1]:
        raise VideoError(f"fps must lie between {FPS_LIMITS[0]} and {FPS_LIMITS[1]} images a second, not {fps}.")


@dataclass(frozen=True, eq=False)
class ImageSequencePart:
    """Frame `i` is the i-th image and has the time `i / fps`, regardless of gaps in the image numbers."""

    path: Path
    content: ContentSignature
    listing: ImageListing
    fps: float
    file_sizes: np.ndarray  # in bytes; these detect swapped images that `content` does not sample
    is_legacy: bool  # see `FrameIndex`

    @classmethod
    def open(cls, directory: Path, fps: float, *, is_legacy: bool = False) -> Self:
        validate_fps(fps)
        listing, prefix = get_image_listing(directory), f"{directory}{os.sep}"
        try:
            sizes = [os.stat(prefix + name).st_size for name in listing.names]  # noqa: PTH116 (3 times as fast)
        except OSError as error:
            raise VideoError(f"{error.filename} cannot be read: {error.strerror}.") from error
        return cls(directory, ContentSignature.from_path(directory), listing, fps, np.array(sizes, np.int64), is_legacy)

    @property
    def timestamps_us(self) -> np.ndarray:
        return np.rint(self.source_frames * 1e6 / self.fps).astype(np.int64)

    @property
    def source_frames(self) -> np.ndarray:
        return np.arange(len(self.file_sizes))

    @property
    def warning_messages(self) -> Iterator[str]:
        if len(empty_indices := np.flatnonzero(self.file_sizes == 0)):
            count, first_name = len(empty_indices), self.listing.names[empty_indices[0]]
            yield f"{self.path.name} has empty picture files, shown as black: {count:,}, from {first_name} on."

    def open_reader(self) -> ImageSequenceReader:
        return ImageSequenceReader(self)

    def iter_intact_frames(self, frames: np.ndarray, size: tuple[int, int]) -> Iterator[np.ndarray | None]:
        reader = self.open_reader()
        return (reader.read_intact_frame(int(frame), size) for frame in frames)


class ImageSequenceReader:
    """Reads a corrupt image as black: the adjacent image may be seconds away and show other content."""

    def __init__(self, part: ImageSequencePart) -> None:
        self._part = part
        leading_frames = map(self._decode_frame, range(min(len(part.file_sizes), _MAX_SIZE_PROBE_IMAGES)))
        first_frame = next((frame for frame in leading_frames if frame is not None), None)
        if first_frame is None:
            raise VideoError(f"{part.path.name} has no image that can be decoded.")
        self.converter = FrameConverter(first_frame, 1.0)

    def read_frame(self, frame_index: int, size: tuple[int, int], upcoming_frames: Container[int] | None) -> np.ndarray:
        image = self.read_intact_frame(frame_index, size)
        return np.zeros((*size, 3), np.uint8) if image is None else image

    def read_intact_frame(self, frame_index: int, size: tuple[int, int]) -> np.ndarray | None:
        frame = self._decode_frame(frame_index, min(size))
        return None if frame is None else self.converter.convert(frame, size)

    def close(self) -> None:
        """Do nothing: no file stays open between reads."""

    def _decode_frame(self, frame_index: int, short_side: int | None = None) -> av.VideoFrame | None:
        """Return the decoded image, or None if it is corrupt."""
        file = self._part.path / self._part.listing.names[frame_index]
        try:
            encoded = file.read_bytes()
        except OSError as error:
            raise VideoError(f"{file} can no longer be read: {error.strerror}.") from error
        try:
            image = _decode_image(file, encoded, short_side, is_legacy=self._part.is_legacy)
        except OSError, SyntaxError, ValueError, EOFError, Image.DecompressionBombError:
            return None
        if len(encoded) != self._part.file_sizes[frame_index]:
            raise VideoError(f"{file} differs from the image that was added. Restore the original file.")
        return av.VideoFrame.from_ndarray(image, "rgb24")


def _decode_image(path: Path, encoded: bytes, short_side: int | None, *, is_legacy: bool) -> np.ndarray:
    """Return an upright uint8 RGB image. A JPEG may be downscaled, but its sides stay at least `short_side`.

    With `is_legacy` (see `FrameIndex`), reproduce the pixels that were labelled and cached.
    """
    with Image.open(io.BytesIO(encoded), formats=_IMAGE_FORMATS) as image:
        if not is_legacy:
            _check_supported(path, image)
        is_inverted = not is_legacy and _get_tiff_tag(image, ExifTags.Base.PhotometricInterpretation) == _WHITE_IS_ZERO
        if short_side:
            image.draft(None, (short_side, short_side))  # a JPEG decodes faster at a half or a quarter of its size
        image.load()
        # Pillow rotates the pixels before it fails to write mistyped EXIF fields back.
        with suppress(TypeError, struct.error, *(() if is_legacy else (SyntaxError, ValueError))):
            ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I"):  # 16-bit grey, which Pillow neither scales to 8 bits nor inverts
            grey = (np.asarray(image).clip(0, 0xFFFF) >> 8).astype(np.uint8)
            return np.dstack([~grey if is_inverted else grey] * 3)
        image.info.pop("transparency", None)
        return np.asarray(image.convert("RGB"))


def _get_tiff_tag(image: Image.Image, tag: int) -> int | None:
    return getattr(image, "tag_v2", {}).get(tag)


def _check_supported(path: Path, image: Image.Image) -> None:
    if image.mode in ("F", "I"):
        raise VideoError(
            f"{path} has floating-point, signed or 32-bit pixels, whose white level is undefined. "
            "Convert the images to unsigned 8 or 16 bits."
        )
    # The additional images of a camera's JPEG (MPO) are previews or depth maps.
    if image.format != "MPO" and getattr(image, "is_animated", False):
        subfile_types = [_get_tiff_tag(page, ExifTags.Base.NewSubfileType) for page in ImageSequence.Iterator(image)]
        image.seek(0)
        if page_count := sum(not (subfile_type or 0) & _REDUCED_RESOLUTION for subfile_type in subfile_types[1:]):
            raise VideoError(f"{path} has {page_count + 1} pages or frames. Save each one as a numbered file.")
