"""Removal of videos, with all of their data in the project directory.

Files and backups are cleaned before the rows are deleted. An empty marker file for each video exists from before that
commit until the last step, so an interrupted removal can be resumed.
"""

import shutil
import sqlite3
from collections.abc import Collection
from contextlib import closing, suppress
from pathlib import Path

from ..errors import Failure, Remedy, StorageError
from ..video.names import normalize_unicode
from .backups import list_all_backups
from .codec import unpack_labels
from .database import Database
from .history import delete_empty_edits

_MARKER_PREFIX = "removing-"
# Partial files and deep retrain checkpoints may contain any video's data.
_TEMPORARY_FILE_PATTERNS = (
    ".*.partial*",
    "backups/.*.partial*",
    "models/**/.*.partial",
    "cache/.*.partial",
    "cache/indexes/.*.partial",
    "cache/checkpoint-*",
)


def erase_videos(database: Database, uids: Collection[str]) -> list[Path]:
    """Remove the videos `uids`, and finish any interrupted removal. Return the corrupt backups that were deleted."""
    project_directory = database.path.parent
    try:
        sweep_cache(database, uids)  # first, as it frees the space that the other steps need
        with database.transaction():  # a project that cannot be written fails here, with its backups untouched
            database.execute("UPDATE project SET id = 1")
        for uid in uids:
            (project_directory / f"{_MARKER_PREFIX}{uid}").touch()
        _delete_files(project_directory, uids)
        corrupt_backups = _clean_backups(project_directory, uids, vacuum=False)
        _delete_rows(database, uids)
        return corrupt_backups + _finish_removal(database)
    except (OSError, StorageError) as error:
        failure = Failure.from_exception(error)
        cause = failure.removeprefix("Not saved: ").removesuffix(".")
        instruction = "Correct that, then run `zibnet remove` again with the same names."
        raise StorageError(f"The removal is incomplete: {cause}. {instruction}", failure.remedy) from error


def has_unfinished_removal(database: Database) -> bool:
    """Return whether data remains of a video whose rows were deleted."""
    return bool(get_pending_uids(database) or _find_orphaned_cache_entries(database))


def get_pending_uids(database: Database) -> set[str]:
    """Return the uids that have a marker but no row. If the row still exists, the user may have kept the video."""
    marked_uids = {file.name.removeprefix(_MARKER_PREFIX) for file in database.path.parent.glob(f"{_MARKER_PREFIX}*")}
    return marked_uids - _get_video_names(database).keys()


def find_uids_in_backups(database: Database, name: str) -> set[str]:
    """Return the uids of the videos called `name` that exist only in backups, as after a restore."""
    uids: set[str] = set()
    key = normalize_unicode(name).casefold()
    for file in list_all_backups(database.path.parent):
        # `erase_videos` handles unreadable backups.
        with suppress(StorageError, sqlite3.DatabaseError), closing(Database(file)) as backup:
            names = _get_video_names(backup)
            uids |= {uid for uid in names if normalize_unicode(names[uid]).casefold() == key}
    return uids - _get_video_names(database).keys()


def _get_video_names(database: Database) -> dict[str, str]:
    """Return the video names by uid, from a database of any format."""
    uid_column = "fingerprint" if database.format_version == 1 else "uid"
    return dict(database.fetch_rows(f"SELECT {uid_column}, name FROM videos"))


def _finish_removal(database: Database) -> list[Path]:
    """Vacuum, and repeat the cleanup: another process may have cached frames or written a backup in the meantime."""
    project_directory, uids = database.path.parent, get_pending_uids(database)
    sweep_cache(database)
    _delete_files(project_directory, uids)
    database.execute("VACUUM")  # free pages may still contain deleted data
    corrupt_backups = _clean_backups(project_directory, uids, vacuum=True)
    for journal in project_directory.glob("backups/*.sqlite-journal"):
        if not journal.with_suffix(".sqlite").exists():
            journal.unlink(missing_ok=True)
    for uid in uids:
        (project_directory / f"{_MARKER_PREFIX}{uid}").unlink(missing_ok=True)
    return corrupt_backups


