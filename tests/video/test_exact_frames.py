import copy
import shutil
import subprocess
import sys
from itertools import islice

import av
import numpy as np
import pytest
import torch
from helpers import EDGE_CASE_VIDEO_DIRECTORY, decode_number_image, encode_number_image, write_video
from video_cases import ENCODINGS, EXPECTED_FRAME_NUMBERS, render_moving_noise

from napari_zibnet import open_video
from napari_zibnet.errors import VideoError
from napari_zibnet.video import decoder, indexing
from napari_zibnet.video.container import Demuxer
from napari_zibnet.video.previews import compute_preview_size, decode_preview, encode_preview


@pytest.fixture
def small_frame_cache(monkeypatch):
    """Force reads to seek instead of hitting the frame cache."""
    monkeypatch.setattr(decoder, "_MAX_CACHED_FRAMES", 6)


@pytest.mark.parametrize("name", EXPECTED_FRAME_NUMBERS)
def test_every_frame_is_exact_in_any_order(name, small_frame_cache):
    video, expected = open_video(EDGE_CASE_VIDEO_DIRECTORY / name), EXPECTED_FRAME_NUMBERS[name]

    def read_number(image):
        return decode_number_image(np.rot90(image, -1) if name == "rotated.mp4" else image, 8)

    assert len(video) == len(expected)
    assert video.times[0] == 0
    assert (np.diff(video.times) > 0).all()
    order = [*np.random.default_rng(0).permutation(len(video)), *range(len(video))[::-1], *range(len(video))]
    assert [read_number(video[i]) for i in order] == [expected[i] for i in order]
    frames = np.arange(3, len(video), 17)
    images = video.iter_frames(frames, compute_preview_size(video.size))
    previews = [decode_preview(encode_preview(image)) for image in images]
    assert [read_number(image) for image in previews] == [expected[i] for i in frames]
    assert bool(video.warning_messages) == (name == "cut_short.mp4")


@pytest.mark.parametrize(("codec", "suffix", "options"), ENCODINGS)
def test_random_access_pixels_equal_sequential_decode(tmp_path, codec, suffix, options, small_frame_cache):
    path = write_video(tmp_path / f"v{suffix}", 150, codec=codec, options=options, render_frame=render_moving_noise)
    with av.open(str(path)) as container:
        expected = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    video = open_video(path)
    assert len(video) == len(expected) == 150
    for i in np.random.default_rng(1).permutation(150):
        assert np.array_equal(video[i], expected[i]), i


