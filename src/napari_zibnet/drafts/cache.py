"""The on-disk cache of drafts, so that a search or a report recomputes only those whose inputs changed."""

import hashlib
import inspect
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from ..project.cache import get_file_cache_key, load_draft, save_draft
from . import gaussian_process, kernel


@cache
def _get_algorithm_source() -> str:
    """Return the algorithm's source code. It is part of the cache key, so that a code change invalidates drafts."""
    return inspect.getsource(gaussian_process) + inspect.getsource(kernel)


class DraftCache:
    """One video's drafts for its current embeddings file, each keyed by a digest of all its inputs."""

    def __init__(self, embeddings_file: Path, sample_rate: float) -> None:
        self._embeddings_file = embeddings_file
        _, mtime_ns = get_file_cache_key(embeddings_file)
        base_key = f"{_get_algorithm_source()} {embeddings_file.name} {mtime_ns} {sample_rate}"
        self._base_digest = hashlib.sha256(base_key.encode())

    def get_or_compute(
        self, track_id: int, inputs: Iterable[np.ndarray], compute_scores: Callable[[], np.ndarray]
    ) -> np.ndarray:
        digest = self._base_digest.copy()
        for array in inputs:
            digest.update(array.tobytes())
        file, key = self._embeddings_file.with_name(f"draft-{track_id}.npz"), digest.hexdigest()
        if (scores := load_draft(file, key)) is None:
            scores = compute_scores()
            if self._embeddings_file.exists():  # it is missing if the video is unanalyzed or was just removed
                with suppress(OSError):  # the project may be read-only
                    save_draft(file, key, scores)
        return scores
