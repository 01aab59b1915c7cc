"""Selecting the torch device and its precision."""

import warnings
from dataclasses import dataclass
from functools import cache

import torch

from ..errors import ZibnetError
from .hardware import GPU_RUNTIMES, RUNTIME_VARIABLE, get_requested_runtime


@dataclass(frozen=True)
class Device:
    name: str
    uses_bf16: bool

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.name if self.uses_bf16 else "cpu", torch.bfloat16, enabled=self.uses_bf16)


@cache
def is_gpu_usable(name: str) -> bool:
    """Run a test computation: torch also reports GPUs as available that its build has no kernels for."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch warns about unsupported GPUs
        if not (torch.cuda if name == "cuda" else torch.backends.mps).is_available():
            return False
        try:
            ones = torch.ones(1, 1, 2, 2, device=name)
            return (torch.nn.functional.conv2d(ones, ones) @ ones[..., :1, :1]).item() == 4
        except Exception:  # drivers and builds fail in many unrelated ways
            return False


def select_device() -> Device:
    """Return the device that ZIBNET_RUNTIME names, or else the fastest usable one."""
    requested = get_requested_runtime()
    if requested in GPU_RUNTIMES and not is_gpu_usable(requested):
        raise ZibnetError(f"{RUNTIME_VARIABLE} is {requested}, which torch cannot use on this machine. Unset it.")
    name = requested or next((gpu for gpu in GPU_RUNTIMES if is_gpu_usable(gpu)), None)
    if name == "cuda":
        return Device(name, torch.cuda.is_bf16_supported(including_emulation=False))
    if name == "mps":
        return Device(name, False)
    return Device("cpu", requested == "bf16" or (requested is None and torch.cpu._is_avx512_bf16_supported()))
