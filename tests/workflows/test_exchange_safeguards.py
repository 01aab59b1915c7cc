"""Dry runs, warnings about omitted labels, file name privacy, and cleanup after interrupted exports."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from helpers import (
    DATA_DIRECTORY,
    create_uniform_timebase,
    get_frame_states,
    needs_data,
    run_cli,
    snapshot_directory,
    write_video,
)

from napari_zibnet import Project, ZibnetError, add_videos, export_labels, import_labels
from napari_zibnet.errors import Remedy
from napari_zibnet.files import open_unfinished_path
from napari_zibnet.formats.registry import WRITERS
from napari_zibnet.formats.tables.cholec80 import serialize_scores


def write_text_file(path, text):
    path.write_text(text, encoding="utf-8")
    return path


def test_a_dry_run_changes_nothing_and_raises_the_same_errors(project, tmp_path):
    project.label("clip", "Hook", 0, 10)
    files = [
        write_text_file(tmp_path / "clip.csv", "Frame,Hook,New\n0,0,1"),
        write_text_file(tmp_path / "clip_pred.txt", "Frame,Hook\n0,0.3"),
    ]
    before = snapshot_directory(project.path)
    assert "--overwrite or --keep" in run_cli("import", project.path, *files, "--dry-run", should_succeed=False).stderr
    run_cli("import", project.path, *files, "--dry-run", "--keep")
    too_many_tools_file = write_text_file(
        tmp_path / "clip.txt", "Frame" + "".join(f",T{n}" for n in range(70)) + "\n0" + ",1" * 70
    )
    with pytest.raises(ZibnetError, match="at most 64 tools"):
        import_labels(project, [too_many_tools_file], dry_run=True)
    assert snapshot_directory(project.path) == before


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid() == 0, reason="needs enforced POSIX permissions")
def test_a_dry_run_fails_in_a_read_only_project(project, tmp_path):
    project.path.chmod(0o555)
    try:
        with pytest.raises(ZibnetError, match="read-only"):
            import_labels(project, [write_text_file(tmp_path / "clip.csv", "Frame,Hook\n0,1")], dry_run=True)
    finally:
        project.path.chmod(0o755)


@pytest.mark.parametrize("source_rate", [0.3, 1, 1.7, 5])
@pytest.mark.parametrize("project_rate", [0.25, 2])
def test_scores_import_at_any_sample_rate(tmp_path, clip, source_rate, project_rate):
    frames = create_uniform_timebase(250, 25, source_rate).sample_frames
    (tmp_path / "clip_pred.txt").write_bytes(serialize_scores(frames, ["Hook"], frames[:, None] / 250))
    with Project.create(tmp_path / "p", ["Hook"], starter=False, sample_rate=project_rate) as project:
        project.add_video(clip)
        import_labels(project, [tmp_path / "clip_pred.txt"])
        scores = project.scores("clip")["Hook"]
    row_frames = frames[frames.searchsorted(scores.index, "right") - 1]
    assert scores.tolist() == pytest.approx(
        np.where(scores.index - row_frames < 25, row_frames / 250, np.nan), abs=1e-3, nan_ok=True
    )


@needs_data
@pytest.mark.parametrize(
    ("video", "rate"),
    [("whole/videos/whole01.mp4", 0.25), ("more-frames/videos/frames10.mp4", 1), ("operations/videos/case1.mp4", 1)],
)
def test_data_sets_import_without_unreviewed_frames(tmp_path, video, rate):
    with Project.create(tmp_path / "p", starter=False, sample_rate=rate) as project:
        (added,) = add_videos(project, [DATA_DIRECTORY / video]).videos
        assert get_frame_states(project, added.name).min() == 0


@pytest.mark.parametrize("format", WRITERS)
def test_export_omits_the_original_file_name_by_default(tmp_path, clip, format):
    with Project.create(tmp_path / "p", ["Hook"], starter=False) as project:
        project.add_video(shutil.copy(clip, tmp_path / "Family_Given.mp4"), "case.01")
        for original_file_names in (False, True):
            project.label("case.01", "Hook", 0, 25)
            files = export_labels(
                project, tmp_path / str(original_file_names), format, original_file_names=original_file_names
            ).files
            assert (b"Family" in files[0].read_bytes()) == (
                original_file_names and format not in ("cholec80", "intervals")
            )
            project.undo()
            renamed = files[0] if format == "cholec80" else files[0].rename(files[0].with_stem("renamed"))
            import_labels(project, [renamed])
            assert get_frame_states(project, "case.01")[[24, 25], 0].tolist() == [1, -1]
            project.undo()


@pytest.mark.parametrize("format", WRITERS)
def test_an_export_without_labels_is_an_error(project, tmp_path, format):
    with pytest.raises(ZibnetError, match=r"no labels.*Hook 10\.0 s"):
        export_labels(project, tmp_path / "out", format)
    assert not (tmp_path / "out").exists()


def test_dropped_labels_cause_a_warning_that_selecting_tools_avoids(project, tmp_path):
    project.label("clip", "Hook", 0, 100)
    with pytest.raises(ZibnetError, match=r"Hook 4\.0 s.*Grasper 4\.0 s, SpecimenBag 4\.0 s") as error:
        export_labels(project, tmp_path / "out")
    assert error.value.remedy == Remedy.SPECIFY_TOOLS
    project.label("clip", "Grasper", 0, 25, present=False)
    warning = run_cli("export", project.path, "--out", tmp_path / "two", "--tools", "Hook", "--tools", "grasper").stderr
    assert warning.startswith("Warning: Reviewed labels were dropped (Hook 3.0 s)")
    assert (tmp_path / "two" / "clip-tool.txt").read_bytes() == b"Frame\tHook\tGrasper\n0\t1\t0\n"
    exported = export_labels(project, tmp_path / "one", tools=["Hook"])
    assert (exported.format_warning(), exported.videos[0].written_sample_count) == (None, 4)


def test_the_exceptions_file_is_imported_with_its_table_and_deleted_when_stale(project, tmp_path):
    project.label("clip", "Hook", 0, 30)
    files = export_labels(project, tmp_path / "out", tools=["Hook"]).files
    project.undo()
    import_labels(project, files)
    assert get_frame_states(project, "clip")[[29, 30], 1].tolist() == [1, -1]
    project.label("clip", "Hook", 30, 50)
    export_labels(project, tmp_path / "out", tools=["Hook"], overwrite=True)
    assert list((tmp_path / "out").iterdir()) == files[:1]


BLOCKING_EXPORT_SCRIPT = """
import os, sys, time
from napari_zibnet import Project, export_labels

