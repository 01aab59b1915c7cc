"""The effect of simulated corrections and a retrain on held-out operations.

For each fold, a model trained on the other operations is imported, as the starter would be. Each held-out
operation is then corrected in turn. "Elsewhere" is the fold's other operations.
"""

import shutil

import numpy as np
import pandas as pd
from common import (
    CASES,
    FOLDS,
    REPOSITORY_DIRECTORY,
    create_empty_directory,
    create_parser,
    get_case_video,
    link_operations_cache,
    load_operation_arrays,
    write_sample_states,
)

from napari_zibnet import Project, add_videos, retrain
from napari_zibnet.plots.figures import save_figure
from napari_zibnet.tracks.labels import LabelSource
from napari_zibnet.tracks.metrics import compute_curves

RUNS = [("mistakes only", count) for count in (10, 24, 48)] + [("all tools", count) for count in (10, 24, 48, 96)]
RUNS += [("one tool, present only", 10), ("one tool", 10)]


def compute_mean_ap(truth: np.ndarray, scores: np.ndarray) -> float:
    return np.mean(
        [
            compute_curves(labels, column).average_precision
            for labels, column in zip(truth.T, scores.T, strict=True)
            if labels.sum() >= 5
        ]
    )


def select_corrections(kind: str, count: int, truth: np.ndarray, scores: np.ndarray, seed: int) -> np.ndarray:
    """Return the mask of cells that the simulated annotator labels, in at most `count` samples."""
    rng, is_wrong, cells = np.random.default_rng(seed), (scores >= 0.5) != truth, np.ones(truth.shape, bool)
    is_tool = np.arange(truth.shape[1]) == rng.choice(np.flatnonzero(truth.sum(axis=0) >= 10))
    order = rng.permutation(len(truth))
    if kind == "mistakes only":
        cells, count = is_wrong, min(count, is_wrong.any(axis=1).sum() // 2)  # leaves errors for the evaluation
    elif kind.startswith("one tool"):
        cells = cells & is_tool & ((truth == 1) | (kind == "one tool"))
        order = np.argsort(-np.abs(scores - truth)[:, is_tool].ravel())
    return cells & np.isin(np.arange(len(truth)), order[cells[order].any(axis=1)][:count])[:, None]


def draw_learning_curve(figure, table: pd.DataFrame) -> None:
    rest_axes, elsewhere_axes = figure.subplots(1, 2, sharey=True)
    for kind, marker in (("all tools", "o"), ("mistakes only", "s")):
        for axes, metric in ((rest_axes, "rest"), (elsewhere_axes, "elsewhere")):
            values = table.loc[kind][metric]
            axes.plot([0, *values.index], [0, *values], marker=marker, label=kind)
            axes.set_xlabel("corrected seconds")
    rest_axes.set(title="The rest of the corrected video", ylabel="change in mAP")
    elsewhere_axes.set(title="Other operations")
    rest_axes.legend()


if __name__ == "__main__":
    parser = create_parser(__doc__)
    parser.add_argument("--own-model", action="store_true", help="keep the training labels instead of importing a base")
    arguments = parser.parse_args()
    data_directory, rows = arguments.data, []
    features, truth, cases = load_operation_arrays(data_directory)
    for fold in FOLDS:
        work_directory = create_empty_directory("learning")
        project = Project.create(work_directory / "trained", starter=False)
        link_operations_cache(data_directory, project.path)
        add_videos(project, [get_case_video(data_directory, case) for case in CASES if case not in fold])
        project.models.export(retrain(project).version, work_directory / "base.safetensors")
        if not arguments.own_model:
            project = Project.create(work_directory / "corrected", starter=False)
            link_operations_cache(data_directory, project.path)
            project.models.import_file(work_directory / "base.safetensors")
        is_in_fold = np.isin(cases, fold)
        fold_features, fold_truth = features[is_in_fold], truth[is_in_fold]
        old_scores = project.models.load_model(project.models.active).predict_scores(fold_features)[:, :7]
        for case in fold:
            video = project.add_video(shutil.copy(get_case_video(data_directory, case), work_directory))
            is_case = cases[is_in_fold] == case
            for kind, count in [RUNS[0], RUNS[-2]] if arguments.own_model else RUNS:
                cells = select_corrections(kind, count, fold_truth[is_case], old_scores[is_case], case)
                write_sample_states(project, video, np.where(cells, fold_truth[is_case], -1), LabelSource.CORRECTED)
                version = retrain(project).version
                new_scores = version.select_track_scores(
                    project.models.load_model(version).predict_scores(fold_features), list(project.tools)
                )
                project.undo()
                project.models.use(1)
                is_unlabelled = is_case.copy()
                is_unlabelled[is_case] = ~cells.any(axis=1)
                gains = [
                    compute_mean_ap(fold_truth[mask], new_scores[mask])
                    - compute_mean_ap(fold_truth[mask], old_scores[mask])
                    for mask in (is_unlabelled, ~is_case)
                ]
                wrong_counts = [
                    ((scores[is_unlabelled] >= 0.5) != fold_truth[is_unlabelled]).sum()
                    for scores in (old_scores, new_scores)
                ]
                max_unlabelled_change = np.abs(new_scores - old_scores)[:, ~cells.any(axis=0)].max(initial=0)
                rows.append((kind, count, *gains, *wrong_counts, max_unlabelled_change))
    runs = pd.DataFrame(rows, columns=["kind", "seconds", "rest", "elsewhere", "before", "after", "untouched"])
    grouped = runs.groupby(["kind", "seconds"])
    table = grouped[["rest", "elsewhere"]].mean()
    table["worst rest"], table["worst elsewhere"] = grouped.rest.min(), grouped.elsewhere.min()
    table["wrong cells left"] = grouped.after.sum() / grouped.before.sum()
    table["untouched tools moved"] = grouped.untouched.max()
    print(table.round(3).to_string())
    if not arguments.own_model:
        save_figure(
            REPOSITORY_DIRECTORY / "docs" / "images" / "learning-curve.png",
            (7, 2.8),
            lambda figure: draw_learning_curve(figure, table),
        )
