"""Logging of failed backups and corrupt files, and read-only SQLite URIs."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote, urlsplit

import pytest
from helpers import get_frame_states, run_cli

from napari_zibnet import Project, import_labels
from napari_zibnet.api.project import get_store
from napari_zibnet.errors import StorageError
from napari_zibnet.project import backups


def corrupt_table(database_path, table):
    with closing(sqlite3.connect(database_path)) as connection:
        (page_size,) = connection.execute("PRAGMA page_size").fetchone()
        (root_page,) = connection.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", [table]).fetchone()
    with database_path.open("r+b") as file:
        file.seek((root_page - 1) * page_size)
        file.write(b"\xff" * page_size)


def test_a_failed_backup_is_logged_and_the_edit_is_saved(project, caplog):
    (project.path / "backups").touch()
    project.label("clip", "Hook", 0, 25)
    (record,) = caplog.records
    assert (record.name, record.levelname) == ("napari_zibnet.project.backups", "WARNING")
    assert "The backup failed" in record.message
    assert (get_frame_states(project, "clip") == 1).sum() == 25


def test_a_failed_integrity_check_names_the_cause_and_the_remedy(project, caplog):
    project.label("clip", "Hook", 0, 25)
    expected_backups = backups.list_rotating_backups(project.path)
    corrupt_table(get_store(project).database.path, "checked_drafts")
    with Project.open(project.path) as corrupt_project:
        corrupt_project.label("clip", "Hook", 25, 50)
    assert "is damaged" in caplog.text and "zibnet restore" in caplog.text
    assert backups.list_rotating_backups(project.path) == expected_backups


def test_a_corrupt_database_is_not_migrated(tmp_path):
    directory = shutil.copytree(Path(__file__).parent / "format-2", tmp_path / "project")
    corrupt_table(directory / "project.sqlite", "checked_drafts")
    with pytest.raises(StorageError, match="database is damaged"):
        Project.open(directory)


def test_corrupt_imported_scores_are_logged_once(project, tmp_path, caplog):
    (tmp_path / "clip_pred.txt").write_text("Frame\tHook\n0\t1\n25\t0\n", encoding="utf-8")
    import_labels(project, [tmp_path / "clip_pred.txt"])
    get_store(project).get_scores_file(project.videos["clip"], project.models.active).write_bytes(b"damaged")
    for _ in range(2):
        assert project.scores("clip").isna().all(axis=None)
    assert caplog.text.count("Import them again") == 1


def test_the_cli_prints_a_warning_as_one_line(project):
    (project.path / "backups").touch()
    (line,) = run_cli("tools", project.path, "--add", "Clipper").stderr.splitlines()
    assert line.startswith("Warning: The backup failed")


def test_a_script_gets_warnings_without_configuring_logging(project):
    (project.path / "backups").touch()
    script = "import sys, napari_zibnet; napari_zibnet.Project.open(sys.argv[1]).label('clip', 'Hook', 0, 1)"
    result = subprocess.run([sys.executable, "-c", script, project.path], capture_output=True, text=True, check=True)
    assert result.stderr.startswith("The backup failed")


@pytest.mark.parametrize("path", [r"\\server\share\a b\p.sqlite", r"\\?\UNC\server\share\p.sqlite", r"C:\50% #1\p"])
def test_a_windows_uri_has_no_authority(path):
    uri = backups.build_read_only_uri(PureWindowsPath(path))
    assert (urlsplit(uri).netloc, unquote(urlsplit(uri).path)) == ("", path)
    with pytest.raises(sqlite3.OperationalError, match="unable to open"):  # not "invalid uri authority"
        sqlite3.connect(uri, uri=True)


def test_the_uri_opens_a_path_with_reserved_characters_read_only(project, tmp_path):
    path = Path(shutil.copy(get_store(project).database.path, tmp_path / "50%41 #é&.sqlite"))
    path = path if os.name == "nt" else Path(f"/{path}")  # two leading slashes, as in a UNC path
    with closing(sqlite3.connect(backups.build_read_only_uri(path), uri=True)) as connection:
        assert connection.execute("SELECT name FROM videos").fetchall() == [("clip",)]
        with pytest.raises(sqlite3.OperationalError, match="readonly"):
            connection.execute("DELETE FROM videos")
