import json
import pickle
import shutil

import numpy as np
import pytest
from helpers import (
    decode_number_image,
    encode_number_image,
    get_frame_states,
    run_cli,
    write_image_sequence,
    write_video,
)
from PIL import Image

from napari_zibnet import Project, add_videos, export_labels, open_video, predict, remove_videos
from napari_zibnet.errors import Remedy, VideoError
from napari_zibnet.project import backups
from napari_zibnet.video.image_listing import find_image_listing

NUMBERS_WITH_GAPS = [2, 9, 10, 11, 40, 100]


def decode_numbers(video):
    return [decode_number_image(image) for image in video]


@pytest.mark.parametrize(
    "pattern", ["{}.png", "video01_{:06}.JPG", "f{}_1920x1080.jpeg", "{0:04}_{0}000ms.Bmp", "v2.{}.tif", "{}.webp"]
)
def test_images_are_in_natural_order_and_their_numbers_are_stored(empty, tmp_path, pattern):
    directory = write_image_sequence(tmp_path / "case.01", NUMBERS_WITH_GAPS, pattern)
    for ignored_name in (".DS_Store", "Thumbs.db", "._" + pattern.format(3)):
        (directory / ignored_name).write_bytes(b"x")
    assert (decode_numbers(open_video(directory)), open_video(directory).duration) == (NUMBERS_WITH_GAPS, 6)
    result = add_videos(empty, [directory], fps=4)
    (video,) = result.videos
    assert (video.name, result.skipped, decode_numbers(empty.videos.get_files(video).open())) == (
        "case.01",
        {},
        NUMBERS_WITH_GAPS,
    )
    shutil.rmtree(directory)
    timebase = empty.videos.get_timebase(video)
    assert (timebase.image_numbers.tolist(), timebase.frame_edges.tolist()) == (
        NUMBERS_WITH_GAPS,
        [n / 4 for n in range(7)],
    )


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["10-59-58", "10-59-59", "11-00-00"], None),
        (["2024-03-15_10-22-01", "2024-03-15_10-22-02"], None),
        (["2024-03-15_10-22-01_7", "2024-03-15_10-22-01_8"], [7, 8]),
        (["1", "2", "3", "4", "3 copy", "cover"], [1, 2, 3, 4]),
        (["a1", "a2", "b1", "b2"], "more than one series of images, such as a1.png and b1.png"),
        (["v1_1", "v1_2", "v1_3", "v2_1", "v2_2", "v2_3"], "more than one series"),
        (["v1_1", "v1_2", "v1_3", "v2_4", "v2_5"], "more than one series"),
        (["1", "1_mask", "2", "2_mask"], "more than one series"),
        (["1", "2", "02", "3"], "two images with one number, 02.png and 2.png"),
    ],
)
def test_listing_parses_numbers_and_rejects_ambiguous_order(tmp_path, names, expected):
    for name in names:
        (tmp_path / f"{name}.png").touch()
    if isinstance(expected, str):
        with pytest.raises(VideoError, match=expected):
            find_image_listing(tmp_path)
    elif expected is None:
        listing = find_image_listing(tmp_path)
        assert (listing.names, listing.numbers) == (tuple(f"{name}.png" for name in names), None)
    else:
        assert find_image_listing(tmp_path).numbers.tolist() == expected


