"""Frame-exact random access to one video file."""

from collections.abc import Container, Iterator
from itertools import chain
from pathlib import Path

import av

from ..errors import VideoError
from .container import ELEMENTARY_STREAM_FORMATS, Demuxer
from .index import MISSING_VALUE, FrameIndex
from .indexing import decode_with_packet_index

_MAX_CACHED_BYTES = 600_000_000  # of decoded frames, cached for stepping backward
_MAX_CACHED_FRAMES = 600
_MAX_BACKWARD_STEP_FRAMES = 60  # a backward step up to this size predicts further backward steps
MAX_RETRY_FRAMES = 1500  # maximum distance to an earlier entry point, when a frame fails to decode
_MAX_CONCEALED_FRAMES = 250  # consecutive undecodable frames that are replaced by the last decodable one

# HEVC is absent because its "non-reference" frames may be references for a higher temporal layer.
_FRAME_SKIPPING_CODECS = {"h264", "mpeg2video"}


class Decoder:
    """Seeks, decodes and caches the frames of one file. Not thread-safe."""

    def __init__(self, path: Path, index: FrameIndex) -> None:
        self.path, self.index = path, index
        self._demuxer = Demuxer(path, is_legacy=index.is_legacy)
        self._packets: Iterator[av.Packet] = self._demuxer.iter_packets()
        self._next_packet = 0  # the index of the packet that `_packets` yields next
        self._entry_point: int | None = 0  # where the current decoding run began; None if a seek is required
        self._in_flight: set[int] = set()  # indices of frames sent to the codec and not yet output
        self._frame_cache: dict[int, av.VideoFrame] = {}
        self._previous_frame_index = -1
        codec = self._demuxer.stream.codec_context
        frame_bytes = codec.width * codec.height * (codec.format.padded_bits_per_pixel / 8 if codec.format else 3)
        self._cache_capacity = int(min(_MAX_CACHED_FRAMES, max(8, _MAX_CACHED_BYTES // max(frame_bytes, 1))))
        self._can_skip_frames = codec.name in _FRAME_SKIPPING_CODECS
        self.pixel_aspect = float(self._demuxer.stream.sample_aspect_ratio or 1)

    def close(self) -> None:
        self._frame_cache.clear()
        self._demuxer.stream.codec_context.flush_buffers()  # waits for its threads without the GIL; see Demuxer
        self._demuxer.close()

    def get_frame(self, frame_index: int, upcoming_frames: Container[int] | None = None) -> av.VideoFrame:
        """Return the frame at `frame_index`. `upcoming_frames` holds the indices to be requested next, if known."""
        if upcoming_frames is None:
            is_backward = 0 < self._previous_frame_index - frame_index <= _MAX_BACKWARD_STEP_FRAMES
            if not is_backward and frame_index not in self._frame_cache:
                self.evict_frames_before(frame_index - _MAX_BACKWARD_STEP_FRAMES // 4)
            upcoming_frames = range(frame_index - (self._cache_capacity - 1 if is_backward else 0), len(self.index))
        self._previous_frame_index = frame_index
        try:
            # Where the file is corrupt, repeat the last decodable frame, as media players do.
            for candidate in range(frame_index, max(frame_index - _MAX_CONCEALED_FRAMES, -1), -1):
                if candidate in self._frame_cache or self._seek_and_decode(candidate, upcoming_frames):
                    return self._frame_cache[candidate]
        except (OSError, av.FFmpegError) as error:
            self._entry_point = None
            raise VideoError(f"{self.path.name} can no longer be read: {error.strerror}.") from error
        raise VideoError(f"{self.path.name} is damaged around frame {frame_index}.")

    def _seek_and_decode(self, frame_index: int, upcoming_frames: Container[int]) -> bool:
        """Decode `frame_index` into the cache, seeking only if necessary. Return whether it succeeded."""
        entry_packets, first_frames = self.index.entry_points
        entry_point = self.index.find_entry_point(frame_index)
        is_ahead = entry_packets[entry_point] <= self._next_packet <= self.index.frame_packets[frame_index]
        is_run_valid = self._entry_point is not None and self._entry_point <= entry_point
        if not (is_run_valid and (is_ahead or frame_index in self._in_flight)):
            self._restart_at_entry_point(entry_point)
        # With gradual decoder refresh, the frames just after a keyframe are not output; retry from an earlier one.
        backoff = 1
        while not self._decode_until(frame_index, upcoming_frames):
            if entry_point == 0 or frame_index - first_frames[entry_point] > MAX_RETRY_FRAMES:
                return False
            entry_point, backoff = max(entry_point - backoff, 0), backoff * 8
            self._restart_at_entry_point(entry_point)
        return True

    def _decode_until(self, frame_index: int, upcoming_frames: Container[int]) -> bool:
        assert self._entry_point is not None
        first_exact_frame = self.index.entry_points[1][self._entry_point]
        packet_frames, codec = self.index.packet_frames, self._demuxer.stream.codec_context
        while self._entry_point is not None:
            packet = self._read_packet()
            packet_index = self._next_packet - 1
            if packet is None:
                self._entry_point = None  # draining the codec ends the run
            else:
                input_index = int(packet_frames[packet_index])
                is_upcoming = input_index >= first_exact_frame and input_index in upcoming_frames
                if is_needed := is_upcoming or input_index == frame_index:
                    self._in_flight.add(input_index)
                if self._can_skip_frames:
                    codec.skip_frame = "DEFAULT" if is_needed or input_index < 0 else "NONREF"
            max_output_index = -1
            for frame in decode_with_packet_index(codec, packet, packet_index) or ():
                output_index = int(packet_frames[packet_index if frame.pts is None else frame.pts])
                max_output_index = max(max_output_index, output_index)
                if output_index in self._in_flight:
                    self._in_flight.remove(output_index)
                    self._cache_frame(output_index, frame, frame_index)
            if frame_index in self._frame_cache or max_output_index > frame_index:
                break
        return frame_index in self._frame_cache

    def _cache_frame(self, frame_index: int, frame: av.VideoFrame, target_index: int) -> None:
        self._frame_cache[frame_index] = frame
        if len(self._frame_cache) > self._cache_capacity:
            extremes = min(self._frame_cache), max(self._frame_cache)
            del self._frame_cache[max(extremes, key=lambda index: abs(index - target_index))]

    def evict_frames_before(self, frame_index: int) -> None:
        """Remove the cached frames before `frame_index`, so that the codec can reuse their buffers."""
        self._frame_cache = {index: frame for index, frame in self._frame_cache.items() if index >= frame_index}

    def _read_packet(self) -> av.Packet | None:
        """Return the next packet, or None after the last complete one in the index."""
        if self._next_packet >= len(self.index.packets):
            return None
        packet = next(self._packets, None)
        if packet is None or packet.size != self.index.packets["size"][self._next_packet]:
            self._entry_point = None
            raise VideoError(f"{self.path.name} has changed or vanished since it was opened.")
        self._next_packet += 1
        if packet.is_corrupt and self._next_packet == len(self.index.packets):
            return None
        return packet

    def _restart_at_entry_point(self, entry_point: int) -> None:
        entry_packets = self.index.entry_points[0]
        target_packet = int(entry_packets[entry_point])
        # A seek may overshoot `target_packet` or reach an unidentifiable packet; retry at an earlier entry point.
        seek_entry_point, backoff = entry_point, 1
        while not self._seek(int(entry_packets[seek_entry_point]), target_packet):
            if seek_entry_point == 0:
                self._demuxer.close()
                self._demuxer = Demuxer(self.path, is_legacy=self.index.is_legacy)
                self._packets, self._next_packet = self._demuxer.iter_packets(), 0
                break
            seek_entry_point, backoff = max(seek_entry_point - backoff, 0), backoff * 2
        while self._next_packet < target_packet:
            self._read_packet()
        self._demuxer.stream.codec_context.flush_buffers()
        self._in_flight.clear()
        self._entry_point = entry_point

    def _seek(self, seek_packet: int, target_packet: int) -> bool:
        """Seek to `seek_packet`. Return whether reading resumes at or before `target_packet`."""
        record = self.index.packets[seek_packet]
        is_byte_seek = self._demuxer.format_name in ("mpeg", "mpegts", *ELEMENTARY_STREAM_FORMATS)
        offset = int(record["pos" if is_byte_seek else "pts"])
        if offset == MISSING_VALUE and not is_byte_seek:
            offset = int(record["dts"])
        if offset == MISSING_VALUE or seek_packet == 0:
            return False
        try:
            self._demuxer.container.seek(offset, stream=self._demuxer.stream, unsupported_byte_offset=is_byte_seek)
        except av.FFmpegError:
            return False
        packets = self._demuxer.iter_packets()
        for packet in packets:
            packet_index = self.index.find_packet(packet.pos, packet.size)
            if packet_index is not None:
                self._packets, self._next_packet = chain([packet], packets), packet_index
                return packet_index <= target_packet
        return False