@pytest.mark.parametrize("name", ["transport.ts", "no_count.mkv", "fragmented.mp4", "no_pts.avi", "program.mpg"])
def test_truncated_file_opens_up_to_the_last_decodable_frame(tmp_path, name):
    content = (EDGE_CASE_VIDEO_DIRECTORY / name).read_bytes()
    (tmp_path / name).write_bytes(content[: len(content) * 2 // 3 + 7])
    video = open_video(tmp_path / name)
    numbers = [decode_number_image(image, 8) for image in video]
    assert 50 < len(video) < 200
    assert numbers[:-3] == list(range(len(video) - 3))
    assert [decode_number_image(video[i], 8) for i in (-1, 0, -2)] == [numbers[-1], 0, numbers[-2]]


def test_corrupt_packet_does_not_shift_frame_indices(tmp_path):
    path = write_video(tmp_path / "v.mp4")
    position, size = open_video(path).parts[0].index.packets[["pos", "size"]][100].tolist()
    content = bytearray(path.read_bytes())
    content[position : position + size] = b"\xff" * size
    path.write_bytes(content)
    video = open_video(path)
    assert len([*video]) == 250
    assert [decode_number_image(video[i]) for i in (249, 125, 80)] == [249, 125, 80]


def test_an_mp4_is_indexed_from_its_header(tmp_path, monkeypatch):
    path, demuxed_packets = write_video(tmp_path / "long.mp4", 2000), []
    iter_packets = Demuxer.iter_packets
    monkeypatch.setattr(
        Demuxer,
        "iter_packets",
        lambda self: (demuxed_packets.append(packet) or packet for packet in iter_packets(self)),
    )
    index = indexing.build_index(path)
    assert (len(index), len(demuxed_packets)) == (2000, 16)
    monkeypatch.setattr(indexing, "read_packet_table", lambda *args: None)
    assert np.array_equal(indexing.build_index(path).packets, index.packets)


def test_frame_size_and_timestamps_follow_the_file():
    assert open_video(EDGE_CASE_VIDEO_DIRECTORY / "anamorphic.mp4")[0].shape == (96, 182, 3)
    assert open_video(EDGE_CASE_VIDEO_DIRECTORY / "rotated.mp4")[0].shape == (128, 96, 3)
    assert open_video(EDGE_CASE_VIDEO_DIRECTORY / "resize.ts")[199].shape == (96, 128, 3)
    assert open_video(EDGE_CASE_VIDEO_DIRECTORY / "vfr.mp4").times[[99, 101, 199]] == pytest.approx([3.96, 4.12, 15.88])
    assert open_video(EDGE_CASE_VIDEO_DIRECTORY / "clock_reset.ts").times == pytest.approx(np.arange(200) / 25)
    assert open_video(EDGE_CASE_VIDEO_DIRECTORY / "dropped.avi").times[50] == pytest.approx(2.4)


@pytest.mark.parametrize(("colour_range", "black_level", "white_level"), [(1, 16, 235), (2, 0, 255)])
def test_limited_and_full_colour_range_convert_to_the_same_rgb(tmp_path, colour_range, black_level, white_level):
    planes = np.full((72, 96), 128, np.uint8)
    planes[:48, :48], planes[:48, 48:] = black_level + (white_level - black_level) // 10, white_level
    with av.open(str(tmp_path / "v.mkv"), "w") as container:
        stream = container.add_stream("libvpx-vp9", 25, {"lossless": "1"}, width=96, height=48)
        stream.codec_context.color_range = colour_range
        frame = av.VideoFrame.from_ndarray(planes, "yuv420p")
        frame.color_range = colour_range
        container.mux([*stream.encode(frame), *stream.encode()])
    assert open_video(tmp_path / "v.mkv")[0][20, [10, 80], 0] == pytest.approx([25, 255], abs=2)


def test_image_with_padded_rows_shares_no_buffer(tmp_path):
    path = write_video(tmp_path / "v.mp4", 9, render_frame=lambda number: np.full((48, 854, 3), 20 * number, np.uint8))
    with open_video(path) as video:
        images = list(video)
        video[3][:] = 0
        images.append(video[3])
    assert [round(torch.from_numpy(image).float().mean().item() / 20) for image in images] == [*range(9), 3]


def test_file_with_non_utf8_metadata_opens(tmp_path):
    (tmp_path / "v.mkv").write_bytes(
        (EDGE_CASE_VIDEO_DIRECTORY / "no_count.mkv").read_bytes().replace(b"Lavc", b"M\xfcll")
    )
    assert decode_number_image(open_video(tmp_path / "v.mkv")[199], 8) == 199


def test_replacing_an_open_file_with_equal_packet_sizes_raises(tmp_path):
    path, replacement = (write_video(tmp_path / f"{n}.avi", 60, codec="rawvideo", first_number=n) for n in (0, 1000))
    video = open_video(path)
    path.touch()
    assert decode_number_image(video[20]) == 20
    path.write_bytes(replacement.read_bytes())
    with pytest.raises(VideoError, match="has changed"):
        video[50]


def test_parts_are_concatenated_into_one_timeline():
    video = open_video([EDGE_CASE_VIDEO_DIRECTORY / f"part{n}.mp4" for n in range(3)])
    assert video.times == pytest.approx(np.arange(200) / 25)
    assert [decode_number_image(video[i], 8) for i in (199, 74, 75, 150, 0)] == [199, 74, 75, 150, 0]
    images = video.iter_frames(np.array([70, 80, 160]), video.size)
    assert [decode_number_image(image, 8) for image in images] == [70, 80, 160]
    assert [decode_number_image(image, 8) for image in islice(copy.deepcopy(video), 2)] == [0, 1]
    with pytest.raises(IndexError):
        video[200]


@pytest.mark.parametrize("name", ["Ünï 手術 #1 %d [a].MP4", *(["http:x?.Mp4"] if sys.platform != "win32" else [])])
def test_file_name_with_special_characters_opens(tmp_path, monkeypatch, name):
    shutil.copy(EDGE_CASE_VIDEO_DIRECTORY / "plain.mp4", tmp_path / name)
    monkeypatch.chdir(tmp_path)
    assert decode_number_image(open_video(name)[7], 8) == 7


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("gone.mp4", None, "does not exist"),
        ("empty.mp4", b"", "is empty"),
        ("notes.txt", b"some words\n" * 500, "not a video"),
        ("list.mp4", b"ffconcat version 1.0\nfile other.mp4\n", "not a video"),
        ("image.avi", encode_preview(encode_number_image(1)), "not a video"),
        ("no_moov.mp4", (EDGE_CASE_VIDEO_DIRECTORY / "no_moov.mp4").read_bytes(), "never finalized"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_file_raises_with_the_cause(tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(VideoError, match=cause):
        open_video(tmp_path / name)


def test_truncating_an_open_file_raises(tmp_path):
    path = write_video(tmp_path / "v.mp4", 300, options={"g": "30", "qp": "5"}, render_frame=render_moving_noise)
    video = open_video(path)
    path.write_bytes(b"")
    with pytest.raises(VideoError, match=r"v\.mp4"):
        video[290]


def test_close_does_not_deadlock_with_ffmpeg_logging_enabled(clip):
    script = (
        "import sys, av, napari_zibnet\n"
        "for _ in range(20):\n"
        "    with napari_zibnet.open_video(sys.argv[1]) as video:\n"
        "        av.logging.set_level(av.logging.ERROR)\n"
        "        video[0]\n"
    )
    assert subprocess.run([sys.executable, "-c", script, clip], timeout=60, check=False).returncode == 0
