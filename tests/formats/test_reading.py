"""Parsing of label files, without a project."""

import json

import numpy as np
import pytest
from helpers import DATA_DIRECTORY, create_uniform_timebase, needs_data
from hypothesis import given
from hypothesis import strategies as st

from napari_zibnet.errors import FormatError
from napari_zibnet.formats.base import ReadOptions
from napari_zibnet.formats.registry import read_entries, translate_read_errors
from napari_zibnet.tracks.tools import to_name_key

ONE_MINUTE_TIMEBASE = create_uniform_timebase(1500, 25)


def read_spans(path, content=None, timebase=ONE_MINUTE_TIMEBASE, **options):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    (entry,) = read_entries(path, ReadOptions(**options))
    with translate_read_errors(path):
        return {to_name_key(name): list(track.states) for name, track in entry.map_to_frames(timebase).tracks.items()}


@given(
    delimiter=st.sampled_from("\t,;"),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    bom=st.sampled_from(["", "\ufeff"]),
    title=st.sampled_from([[], ["Tool labels, by frame", ""], ["sep=;"]]),
    state_cells=st.sampled_from([("0", "1"), ("FALSE", "TRUE"), ("0.0", "1.0"), ('"0,0"', '"1,0"'), (" no", "Yes ")]),
    order=st.permutations([0, 1, 2]),
    header=st.sampled_from([("Frame", "Hook", "SpecimenBag"), ("FRAME", " hook ", "Specimen Bag")]),
    index_header=st.sampled_from([None, "", "Unnamed: 0"]),
    has_blank_rows=st.booleans(),
)
def test_table_labels_are_independent_of_dialect(
    tmp_path, delimiter, newline, bom, title, state_cells, order, header, index_header, has_blank_rows
):
    rows = [
        header,
        ("25", state_cells[1], state_cells[0]),
        ("0", state_cells[0], ""),
        ("1000", state_cells[1], state_cells[1]),
    ]
    lines = []
    for number, row in enumerate(rows):
        index_cells = [] if index_header is None else [str(number) if number else index_header]
        lines += [
            delimiter.join([*index_cells, *(row[column] for column in order)]),
            *([delimiter * 2] * has_blank_rows),
        ]
    assert read_spans(tmp_path / "v.csv", bom + newline.join([*title, *lines])) == {
        "hook": [(0, 25, 0), (25, 50, 1), (1000, 1025, 1)],
        "specimenbag": [(25, 50, 0), (1000, 1025, 1)],
    }


@pytest.mark.parametrize(
    "table",
    [
        "tool,start_frame,stop_frame\nHook,25,1025",
        'tool,start_frame,stop_frame\nHook,25,"1,025"',
        "Tool;Start (s);End (s);State\nHook;1,0;41,0;TRUE\nHook;50;55;",
        "tool,start,stop\nHook,0:00:01,0:00:41.000",
        "tool,start_frame,stop_frame,start_seconds,stop_seconds\nHook,25,500,1,20\nhook,400,1025,16,41",
    ],
)
def test_intervals_accept_frames_seconds_and_timestamps(tmp_path, table):
    assert read_spans(tmp_path / "v.csv", table) == {"hook": [(25, 1025, 1)]}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("v.txt", "Frame\tHook\n0\t1\n25\t0.7", "line 3, column 'Hook': '0.7'"),
        ("v.csv", "Frame,Hook\n0,1,0", "line 2 has 3 cells"),
        ("v.csv", "Frame;Hook\n0;1\n1.000;1", "line 3.*ambiguous"),
        ("v.csv", "Frame,Hook\n0,1\n0,0", "line 3 gives frame 0 again"),
        ("v.csv", "Frame,Hook,hook\n0,1,1", "appears twice"),
        ("v.csv", "Frame,Hook\n0,1\n1502,0", "beyond the video"),
        ("v.csv", "Frame,Hook\n0,1\n30,0\n60,1", "another frame rate"),
        ("v.csv", "Frame,Hook\n" + "".join(f"{n},1\n" for n in range(60)), "looks like seconds"),
        ("v.csv", "tool,start,stop\nHook,1,5", "frames or seconds"),
        ("v.csv", "tool,start_frame,stop_frame,state\nHook,0,9,present\nHook,5,12,absent", "lines 2 and 3 disagree"),
        ("v.csv", "tool,start_frame,stop_frame,start_seconds,stop_seconds\nHook,0,300,0.0,10.0", "another frame rate"),
        ("v.csv", "Time,Behavior,Status\n1,Hook,START", "line 2.*never stops"),
        ("v.csv", "Frame,Hook\n0,1".encode("utf-16"), "not UTF-8"),
        ("v.csv", "a,b\n1,2", "no known header"),
        ("v.json", "[" * 100_000, "nested too deeply"),
        ("v.json", '[{"data": {}, "annotations": [{"result": []}]}]', "labeling config"),
        ("v.xml", '<!DOCTYPE a [<!ENTITY e SYSTEM "other.txt">]><annotations>&e;</annotations>', "entities"),
        ("v.eaf", '<!DOCTYPE a [<!ENTITY e "aa"><!ENTITY f "&e;&e;">]><ANNOTATION_DOCUMENT/>', "entities"),
    ],
    ids=lambda value: str(value)[:24].replace("\x00", ""),
)
def test_invalid_or_ambiguous_file_error_names_the_cause(tmp_path, name, content, cause):
    with pytest.raises(FormatError, match=f"^{name}: .*{cause}"):
        read_spans(tmp_path / name, content)


