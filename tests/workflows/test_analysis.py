"""Analysis and prediction: resuming, caching, clusters and offline use."""

import os
import threading
import time

import pandas as pd
import psutil
import pytest
from distributed import LocalCluster
from helpers import EDGE_CASE_VIDEO_DIRECTORY, decode_number_image, run_cli, snapshot_directory, write_video

from napari_zibnet import Project, analyze, predict
from napari_zibnet.api.project import get_store
from napari_zibnet.project.cache import clear_cache, compute_cache_bytes
from napari_zibnet.project.view_states import ViewState
from napari_zibnet.video.previews import decode_preview


class CancelledError(Exception):
    pass


def test_an_interrupted_analysis_resumes_and_previews_match_the_sampled_frames(tmp_path):
    progress_counts = []

    def cancel_after_first_chunk(stage, done, total):
        progress_counts.append(done)
        if progress_counts == [0, 32]:
            raise CancelledError

    with Project.create(tmp_path / "p") as project:
        video = project.add_video(write_video(tmp_path / "v.mp4", 200, fps=3))
        with pytest.raises(CancelledError):
            analyze(project, progress=cancel_after_first_chunk)
        assert analyze(project, progress=cancel_after_first_chunk) == {}
        assert progress_counts == [0, 32, 32, 64, 67]
        assert project.scores("v").notna().all(axis=None)
        assert [
            decode_number_image(decode_preview(get_store(project).get_cache(video).read_preview(sample)))
            for sample in range(67)
        ] == list(range(0, 200, 3))
        before = snapshot_directory(project.path)
        assert analyze(project, progress=cancel_after_first_chunk) == {}
        assert (len(progress_counts), snapshot_directory(project.path)) == (5, before)


def test_cache_size_equals_the_size_of_its_files(project):
    def sum_file_sizes():
        return sum(file.stat().st_size for file in project.path.glob("cache/**/*") if file.is_file())

    before = compute_cache_bytes(project.path)
    analyze(project)
    assert before < compute_cache_bytes(project.path) == sum_file_sizes()
    next(project.path.glob("cache/*/previews/*.zip")).unlink()
    assert compute_cache_bytes(project.path) == sum_file_sizes()
    clear_cache(project.path)
    assert compute_cache_bytes(project.path) == 0


def test_analysis_starts_at_the_playhead_and_follows_it(tmp_path):
    with Project.create(tmp_path / "p") as project:
        video = project.add_video(write_video(tmp_path / "v.mp4", 160, fps=1))
        get_store(project).view_states.save("someone", ViewState(video.id, 70))
        backbone = project.models.get_backbone(project.models.active)
        features, chunk_order = get_store(project).get_cache(video).get_feature_store(backbone.key), []

        def seek_backward_then_cancel(stage, done, total):
            chunk_order.extend(features.list_chunk_indices() - set(chunk_order))
            if chunk_order == [2]:
                get_store(project).view_states.save("someone", ViewState(video.id, 63))
            if len(chunk_order) == 3:
                raise CancelledError

        with pytest.raises(CancelledError):
            analyze(project, progress=seek_backward_then_cancel)
        assert chunk_order == [2, 3, 1]  # chunk 3 had started before the seek


def test_a_file_replaced_during_analysis_adds_no_previews_of_the_replacement(tmp_path):
    path, other = (write_video(tmp_path / f"{n}.avi", 130, fps=1, codec="rawvideo", first_number=n) for n in (0, 1000))
    with Project.create(tmp_path / "p") as project:
        video = project.add_video(path)
        failures = analyze(project, progress=lambda stage, done, total: done and path.write_bytes(other.read_bytes()))
        previews = filter(None, map(get_store(project).get_cache(video).read_preview, range(130)))
    assert "has changed" in failures["0"]
    assert [decode_number_image(decode_preview(jpeg)) for jpeg in previews] == list(range(64))


