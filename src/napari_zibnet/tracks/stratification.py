"""Selection of training samples, and their targets and loss weights."""

from enum import StrEnum

import numpy as np

from .imbalance import find_unique_rows
from .spans import ABSENT, PRESENT, UNREVIEWED

DEFAULT_PSI = 300


class StratificationStrategy(StrEnum):
    LABEL_SET = "label-set"
    TOOL_BALANCED = "tool-balanced"
    NONE = "none"


def stratify(states: np.ndarray, strategy: StratificationStrategy, psi: int, random_keys: np.ndarray) -> np.ndarray:
    """Return the sorted indices of the selected rows of `states`, preferring rows with low `random_keys`.

    `psi` is the maximum number of samples per label set. A sample's key is the same in every run, so a few new labels
    change the selection only slightly. The label set of a partly reviewed sample includes which tools are unreviewed.
    """
    labelled_rows = np.flatnonzero((states != UNREVIEWED).any(axis=1))
    if strategy == StratificationStrategy.NONE or not len(labelled_rows):
        return labelled_rows
    shuffled_rows = labelled_rows[np.argsort(random_keys[labelled_rows], kind="stable")]
    if strategy == StratificationStrategy.LABEL_SET:
        groups = find_unique_rows(states[shuffled_rows])[1]
        group_order = np.argsort(groups, kind="stable")
        rank = np.arange(len(shuffled_rows)) - groups[group_order].searchsorted(groups[group_order])
        return np.sort(shuffled_rows[group_order[rank < psi]])
    is_present = states[shuffled_rows] == PRESENT
    counts = is_present.sum(axis=0)
    min_count = counts[counts > 0].min(initial=len(shuffled_rows))
    class_masks = np.column_stack([is_present, ~is_present.any(axis=1)])  # the last column is No Tool
    return np.unique(np.concatenate([shuffled_rows[class_mask][:min_count] for class_mask in class_masks.T]))


def select_stratified_states(states: np.ndarray, strategy: StratificationStrategy, psi: int) -> np.ndarray:
    """Return the rows of `states` that `strategy` selects with a fixed seed, as a preview of its effect."""
    return states[stratify(states, strategy, psi, np.random.default_rng(0).random(len(states)))]


def append_no_tool_column(states: np.ndarray) -> np.ndarray:
    """Append the No Tool target: ABSENT if any tool is present, PRESENT if all are absent, otherwise UNREVIEWED."""
    no_tool = np.where((states == ABSENT).all(axis=1), PRESENT, UNREVIEWED)
    no_tool[(states == PRESENT).any(axis=1)] = ABSENT
    return np.column_stack([states, no_tool]).astype(np.int8)


def compute_output_weights(targets: np.ndarray) -> np.ndarray:
    """Return each output's loss weight: its inverse frequency, scaled to a mean of 1."""
    counts = (targets == PRESENT).sum(axis=0)
    if not counts.any():
        return np.ones(len(counts))
    inverse_frequencies = 1 / np.where(counts > 0, counts, counts.max())
    return inverse_frequencies / inverse_frequencies.mean()
