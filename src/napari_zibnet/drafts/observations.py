"""One track's labels as weighted Bernoulli observations for the Gaussian process."""

from collections.abc import Collection
from dataclasses import dataclass, fields

import numpy as np

from ..project.versions import TrainingRecord
from ..tracks.labels import LabelTrack
from ..tracks.spans import EMPTY_SPANS, PRESENT, UNREVIEWED
from ..tracks.timebase import Timebase

_OBSERVATION_INTERVAL_SECONDS = 4
_RUN_INTERIOR_WEIGHT = 2.0  # divided by the run's observation count; its first and last have weight 1
_CORRECTION_WEIGHT = 1.5


@dataclass(frozen=True, eq=False)
class LabelObservations:
    """Parallel arrays with one element for each observation."""

    samples: np.ndarray
    is_present: np.ndarray
    weights: np.ndarray
    run_ids: np.ndarray  # equal within a run of equal labels
    is_trained_on: np.ndarray  # whether the label was in the model's training set

    def select(self, indices: np.ndarray) -> LabelObservations:
        return LabelObservations(*(getattr(self, field.name)[indices] for field in fields(self)))


def extract_observations(
    labels: LabelTrack, correction_origin_ids: Collection[int], timebase: Timebase, training_record: TrainingRecord
) -> LabelObservations:
    """Subsample and weight `labels`. `training_record` must cover only their video.

    The total weight of a run of equal labels is bounded, so that a long run cannot outweigh a correction.
    """
    states = labels.states.get_values_at(timebase.sample_frames)
    origins = labels.origins.get_values_at(timebase.sample_frames)
    is_corrected = np.isin(origins, list(correction_origin_ids))
    is_run_start = np.r_[True, (states[1:] != states[:-1]) | (is_corrected[1:] != is_corrected[:-1])]
    is_run_boundary = is_run_start | np.r_[is_run_start[1:], True]
    stride = max(round(_OBSERVATION_INTERVAL_SECONDS * timebase.sample_rate), 1)
    samples = np.flatnonzero((states != UNREVIEWED) & (is_run_boundary | (np.arange(len(states)) % stride == 0)))

    run_ids = np.cumsum(is_run_start)[samples]
    run_sizes = np.bincount(run_ids)[run_ids]
    weights = np.where(is_run_boundary[samples], 1, _RUN_INTERIOR_WEIGHT / run_sizes)
    weights *= np.where(is_corrected[samples], _CORRECTION_WEIGHT, 1)
    training_samples = next(iter(training_record.samples_by_video_id.values()), EMPTY_SPANS)
    predates_training = origins[samples] <= training_record.last_origin_id
    is_trained_on = predates_training & (training_samples.get_values_at(samples) == PRESENT)
    return LabelObservations(samples, states[samples] == PRESENT, weights, run_ids, is_trained_on)
