"""Cross-validated mAP through the command line: no starter, no smoothing. Other options go to `zibnet train`."""

import json
import shutil

import numpy as np
from common import (
    CASES,
    FOLDS,
    create_empty_directory,
    create_parser,
    get_case_video,
    link_operations_cache,
    measure_seconds,
    run_cli,
)

if __name__ == "__main__":
    parser = create_parser(__doc__)
    parser.add_argument("--folds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    arguments, train_options = parser.parse_known_args()
    data_directory, map_scores = arguments.data, []
    for seed in arguments.seeds:
        for fold in (FOLDS[index] for index in arguments.folds):
            work_directory = create_empty_directory("fold" + "".join(train_options).replace("/", "_")[:40])
            project = work_directory / "project"
            run_cli("init", project, "--no-starter")
            link_operations_cache(data_directory, project)
            run_cli("add", project, *(get_case_video(data_directory, case) for case in CASES if case not in fold))
            seconds = measure_seconds(lambda: run_cli("train", project, "--seed", seed, *train_options))  # noqa: B023
            # Copied away from their label files, and added only after training, to reuse their features.
            held_out = [shutil.copy(get_case_video(data_directory, case), work_directory) for case in fold]
            run_cli("add", project, *held_out)
            run_cli(
                "predict", *held_out, "--project", project, "--smoothing", "none", "--out", work_directory / "scores"
            )
            result = json.loads(
                run_cli(
                    "evaluate", data_directory / "operations" / "tool_annotations", work_directory / "scores", "--json"
                )
            )
            map_scores.append(result["map"])
            ap_text = " ".join(f"{tool} {ap:.2f}" for tool, ap in result["ap"].items())
            print(
                f"seed {seed}, cases {fold}: mAP {result['map']:.3f} ({ap_text}); train {seconds:.1f} s",
                flush=True,
            )
    print(f"Cross-validated mAP: {np.mean(map_scores):.3f}")
