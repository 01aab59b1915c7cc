"""Redaction and file handling in the export formats "video" and "frames"."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import pandas as pd
import pytest
from helpers import (
    EDGE_CASE_VIDEO_DIRECTORY,
    create_uniform_timebase,
    decode_number_image,
    encode_number_image,
    run_cli,
    snapshot_directory,
    write_video,
)
from PIL import Image

from napari_zibnet import Project, ZibnetError, export_labels, import_labels, open_video
from napari_zibnet.errors import Remedy
from napari_zibnet.privacy.redaction import predict_in_body_spans
from napari_zibnet.tracks.spans import PRESENT, Spans


@pytest.fixture
def study(tmp_path, clip):
    with Project.create(tmp_path / "study", ["Hook", "OutOfBody"], starter=False, phases=["Access"]) as project:
        project.add_video(clip)
        yield project


def read_frame_numbers(path):
    """Return the number encoded in each frame, or None for a black frame."""
    with open_video(path) as video:
        return [decode_number_image(image) if image.max() > 1 else None for image in video]


@pytest.mark.parametrize(
    ("rate", "score", "in_body_spans"),
    [(0.2, 0.08, [(0, 126), (375, 376)]), (0.2, np.nan, [(0, 126), (375, 376)]), (5, 0.9, [(0, 150), (351, 496)])],
)
def test_the_margin_extends_to_adjacent_samples_and_at_least_four_seconds(rate, score, in_body_spans):
    timebase = create_uniform_timebase(500, 25, rate)
    raw_scores = np.where(timebase.sample_frames == 250, score, 0.07)
    assert predict_in_body_spans(raw_scores, timebase) == Spans.union(in_body_spans)


def test_human_out_of_body_labels_get_a_margin():
    in_body_spans = predict_in_body_spans(
        np.zeros(5), create_uniform_timebase(500, 25, 0.25), Spans.from_interval(110, 120, PRESENT)
    )
    assert in_body_spans == Spans.union([(0, 10), (220, 401)])


def test_only_approved_frames_are_exported(study, tmp_path):
    study.confirm("clip", 0, 250, tracks=["OutOfBody"])
    study.approve_frames("clip", 20, 100)
    study.label("clip", "OutOfBody", 50, 60)
    output = run_cli("export", study.path, "--out", tmp_path / "out", "--format", "video")
    assert read_frame_numbers(tmp_path / "out" / "Operation 1.mp4") == [
        n if 20 <= n < 50 or 60 <= n < 100 else None for n in range(250)
    ]
    assert "no guarantee" in output.stdout
    assert re.search(r"6\.8 s of clip are black.*So are 0\.4 s outside the body.*press V", output.stderr)
    (part,) = export_labels(study, tmp_path / "out", "video", span=(48, 52)).files
    assert read_frame_numbers(part) == [48, 49, None, None]


def test_redaction_uses_raw_scores_on_request_and_human_labels_take_precedence(study, tmp_path):
    rows = "".join(f"{25 * second},{0.2 if second == 9 else 0.01}\n" for second in range(10))
    (tmp_path / "clip_pred.txt").write_text(f"Frame,OutOfBody\n{rows}", encoding="utf-8")
    import_labels(study, [tmp_path / "clip_pred.txt"])
    study.tools.adjust("OutOfBody", sensitivity=-4)
    study.approve_frames("clip", 200, 202)
    study.label("clip", "OutOfBody", 0, 5)
    (file,) = export_labels(study, tmp_path / "out", "video", include_predictions=True).files
    assert [n for n in read_frame_numbers(file) if n is not None] == [*range(105, 125), 200, 201]


@pytest.mark.parametrize("names", [["vfr.mp4"], ["rotated.mp4"], ["long_audio.mkv"], ["part0.mp4", "part1.mp4"], []])
def test_a_copy_preserves_frames_and_timestamps_but_no_metadata(study, tmp_path, names):
    def add_identifying_metadata(stream):
        stream.pix_fmt = "yuv444p"
        stream.metadata["handler_name"] = stream.container.metadata["title"] = "Family Given"

    odd_size_video = write_video(
        tmp_path / "odd.mp4",
        9,
        configure_stream=add_identifying_metadata,
        render_frame=lambda number: encode_number_image(number, (49, 97)),
    )
    paths = [EDGE_CASE_VIDEO_DIRECTORY / name for name in names] or [odd_size_video]
    video = study.add_video(paths, "case")
    study.approve_frames("case", 0, video.frames)
    (file,) = export_labels(study, tmp_path / "out", "video", videos=["case"]).files
    with open_video(paths) as original, open_video(file) as copy, av.open(str(file)) as container:
        assert copy.times == pytest.approx(original.times, abs=1e-4)
        assert copy.size == tuple(side + side % 2 for side in original.size)
        height, width = original.size
        assert abs(copy[-1][:height, :width] - original[-1].astype(int)).mean() < 4
        assert [stream.type for stream in container.streams] == ["video"]
    assert b"Family" not in file.read_bytes()


def test_export_errors_have_a_remedy_and_never_overwrite_a_recording(study, project, tmp_path):
    for source, format, remedy in [
        (project, "frames", Remedy.REVIEW_OUT_OF_BODY),
        (study, "frames", Remedy.REVIEW_OUT_OF_BODY),
    ]:
        with pytest.raises(ZibnetError) as error:
            export_labels(source, tmp_path / "out", format)
        assert error.value.remedy == remedy
    assert not (tmp_path / "out").exists()
    study.add_video(shutil.copy(EDGE_CASE_VIDEO_DIRECTORY / "plain.mp4", tmp_path))
    with pytest.raises(ZibnetError, match="replace a recording"):
        export_labels(study, tmp_path, "video", overwrite=True, original_file_names=True)


def test_a_training_set_is_split_by_video_and_loads_as_documented(study, tmp_path, monkeypatch):
    for name, first_number in (("b", 300), ("c", 600)):
        study.add_video(write_video(tmp_path / f"{name}.mp4", 150, first_number=first_number))
    for name in ("clip", "b", "c"):
        study.approve_frames(name, 25, 150)
        study.label(name, "Hook", 0, 125)
        study.label(name, "Access", 0, 50)
        study.flag(name, 75, 76)
    output_directory = tmp_path / "set"
    exported = export_labels(study, output_directory, "frames")
    table = pd.read_csv(output_directory / "labels.csv", keep_default_na=False)
    assert "3 flagged as unsure, 3 without labels" in exported.messages[0]
    assert table.iloc[0, [0, 1, 2, 3, 5, 6, 7]].tolist() == [
        "pictures/Operation 1/Operation 1_000025.jpg",
        "Operation 1",
        25,
        1,
        1,
        "Access",
        "",
    ]
    assert [decode_number_image(np.array(Image.open(output_directory / file))) for file in table.file[:4]] == [
        25,
        50,
        100,
        325,
    ]
    assert sorted(table.groupby("video").split.unique().map(tuple)) == [("test",), ("train",), ("val",)]

    documentation = (Path(__file__).parents[2] / "docs" / "sharing-pictures.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", documentation, re.DOTALL)[1], example := {})
    assert (example["pictures"].shape, example["targets"].tolist()) == ((3, 3, 224, 224), [[1.0]] * 3)

    subsampled = export_labels(study, output_directory, "frames", per_label_set=1, overwrite=True)
    assert subsampled.messages[0].startswith("Pictures: 1 train, 3 val, 3 test.")
    assert sorted(file for file in output_directory.rglob("*") if file.is_file()) == sorted(subsampled.files)
    (output_directory / "pictures" / "mine.jpg").touch()
    with pytest.raises(ZibnetError, match="not from an export"):
        export_labels(study, output_directory, "frames", overwrite=True)


CRASHING_EXPORT_SCRIPT = """
import os, sys
from napari_zibnet import Project, export_labels
export_labels(Project.open(sys.argv[1]), *sys.argv[2:], progress=lambda _, done, total: done == total and os._exit(9))
"""


@pytest.mark.parametrize(
    ("format", "leftover_name"), [("video", "Operation 1.mp4.unfinished"), ("frames", "pictures.unfinished")]
)
def test_a_killed_export_leaves_a_visible_unfinished_path_that_the_next_removes(study, tmp_path, format, leftover_name):
    study.approve_frames("clip")
    study.label("clip", "Hook", 0, 50)
    output_directory = tmp_path / "out"
    subprocess.run([sys.executable, "-c", CRASHING_EXPORT_SCRIPT, study.path, output_directory, format], check=False)
    assert [path.name for path in output_directory.iterdir()] == [leftover_name]
    export_labels(study, output_directory, format)
    assert not (output_directory / leftover_name).exists()


@pytest.fixture
def exported_set(study, tmp_path):
    study.approve_frames("clip")
    study.label("clip", "Hook", 0, 50)
    export_labels(study, tmp_path / "set", "frames")
    return tmp_path / "set"


@pytest.mark.parametrize(
    "relative_path",
    [
        "previous-training-set.unfinished",
        "previous-training-set.unfinished/notes.txt",
        "previous-training-set.unfinished/pictures/Operation 1/notes.txt",
        "previous-training-set.unfinished/labels.csv/notes.txt",
    ],
)
def test_a_foreign_file_in_the_previous_set_directory_is_not_deleted(study, exported_set, relative_path):
    foreign_file = exported_set / relative_path
    foreign_file.parent.mkdir(parents=True, exist_ok=True)
    foreign_file.touch()
    before = snapshot_directory(exported_set)
    with pytest.raises(ZibnetError, match="not from an export"):
        export_labels(study, exported_set, "frames", overwrite=True)
    assert foreign_file.exists()
    assert snapshot_directory(exported_set) == before


def test_a_foreign_file_created_during_the_export_is_not_deleted(study, exported_set):
    foreign_file = exported_set / "pictures" / "notes.txt"
    with pytest.raises(ZibnetError, match="not from an export"):
        export_labels(study, exported_set, "frames", overwrite=True, progress=lambda *_: foreign_file.touch())
    assert foreign_file.exists()


def test_the_swap_is_rolled_back_if_the_table_path_is_a_foreign_directory(study, exported_set):
    (exported_set / "labels.csv").unlink()
    (exported_set / "labels.csv").mkdir()
    (exported_set / "labels.csv" / "notes.txt").touch()
    with pytest.raises(ZibnetError, match="not from an export"):
        export_labels(study, exported_set, "frames", overwrite=True)
    assert (exported_set / "labels.csv" / "notes.txt").exists()
    assert sorted(path.name for path in exported_set.iterdir()) == ["labels.csv", "pictures"]


def test_a_previous_set_left_by_a_killed_export_is_deleted(study, exported_set, tmp_path):
    shutil.copytree(exported_set, tmp_path / "copy").rename(exported_set / "previous-training-set.unfinished")
    export_labels(study, exported_set, "frames", overwrite=True)
    assert sorted(path.name for path in exported_set.iterdir()) == ["labels.csv", "pictures"]
