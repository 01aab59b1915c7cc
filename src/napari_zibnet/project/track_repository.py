"""The project's tracks. Labels and models reference track ids, so changing a track modifies neither."""

import re
from collections.abc import Iterator

from ..errors import ZibnetError
from ..tracks.phases import CHOLEC80_PHASES
from ..tracks.tools import (
    DEFAULT_TOOLS,
    MAX_TOOLS,
    OUT_OF_BODY,
    OUT_OF_BODY_DEFINITION,
    PALETTE,
    PRESENCE_DEFINITION,
    Track,
    TrackGroup,
    to_name_key,
    validate_track_name,
)
from .database import Database
from .history import delete_empty_edits

MAX_SENSITIVITY = 4.0
MAX_SMOOTHING_SECONDS = 60.0
_OUT_OF_BODY_COLOUR = "#9aa0a6"


class TrackRepository:
    """The project's tracks. Iteration yields the active tools in order; other groups have separate accessors."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def get_all_tracks(self) -> list[Track]:
        """Return all tracks, including retired ones, ordered by group and position."""
        rows = self._db.fetch_rows(
            "SELECT tracks.id, kind, name, colour, definition, retired, sensitivity, smoothing, role "
            "FROM tracks JOIN groups ON groups.id = track_group ORDER BY track_group, position"
        )
        return [
            Track(track_id, TrackGroup(group), name, colour, definition, bool(retired), *settings)
            for track_id, group, name, colour, definition, retired, *settings in rows
        ]

    def get_flags_track_id(self) -> int:
        return next(track.id for track in self.get_all_tracks() if track.group == TrackGroup.UNSURE)

    def get_user_tracks(self) -> list[Track]:
        """Return all tracks except the internal track that stores flags."""
        return [track for track in self.get_all_tracks() if track.group != TrackGroup.UNSURE]

    def get_active_tracks(self, group: TrackGroup | None = None) -> list[Track]:
        return [track for track in self.get_user_tracks() if not track.retired and group in (None, track.group)]

    def get_all_tools(self) -> list[Track]:
        return [track for track in self.get_all_tracks() if track.group == TrackGroup.TOOLS]

    def __iter__(self) -> Iterator[Track]:
        return iter(self.get_active_tracks(TrackGroup.TOOLS))

    @property
    def names(self) -> list[str]:
        return [tool.name for tool in self]

    @property
    def out_of_body(self) -> Track | None:
        return next(iter(self.get_active_tracks(TrackGroup.OUT_OF_BODY)), None)

    def find(self, name: str) -> Track | None:
        return next((track for track in self.get_user_tracks() if to_name_key(track.name) == to_name_key(name)), None)

    def __getitem__(self, name: str) -> Track:
        track = self.find(name)
        if track is None:
            names = ", ".join(track.name for track in self.get_active_tracks())
            raise ZibnetError(f"The project has no tool called {name!r}; it has {names}.")
        return track

    def add(self, name: str, definition: str | None = None, group: TrackGroup = TrackGroup.TOOLS) -> Track:
        """Add a track at the end of its group.

        Parameters
        ----------
        name : str
            The track's name, which must be unique apart from case and spaces. The tool name ``OutOfBody`` creates
            the out-of-body track.
        definition : str, optional
            When to label the track as present. A standard tool has a default definition.
        group : TrackGroup, default TrackGroup.TOOLS
            The group to add the track to.

        Returns
        -------
        Track
            The new track.
        """
        with self._db.transaction():
            name, default_definition = self._validate_unique_name(name), ""
            if group == TrackGroup.TOOLS and to_name_key(name) == to_name_key(OUT_OF_BODY):
                group, default_definition = TrackGroup.OUT_OF_BODY, OUT_OF_BODY_DEFINITION
            elif name in DEFAULT_TOOLS:
                default_definition = f"{DEFAULT_TOOLS[name]} {PRESENCE_DEFINITION}"
            track_count = sum(track.group == group for track in self.get_all_tracks())
            if track_count >= MAX_TOOLS:
                raise ZibnetError(f"A project holds at most {MAX_TOOLS} {group}.")
            if track_count and group == TrackGroup.OUT_OF_BODY:
                raise ZibnetError("The project already has an out-of-body track, under another name.")
            colour = _OUT_OF_BODY_COLOUR if group == TrackGroup.OUT_OF_BODY else PALETTE[track_count % len(PALETTE)]
            self._db.execute(
                "INSERT INTO tracks (track_group, name, colour, definition, position) "
                "SELECT id, ?, ?, ?, (SELECT coalesce(max(position) + 1, 0) FROM tracks) FROM groups WHERE kind = ?",
                *(name, colour, default_definition if definition is None else definition, group),
            )
            self._bind_outputs(self[name])
        return self[name]

    def _bind_outputs(self, track: Track) -> None:
        """Permanently bind `track` to the unbound output of the same name, in each version without an output for it."""
        roles = {TrackGroup.TOOLS: tuple(DEFAULT_TOOLS), TrackGroup.PHASES: CHOLEC80_PHASES}.get(track.group, ())
        key = to_name_key(track.name)
        for role in (role for role in roles if to_name_key(role) == key):  # roles also bind the phase model's outputs
            self._db.execute("UPDATE OR IGNORE tracks SET role = coalesce(role, ?) WHERE id = ?", role, track.id)
        unbound_outputs = self._db.fetch_rows(
            "SELECT version, position, name FROM outputs WHERE track IS NULL "
            "AND version NOT IN (SELECT version FROM outputs WHERE track = ?)",
            track.id,
        )
        positions = {version: position for version, position, name in unbound_outputs if to_name_key(name) == key}
        query = "UPDATE outputs SET track = ? WHERE version = ? AND position = ?"
        self._db.execute_many(query, ((track.id, version, position) for version, position in positions.items()))

    def update(
        self,
        name: str,
        *,
        new_name: str | None = None,
        colour: str | None = None,
        definition: str | None = None,
        retired: bool | None = None,
    ) -> None:
        """Change a track's properties. Its labels and the properties left as None do not change.

        Parameters
        ----------
        name : str
            The track's current name.
        new_name : str, optional
            Its new name, which must be unique apart from case and spaces.
        colour : str, optional
            Its colour as a hexadecimal RGB string, such as ``"#56b4e9"``.
        definition : str, optional
            When to label the track as present.
        retired : bool, optional
            Whether the track is hidden. The last active tool cannot be retired.
        """
        with self._db.transaction():
            track = self[name]
            if colour is not None and not re.fullmatch(r"#[0-9a-fA-F]{6}", colour):
                raise ZibnetError(f"colour must be a hexadecimal RGB string such as #56b4e9, not {colour!r}.")
            if retired and list(self) == [track]:
                raise ZibnetError("The last tool in use cannot be retired.")
            if new_name is not None:
                new_name = self._validate_unique_name(new_name, track)
            self._db.execute(
                "UPDATE tracks SET name = coalesce(?, name), colour = coalesce(?, colour), "
                "definition = coalesce(?, definition), retired = coalesce(?, retired) WHERE id = ?",
                *(new_name, colour, definition, retired, track.id),
            )
            if new_name is not None:
                self._bind_outputs(self[new_name])

    def adjust(self, name: str, *, sensitivity: float = 0.0, smoothing: float | None = None) -> None:
        """Set how the model's scores are converted to a track's draft. An omitted setting is reset.

        Parameters
        ----------
        name : str
            The track's name.
        sensitivity : float, default 0.0
            The offset added to the model's logits, from -4 to 4. A higher value predicts presence more often.
        smoothing : float, optional
            The smoothing radius in seconds, from 0 to 60. By default, the model version's rule applies.
        """
        if not abs(sensitivity) <= MAX_SENSITIVITY:
            raise ZibnetError(f"sensitivity must be within ±{MAX_SENSITIVITY:g}, not {sensitivity}.")
        if smoothing is not None and not 0 <= smoothing <= MAX_SMOOTHING_SECONDS:
            raise ZibnetError(f"smoothing must be from 0 to {MAX_SMOOTHING_SECONDS:g} seconds, not {smoothing}.")
        self._db.update("tracks", self[name].id, sensitivity=sensitivity, smoothing=smoothing)

    def move(self, name: str, position: int) -> None:
        """Move a track within its group.

        Parameters
        ----------
        name : str
            The track's name.
        position : int
            Its new zero-based index, counting retired tracks. It is clamped to the group's range.
        """
        with self._db.transaction():
            track = self[name]
            track_ids = [other.id for other in self.get_all_tracks() if other.group == track.group and other != track]
            track_ids.insert(max(position, 0), track.id)
            self._db.execute_many("UPDATE tracks SET position = ? WHERE id = ?", enumerate(track_ids))

    def delete(self, name: str) -> None:
        """Delete a track that has no labels. To hide a labelled track, retire it with `update`.

        Parameters
        ----------
        name : str
            The track's name. The last active tool cannot be deleted.
        """
        with self._db.transaction():
            track = self[name]
            # A phase's absent labels do not count: they are implied wherever another phase is present.
            query = "SELECT 1 FROM labels WHERE track = ? AND (present OR ?)"
            if self._db.fetch_value(query, track.id, track.group != TrackGroup.PHASES):
                raise ZibnetError(f"{track.name} has labels, so it cannot be deleted. Retire it to hide it.")
            if list(self) == [track]:
                raise ZibnetError("The last tool in use cannot be deleted.")
            self._db.execute("DELETE FROM labels WHERE track = ?", track.id)
            self._db.execute("DELETE FROM tracks WHERE id = ?", track.id)
            delete_empty_edits(self._db)

    def _validate_unique_name(self, name: str, owner: Track | None = None) -> str:
        name = validate_track_name(name)
        if (existing := self.find(name)) and existing != owner:
            raise ZibnetError(f"There is already a {'retired ' * existing.retired}tool called {existing.name!r}.")
        return name
