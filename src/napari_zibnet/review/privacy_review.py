"""The privacy review and explicit approvals: the only code that approves frames."""

import threading
from collections.abc import Sequence

import numpy as np

from ..drafts.annotations import VideoAnnotations
from ..editing import gestures
from ..editing.gestures import Span
from ..project.approvals import Approvals, ApprovalSource
from ..project.history import Edit
from ..project.store import Store
from ..project.video_repository import VideoRecord
from ..tracks.privacy import expand_to_thumbnails, get_bracketed_spans, get_thumbnail_frames
from ..tracks.spans import PRESENT, UNREVIEWED, Spans
from ..tracks.timebase import format_timestamp
from ..tracks.tools import Track
from ..video.previews import compute_preview_size, encode_preview
from .page import ReviewItem, ReviewPage
from .queues import FixedOrderQueue

_PAGE_SIZE = 180  # an out-of-body view is recognizable even in a small thumbnail


def approve_frames(project: Store, video: VideoRecord, span: Span) -> Edit:
    """Approve `span` as one undo step. Frames that are labelled as outside the body stay withheld."""
    time_range = gestures.format_time_range(project.videos.get_timebase(video), *span)
    description = f"Frames approved for sharing, {time_range}"
    with project.database.transaction():
        edit_id = project.history.add_edit(description)
        Approvals(project.database).add(video.id, Spans.from_interval(*span, PRESENT), edit_id, ApprovalSource.EXPLICIT)
    return Edit(edit_id, description, ())


def describe_approvals(project: Store, video: VideoRecord) -> str:
    approvals, timebase = Approvals(project.database), project.videos.get_timebase(video)
    both_spans = approvals.get_approved_spans(video.id), approvals.get_out_of_body_spans(video.id)
    approved, out_of_body = (timebase.sum_seconds(spans.starts, spans.stops) for spans in both_spans)
    withheld = f" {out_of_body:,.1f} s are labelled as outside the body, and stay withheld." if out_of_body else ""
    return f"{approved:,.1f} of {timebase.duration:,.1f} s of {video.name} are approved for sharing.{withheld}"


class PrivacyPage(ReviewPage):
    """A page whose confirmation approves the unmarked thumbnails, and the frames between two approved ones."""

    def __init__(self, project: Store, track: Track, items: Sequence[ReviewItem], thumbnail_frames: np.ndarray) -> None:
        super().__init__(project, [track], items)
        self._thumbnail_frames = thumbnail_frames

    def confirm(self) -> Edit | None:
        project, video, frames = self._project, self.items[0].video, self._thumbnail_frames
        approvals = Approvals(project.database)
        with project.database.transaction():
            safe_frames, edit = self._get_safe_frames(), super().confirm()
            approved = approvals.get_approved_spans(video.id)
            was_approved = approved.get_values_at(frames) == PRESENT
            bracketed = get_bracketed_spans(frames, was_approved | np.isin(frames, safe_frames))
            adjacent = expand_to_thumbnails(Spans.union((frame, frame + 1) for frame in safe_frames), frames)
            if len(new_spans := bracketed.intersect(adjacent).subtract(approved)):
                description = self._describe_confirmation()
                edit = edit or Edit(project.history.add_edit(description), description, ())
                approvals.add(video.id, new_spans, edit.id, ApprovalSource.REVIEW)
        return edit

    def _get_safe_frames(self) -> list[int]:
        return [item.span[0] for item in self.answered_items if not item.is_present(self.tracks[0])]

    def _describe_confirmation(self) -> str:
        safe_count = len(self._get_safe_frames())
        return f"{safe_count} of {len(self.items)} pictures approved for sharing"


