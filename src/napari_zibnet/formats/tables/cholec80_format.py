"""The Cholec80 format as a whole: its tool tables and its phase tables."""

from pathlib import Path

from ..base import ExportContents, FilesBySuffix, ReadOptions, VideoEntry
from ..io.table import Table
from . import cholec80, cholec80_phases


def read(path: Path, table: Table, options: ReadOptions) -> list[VideoEntry]:
    reader = cholec80_phases if cholec80_phases.is_phase_table(path, table, options) else cholec80
    return reader.read(path, table, options)


def write(contents: ExportContents) -> FilesBySuffix:
    """Return the tool files and the phase files. An empty tool table is omitted if there are phases."""
    tool_contents, phase_files = contents.tool_contents, cholec80_phases.write(contents)
    if phase_files and not cholec80.select_export_rows(tool_contents).is_written.any():
        return phase_files
    return cholec80.write(tool_contents) | phase_files
