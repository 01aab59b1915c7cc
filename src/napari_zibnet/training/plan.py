"""Planning a retrain: its tracks, training rows and validation rows. The functions are pure.

A plan supplies the inputs of head mixing (see `ancestry.py`), with these invariants:

1. `learned_tracks` are the tracks with at least `_MIN_SAMPLES_PER_STATE` present and as many absent samples. A quick
   retrain adds each of the examples' tracks that the base model has. The new head's outputs are these, then No Tool.
2. `retained_track_ids` is empty for a deep or paper retrain. For a quick one it is `history.retainable_track_ids`
   minus the tracks whose label digest differs from the recorded one. A digest covers the track's labels and the
   settings `stratify`, `psi` and `seed`. A track outside the examples, such as a retired one, has no new digest, and
   so is retained.
3. A track can be both learned and retained. The new head then trains on it, with a mixing weight of 0.
4. `is_warm_start` is true exactly when the retrain is quick, the latest head's tracks are `learned_tracks`, their
   digests over the previously labelled samples are unchanged, and at most `MAX_WARM_START_NEW_FRACTION` of the final
   rows are new. So the head of a warm start has never trained on a label of these tracks that was since withdrawn.
5. `trial_mask` is a subset of `final_mask`, and has no row with a validation label. It is empty exactly when `basis` is
   `TRAINED`. With any other basis, `validation_labels` holds no label that the active or the base version trained on.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ..errors import ZibnetError
from ..project.versions import NO_TOOL_OUTPUT_ID, TrainingRecord, get_output_id
from ..tracks.smoothing import DEFAULT_RADIUS_SECONDS, compute_radius_samples
from ..tracks.spans import ABSENT, PRESENT, UNREVIEWED
from ..tracks.stratification import StratificationStrategy, append_no_tool_column, stratify
from ..tracks.tools import Track, TrackGroup
from ..tracks.training_report import ValidationBasis, can_validate
from . import holdout
from .examples import TrainingExamples, encode_sample_keys
from .settings import TrainSettings

MAX_TRAINING_SAMPLES = 12_000  # 870 MB of features; more would not fit in a quick retrain's steps
MAX_WARM_START_NEW_FRACTION = 0.1  # of the training samples
_SANITY_CHECK_SAMPLES = 300  # enough to detect a broken model
_MIN_SAMPLES_PER_STATE = 3  # for each of present and absent


@dataclass(frozen=True)
class TrainingHistory:
    """The tracks and training labels of the active version and its base version."""

    base_track_ids: frozenset[int] = frozenset()
    retainable_track_ids: frozenset[int] = frozenset()  # tracks whose scores a quick retrain can preserve exactly
    latest_head_track_ids: frozenset[int] | None = None  # None if there is no head to warm-start from
    training_record: TrainingRecord = field(default_factory=TrainingRecord)


@dataclass(frozen=True, eq=False)
class TrainingPlan:
    """Each array has one row per row of `examples`, which holds only the samples that the run loads."""

    examples: TrainingExamples
    learned_tracks: tuple[Track, ...]
    retained_track_ids: frozenset[int]  # tracks whose scores must not change
    is_warm_start: bool  # whether training starts from the latest head's weights
    targets: np.ndarray  # one column per entry of `output_ids`
    is_new: np.ndarray  # rows that the training record of the history does not cover
    trial_training_mask: np.ndarray  # training rows of the trial cycle, which precedes validation
    final_training_mask: np.ndarray  # training rows of the final cycle
    validation_basis: ValidationBasis
    validation_labels: np.ndarray  # one column per track; UNREVIEWED outside the validation rows
    scored_mask: np.ndarray  # the validation rows, and the neighbours that smoothing needs
    labelled_sample_count: int
    training_record: TrainingRecord
    advice: tuple[str, ...]

    @property
    def output_ids(self) -> tuple[str, ...]:
        return (*(get_output_id(track.id) for track in self.learned_tracks), NO_TOOL_OUTPUT_ID)


def create_training_plan(
    examples: TrainingExamples,
    history: TrainingHistory,
    settings: TrainSettings,
    sample_rate: float,
    sample_counts: Mapping[int, int],
) -> TrainingPlan:
    """Return the plan, or raise ZibnetError if there are too few labels. `sample_counts` is by video id."""
    learned_tracks, advice = _find_learnable_tracks(examples, history, settings)
    learned_ids = {track.id for track in learned_tracks}
    salt = f"{settings.stratify} {settings.psi} {settings.seed}"
    digests = examples.compute_label_digests(salt)
    record = history.training_record
    is_covered = examples.get_covered_mask(record.samples_by_video_id)
    final_mask = select_training_rows(examples, settings, learned_tracks)
    was_learned = is_covered[:, None] & (examples.origin_ids <= record.last_origin_id)
    is_validated = [track in learned_tracks and track.group == TrackGroup.TOOLS for track in examples.tracks]
    labels = np.where(is_validated, examples.states, UNREVIEWED)
    split, labels = _select_holdout(examples, labels, was_learned, is_covered, final_mask, settings.seed, sample_rate)
    trial_mask = final_mask & split.is_trainable & (split.basis != ValidationBasis.TRAINED)

    held_out = examples.select_by_keys(examples.sample_keys[split.is_held_out])
    scored_keys = _add_neighbour_keys(held_out, sample_rate, sample_counts)
    required_examples = examples.select_by_keys(np.union1d(examples.sample_keys[final_mask], scored_keys))

    def reindex_mask(mask: np.ndarray) -> np.ndarray:
        return np.isin(required_examples.sample_keys, examples.sample_keys[mask])

    required_labels = np.full(required_examples.states.shape, UNREVIEWED, np.int8)
    required_labels[reindex_mask(split.is_held_out)] = labels[split.is_held_out]
    is_quick = not (settings.deep or settings.paper)
    relabelled_ids = {track_id for track_id in digests if record.label_digests.get(track_id) != digests[track_id]}
    covered_digests = examples.compute_label_digests(salt, is_covered)
    has_only_additions = all(record.label_digests.get(key) == covered_digests[key] for key in learned_ids)
    has_few_additions = has_only_additions and (~is_covered[final_mask]).mean() <= MAX_WARM_START_NEW_FRACTION
    return TrainingPlan(
        examples=required_examples,
        learned_tracks=learned_tracks,
        retained_track_ids=history.retainable_track_ids - relabelled_ids if is_quick else frozenset(),
        is_warm_start=is_quick and has_few_additions and history.latest_head_track_ids == learned_ids,
        targets=_build_targets(required_examples, learned_tracks),
        is_new=reindex_mask(~is_covered),
        trial_training_mask=reindex_mask(trial_mask),
        final_training_mask=reindex_mask(final_mask),
        validation_basis=split.basis,
        validation_labels=required_labels,
        scored_mask=np.isin(required_examples.sample_keys, scored_keys),
        labelled_sample_count=len(examples),
        training_record=TrainingRecord(examples.get_coverage(), digests),
        advice=advice,
    )


def _find_learnable_tracks(
    examples: TrainingExamples, history: TrainingHistory, settings: TrainSettings
) -> tuple[tuple[Track, ...], tuple[str, ...]]:
    """Return the tracks to learn, and advice on the labels that the other tracks lack."""
    states_by_track = dict(zip(examples.tracks, examples.states.T, strict=True))
    shortages = {track: text for track, states in states_by_track.items() if (text := _format_shortage(track, states))}
    tools = {track for track in examples.tracks if track.group == TrackGroup.TOOLS}
    labelled_tracks = {track for track, states in states_by_track.items() if (states != UNREVIEWED).any()}
    base_tracks = {track for track in examples.tracks if track.id in history.base_track_ids and not settings.paper}
    if settings.deep and (tool_advice := [text for track, text in shortages.items() if track in base_tracks & tools]):
        reason = "A deep retrain changes how every tool is seen, so each needs labelled seconds."
        raise ZibnetError(" ".join([reason, *tool_advice]))
    unlearned_tracks = shortages.keys() - (() if settings.deep else base_tracks)
    learned_tracks = tuple(track for track in examples.tracks if track not in unlearned_tracks)
    advised_tracks = unlearned_tracks & (tools | base_tracks | labelled_tracks)
    advice = [text for track, text in shortages.items() if track in advised_tracks]
    if labelled_tracks.isdisjoint(learned_tracks):
        raise ZibnetError(
            "Too little to learn from. Correct or confirm some seconds first: for at least one tool, "
            f"{_MIN_SAMPLES_PER_STATE} where it is present and {_MIN_SAMPLES_PER_STATE} where it is absent. "
            + " ".join(advice if len(examples) else [])
        )
    return learned_tracks, tuple(f"Not learned yet, {line}" for line in advice)


def _format_shortage(track: Track, states: np.ndarray) -> str | None:
    """Return a sentence that requests the labels that `track` lacks, or None if it has enough."""
    counts = {"present": int((states == PRESENT).sum()), "absent": int((states == ABSENT).sum())}
    missing_counts = {state: _MIN_SAMPLES_PER_STATE - count for state, count in counts.items()}
    requests = [f"{count} more where it is {state}" for state, count in missing_counts.items() if count > 0]
    return f"{track.name}: label {' and '.join(requests)}." if requests else None


def select_training_rows(
    examples: TrainingExamples, settings: TrainSettings, learned_tracks: tuple[Track, ...]
) -> np.ndarray:
    """Return a mask of each track group's stratified sample and all corrections, capped with corrections first."""
    random_keys = np.empty(len(examples))
    for video_id, samples, rows in examples.iter_videos():
        random_keys[rows] = np.random.default_rng([settings.seed, video_id]).random(samples[-1] + 1)[samples]
    is_selected = examples.is_correction.copy()
    for group in {track.group for track in learned_tracks}:
        states = examples.states[:, [track.group == group for track in examples.tracks]]
        strategy = settings.stratify if group == TrackGroup.TOOLS else StratificationStrategy.LABEL_SET
        is_selected[stratify(states, StratificationStrategy(strategy), settings.psi, random_keys)] = True
    sort_keys = (random_keys - examples.is_correction)[is_selected]
    rows_by_priority = np.flatnonzero(is_selected)[np.argsort(sort_keys)]
    is_selected[rows_by_priority[MAX_TRAINING_SAMPLES:]] = False
    return is_selected


