"""Human labels, and the edit log that provides persistent undo and an audit trail."""

import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Final, NamedTuple

import numpy as np

from ..tracks.labels import LabelOrigin, LabelSource, LabelTrack
from ..tracks.spans import EMPTY_SPANS, PRESENT, Spans
from ..tracks.tools import TrackGroup
from .approvals import Approvals
from .codec import pack_labels, unpack_labels
from .database import Database, get_utc_timestamp
from .layers import FIRST_READ_LAYER, Layer

_UNDO_SCOPE_CONDITION = "layer = ? AND (session = ? OR (annotator = ? AND id <= ?))"
_JSON_LIST = "(SELECT value FROM json_each(?))"  # binds a list of any length to one parameter
_ADDRESS_CONDITION = "video = ? AND layer = ? AND track = ?"


class LabelAddress(NamedTuple):
    """The ids that identify one track's labels in one video and layer."""

    video: int
    layer: int
    track: int


@dataclass(frozen=True)
class LabelWrite:
    """A request to replace one track's labels in `region`. Frames that `labels` does not cover become unreviewed."""

    address: LabelAddress
    region: Spans
    labels: LabelTrack  # its origin ids are keys of the `origins` argument of `apply_edit`


@dataclass(frozen=True)
class LabelChange:
    address: LabelAddress
    start: int
    stop: int
    labels: LabelTrack  # all labels in [start, stop) after the change


@dataclass(frozen=True)
class Edit:
    """One undo step.

    Attributes
    ----------
    id : int
        The edit's id in the project's edit log.
    description : str
        What the edit did, as shown to the user.
    changes : tuple of LabelChange
        For each affected track, the frame interval and the labels that it now contains.
    """

    id: int
    description: str
    changes: tuple[LabelChange, ...]


@dataclass
class EditSession:
    """The undo scope of one window or program: its edits, and its annotator's edits from before it started."""

    annotator: str
    id: str
    last_earlier_edit_id: int

    @staticmethod
    def start(database: Database, annotator: str) -> EditSession:
        return EditSession(annotator, uuid.uuid4().hex, database.fetch_value("SELECT max(id) FROM edits") or 0)


