"""Opening of video files, restricted to a whitelist of container formats and to the file protocol."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from typing import BinaryIO, Self

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from ..errors import VideoError
from .dicom import get_dicom_skip_reason, is_dicom, load_dicom_video

VIDEO_SUFFIXES = frozenset(
    ".mp4 .m4v .mov .mj2 .mkv .webm .avi .wmv .asf .mpg .mpeg .vob .ts .mts .m2ts .flv .mxf .ogv .3gp "  # noqa: SIM905
    ".dv .y4m .h264 .264 .h265 .265 .hevc .m2v".split()
)
ELEMENTARY_STREAM_FORMATS = ("h264", "hevc", "m4v", "mpegvideo")  # no container, and therefore no timestamps

# Without a whitelist, FFmpeg also opens text files and images, and follows playlist URLs.
_CONTAINER_FORMATS = "mov,matroska,avi,asf,mpeg,mpegts,flv,mxf,ogg,nut,ivf,dv,yuv4mpegpipe"
_ALLOWED_FORMATS = ",".join([_CONTAINER_FORMATS, *ELEMENTARY_STREAM_FORMATS])
_WHITELIST_OPTIONS = {"protocol_whitelist": "file", "format_whitelist": _ALLOWED_FORMATS}
_COVER_PROBE_PACKETS = 200
_TEXT_SUFFIXES = {".txt", ".csv", ".tsv", ".json", ".xml"}
_NOT_VIDEO_REASON = "not a video"


class Demuxer:
    """An open file and its main video stream. For a DICOM file, FFmpeg receives only the embedded video.

    With `is_legacy` (see `FrameIndex`), the main stream is the largest one, regardless of the default flag.
    """

    def __init__(self, path: Path, *, is_legacy: bool = False) -> None:
        # Freeing a decoder holds the GIL and waits for its threads, which need the GIL if they log through Python.
        av.logging.set_level(None)  # PyAV's default, which any other library in the process can change
        self.path, self._header_bytes = path, read_header_bytes(path)
        self.dicom = load_dicom_video(path) if is_dicom(path) else None
        self.size_bytes = self.dicom.fragments.stream_offsets[-1] if self.dicom else path.stat().st_size
        with ExitStack() as exit_stack:
            self.container = self._open_container(exit_stack)
            self.stream, self.stream_count = self._select_main_stream(is_legacy=is_legacy)
            self._exit_stack = exit_stack.pop_all()
        self.format_name = self.container.format.name.split(",")[0]
        self.stream.codec_context.thread_type = "AUTO"
        # More threads than a small machine has cores, since each skipped frame leaves one thread idle.
        self.stream.codec_context.thread_count = min(max(os.cpu_count() or 0, 6), 12)

    def open_bytes(self) -> BinaryIO:
        """Open the byte stream that packet positions refer to."""
        return self.dicom.fragments.open(self.path) if self.dicom else self.path.open("rb")

    def iter_packets(self) -> Iterator[av.Packet]:
        """Yield the stream's packets from the current position, up to the end of the file or to invalid data."""
        with suppress(av.InvalidDataError):
            yield from (packet for packet in self.container.demux(self.stream) if packet.size)

    def close(self) -> None:
        self._exit_stack.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open_container(self, exit_stack: ExitStack) -> InputContainer:
        # An absolute path cannot be mistaken for a protocol, as "scope:1.mp4" would be.
        source = exit_stack.enter_context(self.open_bytes()) if self.dicom else str(self.path.absolute())
        try:
            return exit_stack.enter_context(av.open(source, "r", container_options=_WHITELIST_OPTIONS))
        except av.FFmpegError as error:
            raise VideoError(f"{self.path.name} {self._describe_open_failure()}.") from error

    def _describe_open_failure(self) -> str:
        if self.dicom:
            cause = "was cut short, and what is left" if self.dicom.is_truncated else "is damaged or of a kind that"
            return f"is a DICOM video that {cause} cannot be decoded"
        if self._header_bytes[4:8] == b"ftyp":
            return (
                "was never finalized: its index (the moov atom) is missing or damaged, as happens when a recorder "
                "loses power or a copy is interrupted"
            )
        return "is not a video that can be read"

    def _select_main_stream(self, *, is_legacy: bool) -> tuple[VideoStream, int]:
        """Return the main stream, and the number of video streams excluding cover art."""
        streams = [s for s in self.container.streams.video if not s.disposition & av.stream.Disposition.attached_pic]
        decodable = [s for s in streams if s.codec_context is not None]
        if not decodable:
            cause = "uses a video codec that cannot be decoded" if streams else "has no video stream"
            raise VideoError(f"{self.path.name} {cause}.")
        multi_frame_streams = self._find_multi_frame_streams() if len(decodable) > 1 else set()

        def rank_stream(stream: VideoStream) -> tuple[bool, bool, int]:
            is_default = not is_legacy and bool(stream.disposition & av.stream.Disposition.default)
            area = stream.codec_context.width * stream.codec_context.height
            return stream.index in multi_frame_streams, is_default, area

        return max(decodable, key=rank_stream), max(len(multi_frame_streams), 1)

    def _find_multi_frame_streams(self) -> set[int]:
        """Return the indices of the streams with more than one frame, since cover art is not always flagged."""
        packet_counts: Counter[int] = Counter()
        with ExitStack() as exit_stack, suppress(av.FFmpegError):
            container = self._open_container(exit_stack)
            packets = islice(container.demux(container.streams.video), _COVER_PROBE_PACKETS)
            packet_counts.update(packet.stream_index for packet in packets if packet.size)
        return {stream_index for stream_index, count in packet_counts.items() if count > 1}


def read_header_bytes(path: Path) -> bytes:
    """Return the first 16 bytes of `path`; raise VideoError unless it is a readable, non-empty file."""
    if not path.is_file():
        raise VideoError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
    try:
        with path.open("rb") as file:
            header = file.read(16)
    except OSError as error:
        raise VideoError(f"{path} cannot be read: {error.strerror}.") from error
    if not header:
        raise VideoError(f"{path.name} is empty.")
    return header


def has_video_suffix(path: Path) -> bool:
    # macOS writes "._name.mp4" metadata files on shared drives.
    return path.suffix.lower() in VIDEO_SUFFIXES and not path.name.startswith(".")


def get_skip_reason(path: Path) -> str | None:
    """Return why `path` is not a video, or None if its suffix or content indicates one (it may still be corrupt)."""
    if has_video_suffix(path):
        return None
    # A data set may have a text file for each image, so text files are not opened.
    if path.suffix.lower() in _TEXT_SUFFIXES or not path.is_file():
        return _NOT_VIDEO_REASON
    if not os.access(path, os.R_OK):
        return "no permission to read it"
    if is_dicom(path):
        return get_dicom_skip_reason(path)
    with suppress(VideoError, av.FFmpegError), Demuxer(path) as demuxer:
        frames = islice(demuxer.container.decode(demuxer.stream), 2)  # HEIF photos also use the MP4 container
        return None if len(list(frames)) == 2 else _NOT_VIDEO_REASON
    return _NOT_VIDEO_REASON
