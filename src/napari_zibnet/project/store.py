"""A stored project: a directory with one database, model files, and a cache that is safe to delete."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np

from ..errors import Remedy, StorageError, ZibnetError
from ..files import get_data_directory
from ..tracks.labels import NO_LABELS, LabelOrigin, VideoLabels, get_states_at
from ..tracks.phases import CHOLEC80_PHASES
from ..tracks.predictions import Predictions
from ..tracks.smoothing import SmoothingMode
from ..tracks.timebase import Timebase
from ..tracks.tools import DEFAULT_TOOLS, Track, TrackGroup, split_names, to_name_key, validate_track_name
from ..video.names import to_absolute_path
from .backups import BackupScheduler, open_and_migrate
from .cache import VideoCache, load_scores
from .database import DATABASE_NAME, Database
from .edit_rules import convert_to_adjudication, enforce_exclusive_phases
from .history import Edit, EditHistory, EditSession, LabelWrite
from .layers import PROJECT_LAYER, Layer, LayerRepository
from .lineage import find_dependent_versions
from .model_repository import ModelRepository
from .preferences import get_default_annotator
from .spot_checks import SpotCheckRepository
from .track_repository import TrackRepository
from .versions import ModelVersion, get_adjusted_rule
from .video_files import probe_video
from .video_repository import VideoRecord, VideoRepository
from .view_states import ViewStateRepository

type AnyPath = str | PathLike[str]
SAMPLE_RATE_LIMITS_HZ = (0.01, 10)


def is_project(path: Path) -> bool:
    return (path / DATABASE_NAME).is_file()


def get_default_project_directory() -> Path:
    return get_data_directory() / "default"


class Store:
    """A connection to a project, permanently bound to one layer. Use one connection for each thread.

    Every edit is committed before the call that made it returns.
    """

    def __init__(self, database: Database, annotator: str | None = None) -> None:
        self.database = database
        self.path = database.path.parent
        self.tools = TrackRepository(database)
        self.videos = VideoRepository(database)
        self.models = ModelRepository(database, self.tools)
        session = EditSession.start(database, annotator or get_default_annotator())
        self.history = EditHistory(database, session, PROJECT_LAYER)
        self.layers = LayerRepository(database)
        self.spot_checks = SpotCheckRepository(database)
        self.view_states = ViewStateRepository(database)
        self._backups = BackupScheduler(database)

    @property
    def layer(self) -> Layer:
        return self.history.layer

    def with_layer(self, layer: Layer, session: EditSession | None = None) -> Self:
        """Return a handle on `layer` that shares this connection, and by default this edit session."""
        handle = copy.copy(self)
        handle.history = EditHistory(self.database, session or self.history.session, layer)
        return handle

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
        if isinstance(phases, str):
            phases = CHOLEC80_PHASES if phases.casefold() == "cholec80" else split_names(phases)
        directory = Path(path).absolute()
        tools, phases = list(map(validate_track_name, tools)), list(map(validate_track_name, phases))
        if is_project(directory):
            raise ZibnetError(f"{path} is already a project.")
        if (directory / "cache").exists() and not (directory / "backups").exists():
            raise ZibnetError(
                f"{path} contains 'cache', which a project would use as its cache. Choose another directory."
            )
        if not tools:
            raise ZibnetError("A project needs at least one tool.")
        min_rate, max_rate = SAMPLE_RATE_LIMITS_HZ
        if not min_rate <= sample_rate <= max_rate:
            raise ZibnetError(f"The sample rate must lie between {min_rate} and {max_rate} Hz, not {sample_rate}.")
        if len(set(map(to_name_key, tools + phases))) < len(tools + phases):
            raise ZibnetError("Two of the tools or phases have the same name, apart from case and spaces.")
        with Database.create_atomically(directory / DATABASE_NAME, sample_rate) as database:
            track_repository = TrackRepository(database)
            for group, names in ((TrackGroup.TOOLS, tools), (TrackGroup.PHASES, phases)):
                for name in names:
                    track_repository.add(name, group=group)
            if starter and any(track_repository.find(name) for name in DEFAULT_TOOLS):
                models = ModelRepository(database, track_repository)
                models.apply_import(models.plan_import())
        return cls.open(directory)

    @classmethod
    def open(cls, path: AnyPath, annotator: str | None = None) -> Self:
        directory = Path(path).absolute()
        if not is_project(directory):
            remedy = Remedy.RESTORE_BACKUP if (directory / "backups").is_dir() else Remedy.CREATE_PROJECT
            raise StorageError(f"{path} is not a project: it has no {DATABASE_NAME}.", remedy)
        return cls(open_and_migrate(directory / DATABASE_NAME), annotator)

    @classmethod
    def default(cls) -> Self:
        """Open or create the project in the user's data directory, for videos that are opened without a project."""
        directory = get_default_project_directory()
        return cls.open(directory) if is_project(directory) else cls.create(directory)

    def close(self) -> None:
        self._backups.back_up_if_changed()
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def add_video(
        self, path: AnyPath | Sequence[AnyPath], name: str | None = None, *, fps: float | None = None
    ) -> VideoRecord:
        """Add a file, an image directory at `fps`, or a sequence of them as one recording.

        If the project already has the recording, return its record and relink any file that moved.
        """
        paths = [to_absolute_path(part_path) for part_path in ([path] if isinstance(path, str | PathLike) else path)]
        return self.videos.find_and_relink(paths) or self.videos.add(probe_video(paths, fps), name)

    def get_cache(self, video: VideoRecord) -> VideoCache:
        return VideoCache.from_video_uid(self.path, video.uid, self.videos.sample_rate)

    # Labels

    def apply_edit(
        self, description: str, writes: Iterable[LabelWrite], origins: Mapping[int, LabelOrigin]
    ) -> Edit | None:
        """Store `writes` as one undo step. A lazy iterable is evaluated under the transaction's write lock."""
        with self.database.transaction():
            phase_ids = [track.id for track in self.tools.get_all_tracks() if track.group == TrackGroup.PHASES]
            all_writes = enforce_exclusive_phases(list(writes), phase_ids)
            if self.layer.is_adjudicating:
                all_writes, origins = convert_to_adjudication(self.history, all_writes, origins)
            edit = self.history.apply_edit(description, all_writes, origins)
        self._backups.back_up_if_due()
        return edit

    def undo(self) -> Edit | None:
        return self.history.undo()

    def redo(self) -> Edit | None:
        return self.history.redo()

    def get_human_labels(self, video: VideoRecord, tracks: Sequence[Track] | None = None) -> VideoLabels:
        """Return the video's labels for `tracks` (default: the active tools)."""
        stored = self.history.read_tracks(video.id)
        labels = {track.name: stored.get(track.id, NO_LABELS) for track in (self.tools if tracks is None else tracks)}
        return VideoLabels(labels, self.history.get_origins(labels.values()))

    def get_tools_and_labelled_tracks(self, video: VideoRecord) -> list[Track]:
        """Return the active tools, and the other active tracks that have labels in `video`."""
        tracks, labels_by_id = self.tools.get_active_tracks(), self.history.read_tracks(video.id)
        return [track for track in tracks if track.group == TrackGroup.TOOLS or track.id in labels_by_id]

    def get_sample_states(
        self, video: VideoRecord, timebase: Timebase | None = None, tracks: Sequence[Track] | None = None
    ) -> np.ndarray:
        """Return an array of shape (samples, tracks) of PRESENT, ABSENT or UNREVIEWED."""
        labels_by_id = self.history.read_tracks(video.id)
        states = [labels_by_id.get(track.id, NO_LABELS).states for track in (self.tools if tracks is None else tracks)]
        return get_states_at(states, (timebase or self.videos.get_timebase(video)).sample_frames)

    # Scores

    @property
    def live_draft(self) -> bool:
        """Whether labels update the draft of similar samples."""
        return bool(self.database.fetch_value("SELECT live_draft FROM project"))

    @live_draft.setter
    def live_draft(self, is_on: bool) -> None:
        self.database.execute("UPDATE project SET live_draft = ?", is_on)

    def get_drafting_version(self, video: VideoRecord) -> ModelVersion | None:
        """Return the version that drafts `video`: the active one, or in a second read one independent of its labels."""
        active = self.models.active
        if active is None or not self.layer.is_second_read:
            return active
        versions = list(self.models)
        dependent = find_dependent_versions(self.database, versions, video.id)
        return next((version for version in (active, *reversed(versions)) if version.number not in dependent), None)

    def get_scores_file(self, video: VideoRecord, version: ModelVersion) -> Path:
        if version.can_score:
            return self.get_cache(video).get_scores_file(version.uid)
        return self.models.get_imported_scores_file(version.uid, video.uid)

    def load_raw_scores(self, video: VideoRecord, version: ModelVersion | None, tracks: Sequence[Track]) -> np.ndarray:
        """Return scores of shape (samples, tracks), with NaN where `version` has no score."""
        if version is None:
            return np.full((video.samples, len(tracks)), np.nan)
        output_scores = load_scores(self.get_scores_file(video, version), (video.samples, len(version.outputs)))
        return version.select_track_scores(output_scores, tracks)

    def compute_predictions(
        self,
        video: VideoRecord,
        smoothing: str = SmoothingMode.TRACKS,
        tracks: Sequence[Track] | None = None,
        version: ModelVersion | None = None,
    ) -> Predictions:
        """Return the model's smoothed predictions, without the effect of labels or the live draft."""
        tracks, version = list(self.tools if tracks is None else tracks), version or self.get_drafting_version(video)
        rules = [get_adjusted_rule(version.rules if version else {}, track) for track in tracks]
        raw_scores = self.load_raw_scores(video, version, tracks)
        return Predictions.from_raw_scores(raw_scores, rules, self.videos.sample_rate, smoothing)
