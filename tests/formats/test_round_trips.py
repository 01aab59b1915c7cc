"""Round trips through each writer and its reader, and the writers' output."""

import json
from itertools import pairwise
from xml.etree import ElementTree

import numpy as np
import pympi
import pytest
from helpers import create_labels, create_uniform_timebase
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_zibnet.formats.base import ExportContents, ReadOptions
from napari_zibnet.formats.registry import WRITERS, read_entries
from napari_zibnet.tracks.labels import LabelOrigin, LabelSource, LabelTrack, VideoLabels, get_states_at
from napari_zibnet.tracks.spans import Spans
from napari_zibnet.tracks.timebase import Timebase

FRAME_COUNT = 200
TOOLS = ["Hook", "=SUM(A1)", "<b>", "../x", 'a, "b"; c', "'q", "Größe"]
ORIGINS = dict(
    enumerate(
        [
            LabelOrigin(LabelSource.CORRECTED, "@one"),
            LabelOrigin(LabelSource.CONFIRMED, "two"),
            LabelOrigin(LabelSource.PREDICTED, "m"),
        ]
    )
)
TIMEBASES = [
    create_uniform_timebase(FRAME_COUNT, 25),
    create_uniform_timebase(FRAME_COUNT, 30_000 / 1001),
    Timebase((np.arange(FRAME_COUNT + 1) * 1001 / 30_000).round(3)),
    Timebase(np.r_[0, np.cumsum(np.repeat([0.04, 0.12, 1.7, 0.02], [100, 49, 1, 50]))]),
]


@st.composite
def draw_track(draw):
    edges = np.array(sorted({0, FRAME_COUNT, *draw(st.lists(st.integers(0, FRAME_COUNT), max_size=7))}))
    rows = [(*span, draw(st.integers(-1, 1)), draw(st.sampled_from(list(ORIGINS)))) for span in pairwise(edges)]
    return LabelTrack.from_rows(row for row in rows if row[2] >= 0)


def write_export(directory, format, labels, timebase=TIMEBASES[0]):
    files = WRITERS[format](ExportContents("v", "v 1.mp4", (48, 96), timebase, labels, {}, partly_reviewed_rows=True))
    for suffix, content in files.items():
        (directory / f"v{suffix}").write_bytes(content if isinstance(content, bytes) else b"".join(content))
    return directory / f"v{next(iter(files))}"


@pytest.mark.parametrize("format", WRITERS)
@settings(max_examples=25)
@given(spans=st.lists(draw_track(), min_size=len(TOOLS), max_size=len(TOOLS)), timebase=st.sampled_from(TIMEBASES))
def test_round_trip_preserves_only_human_labels(tmp_path_factory, format, spans, timebase):
    labels = VideoLabels(dict(zip(TOOLS, spans, strict=True)), ORIGINS)
    (entry,) = read_entries(write_export(tmp_path_factory.mktemp("out"), format, labels, timebase), ReadOptions())
    imported = entry.map_to_frames(timebase)
    frames = timebase.sample_frames if format == "cholec80" else np.arange(FRAME_COUNT)
    assert list(imported.tracks) == TOOLS
    assert np.array_equal(
        *(
            get_states_at([source.get_human_track(tool).states for tool in TOOLS], frames)
            for source in (labels, imported)
        )
    )
    if format == "intervals":
        assert list(imported.iter_rows()) == list(labels.iter_rows())


SIMPLE_LABELS = VideoLabels(
    {"Hook": LabelTrack.from_states(Spans.from_rows([(0, 25, 0), (25, 50, 1), (50, 100, 0)]))}, ORIGINS
)


SAMPLE_RATES = st.sampled_from([0.1, 0.25, 0.3, 0.5, 1, 1.7, 2, 3, 5, 10])


