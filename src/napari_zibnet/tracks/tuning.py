"""Grid search for the `TrackRule` that minimizes the corrections needed on reviewed spans."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from .metrics import count_fixes
from .smoothing import TrackRule, compute_radius_samples, smooth
from .spans import PRESENT, UNREVIEWED, find_runs

_RADIUS_GRID_SECONDS = (1, 2, 3, 5, 8, 16, 32)
_HIGH_THRESHOLD_GRID = (0.5, 0.65, 0.8, 0.9)
_LOW_THRESHOLD_GRID = (0.05, 0.1, 0.2, 0.35, 0.5)
_MIN_DURATION_GRID_SECONDS = (0, 4, 10, 25)
_SAMPLES_PER_FIX = 5  # wrong samples that cost as much as one fix; otherwise an empty track is often optimal
_MIN_RUN_SAMPLES = 30  # shorter reviewed runs carry no information on segment duration
_MIN_SEGMENT_COUNT = 4
_MIN_SAMPLE_COUNT = 200
_MAX_COST_RATIO = 0.9  # a new rule must cost less than this fraction of `current_rule`'s cost


def fit_rule(
    truths: Sequence[np.ndarray], scores: Sequence[np.ndarray], sample_rate: float, current_rule: TrackRule
) -> TrackRule | None:
    """Return the best rule for a track, given its states and raw scores per video; None if too few are reviewed."""
    reviewed_runs = [
        (truth[start:stop], score[start:stop])
        for truth, score in zip(truths, scores, strict=True)
        for start, stop in zip(*find_runs((truth != UNREVIEWED) & ~np.isnan(score)), strict=True)
        if stop - start >= _MIN_RUN_SAMPLES
    ]
    if sum(len(truth) for truth, _ in reviewed_runs) < _MIN_SAMPLE_COUNT:
        return None
    gap_samples = compute_radius_samples(max(_RADIUS_GRID_SECONDS), sample_rate) + 1
    truth = np.concatenate([np.pad(truth, (0, gap_samples), constant_values=UNREVIEWED) for truth, _ in reviewed_runs])
    raw_scores = np.concatenate([np.pad(score, (0, gap_samples), constant_values=np.nan) for _, score in reviewed_runs])
    if len(find_runs(truth == PRESENT)[0]) < _MIN_SEGMENT_COUNT:
        return None

    grid = (_RADIUS_GRID_SECONDS, _HIGH_THRESHOLD_GRID, _LOW_THRESHOLD_GRID, _MIN_DURATION_GRID_SECONDS)
    field_names = ("radius_seconds", "high_threshold", "low_threshold", "min_duration_seconds")
    rules = [replace(current_rule, **dict(zip(field_names, values, strict=True))) for values in product(*grid)]
    smoothed = {radius: smooth(raw_scores, rate=sample_rate, reach=radius) for radius in _RADIUS_GRID_SECONDS}
    tracks = (rule.apply_thresholds(raw_scores, smoothed[int(rule.radius_seconds)], sample_rate) for rule in rules)
    costs = np.array([_compute_cost(truth, track) for track in tracks])
    best_index = int(_smooth_cost_grid(costs.reshape([len(axis) for axis in grid])).argmin())
    is_better = costs[best_index] < _MAX_COST_RATIO * _compute_cost(truth, current_rule.apply(raw_scores, sample_rate))
    return rules[best_index] if is_better else current_rule


def _compute_cost(truth: np.ndarray, scores: np.ndarray) -> float:
    predicted = scores >= 0.5
    return count_fixes(truth, predicted) + np.count_nonzero(predicted != (truth == PRESENT)) / _SAMPLES_PER_FIX


def _smooth_cost_grid(costs: np.ndarray) -> np.ndarray:
    """Average each cost with its grid neighbours: a broad minimum generalizes to new videos, a narrow one does not."""
    for axis, length in enumerate(costs.shape):
        before, after = (costs.take(np.arange(length) + step, axis, mode="clip") for step in (-1, 1))
        costs = (before + 4 * costs + after) / 6
    return costs
