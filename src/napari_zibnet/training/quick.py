"""The quick recipe: a new head on cached features, mixed with the base model's."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ..model.head import initialize_weights
from ..model.scorer import Model
from ..project.versions import NO_TOOL_OUTPUT_ID, get_output_id
from ..tracks.spans import ABSENT, PRESENT
from ..tracks.tools import TrackGroup
from .base_validation import BaseValidation, validate_base_model
from .head import TrainableHead, create_head
from .loop import Learner
from .run import TrainingRun

_INITIAL_LEARNING_RATE, _FINE_TUNING_LEARNING_RATE, _WARM_START_LEARNING_RATE = 3e-3, 6e-4, 2.5e-4
_STEPS_BY_SAMPLE_COUNT = {10: 40, 100: 100, 1000: 400, 6000: 500}
_MAX_WARM_START_STEPS = 120
_MAX_BASE_VALIDATION_ROWS = 500
_MAX_MIXING_WEIGHT = 0.75
_HALF_WEIGHT_LABEL_COUNT = 3  # the effective label count that gives half of the maximum weight
_UNPAIRED_LABEL_WEIGHT, _MAX_UNPAIRED_LABEL_COUNT = 0.1, 15


class QuickLearner(Learner):
    """Trains a new head, and leaves the base model frozen. `ancestry.py` states the invariants of head mixing.

    While the labels bear the base model out, the new head starts from the base's, and its mixing weight for an output
    grows with that output's label count, so a few unbalanced labels change the scores only slightly. Once the labels
    refute the base model (see `base_validation.py`), the new head starts from random weights and replaces it.
    """

    batch_size = 32
    label_smoothing = 0.03

    def __init__(self, run: TrainingRun) -> None:
        plan, base, previous = run.plan, run.parents.base_model, run.parents.previous_model
        self._run, self._features = run, run.loader.load_features(run.parents.backbone, plan.examples)
        validation = self._validate_base_model()
        is_warm_start = plan.is_warm_start and not validation.is_refuted
        weights = initialize_weights(self._features, len(plan.output_ids), np.random.default_rng(run.settings.seed))
        if validation.is_refuted:  # weights that fit other footage are a worse start than random ones
            prior_logits = _compute_prior_logits(plan.targets)
            weights = dict(create_head(weights, plan.output_ids).shift_logits(prior_logits).weights)
        elif source_model := previous if is_warm_start else base:
            weights = source_model.heads[-1].get_warm_start_weights(weights, plan.output_ids)
        self.head = TrainableHead(weights)

        self._retained_ids = {get_output_id(track_id) for track_id in plan.retained_track_ids}
        # No Tool depends on every tool's labels, so it is retained only if all other outputs are.
        if previous and NO_TOOL_OUTPUT_ID in previous.output_ids and self._retained_ids >= set(plan.output_ids[:-1]):
            self._retained_ids.add(NO_TOOL_OUTPUT_ID)
        is_in_base = np.array([base is not None and output_id in base.output_ids for output_id in plan.output_ids])
        head_weights = np.where(validation.is_output_refuted, 1, _compute_mixing_weights(plan.targets))
        if validation.is_refuted:
            is_validated = validation.positive_counts + validation.negative_counts > 0  # OutOfBody never is
            head_weights = np.where(is_validated, 1 - validation.residual_weights, head_weights)
            self.advice = ("The base model does not fit this footage, so your labels replace it.",)
        self._mixing_weights = np.where(is_in_base, head_weights, 1).astype(np.float32)
        self._mixing_weights[[output_id in self._retained_ids for output_id in plan.output_ids]] = 0

        is_fine_tuning = is_in_base.all() and not validation.is_refuted
        learning_rate = _FINE_TUNING_LEARNING_RATE if is_fine_tuning else _INITIAL_LEARNING_RATE
        sample_counts, step_counts = zip(*_STEPS_BY_SAMPLE_COUNT.items(), strict=True)
        self.step_count = int(np.interp(plan.final_training_mask.sum(), sample_counts, step_counts))
        if is_warm_start:
            learning_rate, self.step_count = _WARM_START_LEARNING_RATE, min(self.step_count, _MAX_WARM_START_STEPS)
        self.optimizer = torch.optim.AdamW(self.head.parameters, learning_rate, weight_decay=0.05, fused=True)

    def _validate_base_model(self) -> BaseValidation:
        """Validate the base model's tools on the training rows that it has not been trained on."""
        plan, parents = self._run.plan, self._run.parents
        is_unseen = ~plan.examples.get_covered_mask(parents.base_training_record.samples_by_video_id)
        rows = np.flatnonzero(plan.final_training_mask & is_unseen)
        rows = rows[:: math.ceil(len(rows) / _MAX_BASE_VALIDATION_ROWS) or 1]
        scores = np.full((len(rows), len(plan.output_ids)), np.nan)
        if (base := parents.base_model) and len(rows):
            base_scores = dict(zip(base.output_ids, base.predict_scores(self._features[rows]).T, strict=True))
            for column, track in enumerate(plan.learned_tracks):
                if track.group == TrackGroup.TOOLS:
                    scores[:, column] = base_scores.get(plan.output_ids[column], np.nan)
        return validate_base_model(scores, plan.targets[rows], plan.examples.sample_keys[rows])

    def compute_logits(self, rows: np.ndarray) -> Tensor:
        return self.head.compute_logits(self.head.standardize_with_dropout(torch.from_numpy(self._features[rows])))

    def predict_scores(self, rows: np.ndarray) -> np.ndarray:
        model = self.build_model()
        columns = [model.output_ids.index(output_id) for output_id in self._run.plan.output_ids]
        return model.predict_scores(self._features[rows])[:, columns]

    def build_model(self) -> Model:
        head = replace(self.head.to_head(self._run.plan.output_ids), mixing_weights=self._mixing_weights)
        return self._run.parents.mix_with_head(head, self._retained_ids, self._run.output_names)


def _compute_prior_logits(targets: np.ndarray) -> np.ndarray:
    """Return each output's log odds of presence. A short run cannot learn a bias this large from 0."""
    return np.log(((targets == PRESENT).sum(axis=0) + 1) / ((targets == ABSENT).sum(axis=0) + 1))


def _compute_mixing_weights(targets: np.ndarray) -> np.ndarray:
    """Return each output's mixing weight. Surplus labels of one state count little: they do not separate the states."""
    present_counts, absent_counts = (targets == PRESENT).sum(axis=0), (targets == ABSENT).sum(axis=0)
    unpaired_counts = np.minimum(np.abs(present_counts - absent_counts), _MAX_UNPAIRED_LABEL_COUNT)
    effective_counts = np.minimum(present_counts, absent_counts) + _UNPAIRED_LABEL_WEIGHT * unpaired_counts
    return _MAX_MIXING_WEIGHT * effective_counts / (effective_counts + _HALF_WEIGHT_LABEL_COUNT)
