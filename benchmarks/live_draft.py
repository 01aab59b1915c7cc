"""Latency from an edit to the redrawn draft, in a long video with 1,000 labelled samples and an hour confirmed.

Its scores and embeddings are those of the analyzed whole operations, repeated with noise.
"""

import resource

import numpy as np
from common import (
    WORK_DIRECTORY,
    create_empty_directory,
    create_parser,
    get_whole_video,
    load_ground_truth,
    measure_seconds,
    write_sample_states,
)
from generated import create_blank_video, generate_noisy_operation
from window import open_window, run_event_loop, wait_until

from napari_zibnet import Project
from napari_zibnet.api.project import get_store
from napari_zibnet.project.cache import save_embeddings, save_scores
from napari_zibnet.tracks.labels import LabelSource


def create_long_project(data_directory, hours: int, rng: np.random.Generator) -> Project:
    project = Project.create(create_empty_directory("long"))
    video = project.add_video(create_blank_video(WORK_DIRECTORY / f"blank-{hours}h.mp4", hours * 3600))
    version = project.models.active
    rows, scores, embeddings = generate_noisy_operation(data_directory, video.samples, rng)
    save_scores(get_store(project).get_scores_file(video, version), scores)
    save_embeddings(
        get_store(project).get_cache(video).get_embeddings_file(project.models.get_backbone(version).key), embeddings
    )
    is_labelled = np.arange(video.samples) < 3600
    is_labelled[rng.choice(np.arange(3600, video.samples), 1000, replace=False)] = True
    states = np.where(is_labelled[:, None], load_ground_truth(get_whole_video(data_directory, "whole41"))[rows], -1)
    write_sample_states(project, video, states, LabelSource.CONFIRMED)
    return project


if __name__ == "__main__":
    parser = create_parser(__doc__)
    parser.add_argument("--hours", type=int, default=2)
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    with create_long_project(arguments.data, arguments.hours, rng) as project:
        name = next(iter(project.videos)).name
        print(f"Python, first draft: {measure_seconds(lambda: project.tracks(name)):.2f} s")
        print(f"Python, a page of questions: {measure_seconds(lambda: project.questions(name)):.2f} s")
    path = project.path
    del project
    workspace, _ = open_window(path)
    session = workspace.session
    session.jobs.stop()
    editor = session.editor
    timeline = session.viewer.window.add_plugin_dock_widget("napari-zibnet", "Timeline")[1].timeline
    gestures = {
        "one tool": lambda: editor.press_track_key(editor.tracks_by_row[rng.integers(7)]),
        "all tools": editor.confirm_and_advance,
    }

    def wait_for_repaint() -> None:
        wait_until(lambda: not session.background.running_count)
        timeline.repaint()

    for gesture, apply_gesture in gestures.items():
        times = []
        for _ in range(15):
            editor.playhead.seek(
                int(rng.choice(editor.timebase.sample_frames[editor.annotations.reviewed_tool_counts == 0]))
            )
            wait_until(lambda: not session.background.running_count)
            run_event_loop(0.4)
            key_seconds = measure_seconds(apply_gesture)
            times.append((key_seconds, key_seconds + measure_seconds(wait_for_repaint)))
        key_ms, drawn_ms = np.median(times, axis=0) * 1000
        print(f"Window, {gesture}: the key takes {key_ms:.0f} ms, and the new tracks are drawn after {drawn_ms:.0f} ms")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")
    workspace.close()
