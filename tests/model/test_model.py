import json
import pickle
import sys
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from napari_zibnet import ZibnetError
from napari_zibnet.model import runtime
from napari_zibnet.model.architectures import ARCHITECTURES, DEFAULT_ARCHITECTURE
from napari_zibnet.model.backbone import Backbone, find_content_columns
from napari_zibnet.model.devices import Device, is_gpu_usable, select_device
from napari_zibnet.model.head import compute_member_logits, initialize_weights, standardize_features
from napari_zibnet.model.networks import create_network
from napari_zibnet.model.runtime import FeatureExtractor
from napari_zibnet.model.storage import STARTER_FILE, load_model, serialize_model
from napari_zibnet.training.loop import compute_masked_loss
from napari_zibnet.video.previews import encode_preview

HAS_ONNXRUNTIME = find_spec("onnxruntime") is not None


def extract_features(images):
    extractor = FeatureExtractor(Backbone())
    try:
        return Backbone().unpack_features(extractor.submit([encode_preview(image) for image in images])())
    finally:
        extractor.close()


@pytest.mark.parametrize("architecture", ARCHITECTURES.values(), ids=ARCHITECTURES)
def test_each_registered_network_matches_its_record(architecture):
    with torch.device("meta"):
        network = create_network(architecture, None)
        assert network(torch.zeros(2, *architecture.input_size, 3)).shape == (2, *Backbone(architecture).feature_shape)
    assert all(isinstance(network.get_submodule(name), torch.nn.Linear) for name in architecture.adapter_layers)


def test_stored_architecture_descriptions_do_not_change():
    assert [json.dumps(ARCHITECTURES[name].description) for name in ("convnext-1", "alexnet-1")] == [
        '{"name": "convnext-1", "input_size": [224, 288], "grid": [7, 9], "channels": 1152, "dtype": "int8", '
        '"hub_name": "timm/convnext_tiny.fb_in22k", "runs_in_int8": true}',
        '{"name": "alexnet-1", "input_size": [256, 384], "grid": [1, 1], "channels": 64, "dtype": "float32", '
        '"hub_name": null, "runs_in_int8": false}',
    ]


def test_numpy_and_torch_give_the_same_logits():
    rng = np.random.default_rng(0)
    features = rng.integers(-60, 60, (5, 63, 1152)).astype(np.float32)
    weights = initialize_weights(features, 4, rng)
    tensors = {key: torch.from_numpy(value) for key, value in weights.items()}
    torch_logits = compute_member_logits(tensors, standardize_features(tensors, torch.from_numpy(features)), torch)
    assert torch_logits.numpy() == pytest.approx(
        compute_member_logits(weights, standardize_features(weights, features)), abs=1e-4
    )


def test_unreviewed_cells_have_no_gradient():
    logits = torch.zeros(1, 1, 3, requires_grad=True)
    compute_masked_loss(logits, torch.tensor([[1, 0, -1]]), torch.tensor([1.0, 3.0, 1.0])).backward()
    assert logits.grad.flatten().tolist() == [-0.25, 0.75, 0]


def test_black_borders_are_cropped_but_the_central_square_is_not():
    image = np.zeros((100, 200, 3), np.uint8)
    assert find_content_columns(image) == (0, 200)
    image[:, 30:120] = 200
    assert find_content_columns(image) == (30, 150)


def test_the_starter_is_small_has_licence_terms_and_predicts_no_tool_for_blank_frames():
    starter = load_model(STARTER_FILE)
    assert STARTER_FILE.stat().st_size < 5_000_000
    assert "CC BY-NC-SA" in starter.licence_terms
    scores = starter.predict_scores(
        extract_features([np.full((288, 512, 3), level, np.uint8) for level in (0, 16, 255)])
    )
    assert list(starter.output_names.values())[7] == "No Tool"
    assert (scores[:, :7] < 0.5).all()
    assert (scores[:, 7] > 0.5).all()


@pytest.mark.skipif(not HAS_ONNXRUNTIME, reason="needs ONNX Runtime")
def test_int8_features_agree_with_fp32(demo, monkeypatch):
    image = demo.videos.get_files(demo.videos["demo"]).open()[300]
    monkeypatch.setenv("ZIBNET_RUNTIME", "int8")
    quantized = extract_features([image])
    monkeypatch.setenv("ZIBNET_RUNTIME", "fp32")
    assert np.corrcoef(quantized.ravel(), extract_features([image]).ravel())[0, 1] > 0.95


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a GPU that cannot compute")
def test_a_gpu_that_is_listed_but_cannot_compute_is_not_used(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(runtime, "may_have_gpu", lambda: True)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.delenv("ZIBNET_RUNTIME", raising=False)
    is_gpu_usable.cache_clear()
    assert (select_device().name, runtime.select_runtime(Backbone())) == ("cpu", "int8" if HAS_ONNXRUNTIME else "fp32")
    for requested, bf16 in (("int8", False), ("fp32", False), ("bf16", True)):
        monkeypatch.setenv("ZIBNET_RUNTIME", requested)
        assert select_device() == Device("cpu", bf16)
    monkeypatch.setenv("ZIBNET_RUNTIME", "cuda")
    with pytest.raises(ZibnetError, match="cannot use"):
        select_device()


def test_without_onnxruntime_torch_runs_and_each_user_is_warned_once(monkeypatch, caplog, tmp_path):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    monkeypatch.setattr(runtime, "may_have_gpu", lambda: False)
    monkeypatch.delenv("ZIBNET_RUNTIME", raising=False)
    assert extract_features([np.zeros((288, 512, 3), np.uint8)]).shape == (1, *Backbone().feature_shape)
    assert runtime.select_runtime(Backbone()) == "fp32"
    assert caplog.text.count("faster on Python 3.14") == 1
    monkeypatch.setenv("ZIBNET_HOME", str(tmp_path / "second user"))
    runtime.select_runtime(Backbone())
    assert caplog.text.count("faster on Python 3.14") == 2
    monkeypatch.setenv("ZIBNET_RUNTIME", "int8")
    with pytest.raises(ZibnetError, match="int8 needs ONNX Runtime"):
        runtime.select_runtime(Backbone())


class PicklePayload:
    """Creates the file `path` when it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_loading_a_model_runs_no_code(tmp_path):
    (tmp_path / "model").write_bytes(pickle.dumps(PicklePayload(tmp_path / "marker")))
    with pytest.raises(ZibnetError, match="not a napari-zibnet model"):
        load_model(tmp_path / "model")
    assert not (tmp_path / "marker").exists()


@pytest.mark.parametrize(
    ("header_update", "expected_message"),
    [
        ({"format": 3}, "Upgrade"),
        ({"trunk": DEFAULT_ARCHITECTURE.description | {"tuned": "../../x"}}, "damaged"),
        ({"trunk": DEFAULT_ARCHITECTURE.description | {"tuned": None, "hub_name": "a/b"}}, "does not know"),
        ({"checksum": "0"}, "damaged"),
    ],
)
def test_a_newer_or_modified_model_file_is_rejected(tmp_path, header_update, expected_message):
    (tmp_path / "original").write_bytes(serialize_model(load_model(STARTER_FILE)))
    with safe_open(tmp_path / "original", "np") as file:
        header = json.loads(file.metadata()["zibnet"]) | header_update
    save_file(load_file(tmp_path / "original"), tmp_path / "model", {"zibnet": json.dumps(header)})
    with pytest.raises(ZibnetError, match=expected_message):
        load_model(tmp_path / "model")
