"""The commands for second reads and flags."""

from contextlib import nullcontext
from dataclasses import astuple
from typing import Annotated

import typer

from ..errors import ZibnetError
from .output import ProjectArgument, print_lines, print_table
from .parsing import open_store

commands = typer.Typer()
ReadOption = Annotated[
    str | None, typer.Option(metavar="READER", description="In this second read, not the project's labels.")
]
SpanOption = Annotated[
    tuple[int, int], typer.Option(metavar="START STOP", description="From a frame, up to but not with another.")
]


@commands.command()
def reads(path: ProjectArgument, video: Annotated[str | None, typer.Option(metavar="NAME")] = None) -> None:
    """List the second reads, with Cohen's kappa against the first read for each tool and for the phases."""
    from ..review.reads import compute_reader_agreement

    with open_store(path) as project:
        videos = [project.videos[video]] if video else None
        rows = [
            (reader, *astuple(agreement))
            for reader in project.layers.get_reader_layers()
            for agreement in compute_reader_agreement(project, reader, videos)
            if agreement.samples
        ]
    if not rows:
        return print_lines(["No sample has been read twice."])
    print_table(("Reader", "Track", "Kappa", "Samples", "Differing"), rows)


@commands.command()
def label(
    path: ProjectArgument,
    video: str,
    track: Annotated[str, typer.Argument(description="A tool or a phase.")],
    frames: SpanOption,
    absent: Annotated[bool, typer.Option("--absent")] = False,
    read: ReadOption = None,
    adjudicate: Annotated[
        bool, typer.Option("--adjudicate", description="Leave both reads, and kappa, as they are.")
    ] = False,
) -> None:
    """Mark a tool or a phase on a span of frames."""
    from ..api.project import Project

    if read and adjudicate:
        raise ZibnetError("Choose --read or --adjudicate: adjudication sets the project's labels, not a read's.")
    with Project.open(path) as project:
        with project.second_read(read) if read else project.adjudicating() if adjudicate else nullcontext():
            project.label(video, track, *frames, present=not absent)
        print_lines([f"Marked {project.tools[track].name} {'absent' if absent else 'present'}."])


@commands.command()
def flag(
    path: ProjectArgument,
    video: str,
    frames: SpanOption,
    note: str = "",
    remove: Annotated[bool, typer.Option("--remove")] = False,
) -> None:
    """Flag a span as unsure, which keeps it out of training."""
    from ..api.project import Project

    with Project.open(path) as project:
        edit = project.unflag(video, *frames) if remove else project.flag(video, *frames, note)
    print_lines([f"{edit.description}." if edit else "That span has no flag."])


@commands.command()
def flags(path: ProjectArgument, read: ReadOption = None) -> None:
    """List the spans that are flagged as unsure."""
    from ..project.flags import get_flags

    with open_store(path) as store:
        project = store.with_layer(store.layers[read])
        rows = [(video.name, *astuple(flag)) for video in project.videos for flag in get_flags(project, video)]
    print_table(("Video", "From frame", "To", "Note", "By"), rows)
