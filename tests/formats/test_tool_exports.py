"""Exports as CVAT, BORIS, Label Studio and spreadsheets write them. All videos have 25 frames per second."""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from helpers import create_labels, create_uniform_timebase, write_video
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from napari_zibnet import ZibnetError
from napari_zibnet.errors import Remedy
from napari_zibnet.formats.base import ExportContents, ReadOptions
from napari_zibnet.formats.media_clock import RecordingPart
from napari_zibnet.formats.registry import WRITERS, read_entries
from napari_zibnet.tracks.spans import Spans

EXPORT_DIRECTORY = Path(__file__).parent / "awkward" / "tool-exports"
TWO_FILE_EXPORT = (EXPORT_DIRECTORY / "twofiles.csv").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    directory = tmp_path_factory.mktemp("videos")
    paths = {"a": write_video(directory / "a.mp4", 250), "b": write_video(directory / "b.mp4", 750, first_number=1)}
    return paths | {"late": EXPORT_DIRECTORY / "late.mkv"}  # its 250 frames start 0.8 s after its audio


def create_track(start, stop, frame_count=250):
    return list(Spans.from_interval(start, stop, 1).overlay(Spans.from_interval(0, frame_count, 0)))


@pytest.mark.parametrize(
    ("file_name", "expected"),
    [
        ("project_video.xml", {"a": {"Hook": create_track(25, 26)}, "b": {"Hook": create_track(25, 26, 750)}}),
        ("skeleton_shape.xml", {"a": {"Hook": create_track(25, 26), "Grasper": [(0, 250, 0)]}}),
        ("skeleton_track.xml", {"a": {"Hook": create_track(25, 50), "Grasper": [(0, 250, 0)]}}),
        ("gtjob.xml", {"a": {"Hook": [(30, 31, 1), (77, 78, 1), (140, 141, 1)]}}),
        ("twofiles.csv", {"a": {"Hook": [(0, 250, 0)]}, "b": {"Hook": create_track(125, 250, 750)}}),
        ("twofiles.csv", {"b": {"Hook": create_track(125, 250, 750)}}),
        ("late.boris", {"late": {"Hook": create_track(100, 150), "Grasper": [(0, 250, 0)]}}),
        ("exclusive.boris", {"a": {"Hook": create_track(25, 100), "Grasper": create_track(100, 150)}}),
        ("ls_half.json", {"b": {"Hook": create_track(50, 125, 750)}}),
        ("ls_004.json", {"b": {"Hook": create_track(25, 50, 750)}}),
        (
            "a.xlsx",
            {
                "a": {"Hook": [(25, 50, 1)], "Grasper": [(75, 100, 1)]},
                "b": {"Hook": [(125, 150, 1)], "Scissors": [(175, 200, 1)]},
            },
        ),
        ("mergedgrid.xlsx", {"a": {"Hook": [(0, 100, 1), (125, 150, 1)]}}),
    ],
)
def test_export_is_read_correctly(study, videos, file_name, expected):
    for name in expected:
        study.project.add_video(videos[name])
    names_no_video = file_name.startswith(("skeleton", "gtjob", "merged"))
    study.import_files(EXPORT_DIRECTORY / file_name, **({"video": "a"} if names_no_video else {}))
    assert {name: study.get_labels(name) for name in expected} == expected


def test_possible_ground_truth_job_assumes_absence_only_on_request(study, videos):
    study.project.add_video(videos["a"])
    assert study.import_files(EXPORT_DIRECTORY / "gtjob.xml", video="a", gaps_absent=True)["Grasper"] == [(0, 250, 0)]
    assert "ground-truth job" in study.report


def test_task_fps_without_config_is_refused_until_rate_is_given(study, videos):
    study.project.add_video(videos["b"])
    with pytest.raises(ZibnetError, match="labeling config") as error:
        study.import_files(EXPORT_DIRECTORY / "ls_fps.json")
    assert error.value.remedy == Remedy.SPECIFY_RATE
    assert study.import_files(EXPORT_DIRECTORY / "ls_fps.json", video="b", fps=24) == {
        "Hook": create_track(500, 625, 750)
    }


def test_uncalculated_formulas_are_refused(study):
    with pytest.raises(ZibnetError, match=r"B2 was never calculated.*save it again"):
        study.import_files(EXPORT_DIRECTORY / "formulas.xlsx", video="plain")


def test_merged_values_span_columns_but_merged_headings_do_not(study, tmp_path):
    workbook = Workbook()
    for row in [["Case 1"], ["Frame", None, "Hook", "Grasper"], [0, None, 1], [25], [50, None, 0, 1]]:
        workbook.active.append(row)
    for cell_range in ("A1:D1", "A2:B2", "A3:B3", "A4:B4", "A5:B5", "C3:D4"):
        workbook.active.merge_cells(cell_range)
    workbook.save(tmp_path / "plain.xlsx")
    assert study.import_files(tmp_path / "plain.xlsx") == {"Hook": [(0, 50, 1), (50, 75, 0)], "Grasper": [(0, 75, 1)]}


def test_boris_playlist_on_joined_video_skips_leading_audio_of_each_file(study, videos, write_file):
    study.project.add_video([videos["a"], videos["late"]], "case")
    text = (
        TWO_FILE_EXPORT.replace("b.mp4", "late.mkv")
        .replace("30.000", "10.800")
        .replace("15.000,20.000", "14.800,16.800")
    )
    assert study.import_files(write_file("export.csv", text), video="case") == {"Hook": create_track(350, 400, 500)}


