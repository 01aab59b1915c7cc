"""Export and import of phases, second reads and flags."""

import shutil
from pathlib import Path

import numpy as np
import pympi
import pytest
from helpers import DATA_DIRECTORY, EDGE_CASE_VIDEO_DIRECTORY, has_labels, needs_data, run_cli

from napari_zibnet import Project, ZibnetError, add_videos, export_labels, import_labels
from napari_zibnet.api.project import get_store
from napari_zibnet.formats.registry import WRITERS
from napari_zibnet.tracks.phases import CHOLEC80_PHASES
from napari_zibnet.tracks.spans import PRESENT
from napari_zibnet.tracks.tools import TrackGroup

PHASES = ["Access", "=Repair", "Closure"]


@pytest.fixture
def study(tmp_path, clip):
    with Project.create(tmp_path / "study", ["Hook", "OutOfBody"], starter=False, phases=PHASES) as project:
        project.add_video(clip)
        yield project


def get_phase_spans(project, name="clip"):
    tracks = project.tools.get_active_tracks(TrackGroup.PHASES)
    labels = get_store(project).get_human_labels(project.videos[name], tracks)
    return sorted((start, stop, phase) for phase, start, stop, state, _ in labels.iter_rows() if state == PRESENT)


def get_phase_names(project):
    return [phase.name for phase in project.tools.get_active_tracks(TrackGroup.PHASES)]


def write_phase_file(directory, rows):
    path = directory / "clip-phase.txt"
    path.write_text("Frame\tPhase\n" + "".join(f"{frame}\t{phase}\n" for frame, phase in rows), encoding="utf-8")
    return path


@pytest.mark.parametrize("format", WRITERS)
def test_track_groups_survive_a_round_trip(study, project, tmp_path, format):
    study.label("clip", "Access", 0, 60)
    study.label("clip", "=Repair", 60, 110)
    study.label("clip", "Access", 200, 250)
    study.label("clip", "Hook", 0, 250, present=False)
    study.label("clip", "OutOfBody", 0, 30)
    study.tools.update("OutOfBody", new_name="Outside")
    files = export_labels(study, tmp_path / "out", format).files
    import_labels(project, [file for file in files if "config" not in file.name])
    assert get_phase_spans(project) == [(0, 60, "Access"), (60, 110, "=Repair"), (200, 250, "Access")]
    assert project.tools.names == ["Grasper", "Hook", "SpecimenBag"]
    assert list(get_store(project).get_human_labels(project.videos["clip"]).tracks["Hook"].states) == [(0, 250, 0)]
    if format == "cholec80":
        assert files[0].read_bytes().startswith(b"Frame\tHook\n0\t0\n")
        assert files[1].read_bytes().splitlines()[110:112] == [b"109\t'=Repair", b"200\tAccess"]
        return
    assert get_phase_names(project) == PHASES
    out_of_body_track = (
        get_store(project).get_human_labels(project.videos["clip"], [project.tools.out_of_body]).tracks["OutOfBody"]
    )
    assert list(out_of_body_track.states) == [(0, 30, 1)]
    import_labels(study, files[:1])
    assert study.tools.find("OutOfBody") is None
    if format == "elan":
        assert pympi.Elan.Eaf(str(files[0])).get_annotation_data_for_tier("Phase")[1][:3] == (2400, 4400, "=Repair")


@pytest.mark.parametrize("format", WRITERS)
def test_phases_export_without_tools_and_predicted_phases_are_not_imported(study, project, tmp_path, format):
    scores = tmp_path / "clip_pred.txt"
    scores.write_text("Frame,Access,Closure\n" + "".join(f"{25 * n},0,1\n" for n in range(10)), encoding="utf-8")
    import_labels(study, [scores])
    study.label("clip", "Access", 0, 10)  # as many frames as the video has seconds
    for include_predictions in (False, True):
        files = export_labels(
            study, tmp_path / str(include_predictions), format, include_predictions=include_predictions
        ).files
        assert not any(file.name.endswith("-tool.txt") for file in files) or include_predictions
        assert any(b"redicted" in file.read_bytes() for file in files) or not include_predictions
        import_labels(project, [file for file in files if "config" not in file.name])
        assert get_phase_spans(project) == [(0, 10, "Access")]
        project.undo()


def test_adding_a_video_imports_its_phase_file_in_cholec80_order(tmp_path):
    for directory in ("videos", "phase_annotations", "tool_annotations"):
        (tmp_path / directory).mkdir()
    shutil.copy(EDGE_CASE_VIDEO_DIRECTORY / "plain.mp4", tmp_path / "videos")
    shutil.copy(Path(__file__).parents[1] / "formats" / "awkward" / "plain-phase.txt", tmp_path / "phase_annotations")
    (tmp_path / "tool_annotations" / "plain-tool.txt").write_text("Frame\tHook\n0\tperhaps\n", encoding="utf-8")
    with Project.create(tmp_path / "p", starter=False, phases=["ClippingCutting"]) as project:
        added = add_videos(project, [tmp_path / "videos"])
        assert [failure.split(":")[0] for failure in added.failures] == ["plain-tool.txt"]
        assert get_phase_spans(project, "plain") == [(0, 100, "Preparation"), (100, 200, "CalotTriangleDissection")]
        assert get_phase_names(project) == list(CHOLEC80_PHASES[:3])


