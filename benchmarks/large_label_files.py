"""CPU seconds and peak memory of writing and reading the largest label files. Each step is a separate process."""

import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from common import create_empty_directory
from sample_videos import repeat_video

from napari_zibnet import Project
from napari_zibnet.tracks.phases import CHOLEC80_PHASES

TABLE_ROW_COUNT, TABLE_TOOL_COUNT = 9_780_000, 9
READ_TABLE_SCRIPT = f"""
import sys
from pathlib import Path
import numpy
from napari_zibnet.formats.base import ReadOptions
from napari_zibnet.formats.registry import read_entries
from napari_zibnet.tracks.timebase import Timebase
(entry,) = read_entries(Path(sys.argv[1]), ReadOptions())
entry.map_to_frames(Timebase(numpy.arange({TABLE_ROW_COUNT} + 1) / 60))
"""
# A process inherits its parent's ru_maxrss, so a small intermediate process starts each step.
MEASURE_SCRIPT = """
import resource, subprocess, sys
status = subprocess.run([sys.executable, *sys.argv[1:]], stdout=subprocess.DEVNULL).returncode
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print("refused" if status else f"{usage.ru_utime + usage.ru_stime:.1f} s, {peak_bytes / 1e6:,.0f} MB of memory")
"""


def measure_step(name: str, file: Path, *arguments: object) -> None:
    usage_text = subprocess.check_output(
        [sys.executable, "-c", MEASURE_SCRIPT, *map(str, arguments)], text=True
    ).strip()
    print(f"{name} ({file.stat().st_size / 1e6:,.0f} MB): {usage_text}", flush=True)


def create_three_hour_video(directory: Path) -> Path:
    with av.open(str(directory / "unit.mp4"), "w") as output:
        stream = output.add_stream("libx264", Fraction(60_000, 1001), width=64, height=48)
        for _ in range(600):
            output.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((48, 64, 3), 90, np.uint8), "rgb24")))
        output.mux(stream.encode())
    repeat_video(directory / "unit.mp4", directory / "long.mp4", 1079)
    return directory / "long.mp4"


def write_table(path: Path) -> None:
    """Write a table with a row for each frame, whose states change every 10 s."""
    rng = np.random.default_rng(0)
    with path.open("w", encoding="utf-8") as table:
        table.write("Frame" + "".join(f"\tTool{index}" for index in range(TABLE_TOOL_COUNT)) + "\n")
        for start in range(0, TABLE_ROW_COUNT, 600):
            cells = "".join(f"\t{state}" for state in rng.integers(0, 2, TABLE_TOOL_COUNT))
            table.write("".join(f"{frame}{cells}\n" for frame in range(start, start + 600)))


def main() -> None:
    directory = create_empty_directory("large-label-files")
    project_directory, output_directory, cli_arguments = (
        directory / "study",
        directory / "out",
        ("-m", "napari_zibnet.cli"),
    )
    with Project.create(project_directory, starter=False, phases=CHOLEC80_PHASES) as project:
        video = project.add_video(create_three_hour_video(directory))
        project.confirm("long", 0, 3600)
    cvat_file, phase_file, table_file = (
        output_directory / "long-cvat.xml",
        output_directory / "long-phase.txt",
        directory / "table.txt",
    )
    measure_step(
        "Export to CVAT, 3 h at 59.94 fps",
        cvat_file,
        *cli_arguments,
        "export",
        project_directory,
        "--out",
        output_directory,
        "--format",
        "cvat",
    )
    measure_step("Import it", cvat_file, *cli_arguments, "import", project_directory, cvat_file)
    with Project.open(project_directory) as project:
        project.label("long", "CalotTriangleDissection", 0, video.frames)
    measure_step(
        "Export its phases", phase_file, *cli_arguments, "export", project_directory, "--out", output_directory
    )
    measure_step("Import them", phase_file, *cli_arguments, "import", project_directory, phase_file)
    write_table(table_file)
    measure_step(f"Read a table of {TABLE_ROW_COUNT:,} rows", table_file, "-c", READ_TABLE_SCRIPT, table_file)
    create_empty_directory("large-label-files")


if __name__ == "__main__":
    main()
