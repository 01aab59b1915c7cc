"""Seconds for each action in a partly labelled study, on 1, 80 and 800 videos.

Each generated video lasts 38 minutes and has 230 labelled samples.
Its scores and embeddings are operation 41's, with noise.
Drafts are cached, as after labelling, except in the "uncached" actions, as after a retrain.
The image exports are of one video, so their time should not depend on the video count.
"""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
from common import (
    REPOSITORY_DIRECTORY,
    WORK_DIRECTORY,
    create_empty_directory,
    create_parser,
    get_whole_video,
    load_ground_truth,
    measure_seconds,
    run_cli,
    write_sample_states,
)
from generated import create_blank_video, create_distinct_copy, generate_noisy_operation
from qtpy.QtWidgets import QApplication
from window import open_window, run_event_loop, wait_until

from napari_zibnet import ExportOptions, Project, export_labels, remove_videos, report
from napari_zibnet.api.project import get_store
from napari_zibnet.gui.review import actions
from napari_zibnet.jobs.messages import ExportJobRequest
from napari_zibnet.progress import ignore_progress
from napari_zibnet.project.cache import CHUNK_SAMPLES, save_embeddings, save_scores
from napari_zibnet.project.store import Store
from napari_zibnet.reporting.writing import write_report
from napari_zibnet.review import search
from napari_zibnet.tracks.labels import LabelSource
from napari_zibnet.tracks.spans import UNREVIEWED
from napari_zibnet.video.previews import encode_preview
from napari_zibnet.workflows import remove

DURATION_SECONDS, LABELLED_SAMPLE_COUNT, EXPORT_FRAME_SPAN = 2300, 230, (0, 1500)
COPY_TO_FORMAT_1_SQL = """
INSERT INTO tools SELECT id + 100, 'old ' || name, colour, definition, retired, position + 100 FROM new.tracks;
INSERT INTO videos SELECT id + 100, name, uid, frames, samples, seconds, height, width FROM new.videos;
INSERT INTO parts SELECT video + 100, position, fingerprint, path, relative_path, clock FROM new.parts;
INSERT INTO edits SELECT id + 100, annotator, session, time, description, state, state_time FROM new.edits;
INSERT INTO changes SELECT edit + 100, video + 100, track + 100, start, stop, before, after FROM new.changes;
INSERT INTO origins SELECT id + 100, edit + 100, source, annotator FROM new.origins;
INSERT INTO labels SELECT video + 100, track + 100, start, stop, present, origin + 100 FROM new.labels;
"""