def _select_holdout(
    examples: TrainingExamples,
    labels: np.ndarray,
    was_learned: np.ndarray,
    is_covered: np.ndarray,
    final_mask: np.ndarray,
    seed: int,
    sample_rate: float,
) -> tuple[holdout.Holdout, np.ndarray]:
    """Return the least biased split that has enough labels, and the (rows, tracks) labels to validate it on.

    `was_learned` marks the entries of `labels` in the old model's training record, and `is_covered` the rows in it.
    """
    unseen_labels = np.where(was_learned, UNREVIEWED, labels)
    is_seen = is_covered & (unseen_labels == UNREVIEWED).all(axis=1)
    sample_keys, gap_sample_count = examples.sample_keys, math.ceil(DEFAULT_RADIUS_SECONDS * sample_rate)
    candidates = (
        holdout.hold_out_spot_checks(sample_keys, examples.is_spot_checked & ~is_covered, gap_sample_count),
        holdout.hold_out_videos(examples.video_ids, sample_keys, is_covered, seed),
        holdout.hold_out_time_blocks(sample_keys, is_seen, gap_sample_count, seed),
    )
    for candidate in candidates:
        if (final_mask & candidate.is_trainable).any() and can_validate(unseen_labels[candidate.is_held_out]).any():
            return candidate, unseen_labels
    # Nothing can be held out. Validating on training rows still detects a model that is worse even on those.
    fraction, rng = _SANITY_CHECK_SAMPLES / max(int(final_mask.sum()), 1), np.random.default_rng(seed)
    check_mask = holdout.select_random_blocks(sample_keys, final_mask, 2 * gap_sample_count, fraction, rng)
    check_mask &= can_validate(labels[check_mask]).any()
    return holdout.Holdout(ValidationBasis.TRAINED, check_mask, final_mask), labels


def _add_neighbour_keys(held_out: TrainingExamples, sample_rate: float, sample_counts: Mapping[int, int]) -> np.ndarray:
    """Return the sorted keys of `held_out` and of all samples within the default smoothing radius of one."""
    radius = compute_radius_samples(DEFAULT_RADIUS_SECONDS, sample_rate)
    sample_keys = [held_out.sample_keys]
    for video_id, samples, _ in held_out.iter_videos():
        neighbours = samples[:, None] + np.arange(-radius, radius + 1)
        sample_keys.append(encode_sample_keys(video_id, neighbours.clip(0, sample_counts[video_id] - 1).ravel()))
    return np.unique(np.concatenate(sample_keys))


def _build_targets(examples: TrainingExamples, learned_tracks: tuple[Track, ...]) -> np.ndarray:
    tool_states = examples.states[:, [track.group == TrackGroup.TOOLS for track in examples.tracks]]
    learned_states = examples.states[:, [track in learned_tracks for track in examples.tracks]]
    return np.column_stack([learned_states, append_no_tool_column(tool_states)[:, -1]])
