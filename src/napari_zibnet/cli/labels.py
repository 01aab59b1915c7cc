"""The commands that import, export, approve, undo and compare labels."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ..errors import ZibnetError
from ..formats.catalog import DEFAULT_FORMAT, FORMATS
from ..tracks.tools import to_name_key
from .messages import REMEDY_MESSAGES
from .output import OverwriteOption, ProjectArgument, print_lines, print_table, show_progress_bar
from .reads import ReadOption

if TYPE_CHECKING:
    from ..formats.base import ReadOptions

    ExportFormat = str
else:
    ExportFormat = Literal[FORMATS]  # Typer takes the choices from a Literal

commands = typer.Typer()
VideoOption = Annotated[
    str | None, typer.Option(metavar="NAME", description="By default, the video that the file names.")
]
GapsOption = Annotated[
    Literal["absent", "unreviewed"] | None,
    typer.Option(
        description="In formats that mark only presence. By default, absent where the file shows that someone looked."
    ),
]
LabelRateOption = Annotated[
    float | None,
    typer.Option(ge=0.01, description="The rate in Label Studio's config, or of CVAT's extracted pictures."),
]
IgnoreOption = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", description="A column, attribute, sheet or observation that changes no label."),
]


def _create_read_options(fps: float | None, gaps: str | None, ignore: list[str] | None) -> ReadOptions:
    from ..formats.base import ReadOptions

    return ReadOptions(fps, None if gaps is None else gaps == "absent", tuple(ignore or ()))


@commands.command("import")
def import_files(
    path: ProjectArgument,
    files: Annotated[list[Path], typer.Argument(metavar="FILE...")],
    video: VideoOption = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", description="Where labels differ, take the file's.")
    ] = False,
    keep: Annotated[bool, typer.Option("--keep", description="Where labels differ, keep the project's.")] = False,
    tool_pairs: Annotated[
        list[str] | None, typer.Option("--map", metavar="THEIRS=OURS", description="Rename a tool; THEIRS= skips it.")
    ] = None,
    gaps: GapsOption = None,
    fps: LabelRateOption = None,
    ignore: IgnoreOption = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", description="Only report what would change.")] = False,
    as_read: Annotated[
        str | None,
        typer.Option(metavar="READER", description="As this person's second read, not as the project's labels."),
    ] = None,
) -> None:
    """Import labels, or NAME_pred.txt scores as predictions. All or nothing; `undo` takes the labels back."""
    from ..project.store import Store
    from ..workflows.imports.planning import plan_import
    from ..workflows.imports.storing import apply_import

    if any("=" not in pair for pair in tool_pairs or ()):
        raise ZibnetError("--map takes THEIRS=OURS.")
    pairs = [pair.rsplit("=", 1) for pair in dict.fromkeys(tool_pairs or ())]
    if len({to_name_key(source_name) for source_name, _ in pairs}) < len(pairs):
        raise ZibnetError("--map names one of their tools twice.")
    tool_map = dict(pairs)
    with Store.open(path) as project:
        with show_progress_bar() as progress:
            options = _create_read_options(fps, gaps, ignore)
            plan = plan_import(
                project, files, video=video, tool_map=tool_map, options=options, as_read=as_read, progress=progress
            )
        print_lines(plan.report_lines)
        apply_import(project, plan, overwrite=overwrite, keep_existing=keep, dry_run=dry_run)
    reader = plan.reader_name
    undo_hint = f" `zibnet undo PROJECT --read {shlex.quote(reader)}` takes it back." if reader else ""
    print_lines(["Nothing was changed." if dry_run else f"Imported.{undo_hint}"])


@commands.command()
def export(
    path: ProjectArgument,
    out: Annotated[Path, typer.Option(metavar="DIR")],
    format: Annotated[
        ExportFormat,
        typer.Option(
            description="video: a copy, black where not approved. frames: a training set of approved pictures."
        ),
    ] = DEFAULT_FORMAT,
    video: Annotated[list[str] | None, typer.Option(metavar="NAME", description="By default, all.")] = None,
    tools: Annotated[
        list[str] | None, typer.Option(metavar="A,B", description="By default, all that are in use.")
    ] = None,
    include_predictions: Annotated[
        bool,
        typer.Option(
            "--include-predictions",
            description="Fill gaps, marked as such. For pictures, also let the model release unapproved frames.",
        ),
    ] = False,
    partly_reviewed: Annotated[
        bool, typer.Option("--partly-reviewed", description="cholec80: keep rows with empty cells.")
    ] = False,
    original_file_names: Annotated[
        bool, typer.Option("--original-file-names", description="Use the files' names, which may identify a patient.")
    ] = False,
    neutral_names: Annotated[
        bool, typer.Option("--neutral-names", description="Call every video 'Operation N'.")
    ] = False,
    flag_notes: Annotated[bool, typer.Option("--flag-notes", description="Include the notes of flags.")] = False,
    overwrite: OverwriteOption = False,
    read: Annotated[
        str | None, typer.Option(metavar="READER", description="This second read, not the project's labels.")
    ] = None,
    span: Annotated[
        tuple[int, int] | None,
        typer.Option(metavar="START STOP", description="video, frames: from this frame, up to but not with that one."),
    ] = None,
    per_label_set: Annotated[
        int | None,
        typer.Option(
            metavar="N", ge=1, description="frames: at most N training pictures of each combination of tools."
        ),
    ] = None,
) -> None:
    """Export the reviewed labels, or approved pictures."""
    from ..api.functions import export_labels
    from ..api.project import Project

    with Project.open(path) as project, show_progress_bar() as progress:
        # A tool name may itself contain a comma.
        name_lists = [[names] if project.tools.find(names) else names.split(",") for names in tools or ()]
        exported = export_labels(
            project,
            out,
            format,
            videos=video,
            tools=[name for names in name_lists for name in names if name.strip()] if tools else None,
            original_file_names=original_file_names,
            neutral_names=neutral_names,
            flag_notes=flag_notes,
            include_predictions=include_predictions,
            partly_reviewed_rows=partly_reviewed,
            overwrite=overwrite,
            read=read,
            span=span,
            per_label_set=per_label_set,
            progress=progress,
        )
    print_lines([*exported.messages, f"Wrote {exported.files_description}.", *exported.cautions])
    if warning := exported.format_warning(REMEDY_MESSAGES):
        print_lines([f"Warning: {warning}"], err=True)


@commands.command()
def approve(
    path: ProjectArgument,
    video: str,
    frames: Annotated[
        tuple[int, int] | None,
        typer.Option(metavar="START STOP", description="From a frame, up to but not with another. By default, all."),
    ] = None,
    revoke: Annotated[bool, typer.Option("--revoke", description="Withdraw the approval instead.")] = False,
) -> None:
    """Allow frames that you have looked at to leave as pictures."""
    from ..api.project import Project, get_store
    from ..review.privacy_review import describe_approvals

    with Project.open(path) as project:
        (project.revoke_approval if revoke else project.approve_frames)(video, *frames or ())
        print_lines([describe_approvals(get_store(project), project.videos[video])])


@commands.command()
def undo(path: ProjectArgument, redo: Annotated[bool, typer.Option("--redo")] = False, read: ReadOption = None) -> None:
    """Undo your last edit or import, or redo it."""
    from ..project.store import Store

    with Store.open(path) as opened:
        project = opened.with_layer(opened.layers[read])
        edit = project.redo() if redo else project.undo()
    verb, past_verb = ("redo", "Redid") if redo else ("undo", "Undid")
    print_lines([f"{past_verb}: {edit.description}." if edit else f"Nothing to {verb}."])


@commands.command()
def compare(
    path: ProjectArgument,
    file: Path,
    video: VideoOption = None,
    gaps: GapsOption = None,
    fps: LabelRateOption = None,
    ignore: IgnoreOption = None,
) -> None:
    """Compare with a second annotator's export: Cohen's kappa for each tool."""
    from ..project.store import Store
    from ..workflows.compare import compare_annotators

    with Store.open(path) as project:
        results = compare_annotators(project, file, video=video, options=_create_read_options(fps, gaps, ignore))
    rows = (
        (result.video.name, tool, result.sample_counts[tool], kappa)
        for result in results
        for tool, kappa in result.kappa.items()
    )
    print_table(("Video", "Tool", "Samples", "Kappa"), rows)
