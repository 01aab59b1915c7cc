"""Validating the base model on the project's labels, which it has not been trained on.

The base model is refuted when its wrong cells significantly exceed a fraction of a blank draft's. That fraction is
high, because guided review asks where the model is least certain, so that even a good model errs often on the answers.
"""

from dataclasses import dataclass

import numpy as np

from ..tracks.spans import PRESENT, UNREVIEWED

_MAX_ERROR_RATIO = 0.65  # to the wrong cells of a blank draft
_MIN_Z_SCORE = 1.5
_MIN_COUNT_PER_STATE = 8  # of present cells, and of absent ones
_PRIOR_POSITIVE_COUNT = 2  # the strength with which a tool's error ratio is shrunk to the pooled one
_MAX_REFUTED_WEIGHT = 0.75


@dataclass(frozen=True, eq=False)
class BaseValidation:
    """Effective counts by output, which are 0 for an output that is not validated."""

    error_counts: np.ndarray
    positive_counts: np.ndarray  # the errors of a blank draft
    negative_counts: np.ndarray

    @property
    def is_refuted(self) -> bool:
        """Whether the base model is of little use on this footage, over all of its tools."""
        return bool(
            _exceeds_error_limit(self.error_counts.sum(), self.positive_counts.sum(), self.negative_counts.sum())
        )

    @property
    def is_output_refuted(self) -> np.ndarray:
        return _exceeds_error_limit(self.error_counts, self.positive_counts, self.negative_counts)

    @property
    def residual_weights(self) -> np.ndarray:
        """By output, the mixing weight that a refuted base model still earns: 0, unless it is good for that tool."""
        pooled_ratio = self.error_counts.sum() / max(self.positive_counts.sum(), 1)
        smoothed_errors = self.error_counts + _PRIOR_POSITIVE_COUNT * pooled_ratio
        error_ratios = smoothed_errors / (self.positive_counts + _PRIOR_POSITIVE_COUNT)
        return np.clip(1 - error_ratios / _MAX_ERROR_RATIO, 0, _MAX_REFUTED_WEIGHT)


def _exceeds_error_limit(
    error_counts: np.ndarray, positive_counts: np.ndarray, negative_counts: np.ndarray
) -> np.ndarray:
    """Apply a one-sided Poisson test, in its normal approximation. Labels of one state cannot train a replacement."""
    limits = _MAX_ERROR_RATIO * positive_counts
    has_both_states = (positive_counts >= _MIN_COUNT_PER_STATE) & (negative_counts >= _MIN_COUNT_PER_STATE)
    return has_both_states & (error_counts > limits + _MIN_Z_SCORE * np.sqrt(limits))


def validate_base_model(scores: np.ndarray, labels: np.ndarray, sample_keys: np.ndarray) -> BaseValidation:
    """Count the errors of (rows, outputs) `scores` on `labels`. A column of NaN scores is not validated.

    Only rows with a label for every validated output count: a lone correction marks an error by definition, and says
    nothing about the error rate. A run of adjacent samples with equal labels is one observation.
    """
    is_validated = ~np.isnan(scores).all(axis=0)
    is_complete = ((labels != UNREVIEWED) | ~is_validated).all(axis=1)
    is_present, sample_keys = (labels[is_complete] == PRESENT) & is_validated, sample_keys[is_complete]
    continues_run = (np.diff(sample_keys) == 1) & (is_present[1:] == is_present[:-1]).all(axis=1)
    run_ids = np.cumsum(np.r_[True, ~continues_run])[: len(sample_keys)]
    row_weights = 1 / np.bincount(run_ids)[run_ids]
    is_wrong = (scores[is_complete] >= 0.5) != is_present
    return BaseValidation(row_weights @ is_wrong, row_weights @ is_present, row_weights @ (is_validated & ~is_present))
