"""The frame index of a video file: each frame's packet and timestamp."""

import zipfile
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from ..files import atomic_path

MISSING_VALUE = np.iinfo(np.int64).min

PACKET_DTYPE = np.dtype([("pts", "i8"), ("dts", "i8"), ("pos", "i8"), ("size", "i8"), ("key", "?"), ("discard", "?")])


@dataclass(frozen=True, eq=False)
class FrameIndex:
    """Identifies each frame by its packet's position in the file, because timestamps can be wrong."""

    packets: np.ndarray  # PACKET_DTYPE records, in file order
    frame_packets: np.ndarray  # per frame, the index of its packet
    timestamps_us: np.ndarray  # per frame, in the file's time base converted to microseconds; strictly increasing
    is_truncated: bool
    stream_count: int  # video streams in the file
    declared_frame_count: int  # by a DICOM header; otherwise 0
    is_legacy: bool  # added in project format 1 or 2, so decoded as it was when it was labelled

    def __len__(self) -> int:
        return len(self.frame_packets)

    @cached_property
    def packet_frames(self) -> np.ndarray:
        """Return the frame index of each packet, or -1 for a packet that yields no frame."""
        frames = np.full(len(self.packets), -1)
        frames[self.frame_packets] = np.arange(len(self))
        return frames

    @cached_property
    def entry_points(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the packet indices at which decoding can start, and the first exact frame from each."""
        keyframe_packets = np.flatnonzero(self.packets["key"] & (self.packet_frames > 0))
        return np.r_[0, keyframe_packets], np.maximum.accumulate(np.r_[0, self.packet_frames[keyframe_packets]])

    def find_entry_point(self, frame: int) -> int:
        """Return the last entry point from which `frame` decodes. In an open GOP, it may be the previous keyframe."""
        packets, first_frames = self.entry_points
        packet_bound = packets.searchsorted(self.frame_packets[frame], "right")
        return int(min(first_frames.searchsorted(frame, "right"), packet_bound)) - 1

    def find_packet(self, position: int | None, size: int) -> int | None:
        """Return the index of the packet with this byte `position` and `size`, or None unless exactly one matches."""
        order, positions = self._sorted_positions
        if position is None:
            return None
        candidates = order[positions.searchsorted(position) : positions.searchsorted(position, "right")]
        matches = candidates[self.packets["size"][candidates] == size]
        return int(matches[0]) if len(matches) == 1 else None

    @cached_property
    def _sorted_positions(self) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(self.packets["pos"], kind="stable")
        return order, self.packets["pos"][order]

    def find_nearest_frames(self, timestamps_us: np.ndarray) -> np.ndarray:
        """Return the index of the frame nearest to each of `timestamps_us`."""
        return np.searchsorted((self.timestamps_us[1:] + self.timestamps_us[:-1]) / 2, timestamps_us)

    def save(self, path: Path) -> None:
        with atomic_path(path, durable=False) as temporary_path, temporary_path.open("wb") as file:
            np.savez(file, **{field.name: getattr(self, field.name) for field in fields(self)})

    @classmethod
    def load(cls, path: Path) -> Self | None:
        """Return the saved index, or None if the file is missing or corrupt."""
        try:
            with path.open("rb") as file, np.load(file) as stored:
                arrays = {field.name: stored[field.name] for field in fields(cls)}
        except OSError, ValueError, KeyError, EOFError, NotImplementedError, zipfile.BadZipFile:
            return None
        return cls(**{name: array if array.ndim else array.item() for name, array in arrays.items()})