def test_boris_export_corrects_automatic_stops(study, write_file):
    text = "Behavior,Start (s),Stop (s)\nHook,1,3.999\nGrasper,4,5.999"
    assert study.import_files(write_file("plain.csv", text)) == {
        "Hook": create_track(25, 100, 200),
        "Grasper": create_track(100, 149, 200),
    }


@pytest.mark.parametrize("format", ["elan", "label-studio"])
def test_import_counts_from_file_start(study, videos, write_file, format):
    study.project.add_video(videos["late"])
    labels = create_labels({"Hook": Spans.from_rows(create_track(120, 170, 270))})
    files = WRITERS[format](ExportContents("late", "late.mkv", (48, 96), create_uniform_timebase(270, 25), labels, {}))
    paths = [write_file(f"late{suffix}", content) for suffix, content in files.items()]
    assert study.import_files(*paths, video="late") == {"Hook": create_track(100, 150)}


def test_frame_numbers_import_without_the_video_file_but_player_times_do_not(study, videos, write_file, tmp_path):
    path = Path(shutil.copy(videos["late"], tmp_path))
    study.project.add_video(path)
    path.unlink()
    with pytest.raises(ZibnetError, match=r"late\.mkv is missing"):
        study.import_files(EXPORT_DIRECTORY / "late.boris")
    assert study.import_files(write_file("late.txt", "Frame\tHook\n0\t1"), video="late") == {"Hook": [(0, 25, 1)]}


@pytest.mark.parametrize("format", ["elan", "label-studio"])
@given(
    fps=st.sampled_from([0.04, 0.3, 0.5, 1, 25, 30_000 / 1001]),
    start_delay=st.sampled_from([0, 0.023, 0.8, 3.0001]),
    frames=st.lists(st.integers(0, 50), min_size=2, max_size=2, unique=True),
)
def test_round_trip_at_any_rate_and_start_delay(write_file, format, fps, start_delay, frames):
    timebase, expected = create_uniform_timebase(50, fps), Spans.from_rows(create_track(*sorted(frames), 50))
    export = ExportContents(
        "v", "v.mp4", (48, 96), timebase, create_labels({"Hook": expected}), {}, get_start_delay=lambda: start_delay
    )
    paths = [write_file(f"v{suffix}", content) for suffix, content in WRITERS[format](export).items()]
    (entry,) = read_entries(paths[0], ReadOptions())
    assert entry.map_to_frames(timebase, [RecordingPart(50, lambda: start_delay)]).tracks["Hook"].states == expected
    if format == "label-studio":
        rate = float(ElementTree.parse(paths[1]).find("Video").get("frameRate"))
        assert json.loads(paths[0].read_bytes())[0]["data"]["fps"] == rate >= 1


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "tool,start_frame,end_frame\nGrasper,10,59\nHook,60,119\nGrasper,120,199\nClipper,140,140",
            {"Grasper": [(10, 60, 1), (120, 200, 1)], "Hook": [(60, 120, 1)], "Clipper": [(140, 141, 1)]},
        ),
        ("tool,start_frame,end_frame\nHook,10,59\nHook,60,69", {"Hook": [(10, 70, 1)]}),
        ("tool,start_frame,end_frame\nHook,10,60\nHook,60,70", {"Hook": [(10, 70, 1)]}),
        ("tool,start_frame,end_frame\nHook,10,199", {"Hook": [(10, 200, 1)]}),
        ("tool,start_frame,end_frame\nHook,10,200", {"Hook": [(10, 200, 1)]}),
        ("video,tool,start_frame,end_frame\nplain,Hook,10,59\nother,Hook,7,7", {"Hook": [(10, 60, 1)]}),
        ("tool,start_frame,last_frame,start_s,end_s\nHook,10,59,0.400,2.360", {"Hook": [(10, 60, 1)]}),
        ("Frame,Phase\n0,A\n68,B\n141,C", {"A": [(0, 68)], "B": [(68, 141)], "C": [(141, 200)]}),
        ("Frame,Phase\n0,A\n100,B", {"A": [(0, 100)], "B": [(100, 200)]}),
        ("Frame,Phase\n20,A\n21,B\n90,\n150,A", {"A": [(20, 21), (150, 200)], "B": [(21, 90)]}),
        ("Frame,Phase\n0,A\n1,A\n2,A\n90,B\n91,B", {"A": [(0, 3)], "B": [(90, 92)]}),
    ],
)
def test_rows_decide_where_intervals_end(study, write_file, text, expected):
    labels = study.import_files(write_file("labels.csv", text), video="plain")
    if "Phase" in text:
        labels = {name: [(start, stop) for start, stop, state in spans if state] for name, spans in labels.items()}
    assert labels == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tool,start_frame,end_frame\nHook,10,59", "do not show whether end_frame.*last_frame"),
        ("tool,start_frame,stop_frame\nHook,10,59\nHook,70,70", "line 3.*empty.*last_frame"),
        ("video,tool,start_s,stop_s\nplain,Hook,1,2\n,Hook,3,4", "line 3 names no video"),
        ("Media file,Total length,Behavior,Start (s),Stop (s)\nplain.mp4,11,Hook,4,5", "run on.*project file"),
    ],
)
def test_ambiguous_table_is_refused(study, write_file, text, message):
    with pytest.raises(ZibnetError, match=message):
        study.import_files(write_file("plain.csv", text))
