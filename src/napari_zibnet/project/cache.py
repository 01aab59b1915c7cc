"""The cache of derived files. Each is checksummed and written atomically, and may be deleted at any time."""

import io
import logging
import math
import os
import shutil
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ..files import atomic_path
from ..model.backbone import Backbone
from ..video.previews import PREVIEW_CACHE_KEY

logger = logging.getLogger(__name__)

CHUNK_SAMPLES = 32  # samples per chunk file; an interruption loses at most one chunk
_READ_ERRORS = (OSError, KeyError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)
_ARRAY_KEY = "scores"  # the array's key in an .npz file of scores or embeddings


def get_index_file(project_directory: Path, fingerprint: str) -> Path:
    return project_directory / "cache" / "indexes" / f"{fingerprint}.npz"


def compute_cache_bytes(project_directory: Path) -> int:
    total_bytes, pending_directories = 0, [project_directory / "cache"]
    while pending_directories:
        with suppress(OSError):
            size, subdirectories = _scan_directory(*get_file_cache_key(pending_directories.pop()))
            total_bytes += size
            pending_directories += subdirectories
    return total_bytes


@lru_cache(50_000)
def _scan_directory(directory: Path, mtime_ns: int | None) -> tuple[int, list[Path]]:
    """Return the total bytes of the files directly in `directory`, and its subdirectories.

    `mtime_ns` is a sufficient cache key: files are only ever replaced, which updates the directory's mtime.
    """
    size_bytes, subdirectories = 0, []
    for entry in list(os.scandir(directory)):
        with suppress(FileNotFoundError):
            if entry.is_dir(follow_symlinks=False):
                subdirectories.append(Path(entry))
            else:
                size_bytes += entry.stat().st_size
    return size_bytes, subdirectories


def clear_cache(project_directory: Path) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(project_directory / "cache")


