"""A recording: one or more video files or image directories, concatenated into one sequence of frames."""

import operator
import threading
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Self, SupportsIndex

import numpy as np

from ..errors import VideoError
from .content import ContentChangeDetector, ContentSignature
from .file_part import FilePart, FilePartReader
from .image_sequence import ImageSequencePart, ImageSequenceReader
from .index import FrameIndex
from .indexing import FractionCallback, build_index
from .names import to_absolute_path

MAX_DURATION_HOURS = 48

type VideoPart = FilePart | ImageSequencePart


def join_frame_edges(part_timestamps_us: Sequence[np.ndarray]) -> np.ndarray:
    """Return each frame's time in seconds from the first frame, followed by the end time of the last frame."""
    shifted, offset_us = [], 0
    for timestamps in part_timestamps_us:
        shifted.append(timestamps - timestamps[0] + offset_us)
        # A part's last frame lasts the median of the 25 preceding intervals, or 1/25 s if it is the only frame.
        last_frame_us = round(np.median(np.diff(timestamps[-26:]))) if len(timestamps) > 1 else 40_000
        offset_us = shifted[-1][-1] + last_frame_us
    return np.r_[np.concatenate(shifted), offset_us] / 1e6


class Video:
    """A recording as a thread-safe sequence of frames, decoded on demand.

    Create one with `open_video`. ``video[i]`` is frame ``i`` in presentation order: a uint8 RGB array of shape
    (height, width, 3), upright and with square pixels. Negative indices, ``len``, iteration, pickling and the ``with``
    statement are supported.

    Parameters
    ----------
    parts : sequence of VideoPart
        The indexed files or image directories, in playback order.

    Attributes
    ----------
    parts : tuple of VideoPart
        The files or image directories, in playback order.
    times : numpy.ndarray
        Shape (frames,). The time of each frame, in seconds from the first frame.
    frame_edges : numpy.ndarray
        Shape (frames + 1,). `times`, followed by `duration`.
    duration : float
        The end time of the last frame, in seconds.
    size : tuple of int
        The (height, width) of the first frame. Other frames are scaled and letterboxed to it.
    """

    def __init__(self, parts: Sequence[VideoPart]) -> None:
        self.parts = tuple(parts)
        self.frame_edges = join_frame_edges([part.timestamps_us for part in parts])
        self.times: np.ndarray = self.frame_edges[:-1]
        self.duration = float(self.frame_edges[-1])
        if self.duration > MAX_DURATION_HOURS * 3600:
            raise VideoError(f"{parts[0].path.name} lasts more than {MAX_DURATION_HOURS} hours; split it first.")
        self._part_starts = np.cumsum([0, *(len(part.timestamps_us) for part in parts)])
        self._source_frames = np.concatenate([part.source_frames for part in parts])
        self._change_detectors = [ContentChangeDetector(part.path, part.content) for part in parts]
        self._lock = threading.RLock()
        self._open_reader: tuple[int, FilePartReader | ImageSequenceReader] | None = None
        self.size: tuple[int, int] = self._get_reader(0).converter.size

    def __len__(self) -> int:
        """Return the number of frames."""
        return len(self.times)

    @property
    def shape(self) -> tuple[int, int, int, int]:
        """The tuple (frames, height, width, 3)."""
        return (len(self), *self.size, 3)

    @property
    def warning_messages(self) -> list[str]:
        """Messages about files that opened but are truncated, incomplete or have several video streams."""
        return [message for part in self.parts for message in part.warning_messages]

    def __getitem__(self, frame: SupportsIndex) -> np.ndarray:
        """Return the frame at index `frame`, as a uint8 RGB array of shape (height, width, 3)."""
        index = operator.index(frame)
        if not -len(self) <= index < len(self):
            raise IndexError(f"frame index {index} is out of range for a video of {len(self)} frames")
        return self._read_frame(index % len(self), self.size, None)

    def __iter__(self) -> Iterator[np.ndarray]:
        """Iterate over all frames in order."""
        return self.iter_frames(np.arange(len(self)), self.size)

    def iter_frames(self, frames: np.ndarray, size: tuple[int, int]) -> Iterator[np.ndarray]:
        """Yield selected frames, decoding others only where they are needed as references.

        Parameters
        ----------
        frames : numpy.ndarray
            Frame indices, in increasing order.
        size : tuple of int
            The output (height, width). A frame with another aspect ratio is letterboxed.

        Yields
        ------
        numpy.ndarray
            A uint8 RGB image of shape (height, width, 3) for each index.
        """
        part_indices = self._part_starts.searchsorted(frames, "right") - 1
        for part_index in np.unique(part_indices):
            part_frames = frames[part_indices == part_index]
            upcoming_frames = set(self._source_frames[part_frames].tolist())
            for frame in part_frames:
                yield self._read_frame(int(frame), size, upcoming_frames)

    def iter_intact_frames(self, frames: np.ndarray, size: tuple[int, int]) -> Iterator[np.ndarray | None]:
        """Yield selected frames as `iter_frames` does, but None for those affected by corruption.

        A corrupt frame, and each frame after it up to the next intact keyframe, may contain pixels of other frames,
        which may not be approved for export.

        Parameters
        ----------
        frames : numpy.ndarray
            Frame indices, in increasing order.
        size : tuple of int
            The output (height, width).

        Yields
        ------
        numpy.ndarray or None
            A uint8 RGB image of shape (height, width, 3), or None, for each index.
        """
        part_indices = self._part_starts.searchsorted(frames, "right") - 1
        for part_index in np.unique(part_indices):
            part_frames = frames[part_indices == part_index] - self._part_starts[part_index]
            for image in self.parts[part_index].iter_intact_frames(part_frames, size):
                self._change_detectors[part_index].raise_if_changed()
                yield image

    def _read_frame(self, frame: int, size: tuple[int, int], upcoming_frames: Container[int] | None) -> np.ndarray:
        with self._lock:
            part_index = int(self._part_starts.searchsorted(frame, "right")) - 1
            image = self._get_reader(part_index).read_frame(int(self._source_frames[frame]), size, upcoming_frames)
            self._change_detectors[part_index].raise_if_changed()
            return image

    def _get_reader(self, part_index: int) -> FilePartReader | ImageSequenceReader:
        """Return the reader of a part, and close any other, so that memory use is independent of the part count."""
        if self._open_reader is None or self._open_reader[0] != part_index:
            self.close()
            self._open_reader = (part_index, self.parts[part_index].open_reader())
        return self._open_reader[1]

    def close(self) -> None:
        """Close the open file. Reading a frame reopens it."""
        with self._lock:
            if self._open_reader is not None:
                self._open_reader[1].close()
                self._open_reader = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[type[Self], tuple[tuple[VideoPart, ...]]]:
        return type(self), (self.parts,)


