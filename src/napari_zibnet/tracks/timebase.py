"""Conversions between frames, seconds and samples."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .spans import PRESENT, UNREVIEWED, Spans

# Other tools round times to milliseconds, which can move a frame's timestamp into the previous frame.
_ROUNDING_TOLERANCE_SECONDS = 0.0005 + 1e-9


@dataclass(frozen=True, eq=False)
class Timebase:
    frame_edges: np.ndarray  # each frame's time in seconds from the first frame, then the last frame's end time
    sample_rate: float = 1.0  # samples per second
    image_numbers: np.ndarray | None = None  # for an image sequence, the increasing number in each file name

    @property
    def frame_count(self) -> int:
        return len(self.frame_edges) - 1

    @property
    def duration(self) -> float:
        return float(self.frame_edges[-1])

    @property
    def fps(self) -> float:
        return self.frame_count / self.duration

    def time_to_edge_index(self, seconds: np.ndarray | float) -> np.ndarray:
        """Return the index of the frame displayed at each time, or `frame_count` at and after the end."""
        return np.maximum(self.frame_edges.searchsorted(np.add(seconds, _ROUNDING_TOLERANCE_SECONDS), "right") - 1, 0)

    def time_to_frame(self, seconds: float) -> int:
        return min(int(self.time_to_edge_index(seconds)), self.frame_count - 1)

    @cached_property
    def sample_frames(self) -> np.ndarray:
        """Return each sample's frame: the one displayed at `k / sample_rate`. Several samples may share a frame."""
        frames = self.time_to_edge_index(np.arange(int(self.duration * self.sample_rate) + 1) / self.sample_rate)
        return frames[frames < self.frame_count]

    @cached_property
    def sample_edges(self) -> np.ndarray:
        """Return the frame bounds of the samples: sample `k` covers `sample_edges[k]` to `sample_edges[k + 1]`."""
        return np.r_[self.sample_frames, self.frame_count]

    @property
    def sample_count(self) -> int:
        return len(self.sample_frames)

    @property
    def has_frames(self) -> np.ndarray:
        """Return a mask of the samples that cover a frame. Of samples that share a frame, only the last covers it."""
        return np.diff(self.sample_edges) > 0

    def frame_to_sample(self, frame: int) -> int:
        return max(int(self.sample_frames.searchsorted(frame, "right")) - 1, 0)

    def get_sample_span(self, frame: int) -> tuple[int, int]:
        sample = self.frame_to_sample(frame)
        return int(self.sample_edges[sample]), int(self.sample_edges[sample + 1])

    def samples_to_spans(self, sample_mask: np.ndarray) -> Spans:
        """Return the frames covered by the samples in `sample_mask`, as PRESENT spans."""
        return Spans.from_steps(self.sample_edges, np.where(sample_mask, PRESENT, UNREVIEWED))

    def sum_seconds(self, starts: np.ndarray | int, stops: np.ndarray | int) -> float:
        return float((self.frame_edges[stops] - self.frame_edges[starts]).sum())


def format_duration(seconds: float) -> str:
    """Format as a rounded number of seconds, minutes or hours, such as "12 min"."""
    if seconds < 100:
        return f"{seconds:.0f} s" if seconds >= 1 or not seconds else f"{seconds:.1g} s"
    return f"{seconds / 60:.0f} min" if seconds < 3 * 3600 else f"{seconds / 3600:.1f} h"


def format_timestamp(seconds: float) -> str:
    """Format as m:ss, or as h:mm:ss from one hour."""
    minutes, second = divmod(int(seconds + _ROUNDING_TOLERANCE_SECONDS), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours}:{minute:02}:{second:02}" if hours else f"{minute}:{second:02}"
