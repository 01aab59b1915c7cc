import numpy as np
import pandas as pd
import pytest

from napari_zibnet import Project, import_labels, retrain
from napari_zibnet.api.project import get_store

IS_PRESENT = np.arange(16) >= 8


@pytest.fixture
def study(tmp_path, add_made_up_video):
    with Project.create(tmp_path / "p", ["A", "B"], starter=False) as project:
        for name in ("blind", "other"):
            add_made_up_video(project, name, np.column_stack([IS_PRESENT, IS_PRESENT]))
        yield project


def label_tool(project, video_name, tool):
    project.label(video_name, tool, 0, 32, present=False)
    project.label(video_name, tool, 32, 64)


def get_blind_version(project):
    with project.second_read("Second"):
        version = get_store(project).get_drafting_version(project.videos["blind"])
    return version and version.number


def import_scores(project):
    file = project.path / "blind_pred.txt"
    pd.DataFrame({"Frame": np.arange(16) * 4, "A": 0.9}).to_csv(file, index=False)
    import_labels(project, [file])
    return project.models.active.number


@pytest.mark.parametrize("withdrawal", ["retire", "clear", "flag"])
def test_a_descendant_of_a_version_trained_on_the_video_does_not_draft_it(study, withdrawal):
    label_tool(study, "other", "A")
    independent_number = retrain(study).version.number
    label_tool(study, "blind", "B")
    study.models.use(retrain(study).version.number)
    if withdrawal == "retire":
        study.tools.update("B", retired=True)
    else:
        getattr(study, withdrawal)("blind", 0, 64)
    descendant = retrain(study).version
    study.models.use(descendant.number)
    study.tools.update("B", retired=False)
    assert not study.models.get_training_record(descendant, study.videos["blind"].id).samples_by_video_id
    assert get_blind_version(study) == independent_number


def test_scores_draft_a_blind_read_only_if_imported_before_the_first_label(study):
    earlier_import = import_scores(study)
    label_tool(study, "blind", "A")
    import_scores(study)
    assert get_blind_version(study) == earlier_import


def test_rules_overwritten_by_format_1_tuning_do_not_draft_a_labelled_video(study):
    number = import_scores(study)
    get_store(study).database.insert(
        "rules", version=number, track=study.tools["A"].id, reach=4, high=0.6, low=0.4, shortest=0
    )
    assert get_blind_version(study) == number
    label_tool(study, "blind", "A")
    assert get_blind_version(study) is None


def test_a_reimported_model_and_its_descendants_do_not_draft_the_video(study, tmp_path):
    label_tool(study, "blind", "A")
    study.models.export(retrain(study).version, tmp_path / "model.safetensors")
    study.clear("blind", 0, 64)
    study.models.import_file(tmp_path / "model.safetensors")
    label_tool(study, "other", "A")
    retrain(study)
    assert get_blind_version(study) is None


def test_a_starter_drafts_the_video_unless_it_retains_a_retrained_output(tmp_path, add_made_up_video):
    with Project.create(tmp_path, ["Hook", "Needle"]) as project:
        add_made_up_video(project, "blind", IS_PRESENT[:, None])
        label_tool(project, "blind", "Needle")
        project.models.use(retrain(project).version.number)
        with_retained_output = project.models.apply_import(project.models.plan_import())
        get_store(project).database.execute(
            "DELETE FROM trained_samples WHERE version = ?", with_retained_output.number
        )
        assert get_blind_version(project) == 1
        project.models.use(1)
        plain_starter = project.models.apply_import(project.models.plan_import())
        assert get_blind_version(project) == plain_starter.number
