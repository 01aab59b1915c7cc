"""Reader and writer for ELAN's .eaf files: one tier per tool, with times in whole milliseconds."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from mimetypes import guess_type
from pathlib import Path
from urllib.parse import quote, unquote
from xml.etree.ElementTree import Element, SubElement

from ..errors import FormatError
from ..tracks.spans import PRESENT, Spans
from .base import ExportContents, FileLabels, FilesBySuffix, ReadOptions, VideoEntry, get_media_stem
from .field_names import create_ambiguity_error, format_examples, is_metadata_field, is_phase_field
from .frame_mapping import FrameMapper
from .io.text import StreamOpener, parse_xml, read_bytes, serialize_xml
from .marks import VALUE_FIELD, MarkAttribute, MarkedSpan, MarkedTrack, parse_state_value
from .phase_marks import build_phase_tracks
from .presence import build_human_tracks, build_predicted_tracks, convert_marks_to_labels

_FILE_SUFFIX, _ROOT_TAG = ".eaf", "ANNOTATION_DOCUMENT"
_PRESENCE_TIER_TYPE, _PHASE_TIER_TYPE = "presence", "phases"
_LANGUAGE = "und"  # undetermined
_SCHEMA_ATTRIBUTES = {
    "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
    "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
}


def write(contents: ExportContents) -> FilesBySuffix:
    now = datetime.now(UTC).isoformat(timespec="seconds")
    root = Element(_ROOT_TAG, _SCHEMA_ATTRIBUTES, AUTHOR="", DATE=now, FORMAT="3.0", VERSION="3.0")
    header = SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    # Only the file's name: a directory's name can identify a patient.
    url, mime_type = "./" + quote(contents.file_name), guess_type(contents.file_name)[0] or "video/*"
    SubElement(header, "MEDIA_DESCRIPTOR", MEDIA_URL=url, MIME_TYPE=mime_type, RELATIVE_MEDIA_URL=url)
    time_order = SubElement(root, "TIME_ORDER")
    slots: list[tuple[int, str]] = []
    presence, phases = build_human_tracks(contents) | build_predicted_tracks(contents), build_phase_tracks(contents)
    tiers = {name: [(start, stop, name) for start, stop, _ in track] for name, track in presence.items()} | phases
    for name, spans in tiers.items():
        tier_type = _PHASE_TIER_TYPE if name in phases else _PRESENCE_TIER_TYPE
        tier = SubElement(root, "TIER", LINGUISTIC_TYPE_REF=tier_type, TIER_ID=name)
        for start, stop, value in spans:
            start_slot, stop_slot = f"ts{len(slots) + 1}", f"ts{len(slots) + 2}"
            slots += [(start, start_slot), (stop, stop_slot)]
            ids = {"ANNOTATION_ID": f"a{len(slots) // 2}", "TIME_SLOT_REF1": start_slot, "TIME_SLOT_REF2": stop_slot}
            annotation = SubElement(SubElement(tier, "ANNOTATION"), "ALIGNABLE_ANNOTATION", ids)
            SubElement(annotation, "ANNOTATION_VALUE").text = value
    SubElement(header, "PROPERTY", NAME="lastUsedAnnotationId").text = str(len(slots) // 2)
    start_delay = contents.get_start_delay()
    for frame, slot in sorted(slots):
        time_ms = round((contents.timebase.frame_edges[frame] + start_delay) * 1000)
        SubElement(time_order, "TIME_SLOT", TIME_SLOT_ID=slot, TIME_VALUE=str(time_ms))
    _add_tier_type(root, _PRESENCE_TIER_TYPE)
    if phases:
        _add_tier_type(root, _PHASE_TIER_TYPE).set("CONTROLLED_VOCABULARY_REF", _PHASE_TIER_TYPE)
        _add_phase_vocabulary(root, contents.phase_names)
    return {_FILE_SUFFIX: serialize_xml(root)}


def _add_tier_type(root: Element, name: str) -> Element:
    attributes = {"GRAPHIC_REFERENCES": "false", "LINGUISTIC_TYPE_ID": name, "TIME_ALIGNABLE": "true"}
    return SubElement(root, "LINGUISTIC_TYPE", attributes)


def _add_phase_vocabulary(root: Element, phases: tuple[str, ...]) -> None:
    """Add `phases` as a controlled vocabulary, which ELAN offers as a choice list and which keeps their order."""
    SubElement(root, "LANGUAGE", LANG_ID=_LANGUAGE)
    vocabulary = SubElement(root, "CONTROLLED_VOCABULARY", CV_ID=_PHASE_TIER_TYPE)
    SubElement(vocabulary, "DESCRIPTION", LANG_REF=_LANGUAGE)
    for index, phase in enumerate(phases):
        entry = SubElement(vocabulary, "CV_ENTRY_ML", CVE_ID=f"phase{index}")
        SubElement(entry, "CVE_VALUE", LANG_REF=_LANGUAGE).text = phase


def is_root_tag(tag: str) -> bool:
    return tag == _ROOT_TAG


def read(path: Path, opener: StreamOpener, options: ReadOptions) -> list[VideoEntry]:
    root = parse_xml(read_bytes(path))
    media = next((descriptor.attrib for descriptor in root.iterfind("HEADER/MEDIA_DESCRIPTOR")), {})
    origin_ms = int(media.get("TIME_ORIGIN", 0))
    slot_seconds = {
        slot.attrib["TIME_SLOT_ID"]: (int(slot.attrib["TIME_VALUE"]) + origin_ms) / 1000
        for slot in root.iterfind("TIME_ORDER/TIME_SLOT")
        if "TIME_VALUE" in slot.attrib
    }
    dependents = _collect_dependent_attributes(root, options)
    timed_tiers = (tier for tier in root.iterfind("TIER") if tier.find("ANNOTATION/REF_ANNOTATION") is None)
    tiers = {tier.attrib["TIER_ID"]: tier for tier in timed_tiers}
    spans = {name: list(_iter_tier_spans(tier, slot_seconds, dependents, options)) for name, tier in tiers.items()}
    skip_reasons = {name: note for name, tier in tiers.items() if (note := _get_skip_reason(tier, options))}
    vocabulary_entries = root.iterfind(f"CONTROLLED_VOCABULARY[@CV_ID='{_PHASE_TIER_TYPE}']/CV_ENTRY_ML")
    phases = tuple(entry.findtext("CVE_VALUE", "").strip() for entry in vocabulary_entries)

    def build_labels(mapper: FrameMapper) -> FileLabels:
        timebase, clock = mapper.timebase, mapper.create_clock()
        marks = {
            name: [
                MarkedSpan(*mapper.find_media_frames(clock, start, stop, f"the tier {name!r}"), attributes)
                for start, stop, attributes in items
            ]
            for name, items in spans.items()
        }
        first_frame = int(timebase.time_to_edge_index(clock.to_video_seconds(origin_ms / 1000)))
        tracks = []
        for name, tier in tiers.items():
            # A dependent tier can be annotated only within its parent's annotations.
            if (parent := tier.get("PARENT_REF")) is None or options.gaps_absent:
                reviewed = Spans.from_interval(first_frame, timebase.frame_count, PRESENT)
            else:
                reviewed = Spans.union((mark.start, mark.stop) for mark in marks.get(parent, ()))
            if name not in skip_reasons:
                is_phase_tier = tier.get("LINGUISTIC_TYPE_REF") == _PHASE_TIER_TYPE
                tracks.append(MarkedTrack(name, marks[name], reviewed, phases if is_phase_tier else ()))
        return convert_marks_to_labels(tracks, options, skip_reasons.values())

    return [VideoEntry(get_media_stem(unquote(media.get("MEDIA_URL", ""))) or None, build_labels)]


def _get_annotation_value(annotation: Element) -> str:
    return annotation.findtext("ANNOTATION_VALUE", "").strip()


def _get_skip_reason(tier: Element, options: ReadOptions) -> str | None:
    name, parent = tier.attrib["TIER_ID"], tier.get("PARENT_REF", "")
    is_presence_tier = tier.get("LINGUISTIC_TYPE_REF") == _PRESENCE_TIER_TYPE
    if not len(tier):
        # Templates also create empty tiers, and ELAN adds an empty "default" tier to each file.
        is_reviewed = is_presence_tier or (options.gaps_absent and name != "default")
        return None if is_reviewed else f"Skipped the tier {name!r}: it is empty, so perhaps nobody looked."
    has_phase_values = is_phase_field(name) and any(map(_get_annotation_value, tier.iterfind("ANNOTATION/*")))
    if options.is_tool(name) or has_phase_values or (is_presence_tier and not options.is_ignored(name)):
        return None
    if options.is_ignored(name) or is_metadata_field(name):
        return f"Ignored the tier {name!r}."
    if options.is_tool(parent):
        values = [_get_annotation_value(annotation) for annotation in tier.iterfind("ANNOTATION/*")]
        raise create_ambiguity_error(f"the tier {name!r}, which divides {parent!r},", name, values)
    return None


def _check_untimed_values(tier_name: str, values: list[str], options: ReadOptions) -> None:
    """Raise if one time span has several distinct `values` and any of them is a tool or a state."""
    unique = {value for value in values if value}
    if len(unique) > 1 and any(options.is_tool(value) or parse_state_value(value) is not None for value in unique):
        raise FormatError(f"the tier {tier_name!r} has {format_examples(values)} with no times between them.")


def _collect_dependent_attributes(root: Element, options: ReadOptions) -> dict[str, list[MarkAttribute]]:
    """Return the values of the untimed tiers, by the id of the timed annotation that they refer to."""
    parent_ids = {child.get("ANNOTATION_ID"): child.attrib["ANNOTATION_REF"] for child in root.iter("REF_ANNOTATION")}
    attributes: dict[str, list[MarkAttribute]] = defaultdict(list)
    for tier in root.iterfind("TIER"):
        name, values = tier.attrib["TIER_ID"], defaultdict(list)
        for annotation in tier.iterfind("ANNOTATION/REF_ANNOTATION"):
            target_id, visited_ids = annotation.attrib["ANNOTATION_REF"], set()
            while target_id in parent_ids and target_id not in visited_ids:
                visited_ids.add(target_id)
                target_id = parent_ids[target_id]
            values[target_id].append(_get_annotation_value(annotation))
        for target_id, items in values.items():
            _check_untimed_values(name, items, options)
            attributes[target_id] += [MarkAttribute(name, value) for value in items]
    return attributes


def _iter_tier_spans(
    tier: Element, slot_seconds: dict[str, float], dependents: dict[str, list[MarkAttribute]], options: ReadOptions
) -> Iterator[tuple[float, float, tuple[MarkAttribute, ...]]]:
    """Yield (start, stop, attributes), in seconds. Annotations that meet at an untimed slot form one span."""
    name, annotations = tier.attrib["TIER_ID"], tier.findall("ANNOTATION/ALIGNABLE_ANNOTATION")
    continuations = {slot: item for item in annotations if (slot := item.attrib["TIME_SLOT_REF1"]) not in slot_seconds}
    for annotation in annotations:
        if (start_slot := annotation.attrib["TIME_SLOT_REF1"]) not in slot_seconds:
            continue
        chain = [annotation]
        while (stop_slot := chain[-1].attrib["TIME_SLOT_REF2"]) in continuations:
            chain.append(continuations.pop(stop_slot))
        if stop_slot not in slot_seconds:
            raise FormatError(f"an annotation on tier {name!r} ends at slot {stop_slot}, which has no time.")
        attributes = [MarkAttribute(VALUE_FIELD, _get_annotation_value(element)) for element in chain]
        attributes += [item for element in chain for item in dependents.get(element.get("ANNOTATION_ID", ""), ())]
        for field in {item.field for item in attributes}:
            _check_untimed_values(name, [item.value for item in attributes if item.field == field], options)
        yield slot_seconds[start_slot], slot_seconds[stop_slot], tuple(attributes)
    if continuations:
        raise FormatError(f"an annotation on tier {name!r} starts at slot {min(continuations)}, which has no time.")
