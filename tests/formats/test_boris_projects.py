"""Reading BORIS project files."""

import gzip
import json
from itertools import pairwise

import pytest
from helpers import create_uniform_timebase, write_video
from hypothesis import given
from hypothesis import strategies as st

from napari_zibnet import ZibnetError
from napari_zibnet.formats.base import ReadOptions
from napari_zibnet.formats.registry import read_entries
from napari_zibnet.tracks.spans import Spans

HOOK_LABELS = {"Hook": [(0, 100, 0), (100, 200, 1)]}
ETHOGRAM = [
    {"code": "Hook", "type": "State event", "modifiers": ""},
    {"code": "Use", "type": "State event", "modifiers": {"0": {"name": "Instrument"}, "1": {"name": "Visible"}}},
    {"code": "Clipper", "type": "Point event", "modifiers": {}},
    {"code": "Unused", "type": "State event", "modifiers": {}},
]


def create_hook_events(*times):
    return [[time, "", "Hook", "", ""] for time in times]


def create_observation(events, files=("C:\\cases\\plain.mp4",), second_player=(), delay_seconds=0, seconds=8, **fields):
    media_info = {"length": dict.fromkeys([*files, *second_player], seconds), "offset": {"1": 0, "2": delay_seconds}}
    required_fields = {
        "type": "MEDIA",
        "file": {"1": files, "2": second_player},
        "media_info": media_info,
        "events": events,
    }
    return required_fields | {
        name.replace("_", " ") if "time" in name else name: value for name, value in fields.items()
    }


def format_project(**observations):
    return json.dumps({"behaviors_conf": dict(enumerate(ETHOGRAM)), "observations": observations})


@pytest.mark.parametrize(
    ("observation", "expected"),
    [
        (create_observation(create_hook_events(8, 4)), HOOK_LABELS),
        (create_observation(create_hook_events(104, 108), time_offset=100), HOOK_LABELS),
        (
            create_observation(create_hook_events(4, 5), observation_time_interval=[2, 6]),
            {"Hook": [(50, 100, 0), (100, 125, 1), (125, 150, 0)]},
        ),
        (create_observation(create_hook_events(4, 8), media_scan_sampling_duration=4), {"Hook": [(100, 200, 1)]}),
        (
            create_observation([*create_hook_events(4, 8), [1, "", "Clipper", "", "", 25]]),
            HOOK_LABELS | {"Clipper": [(25, 26, 1)]},
        ),
        (
            create_observation(
                [
                    [time, "Bo", "Use", modifiers, ""]
                    for time, modifiers in zip((0, 2, 2, 4), ["Stapler|yes"] * 2 + ["Stapler|no"] * 2, strict=True)
                ]
            ),
            {"Stapler": [(0, 50, 1), (50, 200, 0)], "Hook": [(0, 200, 0)]},
        ),
    ],
)
def test_observation_yields_expected_labels(study, write_file, observation, expected):
    assert study.import_files(write_file("study.boris", format_project(one=observation))) == expected


def test_gzipped_project_reports_skipped_observations(study, write_file):
    live, empty = (
        {"type": "LIVE", "file": [], "events": create_hook_events(1, 2)},
        create_observation([], ["other.mp4"]),
    )
    content = format_project(one=create_observation(create_hook_events(4, 8)), live=live, empty=empty)
    assert study.import_files(write_file("study.boris.gz", gzip.compress(content.encode()))) == HOOK_LABELS
    assert all(f"Skipped the observation {name!r}" in study.report for name in ("live", "empty"))


def test_conflicting_observations_are_rejected_unless_one_is_ignored(study, write_file):
    file = write_file(
        "study.boris",
        format_project(
            Ann=create_observation(create_hook_events(4, 8)), Bo=create_observation(create_hook_events(5, 8))
        ),
    )
    with pytest.raises(ZibnetError, match="disagrees"):
        study.import_files(file)
    assert study.import_files(file, ignore=["Bo"]) == HOOK_LABELS


