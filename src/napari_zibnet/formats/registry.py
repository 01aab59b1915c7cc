"""Dispatch to the readers and writers that `catalog.LABEL_FORMATS` names."""

import re
from collections.abc import Callable, Generator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any
from zipfile import ZipFile

from ..errors import AmbiguousFieldError, FormatError, ZibnetError
from .base import ExportContents, FilesBySuffix, ReadOptions, VideoEntry, append_omission_notes
from .catalog import LABEL_FORMATS, WRITABLE_FORMATS, LabelFormat, Syntax
from .field_names import format_examples
from .io import archives, file_types, workbook
from .io.table import HeaderPredicate, Table, find_table
from .io.text import MAX_XML_BYTES, check_size, create_opener, parse_json, read_bytes, read_root_tag
from .tables import cholec80, flags, quality

LABEL_SUFFIXES = tuple(dict.fromkeys(suffix for format in LABEL_FORMATS for suffix in format.read_suffixes))
COMMON_SIDECAR_SUFFIXES = (flags.FILE_SUFFIX, quality.FILE_SUFFIX)  # written beside an export in any label format
_JSON_START_PATTERN = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"')
_XML_START_PATTERN = re.compile(rb"(\xef\xbb\xbf)?\s*<(\?xml|annotations>)")
_NO_HEADER_MESSAGE = (
    "no known header. A table needs the columns Frame and one for each tool, or tool, start_frame and stop_frame"
)


@cache
def _load_function(reference: str) -> Callable[..., Any]:
    return resolve_name(f"{__package__}.{reference}")


WRITERS: dict[str, Callable[[ExportContents], FilesBySuffix]] = {
    name: _load_function(format.writer) for name, format in WRITABLE_FORMATS.items() if format.writer
}


@contextmanager
def translate_read_errors(file_or_part: Path | str) -> Generator[None]:
    """Raise the errors of reading as `FormatError`, prefixed with the name of `file_or_part`."""
    name = file_or_part if isinstance(file_or_part, str) else file_or_part.name
    try:
        yield
    except AmbiguousFieldError as error:
        raise AmbiguousFieldError(f"{name}: {error}", error.field) from error
    except ZibnetError as error:
        raise FormatError(f"{name}: {error}", error.remedy) from error
    except KeyError as error:
        raise FormatError(f"{name}: the field {error} is missing.") from error
    except (TypeError, ValueError, IndexError, AttributeError, ArithmeticError) as error:
        raise FormatError(f"{name}: a field has an unexpected value ({error}).") from error


def is_label_file_name(path: Path) -> bool:
    return path.name.lower().endswith(LABEL_SUFFIXES)


def read_entries(path: Path, options: ReadOptions) -> list[VideoEntry]:
    """Return one entry per video in the label file, whose format is detected from its content and its suffix."""
    with translate_read_errors(path):
        head = file_types.read_checked_head(path)
        if head.startswith(archives.ZIP_SIGNATURES):
            with archives.open_zip(path) as archive:
                return (_read_workbook if workbook.is_workbook(archive) else _read_zip)(path, archive, options)
        if head.startswith(archives.GZIP_SIGNATURE):
            document = parse_json(archives.read_gzip(path)) if archives.read_gzip(path, 1) == b"{" else None
            if document is None or not (format := _find_format("json", document, ".gz")):
                raise file_types.create_unknown_gzip_error()
            return _load_function(format.reader)(path, document, options)
        if _has_suffix_of("json", path) or _JSON_START_PATTERN.match(head):
            if not (format := _find_format("json", document := parse_json(read_bytes(path)))):
                raise file_types.create_unknown_json_error(document)
            return _load_function(format.reader)(path, document, options)
        if _has_suffix_of("xml", path) or _XML_START_PATTERN.match(head):
            if not (format := _find_format("xml", tag := read_root_tag(create_opener(path)))):
                raise file_types.create_unknown_xml_error(tag)
            check_size(path.stat().st_size, MAX_XML_BYTES)
            return _load_function(format.reader)(path, create_opener(path), options)
        if table_file := cholec80.get_table_for_sidecar(path):
            raise FormatError(f"it belongs to {table_file.name}, and holds no labels of its own.")
        if (entries := _read_table(path, partial(find_table, path), options)) is None:
            raise FormatError(f"it seems to be text, but no table of labels: it has {_NO_HEADER_MESSAGE}.")
        return entries


