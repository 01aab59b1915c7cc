"""A video file as a part of a recording."""

from collections.abc import Container, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .content import ContentSignature
from .conversion import FrameConverter
from .decoder import Decoder
from .index import FrameIndex
from .intact_decoder import IntactDecoder

_TIMESTAMP_TOLERANCE_US = 1000


@dataclass(frozen=True, eq=False)
class FilePart:
    """One video file. `timestamps_us` defines its frames, even if a rebuilt `index` differs."""

    path: Path
    content: ContentSignature
    index: FrameIndex
    timestamps_us: np.ndarray

    @property
    def source_frames(self) -> np.ndarray:
        """Return the position in `index` of each frame."""
        return self.index.find_nearest_frames(self.timestamps_us)

    @property
    def warning_messages(self) -> Iterator[str]:
        name, index, frame_count = self.path.name, self.index, len(self.timestamps_us)
        if index.is_truncated:
            yield f"{name} was cut short; it opens up to its last good frame ({frame_count} frames)."
        elif index.declared_frame_count > frame_count:
            yield (
                f"{name} may be incomplete: its DICOM header declares {index.declared_frame_count} frames, "
                f"and its video stream has {frame_count}."
            )
        if index.stream_count > 1:
            choice = "the largest" if index.is_legacy else "the one flagged as the default, or else the largest,"
            yield f"{name} has {index.stream_count} video streams; only {choice} is used."

    def open_reader(self) -> FilePartReader:
        return FilePartReader(self)

    def iter_intact_frames(self, frames: np.ndarray, size: tuple[int, int]) -> Iterator[np.ndarray | None]:
        with closing(self.open_reader()) as reader:
            converter = reader.converter
        source_frames = self.source_frames
        # A frame that a rebuilt index lacks is mapped to the nearest frame.
        is_substitute = np.abs(self.index.timestamps_us[source_frames] - self.timestamps_us) > _TIMESTAMP_TOLERANCE_US
        is_substitute &= len(self.index) != len(self.timestamps_us)
        requested = set(source_frames[frames].tolist())
        with closing(IntactDecoder(self.path, self.index)) as decoder:
            for frame in frames:
                source_frame = int(source_frames[frame])
                decoded = None if is_substitute[frame] else decoder.decode_intact_frame(source_frame, requested)
                yield None if decoded is None else converter.convert(decoded, size)


class FilePartReader:
    def __init__(self, part: FilePart) -> None:
        self._decoder = decoder = Decoder(part.path, part.index)
        self.converter = FrameConverter(decoder.get_frame(0), decoder.pixel_aspect, is_legacy=part.index.is_legacy)

    def read_frame(self, frame_index: int, size: tuple[int, int], upcoming_frames: Container[int] | None) -> np.ndarray:
        if upcoming_frames is not None:
            self._decoder.evict_frames_before(frame_index)
        return self.converter.convert(self._decoder.get_frame(frame_index, upcoming_frames), size)

    def close(self) -> None:
        self._decoder.close()
