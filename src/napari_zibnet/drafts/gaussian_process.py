"""The live draft of one track: Gaussian process classification with a Laplace approximation.

The latent logits f have a Gaussian process prior. Its mean is the logit of the model's scores, and its covariance K
is `SimilarityKernel`. Each observation has a weighted Bernoulli likelihood with probability sigmoid(f). The Laplace
approximation centres a Gaussian on the posterior mode, which Newton's method finds. The draft is sigmoid(mode); the
posterior covariance is not needed. The log likelihood's gradient is bounded, so one wrong label has bounded influence.
"""

import hashlib
from collections import OrderedDict
from functools import cache
from itertools import compress, repeat

import numpy as np
from threadpoolctl import ThreadpoolController

from ..tracks.smoothing import logit, sigmoid
from .kernel import SimilarityKernel, get_concentration
from .observations import LabelObservations

_DEFAULT_PRIOR_LOGIT = -2.5  # the prior mean where the model has no score
_MAX_PRIOR_LOGIT = 5.0  # some models score exactly 0 or 1, and no observation could outweigh such a prior mean
_MAX_OBSERVATION_COUNT = 360  # those omitted have small residuals, and would hardly change the mode
_MAX_NEWTON_ITERATIONS, _MAX_NEWTON_STEP_LOGITS, _NEWTON_TOLERANCE_LOGITS = 20, 2.5, 0.01
_MAX_KERNEL_CACHE_BYTES, _MAX_CACHED_MODE_COUNT = 300_000_000, 200
_get_threadpool_controller = cache(ThreadpoolController)


class GaussianProcessDrafter:
    """Conditions one video's scores on observations. Its LRU caches do not affect the results."""

    def __init__(self, kernel: SimilarityKernel) -> None:
        self.kernel = kernel
        self._kernel_row_cache: OrderedDict[tuple[int, bool, float], np.ndarray] = OrderedDict()
        self._mode_cache: OrderedDict[bytes, np.ndarray] = OrderedDict()

    def predict_scores(self, model_scores: np.ndarray, observations: LabelObservations) -> np.ndarray:
        """Return one track's probability at the posterior mode, by sample. `model_scores` may hold NaN."""
        model_logits = logit(model_scores).clip(-_MAX_PRIOR_LOGIT, _MAX_PRIOR_LOGIT)
        prior_mean = np.nan_to_num(model_logits, nan=_DEFAULT_PRIOR_LOGIT)
        # On matrices this small, BLAS threads only contend with each other and with the GUI thread.
        with _get_threadpool_controller().limit(limits=1, user_api="blas"):
            return sigmoid(self._approximate_mode(prior_mean, observations))

    def _approximate_mode(self, prior_mean: np.ndarray, observations: LabelObservations) -> np.ndarray:
        """Return the posterior mode, given a subset of at most `_MAX_OBSERVATION_COUNT` observations."""
        concentration = get_concentration(len(np.unique(observations.run_ids)))
        if len(observations.samples) > _MAX_OBSERVATION_COUNT:
            # Half are selected by their residuals under the prior mean, and half under the first half's mode.
            first_half = _select_largest_residuals(observations, prior_mean)
            initial_mode = self._get_mode(prior_mean, observations.select(first_half), concentration)
            remaining = np.setdiff1d(np.arange(len(observations.samples)), first_half)
            second_half = remaining[_select_largest_residuals(observations.select(remaining), initial_mode)]
            observations = observations.select(np.union1d(first_half, second_half))
        return self._get_mode(prior_mean, observations, concentration)

    def _get_mode(self, prior_mean: np.ndarray, observations: LabelObservations, concentration: float) -> np.ndarray:
        """Return the posterior mode. It is cached, since a label that matches the draft seldom changes the subset."""
        observed = (observations.samples, observations.is_present, observations.weights, observations.is_trained_on)
        inputs = (prior_mean, *observed, np.array(concentration))
        key = hashlib.sha256(b"".join(array.tobytes() for array in inputs)).digest()
        if key not in self._mode_cache:
            cross_covariance = self._get_cross_covariance(observations, concentration)
            self._mode_cache[key] = _compute_posterior_mode(prior_mean, cross_covariance, observations)
        self._mode_cache.move_to_end(key)
        if len(self._mode_cache) > _MAX_CACHED_MODE_COUNT:
            self._mode_cache.popitem(last=False)
        return self._mode_cache[key]

    def _get_cross_covariance(self, observations: LabelObservations, concentration: float) -> np.ndarray:
        """Return the prior covariance, shaped (observations, samples)."""
        keys = list(zip(observations.samples.tolist(), observations.is_trained_on.tolist(), repeat(concentration)))
        is_missing = np.array([key not in self._kernel_row_cache for key in keys])
        missing = observations.select(is_missing)
        rows = self.kernel.compute_covariances(missing.samples, concentration, missing.is_trained_on)
        for key, row in zip(compress(keys, is_missing), rows, strict=True):
            self._kernel_row_cache[key] = row.copy()
        for key in keys:
            self._kernel_row_cache.move_to_end(key)
        cross_covariance = np.stack([self._kernel_row_cache[key] for key in keys])
        while len(self._kernel_row_cache) * cross_covariance[0].nbytes > _MAX_KERNEL_CACHE_BYTES:
            self._kernel_row_cache.popitem(last=False)
        return cross_covariance


def _select_largest_residuals(observations: LabelObservations, logits: np.ndarray) -> np.ndarray:
    """Return the sorted indices of the `_MAX_OBSERVATION_COUNT // 2` largest weighted residuals under `logits`."""
    residuals = observations.weights * np.abs(observations.is_present - sigmoid(logits[observations.samples]))
    return np.sort(np.argsort(-residuals, kind="stable")[: _MAX_OBSERVATION_COUNT // 2])


def _compute_posterior_mode(
    prior_mean: np.ndarray, cross_covariance: np.ndarray, observations: LabelObservations
) -> np.ndarray:
    """Return the logits `prior_mean + K @ coefficients` that maximize the posterior, by sample.

    At the mode, the coefficients equal the gradient of the Bernoulli log likelihood. Newton's method solves for them.
    """
    gram_matrix = cross_covariance[:, observations.samples].astype(np.float64)
    # A pair of observations has no global appearance term if the model was trained on either one.
    gram_matrix = np.where(observations.is_trained_on, gram_matrix.T, gram_matrix)
    coefficients, identity = np.zeros(len(gram_matrix)), np.eye(len(gram_matrix))
    for _ in range(_MAX_NEWTON_ITERATIONS):
        probabilities = sigmoid(prior_mean[observations.samples] + gram_matrix @ coefficients)
        residuals = observations.is_present - probabilities
        gradient = observations.weights * residuals
        # The lower bound on the negative Hessian's diagonal prevents overshoot where the prior is confidently wrong.
        curvature = observations.weights * np.maximum(probabilities * (1 - probabilities), np.abs(residuals) / 8)
        step = np.linalg.solve(identity + curvature[:, None] * gram_matrix, gradient - coefficients)
        max_logit_change = np.abs(gram_matrix @ step).max()
        coefficients += step * min(_MAX_NEWTON_STEP_LOGITS / max(max_logit_change, 1e-9), 1)
        if max_logit_change < _NEWTON_TOLERANCE_LOGITS:
            break
    return prior_mean + coefficients.astype(np.float32) @ cross_covariance
