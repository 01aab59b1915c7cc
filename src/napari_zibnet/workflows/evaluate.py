"""Evaluating `_pred.txt` score files against ground-truth labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import FormatError, ZibnetError
from ..formats.registry import translate_read_errors
from ..formats.tables import cholec80
from ..project.store import AnyPath
from ..tracks.metrics import ClassificationCurves, compute_curves, compute_f1, compute_mean_ignoring_none, count_fixes
from ..tracks.smoothing import SmoothingMode, are_logits, smooth
from ..tracks.spans import UNREVIEWED
from ..tracks.tools import to_name_key
from ..video.names import normalize_unicode


@dataclass(frozen=True)
class ToolEvaluation:
    curves: ClassificationCurves | None  # None if the tool never appears
    f1: float | None
    fixes: int


@dataclass(frozen=True)
class EvaluationResult:
    """The result of `evaluate`.

    The samples of all videos are pooled for each tool. F1 and fixes use a threshold of 0.5, or 0 for logits.

    Attributes
    ----------
    videos : int
        The number of videos that have both labels and scores.
    samples : int
        The number of label rows that have a score row.
    tools : dict of str to ToolEvaluation
        By tool name: `curves` (None if the tool is never present), `f1`, and the number of `fixes`.
    notes : list of str
        The videos, rows and tools that were omitted.
    """

    videos: int
    samples: int
    tools: dict[str, ToolEvaluation]
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        """Return the metrics as a JSON-serializable dictionary.

        Returns
        -------
        dict
            The totals "videos", "samples" and "fixes"; the means over tools "map", "map_11_point" and "mean_f1";
            the per-tool dictionaries "ap", "ap_11_point", "f1" and "fixes_by_tool"; and "notes". An undefined
            metric is None.
        """
        results = self.tools.items()
        ap = {tool: result.curves.average_precision if result.curves else None for tool, result in results}
        ap_11_point = {tool: result.curves.eleven_point_ap if result.curves else None for tool, result in results}
        f1_by_tool = {tool: result.f1 for tool, result in results}
        return {
            "videos": self.videos,
            "samples": self.samples,
            "map": compute_mean_ignoring_none(list(ap.values())),
            "map_11_point": compute_mean_ignoring_none(list(ap_11_point.values())),
            "mean_f1": compute_mean_ignoring_none(list(f1_by_tool.values())),
            "fixes": sum(result.fixes for _, result in results),
            "ap": ap,
            "ap_11_point": ap_11_point,
            "f1": f1_by_tool,
            "fixes_by_tool": {tool: result.fixes for tool, result in results},
            "notes": self.notes,
        }


def find_table_files(paths: Sequence[Path], *, is_scores: bool = False) -> list[Path]:
    """Return `paths` with each directory replaced by its label tables, or its score tables if `is_scores`."""
    files = []
    for path in paths:
        if not path.is_dir():
            files.append(path)
            continue
        tables = list(filter(_is_tool_table, sorted(path.rglob("[!.]*"))))
        matching_files = [file for file in tables if cholec80.is_scores_file_name(file) == is_scores]
        if is_scores and not matching_files:
            matching_files = tables
        if not matching_files:
            raise ZibnetError(f"{path} holds no {'score' if is_scores else 'label'} files in Cholec80's format.")
        files += matching_files
    return files


def _is_tool_table(file: Path) -> bool:
    if file.suffix.lower() not in (".txt", ".tsv", ".csv") or file.name.endswith(cholec80.MASK_SUFFIX):
        return False
    has_table_name = file.name.endswith(cholec80.LABELS_SUFFIX) or cholec80.is_scores_file_name(file)
    return has_table_name or cholec80.has_tool_header(file)


def _index_by_video_name(files: list[Path]) -> dict[str, Path]:
    file_by_name: dict[str, Path] = {}
    for file in files:
        name = normalize_unicode(cholec80.parse_video_name(file))
        if (other_file := file_by_name.setdefault(name, file)) != file:
            raise ZibnetError(f"{other_file} and {file} are for videos of the same name. Rename or remove one.")
    return file_by_name


def _pair_files(truth: Path, scores: Path) -> tuple[list[tuple[Path, Path]], list[str]]:
    """Return the (label file, score file) pairs, and notes on the unpaired files."""
    if not truth.is_dir() and not scores.is_dir():
        return [(truth, scores)], []
    label_files = _index_by_video_name(find_table_files([truth]))
    score_files = _index_by_video_name(find_table_files([scores], is_scores=True))
    pairs = [(label_files[name], file) for name, file in score_files.items() if name in label_files]
    if not pairs:
        raise ZibnetError(f"No score file in {scores} has the name of a label file in {truth}.")
    unpaired_counts = {"labels": len(label_files) - len(pairs), "scores": len(score_files) - len(pairs)}
    notes = [f"Left out {count} videos that have only {kind}." for kind, count in unpaired_counts.items() if count]
    return pairs, notes


def evaluate(truth: AnyPath, scores: AnyPath, *, smoothing: str = SmoothingMode.NONE) -> EvaluationResult:
    """Evaluate a model's scores against ground-truth labels in Cholec80's format.

    Files are paired by video name, rows are joined on `Frame`, and tools are matched by name.

    Parameters
    ----------
    truth : str or path-like
        A label file, or a directory that is searched recursively for them.
    scores : str or path-like
        A `_pred.txt` file of probabilities or logits, or a directory that is searched recursively for them.
    smoothing : str, default "none"
        The temporal smoothing to apply to the scores first: "none", "online" or "centered".

    Returns
    -------
    EvaluationResult
        Average precision, F1 and the number of fixes for each tool.
    """
    pairs, notes = _pair_files(Path(truth), Path(scores))
    name_by_key: dict[str, str] = {}
    columns: dict[str, list[tuple[np.ndarray, np.ndarray, np.ndarray]]] = {}
    sample_count = 0
    for truth_file, scores_file in pairs:
        with translate_read_errors(truth_file):
            labels = cholec80.read_labels(truth_file)
        with translate_read_errors(scores_file):
            score_matrix = cholec80.read_scores(scores_file)
            _, label_rows, score_rows = np.intersect1d(labels.frames, score_matrix.frames, return_indices=True)
            if len(labels.frames) and len(label_rows) * 2 < min(len(labels.frames), len(score_matrix.frames)):
                raise FormatError(
                    f"few of its frames are those of {truth_file.name}; were they counted at another rate?"
                )
        sample_count += len(label_rows)
        if unscored_count := len(labels.frames) - len(label_rows):
            notes.append(f"Left out {unscored_count:,} rows of {truth_file.name} that have no score.")
        smoothed, threshold = smooth(score_matrix.values, smoothing), 0 if are_logits(score_matrix.values) else 0.5
        keys = [to_name_key(tool) for tool in score_matrix.tool_names]
        for tool, states in zip(labels.tool_names, labels.values[label_rows].T, strict=True):
            if to_name_key(tool) not in keys:
                notes.append(f"Left out {tool}, which {scores_file.name} does not score.")
                continue
            tool_scores = smoothed[score_rows, keys.index(to_name_key(tool))]
            tool_columns = columns.setdefault(name_by_key.setdefault(to_name_key(tool), tool), [])
            scored_states = np.where(np.isnan(tool_scores), UNREVIEWED, states)
            tool_columns.append((scored_states, tool_scores, tool_scores >= threshold))
    if not columns or not sample_count:
        raise ZibnetError("The labels and the scores have no tool or no frame in common.")
    tools = {}
    for tool, videos in columns.items():
        states, tool_scores, is_present = map(np.concatenate, zip(*videos, strict=True))
        fix_count = sum(count_fixes(video_states, video_present) for video_states, _, video_present in videos)
        tools[tool] = ToolEvaluation(compute_curves(states, tool_scores), compute_f1(states, is_present), fix_count)
    return EvaluationResult(len(pairs), sample_count, tools, notes)
