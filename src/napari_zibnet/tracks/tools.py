"""Track records, their defaults, and normalization and validation of track names."""

import re
import unicodedata
from dataclasses import dataclass
from enum import StrEnum

from ..errors import ZibnetError

MAX_TOOLS = 64
MAX_NAME_LENGTH = 80

DEFAULT_TOOLS = {
    "Grasper": "Jaws that hold or retract tissue.",
    "Bipolar": "Forceps that coagulate tissue between their jaws.",
    "Hook": "An L-shaped electrode that dissects.",
    "Scissors": "Blades that cut ducts and vessels.",
    "Clipper": "The applier that places clips.",
    "Irrigator": "The tube that rinses and suctions.",
    "SpecimenBag": "The bag that retrieves the specimen.",
}
PRESENCE_DEFINITION = "Present when at least half of its tip is visible."
OUT_OF_BODY = "OutOfBody"
PHASE_GROUP_NAME = "Phase"  # the name of the phase group as a whole
OUT_OF_BODY_DEFINITION = "The camera is outside the patient. The inside of a trocar counts as in the body."

# Okabe and Ito's palette, then Paul Tol's; both are designed for colour-blind readers.
PALETTE = (
    "#56b4e9", "#e69f00", "#009e73", "#cc79a7", "#d9c928", "#d55e00", "#3f7fd0",
    "#44aa99", "#cc6677", "#999933", "#aa4499", "#8877dd",
)  # fmt: skip

# Exports prefix a tool's name with these on spans that are not human labels.
UNREVIEWED_PREFIX, PREDICTED_PREFIX = "Unreviewed: ", "Predicted: "


class TrackGroup(StrEnum):
    TOOLS = "tools"  # mutually independent; only these form label sets, No Tool and the tool table
    OUT_OF_BODY = "out-of-body"
    PHASES = "phases"  # mutually exclusive
    UNSURE = "unsure"  # spans that an annotator flagged


@dataclass(frozen=True)
class Track:
    id: int
    group: TrackGroup
    name: str
    colour: str
    definition: str
    retired: bool
    sensitivity: float  # added to the model's logits
    smoothing: float | None  # radius in seconds; None uses the model's `TrackRule`
    role: str | None = None  # the Cholec80 tool or phase that it corresponds to, unaffected by renaming


def to_name_key(name: str) -> str:
    """Return a comparison key that is equal for "Specimen Bag", "specimen_bag" and "SpecimenBag"."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())


def split_names(text: str) -> list[str]:
    """Split `text` at commas and newlines into stripped, non-empty names."""
    return [name.strip() for name in re.split(r"[,\n]", text) if name.strip()]


def validate_track_name(name: str) -> str:
    name = " ".join(name.split())
    key = to_name_key(name)
    if not key or len(name) > MAX_NAME_LENGTH or not name.isprintable():
        raise ZibnetError(f"A tool's name needs 1 to {MAX_NAME_LENGTH} printable characters, not {name[:99]!r}.")
    reserved_prefixes = (to_name_key(UNREVIEWED_PREFIX), to_name_key(PREDICTED_PREFIX))
    if key in ("frame", "notool") or key.startswith(reserved_prefixes):
        raise ZibnetError(f"{name!r} cannot name a tool, because label files give it another meaning.")
    return name
