"""Encoding of images as an MP4 file with no audio and no metadata from the source file."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.frame import PictureType
from av.video.reformatter import Colorspace, VideoReformatter

from ..errors import VideoError

_TICKS_PER_SECOND = 90_000
_BT709, _LIMITED_RANGE = 1, 1  # AVCOL_SPC_BT709, AVCOL_RANGE_MPEG
# Without B-frames, packets are stored in presentation order, so each keeps its own duration at a variable rate.
_ENCODER_OPTIONS = {"crf": "18", "preset": "veryfast", "bf": "0"}
_CONTAINER_OPTIONS = {"movflags": "+faststart", "fflags": "+bitexact"}  # bitexact omits the encoder's name


def write_mp4(path: Path, images: Iterable[np.ndarray | None], frame_edges: np.ndarray, size: tuple[int, int]) -> None:
    """Encode `images` one at a time. Image `i` spans `frame_edges[i]` to `frame_edges[i + 1]` seconds; None is black.

    An odd height or width in `size` is padded by one pixel, because common players require even dimensions.
    """
    try:
        _encode_mp4(path, images, _to_monotonic_ticks(frame_edges), size)
    except av.FFmpegError as error:
        raise VideoError(f"{path} could not be written: {error.strerror}.") from error


def _to_monotonic_ticks(frame_edges: np.ndarray) -> list[int]:
    """Convert seconds to ticks that start at 0 and strictly increase."""
    ticks = np.rint((frame_edges - frame_edges[0]) * _TICKS_PER_SECOND).astype(np.int64)
    indices = np.arange(len(ticks))
    return list(map(int, np.maximum.accumulate(ticks - indices) + indices))


def _encode_mp4(path: Path, images: Iterable[np.ndarray | None], ticks: list[int], size: tuple[int, int]) -> None:
    time_base = Fraction(1, _TICKS_PER_SECOND)
    durations = iter(np.diff(ticks).tolist())
    mean_rate = Fraction((len(ticks) - 1) * _TICKS_PER_SECOND, ticks[-1]).limit_denominator(100_000)
    padding = ((0, size[0] % 2), (0, size[1] % 2), (0, 0))
    reformat = VideoReformatter().reformat

    def to_video_frame(image: np.ndarray) -> av.VideoFrame:
        frame = av.VideoFrame.from_ndarray(np.pad(image, padding, "edge"), "rgb24")
        return reformat(frame, format="yuv420p", dst_colorspace=Colorspace.ITU709, dst_color_range=_LIMITED_RANGE)

    with av.open(str(path.absolute()), "w", format="mp4", container_options=_CONTAINER_OPTIONS) as container:
        stream = container.add_stream("libx264", mean_rate, _ENCODER_OPTIONS)
        codec = stream.codec_context
        codec.height, codec.width = (side + side % 2 for side in size)
        stream.time_base = codec.time_base = time_base
        codec.colorspace, codec.color_range = _BT709, _LIMITED_RANGE

        def encode_and_mux(frame: av.VideoFrame | None) -> None:
            for packet in stream.encode(frame):
                packet.duration = next(durations)
                container.mux(packet)

        black_frame, was_black = to_video_frame(np.zeros((*size, 3), np.uint8)), False
        for start, image in zip(ticks[:-1], images, strict=True):
            is_black = image is None
            frame = black_frame if image is None else to_video_frame(image)
            frame.pts, frame.time_base = start, time_base
            # Force a keyframe at each transition, so that black frames contain no residue of the preceding image.
            frame.pict_type = PictureType.I if is_black != was_black else PictureType.NONE
            was_black = is_black
            encode_and_mux(frame)
        encode_and_mux(None)
