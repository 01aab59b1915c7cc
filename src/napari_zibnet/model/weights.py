"""Locating, downloading and verifying pretrained weights. These are the package's only downloads."""

import os
import shutil
from pathlib import Path

from ..errors import Remedy, ZibnetError
from ..files import atomic_path, get_data_directory
from .architectures import DEFAULT_ARCHITECTURE, HubWeights, UrlWeights
from .downloads import HASH_MISMATCH_MESSAGE, download_file, has_sha256, translate_download_errors

_HUB_FILE_NAME = "model.safetensors"
_MAX_HUB_TIMEOUT_SECONDS = 600


def fetch_pretrained_file(weights: HubWeights | UrlWeights = DEFAULT_ARCHITECTURE.pretrained) -> Path:
    """Return the verified file. Hub weights come from ZIBNET_WEIGHTS, an installed copy, the cache or the hub."""
    if isinstance(weights, UrlWeights):
        return _fetch_url_weights(weights)
    if directory := os.environ.get("ZIBNET_WEIGHTS"):
        return _verify_local_file(weights, Path(directory))
    if (get_data_directory() / "weights" / weights.local_name).is_file():
        return _verify_local_file(weights, get_data_directory() / "weights")
    return _fetch_hub_weights(weights)


def _fetch_hub_weights(weights: HubWeights) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")  # otherwise it logs each retry, and asks for a token
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    repo_id, revision = weights.repo_id, weights.revision
    cached = try_to_load_from_cache(repo_id, _HUB_FILE_NAME, revision=revision)
    if isinstance(cached, str) and has_sha256(Path(cached), weights.sha256):
        return Path(cached)
    # These variables override any timeout argument. Above about 2,000,000 s, httpcore raises OverflowError.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_HUB_TIMEOUT_SECONDS)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, _MAX_HUB_TIMEOUT_SECONDS)
    description, cache_directory = f"the weights of {repo_id}", Path(constants.HF_HUB_CACHE)
    with translate_download_errors(description, constants.ENDPOINT, cache_directory, Remedy.INSTALL_BACKBONE_WEIGHTS):
        if constants.is_offline_mode():
            raise ZibnetError("offline mode is on. Unset HF_HUB_OFFLINE to allow the download.")
        is_corrupt = isinstance(cached, str)
        path = Path(hf_hub_download(repo_id, _HUB_FILE_NAME, revision=revision, token=False, force_download=is_corrupt))
        if not has_sha256(path, weights.sha256):
            path.resolve().unlink()  # the blob that the cache's symlink points to
            path.unlink(missing_ok=True)
            raise ZibnetError(HASH_MISMATCH_MESSAGE)
    return path


def _fetch_url_weights(weights: UrlWeights) -> Path:
    import torch

    path = Path(torch.hub.get_dir(), "checkpoints", weights.url.rsplit("/", 1)[1])  # shared with torchvision
    if not (path.is_file() and has_sha256(path, weights.sha256)):
        with translate_download_errors(weights.description, weights.url, path.parent, weights.remedy):
            download_file(weights.url, path, weights.sha256)
    return path


def copy_weights_to(directory: Path) -> Path:
    """Copy the default backbone's weights into `directory`, for `install_weights_from` on an offline machine."""
    return _copy_file(fetch_pretrained_file(), directory / _get_default_weights().local_name)


def install_weights_from(directory: Path) -> Path:
    source = _verify_local_file(_get_default_weights(), directory)
    return _copy_file(source, get_data_directory() / "weights" / source.name)


def _get_default_weights() -> HubWeights:
    assert isinstance(DEFAULT_ARCHITECTURE.pretrained, HubWeights)
    return DEFAULT_ARCHITECTURE.pretrained


def _copy_file(source: Path, target: Path) -> Path:
    with atomic_path(target) as temporary_path:
        shutil.copyfile(source, temporary_path)
    return target


def _verify_local_file(weights: HubWeights, directory: Path) -> Path:
    path = directory / weights.local_name
    if not path.is_file():
        raise ZibnetError(f"{path} does not exist.", Remedy.INSTALL_BACKBONE_WEIGHTS)
    if not has_sha256(path, weights.sha256):
        cause = f"it is damaged, or does not hold the weights of {weights.repo_id}"
        raise ZibnetError(f"{path} has the wrong SHA-256 hash: {cause}.", Remedy.INSTALL_BACKBONE_WEIGHTS)
    return path
