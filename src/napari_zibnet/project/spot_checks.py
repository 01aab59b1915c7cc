"""Stored spot checks: randomly sampled frames, and a snapshot of the draft at the time of sampling."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from .codec import pack_integers, unpack_integers
from .database import Database, get_utc_timestamp
from .layers import Layer


@dataclass(frozen=True, eq=False)
class CheckedDraft:
    unreviewed_samples: int
    unreviewed_seconds: float
    states: np.ndarray  # one per checked frame; UNREVIEWED where the track had a label instead of a draft
    all_states: np.ndarray | None = None  # the same for every sample; None in checks from format 2


@dataclass(frozen=True, eq=False)
class SpotCheckRecord:
    frames: np.ndarray  # in sampling order
    drafts: Mapping[int, CheckedDraft]  # by track id
    model_version_number: int | None = None  # the number of the version that drafted the video


class SpotCheckRepository:
    def __init__(self, database: Database) -> None:
        self._db = database

    def add(self, video_id: int, layer: Layer, check: SpotCheckRecord) -> None:
        frames = pack_integers(check.frames)
        row = {"video": video_id, "layer": layer.id, "model": check.model_version_number}
        with self._db.transaction():
            check_id = self._db.insert("spot_checks", **row, time=get_utc_timestamp(), frames=frames)
            for track_id, draft in check.drafts.items():
                all_states = None if draft.all_states is None else pack_integers(draft.all_states)
                columns = vars(draft) | {"states": pack_integers(draft.states), "all_states": all_states}
                self._db.insert("checked_drafts", spot_check=check_id, track=track_id, **columns)

    def iter_for_video(self, video_id: int, layer: Layer) -> Iterator[SpotCheckRecord]:
        """Yield the video's spot checks in `layer`, newest first."""
        query = "SELECT id, frames, model FROM spot_checks WHERE video = ? AND layer = ? ORDER BY id DESC"
        for check_id, frames, version_number in self._db.fetch_rows(query, video_id, layer.id):
            columns = "track, unreviewed_samples, unreviewed_seconds, states, all_states"
            rows = self._db.fetch_rows(f"SELECT {columns} FROM checked_drafts WHERE spot_check = ?", check_id)
            drafts = {}
            for track_id, sample_count, seconds, states, packed_all_states in rows:
                all_states = packed_all_states and unpack_integers(packed_all_states)
                drafts[track_id] = CheckedDraft(sample_count, seconds, unpack_integers(states), all_states)
            yield SpotCheckRecord(unpack_integers(frames), drafts, version_number)
