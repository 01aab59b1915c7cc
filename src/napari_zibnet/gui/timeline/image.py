"""Rasterization of the tracks. The cost depends on the pixel width, and little on the video's length."""

from functools import lru_cache

import numpy as np

from ...drafts.annotations import DisplayState, VideoAnnotations, to_display_states
from ...editing.comparison import ReadComparison
from ...editing.viewport import Viewport
from ...tracks.spans import Spans
from ...tracks.tools import Track, TrackGroup
from ..palette import Palette

_HATCH_PERIOD_PIXELS = 6
_DISAGREEMENT_COLOUR = "#ff3b30"
_PRESENT_STATES = [state for state in DisplayState if state.is_present]


def _pack_rgb(rgb: np.ndarray) -> np.ndarray:
    return (rgb.astype(np.uint32) @ np.array([1 << 16, 1 << 8, 1], np.uint32)) | np.uint32(0xFF << 24)


@lru_cache(256)
def render_pattern_tiles(palette: Palette, colour: str, height: int, scale: int) -> np.ndarray:
    """Return (height, display states, hatch period) ARGB pixels. Pattern encodes the state, and colour the track."""
    period = _HATCH_PERIOD_PIXELS * scale
    pixels = np.empty((len(DisplayState), height, period, 3))
    pixels[:] = palette.blend_rgb(0.05)
    pixels[[state for state in DisplayState if state.is_reviewed]] = palette.blend_rgb(0.2)
    body = slice(2 * scale, height - 2 * scale)
    y, x = np.indices((height, period))
    stripes = ((x + y) % period < 2 * scale) | (y < 3 * scale) | (y >= height - 3 * scale)
    hatched = np.where(stripes[..., None], palette.blend_rgb(0.95, colour), palette.blend_rgb(0.22, colour))
    pixels[DisplayState.PREDICTED_PRESENT, body] = hatched[body]
    pixels[[DisplayState.CONFIRMED_PRESENT, DisplayState.CORRECTED_PRESENT], body] = palette.blend_rgb(1, colour)
    underline = slice(height - 4 * scale, height - scale)
    pixels[[DisplayState.CORRECTED_PRESENT, DisplayState.CORRECTED_ABSENT], underline] = palette.blend_rgb(1)
    pixels[:, height - scale :] = palette.blend_rgb(0)
    return np.ascontiguousarray(_pack_rgb(pixels).swapaxes(0, 1))


