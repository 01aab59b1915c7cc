"""Retrain on two whole operations with no starter, and score the third. Other options go to `zibnet train`.

It uses only the command line, so that another release can be compared with this one.
"""

import json
import os
import resource
import shutil

from common import (
    WORK_DIRECTORY,
    create_empty_directory,
    create_parser,
    create_unlabelled_project,
    get_whole_video,
    run_cli,
)

PSI = 75  # the default, at a quarter of its sample rate


def get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    parser = create_parser(__doc__)
    parser.add_argument("--source", help="the src directory of another release")
    arguments, train_options = parser.parse_known_args()
    *training_videos, held_out = videos = [
        get_whole_video(arguments.data, f"whole{number}") for number in ("01", "03", "41")
    ]
    if not (cache_directory := WORK_DIRECTORY / "cache-default-None").exists():
        create_unlabelled_project(videos, None, 0.25).close()
    if arguments.source:
        os.environ["PYTHONPATH"] = arguments.source
    work_directory = create_empty_directory("deep" + "".join(train_options))
    project = work_directory / "project"
    run_cli("init", project, "--no-starter", "--sample-rate", 0.25)
    shutil.copytree(cache_directory, project / "cache", copy_function=os.link)
    for video in training_videos:  # copied without their phase labels, which release 0.1 does not train on
        shutil.copy(
            arguments.data / "whole" / "tool_annotations" / f"{video.stem}-tool.txt",
            work_directory / f"{video.stem}.txt",
        )
        run_cli("add", project, shutil.copy(video, work_directory))
    start_seconds = get_child_cpu_seconds()
    run_cli("train", project, "--psi", PSI, *train_options)
    minutes = (get_child_cpu_seconds() - start_seconds) / 60
    run_cli("predict", held_out, "--project", project, "--smoothing", "none", "--out", work_directory / "scores")
    truth_file = arguments.data / "whole" / "tool_annotations" / f"{held_out.stem}-tool.txt"
    result = json.loads(run_cli("evaluate", truth_file, work_directory / "scores", "--json"))
    ap_text = " ".join(f"{tool} {ap:.2f}" for tool, ap in result["ap"].items())
    model_megabytes = sum(file.stat().st_size for file in (project / "models").iterdir()) / 1e6
    print(
        f"mAP {result['map']:.3f} ({ap_text}); {minutes:.1f} min of one core; the model takes {model_megabytes:.1f} MB"
    )
