"""Reading zip and gzip files without extracting them. Size limits apply to the uncompressed data."""

import errno
import gzip
import zlib
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from ...errors import FormatError
from .text import MAX_DOCUMENT_BYTES, check_size

ZIP_SIGNATURES, GZIP_SIGNATURE = (b"PK\3\4", b"PK\5\6"), b"\x1f\x8b"
_MAX_COMPRESSION_RATIO = 400  # the most repetitive label files compress about 200:1
_RATIO_EXEMPT_BYTES = 10_000_000
_ENCRYPTED_FLAG = 1


@contextmanager
def _translate_archive_errors() -> Generator[None]:
    try:
        yield
    except (BadZipFile, OSError, zlib.error, EOFError, NotImplementedError) as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # an I/O error, not corruption
            raise
        raise FormatError(f"it is a damaged or incomplete archive ({error}). Save or download it again.") from error


@contextmanager
def open_zip(path: Path) -> Generator[ZipFile]:
    with _translate_archive_errors(), ZipFile(path) as archive:
        yield archive


def list_members(archive: ZipFile) -> list[ZipInfo]:
    """Return the archive's files, without macOS metadata files."""
    files = [member for member in archive.infolist() if not member.is_dir()]
    prefixes = ("__MACOSX", "._")
    return [file for file in files if not any(part.startswith(prefixes) for part in Path(file.filename).parts)]


def check_members(members: Sequence[ZipInfo], max_bytes: int) -> None:
    """Raise if `members` are encrypted or too large. `zipfile` never reads beyond a member's declared size."""
    for member in members:
        if member.flag_bits & _ENCRYPTED_FLAG:
            raise FormatError("it is a zip with a password. Unpack it, and import the label files inside.")
        if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):  # other methods decompress without a size limit
            raise FormatError("it uses an unsupported zip compression. Unpack it, and import the label files inside.")
    size_bytes = sum(member.file_size for member in members)
    compressed_bytes = sum(member.compress_size for member in members)
    check_size(size_bytes, max_bytes, "once unpacked, it")
    if size_bytes > max(compressed_bytes * _MAX_COMPRESSION_RATIO, _RATIO_EXEMPT_BYTES):
        raise FormatError(f"it would unpack to {size_bytes // 10**6:,} MB, too large for a label file of its size.")


def read_gzip(path: Path, byte_count: int | None = None) -> bytes:
    """Return the first `byte_count` decompressed bytes; all if None."""
    with _translate_archive_errors(), gzip.open(path) as file:
        content = file.read(byte_count or MAX_DOCUMENT_BYTES + 1)
    check_size(len(content), MAX_DOCUMENT_BYTES, "once unpacked, it")
    return content
