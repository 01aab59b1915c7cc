"""A page of review items with their drafted tracks, and the edits that it supports."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product

from ..drafts.annotations import VideoAnnotations
from ..editing import gestures
from ..editing.gestures import Span
from ..project.history import Edit
from ..project.store import Store
from ..project.video_repository import VideoRecord
from ..tracks.labels import LabelOrigin, LabelSource
from ..tracks.spans import ABSENT, PRESENT, UNREVIEWED, Spans
from ..tracks.timebase import format_timestamp
from ..tracks.tools import Track, TrackGroup

PAGE_SIZE = 12


@dataclass(eq=False)
class ReviewItem:
    """One image under review. `drafted_track_ids` is a snapshot, so the page is stable while the draft changes."""

    video: VideoRecord
    sample: int | None  # None if the frame is not a sample frame
    span: Span
    timestamp_seconds: float
    drafted_track_ids: frozenset[int]  # the tracks that are present in the draft
    note: str = ""
    label_states: dict[int, int] = field(default_factory=dict)  # the stored states, by track id
    thumbnail: bytes | None = None  # a JPEG, for a frame that has no preview in the cache

    @staticmethod
    def from_sample(annotations: VideoAnnotations, sample: int, note: str = "") -> ReviewItem:
        start, stop = annotations.timebase.sample_edges[sample : sample + 2].tolist()
        track_presence = zip(annotations.tracks, annotations.draft.is_present[sample], strict=True)
        present_track_ids = frozenset(track.id for track, is_present in track_presence if is_present)
        span, seconds = (start, max(stop, start + 1)), annotations.timebase.frame_edges[start]
        return ReviewItem(annotations.video, int(sample), span, seconds, present_track_ids, note)

    def is_present(self, track: Track) -> bool:
        return self.label_states[track.id] == PRESENT if self.is_reviewed(track) else track.id in self.drafted_track_ids

    def is_reviewed(self, track: Track) -> bool:
        return self.label_states.get(track.id, UNREVIEWED) != UNREVIEWED


class ReviewPage:
    def __init__(
        self, project: Store, tracks: Sequence[Track], items: Iterable[ReviewItem], *, is_recheck: bool = False
    ) -> None:
        """With `is_recheck`, the page asks about existing labels, and confirming marks them as rechecked."""
        self._project, self.tracks, self._is_recheck = project, list(tracks), is_recheck
        self.items = sorted(items, key=lambda item: (item.video.id, item.span))
        self.cursor_index, self._anchor_index = 0, 0
        self.skipped_items: set[ReviewItem] = set()
        self._flip_regions: dict[tuple[ReviewItem, int], Spans] = {}  # by (item, track id)
        self.reload_labels()

    def reload_labels(self) -> None:
        for item in self.items:
            frame = item.span[0]
            item.label_states = {
                track.id: int(self._read_states(item, track, (frame, frame + 1)).get_values_at(frame))
                for track in self.tracks
            }

    def _read_states(self, item: ReviewItem, track: Track, span: Span) -> Spans:
        history = self._project.history
        return history.read_labels(history.get_label_address(item.video.id, track.id), *span).states

    @property
    def selected_items(self) -> list[ReviewItem]:
        first, last = sorted((self._anchor_index, self.cursor_index))
        return self.items[first : last + 1]

    def move_cursor(self, index: int, *, extend: bool = False) -> None:
        if 0 <= index < len(self.items):
            self.cursor_index, self._anchor_index = index, self._anchor_index if extend else index

    def toggle_select_all(self) -> None:
        """Select all items, or only the first if all are already selected."""
        self._anchor_index = 0 if len(self.selected_items) == len(self.items) else len(self.items) - 1
        self.cursor_index = 0

    def toggle_skipped(self) -> None:
        selection = set(self.selected_items)
        skipped = self.skipped_items
        self.skipped_items = skipped - selection if selection <= skipped else skipped | selection

    def flip_track(self, track: Track) -> Edit | None:
        """Label `track` absent on the selected items if it is present on all of them, and otherwise present."""
        items = self.selected_items
        state = ABSENT if all(item.is_present(track) for item in items) else PRESENT
        location = format_timestamp(items[0].timestamp_seconds) if len(items) == 1 else f"{len(items)} pictures"
        description = f"{track.name} {'present' if state == PRESENT else 'absent'}, {location}"
        source = LabelSource.RECHECKED if self._is_recheck else LabelSource.CORRECTED
        answers = []
        for item in items:
            # Cached, or a second flip would include an adjacent segment that the first flip merged with.
            region = self._flip_regions.setdefault((item, track.id), self._get_region(item, track))
            answers.append((item, track, region.with_values(state)))
        return self._store_answers(description, source, answers)

    @property
    def answered_items(self) -> list[ReviewItem]:
        return [item for item in self.items if item not in self.skipped_items]

    def confirm(self) -> Edit | None:
        items, answers = self.answered_items, []
        # A page that asks about tools is no evidence that OutOfBody is absent.
        has_tools = any(track.group == TrackGroup.TOOLS for track in self.tracks)
        for item, track in product(items, self.tracks):
            is_unasked = has_tools and track.group == TrackGroup.OUT_OF_BODY and not item.is_present(track)
            if not is_unasked and (item.is_reviewed(track) or not self._is_recheck):
                answers.append((item, track, self._get_region(item, track).with_values(item.is_present(track))))
        if self._is_recheck:
            return self._store_answers(f"Labels kept on {len(items)} pictures", LabelSource.RECHECKED, answers)
        return self._store_answers(self._describe_confirmation(), LabelSource.CONFIRMED, answers)

    def _describe_confirmation(self) -> str:
        return f"{len(self.answered_items)} pictures confirmed"

    def _get_region(self, item: ReviewItem, track: Track) -> Spans:
        """Return the frames that an answer applies to: the label at the item's frame, or else its unreviewed frames.

        Other labels within `item.span` are frame-exact, and the page does not display them.
        """
        states = self._read_states(item, track, item.span)
        if segment := states.find_span_at(item.span[0]):
            return Spans.from_interval(*segment, PRESENT)
        return Spans.from_interval(*item.span, PRESENT).subtract(states)

    @property
    def correction_count(self) -> int:
        """The number of (item, track) answers that differ from the draft."""
        cells = product(self.items, self.tracks)
        return sum(item.is_present(track) != (track.id in item.drafted_track_ids) for item, track in cells)

    def _store_answers(
        self, description: str, source: LabelSource, answers: list[tuple[ReviewItem, Track, Spans]]
    ) -> Edit | None:
        rows: dict[tuple[VideoRecord, Track], set[tuple[int, int, int]]] = {}
        for item, track, spans in answers:
            rows.setdefault((item.video, track), set()).update(spans)
        states = {key: Spans.from_rows(sorted(track_rows)) for key, track_rows in rows.items()}
        edit = gestures.write_labels_batch(self._project, states, LabelOrigin(source), description)
        self.reload_labels()
        return edit
