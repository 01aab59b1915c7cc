"""The commands that train, select, run and evaluate models."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Literal

import typer

from ..errors import ZibnetError
from .messages import REMEDY_MESSAGES
from .output import (
    ImageRateOption,
    JsonOption,
    OverwriteOption,
    ProjectArgument,
    SchedulerOption,
    YesOption,
    exit_on_failures,
    print_json,
    print_lines,
    print_table,
    require_confirmation,
    show_progress_bar,
)
from .parsing import open_store

commands = typer.Typer()


@commands.command()
def train(
    path: ProjectArgument,
    stratify: Annotated[Literal["label-set", "tool-balanced", "none"], typer.Option()] = "label-set",
    psi: Annotated[int, typer.Option(description="The most samples of each label set.")] = 300,
    seed: int = 0,
    deep: Annotated[
        bool, typer.Option("--deep", description="Adapt the backbone too. Up to an hour without a GPU.")
    ] = False,
    paper: Annotated[bool, typer.Option("--paper", description="Train ZIBNet as published, on AlexNet.")] = False,
    epochs: Annotated[float | None, typer.Option(description="For --deep or --paper.")] = None,
    alexnet_weights: Annotated[
        Path | None, typer.Option(metavar="FILE", description="For --paper, instead of a download.")
    ] = None,
    read: Annotated[
        str | None, typer.Option(metavar="READER", description="Learn from this second read instead.")
    ] = None,
) -> None:
    """Retrain on all human labels, and report how the new model compares."""
    from ..tracks.training_report import REPORT_COLUMNS
    from ..training.settings import TrainSettings

    settings = TrainSettings(stratify, psi, seed, deep, paper, epochs)
    with open_store(path) as project, show_progress_bar() as progress:
        from ..workflows.retrain import retrain

        result = retrain(project, settings, alexnet_weights=alexnet_weights, read=read, progress=progress)
        licence_terms = project.models.get_licence_terms(result.version)
    print_lines([result.outcome_message])
    print_lines(failure.format_with_remedy(REMEDY_MESSAGES) for failure in result.skipped_videos)
    if rows := result.report.get_table_rows():
        print_table(REPORT_COLUMNS, rows)
    print_lines(filter(None, [licence_terms]))
    if not result.is_active:
        print_lines([f"To use it anyway: zibnet models PROJECT --use {result.version.number}"])


@commands.command()
def models(
    path: ProjectArgument,
    use: Annotated[int | None, typer.Option(metavar="VERSION", description="Switch to this version.")] = None,
    export: Annotated[
        Path | None, typer.Option(metavar="FILE", description="Save the version in use as one file.")
    ] = None,
    import_file: Annotated[
        Path | None, typer.Option("--import", metavar="FILE", description="Add and use a saved model.")
    ] = None,
    starter: Annotated[bool, typer.Option("--starter", description="Add and use the newest starter model.")] = False,
    overwrite: OverwriteOption = False,
    yes: YesOption = False,
) -> None:
    """List the model versions, or switch, export or import one."""
    with open_store(path) as project:
        versions = project.models
        if import_file and starter:
            raise ZibnetError("Choose --import or --starter, not both.")
        if import_file or starter:
            import_plan = versions.plan_import(import_file) if import_file else versions.plan_import()
            if import_plan.loss_message:
                require_confirmation(import_plan.loss_message, yes=yes or not import_plan.has_lost_tools)
            versions.apply_import(import_plan, accept_loss=True)
        if use is not None:
            versions.use(use)
        active_version = versions.active
        if active_version is None:
            if export:
                raise ZibnetError("The project has no model to export.")
            return print_lines(["The project has no model yet."])
        if export:
            versions.export(active_version, export, overwrite=overwrite)
        rows = []
        for version in versions:
            state, headline = "in use" * (version == active_version), version.report.headline if version.report else ""
            rows.append((version.number, state, version.kind_description, version.created_at, headline))
        print_table(("Version", "", "Kind", "Made", "Held-out result"), rows)
        print_lines(filter(None, [versions.get_licence_terms(active_version)]))
        if versions.has_newer_starter:
            hint = "A better starter model has come out. `zibnet models PROJECT --starter` adds it as a new version."
            print_lines([hint])


@commands.command()
def predict(
    videos: Annotated[list[Path], typer.Argument(metavar="VIDEO...")],
    out: Annotated[Path, typer.Option(metavar="DIR")],
    project: Annotated[Path | None, typer.Option(description="Use its model instead of the starter.")] = None,
    fps: ImageRateOption = None,
    smoothing: Annotated[
        Literal["tracks", "none", "online", "centered"],
        typer.Option(description="tracks: 0.5 or more where the window shows it."),
    ] = "tracks",
    scheduler: SchedulerOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Score videos into DIR/NAME_pred.txt."""
    from ..workflows.discovery import format_skipped_paths
    from ..workflows.predict import predict as predict_videos

    with open_store(project) if project else nullcontext() as store, show_progress_bar() as progress:
        result = predict_videos(
            videos,
            out,
            store,
            fps=fps,
            smoothing=smoothing,
            overwrite=overwrite,
            scheduler=scheduler,
            progress=progress,
        )
    print_lines([*result.messages, *(f"Wrote {file}" for file in result.files)])
    print_lines(format_skipped_paths(result.skipped, REMEDY_MESSAGES))
    exit_on_failures(result.failures)


