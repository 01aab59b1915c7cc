"""The cursor in a video's annotations, and the keyboard and mouse edits at it."""

import time
from collections.abc import Callable
from dataclasses import replace
from itertools import filterfalse
from typing import Protocol

import numpy as np
from psygnal import Signal

from ..drafts.annotations import VideoAnnotations
from ..project.flags import set_flag
from ..project.history import Edit
from ..project.view_states import ViewState
from ..text import format_count
from ..tracks.predictions import Predictions
from ..tracks.spans import ABSENT, EMPTY_SPANS, PRESENT, Spans
from ..tracks.timebase import format_duration
from ..tracks.tools import Track, TrackGroup
from . import gestures
from .comparison import ReadComparison
from .gestures import NothingToDoError, Span, SpanMark
from .viewport import Viewport
from .watch_history import WatchHistory

_REACTION_TIME_SECONDS = 0.2  # a draft change this recent was not seen before the key press


class Playhead(Protocol):
    frame: int

    @property
    def is_playing(self) -> bool: ...

    def seek(self, frame: int) -> None: ...

    def pause(self) -> None: ...


class Editor:
    """Refers to tracks by id, never by row index, because another process can reorder or retire them."""

    tracks_changed = Signal()
    cursor_changed = Signal()
    draft_outdated = Signal()

    def __init__(self, annotations: VideoAnnotations, playhead: Playhead, show_message: Callable[[str], None]) -> None:
        self.annotations, self.playhead, self.show_message = annotations, playhead, show_message
        self.timebase, self.project = annotations.timebase, annotations.project
        self.viewport, self.watch_history = Viewport(annotations.timebase), WatchHistory(annotations)
        self.selection: Span | None = None
        self.in_point: int | None = None
        self.is_selecting = False  # between setting the in and the out point, the selection follows the playhead
        self.pending_mark: SpanMark | None = None  # the current mouse drag, not stored yet
        self.highlighted_spans: list[tuple[int, int, int]] = []  # (track id, start, stop) that an undo changed
        self.changed_draft_spans: dict[int, Spans] = {}  # by track id, the frames whose draft has just flipped
        self.was_flipped_by_edit = False
        self._flip_time = 0.0
        self._last_edit_message = ""  # kept until the next draft, whose changes are appended to it
        self.hidden_track_ids: set[int] = set()  # the tracks that are scrolled out of view
        self._active_strokes: dict[int, tuple[int, int]] = {}  # track id -> (start frame, state) of a held key
        self._selected_track_id: int | None = None
        self._previous_track_id: int | None = None
        self.comparison: ReadComparison | None = None

    @property
    def frame(self) -> int:
        return self.playhead.frame

    @property
    def tracks_by_row(self) -> list[Track]:
        """One track for each timeline row. The first phase represents the row that all phases share."""
        return self.non_phase_tracks + self.annotations.phases[:1]

    @property
    def selected_track(self) -> Track:
        selected = self.annotations.find_track(self._selected_track_id)
        return self.annotations.get_row_tracks(selected)[0] if selected else self.tracks_by_row[0]

    @property
    def is_phase_row_selected(self) -> bool:
        return self.selected_track.group == TrackGroup.PHASES

    def get_view_state(self) -> ViewState:
        video, viewport = self.annotations.video, self.viewport
        return ViewState(video.id, self.frame, self.selected_track.id, viewport.start, viewport.stop)

    def restore_view_state(self, view_state: ViewState) -> None:
        is_phase = any(phase.id == view_state.track for phase in self.annotations.phases)
        self._selected_track_id = None if is_phase else view_state.track  # digit keys initially select tools
        self.playhead.seek(view_state.frame)
        self.viewport.set_range(view_state.view_start or 0, view_state.view_stop or self.timebase.duration)

    def reload(self) -> None:
        previous_track_ids = [track.id for track in self.annotations.tracks]
        self.annotations.reload()
        if [track.id for track in self.annotations.tracks] != previous_track_ids:
            self.watch_history.clear()
        if self.comparison:
            self.comparison = ReadComparison.from_reader(self.annotations, self.comparison.reader)
        for track_id in filterfalse(self.annotations.find_track, list(self._active_strokes)):
            del self._active_strokes[track_id]
        self.tracks_changed.emit()
        self.draft_outdated.emit()

    def set_draft(self, draft: Predictions) -> None:
        is_flipped, to_spans = self.annotations.set_draft(draft), self.timebase.samples_to_spans
        edit_message, self._last_edit_message = self._last_edit_message, ""
        if is_flipped.any():
            columns = zip(self.annotations.tracks, is_flipped.T, strict=True)
            self.changed_draft_spans = {track.id: to_spans(mask) for track, mask in columns if mask.any()}
            self._flip_time, self.was_flipped_by_edit = time.monotonic(), bool(edit_message)
            if edit_message:
                spans = to_spans(np.asarray(is_flipped.any(axis=1)))
                seconds = max(round(self.timebase.sum_seconds(spans.starts, spans.stops)), 1)
                self.show_message(f"{edit_message}. That changed {format_count(seconds, 'other second')}.")
        self.tracks_changed.emit()

    def announce_edit(self, message: str) -> None:
        """Show `message` about a label change, and request a new draft."""
        self._last_edit_message = message
        self.show_message(message)
        self.tracks_changed.emit()
        self.draft_outdated.emit()

    # The cursor

    def follow_playhead(self) -> None:
        self.highlighted_spans = []
        self.viewport.scroll_to_frame(self.frame)
        start, stop = self.timebase.get_sample_span(self.frame)
        if self.is_selecting and self.in_point is not None:
            self.selection = self.get_snapped_span(self.in_point, self.frame)
        elif self.selection and (stop <= self.selection[0] or start >= self.selection[1]):
            self.selection = None  # otherwise a key would label frames that are not displayed
        self.cursor_changed.emit()

    def get_snapped_span(self, first_frame: int, second_frame: int) -> Span:
        """Return the span that includes both frames, widened to whole samples unless the viewport snaps to frames."""
        low, high = sorted((first_frame, second_frame))
        if self.viewport.should_snap_to_frames:
            return low, high + 1
        return self.timebase.get_sample_span(low)[0], self.timebase.get_sample_span(high)[1]

    def snap_frame(self, frame: int) -> int:
        return self.get_snapped_span(frame, frame)[0]

    @property
    def target_span(self) -> Span:
        """The frames that an edit applies to: the selection, or else the playhead's sample."""
        return self.selection or self.timebase.get_sample_span(self.frame)

    def select(self, span: Span | None, track: Track | None = None) -> None:
        self.selection, self.is_selecting = span, self.is_selecting and span is not None and span == self.selection
        if track is not None:
            self._selected_track_id = track.id
        self.cursor_changed.emit()

    # Editing

    def show_edit(
        self, edit: Edit | None, no_change_message: str = "That is already reviewed.", verb: str = "Saved"
    ) -> None:
        if edit is None:
            return self.show_message(no_change_message)
        self.annotations.apply_changes(edit.changes)
        self.highlighted_spans = []
        self.announce_edit(f"{verb}: {edit.description}")

    def apply_mark(self, mark: SpanMark) -> None:
        track = self.annotations.find_track(mark.track.id)
        if track is None:
            raise NothingToDoError(f"{mark.track.name} is no longer in use, so nothing was marked.")
        self._selected_track_id = track.id
        detail = gestures.format_time_range(self.timebase, mark.start, mark.stop)
        origin_ids = self.annotations.labels[track.id].origins.clip(mark.start, mark.stop).values.tolist()
        annotators = {self.annotations.origins[origin_id].annotator for origin_id in origin_ids}
        if other_annotators := annotators - {self.project.history.annotator}:
            detail += f", over the label of {', '.join(sorted(other_annotators))}"
        self.show_edit(gestures.store_mark(self.project, self.annotations.video, replace(mark, track=track), detail))

    def press_track_key(self, track: Track, *, erase: bool = False) -> None:
        """Flip or erase `track` in `target_span`, or start a paint stroke during playback."""
        if track.group == TrackGroup.PHASES:
            phase_mark = gestures.create_phase_mark(self.annotations, track, self.snap_frame(self.frame))
            self.apply_mark(SpanMark(track, *self.selection, PRESENT) if self.selection else phase_mark)
        elif self.playhead.is_playing:
            self.finish_painting(track.id)
            self._active_strokes[track.id] = (self.frame, ABSENT if erase else PRESENT)
            self.cursor_changed.emit()
        elif erase:
            self.apply_mark(SpanMark(track, *self.target_span, ABSENT))
        else:
            reference_frame = None if self.selection else self.frame
            self.apply_mark(gestures.create_flip_mark(self.annotations, track, self.target_span, reference_frame))

    def press_digit_key(self, index: int, *, erase: bool = False) -> None:
        """Press the key of the track at `index`, which counts the phases if their row is selected, else the others."""
        choices = self.annotations.phases if self.is_phase_row_selected else self.non_phase_tracks
        if index < len(choices) and not (erase and self.is_phase_row_selected):
            self.press_track_key(choices[index], erase=erase)

    def press_selected_track_key(self) -> None:
        """Press the selected track's key; on the phase row, that of the phase after the displayed one."""
        track, phases = self.selected_track, self.annotations.phases
        if self.is_phase_row_selected and (phase := self.annotations.get_phase_at(self.frame)):
            track = phases[(phases.index(phase) + 1) % len(phases)]
        self.press_track_key(track)

    def toggle_phase_row(self) -> None:
        if not self.annotations.phases:
            raise NothingToDoError("This project has no phases. The Tools tab can add them.")
        if self.is_phase_row_selected:
            self.select(self.selection, self.annotations.find_track(self._previous_track_id) or self.tracks_by_row[0])
            return self.show_message("Digits flip tools again.")
        self._previous_track_id = self.selected_track.id
        self.select(self.selection, self.tracks_by_row[-1])
        phase_list = ", ".join(f"{digit} {phase.name}" for digit, phase in enumerate(self.annotations.phases, 1))
        self.show_message(f"A digit sets the phase from here on: {phase_list}.")

    def set_flag(self, note: str | None, span: Span) -> None:
        self.show_edit(set_flag(self.project, self.annotations.video, span, note))

    @property
    def visible_tracks(self) -> list[Track]:
        """The tracks that a confirmation applies to: the phases if their row is selected, else the others in view."""
        if self.is_phase_row_selected:
            return self.annotations.phases
        return [track for track in self.non_phase_tracks if track.id not in self.hidden_track_ids]

    @property
    def non_phase_tracks(self) -> list[Track]:
        return [track for track in self.annotations.tracks if track.group != TrackGroup.PHASES]

    def confirm_and_advance(self) -> None:
        is_whole_phase = self.is_phase_row_selected and not self.selection
        span = self.annotations.get_segment_at(self.selected_track, self.frame) if is_whole_phase else self.target_span
        requested_spans = Spans.from_interval(*span, PRESENT)
        is_flip_recent = time.monotonic() - self._flip_time < _REACTION_TIME_SECONDS
        flipped = (self.changed_draft_spans.get(track.id, EMPTY_SPANS) for track in self.visible_tracks)
        if is_flip_recent and any(len(spans.intersect(requested_spans)) for spans in flipped):
            raise NothingToDoError("The draft here changed as you pressed Enter. Look again, and press it once more.")
        analyzed_spans = gestures.clip_to_analyzed(self.annotations, requested_spans)
        region = analyzed_spans if len(analyzed_spans) else requested_spans
        # Adjudicating one row must not resolve the disagreements of other rows.
        tracks = self.annotations.get_row_tracks(self.selected_track) if self.comparison else self.visible_tracks
        self.show_edit(gestures.confirm_displayed(self.annotations, tracks, region))
        self.select(None)
        if not self.playhead.is_playing:
            self.playhead.seek(region.extent[1])

    def confirm_watched(self) -> None:
        if not self.watch_history.is_watched.any():
            raise NothingToDoError("Nothing is waiting to be confirmed: play some video first.")
        self.finish_painting()
        is_unchanged = self.watch_history.find_unchanged_samples(self.visible_tracks)
        if unchanged_count := int(is_unchanged.sum()):
            region = self.timebase.samples_to_spans(is_unchanged)
            self.show_edit(gestures.confirm_displayed(self.annotations, self.visible_tracks, region))
        if changed_count := int(self.watch_history.is_watched.sum()) - unchanged_count:
            confirmed = format_duration(unchanged_count / self.timebase.sample_rate)
            changed = format_duration(changed_count / self.timebase.sample_rate)
            message = f"Confirmed {confirmed}, and left out {changed} that changed after you saw them; R goes there"
            self.announce_edit(message)
        self.watch_history.clear()
        self.cursor_changed.emit()

    def clear_labels(self) -> None:
        edit = gestures.clear_labels(self.project, self.annotations.video, self.visible_tracks, self.target_span)
        self.show_edit(edit, "That is not reviewed yet.")

    def delete_segment(self) -> None:
        self.apply_mark(gestures.create_segment_deletion_mark(self.annotations, self.selected_track, self.frame))

    def fill_gap(self) -> None:
        self.apply_mark(gestures.create_gap_fill_mark(self.annotations, self.selected_track, self.frame))

    def move_nearest_boundary(self) -> None:
        frame = self.snap_frame(self.frame)
        self.apply_mark(gestures.create_nearest_boundary_mark(self.annotations, self.selected_track, frame))

    def commit_pending_mark(self) -> None:
        mark, self.pending_mark = self.pending_mark, None
        self.cursor_changed.emit()
        if mark:
            self.apply_mark(mark)

    @property
    def painted_marks(self) -> list[SpanMark]:
        """The marks of the active paint strokes, up to the playhead. They are not stored yet."""
        return [
            SpanMark(track, *self.get_snapped_span(start_frame, self.frame), state)
            for track_id, (start_frame, state) in self._active_strokes.items()
            if (track := self.annotations.find_track(track_id))
        ]

    def finish_painting(self, only_track_id: int | None = None) -> None:
        marks = [mark for mark in self.painted_marks if only_track_id in (None, mark.track.id)]
        for mark in marks:
            del self._active_strokes[mark.track.id]
        for mark in marks:
            self.apply_mark(mark)

    def reveal_edit(self, edit: Edit, verb: str) -> None:
        """Apply the changes of an undo or redo, seek to them and highlight them."""
        changes = self.annotations.apply_changes(edit.changes)
        self.playhead.pause()
        if changes:
            self.playhead.seek(min(change.start for change in changes))
        self.highlighted_spans = [(change.address.track, change.start, change.stop) for change in changes]
        self.announce_edit(f"{verb}: {edit.description}")
