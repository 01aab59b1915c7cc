"""Names and paths in NFC and NFD form, and text that cannot be encoded."""

import shutil
import unicodedata

import pytest
from helpers import write_video

from napari_zibnet import Project, add_videos, export_labels
from napari_zibnet.api.project import get_store
from napari_zibnet.errors import ZibnetError, to_expected_failure

NFC_NAME = "Müller 수술 が"
NFD_NAME = unicodedata.normalize("NFD", NFC_NAME)
UNENCODABLE_NAME = "M\udcfcller"


@pytest.mark.parametrize("video_name", [NFC_NAME, NFD_NAME])
@pytest.mark.parametrize("label_name", [NFC_NAME, NFD_NAME])
def test_a_label_file_matches_its_video_in_either_normalization_form(empty, tmp_path, video_name, label_name):
    (tmp_path / f"{label_name}-tool.txt").write_text(f"Frame\t{empty.tools.names[0]}\n0\t1\n")
    result = add_videos(empty, [write_video(tmp_path / f"{video_name}.mp4", 25)])
    assert (result.videos[0].name, len(result.label_files), result.failures) == (NFC_NAME, 1, [])
    assert empty.videos[label_name] == result.videos[0]


def test_a_name_stored_as_nfd_is_found_and_returned_as_nfc(project, tmp_path):
    get_store(project).database.execute("UPDATE videos SET name = ?", NFD_NAME)
    assert [project.videos[name].name for name in (NFC_NAME, NFD_NAME, NFC_NAME.upper())] == [NFC_NAME] * 3
    with pytest.raises(ZibnetError, match="differs from the project's video"):
        project.add_video(write_video(tmp_path / "other.mp4", 3), NFC_NAME)
    other = project.add_video(tmp_path / "other.mp4")
    get_store(project).database.execute("UPDATE videos SET name = ? WHERE id = ?", NFC_NAME, other.id)
    assert [project.videos[video.name].id for video in project.videos] == [1, other.id]


def test_a_file_whose_name_was_recomposed_stays_linked(empty, tmp_path):
    path = write_video(tmp_path / f"{NFD_NAME}.mp4", 3)
    video = empty.add_video(path)
    path.rename(tmp_path / f"{NFC_NAME}.mp4")
    assert len(empty.videos.get_files(video).open()) == 3


def test_nfc_and_nfd_file_names_are_disambiguated_by_directory(empty, tmp_path):
    paths = [
        write_video(tmp_path / directory / f"{name}.mp4", 3, first_number=ord(directory))
        for directory, name in (("a", NFD_NAME), ("b", NFC_NAME))
    ]
    assert [add_videos(empty, [path]).videos[0].name for path in paths] == [NFC_NAME, "b"]


@pytest.mark.parametrize("name", ["", "  ", "a\x1bb", "x" * 201, UNENCODABLE_NAME])
def test_add_validates_a_name_as_rename_does(empty, clip, name):
    for add in (lambda: empty.add_video(clip, name), lambda: add_videos(empty, [clip], name=name)):
        with pytest.raises(ZibnetError, match="1 to 200 printable"):
            add()
    assert list(empty.videos) == []


def test_text_that_cannot_be_encoded_is_a_zibnet_error(project):
    video, tool = next(iter(project.videos)).name, project.tools.names[0]

    def label_as_annotator():
        with Project.open(project.path, UNENCODABLE_NAME) as other:
            other.label(video, tool, 0, 5)

    def start_second_read():
        with project.second_read(UNENCODABLE_NAME):
            project.label(video, tool, 0, 5)

    for action in (
        lambda: project.videos[UNENCODABLE_NAME],
        lambda: project.tools.add(UNENCODABLE_NAME),
        lambda: project.tools.update(tool, definition=UNENCODABLE_NAME),
        lambda: project.flag(video, 0, 5, UNENCODABLE_NAME),
        label_as_annotator,
        start_second_read,
    ):
        with pytest.raises(ZibnetError, match=r"M\\udcfcller"):
            action()
    with pytest.raises(UnicodeEncodeError) as raised:
        UNENCODABLE_NAME.encode()
    assert "cannot be encoded" in to_expected_failure(raised.value)


def test_a_project_and_a_video_work_under_paths_that_are_not_utf8(tmp_path, clip):
    directory = tmp_path / UNENCODABLE_NAME
    try:
        directory.mkdir()
    except OSError:
        pytest.skip("the file system takes only UTF-8 names")
    with Project.create(directory / "project") as project:
        video = project.add_video(shutil.copy(clip, directory / f"{UNENCODABLE_NAME}.mp4"))
        project.label(video.name, "Hook", 0, 5)
        assert export_labels(project, directory / "labels", "intervals").files
