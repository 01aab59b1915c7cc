"""Opening projects and model files of formats 1 and 2."""

import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import get_frame_states, snapshot_directory

from napari_zibnet import Project, analyze, retrain
from napari_zibnet.api.project import get_store
from napari_zibnet.errors import StorageError
from napari_zibnet.project import backups

FORMAT_1_DIRECTORY, FORMAT_2_DIRECTORY = (Path(__file__).parent / f"format-{number}" for number in (1, 2))


@pytest.fixture
def directory(tmp_path):
    """A writable copy of the format 1 project."""
    return shutil.copytree(FORMAT_1_DIRECTORY, tmp_path / "project")


def fetch_rows(directory, sql):
    with closing(sqlite3.connect(directory / "project.sqlite")) as connection:
        return connection.execute(sql).fetchall()


def test_format_1_migration_preserves_labels_scores_and_history(directory):
    labels = fetch_rows(directory, "SELECT tool, start, stop, present, origin FROM labels")
    with Project.open(directory, "generated") as project:
        assert fetch_rows(directory, "SELECT track, start, stop, present, origin FROM labels") == labels
        assert fetch_rows(directory, "PRAGMA foreign_key_check") == []
        assert [(tool.name, tool.retired) for tool in project.tools.get_all_tools()] == [
            ("Odd", False),
            ("Late", False),
            ("Spare", True),
        ]
        assert set(project.labels().annotator) == {"generated"}
        assert analyze(project) == {}
        scores = project.scores("stripes").to_numpy()
        assert np.abs(scores - np.loadtxt(directory / "expected-scores.txt")).max() < 0.15
        retrain(project)
        analyze(project)
        assert np.allclose(project.scores("stripes"), scores, atol=1e-5)
        states = get_frame_states(project, "stripes")
        assert project.redo().description == "Return to unreviewed"
        project.undo()
        assert np.array_equal(get_frame_states(project, "stripes"), states)
        while project.undo():
            pass
        assert get_frame_states(project, "stripes").max() == -1


def test_format_2_migration_preserves_all_project_data(tmp_path):
    with Project.open(shutil.copytree(FORMAT_2_DIRECTORY, tmp_path / "project"), "generated") as project:
        expected_labels = pd.read_csv(FORMAT_2_DIRECTORY / "expected-labels.csv", keep_default_na=False)
        pd.testing.assert_frame_equal(project.labels()[expected_labels.columns], expected_labels, check_dtype=False)
        tracks = [(tool.name, tool.retired, tool.sensitivity, tool.smoothing) for tool in project.tools.get_all_tools()]
        assert tracks == [("Odd", False, 0, None), ("Late", False, 1, 2), ("Spare", True, 0, None)]
        assert project.flags().note.tolist() == ["smoke"]
        assert project.agreement("second").loc["Late"].tolist() == pytest.approx([0.483, 15, 4], abs=0.001)
        assert project.quality("stripes").loc["Odd", ["wrong", "high", "checked_samples"]].tolist() == [0, 1, 3]
        assert project.videos.get_timebase(project.videos["pictures"]).image_numbers.tolist() == [0, 1, 2, 7, 8, 9]
        assert (analyze(project), project.models.active.report.trained_samples) == ({}, 17)
        expected_scores = np.loadtxt(FORMAT_2_DIRECTORY / "expected-scores.txt")
        assert np.abs(project.scores("stripes").to_numpy() - expected_scores).max() < 0.15
        project.models.import_file(str(next((FORMAT_2_DIRECTORY / "models").iterdir())))
        analyze(project)
        assert np.abs(project.scores("stripes").to_numpy() - expected_scores).max() < 0.15
        assert project.redo().description == "Return to unreviewed"
        while project.undo():
            pass
        assert get_frame_states(project, "stripes").max() == -1


def test_a_model_file_of_format_1_imports(tmp_path):
    with Project.create(tmp_path, ["Odd"]) as project:
        project.add_video(FORMAT_1_DIRECTORY / "stripes.mp4")
        project.models.import_file(FORMAT_1_DIRECTORY / "exported.safetensors")
        analyze(project)
        assert (
            np.abs(
                project.scores("stripes")["Odd"] - np.loadtxt(FORMAT_1_DIRECTORY / "expected-scores.txt")[:, 0]
            ).max()
            < 0.15
        )


def test_view_states_and_rules_migrate_from_json_to_tables(directory):
    with closing(sqlite3.connect(directory / "project.sqlite")) as connection, connection:
        state_json = '{"video": 1, "frame": 50, "tool": 1, "view": [1, 9]}'
        settings = [("place:a:b", state_json), ("place:a:b:1", state_json)]
        connection.executemany("INSERT INTO settings VALUES (?, ?)", settings)
        rules_json = '{"2": {"radius": 8, "high": 0.8, "low": 0.2, "shortest": 4}}'
        connection.execute("UPDATE models SET rules = ?", [rules_json])
    with Project.open(directory) as project:
        state, rule = get_store(project).view_states.find_latest("a:b"), project.models.active.rules[2]
        assert (state.frame, state.track, state.view_stop) == (50, project.tools["Late"].id, 9)
        assert (
            rule.radius_seconds,
            rule.high_threshold,
            rule.low_threshold,
            rule.min_duration_seconds,
            rule.confident_threshold,
        ) == (9, 0.8, 0.2, 4, None)


def test_the_backup_from_before_the_migration_can_be_restored(directory):
    with Project.open(directory) as project:
        expected_states = get_frame_states(project, "stripes")
        project.clear("stripes", 0, 400)
        backups.restore_backup(directory, next(directory.glob("backups/format-1-*")).name)
        assert np.array_equal(get_frame_states(project, "stripes"), expected_states)


def test_a_kill_during_migration_rolls_back(directory):
    script = (
        "import os, sys; from napari_zibnet import Project; from napari_zibnet.project import migrations\n"
        "def exit_immediately(connection, *args): connection.execute('PRAGMA cache_size = 1'); os._exit(9)\n"
        "migrations._copy_training_record = exit_immediately; Project.open(sys.argv[1])"
    )
    labels = fetch_rows(directory, "SELECT * FROM labels")
    assert subprocess.run([sys.executable, "-c", script, directory], check=False).returncode == 9
    assert (fetch_rows(directory, "PRAGMA user_version"), fetch_rows(directory, "SELECT * FROM labels")) == (
        [(1,)],
        labels,
    )
    with Project.open(directory) as project:
        assert get_frame_states(project, "stripes")[[0, 25, 399], 0].tolist() == [0, 1, 1]


@pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX permissions")
def test_a_read_only_format_1_project_is_readable_and_not_modified():
    original_uid = os.geteuid()
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        Path(shutil.copy(FORMAT_1_DIRECTORY / "project.sqlite", directory)).chmod(0o444)
        directory.chmod(0o555)
        expected_files = snapshot_directory(directory)
        os.seteuid(original_uid or 65534)  # root ignores permissions
        try:
            with Project.open(directory) as project:
                assert get_frame_states(project, "stripes")[[0, 25], 0].tolist() == [0, 1]
                with pytest.raises(StorageError, match="read-only"):
                    project.label("stripes", "Odd", 0, 1)
        finally:
            os.seteuid(original_uid)
        assert snapshot_directory(directory) == expected_files
