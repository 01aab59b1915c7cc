"""Reader for Label Studio's timeline labels, whose frame ranges are 1-based, inclusive and at the config's rate."""

import re
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit
from xml.etree.ElementTree import Element

from ...errors import FormatError, Remedy
from ...text import format_count
from ...tracks.spans import PRESENT, Spans
from ...tracks.tools import PHASE_GROUP_NAME
from ...video.container import has_video_suffix
from ..base import FileLabels, ReadOptions, VideoEntry, append_omission_notes, get_media_directory_name, get_media_stem
from ..field_names import create_ambiguity_error, is_metadata_field, is_phase_field
from ..frame_mapping import END_TOLERANCE_FRAMES, FrameMapper
from ..io.file_names import find_file
from ..io.text import create_opener, parse_xml, read_bytes, read_root_tag
from ..marks import MarkAttribute, MarkedSpan, MarkedTrack
from ..media_clock import MediaClock
from ..presence import convert_marks_to_labels

_DEFAULT_FPS = 24
PHASE_CONTROL = "phase"
ZIBNET_VIEW_CLASS = "zibnet"  # marks a config written by zibnet, in which an empty tool timeline means absent


def is_document(document: Any) -> bool:
    tasks = document if isinstance(document, list) else [document]
    is_webhook = isinstance(document, dict) and isinstance(document.get("annotation"), dict)
    return is_webhook or all(isinstance(task, dict) and isinstance(task.get("data"), dict) for task in tasks)


def list_config_candidates(path: Path) -> list[Path]:
    """Return the existing files whose names match the labeling config of the export at `path`."""
    candidates = (path.with_name(name) for name in (f"{path.stem}-config.xml", f"{path.stem}.xml"))
    return list(filter(None, map(find_file, candidates)))


def is_config(path: Path) -> bool:
    """Return whether `path` is a labeling config, as opposed to other XML with a matching name."""
    try:
        return read_root_tag(create_opener(path)) == "View"
    except FormatError, OSError:
        return False


def read(path: Path, document: Any, options: ReadOptions) -> list[VideoEntry]:
    if isinstance(document, dict) and "annotation" in document:  # as sent to a webhook
        data = document.get("task", {}).get("data", {})
        document = {"data": data, "annotations": [document["annotation"]], "project": document.get("project")}
    sidecar_config = next(map(read_bytes, filter(is_config, list_config_candidates(path))), b"")
    entries, tasks = [], document if isinstance(document, list) else [document]
    for task in tasks:
        project = task["project"] if isinstance(task.get("project"), dict) else task
        config = (project.get("label_config") or sidecar_config).strip()
        view = parse_xml(config) if config else Element("View")
        annotations = [annotation for annotation in task.get("annotations", []) if not annotation.get("was_cancelled")]
        annotations = [annotation for annotation in annotations if annotation.get("ground_truth")] or annotations
        video_reference = _find_video_reference(task["data"], view)
        video_hint = get_media_stem(video_reference)
        if len(annotations) > 1:
            raise FormatError(f"the task for {video_hint!r} has several annotations; mark one as ground truth.")
        if annotations:
            rate = _normalize_rate(options.fps or _find_configured_rate(view, task["data"]) or options.fallback_fps)
            build_labels = partial(_build_labels, annotations[0]["result"], view, rate, options)
            directory_name = get_media_directory_name(video_reference)
            entries.append(VideoEntry(video_hint or None, build_labels, video_directory=directory_name))
    if len(entries) > 1 and not all(entry.video_hint for entry in entries):
        raise FormatError("one of its tasks names no video. Put the labeling config beside it as NAME.xml.")
    skipped_count = len(tasks) - len(entries)
    omissions = [f"Skipped {format_count(skipped_count, 'task')} with no annotation."] if skipped_count else []
    return append_omission_notes(entries, omissions)


