"""Importing, exporting, comparing and tuning through the Python API."""

import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import get_frame_states, has_labels, snapshot_directory, write_video

from napari_zibnet import Project, ZibnetError, add_videos, compare_annotators, export_labels, import_labels, tune
from napari_zibnet.api.project import get_store
from napari_zibnet.formats.registry import WRITERS
from napari_zibnet.workflows.imports.planning import plan_import
from napari_zibnet.workflows.imports.storing import apply_import


def write_text_file(path, text):
    path.parent.mkdir(exist_ok=True, parents=True)
    path.write_text(text, encoding="utf-8")
    return path


def test_import_is_atomic_and_one_undo_step(project, tmp_path):
    project.add_video(write_video(tmp_path / "other.mp4", 60, first_number=9))
    valid_files = [
        write_text_file(tmp_path / f"{name}-tool.txt", "Frame,hook,Stapler\n0,1,0\n25,0,") for name in ("clip", "other")
    ]
    with pytest.raises(ZibnetError, match="no video for 'third"):
        import_labels(project, [*valid_files, write_text_file(tmp_path / "third-tool.txt", "Frame,Hook\n0,1")])
    assert "Stapler" not in project.tools.names
    assert "New tools: Stapler." in import_labels(project, valid_files)
    assert get_frame_states(project, "other")[[0, 25, 50]].tolist() == [[-1, 1, -1, 0], [-1, 0, -1, -1], [-1] * 4]
    project.undo()
    assert not has_labels(project)


def test_conflicting_labels_require_overwrite_or_keep(project, tmp_path):
    file = write_text_file(tmp_path / "clip.csv", "Frame,Cautery,Junk,New\n0,0,1,1\n25,1,1,1")
    plan = plan_import(get_store(project), [file], tool_map={"cautery": "Hook", "Junk": ""})
    project.label("clip", "Hook", 0, 10)
    with pytest.raises(ZibnetError, match="Nothing was imported"):
        apply_import(get_store(project), plan)
    assert len(project.tools.names) == 3
    apply_import(get_store(project), plan, keep_existing=True)
    assert get_frame_states(project, "clip")[[0, 10, 25], 1].tolist() == [1, 0, 1]
    apply_import(get_store(project), plan, overwrite=True)
    assert get_frame_states(project, "clip")[[0, 10, 25], 1].tolist() == [0, 0, 1]


def test_scores_import_as_predictions_not_labels(project, tmp_path):
    import_labels(project, [write_text_file(tmp_path / "clip_pred.txt", "Frame\tHook\n0\t-4\n25\t4\n")])
    shutil.rmtree(project.path / "cache")
    assert project.scores("clip")["Hook"].tolist()[:3] == pytest.approx([0.018, 0.982, np.nan], abs=1e-3, nan_ok=True)
    assert (get_frame_states(project, "clip") == -1).all()


def test_tuning_changes_predictions_but_not_labels(tmp_path):
    true_states = np.tile(np.repeat([0, 1], 30), 8)
    noisy_scores = (true_states * 0.3 + 0.35 + np.random.default_rng(0).normal(0, 0.4, 480)).clip(0, 1)
    for name, values in (("v-tool.txt", true_states), ("v_pred.txt", noisy_scores)):
        pd.DataFrame({"Frame": np.arange(480) * 2, "Hook": values}).to_csv(tmp_path / name, index=False)
    with Project.create(tmp_path / "p", ["Hook"], starter=False) as project:
        add_videos(project, [write_video(tmp_path / "v.mp4", 960, fps=2)])
        import_labels(project, [tmp_path / "v_pred.txt"])
        before = get_store(project).compute_predictions(project.videos["v"]).is_present
        original = project.models.active
        assert list(tune(project)) == ["Hook"]
        assert (project.models[1], project.models.active.tuned_from_number) == (original, 1)
        after = get_store(project).compute_predictions(project.videos["v"]).is_present
        assert np.diff(after[:, 0]).sum() < np.diff(before[:, 0]).sum()
        assert np.array_equal(get_frame_states(project, "v")[::2, 0], true_states)


def test_cholec80_export_writes_only_reviewed_samples_and_does_not_overwrite(project, tmp_path):
    project.confirm("clip", 25, 75)
    project.label("clip", "Hook", 50, 125)
    (message,) = export_labels(project, tmp_path / "out").messages
    assert (
        tmp_path / "out" / "clip-tool.txt"
    ).read_bytes() == b"Frame\tGrasper\tHook\tSpecimenBag\n25\t0\t0\t0\n50\t0\t1\t0\n"
    assert "2 of 10 samples written; 8 left out" in message
    project.add_video(write_video(tmp_path / "other.mp4", 30, first_number=9))
    project.confirm("other", 0, 25)
    before = snapshot_directory(tmp_path / "out")
    with pytest.raises(ZibnetError, match="already exists"):
        export_labels(project, tmp_path / "out", videos=["other", "clip"])
    assert snapshot_directory(tmp_path / "out") == before


