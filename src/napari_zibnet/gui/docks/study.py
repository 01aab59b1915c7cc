"""The side dock, with the Videos, Review and Tools tabs."""

from typing import Any

from qtpy.QtWidgets import QSizePolicy, QTabWidget

from ..workspace import get_workspace
from .review_panel import ReviewPanel
from .tools_panel import ToolsPanel
from .videos_panel import VideosPanel


class StudyDock(QTabWidget):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        session = get_workspace(napari_viewer).session
        self.videos_panel, self.review_panel = VideosPanel(session), ReviewPanel(session)
        self.tools_panel = ToolsPanel(session)
        for panel, title in ((self.videos_panel, "Videos"), (self.review_panel, "Review"), (self.tools_panel, "Tools")):
            self.addTab(panel, title)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
