"""A model: heads on one backbone, whose logits are mixed per output."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from ..tracks.smoothing import sigmoid
from .backbone import Backbone
from .head import Head

_BATCH_SIZE = 32
_HEAT_MAP_TEMPERATURE = 3


class ModelKind(StrEnum):
    STARTER = "starter"
    QUICK = "quick"
    DEEP = "deep"
    PAPER = "paper"


@dataclass(frozen=True, eq=False)
class Model:
    kind: ModelKind
    backbone: Backbone
    heads: tuple[Head, ...]
    output_names: Mapping[str, str]  # by output id, in the order of the score columns; for display only
    licence_terms: str = ""  # inherited from the training data

    @property
    def output_ids(self) -> tuple[str, ...]:
        return tuple(self.output_names)

    def select_outputs(self, new_ids: Mapping[str, str]) -> Model:
        """Return a model with only the outputs whose ids are keys of `new_ids`, renamed to its values."""
        heads = (head.select_outputs(new_ids) for head in self.heads)
        names = {new_ids[output_id]: name for output_id, name in self.output_names.items() if output_id in new_ids}
        return replace(self, heads=tuple(head for head in heads if head.output_ids), output_names=names)

    def merge_outputs(self, other: Model) -> Model:
        """Return a model that also has the outputs of `other`, which needs the same backbone and disjoint outputs."""
        assert self.backbone.key == other.backbone.key and not self.output_names.keys() & other.output_names.keys()
        terms = " ".join(dict.fromkeys(filter(None, (self.licence_terms, other.licence_terms))))
        names = {**self.output_names, **other.output_names}
        return replace(self, heads=self.heads + other.heads, output_names=names, licence_terms=terms)

    def predict_scores(self, features: np.ndarray) -> np.ndarray:
        """Return (samples, outputs) probabilities for (samples, patches, channels) `features`."""
        batches = (features[start : start + _BATCH_SIZE] for start in range(0, len(features), _BATCH_SIZE))
        logits = np.concatenate([self._mix_logits(batch, Head.compute_logits) for batch in batches])
        return sigmoid(logits).astype(np.float32)

    def compute_heat_map(self, features: np.ndarray, column: int) -> np.ndarray:
        """Return a grid of each patch's contribution to output `column` for one sample. Its maximum is the score."""
        logits = self._mix_logits(features[None], Head.compute_patch_logits)[0, :, column]
        brightness = np.exp((logits - logits.max()) / _HEAT_MAP_TEMPERATURE).reshape(self.backbone.architecture.grid)
        return (brightness * self.predict_scores(features[None])[0, column]).astype(np.float32)

    def get_mixing_matrix(self, head: Head) -> np.ndarray:
        """Return the mixing weights of `head` as a (head outputs, model outputs) matrix."""
        is_same_output = np.array(head.output_ids)[:, None] == np.array(self.output_ids)
        return is_same_output * head.mixing_weights[:, None]

    def _mix_logits(self, features: np.ndarray, compute_logits: Callable[[Head, np.ndarray], np.ndarray]) -> np.ndarray:
        features, heads = features.astype(np.float32), (head for head in self.heads if head.mixing_weights.any())
        return np.sum([compute_logits(head, features) @ self.get_mixing_matrix(head) for head in heads], axis=0)
