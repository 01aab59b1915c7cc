"""Phase labels and the phase decoder."""

import numpy as np
import pandas as pd
import pytest
from helpers import DATA_DIRECTORY, needs_data, write_video
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_zibnet import Project, add_videos, analyze, retrain
from napari_zibnet.api.project import get_store
from napari_zibnet.tracks.labels import get_states_at
from napari_zibnet.tracks.phases import CHOLEC80_PHASES

PHASES = ["Open", "Work", "Close"]


def get_phase_states(project, name):
    video = project.videos[name]
    labels = get_store(project).get_human_labels(video, [project.tools[phase] for phase in PHASES])
    return get_states_at([track.states for track in labels.tracks.values()], np.arange(video.frames))


def format_phase_initials(project, name):
    tracks = project.tracks(name)[PHASES]
    assert (tracks.sum(axis=1) <= 1).all()
    return "".join(
        phase[0] if has_phase else "."
        for phase, has_phase in zip(tracks.idxmax(axis=1), tracks.any(axis=1), strict=True)
    )


@pytest.fixture
def study(tmp_path, clip):
    with Project.create(tmp_path, ["Hook"], starter=False, phases=PHASES) as project:
        project.add_video(clip)
        yield project


@settings(max_examples=15)
@given(
    st.lists(
        st.tuples(st.sampled_from([*PHASES, "undo", "redo", "clear"]), st.integers(0, 248), st.integers(1, 99)),
        max_size=8,
    )
)
def test_phases_never_overlap_and_the_draft_matches_every_label(tmp_path_factory, clip, steps):
    with Project.create(tmp_path_factory.mktemp("phases"), ["Hook"], starter=False, phases=PHASES) as project:
        project.add_video(clip)
        for action, start, length in steps:
            span = (start, min(start + length, 250))
            if action in PHASES:
                project.label("clip", action, *span)
            else:
                project.clear("clip", *span, "Open") if action == "clear" else getattr(project, action)()
        states, tracks = (
            get_phase_states(project, "clip"),
            project.tracks("clip")[PHASES].to_numpy(float, na_value=np.nan),
        )
    assert set(map(tuple, np.sort(states).tolist())) <= {(-1, -1, -1), (0, 0, 1)}
    assert np.array_equal(tracks[states[::25] >= 0], states[::25][states[::25] >= 0])
    assert (tracks.sum(axis=1) == 1).all() if (states[::25] >= 0).any() else np.isnan(tracks).all()


def test_set_phase_extends_to_the_next_phase_and_its_boundary_can_move(study):
    for phase, start in (("Open", 0), ("Close", 200), ("Work", 75)):
        study.set_phase("clip", phase, start)
    assert format_phase_initials(study, "clip") == "OOOWWWWWCC"
    study.move_boundary("clip", "Work", 25)
    assert format_phase_initials(study, "clip") == "OWWWWWWWCC"
    study.undo()
    assert format_phase_initials(study, "clip") == "OOOWWWWWCC"


def test_confirming_tools_labels_no_phase_and_confirming_phases_no_tool(study):
    study.label("clip", "Work", 0, 25)
    study.confirm("clip", 0, 100)
    assert get_phase_states(study, "clip")[25:].max() == -1
    study.confirm("clip", 0, 250, tracks=["Phase"])
    assert (get_phase_states(study, "clip")[:, 1] == 1).all()
    assert study.labels("clip").query("tool == 'Hook'").state.tolist() == ["absent", "unreviewed"]


def test_a_retrain_learns_user_defined_phases(tmp_path, add_made_up_video):
    phase_indices = np.repeat([0, 1, 2], [20, 30, 10])
    with Project.create(tmp_path, ["Hook"], starter=False, phases=PHASES) as project:
        for name in ("first", "second"):
            add_made_up_video(project, name, np.column_stack([phase_indices == 0, phase_indices == 2]), clarity=32)
        for phase, start in zip(PHASES, (0, 80, 200), strict=True):
            project.set_phase("first", phase, start)
        retrain(project)
        analyze(project)
        assert format_phase_initials(project, "second") == "O" * 20 + "W" * 30 + "C" * 10


@needs_data
@pytest.mark.parametrize("rate", [0.25, 2])
def test_cholec80_phases_are_predicted_from_renamed_tools_at_any_sample_rate(tmp_path, rate):
    truth = pd.read_csv(DATA_DIRECTORY / "whole" / "phase_annotations" / "whole41-phase.txt", sep="\t").Phase
    video = write_video(tmp_path / "whole41.mp4", len(truth), fps=0.25)
    (tmp_path / "whole41-tool.txt").write_bytes(
        (DATA_DIRECTORY / "whole" / "tool_annotations" / "whole41-tool.txt").read_bytes()
    )
    with Project.create(tmp_path / "p", starter=False, sample_rate=rate, phases="cholec80") as project:
        add_videos(project, [video])
        project.tools.update("Hook", new_name="Haken")
        drafted = project.tracks("whole41")[list(CHOLEC80_PHASES)].idxmax(axis=1)
    assert (drafted.to_numpy() == truth[drafted.index].to_numpy()).mean() > 0.85
    assert (drafted.to_numpy()[1:] != drafted.to_numpy()[:-1]).sum() <= 8
