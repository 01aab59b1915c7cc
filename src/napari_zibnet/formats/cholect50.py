"""Reader for CholecT50's JSON: the instruments in the triplets of each second."""

from pathlib import Path
from typing import Any

import numpy as np

from ..errors import FormatError
from ..tracks.spans import ABSENT, Spans
from .base import FileLabels, ReadOptions, VideoEntry
from .frame_mapping import FrameMapper
from .image_numbers import NO_IMAGE, find_image_frames

_NO_INSTRUMENT_ID = -1


def is_document(document: Any) -> bool:
    return isinstance(document, dict) and "categories" in document and isinstance(document.get("annotations"), dict)


def read(path: Path, document: dict[str, Any], options: ReadOptions) -> list[VideoEntry]:
    name_by_id = {int(instrument_id): str(name) for instrument_id, name in document["categories"]["instrument"].items()}
    rate = float(document.get("fps", 1))
    ids_by_second = {
        int(second): {int(vector[1]) for vector in vectors} for second, vectors in document["annotations"].items()
    }
    for second, ids in ids_by_second.items():
        if unknown_ids := ids - name_by_id.keys() - {_NO_INSTRUMENT_ID}:
            raise FormatError(f"second {second} has instrument id {min(unknown_ids)}, which 'categories' lacks.")

    def build_labels(mapper: FrameMapper) -> FileLabels:
        if mapper.timebase.image_numbers is None:
            spans = {second: mapper.map_sample(second, rate, f"second {second}") for second in ids_by_second}
        else:
            frames = find_image_frames(mapper, np.array(list(ids_by_second), np.int64), "key").tolist()
            pairs = zip(ids_by_second, frames, strict=True)
            spans = {key: (frame, frame + 1) for key, frame in pairs if frame != NO_IMAGE}
        states, absent = {}, Spans.union(spans.values(), ABSENT)
        for instrument_id, name in name_by_id.items():
            present = Spans.union(span for key, span in spans.items() if instrument_id in ids_by_second[key])
            states[name] = present.overlay(absent)
        return FileLabels.from_states(states, ["Read only its instruments: not its verbs, targets or phases."])

    return [VideoEntry(None, build_labels)]
