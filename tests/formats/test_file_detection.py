"""Archives, multi-video projects, labels past the video's end, and unsupported file types."""

import gzip
import io
import json
import sqlite3
import tracemalloc
import zipfile
from contextlib import closing, suppress
from pathlib import Path

import pytest
from helpers import EDGE_CASE_VIDEO_DIRECTORY, create_labels, create_uniform_timebase, write_video
from hypothesis import given
from hypothesis import strategies as st

from napari_zibnet import ZibnetError
from napari_zibnet.errors import FormatError, Remedy
from napari_zibnet.formats.base import ExportContents, ReadOptions
from napari_zibnet.formats.registry import WRITERS, read_entries, translate_read_errors
from napari_zibnet.tracks.spans import Spans

FIXTURE_DIRECTORY = Path(__file__).parent / "awkward"
HOOK_LABELS = {"Hook": [(0, 100, 0), (100, 200, 1)]}
LABELS_XML = "<labels><label><name>Hook</name><type>rectangle</type></label></labels>"


def create_zip(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def format_task(number, source, size):
    fields_xml = (
        f"<size>{size}</size><mode>interpolation</mode><start_frame>0</start_frame><stop_frame>{size - 1}</stop_frame>"
    )
    return f"<task><id>{number}</id><name>Task {number}</name>{fields_xml}<source>{source}</source></task>"


def format_images(frames, first_tagged_frame, task_attribute=""):
    tag = '<tag label="Hook"/>'
    return "".join(
        f'<image id="{n}" name="frame_{n:06}" {task_attribute}>{tag * (n >= first_tagged_frame)}</image>'
        for n in frames
    )


def format_track(first_frame, task_attribute=""):
    return f'<track label="Hook" {task_attribute}><box frame="{first_frame}" outside="0" keyframe="1"/></track>'


def format_interpolated_track(frames, task_attribute):
    boxes = "".join(f'<box frame="{frame}" outside="0" keyframe="{int(frame == frames[0])}"/>' for frame in frames)
    return f'<track label="Hook" {task_attribute}>{boxes}</track>'


def format_cvat(size, body):
    return f"<annotations><meta>{format_task(1, 'plain.mp4', size)}{LABELS_XML}</meta>{body}</annotations>"


def format_label_studio(data, end=200, **fields):
    region = {"value": {"ranges": [{"start": 101, "end": end}], "timelinelabels": ["Hook"]}}
    return json.dumps([{"data": data, "annotations": [{"result": [region]}], **fields}])


def test_cvat_zip_ignores_images_and_macos_metadata(study, write_file):
    members = {
        "task/annotations.xml": format_cvat(200, format_images(range(200), 100)),
        "task/images/frame_000000.PNG": b"\x89PNG",
    }
    members |= {"__MACOSX/task/._annotations.xml": b"\0\5\x16\7", "task/more.csv": ""}
    assert study.import_files(write_file("download.zip", create_zip(members))) == HOOK_LABELS
    assert "Did not read 'task/more.csv'" in study.report


@pytest.mark.parametrize(
    "body",
    [
        format_images(range(30), 10, 'task_id="1"') + format_images(range(30, 230), 130, 'task_id="2"'),
        format_interpolated_track(range(10, 30), 'task_id="1"')
        + format_interpolated_track(range(130, 230), 'task_id="2"'),
    ],
    ids=["images", "video"],
)
def test_cvat_project_frame_numbers_are_cumulative_across_tasks(study, write_file, tmp_path, body):
    study.project.add_video(write_video(tmp_path / "other.mp4", 30))
    tasks = format_task(1, "other.mp4", 30) + format_task(2, "plain.mp4", 200) + format_task(3, "untouched.mp4", 9)
    project = f"<annotations><meta><project><tasks>{tasks}</tasks>{LABELS_XML}</project></meta>{body}</annotations>"
    assert study.import_files(write_file("project.zip", create_zip({"annotations.xml": project}))) == HOOK_LABELS
    assert study.get_labels("other") == {"Hook": [(0, 10, 0), (10, 30, 1)]}
    assert "Skipped the task 'Task 3'" in study.report


def test_label_studio_custom_data_key_labels_both_videos(study, tmp_path):
    study.project.add_video(write_video(tmp_path / "bframes.mp4", 200))
    assert (
        study.import_files(FIXTURE_DIRECTORY / "label_studio_other_key.json")
        == study.get_labels("bframes")
        == HOOK_LABELS
    )
    assert "Took the video's 25 a second" in study.report


@pytest.mark.parametrize(
    "data",
    [
        {"note": "cf. x.y", "film": "https://example.org/a/plain.mp4?signature=a.b/c"},
        {"clip": "/data/local-files/?d=cases%2Fplain.mp4", "id": 3},
    ],
)
def test_label_studio_video_is_found_under_any_data_key(study, write_file, data):
    assert study.import_files(write_file("export.json", format_label_studio(data))) == HOOK_LABELS


def test_label_studio_rate_is_required_unless_inferable(study, write_file):
    with pytest.raises(ZibnetError) as error:
        study.import_files(write_file("plain.json", format_label_studio({}, end=196)))
    assert error.value.remedy == Remedy.SPECIFY_RATE
    assert (
        study.import_files(FIXTURE_DIRECTORY / "label_studio_alias.xml", FIXTURE_DIRECTORY / "label_studio_alias.json")
        == HOOK_LABELS
    )


def format_table(header, frames, cells):
    return "\n".join([header, *(f"{frame},{cells[frame >= 100]}" for frame in frames)])


def format_elan(stop):
    slots = f'<TIME_SLOT TIME_SLOT_ID="a" TIME_VALUE="4000"/><TIME_SLOT TIME_SLOT_ID="b" TIME_VALUE="{stop * 40}"/>'
    annotation = '<ANNOTATION><ALIGNABLE_ANNOTATION TIME_SLOT_REF1="a" TIME_SLOT_REF2="b"/></ANNOTATION>'
    tier = f'<TIER TIER_ID="Hook">{annotation}</TIER>'
    return f"<ANNOTATION_DOCUMENT><TIME_ORDER>{slots}</TIME_ORDER>{tier}</ANNOTATION_DOCUMENT>"


INTERVALS_TEMPLATE = "tool,start_frame,stop_frame,start_s,stop_s,state\nHook,0,100,0,4,0\nHook,100,{},4,{:.3f},1"
OVERRUN_CASES = {  # (content factory, smallest rejected frame count); time-based formats allow for longer audio
    "frames.csv": (lambda n: format_table("Frame,Hook", range(n), "01"), 203),
    "from 1.csv": (lambda n: "Frame,Hook\n" + "".join(f"{f + 1},{int(f >= 100)}\n" for f in range(n)), 203),
    "deepethogram.csv": (lambda n: format_table(",background,Hook", range(n), ["1,0", "0,1"]), 203),
    "intervals.csv": (lambda n: INTERVALS_TEMPLATE.format(n, n / 25), 203),
    "images.xml": (lambda n: format_cvat(n, format_images(range(n), 100)), 203),
    "tracks.xml": (lambda n: format_cvat(n, format_track(100)), 203),
    "regions.json": (
        lambda n: format_label_studio({"fps": 25}, n, label_config='<View><Video frameRate="$fps"/></View>'),
        226,
    ),
    "tiers.eaf": (format_elan, 226),
    "boris.csv": (lambda n: f"Time,Behavior,Status\n4,Hook,START\n{n / 25},Hook,STOP", 226),
}


@pytest.mark.parametrize("name", OVERRUN_CASES)
def test_overrun_within_tolerance_is_reported_and_larger_is_rejected(study, write_file, name):
    format_content, rejected_frame_count = OVERRUN_CASES[name]
    with pytest.raises(ZibnetError, match="beyond the video"):
        study.import_files(write_file(name, format_content(rejected_frame_count)), video="plain")
    assert study.import_files(write_file(name, format_content(202)), video="plain") == HOOK_LABELS
    assert "2 frames past the video's end" in study.report


def test_deepethogram_matches_video_by_name_and_rejects_predictions(study, write_file):
    content = (FIXTURE_DIRECTORY / "deepethogram.csv").read_bytes()
    with pytest.raises(ZibnetError, match="predictions"):
        study.import_files(write_file("plain_predictions.csv", content), video="plain")
    with pytest.raises(ZibnetError, match="line 2 has both background and 'Hook'"):
        study.import_files(write_file("plain_labels.csv", ",background,Hook\n0,1,1"))
    assert study.import_files(write_file("plain_labels.csv", content)) == {"Hook": [(0, 100, 0), (100, 150, 1)]}


CONTENT_FACTORY_BY_FILE_TYPE = {
    "a video": lambda: (EDGE_CASE_VIDEO_DIRECTORY / "plain.mp4").read_bytes(),
    "a picture": lambda: b"\xff\xd8\xff\xe0\0\x10JFIF",
    "a PDF": lambda: b"%PDF-1.7\n",
    "a Word document": lambda: create_zip({"word/document.xml": "<document/>"}),
    r"\(\.xls\)": lambda: b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",
    r"\.ods": lambda: create_zip({"content.xml": "<document/>"}),
    "Apple Numbers": lambda: create_zip({"Index/Document.iwa": ""}),
    "a DICOM file": lambda: bytes(128) + b"DICM",
    "a zip archive.*Unpack": lambda: create_zip({"plain-tool.txt": "Frame,Hook"}),
    "a gzip archive": lambda: gzip.compress(b"Frame,Hook"),
    "COCO": lambda: '{"images": [], "annotations": [], "categories": []}',
    "JSON, but not": lambda: '{"a": 1}',
    "JSON-MIN": lambda: '[{"video": "a.mp4", "annotation_id": 1}]',
    "a web page": lambda: "<!DOCTYPE html><title>Sign in",
    "labeling config": lambda: '<?xml version="1.0"?><View/>',
    "a model file": lambda: (9).to_bytes(8, "little") + b'{"a": {}}',
    "another program's model": lambda: create_zip({"archive/data.pkl": ""}),
    "binary data": lambda: bytes(range(256)),
}


@pytest.mark.parametrize("file_type", CONTENT_FACTORY_BY_FILE_TYPE)
def test_unsupported_file_type_is_detected_from_content(write_file, file_type):
    with pytest.raises(FormatError, match=f"^labels.csv: it seems to be .*{file_type}") as error:
        read_entries(write_file("labels.csv", CONTENT_FACTORY_BY_FILE_TYPE[file_type]()), ReadOptions())
    assert "CSV UTF-8" not in str(error.value)


def test_database_zip_bomb_and_truncated_zip_are_rejected(write_file, tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.db")) as database:
        database.execute("CREATE TABLE a (b)")
    zip_bomb = create_zip({"annotations.xml": "<annotations>" + " " * 12_000_000})
    entities_zip = create_zip({"annotations.xml": '<!DOCTYPE a [<!ENTITY e "e">]><annotations>&e;</annotations>'})
    files = {"SQLite": tmp_path / "a.db", "would unpack to 12 MB": write_file("a.zip", zip_bomb)}
    files |= {
        "incomplete": write_file("b.zip", zip_bomb[:999]),
        "entities": write_file("c.zip", entities_zip),
        "a folder": tmp_path,
    }
    for cause, file in files.items():
        with pytest.raises(FormatError, match=cause):
            read_entries(file, ReadOptions())


@given(st.sampled_from(["workbook.xlsx", "cvat_as_downloaded.zip", "deepethogram.csv"]), st.data())
def test_corrupted_file_is_read_or_raises_format_error(write_file, name, data):
    content = bytearray((FIXTURE_DIRECTORY / name).read_bytes())
    for index in data.draw(st.lists(st.integers(0, len(content) - 1), min_size=1, max_size=3)):
        content[index] = data.draw(st.integers(0, 255))
    file = write_file(name, bytes(content))
    with suppress(FormatError), translate_read_errors(file):
        for entry in read_entries(file, ReadOptions()):
            entry.map_to_frames(create_uniform_timebase(200, 25))


@pytest.mark.parametrize(("format", "suffix"), [("cvat", "-cvat.xml"), ("cholec80", "-phase.txt")])
def test_long_export_is_read_with_bounded_memory(tmp_path, format, suffix):
    frame_count, phase = 12_000, "A phase with a long name" * 3
    states = {"Hook": Spans.from_rows([(5, 9000, 1), (9000, 11_000, 0)]), phase: Spans.from_interval(7, frame_count, 1)}
    timebase, file = create_uniform_timebase(frame_count, 60), tmp_path / f"v{suffix}"
    chunks = WRITERS[format](
        ExportContents("v", "v.mp4", (48, 96), timebase, create_labels(states), {}, phase_names=(phase,))
    )[suffix]
    with file.open("wb") as stream:
        stream.writelines(chunks)
    tracemalloc.start()
    (entry,) = read_entries(file, ReadOptions())
    tracks = entry.map_to_frames(timebase).tracks
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert {name: track.states for name, track in tracks.items()}.items() <= states.items()
    assert (phase in tracks, peak_bytes < 4_000_000) == (True, True)


def test_long_cvat_track_is_read_in_chunks(write_file):
    boxes = "".join(f'<box frame="{n}" outside="{int(n == 4000)}" keyframe="0"/>' for n in range(1000, 4001))
    (entry,) = read_entries(
        write_file("v.xml", format_cvat(5000, f'<track label="Hook">{boxes}</track>')), ReadOptions()
    )
    states = entry.map_to_frames(create_uniform_timebase(5000, 25)).tracks["Hook"].states
    assert list(states) == [(0, 1000, 0), (1000, 4000, 1), (4000, 5000, 0)]
