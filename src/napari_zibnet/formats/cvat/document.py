"""Single-pass parser for CVAT's XML, which keeps a few integers per image and per track shape."""

import re
from array import array
from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial
from xml.etree.ElementTree import Element

from ...tracks.tools import UNREVIEWED_PREFIX
from ..base import get_media_stem
from ..io.text import StreamOpener, stream_xml
from ..marks import MarkAttribute

type MarkAttributes = tuple[MarkAttribute, ...]
NO_FRAME_NUMBER, OUTSIDE_CODE = -1, -1
_FRAME_NAME_PATTERN = re.compile(r"frame_(\d{6,15})")
_create_array = partial(array, "q")


@dataclass
class CvatImages:
    ids: array = field(default_factory=_create_array)
    frames: array = field(default_factory=_create_array)  # in names such as frame_000250, or NO_FRAME_NUMBER
    image_names: list[str] = field(default_factory=list)  # empty if all are named as a video's frames
    content_codes: array = field(default_factory=_create_array)  # each image's value in `code_by_content`
    code_by_content: dict[tuple[tuple[str, MarkAttributes], ...], int] = field(default_factory=dict)

    def add_image(self, image: Element, shapes: list[Element]) -> None:
        name = image.get("name", "")
        frame_match = _FRAME_NAME_PATTERN.fullmatch(name)
        if self.image_names or (name and not frame_match):
            self.image_names += [f"frame_{frame:06}" for frame in self.frames[len(self.image_names) :]]
            self.image_names.append(get_media_stem(name))
            frame_match = _FRAME_NAME_PATTERN.fullmatch(self.image_names[-1])
        self.ids.append(int(image.attrib["id"]))
        self.frames.append(int(frame_match[1]) if frame_match else NO_FRAME_NUMBER)
        visible_shapes = [shape for shape in shapes if not _is_outside(shape)]
        content = tuple([(_get_track_name(shape), _parse_attributes(shape)) for shape in visible_shapes])
        self.content_codes.append(self.code_by_content.setdefault(content, len(self.code_by_content)))


@dataclass
class CvatTrack:
    """The shapes of one track."""

    name: str
    label: str
    attributes: MarkAttributes = ()  # of the whole track
    frames: array = field(default_factory=_create_array)
    content_codes: array = field(default_factory=_create_array)  # values in `code_by_content`, or OUTSIDE_CODE
    code_by_content: dict[MarkAttributes, int] = field(default_factory=dict)
    has_interpolated_shapes: bool = False

    def add_shapes(self, children: list[Element]) -> None:
        self.attributes += _parse_attributes(children)
        for shape in children:
            if "frame" in shape.attrib:
                content_code = self.code_by_content.setdefault(_parse_attributes(shape), len(self.code_by_content))
                self.frames.append(int(shape.attrib["frame"]))
                self.content_codes.append(OUTSIDE_CODE if _is_outside(shape) else content_code)
                self.has_interpolated_shapes |= shape.get("keyframe") == "0"


@dataclass
class CvatAnnotations:
    """The annotations of one task."""

    images: CvatImages = field(default_factory=CvatImages)
    tracks: list[CvatTrack] = field(default_factory=list)
    occluded_shape_count: int = 0

    @property
    def track_names(self) -> set[str]:
        image_track_names = {name for content in self.images.code_by_content for name, _ in content}
        return image_track_names | {track.name for track in self.tracks}


def read_document(opener: StreamOpener) -> tuple[Element, dict[str | None, CvatAnnotations]]:
    """Return the `meta` element and the annotations by task id, which is None except in a project's export."""
    meta, open_track = Element("meta"), None
    annotations_by_task: dict[str | None, CvatAnnotations] = defaultdict(CvatAnnotations)
    for element, children in stream_xml(opener, chunked_tag="track"):
        if element.tag == "meta":
            meta = element
        elif element.tag in ("image", "track"):
            annotations = annotations_by_task[element.get("task_id")]
            annotations.occluded_shape_count += [shape.get("occluded") for shape in children].count("1")
            if element.tag == "image":
                annotations.images.add_image(element, children)
                continue
            if element is not open_track:
                annotations.tracks.append(CvatTrack(_get_track_name(element), element.get("label", "")))
                open_track = element
            annotations.tracks[-1].add_shapes(children)
    return meta, dict(annotations_by_task)


def _is_outside(shape: Element) -> bool:
    """Return whether `shape` is out of view. A skeleton is outside if all of its points are."""
    points = shape.findall("points") if shape.tag == "skeleton" else []
    return shape.get("outside") == "1" or (bool(points) and all(point.get("outside") == "1" for point in points))


def _get_track_name(element: Element) -> str:
    """Return the label, prefixed as unreviewed if one of CVAT's models created the annotation."""
    label = element.get("label", "")
    return UNREVIEWED_PREFIX + label if element.get("source") == "auto" else label


def _parse_attributes(children: Element | list[Element]) -> MarkAttributes:
    if not len(children):
        return ()
    pairs = ((child.get("name", ""), child.text or "") for child in children if child.tag == "attribute")
    return tuple(MarkAttribute(name, value) for name, value in pairs if value != "__undefined__")
