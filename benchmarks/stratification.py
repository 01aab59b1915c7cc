"""The paper's three sampling strategies on whole operations: train on two, and score the third, with no starter."""

import numpy as np
from common import create_parser, create_unlabelled_project, get_whole_video, load_ground_truth

from napari_zibnet import TrainSettings, analyze, import_labels, retrain
from napari_zibnet.tracks.metrics import compute_curves, compute_f1
from napari_zibnet.tracks.stratification import StratificationStrategy

OPERATIONS = ("whole01", "whole03", "whole41")

if __name__ == "__main__":
    parser = create_parser(__doc__)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--psi", type=int, default=75, help="the paper's 300, at a quarter of its sample rate")
    arguments = parser.parse_args()
    videos = [get_whole_video(arguments.data, name) for name in OPERATIONS]
    truth = np.concatenate([load_ground_truth(video) for video in videos])
    for strategy, seed in ((strategy, seed) for strategy in StratificationStrategy for seed in range(arguments.seeds)):
        scores, presence, sample_counts = [], [], []
        for held_out in OPERATIONS:
            with create_unlabelled_project(videos, None, 0.25) as project:
                tables = [arguments.data / "whole" / "tool_annotations" / f"{name}-tool.txt" for name in OPERATIONS]
                import_labels(project, [table for table in tables if held_out not in table.name])
                sample_counts.append(
                    retrain(project, TrainSettings(strategy, arguments.psi, seed)).report.trained_samples
                )
                analyze(project, [held_out])
                scores.append(project.scores(held_out).to_numpy())
                presence.append(project.tracks(held_out).to_numpy(bool, na_value=False))
        pooled_scores, pooled_presence = np.concatenate(scores), np.concatenate(presence)
        mean_ap = np.mean(
            [
                compute_curves(labels, column).average_precision
                for labels, column in zip(truth.T, pooled_scores.T, strict=True)
            ]
        )
        mean_f1 = np.mean(list(map(compute_f1, truth.T, pooled_presence.T, strict=True)))
        wrong_count = (pooled_presence != truth).sum()
        print(
            f"{strategy}, seed {seed}: {np.mean(sample_counts):.0f} samples, mAP {mean_ap:.3f}, F1 {mean_f1:.3f},",
            wrong_count,
            "wrong",
            flush=True,
        )