@commands.command()
def evaluate(
    truth: Path,
    scores: Path,
    as_json: JsonOption = False,
    smoothing: Annotated[Literal["none", "online", "centered"], typer.Option()] = "none",
    curves: Annotated[
        Path | None, typer.Option(metavar="FILE.png", description="Draw ROC and precision-recall curves.")
    ] = None,
) -> None:
    """Judge score files against label files: AP, 11-point AP, F1 and fixes."""
    from ..workflows.evaluate import evaluate as evaluate_scores

    result = evaluate_scores(truth, scores, smoothing=smoothing)
    metrics = result.to_dict()
    if as_json:
        print_json(metrics)
    else:
        columns = [metrics[key] for key in ("ap", "ap_11_point", "f1", "fixes_by_tool")]
        rows = [(tool, *(column[tool] for column in columns)) for tool in metrics["ap"]]
        total_row = ("All tools", *(metrics[key] for key in ("map", "map_11_point", "mean_f1", "fixes")))
        print_table(("Tool", "AP", "11-point AP", "F1", "Fixes"), [*rows, total_row])
        print_lines([f"{result.samples:,} samples of {result.videos} videos.", *result.notes])
    if curves:
        from ..plots.figures import draw_curves, save_figure

        save_figure(curves, (11, 4.2), lambda figure: draw_curves(figure, result))


@commands.command()
def tune(path: ProjectArgument) -> None:
    """Fit each tool's smoothing window, thresholds and shortest segment to the reviewed spans, as a new version."""
    from ..workflows.tune import tune as tune_rules

    with open_store(path) as project:
        rows = [
            (tool, rule.radius_seconds, rule.high_threshold, rule.low_threshold, rule.min_duration_seconds)
            for tool, rule in tune_rules(project).items()
        ]
    print_table(("Tool", "Smoothing (s)", "High", "Low", "Shortest (s)"), rows)


@commands.command()
def weights(
    out: Annotated[
        Path | None, typer.Option(metavar="FOLDER", description="Copy them here, to carry elsewhere.")
    ] = None,
    install: Annotated[Path | None, typer.Option(metavar="FOLDER", description="Take them from this folder.")] = None,
) -> None:
    """Fetch the backbone's pretrained weights, or move them to a machine without a network."""
    from ..model.weights import copy_weights_to, fetch_pretrained_file, install_weights_from

    file = install_weights_from(install) if install else copy_weights_to(out) if out else fetch_pretrained_file()
    print_lines([f"The backbone's weights are in {file}."])