def _list_formats(syntax: Syntax) -> list[LabelFormat]:
    return [format for format in LABEL_FORMATS if format.syntax == syntax]


def _has_suffix_of(syntax: Syntax, path: Path) -> bool:
    """Return whether a format with `syntax` reads the suffix of `path`. Only its signature identifies a zip."""
    suffix = path.suffix.lower()
    return suffix != ".zip" and any(suffix in format.read_suffixes for format in _list_formats(syntax))


def _find_format(syntax: Syntax, content: Any, archive_suffix: str = "") -> LabelFormat | None:
    """Return the first format that recognizes `content` and reads a suffix that ends in `archive_suffix`."""
    for format in _list_formats(syntax):
        reads_suffix = any(suffix.endswith(archive_suffix) for suffix in format.read_suffixes)
        if reads_suffix and _load_function(format.recognizer)(content):
            return format
    return None


def _read_zip(path: Path, archive: ZipFile, options: ReadOptions) -> list[VideoEntry]:
    """Read the XML members of a zip, such as CVAT's. Its images are never decompressed."""
    members = archives.list_members(archive)
    xml_members = [member for member in members if member.filename.lower().endswith(".xml")]
    archives.check_members(xml_members, MAX_XML_BYTES)
    entries, read_members = [], []
    for member in xml_members:
        opener = partial(archive.open, member)
        if format := _find_format("xml", read_root_tag(opener), ".zip"):
            entries += _load_function(format.reader)(path, opener, options)
            read_members.append(member)
    if not read_members:
        raise file_types.create_unknown_zip_error([member.filename for member in members])
    if len(read_members) > 1 and not all(entry.video_hint for entry in entries):
        raise FormatError("it is a zip of several CVAT files that name no video. Unpack it, and import them singly.")
    other_names = (member.filename for member in members if member not in read_members)
    unread = [name for name in other_names if is_label_file_name(Path(name))]
    return append_omission_notes(entries, [f"Did not read {format_examples(unread)} in the zip."] if unread else [])


def _read_workbook(path: Path, archive: ZipFile, options: ReadOptions) -> list[VideoEntry]:
    entries, omissions = [], []
    with workbook.open_worksheets(path, archive) as worksheets:
        for worksheet in worksheets:
            if options.is_ignored(worksheet.title) and len(worksheets) > 1:
                omissions.append(f"Ignored the sheet {worksheet.title!r}.")
                continue
            with translate_read_errors(f"sheet {worksheet.title!r}"):
                if (worksheet_entries := _read_table(path, worksheet.find_table, options)) is not None:
                    entries += [replace(entry, worksheet_title=worksheet.title) for entry in worksheet_entries]
                elif worksheet.may_contain_labels(options):
                    problem = f"it may hold labels, but has {_NO_HEADER_MESSAGE}."
                    raise AmbiguousFieldError(problem, worksheet.title) if len(worksheets) > 1 else FormatError(problem)
                elif not worksheet.is_empty():
                    omissions.append(f"Ignored the sheet {worksheet.title!r}, which has no known header.")
    return append_omission_notes(entries, omissions)


def _read_table(
    path: Path, find_by_header: Callable[[HeaderPredicate], Table | None], options: ReadOptions
) -> list[VideoEntry] | None:
    """Read a text table or a worksheet. Return None if no format recognizes its header."""
    options = cholec80.add_declared_tools(path, options)

    def is_header(format: LabelFormat, keys: set[str]) -> bool:
        # Beside a Frame column, tools named `behavior` and `time`, or `tool` and `start`, are still tools.
        if cholec80.is_header(keys) and all(map(options.is_tool, keys - {"frame"})):
            return format.name == "cholec80"
        return _load_function(format.recognizer)(keys)

    for format in _list_formats("table"):
        if table := find_by_header(partial(is_header, format)):
            return _load_function(format.reader)(path, table, options)
    return None
