"""Review queues for the open video: guided review, a spot check, a selection, or disputed labels."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from ..drafts.annotations import VideoAnnotations
from ..drafts.kernel import SimilarityKernel
from ..editing.gestures import NothingToDoError, Span
from ..project.store import Store
from ..tracks.spans import ABSENT
from ..tracks.tools import Track
from .disputes import compute_dispute_scores, get_disagreement_mask
from .draft_quality import assess_draft
from .page import PAGE_SIZE, ReviewItem, ReviewPage
from .sample_selection import begin_spot_check, find_unrechecked_cells, select_question_samples

_SPOT_CHECK_PAGE_COUNT = 8
_SKIP_COOLDOWN_PAGES = 3
_ADVICE_WINDOW_PAGES = 3
_MIN_EXPECTED_CORRECTIONS = 1  # a page pays if it is expected to need more


class ReviewQueue(ABC):
    title: str
    is_recheck = False

    def __init__(self, tracks: Sequence[Track]) -> None:
        self.tracks = list(tracks)
        self.completed_pages: list[ReviewPage] = []

    @abstractmethod
    def get_next_items(self) -> list[ReviewItem]:
        """Return the items of the next page, or an empty list if the queue is exhausted."""

    def create_page(self, project: Store, items: Sequence[ReviewItem]) -> ReviewPage:
        return ReviewPage(project, self.tracks, items, is_recheck=self.is_recheck)

    @property
    @abstractmethod
    def end_message(self) -> str:
        """The text to display when the queue is exhausted."""

    @property
    def progress_text(self) -> str:
        return f"page {len(self.completed_pages) + 1}"

    @property
    def advice(self) -> list[str]:
        """Sentences for the annotator, based on the completed pages."""
        return []


class FixedOrderQueue(ReviewQueue):
    """A queue of items in a fixed order. Skipped items move to the end."""

    def __init__(
        self,
        title: str,
        end_message: str,
        tracks: Sequence[Track],
        items: Iterable[ReviewItem],
        *,
        page_size: int = PAGE_SIZE,
        is_recheck: bool = False,
        notes: Sequence[str] = (),
    ) -> None:
        super().__init__(tracks)
        self.page_size, self.is_recheck, self._notes = page_size, is_recheck, list(notes)
        self.title, self._end_message, self.items = title, end_message, list(items)

    @property
    def end_message(self) -> str:
        return self._end_message

    @property
    def advice(self) -> list[str]:
        return self._notes

    def _get_remaining_items(self) -> list[ReviewItem]:
        shown_items = [item for page in self.completed_pages for item in page.items]
        answered_items = {item for page in self.completed_pages for item in page.answered_items}
        last_shown_indices = {item: index for index, item in enumerate(shown_items)}
        remaining_items = (item for item in self.items if item not in answered_items)
        return sorted(remaining_items, key=lambda item: last_shown_indices.get(item, -1))

    def get_next_items(self) -> list[ReviewItem]:
        return self._get_remaining_items()[: self.page_size]

    @property
    def progress_text(self) -> str:
        page_count = len(self.completed_pages) + math.ceil(len(self._get_remaining_items()) / self.page_size)
        return f"{super().progress_text} of {page_count}"


def is_another_page_worthwhile(correction_counts: Sequence[int]) -> bool:
    """Extrapolate the next page's corrections from the latest pages', oldest first, along their linear trend."""
    slope, intercept = np.polyfit(np.arange(len(correction_counts)), correction_counts, 1)
    # A falling trend is extrapolated only to half of the last count, as corrections decay rather than stop.
    expected_count = max(slope * len(correction_counts) + intercept, correction_counts[-1] / 2)
    return round(expected_count, 6) > _MIN_EXPECTED_CORRECTIONS


class GuidedReviewQueue(ReviewQueue):
    title = "Which tools are in view?"

    def __init__(
        self, annotations: VideoAnnotations, tracks: Sequence[Track], get_kernel: Callable[[], SimilarityKernel]
    ) -> None:
        super().__init__(tracks)
        self._annotations, self._get_kernel = annotations, get_kernel

    @property
    def end_message(self) -> str:
        if self._annotations.is_unreviewable.any():
            return "Pictures will appear here by themselves, once the analysis has got further."
        return "Every sample of this video is reviewed."

    def get_next_items(self) -> list[ReviewItem]:
        annotations, recent_pages = self._annotations, self.completed_pages[-_SKIP_COOLDOWN_PAGES:]
        skipped = [item.sample for page in recent_pages for item in page.skipped_items if item.sample is not None]
        unanalyzed = np.flatnonzero(annotations.is_unreviewable).tolist()
        samples = select_question_samples(annotations, self._get_kernel(), PAGE_SIZE, unanalyzed + skipped)
        if not len(samples):
            samples = select_question_samples(annotations, self._get_kernel(), PAGE_SIZE, unanalyzed)
        return [ReviewItem.from_sample(annotations, sample) for sample in samples]

    @property
    def advice(self) -> list[str]:
        """Advice from the recent correction counts; the draft's uncertainty does not predict its remaining error."""
        correction_counts = [page.correction_count for page in self.completed_pages[-_ADVICE_WINDOW_PAGES:]]
        if len(correction_counts) < _ADVICE_WINDOW_PAGES:
            return []
        *earlier_counts, last_count = correction_counts
        summary = f"The last pages needed {', '.join(map(str, earlier_counts))} and {last_count} corrections"
        if is_another_page_worthwhile(correction_counts):
            return [f"{summary}, so another page is likely to pay."]
        if self._annotations.is_unreviewable.any():
            return [f"{summary}, but part of the video is not analyzed yet."]
        return [f"{summary}, so another is unlikely to pay. Press K for a spot check of the rest."]


