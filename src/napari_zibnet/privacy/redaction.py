"""Selects the frames that an image export may contain."""

from dataclasses import dataclass

import numpy as np

from ..project.approvals import Approvals
from ..project.store import Store
from ..project.video_repository import VideoRecord
from ..tracks.privacy import expand_to_thumbnails, get_thumbnail_frames
from ..tracks.spans import EMPTY_SPANS, PRESENT, Spans
from ..tracks.timebase import Timebase

OUT_OF_BODY_THRESHOLD = 0.08  # applies to the raw score, which labels, smoothing and sensitivity do not affect
MARGIN_SECONDS = 4.0  # the model releases no frame within this time of an out-of-body frame
_TOLERANCE_SECONDS = 0.001


@dataclass(frozen=True)
class Redaction:
    """A partition of the exported span."""

    approved: Spans
    predicted_in_body: Spans  # released by the model alone, on request
    out_of_body: Spans  # labelled out-of-body, or unapproved and within one thumbnail interval of such a label
    unapproved: Spans

    @property
    def released(self) -> Spans:
        return self.approved.overlay(self.predicted_in_body)


def plan_redaction(project: Store, video: VideoRecord, span: tuple[int, int], *, use_model: bool) -> Redaction:
    """Partition the frames of `span`, identically in every layer. With `use_model`, the model may release frames."""
    approvals, timebase = Approvals(project.database), project.videos.get_timebase(video)
    labelled = approvals.get_out_of_body_spans(video.id)
    approved = approvals.get_approved_spans(video.id).subtract(labelled).clip(*span)
    thumbnail_frames = get_thumbnail_frames(timebase.frame_edges)
    out_of_body = expand_to_thumbnails(labelled, thumbnail_frames).subtract(approved).clip(*span)
    unapproved, predicted = Spans.from_interval(*span, PRESENT).subtract(approved).subtract(out_of_body), EMPTY_SPANS
    if use_model and (track := project.tools.out_of_body):
        raw_scores = project.load_raw_scores(video, project.get_drafting_version(video), [track])[:, 0]
        predicted = unapproved.intersect(predict_in_body_spans(raw_scores, timebase, labelled))
    return Redaction(approved, predicted, out_of_body, unapproved.subtract(predicted))


def predict_in_body_spans(raw_scores: np.ndarray, timebase: Timebase, out_of_body: Spans = EMPTY_SPANS) -> Spans:
    """Return the frames between adjacent samples with `raw_scores` below `OUT_OF_BODY_THRESHOLD`, less the margin.

    A NaN score counts as out-of-body. `MARGIN_SECONDS` also applies to `out_of_body`, which the model may have missed.
    """
    sample_frames, times, frame_count = timebase.sample_frames, timebase.frame_edges[:-1], timebase.frame_count
    outside_frames = sample_frames[~(raw_scores < OUT_OF_BODY_THRESHOLD)]
    first_frames, last_frames = np.r_[outside_frames, out_of_body.starts], np.r_[outside_frames, out_of_body.stops - 1]
    sample_before = np.r_[-1, sample_frames][sample_frames.searchsorted(first_frames)]
    sample_after = np.r_[sample_frames, frame_count][sample_frames.searchsorted(last_frames, "right")]
    margin_seconds = MARGIN_SECONDS + _TOLERANCE_SECONDS
    starts = np.minimum(sample_before + 1, times.searchsorted(times[first_frames] - margin_seconds))
    stops = np.maximum(sample_after, times.searchsorted(times[last_frames] + margin_seconds))
    sampled_span = Spans.from_interval(0, int(sample_frames[-1]) + 1, PRESENT)
    return sampled_span.subtract(Spans.union(zip(starts.tolist(), stops.tolist(), strict=True)))
