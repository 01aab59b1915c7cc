"""The input and output types that all label formats share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PureWindowsPath

from ..errors import FormatError
from ..files import FileContent
from ..tracks.labels import NO_LABELS, LabelTrack, VideoLabels
from ..tracks.spans import EMPTY_SPANS, PRESENT, Spans, overlay_spans
from ..tracks.timebase import Timebase
from ..tracks.tools import DEFAULT_TOOLS, to_name_key
from .frame_mapping import FrameMapper
from .media_clock import RecordingPart


@dataclass(frozen=True)
class ReadOptions:
    """Options for reading a label file.

    Attributes
    ----------
    fps : float, optional
        The rate, per second, at which Label Studio counted frames or CVAT's images were extracted.
    gaps_absent : bool, optional
        For formats that mark only presence, whether unmarked frames are absent (True) or unreviewed (False).
        By default, they are absent where the file shows that they were reviewed.
    ignored_fields : tuple of str
        The names of columns, attributes, worksheets and observations to ignore.
    tool_names : tuple of str
        Names that are known to be tools, in addition to the default tools.
    fallback_fps : float, optional
        Like `fps`, but used only for files that state no rate.
    phase_names : tuple of str
        Names that are known to be phases.
    """

    fps: float | None = None
    gaps_absent: bool | None = None
    ignored_fields: tuple[str, ...] = ()
    tool_names: tuple[str, ...] = ()
    fallback_fps: float | None = None
    phase_names: tuple[str, ...] = ()

    @cached_property
    def _tool_keys(self) -> set[str]:
        return {to_name_key(name) for name in (*DEFAULT_TOOLS, *self.tool_names)}

    def is_tool(self, name: str) -> bool:
        return to_name_key(name) in self._tool_keys

    def is_phase(self, name: str) -> bool:
        return to_name_key(name) in map(to_name_key, self.phase_names)

    def is_ignored(self, field: str) -> bool:
        return to_name_key(field) in map(to_name_key, self.ignored_fields)


@dataclass(frozen=True)
class FileLabels(VideoLabels):
    """The labels that a file holds for one video."""

    phase_names: tuple[str, ...] = ()  # the tracks that the file declares as phases, in file order
    flags: LabelTrack = NO_LABELS  # each flag's note is stored in its origin

    @staticmethod
    def from_states(
        states: Mapping[str, Spans], notes: Iterable[str] = (), phase_names: Iterable[str] = ()
    ) -> FileLabels:
        tracks = {name: LabelTrack.from_states(spans) for name, spans in states.items()}
        return FileLabels(tracks, notes=tuple(notes), phase_names=tuple(phase_names))


@dataclass(frozen=True)
class VideoEntry:
    """The part of a file that describes one video. `map_to_frames` converts it once the video's timebase is known."""

    video_hint: str | None
    build_labels: Callable[[FrameMapper], FileLabels]
    notes: tuple[str, ...] = ()
    video_directory: str = ""  # the name of the video's parent directory, to distinguish equal file names
    worksheet_title: str | None = None  # not necessarily a video's name
    is_secondary_camera: bool = False  # if True, imported only when the user names its video
    parts: tuple[VideoEntry, ...] = ()  # one per file of a multi-file recording, for projects with a video per file
    duration_seconds: float = 0  # of the multi-file recording, or of this part; 0 if unknown
    is_optional: bool = False  # a part without events, whose video need not be in the project

    def map_to_frames(self, timebase: Timebase, recording_parts: Sequence[RecordingPart] = ()) -> FileLabels:
        mapper = FrameMapper(timebase, recording_parts)
        labels = self.build_labels(mapper)
        return replace(labels, notes=(*self.notes, *labels.notes, *mapper.notes))


def append_omission_notes(entries: list[VideoEntry], omissions: list[str]) -> list[VideoEntry]:
    """Return `entries` with `omissions`, the notes on skipped content, appended. Raise if there is no entry."""
    if not entries:
        raise FormatError(" ".join(["it holds no labels.", *omissions]))

    def append_notes(entry: VideoEntry) -> VideoEntry:
        return replace(entry, notes=(*entry.notes, *omissions), parts=tuple(map(append_notes, entry.parts)))

    return list(map(append_notes, entries))


@dataclass(frozen=True)
class ExportContents:
    """The labels and metadata of one video, as passed to a writer."""

    video_name: str
    file_name: str  # the video's file name in the export, without a directory
    frame_size: tuple[int, int]  # (height, width)
    timebase: Timebase
    labels: VideoLabels
    colours: Mapping[str, str]
    partly_reviewed_rows: bool = False
    phase_names: tuple[str, ...] = ()  # the tracks that are phases
    out_of_body_name: str | None = None  # the out-of-body track
    get_start_delay: Callable[[], float] = lambda: 0.0  # seconds from the video file's start to its first frame

    @property
    def independent_track_names(self) -> list[str]:
        return [name for name in self.labels.tracks if name not in self.phase_names]

    @property
    def tool_contents(self) -> ExportContents:
        names = (name for name in self.independent_track_names if name != self.out_of_body_name)
        tools = {name: self.labels.tracks[name] for name in names}
        return replace(self, labels=replace(self.labels, tracks=tools), phase_names=(), out_of_body_name=None)

    def get_phase_index_spans(self, *, predicted: bool = False) -> Spans:
        """Return spans whose values index `phase_names`, from the predicted or else the human labels."""
        tracks = map(self.labels.get_predicted_track if predicted else self.labels.get_human_track, self.phase_names)
        phase_spans = (track.states.select_value(PRESENT).with_values(index) for index, track in enumerate(tracks))
        return overlay_spans(EMPTY_SPANS, *phase_spans)


# File contents by the suffix that follows the video's name.
type FilesBySuffix = dict[str, FileContent]


def get_media_stem(reference: str) -> str:
    """Return the file stem of a POSIX path, Windows path or URL."""
    return reference.replace("\\", "/").rsplit("/", 1)[-1].rsplit(".", 1)[0]


def get_media_directory_name(reference: str) -> str:
    return PureWindowsPath(reference).parent.name  # accepts both path separators
