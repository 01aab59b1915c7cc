"""Classification of column and attribute names, and the keywords that denote label states."""

import re

from ..errors import AmbiguousFieldError
from ..tracks.spans import ABSENT, PRESENT, UNREVIEWED
from ..tracks.tools import PHASE_GROUP_NAME, to_name_key

# All are compared as name keys.
VIDEO_FIELDS = ("video", "videoname", "videoid", "videofile", "file", "filename", "recording")
TIME_FIELDS = ("time", "time(s)", "seconds", "second", "timestamp")
PHASE_FIELDS = (PHASE_GROUP_NAME, "Phases", "Surgical phase", "Surgical phases")
STATE_FIELDS = ("state", "present", "presence", "ispresent", "visible", "isvisible", "visibility", "inview")
STATE_BY_KEYWORD = (
    dict.fromkeys(("present", "visible", "inview"), PRESENT)
    | dict.fromkeys(("absent", "notpresent", "notvisible", "invisible", "outofview"), ABSENT)
    | dict.fromkeys(("unreviewed", "unsure", "notsure", "uncertain", "unclear", "unknown", "maybe", "?"), UNREVIEWED)
)
_METADATA_FIELD_PATTERN = re.compile(
    r"(comment|note|remark)s?(start|stop)?|description|(duration|length)(\(?s\)?|seconds|frames)?"
    r"|annotator|author|rater|date|created|updated|colou?r|phase|trackid"
)
_QUALIFIER_FIELD_PATTERN = re.compile(
    r"(is|not|un|in)?(reviewed|labell?ed|annotated|checked|verified|valid|sure|certain|clear|predicted|visible|present)"
    r"|absent|hidden|outofview|skip(ped)?|ignored?|excluded?|deleted|background|auto|prediction|confidence|status|state"
)
_TOOL_FIELD_PATTERN = re.compile(r".*(instrument|tool|device)s?(name|type|class|\d*)")


def is_metadata_field(field: str) -> bool:
    """Return whether `field` names metadata, such as a comment, that no tool label depends on."""
    return bool(_METADATA_FIELD_PATTERN.fullmatch(to_name_key(field)))


def is_label_validity_field(field: str) -> bool:
    """Return whether `field` states if the labels in the same record are valid, as "reviewed" does."""
    return bool(_QUALIFIER_FIELD_PATTERN.fullmatch(to_name_key(field)))


def is_tool_field(field: str) -> bool:
    return bool(_TOOL_FIELD_PATTERN.fullmatch(to_name_key(field)))


def is_phase_field(field: str) -> bool:
    return to_name_key(field) in map(to_name_key, PHASE_FIELDS)


def format_examples(values: list[str]) -> str:
    unique_values = list(dict.fromkeys(values))
    return ", ".join(repr(value[:40]) for value in unique_values[:5]) + (", …" if len(unique_values) > 5 else "")


def create_ambiguity_error(subject: str, field: str, values: list[str]) -> AmbiguousFieldError:
    return AmbiguousFieldError(f"{subject} holds {format_examples(values)}, which could change a label.", field)
