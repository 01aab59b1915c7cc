"""The study report's page and CSV tables."""

import csv
import re

import numpy as np
import pytest
from helpers import create_uniform_timebase, run_cli, write_video

from napari_zibnet import Project, TrainSettings, ZibnetError, analyze, report, retrain, stats
from napari_zibnet.api.project import get_store
from napari_zibnet.drafts.computation import DraftEngine
from napari_zibnet.errors import Remedy
from napari_zibnet.reporting.timeline import TIMELINE_WIDTH_PIXELS, build_chart_row
from napari_zibnet.reporting.usage import FrameStatus, TrackUsage, compute_statuses, restrict_to_phase
from napari_zibnet.tracks.imbalance import (
    compute_imbalance,
    count_cooccurrences,
    format_label_shortages,
    format_sample_counts,
)
from napari_zibnet.tracks.spans import EMPTY_SPANS, Spans
from napari_zibnet.tracks.timebase import Timebase
from napari_zibnet.tracks.tools import TrackGroup


def read_rows_by_key(directory, name, *keys):
    with (directory / f"{name}.csv").open(encoding="utf-8", newline="") as file:
        return {"/".join(row[key] for key in keys): row for row in csv.DictReader(file)}


def parse_floats(row, *columns):
    return [float(row[column]) if row[column] else None for column in columns]


def read_all_text(directory):
    return "".join(file.read_text("utf-8") for file in directory.iterdir())


@pytest.fixture
def study(project):
    """Return a 10 s project: Hook is reviewed for 8 s and present at 1-3 s and 5-6 s; phases cover 0-5.6 s."""
    project.live_draft = False
    for phase, start, stop in (("Open", 0, 50), ("Close", 50, 140)):
        project.tools.add(phase, group=TrackGroup.PHASES)
        project.label("clip", phase, start, stop)
    project.label("clip", "Hook", 0, 200, present=False)
    project.label("clip", "Hook", 25, 75)
    project.label("clip", "Hook", 125, 150)
    return project


def test_usage_is_counted_by_tool_and_phase_and_unknown_time_is_not_absent(study, tmp_path):
    page = report(study, tmp_path, original_file_names=True).page.read_text("utf-8")
    usage = read_rows_by_key(tmp_path, "usage", "video", "tool")
    columns = ("seconds", "uses", "first_use", "last_use", "absent_seconds", "predicted_seconds", "unknown_seconds")
    assert parse_floats(usage["clip/Hook"], *columns) == [3, 2, 1, 6, 5, 0, 2]
    assert parse_floats(usage["clip/Grasper"], *columns) == [0, 0, None, None, 0, 0, 10]
    by_phase = read_rows_by_key(tmp_path, "usage-by-phase", "phase", "tool")
    assert [parse_floats(by_phase[f"{phase}/Hook"], *columns[:4]) for phase in ("Open", "Close", "")] == [
        [1, 1, 1, 2],
        [1.6, 2, 2, 5.6],
        [0.4, 1, 5.6, 6],
    ]
    phases = read_rows_by_key(tmp_path, "phases", "phase")
    assert parse_floats(phases["Close"], "seconds", "start", "end", "unknown_seconds") == [3.6, 2, 5.6, 4.4]
    assert "Hook</th><td>0:03</td><td>2</td><td>0:01</td><td>0:06</td>" in page
    assert "Grasper</th><td>–</td><td>–</td>" in page
    assert "80% reviewed, 20% unknown" in page


