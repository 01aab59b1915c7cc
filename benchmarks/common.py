"""Helpers for the benchmarks. --data names the directory that docs/measurements.md describes."""

import argparse
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from napari_zibnet import Project, add_videos, analyze
from napari_zibnet.analysis.samples import ExtractorPool
from napari_zibnet.api.project import get_store
from napari_zibnet.editing.gestures import write_labels
from napari_zibnet.formats.tables.cholec80 import read_labels
from napari_zibnet.model.backbone import Backbone
from napari_zibnet.model.storage import load_model
from napari_zibnet.progress import ignore_progress
from napari_zibnet.project.video_repository import VideoRecord
from napari_zibnet.tracks.labels import LabelSource
from napari_zibnet.tracks.spans import Spans
from napari_zibnet.tracks.tools import OUT_OF_BODY
from napari_zibnet.training.examples import collect_examples
from napari_zibnet.training.loading import ExampleLoader

REPOSITORY_DIRECTORY = Path(__file__).resolve().parent.parent
WORK_DIRECTORY = REPOSITORY_DIRECTORY / "benchmarks" / "work"
FOLDS = ((1, 2, 4), (3, 7), (5, 6))
CASES = range(1, 8)


def create_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, default=REPOSITORY_DIRECTORY.parent / "shared" / "data")
    return parser


def run_cli(*arguments: object) -> str:
    command = [sys.executable, "-m", "napari_zibnet.cli", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def measure_seconds(task: Callable[[], object]) -> float:
    start = time.perf_counter()
    task()
    return time.perf_counter() - start


def create_empty_directory(name: str) -> Path:
    shutil.rmtree(WORK_DIRECTORY / name, ignore_errors=True)
    (WORK_DIRECTORY / name).mkdir(parents=True)
    return WORK_DIRECTORY / name


def get_case_video(data_directory: Path, case: int) -> Path:
    return data_directory / "operations" / "videos" / f"case{case}.mp4"


def open_operations_project(data_directory: Path) -> Project:
    """Open the project of all seven labelled operations. It is analyzed once, and reused by later runs."""
    directory = WORK_DIRECTORY / "operations"
    project = Project.open(directory) if directory.exists() else Project.create(directory, starter=False)
    add_videos(project, [data_directory / "operations"])
    analyze(project)
    return project


def link_operations_cache(data_directory: Path, project: Path) -> None:
    """Hard-link the operations' cache into `project`. Features do not depend on labels."""
    with open_operations_project(data_directory) as source:
        shutil.copytree(source.path / "cache", project / "cache", copy_function=os.link)


def load_operation_arrays(data_directory: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each sample's features, label states and case number."""
    with open_operations_project(data_directory) as project, ExtractorPool() as extractors:
        examples, _ = collect_examples(get_store(project), list(project.tools))
        return (
            ExampleLoader(get_store(project), extractors, ignore_progress).load_features(Backbone(), examples),
            examples.states,
            examples.video_ids,
        )


def create_unlabelled_project(videos: list[Path], model_file: Path | None, sample_rate: float) -> Project:
    """Create a project of `videos`, analyzed with `model_file` or no model. Later runs reuse its cache."""
    directory, runtime = create_empty_directory("unlabelled"), os.environ.get("ZIBNET_RUNTIME", "default")
    cache_directory = WORK_DIRECTORY / f"cache-{runtime}-{model_file and model_file.stem}"
    cache_directory.mkdir(exist_ok=True)
    project = Project.create(directory, starter=False, sample_rate=sample_rate)
    (directory / "cache").symlink_to(cache_directory)
    if model_file:
        if OUT_OF_BODY in load_model(model_file).output_names.values():
            project.tools.add(OUT_OF_BODY)
        project.models.import_file(model_file)
    for video in videos:
        project.add_video(video)
    assert analyze(project) == {}
    return project


def get_whole_video(data_directory: Path, name: str) -> Path:
    return data_directory / "whole" / "videos" / f"{name}.mp4"


def load_ground_truth(video: Path) -> np.ndarray:
    """Return the labels, shaped (rows, tools), from a sidecar file or else from Cholec80's directory layout."""
    sidecar_file = video.with_name(f"{video.stem}-tool.txt")
    return read_labels(
        sidecar_file if sidecar_file.exists() else video.parent.parent / "tool_annotations" / sidecar_file.name
    ).values


def write_sample_states(project: Project, video: VideoRecord, states: np.ndarray, source: LabelSource) -> None:
    """Store `states`, shaped (samples, tools), as one edit."""
    edges = project.videos.get_timebase(video).sample_edges
    spans = {tool: Spans.from_steps(edges, column) for tool, column in zip(project.tools, states.T, strict=True)}
    write_labels(get_store(project), video, spans, source, "Generated")
