"""Argument handling that all commands share."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from typer.core import TyperCommand

from ..errors import ZibnetError

if TYPE_CHECKING:
    from ..project.store import Store


class UniqueOptionsCommand(TyperCommand):
    """Rejects a repeated single-value option, of which the default parser would keep only the last value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, parsed_options = self.make_parser(ctx).parse_args(args=list(args))
        for option, count in Counter(parsed_options).items():
            if count > 1 and not option.multiple and not getattr(option, "is_flag", False):
                raise ZibnetError(f"{option.opts[0]} can be given only once.")
        return super().parse_args(ctx, args)


def open_store(path: Path) -> Store:
    """Open the project at `path`. The import is lazy, so that `--help` starts quickly."""
    from ..project.store import Store

    return Store.open(path)
