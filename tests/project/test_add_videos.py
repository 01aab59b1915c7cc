"""Video discovery in directories, and the names that added videos get."""

import shutil
import sys
from pathlib import Path

import pytest
from helpers import (
    EDGE_CASE_VIDEO_DIRECTORY,
    decode_number_image,
    encode_number_image,
    run_cli,
    write_image_sequence,
    write_video,
)

from napari_zibnet import Project, add_videos
from napari_zibnet.errors import VideoError
from napari_zibnet.video.container import get_skip_reason
from napari_zibnet.workflows.discovery import UNKNOWN_RATE_REASON, format_skipped_paths


def get_added_names(result):
    assert result.failures == []
    return [video.name for video in result.videos]


def write_videos(directory, paths, first_number=1):
    return [write_video(directory / path, 3, first_number=number) for number, path in enumerate(paths, first_number)]


def test_videos_in_a_directory_are_detected_by_extension_or_content(empty, tmp_path):
    directory, fps = tmp_path / "set", 50
    for name, codec in (("a.h264", "libx264"), ("b.hevc", "libx265"), ("c.m2v", "mpeg2video"), ("d.y4m", "rawvideo")):
        write_video(directory / name, 5, fps, codec)
    (directory / "b.hevc").rename(directory / "b.H265")
    write_video(directory / "e.mov", 5, fps, "jpeg2000").rename(directory / "e.mj2")
    write_video(
        directory / "f.dv", 5, 25, "dvvideo", render_frame=lambda number: encode_number_image(number, (576, 720))
    )
    write_video(directory / "g.mp4", 5, fps).rename(directory / "g")
    write_video(directory / "h.ts", 5, fps).rename(directory / "h.dat")
    result = add_videos(empty, [directory])
    assert (get_added_names(result), result.skipped) == (list("abcdefgh"), {})
    assert [video.seconds for video in result.videos] == pytest.approx([0.1] * 5 + [0.2] + [0.1] * 2)
    assert {decode_number_image(empty.videos.get_files(video).open()[4]) for video in result.videos} == {4}


def test_skipped_paths_are_grouped_by_reason(empty, tmp_path):
    directory = tmp_path / "set"
    write_videos(directory, ["v.mp4", ".Trash/old.mp4"])
    write_video(directory / "photo.mp4", 1).rename(directory / "photo.heic")
    write_image_sequence(directory, range(12), "IMG_{}.jpg")
    write_image_sequence(directory / "thumbnails", range(3))
    write_image_sequence(directory / "frames", range(12))
    texts = {
        "v-tool.txt": "Frame\tHook\n0\t1",
        "list.m3u8": "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXT-X-MEDIA-SEQUENCE:0\n#EXTINF:1,\nv.mp4\n#EXT-X-ENDLIST\n",
        "list": "ffconcat version 1.0\nfile v.mp4\n",
        **dict.fromkeys(("notes.txt", "._v.mp4", "Thumbs.db"), "some words"),
    }
    for name, text in texts.items():
        (directory / name).write_text(text, encoding="utf-8")
    with Project.create(directory / "study", ["Hook"], starter=False) as nested_project:
        result = add_videos(nested_project, [directory])
    assert (get_added_names(result), result.skipped[directory / "frames"]) == (["v"], UNKNOWN_RATE_REASON)
    assert format_skipped_paths(result.skipped) == [
        "Skipped list, list.m3u8, notes.txt, photo.heic: not a video.",
        "Skipped IMG_0.jpg, IMG_1.jpg, IMG_2.jpg, IMG_3.jpg, IMG_4.jpg and 10 more: still pictures, not a recording.",
        "Skipped frames: numbered pictures whose rate is not known.",
    ]
    assert "--fps" in run_cli("add", empty.path, directory).stdout
    assert get_added_names(add_videos(empty, [directory], fps=1)) == ["frames", "v"]


def test_images_in_a_subdirectory_do_not_prevent_join_or_name(empty, tmp_path):
    write_videos(tmp_path / "case", ["1.mp4", "2.mp4"])
    write_image_sequence(tmp_path / "case" / "stills", range(20))
    result = add_videos(empty, [tmp_path / "case"], join=True, name="whole")
    assert ([(video.name, video.frames) for video in result.videos], len(result.skipped)) == ([("whole", 6)], 1)


def test_edge_case_videos_are_detected_without_an_extension(tmp_path):
    readable_paths = [path for path in EDGE_CASE_VIDEO_DIRECTORY.iterdir() if path.name != "no_moov.mp4"]
    assert [
        path.name for path in readable_paths if get_skip_reason(Path(shutil.copy(path, tmp_path / path.stem)))
    ] == []


