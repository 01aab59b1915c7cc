"""The paper's recipe: ZIBNet as published."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ..model.architectures import ALEXNET
from ..model.head import Head, create_linear_weights
from ..model.networks import create_network
from ..model.scorer import ModelKind
from ..model.weights import fetch_pretrained_file
from .head import create_head
from .image_learner import ImageLearner, apply_random_affine
from .run import TrainingRun

_LEARNING_RATE_SCALES = (0.1, 0.2, 0.3, 0.4, 0.5, 1, 1, 1)  # five convolutions, then three dense layers
_DEFAULT_EPOCH_COUNT = 10


class PaperLearner(ImageLearner):
    kind = ModelKind.PAPER
    batch_size = 32
    uses_cosine_schedule = False

    def __init__(self, run: TrainingRun, imagenet_file: Path | None) -> None:
        super().__init__(run, ALEXNET)
        self.step_count = self.count_steps(run.settings.epochs or _DEFAULT_EPOCH_COUNT)
        network = create_network(ALEXNET, imagenet_file or fetch_pretrained_file(ALEXNET.pretrained))
        self.network = network.to(self.device.name).train()
        self._output_layer = nn.Linear(ALEXNET.channels, len(run.plan.output_ids)).to(self.device.name)
        layers = [
            layer for layer in (*network.modules(), self._output_layer) if isinstance(layer, nn.Conv2d | nn.Linear)
        ]
        parameter_groups = [
            {"params": list(layer.parameters()), "lr": 0.01 * scale}
            for layer, scale in zip(layers, _LEARNING_RATE_SCALES, strict=True)
        ]
        self.optimizer = torch.optim.SGD(parameter_groups, momentum=0.9, weight_decay=1e-5)

    def compute_logits(self, rows: np.ndarray) -> Tensor:
        images = apply_random_affine(self.load_images(rows), max_degrees=0, zoom_range=(0.875, 1))
        return self._output_layer(self.extract_features(images)).transpose(0, 1)

    def export_head(self) -> Head:
        weight, bias = (value.detach().cpu().numpy() for value in self._output_layer.parameters())
        return create_head(create_linear_weights(weight.T, bias), self.run.plan.output_ids)

    def get_backbone_weights(self) -> dict[str, np.ndarray]:
        return {name: value.cpu().numpy() for name, value in self.network.state_dict().items()}
