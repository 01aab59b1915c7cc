"""Approvals: the frames that a person reviewed and allows to be exported as images.

An approval is not a label. It belongs to an edit, which records its annotator and time, and is valid unless that edit
is undone. It never overlaps an out-of-body label: storing such a label deletes the approval permanently, so removing
the label again releases no frame.
"""

from enum import StrEnum
from itertools import groupby

from ..tracks.privacy import expand_to_thumbnails, get_thumbnail_frames
from ..tracks.spans import Spans
from ..tracks.tools import TrackGroup
from .database import Database
from .layers import FIRST_READ_LAYER
from .video_repository import VideoRepository


class ApprovalSource(StrEnum):
    REVIEW = "review"  # based on one thumbnail per second
    EXPLICIT = "explicit"  # the user specified the frame range


class Approvals:
    def __init__(self, database: Database) -> None:
        self._db = database

    def get_approved_spans(self, video_id: int) -> Spans:
        query = "SELECT start, stop FROM approvals JOIN edits ON id = edit WHERE video = ? AND state = 'done'"
        return Spans.union(self._db.fetch_rows(query, video_id))

    def get_out_of_body_spans(self, video_id: int) -> Spans:
        """Return the frames labelled out-of-body in the project layer or any second read, on a retired track too."""
        query = (
            "SELECT start, stop FROM labels WHERE video = ? AND layer != ? AND present AND track IN "
            "(SELECT tracks.id FROM tracks JOIN groups ON groups.id = track_group WHERE kind = ?)"
        )
        return Spans.union(self._db.fetch_rows(query, video_id, FIRST_READ_LAYER.id, TrackGroup.OUT_OF_BODY))

    def add(self, video_id: int, spans: Spans, edit_id: int, source: ApprovalSource) -> None:
        with self._db.transaction():
            self._insert_spans(video_id, spans, edit_id, source)
            self.revoke_out_of_body(video_id)

    def revoke_out_of_body(self, video_id: int) -> None:
        if self._db.fetch_value("SELECT 1 FROM approvals WHERE video = ? LIMIT 1", video_id):
            self.revoke(video_id, self.get_out_of_body_spans(video_id))

    def revoke(self, video_id: int, spans: Spans) -> None:
        """Delete the approvals of `spans`. For `REVIEW` approvals, `spans` extends to the adjacent thumbnails."""
        if not len(spans):
            return
        videos = VideoRepository(self._db)
        thumbnail_frames = get_thumbnail_frames(videos.get_files(videos.get_by_id(video_id)).compute_frame_edges())
        revoked = {ApprovalSource.EXPLICIT: spans, ApprovalSource.REVIEW: expand_to_thumbnails(spans, thumbnail_frames)}
        query = "SELECT edit, source, start, stop FROM approvals WHERE video = ? ORDER BY edit"
        with self._db.transaction():
            for (edit_id, source), edit_rows in groupby(self._db.fetch_rows(query, video_id), lambda row: row[:2]):
                approved = Spans.union(row[2:] for row in edit_rows)
                if (remaining := approved.subtract(revoked[source])) != approved:
                    self._db.execute("DELETE FROM approvals WHERE video = ? AND edit = ?", video_id, edit_id)
                    self._insert_spans(video_id, remaining, edit_id, source)

    def _insert_spans(self, video_id: int, spans: Spans, edit_id: int, source: ApprovalSource) -> None:
        query = "INSERT INTO approvals (video, start, stop, edit, source) VALUES (?, ?, ?, ?, ?)"
        self._db.execute_many(query, ((video_id, start, stop, edit_id, source) for start, stop, _ in spans))
