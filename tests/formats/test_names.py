"""Names in any Unicode normalization form, and tools that are named like a special column."""

from unicodedata import normalize

import numpy as np
import pytest
from helpers import EDGE_CASE_VIDEO_DIRECTORY, write_video

from napari_zibnet import Project, export_labels, import_labels
from napari_zibnet.api.project import get_store
from napari_zibnet.formats.registry import WRITERS
from napari_zibnet.formats.tables.cholec80 import read_labels, read_scores, serialize_scores
from napari_zibnet.tracks.tools import TrackGroup
from napari_zibnet.workflows.dataset_layouts import find_label_files
from napari_zibnet.workflows.evaluate import evaluate

SPECIAL_NAMES = [
    ["time", "video"],
    ["Phase"],
    [
        *("Time", "Time (s)", "seconds", "timestamp", "file", "recording", "Phase", "Phases", "background", "tool"),
        *("start_frame", "stop_frame", "behavior", "note", "comment", "duration", "index", "#", "Unnamed: 0"),
        *("state", "visible", "absent", "unreviewed", "predicted", "default", "value", "instrument", "none", "1"),
    ],
]


def list_spans(project):
    tracks = [*project.tools, *project.tools.get_active_tracks(TrackGroup.PHASES)]
    labels = get_store(project).get_human_labels(project.videos["plain"], tracks)
    return {name: list(track.states) for name, track in labels.tracks.items() if track}


@pytest.mark.parametrize("format", WRITERS)
@pytest.mark.parametrize("tools", SPECIAL_NAMES, ids=lambda tools: tools[0])
def test_special_tool_names_survive_export_and_import(tmp_path, format, tools):
    with Project.create(tmp_path / "source", tools, starter=False, phases=["Access"]) as source:
        source.add_video(EDGE_CASE_VIDEO_DIRECTORY / "plain.mp4")
        source.label("plain", "Access", 0, 60)
        for index, tool in enumerate(tools):
            source.label("plain", tool, 0, 150, present=False)
            source.label("plain", tool, 25 * (index % 5), 25 * (index % 5 + 1))
        expected, files = list_spans(source), export_labels(source, tmp_path / "output", format).files
    for name, known_tools in {"known": tools, "unknown": ["Hook"]}.items():
        with Project.create(tmp_path / name, known_tools, starter=False) as target:
            target.add_video(EDGE_CASE_VIDEO_DIRECTORY / "plain.mp4")
            import_labels(target, files)
            assert list_spans(target) == expected
    if format == "cholec80":
        assert read_labels(files[0]).tool_names == tools


@pytest.mark.parametrize("tools", SPECIAL_NAMES, ids=lambda tools: tools[0])
def test_special_tool_names_survive_in_scores(write_file, tools):
    path = write_file("v_pred.txt", serialize_scores(np.array([0, 25]), tools, np.tile([[0.25], [np.nan]], len(tools))))
    assert read_scores(path).tool_names == tools


def test_video_column_still_names_videos_beside_a_tool_named_video(study, write_file):
    study.project.tools.add("video")
    assert study.import_files(write_file("labels.csv", "video,Frame,Hook\nplain,0,1")) == {"Hook": [(0, 25, 1)]}


@pytest.mark.parametrize(("video_form", "label_form"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_names_match_in_any_normalization_form(study, write_file, tmp_path, video_form, label_form):
    video_name, label_name = normalize(video_form, "Müller"), normalize(label_form, "Müller")
    video_path = write_video(tmp_path / f"{video_name}.mp4", 100)
    video = study.project.add_video(video_path)
    tool = study.project.tools.add(normalize(video_form, "Größe")).name
    column = normalize(label_form, "Größe")
    labels_path = write_file(f"{label_name}-tool.txt", f"Frame\t{column}\n0\t1\n25\t0")
    study.import_files(
        labels_path, write_file("labels.csv", f"video,tool,start_s,stop_s\n{label_name}.mp4,{column},2,3")
    )
    assert study.get_labels(video.name) == {tool: [(0, 25, 1), (25, 50, 0), (50, 75, 1)]}
    assert "Check the video" not in study.report

    study.project.videos.rename(video.name, "case")
    study.import_files(write_file("labels.csv", f"video,tool,start_s,stop_s\n{label_name}.mp4,Hook,2,3"))
    assert study.get_labels("case")["Hook"] == [(50, 75, 1)]

    assert find_label_files(video_path)[0].samefile(labels_path)
    scores_path = write_file(f"{video_name}_pred.txt", f"Frame\t{tool}\n0\t0.9\n25\t0.1")
    assert evaluate(tmp_path, scores_path).samples == 2
