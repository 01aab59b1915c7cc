"""Estimation of a draft's error from a random sample of its frames."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain

import numpy as np

from ..project.spot_checks import CheckedDraft, SpotCheckRecord
from ..project.store import Store
from ..project.video_repository import VideoRecord
from ..tracks.labels import NO_LABELS
from ..tracks.spans import UNREVIEWED
from ..tracks.timebase import format_duration
from ..tracks.tools import Track
from .answers import get_answers

# The tolerance makes an exact tie (such as 1/40) fall inside the interval, regardless of rounding.
_TAIL_PROBABILITY = 0.025 - 1e-12
_MIN_ANSWERED_FRACTION = 0.75  # of the frames that an estimate uses


@dataclass(frozen=True)
class ErrorEstimate:
    """Seconds that are wrong in one tool's draft, with a 95% interval. `wrong` is NaN if no frame is answered."""

    tool: str
    wrong: float
    low: float
    high: float
    unreviewed_seconds: float
    checked_samples: int
    changed_seconds: float = 0.0  # draft changes since the check; the other fields already include them

    @property
    def message(self) -> str:
        if not self.checked_samples:
            return f"{self.tool}: {'not checked' if self.unreviewed_seconds else 'fully reviewed'}"
        total, low, high = map(format_duration, (self.unreviewed_seconds, self.low, self.high))
        changed = self.changed_seconds
        changes = f", allowing for {format_duration(changed)} changed since" if changed else ""
        if not self.wrong and not self.high:
            return f"{self.tool}: no unreviewed mistake is left in {total}"
        if not self.wrong:
            return f"{self.tool}: no mistake found in {total} (up to {high} may be wrong{changes})"
        return f"{self.tool}: about {format_duration(self.wrong)} wrong in {total} ({low} to {high}{changes})"


@dataclass(frozen=True)
class SpotCheckResult:
    """One spot check's estimate for one tool, for the draft at the time of the check."""

    check: SpotCheckRecord
    estimate: ErrorEstimate
    is_finished: bool


@lru_cache(1024)  # the Review tab repeats the same calls after each edit
def compute_confidence_interval(error_count: int, sample_size: int, population_size: int) -> tuple[int, int]:
    """Return the exact 95% interval (inclusive) for the population's error count, given `error_count` in the sample."""
    from scipy.stats import hypergeom  # imported lazily, to keep the CLI's start-up fast

    def compute_tail(counts: range, total: int) -> float:
        # `cdf` and `sf` take about four times as long as `logpmf` for a population of 100,000.
        return np.exp(hypergeom.logpmf(counts, population_size, total, sample_size)).sum()

    # Both tail probabilities are monotonic in the population's error count.
    totals = range(population_size + 1)
    at_least, at_most = range(error_count, sample_size + 1), range(error_count + 1)
    low = bisect_left(totals, True, key=lambda total: compute_tail(at_least, total) > _TAIL_PROBABILITY)
    stop = bisect_left(totals, True, key=lambda total: compute_tail(at_most, total) <= _TAIL_PROBABILITY)
    return low, stop - 1


def estimate_draft_error(tool: str, draft: CheckedDraft, answers: np.ndarray) -> ErrorEstimate:
    """Estimate the error of `draft` from `answers`, the current states at the check's frames.

    The frames are in random order, so every prefix is a random sample too, and a check may be left unfinished.
    A skipped frame may have been difficult, so it counts as an error for the upper bound.
    """
    was_unreviewed = draft.states != UNREVIEWED
    draft_states, answers = draft.states[was_unreviewed], answers[was_unreviewed]
    is_answered = answers != UNREVIEWED
    is_valid_prefix = is_answered & (np.cumsum(is_answered) >= _MIN_ANSWERED_FRACTION * np.arange(1, len(answers) + 1))
    sample_size = int(np.flatnonzero(is_valid_prefix).max(initial=-1)) + 1
    answered_count = int(is_answered[:sample_size].sum())
    error_count = int((is_answered & (answers != draft_states))[:sample_size].sum())
    population_size, seconds = draft.unreviewed_samples, draft.unreviewed_seconds
    if not population_size:
        return ErrorEstimate(tool, 0.0, 0.0, 0.0, 0.0, 0)
    max_error_count = error_count + sample_size - answered_count
    low = compute_confidence_interval(error_count, sample_size, population_size)[0] / population_size
    high = compute_confidence_interval(max_error_count, sample_size, population_size)[1] / population_size
    rate = error_count / answered_count if answered_count else math.nan
    return ErrorEstimate(tool, rate * seconds, min(low, rate) * seconds, high * seconds, seconds, answered_count)


def rank_check_results(project: Store, video: VideoRecord) -> dict[Track, list[SpotCheckResult]]:
    """Return each tool's results: finished checks, newest first, then the others by descending answer count.

    The dictionary is empty if no check has an answer.
    """
    checks = list(project.spot_checks.iter_for_video(video.id, project.layer))
    if not checks:
        return {}
    labels_by_id, timebase = project.history.read_tracks(video.id), project.videos.get_timebase(video)
    results: dict[Track, list[SpotCheckResult]] = {tool: [] for tool in project.tools}
    for check in checks:
        tools = [tool for tool in results if tool.id in check.drafts]
        answers = get_answers(project, check, [labels_by_id.get(tool.id, NO_LABELS) for tool in tools], timebase)
        for tool, tool_answers in zip(tools, answers.T, strict=True):
            draft = check.drafts[tool.id]
            estimate = estimate_draft_error(tool.name, draft, tool_answers)
            required_count = max(_MIN_ANSWERED_FRACTION * int((draft.states != UNREVIEWED).sum()), 1)
            results[tool].append(SpotCheckResult(check, estimate, estimate.checked_samples >= required_count))
    for tool_results in results.values():
        tool_results.sort(key=lambda result: -math.inf if result.is_finished else -result.estimate.checked_samples)
    has_answers = any(result.estimate.checked_samples for result in chain.from_iterable(results.values()))
    return results if has_answers else {}


def get_error_estimates(project: Store, video: VideoRecord) -> list[ErrorEstimate]:
    """Return each tool's highest-ranked estimate, as of its check. For the current draft, use `assess_draft`."""
    return [results[0].estimate for results in rank_check_results(project, video).values() if results]
