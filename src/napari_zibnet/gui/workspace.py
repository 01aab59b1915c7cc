"""Attaching the plugin to one viewer, and detaching it."""

import atexit
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from napari.utils.events import disconnect_events
from qtpy.QtCore import QCoreApplication, QObject, Qt, QTimer

from ..project.preferences import get_preference
from ..project.store import get_default_project_directory, is_project
from . import commands, napari_private
from .input.filter import InputFilter
from .napari_private import is_viewer_closed
from .overlays import Overlays
from .playback.lazy_frames import LazyFrames
from .state.session import Session

PLUGIN_NAME = "napari-zibnet"
_MIN_LAYER_DOCKS_HEIGHT_PIXELS = 900  # in a shorter window, napari's layer docks are hidden
_WORKSPACES: dict[int, Workspace] = {}


def get_workspace(viewer: Any) -> Workspace:
    """Return the workspace of `viewer`, creating it on first use."""
    viewer = napari_private.unwrap_viewer(viewer)
    if id(viewer) not in _WORKSPACES:
        _WORKSPACES[id(viewer)] = Workspace(viewer)
    return _WORKSPACES[id(viewer)]


@atexit.register
def _close_all_workspaces() -> None:
    """Close before Qt deletes its objects in arbitrary order; a script may exit without having run the event loop."""
    for workspace in list(_WORKSPACES.values()):
        workspace.close()


class Workspace(QObject):
    """The session, overlays and patches of one viewer. `close` removes them all."""

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self.session = session = Session(viewer)
        self._viewer, self._is_closed = viewer, False
        self.overlays, self._input_filter = Overlays(session), InputFilter(session)
        self._input_filter.window_closing.connect(self._on_window_closing)
        application = QCoreApplication.instance()
        assert application is not None
        application.installEventFilter(self._input_filter)
        application.aboutToQuit.connect(self.close)
        viewer.layers.events.inserted.connect(self._on_layer_inserted)
        viewer.layers.events.removed.connect(self._on_layer_removed)
        self._cleanup = cleanup = ExitStack()  # runs in reverse order
        cleanup.enter_context(napari_private.guard_layer_removal(viewer))
        cleanup.enter_context(napari_private.deduplicate_step_events(viewer))
        cleanup.callback(session.close)
        cleanup.callback(disconnect_events, viewer.layers.events, self)
        cleanup.callback(application.removeEventFilter, self._input_filter)
        # The window can outlive this object.
        cleanup.callback(QObject.disconnect, session.window.destroyed.connect(self.close))
        QTimer.singleShot(0, self._finish_startup)

    def _finish_startup(self) -> None:
        """Add the remaining docks and reopen the most recent project, once the first dock exists."""
        if self._is_closed or is_viewer_closed(self._viewer):
            return self.close()
        session, window = self.session, self.session.window
        add_dock = self._viewer.window.add_plugin_dock_widget
        add_dock(PLUGIN_NAME, "Timeline")
        study_dock, retrain_dock = add_dock(PLUGIN_NAME, "Study")[0], add_dock(PLUGIN_NAME, "Retrain", tabify=True)[0]
        if window.height() < _MIN_LAYER_DOCKS_HEIGHT_PIXELS:
            napari_private.hide_layer_docks(self._viewer)
        window.setCorner(Qt.Corner.BottomRightCorner, Qt.DockWidgetArea.BottomDockWidgetArea)
        window.resizeDocks([study_dock, retrain_dock], [340, 340], Qt.Orientation.Horizontal)
        QTimer.singleShot(0, study_dock.raise_)  # the tabs exist only after the next layout
        if session.project is None and not self._open_external_layers():
            recent_directory = Path(get_preference("project") or get_default_project_directory())
            if is_project(recent_directory):
                with session.status.catch_errors():
                    session.open_project(recent_directory)
                    session.was_resumed = True

    def _on_window_closing(self) -> None:
        QTimer.singleShot(0, self._close_if_hidden)  # the user may still cancel napari's confirmation

    def _close_if_hidden(self) -> None:
        if not self._is_closed and (is_viewer_closed(self._viewer) or not self.session.window.isVisible()):
            self.close()

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            del _WORKSPACES[id(self._viewer)]
            self._cleanup.close()

    def _on_layer_inserted(self) -> None:
        QTimer.singleShot(0, self._open_external_layers)

    def _open_external_layers(self) -> bool:
        """Replace the layers that the reader created with videos of the project. Return whether there were any."""
        player_data = self.session.player.data if self.session.player else None
        layers = [] if self._is_closed else self._viewer.layers
        layers = [layer for layer in layers if isinstance(layer.data, LazyFrames) and layer.data is not player_data]
        for layer in layers:
            paths = [part.path for part in layer.data.video.parts]
            self._viewer.layers.remove(layer)
            layer.data.video.close()
            layer.data.unregister_display_array()
            commands.open_paths(self.session, paths, join=len(paths) > 1)
        return bool(layers)

    def _on_layer_removed(self, event: Any) -> None:
        if self.session.player and event.value is self.session.player.layer:
            self.session.close_video()
