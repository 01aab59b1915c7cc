"""Error estimates for the current draft, which may have changed since its spot check."""

from collections.abc import Container
from dataclasses import dataclass, replace

import numpy as np

from ..drafts.annotations import VideoAnnotations
from ..tracks.spans import UNREVIEWED
from ..tracks.timebase import format_duration
from ..tracks.tools import Track
from .quality import ErrorEstimate, SpotCheckResult, rank_check_results


@dataclass(frozen=True)
class DraftQuality:
    """Both fields are keyed by tool name, and are empty if the video has no answered spot check."""

    estimates: dict[str, ErrorEstimate]
    withheld_reasons: dict[str, str]  # for the tools that have unreviewed samples and no valid estimate

    def select(self, tool_names: Container[str]) -> DraftQuality:
        return DraftQuality(
            {tool: estimate for tool, estimate in self.estimates.items() if tool in tool_names},
            {tool: reason for tool, reason in self.withheld_reasons.items() if tool in tool_names},
        )

    @property
    def summary_lines(self) -> list[str]:
        sorted_estimates = sorted(self.estimates.values(), key=lambda estimate: -estimate.wrong)
        withheld_lines = (f"{tool}: no estimate, because {reason}" for tool, reason in self.withheld_reasons.items())
        return [*(estimate.message for estimate in sorted_estimates), *withheld_lines]


def assess_draft(annotations: VideoAnnotations) -> DraftQuality:
    """Return each tool's highest-ranked estimate that is still valid for `annotations.draft`, adjusted to it."""
    quality = DraftQuality({}, {})
    for tool, results in rank_check_results(annotations.project, annotations.video).items():
        if annotations.find_track(tool.id) is None:
            continue
        answered_results = (result for result in results if result.estimate.checked_samples)
        outcomes = [_adjust_to_draft(annotations, tool, result) for result in answered_results]
        if valid_estimates := [outcome for outcome in outcomes if isinstance(outcome, ErrorEstimate)]:
            quality.estimates[tool.name] = valid_estimates[0]
        elif annotations.labels[tool.id].states.total_length < annotations.video.frames:
            reasons = (outcome for outcome in outcomes if isinstance(outcome, str))
            quality.withheld_reasons[tool.name] = next(reasons, "no spot check frame is answered for it")
    return quality


def _adjust_to_draft(annotations: VideoAnnotations, tool: Track, result: SpotCheckResult) -> ErrorEstimate | str:
    """Return `result.estimate` with bounds that hold for the current draft, or the reason why none do."""
    estimate, column = result.estimate, annotations.get_column(tool)
    checked_states = result.check.drafts[tool.id].all_states
    if checked_states is None:
        return "its spot check predates this release and did not store the whole draft; run a new one"
    was_checked, is_unreviewed = checked_states != UNREVIEWED, annotations.states[:, column] == UNREVIEWED
    if (annotations.is_awaiting_analysis & was_checked & is_unreviewed).any():
        return "the model in use has not scored all of this video"
    sample_seconds = np.where(annotations.is_awaiting_analysis, 0, _measure_unlabelled_seconds(annotations, tool))
    is_flipped = was_checked & (checked_states != annotations.draft.is_present[:, column])
    flipped_seconds = float(sample_seconds[is_flipped].sum())
    added_seconds = float(sample_seconds[~was_checked & is_unreviewed].sum())  # such as labels that were cleared
    changed_seconds = flipped_seconds + added_seconds
    retained_seconds = float(sample_seconds[was_checked].sum())
    removed_seconds = max(estimate.unreviewed_seconds - retained_seconds, 0)
    has_other_model = result.check.model_version_number != (annotations.version.number if annotations.version else None)
    if has_other_model and changed_seconds > estimate.high - estimate.wrong:
        changed_text = format_duration(changed_seconds)
        return f"the model and {changed_text} of the draft changed since the spot check; run a new one"
    # Each flipped second either fixed an error or is a new one, and at most the errors at the check were fixed.
    return replace(
        estimate,
        wrong=min(max(estimate.wrong, flipped_seconds - estimate.wrong), retained_seconds),
        low=max(estimate.low - removed_seconds - flipped_seconds, flipped_seconds - estimate.high, 0.0),
        high=min(estimate.high + flipped_seconds, retained_seconds) + added_seconds,
        unreviewed_seconds=estimate.unreviewed_seconds + added_seconds,
        changed_seconds=changed_seconds,
    )


def _measure_unlabelled_seconds(annotations: VideoAnnotations, tool: Track) -> np.ndarray:
    """Return the unlabelled seconds of each sample; a label can cover only some of a sample's frames."""
    timebase = annotations.timebase
    is_unlabelled = annotations.labels[tool.id].states.get_values_at(np.arange(timebase.frame_count)) == UNREVIEWED
    return np.diff(np.r_[0, np.cumsum(np.diff(timebase.frame_edges) * is_unlabelled)][timebase.sample_edges])
