"""The commands that print or write a study's statistics."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from .output import (
    JsonOption,
    OverwriteOption,
    ProjectArgument,
    print_json,
    print_lines,
    print_table,
    show_progress_bar,
)
from .parsing import open_store

commands = typer.Typer()


@commands.command()
def stats(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", description="A project, or label files or folders.")
    ],
    as_json: JsonOption = False,
    figures: Annotated[
        Path | None, typer.Option(metavar="DIR", description="Save the UpSet plot and chord diagram.")
    ] = None,
    video: Annotated[
        list[str] | None, typer.Option(metavar="NAME", description="Timelines to draw; by default, all.")
    ] = None,
    psi: Annotated[int, typer.Option(ge=1, description="For the UpSet plot.")] = 300,
) -> None:
    """Show how imbalanced the labels are."""
    from ..tracks.imbalance import compute_imbalance, format_imbalance, format_label_shortages, format_sample_counts
    from ..workflows.statistics import gather_states

    tools, states = gather_states(paths)
    result = compute_imbalance(states, tools)
    if as_json:
        print_json(asdict(result))
    else:
        print_lines([format_sample_counts(result)])
        print_table(("Tool", "Present", "IRLbl"), ((tool, result.counts[tool], result.irlbl[tool]) for tool in tools))
        summary_row = (result.cardinality, result.density, result.mean_ir, result.cvir)
        print_table(("Cardinality", "Density", "MeanIR", "CVIR"), [summary_row])
        print_lines([format_imbalance(result), format_label_shortages(result)])
    if figures:
        from ..plots.figures import save_statistics_figures

        saved_files = save_statistics_figures(figures, paths, tools, states, psi, video)
        print_lines([f"Saved {len(saved_files)} figures in {figures}."], err=as_json)


@commands.command()
def report(
    path: ProjectArgument,
    out: Annotated[Path, typer.Option(metavar="DIR", description="The folder for report.html and the CSV tables.")],
    neutral_names: Annotated[
        bool,
        typer.Option("--neutral-names", description="Number the second readers too, and the videos that you named."),
    ] = False,
    original_file_names: Annotated[
        bool, typer.Option("--original-file-names", description="Keep file names, which may identify a patient.")
    ] = False,
    overwrite: OverwriteOption = False,
) -> None:
    """Write the study's report: tool use, phases, balance and agreement, as a web page and as tables."""
    from ..reporting.generation import report as generate_report

    with open_store(path) as project, show_progress_bar() as progress:
        result = generate_report(
            project,
            out,
            neutral_names=neutral_names,
            original_file_names=original_file_names,
            overwrite=overwrite,
            progress=progress,
        )
    print_lines([result.message])
    if result.key:
        print_lines(["The key, which is not in the report:", *result.key_lines])


@commands.command()
def quality(path: ProjectArgument) -> None:
    """Show what each video's last spot check says of its draft, with 95% intervals."""
    from ..drafts.computation import DraftEngine
    from ..review.draft_quality import assess_draft
    from ..review.quality import get_error_estimates

    with open_store(path) as project:
        lines = [
            f"{video.name}: {line}"
            for video in project.videos
            if get_error_estimates(project, video)
            for line in assess_draft(DraftEngine().load_annotations(project, video)).summary_lines
        ]
    print_lines(lines or ["No video has had a spot check. In the window, K starts one."])
