"""Drafts and confirmation where scores are missing."""

import numpy as np
import pandas as pd
import pytest
from helpers import get_frame_states, write_video

from napari_zibnet import Project, ZibnetError, analyze, import_labels
from napari_zibnet.api.project import get_store
from napari_zibnet.drafts.computation import DraftEngine
from napari_zibnet.editing.watch_history import WatchHistory


def import_scores(project, video_name, **scores):
    file = project.path / f"{video_name}_pred.txt"
    pd.DataFrame({"Frame": project.scores(video_name).index, **scores}).to_csv(file, index=False)
    import_labels(project, [file])


@pytest.fixture
def scored(project, tmp_path):
    """`clip` has imported scores for every tool. `other` has none, and neither video is analyzed."""
    project.add_video(write_video(tmp_path / "other.mp4", 100, first_number=9))
    import_scores(project, "clip", Grasper=0.9, Hook=0.1, SpecimenBag=0.1)
    return project


def test_confirm_rejects_a_video_without_imported_scores(scored):
    with pytest.raises(ZibnetError, match="imported scores do not cover Grasper at frame 25 of other"):
        scored.confirm("other", 25, 100)
    assert get_frame_states(scored, "other").max() == -1
    scored.confirm("clip", 0, 250)
    assert (get_frame_states(scored, "clip") == [1, 0, 0]).all()


def test_a_label_does_not_draft_an_unanalyzed_video_without_imported_scores(scored):
    scored.label("other", "Hook", 0, 25)
    assert scored.tracks("other")["Hook"].tolist() == [True, pd.NA, pd.NA, pd.NA]
    with pytest.raises(ZibnetError, match="nothing to confirm"):
        scored.confirm("other", 0, 100, ["Hook"])
    for request_frames in (scored.questions, scored.spot_check):
        with pytest.raises(ZibnetError, match="analy"):
            request_frames("other")


def test_confirm_rejects_only_the_tools_that_the_imported_scores_omit(scored):
    import_scores(scored, "other", Hook=0.9)
    scored.label("other", "Grasper", 0, 25)
    with pytest.raises(ZibnetError, match="Grasper at frame 25"):
        scored.confirm("other", 0, 100)
    scored.confirm("other", 0, 100, ["Hook"])
    assert (get_frame_states(scored, "other")[25:] == [-1, 1, -1]).all()


def test_an_analyzed_video_without_imported_scores_is_drafted_from_its_labels(project, add_made_up_video):
    add_made_up_video(project, "analyzed", np.zeros((8, 1)))
    analyze(project, ["analyzed"])
    import_scores(project, "clip", Grasper=0.9, Hook=0.1, SpecimenBag=0.1)
    with pytest.raises(ZibnetError, match="nothing to confirm"):
        project.confirm("analyzed", 0, 32)
    assert project.questions("analyzed")
    project.label("analyzed", "Hook", 0, 4)
    assert project.tracks("analyzed").notna().all().tolist() == [False, True, False]


def test_playback_without_scores_leaves_nothing_to_confirm(scored):
    annotations = DraftEngine().load_annotations(get_store(scored), scored.videos["other"])
    watch_history = WatchHistory(annotations)
    watch_history.record_sample(0)
    assert not watch_history.find_unchanged_samples(annotations.tools).any()


def test_a_tool_without_a_model_output_can_be_confirmed_from_its_blank_track(scored):
    scored.tools.add("Needle")
    assert scored.tracks("clip")["Needle"].isna().all()
    scored.confirm("clip", 0, 25)
    assert get_frame_states(scored, "clip")[0].tolist() == [1, 0, 0, 0]


def test_tracks_is_nullable_only_where_values_are_missing(scored):
    unknown, drafted = scored.tracks("other"), scored.tracks("clip")
    assert unknown.isna().all(axis=None)
    assert set(unknown.dtypes) == {pd.BooleanDtype()}
    assert (drafted.to_numpy().dtype, drafted["Grasper"].sum()) == (bool, 10)
    scored.tools.add("OutOfBody")
    assert scored.tracks("clip").dtypes.astype(str).tolist() == ["bool", "bool", "bool", "boolean"]


def test_tracks_has_no_values_before_the_starter_has_analyzed_the_video(tmp_path, clip):
    with Project.create(tmp_path, phases="cholec80") as project:
        project.add_video(clip)
        assert project.tracks("clip").isna().all(axis=None)
