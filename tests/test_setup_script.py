"""Interpreter selection in scripts/interpreter.sh."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the scripts are for Linux and macOS")
FUNCTIONS_FILE = Path(__file__).parents[1] / "scripts" / "interpreter.sh"
INTERPRETER = os.path.realpath(sys._base_executable)
MINOR_VERSION = sys.version_info.minor


@pytest.fixture
def run_shell(tmp_path):
    """A function that runs a shell command in `tmp_path`, with failing pyenv shims before `bin` on PATH."""
    for directory in ("shims", "bin"):
        (tmp_path / directory).mkdir()
    for name in ("python3", f"python3.{MINOR_VERSION}", f"python3.{MINOR_VERSION - 1}"):
        (tmp_path / "shims" / name).write_text("#!/bin/sh\nexit 127\n", encoding="utf-8")
        (tmp_path / "shims" / name).chmod(0o755)
    for name in ("tr", "rm"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))

    def run_command(command, required_minor_version=MINOR_VERSION):
        (tmp_path / ".python-version").write_text(f"3.{required_minor_version}\n", encoding="utf-8")
        environment = os.environ | {"PATH": f"{tmp_path / 'shims'}:{tmp_path / 'bin'}"}
        arguments = ["/bin/sh", "-ec", f'. "$0"; {command}', FUNCTIONS_FILE, INTERPRETER]
        return subprocess.run(arguments, cwd=tmp_path, env=environment, capture_output=True, text=True)

    return run_command


@pytest.mark.parametrize(
    ("name", "required_minor_version"), [(f"python3.{MINOR_VERSION}", MINOR_VERSION), ("python3", MINOR_VERSION - 1)]
)
def test_an_interpreter_is_found_behind_failing_shims(run_shell, tmp_path, name, required_minor_version):
    (tmp_path / "bin" / name).symlink_to(INTERPRETER)
    assert run_shell("find_interpreter", required_minor_version).stdout == f"{INTERPRETER}\n"


def test_an_old_interpreter_stops_the_script(run_shell, tmp_path):
    (tmp_path / "bin" / "python3").symlink_to(INTERPRETER)
    result = run_shell("python=$(find_interpreter); echo continued", MINOR_VERSION + 1)
    assert (result.returncode, result.stdout) == (1, "")
    assert f"needs Python 3.{MINOR_VERSION + 1} or newer" in result.stderr


def test_a_venv_is_replaced_only_if_its_interpreter_differs(run_shell, tmp_path):
    scripts_directory = tmp_path / ".venv" / "bin"
    scripts_directory.mkdir(parents=True)
    for name in ("python", "pip"):
        (scripts_directory / name).write_text("#!/bin/sh\necho /another/python\n", encoding="utf-8")
        (scripts_directory / name).chmod(0o755)
    assert "Replacing .venv" in run_shell('ensure_venv "$1"').stdout
    assert (scripts_directory / "python").resolve() == Path(INTERPRETER)
    (scripts_directory / "installed").touch()
    assert run_shell('ensure_venv "$1"').returncode == 0
    assert (scripts_directory / "installed").exists()
