"""The SVG geometry of a video's timeline. Its size is bounded by the width in pixels, for any duration."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..tracks.spans import Spans
from ..tracks.timebase import Timebase
from ..tracks.tools import Track
from .usage import FrameStatus, select_frames

TIMELINE_WIDTH_PIXELS = 860
_MAX_TICK_COUNT = 10
_TICK_STEPS_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 43200)


@dataclass(frozen=True)
class TimelineChartBars:
    css_class: str  # defined in report.css
    svg_path: str  # horizontal strokes; `css_class` sets their width
    track: Track | None = None  # sets the stroke colour


@dataclass(frozen=True)
class TimelineChartRow:
    name: str
    bars: list[TimelineChartBars]  # from back to front


@dataclass(frozen=True)
class TimelineChart:
    duration_seconds: float
    rows: list[TimelineChartRow]

    @property
    def ticks(self) -> dict[int, int]:
        """The x coordinate in pixels of each tick, by its time in seconds."""
        duration = self.duration_seconds
        step = next((step for step in _TICK_STEPS_SECONDS if duration / step <= _MAX_TICK_COUNT), int(duration))
        return {time: round(time / duration * TIMELINE_WIDTH_PIXELS) for time in range(0, int(duration) + 1, step)}


def build_chart_row(
    name: str, statuses_by_track: Mapping[Track, Spans], row_statuses: Spans, timebase: Timebase
) -> TimelineChartRow:
    """Build a row whose present bars come from `statuses_by_track`, and whose background from `row_statuses`."""
    bars = [
        TimelineChartBars("absent", _format_svg_path(select_frames(row_statuses, FrameStatus.ABSENT), timebase)),
        TimelineChartBars("unknown", _format_svg_path(select_frames(row_statuses, FrameStatus.UNKNOWN), timebase)),
    ]
    for css_class, status in (("predicted", FrameStatus.PREDICTED_PRESENT), ("present", FrameStatus.PRESENT)):
        bars += [
            TimelineChartBars(css_class, _format_svg_path(statuses.select_value(status), timebase), track)
            for track, statuses in statuses_by_track.items()
        ]
    return TimelineChartRow(name, [bar_group for bar_group in bars if bar_group.svg_path])


def _format_svg_path(frames: Spans, timebase: Timebase) -> str:
    pixels_per_second = TIMELINE_WIDTH_PIXELS / timebase.duration
    span_seconds = timebase.frame_edges[np.stack([frames.starts, frames.stops])]
    lefts, rights = np.rint(span_seconds * pixels_per_second).astype(int)
    lefts = lefts.clip(max=TIMELINE_WIDTH_PIXELS - 1)
    rights = np.maximum(rights, lefts + 1)  # every span is at least 1 pixel wide
    pixel_spans = Spans.union(zip(lefts.tolist(), rights.tolist(), strict=True))
    return "".join(f"M{left} 0H{right}" for left, right, _ in pixel_spans)