class EditHistory:
    """Reads and edits the labels of one layer."""

    def __init__(self, database: Database, session: EditSession, layer: Layer) -> None:
        self._db, self.session = database, session
        self.layer: Final = layer

    @property
    def annotator(self) -> str:
        return self.session.annotator

    def get_label_address(self, video_id: int, track_id: int) -> LabelAddress:
        return LabelAddress(video_id, self.layer.id, track_id)

    def read_tracks(
        self, video_id: int, layer: Layer | None = None, only_track_id: int | None = None
    ) -> dict[int, LabelTrack]:
        """Return a video's labels by track id, from `layer` or by default from this history's layer."""
        rows = self._db.fetch_rows(
            "SELECT track, start, stop, present, origin FROM labels WHERE video = ? AND layer = ? "
            "AND track = coalesce(?, track) ORDER BY track, start",
            *(video_id, (layer or self.layer).id, only_track_id),
        )
        rows_by_track = groupby(rows, lambda row: row[0])
        return {track_id: LabelTrack.from_rows(row[1:] for row in track_rows) for track_id, track_rows in rows_by_track}

    def count_reviewed_frames(self, track_ids: Iterable[int]) -> dict[int, int]:
        """Return the labelled frame count by video id, summed over `track_ids`.

        One query is used, because reading each video's labels would take seconds in a large study.
        """
        query = f"SELECT video, sum(stop - start) FROM labels WHERE layer = ? AND track IN {_JSON_LIST} GROUP BY video"
        return dict(self._db.fetch_rows(query, self.layer.id, str(list(track_ids))))

    def get_origins(self, tracks: Iterable[LabelTrack]) -> dict[int, LabelOrigin]:
        """Return the origins of the labels in `tracks`, by origin id."""
        origin_ids = np.unique(np.concatenate([EMPTY_SPANS.values, *(track.origins.values for track in tracks)]))
        query = f"SELECT id, source, annotator, note, is_span_confirmation FROM origins WHERE id IN {_JSON_LIST}"
        rows = self._db.fetch_rows(query, str(origin_ids.tolist()))
        return {origin_id: LabelOrigin(LabelSource(source), *fields) for origin_id, source, *fields in rows}

    @property
    def last_origin_id(self) -> int:
        """The highest origin id allocated so far. Every later label has a higher one."""
        return self._db.fetch_value("SELECT seq FROM sqlite_sequence WHERE name = 'origins'") or 0

    def has_edits(self, video_id: int) -> bool:
        return bool(self._db.fetch_value("SELECT 1 FROM changes WHERE video = ? LIMIT 1", video_id))

    def get_edited_track_ids(self, video_id: int) -> set[int]:
        """Return the ids of the video's tracks that were edited in any layer, including by undone edits."""
        return set(self._db.fetch_column("SELECT DISTINCT track FROM changes WHERE video = ?", video_id))

    def get_last_edited_video_id(self) -> int | None:
        query = "SELECT video FROM changes WHERE layer = ? ORDER BY edit DESC LIMIT 1"
        return self._db.fetch_value(query, self.layer.id)

    def get_last_layer_id(self) -> int | None:
        """Return the id of the layer that this annotator edited last."""
        query = "SELECT layer FROM edits WHERE annotator = ? ORDER BY id DESC LIMIT 1"
        return self._db.fetch_value(query, self.annotator)

    def read_labels(self, address: LabelAddress, start: int, stop: int) -> LabelTrack:
        return self._read_adjacent_or_overlapping(address, start, stop).clip(start, stop)

    def apply_edit(
        self, description: str, writes: Iterable[LabelWrite], origins: Mapping[int, LabelOrigin]
    ) -> Edit | None:
        """Store `writes` as one undo step in one transaction. Return None if there is nothing to write."""
        with self._db.transaction():
            pending = []
            for write in (write for write in writes if len(write.region)):
                old_labels = self.read_labels(write.address, *write.region.extent)
                if write.labels or old_labels.intersect(write.region):
                    pending.append((write, old_labels))
            if not pending:
                return None
            edit_id = self.add_edit(description)
            origin_ids = {key: self._insert_origin(edit_id, origin) for key, origin in origins.items()}
            changes = []
            for write, old_labels in pending:
                new_labels = write.labels.remap_origins(origin_ids).overlay(old_labels.subtract(write.region))
                start, stop = write.region.extent
                packed = {"before": pack_labels(old_labels), "after": pack_labels(new_labels)}
                self._db.insert("changes", edit=edit_id, **write.address._asdict(), start=start, stop=stop, **packed)
                changes.append(self._store_change(LabelChange(write.address, start, stop, new_labels)))
            self._revoke_approvals(changes)
        return Edit(edit_id, description, tuple(changes))

    def add_edit(self, description: str) -> int:
        """Append an undo step and return its id. The caller stores its content in the same transaction."""
        query = f"UPDATE edits SET state = 'dropped' WHERE state = 'undone' AND {_UNDO_SCOPE_CONDITION}"
        self._db.execute(query, *self._undo_scope_parameters)
        author = {"layer": self.layer.id, "annotator": self.annotator, "session": self.session.id}
        return self._db.insert("edits", **author, time=get_utc_timestamp(), description=description, state="done")

    def _get_track_ids(self, group: TrackGroup) -> set[int]:
        query = "SELECT tracks.id FROM tracks JOIN groups ON groups.id = track_group WHERE kind = ?"
        return set(self._db.fetch_column(query, group))

    def _revoke_approvals(self, changes: Iterable[LabelChange]) -> None:
        track_ids = self._get_track_ids(TrackGroup.OUT_OF_BODY)
        for video_id in {change.address.video for change in changes if change.address.track in track_ids}:
            Approvals(self._db).revoke_out_of_body(video_id)

    def _insert_origin(self, edit_id: int, origin: LabelOrigin) -> int:
        annotator = origin.annotator or self.annotator
        return self._db.insert("origins", edit=edit_id, **vars(origin) | {"annotator": annotator})

    def undo(self) -> Edit | None:
        return self._undo_or_redo(undo=True)

    def redo(self) -> Edit | None:
        return self._undo_or_redo(undo=False)

    @property
    def _undo_scope_parameters(self) -> tuple[int, str, str, int]:
        return self.layer.id, self.session.id, self.annotator, self.session.last_earlier_edit_id

    def _undo_or_redo(self, *, undo: bool) -> Edit | None:
        old_state, new_state, order = ("done", "undone", "DESC") if undo else ("undone", "done", "ASC")
        query = f"SELECT id, description FROM edits WHERE state = ? AND {_UNDO_SCOPE_CONDITION} ORDER BY id {order}"
        with self._db.transaction():
            edit_rows = self._db.fetch_rows(f"{query} LIMIT 1", old_state, *self._undo_scope_parameters)
            if not edit_rows:
                return None
            edit_id, description = edit_rows[0]
            self._db.update("edits", edit_id, state=new_state, state_time=get_utc_timestamp())
            query = "SELECT video, layer, track, start, stop, before, after FROM changes WHERE edit = ?"
            changes, replaced = [], []
            for *address_ids, start, stop, before, after in self._db.fetch_rows(query, edit_id):
                address = LabelAddress(*address_ids)
                target, expected = map(unpack_labels, (before, after) if undo else (after, before))
                current = self.read_labels(address, start, stop)
                # Where another session has changed a frame since, its label is preserved.
                conflicts = current.find_differing_frames(expected)
                restored = self._revert_undone_labels(address, target).subtract(conflicts)
                labels = current.intersect(conflicts).overlay(restored)
                changes.append(self._store_change(LabelChange(address, start, stop, labels)))
                replaced.append(current)
            changes = list(map(self._revert_phase_overlap, changes, replaced, strict=True))
            self._revoke_approvals(changes)
        return Edit(edit_id, description, tuple(changes))

    def _revert_phase_overlap(self, change: LabelChange, replaced: LabelTrack) -> LabelChange:
        """Restore `replaced` where `change` made a phase overlap one that another session labelled present."""
        phases, address = self._get_track_ids(TrackGroup.PHASES), change.address
        if address.track not in phases or address.layer == FIRST_READ_LAYER.id:
            return change
        other_phases = EMPTY_SPANS
        for phase in phases - {address.track}:
            labels = self.read_labels(address._replace(track=phase), change.start, change.stop)
            other_phases = other_phases.overlay(labels.states.select_value(PRESENT))
        overlap = change.labels.states.select_value(PRESENT).intersect(other_phases)
        if not len(overlap):
            return change
        labels = replaced.intersect(overlap).overlay(change.labels.subtract(overlap))
        return self._store_change(replace(change, labels=labels))

    def _revert_undone_labels(self, address: LabelAddress, labels: LabelTrack) -> LabelTrack:
        """Return `labels`, with each label whose edit has been undone replaced by the one that it overwrote."""
        while undone_rows := self._db.fetch_rows(
            "SELECT origins.id, before FROM origins JOIN edits ON edits.id = origins.edit "
            "JOIN changes ON changes.edit = edits.id AND video = ? AND changes.layer = ? AND track = ? "
            f"WHERE state != 'done' AND origins.id IN {_JSON_LIST}",
            *(*address, str(np.unique(labels.origins.values).tolist())),
        ):
            origin_id, packed_before = undone_rows[0]
            undone_frames = labels.select_frames_by_origin([origin_id])
            labels = labels.subtract(undone_frames).overlay(unpack_labels(packed_before).intersect(undone_frames))
        return labels

    def _read_adjacent_or_overlapping(self, address: LabelAddress, start: int, stop: int) -> LabelTrack:
        previous_start_query = f"SELECT max(start) FROM labels WHERE {_ADDRESS_CONDITION} AND start < ?"
        rows = self._db.fetch_rows(
            f"SELECT start, stop, present, origin FROM labels WHERE {_ADDRESS_CONDITION} AND start <= ? "
            f"AND start >= coalesce(({previous_start_query}), 0) ORDER BY start",
            *(*address, stop, *address, start),
        )
        return LabelTrack.from_rows(rows)

    def _store_change(self, change: LabelChange) -> LabelChange:
        old_labels = self._read_adjacent_or_overlapping(change.address, change.start, change.stop)
        if old_labels:
            query = f"DELETE FROM labels WHERE {_ADDRESS_CONDITION} AND start >= ? AND start < ?"
            self._db.execute(query, *change.address, *old_labels.states.extent)
        self._db.execute_many(
            "INSERT INTO labels (video, layer, track, start, stop, present, origin) VALUES (?, ?, ?, ?, ?, ?, ?)",
            ((*change.address, *label) for label in old_labels.replace_range(change.start, change.stop, change.labels)),
        )
        return change


def delete_empty_edits(database: Database) -> None:
    """Delete edits whose video or track was deleted: their descriptions and origins reveal the deleted labels."""
    database.execute("DELETE FROM edits WHERE id NOT IN (SELECT edit FROM changes UNION SELECT edit FROM approvals)")
