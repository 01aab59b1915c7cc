"""Retraining: its effect on scores, validation, checkpoints and model export."""

import shutil

import numpy as np
import pytest
import torch
from helpers import get_frame_states, write_video
from torchvision.models import alexnet

from napari_zibnet import Project, TrainSettings, ZibnetError, analyze, import_labels, retrain
from napari_zibnet.api.project import get_store
from napari_zibnet.demo.video import FPS, TOOL_SPANS_SECONDS
from napari_zibnet.model.backbone import preprocess_preview
from napari_zibnet.model.networks import load_network
from napari_zibnet.training import loop
from napari_zibnet.training.examples import collect_examples
from napari_zibnet.training.plan import TrainingHistory, create_training_plan, select_training_rows
from napari_zibnet.video.previews import encode_preview


def get_true_presence(tool):
    return np.array([any(start <= second < stop for start, stop in TOOL_SPANS_SECONDS[tool]) for second in range(120)])


def compute_scores(project):
    assert analyze(project) == {}
    return project.scores("demo")


def apply_true_labels(project, start, stop, invert=False):
    for tool in TOOL_SPANS_SECONDS:
        for second in range(start, stop):
            project.label(
                "demo", tool, second * FPS, (second + 1) * FPS, bool(get_true_presence(tool)[second]) != invert
            )


def test_one_correction_improves_its_tool_and_leaves_other_tools_unchanged(demo):
    before = compute_scores(demo)
    demo.label("demo", "Hook", 50 * FPS, 60 * FPS)
    labels = get_frame_states(demo, "demo")
    result = retrain(demo)
    after = compute_scores(demo)
    errors_before, errors_after = (
        ((score_table["Hook"] >= 0.5) != get_true_presence("Hook"))[60:].sum() for score_table in (before, after)
    )
    assert errors_before >= 20
    assert errors_after <= 5
    assert np.allclose(after[["Grasper", "Scissors"]], before[["Grasper", "Scissors"]], atol=1e-5)
    assert np.array_equal(get_frame_states(demo, "demo"), labels)
    assert "Too few new labels" in result.summary
    demo.models.use(1)
    assert np.allclose(compute_scores(demo), before)


def compute_head_correlation(project):
    """Return the correlation between the head weights of the first and the active version."""
    versions = (project.models[1], project.models.active)
    first, latest = (project.models.load_model(version).heads[-1].weights["project"] for version in versions)
    return np.corrcoef(first.ravel(), latest.ravel())[0, 1]


def test_retraining_after_few_new_labels_warm_starts_the_head(demo):
    before = compute_scores(demo)
    demo.label("demo", "Hook", 50 * FPS, 54 * FPS)
    retrain(demo)
    correlation, after = compute_head_correlation(demo), compute_scores(demo)
    assert after["Hook"].iloc[50:54].min() > 0.5
    assert np.allclose(after["Grasper"], before["Grasper"], atol=1e-5)
    assert correlation > 0.99


def test_an_undone_label_no_longer_affects_the_retrained_model(demo):
    # The label is wrong, so no remaining label supports it once it is withdrawn.
    demo.label("demo", "Grasper", 72 * FPS, 76 * FPS)
    retrain(demo)
    assert compute_scores(demo)["Grasper"].iloc[72:76].min() > 0.5
    demo.undo()
    retrain(demo)
    assert compute_scores(demo)["Grasper"].iloc[72:76].max() < 0.5
    assert compute_head_correlation(demo) < 0.95


def test_a_seed_reproduces_a_run(demo, tmp_path):
    with Project.open(shutil.copytree(demo.path, tmp_path / "twin")) as copy:
        first = compute_scores(demo)
        for project in (demo, copy):
            retrain(project, TrainSettings(seed=5))
        assert np.array_equal(compute_scores(demo), compute_scores(copy))
        assert not np.allclose(compute_scores(demo), first)