def open_file_part(path: Path, index_file: Path | None, progress: FractionCallback, *, is_legacy: bool) -> FilePart:
    """Open a video file with the index cached in `index_file`, or build the index and cache it there."""
    content = ContentSignature.from_path(path)
    index = FrameIndex.load(index_file) if index_file else None
    if index is None or index.is_legacy != is_legacy:
        index = build_index(path, progress, is_legacy)
        if index_file:
            with suppress(OSError):  # the project may be read-only
                index.save(index_file)
    return FilePart(path, content, index, index.timestamps_us)


def open_part(
    path: Path, fps: float, progress: FractionCallback = lambda fraction: None, *, is_legacy: bool = False
) -> VideoPart:
    """Open a video file, or a directory of images at the frame rate `fps`."""
    if path.is_dir():
        return ImageSequencePart.open(path, fps, is_legacy=is_legacy)
    return open_file_part(path, None, progress, is_legacy=is_legacy)


def open_video(
    path: str | PathLike[str] | Sequence[str | PathLike[str]],
    fps: float = 1.0,
    *,
    progress: FractionCallback = lambda fraction: None,
) -> Video:
    """Open a recording for frame-exact random access.

    Parameters
    ----------
    path : str, os.PathLike or a sequence of them
        A video file, a DICOM file or a directory of numbered images. Several are concatenated in the given order.
    fps : float, default 1.0
        The frame rate of an image directory. Ignored for files, which have timestamps.
    progress : callable, optional
        Called during the indexing of each file with the fraction read, from 0 to 1.

    Returns
    -------
    Video
        The recording. Frames are decoded on demand.

    Raises
    ------
    ZibnetError
        If a path is missing, unreadable or not a video, or `fps` is out of range for an image directory.
    """
    paths = map(to_absolute_path, [path] if isinstance(path, str | PathLike) else path)
    return Video([open_part(part_path, fps, progress) for part_path in paths])