def _find_video_reference(data: dict[str, Any], view: Element) -> str:
    """Return the task's video path, or "" if ambiguous. Without a config that names the data key, suffixes decide."""
    files = {key: _parse_file_reference(value) for key, value in data.items() if isinstance(value, str)}
    configured_keys = [video.get("value", "").removeprefix("$") for video in view.iter("Video")]
    configured_files = [files[key] for key in (*configured_keys, "video") if key in files][:1]
    video_files = [file for file in files.values() if has_video_suffix(Path(file))]
    candidates = configured_files or video_files or list(files.values())
    return candidates[-1] if len(set(map(get_media_stem, candidates))) == 1 else ""


def _parse_file_reference(reference: str) -> str:
    """Return the file path in a path, a signed or plain URL, or a Label Studio local-file or upload link."""
    if "://" in reference or "/?" in reference:
        url = urlsplit(reference)
        reference = parse_qs(url.query).get("d", [url.path])[0]
    # Label Studio puts eight hex digits before the name of an upload.
    return re.sub(r"(upload/(\d+/)?)[0-9a-f]{8}-", r"\1", unquote(reference))


def _find_configured_rate(view: Element, data: dict[str, Any]) -> float | None:
    """Return the config's frame rate, or None if unknown. A task's `fps` applies only if the config refers to it."""
    video = view.find(".//Video")
    if video is None:
        return None
    rate_attribute = {key.lower(): value for key, value in video.items()}.get("framerate", "")
    if rate_attribute.startswith("$") and rate_attribute[1:] not in data:
        return None
    try:
        rate = float(data[rate_attribute[1:]] if rate_attribute.startswith("$") else rate_attribute)
    except TypeError, ValueError:
        return _DEFAULT_FPS  # as Label Studio does for 0 and for non-numeric values
    return (rate if 0 < rate < 1e6 else None) if rate else _DEFAULT_FPS


def _normalize_rate(rate: float | None) -> float | None:
    """Return frames per second. Label Studio reads a `frameRate` below 1 as seconds per frame."""
    return 1 / rate if rate and rate < 1 else rate


def _infer_frame_rate(regions: list[Any], clock: MediaClock, mapper: FrameMapper) -> float:
    """Return the video's rate if a region ends on its last frame and the default rate cannot apply, else raise."""
    timebase, start_delay = mapper.timebase, clock.media_starts[0]
    last_frame = max((float(span["end"]) for region in regions for span in region["value"]["ranges"]), default=0)
    excess_frame_count = last_frame - timebase.frame_count - round(start_delay * timebase.fps)
    max_default_frame = (start_delay + timebase.duration) * _DEFAULT_FPS + END_TOLERANCE_FRAMES
    is_default_ruled_out = last_frame > max_default_frame or round(timebase.fps, 3) == _DEFAULT_FPS
    if not (0 <= excess_frame_count <= END_TOLERANCE_FRAMES and is_default_ruled_out):
        raise FormatError(
            f"Label Studio counts frames at the rate in its labeling config ({_DEFAULT_FPS} if that names none), "
            "and the config is neither in this export nor beside it as NAME.xml.",
            Remedy.SPECIFY_RATE,
        )
    mapper.add_note(
        f"It states no rate. Took the video's {timebase.fps:.4g} a second, as a region ends on its last frame."
    )
    return timebase.fps


def _get_values_by_alias(controls: list[Element], result: dict[str, Any]) -> dict[str, str]:
    """Return the config's label and choice values, keyed by what a result stores: the alias, or else the value."""
    controls = [control for control in controls if control.get("name") == result.get("from_name")] or controls
    choices = [choice for control in controls for choice in control.iter() if choice.tag in ("Label", "Choice")]
    values = {choice.get("value", ""): choice.get("value", "") for choice in choices}
    return values | {choice.attrib["alias"]: choice.get("value", "") for choice in choices if choice.get("alias")}


