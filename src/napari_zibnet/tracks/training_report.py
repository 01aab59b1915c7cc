"""The report of a retrain: changes to the draft, and a comparison of the old and the new model."""

from dataclasses import asdict, dataclass, replace
from enum import StrEnum
from typing import Any

import numpy as np

from .metrics import compute_curves, compute_f1
from .spans import ABSENT, PRESENT, UNREVIEWED
from .timebase import format_duration

MIN_VALIDATION_SAMPLES = 5  # required in each class, present and absent
MIN_TOOLS_FOR_MEAN = 3
REPORT_COLUMNS = ("Tool", "Present", "Absent", "F1 before", "F1 now", "AP before", "AP now")
_REGRESSION_Z_SCORE = 2.0


class ValidationBasis(StrEnum):
    """The labels on which the two models were compared."""

    SPOT_CHECK = "spot-check"
    VIDEOS = "videos"
    BLOCKS = "blocks"
    TRAINED = "trained"


_BASIS_DESCRIPTIONS = {
    ValidationBasis.SPOT_CHECK: "These are spot-check samples, which neither model trained on.",
    ValidationBasis.VIDEOS: "These are from held-out videos that neither model trained on.",
    ValidationBasis.BLOCKS: "These are held-out blocks of time in videos it learned from: "
    "expect less on another operation.",
}


@dataclass(frozen=True)
class ToolMetrics:
    ap: float
    f1: float


@dataclass(frozen=True)
class ToolComparison:
    tool: str
    present: int
    absent: int
    old: ToolMetrics | None
    new: ToolMetrics | None


@dataclass(frozen=True)
class ErrorComparison:
    """The wrong validation cells of both models, over all tools. A tool that a model lacks counts as absent."""

    old_count: int
    new_count: int
    standard_error: float  # of the difference

    @property
    def is_regression(self) -> bool:
        return self.new_count - self.old_count > _REGRESSION_Z_SCORE * self.standard_error


@dataclass(frozen=True)
class TrackChanges:
    """The draft changes in the unreviewed part of the most recently edited video."""

    unreviewed_seconds: float
    seconds_by_track: dict[str, float]

    @property
    def message(self) -> str:
        ranked = sorted(self.seconds_by_track.items(), key=lambda row: -row[1])
        changes_text = ", ".join(f"{name} for {format_duration(seconds)}" for name, seconds in ranked if seconds)
        prefix = f"In the {format_duration(self.unreviewed_seconds)} left to review of the video you edited last"
        return f"{prefix}, it changes {changes_text}." if changes_text else f"{prefix}, the draft stays as it was."


