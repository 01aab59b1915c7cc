"""The `zibnet` command: parses arguments, calls a workflow and prints its result.

Commands import their workflow lazily, so that torch and napari load only where they are needed.
A command's function name, parameter names and docstring are its user interface.
"""

import typer

from ..errors import to_expected_failure
from . import labels, models, projects, reads, study, window
from .output import exit_on_failures, print_warnings
from .parsing import UniqueOptionsCommand

app = typer.Typer(
    description="Label surgical tools in video: review a model's tracks, correct them, retrain.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # rich's help shows boolean flags as if they took a value
)
for module in (window, projects, labels, reads, study, models):
    for command in module.commands.registered_commands:
        command.cls = UniqueOptionsCommand
        command.summary = command.callback.__doc__  # the default short help is truncated
    app.add_typer(module.commands)


@print_warnings()
def main() -> None:
    try:
        app()
    except Exception as error:
        failure = to_expected_failure(error)
        if failure is None:
            raise
        exit_on_failures([failure])
