"""A starter's accuracy before and after a retrain: on unlabelled samples, and on other operations."""

from pathlib import Path

import numpy as np
from common import (
    WORK_DIRECTORY,
    create_parser,
    create_unlabelled_project,
    get_whole_video,
    load_ground_truth,
    write_sample_states,
)
from guided_review import Annotator
from learning_curve import compute_mean_ap, select_corrections

from napari_zibnet import Project, analyze, retrain
from napari_zibnet.api.project import get_store
from napari_zibnet.tracks.labels import LabelSource
from napari_zibnet.tracks.spans import UNREVIEWED

RUNS = [("mistakes only", 10), ("one tool, present only", 10), ("all tools", 48), ("guided review", None)]


def simulate_labelling(project: Project, kind: str, count: int | None, truth: np.ndarray) -> None:
    if count is None:
        Annotator(project, "whole41", truth).run_guided_review()
        return
    video, scores = project.videos["whole41"], project.scores("whole41").to_numpy()
    states = np.where(select_corrections(kind, count, truth, scores, 0), truth, UNREVIEWED)
    write_sample_states(project, video, states, LabelSource.CORRECTED)


def evaluate_unlabelled_samples(project: Project, truth: np.ndarray) -> str:
    is_unlabelled = (get_store(project).get_sample_states(project.videos["whole41"]) == UNREVIEWED).all(axis=1)
    wrong_count = (project.tracks("whole41")[project.tools.names].to_numpy(bool, na_value=False) != truth).sum()
    mean_ap = compute_mean_ap(truth[is_unlabelled], project.scores("whole41").to_numpy()[is_unlabelled])
    return f"mAP {mean_ap:.3f}, {wrong_count} wrong cells"


def evaluate_other_videos(data_directory: Path, starter: Path, model: Path) -> str:
    videos = sorted((data_directory / "clips").glob("*.mp4"))
    videos += [data_directory / "more-frames" / "videos" / f"frames{number}.mp4" for number in ("08", "10")]
    with create_unlabelled_project(videos, starter, 1) as project:
        project.models.import_file(model)
        analyze(project)
        scores = np.concatenate([project.scores(video.stem)[: len(load_ground_truth(video))] for video in videos])
    truth = np.concatenate([load_ground_truth(video) for video in videos])
    return f"mAP {compute_mean_ap(truth, scores):.3f}, {((scores >= 0.5) != truth).sum()} of {truth.size} cells wrong"


if __name__ == "__main__":
    parser = create_parser(__doc__)
    parser.add_argument("model", type=Path)
    arguments = parser.parse_args()
    data_directory, starter, retrained_file = arguments.data, arguments.model, WORK_DIRECTORY / "retrained.safetensors"
    operation = get_whole_video(data_directory, "whole41")
    truth = load_ground_truth(operation)
    print("Elsewhere, the starter:", evaluate_other_videos(data_directory, starter, starter))
    for kind, count in RUNS:
        with create_unlabelled_project([operation], starter, 0.25) as project:
            simulate_labelling(project, kind, count, truth)
            baseline_text, version = (
                evaluate_unlabelled_samples(project, truth),
                retrain(project).version,
            )
            project.models.use(version.number)
            analyze(project)
            print(f"{kind}: before, {baseline_text}; after, {evaluate_unlabelled_samples(project, truth)}")
            project.models.export(version, retrained_file, overwrite=True)
        print("  Elsewhere:", evaluate_other_videos(data_directory, starter, retrained_file), flush=True)
