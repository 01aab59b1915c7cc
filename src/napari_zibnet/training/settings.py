"""The settings of a retrain, and the defaults that depend on the hardware."""

import math
import os
from dataclasses import dataclass

from ..errors import ZibnetError
from ..tracks.stratification import DEFAULT_PSI, StratificationStrategy

_DEEP_EPOCHS_BY_DEVICE = {"cpu": 5, "mps": 10, "cuda": 20}
_MAX_CPU_TRAINING_IMAGES = 16_000  # about an hour on one core
_CORE_SECONDS_PER_IMAGE = 0.22  # including validation; measured on an AVX2 processor


def get_default_deep_epochs(device: str, sample_count: int) -> float:
    max_epochs = _MAX_CPU_TRAINING_IMAGES / max(sample_count, 1) if device == "cpu" else math.inf
    return min(_DEEP_EPOCHS_BY_DEVICE[device], max_epochs)


def estimate_deep_cpu_minutes(sample_count: int) -> int:
    image_count = sample_count * get_default_deep_epochs("cpu", sample_count)
    cpu_count = os.process_cpu_count() or 1
    # Training scales poorly beyond a few cores, and half of the logical CPUs are often hyperthreads.
    speedup = min(cpu_count, 2 + cpu_count / 4)
    return max(round(image_count * _CORE_SECONDS_PER_IMAGE / speedup / 60), 1)


@dataclass(frozen=True)
class TrainSettings:
    """The settings of a retrain. The defaults select a quick retrain.

    Attributes
    ----------
    stratify : str
        How training samples are drawn from the labelled ones. ``"label-set"`` takes up to `psi` of each combination of
        tools, ``"tool-balanced"`` as many of each tool as the rarest has, and ``"none"`` all of them.
    psi : int
        The maximum number of samples of one label set, at least 1.
    seed : int
        The seed for sampling, the validation split and training, from 0 to ``2**32 - 1``.
    deep : bool
        Whether to train low-rank adapters in the backbone together with the head.
    paper : bool
        Whether to train the published AlexNet network. It excludes `deep`.
    epochs : float or None
        The number of epochs of a deep or paper retrain, above 0 and at most 1000. None selects the recipe's default.

    Raises
    ------
    ZibnetError
        If a value is out of range, or the values conflict.
    """

    stratify: str = StratificationStrategy.LABEL_SET
    psi: int = DEFAULT_PSI
    seed: int = 0
    deep: bool = False
    paper: bool = False
    epochs: float | None = None

    def __post_init__(self) -> None:
        if self.stratify not in list(StratificationStrategy):
            raise ZibnetError(f"stratify must be one of {', '.join(StratificationStrategy)}, not {self.stratify!r}.")
        if self.psi < 1:
            raise ZibnetError(f"psi must be at least 1, not {self.psi}.")
        if not 0 <= self.seed < 2**32:
            raise ZibnetError(f"seed must be between 0 and {2**32 - 1}, not {self.seed}.")
        if self.deep and self.paper:
            raise ZibnetError("deep and paper select different recipes: set one of them, not both.")
        if self.epochs is not None and not (0 < self.epochs <= 1000 and (self.deep or self.paper)):
            raise ZibnetError(f"epochs ({self.epochs}) must be above 0 and at most 1000, and requires deep or paper.")
