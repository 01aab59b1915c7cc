"""Durability under kills, storage errors, corruption, restores, and moved or extended videos."""

import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    EDGE_CASE_VIDEO_DIRECTORY,
    decode_number_image,
    get_frame_states,
    run_cli,
    snapshot_directory,
    write_video,
)

from napari_zibnet import Project, analyze, retrain
from napari_zibnet.api.project import get_store
from napari_zibnet.errors import StorageError, VideoError
from napari_zibnet.project import backups
from napari_zibnet.project.cache import clear_cache, get_index_file
from napari_zibnet.project.schema import FORMAT_VERSION
from napari_zibnet.video import recording

REPOSITORY_ROOT = Path(__file__).parents[2]


def test_random_kills_leave_the_project_consistent(tmp_path):
    command = [sys.executable, REPOSITORY_ROOT / "scripts" / "kill_test.py", "--kills", "5", "--work", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "5 kills" in result.stdout


def test_a_full_disk_rejects_the_edit_and_preserves_earlier_edits(project):
    database = get_store(project).database
    database.execute(f"PRAGMA max_page_count = {database.fetch_value('PRAGMA page_count')}")
    stored_count = 0
    with pytest.raises(StorageError, match="Not saved: the disk is full"):
        for frame in range(250):
            project.label("clip", "Hook", frame, frame + 1)
            stored_count += 1
    with Project.open(project.path) as reopened:
        assert (get_frame_states(reopened, "clip")[:, 1] == 1).sum() == stored_count > 0


@pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX permissions")
def test_a_read_only_project_is_readable_and_edits_raise_the_cause(project):
    project.label("clip", "Hook", 0, 25)
    original_uid = os.geteuid()
    with tempfile.TemporaryDirectory() as directory:
        shutil.copy(get_store(project).database.path, directory)
        Path(directory, "project.sqlite").chmod(0o444)
        Path(directory).chmod(0o555)
        os.seteuid(original_uid or 65534)  # root ignores permissions
        try:
            with Project.open(directory) as read_only_project:
                with pytest.raises(StorageError, match=r"Not saved: .*read-only"):
                    read_only_project.label("clip", "Hook", 25, 50)
                assert (get_frame_states(read_only_project, "clip") == 1).sum() == 25
        finally:
            os.seteuid(original_uid)


def test_journal_mode_is_delete_and_fullfsync_is_on(project):
    assert get_store(project).database.fetch_value("PRAGMA journal_mode") == "delete"
    assert get_store(project).database.fetch_value("PRAGMA fullfsync") == 1


def test_a_newer_format_is_rejected_and_not_modified(project):
    with closing(sqlite3.connect(get_store(project).database.path)) as connection:
        connection.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    expected = snapshot_directory(project.path)
    assert "Upgrade" in run_cli("stats", project.path, should_succeed=False).stderr
    assert snapshot_directory(project.path) == expected


@pytest.mark.parametrize("corrupt_content", [b"", b"rubbish" * 999, None], ids=["emptied", "overwritten", "deleted"])
def test_a_corrupt_database_is_restored(tmp_path, clip, corrupt_content):
    with Project.create(tmp_path, ["Hook"], starter=False) as project:
        project.add_video(clip)
        project.label("clip", "Hook", 0, 25)
        project.label("clip", "Hook", 50, 75)
    if corrupt_content is None:
        (tmp_path / "project.sqlite").unlink()
    else:
        (tmp_path / "project.sqlite").write_bytes(corrupt_content)
    assert "zibnet restore" in run_cli("videos", tmp_path, should_succeed=False).stderr
    run_cli("restore", tmp_path)
    with Project.open(tmp_path) as restored:
        assert (get_frame_states(restored, "clip") == 1).sum() == 50


def test_backups_rotate_and_restore_saves_the_replaced_database(project):
    for frame in range(13):
        with Project.open(project.path) as session:
            session.label("clip", "Hook", frame, frame + 1)
    backup_files = backups.list_rotating_backups(project.path)
    assert len(backup_files) == 10
    backups.restore_backup(project.path, backup_files[-1].name)
    assert (get_frame_states(project, "clip") == 1).sum() == 4
    backups.restore_backup(project.path, next(backup_files[0].parent.glob("replaced-*")).name)
    assert (get_frame_states(project, "clip") == 1).sum() == 13


def test_a_moved_video_relinks_and_a_different_file_is_rejected(tmp_path):
    original_path = write_video(tmp_path / "a" / "v.mp4", 50)
    with Project.create(tmp_path / "p", ["Hook"], starter=False) as project:
        video = project.add_video(original_path)
        moved_path = Path(shutil.move(original_path, tmp_path / "renamed.mp4"))
        with pytest.raises(VideoError, match="missing"):
            project.videos.get_files(video).open()
        write_video(original_path, 50, first_number=100)
        for action in (
            project.videos.get_files(video).open,
            lambda: project.add_video(original_path),
            lambda: project.videos.relink("v", original_path),
        ):
            with pytest.raises(VideoError):
                action()
        assert project.add_video(moved_path) == video
        assert decode_number_image(project.videos.get_files(video).open()[7]) == 7


def test_labels_keep_their_frames_when_a_rebuilt_index_differs(project, monkeypatch):
    video, original_build_index = project.videos["clip"], recording.build_index

    def build_index_without_first_two_frames(*arguments):
        index = original_build_index(*arguments)
        return replace(index, frame_packets=index.frame_packets[2:], timestamps_us=index.timestamps_us[2:])

    monkeypatch.setattr(recording, "build_index", lambda *arguments: pytest.fail("the index was not reused"))
    files = project.videos.get_files(video)
    files.open()
    monkeypatch.setattr(recording, "build_index", build_index_without_first_two_frames)
    get_index_file(project.path, files.parts[0].content.fingerprint).write_bytes(b"damaged")
    rebuilt = files.open()
    assert (len(rebuilt), decode_number_image(rebuilt[100])) == (250, 100)


def test_a_corrupt_cache_is_rebuilt_and_clearing_it_preserves_labels(demo):
    expected = demo.scores("demo")
    cache_directory = get_store(demo).get_cache(demo.videos["demo"]).directory
    for file in [*cache_directory.glob("*/00001.zip"), *cache_directory.glob("scores-*")]:
        content = bytearray(file.read_bytes())
        content[len(content) // 2] ^= 0xFF
        file.write_bytes(content)
    assert analyze(demo) == {}
    assert np.allclose(demo.scores("demo"), expected, atol=1e-5)
    clear_cache(demo.path)
    assert demo.scores("demo").isna().all(axis=None)
    assert (get_frame_states(demo, "demo")[:1200] >= 0).all()


def test_rotation_retains_ten_recent_and_fourteen_daily_backups(project):
    (project.path / "backups").mkdir()
    for day, hour in product(range(1, 21), ("08", "17")):
        (project.path / "backups" / f"2020-01-{day:02}T{hour}-00-00.0Z.sqlite").touch()
    project.label("clip", "Hook", 0, 1)
    retained_times = [file.name[8:13] for file in backups.list_rotating_backups(project.path)[1:]]
    assert retained_times == sorted(
        [f"{day:02}T17" for day in range(8, 21)] + [f"{day}T08" for day in range(17, 21)], reverse=True
    )


@pytest.mark.parametrize("is_corrupt", [False, True])
def test_ids_are_not_reused_after_a_restore(project, tmp_path, is_corrupt):
    project.label("clip", "Hook", 0, 1)
    video, tool = project.add_video(write_video(tmp_path / "a.mp4", 30, first_number=1)), project.tools.add("A")
    if is_corrupt:
        get_store(project).database.path.write_bytes(b"rubbish" * 999)
    backups.restore_backup(project.path)
    with Project.open(project.path) as restored:
        assert restored.add_video(write_video(tmp_path / "b.mp4", 30, first_number=2)).id > video.id
        assert restored.tools.add("B").id > tool.id


def test_a_grown_video_is_excluded_from_training_until_extended(demo, tmp_path):
    content = write_video(tmp_path / "growing.ts", 400).read_bytes()
    (tmp_path / "growing.ts").write_bytes(content[: len(content) // 376 * 188])
    truncated_video = demo.add_video(tmp_path / "growing.ts")
    demo.label("growing", "Hook", 25, 50)
    (tmp_path / "growing.ts").write_bytes(content)
    assert "Left out growing" in retrain(demo).summary
    assert "--extend" in run_cli("add", demo.path, tmp_path / "growing.ts", should_succeed=False).stderr
    run_cli("add", demo.path, tmp_path / "growing.ts", "--extend")
    assert (truncated_video.frames < 300, demo.videos["growing"].frames, analyze(demo, ["growing"])) == (True, 400, {})
    assert np.flatnonzero(get_frame_states(demo, "growing")[:, 1] == 1).tolist() == list(range(25, 50))
    with pytest.raises(VideoError, match="does not start like"):
        demo.videos.extend(demo.videos["growing"], write_video(tmp_path / "other.ts", 900, first_number=77))


def test_joined_files_are_one_recording(tmp_path):
    parts = [EDGE_CASE_VIDEO_DIRECTORY / f"part{index}.mp4" for index in range(3)]
    run_cli("init", tmp_path, "--no-starter")
    run_cli("add", tmp_path, "--join", *parts)
    with Project.open(tmp_path) as project:
        (video,) = project.videos
        assert (video.name, video.frames, video.samples) == ("part0", 200, 8)
        assert decode_number_image(project.videos.get_files(video).open()[160], 8) == 160
