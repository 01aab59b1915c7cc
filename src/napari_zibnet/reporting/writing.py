"""Writing the report's files into a directory."""

from dataclasses import dataclass
from pathlib import Path

from ..errors import Remedy, ZibnetError
from ..files import stage_files
from ..progress import ProgressCallback, ignore_progress
from ..project.store import AnyPath, Store
from .page import render_page
from .study import summarize_study
from .tables import REPORT_TABLES

PAGE_FILE_NAME = "report.html"


@dataclass(frozen=True)
class StudyReportResult:
    """The files that `report` wrote, and the key to the pseudonyms in them.

    Attributes
    ----------
    page : Path
        The path of ``report.html``.
    tables : list of Path
        The paths of the CSV tables.
    key : dict of str to str
        The original video or reader name for each pseudonym. It is in none of the files.
    """

    page: Path
    tables: list[Path]
    key: dict[str, str]

    @property
    def message(self) -> str:
        """A one-line summary for the user."""
        return f"Wrote {self.page}, and {len(self.tables)} tables beside it."

    @property
    def key_lines(self) -> list[str]:
        """The entries of `key`, each as ``pseudonym: name``."""
        return [f"{pseudonym}: {name}" for pseudonym, name in self.key.items()]


def find_existing_files(output_directory: Path) -> list[Path]:
    """Return the files in `output_directory` that a report would replace."""
    return [output_directory / name for name in (PAGE_FILE_NAME, *REPORT_TABLES) if (output_directory / name).exists()]


def write_report(
    project: Store,
    out: AnyPath,
    *,
    neutral_names: bool = False,
    original_file_names: bool = False,
    overwrite: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> StudyReportResult:
    """Write report.html and its tables into `out`, from the project layer's labels and the cached scores."""
    output_directory = Path(out)
    if not list(project.videos):
        raise ZibnetError("The project has no videos to report on.")
    if output_directory.exists() and not output_directory.is_dir():
        raise ZibnetError(f"The output path {output_directory} is a file, but the report needs a directory.")
    if not overwrite and (existing := find_existing_files(output_directory)):
        raise ZibnetError(f"{existing[0]} already exists, so no report was written.", Remedy.OVERWRITE)
    study, name_by_pseudonym = summarize_study(
        project, neutral_names=neutral_names, original_file_names=original_file_names, progress=progress
    )
    page_file, table_files = output_directory / PAGE_FILE_NAME, [output_directory / name for name in REPORT_TABLES]
    with stage_files() as stage_file:
        for file in table_files:
            stage_file(file, REPORT_TABLES[file.name].to_csv_bytes(study))
        stage_file(page_file, render_page(study))
    return StudyReportResult(page_file, table_files, name_by_pseudonym)
