"""Surgical phases. They are mutually exclusive, so their draft is one Viterbi path through the video."""

import numpy as np

from .spans import ABSENT, PRESENT, UNREVIEWED

CHOLEC80_PHASES = (
    "Preparation",
    "CalotTriangleDissection",
    "ClippingCutting",
    "GallbladderDissection",
    "GallbladderPackaging",
    "CleaningCoagulation",
    "GallbladderRetraction",
)
_IMPOSSIBLE_LOG_PROBABILITY = -1e9


def to_phase_indices(states: np.ndarray) -> np.ndarray:
    """Return the index of the present phase in each row of the (samples, phases) `states`, or UNREVIEWED."""
    if not states.shape[1]:
        return np.full(len(states), UNREVIEWED)
    return np.where((states == PRESENT).any(axis=1), (states == PRESENT).argmax(axis=1), UNREVIEWED)


def decode_viterbi_path(log_emissions: np.ndarray, log_transitions: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each sample's phase index on the most probable path that is consistent with `labels`.

    `log_emissions` and the states in `labels` have shape (samples, phases); `log_transitions` is indexed [from, to].
    """
    is_ruled_out = (labels == ABSENT) | ((labels == PRESENT).any(axis=1, keepdims=True) & (labels != PRESENT))
    log_emissions = np.where(is_ruled_out, _IMPOSSIBLE_LOG_PROBABILITY, log_emissions)
    path_scores, backpointers = log_emissions[0], np.zeros(log_emissions.shape, np.int8)
    for sample in range(1, len(log_emissions)):
        candidate_scores = path_scores[:, None] + log_transitions
        backpointers[sample] = candidate_scores.argmax(axis=0)
        path_scores = candidate_scores.max(axis=0) + log_emissions[sample]
    path = [int(path_scores.argmax())]
    for predecessors in backpointers[:0:-1].tolist():
        path.append(predecessors[path[-1]])
    return np.array(path[::-1])
