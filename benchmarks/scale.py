"""Seconds for each action on projects of 1, 80 and 800 videos, with Cholec80's labels and generated video.

Every chunk of features is a link to one real chunk, so training does its usual work on repeated
features. They come from the page cache, whereas a real project would read them from disk.
"""

import json
import os
import shutil
import subprocess
import sys

import psutil
from common import (
    WORK_DIRECTORY,
    create_empty_directory,
    create_parser,
    measure_seconds,
    open_operations_project,
    run_cli,
)
from generated import create_blank_video, create_distinct_copy
from window import open_window, run_event_loop, wait_until

from napari_zibnet import Project, TrainSettings, add_videos, export_labels, stats
from napari_zibnet.api.project import get_store
from napari_zibnet.gui import commands
from napari_zibnet.model.backbone import Backbone

RETRAIN_SCRIPT = """
import json, resource, sys, time, torch
from napari_zibnet import Project, TrainSettings, retrain
torch.optim.AdamW([torch.zeros(1)])
start = time.perf_counter()
retrain(Project.open(sys.argv[1]), TrainSettings(seed=1))
print(json.dumps([time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3]))
"""


def create_project(data_directory, video_count: int):
    directory = create_empty_directory("scale")
    for number in range(video_count):
        label_file = data_directory / "cholec80-labels" / f"video{number % 80 + 1:02}-tool.txt"
        last_second = int(label_file.read_text(encoding="utf-8").split()[-8]) // 25
        video = directory / "videos" / f"video{number:03}.mp4"
        video.parent.mkdir(exist_ok=True)
        create_distinct_copy(
            create_blank_video(WORK_DIRECTORY / "blank" / f"{label_file.stem}.mp4", last_second + 1), video, number
        )
        shutil.copyfile(label_file, video.with_name(f"{video.stem}-tool.txt"))
    with Project.create(directory / "project") as project, open_operations_project(data_directory) as source:
        add_seconds = measure_seconds(lambda: add_videos(project, [directory / "videos"]))
        source_cache = get_store(source).get_cache(source.videos["case1"])
        for video in project.videos:
            cache = get_store(project).get_cache(video)
            for target_chunks, source_chunks in (
                (cache.previews, source_cache.previews),
                (
                    cache.get_feature_store(project.models.get_backbone(project.models.active).key),
                    source_cache.get_feature_store(Backbone().key),
                ),
            ):
                target_chunks.directory.mkdir(parents=True)
                template = (
                    directory / f"{target_chunks.directory.name}-{video.id // 100}.zip"
                )  # a file's link count is limited
                if not template.exists():
                    shutil.copyfile(source_chunks.directory / "00000.zip", template)
                for chunk in range(-(-video.samples // 32)):
                    os.link(template, target_chunks.directory / f"{chunk:05}.zip")
    return directory, add_seconds


def measure_project(data_directory, video_count: int) -> dict[str, float]:
    directory, add_seconds = create_project(data_directory, video_count)
    path, results = directory / "project", {"Python: add": add_seconds}
    results["Python: open"] = measure_seconds(lambda: Project.open(path).close())
    with Project.open(path) as project:
        project.label("video000", "Hook", 0, 25)
        results["Python: edit"] = measure_seconds(lambda: project.label("video000", "Hook", 50, 75))
        results["Python: stats"] = measure_seconds(lambda: stats(path))
        results["Python: export"] = measure_seconds(lambda: export_labels(project, directory / "python"))
    output = subprocess.run([sys.executable, "-c", RETRAIN_SCRIPT, path], capture_output=True, check=True).stdout
    results["Python: retrain"], results["Python: retrain, peak MB"] = json.loads(output)
    for command, *options in (("videos",), ("stats",), ("export", "--out", directory / "cli"), ("train",)):
        results[f"command: {command}"] = measure_seconds(lambda: run_cli(command, path, *options))  # noqa: B023

    workspace, results["window: open"] = open_window(path)
    session = workspace.session
    wait_until(lambda: session.jobs.current_job is None)
    run_event_loop(5)
    first_editor = session.editor
    results["window: switch video"] = measure_seconds(
        lambda: (commands.switch_video(session, 1), wait_until(lambda: session.editor is not first_editor))
    )
    wait_until(lambda: session.jobs.current_job is None and not session.background.running_count)
    results["window: edit"] = measure_seconds(lambda: session.editor.press_track_key(session.editor.tracks_by_row[2]))
    session.train_settings = TrainSettings(seed=2)
    results["window: retrain"] = measure_seconds(
        lambda: (commands.start_retraining(session), wait_until(lambda: session.jobs.current_job is None))
    )
    results["window: MB"] = psutil.Process().memory_info().rss / 1e6
    workspace.close()
    session.viewer.close()
    return results


if __name__ == "__main__":
    parser = create_parser(__doc__)
    parser.add_argument("--videos", type=int, nargs="+", default=[1, 80, 800])
    arguments = parser.parse_args()
    columns = [measure_project(arguments.data, video_count) for video_count in arguments.videos]
    print(f"{'videos':26}", *(f"{video_count:9}" for video_count in arguments.videos))
    for name in columns[0]:
        print(f"{name:26}", *(f"{column[name]:9.3f}" for column in columns))
    shutil.rmtree(WORK_DIRECTORY / "scale")
