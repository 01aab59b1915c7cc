"""Kill a process at random moments of editing, importing, analysis and training, and check that nothing is lost."""

import argparse
import random
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import count, cycle, islice
from pathlib import Path

import av
import numpy as np

from napari_zibnet import Project, TrainSettings, analyze, import_labels
from napari_zibnet.api.project import get_store
from napari_zibnet.tracks.labels import get_states_at

FRAME_COUNT, FPS = 4000, 100
TOOLS = ["Bright", "Edited", "Imported A", "Imported B"]
MAX_KILL_DELAY_SECONDS = {"edit": 0.2, "import": 0.3, "analyze": 3.0, "train": 2.0}


def print_acknowledgement(text: object) -> None:
    print(text, flush=True)


def run_worker(directory: Path, activity: str, first_step: int) -> None:
    """Repeat `activity` until killed. Each printed step number acknowledges that the step is committed."""
    project = Project.open(directory)
    if activity == "train":
        from napari_zibnet import retrain

        retrain(project)  # warm-up: the first retrain mostly imports modules
    print_acknowledgement("ready")
    for step in count(first_step):
        if activity == "edit":
            pass_index, frame = divmod(step, FRAME_COUNT)
            project.label("video", "Edited", frame, frame + 1, present=pass_index % 2 == 0)
        elif activity == "import":
            starts = range(0, FRAME_COUNT, 10)
            rows = [f"{tool},{start},{start + 10},{(start // 10 + step) % 2}" for tool in TOOLS[2:] for start in starts]
            (directory / "labels.csv").write_text("\n".join(["tool,start_frame,stop_frame,state", *rows]), "utf-8")
            import_labels(project, [directory / "labels.csv"], video="video", overwrite=True)
        elif activity == "analyze":
            shutil.rmtree(directory / "cache", ignore_errors=True)
            analyze(project)
        else:
            retrain(project, TrainSettings(seed=step))
        print_acknowledgement(step)


def create_project(directory: Path) -> np.ndarray:
    from napari_zibnet import retrain

    with av.open(str(directory / "video.mp4"), "w") as container:
        stream = container.add_stream("libx264", FPS, width=64, height=48)
        for frame in range(FRAME_COUNT):
            image = np.full((48, 64, 3), frame // 40, np.uint8)
            image[10:30, 20:40] = 255 * (frame // 500 % 2)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode())
    with Project.create(directory, TOOLS) as project:
        project.add_video(directory / "video.mp4")
        for start in range(0, FRAME_COUNT, 500):
            project.label("video", "Bright", start, start + 500, present=start // 500 % 2 == 1)
        retrain(project)
        analyze(project)
        return project.scores("video")["Bright"].to_numpy()


def verify_project(directory: Path, activity: str, acknowledged: list[int], expected_scores: np.ndarray) -> None:
    with Project.open(directory) as project:
        assert get_store(project).database.fetch_value("PRAGMA integrity_check") == "ok"
        tracks = get_store(project).get_human_labels(project.videos["video"]).tracks.values()
        states = get_states_at([track.states for track in tracks], np.arange(FRAME_COUNT))
        assert np.array_equal(states[:, 0], np.arange(FRAME_COUNT) // 500 % 2), "older labels changed"
        if activity == "edit":
            lost_steps = [
                step for step in acknowledged if states[step % FRAME_COUNT, 1] != (step // FRAME_COUNT % 2 == 0)
            ]
            assert not lost_steps, f"acknowledged edits were lost: {lost_steps}"
        imported = states[:, 2:].T
        frames = np.arange(FRAME_COUNT)
        consistent_states = [np.full(FRAME_COUNT, -1), *((frames // 10 + parity) % 2 for parity in (0, 1))]
        assert any((imported == expected).all() for expected in consistent_states), "an import was half applied"
        assert not (activity == "import" and acknowledged) or (imported >= 0).all(), "an import was lost"
        for version in project.models:
            project.models.load_model(version)
        if activity in ("analyze", "train"):
            project.models.use(1)
            get_store(project).get_scores_file(project.videos["video"], project.models[1]).unlink(missing_ok=True)
            assert analyze(project) == {}
            assert np.allclose(project.scores("video")["Bright"], expected_scores, atol=1e-5), (
                "a half-written cache was used"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--work", type=Path, help="an empty directory, for example on the network share to be tested")
    parser.add_argument("--worker", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.worker:
        return run_worker(arguments.work, arguments.worker[0], int(arguments.worker[1]))
    with tempfile.TemporaryDirectory(dir=arguments.work) as temporary_directory:
        directory, rng, step_count = Path(temporary_directory), random.Random(0), 0
        expected_scores = create_project(directory)
        for activity in islice(cycle(MAX_KILL_DELAY_SECONDS), arguments.kills):
            command = [sys.executable, __file__, "--work", str(directory), "--worker", activity, str(step_count)]
            with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
                assert process.stdout.readline() == "ready\n"
                time.sleep(rng.uniform(0, MAX_KILL_DELAY_SECONDS[activity]))
                assert process.poll() is None, f"the {activity} process ended by itself"
                process.kill()
                acknowledged = [int(line) for line in process.stdout if line.endswith("\n")]
            verify_project(directory, activity, acknowledged, expected_scores)
            step_count += len(acknowledged)
        print(f"{arguments.kills} kills after {step_count} acknowledged steps: nothing was lost.")


if __name__ == "__main__":
    main()
