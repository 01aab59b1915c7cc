from dataclasses import replace

import numpy as np
import pytest
from helpers import run_cli
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from napari_zibnet import Project, ZibnetError, analyze, retrain
from napari_zibnet.api.project import get_store
from napari_zibnet.model.scorer import ModelKind
from napari_zibnet.tracks.tools import TrackGroup
from napari_zibnet.training import quick

PRESENCE = np.arange(8)[:, None] % 2 == 1
TOOL_NAMES = ["Hook", "Bipolar", "SpecimenBag", "Stapler", "Trocar"]
indices = st.integers(0, 9)


def test_scores_follow_track_ids_and_mixing_weights_sum_to_one(tmp_path_factory, add_made_up_video, monkeypatch):
    monkeypatch.setattr(quick, "_STEPS_BY_SAMPLE_COUNT", {10: 2})

    class ModelLifeCycle(RuleBasedStateMachine):
        """`expected` maps each version number to its first observed scores, by track id."""

        def __init__(self):
            super().__init__()
            self.project = Project.create(tmp_path_factory.mktemp("life"), ["Hook", "Grasper"])
            self.video = add_made_up_video(self.project, "v", PRESENCE)
            self.expected, self.files, self.labelled_ids = {}, [], set()

        def teardown(self):
            self.project.close()

        def get_tool(self, index):
            tools = self.project.tools.get_all_tools()
            return tools[index % len(tools)]

        def compute_scores(self):
            assert analyze(self.project) == {}
            tools = self.project.tools.get_all_tools()
            raw_scores = get_store(self.project).load_raw_scores(self.video, self.project.models.active, tools)
            return {
                tool.id: column for tool, column in zip(tools, raw_scores.T, strict=True) if not np.isnan(column).any()
            }

        def set_expected_scores(self, scores):
            self.expected[self.project.models.active.number] = scores

        @rule(name=st.sampled_from(TOOL_NAMES))
        def add_tool(self, name):
            if not self.project.tools.find(name):
                self.project.tools.add(name)

        @rule(index=indices, name=st.sampled_from(TOOL_NAMES))
        def rename_tool(self, index, name):
            if not self.project.tools.find(name):
                self.project.tools.update(self.get_tool(index).name, new_name=name)

        @rule(index=indices)
        def swap_tool_names(self, index):
            first, second = self.get_tool(index).name, self.get_tool(index + 1).name
            for old, new in ((first, "Between"), (second, first), ("Between", second)):
                self.project.tools.update(old, new_name=new)

        @rule(index=indices)
        def toggle_retired(self, index):
            tool = self.get_tool(index)
            if tool.retired or len(self.project.tools.names) > 1:
                self.project.tools.update(tool.name, retired=not tool.retired)

        @rule(index=indices, split=st.integers(3, 5))
        def label_tool(self, index, split):
            self.project.label("v", self.get_tool(index).name, 0, 4 * split)
            self.project.label("v", self.get_tool(index).name, 4 * split, 32, present=False)
            self.labelled_ids.add(self.get_tool(index).id)

        @precondition(lambda self: self.labelled_ids & {tool.id for tool in self.project.tools})
        @rule()
        def retrain_model(self):
            before = self.compute_scores()
            self.project.models.use(retrain(self.project).version.number)
            relearned_ids = self.labelled_ids & {tool.id for tool in self.project.tools}
            assert self.compute_scores().keys() >= relearned_ids
            self.set_expected_scores({tool_id: before[tool_id] for tool_id in before.keys() - relearned_ids})

        @rule(index=indices)
        def activate_version(self, index):
            self.project.models.use(index % len(list(self.project.models)) + 1)

        @rule()
        def export_model(self):
            file, scores = self.project.path / f"{len(self.files)}.safetensors", self.compute_scores()
            self.project.models.export(self.project.models.active, file)
            tools = self.project.tools.get_all_tools()
            self.files.append((file, {tool.name: scores[tool.id] for tool in tools if tool.id in scores}))

        @precondition(lambda self: self.files)
        @rule(index=indices)
        def import_model(self, index):
            (file, by_name), before = self.files[index % len(self.files)], self.compute_scores()
            if not any(map(self.project.tools.find, by_name)):
                return
            retained = {
                track.id: before[track.id]
                for track in self.project.models.plan_import(file).retained_tracks
                if track.group == TrackGroup.TOOLS
            }
            self.project.models.import_file(file)
            assert self.compute_scores().keys() >= before.keys()
            tools = self.project.tools.get_all_tools()
            self.set_expected_scores(retained | {tool.id: by_name[tool.name] for tool in tools if tool.name in by_name})

        @invariant()
        def check_scores_by_track_id(self):
            actual, expected = self.compute_scores(), self.expected.get(self.project.models.active.number, {})
            for tool_id, scores in expected.items():
                assert actual[tool_id] == pytest.approx(scores, abs=1e-5)
            self.set_expected_scores(actual | expected)

        @invariant()
        def check_mixing_weights_sum_to_one(self):
            model = self.project.models.load_model(self.project.models.active)
            assert sum(model.get_mixing_matrix(head).sum(axis=0) for head in model.heads) == pytest.approx(1, abs=1e-5)

    run_state_machine_as_test(
        ModelLifeCycle, settings=settings(max_examples=12, stateful_step_count=25, phases=[Phase.generate])
    )


def test_a_tool_added_later_keeps_the_starters_scores_through_a_rename(tmp_path, add_made_up_video):
    with Project.create(tmp_path, ["Hook"]) as project:
        add_made_up_video(project, "v", PRESENCE)
        project.label("v", "Hook", 0, 16)
        retrain(project)
        project.tools.add("SpecimenBag")
        analyze(project)
        before = project.scores("v")["SpecimenBag"]
        project.tools.update("SpecimenBag", new_name="Bag")
        assert before.notna().all()
        assert project.scores("v")["Bag"].equals(before)


def test_importing_a_model_with_another_backbone_requires_accepting_lost_outputs(demo, tmp_path):
    with Project.create(tmp_path / "other", ["Hook"]) as other:
        other.models.export(other.models.active, tmp_path / "starter.safetensors")
    demo.tools.update("Scissors", new_name="Snips")
    with pytest.raises(ZibnetError, match="does not know Snips"):
        demo.models.import_file(tmp_path / "starter.safetensors")
    assert demo.models.active.number == 1
    assert demo.models.import_file(tmp_path / "starter.safetensors", accept_loss=True).number == 2


def test_a_newer_starter_is_added_as_a_version_and_the_old_one_stays_usable(demo, tmp_path):
    demo.models.export(demo.models.active, tmp_path / "old.safetensors")
    old = demo.models.apply_import(
        replace(demo.models.plan_import(tmp_path / "old.safetensors"), kind=ModelKind.STARTER)
    )
    analyze(demo)
    scores = demo.scores("demo")
    assert demo.models.has_newer_starter
    run_cli("models", demo.path, "--starter")
    assert (demo.models.active.number, demo.models.has_newer_starter) == (old.number + 1, False)
    demo.models.use(old.number)
    assert demo.scores("demo").equals(scores)
