"""One video's raw and smoothed scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .smoothing import SmoothingMode, TrackRule, smooth
from .spans import UNREVIEWED, Spans
from .timebase import Timebase


@dataclass(frozen=True, eq=False)
class Predictions:
    """Both arrays have shape (samples, tracks), with NaN where there is no score."""

    raw_scores: np.ndarray
    scores: np.ndarray  # smoothed; a track is present where its score is at least 0.5

    @staticmethod
    def from_raw_scores(
        raw_scores: np.ndarray, rules: Sequence[TrackRule], sample_rate: float, mode: str = SmoothingMode.TRACKS
    ) -> Predictions:
        if mode != SmoothingMode.TRACKS:
            return Predictions(raw_scores, smooth(raw_scores, mode, rate=sample_rate))
        scores = np.empty(raw_scores.shape)
        for column, rule in enumerate(rules):
            scores[:, column] = rule.apply(raw_scores[:, column], sample_rate)
        return Predictions(raw_scores, scores)

    @cached_property
    def is_present(self) -> np.ndarray:
        return self.scores >= 0.5

    @cached_property
    def is_unscored(self) -> np.ndarray:
        """Return a mask of the samples that have no score for any track."""
        return np.asarray(np.isnan(self.raw_scores).all(axis=1))

    @cached_property
    def cumulative_sums(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the exclusive prefix sums of the scores and of their counts, for constant-time means over a span."""
        sums, counts = np.nan_to_num(self.scores).cumsum(axis=0), (~np.isnan(self.scores)).cumsum(axis=0)
        return np.pad(sums, ((1, 0), (0, 0))), np.pad(counts, ((1, 0), (0, 0)))

    def fill_unscored_from(self, other: Predictions) -> Predictions:
        is_unscored = self.is_unscored[:, None]
        raw_scores = np.where(is_unscored, other.raw_scores, self.raw_scores)
        return Predictions(raw_scores, np.where(is_unscored, other.scores, self.scores))

    def equals(self, other: Predictions) -> bool:
        pairs = ((self.raw_scores, other.raw_scores), (self.scores, other.scores))
        return all(np.array_equal(left, right, equal_nan=True) for left, right in pairs)

    def to_spans(self, column: int, timebase: Timebase) -> Spans:
        """Return the PRESENT and ABSENT frame spans of the track in `column`, omitting unscored samples."""
        states = np.where(np.isnan(self.scores[:, column]), UNREVIEWED, self.is_present[:, column])
        return Spans.from_steps(timebase.sample_edges, states)
