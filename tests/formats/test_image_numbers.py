"""Mapping of label files' frame numbers to the images of real image sequences."""

import json

import numpy as np
import pytest
from helpers import create_labels, get_frame_states, write_image_sequence
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_zibnet import ZibnetError, export_labels
from napari_zibnet.formats.base import ExportContents, ReadOptions
from napari_zibnet.formats.registry import WRITERS, read_entries
from napari_zibnet.tracks.spans import Spans
from napari_zibnet.tracks.timebase import Timebase

NUMBERS_WITH_GAPS, STRIDED_NUMBERS, ONE_BASED_NUMBERS = (0, 1, 2, 7, 8), (0, 25, 50, 75), (1, 2, 3, 4)


def create_table(frames, present):
    return "a.csv", "Frame,Hook\n" + "".join(f"{frame},{int(frame in present)}\n" for frame in frames)


def create_cholect50(keys, present):
    annotations = {key: [[0, 2 if key in present else -1]] for key in keys}
    return "a.json", json.dumps({"fps": 1, "categories": {"instrument": {2: "hook"}}, "annotations": annotations})


def create_cvat(numbers, present, pattern="VID01/{:06}.png"):
    tag = '<tag label="Hook"/>'
    images = (
        f'<image id="{n}" name="{pattern.format(number)}">{tag * (number in present)}</image>'
        for n, number in enumerate(numbers)
    )
    return "a.xml", f"<annotations><meta><task><size>{len(numbers)}</size></task></meta>{''.join(images)}</annotations>"


def create_intervals(start, stop):
    return "a.csv", f"tool,start_frame,stop_frame\nHook,{start},{stop}"


@pytest.fixture
def import_hook_states(study, write_file, tmp_path):
    """Return a function that imports `file` on a sequence and returns Hook's state per image: 1, 0 or "."."""

    def run(numbers, fps, file):
        study.project.add_video(write_image_sequence(tmp_path / "folder", numbers), fps=fps)
        study.import_files(write_file(*file), video="folder")
        return "".join("01."[state] for state in get_frame_states(study.project, "folder")[:, 1])

    return run


@pytest.mark.parametrize(
    ("numbers", "fps", "file", "states", "expected_note"),
    [
        (
            NUMBERS_WITH_GAPS,
            1,
            create_cholect50([0, 2, 3, 7, 99], {3, 7}),
            "0.01.",
            "Left out 2 keys without a picture: 3, 99",
        ),
        (NUMBERS_WITH_GAPS, 25, create_cholect50([0, 2, 7], {7}), "0.01.", "Matched its keys"),
        (ONE_BASED_NUMBERS, 5, create_cholect50([2, 4], {4}), ".0.1", "Matched its keys"),
        (NUMBERS_WITH_GAPS, 1, create_table(range(9), {2, 3, 8}), "00101", "Left out 4 rows"),
        (NUMBERS_WITH_GAPS, 5, create_table([0, 5], {0, 5}), "111..", "Left out 1 row "),
        (STRIDED_NUMBERS, 1, create_table(STRIDED_NUMBERS, {50}), "0010", "Matched its rows"),
        (STRIDED_NUMBERS, 25, create_table([0, 25], {25}), "01..", "Matched its rows"),
        (STRIDED_NUMBERS, 1, create_table(range(100), {25}), "0100", "Left out 96 rows"),
        (range(0, 50, 5), 5, create_table([0, 25], {25}), "0000011111", "Matched its rows"),
        (ONE_BASED_NUMBERS, 1, create_table(range(4), {0}), "1000", "frame 0 is the picture numbered 1"),
        (ONE_BASED_NUMBERS, 1, create_table(ONE_BASED_NUMBERS, {1}), "1000", "count from 1"),
        (ONE_BASED_NUMBERS, 1, create_table([3, 4], {4}), "..01", "numbers in the pictures' names"),
        (range(100, 104), 1, create_table([101, 102], {102}), ".01.", "numbers in the pictures' names"),
        (ONE_BASED_NUMBERS, 1, create_table(STRIDED_NUMBERS, {25}), "0100", "at 25 a second"),
        (range(4), 1, create_table([*STRIDED_NUMBERS, 100], {25}), "0100", "1 frame past"),
        (range(4), 1, create_table(range(120), {30}), "0100", "at 30 a second"),
        (NUMBERS_WITH_GAPS, 1, create_table(range(0, 225, 25), {175}), "00010", "at 25 a second"),
        (STRIDED_NUMBERS, 1, create_intervals(25, 60), ".11.", "numbers in the pictures' names"),
        (NUMBERS_WITH_GAPS, 1, create_cvat([8, 7, 3, 0], {7}), "0..10", "Left out 1 image "),
        (ONE_BASED_NUMBERS, 25, create_cvat([1, 2], {2}, "case3_{}_1.jpg"), "01..", "Matched its images"),
    ],
)
def test_file_numbers_map_to_images(study, import_hook_states, numbers, fps, file, states, expected_note):
    assert import_hook_states(numbers, fps, file) == states
    assert expected_note in study.report


