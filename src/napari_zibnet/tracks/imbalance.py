"""The ZIBNet paper's imbalance metrics. `states` has shape (samples, tools), and may contain UNREVIEWED."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..text import format_count
from .spans import ABSENT, PRESENT, UNREVIEWED

NO_TOOL = "No Tool"
MIN_EXAMPLE_COUNT = 50


@dataclass(frozen=True)
class ImbalanceMetrics:
    """Multi-label imbalance metrics, computed over the samples in which every tool is reviewed.

    A partly reviewed sample has no label set, so only the ``partly_reviewed_*`` attributes count it. A tool that is
    never present has no IRLbl, and is excluded from `mean_ir` and `cvir`. Dictionaries are keyed by tool name, except
    `label_set_counts`.

    Attributes
    ----------
    samples : int
        The number of fully reviewed samples.
    counts : dict of str to int
        The number of samples in which each tool is present.
    irlbl : dict of str to float or None
        Each tool's imbalance ratio: the largest count divided by its count. None if its count is 0.
    cardinality : float or None
        The mean number of tools present per sample. None if `samples` is 0.
    density : float or None
        `cardinality` divided by the number of tools. None if `samples` is 0.
    mean_ir : float or None
        The mean of `irlbl`. None if no tool is ever present.
    cvir : float or None
        The sample standard deviation of `irlbl` divided by `mean_ir`. None if fewer than two tools are ever present.
    label_sets : int
        The number of distinct combinations of present tools.
    label_set_counts : dict of str to int
        The number of samples of each combination, such as ``"Grasper + Hook"`` or ``"No Tool"``, in decreasing order.
    partly_reviewed_samples : int
        The number of samples in which some but not all tools are reviewed.
    partly_reviewed_present : dict of str to int
        The number of partly reviewed samples in which each tool is present.
    partly_reviewed_absent : dict of str to int
        The number of partly reviewed samples in which each tool is absent.
    """

    samples: int
    counts: dict[str, int]
    irlbl: dict[str, float | None]
    cardinality: float | None
    density: float | None
    mean_ir: float | None
    cvir: float | None
    label_sets: int
    label_set_counts: dict[str, int]
    partly_reviewed_samples: int
    partly_reviewed_present: dict[str, int]
    partly_reviewed_absent: dict[str, int]


def find_unique_rows(states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct rows of `states`, and the index into them of each row."""
    codes = np.zeros(len(states), np.int64)
    for column_index, column in enumerate(states.T):
        codes = codes * 3 + column + 1
        if column_index % 20 == 19:  # renumber the base-3 codes before they overflow int64
            codes = np.unique(codes, return_inverse=True)[1]
    _, first_indices, inverse_indices = np.unique(codes, return_index=True, return_inverse=True)
    return states[first_indices], inverse_indices


def count_label_sets(states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the boolean label sets of the fully reviewed samples, most frequent first, and their counts."""
    sets, set_indices = find_unique_rows(states[(states >= 0).all(axis=1)])
    counts = np.bincount(set_indices, minlength=len(sets))
    order = np.argsort(-counts, kind="stable")
    return sets[order] == PRESENT, counts[order]


def count_cooccurrences(states: np.ndarray) -> np.ndarray:
    """Return the (tools, tools) counts of fully reviewed samples with both tools present. The diagonal is 0."""
    sets, counts = count_label_sets(states)
    cooccurrences = (sets.T * counts) @ sets
    np.fill_diagonal(cooccurrences, 0)
    return cooccurrences


def format_label_set(is_present: np.ndarray, tools: Sequence[str]) -> str:
    return " + ".join(tool for tool, is_member in zip(tools, is_present, strict=True) if is_member) or NO_TOOL


def compute_imbalance(states: np.ndarray, tools: Sequence[str]) -> ImbalanceMetrics:
    sets, set_counts = count_label_sets(states)
    sample_count, counts = int(set_counts.sum()), set_counts @ sets
    irlbl = {tool: float(counts.max() / count) if count else None for tool, count in zip(tools, counts, strict=True)}
    ratios = np.array([ratio for ratio in irlbl.values() if ratio is not None])
    is_reviewed = states != UNREVIEWED
    partly_reviewed = states[is_reviewed.any(axis=1) & ~is_reviewed.all(axis=1)]
    return ImbalanceMetrics(
        samples=sample_count,
        counts=dict(zip(tools, counts.tolist(), strict=True)),
        irlbl=irlbl,
        cardinality=float(counts.sum() / sample_count) if sample_count else None,
        density=float(counts.sum() / sample_count / len(tools)) if sample_count else None,
        mean_ir=float(ratios.mean()) if len(ratios) else None,
        cvir=float(ratios.std(ddof=1) / ratios.mean()) if len(ratios) > 1 else None,
        label_sets=len(sets),
        label_set_counts={
            format_label_set(row, tools): int(count) for row, count in zip(sets, set_counts, strict=True)
        },
        partly_reviewed_samples=len(partly_reviewed),
        partly_reviewed_present=dict(zip(tools, (partly_reviewed == PRESENT).sum(axis=0).tolist(), strict=True)),
        partly_reviewed_absent=dict(zip(tools, (partly_reviewed == ABSENT).sum(axis=0).tolist(), strict=True)),
    )


def format_sample_counts(metrics: ImbalanceMetrics) -> str:
    summary = f"{metrics.samples:,} fully reviewed samples, in {format_count(metrics.label_sets, 'label set')}"
    excluded_count = metrics.partly_reviewed_samples
    return f"{summary}; {excluded_count:,} partly reviewed left out." if excluded_count else f"{summary}."


def format_label_shortages(metrics: ImbalanceMetrics, max_tools: int | None = None) -> str:
    """List the tools with too few labels, fewest first. Partly reviewed samples count, since training uses them."""
    shortages = []
    for tool, present_count in metrics.counts.items():
        present = ("present", present_count, metrics.partly_reviewed_present[tool])
        absent = ("absent", metrics.samples - present_count, metrics.partly_reviewed_absent[tool])
        state, full_count, partial_count = min(present, absent, key=lambda counts: counts[1] + counts[2])
        if full_count + partial_count < MIN_EXAMPLE_COUNT:
            partial_text = f" + {partial_count} partly reviewed" if partial_count else ""
            shortages.append((full_count + partial_count, f"{tool} ({full_count} {state}{partial_text})"))
    if not shortages:
        return "Every tool has enough examples."
    descriptions = [text for _, text in sorted(shortages, key=lambda shortage: shortage[0])][:max_tools]
    remainder_text = f" and {len(shortages) - len(descriptions)} more" if len(descriptions) < len(shortages) else ""
    return f"Needs examples: {', '.join(descriptions)}{remainder_text}."


def format_imbalance(metrics: ImbalanceMetrics) -> str:
    ratios = {tool: ratio for tool, ratio in metrics.irlbl.items() if ratio}
    if not ratios:
        return "No fully reviewed sample shows a tool yet."
    rarest, commonest = max(ratios, key=ratios.__getitem__), min(ratios, key=ratios.__getitem__)
    text = (
        f"{commonest} is seen {ratios[rarest]:.1f} times as often as {rarest}: that is {rarest}'s imbalance ratio "
        f"(IRLbl). The tools' mean ratio (MeanIR) is {metrics.mean_ir:.1f}, where 1 is even"
    )
    return text + ("." if metrics.cvir is None else f"; their spread relative to that (CVIR) is {metrics.cvir:.2f}.")
