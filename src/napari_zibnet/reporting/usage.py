"""Durations and counts of a track's presence, with reviewed and predicted time separate."""

import operator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from ..tracks.spans import EMPTY_SPANS, PRESENT, Spans, overlay_spans
from ..tracks.timebase import Timebase


class FrameStatus(IntEnum):
    """The label or prediction of one track in one frame."""

    PRESENT = 0
    ABSENT = 1
    PREDICTED_PRESENT = 2
    PREDICTED_ABSENT = 3
    UNKNOWN = 4  # neither reviewed nor scored


# Indexed by status: its predicted counterpart.
_AS_PREDICTED = np.array([FrameStatus.PREDICTED_PRESENT, FrameStatus.PREDICTED_ABSENT] * 2 + [FrameStatus.UNKNOWN])


def compute_statuses(labels: Spans, draft: Spans, frame_count: int) -> Spans:
    """Return spans of `FrameStatus` that cover every frame. `labels` and `draft` hold PRESENT and ABSENT."""
    label_statuses = np.where(labels.values == PRESENT, FrameStatus.PRESENT, FrameStatus.ABSENT)
    draft_statuses = np.where(draft.values == PRESENT, FrameStatus.PREDICTED_PRESENT, FrameStatus.PREDICTED_ABSENT)
    unknown = Spans.from_interval(0, frame_count, FrameStatus.UNKNOWN)
    return overlay_spans(labels.with_values(label_statuses), draft.with_values(draft_statuses), unknown)


def select_frames(statuses: Spans, *requested: FrameStatus) -> Spans:
    return Spans.from_selection(statuses, np.isin(statuses.values, requested))


def restrict_to_phase(tool_statuses: Spans, phase_statuses: Spans) -> Spans:
    """Return `tool_statuses` where the phase is present. Where the phase is predicted, they become predicted too."""
    in_reviewed = tool_statuses.intersect(phase_statuses.select_value(FrameStatus.PRESENT))
    predicted_phase = phase_statuses.select_value(FrameStatus.PREDICTED_PRESENT)
    in_predicted = tool_statuses.intersect(predicted_phase) if len(predicted_phase) else EMPTY_SPANS
    return in_reviewed.overlay(in_predicted.with_values(_AS_PREDICTED[in_predicted.values]))


@dataclass(frozen=True)
class UseSummary:
    """A track's uses, which are contiguous spans of presence. Times are from the video's start; None without uses."""

    count: int
    first_start_seconds: float | None
    last_stop_seconds: float | None

    @staticmethod
    def from_spans(frames: Spans, timebase: Timebase) -> UseSummary:
        if not len(frames):
            return UseSummary(0, None, None)
        start, stop = frames.extent
        return UseSummary(len(frames), float(timebase.frame_edges[start]), float(timebase.frame_edges[stop]))


@dataclass(frozen=True)
class StatusDurations:
    """The seconds in each `FrameStatus`, in the order of its values."""

    present: float = 0.0
    absent: float = 0.0
    predicted_present: float = 0.0
    predicted_absent: float = 0.0
    unknown: float = 0.0

    @staticmethod
    def from_statuses(statuses: Spans, timebase: Timebase) -> StatusDurations:
        lengths = timebase.frame_edges[statuses.stops] - timebase.frame_edges[statuses.starts]
        return StatusDurations(*np.bincount(statuses.values, lengths, len(FrameStatus)).astype(float).tolist())

    def __add__(self, other: StatusDurations) -> StatusDurations:
        return StatusDurations(*map(operator.add, vars(self).values(), vars(other).values(), strict=True))

    @property
    def reviewed(self) -> float:
        return self.present + self.absent

    @property
    def predicted(self) -> float:
        return self.predicted_present + self.predicted_absent

    @property
    def total(self) -> float:
        return self.reviewed + self.predicted + self.unknown


@dataclass(frozen=True)
class TrackUsage:
    durations: StatusDurations
    uses: UseSummary  # from labels only
    # One use may be partly reviewed and partly predicted, so this is not a sum of two counts.
    uses_with_predictions: UseSummary

    @staticmethod
    def from_statuses(statuses: Spans, timebase: Timebase) -> TrackUsage:
        uses = UseSummary.from_spans(statuses.select_value(FrameStatus.PRESENT), timebase)
        present = select_frames(statuses, FrameStatus.PRESENT, FrameStatus.PREDICTED_PRESENT)
        durations = StatusDurations.from_statuses(statuses, timebase)
        return TrackUsage(durations, uses, UseSummary.from_spans(present, timebase))
