"""Import and export of model files."""

from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import Remedy, ZibnetError
from ..files import write_atomically
from ..model.scorer import Model, ModelKind
from ..model.storage import STARTER_FILE, load_model, read_backbone, serialize_model
from ..tracks.imbalance import NO_TOOL
from ..tracks.tools import OUT_OF_BODY, Track, TrackGroup, to_name_key
from .database import Database
from .track_repository import TrackRepository
from .versions import (
    IMPORTED_MODEL_KIND,
    NO_TOOL_OUTPUT_ID,
    ModelVersion,
    VersionMetadata,
    VersionRepository,
    get_output_id,
)


@dataclass(frozen=True)
class ModelImportPlan:
    """A model to import, and its effect on the tracks that only the active version predicts.

    The active version's outputs are merged in for `retained_tracks`; `lost_tracks` lose their drafts.
    """

    model: Model
    kind: str
    retained_tracks: tuple[Track, ...] = ()
    lost_tracks: tuple[Track, ...] = ()

    @property
    def has_lost_tools(self) -> bool:
        return any(track.group == TrackGroup.TOOLS for track in self.lost_tracks)

    @property
    def loss_message(self) -> str:
        if not self.lost_tracks:
            return ""
        names = ", ".join(track.name for track in self.lost_tracks)
        return (
            f"That model does not know {names}, and cannot be combined with the version in use, so their drafts go. "
            "Labels stay, a retrain learns them again, and you can return to the earlier version."
        )


class ModelRepository(VersionRepository):
    """The model versions, with import and export: the only operations here that match outputs to tracks by name."""

    def __init__(self, database: Database, tracks: TrackRepository) -> None:
        super().__init__(database)
        self._tracks = tracks

    def export(self, version: ModelVersion, path: str | Path, *, overwrite: bool = False) -> None:
        """Write a model version to one file, with each output named after its track's current name.

        Parameters
        ----------
        version : ModelVersion
            The version to export, such as ``project.models.active``.
        path : str or Path
            The safetensors file to write.
        overwrite : bool, default False
            Whether to replace an existing file instead of raising `ZibnetError`.
        """
        path = Path(path)
        if path.exists() and not overwrite:
            raise ZibnetError(f"{path} already exists.", Remedy.OVERWRITE)
        track_names = {track.id: track.name for track in self._tracks.get_user_tracks()}
        names = {output.id: track_names[output.track] for output in version.outputs if output.track is not None}
        used_name_keys = set(map(to_name_key, names.values()))
        # Drop an unbound output if a track has since been given its name.
        for output in version.outputs:
            if output.track is None and to_name_key(output.name) not in used_name_keys:
                names[output.id] = output.name
        model = self.load_model(version).select_outputs({output_id: output_id for output_id in names})
        renamed_model = replace(model, output_names={output_id: names[output_id] for output_id in model.output_ids})
        write_atomically(path, serialize_model(renamed_model, include_backbone=True))

    def import_file(self, path: str | Path, *, accept_loss: bool = False) -> ModelVersion:
        """Add an exported model as a new version, and make it the active one.

        Parameters
        ----------
        path : str or Path
            The model file. Its outputs are matched to the project's tracks by name.
        accept_loss : bool, default False
            Whether to continue, instead of raising `ZibnetError`, if tools that the active version predicts would
            lose their drafts. Labels are never affected.

        Returns
        -------
        ModelVersion
            The new version.
        """
        return self.apply_import(self.plan_import(Path(path)), accept_loss=accept_loss)

    @property
    def has_newer_starter(self) -> bool:
        """Whether the project has starter versions, but none with the backbone of the installed starter."""
        backbone_keys = {self.get_backbone(version).key for version in self if version.kind == ModelKind.STARTER}
        return bool(backbone_keys) and read_backbone(STARTER_FILE).key not in backbone_keys

    def plan_import(self, path: Path = STARTER_FILE) -> ModelImportPlan:
        model = load_model(path)
        matched_ids = {track.id for name in model.output_names.values() if (track := self._tracks.find(name))}
        if not matched_ids:
            names = ", ".join(name for name in model.output_names.values() if name != NO_TOOL)
            raise ZibnetError(f"{path.name} knows none of this project's tools; it has {names}.")
        active, kind = self.active, ModelKind.STARTER if path == STARTER_FILE else IMPORTED_MODEL_KIND
        unmatched_ids = active.columns_by_track_id.keys() - matched_ids if active else set()
        unmatched_tracks = tuple(track for track in self._tracks.get_user_tracks() if track.id in unmatched_ids)
        if active and active.can_score and self.get_backbone(active).key == model.backbone.key:
            return ModelImportPlan(model, kind, retained_tracks=unmatched_tracks)
        return ModelImportPlan(model, kind, lost_tracks=tuple(track for track in unmatched_tracks if not track.retired))

    def apply_import(self, plan: ModelImportPlan, *, accept_loss: bool = False) -> ModelVersion:
        if plan.has_lost_tools and not accept_loss:
            raise ZibnetError(plan.loss_message, Remedy.ACCEPT_DRAFT_LOSS)
        with self._db.transaction():
            has_out_of_body = any(track.group == TrackGroup.OUT_OF_BODY for track in self._tracks.get_user_tracks())
            provides_out_of_body = plan.kind == ModelKind.STARTER and OUT_OF_BODY in plan.model.output_names.values()
            if provides_out_of_body and not has_out_of_body and not self._tracks.find(OUT_OF_BODY):
                self._tracks.add(OUT_OF_BODY)
            model, active = self._map_outputs_to_tracks(plan.model), self.active
            # The paper's network cannot be the base of a quick retrain.
            metadata = VersionMetadata(active.base_number if active else None, model.kind != ModelKind.PAPER)
            if active and plan.retained_tracks:
                output_ids = {track.id: get_output_id(track.id) for track in plan.retained_tracks}
                model = self._merge_version_outputs(active, list(output_ids.values()), model)
                rules = {track_id: rule for track_id, rule in active.rules.items() if track_id in output_ids}
                record = replace(self.get_training_record(active), label_digests={})
                metadata = replace(metadata, rules=rules, training_record=record)
            version = self.add(model, plan.kind, metadata)
            self.use(version.number)
        return version

    def _merge_version_outputs(self, version: ModelVersion, output_ids: list[str], model: Model) -> Model:
        retained = self.load_with_track_output_ids(version).select_outputs({key: key for key in output_ids})
        # The imported heads go last, because a retrain starts from the last head.
        return replace(model.merge_outputs(retained), heads=retained.heads + model.heads)

    def _map_outputs_to_tracks(self, model: Model) -> Model:
        new_ids: dict[str, str] = {}
        for column, (output_id, name) in enumerate(model.output_names.items()):
            track = self._tracks.find(name)
            new_id = get_output_id(track.id) if track else NO_TOOL_OUTPUT_ID if name == NO_TOOL else None
            new_ids[output_id] = new_id if new_id and new_id not in new_ids.values() else f"spare-{column}"
        return model.select_outputs(new_ids)
