"""The samples that were played, and the track states that were displayed during playback."""

from collections.abc import Sequence

import numpy as np

from ..drafts.annotations import VideoAnnotations
from ..tracks.spans import UNREVIEWED
from ..tracks.tools import Track


class WatchHistory:
    def __init__(self, annotations: VideoAnnotations) -> None:
        self._annotations = annotations
        self.clear()

    def clear(self) -> None:
        self.is_watched = np.zeros(self._annotations.video.samples, bool)
        self._watched_presence = np.zeros(self._annotations.states.shape, bool)
        self._was_unscored = np.zeros(self._annotations.states.shape, bool)

    def record_sample(self, sample: int) -> None:
        self.is_watched[sample] = True
        self._watched_presence[sample] = self._annotations.get_presence(sample)
        self._was_unscored[sample] = self._annotations.find_missing_scores(sample)

    def find_unchanged_samples(self, tracks: Sequence[Track]) -> np.ndarray:
        """Return the mask of watched samples whose state in `tracks` is as it was displayed, or was labelled since."""
        is_different = (self._annotations.get_presence() != self._watched_presence) | self._was_unscored
        is_changed = is_different & (self._annotations.states == UNREVIEWED)
        return self.is_watched & ~is_changed[:, [self._annotations.get_column(track) for track in tracks]].any(axis=1)
