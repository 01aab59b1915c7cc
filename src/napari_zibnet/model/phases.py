"""Predicting Cholec80's phases from a whole operation's tool presence: past and future tools, and elapsed time."""

from functools import cache
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

PHASE_MODEL_FILE = Path(__file__).with_name("phases.safetensors")
STEP_SECONDS = 4
_DECAY_TIMES_SECONDS = (8, 32, 128, 512)


def resample_to_steps(is_present: np.ndarray, sample_rate: float) -> np.ndarray:
    """Return the fraction of each `STEP_SECONDS` step in which each tool is present, from (samples, tools)."""
    cumulative_seconds = np.pad(np.cumsum(is_present, axis=0), ((1, 0), (0, 0))) / sample_rate
    sample_edges = np.arange(len(cumulative_seconds)) / sample_rate
    step_edges = np.r_[np.arange(0, sample_edges[-1], STEP_SECONDS), sample_edges[-1]]
    seconds_at_edges = np.column_stack([np.interp(step_edges, sample_edges, tool) for tool in cumulative_seconds.T])
    return np.diff(seconds_at_edges, axis=0) / np.diff(step_edges)[:, None]


def _compute_history_features(presence: np.ndarray) -> list[np.ndarray]:
    cumulative, steps = np.cumsum(presence, axis=0), np.arange(1, len(presence) + 1)[:, None]
    features = [np.log1p(cumulative) / 4, cumulative / (cumulative[-1] + 1), np.log(steps) / 4, steps / len(presence)]
    for decay_seconds in _DECAY_TIMES_SECONDS:
        kernel = np.exp(-np.arange(4 * decay_seconds // STEP_SECONDS) * STEP_SECONDS / decay_seconds)
        moving_averages = [np.convolve(tool, kernel / kernel.sum())[: len(presence)] for tool in presence.T]
        features.append(np.sqrt(np.column_stack(moving_averages).clip(0)))
    return features


def compute_context_features(presence: np.ndarray) -> np.ndarray:
    """Return (steps, features) for `presence`, a result of `resample_to_steps`."""
    future_features = [feature[::-1] for feature in _compute_history_features(presence[::-1])]
    return np.column_stack([presence, *_compute_history_features(presence), *future_features]).astype(np.float32)


@cache
def load_phase_weights() -> dict[str, np.ndarray]:
    return load_file(PHASE_MODEL_FILE)


def predict_phase_log_probabilities(
    is_present: np.ndarray, sample_rate: float, weights: dict[str, np.ndarray]
) -> np.ndarray:
    """Return (samples, phases) log probabilities. `is_present` has a column for each Cholec80 tool, in order."""
    features = compute_context_features(resample_to_steps(is_present, sample_rate))
    hidden = (features @ weights["hidden"] + weights["hidden_bias"]).clip(min=0)
    logits = hidden @ weights["out"] + weights["out_bias"]
    log_probabilities = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
    steps = (np.arange(len(is_present)) / sample_rate // STEP_SECONDS).astype(int)
    return log_probabilities[steps.clip(max=len(logits) - 1)]
