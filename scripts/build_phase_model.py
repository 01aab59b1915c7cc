"""Rebuild the model of Cholec80's phases: python scripts/build_phase_model.py DATA

DATA holds cholec80-labels/ and cholec80-phases.csv (see docs/model-card.md). The script trains on
operations 1 to 40, prints the accuracy on the others, and then trains on all.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from safetensors.numpy import save_file

from napari_zibnet.drafts.phase_decoder import SECONDS_PER_OBSERVATION
from napari_zibnet.formats.tables.cholec80 import read_labels
from napari_zibnet.model.phases import (
    PHASE_MODEL_FILE,
    STEP_SECONDS,
    compute_context_features,
    predict_phase_log_probabilities,
    resample_to_steps,
)
from napari_zibnet.tracks.phases import CHOLEC80_PHASES, decode_viterbi_path
from napari_zibnet.tracks.spans import UNREVIEWED

COPY_COUNT, HIDDEN_SIZE, STEP_COUNT, BATCH_SIZE = 6, 96, 3000, 512
type Operation = tuple[np.ndarray, np.ndarray]  # tool presence and phase index, one row per second


def load_operations(data_directory: Path) -> dict[int, Operation]:
    operations = {}
    for video, spans in pd.read_csv(data_directory / "cholec80-phases.csv").groupby("video"):
        tools = read_labels(data_directory / "cholec80-labels" / f"{video}-tool.txt")
        span_of_second = spans.start_seconds.searchsorted(np.arange(len(tools.frames)), "right") - 1
        operations[int(video[-2:])] = (tools.values, spans.phase.map(CHOLEC80_PHASES.index).to_numpy()[span_of_second])
    return operations


def add_prediction_errors(tools: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return `tools` with runs of false negatives and false positives, at about a first draft's error rate."""

    def sample_run_mask(probabilities: np.ndarray) -> np.ndarray:
        length = int(rng.integers(3, 12))
        run_mask = rng.random((len(tools) // length + 1, tools.shape[1])) < probabilities
        return run_mask.repeat(length, axis=0)[: len(tools)]

    false_negative_rates = rng.uniform(0, 0.3, tools.shape[1])
    false_positive_rates = rng.uniform(0, 1, tools.shape[1]) ** 2 * (0.01 + 0.2 * tools.mean(axis=0))
    return np.where(tools, ~sample_run_mask(false_negative_rates), sample_run_mask(false_positive_rates))


def train_model(training_set: list[Operation]) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    copies = [(add_prediction_errors(tools, rng), phases) for tools, phases in training_set for _ in range(COPY_COUNT)]
    inputs = torch.from_numpy(
        np.concatenate([compute_context_features(resample_to_steps(tools, 1)) for tools, _ in copies])
    )
    targets = torch.from_numpy(np.concatenate([phases[::STEP_SECONDS] for _, phases in copies]))
    hidden, out = torch.nn.Linear(inputs.shape[1], HIDDEN_SIZE), torch.nn.Linear(HIDDEN_SIZE, len(CHOLEC80_PHASES))
    network = torch.nn.Sequential(torch.nn.Dropout(0.1), hidden, torch.nn.ReLU(), torch.nn.Dropout(0.3), out)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, STEP_COUNT)
    for _ in range(STEP_COUNT):
        rows = torch.randint(len(inputs), (BATCH_SIZE,))
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(network(inputs[rows]), targets[rows]).backward()
        optimizer.step()
        schedule.step()
    layers = {"hidden": hidden.weight.T, "hidden_bias": hidden.bias, "out": out.weight.T, "out_bias": out.bias}
    weights = {name: value.detach().numpy().copy() for name, value in layers.items()}
    return weights | {"changes": compute_transition_log_probabilities(training_set)}


def compute_transition_log_probabilities(training_set: list[Operation]) -> np.ndarray:
    """Return a (from, to) matrix. An unobserved transition gets a pseudocount, so that a label can force it."""
    counts = np.full((len(CHOLEC80_PHASES),) * 2, 0.02)
    for _, phases in training_set:
        transition_indices = np.flatnonzero(np.diff(phases))
        np.add.at(counts, (phases[transition_indices], phases[transition_indices + 1]), 1)
    return ((np.log(counts / len(training_set)) - 2) * (1 - np.eye(len(counts)))).astype(np.float32)


def compute_accuracy(weights: dict[str, np.ndarray], test_set: list[Operation], stride: int = 1) -> float:
    is_correct = []
    for tools, phases in test_set:
        log_probabilities = predict_phase_log_probabilities(tools[::stride], 1 / stride, weights)
        evidence = log_probabilities * stride / SECONDS_PER_OBSERVATION
        path = decode_viterbi_path(evidence, weights["changes"], np.full(evidence.shape, UNREVIEWED))
        is_correct.append(path == phases[::stride])
    return float(np.concatenate(is_correct).mean())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--held-out", type=Path, help="also keep the model of operations 1 to 40 in this file")
    arguments = parser.parse_args()
    operations, rng = load_operations(arguments.data), np.random.default_rng(1)
    held_out_weights = train_model([operation for number, operation in operations.items() if number <= 40])
    test_set = [operation for number, operation in operations.items() if number > 40]
    noisy_test_set = [(add_prediction_errors(tools, rng), phases) for tools, phases in test_set]
    accuracy, strided_accuracy = (compute_accuracy(held_out_weights, test_set, stride) for stride in (1, 4))
    print(f"True tools: {accuracy:.1%}; every 4 s: {strided_accuracy:.1%}")
    print(f"Tools with errors, every 4 s: {compute_accuracy(held_out_weights, noisy_test_set, 4):.1%}")
    if arguments.held_out:
        save_file(held_out_weights, arguments.held_out)
    terms = "CC BY-NC-SA 4.0. Trained on Cholec80's labels (CAMMA, University of Strasbourg)."
    save_file(train_model(list(operations.values())), PHASE_MODEL_FILE, {"terms": terms})
