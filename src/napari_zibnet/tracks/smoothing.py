"""Smoothing and thresholding of raw scores. NaN marks a sample that has no score."""

import math
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import ArrayLike

from .spans import find_runs

PAPER_RADIUS_SECONDS = 5.0  # at one sample per second, the weights are 1, 0.8, 0.6, 0.4, 0.2
DEFAULT_RADIUS_SECONDS = 8.0
_MAX_ABSENT_SCORE = 0.499


class SmoothingMode(StrEnum):
    TRACKS = "tracks"  # each track's `TrackRule`, as in the GUI
    NONE = "none"
    ONLINE = "online"
    CENTERED = "centered"


def compute_radius_samples(radius_seconds: float, sample_rate: float) -> int:
    """Return the number of samples on each side of the centre that have a nonzero weight."""
    return max(math.ceil(radius_seconds * sample_rate - 1e-9) - 1, 0)


def smooth(
    scores: ArrayLike, mode: str = "centered", *, rate: float = 1.0, reach: float = PAPER_RADIUS_SECONDS
) -> np.ndarray:
    """Smooth scores over time with a triangular window.

    The weights fall linearly from 1 at the sample itself to 0 at a distance of `reach` seconds. They are normalized
    over the samples that exist and have a score, so a constant input stays constant at both ends and next to NaN.

    Parameters
    ----------
    scores : array_like
        Shape (samples, tools) or (samples,). NaN marks a sample with no score.
    mode : {"centered", "online", "none"}, default "centered"
        ``"online"`` is the ZIBNet paper's causal filter, which averages a score with the preceding ones.
        ``"centered"`` also uses the following ones, so it has no lag. ``"none"`` returns a copy.
    rate : float, default 1.0
        The sample rate, in samples per second.
    reach : float, default 5.0
        The window's radius, in seconds.

    Returns
    -------
    numpy.ndarray
        The smoothed float64 scores, with the shape of `scores`, and NaN where `scores` is NaN.

    Raises
    ------
    ValueError
        If `mode` is unknown, or `scores` has neither one nor two dimensions.
    """
    if mode not in (SmoothingMode.NONE, SmoothingMode.ONLINE, SmoothingMode.CENTERED):
        raise ValueError(f"mode must be none, online or centered, not {mode!r}")
    values = np.array(scores, dtype=np.float64)
    if values.ndim not in (1, 2):
        raise ValueError(f"scores must have the shape (samples, tools), not {values.shape}")
    radius = compute_radius_samples(reach, rate)
    if mode == SmoothingMode.NONE or not values.size or not radius:
        return values
    weights, offset = reach * rate - np.arange(radius + 1), 0
    if mode == SmoothingMode.CENTERED:
        weights, offset = np.r_[weights[:0:-1], weights], radius

    def convolve_track(track: np.ndarray) -> np.ndarray:
        return np.convolve(track, weights)[offset : offset + len(track)]

    def smooth_track(track: np.ndarray) -> np.ndarray:
        is_scored = ~np.isnan(track)
        score_sum, weight_sum = convolve_track(np.where(is_scored, track, 0)), convolve_track(is_scored)
        return np.divide(score_sum, weight_sum, out=np.full(len(track), np.nan), where=is_scored)

    return np.apply_along_axis(smooth_track, 0, values)


def sigmoid(logits: np.ndarray) -> np.ndarray:
    from scipy.special import expit  # slow to import, and most commands never call this

    return expit(logits)


def logit(scores: ArrayLike) -> np.ndarray:
    clipped = np.clip(scores, 1e-4, 1 - 1e-4)
    return np.log(clipped / (1 - clipped))


