"""The thumbnail frames of the privacy review, and the frame spans that they cover."""

import numpy as np

from .spans import PRESENT, UNREVIEWED, Spans
from .timebase import Timebase

THUMBNAILS_PER_SECOND = 1.0


def get_thumbnail_frames(frame_edges: np.ndarray) -> np.ndarray:
    """Return one frame per second at any sample rate, plus the last, so that thumbnails bracket every frame."""
    timebase = Timebase(frame_edges, THUMBNAILS_PER_SECOND)
    return np.unique(np.r_[0, timebase.sample_frames, timebase.frame_count - 1])


def get_bracketed_spans(thumbnail_frames: np.ndarray, is_safe: np.ndarray) -> Spans:
    """Return the frames of the thumbnails selected by `is_safe`, and those between two adjacent safe thumbnails."""
    edges = np.column_stack([thumbnail_frames, thumbnail_frames + 1]).ravel()
    is_covered = np.column_stack([is_safe, is_safe & np.r_[is_safe[1:], False]]).ravel()[:-1]
    return Spans.from_steps(edges, np.where(is_covered, PRESENT, UNREVIEWED))


def expand_to_thumbnails(spans: Spans, thumbnail_frames: np.ndarray) -> Spans:
    """Extend each span to the nearest thumbnail on each side, exclusive: the transition may be anywhere between."""
    starts = np.r_[0, thumbnail_frames + 1][thumbnail_frames.searchsorted(spans.starts)]
    stops = np.r_[thumbnail_frames, thumbnail_frames[-1] + 1][thumbnail_frames.searchsorted(spans.stops)]
    return Spans.union(zip(starts.tolist(), stops.tolist(), strict=True))