def test_adding_and_renaming_tools_preserves_existing_scores(demo):
    before = compute_scores(demo)
    demo.tools.update("Hook", new_name="Cautery")
    for name in ("Blue", "Unseen"):
        demo.tools.add(name)
    demo.label("demo", "Blue", 50 * FPS, 60 * FPS)
    demo.label("demo", "Blue", 0, 48 * FPS, present=False)
    result = retrain(demo)
    after = compute_scores(demo)
    assert np.allclose(after["Cautery"], before["Hook"], atol=1e-5)
    assert after["Blue"].iloc[73:85].min() > 0.5
    assert after["Unseen"].isna().all()
    assert "Unseen: label 3 more where it is present and 3 more where it is absent" in result.summary


def test_insufficient_labels_raise_an_error_that_names_the_missing_class(project):
    project.label("clip", "Hook", 0, 250)
    with pytest.raises(ZibnetError, match="Hook: label 3 more where it is absent"):
        retrain(project)
    assert list(project.models) == []


def test_a_missing_video_file_does_not_block_retraining(demo, tmp_path):
    demo.add_video(write_video(tmp_path / "lost.mp4"))
    demo.label("lost", "Hook", 0, 100)
    (tmp_path / "lost.mp4").unlink()
    assert "Left out lost: " in retrain(demo).summary


def test_the_report_validates_on_new_time_blocks(demo):
    apply_true_labels(demo, 48, 120)
    report = retrain(demo).report
    old, new = report.compute_means("f1")
    assert new > old
    assert "blocks of time" in report.validation_message
    assert report.trained_samples == 120
    assert demo.models.active.report == report


def test_a_regressed_model_is_not_activated(demo):
    demo.clear("demo", 0, 3000)
    apply_true_labels(demo, 54, 120)
    examples, _ = collect_examples(get_store(demo), list(demo.tools))
    plan = create_training_plan(examples, TrainingHistory(), TrainSettings(), 1, {1: 120})
    for second in plan.examples.samples[plan.final_training_mask & (plan.validation_labels < 0).all(axis=1)].tolist():
        apply_true_labels(demo, second, second + 1, invert=True)
    result = retrain(demo)
    assert not result.is_active
    assert (demo.models.active.number, result.version.number) == (1, 2)


def test_relabelled_samples_are_held_out_like_new_ones(demo):
    apply_true_labels(demo, 48, 120, invert=True)
    demo.models.use(retrain(demo).version.number)
    apply_true_labels(demo, 48, 120)
    report = retrain(demo).report
    old, new = report.compute_means("f1")
    assert (report.basis, new > old) == ("blocks", True)


def test_base_model_training_data_is_not_used_for_validation(demo, tmp_path):
    apply_true_labels(demo, 48, 120)
    trained = retrain(demo).version
    get_store(demo).database.execute(
        "UPDATE models SET base = version, kind = 'deep' WHERE version = ?", trained.number
    )
    (tmp_path / "demo_pred.txt").write_text("Frame\tHook\n0\t1\n25\t0\n", encoding="utf-8")
    import_labels(demo, [tmp_path / "demo_pred.txt"])
    report = retrain(demo).report
    assert (report.basis, report.get_table_rows()) == ("trained", [])


def test_every_correction_is_trained_on_regardless_of_psi(demo):
    demo.confirm("demo", 0, 3000)
    for second in (60, 70, 80):
        demo.label("demo", "Hook", second * FPS, (second + 1) * FPS, present=False)
    examples, _ = collect_examples(get_store(demo), list(demo.tools))
    selected_samples = examples.samples[select_training_rows(examples, TrainSettings(psi=1), tuple(demo.tools))]
    assert {60, 70, 80} <= set(selected_samples)
    assert len(selected_samples) <= 11


