"""Storing a planned import atomically, as one edit."""

import shutil
from collections.abc import Generator, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress

import numpy as np

from ...errors import Remedy, ZibnetError
from ...project.cache import save_scores
from ...project.database import Database
from ...project.edit_rules import enforce_exclusive_phases
from ...project.flags import get_flagged_frames
from ...project.history import Edit, LabelWrite
from ...project.store import Store
from ...project.versions import (
    IMPORTED_SCORES_KIND,
    ModelOutput,
    ModelVersion,
    VersionMetadata,
    generate_uid,
    get_output_id,
)
from ...project.video_repository import VideoRecord
from ...tracks.phases import CHOLEC80_PHASES
from ...tracks.tools import TrackGroup
from .plan import ImportPlan, compute_video_diffs


class _DryRunRollbackError(Exception):
    """Raised to roll back the transaction of a successful dry run."""


def apply_import(
    project: Store, plan: ImportPlan, *, overwrite: bool = False, keep_existing: bool = False, dry_run: bool = False
) -> Edit | None:
    """Store `plan` as one undo step. Conflicting labels raise unless `overwrite` or `keep` is set.

    A `dry_run` performs the import and rolls it back, so it raises the same errors.
    """
    if overwrite and keep_existing:
        raise ZibnetError("Labels that differ cannot be both overwritten and kept.", Remedy.CHOOSE_CONFLICT_POLICY)
    if not dry_run:
        with _open_transaction(project) as rollback_stack:
            return _store_plan(project, plan, rollback_stack, overwrite=overwrite, keep_existing=keep_existing)
    # Use a separate connection: the project's would count the changes and trigger a backup.
    with closing(Database(project.database.path)) as database, suppress(_DryRunRollbackError):
        dry_run_store = Store(database).with_layer(project.layer, project.history.session)
        with _open_transaction(dry_run_store) as rollback_stack:
            _store_plan(dry_run_store, plan, rollback_stack, overwrite=overwrite, keep_existing=keep_existing)
            raise _DryRunRollbackError
    return None


@contextmanager
def _open_transaction(project: Store) -> Generator[ExitStack]:
    """Open a transaction, and yield a stack whose callbacks run only if it does not commit."""
    with ExitStack() as rollback_stack:
        with project.database.transaction():
            yield rollback_stack
        rollback_stack.pop_all()


def _store_plan(
    project: Store, plan: ImportPlan, rollback_stack: ExitStack, *, overwrite: bool, keep_existing: bool
) -> Edit | None:
    _add_tracks(project, plan)
    if plan.scores:
        project.models.use(_store_scores(project, plan.scores, rollback_stack).number)
    phase_ids = [track.id for track in project.tools.get_user_tracks() if track.group == TrackGroup.PHASES]
    if plan.reader_name:
        project = project.with_layer(project.layers.get_or_create_layer(plan.reader_name))
    writes = [*_iter_label_writes(project, plan, overwrite=overwrite, keep_existing=keep_existing)]
    for video, flags in plan.flags.items():
        new_flags = flags if overwrite else flags.subtract(get_flagged_frames(project, video))
        address = project.history.get_label_address(video.id, project.tools.get_flags_track_id())
        writes.append(LabelWrite(address, new_flags.states, new_flags))
    origins = {origin_id: origin for origin, origin_id in plan.origins.items()}
    # Bypass `Store.apply`: an import is never an adjudication, and a dry run must not trigger a backup.
    return project.history.apply_edit("Import", enforce_exclusive_phases(writes, phase_ids), origins)


def _add_tracks(project: Store, plan: ImportPlan) -> None:
    for name in plan.new_tools.values():
        if not project.tools.find(name):
            project.tools.add(name)
    for name in plan.new_phases.values():
        if project.tools.find(name):
            continue
        existing_roles = [track.role for track in project.tools.get_user_tracks() if track.group == TrackGroup.PHASES]
        role = project.tools.add(name, group=TrackGroup.PHASES).role
        # Insert a Cholec80 phase before the existing phases that follow it in the standard order.
        later_roles = CHOLEC80_PHASES[CHOLEC80_PHASES.index(role) + 1 :] if role else ()
        if indices := [index for index, other_role in enumerate(existing_roles) if other_role in later_roles]:
            project.tools.move(name, indices[0])


def _iter_label_writes(
    project: Store, plan: ImportPlan, *, overwrite: bool, keep_existing: bool
) -> Iterator[LabelWrite]:
    for video in plan.tracks:
        # Recompute the diffs, because the stored labels may have changed since planning.
        for name, diff in compute_video_diffs(project, plan, video).items():
            if len(diff.conflicts) and not (overwrite or keep_existing):
                raise ZibnetError(
                    f"Nothing was imported: the labels differ from {plan.layer_description}, first on {name} at frame "
                    f"{diff.conflicts.starts[0]} of {video.name}.",
                    Remedy.CHOOSE_CONFLICT_POLICY,
                )
            labels = diff.get_labels_to_write(overwrite=overwrite)
            yield LabelWrite(project.history.get_label_address(video.id, project.tools[name].id), labels.states, labels)


def _store_scores(
    project: Store, scores: Mapping[VideoRecord, Mapping[str, np.ndarray]], rollback_stack: ExitStack
) -> ModelVersion:
    """Store `scores` as a new version. If the active version is imported too, copy its other videos' scores."""
    active_version, names = project.models.active, {name for video_scores in scores.values() for name in video_scores}
    inherited_columns = active_version.columns_by_track_id if active_version and not active_version.can_score else {}
    tools = [track for track in project.tools.get_user_tracks() if track.name in names or track.id in inherited_columns]
    scores_by_video = {
        video: np.column_stack([video_scores.get(tool.name, np.full(video.samples, np.nan)) for tool in tools])
        for video, video_scores in scores.items()
    }
    if active_version and not active_version.can_score:
        for video in set(project.videos) - set(scores):
            if project.get_scores_file(video, active_version).exists():
                scores_by_video[video] = project.load_raw_scores(video, active_version, tools)
    outputs = [ModelOutput(get_output_id(tool.id), tool.name, tool.id) for tool in tools]
    metadata = VersionMetadata(active_version.base_number if active_version else None)
    version = project.models.insert_version(generate_uid(), IMPORTED_SCORES_KIND, outputs, metadata)
    scores_directory = project.get_scores_file(next(iter(scores_by_video)), version).parent
    created_directory = scores_directory if scores_directory.parent.exists() else scores_directory.parent
    rollback_stack.callback(shutil.rmtree, created_directory, ignore_errors=True)
    for video, table in scores_by_video.items():
        save_scores(project.get_scores_file(video, version), table, durable=True)
    return version
