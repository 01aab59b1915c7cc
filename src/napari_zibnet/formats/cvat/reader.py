"""Reader for CVAT's XML 1.1: the tags, shapes and video tracks of a job, task or project."""

from collections import defaultdict
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from ...errors import FormatError
from ...tracks.spans import EMPTY_SPANS, Spans
from ...tracks.tools import UNREVIEWED_PREFIX
from ..base import FileLabels, ReadOptions, VideoEntry, append_omission_notes, get_media_stem
from ..field_names import format_examples, is_phase_field
from ..frame_mapping import FrameMapper, merge_adjacent_runs
from ..io.text import StreamOpener
from ..marks import MarkedSpan, MarkedTrack
from ..presence import convert_marks_to_labels
from .document import OUTSIDE_CODE, CvatAnnotations, CvatImages, CvatTrack, read_document
from .frames import CvatTask, parse_project_tasks

type MarksByLabel = dict[str, list[MarkedSpan]]


def is_root_tag(tag: str) -> bool:
    return tag == "annotations"


def read(path: Path, opener: StreamOpener, options: ReadOptions) -> list[VideoEntry]:
    meta, annotations_by_task = read_document(opener)
    tasks = parse_project_tasks(meta)
    if len(tasks) < 2:
        if len(annotations_by_task) > 1:
            raise FormatError("it holds several tasks, but does not describe them; export one task at a time.")
        task, annotations = CvatTask(meta), next(iter(annotations_by_task.values()), CvatAnnotations())
        if not (annotations.images.ids or annotations.tracks):
            _check_no_tag_labels(meta)
        build_labels = partial(_build_labels, meta, task, annotations, options)
        return [VideoEntry(get_media_stem(task.source) or None, build_labels)]
    if annotations_by_task.keys() - tasks.keys():
        raise FormatError("it holds several tasks, but not every annotation has a task id; export one task at a time.")
    entries, omissions = [], []
    for task_id, task in tasks.items():
        annotations = annotations_by_task.get(task_id, CvatAnnotations())
        if annotations.track_names or (options.gaps_absent and annotations.images.ids):
            video_hint = get_media_stem(task.source) or task.name
            entries.append(VideoEntry(video_hint or None, partial(_build_labels, meta, task, annotations, options)))
        else:
            omissions.append(f"Skipped the task {task.name!r}: it has no annotations, so perhaps nobody looked.")
    if not annotations_by_task:
        _check_no_tag_labels(meta)
    return append_omission_notes(entries, omissions)


def _parse_label_types(meta: Element) -> dict[str, str]:
    return {
        label.findtext("name", "").strip(): label.findtext("type", "any").strip()
        for label in meta.iterfind(".//labels/label")
        if label.find("parent") is None  # the points of a skeleton are not tools
    }


def _parse_phase_choices(meta: Element) -> dict[str, tuple[str, ...]]:
    """Return the declared values of each label's phase attribute."""
    return {
        label.findtext("name", "").strip(): tuple(attribute.findtext("values", "").strip().splitlines())
        for label in meta.iterfind(".//labels/label")
        for attribute in label.iterfind("attributes/attribute")
        if is_phase_field(attribute.findtext("name", "")) and attribute.findtext("input_type") in ("select", "radio")
    }


def _find_dropped_tag_labels(meta: Element, tracks: list[CvatTrack]) -> list[str]:
    """Return the labels without a track that may have been used as tags, which 'CVAT for video' omits."""
    tracked = {track.label for track in tracks}
    label_types = _parse_label_types(meta)
    return [name for name in label_types if label_types[name] in ("tag", "any") and name not in tracked]


def _check_no_tag_labels(meta: Element) -> None:
    """Raise if an export without annotations may have lost tags."""
    if dropped_labels := _find_dropped_tag_labels(meta, []):
        raise FormatError(_format_dropped_tags(dropped_labels))


def _format_dropped_tags(names: list[str]) -> str:
    return f"'CVAT for video' drops tags, so nothing is known of {format_examples(names)}. Export as 'CVAT for images'."


