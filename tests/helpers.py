"""Test helpers that write real video files, run the CLI and read labels."""

import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from napari_zibnet.api.project import get_store
from napari_zibnet.tracks.labels import LabelTrack, VideoLabels, get_states_at
from napari_zibnet.tracks.timebase import Timebase

EDGE_CASE_VIDEO_DIRECTORY = Path(__file__).parent / "video" / "awkward"
DATA_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA_DIRECTORY.is_dir(), reason="the surgical data set is not beside the checkout")


def create_uniform_timebase(frame_count, fps, rate=1.0):
    return Timebase(np.arange(frame_count + 1) / fps, rate)


def create_labels(states):
    return VideoLabels({name: LabelTrack.from_states(spans) for name, spans in states.items()})


def encode_number_image(number, size=(48, 96)):
    """Return an image that encodes `number` as 12 vertical stripes, with bit 0 on the left."""
    bits = (number >> (np.arange(size[1]) * 12 // size[1])) & 1
    return np.broadcast_to((bits * 255).astype(np.uint8)[None, :, None], (*size, 3)).copy()


def decode_number_image(image, bit_count=12):
    height, width = image.shape[:2]
    return sum(
        int(image[height // 2, int((bit + 0.5) * width / bit_count)].mean() > 128) << bit for bit in range(bit_count)
    )


def write_video(
    path,
    frame_count=250,
    fps=25,
    codec="libx264",
    options=None,
    first_number=0,
    configure_stream=None,
    render_frame=encode_number_image,
):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path.absolute()), "w") as container:
        stream = container.add_stream(codec, Fraction(fps), options or {"g": "30"})
        stream.height, stream.width = render_frame(0).shape[:2]
        if configure_stream:
            configure_stream(stream)
        for number in range(first_number, first_number + frame_count):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(render_frame(number), "rgb24")))
        container.mux(stream.encode())
    return path


def write_image_sequence(directory, numbers, pattern="{:06}.png"):
    """Write an image for each of `numbers`, with the number in both its pixels and its file name."""
    directory.mkdir(parents=True, exist_ok=True)
    for number in numbers:
        Image.fromarray(encode_number_image(number)).save(directory / pattern.format(number))
    return directory


def run_cli(*arguments, should_succeed=True, **options):
    command = [sys.executable, "-m", "napari_zibnet.cli", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert "Traceback" not in result.stderr, result.stderr
    assert (result.returncode == 0) == should_succeed, result.stderr
    return result


def get_frame_states(project, video_name):
    """Return the labels, shaped (frames, tools): 1 for present, 0 for absent and -1 for unreviewed."""
    video = project.videos[video_name]
    tracks = get_store(project).get_human_labels(video).tracks.values()
    return get_states_at([track.states for track in tracks], np.arange(video.frames))


def has_labels(project):
    return any(get_store(project).history.read_tracks(video.id) for video in project.videos)


def snapshot_directory(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}
