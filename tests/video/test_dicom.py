import logging
import re
import struct
import subprocess
import sys
import warnings
from fractions import Fraction

import numpy as np
import pydicom
import pytest
from helpers import EDGE_CASE_VIDEO_DIRECTORY, decode_number_image, snapshot_directory, write_video
from pydicom import uid
from video_cases import add_legacy_video

from napari_zibnet import Project, add_videos, export_labels, open_video
from napari_zibnet.errors import VideoError
from napari_zibnet.formats.registry import WRITERS
from napari_zibnet.video import decoder
from napari_zibnet.workflows.discovery import format_skipped_paths

PATIENT_NAME, PATIENT_ID = "Secret^Patient", "ID-4711-0815"
CODECS = {
    "mpeg2video": ({"g": "12", "bf": "2"}, ".m2v", uid.MPEG2MPML),
    "libx264": ({"g": "20"}, ".h264", uid.MPEG4HP41F),
    "libx265": ({"x265-params": "keyint=20:log-level=0"}, ".hevc", uid.HEVCMP51),
}
# Baseline profile, 4 bits of frame_num, picture order type 2, 3 reference frames, 96 x 48 pixels.
SPS_WITHOUT_VUI = b"\0\0\1\x67\x42\xc0\x0a" + int(
    "1 1 011 00100 0 00110 011 1 1 0 0 1".replace(" ", "").ljust(32, "0"), 2
).to_bytes(4).rstrip(b"\0")


def encode_item(content):
    content += b"\0" * (len(content) % 2)
    return b"\xfe\xff\x00\xe0" + struct.pack("<I", len(content)) + content


def write_dicom(path, stream=None, syntax=uid.MPEG4HP41, fragment_bytes=1 << 30, offsets=b"", **elements):
    """Write the encapsulated pixel data without pydicom, in the layout of the DICOM standard."""
    header = pydicom.Dataset()
    header.update({"PatientName": PATIENT_NAME, "PatientID": PATIENT_ID, "SOPInstanceUID": "1.2.3.4711", **elements})
    header.SOPClassUID = uid.VideoEndoscopicImageStorage
    header.file_meta = pydicom.dataset.FileMetaDataset()
    header.file_meta.TransferSyntaxUID = syntax
    path.parent.mkdir(parents=True, exist_ok=True)
    header.save_as(path, enforce_file_format=True)
    if stream is not None:
        items = b"".join(
            encode_item(stream[start : start + fragment_bytes]) for start in range(0, len(stream), fragment_bytes)
        )
        with path.open("ab") as file:
            file.write(
                b"\xe0\x7f\x10\x00OB\0\0\xff\xff\xff\xff" + encode_item(offsets) + items + b"\xfe\xff\xdd\xe0\0\0\0\0"
            )
    return path


def read_edge_case_video(name):
    return (EDGE_CASE_VIDEO_DIRECTORY / name).read_bytes()


@pytest.mark.parametrize("container", [None, ".mp4", ".ts"])
@pytest.mark.parametrize("codec", CODECS)
def test_random_access_returns_the_frames_of_the_embedded_stream(tmp_path, monkeypatch, codec, container):
    monkeypatch.setattr(decoder, "_MAX_CACHED_FRAMES", 4)
    options, elementary_suffix, syntax = CODECS[codec]
    stream = write_video(tmp_path / f"v{container or elementary_suffix}", 60, codec=codec, options=options).read_bytes()
    for fragment_bytes, offsets in ((1 << 30, b"\0\0\0\0"), (302, b"")):
        file = write_dicom(
            tmp_path / f"1.2.840.{fragment_bytes}", stream, syntax, fragment_bytes, offsets, FrameTime=20
        )
        with open_video(file) as video:
            order = np.random.default_rng(0).permutation(60).tolist()
            assert (len(video), video.warning_messages) == (60, [])
            assert [decode_number_image(video[i]) for i in order] == order
            assert video.times == pytest.approx(np.arange(60) / 25)  # the stream's rate, not the header's


@pytest.mark.parametrize("syntax", uid.MPEGTransferSyntaxes)
def test_every_mpeg_transfer_syntax_opens(tmp_path, syntax):
    assert len(open_video(write_dicom(tmp_path / "IM1", read_edge_case_video("part2.mp4") + b"\0", syntax, 2))) == 50


@pytest.mark.parametrize(
    ("elements", "fps"),
    [
        ({"FrameTime": "33.3667", "CineRate": 30}, 29.97),
        ({"FrameTime": "0", "CineRate": 50}, 50),
        ({"FrameTime": None, "RecommendedDisplayFrameRate": 10}, 10),
        ({}, 25),
    ],
)
@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_elementary_stream_without_frame_rate_uses_the_header_rate(tmp_path, codec, elements, fps):
    options = {"x265-params": "vui-timing-info=0:log-level=0"} if codec == "libx265" else {"profile": "baseline"}
    stream = write_video(tmp_path / f"v{CODECS[codec][1]}", 20, codec=codec, options=options).read_bytes()
    if codec == "libx264":  # x264 always states a rate
        stream = re.sub(rb"\x00\x00\x01\x67.*?(?=\x00\x00\x00\x01)", lambda _: SPS_WITHOUT_VUI, stream, flags=re.DOTALL)
    video = open_video(write_dicom(tmp_path / "v.dcm", stream, **elements))
    assert video.duration == pytest.approx(20 / fps, abs=1e-3)