@dataclass(frozen=True)
class TrainingReport:
    trained_samples: int
    labelled_samples: int
    settings: dict[str, Any]
    basis: ValidationBasis
    tools: tuple[ToolComparison, ...]
    advice: tuple[str, ...]  # messages on which tracks could not be trained, and why
    changes: TrackChanges | None = None
    errors: ErrorComparison | None = None  # None in reports from format 2

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @staticmethod
    def from_dict(stored: dict[str, Any]) -> TrainingReport:
        def parse_comparison(row: dict[str, Any]) -> ToolComparison:
            old, new = (ToolMetrics(**row[side]) if row[side] else None for side in ("old", "new"))
            return ToolComparison(row["tool"], row["present"], row["absent"], old, new)

        basis, tools = ValidationBasis(stored["basis"]), tuple(map(parse_comparison, stored["tools"]))
        advice, changes = tuple(stored["advice"]), stored["changes"] and TrackChanges(**stored["changes"])
        errors = stored.get("errors") and ErrorComparison(**stored["errors"])
        return replace(
            TrainingReport(**stored), basis=basis, tools=tools, advice=advice, changes=changes, errors=errors
        )

    def compute_means(self, metric: str) -> tuple[float, float] | None:
        """Return the old and the new model's mean `metric` over the tools validated for both, or None."""
        pairs = [(getattr(row.old, metric), getattr(row.new, metric)) for row in self.tools if row.old and row.new]
        return tuple(np.mean(pairs, axis=0).tolist()) if pairs else None

    @property
    def is_regression(self) -> bool:
        return self.errors is not None and self.errors.is_regression

    @property
    def validated_tools(self) -> list[ToolComparison]:
        """Return the tools with held-out metrics. Training-set metrics are optimistic and only detect regressions."""
        return [] if self.basis == ValidationBasis.TRAINED else [tool for tool in self.tools if tool.new]

    def get_table_rows(self) -> list[tuple[str | float | None, ...]]:
        """Return a row of `REPORT_COLUMNS` for each validated tool."""

        def get_metric_values(row: ToolComparison) -> list[float | None]:
            return [getattr(side, metric, None) for metric in ("f1", "ap") for side in (row.old, row.new)]

        return [(row.tool, row.present, row.absent, *get_metric_values(row)) for row in self.validated_tools]

    @property
    def headline(self) -> str:
        compared = [row for row in self.validated_tools if row.old] or self.validated_tools
        if not compared:
            return "Too few labels to tell"
        if len(compared) < MIN_TOOLS_FOR_MEAN:
            return "; ".join(f"{row.tool}: {_format_f1([row])}" for row in compared)
        return f"Mean of {len(compared)} tools: {_format_f1(compared)}"

    @property
    def validation_message(self) -> str:
        if self.validated_tools:
            unvalidated_names = ", ".join(row.tool for row in self.tools if not row.new)
            suffix = f" Too few labels to tell for {unvalidated_names}." if unvalidated_names else ""
            counts = self.errors and f" Wrong cells: {self.errors.old_count:,} before, {self.errors.new_count:,} now."
            return f"{self.headline}.{counts or ''} {_BASIS_DESCRIPTIONS[self.basis]}{suffix}"
        too_few_message = (
            "Too few new labels to tell whether it is better: that takes a tool with "
            f"{MIN_VALIDATION_SAMPLES} present and {MIN_VALIDATION_SAMPLES} absent samples among those held out."
        )
        if self.basis != ValidationBasis.TRAINED or self.compute_means("f1") is None:
            return too_few_message
        outcome = "clearly worse" if self.is_regression else "not clearly worse"
        return f"{too_few_message} On the labels that it learned from, it is {outcome} than the old model."


def _format_f1(rows: list[ToolComparison]) -> str:
    old_f1s = [row.old.f1 for row in rows if row.old]
    new_f1 = np.mean([row.new.f1 for row in rows if row.new])
    f1_text = f"{np.mean(old_f1s):.2f} before, {new_f1:.2f} now" if old_f1s else f"{new_f1:.2f}"
    return f"F1 {f1_text}, on {max(row.present + row.absent for row in rows):,} samples"


def can_validate(truth: np.ndarray) -> np.ndarray:
    return np.minimum((truth == PRESENT).sum(axis=0), (truth == ABSENT).sum(axis=0)) >= MIN_VALIDATION_SAMPLES


def compare_errors(
    truth: np.ndarray, old_scores: np.ndarray, new_scores: np.ndarray, block_size: int
) -> ErrorComparison:
    """Compare two models on (time, tools) arrays. Errors come in runs, so `block_size` samples are one observation."""
    old_errors, new_errors = (
        ((truth != UNREVIEWED) & ((scores >= 0.5) != (truth == PRESENT))).astype(int)
        for scores in (old_scores, new_scores)
    )
    block_differences = np.add.reduceat(new_errors - old_errors, np.arange(0, len(truth), block_size))
    return ErrorComparison(int(old_errors.sum()), int(new_errors.sum()), float(np.linalg.norm(block_differences)))


def compare_tool_scores(tool: str, truth: np.ndarray, old_scores: np.ndarray, new_scores: np.ndarray) -> ToolComparison:
    """Compare two models on one tool. Scores are smoothed as displayed, and NaN where a model lacks the tool."""

    def compute_metrics(scores: np.ndarray) -> ToolMetrics | None:
        scored_truth = np.where(np.isnan(scores), UNREVIEWED, truth)
        curve = compute_curves(scored_truth, scores) if can_validate(scored_truth) else None
        return ToolMetrics(curve.average_precision, compute_f1(scored_truth, scores >= 0.5) or 0.0) if curve else None

    present_count, absent_count = int((truth == PRESENT).sum()), int((truth == ABSENT).sum())
    return ToolComparison(tool, present_count, absent_count, compute_metrics(old_scores), compute_metrics(new_scores))
