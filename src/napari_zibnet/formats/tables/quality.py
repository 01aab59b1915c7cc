"""The CSV table of spot-check error estimates that is exported with predictions."""

from collections.abc import Iterable, Sequence
from typing import Any

from ..io.table import escape_cell, serialize_table

FILE_SUFFIX = "-quality.csv"
_COLUMNS = ("tool", "wrong_seconds", "low", "high", "unreviewed_seconds", "checked_samples", "changed_seconds")


def serialize_estimates(estimates: Iterable[Sequence[Any]]) -> bytes:
    rows = ((escape_cell(tool), *(round(value, 1) for value in values)) for tool, *values in estimates)
    return serialize_table(_COLUMNS, rows, ",")
