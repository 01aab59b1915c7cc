"""The project's SQLite database: format checks, migration, transactions and error translation."""

import sqlite3
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ..errors import Failure, Remedy, StorageError
from ..files import atomic_path
from .migrations import MIGRATIONS
from .schema import FORMAT_VERSION, INSERT_FLAGS_TRACK_SQL, SCHEMA_SQL

DATABASE_NAME = "project.sqlite"
_APPLICATION_ID = int.from_bytes(b"ZIBN")
_BUSY_TIMEOUT_SECONDS = 20

CORRUPTION_ERROR_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_CORRUPTION_MESSAGE = "the project's database is damaged"
_MESSAGES_BY_ERROR_CODE = {
    sqlite3.SQLITE_FULL: "the disk is full",
    sqlite3.SQLITE_READONLY: "the project is read-only, or its directory was moved while open",
    sqlite3.SQLITE_CANTOPEN: "the project's directory is read-only or inaccessible",
    sqlite3.SQLITE_IOERR: "the disk is full, failing or disconnected",
    sqlite3.SQLITE_BUSY: "another process holds the lock on the project's database",
    **dict.fromkeys(CORRUPTION_ERROR_CODES, _CORRUPTION_MESSAGE),
}


def get_utc_timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


@contextmanager
def translate_sqlite_errors(message_prefix: str) -> Generator[None]:
    """Re-raise SQLite errors that the user can correct as `StorageError`, starting with `message_prefix`."""
    try:
        yield
    except UnicodeEncodeError as error:  # lone surrogates, as Python decodes invalid bytes in argv and file names
        raise StorageError(f"{message_prefix}. {Failure.from_exception(error)}") from error
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorcode", 0)
        if code == sqlite3.SQLITE_CONSTRAINT_FOREIGNKEY:
            raise StorageError(f"{message_prefix}: that video or track is no longer in the project.") from error
        if (cause := _MESSAGES_BY_ERROR_CODE.get(code & 0xFF)) is None:
            raise
        remedy = Remedy.RESTORE_BACKUP if code & 0xFF in CORRUPTION_ERROR_CODES else None
        raise StorageError(f"{message_prefix}: {cause}.", remedy) from error


class Database:
    """A connection to a project's database, which may have an older format until `migrate` is called."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with translate_sqlite_errors("Cannot open the project"):
            self.connection = sqlite3.connect(path, timeout=_BUSY_TIMEOUT_SECONDS, isolation_level=None)
        try:
            self._check_format()
        except StorageError:
            self.connection.close()
            raise
        # The journal stays SQLite's default, DELETE: WAL needs shared memory, which network shares lack.
        # EXTRA also syncs the directory after the journal is deleted, so a commit survives a power failure.
        self.execute("PRAGMA synchronous = EXTRA")
        self.execute("PRAGMA fullfsync = ON")  # on macOS, fsync alone does not flush the drive's cache
        self.execute("PRAGMA secure_delete = ON")
        self.execute("PRAGMA foreign_keys = ON")

    @staticmethod
    @contextmanager
    def create_atomically(path: Path, sample_rate: float) -> Generator[Database]:
        """Yield a new database, which is moved to `path` only if the block succeeds."""
        header = f"PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION}"
        with atomic_path(path) as temporary_path:
            with translate_sqlite_errors("Cannot create the project"), closing(sqlite3.connect(temporary_path)) as db:
                db.executescript(f"BEGIN; {header}; {SCHEMA_SQL}; {INSERT_FLAGS_TRACK_SQL}; COMMIT;")
            with closing(Database(temporary_path)) as database, database.transaction():
                database.insert("project", id=1, sample_rate=sample_rate)
                yield database

    @property
    def format_version(self) -> int:
        return int(self.fetch_value("PRAGMA user_version"))

    def _check_format(self) -> None:
        if self.fetch_value("PRAGMA application_id") != _APPLICATION_ID:
            raise StorageError(f"Cannot open the project: {_CORRUPTION_MESSAGE}.", Remedy.RESTORE_BACKUP)
        if self.format_version > FORMAT_VERSION:
            raise StorageError(
                f"This project has format {self.format_version}, and this napari-zibnet reads up to format "
                f"{FORMAT_VERSION}. Upgrade napari-zibnet; the project was not touched."
            )

    def migrate(self) -> None:
        """Migrate to `FORMAT_VERSION`. Each step is one transaction, so an interruption leaves a valid format."""
        self.execute("PRAGMA foreign_keys = OFF")  # as SQLite advises while tables are rebuilt
        try:
            while self.format_version < FORMAT_VERSION:
                with self.transaction():
                    # Read again under the write lock: another process may have migrated in the meantime.
                    if (source_version := self.format_version) < FORMAT_VERSION:
                        MIGRATIONS[source_version](self.connection)
                        self.execute(f"PRAGMA user_version = {source_version + 1}")
        finally:
            self.execute("PRAGMA foreign_keys = ON")

    def migrate_in_memory(self) -> None:
        """Switch to a migrated, read-only copy in memory. The file is not modified."""
        with translate_sqlite_errors("Cannot open the project"), closing(self.connection) as disk_connection:
            self.connection = sqlite3.connect(":memory:", isolation_level=None)
            disk_connection.backup(self.connection)
        self.migrate()
        self.execute("PRAGMA query_only = ON")

    def close(self) -> None:
        self.connection.close()

    @contextmanager
    def transaction(self) -> Generator[None]:
        """Run the block atomically, and commit it durably on exit. A nested block joins the outer transaction."""
        if self.connection.in_transaction:
            yield
            return
        with translate_sqlite_errors("Not saved"):
            # IMMEDIATE takes the write lock before anything is read, so no other window's edit is lost.
            self.connection.execute("BEGIN IMMEDIATE")
            try:
                yield
                self.connection.execute("COMMIT")
            finally:
                self.connection.rollback()

    def fetch_rows(self, sql: str, *parameters: object) -> list[Any]:
        with translate_sqlite_errors("Not saved" if self.connection.in_transaction else "Cannot read the project"):
            return self.connection.execute(sql, parameters).fetchall()

    def fetch_column(self, sql: str, *parameters: object) -> list[Any]:
        return [value for (value,) in self.fetch_rows(sql, *parameters)]

    def fetch_value(self, sql: str, *parameters: object) -> Any:
        """Return the first column of the first row, or None if there is no row."""
        rows = self.fetch_rows(sql, *parameters)
        return rows[0][0] if rows else None

    def execute(self, sql: str, *parameters: object) -> int:
        """Execute one statement, and return the rowid of the last inserted row."""
        with translate_sqlite_errors("Not saved"):
            return self.connection.execute(sql, parameters).lastrowid or 0

    def insert(self, table: str, **values: object) -> int:
        placeholders = ", ".join("?" * len(values))
        return self.execute(f"INSERT INTO {table} ({', '.join(values)}) VALUES ({placeholders})", *values.values())

    def update(self, table: str, row_id: int, **values: object) -> None:
        assignments = ", ".join(f"{column} = ?" for column in values)
        self.execute(f"UPDATE {table} SET {assignments} WHERE rowid = ?", *values.values(), row_id)

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        with translate_sqlite_errors("Not saved"):
            self.connection.executemany(sql, rows)

    def get_data_version(self) -> int:
        """Return a number that changes whenever another connection commits."""
        return int(self.fetch_value("PRAGMA data_version"))
