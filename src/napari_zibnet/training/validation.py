"""Validating a retrain on its smoothed tracks, as the window displays them, and the result of a retrain."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..errors import Failure
from ..project.versions import ModelVersion, get_adjusted_rule
from ..tracks.smoothing import DEFAULT_RADIUS_SECONDS, TrackRule
from ..tracks.spans import UNREVIEWED
from ..tracks.tools import TrackGroup
from ..tracks.training_report import (
    ErrorComparison,
    ToolComparison,
    TrainingReport,
    ValidationBasis,
    compare_errors,
    compare_tool_scores,
)
from ..tracks.tuning import fit_rule
from .plan import TrainingPlan

_GAP_SECONDS = 60  # longer than any rule's smoothing window


@dataclass(frozen=True)
class RetrainResult:
    """The result of a retrain.

    Attributes
    ----------
    version : ModelVersion
        The model version that was stored.
    report : TrainingReport
        The sample counts, the settings, and the comparison with the previously active version.
    is_active : bool
        Whether `version` was activated. False if validation found it clearly worse.
    skipped_videos : tuple of str
        A message for each labelled video that could not be read. These name videos, so `report` does not store them.
    """

    version: ModelVersion
    report: TrainingReport
    is_active: bool
    skipped_videos: tuple[Failure, ...] = ()

    @property
    def outcome_message(self) -> str:
        """A paragraph on the training, activation and validation of the version. It names no skipped video."""
        training = f"Version {self.version.number} learned from {self.report.trained_samples:,} samples"
        activation = "and is now in use." if self.is_active else "but is clearly worse, so the old one stays in use."
        changes = [self.report.changes.message] if self.report.changes else []
        return " ".join([training, activation, *changes, self.report.validation_message, *self.report.advice])

    @property
    def summary(self) -> str:
        """`outcome_message`, followed by the messages in `skipped_videos`."""
        return " ".join([self.outcome_message, *self.skipped_videos])


class Validator:
    """Places the plan's scored rows on one time axis, with gaps between runs. `scores` are (scored rows, tracks)."""

    def __init__(self, plan: TrainingPlan, sample_rate: float) -> None:
        self._plan, self._sample_rate = plan, sample_rate
        sample_keys = plan.examples.sample_keys[plan.scored_mask]
        max_gap_samples = int(_GAP_SECONDS * sample_rate) + 2
        self._time_indices = np.cumsum(np.diff(sample_keys, prepend=sample_keys[:1]).clip(max=max_gap_samples))
        self._truth = self._to_time_series(plan.validation_labels[plan.scored_mask], UNREVIEWED)

    def _to_time_series(self, rows: np.ndarray, fill_value: float) -> np.ndarray:
        time_series = np.full((self._time_indices.max(initial=0) + 1, rows.shape[1]), fill_value, rows.dtype)
        time_series[self._time_indices] = rows
        return time_series

    def fit_rules(self, rules: Mapping[int, TrackRule], scores: np.ndarray) -> dict[int, TrackRule]:
        """Return `rules` (by track id), refitted on held-out scores only: training scores understate the noise."""
        fitted, raw_scores = dict(rules), self._to_time_series(scores, np.nan)
        for column, track in enumerate(self._plan.examples.tracks):
            if self._plan.validation_basis == ValidationBasis.TRAINED or track.id in self._plan.retained_track_ids:
                continue
            current_rule = rules.get(track.id, TrackRule())
            if rule := fit_rule([self._truth[:, column]], [raw_scores[:, column]], self._sample_rate, current_rule):
                fitted[track.id] = rule
        return fitted

    def apply_rules(self, rules: Mapping[int, TrackRule], scores: np.ndarray) -> np.ndarray:
        """Return the smoothed (time, tracks) scores, for `compare_scores`."""
        columns = zip(self._plan.examples.tracks, self._to_time_series(scores, np.nan).T, strict=True)
        smoothed = [get_adjusted_rule(rules, track).apply(column, self._sample_rate) for track, column in columns]
        return np.column_stack(smoothed)

    def compare_scores(self, old_scores: np.ndarray, new_scores: np.ndarray) -> tuple[ToolComparison, ...]:
        columns = zip(self._plan.examples.tracks, self._truth.T, old_scores.T, new_scores.T, strict=True)
        tool_columns = (column for column in columns if column[0].group == TrackGroup.TOOLS)
        return tuple(compare_tool_scores(track.name, *arrays) for track, *arrays in tool_columns)

    def compare_errors(self, old_scores: np.ndarray, new_scores: np.ndarray) -> ErrorComparison:
        block_size = math.ceil(DEFAULT_RADIUS_SECONDS * self._sample_rate)  # smoothing correlates errors over this span
        return compare_errors(self._truth, old_scores, new_scores, block_size)
