"""The packet table of an MP4 file, read from its header so that opening it does not read the media data."""

import struct
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from .container import Demuxer
from .index import PACKET_DTYPE

_CTTS_BOX_PATH = (b"mdia", b"minf", b"stbl", b"ctts")


def read_packet_table(demuxer: Demuxer, probe_table: np.ndarray) -> np.ndarray | None:
    """Return all packets, or None unless the header is complete and matches the demuxed `probe_table`."""
    stream = demuxer.stream
    entries = stream.index_entries
    if not len(probe_table) <= len(entries) == stream.frames:
        return None  # fragmented, or with an edit list that only the demuxer applies
    records = [(0, entry.timestamp, entry.pos, entry.size, entry.is_keyframe, entry.is_discard) for entry in entries]
    packets = np.array(records, PACKET_DTYPE)
    positions, sizes = packets["pos"], packets["size"]
    if (positions + sizes).max() > demuxer.size_bytes or not sizes.all() or (np.diff(positions) <= 0).any():
        return None
    with demuxer.open_bytes() as file:
        offsets = _read_composition_offsets(file, demuxer.size_bytes, stream.index, len(packets))
    if offsets is None:
        return None
    packets["dts"] += probe_table["dts"][0] - packets["dts"][0]
    packets["pts"] = packets["dts"] + offsets
    packets["pts"] += probe_table["pts"][0] - packets["pts"][0]
    columns = ["pts", "pos", "size"]
    return packets if (packets[columns][: len(probe_table)] == probe_table[columns]).all() else None


def _read_composition_offsets(file: BinaryIO, file_size: int, track_index: int, packet_count: int) -> np.ndarray | None:
    """Return each packet's pts minus its dts, which PyAV's index omits, or None if the `ctts` box is invalid."""
    tracks = [box for movie in _iter_boxes(file, (0, file_size), b"moov") for box in _iter_boxes(file, movie, b"trak")]
    if track_index >= len(tracks):
        return None
    boxes = [tracks[track_index]]
    for name in _CTTS_BOX_PATH:
        boxes = [child for parent in boxes for child in _iter_boxes(file, parent, name)]
    if not boxes:
        return np.zeros(packet_count, np.int64)
    start, stop = boxes[0]
    if not 8 <= stop - start <= 8 + 8 * packet_count:
        return None
    file.seek(start + 8)
    runs = np.frombuffer(file.read((stop - start - 8) // 8 * 8), ">i4").reshape(-1, 2).astype(np.int64)
    if (runs[:, 0] < 0).any() or runs[:, 0].sum() != packet_count:
        return None
    return np.repeat(runs[:, 1], runs[:, 0])


def _iter_boxes(file: BinaryIO, byte_range: tuple[int, int], name: bytes) -> Iterator[tuple[int, int]]:
    """Yield the payload (start, stop) of each box of type `name` within `byte_range`."""
    position, end = byte_range
    while position + 16 <= end:
        file.seek(position)
        length, box_type, large_size = struct.unpack(">I4sQ", file.read(16))
        header_size = 16 if length == 1 else 8
        length = {0: end - position, 1: large_size}.get(length, length)
        if length < header_size:
            return
        if box_type == name:
            yield position + header_size, min(position + length, end)
        position += length
