"""The quick retrain on all 1,873 samples, through each interface, compared with ten epochs of the paper's AlexNet."""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from common import create_empty_directory, create_parser, link_operations_cache, measure_seconds, run_cli
from window import open_window, run_event_loop, wait_until

from napari_zibnet import Project, TrainSettings, analyze
from napari_zibnet.gui import commands


class StopTrainingError(Exception):
    """Raised from the progress callback once enough steps are timed."""


def measure_api(directory) -> None:
    """Print the quick retrain's seconds and AlexNet's, which are extrapolated from 20 steps with random weights."""
    import torch
    from torchvision.models import alexnet

    from napari_zibnet import retrain

    times = {}

    def record_step(stage: str, done: int, total: int) -> None:
        if stage == "Training":
            times[done] = time.perf_counter()
        if len(times) == 22:
            raise StopTrainingError

    torch.save(
        {f"features.{name}": weights for name, weights in alexnet().features.state_dict().items()},
        directory / "alexnet.pth",
    )
    with Project.open(directory) as project:
        seconds = measure_seconds(lambda: (retrain(project, TrainSettings(seed=1)), analyze(project, ["case1"])))
        sample_count = project.models.active.report.trained_samples
        with suppress(StopTrainingError):
            retrain(project, TrainSettings(paper=True), alexnet_weights=directory / "alexnet.pth", progress=record_step)
    print(seconds, (times[22] - times[2]) / 20 / 32 * sample_count * 10)


if __name__ == "__main__":
    parser = create_parser(__doc__)
    parser.add_argument("--in-python", help="internal: keeps torch out of the window's process")
    arguments = parser.parse_args()
    if arguments.in_python:
        sys.exit(measure_api(Path(arguments.in_python)))
    directory = create_empty_directory("retrain")
    run_cli("init", directory, "--no-starter")
    link_operations_cache(arguments.data, directory)
    run_cli("add", directory, arguments.data / "operations")
    times = {"command line": measure_seconds(lambda: run_cli("train", directory))}
    output = subprocess.run(
        [sys.executable, __file__, "--in-python", directory], capture_output=True, check=True
    ).stdout
    times["Python, torch loaded"], alexnet_seconds = map(float, output.split())

    workspace, _ = open_window(directory)
    session = workspace.session
    wait_until(lambda: session.jobs.current_job is None)
    run_event_loop(8)  # the annotator is labelling, and the child process has loaded torch
    old_scores = session.editor.annotations.model_predictions.raw_scores
    session.train_settings = TrainSettings(seed=2)
    times["window, button to tracks"] = measure_seconds(
        lambda: (
            commands.start_retraining(session),
            wait_until(
                lambda: (session.editor.annotations.model_predictions.raw_scores != old_scores).any(axis=1).all()
            ),
        )
    )
    workspace.close()
    print(f"Ten epochs of AlexNet: {alexnet_seconds:.0f} s")
    for name, seconds in times.items():
        print(f"{name}: {seconds:.1f} s, {alexnet_seconds / seconds:.0f}x")
