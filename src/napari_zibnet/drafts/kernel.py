"""The Gaussian process's kernel: the prior covariance between the logits of two samples.

k = temporal(lag) + (scene(lag) + appearance variance) * exp(concentration * (cosine similarity - 1)),
where `temporal` and `scene` decay exponentially with the lag in seconds.
"""

import numpy as np

# Variances are in squared logits. benchmarks/guided_review.py evaluates these hyperparameters.
_TEMPORAL_VARIANCE, _TEMPORAL_LENGTH_SCALE_SECONDS = 3.0, 12.0  # a tool stays in view
_SCENE_VARIANCE, _SCENE_LENGTH_SCALE_SECONDS = 10.0, 200.0  # similar embeddings within one stage of the operation
_APPEARANCE_VARIANCE = 8.0  # similar embeddings at any lag
# Keyed by the minimum run count. A few labels may be wrong, so they affect only very similar samples.
_CONCENTRATIONS = {0: 3.0, 4: 2.0, 10: 1.0, 20: 0.6}
# Dot products of integer vectors with this norm are exact in float32, so no result depends on the summation order.
_EMBEDDING_NORM = 2048


def get_concentration(run_count: float) -> float:
    """Return the kernel's concentration for a track with `run_count` runs of equal labels."""
    return min(value for min_run_count, value in _CONCENTRATIONS.items() if run_count >= min_run_count)


def _normalize_embeddings(embeddings: np.ndarray) -> np.ndarray:
    """Standardize each channel, scale each row to `_EMBEDDING_NORM` and round it. NaN rows become 0."""
    vectors, is_missing = embeddings.astype(np.float32), np.isnan(embeddings[:, 0])
    valid_count = max(int((~is_missing).sum()), 1)
    # In place for speed, since a search normalizes every video of a study.
    vectors[is_missing] = 0
    vectors -= vectors.sum(axis=0) / valid_count
    vectors[is_missing] = 0
    vectors /= np.sqrt(np.einsum("sc,sc->c", vectors, vectors) / valid_count) + 0.05
    vectors *= _EMBEDDING_NORM / (np.sqrt(np.einsum("sc,sc->s", vectors, vectors))[:, None] + 1e-6)
    return np.rint(vectors, out=vectors)


class SimilarityKernel:
    def __init__(self, embeddings: np.ndarray, sample_rate: float) -> None:
        """Take `embeddings` shaped (samples, channels), with NaN rows for unanalyzed samples."""
        self.sample_count = len(embeddings)
        self._embeddings = _normalize_embeddings(embeddings)
        self._has_embedding = np.asarray(self._embeddings.any(axis=1))
        lags = np.arange(1 - self.sample_count, self.sample_count, dtype=np.float32)
        lag_seconds = np.abs(lags) / np.float32(sample_rate)
        self._temporal_covariance = _TEMPORAL_VARIANCE * np.exp(-lag_seconds / _TEMPORAL_LENGTH_SCALE_SECONDS)
        self._scene_covariance = _SCENE_VARIANCE * np.exp(-lag_seconds / _SCENE_LENGTH_SCALE_SECONDS)

    def get_embedding(self, sample: int) -> np.ndarray:
        """Return the normalized embedding as a unit vector, or zeros if `sample` has none."""
        return self._embeddings[sample] / _EMBEDDING_NORM

    def compute_cosine_similarities(self, embedding: np.ndarray) -> np.ndarray:
        """Return each sample's similarity to `embedding`; NaN if it has none, or if the backbones' sizes differ."""
        if len(embedding) != self._embeddings.shape[1]:
            return np.full(self.sample_count, np.nan)
        return np.where(self._has_embedding, self._embeddings @ embedding / _EMBEDDING_NORM, np.nan)

    def compute_covariances(
        self, samples: np.ndarray, concentration: float, is_trained_on: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the covariances between `samples` and all samples, shaped (len(samples), sample_count).

        Rows where `is_trained_on` omit the appearance variance: the prior mean already reflects those labels.
        """
        kernel_rows = self._embeddings[samples] @ self._embeddings.T
        kernel_rows *= concentration / _EMBEDDING_NORM**2
        kernel_rows -= concentration
        np.exp(kernel_rows, out=kernel_rows)  # exp(concentration * (cosine - 1))
        kernel_rows *= self._has_embedding
        for row, sample in enumerate(samples.tolist()):
            lags = slice(self.sample_count - 1 - sample, 2 * self.sample_count - 1 - sample)
            global_variance = 0 if is_trained_on is not None and is_trained_on[row] else _APPEARANCE_VARIANCE
            variances = self._scene_covariance[lags] + global_variance if self._has_embedding[sample] else 0
            kernel_rows[row] = self._temporal_covariance[lags] + kernel_rows[row] * variances
        return kernel_rows
