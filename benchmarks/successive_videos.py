"""Wrong cells when videos are taken in turn, each with guided answers and a retrain, through the public API alone."""

import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from common import WORK_DIRECTORY, create_empty_directory, create_parser

from napari_zibnet import Project, ZibnetError, analyze, retrain

PAGE_SIZE = 12
# By data set: samples per second, the fraction of samples answered (0 is one page), and the first video counted.
PROTOCOLS = {"gynaecology": (0.02, 0, 2), "robotic": (1, 0, 1), "whole": (0.25, 0.1, 1)}


def load_truth(video: Path, frames: pd.Index) -> pd.DataFrame:
    table = pd.read_csv(video.parents[1] / "tool_annotations" / f"{video.stem}-tool.txt", sep="\t", index_col=0)
    return table.reindex(frames, method="ffill").astype(bool)


def count_wrong_cells(project: Project, name: str, truth: pd.DataFrame) -> int:
    return int((project.tracks(name)[truth.columns].fillna(False).to_numpy(bool) != truth.to_numpy()).sum())


def simulate_study(arguments, seed: int) -> pd.DataFrame:
    """Return a row of wrong-cell counts for each video. `seed` sets their order and the wrong answers."""
    (sample_rate, answered_fraction, _), rng = PROTOCOLS[arguments.set], np.random.default_rng(seed)
    videos = sorted((arguments.data / arguments.set / "videos").iterdir())
    tools = [arguments.prefix + tool for tool in load_truth(videos[0], pd.Index([0])).columns]
    cache_directory = WORK_DIRECTORY / "successive-cache"
    cache_directory.mkdir(parents=True, exist_ok=True)
    directory, rows = create_empty_directory(f"successive-{arguments.set}"), []
    with Project.create(directory, tools, starter=not arguments.no_starter, sample_rate=sample_rate) as project:
        (directory / "cache").symlink_to(cache_directory)
        order = [videos[index] for index in rng.permutation(len(videos))]
        names = [project.add_video(video).name for video in order]
        assert analyze(project) == {}
        truths = [load_truth(video, project.scores(video.stem).index).set_axis(tools, axis=1) for video in order]
        untrained_counts = [count_wrong_cells(project, *pair) for pair in zip(names, truths, strict=True)]
        for name, truth, untrained_count in zip(names, truths, untrained_counts, strict=True):
            analyze(project, [name])
            first_count = count_wrong_cells(project, name, truth)
            for _ in range(max(round(answered_fraction * len(truth) / PAGE_SIZE), 1)):
                for frame in project.questions(name, PAGE_SIZE):
                    for tool, is_present in truth.loc[frame].items():
                        is_wrong = rng.random() < arguments.wrong_answers
                        project.label(name, tool, frame, frame + 1, bool(is_present) != is_wrong)
            start, is_active = time.perf_counter(), None
            with suppress(ZibnetError):  # the first answers may be too few to learn from
                is_active = retrain(project).is_active
            analyze(project, [name])
            seconds, final_count = time.perf_counter() - start, count_wrong_cells(project, name, truth)
            rows.append((truth.sum(axis=None), untrained_count, first_count, final_count, is_active is False, seconds))
    return pd.DataFrame(rows, names, ["blank", "untrained", "first", "final", "rejected", "seconds"])


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("set", choices=PROTOCOLS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--no-starter", action="store_true")
    parser.add_argument("--prefix", default="", help="added to each tool's name, so that the starter knows none")
    parser.add_argument("--wrong-answers", type=float, default=0, help="the fraction of answers that are flipped")
    arguments = parser.parse_args()
    totals = []
    for seed in arguments.seeds:
        table = simulate_study(arguments, seed)
        print(f"Seed {seed}: first drafts {table['first'].tolist()}, final drafts {table.final.tolist()}", flush=True)
        totals.append(table.iloc[PROTOCOLS[arguments.set][2] :].sum())
    total = pd.DataFrame(totals).sum()
    print(", ".join(f"{column} {value:.0f}" for column, value in total.items()))
    print(f"Against a blank draft: first {total['first'] / total.blank:.2f}, final {total.final / total.blank:.2f}")


if __name__ == "__main__":
    main()
