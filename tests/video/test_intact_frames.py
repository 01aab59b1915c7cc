from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from helpers import EDGE_CASE_VIDEO_DIRECTORY, write_image_sequence, write_video
from PIL import Image
from video_cases import ENCODINGS, EXPECTED_FRAME_NUMBERS, render_moving_noise

from napari_zibnet import export_labels, open_video

GOP_FRAMES = 20
TEXTURE = np.random.default_rng(0).integers(0, 60, (128, 400, 1), np.uint8)
ROOM_RGB, BODY_RGB = np.array([10, 40, 180], np.uint8), np.array([180, 40, 10], np.uint8)
CORRUPTIONS = {
    "zeroed": lambda data: bytes(len(data)),
    "zeroed end": lambda data: data[: len(data) // 2].ljust(len(data), b"\0"),
    "zeroed middle": lambda data: data[: len(data) // 2] + bytes(16) + data[len(data) // 2 + 16 :],
    "overwritten": lambda data: np.random.default_rng(0).bytes(len(data)),
}


def write_room_then_body(path, codec, b_frames, first_body_frame, open_gop=0):
    path.write_bytes(encode_room_then_body(path.suffix, codec, b_frames, first_body_frame, open_gop))
    return path


@cache
def encode_room_then_body(suffix, codec, b_frames, first_body_frame, open_gop):
    parameters = (
        f"keyint={GOP_FRAMES}:min-keyint={GOP_FRAMES}:scenecut=0:b-adapt=0:bframes={b_frames}:open-gop={open_gop}"
    )
    options = {"x264-params": parameters} if codec == "libx264" else {"x265-params": f"{parameters}:log-level=0"}

    def render_frame(number):
        return TEXTURE[:, number : number + 192] + (ROOM_RGB if number < first_body_frame else BODY_RGB)

    with TemporaryDirectory() as directory:
        path = Path(directory) / f"v{suffix}"
        return write_video(path, 4 * GOP_FRAMES, codec=codec, options=options, render_frame=render_frame).read_bytes()


def corrupt_frame(path, frame, corrupt_bytes):
    with open_video(path) as video:
        index = video.parts[0].index
    position, size = index.packets[["pos", "size"]][index.frame_packets[frame]].tolist()
    position += 4 * (path.suffix == ".mkv")  # the block's header
    content = bytearray(path.read_bytes())
    content[position : position + size] = corrupt_bytes(content[position : position + size])
    path.write_bytes(content)
    return position


def contains_room_pixels(image):
    return (image[..., 2].astype(int) - image[..., 0] > 100).mean() > 0.01


@pytest.mark.parametrize("corruption", CORRUPTIONS)
@pytest.mark.parametrize(("b_frames", "open_gop"), [(0, 0), (3, 0), (3, 1)])
@pytest.mark.parametrize(
    ("codec", "suffix"),
    [("libx264", suffix) for suffix in (".mp4", ".mkv", ".ts", ".h264")]
    + [("libx265", suffix) for suffix in (".mp4", ".ts", ".hevc")],
)
def test_a_damaged_keyframe_leaks_no_earlier_frame(tmp_path, codec, suffix, b_frames, open_gop, corruption):
    path = write_room_then_body(tmp_path / f"v{suffix}", codec, b_frames, 2 * GOP_FRAMES, open_gop)
    keyframe_position = corrupt_frame(path, 2 * GOP_FRAMES, CORRUPTIONS[corruption])
    with open_video(path) as video:
        frames, index = np.arange(len(video)), video.parts[0].index
        # A stream that lost a packet is renumbered, so frames are identified by their position in the file.
        positions = index.packets["pos"][index.frame_packets]
        # A demuxer flags the packet before a loss, and the decoder may drop the frames that it was reordering.
        earliest_damaged_position = np.sort(positions[positions < keyframe_position])[-2 - b_frames]
        for selection in (frames, frames[::7], frames[2 * GOP_FRAMES + 5 :], frames[2 * GOP_FRAMES + 9 :: 13]):
            images = dict(zip(selection.tolist(), video.iter_intact_frames(selection, video.size), strict=True))
            intact = {frame: image for frame, image in images.items() if image is not None}
            room_frames = [frame for frame, image in intact.items() if contains_room_pixels(image)]
            assert [frame for frame in room_frames if positions[frame] >= keyframe_position] == []
            redacted = np.array([frame for frame in images if frame not in intact], int)
            assert (positions[redacted] >= earliest_damaged_position).all()
            assert (redacted < len(video) - GOP_FRAMES).all()


@pytest.mark.parametrize("corruption", CORRUPTIONS)
@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_b_frames_that_precede_their_damaged_reference_yield_none(tmp_path, codec, corruption):
    path = write_room_then_body(tmp_path / "v.mp4", codec, 3, GOP_FRAMES + 5)
    corrupt_frame(path, GOP_FRAMES + 8, CORRUPTIONS[corruption])
    with open_video(path) as video:
        images = list(video.iter_intact_frames(np.arange(len(video)), video.size))
        assert [frame for frame, image in enumerate(images) if image is None] == list(
            range(GOP_FRAMES + 5, 2 * GOP_FRAMES)
        )
        assert list(video.iter_intact_frames(np.array([GOP_FRAMES + 5]), video.size)) == [None]


def assert_all_frames_are_intact(video):
    expected = list(video)
    for frames in (np.arange(len(video)), np.arange(30, len(video), 17), np.arange(0)):
        images = zip(frames.tolist(), video.iter_intact_frames(frames, video.size), strict=True)
        assert [frame for frame, image in images if not np.array_equal(image, expected[frame])] == []


@pytest.mark.parametrize("name", EXPECTED_FRAME_NUMBERS)
def test_an_undamaged_file_yields_every_frame(name):
    assert_all_frames_are_intact(open_video(EDGE_CASE_VIDEO_DIRECTORY / name))


@pytest.mark.parametrize(
    ("codec", "suffix", "options"),
    [*ENCODINGS, ("libx264", ".mp4", {"x264-params": "keyint=30:cqm=jvt:slices=3:interlaced=1"})],
)
def test_every_encoding_yields_every_frame(tmp_path, codec, suffix, options):
    path = write_video(tmp_path / f"v{suffix}", 90, codec=codec, options=options, render_frame=render_moving_noise)
    assert_all_frames_are_intact(open_video(path))


def test_joined_parts_yield_every_frame():
    assert_all_frames_are_intact(open_video([EDGE_CASE_VIDEO_DIRECTORY / f"part{n}.mp4" for n in range(3)]))


def test_a_damaged_image_of_a_sequence_yields_none(tmp_path):
    write_image_sequence(tmp_path / "images", range(3))
    (tmp_path / "images" / "000001.png").write_bytes(b"damaged")
    video = open_video(tmp_path / "images")
    assert [image is None for image in video.iter_intact_frames(np.arange(3), video.size)] == [False, True, False]


def test_an_export_withholds_approved_frames_after_a_damaged_keyframe(empty, tmp_path):
    path = write_room_then_body(tmp_path / "v.mp4", "libx264", 0, 2 * GOP_FRAMES)
    corrupt_frame(path, 2 * GOP_FRAMES, CORRUPTIONS["zeroed"])
    empty.add_video(path)
    empty.label("v", "Hook", 0, 4 * GOP_FRAMES)
    empty.approve_frames("v", 2 * GOP_FRAMES)
    result = export_labels(empty, tmp_path / "out", "video")
    with open_video(result.files[0]) as copy:
        assert [frame for frame, image in enumerate(copy) if image.mean() > 10] == list(range(60, 80))
        assert not any(map(contains_room_pixels, copy))
    assert "20 damaged frames" in result.messages[0]
    (image_path,) = export_labels(empty, tmp_path / "out", "frames").files[1:]
    assert (image_path.stem[-2:], contains_room_pixels(np.asarray(Image.open(image_path)))) == ("75", False)
