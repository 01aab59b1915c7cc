"""The Tools tab, which adds, edits, reorders and deletes tracks."""

import html
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import QColorDialog

from ...errors import ZibnetError
from ...tracks.phases import CHOLEC80_PHASES
from ...tracks.tools import Track, TrackGroup, split_names
from .. import dialogs
from ..state.session import Session
from ..widgets import (
    ActionButton,
    LazyPanel,
    MenuButton,
    ReadOnlyTable,
    create_column_layout,
    create_plain_label,
    create_row_layout,
)


class ToolsPanel(LazyPanel):
    def __init__(self, session: Session) -> None:
        super().__init__(session, session.project_changed, delay_ms=0)
        self._tracks: list[Track] = []
        self.table = ReadOnlyTable("Tool", "Definition", stretch_column=1)
        create_button = partial(ActionButton, session)
        add_actions: dict[str, Callable[[], object]] = {
            "Tools…": self.add_tracks,
            "Phases…": partial(self.add_tracks, TrackGroup.PHASES),
            "Cholec80's seven phases": partial(self._add_named_tracks, CHOLEC80_PHASES, TrackGroup.PHASES),
        }
        create_column_layout(
            self,
            create_plain_label("No change here loses a label."),
            self.table,
            create_row_layout(
                MenuButton(session, "Add", add_actions),
                create_button("Rename…", self._rename_track),
                create_button("Define…", self._edit_definition),
                create_button("Colour…", self._edit_colour),
            ),
            create_row_layout(
                create_button("Up", partial(self._move_track, -1)),
                create_button("Down", partial(self._move_track, 1)),
                create_button("Retire / reinstate", self._toggle_retired),
                create_button("Delete", self.delete_track, "Only a tool that has no labels"),
            ),
        )

    def refresh(self) -> None:
        self._tracks = self.session.project.tools.get_user_tracks() if self.session.project else []
        self.table.set_rows([(_format_name(track), track.definition) for track in self._tracks])
        for row_index, track in enumerate(self._tracks):
            swatch = QPixmap(12, 12)
            swatch.fill(QColor(track.colour))
            self.table.get_item(row_index).setIcon(0, QIcon(swatch))
            self.table.get_item(row_index).setToolTip(1, f"<p>{html.escape(track.definition)}</p>")

    @property
    def _selected_track(self) -> Track:
        """The selected row's track, read again from the database because another process may have renamed it."""
        track_id = self._tracks[self.table.current_row].id if self.table.current_row >= 0 else None
        for track in self.session.require_project().tools.get_user_tracks():
            if track.id == track_id:
                return track
        raise ZibnetError("Select a tool in the list first.")

    def _update_track(self, **changes: Any) -> None:
        self.session.require_project().tools.update(self._selected_track.name, **changes)
        self.session.refresh()

    def add_tracks(self, group: TrackGroup = TrackGroup.TOOLS) -> None:
        if names := split_names(dialogs.ask_text(self, f"The new {group}, with commas between them") or ""):
            self._add_named_tracks(names, group)

    def _add_named_tracks(self, names: Sequence[str], group: TrackGroup) -> None:
        if self.session.project is None:
            self.session.open_project(None)
        project = self.session.require_project()
        with project.database.transaction():
            for name in names:
                project.tools.add(name, group=group)
        self.session.refresh()

    def _rename_track(self) -> None:
        self._update_track(new_name=dialogs.ask_text(self, "New name", self._selected_track.name))

    def _edit_definition(self) -> None:
        definition = dialogs.ask_text(self, "When does it count as present?", self._selected_track.definition)
        self._update_track(definition=definition)

    def _edit_colour(self) -> None:
        if (colour := QColorDialog.getColor(QColor(self._selected_track.colour), self)).isValid():
            self._update_track(colour=colour.name())

    def _toggle_retired(self) -> None:
        self._update_track(retired=not self._selected_track.retired)

    def delete_track(self) -> None:
        name = self._selected_track.name
        self.session.require_project().tools.delete(name)
        self.session.refresh()
        self.session.status.show_message(f"Deleted {name}, which had no labels.")

    def _move_track(self, offset: int) -> None:
        track = self._selected_track
        group_rows = [row for row, other in enumerate(self._tracks) if other.group == track.group]
        position = min(max(group_rows.index(self.table.current_row) + offset, 0), len(group_rows) - 1)
        self.session.require_project().tools.move(track.name, position)
        self.table.current_row = group_rows[position]
        self.session.refresh()


def _format_name(track: Track) -> str:
    return track.name + " (phase)" * (track.group == TrackGroup.PHASES) + " (retired)" * track.retired
