"""Fixtures and process set-up for all tests."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import write_video
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

from napari_zibnet import Project, analyze, retrain
from napari_zibnet.api.project import get_store
from napari_zibnet.demo.project import create_demo_project
from napari_zibnet.model.backbone import Backbone
from napari_zibnet.project.cache import CHUNK_SAMPLES

# Unlike the product, the tests load torch and OpenGL into one process, where the LLVM inside torch's
# optional compiler clashes with the one inside Mesa.
sys.modules["triton"] = None

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_sessionstart(session):
    """Pin each xdist worker to separate cores, since torch is very slow when its threads are oversubscribed."""
    if (worker := getattr(session.config, "workerinput", None)) and sys.platform == "linux":
        cores = sorted(os.sched_getaffinity(0))
        worker_cores = cores[int(worker["workerid"].removeprefix("gw")) :: worker["workercount"]] or cores
        os.sched_setaffinity(0, worker_cores)
        os.environ["OMP_NUM_THREADS"] = str(len(worker_cores))  # for child processes; this one has loaded its libraries
        torch.set_num_threads(len(worker_cores))
        threadpool_limits(len(worker_cores))


def pytest_configure(config):
    """Start Xvfb if there is no display: napari needs OpenGL, which Qt's offscreen platform lacks."""
    if config.getoption("numprocesses", None) and not hasattr(config, "workerinput"):
        return  # the xdist controller runs no test, and each worker needs a separate display for keyboard focus
    if sys.platform == "linux" and not os.environ.get("DISPLAY") and shutil.which("Xvfb"):
        command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1366x768x24", "-nolisten", "tcp", "-terminate"]
        server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
        os.environ.update(DISPLAY=f":{server.stdout.readline().strip()}", QT_QPA_PLATFORM="xcb")
        server.stdout.close()


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        directory = tmp_path_factory.mktemp("home")
        patch.setenv("ZIBNET_HOME", str(directory))
        patch.setenv("ZIBNET_ANNOTATOR", "first")
        yield directory


@pytest.fixture(autouse=True)
def clean_home(home):
    """Empty ZIBNET_HOME after each test, except for the cache with the converted backbone."""
    yield
    for entry in home.iterdir():
        if entry.is_file():
            entry.unlink()
        elif entry.name != "cache":
            shutil.rmtree(entry, ignore_errors=True)


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("videos") / "clip.mp4")


@pytest.fixture
def project(tmp_path, clip):
    """Three tools, no model, and ten seconds of video."""
    with Project.create(tmp_path / "project", ["Grasper", "Hook", "SpecimenBag"], starter=False) as created_project:
        created_project.add_video(clip)
        yield created_project


@pytest.fixture
def empty(tmp_path):
    """Two tools, no model and no video."""
    with Project.create(tmp_path / "empty", ["Grasper", "Hook"], starter=False) as created_project:
        yield created_project


@pytest.fixture(scope="session")
def demo_template(home, tmp_path_factory):
    directory = create_demo_project()
    with Project.open(directory) as opened_project:
        retrain(opened_project)
        assert analyze(opened_project) == {}
    return shutil.move(directory, tmp_path_factory.mktemp("template") / "demo")


@pytest.fixture
def demo(demo_template, tmp_path):
    """A copy of the analyzed demo project with its first model, at a different path."""
    with Project.open(shutil.copytree(demo_template, tmp_path / "moved demo")) as opened_project:
        yield opened_project


@pytest.fixture(scope="session")
def add_made_up_video(tmp_path_factory):
    """A function that adds a real video with synthetic features: each present tool raises 700 distinct channels."""
    directory = tmp_path_factory.mktemp("made-up")

    def add_video(project, name, presence, clarity=40):
        sample_count, seed = len(presence), sum(name.encode())
        file = directory / f"{name}-{sample_count}-{project.videos.sample_rate}.mp4"
        if not file.exists():
            write_video(file, sample_count * 4, fps=int(4 * project.videos.sample_rate), first_number=seed)
        video, rng = project.add_video(file, name), np.random.default_rng(seed)
        backbone = project.models.get_backbone(project.models.active)
        features = rng.integers(-9, 9, (sample_count, *Backbone().feature_shape), np.int8)
        for column, is_present in enumerate(presence.T):
            activations = (
                (is_present * clarity + rng.normal(0, 40 - clarity, sample_count)).clip(-100, 100).astype(np.int8)
            )
            features[:, :20, column * 700 : column * 700 + 700] += activations[:, None, None]
        for start in range(0, sample_count, CHUNK_SAMPLES):
            records = [sample.tobytes() for sample in features[start : start + CHUNK_SAMPLES]]
            get_store(project).get_cache(video).get_feature_store(backbone.key).write(start // CHUNK_SAMPLES, records)
        return video

    return add_video
