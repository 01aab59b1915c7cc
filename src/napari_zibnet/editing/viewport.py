"""The time range that the timeline displays, and its mapping to pixels."""

import numpy as np

from ..tracks.timebase import Timebase

_MIN_FRAME_SNAP_PIXELS = 6
_MIN_VISIBLE_FRAMES = 20


class Viewport:
    def __init__(self, timebase: Timebase) -> None:
        self._timebase = timebase
        self.start, self.stop = 0.0, timebase.duration  # seconds
        self.width = 1000  # pixels

    @property
    def duration(self) -> float:
        return self.stop - self.start

    @property
    def frame_span(self) -> tuple[int, int]:
        """The half-open range of the visible frames."""
        return self._timebase.time_to_frame(self.start), self._timebase.time_to_frame(self.stop) + 1

    @property
    def should_snap_to_frames(self) -> bool:
        """Whether the user has zoomed in far enough for edits to snap to single frames."""
        is_zoomed = self.duration < self._timebase.duration * 0.999
        return is_zoomed and self.width / (self.duration * self._timebase.fps) >= _MIN_FRAME_SNAP_PIXELS

    def set_range(self, start: float, stop: float) -> None:
        duration = self._clamp_duration(stop - start)
        self.start = float(np.clip(start, 0, self._timebase.duration - duration))
        self.stop = self.start + duration

    def _clamp_duration(self, duration: float) -> float:
        return min(max(duration, _MIN_VISIBLE_FRAMES / self._timebase.fps), self._timebase.duration)

    def zoom(self, factor: float, anchor_seconds: float) -> None:
        duration = self._clamp_duration(self.duration / factor)
        start = anchor_seconds - (anchor_seconds - self.start) * duration / self.duration
        self.set_range(start, start + duration)

    def pan(self, seconds: float) -> None:
        self.set_range(self.start + seconds, self.stop + seconds)

    def scroll_to_frame(self, frame: int) -> None:
        """Pan the viewport if `frame` is outside it."""
        frame_start, frame_stop = self._timebase.frame_edges[frame : frame + 2]
        if frame_start >= self.stop:
            self.pan(frame_start - self.start - 0.1 * self.duration)
        elif frame_stop <= self.start:
            self.pan(frame_start - self.start - 0.9 * self.duration)

    def seconds_to_x(self, seconds: float) -> float:
        return float((seconds - self.start) / self.duration * self.width)

    def x_to_seconds(self, x: float) -> float:
        return self.start + x / self.width * self.duration
