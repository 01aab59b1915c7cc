"""Mapping of a file's frame numbers and times to a video's frames, with notes on small mismatches."""

from collections.abc import Sequence

import numpy as np

from ..errors import FormatError
from ..text import format_count
from ..tracks.timebase import Timebase
from .media_clock import MediaClock, RecordingPart, create_media_clock

END_TOLERANCE_FRAMES = 2  # decoders disagree on a video's length by this much
_AUDIO_TOLERANCE_SECONDS = 1.0  # players report the audio stream's duration, or a rounded one


class FrameMapper:
    """Maps intervals to half-open frame ranges of one video. `location` names the file position in errors."""

    def __init__(self, timebase: Timebase, parts: Sequence[RecordingPart] = ()) -> None:
        self.timebase = timebase
        self._parts = parts
        self._notes: dict[str, None] = {}
        self._excess_frame_count = 0

    @property
    def notes(self) -> list[str]:
        excess = format_count(self._excess_frame_count, "frame")
        excess_note = f"Its labels run {excess} past the video's end; left that out."
        return [*self._notes, *([excess_note] if self._excess_frame_count else [])]

    def add_note(self, text: str) -> None:
        self._notes[text] = None

    def map_frames(self, start: int, stop: int, location: str) -> tuple[int, int]:
        """Return the frame range clipped to the video. Raise if `stop` exceeds its end by more than the tolerance."""
        frame_count = self.timebase.frame_count
        if start < 0 or stop < start:
            raise FormatError(f"{location}: frames {start} to {stop} are not an interval.")
        if stop > frame_count + END_TOLERANCE_FRAMES:
            raise FormatError(f"{location}: frame {stop - 1} lies beyond the video, which has {frame_count} frames.")
        self._excess_frame_count = max(self._excess_frame_count, stop - frame_count)
        return min(start, frame_count), min(stop, frame_count)

    def map_seconds(self, start: float, stop: float, location: str) -> tuple[int, int]:
        """Return the frame range of a time span; it is nonempty if `start` lies within the video."""
        timebase = self.timebase
        if not 0 <= start <= stop:
            raise FormatError(f"{location}: {start:g} s to {stop:g} s is not an interval.")
        tolerance = END_TOLERANCE_FRAMES / timebase.fps + 0.001
        if start > timebase.duration + tolerance or stop > timebase.duration + max(tolerance, _AUDIO_TOLERANCE_SECONDS):
            raise FormatError(f"{location}: {stop:g} s lies beyond the video, which lasts {timebase.duration:g} s.")
        starts_after_end = start >= timebase.duration
        excess_frame_count = round((stop - timebase.duration) * timebase.fps)
        self._excess_frame_count = max(self._excess_frame_count, excess_frame_count, int(starts_after_end))
        if starts_after_end:
            return timebase.frame_count, timebase.frame_count
        start_frame = timebase.time_to_frame(start)
        return start_frame, max(int(timebase.time_to_edge_index(stop)), start_frame + 1)

    def create_clock(self, file_durations: Sequence[float] = ()) -> MediaClock:
        """Return the clock of a media player that plays this video as one file or as a playlist."""
        clock = create_media_clock(self.timebase, self._parts, file_durations)
        if delay := round(clock.media_starts[0], 3):
            self.add_note(f"Its times count from the video file's start, {delay:g} s before the first frame.")
        return clock

    def find_media_frames(self, clock: MediaClock, start: float, stop: float, location: str) -> tuple[int, int]:
        """Return the frame range of a time span that is given in seconds on `clock`."""
        video_start, video_stop = clock.to_video_seconds(start), clock.to_video_seconds(stop)
        if start < stop and video_start == video_stop:
            self.add_note("Left out spans during which the video file has only audio.")
            return 0, 0
        return self.map_seconds(video_start, video_stop, location)

    def map_sample(self, sample_index: int, rate: float, location: str) -> tuple[int, int]:
        """Return the frame range of a sample at `rate` samples per second, clipped to the video's end."""
        start, stop = sample_index / rate, (sample_index + 1) / rate
        return self.map_seconds(start, max(min(stop, self.timebase.duration), start), location)


def check_frames_are_not_seconds(timebase: Timebase, frames: np.ndarray) -> None:
    """Raise if the sorted `frames` appear to number images extracted once per second, not the video's frames."""
    matches_duration = len(frames) > 4 and timebase.fps > 1.5 and abs(frames[-1] + 1 - timebase.duration) <= 2
    if matches_duration and np.median(np.diff(frames)) == 1:
        raise FormatError(
            f"its frames run 0, 1, 2... up to {frames[-1]}, which looks like seconds: the video has "
            f"{timebase.frame_count} frames at {timebase.fps:.4g} a second."
        )


def merge_adjacent_runs(starts: np.ndarray, stops: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return (starts, stops, values) with adjacent spans of equal value merged."""
    if not len(starts):
        return starts, stops, values
    breaks = np.flatnonzero((starts[1:] != stops[:-1]) | (values[1:] != values[:-1]))
    first_indices, last_indices = np.r_[0, breaks + 1], np.r_[breaks, len(starts) - 1]
    return starts[first_indices], stops[last_indices], values[first_indices]
