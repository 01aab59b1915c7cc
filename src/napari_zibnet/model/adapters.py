"""Low-rank adapters: trainable updates to the frozen dense layers of a backbone."""

from collections.abc import Iterable, Mapping

import numpy as np
import torch
from torch import Tensor, nn


class LowRankAdapter(nn.Module):
    """A frozen dense layer, plus `up @ down`, which starts at zero."""

    def __init__(self, frozen: nn.Linear, rank: int) -> None:
        super().__init__()
        self.frozen: nn.Module = frozen
        init_bound = frozen.in_features**-0.5
        self.down = nn.Parameter(torch.empty(rank, frozen.in_features).uniform_(-init_bound, init_bound))
        self.up = nn.Parameter(torch.zeros(frozen.out_features, rank))

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.flatten(0, -2)
        outputs = torch.addmm(self.frozen(rows), rows @ self.down.T, self.up.T)
        return outputs.unflatten(0, inputs.shape[:-1])


def is_adapter_weight(weight_name: str) -> bool:
    return weight_name.endswith((".down", ".up"))


def attach_adapters(network: nn.Module, layer_names: Iterable[str], rank: int) -> dict[str, nn.Parameter]:
    """Freeze `network` and add adapters to `layer_names`. Return their weights, by their names in a model file."""
    network.requires_grad_(False)
    weights: dict[str, nn.Parameter] = {}
    for name in layer_names:
        dense = network.get_submodule(name)
        assert isinstance(dense, nn.Linear)
        adapter = LowRankAdapter(dense, rank)
        network.set_submodule(name, adapter)
        weights |= {f"{name}.down": adapter.down, f"{name}.up": adapter.up}
    return weights


def merge_adapters(network: nn.Module, adapters: Mapping[str, np.ndarray]) -> None:
    """Add `adapters` to the weights of the dense layers, so that they cost nothing at inference."""
    for name in {key.rsplit(".", 1)[0] for key in adapters}:
        up, down = (torch.from_numpy(adapters[f"{name}.{factor}"]).float() for factor in ("up", "down"))
        weight = network.get_parameter(f"{name}.weight")
        weight.data = weight.data + up @ down
