"""Augmentation and the base class for the recipes that train on images instead of cached features."""

import math
from abc import abstractmethod

import numpy as np
import torch
from torch import Tensor, nn

from ..model.architectures import Architecture
from ..model.backbone import preprocess_preview
from ..model.devices import select_device
from ..model.head import Head
from ..model.scorer import Model, ModelKind
from ..model.storage import save_backbone
from ..tracks.smoothing import sigmoid
from .loop import Learner
from .run import TrainingRun


def apply_random_affine(images: Tensor, max_degrees: float, zoom_range: tuple[float, float]) -> Tensor:
    """Flip, crop and rotate each of the (samples, height, width, 3) `images` at random."""
    count, height, width, _ = images.shape
    angle = (torch.rand(count) * 2 - 1) * math.radians(max_degrees)
    scale = torch.empty(count).uniform_(*zoom_range)
    shift = (torch.rand(count, 2) * 2 - 1) * (1 - scale[:, None]).abs()
    rotation = torch.stack([angle.cos(), -angle.sin() * height / width, angle.sin() * width / height, angle.cos()], 1)
    flip_signs = torch.randint(2, (count, 1, 2)) * 2 - 1
    matrix = torch.cat([rotation.view(count, 2, 2) * scale[:, None, None] * flip_signs, shift[..., None]], 2)
    grid = nn.functional.affine_grid(matrix.to(images.device), [count, 3, height, width], align_corners=False)
    warped = nn.functional.grid_sample(images.permute(0, 3, 1, 2).float(), grid, align_corners=False)
    return warped.permute(0, 2, 3, 1)


def apply_colour_jitter(images: Tensor) -> Tensor:
    """Randomize brightness, white balance and saturation, which vary between endoscopes."""

    def sample_gain(max_deviation: float, channels: int = 1) -> Tensor:
        return torch.empty(len(images), 1, 1, channels).uniform_(1 - max_deviation, 1 + max_deviation).to(images.device)

    grey = images.mean(-1, keepdim=True)
    return ((grey + (images - grey) * sample_gain(0.3)) * sample_gain(0.3) * sample_gain(0.08, 3)).clamp(0, 255)


class ImageLearner(Learner):
    needs_checkpoints = True
    network: nn.Module
    kind: ModelKind
    licence_terms = ""

    def __init__(self, run: TrainingRun, architecture: Architecture) -> None:
        self.run, self.device, self._architecture = run, select_device(), architecture
        self._previews = run.loader.load_previews(run.plan.examples)
        torch.manual_seed(run.settings.seed)

    def count_steps(self, epochs: float) -> int:
        return max(math.ceil(epochs * self.run.plan.final_training_mask.sum() / self.batch_size), 2)

    def load_images(self, rows: np.ndarray, size: tuple[int, int] | None = None) -> Tensor:
        """Return (rows, height, width, 3) images on the device. `size` defaults to the backbone's input size."""
        size = size or self._architecture.input_size
        images = np.stack([preprocess_preview(self._previews[row], size) for row in rows])
        return torch.from_numpy(images).to(self.device.name)

    def extract_features(self, images: Tensor) -> Tensor:
        with self.device.autocast():
            return self.network(images)

    @abstractmethod
    def export_head(self) -> Head: ...

    @abstractmethod
    def get_backbone_weights(self) -> dict[str, np.ndarray]:
        """Return the weights to store in the backbone's file."""

    def predict_scores(self, rows: np.ndarray) -> np.ndarray:
        self.network.eval()
        head, logits = self.export_head(), []
        with torch.inference_mode():
            for start in range(0, len(rows), self.batch_size):
                features = self.extract_features(self.load_images(rows[start : start + self.batch_size]))
                logits.append(head.compute_logits(features.cpu().numpy()))
                self.run.progress("Checking it", start, len(rows))
        self.network.train()
        return sigmoid(np.concatenate(logits))

    def build_model(self) -> Model:
        backbone = save_backbone(self.run.models_directory, self._architecture, self.get_backbone_weights())
        return Model(self.kind, backbone, (self.export_head(),), self.run.output_names, self.licence_terms)
