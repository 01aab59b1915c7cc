"""Location of the video stream in a DICOM file. The header is patient data, so only frame rate and count are read."""

import io
import logging
import os
import struct
import threading
import warnings
from array import array
from bisect import bisect_right
from collections.abc import Generator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from ..errors import VideoError
from ..files import read_stat_key

if TYPE_CHECKING:
    from pydicom import Dataset

DICOM_SUFFIXES = frozenset({".dcm", ".dicom"})

_FRAME_TIME_TAG, _CINE_RATE_TAG, _DISPLAY_RATE_TAG, _FRAME_COUNT_TAG = 0x00181063, 0x00180040, 0x00082144, 0x00280008
_TAGS = (_FRAME_TIME_TAG, _CINE_RATE_TAG, _DISPLAY_RATE_TAG, _FRAME_COUNT_TAG)  # no other tag is read
_PIXEL_DATA_TAG, _ITEM_TAG, _SEQUENCE_DELIMITER_TAG = b"\xe0\x7f\x10\x00", b"\xfe\xff\x00\xe0", b"\xfe\xff\xdd\xe0"
_PIXEL_DATA_HEADER = struct.Struct("<4s4xI")  # tag, value representation (skipped), length
_ITEM_HEADER = struct.Struct("<4sI")
_VALID_FPS_RANGE = (0.1, 1000)
_LOG_SUPPRESSION_LOCK = threading.Lock()


class _NonVideoDicomError(VideoError):
    """A valid DICOM file that holds no video stream, such as a report or a still image."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"{path.name} is {reason}.")
        self.reason = reason


@dataclass(frozen=True, eq=False)
class FileFragments:
    """Non-contiguous byte ranges of a file, which `open` concatenates into one seekable stream."""

    file_offsets: Sequence[int]  # the start of each fragment in the file
    stream_offsets: Sequence[int]  # the start of each fragment in the concatenated stream, then its total size

    def open(self, path: Path) -> io.BufferedReader:
        return io.BufferedReader(_FragmentStream(path.open("rb", buffering=0), self))


class _FragmentStream(io.RawIOBase):
    def __init__(self, file: io.FileIO, fragments: FileFragments) -> None:
        self._file, self._fragments, self._position = file, fragments, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origin = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._fragments.stream_offsets[-1]}[whence]
        self._position = max(origin + offset, 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        """Read at most to the end of the current fragment; the enclosing `BufferedReader` repeats the call."""
        offsets = self._fragments.stream_offsets
        if self._position >= offsets[-1]:
            return 0
        index = bisect_right(offsets, self._position) - 1
        self._file.seek(self._fragments.file_offsets[index] + self._position - offsets[index])
        byte_count = self._file.readinto(memoryview(buffer)[: offsets[index + 1] - self._position]) or 0
        self._position += byte_count
        return byte_count

    def close(self) -> None:
        self._file.close()
        super().close()


@dataclass(frozen=True)
class DicomVideo:
    fragments: FileFragments
    fps: float | None
    is_truncated: bool
    frame_count: int  # as the header declares it, or 0


def is_dicom(path: Path) -> bool:
    """Check the magic bytes, since files exported from an archive often have no suffix."""
    with suppress(OSError), path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"
    return False


def load_dicom_video(path: Path) -> DicomVideo:
    return _parse_dicom_video(path, read_stat_key(path))


def get_dicom_skip_reason(path: Path) -> str | None:
    """Return why a valid DICOM file is not a video, or None if it is a video or is corrupt."""
    try:
        load_dicom_video(path)
    except VideoError as error:
        return error.reason if isinstance(error, _NonVideoDicomError) else None
    return None


@lru_cache(maxsize=4)  # a file is opened many times, and may have a fragment for each frame
def _parse_dicom_video(path: Path, stat_key: object) -> DicomVideo:
    with path.open("rb") as file:
        header = _read_header(path, file)
        pixel_data_offset = file.tell()
    with path.open("rb", buffering=0) as unbuffered:  # buffering would read kilobytes per item header
        fragments, is_complete = _find_fragments(unbuffered, pixel_data_offset)
    if not fragments.stream_offsets[-1]:
        raise VideoError(f"{path.name} is a DICOM video that was cut short or damaged before its first frame.")
    frame_time_ms = _read_numeric_tag(header, _FRAME_TIME_TAG)
    rates = [1000 / frame_time_ms] if frame_time_ms else []
    rates += [_read_numeric_tag(header, tag) for tag in (_CINE_RATE_TAG, _DISPLAY_RATE_TAG)]
    fps = next((rate for rate in rates if _VALID_FPS_RANGE[0] <= rate <= _VALID_FPS_RANGE[1]), None)
    frame_count = _read_numeric_tag(header, _FRAME_COUNT_TAG)
    return DicomVideo(fragments, fps, not is_complete, int(frame_count) if 0 < frame_count < 2**31 else 0)


def _read_header(path: Path, file: BinaryIO) -> Dataset:
    """Read `_TAGS` and leave `file` positioned at the pixel data. Raise unless the transfer syntax is MPEG."""
    import pydicom

    header = syntax = None
    # pydicom raises many exception types, whose messages may quote the header: neither propagate nor chain them.
    with _suppress_pydicom_output(), suppress(Exception):
        header = pydicom.dcmread(file, stop_before_pixels=True, specific_tags=list(_TAGS))
        syntax = header.file_meta.TransferSyntaxUID
    if header is None or not syntax:
        raise VideoError(f"{path.name} is a DICOM file whose header was cut short or damaged.")
    if syntax in pydicom.uid.MPEGTransferSyntaxes:
        return header
    if _read_numeric_tag(header, _FRAME_COUNT_TAG) > 1:
        raise _NonVideoDicomError(path, "DICOM with separate pictures, not with MPEG-2, H.264 or HEVC video")
    raise _NonVideoDicomError(path, "DICOM without video, such as a still image, a report or an index")


@contextmanager
def _suppress_pydicom_output() -> Generator[None]:
    """Disable pydicom's warnings and log, which quote invalid header values."""
    logger = logging.getLogger("pydicom")
    with _LOG_SUPPRESSION_LOCK, warnings.catch_warnings(action="ignore"):
        was_disabled, logger.disabled = logger.disabled, True
        try:
            yield
        finally:
            logger.disabled = was_disabled


