"""Model files: safetensors with a JSON header. They hold no code, images, paths or video names."""

import hashlib
import json
import re
from collections.abc import Generator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ..errors import ZibnetError
from ..files import write_atomically
from .architectures import ARCHITECTURES, Architecture
from .backbone import Backbone
from .head import Head, get_weight_shapes
from .scorer import Model, ModelKind

FORMAT_VERSION = 2
STARTER_FILE = Path(__file__).with_name("starter.safetensors")
_BACKBONE_KEY_PREFIX = "trunk."  # file names and keys call the backbone "trunk", and mixing weights "shares"

type ModelHeader = dict[str, Any]


def _get_backbone_file(directory: Path, weights_hash: str) -> Path:
    return directory / f"trunk-{weights_hash}.safetensors"


def save_backbone(directory: Path, architecture: Architecture, weights: Mapping[str, np.ndarray]) -> Backbone:
    """Write tuned `weights` to a content-addressed file, which all models on this backbone share."""
    content = save({_BACKBONE_KEY_PREFIX + name: np.ascontiguousarray(weights[name]) for name in sorted(weights)})
    weights_hash = hashlib.sha256(content).hexdigest()[:16]
    write_atomically(_get_backbone_file(directory, weights_hash), content)
    return Backbone(architecture, weights_hash, _get_backbone_file(directory, weights_hash))


def copy_backbone_into(directory: Path, model: Model) -> Model:
    """Return `model` with its tuned backbone in `directory`, copying the weights if necessary."""
    backbone = model.backbone
    if backbone.weights_hash is None or backbone.weights_file == _get_backbone_file(directory, backbone.weights_hash):
        return model
    stored = save_backbone(directory, backbone.architecture, load_backbone_weights(backbone))
    if stored.weights_hash != backbone.weights_hash:
        raise ZibnetError("The model's file is damaged: its backbone does not match its checksum.")
    return replace(model, backbone=stored)


def load_backbone_weights(backbone: Backbone) -> dict[str, np.ndarray]:
    """Return the weights that differ from the hub's: adapters, whole layers, or none."""
    if backbone.weights_file is None:
        return {}
    try:
        with safe_open(backbone.weights_file, "np") as file:
            return _load_tensors_with_prefix(file, _BACKBONE_KEY_PREFIX)
    except (SafetensorError, FileNotFoundError) as error:
        raise ZibnetError(f"The model's backbone, {backbone.weights_file.name}, is missing or damaged.") from error


def serialize_model(model: Model, *, include_backbone: bool = False) -> bytes:
    heads = model.heads
    tensors = {f"head{i}.{key}": value for i, head in enumerate(heads) for key, value in head.weights.items()}
    if include_backbone:
        tensors |= {_BACKBONE_KEY_PREFIX + name: value for name, value in load_backbone_weights(model.backbone).items()}
    entries = [{"id": head.id, "outputs": head.output_ids, "shares": head.mixing_weights.tolist()} for head in heads]
    header = {
        "format": FORMAT_VERSION,
        "kind": model.kind,
        "terms": model.licence_terms,
        "trunk": model.backbone.architecture.description | {"tuned": model.backbone.weights_hash},
        "outputs": [{"id": output, "name": name} for output, name in model.output_names.items()],
        "heads": entries,
        "checksum": _compute_checksum(heads),
    }
    return save({key: np.ascontiguousarray(value) for key, value in tensors.items()}, {"zibnet": json.dumps(header)})


def load_model(path: Path) -> Model:
    with _open_model_file(path) as (file, header):
        backbone = _parse_backbone(file, header, path)
        names = {str(output["id"]): str(output["name"]) for output in header["outputs"]}
        architecture = backbone.architecture
        heads = tuple(_load_head(file, index, entry, architecture) for index, entry in enumerate(header["heads"]))
        if not heads or header["checksum"] != _compute_checksum(heads):
            raise ValueError("the heads do not match the header's checksum")
        if {output for head in heads for output in head.output_ids} != names.keys():
            raise ValueError("the heads' output ids differ from the header's")
        return Model(ModelKind(header["kind"]), backbone, heads, names, str(header["terms"]))