def create_study(data_directory: Path, video_count: int) -> Path:
    directory, rng = create_empty_directory("study"), np.random.default_rng(0)
    rows, scores, embeddings = generate_noisy_operation(data_directory, DURATION_SECONDS, rng)
    truth = load_ground_truth(get_whole_video(data_directory, "whole41"))[rows]
    with Project.create(directory / "project") as project:
        version = project.models.active
        blank_video = create_blank_video(WORK_DIRECTORY / "blank-38min.mp4", DURATION_SECONDS)
        backbone = project.models.get_backbone(version)
        for number in range(video_count):
            video = project.add_video(create_distinct_copy(blank_video, directory / f"video{number:03}.mp4", number))
            cache = get_store(project).get_cache(video)
            if number == 0:
                template = cache.directory
                save_scores(get_store(project).get_scores_file(video, version), scores)
                save_embeddings(cache.get_embeddings_file(backbone.key), embeddings)
                for chunk in range(-(-DURATION_SECONDS // CHUNK_SAMPLES)):
                    cache.previews.write(chunk, [encode_preview(np.full((48, 64, 3), 90, np.uint8))] * CHUNK_SAMPLES)
                    cache.get_feature_store(backbone.key).write(chunk, [])  # no action reads the features
            else:
                shutil.copytree(template, cache.directory, copy_function=os.link)
            states = np.where((rng.permutation(DURATION_SECONDS) < LABELLED_SAMPLE_COUNT)[:, None], truth, UNREVIEWED)
            write_sample_states(project, video, states, LabelSource.CONFIRMED)
        project.approve_frames("video000")  # the image exports withhold unapproved frames
    return directory


def create_format_1_copy(project: Path) -> Path:
    fixture_directory = REPOSITORY_DIRECTORY / "tests" / "project" / "format-1"
    legacy_directory = shutil.copytree(fixture_directory, create_empty_directory("study-format-1") / "project")
    with closing(sqlite3.connect(legacy_directory / "project.sqlite")) as database:
        database.execute("ATTACH ? AS new", [str(project / "project.sqlite")])
        database.executescript(COPY_TO_FORMAT_1_SQL)
    return legacy_directory


def measure_api(directory: Path) -> dict[str, float]:
    with Project.open(directory / "project") as project:
        scissors, video = project.tools["Scissors"], project.videos["video000"]
        legacy_directory = create_format_1_copy(project.path)
        export_options = {"videos": ["video000"], "include_predictions": True}
        api_actions = {
            "draft": lambda: project.tracks("video000"),
            "questions": lambda: project.questions("video000"),
            "search by score, uncached": lambda: search.search_by_score(get_store(project), scissors, ignore_progress),
            "report, uncached": lambda: report(project, directory / "first-report"),
            "search by score": lambda: search.search_by_score(get_store(project), scissors, ignore_progress),
            "search by likeness": lambda: search.search_by_similarity(
                get_store(project), scissors, video, 100, ignore_progress
            ),
            "report": lambda: report(project, directory / "python-report"),
            "training set": lambda: export_labels(project, directory / "python-frames", "frames", **export_options),
            "video copy": lambda: export_labels(
                project, directory / "python-video", "video", span=EXPORT_FRAME_SPAN, **export_options
            ),
            "migration": lambda: Project.open(legacy_directory).close(),
            "removal": lambda: remove_videos(project, [add_removable_video(project, directory)]),
        }
        return {f"Python: {name}": measure_seconds(action) for name, action in api_actions.items()}


def add_removable_video(project: Project | Store, directory: Path) -> str:
    return project.add_video(shutil.copyfile(WORK_DIRECTORY / "ten-seconds.mp4", directory / "spare.mp4")).name


def measure_cli(directory: Path) -> dict[str, float]:
    path, export_options = directory / "project", ("--video", "video000", "--include-predictions", "--format")
    with Project.open(path) as project:
        removable_name = add_removable_video(project, directory)
    span_option = ("--span", *EXPORT_FRAME_SPAN)
    commands = {
        "removal": ("remove", path, removable_name, "--yes"),
        "draft": ("export", path, "--out", directory / "cli-draft", "--video", "video000", "--include-predictions"),
        "report": ("report", path, "--out", directory / "cli-report"),
        "training set": ("export", path, "--out", directory / "cli-frames", *export_options, "frames"),
        "video copy": ("export", path, "--out", directory / "cli-video", *export_options, "video", *span_option),
        "migration": ("tools", create_format_1_copy(path)),
    }
    return {
        f"command: {name}": measure_seconds(lambda arguments=arguments: run_cli(*arguments))
        for name, arguments in commands.items()
    }


def measure_gui(directory: Path) -> dict[str, float]:
    workspace, open_seconds = open_window(directory / "project")
    session, results = workspace.session, {}
    annotations = session.editor.annotations
    results["draft"] = open_seconds + measure_seconds(
        lambda: wait_until(lambda: not annotations.draft.equals(annotations.model_predictions))
    )
    wait_until(lambda: session.jobs.current_job is None and not session.background.running_count)
    session.editor.select(None, session.project.tools["Scissors"])

    def show_first_page(open_review) -> None:
        open_review(session, session.editor)
        wait_until(lambda: (window := QApplication.activeModalWidget()) and window.page and window.grid.was_painted)

    pages = {
        "questions": actions.open_guided_review,
        "search by score": actions.open_tool_search,
        "search by likeness": actions.open_similarity_search,
    }
    for name, open_review in pages.items():
        results[name] = measure_seconds(lambda open_review=open_review: show_first_page(open_review))
        QApplication.activeModalWidget().accept()
        run_event_loop(0.5)

    def wait_until_idle() -> None:
        wait_until(lambda: session.jobs.current_job is None and not session.background.running_count)

    wait_until_idle()
    session.run_in_background(lambda store: write_report(store, directory / "window-report"), lambda report: None)
    results["report"] = measure_seconds(wait_until_idle)
    for name, format_name, span in (("training set", "frames", None), ("video copy", "video", EXPORT_FRAME_SPAN)):
        options = ExportOptions(videos=["video000"], include_predictions=True, span=span)
        session.submit_job(ExportJobRequest(directory / f"window-{format_name}", format_name, options))
        results[name] = measure_seconds(wait_until_idle)
    removable_name = add_removable_video(session.require_project(), directory)
    session.run_in_background(
        lambda store: remove.remove_videos(store, [removable_name]), lambda lines: session.refresh()
    )
    results["removal"] = measure_seconds(wait_until_idle)
    legacy_directory = create_format_1_copy(directory / "project")
    results["migration"] = measure_seconds(lambda: session.open_project(legacy_directory, with_video=False))
    workspace.close()
    session.viewer.close()
    return {f"window: {name}": seconds for name, seconds in results.items()}


if __name__ == "__main__":
    interfaces = {"python": measure_api, "command": measure_cli, "window": measure_gui}
    parser = create_parser(__doc__)
    parser.add_argument("--videos", type=int, nargs="+", default=[1, 80, 800])
    parser.add_argument("--through", nargs="+", choices=list(interfaces), default=list(interfaces))
    arguments = parser.parse_args()
    for video_count in arguments.videos:
        study = create_study(arguments.data, video_count)
        for interface in arguments.through:
            for name, seconds in interfaces[interface](study).items():
                print(f"{video_count:4} videos  {name:28} {seconds:7.2f}", flush=True)
