"""Fitting the active model's track rules to the project's reviewed spans."""

from dataclasses import replace

import numpy as np

from ..errors import ZibnetError
from ..project.store import Store
from ..project.versions import VersionMetadata
from ..tracks.smoothing import TrackRule
from ..tracks.spans import EMPTY_SPANS, PRESENT, UNREVIEWED
from ..tracks.tuning import fit_rule

_MAX_SAMPLE_COUNT = 40_000


def tune(project: Store) -> dict[str, TrackRule]:
    """Fit rules on reviewed samples outside the training set, activate them as a new version, and return them."""
    version, tools = project.models.active, list(project.tools)
    if version is None:
        raise ZibnetError("The project has no model or imported scores to tune.")
    training = project.models.get_training_record(version)
    true_states, scores, fitted_videos, sample_count = [], [], {}, 0
    for video in project.videos:
        states, raw_scores = project.get_sample_states(video), project.load_raw_scores(video, version, tools)
        training_samples = training.samples_by_video_id.get(video.id, EMPTY_SPANS)
        states[training_samples.get_values_at(np.arange(len(states))) == PRESENT] = UNREVIEWED
        is_usable = ((states != UNREVIEWED) & ~np.isnan(raw_scores)).any(axis=1)
        if is_usable.any():
            true_states.append(states)
            scores.append(raw_scores)
            fitted_videos[video.id] = EMPTY_SPANS
            sample_count += int(is_usable.sum())
        if sample_count >= _MAX_SAMPLE_COUNT:
            break
    fitted_rules = {}
    for column, tool in enumerate(tools):
        # Tuning was requested explicitly, so the rule may drop short segments regardless of their scores.
        current_rule = replace(version.rules.get(tool.id, TrackRule()), confident_threshold=None)
        columns = [states[:, column] for states in true_states], [raw_scores[:, column] for raw_scores in scores]
        if rule := fit_rule(*columns, project.videos.sample_rate, current_rule):
            fitted_rules[tool] = rule
    if not fitted_rules:
        raise ZibnetError(
            "Too little to tune on. It takes some minutes of analyzed video, reviewed without gaps, "
            "that the model in use did not train on."
        )
    rules = {**version.rules, **{tool.id: rule for tool, rule in fitted_rules.items()}}
    # Record the fitted videos with no samples: the weights are unchanged, but blind reads must know they were used.
    training = replace(training, samples_by_video_id={**fitted_videos, **training.samples_by_video_id})
    metadata = VersionMetadata(
        version.base_number, tuned_from_number=version.number, rules=rules, training_record=training
    )
    with project.database.transaction():
        project.models.use(project.models.insert_version(version.uid, version.kind, version.outputs, metadata).number)
    return {tool.name: rule for tool, rule in fitted_rules.items()}
