"""Running a backbone on previews with the fastest available runtime."""

import hashlib
import logging
import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.util import find_spec
from itertools import batched
from pathlib import Path

import numpy as np

from ..errors import ZibnetError
from ..files import get_data_directory, write_atomically
from .backbone import Backbone, preprocess_preview
from .hardware import GPU_RUNTIMES, RUNTIME_VARIABLE, get_requested_runtime, may_have_gpu
from .storage import STARTER_FILE, read_backbone

_logger = logging.getLogger(__name__)
_ONNX_INPUT_NAME = "pictures"  # stored in the cached ONNX files


def select_runtime(backbone: Backbone) -> str:
    has_onnxruntime = find_spec("onnxruntime") is not None
    if requested := get_requested_runtime():
        if requested == "int8" and not has_onnxruntime:
            raise ZibnetError(
                f"{RUNTIME_VARIABLE}=int8 needs ONNX Runtime, which is not installed. "
                f"Unset {RUNTIME_VARIABLE}, or install napari-zibnet on Python 3.14."
            )
        return requested
    # Importing torch takes seconds, so skip it where there can be no GPU.
    if may_have_gpu():
        from .devices import select_device

        if (device := select_device().name) in GPU_RUNTIMES:
            return device
    if not backbone.architecture.runs_in_int8:
        return "fp32"
    if has_onnxruntime:
        return "int8"
    _warn_once_about_speed()
    return "fp32"


def _warn_once_about_speed() -> None:
    """Warn once per user: only the process that creates the marker file logs the warning."""
    marker_file = get_data_directory() / "speed-notice-shown"
    try:
        marker_file.parent.mkdir(parents=True, exist_ok=True)
        marker_file.touch(exist_ok=False)
    except FileExistsError:
        return
    except OSError:
        pass  # a read-only home directory only makes the warning repeat
    _logger.warning(
        "Analysis runs on torch, because ONNX Runtime is not installed. "
        "It is faster on Python 3.14, where napari-zibnet installs ONNX Runtime."
    )


class FeatureExtractor:
    """Computes features on worker threads, so that the caller can decode concurrently."""

    def __init__(self, backbone: Backbone) -> None:
        self._backbone, runtime = backbone, select_runtime(backbone)
        if runtime == "int8":
            # One image per core scales better than intra-op threads, and makes quantization independent of the batch.
            self._run_network, self._batch_size = _load_int8_network(backbone), 1
        else:
            self._run_network = _load_torch_network(backbone, runtime)
            self._batch_size = 32 if runtime in GPU_RUNTIMES else 4
        self._pool = ThreadPoolExecutor((os.process_cpu_count() or 1) if runtime == "int8" else 1)

    def submit(self, previews: list[bytes]) -> Callable[[], list[bytes]]:
        """Start extraction. Return a function that blocks until it can return one cache record per preview."""
        batches = batched(previews, self._batch_size, strict=False)
        futures = [self._pool.submit(self._extract_batch, batch) for batch in batches]
        return lambda: [record for future in futures for record in future.result()]

    def _extract_batch(self, previews: tuple[bytes, ...]) -> list[bytes]:
        images = np.stack([preprocess_preview(preview, self._backbone.architecture.input_size) for preview in previews])
        return [self._backbone.pack_features(features) for features in self._run_network(images)]

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)


def _load_torch_network(backbone: Backbone, runtime: str) -> Callable[[np.ndarray], np.ndarray]:
    import torch

    from .devices import Device, select_device
    from .networks import load_network

    device = select_device() if runtime in GPU_RUNTIMES else Device("cpu", runtime == "bf16")
    network = load_network(backbone).to(device.name)

    def run_network(images: np.ndarray) -> np.ndarray:
        with torch.inference_mode(), device.autocast():
            return network(torch.from_numpy(images).to(device.name)).cpu().numpy()

    return run_network


def _load_int8_network(backbone: Backbone) -> Callable[[np.ndarray], np.ndarray]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when the library loads
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(_get_quantized_onnx(backbone), options, providers=["CPUExecutionProvider"])
    return lambda images: np.asarray(session.run(None, {_ONNX_INPUT_NAME: images})[0])


def _get_quantized_onnx(backbone: Backbone) -> bytes:
    """Return `backbone` as an int8 ONNX model. The conversion is cached in a file that ends with its SHA-256."""
    directory = get_data_directory() / "cache"
    if backbone.weights_file and backbone.key != read_backbone(STARTER_FILE).key:
        # It may be trained on a project's videos, so files derived from it stay in that project.
        directory = backbone.weights_file.parent.parent / "cache"
    file = directory / f"{backbone.key}-int8.bin"
    with suppress(OSError):
        stored = file.read_bytes()
        if hashlib.sha256(stored[:-32]).digest() == stored[-32:]:
            return stored[:-32]
    converted = _export_quantized_onnx(backbone)
    with suppress(OSError):  # with a read-only directory, the conversion is repeated on each run
        write_atomically(file, converted + hashlib.sha256(converted).digest(), durable=False)
    return converted


def _export_quantized_onnx(backbone: Backbone) -> bytes:
    import torch
    from onnxruntime.quantization import quantize_dynamic

    from .networks import load_network

    inputs = (torch.zeros(1, *backbone.architecture.input_size, 3, dtype=torch.uint8),)
    logging.disable(logging.WARNING)  # the exporter and the quantizer write warnings to the root logger
    try:
        network = load_network(backbone)
        program = torch.onnx.export(
            network, inputs, input_names=[_ONNX_INPUT_NAME], opset_version=20, dynamo=True, verbose=False
        )
        assert program is not None
        onnx_model = program.model_proto
        del onnx_model.graph.value_info[:]  # the quantizer transposes weights, which invalidates these stored shapes
        with tempfile.TemporaryDirectory() as directory:
            file = Path(directory, "int8.onnx")
            # 7-bit weights keep sums from saturating on processors without VNNI.
            quantize_dynamic(onnx_model, file, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True)
            return file.read_bytes()
    finally:
        logging.disable(logging.NOTSET)
