"""The training loop and checkpoints that the quick, deep and paper recipes share."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from ..errors import ZibnetError
from ..files import write_atomically
from ..model.scorer import Model
from ..tracks.spans import UNREVIEWED

_CHECKPOINT_INTERVAL_SECONDS = 60


class Learner(ABC):
    """A trainable network and its inputs. `rows` are indices into the plan's examples."""

    optimizer: torch.optim.Optimizer
    batch_size: int
    step_count: int
    label_smoothing = 0.0
    uses_cosine_schedule = True
    max_gradient_norm: float | None = None
    needs_checkpoints = False  # True for recipes that run for minutes or more
    advice: tuple[str, ...] = ()  # sentences for the report
    cycle_fraction = 1.0  # progress through the current cycle, from 0 to 1; `fit_cycle` sets it

    @abstractmethod
    def compute_logits(self, rows: np.ndarray) -> Tensor:
        """Return (members, rows, outputs) training logits. Each ensemble member has its own loss, for diversity."""

    @abstractmethod
    def predict_scores(self, rows: np.ndarray) -> np.ndarray:
        """Return the (rows, outputs) scores that `build_model()` would give."""

    @abstractmethod
    def build_model(self) -> Model: ...

    @property
    def parameters(self) -> list[Tensor]:
        return [parameter for group in self.optimizer.param_groups for parameter in group["params"]]

    def compute_loss(self, rows: np.ndarray, targets: Tensor, weights: Tensor) -> Tensor:
        logits = self.compute_logits(rows).float()
        return compute_masked_loss(logits, targets.to(logits.device), weights.to(logits.device), self.label_smoothing)


def compute_masked_loss(logits: Tensor, targets: Tensor, weights: Tensor, label_smoothing: float = 0.0) -> Tensor:
    """Return the weighted binary cross-entropy of the reviewed `targets`. Unreviewed ones have no gradient."""
    soft_targets = targets.float().clamp(label_smoothing, 1 - label_smoothing).expand_as(logits)
    cell_losses = torch.nn.functional.binary_cross_entropy_with_logits(logits, soft_targets, reduction="none")
    is_reviewed = targets != UNREVIEWED
    return (cell_losses.mean(0) * weights * is_reviewed).sum() / is_reviewed.sum().clamp(min=1)


@dataclass(frozen=True)
class TrainingCycle:
    """A range of steps on fixed rows, with its own warm-up and decay of the learning rate."""

    rows: np.ndarray
    output_weights: np.ndarray
    first_step: int
    step_count: int


def fit_cycle(
    learner: Learner, targets: np.ndarray, cycle: TrainingCycle, seed: int, resume_step: int = 0
) -> Iterator[int]:
    """Run the steps of `cycle` from `resume_step` on. After each, yield the run's number of completed steps."""
    rng = np.random.default_rng([seed, cycle.first_step])
    batch_size = min(learner.batch_size, len(cycle.rows))
    epoch_count = math.ceil(cycle.step_count * batch_size / len(cycle.rows))
    order = np.concatenate([rng.permutation(cycle.rows) for _ in range(epoch_count)])
    weights = torch.from_numpy(cycle.output_weights).float()
    for cycle_step in range(max(resume_step - cycle.first_step, 0), cycle.step_count):
        step = cycle.first_step + cycle_step
        torch.manual_seed(seed * 1_000_003 + step)  # per step, so that a resumed run is reproducible
        fraction = learner.cycle_fraction = (cycle_step + 0.5) / cycle.step_count
        cosine_factor = min(fraction * 10, 1) * (1 + math.cos(math.pi * fraction)) / 2
        for group in learner.optimizer.param_groups:
            group["lr"] = group.setdefault("peak", group["lr"]) * (cosine_factor if learner.uses_cosine_schedule else 1)
        rows = order[cycle_step * batch_size : (cycle_step + 1) * batch_size]
        loss = learner.compute_loss(rows, torch.from_numpy(targets[rows]), weights)
        if not loss.isfinite():
            raise ZibnetError(f"Training diverged with seed {seed}, so no model was stored. Try another seed.")
        learner.optimizer.zero_grad()
        loss.backward()
        if learner.max_gradient_norm:
            torch.nn.utils.clip_grad_norm_(learner.parameters, learner.max_gradient_norm)
        learner.optimizer.step()
        yield step + 1


class Checkpoint:
    """The parameters and optimizer state of a run, saved periodically so that an interrupted run can resume."""

    def __init__(self, file: Path, learner: Learner) -> None:
        self.file, self._optimizer, self._parameters = file, learner.optimizer, learner.parameters
        self._last_save_time = time.monotonic()
        self.step = 0
        self.held_out_scores: np.ndarray | None = None

    def restore(self) -> None:
        """Load the saved state, unless `file` is missing or corrupt."""
        try:
            stored = load(self.file.read_bytes())
        except OSError, SafetensorError:
            return
        state: dict[int, dict[str, Tensor]] = {}
        for key, value in stored.items():
            if key.startswith("optimizer."):
                _, parameter_index, name = key.split(".")
                state.setdefault(int(parameter_index), {})[name] = value
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": state})
        for index, parameter in enumerate(self._parameters):
            parameter.data.copy_(stored[f"parameter.{index}"])
        self.step = int(stored["step"])
        self.held_out_scores = stored["held_out"].numpy() if "held_out" in stored else None

    def record_step(self, step: int) -> None:
        self.step = step
        if time.monotonic() - self._last_save_time < _CHECKPOINT_INTERVAL_SECONDS:
            return
        tensors = {f"parameter.{index}": parameter for index, parameter in enumerate(self._parameters)}
        for index, state in self._optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer.{index}.{name}": value for name, value in state.items()}
        tensors["step"] = torch.tensor(step)
        if self.held_out_scores is not None:
            tensors["held_out"] = torch.from_numpy(self.held_out_scores)
        write_atomically(self.file, save({key: value.detach().cpu().contiguous() for key, value in tensors.items()}))
        self._last_save_time = time.monotonic()
