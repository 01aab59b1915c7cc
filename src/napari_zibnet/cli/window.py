"""The commands that open napari."""

from pathlib import Path
from typing import Annotated

import typer

from ..errors import ZibnetError
from .output import show_progress_bar

commands = typer.Typer()


@commands.command()
def demo(
    reset: Annotated[bool, typer.Option("--reset", description="Discard earlier corrections to the demo.")] = False,
) -> None:
    """Open napari on a generated sample, ready to correct and retrain."""
    from ..demo.project import create_demo_project
    from ..gui.launch import check_display, launch_viewer

    check_display()
    with show_progress_bar() as progress:
        directory = create_demo_project(reset=reset, progress=progress)
    launch_viewer(directory)


@commands.command("open")
def open_window(
    path: Annotated[Path | None, typer.Argument(metavar="[PROJECT | VIDEO | FOLDER]")] = None,
    second_read: Annotated[
        bool, typer.Option("--second-read", description="Label blind, beside the first read.")
    ] = False,
) -> None:
    """Open a project where you left off, or a video or a folder of pictures in the default project."""
    from ..gui.launch import check_display, launch_viewer
    from ..project.store import Store, is_project
    from ..video.container import Demuxer
    from ..video.image_listing import is_image_sequence

    is_image_directory = path is not None and not is_project(path) and is_image_sequence(path)
    if second_read and (is_image_directory or not (path and path.is_dir())):
        raise ZibnetError("--second-read needs a project directory as its path argument.")
    # Validate `path` before the viewer opens.
    if path is not None and not is_image_directory:
        (Store.open(path) if path.is_dir() else Demuxer(path)).close()
    check_display()
    launch_viewer(path, second_read=second_read)
