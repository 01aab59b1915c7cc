"""Serialization of arrays to database blobs. The byte layout is part of the project format and must not change."""

import zlib

import numpy as np

from ..tracks.labels import LabelTrack
from ..tracks.spans import Spans


def pack_integers(integers: np.ndarray) -> bytes:
    return zlib.compress(integers.astype("<i8").tobytes(), 1)


def unpack_integers(packed: bytes) -> np.ndarray:
    return np.frombuffer(zlib.decompress(packed), "<i8")


def pack_deltas(integers: np.ndarray) -> bytes:
    return pack_integers(np.diff(integers, prepend=0))


def unpack_deltas(packed: bytes) -> np.ndarray:
    return unpack_integers(packed).cumsum()


def pack_spans(spans: Spans) -> bytes:
    return pack_integers(spans.table)


def unpack_spans(packed: bytes) -> Spans:
    return Spans.from_rows(unpack_integers(packed))


def pack_labels(labels: LabelTrack) -> bytes:
    starts, stops, states, origins = labels.table.T
    return pack_integers(np.column_stack([starts, stops, origins * 2 + states]))


def unpack_labels(packed: bytes) -> LabelTrack:
    starts, stops, values = unpack_integers(packed).reshape(-1, 3).T
    origins, states = np.divmod(values, 2)
    return LabelTrack.from_rows(np.column_stack([starts, stops, states, origins]))
