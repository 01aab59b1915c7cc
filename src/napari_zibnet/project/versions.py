"""The project's model versions. Versions are never overwritten, so a rollback activates an older one."""

import json
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from pathlib import Path

import numpy as np

from ..errors import ZibnetError
from ..files import write_atomically
from ..model.backbone import Backbone
from ..model.scorer import Model, ModelKind
from ..model.storage import copy_backbone_into, load_model, read_backbone, read_licence_terms, serialize_model
from ..tracks.imbalance import NO_TOOL
from ..tracks.smoothing import TrackRule
from ..tracks.spans import EMPTY_SPANS, Spans
from ..tracks.tools import Track
from ..tracks.training_report import TrainingReport
from .codec import pack_spans, unpack_spans
from .database import Database, get_utc_timestamp

IMPORTED_MODEL_KIND, IMPORTED_SCORES_KIND = "imported", "scores"  # version kinds in addition to those of `ModelKind`
NO_TOOL_OUTPUT_ID = "no-tool"


def get_output_id(track_id: int) -> str:
    """Return the id of a track's output in the models that this project trains."""
    return f"track-{track_id}"


@dataclass(frozen=True)
class ModelOutput:
    id: str  # as in the version's file
    name: str  # at the time the version was created
    track: int | None  # None while the project has no track for it


@dataclass(frozen=True)
class ModelVersion:
    number: int
    uid: str  # names the model and score files, which a tuned version shares with its original
    kind: str
    created_at: str
    base_number: int | None  # the version that a quick retrain starts from while this one is active
    tuned_from_number: int | None
    outputs: tuple[ModelOutput, ...]
    rules: Mapping[int, TrackRule]  # by track id
    report: TrainingReport | None

    @property
    def can_score(self) -> bool:
        return self.kind != IMPORTED_SCORES_KIND

    @property
    def kind_description(self) -> str:
        return f"{self.kind}, tuned" if self.tuned_from_number else self.kind

    @property
    def columns_by_track_id(self) -> dict[int, int]:
        """The index of each track's column in the score array."""
        return {output.track: column for column, output in enumerate(self.outputs) if output.track is not None}

    def select_track_scores(self, scores: np.ndarray, tracks: Sequence[Track]) -> np.ndarray:
        """Convert `scores` from (samples, outputs) to (samples, tracks), with NaN for a track without an output."""
        padded = np.column_stack([scores, np.full(len(scores), np.nan, scores.dtype)])
        columns = self.columns_by_track_id
        return padded[:, [columns.get(track.id, -1) for track in tracks]]


def get_adjusted_rule(rules: Mapping[int, TrackRule], track: Track) -> TrackRule:
    """Return the rule for `track`, adjusted by the track's `sensitivity` and `smoothing`."""
    rule = replace(rules.get(track.id, TrackRule()), sensitivity=track.sensitivity)
    if track.smoothing is None:
        return rule
    return replace(rule, radius_seconds=track.smoothing, min_duration_seconds=0, confident_threshold=None)


@dataclass(frozen=True)
class TrainingRecord:
    """A version's training data. It is stored in the database, because a model file must not identify a video."""

    samples_by_video_id: Mapping[int, Spans] = field(default_factory=dict)  # including those of the base version
    label_digests: Mapping[int, str] = field(
        default_factory=dict
    )  # by track id, a hash of the track's labels and the settings
    last_origin_id: int = 0  # labels with a higher origin id were not used

    def merge(self, other: TrainingRecord) -> TrainingRecord:
        samples = dict(other.samples_by_video_id)
        for video_id, spans in self.samples_by_video_id.items():
            samples[video_id] = spans.overlay(samples.get(video_id, EMPTY_SPANS))
        origin_ids = [record.last_origin_id for record in (self, other) if record.samples_by_video_id]
        return TrainingRecord(samples, self.label_digests, max(origin_ids, default=0))


@dataclass(frozen=True)
class VersionMetadata:
    """The lineage, rules and training results to store with a new version."""

    base_number: int | None = None
    is_base: bool = False  # the new version's number replaces `base_number`
    tuned_from_number: int | None = None
    rules: Mapping[int, TrackRule] = field(default_factory=dict)
    report: TrainingReport | None = None
    training_record: TrainingRecord = field(default_factory=TrainingRecord)


