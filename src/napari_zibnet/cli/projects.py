"""The commands that create and maintain a project."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from ..errors import Failure
from ..tracks.tools import TrackGroup
from .messages import REMEDY_MESSAGES
from .output import (
    ImageRateOption,
    ProjectArgument,
    SchedulerOption,
    YesOption,
    exit_on_failures,
    print_lines,
    print_table,
    require_confirmation,
    show_progress_bar,
)
from .parsing import open_store

commands = typer.Typer()
NamesOption = Annotated[list[str] | None, typer.Option(metavar="NAME")]
RenameOption = Annotated[tuple[str, str] | None, typer.Option(metavar="OLD NEW")]


@commands.command()
def init(
    path: ProjectArgument,
    tools: Annotated[
        list[str] | None, typer.Option(metavar="A,B,C", description="By default, Cholec80's seven.")
    ] = None,
    phases: Annotated[
        list[str] | None, typer.Option(metavar="cholec80 | A,B,C", description="By default, none.")
    ] = None,
    no_starter: Annotated[
        bool, typer.Option("--no-starter", description="Begin without the non-commercial starter model.")
    ] = False,
    sample_rate: Annotated[float, typer.Option(description="Pictures to label for each second, in all videos.")] = 1.0,
) -> None:
    """Make a new project."""
    from ..drafts.phase_decoder import has_cholec80_model
    from ..project.store import Store
    from ..tracks.tools import DEFAULT_TOOLS, split_names

    names = list(DEFAULT_TOOLS) if tools is None else split_names(",".join(tools))
    phase_list = ",".join(phases or ())
    with Store.create(path, names, starter=not no_starter, sample_rate=sample_rate, phases=phase_list) as project:
        print_lines([f"Made the project {path}, with {', '.join(project.tools.names)}."])
        if phase_names := [phase.name for phase in project.tools.get_active_tracks(TrackGroup.PHASES)]:
            print_lines([f"Its phases: {', '.join(phase_names)}."])
        if licence_terms := project.models.get_licence_terms(project.models.active):
            print_lines([f"Its model: {licence_terms}"])
        elif has_cholec80_model(project.tools.get_active_tracks()):
            notice = "Cholec80's phases are drafted by a model that is for non-commercial use only (CC BY-NC-SA 4.0)."
            print_lines([notice])


@commands.command()
def add(
    path: ProjectArgument,
    videos: Annotated[
        list[Path],
        typer.Argument(metavar="PATH...", description="Videos, DICOM files, folders of pictures, or folders of those."),
    ],
    fps: ImageRateOption = None,
    join: Annotated[
        bool, typer.Option("--join", description="Add the files, in this order, as one recording.")
    ] = False,
    name: Annotated[str | None, typer.Option(description="By default, the file's name without its ending.")] = None,
    number_duplicates: Annotated[
        bool, typer.Option("--number-duplicates", description="If the name is taken, use 'NAME (2)'.")
    ] = False,
    extend: Annotated[
        bool, typer.Option("--extend", description="Take a file that has grown since it was added.")
    ] = False,
) -> None:
    """Add videos with the label files that lie beside them, or relink videos that moved."""
    from ..workflows.add import add_videos
    from ..workflows.discovery import format_skipped_paths

    with open_store(path) as project, show_progress_bar() as progress:
        result = add_videos(
            project,
            videos,
            join=join,
            name=name,
            fps=fps,
            number_duplicates=number_duplicates,
            extend=extend,
            progress=progress,
        )
    print_lines([*result.messages, *format_skipped_paths(result.skipped, REMEDY_MESSAGES)])
    exit_on_failures(result.failures)


@commands.command()
def remove(
    path: ProjectArgument, videos: Annotated[list[str], typer.Argument(metavar="VIDEO...")], yes: YesOption = False
) -> None:
    """Remove videos and their labels from the project and its backups. The video files stay."""
    from ..workflows.remove import apply_removal, plan_removal

    with open_store(path) as project:
        plan = plan_removal(project, videos)
        require_confirmation(plan.warning, yes=yes)
        print_lines(apply_removal(project, plan))


@commands.command()
def analyze(path: ProjectArgument, scheduler: SchedulerOption = None) -> None:
    """Analyze and score whatever is left of the project's videos."""
    from ..workflows.analyze import analyze as analyze_videos

    with open_store(path) as project, show_progress_bar() as progress:
        failures = analyze_videos(project, scheduler=scheduler, progress=progress)
        video_count = len(list(project.videos))
    print_lines([f"{video_count - len(failures)} of {video_count} videos are analyzed."])
    exit_on_failures(Failure(f"{name}: {failure}", failure.remedy) for name, failure in failures.items())