def test_durations_use_frame_timestamps_and_usage_in_a_predicted_phase_is_predicted():
    timebase = Timebase(np.array([0, 1, 1.5, 4, 10]))
    tool = compute_statuses(Spans.from_interval(1, 3, 1), Spans.from_interval(0, 4, 1), 4)
    usage = TrackUsage.from_statuses(tool, timebase)
    assert (usage.durations.present, usage.durations.predicted_present) == (3, 7)
    assert (
        usage.uses.first_start_seconds,
        usage.uses_with_predictions.first_start_seconds,
        usage.uses_with_predictions.count,
    ) == (1, 0, 1)
    phase = compute_statuses(Spans.from_interval(1, 2, 1), Spans.from_interval(2, 3, 1), 4)
    in_phase = TrackUsage.from_statuses(restrict_to_phase(tool, phase), timebase).durations
    assert (in_phase.present, in_phase.predicted_present, in_phase.total) == (0.5, 2.5, 3)


def test_a_timeline_shows_a_single_frame_and_merges_subpixel_spans(project):
    hook, timebase = project.tools["Hook"], create_uniform_timebase(200_000, 25)
    last_frame = compute_statuses(Spans.from_interval(199_999, 200_000, 1), EMPTY_SPANS, 200_000)
    assert (
        build_chart_row("Hook", {hook: last_frame}, last_frame, timebase).bars[-1].svg_path
        == f"M{TIMELINE_WIDTH_PIXELS - 1} 0H{TIMELINE_WIDTH_PIXELS}"
    )
    alternating_statuses = Spans.from_steps(
        np.arange(0, 200_001, 10), np.tile([FrameStatus.PRESENT, FrameStatus.ABSENT], 10_000)
    )
    assert (
        build_chart_row("Hook", {hook: alternating_statuses}, alternating_statuses, timebase).bars[-1].svg_path
        == f"M0 0H{TIMELINE_WIDTH_PIXELS}"
    )


def test_predicted_time_matches_the_draft_and_includes_the_spot_check_estimate(demo, tmp_path):
    assert "There was no spot check" in report(demo, tmp_path / "before").page.read_text("utf-8")
    for frame in demo.spot_check("demo", 8, seed=0):
        demo.label("demo", "Hook", frame, frame + 1)
    page = report(demo, tmp_path / "after").page.read_text("utf-8")
    assert "There was no spot check" not in page
    assert "95% interval" in page
    usage = read_rows_by_key(tmp_path / "after", "usage", "tool")
    annotations = DraftEngine().load_annotations(get_store(demo), demo.videos["demo"])
    for tool in annotations.tools:
        labels = annotations.labels[tool.id].states
        frames = [labels.select_value(1).total_length, annotations.get_segments(tool).subtract(labels).total_length]
        seconds = np.divide(frames, annotations.timebase.fps)
        assert parse_floats(usage[tool.name], "seconds", "predicted_seconds") == pytest.approx(seconds, abs=1e-3)
    assert float(usage["Grasper"]["predicted_seconds"]) > 0
    columns = ("spot_check_wrong_seconds", "spot_check_low", "spot_check_high")
    expected = demo.quality("demo").loc["Hook", ["current_wrong", "current_low", "current_high"]].tolist()
    assert parse_floats(usage["Hook"], *columns) == pytest.approx(expected, abs=1e-3)
    assert parse_floats(usage["Grasper"], *columns) == [None] * 3


def test_the_report_uses_the_project_layer_during_a_second_read(study, tmp_path):
    with study.second_read("Ana"):
        study.label("clip", "Hook", 0, 200, present=False)
        study.label("clip", "Hook", 25, 75)
        report(study, tmp_path)
        assert get_store(study).layer.is_second_read
    assert parse_floats(read_rows_by_key(tmp_path, "usage", "tool")["Hook"], "seconds") == [3]
    agreement = read_rows_by_key(tmp_path, "agreement", "reader", "track")
    assert list(agreement) == ["Ana/Hook"]
    assert parse_floats(agreement["Ana/Hook"], "kappa", "samples", "differing") == [0.714, 8, 1]


