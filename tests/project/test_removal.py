"""Removal of videos and deletion of tracks."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import get_frame_states, run_cli, snapshot_directory, write_video

from napari_zibnet import Project, ZibnetError, analyze, import_labels, remove_videos, retrain
from napari_zibnet.project import backups


def find_files_containing(directory, *texts):
    files = snapshot_directory(directory).items()
    return [path for path, content in files if any(text in str(path) or text.encode() in content for text in texts)]


def test_removal_requires_confirmation_and_deletes_all_video_data(demo, tmp_path):
    video = demo.add_video(write_video(tmp_path / "Family_Given.mp4", 100))
    fingerprint = demo.videos.get_files(video).parts[0].content.fingerprint
    (tmp_path / "Family_Given_pred.txt").write_text("Frame\tHook\n0\t1\n25\t0\n", encoding="utf-8")
    with Project.open(demo.path, "only on this video") as other_session:
        other_session.label("Family_Given", "Hook", 0, 50)
        other_session.label("Family_Given", "Grasper", 25, 75, present=False)
        retrain(other_session)
        import_labels(other_session, [tmp_path / "Family_Given_pred.txt"])
    backups.restore_backup(demo.path)
    demo.videos.rename("Family_Given", "case01")
    (demo.path / "backups" / "replaced-damaged.sqlite").write_bytes(b"Family_Given" * 999)
    expected_states = get_frame_states(demo, "demo")

    unconfirmed_result = run_cli("remove", demo.path, "case01", should_succeed=False, input="")
    assert ("with 3 labelled seconds" in unconfirmed_result.stdout, demo.videos["case01"].id) == (True, video.id)
    run_cli("remove", demo.path, "case01", "--yes")
    assert (
        find_files_containing(demo.path, "Family_Given", "case01", "only on this video", video.uid, fingerprint) == []
    )
    backups.restore_backup(demo.path)
    assert [record.name for record in demo.videos] == ["demo"]
    assert np.array_equal(get_frame_states(demo, "demo"), expected_states)
    assert (tmp_path / "Family_Given.mp4").exists()


def test_removal_deletes_the_video_from_a_format_1_backup(tmp_path):
    source = Path(__file__).parent / "format-1"
    directory = shutil.copytree(source, tmp_path / "p", ignore=shutil.ignore_patterns("*.mp4"))
    with Project.open(directory) as project:
        remove_videos(project, ["stripes"])
    assert find_files_containing(directory, "stripes") == []


def test_removal_during_analysis_leaves_no_cached_file(project):
    def remove_on_first_progress(stage, completed_count, total_count):
        if project.videos.find("clip"):
            remove_videos(project, ["clip"])

    analyze(project, progress=remove_on_first_progress)
    assert snapshot_directory(project.path / "cache") == {}


def test_only_a_tool_without_labels_can_be_deleted(project):
    project.label("clip", "Hook", 0, 25)
    project.label("clip", "Grasper", 0, 25)
    project.undo()
    project.tools.delete("Grasper")
    with pytest.raises(ZibnetError, match="has labels"):
        project.tools.delete("Hook")
    assert (project.tools.names, project.redo()) == (["Hook", "SpecimenBag"], None)