@pytest.mark.parametrize("codec", CODECS)
def test_stream_rate_overrides_header_rate_except_for_legacy_videos(tmp_path, empty, codec):
    options, suffix, syntax = CODECS[codec]
    stream = write_video(tmp_path / f"v{suffix}", 600, Fraction(30000, 1001), codec, options).read_bytes()
    file = write_dicom(tmp_path / "v.dcm", stream, syntax, CineRate=30)
    assert open_video(file).duration == pytest.approx(20.02, abs=1e-3)
    with empty.videos.get_files(add_legacy_video(empty, file)).open() as video:
        assert (video.duration, decode_number_image(video[590])) == (pytest.approx(20, abs=1e-3), 590)


@pytest.mark.parametrize("fragment_bytes", [1 << 30, 100])
@pytest.mark.parametrize("name", ["raw.h264", "transport.ts", "fragmented.mp4"])
def test_truncated_file_warns_and_returns_only_correct_frames(tmp_path, name, fragment_bytes):
    file = write_dicom(tmp_path / "IM1", read_edge_case_video(name), fragment_bytes=fragment_bytes)
    content = file.read_bytes()
    for byte_count in range(len(content) * 2 // 3, len(content) * 2 // 3 + 200, 41):
        file.write_bytes(content[:byte_count])
        video = open_video(file)
        assert 50 < len(video) < 200
        assert "cut short" in video.warning_messages[0]
        assert [decode_number_image(video[i], 8) for i in range(len(video))[-6:]] == list(range(len(video)))[-6:]


@pytest.mark.parametrize(
    ("arguments", "byte_count", "cause"),
    [
        ({"syntax": uid.ImplicitVRLittleEndian}, None, "DICOM without video"),
        ({"stream": b"x", "syntax": uid.JPEGBaseline8Bit, "NumberOfFrames": 9}, None, "separate pictures"),
        ({"stream": b"invalid" * 99}, None, "DICOM video that is damaged"),
        ({"stream": b"ffconcat version 1.0\nfile other.mp4\n"}, None, "DICOM video that is damaged"),
        ({"stream": read_edge_case_video("plain.mp4")}, 5000, "DICOM video that was cut short"),
        ({"stream": read_edge_case_video("plain.mp4")}, 400, "cut short"),
        ({"stream": read_edge_case_video("plain.mp4")}, 150, "cut short"),
    ],
)
def test_non_video_or_corrupt_dicom_raises_with_the_cause(tmp_path, arguments, byte_count, cause):
    file = write_dicom(tmp_path / "IM1", **arguments)
    file.write_bytes(file.read_bytes()[:byte_count])
    with pytest.raises(VideoError, match=f"IM1 .*{cause}"):
        open_video(file)


def test_header_values_appear_in_no_project_file_export_or_message(tmp_path, caplog):
    archive = tmp_path / "archive"
    for case, name in (("caseA", "part0.mp4"), ("caseB", "part1.mp4")):
        file = write_dicom(
            archive / case / "DICOM" / "IM0001", read_edge_case_video(name), SpecificCharacterSet="ISO_IR 100"
        )
        file.write_bytes(file.read_bytes().replace(b"ISO_IR 100", PATIENT_NAME[:10].encode()))  # pydicom would quote it
        write_dicom(archive / case / "DICOM" / "IM0002", b"x", uid.JPEGBaseline8Bit)
        write_dicom(archive / case / "DICOMDIR", syntax=uid.ExplicitVRLittleEndian)
    write_dicom(archive / "caseB" / "DICOM" / "IM0003", b"invalid" * 99)
    caplog.clear()
    with (
        caplog.at_level(logging.DEBUG, "pydicom"),
        warnings.catch_warnings(record=True, action="always") as caught_warnings,
        Project.create(tmp_path / "output" / "project", ["Hook", "OutOfBody"], starter=False) as project,
    ):
        result = add_videos(project, [archive])
        for video in result.videos:
            project.label(video.name, "Hook", 0, 75)
            project.approve_frames(video.name, 0, 75)
        for format in (*WRITERS, "frames", "video"):
            export_labels(project, tmp_path / "output" / format, format)
    assert [video.name for video in result.videos] == ["caseA", "caseB"]
    assert (len(result.skipped), len(result.failures)) == (4, 1)
    messages = [
        *result.messages,
        *result.failures,
        *format_skipped_paths(result.skipped),
        caplog.text,
        *map(str, caught_warnings),
    ]
    output_bytes = b"".join([*snapshot_directory(tmp_path / "output").values(), *map(str.encode, messages)])
    for identifier in ("Secret", PATIENT_ID, "1.2.3.4711"):
        assert identifier.encode() not in output_bytes


def test_pydicom_is_imported_only_for_a_dicom_file(clip):
    script = (
        "import sys, napari_zibnet as z; z.add_videos; z.open_video(sys.argv[1]); sys.exit('pydicom' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script, clip], check=False).returncode == 0