@commands.command()
def videos(path: ProjectArgument, rename: RenameOption = None) -> None:
    """List the videos, with how much of each is reviewed and analyzed."""
    from ..privacy.pseudonyms import get_neutral_name
    from ..project.overview import get_video_statuses
    from ..tracks.timebase import format_timestamp

    with open_store(path) as project:
        if rename:
            project.videos.rename(*rename)
        rows = []
        for status in get_video_statuses(project):
            video, reviewed = status.video, f"{status.reviewed_fraction:.0%}"
            duration, pseudonym = format_timestamp(video.seconds), get_neutral_name(project, video)
            rows.append((video.name, duration, reviewed, status.analysis_text, pseudonym))
    print_table(("Video", "Length", "Reviewed", "Analysis", "Neutral name"), rows)


@commands.command()
def tools(
    path: ProjectArgument,
    add: NamesOption = None,
    add_phase: NamesOption = None,
    rename: RenameOption = None,
    retire: Annotated[
        list[str] | None, typer.Option(metavar="NAME", description="Hide a tool; its labels are kept.")
    ] = None,
    reinstate: NamesOption = None,
    delete: Annotated[
        list[str] | None, typer.Option(metavar="NAME", description="Only a tool that has no labels.")
    ] = None,
) -> None:
    """List or change the tools and phases. All of the changes are made, or none."""
    with open_store(path) as project:
        has_changes = any((add, add_phase, rename, retire, reinstate, delete))
        with project.database.transaction() if has_changes else nullcontext():
            for name in add or ():
                project.tools.add(name)
            for name in add_phase or ():
                project.tools.add(name, group=TrackGroup.PHASES)
            if rename:
                project.tools.update(rename[0], new_name=rename[1])
            for name in reinstate or ():
                project.tools.update(name, retired=False)
            for name in retire or ():
                project.tools.update(name, retired=True)
            for name in delete or ():
                project.tools.delete(name)
        tracks = project.tools.get_user_tracks()
    rows = [(track.name, track.group, "retired" if track.retired else "in use", track.definition) for track in tracks]
    print_table(("Name", "Group", "State", "Definition"), rows)


@commands.command()
def draft(path: ProjectArgument, live: Annotated[bool | None, typer.Option("--live/--no-live")] = None) -> None:
    """Show or set whether labels move the draft of similar seconds."""
    with open_store(path) as project:
        if live is not None:
            project.live_draft = live
        print_lines([f"The live draft is {'on' if project.live_draft else 'off'}."])


@commands.command()
def cache(path: ProjectArgument, clear: Annotated[bool, typer.Option("--clear")] = False) -> None:
    """Show the cache's size, or clear it. Labels and models are not in it."""
    from ..project.cache import clear_cache, compute_cache_bytes

    with open_store(path) as project:
        if clear:
            clear_cache(project.path)
        print_lines([f"The cache holds {compute_cache_bytes(project.path) / 1e6:,.1f} MB."])


@commands.command()
def restore(
    path: ProjectArgument,
    backup: Annotated[str | None, typer.Option(metavar="NAME", description="By default, the newest.")] = None,
    list_only: Annotated[bool, typer.Option("--list", description="Only list the backups.")] = False,
) -> None:
    """Bring back a backup of the database. The replaced one is kept."""
    from ..project import backups

    if list_only:
        print_lines([file.name for file in backups.list_all_backups(path)] or ["There are no backups."])
    else:
        backup_file = backups.restore_backup(path, backup)
        print_lines([f"Restored {backup_file.name}; the replaced database is in {path / 'backups'}."])
