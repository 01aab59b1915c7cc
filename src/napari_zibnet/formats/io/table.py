"""Parsing and writing of delimited tables, tolerant of preambles, delimiters and locale-specific numbers."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import batched, chain, islice
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from ...errors import FormatError
from ...tracks.spans import ABSENT, PRESENT, UNREVIEWED
from ...tracks.tools import to_name_key
from .packed_columns import CHUNK_ROW_COUNT, ColumnChunk, PackedColumn
from .text import read_lines

MAX_HEADER_SEARCH_ROWS = 200
_MAX_ROWS, _MAX_COLUMNS, _MAX_CELLS = 25_000_000, 1000, 1_000_000_000
_FORMULA_PREFIXES = ("=", "+", "-", "@", "'")
_GROUPED_DIGITS_PATTERN = re.compile(r"[1-9]\d{0,2}([.,' \u00a0\u202f]\d{3})+")
_NUMBER_PATTERN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?", re.IGNORECASE)
_STATE_BY_CELL = (
    dict.fromkeys(("true", "yes", "y", "present", "wahr", "vrai"), PRESENT)
    | dict.fromkeys(("false", "no", "n", "absent", "falsch", "faux"), ABSENT)
    | dict.fromkeys(("", "na", "n/a", "#n/a", "nan", "unreviewed"), UNREVIEWED)
)

type NumberedRow = tuple[int, list[str]]  # (line number, cells)
type HeaderPredicate = Callable[[set[str]], bool]  # takes the name keys of a row's cells


@dataclass(frozen=True)
class Table:
    preamble: list[list[str]]
    header: list[str]
    line_numbers: np.ndarray  # each row's line in the file, counted from 1
    columns: list[PackedColumn]

    def find_column(self, *names: str) -> int | None:
        """Return the index of the first of the name keys `names` that the header contains, or None."""
        keys = [to_name_key(cell) for cell in self.header]
        for name in names:
            if keys.count(name) > 1:
                raise FormatError(f"the column {self.header[keys.index(name)]!r} appears twice.")
            if name in keys:
                return keys.index(name)
        return None

    def get_cells(self, *names: str) -> list[str]:
        """Return the cells of the column that `find_column` selects, or empty cells if there is none."""
        column = self.find_column(*names)
        return [""] * len(self.line_numbers) if column is None else list(map(unescape_cell, self.columns[column]))

    def group_by(self, *names: str) -> dict[str, Table]:
        """Return one table per distinct cell of the column `names`. Without that column, the only key is ""."""
        column = self.find_column(*names)
        if column is None or not len(self.line_numbers):
            return {"": self}
        cells = self.columns[column]
        unique_cells = dict.fromkeys(map(unescape_cell, cells.iter_distinct_texts()))
        index_by_cell = {cell: index for index, cell in enumerate(unique_cells)}
        if len(index_by_cell) == 1:
            return dict.fromkeys(index_by_cell, self)
        group_indices = cells.to_array(lambda cell: index_by_cell[unescape_cell(cell)], np.int32)
        groups = np.split(np.argsort(group_indices, kind="stable"), np.cumsum(np.bincount(group_indices))[:-1])
        return dict(zip(index_by_cell, map(self._select_rows, groups), strict=True))

    def _select_rows(self, rows: np.ndarray) -> Table:
        columns = [column.select_rows(rows) for column in self.columns]
        return Table(self.preamble, self.header, self.line_numbers[rows], columns)

    def create_cell_error(self, column: int, cell: str, problem: str) -> FormatError:
        line = self.line_numbers[self.columns[column].to_array(cell.__eq__, bool).argmax()]
        return FormatError(f"line {line}, column {self.header[column]!r}: {cell[:40]!r} {problem}.")

    def parse_column(
        self, column: int, parser: Callable[[str], float | None], problem: str, dtype: DTypeLike
    ) -> np.ndarray:
        @lru_cache(CHUNK_ROW_COUNT)
        def parse_cell(cell: str) -> float:
            if (value := parser(cell)) is None:
                raise self.create_cell_error(column, cell, problem)
            return value

        return self.columns[column].to_array(parse_cell, dtype)

    def parse_states(self, column: int) -> np.ndarray:
        return self.parse_column(column, parse_state, "is neither present (1), absent (0) nor empty", np.int8)

    def parse_integers(self, column: int) -> np.ndarray:
        cells = self.columns[column]
        if (
            all(map(str.isdecimal, cells.iter_distinct_texts()))
            and max(map(len, cells.iter_distinct_texts()), default=0) < 16
        ):
            return cells.to_array(int, np.int64)
        is_grouped = _GROUPED_DIGITS_PATTERN.fullmatch
        first_grouped = next(filter(is_grouped, cells.iter_distinct_texts()), None)
        # "1,000" may be 1 or 1000. An integer cell such as "1,025" shows that the separator groups thousands.
        groups_thousands = any(_parse_integer(cell) is None for cell in filter(is_grouped, cells.iter_distinct_texts()))
        if first_grouped and not groups_thousands and any(map(str.isdecimal, cells.iter_distinct_texts())):
            raise self.create_cell_error(column, first_grouped, "is ambiguous; write it without a separator")

        def parse_cell(cell: str) -> float | None:
            return _parse_integer(re.sub(r"\D", "", cell) if groups_thousands and is_grouped(cell) else cell)

        return self.parse_column(column, parse_cell, "is not a whole number", np.int64)

    def parse_seconds(self, column: int) -> np.ndarray:
        cells = self.columns[column]
        comma_cell = next((cell for cell in cells.iter_distinct_texts() if "," in cell and "." not in cell), None)
        if comma_cell and any("." in cell and "," not in cell for cell in cells.iter_distinct_texts()):
            raise self.create_cell_error(column, comma_cell, "is ambiguous, as other rows use a decimal point")
        return self.parse_column(column, _parse_seconds, "is not a time in seconds or h:mm:ss", np.float64)


def parse_number(cell: str) -> float | None:
    if "," in cell and "." in cell:  # the first separator groups thousands
        cell = cell.replace(min(",", ".", key=cell.index), "")
    cell = cell.replace(",", ".")
    return float(cell) if _NUMBER_PATTERN.fullmatch(cell) else None


def parse_state(cell: str) -> float | None:
    number = parse_number(cell)
    return number if number in (0, 1) else _STATE_BY_CELL.get(cell.casefold())


def _parse_integer(cell: str) -> float | None:
    number = parse_number(cell)
    return number if number is not None and number.is_integer() and abs(number) < 1e15 else None


def _parse_seconds(cell: str) -> float | None:
    *leading_parts, seconds_part = cell.split(":")
    seconds = parse_number(seconds_part)
    if seconds is None or len(leading_parts) > 2 or not all(part.isdecimal() for part in leading_parts):
        return None
    return seconds + sum(int(part) * 60**exponent for exponent, part in enumerate(reversed(leading_parts), 1))


def find_table(path: Path, is_header: HeaderPredicate) -> Table | None:
    """Return the table in a text file whose header satisfies `is_header`, trying each delimiter, or None."""
    tables = (parse_table(_iter_text_rows(path, delimiter), is_header) for delimiter in "\t,;| ")
    return next(filter(None, tables), None)


def _iter_text_rows(path: Path, delimiter: str) -> Iterator[NumberedRow]:
    reader = csv.reader(read_lines(path), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, cells
    except csv.Error as error:
        raise FormatError(f"line {reader.line_num}: {error}.") from error


def parse_table(rows: Iterator[NumberedRow], is_header: HeaderPredicate) -> Table | None:
    preamble: list[list[str]] = []
    for _, cells in islice(rows, MAX_HEADER_SEARCH_ROWS):
        if len(cells) > 1 and is_header(set(map(_normalize_header_cell, cells))):
            return _build_table(preamble, cells, rows)
        preamble.append(cells)
    return None


# Cached, because the first rows are searched once per table format and delimiter.
_normalize_header_cell = lru_cache(1024)(to_name_key)


def _build_table(preamble: list[list[str]], header: list[str], rows: Iterator[NumberedRow]) -> Table:
    column_count = len(header)
    # A spreadsheet may save thousands of empty trailing columns.
    while column_count > _MAX_COLUMNS and not header[column_count - 1]:
        column_count -= 1
    if column_count > _MAX_COLUMNS:
        raise FormatError(f"it has more than {_MAX_COLUMNS:,} columns.")
    max_row_count = min(_MAX_ROWS, _MAX_CELLS // column_count)
    line_numbers, columns = [np.empty(0, np.uint32)], [PackedColumn([]) for _ in range(column_count)]
    for chunk in batched(_iter_nonempty_rows(rows, header, column_count), CHUNK_ROW_COUNT, strict=False):
        chunk_lines, chunk_rows = zip(*chunk, strict=True)
        if chunk_lines[-1] > max_row_count:
            raise FormatError(f"it has more than {max_row_count:,} lines.")
        line_numbers.append(np.array(chunk_lines, np.uint32))
        for column, cells in zip(columns, zip(*chunk_rows, strict=True), strict=True):
            column.chunks.append(ColumnChunk.from_cells(cells))
    names = [unescape_cell(cell.strip()) for cell in header[:column_count]]
    return Table(preamble, names, np.concatenate(line_numbers), columns)


def _iter_nonempty_rows(rows: Iterator[NumberedRow], header: list[str], column_count: int) -> Iterator[NumberedRow]:
    for row in rows:
        line, cells = row
        if not "".join(cells).strip() or cells == header:
            continue
        if len(cells) != column_count:
            if "".join(cells[column_count:]).strip():
                raise FormatError(f"line {line} has {len(cells)} cells, but the header has {column_count}.")
            row = line, (cells + [""] * column_count)[:column_count]
        yield row


def escape_cell(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{text}" if text.startswith(_FORMULA_PREFIXES) else text


def unescape_cell(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_PREFIXES) else cell


def iter_table_chunks(header: Sequence[str], rows: Iterable[Sequence[object]], delimiter: str) -> Iterator[bytes]:
    for chunk in batched(chain([list(map(escape_cell, header))], rows), CHUNK_ROW_COUNT, strict=False):
        text = io.StringIO()
        csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(chunk)
        yield text.getvalue().encode()


def serialize_table(header: Sequence[str], rows: Iterable[Sequence[object]], delimiter: str) -> bytes:
    return b"".join(iter_table_chunks(header, rows, delimiter))
