"""Interpretation of a mark's attributes (modifiers, choices, annotation values) as tools and states."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from ..tracks.spans import ABSENT, PRESENT, UNREVIEWED, Spans
from ..tracks.tools import to_name_key
from .base import ReadOptions
from .field_names import (
    STATE_BY_KEYWORD,
    STATE_FIELDS,
    create_ambiguity_error,
    format_examples,
    is_label_validity_field,
    is_metadata_field,
    is_tool_field,
)
from .io.table import parse_state

VALUE_FIELD = "value"  # the field name for formats whose marks have a single unnamed value
_STATE_FIELD_PATTERN = re.compile("|".join([*STATE_FIELDS, "status", VALUE_FIELD, r"modifiers?#?\d*", "behavior"]))
_NO_TOOL_VALUES = ("none", "notool", "nothing", "empty")


class MarkAttribute(NamedTuple):
    field: str
    value: str


class MarkedSpan(NamedTuple):
    start: int
    stop: int
    attributes: tuple[MarkAttribute, ...] = ()


@dataclass(frozen=True)
class MarkedTrack:
    """An ELAN tier, CVAT label or BORIS behavior. It is one tool, unless its marks' attributes name the tools."""

    name: str
    marks: list[MarkedSpan]
    reviewed_spans: Spans  # unmarked frames are absent only within these
    phase_choices: tuple[str, ...] = ()  # the phases that the file declares, used or not


def parse_state_value(value: str) -> int | None:
    """Return the state that a keyword or boolean `value` denotes, or None."""
    state = parse_state(value)
    return STATE_BY_KEYWORD.get(to_name_key(value)) if state is None else int(state)


class MarkInterpreter:
    """Groups one track's marks by tool and state. Raises on an unknown attribute that could change a label."""

    def __init__(self, track: MarkedTrack, options: ReadOptions) -> None:
        self._track_name, self._options = track.name, options
        self._ignored_values: dict[str, list[str]] = defaultdict(list)
        informative = {mark.attributes: self._filter_informative(mark.attributes) for mark in track.marks}
        attributes = list(dict.fromkeys(chain.from_iterable(informative.values())))
        is_tool = options.is_tool(track.name)
        # Fields named after a tool. They are unset outside the marks, so those frames stay unreviewed.
        self._checkbox_fields = set() if is_tool else {field for field, _ in attributes if options.is_tool(field)}
        self._tool_fields = set() if is_tool else self._find_tool_fields(attributes)
        self._has_tool_attributes = bool(self._checkbox_fields or self._tool_fields)
        named_tools = [tool for attribute in attributes for tool in self._extract_tool_names(attribute)]
        self.reviewed_tools = list(dict.fromkeys(named_tools)) if self._has_tool_attributes else [track.name]
        states_by_attributes = {key: self._resolve_states(items) for key, items in informative.items()}
        self.ranges_by_tool_state: dict[tuple[str, int], list[tuple[int, int]]] = defaultdict(list)
        for mark in track.marks:
            for tool_and_state in states_by_attributes[mark.attributes].items():
                self.ranges_by_tool_state[tool_and_state].append((mark.start, mark.stop))
        self.notes = self._check_ignored_fields(is_tool)

    def _filter_informative(self, attributes: Iterable[MarkAttribute]) -> list[MarkAttribute]:
        informative = []
        for field, value in attributes:
            if not to_name_key(value) or to_name_key(value) == to_name_key(self._track_name):
                continue
            if is_metadata_field(field):
                self._ignored_values[field].append(value)
            else:
                informative.append(MarkAttribute(field, value.strip()))
        return informative

    def _split_value(self, value: str) -> list[str]:
        return [value] if self._options.is_tool(value) else [part.strip() for part in re.split(r"[,;+&]", value)]

    def _find_tool_fields(self, attributes: list[MarkAttribute]) -> set[str]:
        texts = [item for item in attributes if item.field not in self._checkbox_fields]
        texts = [item for item in texts if parse_state_value(item.value) is None]
        fields = {field for field, value in texts if any(map(self._options.is_tool, self._split_value(value)))}
        if fields or self._checkbox_fields or not texts:
            return fields
        # No value is a known tool, so only a name such as "Instrument" or "Left hand" identifies a tool field.
        is_tool_container = is_tool_field(self._track_name) or to_name_key(self._track_name).endswith("hand")
        fields = {field for field, _ in texts if is_tool_field(field)}
        return {texts[0].field} if is_tool_container and not fields else fields

    def _extract_tool_names(self, attribute: MarkAttribute) -> list[str]:
        if attribute.field not in self._tool_fields or parse_state_value(attribute.value) is not None:
            return []
        names = (name for name in self._split_value(attribute.value) if to_name_key(name) not in _NO_TOOL_VALUES)
        return [name for name in names if name and not self._is_partial_tool_match(name)]

    def _is_partial_tool_match(self, text: str) -> bool:
        """Return whether `text` only contains a tool name, like "no hook": neither that tool nor a new one."""
        return not self._options.is_tool(text) and any(map(self._options.is_tool, re.findall(r"\w+", text)))

    def _resolve_states(self, attributes: list[MarkAttribute]) -> dict[str, int]:
        """Return the state of each tool within a mark that has `attributes`."""
        tools: list[str] = [] if self._has_tool_attributes else [self._track_name]
        checkbox_states: dict[str, int] = {}
        states, is_tool_identified = set(), not self._tool_fields
        for attribute in attributes:
            field, value = attribute
            state = parse_state_value(value)
            if field in self._checkbox_fields and state is not None:
                checkbox_states[field] = state
            elif field in self._tool_fields and not any(map(self._is_partial_tool_match, self._split_value(value))):
                tools += self._extract_tool_names(attribute)
                is_tool_identified |= state in (None, ABSENT)
            elif state is not None and _STATE_FIELD_PATTERN.fullmatch(to_name_key(field)):
                states.add(state)
            else:
                self._ignored_values[field].append(value)
        if not is_tool_identified:  # the mark could be any of the tools
            return dict.fromkeys(self.reviewed_tools, UNREVIEWED) | checkbox_states
        if states <= {PRESENT}:
            return dict.fromkeys(tools, PRESENT) | checkbox_states
        mark_state = states.pop() if len(states) == 1 else UNREVIEWED
        return dict.fromkeys(tools, mark_state) | dict.fromkeys(checkbox_states, UNREVIEWED)

    def _check_ignored_fields(self, is_tool: bool) -> list[str]:
        notes = []
        if self._has_tool_attributes:
            fields = format_examples(sorted(self._tool_fields | self._checkbox_fields))
            notes.append(f"Took the tools of {self._track_name!r} from {fields}.")
        for field, values in self._ignored_values.items():
            has_negation = any(parse_state_value(value) in (ABSENT, UNREVIEWED) for value in values)
            # A track that is not a known tool is stored under its own name, so it cannot mislabel a tool.
            may_change_label = is_tool or self._has_tool_attributes or has_negation or is_label_validity_field(field)
            if may_change_label and not is_metadata_field(field) and not self._options.is_ignored(field):
                raise create_ambiguity_error(f"{field!r} of {self._track_name!r}", field, values)
            notes.append(f"Ignored {field!r} of {self._track_name!r}, which holds {format_examples(values)}.")
        return notes
