"""The backbones as torch modules.

A network class is constructed from its `Architecture` and a pretrained weights file. With None for the file, the caller
assigns all weights. It maps (samples, height, width, 3) images in 0..255 to (samples, patches, channels) features.
"""

from pathlib import Path
from pkgutil import resolve_name

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from ..errors import Remedy, ZibnetError
from .adapters import is_adapter_weight, merge_adapters
from .architectures import Architecture
from .backbone import Backbone
from .storage import load_backbone_weights
from .weights import fetch_pretrained_file

_IMAGENET_MEAN, _IMAGENET_STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)


def _normalize_images(images: Tensor) -> Tensor:
    images = images.float()
    return ((images - images.new_tensor(_IMAGENET_MEAN)) / images.new_tensor(_IMAGENET_STD)).permute(0, 3, 1, 2)


class ConvNextNetwork(nn.Module):
    """ConvNeXt-T without its last two blocks, which cost time and add no accuracy on surgical frames.

    A patch's features concatenate the last block's with those of an earlier block, which retain colour and texture.
    """

    _FINE_LAYER_INDEX = 10  # the seventh block of stage 3

    def __init__(self, architecture: Architecture, weights_file: Path | None) -> None:
        import timm

        super().__init__()
        with torch.device("meta"):  # skips a random initialization that would be overwritten
            full_model = timm.create_model(str(architecture.hub_name).removeprefix("timm/"))
        if weights_file:
            full_model.load_state_dict(load_file(weights_file), assign=True)
        first, second, third, fourth = full_model.get_submodule("stages").children()
        self.layers = nn.ModuleList([full_model.get_submodule("stem"), first, second])
        self.layers.extend([third.get_submodule("downsample"), *third.get_submodule("blocks").children()])
        self.layers.extend([fourth.get_submodule("downsample"), fourth.get_submodule("blocks.0")])

    def forward(self, images: Tensor) -> Tensor:
        feature_map = fine_map = _normalize_images(images)
        for index, layer in enumerate(self.layers):
            feature_map = layer(feature_map)
            if index == self._FINE_LAYER_INDEX:
                fine_map = nn.functional.avg_pool2d(feature_map, 2)
        scaled = torch.cat([feature_map, fine_map], 1).flatten(2).transpose(1, 2).float() / 2
        # asinh compresses the few channels with very large values, so that the features fit in int8.
        return 24 * scaled.sign() * torch.log(scaled.abs() + torch.sqrt(scaled * scaled + 1))


class PaperNetwork(nn.Module):
    """ZIBNet as published, up to its 64 units: AlexNet's five convolutions and two new dense layers."""

    def __init__(self, architecture: Architecture, weights_file: Path | None) -> None:
        from torchvision.models import alexnet

        super().__init__()
        with torch.device("meta"):
            self.features = alexnet().features
        self.dense = nn.Sequential(
            *(nn.Flatten(), nn.Linear(256 * 7 * 11, 512), nn.ReLU(), nn.Dropout()),
            *(nn.Linear(512, architecture.channels), nn.ReLU(), nn.Dropout()),
        )
        if weights_file:
            self._load_imagenet_weights(weights_file)

    def forward(self, images: Tensor) -> Tensor:
        return self.dense(self.features(_normalize_images(images)))[:, None].float()

    def _load_imagenet_weights(self, file: Path) -> None:
        try:
            weights = load_file(file) if file.suffix == ".safetensors" else torch.load(file, "cpu", weights_only=True)
            feature_weights = {name: weights[f"features.{name}"].float() for name in self.features.state_dict()}
            self.features.load_state_dict(feature_weights, assign=True)
        except Exception as error:  # unpickling raises many unrelated types
            message = f"{file} does not hold AlexNet's ImageNet weights."
            raise ZibnetError(message, Remedy.PROVIDE_ALEXNET_WEIGHTS) from error


def create_network(architecture: Architecture, weights_file: Path | None) -> nn.Module:
    return resolve_name(architecture.network_class)(architecture, weights_file)


def load_network(backbone: Backbone, *, with_adapters: bool = True) -> nn.Module:
    """Return the network of `backbone` in evaluation mode. `with_adapters` merges its adapters into the layers."""
    architecture, weights = backbone.architecture, load_backbone_weights(backbone)
    adapters = {name: weights.pop(name) for name in list(weights) if is_adapter_weight(name)}
    uses_hub_weights = architecture.hub_name and not weights
    network = create_network(architecture, fetch_pretrained_file(architecture.pretrained) if uses_hub_weights else None)
    try:
        if not uses_hub_weights:
            network.load_state_dict({name: torch.from_numpy(weights[name]).float() for name in weights}, assign=True)
        if with_adapters:
            merge_adapters(network, adapters)
    except (RuntimeError, AttributeError, KeyError) as error:
        raise ZibnetError(f"The model's file is damaged: its backbone does not fit {architecture.name}.") from error
    return network.eval()