@given(
    st.sampled_from(["Frame,Hook\n", "tool,start_s,stop_s\n", "Time,Behavior,Status\n"]),
    st.text('019e.,:-"\n;aSTOP\x00', max_size=40),
)
def test_arbitrary_table_is_read_or_raises_format_error(tmp_path, header, body):
    (tmp_path / "v.csv").write_text(header + body, encoding="utf-8")
    try:
        entries = read_entries(tmp_path / "v.csv", ReadOptions())
        tracks = [track for entry in entries for track in entry.map_to_frames(ONE_MINUTE_TIMEBASE).tracks.values()]
    except FormatError as error:
        assert str(error)
    else:
        assert all(0 <= start < stop <= 1500 for track in tracks for start, stop, _ in track.states)


def test_stride_30_leaves_no_gaps_at_29_97_fps(tmp_path):
    table = "Frame,Hook\n" + "".join(f"{n * 30},1\n" for n in range(50))
    ((start, stop, _),) = read_spans(tmp_path / "v.csv", table, create_uniform_timebase(1600, 30_000 / 1001))["hook"]
    assert (start, stop) == (0, 1499)


def test_label_studio_frames_convert_through_time(tmp_path):
    region = {"type": "timelinelabels", "value": {"ranges": [{"start": 25, "end": 48}], "timelinelabels": ["Hook"]}}
    export = json.dumps([{"data": {}, "annotations": [{"result": [region]}], "predictions": [{"result": []}]}])
    assert read_spans(tmp_path / "v.json", export, fps=24, gaps_absent=False) == {"hook": [(25, 50, 1)]}


def test_elan_applies_time_origin_and_merges_untimed_slots(tmp_path):
    slots = '<TIME_SLOT TIME_SLOT_ID="a" TIME_VALUE="0"/><TIME_SLOT TIME_SLOT_ID="b"/>'
    slots += '<TIME_SLOT TIME_SLOT_ID="c" TIME_VALUE="1000"/>'
    format_annotation = (
        '<ANNOTATION><ALIGNABLE_ANNOTATION TIME_SLOT_REF1="{}" TIME_SLOT_REF2="{}"/></ANNOTATION>'.format
    )
    document = (
        '<ANNOTATION_DOCUMENT><HEADER><MEDIA_DESCRIPTOR TIME_ORIGIN="2000"/></HEADER>'
        f'<TIME_ORDER>{slots}</TIME_ORDER><TIER TIER_ID="Hook">{{}}</TIER></ANNOTATION_DOCUMENT>'
    )
    assert read_spans(
        tmp_path / "v.eaf", document.format(format_annotation("a", "b") + format_annotation("b", "c"))
    ) == {"hook": [(50, 75, 1), (75, 1500, 0)]}
    with pytest.raises(FormatError, match="has no time"):
        read_spans(tmp_path / "v.eaf", document.format(format_annotation("a", "b")))


@needs_data
@pytest.mark.parametrize(
    ("file", "tool", "first_present"),
    [
        ("boris/test_export_events_tabular.csv", "s", (82, 193)),
        ("boris/test_export_events_tabular.tsv", "s", (82, 193)),
        ("boris/test_export_aggregated_events_test_full_1.tsv", "s", (45, 203)),
        ("cvat/for_video_annotations.xml", "ii", (10, 16)),
        ("cvat/for_images_train.xml", "label2", (1, 2)),
        ("elan/test.eaf", "person1(utterance)", (26, 58)),
        ("label-studio/test_timeline_labels_1.json", "croquetball", (4, 15)),
    ],
)
def test_third_party_files_yield_expected_first_span(file, tool, first_present):
    track = read_spans(DATA_DIRECTORY / "formats" / file, timebase=create_uniform_timebase(13_498, 25))[tool]
    assert next((start, stop) for start, stop, state in track if state) == first_present


@needs_data
def test_cholect50_leaves_the_bag_and_missing_seconds_unreviewed():
    path = DATA_DIRECTORY / "formats" / "cholect50" / "VID75.json"
    tracks = read_spans(path, timebase=create_uniform_timebase(60_000, 25))
    seconds = json.loads(path.read_bytes())["annotations"]
    assert "specimenbag" not in tracks
    assert sum(stop - start for start, stop, _ in tracks["hook"]) == 25 * len(seconds)
    grasper_second_count = np.count_nonzero([any(vector[1] == 0 for vector in vectors) for vectors in seconds.values()])
    assert sum(stop - start for start, stop, state in tracks["grasper"] if state) == 25 * grasper_second_count
