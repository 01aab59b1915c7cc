"""Video names, notes, splits and stale files in exports."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from helpers import EDGE_CASE_VIDEO_DIRECTORY, snapshot_directory, write_video

from napari_zibnet import Project, ZibnetError, export_labels, report

PATIENT_NAME = "Family_Given_1961"


@pytest.fixture
def study(tmp_path):
    with Project.create(tmp_path / "study", ["Hook"], starter=False, phases=["Access"]) as project:
        project.add_video(shutil.copy(EDGE_CASE_VIDEO_DIRECTORY / "plain.mp4", tmp_path / f"{PATIENT_NAME}.mp4"))
        project.label(PATIENT_NAME, "Hook", 0, 100)
        project.approve_frames(PATIENT_NAME)
        yield project


def has_text(directory, text):
    return any(text in str(path) or text.encode() in content for path, content in snapshot_directory(directory).items())


def test_image_exports_and_the_report_contain_no_file_name(study, tmp_path):
    moved_path = (tmp_path / f"{PATIENT_NAME}.mp4").rename(tmp_path / "anonymous.mp4")
    study.add_video(moved_path)
    for format in ("video", "frames"):
        export_labels(study, tmp_path / "out", format)
    assert report(study, tmp_path / "out").key == {"Operation 1": PATIENT_NAME}
    assert not has_text(tmp_path / "out", PATIENT_NAME)
    assert (tmp_path / "out" / "Operation 1.mp4").exists()


def test_a_chosen_name_is_exported_and_never_collides_with_a_neutral_name(study, tmp_path):
    study.add_video(EDGE_CASE_VIDEO_DIRECTORY / "part2.mp4", "Operation 1")
    assert [path.stem for path in export_labels(study, tmp_path / "a", "video").files] == [
        "Operation 1b",
        "Operation 1",
    ]
    study.videos.rename(PATIENT_NAME, "Case A")
    assert [path.stem for path in export_labels(study, tmp_path / "b", "video").files] == ["Case A", "Operation 1"]


def test_the_migration_treats_a_name_that_matches_its_file_as_derived(tmp_path):
    with Project.open(shutil.copytree(Path(__file__).parents[1] / "project" / "format-2", tmp_path / "p")) as project:
        assert report(project, tmp_path / "out").key == {"Operation 1": "stripes", "Operation 2": "pictures"}


@pytest.mark.parametrize("format", ["cholec80", "intervals", "label-studio", "cvat", "elan"])
def test_label_exports_respect_neutral_names_and_flag_notes(study, tmp_path, format):
    study.flag(PATIENT_NAME, 0, 10, "ward seven")
    export_labels(study, tmp_path / "default", format)
    export_labels(study, tmp_path / "neutral", format, neutral_names=True, flag_notes=True)
    search_results = [
        has_text(tmp_path / name, text) for name in ("default", "neutral") for text in (PATIENT_NAME, "ward seven")
    ]
    assert search_results == [True, False, False, True]


def test_an_export_within_a_second_read_writes_that_read(study, tmp_path):
    with study.second_read("second"):
        study.label(PATIENT_NAME, "Hook", 0, 50, present=False)
        (file,) = export_labels(study, tmp_path / "out").files
    assert file.read_text("utf-8").split() == ["Frame", "Hook", "0", "0", "25", "0"]


@pytest.mark.parametrize("format", ["cholec80", "intervals", "label-studio", "cvat", "elan"])
def test_overwrite_deletes_the_files_of_cleared_labels(study, tmp_path, format):
    study.label(PATIENT_NAME, "Access", 0, 200)
    export_labels(study, tmp_path / "out", format)
    study.clear(PATIENT_NAME, 0, 200, "Access")
    export_labels(study, tmp_path / "out", format, overwrite=True)
    assert not has_text(tmp_path / "out", "Access")
    study.clear(PATIENT_NAME, 0, 200)
    with pytest.raises(ZibnetError, match="Deleted the outdated"):
        export_labels(study, tmp_path / "out", format, overwrite=True)
    assert snapshot_directory(tmp_path / "out") == {}


def test_overwrite_preserves_label_files_of_tracks_that_were_never_edited(study, tmp_path):
    study.add_video(EDGE_CASE_VIDEO_DIRECTORY / "part2.mp4", "other")
    foreign_files = [tmp_path / "other-tool.txt", tmp_path / f"{PATIENT_NAME}-phase.txt"]
    for file in foreign_files:
        file.touch()
    export_labels(study, tmp_path, overwrite=True)
    assert all(file.exists() for file in foreign_files)


def test_a_video_keeps_its_split_when_videos_are_added_or_renamed(study, tmp_path):
    splits = {}
    for index in range(11):
        video = study.add_video(write_video(tmp_path / f"{index}.mp4", 2, first_number=2 * index), f"case {index}")
        study.label(video.name, "Hook", 0, 2)
        study.approve_frames(video.name)
        study.videos.rename(video.name, f"renamed {index}")
        export_labels(study, tmp_path / "set", "frames", overwrite=True, neutral_names=True)
        previous_splits, splits = (
            splits,
            pd.read_csv(tmp_path / "set" / "labels.csv").set_index("video").split.to_dict(),
        )
        assert previous_splits.items() < splits.items()
    assert sorted(splits.values()) == ["test"] * 2 + ["train"] * 8 + ["val"] * 2


@pytest.mark.parametrize("locked_name", ["labels.csv", "pictures", "pictures.unfinished", "labels.csv.unfinished"])
def test_a_failed_rename_preserves_the_previous_training_set(study, tmp_path, monkeypatch, locked_name):
    export_labels(study, tmp_path / "set", "frames")
    expected, rename = snapshot_directory(tmp_path / "set"), Path.rename

    def rename_failing_once(source, target):
        if source == tmp_path / "set" / locked_name and not failures:
            failures.append(source)
            raise PermissionError(13, "The file is in use", str(source))
        return rename(source, target)

    failures = []
    monkeypatch.setattr(Path, "rename", rename_failing_once)
    study.label(PATIENT_NAME, "Hook", 100, 200)
    with pytest.raises(PermissionError):
        export_labels(study, tmp_path / "set", "frames", overwrite=True)
    assert snapshot_directory(tmp_path / "set") == expected
