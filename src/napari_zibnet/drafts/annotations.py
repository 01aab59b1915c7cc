"""One video's labels and predictions in memory, and the display states derived from them."""

from collections.abc import Iterable
from enum import IntEnum
from itertools import compress

import numpy as np

from ..project.flags import get_flags
from ..project.history import LabelChange
from ..project.overview import compute_reviewed_fraction
from ..project.store import Store
from ..project.versions import ModelVersion
from ..project.video_repository import VideoRecord
from ..tracks.labels import CORRECTION_SOURCES, NO_LABELS, LabelOrigin, LabelTrack, filter_origin_ids, get_states_at
from ..tracks.predictions import Predictions
from ..tracks.spans import ABSENT, PRESENT, UNREVIEWED, Spans, overlay_spans
from ..tracks.tools import Track, TrackGroup


class DisplayState(IntEnum):
    """How a frame of a track is drawn. The lowest value in a pixel wins, so that short segments stay visible."""

    PREDICTED_PRESENT = 0
    CORRECTED_PRESENT = 1
    CONFIRMED_PRESENT = 2
    UNSCORED = 3
    PREDICTED_ABSENT = 4
    CORRECTED_ABSENT = 5
    CONFIRMED_ABSENT = 6

    @property
    def is_present(self) -> bool:
        return self in (DisplayState.PREDICTED_PRESENT, DisplayState.CORRECTED_PRESENT, DisplayState.CONFIRMED_PRESENT)

    @property
    def is_reviewed(self) -> bool:
        return self not in (DisplayState.PREDICTED_PRESENT, DisplayState.PREDICTED_ABSENT, DisplayState.UNSCORED)

    @property
    def description(self) -> str:
        return "unreviewed" if self == DisplayState.UNSCORED else self.name.lower().replace("_", " ")


_DISPLAY_TO_LABEL_STATE = np.array([PRESENT if display_state.is_present else ABSENT for display_state in DisplayState])


def to_display_states(states: Spans, present: DisplayState, absent: DisplayState) -> Spans:
    """Map the PRESENT spans of `states` to `present`, and the ABSENT ones to `absent`."""
    return states.with_values(np.where(states.values == PRESENT, present, absent))


def _get_phase_mask(tracks: Iterable[Track]) -> np.ndarray:
    return np.array([track.group == TrackGroup.PHASES for track in tracks], bool)