def _read_numeric_tag(header: Dataset, tag: int) -> float:
    """Return the tag's value, or 0 if missing or invalid. Parses the raw text, which may have a decimal comma."""
    element = header.get_item(tag, keep_deferred=True)
    text = element.value if element is not None else None
    with suppress(ValueError):
        return float(text.strip(b"\0 ").replace(b",", b".")) if isinstance(text, bytes) else 0
    return 0


def _find_fragments(file: BinaryIO, pixel_data_offset: int) -> tuple[FileFragments, bool]:
    """Return the pixel data's fragments, and whether the sequence delimiter follows them.

    pydicom's parser returns no fragment lengths, and fails on a file that ends in invalid data.
    """

    def read_element_header(layout: struct.Struct, position: int) -> tuple[bytes, int]:
        file.seek(position)
        return layout.unpack(file.read(layout.size).ljust(layout.size, b"\0"))

    file_size, file_offsets, stream_offsets = os.fstat(file.fileno()).st_size, array("q"), array("q", [0])
    tag, length = read_element_header(_PIXEL_DATA_HEADER, pixel_data_offset)
    if tag != _PIXEL_DATA_TAG:
        return FileFragments(file_offsets, stream_offsets), False
    offset = first_item_offset = pixel_data_offset + _PIXEL_DATA_HEADER.size
    tag, length = read_element_header(_ITEM_HEADER, offset)
    while tag == _ITEM_TAG:
        start = offset + _ITEM_HEADER.size
        if offset != first_item_offset:  # the first item is the Basic Offset Table, unused for video
            file_offsets.append(start)
            stream_offsets.append(stream_offsets[-1] + max(min(length, file_size - start), 0))
        offset = start + length
        tag, length = read_element_header(_ITEM_HEADER, offset)
    return FileFragments(file_offsets, stream_offsets), tag == _SEQUENCE_DELIMITER_TAG
