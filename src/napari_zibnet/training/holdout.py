"""Validation splits on which an old and a new model can be compared without bias.

The arrays have one entry per labelled sample, sorted by `sample_keys`. Adjacent samples are correlated, so those within
`guard_samples` of a held-out sample are used for neither training nor validation.
"""

from dataclasses import dataclass

import numpy as np

from ..tracks.training_report import ValidationBasis

MAX_VALIDATION_SAMPLES = 1500
_HOLDOUT_FRACTION = 0.25
_BLOCK_LENGTH_RANGE_SAMPLES = (15, 150)


@dataclass(frozen=True, eq=False)
class Holdout:
    basis: ValidationBasis
    is_held_out: np.ndarray
    is_trainable: np.ndarray


def hold_out_spot_checks(sample_keys: np.ndarray, is_spot_checked: np.ndarray, guard_samples: int) -> Holdout:
    max_count = MAX_VALIDATION_SAMPLES // guard_samples  # smoothing needs the scores of each one's neighbours too
    is_held_out = is_spot_checked & (np.cumsum(is_spot_checked) <= max_count)
    return Holdout(ValidationBasis.SPOT_CHECK, is_held_out, ~dilate_mask(sample_keys, is_held_out, guard_samples))


def hold_out_videos(video_ids: np.ndarray, sample_keys: np.ndarray, is_covered: np.ndarray, seed: int) -> Holdout:
    """Hold out videos that the old model never trained on, if there are two or more: one must remain for training."""
    rng, new_video_ids = np.random.default_rng(seed), np.setdiff1d(video_ids, video_ids[is_covered])
    is_excluded = np.zeros(len(video_ids), bool)
    if len(new_video_ids) > 1:
        order = rng.permutation(new_video_ids)
        cumulative_counts = np.cumsum(np.bincount(video_ids)[order])
        video_count = int((cumulative_counts <= _HOLDOUT_FRACTION * cumulative_counts[-1]).sum())
        is_excluded = np.isin(video_ids, order[: max(video_count, 1)])
    is_held_out = select_random_blocks(sample_keys, is_excluded, _BLOCK_LENGTH_RANGE_SAMPLES[1], 1, rng)
    return Holdout(ValidationBasis.VIDEOS, is_held_out, ~is_excluded)


def hold_out_time_blocks(sample_keys: np.ndarray, is_seen: np.ndarray, guard_samples: int, seed: int) -> Holdout:
    """Hold out blocks away from `is_seen`, the samples that have no label newer than the old model's training."""
    rng, is_unseen = np.random.default_rng(seed), ~dilate_mask(sample_keys, is_seen, guard_samples)
    block_length = int(np.clip(is_unseen.sum() // 12, *_BLOCK_LENGTH_RANGE_SAMPLES))
    is_held_out = select_random_blocks(sample_keys, is_unseen, block_length, _HOLDOUT_FRACTION, rng)
    return Holdout(ValidationBasis.BLOCKS, is_held_out, ~dilate_mask(sample_keys, is_held_out, guard_samples))


def select_random_blocks(
    sample_keys: np.ndarray, candidate_mask: np.ndarray, block_length: int, fraction: float, rng: np.random.Generator
) -> np.ndarray:
    """Return a mask of random blocks that hold `fraction` of the candidates, or about `MAX_VALIDATION_SAMPLES`."""
    blocks, counts = np.unique(sample_keys[candidate_mask] // block_length, return_counts=True)
    order = rng.permutation(len(blocks))
    preceding_counts = np.cumsum(counts[order]) - counts[order]
    selected_blocks = blocks[order[preceding_counts < min(fraction * candidate_mask.sum(), MAX_VALIDATION_SAMPLES)]]
    return candidate_mask & np.isin(sample_keys // block_length, selected_blocks)


def dilate_mask(sample_keys: np.ndarray, mask: np.ndarray, guard_samples: int) -> np.ndarray:
    """Return which rows lie within `guard_samples` of a row in `mask`."""
    keys = sample_keys[mask]
    return keys.searchsorted(sample_keys + guard_samples, "right") > keys.searchsorted(sample_keys - guard_samples)
