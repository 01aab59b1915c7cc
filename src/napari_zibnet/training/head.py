"""A head's weights as trainable torch tensors."""

import uuid
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from ..model.head import Head, compute_member_logits, standardize_features

_FROZEN_KEYS = ("mean", "scale")
_CHANNEL_DROPOUT, _DENSE_DROPOUT = 0.2, 0.3


class TrainableHead:
    def __init__(self, weights: Mapping[str, np.ndarray], device: str = "cpu") -> None:
        self.weights = {
            key: torch.tensor(value, device=device, requires_grad=key not in _FROZEN_KEYS)
            for key, value in weights.items()
        }
        self.parameters = [value for value in self.weights.values() if value.requires_grad]

    def standardize_with_dropout(self, features: Tensor) -> Tensor:
        """Standardize (samples, patches, channels) `features`, and apply dropout to whole channels of each sample."""
        keep_mask = torch.rand(len(features), 1, features.shape[-1], device=features.device) > _CHANNEL_DROPOUT
        scale = self.weights["scale"] * keep_mask / (1 - _CHANNEL_DROPOUT)
        return standardize_features(self.weights | {"scale": scale}, features)

    def compute_logits(self, patches: Tensor) -> Tensor:
        """Return (members, samples, outputs) logits with dropout, for standardized `patches`."""
        return compute_member_logits(self.weights, patches, torch, torch.nn.Dropout(_DENSE_DROPOUT))

    def to_head(self, output_ids: tuple[str, ...]) -> Head:
        weights = {key: value.detach().cpu().numpy().copy() for key, value in self.weights.items()}
        return create_head(weights, output_ids)


def create_head(weights: Mapping[str, np.ndarray], output_ids: tuple[str, ...]) -> Head:
    """Return a head with a new id, and a mixing weight of 1 for each output."""
    return Head(uuid.uuid4().hex[:16], weights, output_ids, np.ones(len(output_ids), np.float32))
