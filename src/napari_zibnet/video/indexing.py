"""Construction of a `FrameIndex`: from packet timestamps where they are reliable, otherwise by a full decode."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import dropwhile, islice
from pathlib import Path

import av
import numpy as np
from av.video.codeccontext import VideoCodecContext

from ..errors import VideoError
from .container import ELEMENTARY_STREAM_FORMATS, Demuxer
from .index import MISSING_VALUE, PACKET_DTYPE, FrameIndex
from .mp4 import read_packet_table

MAX_FRAMES = 10_000_000  # 46 hours at 60 frames a second

# These containers store a presentation timestamp per packet, and these codecs yield one frame per packet.
_TRUSTED_CONTAINERS = {"mov", "matroska", "mpegts"}
_TRUSTED_CODECS = {"h264", "hevc", "vp9", "av1", "mjpeg", "prores", "ffv1"}
_PROBE_PACKET_COUNT = 16
_MAX_TIMESTAMP_GAP_SECONDS = 10  # FFmpeg's threshold between a gap and a timestamp discontinuity

type FractionCallback = Callable[[float], None]
type _IndexedPacket = tuple[int, av.Packet]


def build_index(path: Path, progress: FractionCallback = lambda fraction: None, is_legacy: bool = False) -> FrameIndex:
    create_builder = partial(_IndexBuilder, path, progress, is_legacy)
    index = create_builder().build_from_timestamps() or create_builder().build_by_decoding()
    if index is None:
        raise VideoError(f"{path.name} has no frame that can be decoded.")
    return index


def decode_with_packet_index(
    codec: VideoCodecContext, packet: av.Packet | None, packet_index: int
) -> list[av.VideoFrame] | None:
    """Decode `packet`, with `packet_index` as its frame's `pts`. Return None if the packet is corrupt.

    A `packet` of None drains `codec`.
    """
    if packet is not None:
        packet.pts = packet.dts = packet_index
    try:
        return codec.decode(packet)
    except av.InvalidDataError, av.error.ArgumentError, av.error.PermissionError, av.error.UndefinedError:
        return None
    except av.error.EOFError:
        return []


class _IndexBuilder:
    """The state of one pass over a file. Each instance builds at most one index."""

    def __init__(self, path: Path, progress: FractionCallback, is_legacy: bool) -> None:
        self.path, self.progress, self.is_legacy = path, progress, is_legacy
        self.demuxer = Demuxer(path, is_legacy=is_legacy)
        self.stream, self.format_name = self.demuxer.stream, self.demuxer.format_name
        self.tick_seconds = float(self.stream.time_base or 1)
        self.packet_records: list[tuple[int, int, int, int, bool, bool]] = []
        self.incomplete_packets: set[int] = set()  # packets that the demuxer read only in part
        self.corrupt_packets: set[int] = set()  # packets that the decoder rejected or concealed

    def build_from_timestamps(self) -> FrameIndex | None:
        with self.demuxer:
            codec = self.stream.codec_context.codec.canonical_name
            if self.format_name not in _TRUSTED_CONTAINERS or codec not in _TRUSTED_CODECS:
                return None
            packets = self._iter_packets()
            probe_packets = list(islice(dropwhile(lambda item: not item[1].is_keyframe, packets), _PROBE_PACKET_COUNT))
            probe_frames = self._decode_frame_order(probe_packets)
            if not probe_frames or self.corrupt_packets:
                return None
            table = read_packet_table(self.demuxer, self._get_packet_table()) if self.format_name == "mov" else None
            if table is None:
                self._check_last_gop(probe_packets, packets)
                table = self._get_packet_table()
            frames = self._order_by_timestamp(table, probe_frames, probe_packets[-1][0])
            return None if frames is None else self._create_index(table, frames)

    def build_by_decoding(self) -> FrameIndex | None:
        with self.demuxer:
            self.stream.codec_context.options = {"skip_loop_filter": "all"}  # only the order matters here
            frames = np.array(self._decode_frame_order(self._iter_packets()), dtype=np.int64)
            return self._create_index(self._get_packet_table(), frames) if len(frames) else None

    def _iter_packets(self) -> Iterator[_IndexedPacket]:
        bytes_read = 0
        for packet_index, packet in enumerate(self.demuxer.iter_packets()):
            if packet_index >= MAX_FRAMES:
                raise VideoError(f"{self.path.name} has more than {MAX_FRAMES:,} frames; split it first.")
            pts, dts, pos = (
                MISSING_VALUE if value is None else value for value in (packet.pts, packet.dts, packet.pos)
            )
            self.packet_records.append((pts, dts, pos, packet.size, packet.is_keyframe, packet.is_discard))
            if packet.is_corrupt:
                self.incomplete_packets.add(packet_index)
            bytes_read += packet.size
            if packet_index % 512 == 511:
                self.progress(bytes_read / self.demuxer.size_bytes)
            yield packet_index, packet

    def _get_packet_table(self) -> np.ndarray:
        return np.array(self.packet_records, dtype=PACKET_DTYPE)

    def _decode_frame_order(self, packets: Iterable[_IndexedPacket]) -> list[int]:
        """Return the packet index of each frame, in the decoder's output order."""
        frame_packets: list[int] = []

        def decode_packet(packet: av.Packet | None, packet_index: int) -> None:
            frames = decode_with_packet_index(self.stream.codec_context, packet, packet_index)
            if frames is None:
                self.corrupt_packets.add(packet_index)
            for frame in frames or ():
                frame_packets.append(packet_index if frame.pts is None else frame.pts)
                if frame.is_corrupt:
                    self.corrupt_packets.add(frame_packets[-1])

        packet_index = 0
        for packet_index, packet in packets:
            if self.format_name == "mpegts" or packet_index not in self.incomplete_packets:
                decode_packet(packet, packet_index)
        decode_packet(None, packet_index)
        self.stream.codec_context.flush_buffers()
        return list(dict.fromkeys(frame_packets))

    def _check_last_gop(self, probe_packets: list[_IndexedPacket], remaining: Iterator[_IndexedPacket]) -> None:
        """Consume `remaining`. For MPEG-TS, whose demuxer returns a truncated last packet, decode the last GOP."""
        gop = list(probe_packets)
        for packet_index, packet in remaining:
            if packet.is_keyframe:
                gop.clear()
            if self.format_name == "mpegts":
                gop.append((packet_index, packet))
        if self.format_name == "mpegts":
            self._decode_frame_order(gop)

    def _order_by_timestamp(
        self, table: np.ndarray, probe_frames: list[int], last_probe_packet: int
    ) -> np.ndarray | None:
        """Return the frames' packet indices in timestamp order, or None if the decoder's order might differ."""
        pts, dts = table["pts"], table["dts"]
        if (pts == MISSING_VALUE).any() or (np.diff(dts[dts != MISSING_VALUE]) <= 0).any():
            return None
        if any(packet_index < len(table) - 1 for packet_index in self.incomplete_packets):
            return None
        if self.stream.codec_context.has_b_frames and (np.diff(pts) > 0).all():
            return None  # the codec may reorder frames, but the timestamps show no reordering
        displayed_packets = np.flatnonzero((pts >= pts[probe_frames[0]]) & ~table["discard"])
        frames = displayed_packets[np.argsort(pts[displayed_packets], kind="stable")]
        if (np.diff(pts[frames]) == 0).any() or frames[frames <= last_probe_packet].tolist() != probe_frames:
            return None
        return frames

    def _create_index(self, table: np.ndarray, frames: np.ndarray) -> FrameIndex | None:
        dicom = self.demuxer.dicom
        is_last_packet_damaged = len(table) - 1 in self.incomplete_packets | self.corrupt_packets
        has_partial_packet = is_last_packet_damaged or bool(dicom and dicom.is_truncated)
        if has_partial_packet:
            frames = _drop_truncated_frames(table, frames)
        if not len(frames):
            return None
        seconds = self._compute_frame_times(table, frames)
        is_truncated = has_partial_packet or self._is_shorter_than_declared(table, seconds)
        timestamps_us = np.round(seconds * 1e6).astype(np.int64)
        stream_count, declared_count = self.demuxer.stream_count, dicom.frame_count if dicom else 0
        return FrameIndex(table, frames, timestamps_us, is_truncated, stream_count, declared_count, self.is_legacy)

    def _compute_frame_times(self, table: np.ndarray, frames: np.ndarray) -> np.ndarray:
        # A DICOM header's frame rate is nominal, such as 30 for 29.97, so the stream's rate takes precedence.
        has_stream_fps = bool(self.stream.codec_context.framerate) and not self.is_legacy
        header_fps = self.demuxer.dicom.fps if self.demuxer.dicom else None
        if self.format_name in ELEMENTARY_STREAM_FORMATS and header_fps and not has_stream_fps:
            return np.arange(len(frames)) / header_fps
        # Sort the timestamps, because containers such as AVI assign them in decoding order.
        timestamps = table["pts"][frames]
        if (np.diff(table["dts"]) > 0).all() and (timestamps != MISSING_VALUE).all():
            timestamps = np.sort(timestamps)
        return self._make_monotonic(np.where(timestamps == MISSING_VALUE, np.nan, timestamps * self.tick_seconds))

    def _make_monotonic(self, seconds: np.ndarray) -> np.ndarray:
        """Return strictly increasing times, using the median interval where timestamps are missing or restart."""
        valid_indices = np.flatnonzero(~np.isnan(seconds))
        intervals = np.full(len(seconds) - 1, np.nan)
        if len(valid_indices) > 1:
            steps = np.diff(valid_indices)
            intervals[valid_indices[0] : valid_indices[-1]] = np.repeat(np.diff(seconds[valid_indices]) / steps, steps)
        max_interval = _MAX_TIMESTAMP_GAP_SECONDS if self.format_name in ("mpeg", "mpegts") else np.inf
        is_valid = (intervals >= 2e-6) & (intervals <= max_interval)
        fallback = np.median(intervals[is_valid]) if is_valid.any() else 1 / float(self.stream.guessed_rate or 25)
        return np.nan_to_num(seconds[0]) + np.r_[0, np.cumsum(np.where(is_valid, intervals, fallback))]

    def _is_shorter_than_declared(self, table: np.ndarray, seconds: np.ndarray) -> bool:
        """Return whether the header declares more packets, or a longer duration, than the file contains."""
        if self.format_name == "mov":
            return len(table) < len(self.stream.index_entries)
        declared_seconds = 0.0
        if self.format_name == "avi":
            declared_seconds = self.stream.frames * self.tick_seconds
        elif duration := self.stream.metadata.get("DURATION"):
            declared_seconds = sum(float(field) * 60**power for power, field in enumerate(duration.split(":")[::-1]))
        elif self.format_name == "matroska" and len(self.demuxer.container.streams) == 1:
            declared_seconds = (self.demuxer.container.duration or 0) / av.time_base
        return bool(declared_seconds > seconds[-1] + 1 + np.diff(seconds).max(initial=0))


def _drop_truncated_frames(table: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Drop the truncated last packet, and the frames that may follow a lost frame in presentation order."""
    frames = frames[frames < len(table) - 1]
    if not len(frames):
        return frames
    if table["dts"][-2] == MISSING_VALUE:
        # No timestamps: if frames are reordered, those at or after the last frame's packet may follow a lost frame.
        return frames if (np.diff(frames) > 0).all() else frames[frames < frames[-1]]
    complete_indices = np.flatnonzero(table["pts"][frames] <= table["dts"][-2])
    return frames[: complete_indices[-1] + 1] if len(complete_indices) else frames[:1]
