"""Accuracy metrics for scores and tracks. UNREVIEWED entries of `truth` are excluded."""

from dataclasses import dataclass

import numpy as np

from .spans import PRESENT, UNREVIEWED


@dataclass(frozen=True)
class ClassificationCurves:
    """Precision-recall and ROC curves, with one point per distinct score in decreasing order."""

    precision: np.ndarray
    recall: np.ndarray
    false_positive_rate: np.ndarray

    @property
    def average_precision(self) -> float:
        """Return the non-interpolated average precision, as scikit-learn defines it."""
        return float(np.diff(self.recall, prepend=0) @ self.precision)

    @property
    def eleven_point_ap(self) -> float:
        """Return the 11-point interpolated average precision, the metric of the M2CAI16 challenge."""
        return float(np.mean([self.precision[self.recall >= step / 10].max() for step in range(11)]))


def compute_curves(truth: np.ndarray, scores: np.ndarray) -> ClassificationCurves | None:
    """Return one tool's curves, or None if it is present in no scored sample."""
    is_valid = (truth != UNREVIEWED) & ~np.isnan(scores)
    order = np.argsort(-scores[is_valid], kind="stable")
    is_present, sorted_scores = (truth[is_valid] == PRESENT)[order], scores[is_valid][order]
    if not is_present.any():
        return None
    threshold_indices = np.flatnonzero(np.r_[sorted_scores[1:] != sorted_scores[:-1], True])
    true_positives = np.cumsum(is_present)[threshold_indices]
    false_positives = threshold_indices + 1 - true_positives
    precision, recall = true_positives / (threshold_indices + 1), true_positives / true_positives[-1]
    return ClassificationCurves(precision, recall, false_positives / max(int(false_positives[-1]), 1))


def compute_f1(truth: np.ndarray, predicted: np.ndarray) -> float | None:
    is_present, predicted = truth == PRESENT, predicted & (truth != UNREVIEWED)
    total = is_present.sum() + predicted.sum()
    return float(2 * (is_present & predicted).sum() / total) if total else None


def count_fixes(truth: np.ndarray, predicted: np.ndarray) -> int:
    """Count the runs of wrong samples in one track, excluding segment boundaries that are off by one sample."""
    is_present = truth == PRESENT
    error = (predicted.astype(np.int8) - is_present) * (truth != UNREVIEWED)  # 1: false positive; -1: false negative
    is_wrong = error != 0
    is_run_start = is_wrong[1:] & (error[1:] != error[:-1])
    is_off_by_one = is_wrong[1:-1] & ~is_wrong[:-2] & ~is_wrong[2:] & (is_present[:-2] != is_present[2:])
    return int(np.count_nonzero(is_wrong[:1]) + np.count_nonzero(is_run_start) - np.count_nonzero(is_off_by_one))


def compute_cohens_kappa(first: np.ndarray, second: np.ndarray) -> float | None:
    """Return kappa over the entries reviewed in both arrays; None if there are none or chance agreement is 1."""
    is_shared = (first != UNREVIEWED) & (second != UNREVIEWED)
    if not is_shared.any():
        return None
    first, second = first[is_shared], second[is_shared]
    chance = sum((first == state).mean() * (second == state).mean() for state in np.unique(first))
    return float(((first == second).mean() - chance) / (1 - chance)) if chance < 1 else None


def compute_mean_ignoring_none(values: list[float | None]) -> float | None:
    valid_values = [value for value in values if value is not None]
    return float(np.mean(valid_values)) if valid_values else None
