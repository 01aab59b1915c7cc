"""The number of fixes needed after smoothing and after fitted rules, on a published detector's scores."""

import numpy as np
from common import create_parser

from napari_zibnet.formats.tables.cholec80 import read_labels, read_scores
from napari_zibnet.tracks.metrics import compute_f1, count_fixes
from napari_zibnet.tracks.predictions import Predictions
from napari_zibnet.tracks.smoothing import TrackRule, to_probabilities
from napari_zibnet.tracks.tuning import fit_rule

if __name__ == "__main__":
    data_directory = create_parser(__doc__).parse_args().data
    truths, scores = [], []
    for number in (11, 12, 13):
        labels = read_labels(data_directory / "m2cai16-labels" / "test" / f"tool_video_{number}.txt")
        score_table = read_scores(data_directory / "m2cai16-scores" / f"tool_video_{number}_pred.txt")
        _, label_rows, score_rows = np.intersect1d(labels.frames, score_table.frames, return_indices=True)
        truths.append(labels.values[label_rows])
        scores.append(to_probabilities(score_table.values[score_rows]))  # as an import stores them
    columns = range(len(labels.tool_names))

    def fit_rules_without(held_out: int) -> list[TrackRule]:
        training_indices = [index for index in range(3) if index != held_out]
        return [
            fit_rule(
                [truths[index][:, column] for index in training_indices],
                [scores[index][:, column] for index in training_indices],
                1,
                TrackRule(confident_threshold=None),
            )
            or TrackRule()
            for column in columns
        ]

    print(
        "Empty tracks:",
        sum(count_fixes(truth[:, column], truth[:, column] < 0) for truth in truths for column in columns),
        "fixes",
    )
    rule_factories = {
        "raw": lambda _: [TrackRule(radius_seconds=0)] * 7,
        "centered": lambda _: [TrackRule(radius_seconds=5, confident_threshold=None)] * 7,
        "default": lambda _: [TrackRule()] * 7,
        "fitted": fit_rules_without,
    }
    for name, get_rules in rule_factories.items():
        predictions = [
            Predictions.from_raw_scores(raw_scores, get_rules(index), 1).is_present
            for index, raw_scores in enumerate(scores)
        ]
        fix_count = sum(
            count_fixes(truth[:, column], predicted[:, column])
            for truth, predicted in zip(truths, predictions, strict=True)
            for column in columns
        )
        all_true, all_predicted = np.concatenate(truths), np.concatenate(predictions)
        mean_f1 = np.mean(list(map(compute_f1, all_true.T, all_predicted.T, strict=True)))
        print(f"{name}: {fix_count} fixes, {(all_true != all_predicted).sum()} wrong cells, mean F1 {mean_f1:.3f}")