def _parse_control_values(result: dict[str, Any], view: Element) -> list[MarkAttribute]:
    """Return the answers in the `result` of a control that is not a timeline."""
    result_type, value = result.get("type", ""), result.get("value", {})
    if result_type == "textarea":
        return [MarkAttribute("comment", str(text)) for text in value.get("text", ())]
    value_by_alias = _get_values_by_alias([*view.iter("Choices"), *view.iter("Taxonomy")], result)
    raw_value = value.get(result_type, value.get("labels", result_type))
    items = raw_value if isinstance(raw_value, list) else [raw_value]
    # A taxonomy's answer is the path to its leaf.
    answers = [str(item[-1] if isinstance(item, list) else item) for item in items]
    field = result.get("from_name", result_type)
    return [MarkAttribute(field, value_by_alias.get(answer, answer)) for answer in answers]


def _build_labels(
    results: list[Any], view: Element, rate: float | None, options: ReadOptions, mapper: FrameMapper
) -> FileLabels:
    regions = [result for result in results if "timelinelabels" in result.get("value", ())]
    if results and not regions:
        raise FormatError("its annotation holds no timeline labels.")
    clock = mapper.create_clock()
    rate = rate or _infer_frame_rate(regions, clock, mapper)
    region_ids = {region["id"] for region in regions if "id" in region}
    attributes_by_region: dict[str, list[MarkAttribute]] = defaultdict(list)
    notes = []
    for result in results:
        if "timelinelabels" in result.get("value", ()) or not (answers := _parse_control_values(result, view)):
            continue
        field = answers[0].field
        if result.get("id") in region_ids:
            attributes_by_region[result["id"]] += answers
        elif is_metadata_field(field) or options.is_ignored(field):
            notes.append(f"Ignored {field!r}.")
        else:
            raise create_ambiguity_error(f"the control {field!r}", field, [answer.value for answer in answers])

    controls = list(view.iter("TimelineLabels"))
    used_controls = {region.get("from_name") for region in regions}
    marks: dict[str, list[MarkedSpan]] = {}
    phase_marks: list[MarkedSpan] = []
    phases: list[str] = []
    is_empty_timeline_absent = len(controls) == 1 or view.get("className") == ZIBNET_VIEW_CLASS or options.gaps_absent
    for control in controls:
        names = [label.get("value", "") for label in control.iter("Label")]
        if is_phase_field(control.get("name", "")):
            phases += names
        elif is_empty_timeline_absent or control.get("name") in used_controls:
            marks |= {name: [] for name in names}
        else:
            notes.append(f"Skipped the timeline {control.get('name')!r}: it is empty, so perhaps nobody looked.")
    for region in regions:
        value_by_alias = _get_values_by_alias(controls, region)
        if not region["value"]["timelinelabels"]:
            raise FormatError("one of its regions has no label.")
        for stored_value in map(str, region["value"]["timelinelabels"]):
            # An unknown label may be an alias missing from the config, whose tool would be read as absent.
            if value_by_alias and stored_value not in value_by_alias:
                raise FormatError(f"its label {stored_value!r} is not in the labeling config; use its own config.")
            name = value_by_alias.get(stored_value, stored_value)
            for span in region["value"]["ranges"]:
                start, stop = (float(span["start"]) - 1) / rate, float(span["end"]) / rate
                frames = mapper.find_media_frames(clock, start, stop, f"a region of {name}")
                region_attributes = tuple(attributes_by_region.get(region.get("id"), ()))
                if is_phase_field(region.get("from_name", "")):
                    phase_marks.append(MarkedSpan(*frames, (MarkAttribute(PHASE_CONTROL, name), *region_attributes)))
                else:
                    marks.setdefault(name, []).append(MarkedSpan(*frames, region_attributes))
    full_span = Spans.from_interval(0, mapper.timebase.frame_count, PRESENT)
    tracks = [MarkedTrack(name, label_marks, full_span) for name, label_marks in marks.items()]
    if phases or phase_marks:
        tracks.append(MarkedTrack(PHASE_GROUP_NAME, phase_marks, full_span, tuple(phases)))
    return convert_marks_to_labels(tracks, options, notes)
