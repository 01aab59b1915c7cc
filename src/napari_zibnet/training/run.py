"""The inputs of a recipe, and the trial and final cycles in which its learner is trained."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..progress import ProgressCallback
from ..tracks.imbalance import NO_TOOL
from ..tracks.stratification import compute_output_weights
from ..tracks.tools import TrackGroup
from .ancestry import ParentModels
from .loading import ExampleLoader
from .loop import Checkpoint, Learner, TrainingCycle, fit_cycle
from .plan import MAX_WARM_START_NEW_FRACTION, TrainingPlan
from .settings import TrainSettings

_CYCLE_STEP_FRACTIONS = (0.5, 0.7)  # of `Learner.step_count`: the trial cycle, then the final cycle


@dataclass(frozen=True)
class TrainingRun:
    plan: TrainingPlan
    parents: ParentModels
    settings: TrainSettings
    loader: ExampleLoader
    progress: ProgressCallback

    @property
    def output_names(self) -> dict[str, str]:
        names = [*(track.name for track in self.plan.learned_tracks), NO_TOOL]
        return dict(zip(self.plan.output_ids, names, strict=True))

    @property
    def models_directory(self) -> Path:
        return self.loader.project.models.directory

    def create_cycle(self, row_mask: np.ndarray, first_step: int, step_count: int) -> TrainingCycle:
        rows, new_rows = np.flatnonzero(row_mask), np.flatnonzero(row_mask & self.plan.is_new)
        if self.plan.is_warm_start and len(new_rows):  # oversample: a short run would rarely draw the new rows
            rows = np.concatenate([rows, np.resize(new_rows, int(len(rows) * MAX_WARM_START_NEW_FRACTION))])
        # The paper's class weights cover the tools and No Tool. A rare track of another group must not distort them.
        is_weighted = np.array([*(track.group == TrackGroup.TOOLS for track in self.plan.learned_tracks), True])
        weights = np.ones(len(is_weighted))
        weights[is_weighted] = compute_output_weights(self.plan.targets[rows][:, is_weighted])
        return TrainingCycle(rows, weights, first_step, step_count)

    def fit(
        self, learner: Learner, cycle: TrainingCycle, stage: str, total_steps: int, checkpoint: Checkpoint | None = None
    ) -> None:
        resume_step = checkpoint.step if checkpoint else 0
        for step in fit_cycle(learner, self.plan.targets, cycle, self.settings.seed, resume_step):
            if checkpoint:
                checkpoint.record_step(step)
            self.progress(stage, step, total_steps)

    def train(self, learner: Learner, checkpoint: Checkpoint | None) -> np.ndarray:
        """Train `learner`. Return (scored rows, tracks) scores from after the trial cycle, or else the final one."""
        plan, scores = self.plan, None
        trial_steps, final_steps = 0, learner.step_count
        if plan.trial_training_mask.any():
            trial_steps, final_steps = (max(round(part * learner.step_count), 1) for part in _CYCLE_STEP_FRACTIONS)
            trial_cycle = self.create_cycle(plan.trial_training_mask, 0, trial_steps)
            self.fit(learner, trial_cycle, "Training", trial_steps + final_steps, checkpoint)
            scores = checkpoint.held_out_scores if checkpoint else None
            if scores is None:
                scores = self._predict_track_scores(learner)
            if checkpoint:
                checkpoint.held_out_scores = scores
        final_cycle = self.create_cycle(plan.final_training_mask, trial_steps, final_steps)
        self.fit(learner, final_cycle, "Training", trial_steps + final_steps, checkpoint)
        return self._predict_track_scores(learner) if scores is None else scores

    def _predict_track_scores(self, learner: Learner) -> np.ndarray:
        """Return (scored rows, tracks) scores, with NaN for the tracks that are not learned."""
        tracks, rows = self.plan.examples.tracks, np.flatnonzero(self.plan.scored_mask)
        scores = np.full((len(rows), len(tracks)), np.nan, np.float32)
        if len(rows):
            scores[:, [track in self.plan.learned_tracks for track in tracks]] = learner.predict_scores(rows)[:, :-1]
        return scores

    def load_checkpoint(self, learner: Learner) -> Checkpoint:
        """Return the run's checkpoint. Its file name is a hash of the run's inputs, so no other run resumes from it."""
        plan, version = self.plan, self.parents.active_version
        inputs = (self.settings, learner.step_count, plan.output_ids, version and version.uid)
        digest = hashlib.sha256(repr(inputs).encode())
        for array in (plan.examples.sample_keys, plan.targets, plan.validation_labels):
            digest.update(array.tobytes())
        file = self.loader.project.path / "cache" / f"checkpoint-{digest.hexdigest()[:16]}.safetensors"
        for stale_file in set(file.parent.glob("checkpoint-*.safetensors")) - {file}:
            stale_file.unlink(missing_ok=True)
        checkpoint = Checkpoint(file, learner)
        checkpoint.restore()
        return checkpoint
