"""Retraining on all human labels of a project, validated against the active model."""

from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from ..analysis.samples import ExtractorPool
from ..analysis.scoring import create_analysis_job, run_analysis_jobs
from ..drafts.computation import DraftEngine
from ..drafts.phase_decoder import has_cholec80_model
from ..errors import ZibnetError
from ..model.scorer import ModelKind
from ..progress import ProgressCallback, ignore_progress
from ..project.store import Store
from ..project.versions import ModelVersion, VersionMetadata
from ..review.sample_selection import find_open_cells
from ..tracks.tools import TrackGroup
from ..tracks.training_report import TrackChanges, TrainingReport
from ..training.ancestry import ParentModels
from ..training.deep import DeepLearner
from ..training.examples import collect_examples
from ..training.loading import ExampleLoader
from ..training.loop import Learner
from ..training.paper import PaperLearner
from ..training.plan import create_training_plan
from ..training.quick import QuickLearner
from ..training.run import TrainingRun
from ..training.settings import TrainSettings
from ..training.validation import RetrainResult, Validator


def retrain(
    project: Store,
    settings: TrainSettings | None = None,
    *,
    alexnet_weights: Path | None = None,
    read: str | None = None,
    progress: ProgressCallback = ignore_progress,
) -> RetrainResult:
    """Store a new model version, and activate it unless validation shows a regression. Labels are not changed.

    `read` names the reader whose second read to train on; None selects the project's labels.
    """
    project, settings = project.with_layer(project.layers[read]), settings or TrainSettings()
    parents, tracks = ParentModels.from_versions(project.models), project.tools.get_active_tracks()
    if has_cholec80_model(tracks):  # tool presence predicts these phases better than image features do
        tracks = [track for track in tracks if track.group != TrackGroup.PHASES]
    last_origin_id = project.history.last_origin_id
    examples, omissions = collect_examples(project, tracks)
    sample_counts = {video.id: video.samples for video in project.videos}
    try:
        plan = create_training_plan(examples, parents.history, settings, project.videos.sample_rate, sample_counts)
    except ZibnetError as error:
        raise ZibnetError(" ".join([str(error), *omissions]), omissions[-1].remedy if omissions else None) from error
    plan = replace(plan, training_record=replace(plan.training_record, last_origin_id=last_origin_id))

    with ExtractorPool() as extractors:
        run = TrainingRun(plan, parents, settings, ExampleLoader(project, extractors, progress), progress)
        learner = _create_learner(run, alexnet_weights)
        checkpoint = run.load_checkpoint(learner) if learner.needs_checkpoints else None
        new_scores = run.train(learner, checkpoint)
        retrained = _validate_and_store(project, run, learner, new_scores)
    if checkpoint:
        checkpoint.file.unlink(missing_ok=True)
    if changes := _compute_draft_changes(project, parents.active_version, retrained.version, progress):
        project.models.update_report(retrained.version, replace(retrained.report, changes=changes))
    version = project.models[retrained.version.number]
    return RetrainResult(version, version.report or retrained.report, retrained.is_active, tuple(omissions))


def _create_learner(run: TrainingRun, alexnet_weights: Path | None) -> Learner:
    if run.settings.paper:
        return PaperLearner(run, alexnet_weights)
    return DeepLearner(run) if run.settings.deep else QuickLearner(run)


def _validate_and_store(project: Store, run: TrainingRun, learner: Learner, new_scores: np.ndarray) -> RetrainResult:
    plan, old_version, validator = run.plan, run.parents.active_version, Validator(run.plan, project.videos.sample_rate)
    scored_examples = plan.examples.select_by_keys(plan.examples.sample_keys[plan.scored_mask])
    old_scores = run.loader.load_scores(old_version, scored_examples)
    old_rules = old_version.rules if old_version else {}
    rules = validator.fit_rules(old_rules if old_version and old_version.can_score else {}, new_scores)
    predictions = validator.apply_rules(old_rules, old_scores), validator.apply_rules(rules, new_scores)
    report = TrainingReport(
        trained_samples=int(plan.final_training_mask.sum()),
        labelled_samples=plan.labelled_sample_count,
        settings=asdict(run.settings),
        basis=plan.validation_basis,
        tools=validator.compare_scores(*predictions),
        errors=validator.compare_errors(*predictions),
        advice=(*learner.advice, *plan.advice),
    )
    model = learner.build_model()
    metadata = VersionMetadata(
        base_number=old_version.base_number if old_version else None,
        is_base=model.kind == ModelKind.DEEP,
        rules=rules,
        report=report,
        # The base model may have been trained on labels that have since been cleared.
        training_record=plan.training_record.merge(run.parents.base_training_record),
    )
    with project.database.transaction():
        version = project.models.add(model, model.kind, metadata)
        if not report.is_regression:
            project.models.use(version.number)
    return RetrainResult(version, report, is_active=not report.is_regression)


def _compute_draft_changes(
    project: Store, old_version: ModelVersion | None, new_version: ModelVersion, progress: ProgressCallback
) -> TrackChanges | None:
    """Compare the two versions' drafts of the last edited video. Return None unless its features are all cached."""
    video = project.videos.find_by_id(project.history.get_last_edited_video_id() or 0)
    backbone = project.models.get_backbone(new_version)
    if video is None or old_version is None:
        return None
    if project.get_cache(video).get_feature_store(backbone.key).get_cached_fraction(video.samples) < 1:
        return None
    engine = DraftEngine()
    old_annotations = engine.load_annotations(project, video, version=old_version)
    is_unreviewed = find_open_cells(old_annotations)
    if not is_unreviewed.any():
        return None
    job = create_analysis_job(project, video, backbone, new_version)
    list(run_analysis_jobs([job], project.models.load_model(new_version), None, progress))
    new_annotations = engine.load_annotations(project, video, version=new_version)
    is_changed = (old_annotations.get_presence() != new_annotations.get_presence()) & is_unreviewed
    sample_seconds = np.diff(old_annotations.timebase.frame_edges[old_annotations.timebase.sample_edges])
    seconds_by_track = {
        track.name: float(sample_seconds[is_track_changed].sum())
        for track, is_track_changed in zip(old_annotations.tracks, is_changed.T, strict=True)
    }
    has_unreviewed_tool = is_unreviewed[:, : len(old_annotations.tools)].any(axis=1)
    return TrackChanges(float(sample_seconds[has_unreviewed_tool].sum()), seconds_by_track)
