"""Calibrate the trained weights and write the starter: python scripts/starter/package.py DATA WORK

The logit offsets are fitted with the weights of the held-out stage, which are also written, as
WORK/held-out-starter.safetensors, for the benchmarks.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from dataset import TOOLS
from safetensors.numpy import load_file

from napari_zibnet import Project, analyze
from napari_zibnet.files import write_atomically
from napari_zibnet.formats.tables.cholec80 import read_labels
from napari_zibnet.model.architectures import DEFAULT_ARCHITECTURE
from napari_zibnet.model.head import Head
from napari_zibnet.model.scorer import Model, ModelKind
from napari_zibnet.model.storage import STARTER_FILE, save_backbone, serialize_model
from napari_zibnet.tracks.imbalance import NO_TOOL
from napari_zibnet.tracks.smoothing import logit, sigmoid
from napari_zibnet.tracks.tools import OUT_OF_BODY

OUTPUT_NAMES = {f"starter-{number}": name for number, name in enumerate([*TOOLS, NO_TOOL, OUT_OF_BODY])}
LICENCE_TERMS = (
    "CC BY-NC-SA 4.0: non-commercial use only. Descends from the starter model, which was trained on "
    "Cholec80 frames (CAMMA, University of Strasbourg)."
)
HELD_OUT_VIDEO = "whole41"
TEST_OPERATIONS = (2, 4, 5)  # of Cholec80's operations; nothing is fitted on their labels
TOOL_OFFSET_WEIGHT = 0.5  # the weight of a tool's own offset against the common offset


def build_model(weights_file: Path, work_directory: Path) -> Model:
    weights = load_file(weights_file)

    def select_weights(prefix: str) -> dict[str, np.ndarray]:
        return {name.removeprefix(prefix): value for name, value in weights.items() if name.startswith(prefix)}

    adapters = {name: value.astype(np.float16) for name, value in select_weights("trunk.").items()}
    backbone = save_backbone(work_directory, DEFAULT_ARCHITECTURE, adapters)
    mixing_weights = np.ones(len(OUTPUT_NAMES), np.float32)
    head = Head(f"starter-{backbone.weights_hash}", select_weights("head."), tuple(OUTPUT_NAMES), mixing_weights)
    return Model(ModelKind.STARTER, backbone, (head,), OUTPUT_NAMES, LICENCE_TERMS)


def predict_held_out_logits(model: Model, data_directory: Path, work_directory: Path) -> np.ndarray:
    file = work_directory / "uncalibrated.safetensors"
    directory = work_directory / f"project-{model.backbone.weights_hash}"
    write_atomically(file, serialize_model(model, include_backbone=True))
    if not directory.exists():
        Project.create(directory, starter=False, sample_rate=0.25).close()
    with Project.open(directory) as project:
        project.models.import_file(file)
        project.add_video(data_directory / "whole" / "videos" / f"{HELD_OUT_VIDEO}.mp4")
        analyze(project)
        return logit(project.scores(HELD_OUT_VIDEO).to_numpy())


def fit_offsets(logits: np.ndarray, data_directory: Path) -> np.ndarray:
    """Return each tool's best logit offset, with samples reweighted to the tool's frequency in all of Cholec80."""
    truth = read_labels(data_directory / "whole" / "tool_annotations" / f"{HELD_OUT_VIDEO}-tool.txt").values
    numbers = (number for number in range(1, 81) if number not in TEST_OPERATIONS)
    tables = (data_directory / "cholec80-labels" / f"video{number:02}-tool.txt" for number in numbers)
    frequencies = np.concatenate([read_labels(table).values for table in tables]).mean(axis=0)
    weights = np.where(truth, frequencies / truth.mean(axis=0), (1 - frequencies) / (1 - truth.mean(axis=0)))
    # Squared error ignores that label smoothing keeps the many confident scores slightly above 0.
    candidates = np.linspace(-2, 2, 81)
    errors = np.array([(weights * (sigmoid(logits + offset) - truth) ** 2).sum(axis=0) for offset in candidates])
    tool_offsets, common_offset = candidates[errors.argmin(axis=0)], candidates[errors.sum(axis=1).argmin()]
    return common_offset + TOOL_OFFSET_WEIGHT * (tool_offsets - common_offset)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    arguments = parser.parse_args()
    data_directory, work_directory = arguments.data, arguments.work
    held_out_model = build_model(work_directory / "held-out.safetensors", work_directory)
    offsets = fit_offsets(predict_held_out_logits(held_out_model, data_directory, work_directory), data_directory)
    print("Offsets:", dict(zip(TOOLS, offsets.round(2).tolist(), strict=True)))
    for stage, target in (("held-out", work_directory / "held-out-starter.safetensors"), ("final", STARTER_FILE)):
        if (weights_file := work_directory / f"{stage}.safetensors").exists():
            model = build_model(weights_file, work_directory)
            calibrated = replace(model, heads=(model.heads[0].shift_logits(np.r_[offsets, 0, 0]),))
            write_atomically(target, serialize_model(calibrated, include_backbone=True))


if __name__ == "__main__":
    main()
