"""Writer for CVAT's XML 1.1, with tags on each frame. The output is streamed, because it can reach gigabytes."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from ...tracks.spans import Spans
from ...tracks.tools import PREDICTED_PREFIX
from ..base import ExportContents, FilesBySuffix
from ..image_numbers import to_label_file_frames
from ..io.text import serialize_xml
from ..phase_marks import build_phase_tracks
from ..presence import build_human_tracks, build_predicted_tracks

_PHASE_ATTRIBUTE = "phase"
_CLOSING_TAG = b"</annotations>\n"
_IMAGES_PER_CHUNK = 1024


def write(contents: ExportContents) -> FilesBySuffix:
    return {"-cvat.xml": _iter_xml_chunks(contents)}


def _iter_xml_chunks(contents: ExportContents) -> Iterator[bytes]:
    tracks, phases = build_human_tracks(contents) | build_predicted_tracks(contents), build_phase_tracks(contents)
    yield serialize_xml(_build_header(contents, list(tracks), list(phases))).removesuffix(_CLOSING_TAG)
    tags = {_format_tag(name): spans for name, spans in tracks.items()}
    for name, phase_spans in phases.items():
        for phase in contents.phase_names:
            tags[_format_tag(name, phase)] = Spans.union(span[:2] for span in phase_spans if span[2] == phase)
    frame_count, (height, width) = contents.timebase.frame_count, contents.frame_size
    boundaries = [bounds for spans in tags.values() for bounds in (spans.starts, spans.stops)]
    edges = np.unique(np.concatenate([np.arange(0, frame_count, _IMAGES_PER_CHUNK), [frame_count], *boundaries]))
    presence_by_tag = {tag: spans.get_values_at(edges) >= 0 for tag, spans in tags.items()}
    for run_index, (start, stop) in enumerate(pairwise(edges.tolist())):
        tag_xml = "".join(tag for tag, is_present in presence_by_tag.items() if is_present[run_index])
        image_xml_suffix = f'width="{width}" height="{height}"' + (f">\n{tag_xml}  </image>\n" if tag_xml else " />\n")
        file_frames = to_label_file_frames(contents.timebase, np.arange(start, stop)).tolist()
        images = (
            f'  <image id="{frame}" name="frame_{file_frame:06}" {image_xml_suffix}'
            for frame, file_frame in enumerate(file_frames, start)
        )
        yield "".join(images).encode()
    yield _CLOSING_TAG


def _format_tag(label: str, phase: str | None = None) -> str:
    tag = Element("tag", label=label, source="auto" if label.startswith(PREDICTED_PREFIX) else "manual")
    if phase is not None:
        SubElement(tag, "attribute", name=_PHASE_ATTRIBUTE).text = phase
    indent(tag, level=2)
    return f"    {tostring(tag, 'unicode')}\n"


def _build_header(contents: ExportContents, tracks: Sequence[str], phases: Sequence[str]) -> Element:
    frame_count = contents.timebase.frame_count
    root = Element("annotations")
    SubElement(root, "version").text = "1.1"
    meta = SubElement(root, "meta")
    task = SubElement(meta, "task")
    _add_text_elements(task, name=contents.video_name, size=frame_count, mode="annotation")
    _add_text_elements(task, start_frame=0, stop_frame=frame_count - 1)
    labels = SubElement(task, "labels")
    for name in [*tracks, *phases]:
        label = SubElement(labels, "label")
        _add_text_elements(label, name=name, color=contents.colours.get(name, "#999999"), type="tag")
        attributes = SubElement(label, "attributes")
        if name in phases:
            attribute, choices = SubElement(attributes, "attribute"), contents.phase_names
            _add_text_elements(attribute, name=_PHASE_ATTRIBUTE, mutable=False, input_type="select")
            _add_text_elements(attribute, default_value=choices[0], values="\n".join(choices))
    SubElement(meta, "source").text = contents.file_name
    return root


def _add_text_elements(parent: Element, **value_by_tag: object) -> None:
    for tag, value in value_by_tag.items():
        SubElement(parent, tag).text = str(value)
