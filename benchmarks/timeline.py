"""Median milliseconds of a repaint and of an edit, on a 10-minute and a 10-hour timeline of 20 tools."""

import numpy as np
from common import WORK_DIRECTORY, create_empty_directory, measure_seconds
from generated import create_blank_video
from window import open_window, run_event_loop

from napari_zibnet import Project
from napari_zibnet.api.project import get_store
from napari_zibnet.editing.gestures import SpanMark, confirm_displayed, write_labels
from napari_zibnet.project.cache import save_scores
from napari_zibnet.project.versions import IMPORTED_SCORES_KIND, ModelOutput, VersionMetadata
from napari_zibnet.tracks.labels import LabelSource
from napari_zibnet.tracks.spans import Spans


def measure_timeline(minutes: int, segment_count: int) -> dict[str, float]:
    rng = np.random.default_rng(0)
    with Project.create(
        create_empty_directory(f"timeline-{minutes}"), [f"Tool {number}" for number in range(1, 21)]
    ) as project:
        video = project.add_video(create_blank_video(WORK_DIRECTORY / f"blank-{minutes}.mp4", minutes * 60))
        version = project.models.insert_version(
            "random",
            IMPORTED_SCORES_KIND,
            [ModelOutput(tool.name, tool.name, tool.id) for tool in project.tools],
            VersionMetadata(),
        )
        project.models.use(version.number)
        save_scores(
            get_store(project).get_scores_file(video, version),
            rng.random((video.samples // 20 + 1, 20)).repeat(20, 0)[: video.samples],
        )
        for tool in project.tools:
            edges = np.sort(rng.choice(video.samples, segment_count // 20 * 4, replace=False)) * 25
            states = np.resize([1, 0, -1, -1], len(edges) - 1)
            write_labels(
                get_store(project), video, {tool: Spans.from_steps(edges, states)}, LabelSource.CORRECTED, "Generated"
            )
        project.live_draft = False  # it runs on a worker thread, and live_draft.py times it
    workspace, _ = open_window(project.path)
    workspace.session.jobs.stop()
    run_event_loop(0.5)
    dock = workspace.session.viewer.window.add_plugin_dock_widget("napari-zibnet", "Timeline")[1]
    editor, timeline = workspace.session.editor, dock.timeline
    timeline.setMinimumHeight(340)
    run_event_loop(0.5)
    assert len(timeline.visible_rows) == 20

    def redraw() -> None:
        editor.annotations.revision += 1  # as after a zoom: nothing cached may be reused
        timeline.grab()

    def get_random_sample_span() -> tuple[int, int]:
        return editor.timebase.get_sample_span(int(rng.integers(video.frames)))

    actions = {
        "repaint": redraw,
        "repaint for the playhead": timeline.grab,
        "mark one tool, stored": lambda: editor.apply_mark(
            SpanMark(editor.tracks_by_row[rng.integers(20)], *get_random_sample_span(), 1)
        ),
        "confirm 20 tools, stored": lambda: editor.show_edit(
            confirm_displayed(
                editor.annotations, editor.tracks_by_row, Spans.from_interval(*get_random_sample_span(), 1)
            )
        ),
    }
    results = {
        name: float(np.median([measure_seconds(action) for _ in range(60)]) * 1000) for name, action in actions.items()
    }
    workspace.close()
    workspace.session.viewer.close()
    return results


if __name__ == "__main__":
    short_video_ms, long_video_ms = measure_timeline(10, 340), measure_timeline(600, 20_000)
    for name, short_ms in short_video_ms.items():
        long_ms = long_video_ms[name]
        print(f"{name}: 10 min {short_ms:.1f} ms, 10 h {long_ms:.1f} ms, {long_ms / short_ms:.2f}x")
