"""Spans flagged as unsure. They are stored as labels on a dedicated track, so undo and layers apply to them."""

from dataclasses import dataclass

from ..errors import ZibnetError
from ..tracks.labels import NO_LABELS, LabelOrigin, LabelSource, LabelTrack
from ..tracks.spans import PRESENT, Spans
from .history import Edit, LabelWrite
from .store import Store
from .video_repository import VideoRecord

MAX_NOTE_LENGTH = 1000


@dataclass(frozen=True)
class Flag:
    start: int
    stop: int
    note: str
    annotator: str


def _read_flag_labels(project: Store, video: VideoRecord) -> LabelTrack:
    track_id = project.tools.get_flags_track_id()
    return project.history.read_labels(project.history.get_label_address(video.id, track_id), 0, video.frames)


def get_flagged_frames(project: Store, video: VideoRecord) -> Spans:
    return _read_flag_labels(project, video).states


def get_flags(project: Store, video: VideoRecord) -> list[Flag]:
    labels = _read_flag_labels(project, video)
    origins = project.history.get_origins([labels])
    labels_with_origins = ((label, origins[label.origin_id]) for label in labels)
    return [Flag(label.start, label.stop, origin.note, origin.annotator) for label, origin in labels_with_origins]


def set_flag(project: Store, video: VideoRecord, span: tuple[int, int], note: str | None) -> Edit | None:
    """Flag the frame interval `span` with `note`, or remove its flags if `note` is None."""
    if note is not None and len(note) > MAX_NOTE_LENGTH:
        raise ZibnetError(f"The note has {len(note):,} characters; the maximum is {MAX_NOTE_LENGTH:,}.")
    region = Spans.from_interval(*span, PRESENT)
    address = project.history.get_label_address(video.id, project.tools.get_flags_track_id())
    write = LabelWrite(address, region, NO_LABELS if note is None else LabelTrack.from_states(region))
    origin = LabelOrigin(LabelSource.CORRECTED, note=" ".join((note or "").split()))
    return project.apply_edit("Flag taken away" if note is None else "Flagged as unsure", [write], {0: origin})
