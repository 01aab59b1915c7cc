"""Each annotator's last playhead, selected track and timeline range in each video."""

from dataclasses import asdict, dataclass

from .database import Database


@dataclass(frozen=True)
class ViewState:
    video: int
    frame: int = 0
    track: int | None = None
    view_start: float | None = None  # seconds
    view_stop: float | None = None


class ViewStateRepository:
    def __init__(self, database: Database) -> None:
        self._db = database

    def find_latest(self, annotator: str, video_id: int | None = None) -> ViewState | None:
        condition = "annotator = ? AND video = coalesce(?, video)"
        query = f"SELECT video, frame, track, view_start, view_stop FROM places WHERE {condition} ORDER BY id DESC"
        rows = self._db.fetch_rows(f"{query} LIMIT 1", annotator, video_id)
        return ViewState(*rows[0]) if rows else None

    def get_playhead_frame(self, video_id: int) -> int:
        """Return the playhead frame that any annotator saved last in this video, or 0."""
        return self._db.fetch_value("SELECT frame FROM places WHERE video = ? ORDER BY id DESC LIMIT 1", video_id) or 0

    def save(self, annotator: str, view_state: ViewState) -> None:
        with self._db.transaction():
            self._db.execute("DELETE FROM places WHERE annotator = ? AND video = ?", annotator, view_state.video)
            self._db.insert("places", annotator=annotator, **asdict(view_state))