class VideoAnnotations:
    """An in-memory copy of one video's stored labels, with its draft. It never holds an uncommitted edit.

    Its 2-D arrays have a row for each sample and a column for each of `tracks`. A cell is one element of such an array.
    """

    def __init__(
        self,
        project: Store,
        video: VideoRecord,
        *,
        only_track: Track | None = None,
        version: ModelVersion | None = None,
    ) -> None:
        self.project, self.video, self._only_track, self._fixed_version = project, video, only_track, version
        self.timebase = project.videos.get_timebase(video)
        self.revision = 0
        self.tracks: list[Track] = []
        self.version: ModelVersion | None = None
        self.labels: dict[int, LabelTrack] = {}
        self.origins: dict[int, LabelOrigin] = {}
        self._display_state_cache: dict[int, Spans] = {}
        self.model_predictions = self.draft = Predictions(*np.empty((2, video.samples, 0)))
        self.reload()

    def reload(self) -> None:
        """Reread the database and the cache. Unchanged predictions keep their identity, which `DraftEngine` checks."""
        project, video = self.project, self.video
        tracks = [self._only_track] if self._only_track else project.tools.get_active_tracks()
        version = self._fixed_version or project.get_drafting_version(video)
        predictions = project.compute_predictions(video, tracks=tracks, version=version)
        if [track.id for track in tracks] != [track.id for track in self.tracks]:
            # Raw phase scores may overlap, so they are hidden until the phase decoder has run.
            draft_scores = np.where(_get_phase_mask(tracks), np.nan, predictions.scores)
            self.model_predictions, self.draft = predictions, Predictions(predictions.raw_scores, draft_scores)
        elif not predictions.equals(self.model_predictions):
            # The previous scores remain until the new model has scored, and the previous draft until `set_draft`.
            if version and version.can_score:
                predictions = predictions.fill_unscored_from(self.model_predictions)
            if not predictions.equals(self.model_predictions):
                self.model_predictions = predictions
        self.tracks, self.version, self.is_live = tracks, version, project.live_draft
        self.flags = get_flags(project, video)
        self.training = project.models.get_training_record(version, video.id)
        self.backbone = project.models.get_backbone(version)
        self.embeddings_file = project.get_cache(video).get_embeddings_file(self.backbone.key)
        self._has_output = np.isin([track.id for track in tracks], list(version.columns_by_track_id) if version else [])
        self._needs_features = np.zeros(video.samples, bool)
        if version and not version.can_score:  # without an imported score, the draft needs the sample's features
            features = project.get_cache(video).get_feature_store(self.backbone.key)
            self._needs_features = ~features.get_cached_mask(video.samples)
        self._columns = {track.id: column for column, track in enumerate(tracks)}
        only_track_id = self._only_track.id if self._only_track else None
        stored_labels = project.history.read_tracks(video.id, only_track_id=only_track_id)
        self.labels = {track.id: stored_labels.get(track.id, NO_LABELS) for track in tracks}
        self.origins = self.project.history.get_origins(self.labels.values())
        self.states = get_states_at([labels.states for labels in self.labels.values()], self.timebase.sample_frames)
        self._invalidate_tracks(self._columns)

    def apply_changes(self, changes: Iterable[LabelChange]) -> list[LabelChange]:
        """Apply the `changes` of a committed edit, and return those that affect this video, layer and tracks."""
        addresses = {self.project.history.get_label_address(self.video.id, track_id) for track_id in self.labels}
        self.flags = get_flags(self.project, self.video)
        relevant_changes = [change for change in changes if change.address in addresses]
        self.origins = self.origins | self.project.history.get_origins(change.labels for change in relevant_changes)
        for change in relevant_changes:
            track_id, frames = change.address.track, self.timebase.sample_frames
            self.labels[track_id] = self.labels[track_id].replace_range(change.start, change.stop, change.labels)
            samples = slice(*frames.searchsorted((change.start, change.stop)))
            self.states[samples, self._columns[track_id]] = change.labels.states.get_values_at(frames[samples])
        self._invalidate_tracks([change.address.track for change in relevant_changes])
        return relevant_changes

    def set_draft(self, draft: Predictions) -> np.ndarray:
        """Replace the draft, and return the mask of unreviewed cells whose presence changed."""
        previous_draft, self.draft = self.draft, draft
        is_flipped = previous_draft.is_present != draft.is_present
        needs_redraw = (is_flipped | (np.isnan(previous_draft.scores) != np.isnan(draft.scores))).any(axis=0)
        self._invalidate_tracks(track.id for track in compress(self.tracks, needs_redraw))
        return is_flipped & (self.states == UNREVIEWED)

    def _invalidate_tracks(self, track_ids: Iterable[int]) -> None:
        for track_id in track_ids:
            self._display_state_cache.pop(track_id, None)
        self.revision += 1

    # Tracks

    def get_group_tracks(self, group: TrackGroup) -> list[Track]:
        return [track for track in self.tracks if track.group == group]

    @property
    def tools(self) -> list[Track]:
        """The tool tracks, which are the first elements of `tracks`."""
        return self.get_group_tracks(TrackGroup.TOOLS)

    @property
    def phases(self) -> list[Track]:
        return self.get_group_tracks(TrackGroup.PHASES)

    def get_row_tracks(self, track: Track) -> list[Track]:
        """Return the tracks in the timeline row of `track`. All phases share one row."""
        return self.phases if track.group == TrackGroup.PHASES else [track]

    def get_phase_at(self, frame: int) -> Track | None:
        return next((phase for phase in self.phases if self.get_display_state_at(phase, frame).is_present), None)

    def find_track(self, track_id: int | None) -> Track | None:
        return self.tracks[self._columns[track_id]] if track_id in self._columns else None

    def get_column(self, track: Track) -> int:
        return self._columns[track.id]

    # Labels combined with the draft

    def get_display_states(self, track: Track) -> Spans:
        """Return spans of `DisplayState` that cover every frame."""
        if track.id not in self._display_state_cache:
            labels = self.labels[track.id]
            correction_origin_ids = filter_origin_ids(CORRECTION_SOURCES, self.origins)
            corrected = labels.states.intersect(labels.select_frames_by_origin(correction_origin_ids))
            drafted = self.draft.to_spans(self.get_column(track), self.timebase)
            self._display_state_cache[track.id] = overlay_spans(
                to_display_states(corrected, DisplayState.CORRECTED_PRESENT, DisplayState.CORRECTED_ABSENT),
                to_display_states(labels.states, DisplayState.CONFIRMED_PRESENT, DisplayState.CONFIRMED_ABSENT),
                to_display_states(drafted, DisplayState.PREDICTED_PRESENT, DisplayState.PREDICTED_ABSENT),
                Spans.from_interval(0, self.timebase.frame_count, DisplayState.UNSCORED),
            )
        return self._display_state_cache[track.id]

    def get_display_state_at(self, track: Track, frame: int) -> DisplayState:
        return DisplayState(int(self.get_display_states(track).get_values_at(frame)))

    def get_effective_states(self, track: Track, region: Spans | None = None) -> Spans:
        """Return the displayed PRESENT and ABSENT spans in `region`. Unlabelled, unscored frames are ABSENT."""
        display_states = self.get_display_states(track)
        if region is not None:
            display_states = display_states.clip(*region.extent).intersect(region)
        return display_states.with_values(_DISPLAY_TO_LABEL_STATE[display_states.values])

    def get_presence(self, samples: slice | np.ndarray | int = slice(None)) -> np.ndarray:
        """Return the mask of cells that are present: by their label, or else by the draft."""
        states = self.states[samples]
        return np.where(states == UNREVIEWED, self.draft.is_present[samples], states == PRESENT)

    def get_segments(self, track: Track) -> Spans:
        return self.get_effective_states(track).select_value(PRESENT)

    def get_boundaries(self, track: Track) -> np.ndarray:
        """Return the sorted frames at which any track in the row of `track` changes state."""
        starts = [self.get_effective_states(member).starts[1:] for member in self.get_row_tracks(track)]
        return np.unique(np.concatenate(starts))

    def get_segment_at(self, track: Track, frame: int) -> tuple[int, int]:
        """Return (start, stop) of the frames between the row's two boundaries around `frame`."""
        edges = np.r_[0, self.get_boundaries(track), self.timebase.frame_count]
        stop_index = int(edges.searchsorted(frame, "right"))
        return int(edges[stop_index - 1]), int(edges[stop_index])

    @property
    def expects_scores(self) -> bool:
        return bool(self.version and self.version.can_score and self._has_output.any())

    @property
    def is_awaiting_analysis(self) -> np.ndarray:
        """The mask of samples that have no draft only because they are not analyzed yet."""
        return self._find_pending_samples(self.draft)

    def _find_pending_samples(self, predictions: Predictions) -> np.ndarray:
        return predictions.is_unscored & (self.expects_scores | self._needs_features) & self._has_output.any()

    @property
    def pending_cells(self) -> np.ndarray:
        """The mask of cells that must have no draft: they have no model score, and analysis has not run."""
        lacks_inputs = np.isnan(self.model_predictions.raw_scores) & self._has_output & self._needs_features[:, None]
        return lacks_inputs | self._find_pending_samples(self.model_predictions)[:, None]

    def find_missing_scores(self, samples: slice | int = slice(None)) -> np.ndarray:
        """Return the mask of cells that await analysis, or lack a score although the model has their output."""
        is_expected = self._has_output & ~_get_phase_mask(self.tracks)
        return (np.isnan(self.draft.scores[samples]) & is_expected) | self.is_awaiting_analysis[samples, None]

    @property
    def unknown_cells(self) -> np.ndarray:
        """The mask of cells with neither a label nor a draft. Where one phase is present, the others are absent."""
        is_phase = _get_phase_mask(self.tracks)
        has_phase = self.get_presence()[:, is_phase].any(axis=1, keepdims=True)
        return (self.states == UNREVIEWED) & np.isnan(self.draft.scores) & ~(has_phase & is_phase)

    @property
    def is_unreviewable(self) -> np.ndarray:
        """The mask of samples that await analysis or have no preview, which is the only sign of it without a model."""
        has_preview = self.project.get_cache(self.video).previews.get_cached_mask(self.video.samples)
        return self.is_awaiting_analysis | ~has_preview

    @property
    def reviewed_tool_counts(self) -> np.ndarray:
        """The number of reviewed tools at each sample."""
        return (self.states[:, : len(self.tools)] != UNREVIEWED).sum(axis=1)

    @property
    def reviewed_fraction(self) -> float:
        reviewed_frames = sum(self.labels[tool.id].states.total_length for tool in self.tools)
        return compute_reviewed_fraction(self.video, reviewed_frames, len(self.tools))