def test_a_directory_without_videos_raises_and_lists_skipped_files(empty, tmp_path):
    write_image_sequence(tmp_path / "set", [1])
    with pytest.raises(VideoError, match=r"holds no videos\. Skipped 000001\.png: still pictures"):
        add_videos(empty, [tmp_path / "set"])


@pytest.mark.skipif(sys.platform == "win32", reason="creating symlinks requires a privilege")
def test_symlinks_are_followed_without_cycles(empty, tmp_path):
    write_videos(tmp_path, ["set/a.mp4", "elsewhere/b.mp4", "unrelated.mp4"])
    (tmp_path / "set" / "linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere" / "back").symlink_to(tmp_path / "set")
    (tmp_path / "set" / "above").symlink_to(tmp_path)
    (tmp_path / "set" / "broken").symlink_to(tmp_path / "nowhere")
    assert get_added_names(add_videos(empty, [tmp_path / "set"])) == ["a", "b"]


@pytest.mark.parametrize(
    "expected",
    [
        {"caseA/video.mp4": "caseA", "caseB/VIDEO.mp4": "caseB", "caseC/other.mp4": "other"},
        {"caseA/DCIM/100/video.mp4": "caseA", "caseB/DCIM/100/video.mp4": "caseB"},
        {"caseA/DCIM/100/video.mp4": "caseA-100", "caseB/DCIM/101/video.mp4": "caseB-101"},
        {"A/1.mp4": "A-1", "A/2.mp4": "A-2", "B/1.mp4": "B-1", "B/2.mp4": "B-2"},
        {"1/2/v.mp4": "1-2", "2/1/v.mp4": "2-1"},
        {"A/v.mp4": "A-v", "A.mp4": "A", "B/v.mp4": "B"},
        {"v.avi": "v", "v.mp4": "v.mp4"},
    ],
)
def test_duplicate_stems_are_disambiguated_by_directory_name(empty, tmp_path, expected):
    files = write_videos(tmp_path / "set", expected)
    assert get_added_names(add_videos(empty, files)) == list(expected.values())
    assert sorted(get_added_names(add_videos(empty, [tmp_path / "set"]))) == sorted(expected.values())
    assert not any(video.is_name_chosen for video in empty.videos)  # a directory name can identify a patient too


def test_a_later_duplicate_stem_gets_its_directory_name_and_renames_no_video(empty, tmp_path):
    paths = write_videos(tmp_path, [f"case{letter}/DCIM/video.mp4" for letter in "ABCD"])
    assert [empty.add_video(path).name for path in paths[:2]] == ["video", "caseB"]
    assert get_added_names(add_videos(empty, [paths[2].parent.parent])) == ["caseC"]
    shutil.copy(paths[3], paths[1])
    with pytest.raises(VideoError, match="differs from the project's video 'caseB'"):
        empty.add_video(paths[1])


def test_a_dicom_uid_file_name_is_not_truncated_at_a_dot(empty, tmp_path):
    path = shutil.copy(EDGE_CASE_VIDEO_DIRECTORY / "pacs_export.dcm", tmp_path / "1.2.840.77")
    assert empty.add_video(path).name == "1.2.840.77"


@pytest.mark.parametrize(
    ("name", "expected"), [(None, False), ("Doe Jane", False), ("doe  jane.MP4", False), ("case 7", True)]
)
def test_is_name_chosen_requires_an_explicit_name_other_than_the_file_name(empty, tmp_path, name, expected):
    first_path, second_path = write_videos(tmp_path, ["a/Doe Jane.mp4", "b/Doe Jane.mp4"])
    assert empty.add_video(first_path, name).is_name_chosen is expected
    (duplicate,) = add_videos(empty, [second_path], name=name, number_duplicates=True).videos
    assert duplicate.is_name_chosen is expected


def test_rename_sets_is_name_chosen_unless_the_name_derives_from_the_path(empty, tmp_path):
    add_videos(empty, write_videos(tmp_path, ["Doe/video.mp4", "Roe/video.mp4"]))
    assert [(video.name, video.is_name_chosen) for video in empty.videos] == [("Doe", False), ("Roe", False)]
    name = "Doe"
    for new_name, expected in [("Doe", False), ("case 7", True), ("case 7", True), ("video.mp4", False)]:
        empty.videos.rename(name, name := new_name)
        assert empty.videos[name].is_name_chosen is expected
