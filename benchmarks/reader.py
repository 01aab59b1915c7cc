"""Mean milliseconds per frame, compared with napari-video and napari-pyav.

Install the peers without OpenCV's Qt build:
pip install --no-deps napari-video napari-pyav pyvideoreader opencv-python-headless
"""

import warnings
from collections.abc import Callable, Sequence

import numpy as np
from common import create_empty_directory, create_parser, measure_seconds
from napari_pyav._reader import FastVideoReader
from napari_video.napari_video import VideoReaderNP
from sample_videos import create_looped_video

from napari_zibnet import Project, open_video
from napari_zibnet.analysis.samples import ExtractorPool, SampleReader, VideoSource
from napari_zibnet.api.project import get_store
from napari_zibnet.gui.playback.frame_source import FrameQuality, FrameSource


def measure_mean_ms(read: Callable[[int], np.ndarray], frames: Sequence[int]) -> float:
    read(int(frames[0]))
    # Retaining the images would add memory allocation to the time.
    return measure_seconds(lambda: [read(int(frame)).shape for frame in frames[1:]]) / (len(frames) - 1) * 1000


def compare_readers(path: object, frames: Sequence[int], read_frame: Callable[[int], np.ndarray]) -> list[float]:
    readers = (read_frame, FastVideoReader(str(path)).__getitem__, VideoReaderNP(str(path)).__getitem__)
    # napari-video seeks for every step back, so every eighth of them gives the same mean.
    frames_by_reader = (frames, frames, frames[::8] if isinstance(frames, range) and frames.step < 0 else frames)
    return list(map(measure_mean_ms, readers, frames_by_reader, strict=True))


def print_comparison(title: str, zibnet_ms: float, pyav_ms: float, opencv_ms: float) -> None:
    print(
        f"  {title:15} ours {zibnet_ms:6.1f}  napari-video {opencv_ms:6.1f}  napari-pyav {pyav_ms:6.1f}"
        f"  {min(pyav_ms, opencv_ms) / zibnet_ms:5.1f}x"
    )


def compare_sequential_reads(path, frames: range) -> list[float]:
    """Compare sequential reads, from a new reader with an empty frame cache."""
    with open_video(path) as video:
        return compare_readers(path, frames, video.__getitem__)


def measure_video(path) -> None:
    with Project.create(create_empty_directory("reader"), starter=False) as project, open_video(path) as video:
        record = project.add_video(path)
        files, timebase = project.videos.get_files(record), project.videos.get_timebase(record)
        open_seconds, reopen_seconds = (
            measure_seconds(lambda: open_video(path)[0]),
            measure_seconds(lambda: files.open()[0]),
        )
        print(
            f"{path.name}, {video.duration / 60:.0f} min:",
            f"first image {open_seconds:.2f} s, reopened {reopen_seconds:.2f} s",
        )
        rng = np.random.default_rng(0)
        start = int(rng.integers(300, len(video) - 700))
        # One round is too short for a stable time, so the median of 7 is reported.
        print_comparison(
            "Next frame",
            *np.median([compare_sequential_reads(path, range(start, start + 300)) for _ in range(7)], axis=0),
        )
        print_comparison(
            "Previous frame", *compare_readers(path, range(start + 600, start + 450, -1), video.__getitem__)
        )
        print_comparison("Random frame", *compare_readers(path, rng.integers(len(video), size=40), video.__getitem__))

        step_samples, scrub_samples = (
            np.arange(start // 25, start // 25 + 20),
            rng.choice(record.samples, 20, replace=False),
        )
        with SampleReader(VideoSource.from_record(get_store(project), record), ExtractorPool()) as reader:
            reader.load_previews(np.union1d(step_samples, scrub_samples))
        source = FrameSource(files.open(), timebase, get_store(project).get_cache(record))

        def read_display_image(frame: int) -> np.ndarray:
            image = source.get_display_image(frame)
            assert source.displayed.quality != FrameQuality.PLACEHOLDER
            return image

        print_comparison(
            "Next sample", *compare_readers(path, timebase.sample_frames[step_samples], read_display_image)
        )
        print_comparison("Scrub", *compare_readers(path, timebase.sample_frames[scrub_samples], read_display_image))
        source.close()


if __name__ == "__main__":
    parser = create_parser(__doc__)
    parser.add_argument("--heights", type=int, nargs="+", default=[480, 1080])
    parser.add_argument("--loops", type=int, nargs="+", default=[1, 113])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for height in arguments.heights:
        for loop_count in arguments.loops:
            measure_video(create_looped_video(arguments.data, height, loop_count))
