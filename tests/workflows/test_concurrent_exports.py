"""Exports that run concurrently in one output directory."""

import subprocess
import sys

import pytest

from napari_zibnet import ZibnetError, export_labels
from napari_zibnet.files import open_unfinished_path

RUNNING_EXPORT_SCRIPT = """
import sys
from pathlib import Path

from napari_zibnet.files import open_unfinished_path

with open_unfinished_path(Path(sys.argv[1])) as temporary_path:
    temporary_path.write_bytes(b"frames")
    print("writing", flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def output_directory(project, tmp_path):
    project.confirm("clip", 0, 50)
    return tmp_path / "out"


def list_names(directory):
    return sorted(file.name for file in directory.iterdir())


def test_another_process_keeps_its_unfinished_file_until_it_is_killed(project, output_directory):
    command = [sys.executable, "-c", RUNNING_EXPORT_SCRIPT, output_directory / "other.mp4"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline().strip() == b"writing"
        export_labels(project, output_directory / ".." / "out")
        process.kill()
    assert list_names(output_directory) == ["clip-tool.txt", "other.mp4.unfinished"]
    export_labels(project, output_directory, overwrite=True)
    assert list_names(output_directory) == ["clip-tool.txt"]


def test_a_second_export_of_the_same_file_is_refused(project, output_directory):
    with open_unfinished_path(output_directory / "clip-tool.txt") as temporary_path:
        temporary_path.write_bytes(b"first export")
        with pytest.raises(ZibnetError, match="Another export is writing"):
            export_labels(project, output_directory)
    assert (output_directory / "clip-tool.txt").read_bytes() == b"first export"


def test_an_export_without_locks_succeeds_and_deletes_nothing(project, output_directory, home):
    (home / "locks").touch()
    output_directory.mkdir()
    (output_directory / "other.mp4.unfinished").touch()
    export_labels(project, output_directory)
    assert list_names(output_directory) == ["clip-tool.txt", "other.mp4.unfinished"]


def test_unfinished_files_that_cannot_be_deleted_are_reported(project, output_directory, caplog):
    (output_directory / "pictures.unfinished").mkdir(parents=True)
    (output_directory / "pictures.unfinished" / "thesis.docx").touch()
    export_labels(project, output_directory)
    assert "Cannot delete pictures.unfinished" in caplog.text