class VersionRepository:
    def __init__(self, database: Database) -> None:
        self._db = database
        self.directory = database.path.parent / "models"

    def __iter__(self) -> Iterator[ModelVersion]:
        return (self[number] for number in self._db.fetch_column("SELECT version FROM models ORDER BY version"))

    def __getitem__(self, number: int) -> ModelVersion:
        query = "SELECT uid, kind, time, base, tuned_from, report FROM models WHERE version = ?"
        rows = self._db.fetch_rows(query, min(max(number, -1), 2**62))  # clamped to fit an SQLite integer
        if not rows:
            raise ZibnetError(f"The project has no model version {number}.")
        uid, kind, time, base, tuned_from, report_json = rows[0]
        query = "SELECT id, name, track FROM outputs WHERE version = ? ORDER BY position"
        outputs = tuple(ModelOutput(*row) for row in self._db.fetch_rows(query, number))
        query = "SELECT track, reach, high, low, shortest, sure FROM rules WHERE version = ?"
        rules = {track_id: TrackRule(*fields) for track_id, *fields in self._db.fetch_rows(query, number)}
        report = TrainingReport.from_dict(json.loads(report_json)) if report_json else None
        return ModelVersion(number, uid, kind, time, base, tuned_from, outputs, rules, report)

    @property
    def active(self) -> ModelVersion | None:
        """The model version that drafts the videos.

        Returns
        -------
        ModelVersion or None
            None if the project has no model yet.
        """
        number = self._db.fetch_value("SELECT active_model FROM project")
        return None if number is None else self[number]

    def use(self, number: int) -> None:
        """Make a model version the active one. No label changes.

        Parameters
        ----------
        number : int
            The `ModelVersion.number` of an existing version.
        """
        self._db.execute("UPDATE project SET active_model = ?", self[number].number)

    def get_model_file(self, version: ModelVersion) -> Path:
        if not version.can_score:
            raise ZibnetError(f"Version {version.number} holds imported scores, not a model. Retrain, or use another.")
        return self.directory / f"{version.uid}.safetensors"

    def get_imported_scores_file(self, version_uid: str, video_uid: str) -> Path:
        """Return a path outside the cache, because imported scores cannot be recomputed."""
        return self.directory / version_uid / f"{video_uid}.npz"

    def load_model(self, version: ModelVersion) -> Model:
        return load_model(self.get_model_file(version))

    def get_backbone(self, version: ModelVersion | None) -> Backbone:
        """Return the backbone whose features are cached while `version` is active."""
        if version is not None and not version.can_score:
            version = self[version.base_number] if version.base_number else None
        return read_backbone(self.get_model_file(version)) if version else Backbone()

    def get_licence_terms(self, version: ModelVersion | None) -> str:
        return read_licence_terms(self.get_model_file(version)) if version and version.can_score else ""

    def load_with_track_output_ids(self, version: ModelVersion) -> Model:
        """Load the model with output ids from `get_output_id`, so that they match between any two versions."""
        new_ids = {}
        for column, output in enumerate(version.outputs):
            unbound_id = NO_TOOL_OUTPUT_ID if output.name == NO_TOOL else f"spare-{version.number}-{column}"
            new_ids[output.id] = unbound_id if output.track is None else get_output_id(output.track)
        return self.load_model(version).select_outputs(new_ids)

    def get_training_record(self, version: ModelVersion | None, video_id: int | None = None) -> TrainingRecord:
        """Return the training record of `version`; with `video_id`, with that video's samples only."""
        if version is None:
            return TrainingRecord()
        query = "SELECT video, spans FROM trained_samples WHERE version = ? AND video = coalesce(?, video)"
        sample_rows = self._db.fetch_rows(query, version.number, video_id)
        return TrainingRecord(
            {video_id: unpack_spans(spans) for video_id, spans in sample_rows},
            dict(self._db.fetch_rows("SELECT track, digest FROM trained_labels WHERE version = ?", version.number)),
            self._db.fetch_value("SELECT origins_so_far FROM models WHERE version = ?", version.number),
        )

    def add(self, model: Model, kind: ModelKind | str, metadata: VersionMetadata) -> ModelVersion:
        """Store `model`, whose output ids come from `get_output_id`. Its file is written before its row."""
        uid, content = generate_uid(), serialize_model(copy_backbone_into(self.directory, model))
        write_atomically(self.directory / f"{uid}.safetensors", content)
        with self._db.transaction():
            track_id_by_output_id = {
                get_output_id(track_id): track_id for track_id in self._db.fetch_column("SELECT id FROM tracks")
            }
            outputs = [
                ModelOutput(key, name, track_id_by_output_id.get(key)) for key, name in model.output_names.items()
            ]
            return self.insert_version(uid, kind, outputs, metadata)

    def update_report(self, version: ModelVersion, report: TrainingReport) -> None:
        """Replace the report, to add results that can only be measured after `version` is stored."""
        self._db.update("models", version.number, report=json.dumps(report.to_dict()))

    def insert_version(
        self, uid: str, kind: str, outputs: Sequence[ModelOutput], metadata: VersionMetadata
    ) -> ModelVersion:
        record = metadata.training_record
        with self._db.transaction():
            # An imported version has no training record, but cannot depend on labels that are added later.
            max_origin_id = self._db.fetch_value("SELECT coalesce(max(id), 0) FROM origins")
            columns = {
                "base": metadata.base_number,
                "tuned_from": metadata.tuned_from_number,
                "report": json.dumps(metadata.report.to_dict()) if metadata.report else None,
                "origins_so_far": record.last_origin_id if record.samples_by_video_id else max_origin_id,
            }
            number = self._db.insert("models", uid=uid, kind=kind, time=get_utc_timestamp(), **columns)
            if metadata.is_base:
                self._db.update("models", number, base=number)
            for position, output in enumerate(outputs):
                self._db.insert("outputs", version=number, position=position, **vars(output))
            # The SELECTs skip videos and tracks that were deleted during the retrain.
            self._db.execute_many(
                "INSERT INTO rules (version, track, reach, high, low, shortest, sure) "
                "SELECT ?, id, ?, ?, ?, ?, ? FROM tracks WHERE id = ?",
                # The first five fields, in the order that `__getitem__` reads; `sensitivity` is stored per track.
                ((number, *astuple(rule)[:5], track_id) for track_id, rule in metadata.rules.items()),
            )
            self._db.execute_many(
                "INSERT INTO trained_samples (version, video, spans) SELECT ?, id, ? FROM videos WHERE id = ?",
                ((number, pack_spans(spans), video_id) for video_id, spans in record.samples_by_video_id.items()),
            )
            self._db.execute_many(
                "INSERT INTO trained_labels (version, track, digest) SELECT ?, id, ? FROM tracks WHERE id = ?",
                ((number, digest, track_id) for track_id, digest in record.label_digests.items()),
            )
        return self[number]


def generate_uid() -> str:
    return uuid.uuid4().hex[:16]
