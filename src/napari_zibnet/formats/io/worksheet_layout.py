"""Worksheet data that openpyxl's read-only mode omits: merged ranges, and whether formulas were calculated."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple
from zipfile import ZipFile

from .table import NumberedRow
from .text import StreamOpener, parse_xml, stream_xml

_NAMESPACE = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"


class MergedRange(NamedTuple):
    """A cell range, 1-based and inclusive."""

    first_column: int
    first_row: int
    last_column: int
    last_row: int


@dataclass(frozen=True)
class WorksheetLayout:
    merged_ranges: list[MergedRange]
    has_placeholder_results: bool  # every formula result is 0, as written by libraries that do not calculate


def requests_recalculation(archive: ZipFile) -> bool:
    """Return `fullCalcOnLoad` from the XML, because openpyxl defaults an absent value to true."""
    properties = parse_xml(archive.read("xl/workbook.xml")).find("{*}calcPr")
    return properties is not None and properties.get("fullCalcOnLoad") in ("1", "true")


def read_worksheet_layout(opener: StreamOpener, *, needs_recalculation: bool) -> WorksheetLayout:
    from openpyxl.utils.cell import range_boundaries  # slow to import

    merged_ranges, has_placeholder_results = [], needs_recalculation
    for element, children in stream_xml(opener, chunked_tag=f"{_NAMESPACE}sheetData"):
        if element.tag == f"{_NAMESPACE}mergeCells":
            merged_ranges += [MergedRange(*map(int, range_boundaries(child.attrib["ref"]))) for child in children]
        elif element.tag == f"{_NAMESPACE}sheetData" and has_placeholder_results:
            formulas = (cell for row in children for cell in row if cell.find(f"{_NAMESPACE}f") is not None)
            has_placeholder_results = all(cell.findtext(f"{_NAMESPACE}v", "") in ("", "0") for cell in formulas)
    return WorksheetLayout(merged_ranges, has_placeholder_results)


def fill_merged_cells(
    rows: Iterator[NumberedRow], merged_ranges: list[MergedRange], is_value: Callable[[str], bool]
) -> Iterator[NumberedRow]:
    """Copy each range's top-left cell down its rows, and across its columns if `is_value` accepts the text.

    A heading that spans columns makes them one column, so values under it are not copied across.
    """
    ranges_by_first_row = defaultdict(list)
    for merged in merged_ranges:
        ranges_by_first_row[merged.first_row].append(merged)
    active_ranges: list[tuple[MergedRange, str]] = []
    spanned_indices: set[int] = set()
    for line, cells in rows:
        active_ranges = [(merged, text) for merged, text in active_ranges if line <= merged.last_row]
        for merged in ranges_by_first_row.get(line, ()):
            active_ranges.append((merged, cells[merged.first_column - 1] if merged.first_column <= len(cells) else ""))
        spanned_indices = {index for index in spanned_indices if index >= len(cells) or not cells[index]}
        for merged, text in active_ranges if cells else ():  # an empty row stays empty
            cells += [""] * (merged.last_column - len(cells))
            cells[merged.first_column - 1] = text
            other_indices = range(merged.first_column, merged.last_column)
            if text and not is_value(text):
                spanned_indices.update(other_indices)
            for index in other_indices:
                cells[index] = "" if index in spanned_indices else text
        while cells and not cells[-1]:
            cells.pop()
        yield line, cells
