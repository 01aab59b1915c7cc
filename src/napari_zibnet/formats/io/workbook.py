"""Reading Excel worksheets (.xlsx) as tables of text cells."""

import re
import warnings
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import ZipFile

from ...errors import FormatError
from ..base import ReadOptions
from .archives import check_members, list_members
from .table import MAX_HEADER_SEARCH_ROWS, HeaderPredicate, NumberedRow, Table, parse_number, parse_state, parse_table
from .text import MAX_DOCUMENT_BYTES, MAX_TABLE_BYTES
from .worksheet_layout import WorksheetLayout, fill_merged_cells, read_worksheet_layout, requests_recalculation

_SAVE_AGAIN_HINT = "Open it in a spreadsheet, and save it again."
_MAX_ROW_COUNT = 1_048_576
_MAX_EPOCH_YEAR = 1904  # Excel's epoch is 1900 or 1904, and a time over 24 hours is read as a date just after it


def is_workbook(archive: ZipFile) -> bool:
    return "xl/workbook.xml" in archive.namelist()


@dataclass(frozen=True)
class Worksheet:
    """A worksheet's value and formula views. Only `formulas` distinguishes empty from uncalculated cells."""

    values: Any
    formulas: Any
    needs_recalculation: bool

    @property
    def title(self) -> str:
        return self.values.title

    @cached_property
    def _layout(self) -> WorksheetLayout:
        # openpyxl has no public accessor for a read-only worksheet's XML.
        return read_worksheet_layout(self.values._get_source, needs_recalculation=self.needs_recalculation)

    def iter_rows(self) -> Iterator[NumberedRow]:
        return fill_merged_cells(self._read_stored_rows(), self._layout.merged_ranges, _is_numeric)

    def _read_stored_rows(self) -> Iterator[NumberedRow]:
        row_pairs = zip(self.values.iter_rows(), self.formulas.iter_rows(), strict=True)
        for line, (cells, formula_cells) in enumerate(row_pairs, 1):
            if line > _MAX_ROW_COUNT:
                raise FormatError(f"it has more than {_MAX_ROW_COUNT:,} rows, the limit for a sheet.")
            texts = [_format_cell(*views, self._layout) for views in zip(cells, formula_cells, strict=True)]
            while texts and not texts[-1]:
                texts.pop()
            yield line, texts

    def find_table(self, is_header: HeaderPredicate) -> Table | None:
        return parse_table(self.iter_rows(), is_header)

    def is_empty(self) -> bool:
        return not any(cells for _, cells in self.iter_rows())

    def may_contain_labels(self, options: ReadOptions) -> bool:
        """Return whether several rows are numeric, or a number occurs together with a tool or phase name."""
        rows = list(islice((cells for _, cells in self.iter_rows() if cells), MAX_HEADER_SEARCH_ROWS))
        numeric_counts = [sum(map(_is_numeric, cells)) for cells in rows]
        texts = {self.title, *(cell for cells in rows for cell in cells)}
        has_track_name = any(options.is_tool(text) or options.is_phase(text) for text in texts)
        return (has_track_name and any(numeric_counts)) or sum(count > 1 for count in numeric_counts) > 1


@contextmanager
def open_worksheets(path: Path, archive: ZipFile) -> Generator[list[Worksheet]]:
    from openpyxl import load_workbook  # slow to import, and seldom needed

    members = [member for member in list_members(archive) if not member.filename.startswith("xl/media/")]
    check_members(members, MAX_TABLE_BYTES)
    unstreamed_members = [member for member in members if not member.filename.startswith("xl/worksheets/")]
    check_members(unstreamed_members, MAX_DOCUMENT_BYTES)
    try:
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about unsupported styles and extensions
            with (
                closing(load_workbook(file, read_only=True, data_only=True, keep_links=False)) as values,
                closing(load_workbook(file, read_only=True, keep_links=False)) as formulas,
            ):
                for worksheet in (*values.worksheets, *formulas.worksheets):
                    worksheet.reset_dimensions()  # some programs state too few rows
                needs_recalculation = requests_recalculation(archive)
                views = zip(values.worksheets, formulas.worksheets, strict=True)
                yield [Worksheet(*view, needs_recalculation) for view in views]
    except (ParseError, SyntaxError, KeyError) as error:
        raise FormatError(f"it is a damaged workbook ({error}). {_SAVE_AGAIN_HINT}") from error


def _is_numeric(text: str) -> bool:
    return bool(text) and (parse_number(text.replace(":", "")) is not None or parse_state(text) in (0, 1))


def _format_cell(cell: Any, formula_cell: Any, layout: WorksheetLayout) -> str:
    value = cell.value
    if value == 0 and formula_cell.data_type == "f" and layout.has_placeholder_results:
        raise FormatError(
            f"the formula in {formula_cell.coordinate} was never calculated: its stored 0 is a placeholder. "
            "Open it in a spreadsheet, recalculate it, and save it again."
        )
    if value is None:
        if formula_cell.data_type == "f" and cell.data_type == "n":
            raise FormatError(f"the formula in {formula_cell.coordinate} has no stored result. {_SAVE_AGAIN_HINT}")
        return ""
    if isinstance(value, float):
        # A trailing zero prevents 1.025 from being parsed as 1025.
        return re.sub(r"\.\d{3}$", r"\g<0>0", f"{value:.15g}")
    if isinstance(value, time | timedelta) or (isinstance(value, datetime) and value.year <= _MAX_EPOCH_YEAR):
        return _format_time_cell(value, cell.number_format)
    return str(value)


def _format_time_cell(value: time | timedelta | datetime, number_format: str) -> str:
    from openpyxl.utils.datetime import to_excel

    total_seconds = round(to_excel(value) * 86_400, 3)
    minutes, seconds = divmod(abs(total_seconds), 60)
    hours, minutes = divmod(int(minutes), 60)
    # Excel reads a typed 1:30 as h:mm, which may not be intended. The time parser rejects this spelling.
    if "s" not in number_format.lower():
        return f"{hours} h {minutes} min"
    return f"{'-' * (total_seconds < 0)}{hours}:{minutes:02}:{seconds:g}"