@pytest.mark.parametrize(
    ("numbers", "file", "cause"),
    [
        (STRIDED_NUMBERS, create_table(range(4), {1}), "count the pictures in another way"),
        (STRIDED_NUMBERS, create_intervals(1, 3), "count the pictures in another way"),
        (ONE_BASED_NUMBERS, create_cvat(range(4), {1}), "count the pictures in another way"),
        ((1, 26, 51), create_table([0, 25, 50], {0}), "none is the same"),
        (NUMBERS_WITH_GAPS, create_table([0, 1, 40], {0}), "beyond the pictures"),
        (range(60), create_table([0, 25], {0}), "may count pictures, or a video's frames"),
        (range(5, 9), create_table(STRIDED_NUMBERS, {0}), "unknown which picture"),
    ],
)
def test_ambiguous_numbering_is_rejected(import_hook_states, numbers, file, cause):
    with pytest.raises(ZibnetError, match=cause):
        import_hook_states(numbers, 1, file)


def test_cholec80_phases_map_to_one_image_per_second(study, import_hook_states):
    import_hook_states(
        ONE_BASED_NUMBERS, 1, ("a.csv", "Frame,Phase\n" + "".join(f"{n},{'AB'[n >= 40]}\n" for n in range(100)))
    )
    assert study.get_labels("folder") == {"A": [(0, 2, 1), (2, 4, 0)], "B": [(0, 2, 0), (2, 4, 1)]}


@pytest.mark.parametrize("format", WRITERS)
def test_export_uses_image_numbers_and_round_trips(study, tmp_path, format):
    project = study.project
    project.add_video(write_image_sequence(tmp_path / "folder", NUMBERS_WITH_GAPS), fps=2)
    project.label("folder", "Hook", 0, 3, present=False)
    project.label("folder", "Hook", 3, 5)
    project.flag("folder", 2, 4)
    expected, flags = study.get_labels("folder"), project.flags()
    files = export_labels(project, tmp_path / "out", format, tools=["Hook"]).files
    for _ in range(3):
        project.undo()
    assert (study.import_files(*files, video="folder"), project.flags().equals(flags)) == (expected, True)
    if format == "cholec80":
        assert files[0].read_bytes() == b"Frame\tHook\n0\t0\n2\t0\n7\t1\n8\t1\n"


@settings(max_examples=100)
@given(
    steps=st.lists(st.sampled_from([1, 1, 1, 1, 2, 25]), min_size=2, max_size=40),
    first_number=st.sampled_from([0, 1, 30]),
    rates=st.tuples(st.sampled_from([0.5, 1, 2, 5, 25]), st.sampled_from([0.04, 1, 2])),
    format=st.sampled_from(["cholec80", "intervals", "cvat"]),
    data=st.data(),
)
def test_export_round_trips_with_any_image_numbering(tmp_path_factory, steps, first_number, rates, format, data):
    numbers, (fps, rate) = np.cumsum([first_number, *steps]), rates
    timebase, frames = Timebase(np.arange(len(numbers) + 1) / fps, rate, numbers), np.arange(len(numbers))
    sample_states = data.draw(
        st.lists(st.integers(-1, 1), min_size=timebase.sample_count, max_size=timebase.sample_count)
    )
    hook = Spans.from_steps(timebase.sample_edges, np.array(sample_states))
    labels = create_labels({"Hook": hook, "Access": hook.select_value(1)})
    directory = tmp_path_factory.mktemp("out")
    files = WRITERS[format](ExportContents("v", "v.mp4", (48, 96), timebase, labels, {}, phase_names=("Access",)))
    for suffix, content in files.items():
        (directory / f"v{suffix}").write_bytes(content if isinstance(content, bytes) else b"".join(content))
    tables = [directory / f"v{suffix}" for suffix in files if not suffix.endswith(("except.txt", "predicted.txt"))]
    file_labels = [entry.map_to_frames(timebase) for file in tables for entry in read_entries(file, ReadOptions())]
    read_states = {name: track.states for item in file_labels for name, track in item.tracks.items()}
    assert read_states.get("Access", hook.select_value(2)) == hook.select_value(1)
    actual_states, expected_states = read_states["Hook"].get_values_at(frames), hook.get_values_at(frames)
    is_lossless = format != "cholec80" or rate >= 1
    assert ((actual_states == expected_states) | ((actual_states == -1) & (not is_lossless))).all()