def signal_and_block(*ignored):
    print("waiting", flush=True)
    time.sleep(60)

if sys.argv[3] == "writing":
    os.fsync = signal_and_block
options = {"progress": signal_and_block} if sys.argv[3] == "preparing" else {}
export_labels(Project.open(sys.argv[1]), sys.argv[2], **options)
"""


@pytest.mark.parametrize("stage", ["preparing", "writing"])
def test_a_killed_export_leaves_no_hidden_file(project, tmp_path, stage):
    project.confirm("clip", 0, 50)
    project.confirm(project.add_video(write_video(tmp_path / "other.mp4", 30, first_number=9)).name, 0, 25)
    output_directory, temporary_directory = tmp_path / "out", tmp_path / "temporary"
    temporary_directory.mkdir()
    command = [sys.executable, "-c", BLOCKING_EXPORT_SCRIPT, project.path, output_directory, stage]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, env=os.environ | {"TMPDIR": str(temporary_directory)}
    ) as process:
        assert process.stdout.readline().strip() == b"waiting"
        process.kill()
    leftover_names = {
        file.name for directory in (output_directory, temporary_directory) for file in directory.glob("*")
    }
    assert leftover_names <= ({"clip-tool.txt.unfinished"} if stage == "writing" else set())
    files = export_labels(project, output_directory).files
    assert sorted(output_directory.iterdir()) == files


def test_export_deletes_abandoned_unfinished_files_but_not_locked_ones(project, tmp_path):
    project.confirm("clip", 0, 50)
    output_directory = tmp_path / "out"
    (output_directory / "pictures.unfinished" / "gone").mkdir(parents=True)
    for name in ("gone.mp4", "gone-cvat.xml", "thesis.docx"):
        (output_directory / f"{name}.unfinished").touch()
    (output_directory / "pictures.unfinished" / "gone" / "gone_000025.jpg").touch()
    with open_unfinished_path(output_directory / "busy.mp4") as temporary_path, temporary_path.open("wb"):
        export_labels(project, output_directory)
    export_labels(project, output_directory, overwrite=True)
    assert sorted(file.name for file in output_directory.iterdir()) == [
        "busy.mp4",
        "clip-tool.txt",
        "thesis.docx.unfinished",
    ]


def test_the_warning_names_the_video_whose_labels_were_dropped(project, tmp_path):
    project.add_video(write_video(tmp_path / "other.mp4", 50, first_number=7))
    project.confirm("clip", 0, 50)
    project.label("other", "Hook", 0, 25)
    assert "Reviewed labels of other were dropped" in export_labels(project, tmp_path / "out").format_warning()
