"""Invariants of every edit: phases never overlap, and adjudication preserves the first read."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from operator import attrgetter

import numpy as np

from ..errors import ZibnetError
from ..tracks.labels import NO_LABELS, LabelOrigin, LabelSource, LabelTrack, filter_origin_ids
from ..tracks.spans import ABSENT, EMPTY_SPANS, PRESENT, UNREVIEWED, combine_spans
from .history import EditHistory, LabelAddress, LabelWrite
from .layers import FIRST_READ_LAYER


def enforce_exclusive_phases(writes: Sequence[LabelWrite], phase_ids: Sequence[int]) -> list[LabelWrite]:
    """Return `writes`, extended so that all other phases are absent wherever one is written as present."""
    all_writes = [write for write in writes if write.address.track not in phase_ids]
    phase_writes = sorted((write for write in writes if write.address.track in phase_ids), key=attrgetter("address"))
    for (video_id, layer_id), group in groupby(phase_writes, lambda write: write.address[:2]):
        writes_by_track = {write.address.track: write for write in group}
        occupied = NO_LABELS
        for write in writes_by_track.values():
            present = _get_present_labels(write.labels)
            if overlap := present.intersect(occupied.states):
                raise ZibnetError(f"Two phases cannot both be present at frame {overlap.states.starts[0]}.")
            occupied = occupied.overlay(present)
        absent = LabelTrack(occupied.states.with_values(ABSENT), occupied.origins)
        for phase_id in phase_ids:
            address = LabelAddress(video_id, layer_id, phase_id)
            write = writes_by_track.get(phase_id, LabelWrite(address, EMPTY_SPANS, NO_LABELS))
            all_writes.append(LabelWrite(address, write.region.overlay(occupied.states), write.labels.overlay(absent)))
    return all_writes


def resolve_phase_overlaps(
    read: Mapping[int, LabelTrack], preferred: Mapping[int, LabelTrack], phase_ids: Sequence[int]
) -> dict[int, LabelTrack]:
    """Return `read` with at most one present phase per frame: the one whose origin in `preferred` is oldest.

    Both mappings are keyed by track id. The other phases become absent at that frame.
    """
    present = {phase: _get_present_labels(preferred.get(phase, NO_LABELS)) for phase in phase_ids}
    resolved = dict(read)
    for phase in phase_ids:
        for other, labels in present.items():
            if other == phase or phase not in resolved:
                continue
            is_older = combine_spans(_select_older_origin, labels.origins, present[phase].origins)
            overlap = _get_present_labels(resolved[phase]).intersect(is_older)
            resolved[phase] = LabelTrack(overlap.states.with_values(ABSENT), overlap.origins).overlay(resolved[phase])
    return resolved


def _get_present_labels(labels: LabelTrack) -> LabelTrack:
    return labels.intersect(labels.states.select_value(PRESENT))


def _select_older_origin(origin: np.ndarray, other_origin: np.ndarray) -> np.ndarray:
    """Return `origin` where `other_origin` is missing or newer, else UNREVIEWED. Origin ids increase with time."""
    return np.where((other_origin == UNREVIEWED) | (origin < other_origin), origin, UNREVIEWED)


def convert_to_adjudication(
    history: EditHistory, writes: Sequence[LabelWrite], origins: Mapping[int, LabelOrigin]
) -> tuple[list[LabelWrite], dict[int, LabelOrigin]]:
    """Return `writes` and `origins` marked as adjudicated, with the replaced labels copied to the first-read layer."""
    all_writes = list(writes)
    all_origins = {origin_id: replace(origin, source=LabelSource.ADJUDICATED) for origin_id, origin in origins.items()}
    for write in (write for write in writes if len(write.region)):
        first_read_address = write.address._replace(layer=FIRST_READ_LAYER.id)
        replaced = history.read_labels(write.address, *write.region.extent).intersect(write.region)
        replaced_origins = history.get_origins([replaced])
        adjudicated = replaced.select_frames_by_origin(filter_origin_ids([LabelSource.ADJUDICATED], replaced_origins))
        already_copied = history.read_labels(first_read_address, *write.region.extent).states
        first_read = replaced.subtract(adjudicated).subtract(already_copied)
        new_origin_ids = {old: new for new, old in enumerate(replaced_origins, max(all_origins, default=0) + 1)}
        all_origins |= {new_origin_ids[old_id]: origin for old_id, origin in replaced_origins.items()}
        all_writes.append(LabelWrite(first_read_address, first_read.states, first_read.remap_origins(new_origin_ids)))
    return all_writes, all_origins
