"""Database backups: periodic rotation, the backup before a migration, and restoring."""

import logging
import os
import shutil
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path, PurePath
from urllib.parse import quote

from ..errors import Failure, Remedy, StorageError
from ..files import atomic_path
from .database import CORRUPTION_ERROR_CODES, DATABASE_NAME, Database, translate_sqlite_errors
from .schema import FORMAT_VERSION

logger = logging.getLogger(__name__)

BACKUP_INTERVAL_SECONDS = 600
_RETAINED_RECENT_COUNT = 10
_RETAINED_DAILY_COUNT = 14
_ID_SAFETY_MARGIN = 1_000_000  # exceeds the number of ids that can have been allocated since a backup


def _format_current_time() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H-%M-%S.%fZ")


def list_rotating_backups(project_directory: Path) -> list[Path]:
    """Return the periodic backups, newest first."""
    return sorted((project_directory / "backups").glob("[0-9]*.sqlite"), reverse=True)


def list_all_backups(project_directory: Path) -> list[Path]:
    """Return the periodic backups, then those made before a migration or restore, which are never deleted."""
    rotating = list_rotating_backups(project_directory)
    return rotating + sorted(set((project_directory / "backups").glob("*.sqlite")) - set(rotating))


def _write_backup(database: Database, name_prefix: str = "") -> None:
    file = database.path.parent / "backups" / f"{name_prefix}{_format_current_time()}.sqlite"
    with atomic_path(file) as temporary_path, closing(sqlite3.connect(temporary_path)) as backup:
        backup.execute("PRAGMA synchronous = OFF")
        database.connection.backup(backup)
        _check_integrity(backup)  # otherwise a corrupt backup could cause the deletion of a valid one


def open_and_migrate(path: Path) -> Database:
    """Open the database at `path`. Back up and migrate an older format; if it is read-only, migrate it in memory."""
    database = Database(path)
    if database.format_version == FORMAT_VERSION:
        return database
    effective_ids = os.access in os.supports_effective_ids
    try:
        if all(os.access(target, os.W_OK, effective_ids=effective_ids) for target in (path, path.parent)):
            with translate_sqlite_errors("Cannot back the project up before upgrading it"):
                _write_backup(database, f"format-{database.format_version}-")
            database.migrate()
        else:
            database.migrate_in_memory()
    except BaseException:
        database.close()
        raise
    return database


class BackupScheduler:
    """Writes periodic backups of a database that has changed, and deletes the expired ones."""

    def __init__(self, database: Database) -> None:
        self._db = database
        self._project_directory = database.path.parent
        self._backed_up_change_count = 0
        newest = list_rotating_backups(self._project_directory)[:1]
        self._next_backup_time = (newest[0].stat().st_mtime if newest else 0) + BACKUP_INTERVAL_SECONDS

    def back_up_if_due(self) -> None:
        if time.time() >= self._next_backup_time:
            self.back_up_if_changed()

    def back_up_if_changed(self) -> None:
        connection = self._db.connection
        if connection.total_changes == self._backed_up_change_count or connection.in_transaction:
            return
        self._next_backup_time = time.time() + BACKUP_INTERVAL_SECONDS
        # The preceding edit is already committed, so a failed backup is logged instead of raised.
        try:
            with translate_sqlite_errors("The backup failed"):
                _write_backup(self._db)
        except (OSError, sqlite3.Error, StorageError) as error:
            self._log_failure(error)
            return
        self._backed_up_change_count = connection.total_changes
        try:
            self._delete_old_backups()
        except OSError as error:
            logger.warning("Cannot delete an old backup: %s.", Failure.from_exception(error))

    def _log_failure(self, error: Exception) -> None:
        failure = Failure.from_exception(error)
        if failure.remedy == Remedy.RESTORE_BACKUP:
            logger.error(
                "The database of %s is damaged: it failed its integrity check, so no backup was taken. Stop editing, "
                "export the labels, and run `zibnet restore` on the project to return to its latest backup.",
                self._project_directory,
            )
        else:
            logger.warning(
                "%s Saved edits are not affected. Check that %s is writable and has free space.",
                failure if isinstance(error, StorageError) else f"The backup failed: {failure}.",
                self._project_directory / "backups",
            )

    def _delete_old_backups(self) -> None:
        backups = list_rotating_backups(self._project_directory)
        last_by_day = {file.name[:10]: file for file in reversed(backups)}  # keyed by YYYY-MM-DD
        daily_backups = list(last_by_day.values())[-_RETAINED_DAILY_COUNT:]
        for file in set(backups[_RETAINED_RECENT_COUNT:]) - set(daily_backups):
            file.unlink(missing_ok=True)  # another process may delete it concurrently


