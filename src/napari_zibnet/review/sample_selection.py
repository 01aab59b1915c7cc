"""Selection of a video's samples for guided review and spot checks."""

from collections.abc import Collection

import numpy as np

from ..drafts.annotations import VideoAnnotations
from ..drafts.kernel import SimilarityKernel, get_concentration
from ..editing.gestures import NothingToDoError
from ..project.spot_checks import CheckedDraft, SpotCheckRecord
from ..tracks.labels import SETTLED_SOURCES, filter_origin_ids
from ..tracks.smoothing import logit, sigmoid
from ..tracks.spans import UNREVIEWED

_UNSCORED_UNCERTAINTY = 0.1
_UNCERTAINTY_LOGIT_SCALE = 1.5  # one uncertain track outweighs several nearly certain ones


def find_open_cells(annotations: VideoAnnotations) -> np.ndarray:
    """Return the (samples, tracks) mask of the cells that are unreviewed and have a draft."""
    has_draft = annotations.timebase.has_frames & ~annotations.is_awaiting_analysis
    return (annotations.states == UNREVIEWED) & has_draft[:, None]


def find_unrechecked_cells(annotations: VideoAnnotations) -> np.ndarray:
    """Return the (samples, tracks) mask of the labelled cells that were not rechecked or adjudicated."""
    rechecked_origin_ids = filter_origin_ids(SETTLED_SOURCES, annotations.origins)
    frames = annotations.timebase.sample_frames
    origin_ids = np.column_stack([labels.origins.get_values_at(frames) for labels in annotations.labels.values()])
    return (annotations.states != UNREVIEWED) & ~np.isin(origin_ids, rechecked_origin_ids)


def select_question_samples(
    annotations: VideoAnnotations, kernel: SimilarityKernel, sample_count: int, excluded_samples: Collection[int] = ()
) -> np.ndarray:
    """Return up to `sample_count` sample indices for guided review, in ascending order.

    Each step selects the most uncertain sample and discounts the samples that are similar to it. Without scores,
    this maximizes the diversity of the selection.
    """
    tool_columns = slice(len(annotations.tools))
    logits, is_open = logit(annotations.draft.scores[:, tool_columns]), find_open_cells(annotations)[:, tool_columns]
    is_open[list(excluded_samples)] = False
    uncertainties = np.nan_to_num(sigmoid(-_UNCERTAINTY_LOGIT_SCALE * np.abs(logits)), nan=_UNSCORED_UNCERTAINTY)
    utilities = np.where(is_open.any(axis=1), (uncertainties * is_open).sum(axis=1), np.nan)
    selected = []
    for _ in range(min(sample_count, int(is_open.any(axis=1).sum()))):
        selected.append(sample := int(np.nanargmax(utilities)))
        (covariance,) = kernel.compute_covariances(np.array([sample]), get_concentration(np.inf))
        utilities *= (1 - covariance / covariance[sample]).clip(min=0.01)
        utilities[sample] = np.nan
    return np.sort(np.array(selected, int))


def begin_spot_check(annotations: VideoAnnotations, sample_count: int, seed: int | None = None) -> np.ndarray:
    """Draw unreviewed samples at random, store a snapshot of the draft, and return the samples in the order drawn."""
    is_pending = annotations.is_awaiting_analysis
    if is_pending.all() or (annotations.expects_scores and is_pending.any()):
        raise NothingToDoError("A spot check draws from the whole video, so its analysis must finish first.")
    is_open = find_open_cells(annotations)[:, : len(annotations.tools)]
    samples = np.random.default_rng(seed).permutation(np.flatnonzero(is_open.any(axis=1)))[:sample_count]
    sample_seconds = np.diff(annotations.timebase.frame_edges[annotations.timebase.sample_edges])
    checked_drafts = {}
    for column, tool in enumerate(annotations.tools):
        is_drafted = is_open[:, column]
        states = np.where(is_drafted, annotations.draft.is_present[:, column], UNREVIEWED)
        seconds = float(sample_seconds[is_drafted].sum())
        checked_drafts[tool.id] = CheckedDraft(int(is_drafted.sum()), seconds, states[samples], states)
    if len(samples):
        version_number = annotations.version.number if annotations.version else None
        check = SpotCheckRecord(annotations.timebase.sample_frames[samples], checked_drafts, version_number)
        annotations.project.spot_checks.add(annotations.video.id, annotations.project.layer, check)
    return samples