@pytest.mark.parametrize("format", WRITERS)
def test_exported_predictions_are_not_imported_as_labels_and_no_path_is_exported(demo, tmp_path, format):
    files = export_labels(demo, tmp_path / "out", format, include_predictions=True).files
    assert not any(
        substring in file.read_bytes()
        for file in files
        for substring in (b"moved demo", b"moved%20", tmp_path.name.encode())
    )
    assert any(b"redicted" in file.read_bytes() or "predicted" in file.name for file in files)
    with Project.create(tmp_path / "fresh", demo.tools.names, starter=False) as new_project:
        new_project.add_video(demo.path / "demo.mp4")
        import_labels(new_project, files[:1])
        assert np.array_equal(get_frame_states(new_project, "demo"), get_frame_states(demo, "demo"))


def test_a_video_name_cannot_traverse_out_of_the_output_directory(tmp_path, clip):
    with Project.create(tmp_path / "p", ["Hook"], starter=False) as project:
        project.add_video(clip, "../../x")
        project.label("../../x", "Hook", 0, 25)
        (file,) = export_labels(project, tmp_path / "out", "cvat").files
        project.undo()
        import_labels(project, [file])
        assert get_frame_states(project, "../../x")[[24, 25], 0].tolist() == [1, -1]
    assert file.parent == tmp_path / "out"


def test_adding_a_directory_imports_labels_and_continues_after_an_invalid_file(project, tmp_path):
    write_video(tmp_path / "set" / "videos" / "video01.MP4", 50, first_number=1)
    write_text_file(tmp_path / "set" / "tool_annotations" / "video01-tool.txt", "Frame\tHook\n0\t1\n")
    write_video(tmp_path / "set" / "tool_video_02.mp4", 50, first_number=2)
    write_text_file(tmp_path / "set" / "tool_video_02.txt", "Frame\tHook\n25\t1\n")
    write_video(tmp_path / "set" / "noted.mp4", 50, first_number=3)
    write_text_file(tmp_path / "set" / "noted.txt", "The frame is blurred.")
    write_text_file(tmp_path / "set" / "broken.mp4", "not a video")
    added = add_videos(project, [tmp_path / "set"])
    assert (len(added.videos), added.failures) == (3, ["broken.mp4 is not a video that can be read."])
    assert [(get_frame_states(project, video.name) == 1).sum() for video in added.videos] == [0, 25, 25]


def test_compare_annotators_computes_kappa_and_disagreements(project, tmp_path):
    project.label("clip", "Hook", 0, 50)
    project.label("clip", "Hook", 50, 100, present=False)
    (result,) = compare_annotators(
        project, write_text_file(tmp_path / "clip.csv", "Frame,Hook\n0,1\n25,0\n50,0\n75,0\n100,1")
    )
    assert (result.kappa["Hook"], result.sample_counts["Hook"], result.kappa["Grasper"]) == (0.5, 4, None)
    assert [(item.start, item.stop) for item in result.disagreements] == [(1, 2)]


@pytest.mark.parametrize("format", WRITERS)
def test_labels_round_trip_for_videos_with_identical_file_names(project, tmp_path, format):
    files = [
        write_video(tmp_path / directory / "20240315-video.mp4", 50, first_number=n) for n, directory in enumerate("ab")
    ]
    first, second = (video.name for video in add_videos(project, files, number_duplicates=True).videos)
    project.confirm(second, 0, 50)
    exported = export_labels(project, tmp_path / "out", format, videos=[second]).files[0]
    project.undo()
    import_labels(project, [exported])
    assert (get_frame_states(project, first).max(), get_frame_states(project, second).min()) == (-1, 0)


def test_sidecar_labels_are_not_imported_twice_or_into_a_joined_recording(project, tmp_path):
    parts = [write_video(tmp_path / "set" / f"part{n}.mp4", 50, first_number=n + 1) for n in range(3)]
    for part in parts[1:]:
        write_text_file(part.with_name(f"{part.stem}-tool.txt"), "Frame,Hook\n0,1")
    add_videos(project, parts[:2], join=True)
    assert len(add_videos(project, parts[2:]).label_files) == 1
    project.undo()
    add_videos(project, [tmp_path / "set"])
    assert not has_labels(project)


def test_human_rows_override_predicted_rows_and_cvat_auto_tags_are_predictions(project, tmp_path):
    rows = "tool,start_frame,stop_frame,source\nHook,0,100,predicted\nHook,10,20,corrected"
    tags = '<image id="0"><tag label="Grasper"/></image><image id="1"><tag label="Grasper" source="auto"/></image>'
    import_labels(
        project,
        [
            write_text_file(tmp_path / "clip.csv", rows),
            write_text_file(tmp_path / "clip.xml", f"<annotations>{tags}</annotations>"),
        ],
    )
    states = get_frame_states(project, "clip")
    assert (np.flatnonzero(states[:, 1] >= 0).tolist(), states[:2, 0].tolist()) == (list(range(10, 20)), [1, -1])
