"""The deep recipe: low-rank adapters in the backbone, trained together with the head."""

import numpy as np
import torch
from torch import Tensor

from ..model.adapters import attach_adapters, is_adapter_weight
from ..model.head import Head
from ..model.networks import load_network
from ..model.scorer import ModelKind
from ..model.storage import load_backbone_weights
from .head import TrainableHead
from .image_learner import ImageLearner, apply_colour_jitter, apply_random_affine
from .quick import QuickLearner
from .run import TrainingRun
from .settings import get_default_deep_epochs

_ADAPTER_RANK = 16
_INITIAL_LEARNING_RATE, _WARM_START_LEARNING_RATE, _HEAD_LEARNING_RATE = 1.5e-3, 6e-4, 5e-4
# (height, width) up to each fraction of a cycle. Small images cost a quarter or a half, and suffice early in training.
_PROGRESSIVE_IMAGE_SIZES = {0.3: (128, 160), 0.75: (160, 224)}


class DeepLearner(ImageLearner):
    """Continues to train the base model's adapters, if it has any, instead of adding more: models stay small."""

    kind = ModelKind.DEEP
    batch_size = 16
    label_smoothing = 0.03
    max_gradient_norm = 1.0

    def __init__(self, run: TrainingRun) -> None:
        head_weights, backbone = _warm_up_head(run), run.parents.backbone
        super().__init__(run, backbone.architecture)
        default_epochs = get_default_deep_epochs(self.device.name, int(run.plan.final_training_mask.sum()))
        self.step_count = self.count_steps(run.settings.epochs or default_epochs)
        self.licence_terms = run.parents.licence_terms
        self._head = TrainableHead(head_weights, self.device.name)

        self._inherited_weights = load_backbone_weights(backbone)
        adapters = {name: value for name, value in self._inherited_weights.items() if is_adapter_weight(name)}
        rank = min(next(iter(adapters.values())).shape) if adapters else _ADAPTER_RANK
        self.network = load_network(backbone, with_adapters=False)
        self._adapters = attach_adapters(self.network, backbone.architecture.adapter_layers, rank)
        for name, value in adapters.items():
            self._adapters[name].data.copy_(torch.from_numpy(value))
        self.network.to(self.device.name).train()
        adapter_rate = _WARM_START_LEARNING_RATE if adapters else _INITIAL_LEARNING_RATE
        head_group = {"params": self._head.parameters, "lr": _HEAD_LEARNING_RATE}
        parameter_groups = [head_group, {"params": list(self._adapters.values()), "lr": adapter_rate}]
        self.optimizer = torch.optim.AdamW(parameter_groups, weight_decay=0.05)

    def compute_logits(self, rows: np.ndarray) -> Tensor:
        sizes = (size for fraction, size in _PROGRESSIVE_IMAGE_SIZES.items() if self.cycle_fraction < fraction)
        images = apply_random_affine(self.load_images(rows, next(sizes, None)), max_degrees=30, zoom_range=(0.85, 1.15))
        features = self.extract_features(apply_colour_jitter(images))
        return self._head.compute_logits(self._head.standardize_with_dropout(features))

    def export_head(self) -> Head:
        return self._head.to_head(self.run.plan.output_ids)

    def get_backbone_weights(self) -> dict[str, np.ndarray]:
        adapters = {name: value.detach().cpu().half().numpy() for name, value in self._adapters.items()}
        return self._inherited_weights | adapters


def _warm_up_head(run: TrainingRun) -> dict[str, np.ndarray]:
    """Return head weights trained on cached features: a random head's gradients would degrade the backbone."""
    learner, row_mask = (
        QuickLearner(run),
        run.plan.trial_training_mask if run.plan.trial_training_mask.any() else run.plan.final_training_mask,
    )
    run.fit(learner, run.create_cycle(row_mask, 0, learner.step_count), "Preparing the head", learner.step_count)
    return dict(learner.head.to_head(run.plan.output_ids).weights)
