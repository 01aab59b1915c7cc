"""The export options shared by the GUI, the command line and the Python API."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...errors import ZibnetError


@dataclass(frozen=True, kw_only=True)
class ExportOptions:
    """The keyword arguments of `export_labels`.

    Attributes
    ----------
    videos : sequence of str, optional
        The names of the videos to export; by default, all.
    tools : sequence of str, optional
        The names of the tools to export; by default, all that are in use.
    include_predictions : bool
        Fill unreviewed spans with the draft, marked as such. For "video" and "frames", also release the unapproved
        frames that the model scores as inside the body.
    partly_reviewed_rows : bool
        For "cholec80", keep rows in which only some tools are reviewed.
    original_file_names : bool
        In label files, refer to each video by its file's name. For "video" and "frames", keep a video's name even if
        it was derived from its file.
    neutral_names : bool
        Call every video "Operation N".
    flag_notes : bool
        Include the notes of flags.
    overwrite : bool
        Replace an earlier export.
    read : str, optional
        The reader whose second read to export; by default, the read that is being edited.
    span : (int, int), optional
        For "video" and "frames", the half-open frame range of a single video.
    per_label_set : int, optional
        For "frames", the maximum number of training images for each combination of tools.
    """

    videos: Sequence[str] | None = None
    tools: Sequence[str] | None = None
    include_predictions: bool = False
    partly_reviewed_rows: bool = False
    original_file_names: bool = False
    neutral_names: bool = False
    flag_notes: bool = False
    overwrite: bool = False
    read: str | None = None
    span: tuple[int, int] | None = None
    per_label_set: int | None = None

    def __post_init__(self) -> None:
        if self.neutral_names and self.original_file_names:
            raise ZibnetError("Choose either neutral names or the original file names.")
