"""Detection of H.264 and HEVC packet corruption that FFmpeg's decoders report with neither an error nor a flag."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_START_CODE = b"\0\0\1"
_FORBIDDEN_BYTES = re.compile(rb"\x00\x00[\x00\x02]")  # emulation prevention excludes these from a NAL unit
_MAX_TRAILING_ZEROS = 4  # zero bytes may precede a start code, and some muxers retain them
_H264_SLICE, _H264_IDR_SLICE, _H264_SPS, _H264_PPS = 1, 5, 7, 8
_H264_HIGH_PROFILES = {44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244}
_HEVC_FIRST_NON_SLICE = 32


class _BitReader:
    """Reads the start of an H.264 NAL unit's payload. Raises ValueError past its end."""

    def __init__(self, unit: bytes, byte_count: int) -> None:
        payload = unit[1:byte_count].replace(b"\0\0\3", b"\0\0")
        self._value, self._bits_left = int.from_bytes(payload), 8 * len(payload)

    def read_bits(self, bit_count: int) -> int:
        self._bits_left -= bit_count
        return self._value >> self._bits_left & (1 << bit_count) - 1

    def read_golomb(self) -> int:
        zero_count = 0
        while not self.read_bits(1):
            zero_count += 1
        return (1 << zero_count) - 1 + self.read_bits(zero_count)

    def skip_scaling_list(self, size: int) -> None:
        scale = 8
        for _ in range(size):
            code = self.read_golomb()
            scale = (scale + ((code + 1) // 2 if code % 2 else -code // 2)) % 256
            if not scale:
                return


class _SequenceParameters(NamedTuple):
    frame_num_bits: int
    has_colour_plane_id: bool
    allows_gaps: bool


def _parse_sps(unit: bytes) -> tuple[int, _SequenceParameters]:
    """Return the id and the fields of a sequence parameter set (H.264, section 7.3.2.1.1)."""
    bits = _BitReader(unit, len(unit))
    profile, sps_id, has_colour_plane_id = bits.read_bits(24) >> 16, bits.read_golomb(), False
    if profile in _H264_HIGH_PROFILES:
        is_444 = bits.read_golomb() == 3
        has_colour_plane_id = is_444 and bool(bits.read_bits(1))
        bits.read_golomb()  # luma bit depth
        bits.read_golomb()  # chroma bit depth
        if bits.read_bits(2) & 1:
            for list_index in range(12 if is_444 else 8):
                if bits.read_bits(1):
                    bits.skip_scaling_list(16 if list_index < 6 else 64)
    frame_num_bits, order_count_type = bits.read_golomb() + 4, bits.read_golomb()
    if frame_num_bits > 16:
        raise ValueError(f"frame_num has {frame_num_bits} bits, but at most 16 are allowed")
    if order_count_type == 0:
        bits.read_golomb()
    elif order_count_type == 1:
        bits.read_bits(1)
        bits.read_golomb()
        bits.read_golomb()
        for _ in range(bits.read_golomb()):
            bits.read_golomb()
    bits.read_golomb()  # max_num_ref_frames
    return sps_id, _SequenceParameters(frame_num_bits, has_colour_plane_id, bool(bits.read_bits(1)))


class BitstreamChecker:
    """Validates the packets of one stream, in decoding order. `codec_name` is "h264" or "hevc"."""

    def __init__(self, codec_name: str, extradata: bytes) -> None:
        self._is_h264 = codec_name == "h264"
        self._length_bytes = 0  # of a NAL unit's length prefix; 0 where start codes separate the units
        self._sequence_parameters: dict[int, _SequenceParameters] = {}
        self._sps_ids: dict[int, int] = {}  # by PPS id
        self._frame_num: int | None = None  # of the last reference frame
        if extradata.startswith(b"\1"):
            self._length_bytes = int.from_bytes(extradata[4:5] if self._is_h264 else extradata[21:22]) % 4 + 1
        if self._is_h264:
            for unit in _split_avcc(extradata) if self._length_bytes else extradata.split(_START_CODE)[1:]:
                self._check_h264_unit(unit)

    def reset(self) -> None:
        """Discard the last `frame_num`. Call this after a seek."""
        self._frame_num = None

    def is_intact(self, packet: bytes) -> bool:
        """Return False if `packet` is malformed, or if a preceding reference frame was lost."""
        units = self._split_units(packet)
        return all(
            self._check_h264_unit(unit.rstrip(b"\0")) if self._is_h264 else _check_hevc_unit(unit) for unit in units
        )

    def _split_units(self, packet: bytes) -> Iterator[bytes]:
        if not self._length_bytes:
            yield from packet.split(_START_CODE)[1:]
            return
        offset = 0
        while (start := offset + self._length_bytes) < len(packet):
            offset = start + int.from_bytes(packet[offset:start])
            yield packet[start:offset]

    def _check_h264_unit(self, unit: bytes) -> bool:
        unit_type = unit[0] & 0x1F if unit else None
        try:
            if unit_type == _H264_SPS:
                sps_id, parameters = _parse_sps(unit)
                self._sequence_parameters[sps_id] = parameters
            elif unit_type == _H264_PPS:
                bits = _BitReader(unit, 16)
                pps_id = bits.read_golomb()
                self._sps_ids[pps_id] = bits.read_golomb()
            elif unit_type in (_H264_SLICE, _H264_IDR_SLICE):
                return self._check_frame_num(unit) and not _FORBIDDEN_BYTES.search(unit)
        except ValueError, KeyError:
            return False
        return True

    def _check_frame_num(self, unit: bytes) -> bool:
        """Return False for a gap in `frame_num`, which the decoder fills with copies of the last reference frame."""
        bits = _BitReader(unit, 32)
        bits.read_golomb()  # first_mb_in_slice
        bits.read_golomb()  # slice_type
        parameters = self._sequence_parameters[self._sps_ids[bits.read_golomb()]]
        bits.read_bits(2 * parameters.has_colour_plane_id)
        previous, frame_num = self._frame_num, bits.read_bits(parameters.frame_num_bits)
        if unit[0] & 0x60:  # nal_ref_idc
            self._frame_num = frame_num
        if previous is None or unit[0] & 0x1F == _H264_IDR_SLICE or parameters.allows_gaps:
            return True
        return (frame_num - previous) % (1 << parameters.frame_num_bits) <= 1


def _check_hevc_unit(padded_unit: bytes) -> bool:
    """Return False for a slice that ends early: the HEVC decoder, unlike the H.264 decoder, does not report it."""
    unit = padded_unit.rstrip(b"\0")
    if not unit or unit[0] >> 1 >= _HEVC_FIRST_NON_SLICE:
        return True
    return len(padded_unit) - len(unit) <= _MAX_TRAILING_ZEROS and not _FORBIDDEN_BYTES.search(unit)


def _split_avcc(extradata: bytes) -> Iterator[bytes]:
    """Yield the sequence and then the picture parameter sets of an AVCDecoderConfigurationRecord."""
    offset = 5
    for count_mask in (0x1F, 0xFF):
        count = int.from_bytes(extradata[offset : offset + 1]) & count_mask
        offset += 1
        for _ in range(count):
            start = offset + 2
            offset = start + int.from_bytes(extradata[offset:start])
            yield extradata[start:offset]