@pytest.mark.parametrize("is_joined", [False, True])
def test_event_times_are_cumulative_across_files(study, write_file, tmp_path, is_joined):
    parts = [write_video(tmp_path / f"part{n}.mp4", 50, first_number=n) for n in (1, 2)]
    file = write_file(
        "study.boris",
        format_project(one=create_observation(create_hook_events(1, 3), [part.name for part in parts], seconds=2)),
    )
    for paths, name in [(parts, "case")] if is_joined else [(part, None) for part in parts]:
        study.project.add_video(paths, name)
    study.import_files(file)
    if is_joined:
        assert study.get_labels("case") == {"Hook": [(0, 25, 0), (25, 75, 1), (75, 100, 0)]}
    else:
        assert study.get_labels("part1") == {"Hook": [(0, 25, 0), (25, 50, 1)]}
        assert study.get_labels("part2") == {"Hook": [(0, 25, 1), (25, 50, 0)]}


def test_equal_file_names_are_distinguished_by_directory(study, write_file, tmp_path):
    first, second = (
        create_observation(create_hook_events(0, 1), ["D:/a/video.mp4"], seconds=2),
        create_observation(create_hook_events(1, 2), ["D:/b/video.mp4"], seconds=2),
    )
    file = write_file("study.boris", format_project(first=first, second=second))
    study.project.add_video(write_video(tmp_path / "b" / "video.mp4", 50))
    with pytest.raises(ZibnetError, match="no video for 'a/video'"):
        study.import_files(file)
    study.project.add_video(write_video(tmp_path / "a" / "video.mp4", 50, first_number=1), "case1")
    study.import_files(file)
    assert [study.get_labels(name)["Hook"][0] for name in ("case1", "video")] == [(0, 25, 1), (0, 25, 0)]


def test_secondary_camera_is_labelled_only_if_named_and_within_first_player_duration(study, write_file):
    file = write_file(
        "study.boris",
        format_project(one=create_observation(create_hook_events(1, 4), ["room.mp4"], ["plain.mp4"], delay_seconds=2)),
    )
    with pytest.raises(ZibnetError, match="no video for 'room'"):
        study.import_files(file)
    assert study.import_files(file, video="plain") == {"Hook": [(0, 50, 1), (50, 150, 0)]}


@pytest.mark.parametrize(
    ("observation", "cause"),
    [
        (create_observation(create_hook_events(4)), "starts at 4 s but never stops"),
        (create_observation(create_hook_events(4, 20)), "beyond the video"),
        (create_observation(create_hook_events(4, 8), time_offset=6), "not an interval"),
        (create_observation([[1, "", "Gone", "", ""]]), "ethogram lacks"),
        (create_observation(create_hook_events(4, 8), independent_variables={"checked": "no"}), "could change a label"),
        (create_observation(create_hook_events(4, 8), media_creation_date_as_offset=True), "file's date"),
        (create_observation([]), "no labels.*no events"),
    ],
)
def test_invalid_observation_is_rejected(study, write_file, observation, cause):
    with pytest.raises(ZibnetError, match=cause):
        study.import_files(write_file("study.boris", format_project(one=observation)))


@given(st.sets(st.integers(0, 400), min_size=2, max_size=8), st.sampled_from([0, -3.5, 3600.04]))
def test_part_labels_concatenate_to_recording_labels(write_file, edges, offset):
    spans = list(pairwise(sorted(edges)))[::2]
    times = [round(frame / 25 + offset, 3) for span in spans for frame in span]
    observation = create_observation(create_hook_events(*times), ["a.mp4", "b.mp4"], time_offset=offset)
    (entry,) = read_entries(write_file("study.boris", format_project(one=observation)), ReadOptions())
    expected = Spans.union(spans).overlay(Spans.from_interval(0, 400, 0))
    assert entry.map_to_frames(create_uniform_timebase(400, 25)).tracks["Hook"].states == expected
    for first, part in zip((0, 200), entry.parts, strict=True):
        states = part.map_to_frames(create_uniform_timebase(200, 25)).tracks["Hook"].states
        assert [(start + first, stop + first, state) for start, stop, state in states] == list(
            expected.clip(first, first + 200)
        )
