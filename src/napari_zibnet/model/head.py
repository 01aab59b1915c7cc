"""The classification head on the cached patch features.

One forward pass serves NumPy arrays (inference, in any process) and torch tensors (training); `xp` is the array module.
A head is an ensemble. Each attention member pools the patches with learned maps and feeds ZIBNet's dense layers. One
linear member scores each patch independently, which detects small tool tips and provides the heat map.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

import numpy as np

_MEMBER_COUNT, _PROJECTION_SIZE, _ATTENTION_MAP_COUNT, _HIDDEN_SIZE, _LAST_HIDDEN_SIZE = 2, 64, 8, 128, 64
_PATCH_DETECTOR_COUNT = 4  # per output: a tool's appearance differs when open, closed or seen from behind
_PATCH_GAIN = 3  # lets the linear member learn as fast as the deeper ones
_PER_OUTPUT_KEYS = ("patch", "patch_bias", "out", "out_bias")  # their last axis is the outputs

type Array = Any  # a NumPy array or a torch tensor


def get_weight_shapes(channel_count: int, output_count: int, *, attention: bool = True) -> dict[str, tuple[int, ...]]:
    detector_count = _PATCH_DETECTOR_COUNT if attention else 1
    shapes: dict[str, tuple[int, ...]] = {"mean": (channel_count,), "scale": (channel_count,)}
    shapes |= {"patch": (channel_count, detector_count, output_count), "patch_bias": (detector_count, output_count)}
    if attention:
        projection_size = _MEMBER_COUNT * _PROJECTION_SIZE
        shapes |= {"project": (channel_count, projection_size), "project_bias": (projection_size,)}
        shapes["attend"] = (_MEMBER_COUNT, _PROJECTION_SIZE, _ATTENTION_MAP_COUNT)
        sizes = {
            "dense1": (_ATTENTION_MAP_COUNT * _PROJECTION_SIZE, _HIDDEN_SIZE),
            "dense2": (_HIDDEN_SIZE, _LAST_HIDDEN_SIZE),
            "out": (_LAST_HIDDEN_SIZE, output_count),
        }
        for name, (inputs, units) in sizes.items():
            shapes |= {name: (_MEMBER_COUNT, inputs, units), f"{name}_bias": (_MEMBER_COUNT, 1, units)}
    return shapes


def initialize_weights(features: np.ndarray, output_count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Return random weights, with the standardization fitted to the (samples, patches, channels) `features`."""
    patches = features[:: math.ceil(len(features) / 256)].reshape(-1, features.shape[-1]).astype(np.float32)
    weights = {}
    for name, shape in get_weight_shapes(features.shape[-1], output_count).items():
        init_bound = 0 if len(shape) == 1 or name.endswith("bias") else 0.002 if name == "patch" else shape[-2] ** -0.5
        weights[name] = rng.uniform(-init_bound, init_bound, shape).astype(np.float32)
    return weights | {"mean": patches.mean(axis=0), "scale": 1 / (patches.std(axis=0) + 1)}


def create_linear_weights(matrix: np.ndarray, bias: np.ndarray) -> dict[str, np.ndarray]:
    """Return the weights of the head `features @ matrix + bias`, for a backbone with a single patch."""
    ones, patch = np.ones(len(matrix), np.float32), matrix[:, None] / _PATCH_GAIN
    return {"mean": np.zeros_like(ones), "scale": ones, "patch": patch, "patch_bias": bias[None] / _PATCH_GAIN}


def standardize_features(weights: Mapping[str, Array], features: Array) -> Array:
    centred = features - weights["mean"]
    centred *= weights["scale"]
    return centred


def _patch_matmul(patches: Array, matrix: Array) -> Array:
    # One 2-D product is faster: NumPy would otherwise multiply sample by sample.
    product = patches.reshape(-1, patches.shape[-1]) @ matrix.reshape(len(matrix), -1)
    return product.reshape(*patches.shape[:2], *matrix.shape[1:])


def _log_mean_exp(values: Array, axis: int, xp: ModuleType) -> Array:
    maximum = xp.amax(values, axis=axis, keepdims=True)
    return (xp.log(xp.exp(values - maximum).mean(axis=axis, keepdims=True)) + maximum).squeeze(axis)


