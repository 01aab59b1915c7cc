"""Writer for Label Studio's timeline labels and their labeling config."""

import json
from math import ceil
from typing import Any
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from ...tracks.spans import Spans
from ...tracks.timebase import Timebase
from ...tracks.tools import PREDICTED_PREFIX
from ..base import ExportContents, FilesBySuffix
from ..phase_marks import PhaseSpan, list_phase_spans
from ..presence import build_human_tracks, build_predicted_tracks
from .reader import PHASE_CONTROL, ZIBNET_VIEW_CLASS

_TASK_SUFFIX, _CONFIG_SUFFIX = "-label-studio.json", "-label-studio-config.xml"
_TOOLS_CONTROL = "tools"


def write(contents: ExportContents) -> FilesBySuffix:
    start_delay = contents.get_start_delay()
    rate = _choose_lossless_rate(contents.timebase, start_delay)
    human, predicted = build_human_tracks(contents), build_predicted_tracks(contents)
    frame_edges = _compute_frame_edges(contents.timebase, start_delay, rate)

    phase_spans = list_phase_spans(contents, predicted=True)
    predicted_phases = [(start, stop, PREDICTED_PREFIX + phase) for start, stop, phase in phase_spans]

    def build_regions(tracks: dict[str, Spans], phases: list[PhaseSpan]) -> list[dict[str, Any]]:
        spans = [(_TOOLS_CONTROL, start, stop, name) for name, track in tracks.items() for start, stop, _ in track]
        spans += [(PHASE_CONTROL, *span) for span in phases]
        return [
            {
                "id": f"r{index}",
                "type": "timelinelabels",
                "from_name": control,
                "to_name": "video",
                "value": {
                    "ranges": [{"start": int(frame_edges[start]) + 1, "end": int(frame_edges[stop])}],
                    "timelinelabels": [name],
                },
            }
            for index, (control, start, stop, name) in enumerate(spans)
        ]

    predicted_regions = build_regions(predicted, predicted_phases)
    task = {
        "data": {"video": quote(contents.file_name), "fps": rate},
        "annotations": [{"result": build_regions(human, list_phase_spans(contents))}],
        "predictions": [{"model_version": "zibnet", "result": predicted_regions}] if predicted_regions else [],
    }
    view = Element("View", className=ZIBNET_VIEW_CLASS)
    phase_labels = [*contents.phase_names, *dict.fromkeys(name for _, _, name in predicted_phases)]
    for control, names in {_TOOLS_CONTROL: [*human, *predicted], PHASE_CONTROL: phase_labels}.items():
        if names:
            choices = SubElement(view, "TimelineLabels", name=control, toName="video")
            for name in names:
                SubElement(choices, "Label", value=name, background=contents.colours.get(name, "#999999"))
    SubElement(view, "Video", name="video", value="$video", frameRate=str(rate))
    indent(view)
    return {_TASK_SUFFIX: json.dumps([task], indent=1).encode(), _CONFIG_SUFFIX: tostring(view, "unicode").encode()}


def _compute_frame_edges(timebase: Timebase, start_delay: float, rate: float) -> np.ndarray:
    """Return, for each frame edge, the first 0-based Label Studio frame at or after it."""
    return np.ceil((timebase.frame_edges + start_delay - 0.0005) * rate - 1e-9).astype(np.int64)


def _choose_lossless_rate(timebase: Timebase, start_delay: float) -> float:
    """Return the video's frame rate, or a higher rate if unevenly spaced frames would not survive a round trip.

    The rate is at least 1, because Label Studio inverts a lower `frameRate`.
    """
    rate = round(timebase.fps * ceil(round(1 / timebase.fps, 6)), 3)
    edge_seconds = _compute_frame_edges(timebase, start_delay, rate) / rate - start_delay
    round_trip_frames = timebase.time_to_edge_index(edge_seconds)
    if np.array_equal(round_trip_frames, np.arange(len(round_trip_frames))):
        return rate
    return float(np.ceil(1 / np.diff(timebase.frame_edges).min() - 1e-6))
