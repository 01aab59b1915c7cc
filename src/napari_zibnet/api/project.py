"""The public `Project`: videos and tracks are addressed by name, and results are DataFrames."""

import operator
from collections.abc import Generator, Iterable, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import astuple
from functools import cached_property
from typing import TYPE_CHECKING, Self

from ..drafts.annotations import VideoAnnotations
from ..drafts.computation import DraftEngine
from ..editing import gestures
from ..editing.gestures import SpanMark
from ..errors import ZibnetError
from ..formats.tables import intervals
from ..project.approvals import Approvals
from ..project.flags import get_flags, set_flag
from ..project.history import Edit
from ..project.layers import ADJUDICATION_LAYER, Layer
from ..project.store import AnyPath, Store
from ..project.video_repository import VideoRecord
from ..review import privacy_review, sample_selection
from ..review.draft_quality import assess_draft
from ..review.page import PAGE_SIZE
from ..review.quality import get_error_estimates
from ..review.reads import compute_reader_agreement
from ..tracks.smoothing import SmoothingMode
from ..tracks.spans import ABSENT, PRESENT, Spans
from ..tracks.tools import DEFAULT_TOOLS, PHASE_GROUP_NAME, Track, TrackGroup

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd


class Project:
    """A labelling project. Get one from `create` or `open`, and use it on one thread.

    Frames count from 0, and a span includes `start` but not `stop`. Each edit is one undo step, and is on disk when
    its call returns.

    Attributes
    ----------
    path : Path
        The project directory.
    tools : TrackRepository
        The tracks. Iterating yields the tools in use, and indexing takes a name.
    videos : VideoRepository
        The videos. Iterating yields each `VideoRecord`, and indexing takes a name.
    models : ModelRepository
        The model versions.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self.path, self.tools, self.videos, self.models = store.path, store.tools, store.videos, store.models

    @classmethod
    def create(
        cls,
        path: AnyPath,
        tools: Iterable[str] = DEFAULT_TOOLS,
        *,
        starter: bool = True,
        sample_rate: float = 1.0,
        phases: Iterable[str] = (),
    ) -> Self:
        """Create a project, and open it.

        Parameters
        ----------
        path : path-like
            The project directory. It is created if necessary.
        tools : iterable of str
            The tools' names; by default, the seven of a cholecystectomy.
        starter : bool
            Draft with the starter model, if it knows any of `tools`.
        sample_rate : float
            Samples per second, from 0.01 to 10. It cannot be changed later.
        phases : iterable of str
            The phases' names, or "cholec80".

        Returns
        -------
        Project
            The open project.
        """
        return cls(Store.create(path, tools, starter=starter, sample_rate=sample_rate, phases=phases))

    @classmethod
    def open(cls, path: AnyPath, annotator: str | None = None) -> Self:
        """Open a project. One in an older format is backed up and migrated.

        Parameters
        ----------
        path : path-like
            The project directory.
        annotator : str, optional
            The author of new edits; by default, the user's stored name.

        Returns
        -------
        Project
            The open project.
        """
        return cls(Store.open(path, annotator))

    def close(self) -> None:
        """Back up any new edits, and close the database."""
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def add_video(
        self, path: AnyPath | Sequence[AnyPath], name: str | None = None, *, fps: float | None = None
    ) -> VideoRecord:
        """Add one recording, or relink it if it has moved.

        Parameters
        ----------
        path : path-like or sequence of path-like
            A video file, a DICOM file or an image sequence, or several as consecutive parts.
        name : str, optional
            Its name in the project; by default, derived from `path`.
        fps : float, optional
            The frame rate of an image sequence.

        Returns
        -------
        VideoRecord
            The stored video.
        """
        return self._store.add_video(path, name, fps=fps)

    @property
    def live_draft(self) -> bool:
        """Whether labels move the draft of similar samples."""
        return self._store.live_draft

    @live_draft.setter
    def live_draft(self, is_enabled: bool) -> None:
        self._store.live_draft = is_enabled

    def second_read(self, reader: str | None = None) -> AbstractContextManager[Self]:
        """Return a context in which labels, drafts and exports are those of a blind second read.

        Parameters
        ----------
        reader : str, optional
            The reader's name; by default, the annotator's. The read is created if necessary.

        Returns
        -------
        context manager
            It yields this project.
        """
        return self._use_layer(self._store.layers.get_or_create_layer(reader or self._store.history.annotator))

    def adjudicating(self) -> AbstractContextManager[Self]:
        """Return a context in which edits set the project's labels, and preserve both reads.

        Returns
        -------
        context manager
            It yields this project.
        """
        return self._use_layer(ADJUDICATION_LAYER)

    @contextmanager
    def _use_layer(self, layer: Layer) -> Generator[Self]:
        previous_store, self._store = self._store, self._store.with_layer(layer)
        try:
            yield self
        finally:
            self._store = previous_store

    def undo(self) -> Edit | None:
        """Undo the annotator's latest edit in the current layer.

        Returns
        -------
        Edit or None
            The edit, or None if there is none.
        """
        return self._store.undo()

    def redo(self) -> Edit | None:
        """Redo the edit that was undone last.

        Returns
        -------
        Edit or None
            The edit, or None if there is none.
        """
        return self._store.redo()

    def label(self, video_name: str, tool: str, start: int, stop: int, present: bool = True) -> Edit | None:
        """Label a span of one tool or phase.

        Parameters
        ----------
        video_name : str
            The video's name.
        tool : str
            The track's name.
        start : int
            The first frame.
        stop : int
            The frame after the last.
        present : bool
            Whether it is present or absent.

        Returns
        -------
        Edit or None
            The undo step, or None if nothing changed.
        """
        mark = SpanMark(self.tools[tool], start, stop, PRESENT if present else ABSENT)
        return gestures.store_mark(self._store, self._validate_span(video_name, start, stop), mark)

    def confirm(self, video_name: str, start: int, stop: int, tracks: Sequence[str] | None = None) -> Edit | None:
        """Store the draft of a span as labels. Existing labels in the span do not change.

        Parameters
        ----------
        video_name : str
            The video's name.
        start : int
            The first frame.
        stop : int
            The frame after the last.
        tracks : sequence of str, optional
            The tracks' names, or ["Phase"] for the phases; by default, the tools.

        Returns
        -------
        Edit or None
            The undo step, or None if nothing changed.
        """
        annotations = self._load_annotations(self._validate_span(video_name, start, stop))
        is_phase_row = tracks is not None and list(tracks) == [PHASE_GROUP_NAME] and annotations.phases
        selected_tracks = annotations.phases if is_phase_row else self._get_active_tracks(tracks)
        return gestures.confirm_displayed(annotations, selected_tracks, Spans.from_interval(start, stop, PRESENT))

    def clear(self, video_name: str, start: int, stop: int, tool: str | None = None) -> Edit | None:
        """Return a span to unreviewed.

        Parameters
        ----------
        video_name : str
            The video's name.
        start : int
            The first frame.
        stop : int
            The frame after the last.
        tool : str, optional
            The track's name; by default, all tools.

        Returns
        -------
        Edit or None
            The undo step, or None if nothing changed.
        """
        tracks = [self.tools[tool]] if tool else list(self.tools)
        return gestures.clear_labels(self._store, self._validate_span(video_name, start, stop), tracks, (start, stop))

    def flip(self, video_name: str, tool: str, start: int, stop: int) -> Edit | None:
        """Label a span as the opposite of what most of it shows.

        Parameters
        ----------
        video_name : str
            The video's name.
        tool : str
            The track's name.
        start : int
            The first frame.
        stop : int
            The frame after the last.

        Returns
        -------
        Edit or None
            The undo step, or None if nothing changed.
        """
        annotations, track = self._load_track(video_name, tool, start, stop)
        return gestures.store_mark(
            self._store, annotations.video, gestures.create_flip_mark(annotations, track, (start, stop))
        )

    def fill_gap(self, video_name: str, tool: str, frame: int) -> Edit | None:
        """Label the gap between two segments as present.

        Parameters
        ----------
        video_name : str
            The video's name.
        tool : str
            The track's name.
        frame : int
            A frame within it.

        Returns
        -------
        Edit or None
            The undo step, or None if nothing changed.
        """
        annotations, track = self._load_track(video_name, tool, frame, frame + 1)
        return gestures.store_mark(
            self._store, annotations.video, gestures.create_gap_fill_mark(annotations, track, frame)
        )

    def delete_segment(self, video_name: str, tool: str, frame: int) -> Edit | None:
        """Label a whole segment as absent.

        Parameters
        ----------
        video_name : str
            The video's name.
        tool : str
            The track's name.
        frame : int
            A frame within it.

        Returns
        -------
        Edit or None
            The undo step, or None if nothing changed.
        """
        annotations, track = self._load_track(video_name, tool, frame, frame + 1)
        return gestures.store_mark(
            self._store, annotations.video, gestures.create_segment_deletion_mark(annotations, track, frame)
        )

    def move_boundary(self, video_name: str, tool: str, to: int) -> Edit | None:
        """Move the track's nearest boundary.

        Parameters
        ----------
        video_name : str
            The video's name.
        tool : str
            The track's name.
        to : int
            The boundary's new frame.

        Returns
        -------
        Edit or None
            The undo step, or None if nothing changed.
        """
        annotations, track = self._load_track(video_name, tool, to, to + 1)
        return gestures.store_mark(
            self._store, annotations.video, gestures.create_nearest_boundary_mark(annotations, track, to)
        )

    def set_phase(self, video_name: str, phase: str, start: int) -> Edit | None:
        """Label a phase from a frame up to the next phase boundary. `label` takes an explicit span.

        Parameters
        ----------
        video_name : str
            The video's name.
        phase : str
            The phase's name.
        start : int
            The first frame.

        Returns
        -------
        Edit or None
            The undo step, or None if nothing changed.
        """
        annotations, track = self._load_track(video_name, phase, start, start + 1)
        if track.group != TrackGroup.PHASES:
            raise ZibnetError(f"phase={track.name!r} is not a phase.")
        return gestures.store_mark(
            self._store, annotations.video, gestures.create_phase_mark(annotations, track, start)
        )

    def flag(self, video_name: str, start: int, stop: int, note: str = "") -> Edit | None:
        """Flag a span as unsure, which excludes it from training.

        Parameters
        ----------
        video_name : str
            The video's name.
        start : int
            The first frame.
        stop : int
            The frame after the last.
        note : str
            What is unclear.

        Returns
        -------
        Edit or None
            The undo step, or None if nothing changed.
        """
        return set_flag(self._store, self._validate_span(video_name, start, stop), (start, stop), note)

    def unflag(self, video_name: str, start: int, stop: int) -> Edit | None:
        """Remove the flags of a span.

        Parameters
        ----------
        video_name : str
            The video's name.
        start : int
            The first frame.
        stop : int
            The frame after the last.

        Returns
        -------
        Edit or None
            The undo step, or None if nothing changed.
        """
        return set_flag(self._store, self._validate_span(video_name, start, stop), (start, stop), None)

    def approve_frames(self, video: str, start: int = 0, stop: int | None = None) -> Edit:
        """Allow frames to be exported as images. Those labelled as outside the body stay withheld.

        Parameters
        ----------
        video : str
            The video's name.
        start : int
            The first frame.
        stop : int, optional
            The frame after the last; by default, the video's end.

        Returns
        -------
        Edit
            The undo step.
        """
        stop = self.videos[video].frames if stop is None else stop
        return privacy_review.approve_frames(self._store, self._validate_span(video, start, stop), (start, stop))

    def revoke_approval(self, video: str, start: int = 0, stop: int | None = None) -> None:
        """Withdraw the approval of frames. This cannot be undone, except by approving them again.

        Parameters
        ----------
        video : str
            The video's name.
        start : int
            The first frame.
        stop : int, optional
            The frame after the last; by default, the video's end.
        """
        stop = self.videos[video].frames if stop is None else stop
        video_id = self._validate_span(video, start, stop).id
        Approvals(self._store.database).revoke(video_id, Spans.from_interval(start, stop, PRESENT))

    def flags(self, video_name: str | None = None) -> pd.DataFrame:
        """Return the spans that are flagged as unsure.

        Parameters
        ----------
        video_name : str, optional
            The video's name; by default, all videos.

        Returns
        -------
        DataFrame
            The columns are `video`, `start_frame`, `stop_frame`, `note` and `annotator`.
        """
        import pandas as pd

        videos = self.videos.get_by_names([video_name] if video_name else None)
        rows = [(video.name, *astuple(flag)) for video in videos for flag in get_flags(self._store, video)]
        return pd.DataFrame(rows, columns=["video", "start_frame", "stop_frame", "note", "annotator"])

    def agreement(self, reader: str, video_name: str | None = None) -> pd.DataFrame:
        """Return Cohen's kappa between the first read and a second read.

        Parameters
        ----------
        reader : str
            The second reader's name.
        video_name : str, optional
            The video's name; by default, all videos.

        Returns
        -------
        DataFrame
            By tool and for the phases: `kappa`, the `samples` that both reviewed, and how many are `differing`.
        """
        import pandas as pd

        videos = [self.videos[video_name]] if video_name else None
        track_agreements = compute_reader_agreement(self._store, reader, videos)
        return pd.DataFrame(track_agreements, columns=["track", "kappa", "samples", "differing"]).set_index("track")

    def labels(self, video_name: str | None = None) -> pd.DataFrame:
        """Return the labels as intervals.

        Parameters
        ----------
        video_name : str, optional
            The video's name; by default, all videos.

        Returns
        -------
        DataFrame
            One row for each interval, with the columns of the interval table. Unreviewed spans of tools have rows too.
        """
        import pandas as pd

        rows = []
        for video in self.videos.get_by_names([video_name] if video_name else None):
            labels = self._store.get_human_labels(video, self._store.get_tools_and_labelled_tracks(video))
            rows += intervals.build_records(video.name, self.videos.get_timebase(video), labels)
        return pd.DataFrame(rows, columns=list(intervals.COLUMNS))

    def scores(
        self, video_name: str, smoothing: str = SmoothingMode.NONE, tracks: Sequence[str] | None = None
    ) -> pd.DataFrame:
        """Return the model's scores, which labels do not affect.

        Parameters
        ----------
        video_name : str
            The video's name.
        smoothing : {"none", "online", "centered", "tracks"}
            With "tracks", a score is at least 0.5 where the window shows the tool before any label.
        tracks : sequence of str, optional
            The tracks' names; by default, the tools.

        Returns
        -------
        DataFrame
            By sample frame and track. NaN where `analyze` has not scored the sample.
        """
        video, selected_tracks = self.videos[video_name], self._get_active_tracks(tracks)
        predictions = self._store.compute_predictions(video, smoothing, selected_tracks)
        return self._to_sample_dataframe(video, predictions.scores, selected_tracks)

    def tracks(self, video_name: str) -> pd.DataFrame:
        """Return what the window shows: the labels over the live draft.

        Parameters
        ----------
        video_name : str
            The video's name.

        Returns
        -------
        DataFrame
            Booleans by sample frame and track. A cell with neither a label nor a draft is `pd.NA`, and only a column
            with such a cell has the nullable "boolean" dtype.
        """
        annotations = self._load_annotations(self.videos[video_name])
        present = self._to_sample_dataframe(annotations.video, annotations.get_presence(), annotations.tracks)
        is_unknown = annotations.unknown_cells
        nullable_dtypes = dict.fromkeys(present.columns[is_unknown.any(axis=0)], "boolean")
        return present.astype(nullable_dtypes).mask(is_unknown)

    def questions(self, video_name: str, count: int = PAGE_SIZE) -> list[int]:
        """Return the frames that guided review would show next.

        Parameters
        ----------
        video_name : str
            The video's name.
        count : int
            The maximum number of frames.

        Returns
        -------
        list of int
            Sample frames, in time order.
        """
        annotations = self._load_annotations(self.videos[video_name])
        if annotations.is_awaiting_analysis.all():
            raise ZibnetError(f"{annotations.video.name} is not analyzed yet, so there is nothing to ask about.")
        kernel = self._draft_engine.get_kernel(annotations)
        samples = sample_selection.select_question_samples(annotations, kernel, _validate_count(count))
        return annotations.timebase.sample_frames[samples].tolist()

    def spot_check(self, video_name: str, count: int = 100, *, seed: int | None = None) -> list[int]:
        """Draw random unreviewed frames, and store the current draft for `quality`. Answer them with `label`.

        Parameters
        ----------
        video_name : str
            The video's name.
        count : int
            The maximum number of frames.
        seed : int, optional
            The seed of the draw.

        Returns
        -------
        list of int
            Sample frames, in the order drawn.
        """
        annotations = self._load_annotations(self.videos[video_name])
        samples = sample_selection.begin_spot_check(annotations, _validate_count(count), seed)
        return annotations.timebase.sample_frames[samples].tolist()

    def quality(self, video_name: str) -> pd.DataFrame:
        """Return the spot check's estimate of the draft's errors.

        Parameters
        ----------
        video_name : str
            The video's name.

        Returns
        -------
        DataFrame
            By tool, the seconds that were `wrong` at the check, with a 95% interval from `low` to `high`.
            `current_wrong`, `current_low` and `current_high` describe the current draft, or are NaN if no check does.
        """
        import pandas as pd

        video = self.videos[video_name]
        checked_estimates = get_error_estimates(self._store, video)
        if not checked_estimates:
            raise ZibnetError(
                f"{video_name} has no spot check whose frames are labelled. Answer the frames that spot_check returns "
                "with label; confirm does not answer them."
            )
        table = pd.DataFrame(checked_estimates).set_index("tool").drop(columns="changed_seconds")
        current_estimates = assess_draft(self._load_annotations(video)).estimates
        for field in ("wrong", "low", "high"):
            values = {tool: getattr(estimate, field) for tool, estimate in current_estimates.items()}
            table[f"current_{field}"] = pd.Series(values, dtype=float)
        return table

    def _to_sample_dataframe(self, video: VideoRecord, table: np.ndarray, tracks: Sequence[Track]) -> pd.DataFrame:
        import pandas as pd

        frames = pd.Index(self.videos.get_timebase(video).sample_frames, name="Frame")
        return pd.DataFrame(table, frames, [track.name for track in tracks])

    def _load_track(self, video_name: str, track_name: str, start: int, stop: int) -> tuple[VideoAnnotations, Track]:
        annotations = self._load_annotations(self._validate_span(video_name, start, stop))
        return annotations, self._get_active_tracks([track_name])[0]

    def _load_annotations(self, video: VideoRecord) -> VideoAnnotations:
        return self._draft_engine.load_annotations(self._store, video)

    @cached_property
    def _draft_engine(self) -> DraftEngine:
        return DraftEngine()

    def _get_active_tracks(self, names: Sequence[str] | None) -> list[Track]:
        tracks = list(self.tools) if names is None else [self.tools[name] for name in names]
        if retired_names := [track.name for track in tracks if track.retired]:
            raise ZibnetError(f"{retired_names[0]} is retired, so it has no track.")
        return tracks

    def _validate_span(self, video_name: str, start: int, stop: int) -> VideoRecord:
        video = self.videos[video_name]
        if not 0 <= operator.index(start) < operator.index(stop) <= video.frames:
            raise ZibnetError(
                f"Frames {start} to {stop} are not a span of {video.name}, which has {video.frames} frames."
            )
        return video


def _validate_count(count: int) -> int:
    if operator.index(count) < 1:
        raise ZibnetError(f"count must be at least 1, not {count}.")
    return count


def get_store(project: Project) -> Store:
    """Return the internal handle on the project's current layer. It is not part of the public API."""
    return project._store
