"""The registry of label formats: one `LabelFormat` record each.

The command line imports this module for `--help`, so the records name their functions instead of importing them.
"""

from dataclasses import dataclass
from typing import Literal

type Syntax = Literal["table", "json", "xml"]


@dataclass(frozen=True)
class LabelFormat:
    """A label format. Each function is given as "module:function", relative to this package.

    `syntax` selects the argument of `recognizer(argument) -> bool`, and the `content` of
    `reader(path, content, options) -> list[VideoEntry]`:

    - "table" (text or worksheet): the set of name keys in a row, and the `Table` with that row as its header
    - "json": the parsed document, for both
    - "xml": the root tag, and a `StreamOpener`

    A suffix that ends in ".gz" lets a JSON format be gzipped, and ".zip" lets an XML format be zipped.
    """

    name: str
    syntax: Syntax
    recognizer: str
    reader: str
    read_suffixes: tuple[str, ...] = (".txt", ".csv", ".tsv", ".xlsx", ".xlsm")
    writer: str | None = None  # `writer(ExportContents) -> FilesBySuffix`
    written_suffixes: tuple[str, ...] = ()  # every key that `writer` can return


# The first format that recognizes a file reads it.
LABEL_FORMATS = (
    LabelFormat("boris-table", "table", "boris.table_reader:is_header", "boris.table_reader:read"),
    LabelFormat(
        "intervals",
        "table",
        "tables.intervals:is_header",
        "tables.intervals:read",
        writer="tables.intervals:write",
        written_suffixes=("-intervals.csv",),
    ),
    LabelFormat(
        "cholec80",
        "table",
        "tables.cholec80:is_header",
        "tables.cholec80_format:read",
        writer="tables.cholec80_format:write",
        written_suffixes=("-tool.txt", "-tool-predicted.txt", "-tool-except.txt", "-phase.txt", "-phase-predicted.txt"),
    ),
    LabelFormat("deepethogram", "table", "tables.deepethogram:is_header", "tables.deepethogram:read"),
    LabelFormat("flags", "table", "tables.flags:is_header", "tables.flags:read"),
    LabelFormat("cholect50", "json", "cholect50:is_document", "cholect50:read", (".json",)),
    LabelFormat(
        "boris-project",
        "json",
        "boris.project_reader:is_document",
        "boris.project_reader:read",
        (".boris", ".boris.gz"),
    ),
    LabelFormat(
        "label-studio",
        "json",
        "label_studio.reader:is_document",
        "label_studio.reader:read",
        (".json",),
        writer="label_studio.writer:write",
        written_suffixes=("-label-studio.json", "-label-studio-config.xml"),
    ),
    LabelFormat(
        "cvat",
        "xml",
        "cvat.reader:is_root_tag",
        "cvat.reader:read",
        (".xml", ".zip"),
        "cvat.writer:write",
        ("-cvat.xml",),
    ),
    LabelFormat("elan", "xml", "elan:is_root_tag", "elan:read", (".eaf",), "elan:write", (".eaf",)),
)

DEFAULT_FORMAT = "cholec80"
# By name, with the default first.
WRITABLE_FORMATS = {
    format.name: format
    for format in sorted(LABEL_FORMATS, key=lambda format: format.name != DEFAULT_FORMAT)
    if format.writer
}
IMAGE_FORMATS = ("video", "frames")  # these exports decode the recording, so they are not label formats
FORMATS = (*WRITABLE_FORMATS, *IMAGE_FORMATS)