def read_backbone(path: Path) -> Backbone:
    """Return the model file's backbone, reading only the header."""
    with _open_model_file(path) as (file, header):
        return _parse_backbone(file, header, path)


def read_licence_terms(path: Path) -> str:
    with _open_model_file(path) as (_, header):
        return str(header["terms"])


@contextmanager
def _open_model_file(path: Path) -> Generator[tuple[safe_open, ModelHeader]]:
    if not path.is_file():
        raise ZibnetError(f"The model file {path} does not exist.")
    try:
        with safe_open(path, "np") as file:
            header = json.loads(file.metadata()["zibnet"])
            if header["format"] > FORMAT_VERSION:
                raise ZibnetError(
                    f"{path.name} has model format {header['format']}, and this napari-zibnet reads up to format "
                    f"{FORMAT_VERSION}. Upgrade napari-zibnet."
                )
            yield file, (_upgrade_format_1_header(file, header) if header["format"] == 1 else header)
    except (SafetensorError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise ZibnetError(f"{path.name} is not a napari-zibnet model, or is damaged.") from error


def _upgrade_format_1_header(file: safe_open, header: ModelHeader) -> ModelHeader:
    """Add format 2's ids: output names serve as ids, and a head's id is a hash of weights that its outputs share."""

    def compute_head_id(head_index: int) -> str:
        weights = _load_tensors_with_prefix(file, f"head{head_index}.")
        return hashlib.sha256(weights.get("project", weights["mean"]).tobytes()).hexdigest()[:16]

    names = dict.fromkeys(name for head in header["heads"] for name in head["outputs"])
    return header | {
        "trunk": ARCHITECTURES[header["architecture"]].description | {"tuned": header["tuned_trunk"]},
        "outputs": [{"id": name, "name": name} for name in names],
        "heads": [head | {"id": compute_head_id(head_index)} for head_index, head in enumerate(header["heads"])],
    }


def _parse_backbone(file: safe_open, header: ModelHeader, path: Path) -> Backbone:
    description = dict(header["trunk"])
    weights_hash, architecture = description.pop("tuned"), ARCHITECTURES.get(description["name"])
    # A file can only select a registered architecture, so it cannot cause any other download.
    if architecture is None or architecture.description != description:
        raise ZibnetError(f"{path.name} has a backbone that this napari-zibnet does not know. Upgrade napari-zibnet.")
    if weights_hash is None and architecture.hub_name:
        return Backbone(architecture)
    if not re.fullmatch(r"[0-9a-f]{16}", weights_hash):
        raise ValueError(f"invalid weights hash {weights_hash!r}")
    is_bundled = any(key.startswith(_BACKBONE_KEY_PREFIX) for key in file.keys())  # noqa: SIM118
    return Backbone(architecture, weights_hash, path if is_bundled else _get_backbone_file(path.parent, weights_hash))


def _load_head(file: safe_open, head_index: int, description: ModelHeader, architecture: Architecture) -> Head:
    weights, output_ids = _load_tensors_with_prefix(file, f"head{head_index}."), tuple(map(str, description["outputs"]))
    mixing_weights = np.array(description["shares"], np.float32)
    expected_shapes = get_weight_shapes(architecture.channels, len(output_ids), attention=architecture.grid != (1, 1))
    shapes = {key: value.shape for key, value in weights.items()}
    if shapes != expected_shapes or mixing_weights.shape != (len(output_ids),):
        raise ValueError(f"unexpected weight shapes in head {head_index}")
    return Head(str(description["id"]), weights, output_ids, mixing_weights)


def _load_tensors_with_prefix(file: safe_open, prefix: str) -> dict[str, np.ndarray]:
    return {key.removeprefix(prefix): file.get_tensor(key) for key in file.keys() if key.startswith(prefix)}  # noqa: SIM118


def _compute_checksum(heads: tuple[Head, ...]) -> str:
    digest = hashlib.sha256()
    for head in heads:
        for key in sorted(head.weights):
            digest.update(head.weights[key].tobytes())
    return digest.hexdigest()[:16]
