"""Starting napari from the command line."""

import os
import sys
from pathlib import Path
from typing import Any

from ..errors import ZibnetError


def check_display() -> None:
    """Raise `ZibnetError` if there is no display, where Qt would abort the process, or no Qt binding."""
    has_display = any(os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))
    if sys.platform == "linux" and not has_display:
        raise ZibnetError("There is no display to open a window on. The other zibnet commands work without one.")
    try:
        import qtpy  # noqa: F401
    except ImportError as error:
        raise ZibnetError("The window needs a Qt binding: pip install PyQt6, or PySide6.") from error


def set_up_viewer(viewer: Any, path: Path | None) -> None:
    from .commands import open_paths
    from .napari_private import hide_layer_docks
    from .workspace import get_workspace

    hide_layer_docks(viewer)
    open_paths(get_workspace(viewer).session, [path] if path else [])


def launch_viewer(path: Path | None, *, second_read: bool = False) -> None:
    import napari

    from .napari_private import get_main_window
    from .workspace import get_workspace

    viewer = napari.Viewer(title="ZIBNet", show=False)
    set_up_viewer(viewer, path)
    if second_read:
        get_workspace(viewer).session.choose_read(is_blind=True)
    viewer.show()
    get_main_window(viewer).showMaximized()
    napari.run()