def _check_integrity(connection: sqlite3.Connection) -> None:
    if connection.execute("PRAGMA quick_check").fetchone() != ("ok",):
        error = sqlite3.DatabaseError("PRAGMA quick_check failed")
        error.sqlite_errorcode = sqlite3.SQLITE_CORRUPT
        raise error


def restore_backup(project_directory: Path, name: str | None = None) -> Path:
    """Restore the backup `name` (default: the newest) and return its path. The old database is copied to backups/."""
    backup = project_directory / "backups" / Path(name).name if name else None
    backup = backup or next(iter(list_rotating_backups(project_directory)), None)
    if backup is None or not backup.is_file():
        raise StorageError(f"{project_directory} has no backup{f' called {name}' if name else ''}.")
    database_file = project_directory / DATABASE_NAME
    with closing(Database(backup)) as restored:
        try:
            _check_integrity(restored.connection)
        except sqlite3.DatabaseError as error:
            raise StorageError(f"The backup {backup.name} failed its integrity check; specify an older one.") from error
        restored.migrate_in_memory()
        restored.execute("PRAGMA query_only = OFF")
        _skip_used_ids(restored, database_file)
        if database_file.exists():
            with atomic_path(backup.with_name(f"replaced-{_format_current_time()}.sqlite")) as temporary_path:
                shutil.copyfile(database_file, temporary_path)
        with translate_sqlite_errors("Not restored"):
            try:
                # Copy through SQLite, so that open connections see the restored data.
                _copy_database(restored, database_file)
            except sqlite3.DatabaseError as error:
                if error.sqlite_errorcode not in CORRUPTION_ERROR_CODES:
                    raise
                with atomic_path(database_file) as temporary_path:
                    _copy_database(restored, temporary_path)
    return backup


def _copy_database(database: Database, target_file: Path) -> None:
    with closing(sqlite3.connect(target_file)) as target:
        database.connection.backup(target)


def build_read_only_uri(path: PurePath) -> str:
    """Return an SQLite URI that opens `path` read-only.

    SQLite rejects a URI with an authority, which is where `Path.as_uri` puts the server of a UNC path. With every
    separator percent-encoded there is no authority, and SQLite decodes the native path unchanged.
    """
    return f"file:{quote(os.fsencode(path), safe='')}?mode=ro"


def _skip_used_ids(restored: Database, database_file: Path) -> None:
    """Advance the id sequences of `restored` past those of `database_file`: open windows may still hold those ids."""
    tables = restored.fetch_column("SELECT name FROM sqlite_master WHERE sql LIKE '%AUTOINCREMENT%'")
    last_ids = dict(restored.fetch_rows("SELECT name, seq FROM sqlite_sequence"))
    try:
        with closing(sqlite3.connect(build_read_only_uri(database_file.absolute()), uri=True)) as live_connection:
            live_last_ids = dict(live_connection.execute("SELECT name, seq FROM sqlite_sequence"))
    except sqlite3.Error:
        # Model version numbers get no margin: users read them, and no label references one.
        live_last_ids = {table: last_ids.get(table, 0) + _ID_SAFETY_MARGIN for table in tables if table != "models"}
    restored.execute("DELETE FROM sqlite_sequence")
    for table in tables:
        restored.insert("sqlite_sequence", name=table, seq=max(last_ids.get(table, 0), live_last_ids.get(table, 0)))
