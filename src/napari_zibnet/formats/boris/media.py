"""BORIS playlists, in which event times are cumulative across the files of a player."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from math import inf

from ..base import FileLabels, VideoEntry, get_media_directory_name, get_media_stem
from ..frame_mapping import FrameMapper
from ..media_clock import MediaClock


@dataclass(frozen=True)
class MediaSegment:
    """The position of a video on its observation's time axis."""

    start_seconds: float
    file_durations: Sequence[float]  # 0 if unknown
    is_first: bool  # if True, earlier events are not clipped, so they raise an error
    is_last: bool

    @property
    def duration_seconds(self) -> float:
        return sum(self.file_durations)

    def clip_span(self, start: float, stop: float) -> tuple[float, float] | None:
        """Return the part of an observation time span within this video, in seconds from its file's start, or None."""
        start, stop = (round(seconds - self.start_seconds, 3) for seconds in (start, stop))
        earliest = -inf if self.is_first else 0
        latest = inf if self.is_last else self.duration_seconds or inf
        if start >= latest or stop < earliest or start < stop == earliest:
            return None
        return max(start, earliest), min(stop, latest)


def create_playlist_entry(
    files: Sequence[str],
    playlist: MediaSegment,
    read_labels: Callable[[MediaSegment, FrameMapper], FileLabels],
    event_spans: Sequence[tuple[float, float]],
    notes: tuple[str, ...] = (),
    *,
    is_secondary_camera: bool = False,
) -> VideoEntry:
    """Return an entry for the concatenated `files`, with one part per file if there are several."""

    def create_entry(file: str, media: MediaSegment) -> VideoEntry:
        return VideoEntry(
            get_media_stem(file) or None,
            partial(read_labels, media),
            notes,
            get_media_directory_name(file),
            is_secondary_camera=is_secondary_camera,
            duration_seconds=media.duration_seconds,
            is_optional=not any(media.clip_span(*span) for span in event_spans),
        )

    joined_entry = create_entry(files[0], playlist)
    if len(files) == 1:
        return joined_entry
    durations, last_index = playlist.file_durations, len(files) - 1
    starts = list(accumulate(durations, initial=playlist.start_seconds))
    parts = []
    for index, file in enumerate(files):
        is_first, is_last = playlist.is_first and index == 0, playlist.is_last and index == last_index
        parts.append(create_entry(file, MediaSegment(starts[index], [durations[index]], is_first, is_last)))
    return replace(joined_entry, parts=tuple(parts))


def count_observed_frames(media: MediaSegment, clock: MediaClock, mapper: FrameMapper) -> int:
    """Return the number of the video's frames that the duration of `media` covers."""
    timebase, end = mapper.timebase, clock.to_video_seconds(media.duration_seconds)
    if not media.duration_seconds or abs(end - timebase.duration) <= 1:
        return timebase.frame_count
    mapper.add_note(f"The observation lasts {media.duration_seconds:g} s, and the video {timebase.duration:g} s.")
    return int(timebase.time_to_edge_index(end))
