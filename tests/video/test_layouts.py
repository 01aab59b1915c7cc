from pathlib import Path

import av
import numpy as np
import pytest
from helpers import decode_number_image, encode_number_image, write_video
from PIL import Image
from video_cases import add_legacy_video

from napari_zibnet import add_videos, open_video
from napari_zibnet.api.project import get_store
from napari_zibnet.errors import VideoError

LAYOUT_DIRECTORY = Path(__file__).parent / "layouts"
SEQUENCE_DIRECTORY = LAYOUT_DIRECTORY / "image-sequences"


def test_default_stream_opens_and_add_reports_the_stream_count(empty):
    result = add_videos(empty, [LAYOUT_DIRECTORY / "two_streams.mkv"])
    assert any("has 2 video streams" in message for message in result.messages)
    with empty.videos.get_files(result.videos[0]).open() as video:
        assert [decode_number_image(video[frame], 8) for frame in (199, 3)] == [199, 3]


def test_legacy_video_ignores_the_default_flag_among_streams_of_equal_size(empty, tmp_path):
    path = tmp_path / "v.mkv"
    with av.open(str(path), "w") as container:
        streams = {first_number: container.add_stream("libx264", 25, width=96, height=48) for first_number in (0, 1000)}
        streams[1000].disposition = av.stream.Disposition.default
        for number in [*range(30), None]:
            for first_number, stream in streams.items():
                frame = (
                    None
                    if number is None
                    else av.VideoFrame.from_ndarray(encode_number_image(first_number + number), "rgb24")
                )
                container.mux(stream.encode(frame))
    record = empty.add_video(path)
    assert decode_number_image(empty.videos.get_files(record).open()[20]) == 1020
    # The index of the default stream stays in the cache.
    get_store(empty).database.execute("UPDATE videos SET uid = fingerprint")
    legacy_record = empty.add_video(path)
    with empty.videos.get_files(legacy_record).open() as video:
        assert decode_number_image(video[20]) == 20
        assert decode_number_image(next(video.iter_intact_frames(np.array([20]), video.size))) == 20
    assert get_store(empty).get_cache(legacy_record) != get_store(empty).get_cache(record)


def test_untagged_hd_is_bt709_at_any_output_size_except_for_legacy_videos(empty):
    video = open_video(LAYOUT_DIRECTORY / "untagged709.mp4")
    for image in (video[0], next(video.iter_frames(np.array([1]), (72, 128)))):
        assert image[5, 5] == pytest.approx([200, 60, 50], abs=3)
    with empty.videos.get_files(add_legacy_video(empty, LAYOUT_DIRECTORY / "untagged709.mp4")).open() as video:
        assert video[0][5, 5] == pytest.approx([186, 44, 51], abs=1)


def test_untagged_sd_is_bt601(tmp_path):
    path = write_video(tmp_path / "v.mp4", 2, render_frame=lambda _: np.full((576, 720, 3), (200, 60, 50), np.uint8))
    assert open_video(path)[0][5, 5] == pytest.approx([200, 60, 50], abs=3)


def test_dicom_stream_with_fewer_frames_than_declared_opens_with_a_warning():
    video = open_video(LAYOUT_DIRECTORY / "short.dcm")
    assert len(video) == 120
    assert "declares 900 frames, and its video stream has 120" in video.warning_messages[0]


def test_a_white_is_zero_tiff_is_inverted():
    image = open_video(SEQUENCE_DIRECTORY / "tif16white")[0]
    assert (image[0, 0].tolist(), image[-1, -1].tolist()) == ([200] * 3, [100] * 3)


@pytest.mark.parametrize(
    ("name", "message"),
    [("tiffloat", "floating-point.*Convert"), ("tifint32", "32-bit.*Convert"), ("tifpages", "5 pages.*Save each")],
)
def test_ambiguous_tiff_raises_except_for_legacy_videos(empty, name, message):
    with pytest.raises(VideoError, match=message):
        open_video(SEQUENCE_DIRECTORY / name)
    assert len(empty.videos.get_files(add_legacy_video(empty, SEQUENCE_DIRECTORY / name)).open()) == 3


def test_a_tiff_thumbnail_is_not_a_page(tmp_path):
    for number in range(2):
        thumbnail = Image.new("RGB", (8, 4))
        thumbnail.encoderinfo = {"tiffinfo": {254: 1}}
        Image.fromarray(encode_number_image(number)).save(tmp_path / f"{number}.tif", append_images=[thumbnail])
    assert [decode_number_image(image) for image in open_video(tmp_path)] == [0, 1]


@pytest.mark.parametrize(("name", "size"), [("oddexif1", (60, 40)), ("oddexif2", (60, 40)), ("badexifpng", (40, 60))])
def test_image_with_invalid_exif_opens_upright(name, size):
    video = open_video(SEQUENCE_DIRECTORY / name)
    assert (video.size, all(image.any() for image in video)) == (size, True)