@needs_data
def test_a_full_operation_imports_as_one_undo_step_and_exports_unchanged(tmp_path):
    with Project.create(tmp_path / "p", starter=False, sample_rate=0.25) as project:
        add_videos(project, [DATA_DIRECTORY / "whole" / "videos" / "whole01.mp4"])
        exported = export_labels(project, tmp_path / "out").files[1]
        assert exported.read_bytes() == (DATA_DIRECTORY / "whole" / "phase_annotations" / exported.name).read_bytes()
        project.undo()
        assert not has_labels(project)


@pytest.mark.parametrize(
    ("frames", "stop", "note"),
    [(range(252), 250, "2 frames past"), (range(249), 249, "1 frame before"), (range(0, 250, 25), 250, "10.0 s")],
)
def test_a_phase_file_may_end_within_the_frame_tolerance(study, tmp_path, frames, stop, note):
    assert note in " ".join(import_labels(study, [write_phase_file(tmp_path, ((frame, "access") for frame in frames))]))
    assert get_phase_spans(study) == [(0, stop, "Access")]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([(frame, "Access") for frame in range(253)], "beyond the video"),
        ([(frame, "Access") for frame in range(10)], "looks like seconds"),
        ([(0, "Access"), (0, "Closure")], "another phase"),
        ([(0, "Hook")], "name of a tool"),
        ([(0, "3")], "is a number"),
    ],
)
def test_an_invalid_phase_file_is_rejected(study, tmp_path, rows, cause):
    with pytest.raises(ZibnetError, match=cause):
        import_labels(study, [write_phase_file(tmp_path, rows)])


@pytest.mark.parametrize("phase", ["Closure", "New"])
def test_a_different_phase_is_a_conflict(study, tmp_path, phase):
    study.label("clip", "Access", 0, 50)
    file = write_phase_file(tmp_path, ((frame, phase) for frame in range(30, 80)))
    with pytest.raises(ZibnetError, match="frame 30"):
        import_labels(study, [file])
    assert (
        "1.2 s of new phases; 0.0 s agree with the project's, 0.8 s differ"
        in import_labels(study, [file], keep=True)[0]
    )
    assert get_phase_spans(study) == [(0, 50, "Access"), (50, 80, phase)]
    import_labels(study, [file], overwrite=True)
    assert get_phase_spans(study) == [(0, 30, "Access"), (30, 80, phase)]


def test_import_as_read_creates_a_second_read_that_is_exported_only_on_request(study, tmp_path):
    study.label("clip", "Access", 0, 50)
    file = write_phase_file(tmp_path, ((frame, "Closure") for frame in range(50)))
    import_labels(study, [file], as_read="Bo", dry_run=True)
    assert not get_store(study).layers.get_reader_layers()
    run_cli("import", study.path, file, "--as-read", "Bo")
    with study.second_read("Bo"):
        assert set(study.labels().annotator) == {"Bo", ""}
    assert b"Access" in export_labels(study, tmp_path / "ours").files[0].read_bytes()
    assert export_labels(study, tmp_path / "theirs", read="bo").files[0].read_bytes() == file.read_bytes()
    run_cli("undo", study.path, "--read", "Bo")
    with study.second_read("Bo"):
        assert get_phase_spans(study) == []
    assert get_phase_spans(study) == [(0, 50, "Access")]


def test_flags_survive_a_round_trip_with_any_format(study, project, tmp_path):
    study.label("clip", "Hook", 0, 50)
    study.flag("clip", 10, 40, '=smoke, "thick"')
    for format in ("cholec80", "elan"):
        flags = export_labels(study, tmp_path / "out", format, flag_notes=True).files[-1]
    assert flags.read_text(encoding="utf-8").splitlines()[1] == 'clip,10,40,0.4,1.6,"\'=smoke, ""thick""",first'
    import_labels(project, [flags])
    assert np.array_equal(project.flags(), study.flags())
    study.unflag("clip", 0, 50)
    export_labels(study, tmp_path / "out", overwrite=True)
    assert not flags.exists()


def test_export_reports_when_the_format_omits_out_of_body_labels(project, tmp_path):
    project.tools.add("OutOfBody")
    project.confirm("clip", 0, 250)
    project.label("clip", "OutOfBody", 0, 50)
    messages = {kind: export_labels(project, tmp_path / kind, kind).messages[0] for kind in ("cholec80", "intervals")}
    assert ["out-of-body" in message for message in messages.values()] == [True, False]
