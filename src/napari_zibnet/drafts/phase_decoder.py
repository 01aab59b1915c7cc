"""The phases' draft: a Viterbi path that is constrained by the labels."""

from collections.abc import Sequence

import numpy as np

from ..model.phases import load_phase_weights, predict_phase_log_probabilities
from ..tracks.phases import CHOLEC80_PHASES, decode_viterbi_path
from ..tracks.predictions import Predictions
from ..tracks.spans import PRESENT, UNREVIEWED
from ..tracks.tools import DEFAULT_TOOLS, Track, TrackGroup

SECONDS_PER_OBSERVATION = 12  # adjacent samples are correlated, so their log emissions are scaled down
_MIN_OBSERVATION_COUNT = 60  # per video, since a short video has short phases
_TRANSITION_LOG_PROBABILITY = -5.0  # between any two user-defined phases
_MAX_UNKNOWN_TOOL_FRACTION = 0.02  # the Cholec80 phase model needs the whole operation

# Log emissions (samples, phases), log transitions (phases, phases), and the mask of scored samples.
type _ViterbiInputs = tuple[np.ndarray, np.ndarray, np.ndarray]


def has_cholec80_model(tracks: Sequence[Track]) -> bool:
    """Return whether `tracks` have, by role, exactly Cholec80's phases and all of its tools."""
    phases = {track.role for track in tracks if track.group == TrackGroup.PHASES}
    return phases == set(CHOLEC80_PHASES) and {track.role for track in tracks} >= DEFAULT_TOOLS.keys()


def decode_phases(draft: Predictions, tracks: Sequence[Track], states: np.ndarray, sample_rate: float) -> Predictions:
    """Return `draft` with its phase scores replaced by a one-hot path. `states` is (samples, tracks) of labels."""
    columns = [column for column, track in enumerate(tracks) if track.group == TrackGroup.PHASES]
    if not columns:
        return draft
    scores = draft.scores.copy()
    inputs = _get_inputs_from_tools(draft, tracks, states, sample_rate) or _get_inputs_from_scores(scores[:, columns])
    scores[:, columns] = np.nan
    if inputs:
        log_emissions, log_transitions, is_scored = inputs
        samples_per_observation = min(SECONDS_PER_OBSERVATION * sample_rate, len(states) / _MIN_OBSERVATION_COUNT)
        path = decode_viterbi_path(log_emissions / samples_per_observation, log_transitions, states[:, columns])
        scores[np.ix_(is_scored, np.array(columns))] = np.eye(len(columns))[path[is_scored]]
    return Predictions(draft.raw_scores, scores)


def _get_inputs_from_tools(
    draft: Predictions, tracks: Sequence[Track], states: np.ndarray, sample_rate: float
) -> _ViterbiInputs | None:
    """Predict emissions from tool presence; None if the Cholec80 phase model does not apply."""
    if not has_cholec80_model(tracks):
        return None
    roles = [track.role for track in tracks]
    tool_columns = [roles.index(tool) for tool in DEFAULT_TOOLS]
    labels, scores = states[:, tool_columns], draft.scores[:, tool_columns]
    if (np.isnan(scores) & (labels == UNREVIEWED)).mean() > _MAX_UNKNOWN_TOOL_FRACTION:
        return None
    is_present, weights = np.where(labels == UNREVIEWED, scores >= 0.5, labels == PRESENT), load_phase_weights()
    phase_order = [CHOLEC80_PHASES.index(str(track.role)) for track in tracks if track.group == TrackGroup.PHASES]
    log_emissions = predict_phase_log_probabilities(is_present, sample_rate, weights)[:, phase_order]
    return log_emissions, weights["changes"][np.ix_(phase_order, phase_order)], np.ones(len(states), bool)


def _get_inputs_from_scores(scores: np.ndarray) -> _ViterbiInputs | None:
    """Use the phases' scores, from a retrained model or the live draft, as emissions; None if all are NaN."""
    is_scored = np.asarray(~np.isnan(scores).all(axis=1))
    if not is_scored.any():
        return None
    log_emissions = np.log(np.nan_to_num(scores) + 1e-3)
    return log_emissions, _TRANSITION_LOG_PROBABILITY * (1 - np.eye(scores.shape[1])), is_scored
