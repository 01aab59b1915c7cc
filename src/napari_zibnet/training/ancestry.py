"""The models that a retrain builds on, and head mixing.

A model's logit for an output is the sum, over its heads, of the head's logit times the head's mixing weight for that
output. A quick retrain produces the base model's heads, followed by the project heads (those that quick retrains
trained on that base), oldest first. `ParentModels.mix_with_head` maintains these invariants:

1. For each output of the result, the mixing weights are non-negative and sum to 1.
2. The backbone and the parameters of existing heads never change. A head only loses outputs or changes its mixing
   weights, and keeps its `Head.id`, which is how base heads are told from project heads.
3. A base head's mixing weight is its weight in the base model times (1 - the sum of the project heads' weights).
   So an output of the base model with no weight in a project head scores exactly as in the base model.
4. A retained output keeps the project heads and mixing weights that it had in the previous model, so its scores do
   not change. Every other output is removed from the earlier project heads.
5. Each output has a non-zero weight in at most one project head, so retraining never compounds heads.
6. A project head whose mixing weights are all 0 is dropped. Otherwise the new head is last, and keeps its outputs of
   weight 0, so that the next retrain can warm-start from `heads[-1]`.

Invariants 1, 4 and 5 require these mixing weights of the new head, which `QuickLearner` sets: 0 for a retained output;
otherwise 1 for an output that the base model lacks, and any value from 0 to 1 for one that it has.
`plan.py` decides which outputs are retained.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ..model.backbone import Backbone
from ..model.head import Head
from ..model.scorer import Model, ModelKind
from ..project.versions import ModelVersion, TrainingRecord, VersionRepository
from .plan import TrainingHistory


@dataclass(frozen=True)
class ParentModels:
    """The models that a retrain builds on. Their output ids are those of the project's tracks."""

    active_version: ModelVersion | None
    base_model: Model | None  # the starter, a deep retrain or an imported model
    previous_model: Model | None  # the active model, if it is a quick or deep retrain of this project
    base_training_record: TrainingRecord
    history: TrainingHistory

    @staticmethod
    def from_versions(versions: VersionRepository) -> ParentModels:
        active = versions.active
        base_version = versions[active.base_number] if active and active.base_number else None
        base = versions.load_with_track_output_ids(base_version) if base_version else None
        base_record = versions.get_training_record(base_version)
        base_track_ids = frozenset(base_version.columns_by_track_id if base_version else ())
        history = TrainingHistory(
            base_track_ids, training_record=versions.get_training_record(active).merge(base_record)
        )
        if active is None or active.kind not in (ModelKind.QUICK, ModelKind.DEEP):
            return ParentModels(active, base, None, base_record, history)
        previous, columns = versions.load_with_track_output_ids(active), active.columns_by_track_id
        history = replace(history, retainable_track_ids=frozenset(columns))
        if active.kind == ModelKind.QUICK:
            head_output_ids = previous.heads[-1].output_ids
            track_ids = (track_id for track_id in columns if previous.output_ids[columns[track_id]] in head_output_ids)
            history = replace(history, latest_head_track_ids=frozenset(track_ids))
        return ParentModels(active, base, previous, base_record, history)

    @property
    def backbone(self) -> Backbone:
        return self.base_model.backbone if self.base_model else Backbone()

    @property
    def licence_terms(self) -> str:
        return self.base_model.licence_terms if self.base_model else ""

    def mix_with_head(self, new_head: Head, retained_ids: set[str], output_names: Mapping[str, str]) -> Model:
        """Return the quick model with `new_head`. `retained_ids` and the keys of `output_names` are output ids."""
        base, previous = self.base_model, self.previous_model
        base_heads = base.heads if base else ()
        retained_heads = previous.select_outputs({key: key for key in retained_ids}).heads if previous else ()
        base_head_ids = {head.id for head in base_heads}
        candidates = (*retained_heads, new_head)
        project_heads = [head for head in candidates if head.id not in base_head_ids and head.mixing_weights.any()]
        weight_sums: Counter[str] = Counter()
        for head in project_heads:
            weight_sums.update(dict(zip(head.output_ids, head.mixing_weights.tolist(), strict=True)))

        def scale_base_head(head: Head) -> Head:
            factors = np.array([1 - weight_sums[output_id] for output_id in head.output_ids], np.float32)
            return replace(head, mixing_weights=head.mixing_weights * factors)

        heads = (*map(scale_base_head, base_heads), *project_heads)
        all_names = {**(previous.output_names if previous else {}), **(base.output_names if base else {})}
        all_names.update(output_names)
        names = {output_id: all_names[output_id] for head in heads for output_id in head.output_ids}
        return Model(ModelKind.QUICK, self.backbone, heads, names, self.licence_terms)
