"""Fixtures that import label files into a real project."""

import pytest
from helpers import EDGE_CASE_VIDEO_DIRECTORY

from napari_zibnet import Project, import_labels
from napari_zibnet.api.project import get_store
from napari_zibnet.tracks.tools import TrackGroup


class ImportHarness:
    """A real project with plain.mp4, which has 200 frames at 25 fps."""

    def __init__(self, project):
        self.project, self.report = project, ""

    def get_labels(self, video_name="plain"):
        tracks = [*self.project.tools, *self.project.tools.get_active_tracks(TrackGroup.PHASES)]
        labels = get_store(self.project).get_human_labels(self.project.videos[video_name], tracks)
        return {track: list(label_track.states) for track, label_track in labels.tracks.items() if label_track}

    def import_files(self, *files, **options):
        """Import `files`, and return the labels of the video `options["video"]`, by default "plain"."""
        self.report = "\n".join(import_labels(self.project, files, **options))
        return self.get_labels(options.get("video", "plain"))


@pytest.fixture
def study(tmp_path):
    with Project.create(tmp_path / "study", ["Grasper", "Hook"], starter=False) as project:
        project.add_video(EDGE_CASE_VIDEO_DIRECTORY / "plain.mp4")
        yield ImportHarness(project)


@pytest.fixture
def write_file(tmp_path):
    def write(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write
