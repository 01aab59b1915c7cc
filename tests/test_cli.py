"""The command line, run in subprocesses."""

import json
import shutil
import subprocess
import sys

import pytest
from helpers import EDGE_CASE_VIDEO_DIRECTORY, run_cli, snapshot_directory


def test_import_train_predict_and_evaluate_without_a_display(demo, tmp_path):
    project, video = tmp_path / "p", demo.path / "demo.mp4"
    run_cli("export", demo.path, "--out", tmp_path / "truth")
    run_cli("init", project, "--tools", "Grasper,Hook,Scissors", "--no-starter")
    shutil.copytree(demo.path / "cache", project / "cache")
    run_cli("add", project, video)
    run_cli("import", project, tmp_path / "truth" / "demo-tool.txt")
    run_cli("analyze", project)
    assert "Version 1 learned from" in run_cli("train", project, "--psi", 20, "--seed", 1).stdout
    run_cli("train", project, "--psi", 20, "--seed", 2)
    version_lines = run_cli("models", project, "--use", 1).stdout.splitlines()
    assert ["in use" in line for line in version_lines[1:3]] == [True, False]
    run_cli("predict", video, "--project", project, "--out", tmp_path / "scores", "--smoothing", "none")
    curves_file = tmp_path / "curves.png"
    evaluation = run_cli("evaluate", tmp_path / "truth", tmp_path / "scores", "--json", "--curves", curves_file)
    assert json.loads(evaluation.stdout)["map"] > 0.9
    assert curves_file.read_bytes().startswith(b"\x89PNG")
    run_cli("tools", project, "--rename", "Hook", "$\\x$ [bold]<b>")
    stats = json.loads(run_cli("stats", project, "--json", "--figures", tmp_path / "figures").stdout)
    assert stats.keys() >= {"irlbl", "cardinality", "density", "mean_ir", "cvir", "label_sets"}
    assert {file.stem for file in (tmp_path / "figures").iterdir()} == {"label-sets", "pairs", "demo-timeline"}
    assert "$\\x$ [bold]<b>" in run_cli("stats", project).stdout
    assert "40%" in run_cli("videos", project).stdout


@pytest.mark.parametrize("name", ["gone.mp4", "notes.mp4", "no_moov.mp4"])
def test_an_invalid_video_prints_one_error_line_and_leaves_the_project_unchanged(project, tmp_path, name):
    (tmp_path / "notes.mp4").write_bytes(b"words " * 100)
    shutil.copy(EDGE_CASE_VIDEO_DIRECTORY / "no_moov.mp4", tmp_path)
    expected_snapshot = snapshot_directory(project.path)
    for arguments in (
        ("add", project.path, EDGE_CASE_VIDEO_DIRECTORY / "plain.mp4", tmp_path / name),
        ("open", tmp_path / name),
    ):
        (line,) = run_cli(*arguments, should_succeed=False).stderr.splitlines()
        assert name in line
    assert snapshot_directory(project.path) == expected_snapshot


@pytest.mark.parametrize(
    "arguments",
    [
        ("stats", "nothing"),
        ("analyze", "nothing"),
        ("evaluate", "a", "b"),
        ("init", "new", "--tools", "A,a"),
        ("init", "project"),
        ("models", "project", "--use", "9"),
        ("train", "project", "--psi", "0"),
        ("import", "project", "gone.csv"),
        ("init", "new", "--sample-rate", "1", "--sample-rate", "2"),
        ("tools", "project", "--rename", "Hook", "A", "--rename", "Grasper", "B"),
    ],
)
def test_errors_are_one_line(project, tmp_path, arguments):
    assert len(run_cli(*arguments, should_succeed=False, cwd=tmp_path).stderr.splitlines()) == 1
    assert not (tmp_path / "new").exists()


def test_repeated_tool_options_are_applied_atomically(project):
    run_cli("tools", project.path, "--add", "A", "--add", "B", "--retire", "Hook", "--retire", "Grasper")
    run_cli("tools", project.path, "--add", "C", "--add", "a", should_succeed=False)
    assert project.tools.names == ["SpecimenBag", "A", "B"]


def get_imported_modules(code):
    script = f"import sys\ntry:\n {code}\nexcept SystemExit: pass\nprint(*sys.modules, file=sys.stderr)"
    return set(
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stderr.split()
    )


@pytest.mark.parametrize("command", ["--help", "stats", "videos", "models", "export"])
def test_light_commands_import_neither_torch_nor_napari(project, tmp_path, command):
    project.confirm("clip", 0, 25)
    arguments = [command, str(project.path), *(["--out", str(tmp_path / "out")] if command == "export" else [])]
    modules = get_imported_modules(f"from napari_zibnet.cli import app; app({arguments!r})")
    assert "napari_zibnet.cli" in modules
    assert not modules & {"torch", "napari", "onnxruntime"}


def test_the_widgets_do_not_import_torch():
    modules = get_imported_modules(
        "from napari_zibnet.gui import launch, reader; from napari_zibnet.gui.docks import retrain, study, timeline"
    )
    assert "napari" in modules
    assert not modules & {"torch", "timm", "onnxruntime"}
