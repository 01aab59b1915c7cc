"""Export results: summaries of the written and omitted data."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ...errors import Remedy, RemedyMessages, ZibnetError
from ...formats.base import ExportContents
from ...formats.tables import cholec80
from ...privacy.redaction import Redaction
from ...review.draft_quality import DraftQuality
from ...text import format_count
from ...tracks.spans import PRESENT, UNREVIEWED, Spans
from ...tracks.timebase import Timebase

ANONYMITY_DISCLAIMER = (
    "This is an aid, and no guarantee of anonymity: look at the pictures before you share them. "
    "Text that is burned into them, such as a name or a date, stays."
)


@dataclass(frozen=True)
class VideoExportSummary:
    name: str
    has_labels: bool  # if False, no label file is written
    has_predictions: bool
    written_sample_count: int  # with a label for at least one tool
    omitted_sample_count: int
    unreviewed_seconds: dict[str, float]  # by tool; this and the next two omit zero entries
    dropped_seconds: dict[str, float]  # reviewed, but omitted because another tool is unreviewed
    blocking_seconds: dict[str, float]  # unreviewed time that caused other tools' labels to be dropped
    draft_quality: DraftQuality  # of the predictions, from a spot check
    phase_seconds: tuple[float, float] | None  # (with a phase, without one); None if no phases are exported
    flag_count: int
    omits_out_of_body: bool  # the video has out-of-body labels that the format cannot store

    @staticmethod
    def from_contents(
        contents: ExportContents, format: str, draft_quality: DraftQuality, flag_count: int
    ) -> VideoExportSummary:
        tool_contents, timebase = contents.tool_contents, contents.timebase
        labels, rows = tool_contents.labels, cholec80.select_export_rows(tool_contents)
        is_row_format, has_any_label = format == "cholec80", (rows.states != UNREVIEWED).any(axis=1)
        is_written = rows.is_written if is_row_format else has_any_label
        edges = np.r_[rows.frames, timebase.frame_count]
        dropped = Spans.from_steps(edges, np.where(has_any_label & ~is_written, PRESENT, UNREVIEWED))
        full_span = Spans.from_interval(0, timebase.frame_count, PRESENT)
        phases = contents.get_phase_index_spans().overlay(contents.get_phase_index_spans(predicted=True))
        seconds_with_phase = timebase.sum_seconds(phases.starts, phases.stops)
        phase_seconds = seconds_with_phase, max(timebase.duration - seconds_with_phase, 0)
        exported_track_names = [*labels.tracks, *contents.phase_names] if is_row_format else contents.labels.tracks
        if format == "intervals":
            has_labels = any(contents.labels.tracks.values())
        else:  # the other formats store only the presence of a phase, not its absence
            independent = (contents.labels.tracks[name] for name in contents.independent_track_names)
            has_labels = bool(len(phases) or (is_written.any() if is_row_format else any(independent)))

        def sum_seconds_by_tool(select_spans: Callable[[str], Spans]) -> dict[str, float]:
            by_tool = ((tool, select_spans(tool)) for tool in labels.tracks)
            return {tool: timebase.sum_seconds(spans.starts, spans.stops) for tool, spans in by_tool if len(spans)}

        return VideoExportSummary(
            name=contents.video_name,
            has_labels=has_labels,
            has_predictions=any(map(contents.labels.get_predicted_track, exported_track_names)),
            phase_seconds=phase_seconds if contents.phase_names else None,
            flag_count=flag_count,
            omits_out_of_body=is_row_format and contents.out_of_body_name is not None,
            draft_quality=draft_quality,
            written_sample_count=int(is_written.sum()),
            omitted_sample_count=int((~is_written).sum()),
            unreviewed_seconds=sum_seconds_by_tool(lambda tool: full_span.subtract(labels.tracks[tool].states)),
            dropped_seconds=sum_seconds_by_tool(lambda tool: dropped.intersect(labels.get_human_track(tool).states)),
            blocking_seconds=sum_seconds_by_tool(lambda tool: dropped.subtract(labels.tracks[tool].states)),
        )

    @property
    def message(self) -> str:
        written, omitted = self.written_sample_count, self.omitted_sample_count
        sentences = [f"{self.name}: {written:,} of {written + omitted:,} samples written; {omitted:,} left out."]
        if self.dropped_seconds:
            sentences.append(_format_dropped_labels([self]))
        elif self.unreviewed_seconds:
            sentences.append(f"Unreviewed: {_format_seconds_by_tool([self.unreviewed_seconds])}.")
        if self.phase_seconds:
            sentences.append("Phases: {:,.1f} s written; {:,.1f} s have none.".format(*self.phase_seconds))
        if self.has_predictions:
            estimates_text = "; ".join(self.draft_quality.summary_lines)
            quality = f"Spot check: {estimates_text}." if estimates_text else "No spot check says how good they are."
            sentences += ["Predictions are marked as such.", quality]
        if not (self.has_labels or self.dropped_seconds):
            sentences = [f"{self.name}: no labels to write."]
        if self.omits_out_of_body:
            sentences.append("This format cannot hold its out-of-body labels; the others can.")
        return " ".join([*sentences, *([f"Flags: {self.flag_count:,}."] if self.flag_count else [])])


@dataclass
class ExportResult:
    """The result of `export_labels`.

    Attributes
    ----------
    files : list of pathlib.Path
        The files that were written.
    videos : list of VideoExportSummary
        Each video's written and omitted samples. Empty for the formats "video" and "frames".
    omits_retired_tools : bool
        Whether the project has retired tools that were not exported.
    deleted_files : list of pathlib.Path
        The outdated files of an earlier export that were deleted.
    """

    files: list[Path] = field(default_factory=list)
    videos: list[VideoExportSummary] = field(default_factory=list)
    omits_retired_tools: bool = False
    deleted_files: list[Path] = field(default_factory=list)

    @property
    def files_description(self) -> str:
        """The file name or file count, and the destination, such as "3 files to out"."""
        subject = self.files[0].name if len(self.files) == 1 else f"{len(self.files):,} files"
        return f"{subject} to {os.path.commonpath([file.parent for file in self.files])}" if self.files else subject

    @property
    def messages(self) -> list[str]:
        """The report lines: one per video, then notes on retired tools and deleted files."""
        retired = ["Retired tools were left out."] if self.omits_retired_tools else []
        return [*(video.message for video in self.videos), *retired, *self._deletion_messages]

    @property
    def _deletion_messages(self) -> list[str]:
        names = [file.name for file in self.deleted_files]
        return [f"Deleted the outdated {_format_names(names)}."] if names else []

    @property
    def cautions(self) -> list[str]:
        """Notices to display with every export of this format; empty for label formats."""
        return []

    @property
    def has_dropped_labels(self) -> bool:
        """Whether reviewed labels were omitted because other tools in their rows are unreviewed."""
        return any(video.dropped_seconds for video in self.videos)

    def format_warning(self, remedy_messages: RemedyMessages | None = None) -> str | None:
        """Describe the data that is missing from the export.

        Parameters
        ----------
        remedy_messages : mapping of Remedy to str, optional
            The front end's instruction for each remedy; the applicable one is appended.

        Returns
        -------
        str or None
            A one-line warning, or None if there is nothing to warn about.
        """
        sentences = []
        if empty_video_names := [video.name for video in self.videos if not (video.has_labels or video.flag_count)]:
            sentences.append(f"No file was written for {_format_names(empty_video_names)}, as it would hold no labels.")
        if self.has_dropped_labels:
            sentences.append(_format_dropped_labels(self.videos))
            if remedy_messages:
                sentences.append(remedy_messages[Remedy.SPECIFY_TOOLS])
        return " ".join(sentences) or None

    def create_empty_export_error(self) -> ZibnetError:
        """Create the error for an export that wrote no files.

        Returns
        -------
        ZibnetError
            An error that lists the dropped or unreviewed seconds by tool.
        """
        cause = " ".join(["Nothing was exported, as the files would hold no labels.", *self._deletion_messages])
        if self.has_dropped_labels:
            return ZibnetError(f"{cause} {_format_dropped_labels(self.videos)}", Remedy.SPECIFY_TOOLS)
        unreviewed = _format_seconds_by_tool(video.unreviewed_seconds for video in self.videos)
        return ZibnetError(f"{cause} Unreviewed: {unreviewed}.")


@dataclass(frozen=True)
class RedactionSummary:
    """The duration of each category of frames in one video's `Redaction`."""

    name: str
    shared_name: str
    approved_seconds: float
    predicted_seconds: float
    out_of_body_seconds: float
    unapproved_seconds: float
    damaged_frame_count: int = 0

    @staticmethod
    def from_redaction(name: str, shared_name: str, redaction: Redaction, timebase: Timebase) -> RedactionSummary:
        parts = (redaction.approved, redaction.predicted_in_body, redaction.out_of_body, redaction.unapproved)
        approved, predicted, out_of_body, unapproved = (timebase.sum_seconds(part.starts, part.stops) for part in parts)
        return RedactionSummary(name, shared_name, approved, predicted, out_of_body, unapproved)

    def format_message(self, redaction_text: str) -> str:
        name = self.name if self.name == self.shared_name else f"{self.name}, as “{self.shared_name}”"
        predicted = f", and {self.predicted_seconds:,.1f} s released by the model" if self.predicted_seconds else ""
        damaged = f", {format_count(self.damaged_frame_count, 'damaged frame')}" if self.damaged_frame_count else ""
        return (
            f"{name}: {self.approved_seconds:,.1f} s approved{predicted}. "
            f"{redaction_text.capitalize()}: {self.out_of_body_seconds:,.1f} s outside the body{damaged}, "
            f"and {self.unapproved_seconds:,.1f} s not approved."
        )


