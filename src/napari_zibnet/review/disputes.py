"""Detection of labels that the model or another annotator contradicts."""

from dataclasses import dataclass

import numpy as np

from ..tracks.smoothing import smooth
from ..tracks.spans import PRESENT, UNREVIEWED, find_runs

_DISPUTE_THRESHOLD = 0.85  # minimum model probability that a label is wrong
_SMOOTHING_RADIUS_SECONDS = 2


@dataclass(frozen=True)
class Disagreement:
    """A half-open range of samples in which two annotators label `tool` differently."""

    start: int
    stop: int
    tool: str
    is_present_in_other: bool


def compute_dispute_scores(raw_scores: np.ndarray, human_states: np.ndarray, sample_rate: float) -> np.ndarray:
    """Return the (samples, tracks) probabilities that a label is wrong, with 0 below `_DISPUTE_THRESHOLD`."""
    smoothed = np.nan_to_num(smooth(raw_scores, rate=sample_rate, reach=_SMOOTHING_RADIUS_SECONDS), nan=0.5)
    error_probabilities = np.where(human_states == PRESENT, 1 - smoothed, smoothed)
    return np.where((human_states != UNREVIEWED) & (error_probabilities >= _DISPUTE_THRESHOLD), error_probabilities, 0)


def get_disagreement_mask(states: np.ndarray, other_states: np.ndarray) -> np.ndarray:
    return (states != UNREVIEWED) & (other_states != UNREVIEWED) & (states != other_states)


def find_disagreements(states: np.ndarray, other_states: np.ndarray, tools: list[str]) -> list[Disagreement]:
    """Return the runs of samples that both annotators reviewed and labelled differently, longest first."""
    is_different = get_disagreement_mask(states, other_states)
    disagreements = []
    for column, tool in enumerate(tools):
        for is_present in (False, True):
            runs = zip(*find_runs(is_different[:, column] & (other_states[:, column] == is_present)), strict=True)
            disagreements += [Disagreement(int(start), int(stop), tool, is_present) for start, stop in runs]
    return sorted(disagreements, key=lambda item: item.start - item.stop)