@dataclass(frozen=True)
class ChunkStore:
    """One record per sample, stored in uncompressed zip files whose CRCs detect corruption."""

    directory: Path

    def _get_chunk_file(self, chunk_index: int) -> Path:
        return self.directory / f"{chunk_index:05}.zip"

    def list_chunk_indices(self) -> set[int]:
        with suppress(OSError):
            names = os.listdir(self.directory)  # noqa: PTH208 (a Path for each would take 5 times as long)
            return {int(name[:-4]) for name in names if name.endswith(".zip") and name[:-4].isdecimal()}
        return set()

    def get_cached_mask(self, sample_count: int) -> np.ndarray:
        """Return a boolean array of shape (sample_count,) that is True for each cached sample."""
        return np.isin(np.arange(sample_count) // CHUNK_SAMPLES, list(self.list_chunk_indices()))

    def get_cached_fraction(self, sample_count: int) -> float:
        return len(self.list_chunk_indices()) / math.ceil(sample_count / CHUNK_SAMPLES)

    def write(self, chunk_index: int, records: Iterable[bytes]) -> None:
        file = self._get_chunk_file(chunk_index)
        with atomic_path(file, durable=False) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
            for index, record in enumerate(records):
                archive.writestr(zipfile.ZipInfo(str(index)), record)

    def read(self, samples: Sequence[int] | np.ndarray, *, cache_in_memory: bool = False) -> list[bytes] | None:
        """Return the records of `samples`, all in one chunk; None if it is missing, or corrupt and now deleted.

        `cache_in_memory` speeds up later reads from the same chunk.
        """
        file = self._get_chunk_file(samples[0] // CHUNK_SAMPLES)
        try:
            cached_archive = nullcontext(_load_archive(*get_file_cache_key(file))) if cache_in_memory else None
            with cached_archive or zipfile.ZipFile(file) as archive:
                return [archive.read(str(sample % CHUNK_SAMPLES)) for sample in samples]
        except FileNotFoundError:
            return None
        except _READ_ERRORS:
            with suppress(OSError):
                file.unlink()
            return None


@lru_cache(8)
def _load_archive(file: Path, mtime_ns: int | None) -> zipfile.ZipFile:
    """Read `file` into memory: on Windows, an open handle would prevent its deletion."""
    return zipfile.ZipFile(io.BytesIO(file.read_bytes()))


def split_by_chunk(samples: np.ndarray) -> list[np.ndarray]:
    """Split ascending sample indices into one array per chunk."""
    return np.split(samples, np.flatnonzero(np.diff(samples // CHUNK_SAMPLES)) + 1) if len(samples) else []


@dataclass(frozen=True)
class VideoCache:
    """The cached previews, features, embeddings and scores of one video."""

    directory: Path

    @staticmethod
    def from_video_uid(project_directory: Path, video_uid: str, sample_rate: float) -> VideoCache:
        return VideoCache(project_directory / "cache" / f"{video_uid}-{sample_rate:g}hz-{PREVIEW_CACHE_KEY}")

    @property
    def previews(self) -> ChunkStore:
        return ChunkStore(self.directory / "previews")

    def get_feature_store(self, backbone_key: str) -> ChunkStore:
        return ChunkStore(self.directory / f"features-{backbone_key}")

    def delete_stale_features(self, backbone: Backbone) -> None:
        """Delete features of the same architecture with other weights, which each deep retrain would accumulate.

        They can be recomputed from the previews.
        """
        for directory in list(self.directory.glob(f"features-{backbone.architecture.name}-*")):
            if directory != self.get_feature_store(backbone.key).directory:
                shutil.rmtree(directory, ignore_errors=True)

    def invalidate_from_sample(self, sample: int) -> None:
        """Delete the chunk that contains `sample`, all later chunks, and all whole-video arrays."""
        chunks = [file for file in self.directory.glob("*/[0-9]*.zip") if int(file.stem) >= sample // CHUNK_SAMPLES]
        for file in [*chunks, *self.directory.glob("*.npz")]:
            file.unlink(missing_ok=True)

    def read_preview(self, sample: int) -> bytes | None:
        records = self.previews.read([sample], cache_in_memory=True)
        return records[0] if records else None

    def get_embeddings_file(self, backbone_key: str) -> Path:
        return self.directory / f"looks-{backbone_key}.npz"

    def get_scores_file(self, model_uid: str) -> Path:
        return self.directory / f"scores-{model_uid}.npz"


def get_file_cache_key(file: Path) -> tuple[Path, int | None]:
    """Return `(file, mtime_ns)`, which changes whenever the file does. `mtime_ns` is None if it is missing."""
    try:
        return file, file.stat().st_mtime_ns
    except FileNotFoundError:
        return file, None


def save_scores(file: Path, scores: np.ndarray, *, durable: bool = False) -> None:
    _save_array(file, scores.astype(np.float32), durable=durable)


def load_scores(file: Path, shape: tuple[int, int]) -> np.ndarray:
    """Return scores of `shape` (samples, outputs), with NaN for unscored samples."""
    stored = _load_rows(file, shape[0])
    if stored is None and file.parent.parent.name == "models" and file.exists():
        _warn_of_unreadable_scores(*get_file_cache_key(file))
    return stored if stored is not None and stored.shape == shape else np.full(shape, np.nan, np.float32)


@lru_cache  # warns once per (file, mtime_ns)
def _warn_of_unreadable_scores(file: Path, mtime_ns: int | None) -> None:
    """Log a warning for imported scores, which unlike cached scores cannot be recomputed."""
    logger.warning("The imported scores in %s are damaged or unreadable. Import them again.", file)


def save_embeddings(file: Path, embeddings: np.ndarray) -> None:
    _save_array(file, embeddings.astype(np.float16), durable=False)


def load_embeddings(file: Path, sample_count: int, channel_count: int = 1) -> np.ndarray:
    """Return embeddings of shape (samples, channels), NaN where missing. `channel_count` is for a missing file."""
    stored = _load_rows(file, sample_count)
    return np.full((sample_count, channel_count), np.nan, np.float16) if stored is None else stored


def save_draft(file: Path, key: str, scores: np.ndarray) -> None:
    _save_array(file, scores, durable=False, key=key)


def load_draft(file: Path, key: str) -> np.ndarray | None:
    """Return the draft scores in `file`, or None unless they were saved with `key`."""
    return _load_array(file, key)


def _save_array(file: Path, array: np.ndarray, *, durable: bool, key: str = _ARRAY_KEY) -> None:
    with atomic_path(file, durable=durable) as temporary_path, temporary_path.open("wb") as stream:
        np.savez(stream, **dict[str, Any]({key: array}))


def _load_array(file: Path, key: str) -> np.ndarray | None:
    with suppress(*_READ_ERRORS), np.load(io.BytesIO(file.read_bytes())) as stored:
        return stored[key]
    return None


def _load_rows(file: Path, row_count: int) -> np.ndarray | None:
    """Load the array, truncated or NaN-padded to `row_count` rows: the recording may have been extended."""
    array = _load_array(file, _ARRAY_KEY)
    if array is None:
        return None
    if len(array) >= row_count:
        return array[:row_count]
    return np.pad(array, ((0, row_count - len(array)), (0, 0)), constant_values=np.nan)