def test_predict_uses_frame_timestamps_writes_only_scores_and_does_not_overwrite(tmp_path):
    result = predict([EDGE_CASE_VIDEO_DIRECTORY / "vfr.mp4", EDGE_CASE_VIDEO_DIRECTORY / "no_moov.mp4"], tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["vfr_pred.txt"]
    assert "never finalized" in result.failures[0]
    scores = pd.read_csv(result.files[0], sep="\t")
    assert scores.Frame.tolist()[:7] == [0, 25, 50, 75, 100, 108, 116]
    assert scores.shape == (16, 8)
    assert "already exists" in predict([EDGE_CASE_VIDEO_DIRECTORY / "vfr.mp4"], tmp_path).failures[0]


def test_cluster_analysis_continues_after_a_killed_worker_and_a_missing_video(tmp_path):
    with Project.create(tmp_path / "p") as project:
        videos = [project.add_video(write_video(tmp_path / f"v{n}.mp4", 70, fps=1, first_number=n)) for n in range(3)]
        (tmp_path / "v2.mp4").unlink()
        database_bytes, killed_processes = get_store(project).database.path.read_bytes(), []
        options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
        with LocalCluster(**options, silence_logs=50) as cluster:

            def kill_busy_worker():
                deadline = time.monotonic() + 120
                while (
                    not all(get_store(project).get_cache(video).previews.list_chunk_indices() for video in videos[:1])
                    and time.monotonic() < deadline
                ):
                    time.sleep(0.02)
                busy_worker = next(state for state in cluster.scheduler.workers.values() if state.processing)
                killed_processes.append(psutil.Process(cluster.workers[busy_worker.name].pid))
                killed_processes[0].kill()

            kill_thread = threading.Thread(target=kill_busy_worker)
            kill_thread.start()
            failures = analyze(project, scheduler=cluster.scheduler_address)
            kill_thread.join()
            assert killed_processes
            assert list(failures) == ["v2"]
            assert all(project.scores(name).notna().all(axis=None) for name in ("v0", "v1"))
            assert get_store(project).database.path.read_bytes() == database_bytes
            modification_times = {file: file.stat().st_mtime_ns for file in project.path.rglob("*.zip")}
            assert (
                "v2"
                in run_cli(
                    "analyze", project.path, "--scheduler", cluster.scheduler_address, should_succeed=False
                ).stderr
            )
            assert {file: file.stat().st_mtime_ns for file in project.path.rglob("*.zip")} == modification_times
            assert predict(
                [EDGE_CASE_VIDEO_DIRECTORY / "part2.mp4"], tmp_path / "out", scheduler=cluster.scheduler_address
            ).files


def test_exported_weights_install_and_run_offline(tmp_path, clip):
    run_cli("weights", "--out", tmp_path / "weights")
    # Any attempt to open a connection or look up a name ends the process.
    audit_hook_source = (
        "import os, sys\nsys.addaudithook(lambda e, a: e in ('socket.connect', 'socket.getaddrinfo') and os._exit(9))"
    )
    (tmp_path / "sitecustomize.py").write_text(audit_hook_source, encoding="utf-8")
    empty_directories = {
        "ZIBNET_HOME": tmp_path / "home",
        "HF_HOME": tmp_path / "hub",
        "HF_HUB_CACHE": tmp_path / "hub",
    }
    offline_environment = (
        os.environ | {key: str(value) for key, value in empty_directories.items()} | {"PYTHONPATH": str(tmp_path)}
    )
    failed_run = run_cli(
        "predict",
        clip,
        "--out",
        tmp_path / "out",
        env=offline_environment | {"HF_HUB_OFFLINE": "1"},
        should_succeed=False,
    )
    assert "zibnet weights --install FOLDER" in failed_run.stderr
    run_cli("weights", "--install", tmp_path / "weights", env=offline_environment)
    run_cli("predict", clip, "--out", tmp_path / "out", env=offline_environment)
    assert (tmp_path / "out" / "clip_pred.txt").exists()