@dataclass
class ImageExportResult(ExportResult):
    """The result for the formats "video" and "frames". `redaction_text` says what happened to redacted frames."""

    redaction_text: str = "left out"
    redactions: list[RedactionSummary] = field(default_factory=list)
    summary: list[str] = field(default_factory=list)

    @property
    def messages(self) -> list[str]:
        return [*self.summary, *(video.format_message(self.redaction_text) for video in self.redactions)]

    @property
    def cautions(self) -> list[str]:
        return [ANONYMITY_DISCLAIMER]

    @property
    def unapproved_seconds(self) -> float:
        return sum(video.unapproved_seconds for video in self.redactions)

    def format_warning(self, remedy_messages: RemedyMessages | None = None) -> str | None:
        if not self.unapproved_seconds:
            return None
        names = _format_names([video.name for video in self.redactions if video.unapproved_seconds])
        cause = f"{self.unapproved_seconds:,.1f} s of {names} are {self.redaction_text}, because they are not approved."
        if out_of_body_seconds := sum(video.out_of_body_seconds for video in self.redactions):
            cause += f" So are {out_of_body_seconds:,.1f} s outside the body."
        return f"{cause} {remedy_messages[Remedy.REVIEW_OUT_OF_BODY]}" if remedy_messages else cause


def _format_names(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _format_dropped_labels(videos: list[VideoExportSummary]) -> str:
    dropped = _format_seconds_by_tool(video.dropped_seconds for video in videos)
    blocking = _format_seconds_by_tool(video.blocking_seconds for video in videos)
    names = _format_names([video.name for video in videos if video.dropped_seconds])
    subject = f"Reviewed labels of {names}" if len(videos) > 1 else "Reviewed labels"
    return f"{subject} were dropped ({dropped}), because other tools are unreviewed there ({blocking})."


def _format_seconds_by_tool(tables: Iterable[Mapping[str, float]]) -> str:
    totals: Counter[str] = Counter()
    for table in tables:
        totals.update(table)
    return ", ".join(f"{tool} {seconds:,.1f} s" for tool, seconds in totals.items())