@settings(max_examples=300)
@given(
    spans=draw_track(),
    fps=st.sampled_from([0.25, 1, 2, 15, 24, 25, 30_000 / 1001, 50, None]),
    export_rate=SAMPLE_RATES,
    import_rate=SAMPLE_RATES,
)
def test_cholec80_round_trip_adds_no_labels_at_any_rate(tmp_path_factory, spans, fps, export_rate, import_rate):
    edges = (create_uniform_timebase(FRAME_COUNT, fps) if fps else TIMEBASES[-1]).frame_edges
    labels = VideoLabels({"Hook": spans}, ORIGINS)
    path = write_export(tmp_path_factory.mktemp("out"), "cholec80", labels, Timebase(edges, export_rate))
    (entry,) = read_entries(path, ReadOptions())
    imported = entry.map_to_frames(Timebase(edges, import_rate)).get_human_track("Hook").states
    expected_states, actual_states = get_states_at(
        [labels.get_human_track("Hook").states, imported], np.arange(FRAME_COUNT)
    ).T
    assert ((actual_states == expected_states) | (actual_states == -1)).all()
    samples = Timebase(edges, export_rate).sample_frames
    assert np.array_equal(actual_states[samples], expected_states[samples])
    assert imported == entry.map_to_frames(Timebase(edges, export_rate)).get_human_track("Hook").states


@pytest.mark.parametrize("fps", [25, 30_000 / 1001, 50])
@pytest.mark.parametrize("rate", [1, 2, 5])
def test_sample_aligned_table_round_trips_without_sidecar(tmp_path, fps, rate):
    timebase = create_uniform_timebase(FRAME_COUNT, fps, rate)
    spans = Spans.from_steps(timebase.sample_edges, np.arange(timebase.sample_count) % 2)
    path = write_export(tmp_path, "cholec80", create_labels({"Hook": spans}), timebase)
    assert list(tmp_path.iterdir()) == [path]
    assert (
        read_entries(path, ReadOptions())[0]
        .map_to_frames(create_uniform_timebase(FRAME_COUNT, fps))
        .tracks["Hook"]
        .states
        == spans
    )


def test_elan_output_is_read_by_pympi(tmp_path):
    document = pympi.Elan.Eaf(str(write_export(tmp_path, "elan", SIMPLE_LABELS)))
    assert [annotation[:2] for annotation in document.get_annotation_data_for_tier("Hook")] == [(1000, 2000)]
    assert [annotation[:2] for annotation in document.get_annotation_data_for_tier("Unreviewed: Hook")] == [
        (4000, 8000)
    ]
    assert document.get_linked_files()[0]["MEDIA_URL"] == "./v%201.mp4"


def test_label_studio_ranges_are_one_based_and_inclusive(tmp_path):
    (task,) = json.loads(write_export(tmp_path, "label-studio", SIMPLE_LABELS).read_bytes())
    assert task["annotations"][0]["result"][0]["value"] == {
        "ranges": [{"start": 26, "end": 50}],
        "timelinelabels": ["Hook"],
    }
    assert float(ElementTree.parse(tmp_path / "v-label-studio-config.xml").find("Video").get("frameRate")) == 25


def test_cvat_tags_each_frame(tmp_path):
    images = ElementTree.parse(write_export(tmp_path, "cvat", SIMPLE_LABELS)).findall("image")
    assert images[25].get("name") == "frame_000025"
    tags = [[tag.get("label") for tag in images[n]] for n in (24, 25, 49, 50, 100)]
    assert tags == [[], ["Hook"], ["Hook"], [], ["Unreviewed: Hook"]]


@pytest.mark.parametrize("format", ["cholec80", "intervals"])
def test_formula_prefixes_are_escaped(tmp_path, format):
    text = write_export(tmp_path, format, VideoLabels({"=SUM(A1)": SIMPLE_LABELS.tracks["Hook"]}, ORIGINS)).read_text(
        encoding="utf-8"
    )
    assert "'=SUM(A1)" in text
    assert not any(cell.startswith(("=", "@")) for cell in text.replace("\t", ",").replace("\n", ",").split(","))
