"""Conversion of media player time, counted from a file's start, to time counted from the first video frame."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import inf
from typing import NamedTuple

from ..tracks.timebase import Timebase


class RecordingPart(NamedTuple):
    """One file of a video."""

    frame_count: int
    get_start_delay: Callable[[], float]  # seconds from the file's start to its first frame


@dataclass(frozen=True)
class MediaClock:
    """The time of each file's first frame, on the player's clock and on the video's timebase."""

    media_starts: Sequence[float] = (0.0,)
    video_starts: Sequence[float] = (0.0,)

    def to_video_seconds(self, media_seconds: float) -> float:
        """Return the video time. An audio-only time maps to the next frame, and a negative time stays negative."""
        index = bisect_right(self.media_starts, media_seconds) - 1
        if index < 0:
            return min(media_seconds, 0.0)
        next_start = self.video_starts[index + 1] if index + 1 < len(self.video_starts) else inf
        return min(self.video_starts[index] + media_seconds - self.media_starts[index], next_start)


def create_media_clock(
    timebase: Timebase, parts: Sequence[RecordingPart], file_durations: Sequence[float] = ()
) -> MediaClock:
    """Return the clock of a playlist with `file_durations`; of a single file unless there is one duration per part."""
    if not parts:
        return MediaClock()
    if len(file_durations) != len(parts):
        return MediaClock([parts[0].get_start_delay()])
    file_starts = accumulate(file_durations[:-1], initial=0.0)
    first_frames = list(accumulate((part.frame_count for part in parts[:-1]), initial=0))
    media_starts = [start + part.get_start_delay() for start, part in zip(file_starts, parts, strict=True)]
    return MediaClock(media_starts, timebase.frame_edges[first_frames].tolist())
