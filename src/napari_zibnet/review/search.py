"""Search for one tool across all videos, by score or by similarity to a query sample."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..drafts.annotations import VideoAnnotations
from ..drafts.computation import DraftEngine, DraftRequest
from ..drafts.kernel import SimilarityKernel
from ..editing.gestures import NothingToDoError
from ..progress import ProgressCallback
from ..project.store import Store
from ..project.video_repository import VideoRecord
from ..text import format_count
from ..tracks.smoothing import logit
from ..tracks.tools import Track
from .page import ReviewItem
from .queues import FixedOrderQueue, ReviewQueue
from .sample_selection import find_open_cells

_MAX_MATCH_COUNT = 1200
# Non-maximum suppression: a sample with a better one within this radius is penalized, so that a page is diverse.
_SUPPRESSION_RADIUS_SECONDS = 8
_LOGIT_PENALTY, _SIMILARITY_PENALTY = 2.0, 0.1
_END_MESSAGE = "That is all that the search found. Start it again for more."


@dataclass(frozen=True, eq=False)
class _SearchMatch:
    relevance: float
    item: ReviewItem
    embedding: np.ndarray | None = None


class _TrackSearch:
    def __init__(self, project: Store, track: Track, progress: ProgressCallback) -> None:
        self._project, self._track, self._progress = project, track, progress
        self.draft_engine = DraftEngine()
        self.matches: list[_SearchMatch] = []  # by descending relevance
        self._unscored_video_count = 0

    def iter_annotations(self) -> Iterator[VideoAnnotations]:
        """Yield the annotations of each video in which the track has a draft and is not fully reviewed."""
        project, track, videos = self._project, self._track, list(self._project.videos)
        for index, video in enumerate(videos):
            self._progress(f"Looking for {track.name}", index, len(videos))
            annotations = VideoAnnotations(project, video, only_track=track)
            if annotations.labels[track.id].states.total_length == video.frames:
                continue
            self._unscored_video_count += bool(annotations.is_awaiting_analysis.any())
            if not annotations.is_awaiting_analysis.all():
                annotations.set_draft(self.draft_engine.compute_draft(DraftRequest.from_annotations(annotations)))
                yield annotations

    @property
    def notes(self) -> list[str]:
        """A warning if videos were not fully searched, as happens when a retrain leaves them unscored."""
        videos = format_count(self._unscored_video_count, "video")
        note = f"It could not search all of {videos}: press Analyze all on the Videos tab."
        return [note] if self._unscored_video_count else []

    def add_matches(
        self, annotations: VideoAnnotations, values: np.ndarray, penalty: float, kernel: SimilarityKernel | None = None
    ) -> None:
        """Merge the samples with the highest `values` into `matches`, with their embeddings if `kernel` is given."""
        values = np.where(find_open_cells(annotations)[:, 0] & ~np.isnan(values), values, -np.inf)
        radius = max(round(_SUPPRESSION_RADIUS_SECONDS * annotations.timebase.sample_rate), 1)
        neighbourhoods = np.lib.stride_tricks.sliding_window_view(np.pad(values, radius, "edge"), 2 * radius + 1)
        relevances = values - penalty * (values < neighbourhoods.max(axis=1))
        min_relevance = self.matches[-1].relevance if len(self.matches) == _MAX_MATCH_COUNT else -np.inf
        count = min(int((relevances > min_relevance).sum()), _MAX_MATCH_COUNT)
        for sample in np.argsort(-relevances, kind="stable")[:count].tolist():
            item = ReviewItem.from_sample(annotations, sample)
            embedding = kernel.get_embedding(sample) if kernel else None
            self.matches.append(_SearchMatch(float(relevances[sample]), item, embedding))
        self.matches = sorted(self.matches, key=lambda match: -match.relevance)[:_MAX_MATCH_COUNT]


def search_by_score(project: Store, track: Track, progress: ProgressCallback) -> ReviewQueue:
    search = _TrackSearch(project, track, progress)
    for annotations in search.iter_annotations():
        search.add_matches(annotations, logit(annotations.draft.scores[:, 0]), _LOGIT_PENALTY)
    if not search.matches:
        remedy = search.notes[0] if search.notes else "Mark it once, and press L there."
        raise NothingToDoError(f"No unreviewed second has a score for {track.name}. {remedy}")
    title = f"Is {track.name} in view? Each page has the likeliest that are left"
    return FixedOrderQueue(title, _END_MESSAGE, [track], (match.item for match in search.matches), notes=search.notes)


def search_by_similarity(
    project: Store, track: Track, video: VideoRecord, sample: int, progress: ProgressCallback
) -> ReviewQueue:
    search = _TrackSearch(project, track, progress)
    query = search.draft_engine.get_kernel(VideoAnnotations(project, video, only_track=track)).get_embedding(sample)
    if not query.any():
        raise NothingToDoError("This picture is not analyzed yet.")
    for annotations in search.iter_annotations():
        kernel = search.draft_engine.get_kernel(annotations)
        search.add_matches(annotations, kernel.compute_cosine_similarities(query), _SIMILARITY_PENALTY, kernel)
    return _SimilarityQueue(track, query, search.matches, search.notes)


class _SimilarityQueue(FixedOrderQueue):
    """A queue with relevance feedback: each page's answers refine the `query` embedding (Rocchio's method)."""

    def __init__(self, track: Track, query: np.ndarray, matches: list[_SearchMatch], notes: list[str]) -> None:
        title = f"Is {track.name} in view? Pictures like yours"
        super().__init__(title, _END_MESSAGE, [track], (match.item for match in matches), notes=notes)
        self._query, self._matches = query, {match.item: match for match in matches}

    def get_next_items(self) -> list[ReviewItem]:
        matches, track = self._matches, self.tracks[0]
        answered_items = [item for page in self.completed_pages for item in page.answered_items]
        positives = [self._query, *(matches[item].embedding for item in answered_items if item.is_present(track))]
        negatives = [matches[item].embedding for item in answered_items if not item.is_present(track)]
        negative_mean = np.mean(np.array(negatives), axis=0) if negatives else 0
        query_shift = np.mean(np.array(positives), axis=0) - negative_mean / 2 - self._query
        self.items.sort(key=lambda item: -matches[item].relevance - float(matches[item].embedding @ query_shift))
        return super().get_next_items()
