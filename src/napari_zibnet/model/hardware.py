"""The requested runtime, and GPU detection without importing torch."""

import os
import shutil
import sys
from pathlib import Path

from ..errors import ZibnetError

RUNTIME_VARIABLE = "ZIBNET_RUNTIME"
GPU_RUNTIMES = ("cuda", "mps")
_RUNTIMES = ("int8", "fp32", "bf16", *GPU_RUNTIMES)


def get_requested_runtime() -> str | None:
    requested = os.environ.get(RUNTIME_VARIABLE) or None
    if requested not in (None, *_RUNTIMES):
        raise ZibnetError(f"{RUNTIME_VARIABLE} must be one of {', '.join(_RUNTIMES)}, not {requested!r}.")
    return requested


def may_have_gpu() -> bool:
    return sys.platform == "darwin" or bool(shutil.which("nvidia-smi")) or Path("/dev/nvidiactl").exists()