class SpotCheckQueue(FixedOrderQueue):
    def __init__(self, annotations: VideoAnnotations, tracks: Sequence[Track]) -> None:
        samples = begin_spot_check(annotations, _SPOT_CHECK_PAGE_COUNT * PAGE_SIZE)
        if not len(samples):
            raise NothingToDoError("Every sample of this video is reviewed, so there is nothing to estimate.")
        items = (ReviewItem.from_sample(annotations, sample) for sample in samples)
        super().__init__("Spot check of random seconds", "The spot check is done.", tracks, items)
        self._annotations = annotations

    @property
    def advice(self) -> list[str]:
        lines = assess_draft(self._annotations).summary_lines if self.completed_pages else []
        return [f"{line}." for line in lines]


def create_selection_queue(annotations: VideoAnnotations, track: Track, span: Span) -> ReviewQueue:
    frames, has_frames = annotations.timebase.sample_frames, annotations.timebase.has_frames
    samples = np.flatnonzero((frames >= span[0]) & (frames < span[1]) & has_frames & ~annotations.is_awaiting_analysis)
    items = (ReviewItem.from_sample(annotations, sample) for sample in samples.tolist())
    return FixedOrderQueue(f"Is {track.name} in view?", "That is all of the selection.", [track], items)


def create_model_dispute_queue(annotations: VideoAnnotations, tracks: Sequence[Track]) -> ReviewQueue:
    raw_scores, sample_rate = annotations.model_predictions.raw_scores, annotations.timebase.sample_rate
    scores = compute_dispute_scores(raw_scores, annotations.states, sample_rate) * find_unrechecked_cells(annotations)
    ranked_samples = np.argsort(-scores.max(axis=1), kind="stable")[: int(scores.any(axis=1).sum())]
    return _create_recheck_queue(annotations, tracks, "The model", scores > 0, ranked_samples)


def create_disagreement_queue(
    annotations: VideoAnnotations, tracks: Sequence[Track], other_name: str, other_states: np.ndarray
) -> ReviewQueue:
    """Return a queue of the labels that `other_states`, of the same shape as `annotations.states`, contradicts."""
    is_disputed = get_disagreement_mask(annotations.states, other_states) & find_unrechecked_cells(annotations)
    return _create_recheck_queue(annotations, tracks, other_name, is_disputed, np.flatnonzero(is_disputed.any(axis=1)))


def _create_recheck_queue(
    annotations: VideoAnnotations, tracks: Sequence[Track], disputer: str, is_disputed: np.ndarray, samples: np.ndarray
) -> ReviewQueue:
    columns = {track: annotations.get_column(track) for track in tracks}

    def create_item(sample: int) -> ReviewItem:
        is_present = annotations.states[sample] != ABSENT
        disputed = (track for track in tracks if is_disputed[sample, columns[track]])
        claims = (f"no {track.name}" if is_present[columns[track]] else track.name for track in disputed)
        return ReviewItem.from_sample(annotations, sample, f"{disputer}: {', '.join(claims)}")

    is_included = is_disputed[:, list(columns.values())].any(axis=1) & annotations.timebase.has_frames
    items = map(create_item, samples[is_included[samples]].tolist())
    title = f"{disputer} disagrees. Are these labels right?"
    return FixedOrderQueue(title, "No disputed label is left.", tracks, items, is_recheck=True)