class TrackPainter:
    """Renders rows for one viewport. `size` is a row's (height, width) in device pixels."""

    def __init__(
        self, annotations: VideoAnnotations, viewport: Viewport, palette: Palette, size: tuple[int, int], scale: int
    ) -> None:
        self._annotations, self._palette, self._scale = annotations, palette, scale
        self._height, width = size
        timebase = annotations.timebase
        edges = timebase.time_to_edge_index(np.linspace(viewport.start, viewport.stop, width + 1))
        self._first_frames = np.minimum(edges[:-1], timebase.frame_count - 1)  # for each pixel column
        self._last_frames = np.maximum(edges[1:] - 1, self._first_frames)
        self._first_samples = timebase.sample_frames.searchsorted(self._first_frames, "right") - 1
        self._stop_samples = timebase.sample_frames.searchsorted(self._last_frames, "right")
        self._hatch_offsets = np.arange(width) % (_HATCH_PERIOD_PIXELS * scale)

    def render_row(self, track: Track, comparison: ReadComparison | None) -> np.ndarray:
        members = self._annotations.get_row_tracks(track)
        pixels = self._render_overlaid(members, [self._annotations.get_display_states(member) for member in members])
        if track.group != TrackGroup.PHASES:
            self._draw_score(pixels, self._annotations.get_column(track))
        if comparison:
            self._draw_second_read(pixels, track, comparison)
        return pixels

    def _render_overlaid(self, tracks: list[Track], display_states: list[Spans]) -> np.ndarray:
        """Render the first track, and overlay each other track where it is present."""
        pixel_states = [self._compute_pixel_minima(spans) for spans in display_states]
        pixels = self._render_states(tracks[0].colour, pixel_states[0])
        for track, states in zip(tracks[1:], pixel_states[1:], strict=True):
            pixels = np.where(np.isin(states, _PRESENT_STATES), self._render_states(track.colour, states), pixels)
        return pixels

    def _draw_second_read(self, pixels: np.ndarray, row: Track, comparison: ReadComparison) -> None:
        """Draw the second read in the row's lower part, below a line that is red at unresolved disagreements."""
        tracks, frame_count = self._annotations.get_row_tracks(row), self._annotations.timebase.frame_count
        unreviewed = Spans.from_interval(0, frame_count, DisplayState.UNSCORED)
        confirmed = DisplayState.CONFIRMED_PRESENT, DisplayState.CONFIRMED_ABSENT
        states = [to_display_states(comparison.states[track.id], *confirmed).overlay(unreviewed) for track in tracks]
        top, line_width = self._height * 3 // 5, 2 * self._scale
        pixels[top:] = self._render_overlaid(tracks, states)[top:]
        disagreements = comparison.find_unresolved_disagreements(self._annotations, row).with_values(0)
        is_disputed = self._compute_pixel_minima(disagreements.overlay(Spans.from_interval(0, frame_count, 1))) == 0
        # Dilated, so that a disagreement of one second is visible too.
        dilated = np.convolve(is_disputed, np.ones(2 * line_width + 1))[line_width:-line_width]
        red, background = self._palette.blend_rgb(1, _DISAGREEMENT_COLOUR), self._palette.blend_rgb(0)
        pixels[top - line_width : top] = np.where(dilated > 0, _pack_rgb(red), _pack_rgb(background))

    def _render_states(self, colour: str, display_states: np.ndarray) -> np.ndarray:
        patterns = render_pattern_tiles(self._palette, colour, self._height, self._scale).reshape(self._height, -1)
        return patterns.take(display_states * _HATCH_PERIOD_PIXELS * self._scale + self._hatch_offsets, axis=1)

    def _compute_pixel_minima(self, spans: Spans) -> np.ndarray:
        """Return the minimum value of `spans`, which must cover every frame, in each pixel column."""
        first_indices = spans.starts.searchsorted(self._first_frames, "right") - 1
        last_indices = spans.starts.searchsorted(self._last_frames, "right") - 1
        interval_minima = np.minimum.reduceat(spans.values, np.append(first_indices, last_indices[-1]))[:-1]
        return np.minimum(interval_minima, spans.values[last_indices])

    def _draw_score(self, pixels: np.ndarray, column: int) -> None:
        height, scale = self._height, self._scale
        sums, counts = self._annotations.draft.cumulative_sums
        total = sums[self._stop_samples, column] - sums[self._first_samples, column]
        count = counts[self._stop_samples, column] - counts[self._first_samples, column]
        level = ((1 - total / np.maximum(count, 1)) * (height - 3 * scale) + scale / 2).astype(np.int16)
        previous_level = np.where(np.append(False, count[:-1] > 0), np.roll(level, 1), level)
        top, bottom = np.minimum(level, previous_level), np.maximum(level, previous_level) + scale
        is_visible = (count > 0) & (top < height - 4 * scale)  # a score near zero is not drawn
        y = np.arange(height, dtype=np.int16)[:, None]
        np.putmask(pixels, (y >= top) & (y < bottom) & is_visible, _pack_rgb(self._palette.blend_rgb(0.75)))


def render_overview(annotations: VideoAnnotations, palette: Palette, width: int) -> np.ndarray:
    """Return (1, width) ARGB pixels that show the reviewed fraction of each part of the video."""
    tool_counts, seconds = annotations.reviewed_tool_counts, np.arange(width) / width * annotations.timebase.duration
    starts = np.minimum((seconds * annotations.timebase.sample_rate).astype(int), len(tool_counts) - 1)
    sample_counts = np.maximum(np.diff(starts, append=len(tool_counts)), 1)
    reviewed_fractions = np.add.reduceat(tool_counts, starts) / sample_counts / len(annotations.tools)
    unreviewed_rgb, reviewed_rgb = palette.blend_rgb(0.1), palette.blend_rgb(0.6)
    return _pack_rgb(unreviewed_rgb + reviewed_fractions[:, None] * (reviewed_rgb - unreviewed_rgb))[None]
