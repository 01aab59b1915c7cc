"""Scrubbing and stepping in the GUI, compared with other readers in napari; playback speed; and memory."""

import napari
import numpy as np
import psutil
from common import create_empty_directory, create_parser, measure_seconds, run_cli
from napari_pyav._reader import FastVideoReader
from napari_video.napari_video import VideoReaderNP
from sample_videos import create_looped_video
from window import open_window, run_event_loop, wait_until

from napari_zibnet.gui.napari_private import get_canvas_widget
from napari_zibnet.gui.playback.frame_source import FrameQuality


class SlicedReader(FastVideoReader):
    """napari 0.10 requests a frame as a slice of length 1, for which napari-pyav returns the wrong shape."""

    def __getitem__(self, key):
        frame_key = key[0] if isinstance(key, tuple) else key
        return (
            self.read_frame(frame_key.start or 0)[None] if isinstance(frame_key, slice) else self.read_frame(frame_key)
        )


def measure_scrubbing(viewer) -> np.ndarray:
    """Return the mean milliseconds until the layer has the image, and until it is drawn."""
    frames, canvas = np.tile(np.random.default_rng(0).permutation(64), 2) * 25, get_canvas_widget(viewer)
    times = [
        (measure_seconds(lambda frame=frame: viewer.dims.set_point(0, frame)), measure_seconds(canvas.grabFramebuffer))
        for frame in frames
    ]
    return np.cumsum(np.mean(times[1:], axis=0)) * 1000


def measure_stepping(viewer, has_image=lambda: True) -> float:
    """Return the mean milliseconds until the next frame is drawn."""

    def show_frame(frame: int) -> None:
        viewer.dims.set_point(0, frame)
        if not has_image():
            wait_until(has_image)
        get_canvas_widget(viewer).grabFramebuffer()

    return np.mean([measure_seconds(lambda frame=frame: show_frame(frame)) for frame in range(301, 601)][1:]) * 1000


def create_baseline_viewer(frames, canvas_size):
    viewer = napari.Viewer()
    get_canvas_widget(viewer).setFixedSize(canvas_size)
    viewer.add_image(frames, rgb=True, projection_mode="none")
    run_event_loop(1)
    viewer.reset_view(margin=0.01)
    return viewer


def measure_video(path) -> None:
    project = create_empty_directory("scrubbing")
    run_cli("init", project)
    run_cli("add", project, path)
    run_cli("analyze", project)
    workspace, _ = open_window(project)
    viewer, player = workspace.session.viewer, workspace.session.player
    workspace.session.jobs.stop()
    run_event_loop(1)
    zibnet_scrub_ms, zibnet_step_ms, speed_texts = (
        measure_scrubbing(viewer),
        measure_stepping(viewer, lambda: player.source.displayed.quality == FrameQuality.EXACT),
        [],
    )
    for speed, frames in ((1, 100), (8, 500), (32, 1500)):
        player.seek(0)
        player.set_speed(speed)
        player.play(stop_frame=frames)
        speed_texts.append(
            f"{speed}x at {frames / 25 / measure_seconds(lambda: wait_until(lambda: not player.is_playing)):.1f}x"
        )
    for frame in range(1240, 940, -1):
        player.data[frame]
    memory_megabytes, canvas_size = psutil.Process().memory_info().rss / 1e6, get_canvas_widget(viewer).size()
    workspace.close()
    viewer.close()

    viewer = create_baseline_viewer(VideoReaderNP(str(path)), canvas_size)
    opencv_scrub_ms, opencv_step_ms = measure_scrubbing(viewer), measure_stepping(viewer)
    viewer.close()
    viewer = create_baseline_viewer(SlicedReader(str(path)), canvas_size)
    pyav_step_ms = measure_stepping(viewer)
    viewer.close()

    print(f"{path.name}: playback {', '.join(speed_texts)}; {memory_megabytes:.0f} MB after stepping backward")
    for stage, zibnet_ms, opencv_ms in zip(("in the layer", "drawn"), zibnet_scrub_ms, opencv_scrub_ms, strict=True):
        print(f"  {stage}: ours {zibnet_ms:.1f} ms, napari-video {opencv_ms:.1f} ms, {opencv_ms / zibnet_ms:.1f}x")
    peer_text = f"napari-video {opencv_step_ms:.1f} ms, napari-pyav {pyav_step_ms:.1f} ms"
    print(
        f"  next frame, drawn: ours {zibnet_step_ms:.1f} ms, {peer_text},",
        f"{min(opencv_step_ms, pyav_step_ms) / zibnet_step_ms:.1f}x",
    )


if __name__ == "__main__":
    data_directory = create_parser(__doc__).parse_args().data
    for height in (480, 1080):
        measure_video(create_looped_video(data_directory, height, 1))