def _build_labels(
    meta: Element, task: CvatTask, annotations: CvatAnnotations, options: ReadOptions, mapper: FrameMapper
) -> FileLabels:
    names = list(_parse_label_types(meta))
    if annotations.images.ids:
        marks, reviewed_spans = _collect_image_marks(task, annotations.images, options, mapper)
    else:
        marks, reviewed_spans = _collect_track_marks(task, annotations.tracks, options, mapper)
        if dropped_labels := _find_dropped_tag_labels(meta, annotations.tracks):
            mapper.add_note(_format_dropped_tags(dropped_labels))
            names = [name for name in names if name not in dropped_labels]
    if any(name.startswith(UNREVIEWED_PREFIX) and name not in names for name in annotations.track_names):
        mapper.add_note("Left out CVAT's automatic annotations.")
    if annotations.occluded_shape_count:
        mapper.add_note(f"Shapes that are marked as occluded ({annotations.occluded_shape_count:,}) count as present.")
    phases = _parse_phase_choices(meta)
    names = list(dict.fromkeys([*names, *marks]))
    tracks = [MarkedTrack(name, marks.get(name, []), reviewed_spans, phases.get(name, ())) for name in names]
    return convert_marks_to_labels(tracks, options)


def _list_runs(starts: np.ndarray, stops: np.ndarray, content_codes: np.ndarray) -> list[tuple[int, ...]]:
    return list(zip(*(column.tolist() for column in merge_adjacent_runs(starts, stops, content_codes)), strict=True))


def _collect_image_marks(
    task: CvatTask, images: CvatImages, options: ReadOptions, mapper: FrameMapper
) -> tuple[MarksByLabel, Spans]:
    """Return the marks and the reviewed frames."""
    runs = _list_runs(*task.compute_image_spans(images, options, mapper), np.asarray(images.content_codes))
    marks: MarksByLabel = defaultdict(list)
    contents = list(images.code_by_content)
    for start, stop, content_code in runs:
        for name, attributes in contents[content_code]:
            marks[name].append(MarkedSpan(start, stop, attributes))
    return marks, Spans.union((start, stop) for start, stop, _ in runs)


def _count_sampled_frames(marks: MarksByLabel, step: int) -> int:
    """Return the number of frames with a shape if no shape lasts longer than `step` frames, else 0."""
    spans = {(mark.start, mark.stop) for label_marks in marks.values() for mark in label_marks}
    return len(spans) if all(stop - start <= step for start, stop in spans) else 0


def _collect_track_marks(
    task: CvatTask, tracks: list[CvatTrack], options: ReadOptions, mapper: FrameMapper
) -> tuple[MarksByLabel, Spans]:
    """Return the marks and the reviewed frames. A shape lasts until the next shape of its track."""
    marks: MarksByLabel = defaultdict(list)
    deleted_spans: list[tuple[int, int]] = []
    step, stop_frame = task.frame_step, task.get_stop_frame(tracks)
    reviewed_spans = task.get_assigned_spans(stop_frame)
    for track in tracks:
        order = np.argsort(track.frames, kind="stable")
        starts = np.asarray(track.frames)[order] - task.frame_offset
        content_codes = np.asarray(track.content_codes)[order]
        stops = np.r_[starts[1:], stop_frame][: len(starts)]
        if len(starts) == 1 and task.omits_closing_shape(int(starts[0]), stop_frame):
            stops = np.minimum(stops, starts + step)
        if track.has_interpolated_shapes:  # such a track lists every frame except the deleted ones
            is_skipping = (content_codes != OUTSIDE_CODE) & (stops > starts + step)
            deleted_spans += zip((starts + step)[is_skipping].tolist(), stops[is_skipping].tolist(), strict=True)
            stops = np.where(is_skipping, starts + step, stops)
        attributes = list(track.code_by_content)
        runs = [run for run in _list_runs(starts, stops, content_codes) if run[2] != OUTSIDE_CODE]
        marks[track.name] += [
            MarkedSpan(start, stop, track.attributes + attributes[code]) for start, stop, code in runs
        ]
    if deleted_spans:
        mapper.add_note("Frames that its tracks skip were deleted in CVAT, and stay unreviewed.")
    if reviewed_spans == EMPTY_SPANS:
        mapper.add_note("Its job holds only some frames of its range, and it does not say which.")
    elif task.is_job and (sampled_count := _count_sampled_frames(marks, step)):
        mapper.add_note(
            "Every track is one frame long, as in a ground-truth job, which shows only some frames of its range "
            "and does not say which. Export as 'CVAT for images' to list them."
        )
        if sampled_count > 1 and not options.gaps_absent:
            reviewed_spans = EMPTY_SPANS
    task.check_track_range(stop_frame, mapper)
    for name, items in marks.items():
        location = f"a track of {name}"
        marks[name] = [MarkedSpan(*mapper.map_frames(start, stop, location), values) for start, stop, values in items]
    reviewed_spans = reviewed_spans.subtract(Spans.union(deleted_spans))
    return marks, Spans.union(mapper.map_frames(start, stop, "its task") for start, stop, _ in reviewed_spans)
