"""Validation of the table columns that hold no labels: each is either safe to ignore or an error."""

import re
from collections.abc import Container, Sequence
from itertools import islice

from ...errors import FormatError
from ...tracks.tools import to_name_key
from ..base import ReadOptions
from ..field_names import (
    STATE_BY_KEYWORD,
    TIME_FIELDS,
    VIDEO_FIELDS,
    create_ambiguity_error,
    is_label_validity_field,
    is_metadata_field,
)
from ..io.table import Table, parse_number, parse_state

_INDEX_COLUMN_PATTERN = re.compile(r"|unnamed:\d+|index|idx|id|row|no\.?|nr\.?|#")


def is_special_column_name(name: str) -> bool:
    """Return whether readers treat a column called `name` as a non-tool column, unless it is a known tool."""
    key = to_name_key(name)
    if key in (*VIDEO_FIELDS, *TIME_FIELDS, "tool", "behavior") or _INDEX_COLUMN_PATTERN.fullmatch(key):
        return True
    return is_metadata_field(name) or is_label_validity_field(name)


def exclude_tool_columns(table: Table, fields: Sequence[str], options: ReadOptions) -> list[str]:
    """Return `fields` without those whose column has a known tool's name and only states or probabilities."""

    def is_label(cell: str) -> bool:
        number = parse_number(cell)
        return parse_state(cell) is not None or (number is not None and 0 <= number <= 1)

    def is_tool_label_column(field: str) -> bool:
        column = table.find_column(field) if options.is_tool(field) else None
        return column is not None and all(map(is_label, table.columns[column].iter_distinct_texts()))

    return [field for field in fields if not is_tool_label_column(field)]


def split_by_video(table: Table, fields: Sequence[str]) -> dict[str, Table]:
    """Group rows by video. Raise if only some video cells are empty, as after saving merged cells to CSV."""
    tables = table.group_by(*fields)
    if len(tables) > 1 and "" in tables:
        line = tables[""].line_numbers[0]
        raise FormatError(f"line {line} names no video, but other lines do. Name it in every row.")
    return tables


def is_index_column(table: Table, column: int) -> bool:
    """Return whether `column` holds row numbers, as pandas and spreadsheets write them."""
    cells = table.columns[column]
    if not _INDEX_COLUMN_PATTERN.fullmatch(to_name_key(table.header[column])):
        return False
    if all(cell in ("", "0", "1") for cell in cells.iter_distinct_texts()):  # a repeated 0 or 1 could be a state
        return cells.to_array(bool, bool).sum() == len(set(filter(None, cells.iter_distinct_texts())))
    return all(cell.isdecimal() or parse_number(cell) is not None for cell in filter(None, cells.iter_distinct_texts()))


def check_unused_column(table: Table, column: int, options: ReadOptions) -> list[str]:
    """Return the notes for ignoring `column`. Raise if its values could change the meaning of a label."""
    name, cells = table.header[column], table.columns[column]
    if not any(cells.iter_distinct_texts()) or is_index_column(table, column):
        return []
    has_only_states = all(to_name_key(value) in STATE_BY_KEYWORD for value in filter(None, cells.iter_distinct_texts()))
    if options.is_ignored(name) or (is_metadata_field(name) and not has_only_states):
        return [f"Ignored the column {name!r}."]
    raise create_ambiguity_error(
        f"the column {name!r}", name, list(islice(filter(None, cells.iter_distinct_texts()), 100))
    )


def check_unused_columns(table: Table, used_columns: Container[int | None], options: ReadOptions) -> list[str]:
    """Apply `check_unused_column` to every column that is not in `used_columns`."""
    unused_columns = (column for column in range(len(table.header)) if column not in used_columns)
    return [note for column in unused_columns for note in check_unused_column(table, column, options)]
