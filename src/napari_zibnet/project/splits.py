"""The stored split of the videos into training, validation and test sets."""

import hashlib
import logging
from collections import Counter
from collections.abc import Sequence

from ..errors import StorageError
from .database import Database
from .video_repository import VideoRecord

SPLITS = ("train", "val", "test")
_HELD_OUT_FRACTION = 0.15  # of the videos, for validation and again for testing

logger = logging.getLogger(__name__)


def assign_splits(database: Database, videos: Sequence[VideoRecord]) -> dict[int, str]:
    """Return the split by video id. Each video without a split is permanently assigned one."""
    try:
        with database.transaction():
            splits = _extend_splits(database, videos)
            query = "UPDATE videos SET split = ? WHERE id = ? AND split IS NULL"
            database.execute_many(query, ((splits[video.id], video.id) for video in videos))
    except StorageError as error:
        logger.warning("The split could not be stored, so a later export may split differently. %s", error)
        return _extend_splits(database, videos)
    return splits


def _extend_splits(database: Database, videos: Sequence[VideoRecord]) -> dict[int, str]:
    """Assign new videos to "val", then "test", up to `_HELD_OUT_FRACTION` each, reserving one video for "train"."""
    splits = dict(database.fetch_rows("SELECT id, split FROM videos WHERE split IS NOT NULL"))
    new_videos = [video for video in videos if video.id not in splits]
    new_videos.sort(key=lambda video: hashlib.sha256(video.name.encode()).digest())
    counts = Counter(splits.values())
    held_out_count = max(round(_HELD_OUT_FRACTION * (len(splits) + len(new_videos))), 1)
    held_out_splits = [split for split in ("val", "test") for _ in range(held_out_count - counts[split])]
    held_out_splits = held_out_splits[: max(len(new_videos) - (not counts["train"]), 0)]
    new_splits = held_out_splits + ["train"] * (len(new_videos) - len(held_out_splits))
    return splits | {video.id: split for video, split in zip(new_videos, new_splits, strict=True)}