def test_models_derived_from_the_starter_inherit_its_licence_terms(demo, tmp_path):
    with Project.create(tmp_path / "starter") as project:
        shutil.copytree(demo.path / "cache", project.path / "cache")
        project.add_video(demo.path / "demo.mp4")
        before = compute_scores(project)
        project.label("demo", "Hook", 50 * FPS, 60 * FPS)
        model = project.models.load_model(retrain(project).version)
        after = compute_scores(project)
    assert "CC BY-NC-SA" in model.licence_terms
    assert demo.models.get_licence_terms(demo.models.active) == ""
    assert after["Hook"].iloc[72:86].mean() > before["Hook"].iloc[72:86].mean()
    assert np.allclose(after.drop(columns="Hook"), before.drop(columns="Hook"), atol=1e-5)


class InterruptionError(Exception):
    pass


def test_deep_retraining_resumes_exports_and_becomes_the_base(demo, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_CHECKPOINT_INTERVAL_SECONDS", 0)
    settings, steps = TrainSettings(deep=True, epochs=1), []

    def interrupt_training(stage, done, total):
        if stage == "Training":
            steps.append(done)
            if steps == [1, 2]:
                raise InterruptionError

    with pytest.raises(InterruptionError):
        retrain(demo, settings, progress=interrupt_training)
    assert demo.models.active.number == 1
    deep = retrain(demo, settings, progress=interrupt_training).version
    assert steps == [1, 2, 3]
    assert not list(demo.path.glob("cache/checkpoint-*"))
    demo.label("demo", "Hook", 50 * FPS, 60 * FPS)
    quick = demo.models.load_model(retrain(demo).version)
    assert quick.backbone.weights_hash == demo.models.load_model(deep).backbone.weights_hash is not None
    assert ((compute_scores(demo)["Grasper"] >= 0.5) == get_true_presence("Grasper"))[:48].mean() > 0.9

    demo.models.export(demo.models.active, tmp_path / "model.safetensors")
    assert (tmp_path / "model.safetensors").stat().st_size < 6_000_000
    assert b"demo" not in (tmp_path / "model.safetensors").read_bytes()[:100_000]
    with Project.create(tmp_path / "other", ["hook", "Other"], starter=False) as other:
        other.models.import_file(tmp_path / "model.safetensors")
        shutil.copytree(demo.path / "cache", other.path / "cache")
        other.add_video(demo.path / "demo.mp4")
        assert np.allclose(compute_scores(other)["hook"], compute_scores(demo)["Hook"], atol=1e-5)


def test_the_paper_network_requires_valid_alexnet_weights(demo, tmp_path):
    settings = TrainSettings(paper=True, epochs=1)
    (tmp_path / "junk.pth").write_bytes(b"junk")
    with pytest.raises(ZibnetError, match="does not hold AlexNet's ImageNet weights"):
        retrain(demo, settings, alexnet_weights=tmp_path / "junk.pth")
    torch.save(
        {f"features.{key}": weights for key, weights in alexnet().features.state_dict().items()},
        tmp_path / "alexnet.pth",
    )
    version = retrain(demo, settings, alexnet_weights=tmp_path / "alexnet.pth").version
    assert (version.kind, demo.models.active.number) == ("paper", 1)  # random weights are a regression
    demo.models.use(version.number)
    model, recording = demo.models.load_model(version), demo.videos.get_files(demo.videos["demo"]).open()
    network = load_network(model.backbone)
    preview = encode_preview(next(recording.iter_frames(np.array([250]), (288, 512))))
    image = torch.from_numpy(preprocess_preview(preview, model.backbone.architecture.input_size))
    features = network(image[None]).detach().numpy()
    assert compute_scores(demo).iloc[10].tolist() == pytest.approx(
        model.predict_scores(features)[0, :3].tolist(), abs=1e-3
    )
    assert not torch.equal(network.features[0].weight, torch.load(tmp_path / "alexnet.pth")["features.0.weight"])
    assert demo.models.load_model(retrain(demo).version).backbone.key == "convnext-1-hub"
