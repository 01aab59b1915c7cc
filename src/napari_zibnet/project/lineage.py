"""Finds the model versions that may depend on a video's labels, and so must not draft its blind second read."""

from collections.abc import Sequence

from ..model.scorer import ModelKind
from ..tracks.imbalance import NO_TOOL
from ..tracks.tools import DEFAULT_TOOLS, OUT_OF_BODY
from .database import Database
from .versions import IMPORTED_MODEL_KIND, IMPORTED_SCORES_KIND, ModelVersion

_STARTER_OUTPUT_NAMES = {*DEFAULT_TOOLS, OUT_OF_BODY, NO_TOOL}


def find_dependent_versions(database: Database, versions: Sequence[ModelVersion], video_id: int) -> set[int]:
    """Return the numbers of the versions whose weights or rules may derive from the video's labels.

    `versions` are all of the project's, oldest first. A version's own training record is not enough: it lists the
    labels that existed at its retrain, not those that trained its inherited heads and rules.
    """
    trained = set(database.fetch_column("SELECT version FROM trained_samples WHERE video = ?", video_id))
    created_after_labels = _find_versions_after_first_edit(database, video_id)
    is_edited = bool(database.fetch_value("SELECT 1 FROM changes WHERE video = ? LIMIT 1", video_id))
    dependent: set[int] = set()
    for index, version in enumerate(versions):
        earlier = versions[:index]
        # The training data of an imported version is unknown.
        is_import = version.kind in (IMPORTED_MODEL_KIND, IMPORTED_SCORES_KIND) and not version.tuned_from_number
        if (
            version.number in trained
            or (is_import and version.number in created_after_labels)
            or (is_edited and _has_format_1_rules(version, earlier))
            or not dependent.isdisjoint(_get_possible_parents(version, earlier))
        ):
            dependent.add(version.number)
    return dependent


def _find_versions_after_first_edit(database: Database, video_id: int) -> set[int]:
    """Return the version numbers. Timestamps are whole seconds, so origin ids decide the order within a second."""
    query = (
        "WITH video_edits AS (SELECT edit FROM changes WHERE video = ?) SELECT version FROM models "
        "WHERE time > (SELECT min(time) FROM edits WHERE id IN video_edits) "
        "OR origins_so_far >= (SELECT min(id) FROM origins WHERE edit IN video_edits)"
    )
    return set(database.fetch_column(query, video_id))


def _has_format_1_rules(version: ModelVersion, earlier: Sequence[ModelVersion]) -> bool:
    """Return whether `version` was tuned in format 1, which stored neither the time nor the videos of a tuning.

    Those rules have no `confident_threshold`. In later formats, only a tuned version introduces such a rule.
    """
    may_inherit_tuning = any(other.tuned_from_number for other in (*earlier, version))
    return not may_inherit_tuning and any(rule.confident_threshold is None for rule in version.rules.values())


def _get_possible_parents(version: ModelVersion, earlier: Sequence[ModelVersion]) -> set[int | None]:
    if version.tuned_from_number:
        return {version.tuned_from_number}
    if not version.can_score:
        return {version.base_number}  # the base version's backbone computes the features of the live draft
    starter_output_count = len({output.name for output in version.outputs} & _STARTER_OUTPUT_NAMES)
    if version.kind == ModelKind.STARTER and len(version.outputs) == starter_output_count:
        return set()
    # It inherits from the version that was active when it was created, which is not recorded.
    return {other.number for other in earlier if other.can_score}