def _delete_files(project_directory: Path, uids: Collection[str]) -> None:
    imported_scores = [f"models/*/{uid}.npz" for uid in uids]
    for pattern in (*imported_scores, *_TEMPORARY_FILE_PATTERNS):
        for file in project_directory.glob(pattern):
            file.unlink(missing_ok=True)


def _clean_backups(project_directory: Path, uids: Collection[str], *, vacuum: bool) -> list[Path]:
    """Remove `uids` from all backups. Delete and return the corrupt backups, which cannot be cleaned."""
    corrupt_backups = [file for file in list_all_backups(project_directory) if not _clean_backup(file, uids, vacuum)]
    for file in corrupt_backups:
        file.unlink(missing_ok=True)
    return corrupt_backups


def _clean_backup(file: Path, uids: Collection[str], vacuum: bool) -> bool:
    """Remove `uids` from the backup `file`. Return False if it is corrupt."""
    try:
        with closing(Database(file)) as backup:
            if _get_video_names(backup).keys() & uids:
                backup.migrate()
                _delete_rows(backup, uids)
            if vacuum:
                backup.execute("VACUUM")
    except sqlite3.DatabaseError:
        return False
    except StorageError as error:
        if error.remedy != Remedy.RESTORE_BACKUP:
            raise
        return False
    return True


def _delete_rows(database: Database, uids: Collection[str]) -> None:
    with database.transaction():
        database.execute_many("DELETE FROM videos WHERE uid = ?", ([uid] for uid in uids))
        delete_empty_edits(database)
        _delete_unused_origins(database)


def _delete_unused_origins(database: Database) -> None:
    """Delete the origins whose note or annotator only a removed video used. An edit of several videos leaves them.

    Undo and redo can only restore an origin that is in the `after` labels of the same edit.
    """
    candidates = database.fetch_rows(
        "SELECT origins.id, edit FROM origins JOIN edits ON edits.id = edit "
        "WHERE (note != '' OR origins.annotator != edits.annotator) "
        "AND NOT EXISTS (SELECT 1 FROM labels WHERE origin = origins.id)"
    )
    unused_ids = {origin_id for origin_id, _ in candidates}
    for edit_id in {edit_id for _, edit_id in candidates}:
        for packed in database.fetch_column("SELECT after FROM changes WHERE edit = ?", edit_id):
            unused_ids.difference_update(unpack_labels(packed).origins.values.tolist())
    database.execute_many("DELETE FROM origins WHERE id = ?", ([origin_id] for origin_id in unused_ids))


def sweep_cache(database: Database, removed_uids: Collection[str] = ()) -> None:
    """Delete the cache of `removed_uids`, and of videos that the project does not have."""
    for entry in _find_orphaned_cache_entries(database, removed_uids):
        with suppress(FileNotFoundError):  # a concurrent analysis may delete it first
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()


def _find_orphaned_cache_entries(database: Database, removed_uids: Collection[str] = ()) -> list[Path]:
    cache_directory = database.path.parent / "cache"
    # List the files before the query, so that files written for a concurrently added video are not deleted.
    directories, indexes = list(cache_directory.glob("*-*hz-*")), list(cache_directory.glob("indexes/*.npz"))
    parts = database.fetch_rows("SELECT uid, parts.fingerprint FROM videos JOIN parts ON video = id")
    uids = {uid for uid, _ in parts if uid not in removed_uids}
    fingerprints = {fingerprint for uid, fingerprint in parts if uid in uids}
    orphaned_directories = [directory for directory in directories if directory.name.split("-")[0] not in uids]
    return orphaned_directories + [index for index in indexes if index.stem not in fingerprints]