def test_names_are_escaped_and_paths_notes_and_external_resources_are_excluded(study, tmp_path):
    study.videos.rename("clip", "=1+1 <script>")
    study.tools.update("Hook", new_name='@"><img src=x>')
    study.tools.update("Open", new_name="<iframe>{{ 7*7 }}")
    study.flag("=1+1 <script>", 0, 50, "Mrs Doe")
    result = report(study, tmp_path / "out")
    page = result.page.read_text("utf-8")
    assert not re.search(r"<(script|img|image|iframe|link)|https?:|url\(", page)
    assert "&lt;iframe&gt;{{ 7*7 }}" in page
    assert "'=1+1 <script>/'@\"><img src=x>" in read_rows_by_key(tmp_path / "out", "usage", "video", "tool")
    (operation,) = read_rows_by_key(tmp_path / "out", "operations", "video").values()
    assert parse_floats(operation, "flags", "flagged_seconds") == [1, 2]
    assert not re.search(rf"Doe|clip|\.mp4|{re.escape(tmp_path.name)}", read_all_text(tmp_path / "out"))
    assert result.key == {}


def test_the_command_pseudonymizes_file_names_and_requires_overwrite(study, tmp_path):
    study.add_video(write_video(tmp_path / "John Doe.mp4", 25, first_number=7))
    with study.second_read("Beatrix"):
        study.label("clip", "Hook", 0, 50)
    output_directory = tmp_path / "out"
    assert "Operation 1: clip\nOperation 2: John Doe" in run_cli("report", study.path, "--out", output_directory).stdout
    assert not re.search("Doe|clip", read_all_text(output_directory))
    before = read_all_text(output_directory)
    with pytest.raises(ZibnetError) as error:
        report(study, output_directory, neutral_names=True)
    assert (error.value.remedy, read_all_text(output_directory)) == (Remedy.OVERWRITE, before)
    stdout = run_cli("report", study.path, "--out", output_directory, "--neutral-names", "--overwrite").stdout
    assert "Operation 2: John Doe\nReader 2: Beatrix" in stdout
    assert not re.search("Doe|clip|Beatrix", read_all_text(output_directory))
    assert list(read_rows_by_key(output_directory, "operations", "video")) == ["Operation 1", "Operation 2"]


def test_a_report_of_an_empty_project_is_an_error(tmp_path):
    with Project.create(tmp_path / "empty", starter=False) as empty, pytest.raises(ZibnetError, match="no videos"):
        report(empty, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_partly_reviewed_samples_are_counted_separately(project, tmp_path):
    for tool, stop in (("Grasper", 250), ("Hook", 250), ("SpecimenBag", 75)):
        project.label("clip", tool, 0, stop, present=tool != "SpecimenBag")
    metrics = stats(project.path)
    assert format_sample_counts(metrics) == "3 fully reviewed samples, in 1 label set; 7 partly reviewed left out."
    assert count_cooccurrences(get_store(project).get_sample_states(project.videos["clip"])).tolist() == [
        [0, 3, 0],
        [3, 0, 0],
        [0, 0, 0],
    ]
    assert format_sample_counts(metrics) in report(project, tmp_path).page.read_text("utf-8")
    assert parse_floats(
        read_rows_by_key(tmp_path, "balance", "tool")["Hook"], "present", "partly_reviewed_present"
    ) == [3, 7]


def test_partly_reviewed_samples_count_as_examples():
    states = np.array([[1, 1]] * 3 + [[0, 0]] * 60 + [[1, -1]] * 47 + [[-1, 1]] * 9)
    assert (
        format_label_shortages(compute_imbalance(states, ["A", "B"]))
        == "Needs examples: B (3 present + 9 partly reviewed)."
    )


def test_the_report_uses_the_new_draft_after_retraining(demo, tmp_path):
    analyze(demo)
    retrain(demo, TrainSettings(seed=1))
    report(demo, tmp_path / "out")
    usage = read_rows_by_key(tmp_path / "out", "usage", "tool").values()
    assert {float(row["unknown_seconds"]) for row in usage} == {0}
    assert sum(float(row["predicted_seconds"]) for row in usage) > 10
