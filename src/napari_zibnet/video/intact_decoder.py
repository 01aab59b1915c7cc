"""Decoding for image exports: a frame is returned only if every packet since its keyframe is intact."""

from collections.abc import Container
from dataclasses import dataclass, field
from pathlib import Path

import av
import numpy as np
from av.video.codeccontext import VideoCodecContext

from ..errors import VideoError
from .bitstream import BitstreamChecker
from .decoder import MAX_RETRY_FRAMES, Decoder
from .index import MISSING_VALUE, FrameIndex
from .indexing import decode_with_packet_index

# These codecs skip a corrupt slice without concealment or error. For H.264, "explode" would reject valid open GOPs.
_STRICT_ERROR_CODECS = {"hevc", "mjpeg"}
_CONCEALING_CODECS = {"h264", "mpeg2video"}  # these flag a frame that lacks some of its data


@dataclass
class _DecodeRun:
    """The state of decoding from one entry point."""

    entry_point: int
    codec: VideoCodecContext
    first_packet: int
    stop_frame: int  # the first frame that belongs to a later run
    last_packet: int  # of the frames before `stop_frame`
    first_damaged_packet: int  # the packet count if no packet is damaged
    last_output: int = -1  # the highest frame index that the codec has output
    is_drained: bool = False
    frames: dict[int, av.VideoFrame] = field(default_factory=dict)

    def mark_damaged(self, packet_index: int) -> None:
        self.first_damaged_packet = min(self.first_damaged_packet, packet_index)


class IntactDecoder(Decoder):
    """Decodes each group of pictures (GOP) independently, so that none can reference an earlier GOP's pixels."""

    def __init__(self, path: Path, index: FrameIndex) -> None:
        super().__init__(path, index)
        codec = self._demuxer.stream.codec_context
        has_nal_units = codec.name in ("h264", "hevc")
        self._checker = BitstreamChecker(codec.name, codec.extradata or b"") if has_nal_units else None
        self._run: _DecodeRun | None = None

    def decode_intact_frame(self, frame_index: int, requested_frames: Container[int]) -> av.VideoFrame | None:
        """Return the frame, or None if damaged. Call with increasing indices, all of them in `requested_frames`."""
        run = self._run
        try:
            if run is None or frame_index >= run.stop_frame:
                run = self._run = self._start_run(self.index.find_entry_point(frame_index), frame_index)
            while True:
                self._decode_through(run, frame_index, requested_frames)
                if run.first_damaged_packet <= self.index.frame_packets[frame_index]:
                    return None
                distance = frame_index - self.index.entry_points[1][run.entry_point]
                if frame_index in run.frames or run.entry_point == 0 or distance > MAX_RETRY_FRAMES:
                    return run.frames.get(frame_index)
                # With gradual decoder refresh, the frames just after a keyframe are not output.
                run = self._run = self._start_run(run.entry_point - 1, frame_index)
        except (OSError, av.FFmpegError) as error:
            raise VideoError(f"{self.path.name} can no longer be read: {error.strerror}.") from error

    def _start_run(self, entry_point: int, frame_index: int) -> _DecodeRun:
        """Start a run from `entry_point` to the end of the GOP that contains `frame_index`."""
        first_frames = self.index.entry_points[1]
        next_entry_point = first_frames.searchsorted(frame_index, "right")
        stop_frame = int(first_frames[next_entry_point]) if next_entry_point < len(first_frames) else len(self.index)
        last_packet = int(self.index.frame_packets[first_frames[entry_point] : stop_frame].max())
        self._restart_at_entry_point(entry_point)
        if entry_point == 0:  # a recording may start between keyframes
            for _ in range(np.argmax(self.index.packets["key"][: self.index.frame_packets[0] + 1])):
                self._read_packet()
        if self._checker:
            self._checker.reset()
        codec = self._prepare_codec()
        return _DecodeRun(entry_point, codec, self._next_packet, stop_frame, last_packet, len(self.index.packets))

    def _prepare_codec(self) -> VideoCodecContext:
        codec = source = self._demuxer.stream.codec_context
        if source.name == "hevc":
            # Blocks that a damaged slice omits keep the contents of a pooled buffer, and a flush retains the pool.
            codec = av.CodecContext.create("hevc", "r")
            codec.extradata = source.extradata
            codec.colorspace, codec.color_range = source.colorspace, source.color_range
        if not codec.is_open:
            codec.thread_count = 1  # frame threads report an error on a later packet; slice threads conceal nothing
            codec.options = {"err_detect": "crccheck+explode"} if codec.name in _STRICT_ERROR_CODECS else {}
        return codec

    def _decode_through(self, run: _DecodeRun, frame_index: int, requested_frames: Container[int]) -> None:
        """Decode until every possible reference of `frame_index` is output, since error flags are set on output."""
        packet_index = self.index.frame_packets[frame_index]
        last_reference = self.index.packet_frames[run.first_packet : packet_index + 1].max()
        run.frames = {index: frame for index, frame in run.frames.items() if index >= frame_index}
        while run.last_output < last_reference and packet_index < run.first_damaged_packet and not run.is_drained:
            # A packet that yields no frame may hold the second field of the run's last frame.
            is_past_run = self._next_packet > run.last_packet
            is_finished = is_past_run and (self.index.packet_frames[self._next_packet :][:1] >= 0).all()
            packet = None if is_finished else self._read_packet()
            run.is_drained = packet is None
            is_intact = packet is None or self._check_packet(packet)
            frames = decode_with_packet_index(run.codec, packet, self._next_packet - 1)
            if (frames is None or not is_intact) and not self._is_leading_frame(run, self._next_packet - 1):
                run.mark_damaged(self._next_packet - 1)
            for frame in frames or ():
                self._record_output(run, frame, requested_frames)

    def _check_packet(self, packet: av.Packet) -> bool:
        if self._checker and not self._checker.is_intact(bytes(packet)):
            return False
        if not packet.is_corrupt:
            return True
        # Concatenated transport streams flag a packet just before the second one's keyframe, though nothing is lost.
        is_before_keyframe = self.index.packets["key"][self._next_packet : self._next_packet + 2].any()
        return bool(is_before_keyframe) and self._demuxer.stream.codec_context.name in _CONCEALING_CODECS

    def _is_leading_frame(self, run: _DecodeRun, packet_index: int) -> bool:
        """Return whether the packet is a leading frame of an open GOP: it lacks references and is not referenced."""
        frame = self.index.packet_frames[packet_index]
        if frame >= 0:
            return bool(frame < self.index.entry_points[1][run.entry_point])
        timestamps = self.index.packets["pts"]
        return run.last_output < 0 and bool(MISSING_VALUE < timestamps[packet_index] < timestamps[run.first_packet])

    def _record_output(self, run: _DecodeRun, frame: av.VideoFrame, requested_frames: Container[int]) -> None:
        packet_index = self._next_packet - 1 if frame.pts is None else frame.pts
        if self._is_leading_frame(run, packet_index):
            return
        if frame.is_corrupt or frame.decode_error_flags:
            run.mark_damaged(packet_index)
        frame_index = int(self.index.packet_frames[packet_index])
        if 0 <= run.last_output < frame_index - 1:  # the decoder dropped frames without an error
            run.mark_damaged(int(self.index.frame_packets[run.last_output + 1 : frame_index].min()))
        run.last_output = max(run.last_output, frame_index)
        if frame_index in requested_frames:
            run.frames[frame_index] = frame
