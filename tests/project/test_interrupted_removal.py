"""Resuming a video removal after a kill or a failed write."""

import os
import shutil
import signal
import sqlite3
import sys
from contextlib import closing
from itertools import count

import pytest
from helpers import snapshot_directory, write_video

from napari_zibnet import Project, ZibnetError, import_labels, remove_videos
from napari_zibnet.api.project import get_store
from napari_zibnet.project.cache import get_index_file

requires_fork = pytest.mark.skipif(sys.platform != "linux", reason="uses fork and RLIMIT_FSIZE")

VIDEO_NAME = "Family_Given"
NOTE = "Note about the patient"
ANNOTATOR = "Visiting resident"
IMAGE_CONTENT = "Cached image"
STALE_TEXT = "Text in a free page"


def find_residual_data(directory, video):
    markers = (VIDEO_NAME, NOTE, ANNOTATOR, IMAGE_CONTENT, STALE_TEXT, video.uid)
    files = snapshot_directory(directory).items()
    return [(path, text) for path, content in files for text in markers if text.encode() in bytes(path) + content]


def import_flags(project, path, **options):
    path.write_text(
        f"video,start_frame,stop_frame,note,annotator\n{VIDEO_NAME},0,9,{NOTE},{ANNOTATOR}\nclip,0,9,Smoke,Second\n",
        encoding="utf-8",
    )
    import_labels(project, [path], **options)


@pytest.fixture
def video(project, tmp_path):
    """A video with data in the cache, the database, the database's free pages and a backup."""
    video = project.add_video(write_video(tmp_path / f"{VIDEO_NAME}.mp4", 30, first_number=7))
    get_store(project).get_cache(video).previews.write(0, [IMAGE_CONTENT.encode()])
    with closing(sqlite3.connect(get_store(project).database.path)) as connection:
        connection.executescript(
            f"PRAGMA secure_delete = OFF; CREATE TABLE stale AS SELECT '{STALE_TEXT * 3000}' AS text; DROP TABLE stale"
        )
    with Project.open(project.path) as editor:
        import_flags(editor, tmp_path / "study-flags.csv")
    return video


def remove_in_child_process(directory, configure_process):
    """Return the exit code: 0 on success, 1 for an expected error, and negative for a signal."""
    if (pid := os.fork()) == 0:
        exit_code = 2
        try:
            configure_process()
            with Project.open(directory) as project:
                remove_videos(project, [VIDEO_NAME])
            exit_code = 0
        except ZibnetError, OSError:
            exit_code = 1
        finally:
            os._exit(exit_code)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def assert_removal_can_be_finished(directory, video):
    with Project.open(directory) as project:
        if project.videos.find(VIDEO_NAME) is None:
            assert not get_store(project).get_cache(video).directory.exists()
        if find_residual_data(directory, video):
            remove_videos(project, [VIDEO_NAME])
        assert project.flags().note.tolist() == ["Smoke"]
    assert find_residual_data(directory, video) == []


def kill_at_operation(operation_index):
    """Send SIGKILL to this process before the commit, VACUUM or file system change at `operation_index`."""
    counter, connect = count(), sqlite3.connect

    def count_operation(name, *arguments):
        is_write = name in ("COMMIT", "VACUUM", "os.remove", "os.rmdir", "os.rename", "os.utime")
        if is_write and next(counter) == operation_index:
            os.kill(os.getpid(), signal.SIGKILL)

    def connect_with_trace(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(count_operation)
        return connection

    sqlite3.connect = connect_with_trace
    sys.addaudithook(count_operation)


@requires_fork
def test_a_removal_killed_at_any_operation_can_be_repeated(project, video, tmp_path):
    for index in count():
        directory = shutil.copytree(project.path, tmp_path / f"copy-{index}")
        exit_code = remove_in_child_process(directory, lambda index=index: kill_at_operation(index))
        assert_removal_can_be_finished(directory, video)
        if exit_code != -signal.SIGKILL:
            break
    assert exit_code == 0 and index > 10


@requires_fork
@pytest.mark.parametrize("signal_action", [signal.SIG_IGN, signal.SIG_DFL], ids=["write fails", "killed in write"])
def test_a_removal_at_any_file_size_limit_can_be_repeated(project, video, tmp_path, signal_action):
    import resource

    exit_codes, database_bytes = set(), get_store(project).database.path.stat().st_size
    for limit_bytes in range(0, database_bytes * 3 // 2, database_bytes // 10):

        def limit_file_size(limit_bytes=limit_bytes):
            signal.signal(signal.SIGXFSZ, signal_action)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit_bytes, limit_bytes))

        directory = shutil.copytree(project.path, tmp_path / f"copy-{limit_bytes}")
        exit_codes.add(remove_in_child_process(directory, limit_file_size))
        assert_removal_can_be_finished(directory, video)
    assert exit_codes == {0, 1 if signal_action == signal.SIG_IGN else -signal.SIGXFSZ}


def test_an_import_of_two_videos_keeps_only_the_remaining_videos_note(project, video):
    with Project.open(project.path) as reopened:
        reopened.undo()
        remove_videos(reopened, [VIDEO_NAME])
        assert find_residual_data(project.path, video) == []
        reopened.redo()
        assert reopened.flags().to_numpy().tolist() == [["clip", 0, 9, "Smoke", "Second"]]


def test_a_note_that_an_import_did_not_apply_is_removed_too(project, video, tmp_path):
    project.unflag("clip", 0, 9)
    import_flags(project, tmp_path / "study-flags.csv", keep=True)
    remove_videos(project, [VIDEO_NAME])
    assert find_residual_data(project.path, video) == []


def test_removal_deletes_an_orphaned_cache(project, video):
    index_file = get_index_file(project.path, project.videos.get_files(video).parts[0].content.fingerprint)
    get_store(project).database.execute("DELETE FROM videos WHERE id = ?", video.id)
    remove_videos(project, [VIDEO_NAME])
    assert (find_residual_data(project.path, video), index_file.exists()) == ([], False)
    with pytest.raises(ZibnetError, match="no video called"):
        remove_videos(project, [VIDEO_NAME])


def test_a_removal_does_not_complete_a_failed_removal_of_another_video(project, video):
    unreadable_backup = project.path / "backups" / "unreadable.sqlite"
    unreadable_backup.mkdir()
    with pytest.raises(ZibnetError, match="zibnet remove"):
        remove_videos(project, ["clip"])
    unreadable_backup.rmdir()
    remove_videos(project, [VIDEO_NAME])
    assert project.flags().video.tolist() == ["clip"]
