"""The demo project: a generated video that is labelled up to where the hook's appearance changes."""

import shutil
from functools import partial
from pathlib import Path

import numpy as np

from ..editing.gestures import write_labels
from ..errors import ZibnetError
from ..files import get_data_directory
from ..progress import ProgressCallback, ignore_progress
from ..project.store import Store, is_project
from ..project.view_states import ViewState
from ..tracks.labels import LabelSource
from ..tracks.spans import ABSENT, Spans
from .video import DURATION_SECONDS, FPS, NEW_HOOK_START_SECONDS, TOOL_SPANS_SECONDS, write_demo_video

DEMO_HINT = (
    "The model misses the blue hook. Press Q, choose each picture that shows it, press 2, and then Enter: "
    "the Hook track follows at once."
)


def get_demo_directory() -> Path:
    return get_data_directory() / "demo"


def create_demo_project(*, reset: bool = False, progress: ProgressCallback = ignore_progress) -> Path:
    """Create the demo's missing files and return its directory. The GUI's child process trains its model."""
    directory = get_demo_directory()
    if reset and is_project(directory):
        with Store.open(directory) as project:
            if len(list(project.videos)) > 1:
                raise ZibnetError(f"Other videos were added to the demo project in {directory}, so it was not reset.")
        shutil.rmtree(directory)
    if not (directory / "demo.mp4").exists():
        for frame in write_demo_video(directory / "demo.mp4"):
            progress("Drawing the sample", frame + 1, FPS * DURATION_SECONDS)
    create_project = partial(Store.create, tools=TOOL_SPANS_SECONDS, starter=False)
    with Store.open(directory) if is_project(directory) else create_project(directory) as project:
        if not project.videos.find("demo"):
            with project.database.transaction():
                _add_partly_labelled_video(project)
    return directory


def _add_partly_labelled_video(project: Store) -> None:
    video, stop_frame = project.add_video(project.path / "demo.mp4"), NEW_HOOK_START_SECONDS * FPS
    absent = Spans.from_interval(0, stop_frame, ABSENT)
    true_states = {
        project.tools[tool]: Spans.union(np.multiply(spans, FPS).tolist()).overlay(absent).clip(0, stop_frame)
        for tool, spans in TOOL_SPANS_SECONDS.items()
    }
    view_state = ViewState(video.id, stop_frame + 4 * FPS, project.tools["Hook"].id)
    project.view_states.save(project.history.annotator, view_state)
    project.history.session.annotator = "demo script"
    write_labels(project, video, true_states, LabelSource.IMPORTED, "Label the demo's start")