class PrivacyReview(FixedOrderQueue):
    """A queue of the thumbnails in `selection`, or else of those that await approval, in time order."""

    def __init__(self, annotations: VideoAnnotations, track: Track, selection: Span | None = None) -> None:
        self._project, self._video, timebase = annotations.project, annotations.video, annotations.timebase
        self._thumbnail_frames = frames = get_thumbnail_frames(timebase.frame_edges)
        self._load_lock = threading.Lock()
        has_preview = self._project.get_cache(self._video).previews.get_cached_mask(self._video.samples)
        stops = np.r_[frames[1:], timebase.frame_count]
        is_drafted_sample = ~np.isnan(annotations.draft.scores[:, annotations.get_column(track)])
        self._drafted_spans = timebase.samples_to_spans(is_drafted_sample)
        items = []
        for index in np.flatnonzero(self._select_thumbnails(annotations, track, selection)):
            frame = int(frames[index])
            sample = timebase.frame_to_sample(frame)
            is_drafted = annotations.draft.is_present[sample, annotations.get_column(track)]
            drafted_ids, span = frozenset([track.id] if is_drafted else []), (frame, int(stops[index]))
            preview_sample = sample if has_preview[sample] and timebase.sample_frames[sample] == frame else None
            items.append(ReviewItem(self._video, preview_sample, span, timebase.frame_edges[frame], drafted_ids))
        title = "Mark each view from outside the body"
        super().__init__(title, "", [track], items, page_size=_PAGE_SIZE)

    def _select_thumbnails(self, annotations: VideoAnnotations, track: Track, selection: Span | None) -> np.ndarray:
        """Return a boolean mask of the thumbnail frames to review."""
        frames, approvals = self._thumbnail_frames, Approvals(self._project.database)
        if selection:
            pending = Spans.from_interval(*selection, PRESENT)
        elif self._project.layer.is_second_read:  # approvals would reveal the first read
            return annotations.labels[track.id].states.get_values_at(frames) == UNREVIEWED
        else:
            approved = approvals.get_approved_spans(self._video.id)
            out_of_body = expand_to_thumbnails(approvals.get_out_of_body_spans(self._video.id), frames)
            pending = Spans.from_interval(0, self._video.frames, PRESENT).subtract(approved).subtract(out_of_body)
        # A pending frame needs the thumbnails on both of its sides.
        is_selected = np.zeros(len(frames), bool)
        for start, stop, _ in pending:
            is_selected[frames.searchsorted(start, "right") - 1 : frames.searchsorted(stop - 1) + 1] = True
        return is_selected

    @property
    def end_message(self) -> str:
        return describe_approvals(self._project, self._video)

    @property
    def progress_text(self) -> str:
        times = [format_timestamp(item.timestamp_seconds) for item in self.get_next_items()]
        return f"{times[0]}–{times[-1]}, {super().progress_text}" if times else super().progress_text

    @property
    def advice(self) -> list[str]:
        """A warning if the model has not marked the page, on which an unmarked thumbnail could then look cleared."""
        frames = np.array([item.span[0] for item in self.get_next_items()], int)
        undrafted_count = int((self._drafted_spans.get_values_at(frames) != PRESENT).sum())
        return [f"No model has checked {undrafted_count} of these pictures: look at each."] if undrafted_count else []

    def create_page(self, project: Store, items: Sequence[ReviewItem]) -> ReviewPage:
        return PrivacyPage(project, self.tracks[0], items, self._thumbnail_frames)

    def get_prefetch_items(self) -> list[ReviewItem]:
        """Return the items of the page after the current one."""
        return self._get_remaining_items()[self.page_size : 2 * self.page_size]

    def load_thumbnails(self, project: Store, items: Sequence[ReviewItem]) -> None:
        """Decode the frames that have no preview. Thread-safe, if `project` is the calling thread's connection."""
        with self._load_lock:
            missing = {item.span[0]: item for item in items if item.sample is None and item.thumbnail is None}
            if not missing:
                return
            frames = np.array(sorted(missing))
            with project.videos.get_files(self._video).open() as recording:
                images = recording.iter_frames(frames, compute_preview_size(recording.size))
                for frame, image in zip(frames.tolist(), images, strict=True):
                    missing[frame].thumbnail = encode_preview(image)
