"""Atomic file writes, export locks, and the user's data directory."""

import hashlib
import logging
import os
import sqlite3
import tempfile
import time
import uuid
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from enum import Enum, auto
from pathlib import Path
from typing import IO

import platformdirs
from pathvalidate import sanitize_filename

from .errors import ZibnetError

logger = logging.getLogger(__name__)

UNFINISHED_SUFFIX = ".unfinished"
_COPY_CHUNK_BYTES = 1 << 20

type FileContent = bytes | Iterator[bytes]  # content that may be large is an iterator of chunks


@contextmanager
def atomic_path(target: Path, *, durable: bool = True, temporary_name: str | None = None) -> Generator[Path]:
    """Yield a temporary path that replaces `target` if the block succeeds.

    `durable=False` skips the fsync, for checksummed cache files that are cheaper to rebuild than to sync.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = target.with_name(temporary_name or f".{uuid.uuid4().hex[:12]}.partial")
    try:
        yield temporary_path
        if durable:
            with temporary_path.open("r+b") as file:
                os.fsync(file.fileno())
        _replace_with_retries(temporary_path, target)
    except OSError as error:
        if error.filename in (None, str(temporary_path)):
            error.filename = str(target)
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


def _replace_with_retries(temporary_path: Path, target: Path) -> None:
    """Rename with retries, since Windows cannot replace a file that a reader or a virus scanner has open."""
    for delay_seconds in (0.02, 0.1, 0.5, 1):
        with suppress(PermissionError):
            temporary_path.replace(target)
            return
        time.sleep(delay_seconds)
    temporary_path.replace(target)


def write_atomically(target: Path, content: bytes, *, durable: bool = True) -> None:
    with atomic_path(target, durable=durable) as temporary_path:
        temporary_path.write_bytes(content)


@contextmanager
def stage_files() -> Generator[Callable[[Path, FileContent], None]]:
    """Yield a function `add_file(target, content)`. The files are written in call order, if the block succeeds.

    Until then their content is staged in an anonymous temporary file, so a killed process leaves no hidden copy.
    """
    sizes: dict[Path, int] = {}
    with tempfile.TemporaryFile() as staging_file:

        def add_file(target: Path, content: FileContent) -> None:
            sizes[target] = sum(map(staging_file.write, [content] if isinstance(content, bytes) else content))

        yield add_file
        staging_file.seek(0)
        new_files = []
        try:
            for target, size in sizes.items():
                is_new = not target.exists()
                _copy_to_target(staging_file, target, size)
                if is_new:  # roll back only files that this call created: others may belong to another export
                    new_files.append(target)
        except BaseException:
            for target in reversed(new_files):
                try:
                    target.unlink(missing_ok=True)
                except OSError as error:
                    logger.warning("Cannot delete %s, which is part of a failed export: %s.", target, error.strerror)
            raise


@contextmanager
def open_unfinished_path(target: Path) -> Generator[Path]:
    """Lock `target` and yield its `atomic_path`, under a visible `.unfinished` name that a retry reuses."""
    with lock_target(target), atomic_path(target, temporary_name=target.name + UNFINISHED_SUFFIX) as temporary_path:
        yield temporary_path


@contextmanager
def lock_target(target: Path) -> Generator[None]:
    """Lock `target` and its directory; raise ZibnetError if another export is writing it. Not reentrant."""
    with lock_output_directory(target.parent), _hold_lock(target.parent, target.name, exclusive=True) as state:
        if state == _LockState.BUSY:
            raise ZibnetError(f"Another export is writing {target}. Wait for it, or choose another directory.")
        yield


@contextmanager
def lock_output_directory(directory: Path) -> Generator[None]:
    """Create `directory` and hold its shared lock, so that other processes do not delete its unfinished files."""
    directory.mkdir(parents=True, exist_ok=True)
    with _hold_lock(directory, exclusive=False):
        yield


@contextmanager
def lock_abandoned_files(directory: Path) -> Generator[list[Path]]:
    """Lock `directory` exclusively and yield its unfinished files, or an empty list if the lock is not acquired."""
    with _hold_lock(directory, exclusive=True) as state:
        yield list(directory.glob(f"*{UNFINISHED_SUFFIX}")) if state == _LockState.ACQUIRED else []


class _LockState(Enum):
    ACQUIRED = auto()
    BUSY = auto()
    UNAVAILABLE = auto()  # a read-only or full home directory must not prevent an export


@contextmanager
def _hold_lock(directory: Path, file_name: str = "", *, exclusive: bool) -> Generator[_LockState]:
    """Lock `directory`, or `file_name` in it. Acquiring a shared lock blocks; acquiring an exclusive one does not.

    The lock file is in the user's data directory, so that a killed process leaves none in the output directory.
    """
    from filelock import ReadWriteLock, Timeout  # imports asyncio, which is slow and which most commands do not need

    with ExitStack() as stack:
        try:
            stat = directory.stat()  # device and inode identify the directory under any path
            key = hashlib.sha256(os.fsencode(f"{stat.st_dev}/{stat.st_ino}/{file_name.casefold()}")).hexdigest()
            lock_file = get_data_directory() / "locks" / key[:32]
            lock_file.parent.mkdir(parents=True, exist_ok=True)
            lock = stack.enter_context(closing(ReadWriteLock(lock_file, is_singleton=False)))
            stack.enter_context(lock.write_lock(blocking=False) if exclusive else lock.read_lock())
            state = _LockState.ACQUIRED
        except Timeout:
            state = _LockState.BUSY
        except OSError, sqlite3.Error:
            state = _LockState.UNAVAILABLE
        yield state


def _copy_to_target(source: IO[bytes], target: Path, size: int) -> None:
    """Atomically write the next `size` bytes of `source` to `target`."""
    with open_unfinished_path(target) as temporary_path:
        temporary_path.unlink(missing_ok=True)  # a stale entry may be a link to another file
        with temporary_path.open("wb") as file:
            for offset in range(0, size, _COPY_CHUNK_BYTES):
                file.write(source.read(min(size - offset, _COPY_CHUNK_BYTES)))


def read_stat_key(path: Path) -> tuple[int, int, int, int]:
    """Return a cache key that changes when `path` is modified or replaced."""
    stat = path.stat()
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def to_file_stem(video_name: str) -> str:
    return sanitize_filename(video_name, replacement_text="_", max_len=200).lstrip(".") or "video"


def get_data_directory() -> Path:
    """Return the directory of the default project, the demo and installed weights."""
    return Path(os.environ.get("ZIBNET_HOME") or platformdirs.user_data_dir("napari-zibnet", appauthor=False))