def compute_patch_logits(weights: Mapping[str, Array], patches: Array, xp: ModuleType = np) -> Array:
    """Return (samples, patches, outputs) logits for the standardized features `patches`."""
    return _log_mean_exp(_patch_matmul(patches, weights["patch"]) + weights["patch_bias"], 2, xp) * _PATCH_GAIN


def compute_member_logits(
    weights: Mapping[str, Array], patches: Array, xp: ModuleType = np, dropout: Callable[[Array], Array] = lambda x: x
) -> Array:
    """Return (members, samples, outputs) logits for the standardized features `patches`."""
    patch_logits = compute_patch_logits(weights, patches, xp)
    pooled_patch_logits = _log_mean_exp(patch_logits / _PATCH_GAIN, 1, xp)[None] * _PATCH_GAIN
    if "project" not in weights:
        return pooled_patch_logits
    projected = _patch_matmul(patches, weights["project"]) + weights["project_bias"]
    projected = projected * (0.5 + 0.5 * xp.tanh(0.85 * projected))  # GELU's sigmoid form
    projected = xp.moveaxis(projected.reshape(*patches.shape[:2], _MEMBER_COUNT, -1), 2, 0)
    attention = projected @ weights["attend"][:, None]
    attention = xp.exp(attention - _log_mean_exp(attention, 2, xp)[:, :, None] - math.log(patches.shape[1]))
    hidden = (attention.swapaxes(2, 3) @ projected).reshape(_MEMBER_COUNT, len(patches), -1)
    for layer in ("dense1", "dense2"):
        hidden = (dropout(hidden) @ weights[layer] + weights[f"{layer}_bias"]).clip(min=0)
    return xp.concatenate([hidden @ weights["out"] + weights["out_bias"], pooled_patch_logits])


@dataclass(frozen=True, eq=False)
class Head:
    id: str  # the same in every model that has this head, or some of its outputs
    weights: Mapping[str, np.ndarray]
    output_ids: tuple[str, ...]
    mixing_weights: np.ndarray  # per output, the weight of this head's logit in the model's logit

    def compute_logits(self, features: np.ndarray) -> np.ndarray:
        return compute_member_logits(self.weights, standardize_features(self.weights, features)).mean(axis=0)

    def compute_patch_logits(self, features: np.ndarray) -> np.ndarray:
        return compute_patch_logits(self.weights, standardize_features(self.weights, features))

    def select_outputs(self, new_ids: Mapping[str, str]) -> Head:
        """Return a head with only the outputs whose ids are keys of `new_ids`, renamed to its values."""
        columns = [column for column, output_id in enumerate(self.output_ids) if output_id in new_ids]
        selected = {key: value[..., columns] for key, value in self.weights.items() if key in _PER_OUTPUT_KEYS}
        output_ids = tuple(new_ids[self.output_ids[column]] for column in columns)
        return Head(self.id, {**self.weights, **selected}, output_ids, self.mixing_weights[columns])

    def get_warm_start_weights(
        self, initial_weights: Mapping[str, np.ndarray], output_ids: Sequence[str]
    ) -> dict[str, np.ndarray]:
        """Return this head's weights for `output_ids`, with `initial_weights` for the outputs that it lacks."""
        sources = {key: initial_weights if key in _PER_OUTPUT_KEYS else self.weights for key in initial_weights}
        weights = {key: source[key].copy() for key, source in sources.items()}
        for column, output_id in enumerate(output_ids):
            if output_id in self.output_ids:
                for key in _PER_OUTPUT_KEYS:
                    weights[key][..., column] = self.weights[key][..., self.output_ids.index(output_id)]
        return weights

    def shift_logits(self, offsets: np.ndarray) -> Head:
        """Return a head that adds `offsets` to its outputs' logits."""
        bias_offsets = {"out_bias": offsets, "patch_bias": offsets / _PATCH_GAIN}
        weights = {key: (value + bias_offsets.get(key, 0)).astype(np.float32) for key, value in self.weights.items()}
        return replace(self, weights=weights)