@dataclass(frozen=True)
class TrackRule:
    """The post-processing that converts one track's raw scores to segments: smoothing, then hysteresis thresholding.

    Attributes
    ----------
    radius_seconds : float, default 8.0
        The radius of the centered smoothing window; see `smooth`.
    high_threshold : float, default 0.5
        A segment is retained only if its smoothed score reaches this value.
    low_threshold : float, default 0.5
        A segment extends over the adjacent samples whose smoothed score is at least this value.
    min_duration_seconds : float, default 0.0
        Shorter segments are discarded.
    confident_threshold : float or None, default 0.9
        A sample is present if its raw score is at least this value, and absent if its raw score is positive and at most
        1 minus this value, regardless of the other attributes. None disables this override.
    sensitivity : float, default 0.0
        An offset added to the logits of the raw scores before all other steps.
    """

    radius_seconds: float = DEFAULT_RADIUS_SECONDS
    high_threshold: float = 0.5
    low_threshold: float = 0.5
    min_duration_seconds: float = 0.0
    confident_threshold: float | None = 0.9
    sensitivity: float = 0.0

    def apply(self, raw_scores: np.ndarray, sample_rate: float) -> np.ndarray:
        """Apply the whole rule to one track.

        Parameters
        ----------
        raw_scores : numpy.ndarray
            Shape (samples,). Probabilities, with NaN for unscored samples.
        sample_rate : float
            Samples per second.

        Returns
        -------
        numpy.ndarray
            Shape (samples,). Scores that are at least 0.5 exactly where the track is present.
        """
        if self.sensitivity:
            raw_scores = sigmoid(logit(raw_scores) + self.sensitivity)
        smoothed = smooth(raw_scores, rate=sample_rate, reach=self.radius_seconds)
        return self.apply_thresholds(raw_scores, smoothed, sample_rate)

    def apply_thresholds(self, raw_scores: np.ndarray, smoothed: np.ndarray, sample_rate: float) -> np.ndarray:
        """Apply only the thresholds and the minimum duration, to scores that are already smoothed.

        Parameters
        ----------
        raw_scores : numpy.ndarray
            Shape (samples,). Probabilities before smoothing, which are compared with `confident_threshold`.
        smoothed : numpy.ndarray
            Shape (samples,). The same probabilities after smoothing.
        sample_rate : float
            Samples per second.

        Returns
        -------
        numpy.ndarray
            Shape (samples,). Scores that are at least 0.5 exactly where the track is present.
        """
        starts, stops = find_runs(smoothed >= self.low_threshold)
        cumulative_high_counts = np.r_[0, np.cumsum(smoothed >= self.high_threshold)]
        is_long_enough = stops - starts >= self.min_duration_seconds * sample_rate - 1e-9
        is_retained = is_long_enough & (cumulative_high_counts[stops] > cumulative_high_counts[starts])
        edges = np.r_[0, np.column_stack([starts[is_retained], stops[is_retained]]).ravel(), len(smoothed)]
        is_present = np.repeat(np.arange(len(edges) - 1) % 2 == 1, np.diff(edges))
        rescaled = np.interp(smoothed, [0, self.low_threshold, 1], [0, 0.5, 1])
        scores = np.where(is_present, rescaled.clip(min=0.5), rescaled.clip(max=_MAX_ABSENT_SCORE))
        if self.confident_threshold is None:
            return scores
        # Some detectors truncate low scores to 0, so a raw score of exactly 0 does not indicate confidence.
        is_confidently_absent = (raw_scores > 0) & (raw_scores <= 1 - self.confident_threshold)
        mean_scores = (raw_scores + scores) / 2
        scores = np.where(is_confidently_absent, np.minimum(scores, mean_scores).clip(max=_MAX_ABSENT_SCORE), scores)
        return np.where(raw_scores >= self.confident_threshold, np.maximum(scores, mean_scores).clip(min=0.5), scores)


def are_logits(scores: np.ndarray) -> bool:
    """Return whether imported `scores` are logits, with a threshold of 0 instead of 0.5: some are below -0.1."""
    return bool((scores < -0.1).any())


def to_probabilities(scores: np.ndarray) -> np.ndarray:
    return sigmoid(scores) if are_logits(scores) else scores.clip(0, 1)
