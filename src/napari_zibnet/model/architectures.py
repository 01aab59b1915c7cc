"""The registry of backbone architectures. Adding a backbone takes one record here, and its network class."""

from dataclasses import dataclass
from typing import Any

from ..errors import Remedy


@dataclass(frozen=True)
class HubWeights:
    """Pretrained weights on the Hugging Face Hub. Inference loads them, and model files store only the differences."""

    repo_id: str
    revision: str
    sha256: str  # other weights of the same shapes would load without an error, and give wrong features
    local_name: str  # the file's name in an offline weights directory; unique in the registry


@dataclass(frozen=True)
class UrlWeights:
    """Pretrained weights that only initialize training. Model files store the whole backbone."""

    url: str
    sha256: str
    description: str  # for error messages
    remedy: Remedy


@dataclass(frozen=True)
class Architecture:
    name: str  # stored in model files and cache keys: any change to the features needs a new name
    input_size: tuple[int, int]  # (height, width) in pixels
    grid: tuple[int, int]  # (rows, columns) of patches
    channels: int
    dtype: str  # of the cached features
    # "module:Class", resolved on use so that this module does not import torch. `networks.py` states the interface.
    network_class: str
    pretrained: HubWeights | UrlWeights
    adapter_layers: tuple[str, ...] = ()  # the network's `nn.Linear` submodules that a deep retrain adapts
    runs_in_int8: bool = False

    @property
    def hub_name(self) -> str | None:
        return self.pretrained.repo_id if isinstance(self.pretrained, HubWeights) else None

    @property
    def description(self) -> dict[str, Any]:
        """The entry in a model file's header. Loading requires an equal one, so its keys and values must not change."""
        keys = ("name", "input_size", "grid", "channels", "dtype", "hub_name", "runs_in_int8")
        return {key: getattr(self, key) for key in keys} | {"input_size": [*self.input_size], "grid": [*self.grid]}


CONVNEXT = Architecture(
    name="convnext-1",
    input_size=(224, 288),
    grid=(7, 9),
    channels=1152,
    dtype="int8",
    network_class="napari_zibnet.model.networks:ConvNextNetwork",
    pretrained=HubWeights(
        repo_id="timm/convnext_tiny.fb_in22k",
        revision="342f2588bb2ea79d793d0712c9be16ec6ae0149a",
        sha256="2b40f8d53b566a8c08c0c75f93ff5ac6fa33bd213afb27ee40766af7ffe5943b",
        local_name="model.safetensors",
    ),
    # The blocks of stages 3 and 4. Earlier layers would barely change, and take half of the training time.
    adapter_layers=tuple(f"layers.{index}.mlp.{layer}" for index in (*range(4, 13), 14) for layer in ("fc1", "fc2")),
    runs_in_int8=True,
)
ALEXNET = Architecture(
    name="alexnet-1",
    input_size=(256, 384),
    grid=(1, 1),
    channels=64,
    dtype="float32",
    network_class="napari_zibnet.model.networks:PaperNetwork",
    pretrained=UrlWeights(
        url="https://download.pytorch.org/models/alexnet-owt-7be5be79.pth",
        sha256="7be5be791159472b1fbf3c69796f7cb30dca7ad8466c2df70058c37116cdee02",
        description="AlexNet's weights",
        remedy=Remedy.PROVIDE_ALEXNET_WEIGHTS,
    ),
)
ARCHITECTURES = {architecture.name: architecture for architecture in (CONVNEXT, ALEXNET)}
DEFAULT_ARCHITECTURE = CONVNEXT
