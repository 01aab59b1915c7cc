"""Long, low-resolution videos and synthetic scores, for costs that depend on duration and not on pixels."""

from pathlib import Path

import av
import numpy as np
from common import WORK_DIRECTORY, create_unlabelled_project, get_whole_video
from sample_videos import repeat_video

from napari_zibnet.api.project import get_store
from napari_zibnet.model.storage import STARTER_FILE
from napari_zibnet.project.cache import load_embeddings, load_scores
from napari_zibnet.tracks.smoothing import logit, sigmoid


def create_blank_video(path: Path, seconds: int) -> Path:
    """Return `path`, with a 25 fps video of at least `seconds`."""
    segment_file = WORK_DIRECTORY / "ten-seconds.mp4"
    if not segment_file.exists():
        with av.open(str(segment_file), "w") as output:
            stream = output.add_stream("libx264", 25, width=64, height=48)
            for _ in range(250):
                output.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((48, 64, 3), 90, np.uint8), "rgb24")))
            output.mux(stream.encode())
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        repeat_video(segment_file, path, -(-seconds // 10))
    return path


def create_distinct_copy(video: Path, destination: Path, padding_bytes: int) -> Path:
    """Copy `video` with a trailing MP4 `free` box, so that each `padding_bytes` gives a different fingerprint."""
    destination.write_bytes(video.read_bytes() + (8 + padding_bytes).to_bytes(4) + b"free" + bytes(padding_bytes))
    return destination


def generate_noisy_operation(
    data_directory: Path, sample_count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Tile operation 41 at 1 sample a second. Return each sample's source row, noisy scores and noisy embedding."""
    with create_unlabelled_project([get_whole_video(data_directory, "whole41")], STARTER_FILE, 0.25) as source:
        record, version = source.videos["whole41"], source.models.active
        scores = load_scores(get_store(source).get_scores_file(record, version), (record.samples, len(version.outputs)))
        embeddings = load_embeddings(
            get_store(source).get_cache(record).get_embeddings_file(source.models.get_backbone(version).key),
            record.samples,
        )
    rows = np.arange(sample_count) // 4 % len(scores)
    noisy_scores = sigmoid(logit(scores[rows]) + rng.normal(0, 1.5, scores[rows].shape))
    return rows, noisy_scores, embeddings[rows] + rng.standard_normal(embeddings[rows].shape, np.float32)
