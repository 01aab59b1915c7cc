"""Console output and shared option types. Names from users' files are never parsed as markup."""

import json
import sys
from collections.abc import Generator, Iterable, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

from ..errors import Failure, Remedy, ZibnetError
from ..jobs.logs import forward_warnings
from ..progress import ProgressCallback
from .messages import REMEDY_MESSAGES

ProjectArgument = Annotated[Path, typer.Argument(metavar="PROJECT", description="The project's folder.")]
JsonOption = Annotated[bool, typer.Option("--json", description="Print JSON.")]
OverwriteOption = Annotated[bool, typer.Option("--overwrite", description="Replace files that already exist.")]
YesOption = Annotated[bool, typer.Option("--yes", description="Do not ask first.")]
ImageRateOption = Annotated[
    float | None, typer.Option(metavar="RATE", description="Pictures a second, for folders of pictures.")
]
SchedulerOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", description="Spread the videos over this Dask cluster.")
]


def print_lines(lines: Iterable[str], *, err: bool = False) -> None:
    # A Windows console's code page cannot encode every character.
    encoding = (sys.stderr if err else sys.stdout).encoding or "utf-8"
    for line in lines:
        typer.echo(line.encode(encoding, "replace").decode(encoding), err=err)


@contextmanager
def print_warnings() -> Generator[None]:
    """Print each warning that the package logs as one line on stderr."""
    with forward_warnings(lambda text: print_lines([f"Warning: {text}"], err=True), propagate=False):
        yield


def exit_on_failures(failures: Iterable[Failure]) -> None:
    """Print `failures` to stderr and exit with status 1, unless there are none."""
    if lines := [f"Error: {failure.format_with_remedy(REMEDY_MESSAGES)}" for failure in failures]:
        print_lines(lines, err=True)
        sys.exit(1)


def require_confirmation(warning: str, *, yes: bool) -> None:
    """Print `warning`, and raise `ZibnetError` unless `yes` is set or the user confirms."""
    if yes:
        return print_lines([warning])
    print_lines([warning, "Go ahead? [y/N]"])
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise ZibnetError("Nothing was changed.", Remedy.ACCEPT_DRAFT_LOSS)


def print_json(value: object) -> None:
    typer.echo(json.dumps(value, indent=2))


def _format_cell(value: object) -> str:
    return "-" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(*header, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(_format_cell(value)) for value in row))
    console = Console(width=None if sys.stdout.isatty() else 200)
    with console.capture() as captured:
        console.print(table)
    print_lines(line.rstrip() for line in captured.get().splitlines())


@contextmanager
def show_progress_bar() -> Generator[ProgressCallback]:
    stage_column = TextColumn("{task.description}", markup=False)
    columns = (stage_column, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as display:
        task_id = display.add_task("Starting", total=None)

        def report_progress(stage: str, done: int, total: int) -> None:
            if stage != display.tasks[0].description:
                display.reset(task_id, description=stage, total=total, completed=done)
            display.update(task_id, completed=done)

        yield report_progress