def test_every_image_mode_converts_to_upright_rgb_of_the_first_image_size(tmp_path):
    def create_image(number, size=(48, 96)):
        return Image.fromarray(encode_number_image(number, size) // 5 * 4)

    create_image(1).convert("L").save(tmp_path / "1.png")
    create_image(2).convert("RGBA").save(tmp_path / "2.png")
    create_image(3).convert("P", palette=Image.Palette.ADAPTIVE).save(tmp_path / "3.png", transparency=b"\xff\x80")
    Image.fromarray(np.asarray(create_image(4))[..., 0].astype(np.uint16) * 257).save(tmp_path / "4.png")
    Image.fromarray(np.asarray(create_image(5))[..., 0].astype(np.uint16) * 257).save(tmp_path / "5.tiff")
    rotation_exif = Image.Exif()
    rotation_exif[0x0112] = 6
    create_image(6).rotate(90, expand=True).save(tmp_path / "6.jpg", exif=rotation_exif)
    create_image(7).rotate(90, expand=True).save(tmp_path / "7.tif", exif=rotation_exif)
    create_image(8, (192, 384)).convert("CMYK").save(tmp_path / "8.jpg")
    create_image(9, (24, 96)).save(tmp_path / "9.bmp")
    video = pickle.loads(pickle.dumps(open_video(tmp_path)))
    assert (video.shape, decode_numbers(video)) == ((9, 48, 96, 3), list(range(1, 10)))
    assert [np.median(frame[frame > 128]) for frame in video] == pytest.approx([204] * 9, abs=4)
    assert not video[8][:10].any()
    assert decode_numbers(video.iter_frames(np.arange(9), (24, 48))) == list(range(1, 10))


def test_corrupt_image_is_black_and_does_not_shift_frame_indices(tmp_path):
    directory = write_image_sequence(tmp_path / "f", range(1, 7))
    (directory / "000001.png").write_bytes(b"")
    (directory / "000004.png").write_bytes((directory / "000004.png").read_bytes()[:70])
    video = open_video(directory)
    assert (decode_numbers(video), "000001.png" in video.warning_messages[0]) == ([0, 2, 3, 0, 5, 6], True)


@pytest.mark.parametrize("change", ["remove", "insert", "renumber", "swap"])
def test_modified_sequence_raises_instead_of_shifting_labels(empty, tmp_path, change):
    directory, noise = tmp_path / "f", np.random.default_rng(0).integers(0, 255, (48, 96, 3), np.uint8)
    write_image_sequence(directory, range(0, 200, 2))
    Image.fromarray(noise).save(directory / "000004.png")
    files = empty.videos.get_files(empty.add_video(directory, fps=1))
    open_recording = files.open()
    open_recording[0]
    if change == "remove":
        (directory / "000002.png").unlink()
    elif change == "insert":
        shutil.copy(directory / "000002.png", directory / "000001.png")
    elif change == "renumber":
        (directory / "000002.png").rename(directory / "000003.png")
    else:
        for old, new in (("000002", "x"), ("000004", "000002"), ("x", "000004")):
            (directory / f"{old}.png").rename(directory / f"{new}.png")
    with pytest.raises(VideoError, match=r"added, removed, renumbered|differs from the image"):
        files.open()[1]
    with pytest.raises(VideoError):
        open_recording[1]
    if change != "swap":
        with pytest.raises(VideoError, match="differs from the project's video 'f'"):
            add_videos(empty, [directory], fps=1)


def test_moved_or_extended_directory_reuses_its_stored_fps(empty, tmp_path):
    video = empty.add_video(write_image_sequence(tmp_path / "f", NUMBERS_WITH_GAPS), fps=2)
    empty.label("f", "Hook", 1, 3)
    new_directory = shutil.move(tmp_path / "f", tmp_path / "elsewhere")
    assert add_videos(empty, [new_directory]).videos == [video]
    assert add_videos(empty, [new_directory], fps=25).messages == [
        "f is already in the project, at 2 a second and not 25."
    ]
    write_image_sequence(new_directory, [101, 102])
    with pytest.raises(VideoError, match="grown") as raised:
        add_videos(empty, [new_directory])
    assert raised.value.remedy == Remedy.EXTEND_VIDEO
    (extended,) = add_videos(empty, [new_directory], extend=True).videos
    assert (extended.seconds, empty.videos.get_timebase(extended).image_numbers.tolist()) == (
        4,
        [*NUMBERS_WITH_GAPS, 101, 102],
    )
    assert np.flatnonzero(get_frame_states(empty, "f")[:, 1] == 1).tolist() == [1, 2]


def test_add_command_requires_fps_and_imports_adjacent_label_tables(empty, tmp_path):
    for first, name in enumerate(("a", "b")):
        write_image_sequence(tmp_path / "set" / name, range(first, first + 4))
    (tmp_path / "set" / "a-tool.txt").write_text("Frame\tHook\n0\t0\n2\t1\n", encoding="utf-8")
    assert "--fps" in run_cli("add", empty.path, tmp_path / "set", should_succeed=False).stderr
    assert not list(empty.videos)
    assert "Skipped" not in run_cli("add", empty.path, tmp_path / "set", "--fps", 2).stdout
    assert [(video.name, video.seconds) for video in empty.videos] == [("a", 2), ("b", 2)]
    assert get_frame_states(empty, "a")[:, 1].tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("fps", [0, -1, float("nan"), float("inf")])
def test_out_of_range_fps_raises(empty, tmp_path, fps):
    with pytest.raises(VideoError, match="fps must lie between"):
        empty.add_video(write_image_sequence(tmp_path / "f", NUMBERS_WITH_GAPS), fps=fps)


def test_cholect50_layout_supplies_fps_and_labels(empty, tmp_path):
    root = tmp_path / "CholecT50"
    (root / "labels").mkdir(parents=True)
    for count, name in ((3, "VID01"), (4, "VID02")):
        write_image_sequence(root / "videos" / name, range(count))
        annotations = {str(second): [[0, 2 if second == 1 else -1]] for second in range(count)}
        document = {"fps": 1, "categories": {"instrument": {"0": "grasper", "2": "hook"}}, "annotations": annotations}
        (root / "labels" / f"{name}.json").write_text(json.dumps(document), encoding="utf-8")
    (root / "LICENSE").write_text("CC BY-NC-SA", encoding="utf-8")
    result = add_videos(empty, [root])
    assert ([video.seconds for video in result.videos], result.failures) == ([3, 4], [])
    assert list(result.skipped) == [root / "LICENSE"]
    assert get_frame_states(empty, "VID02")[:, 1].tolist() == [0, 1, 0, 0]


def test_concatenated_directories_have_image_numbers_only_if_increasing(empty, tmp_path):
    directories = [write_image_sequence(tmp_path / name, numbers) for name, numbers in (("a", [1, 2]), ("b", [5, 6]))]
    increasing, decreasing = empty.add_video(directories, fps=1), empty.add_video(directories[::-1], fps=1)
    mixed = empty.add_video([directories[0], write_video(tmp_path / "v.mp4", 3)], "mixed", fps=1)
    assert empty.videos.get_timebase(increasing).image_numbers.tolist() == [1, 2, 5, 6]
    assert [empty.videos.get_timebase(video).image_numbers for video in (decreasing, mixed)] == [None, None]


def test_predict_uses_each_directory_fps_and_unique_names(demo, tmp_path):
    first = write_image_sequence(tmp_path / "set" / "a" / "frames", range(4))
    second = write_image_sequence(tmp_path / "set" / "b" / "frames", range(1, 5))
    with pytest.raises(VideoError, match="rate"):
        predict([first], tmp_path / "out", demo)
    demo.add_video(second, fps=3)
    files = predict([tmp_path / "set"], tmp_path / "out", demo, fps=2).files
    frames = {file.name: np.loadtxt(file, skiprows=1)[:, 0].tolist() for file in files}
    assert frames == {"a_pred.txt": [0, 2], "b_pred.txt": [0, 3]}


def test_image_sequence_supports_export_restore_and_removal(empty, tmp_path):
    directory = write_image_sequence(tmp_path / "f", NUMBERS_WITH_GAPS)
    empty.add_video(directory, fps=1)
    empty.confirm("f", 0, 6)
    empty.approve_frames("f")
    (video_copy,) = export_labels(empty, tmp_path / "copy", "video").files
    export_labels(empty, tmp_path / "set", "frames")
    image_files = sorted((tmp_path / "set").rglob("*.jpg"))
    assert (
        decode_numbers(open_video(video_copy))
        == [decode_number_image(np.asarray(Image.open(file))) for file in image_files]
        == NUMBERS_WITH_GAPS
    )
    backups.restore_backup(empty.path)
    with Project.open(empty.path) as restored:
        assert restored.videos.get_timebase(restored.videos["f"]).image_numbers.tolist() == NUMBERS_WITH_GAPS
        remove_videos(restored, ["f"])
        assert (list(restored.videos), len(list(directory.iterdir()))) == ([], 6)


@pytest.mark.parametrize(
    ("numbers", "expected_text"),
    [([5, 6, 7], ""), ([0, 30, 59, 89], ""), ([0, 1, 2, 4, 5, 9], "2 gaps, from picture 2"), ([0, 25, 75], "1 gap,")],
)
def test_add_warns_of_missing_numbers_but_not_of_a_constant_step(empty, tmp_path, numbers, expected_text):
    _, *warnings = add_videos(empty, [write_image_sequence(tmp_path / "f", numbers)], fps=1).messages
    assert [expected_text in warning for warning in warnings] == [True] * bool(expected_text)
