"""A video as a lazy array for a napari layer."""

from collections.abc import Callable
from types import EllipsisType
from typing import Any, Self

import numpy as np

from ...video.recording import Video
from ..napari_private import register_display_array

_MAX_READ_BYTES = 2_000_000_000
LAYER_OPTIONS = {"rgb": True, "projection_mode": "none", "contrast_limits": (0, 255), "multiscale": False}


class _DisplayFrames:
    """The array that napari draws. `get_image` may return a preview or a placeholder for a frame index."""

    def __init__(self, video: Video, get_image: Callable[[int], np.ndarray]) -> None:
        self._frame_shape, self._get_image = video.shape[1:], get_image

    def __getitem__(self, indices: tuple[int | slice, ...]) -> np.ndarray:
        if isinstance(indices[0], slice):
            # 3D mode and rolled axes request every frame; return one black frame instead of decoding them.
            return np.zeros((1, *self._frame_shape), np.uint8)[indices]
        return self._get_image(indices[0])[indices[1:]]


class LazyFrames:
    """Exact frames of shape (frames, height, width, 3), indexed like a NumPy array and decoded on demand.

    napari draws `get_display_image(frame)` instead, which need not wait for the decoder.
    """

    dtype, ndim = np.dtype(np.uint8), 4

    def __init__(self, video: Video, get_display_image: Callable[[int], np.ndarray] | None = None) -> None:
        self.video, self.shape, self.size = video, video.shape, int(np.prod(video.shape))
        display_frames = _DisplayFrames(video, get_display_image or video.__getitem__)
        self.unregister_display_array = register_display_array(self, display_frames)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> np.ndarray:
        indices = key if isinstance(key, tuple) else (key,)
        if indices and indices[0] is Ellipsis and sum(index is not None for index in indices) <= self.ndim:
            indices = (slice(None), *indices)
        frames, *pixel_indices = indices or (slice(None),)
        if frames is None or frames is Ellipsis or isinstance(frames, bool | np.bool_):
            raise IndexError(f"The first index of a video must select frames, but is {frames!r}.")
        frame_indices = np.arange(len(self))[frames]
        if all(map(_is_basic_index, pixel_indices)):
            return self._read_frames(frame_indices, tuple(pixel_indices))
        if isinstance(frames, slice):
            return self._read_frames(frame_indices, ())[(slice(None), *pixel_indices)]
        unique_frames = np.unique(frame_indices)
        return self._read_frames(unique_frames, ())[(unique_frames.searchsorted(frame_indices), *pixel_indices)]

    def _read_frames(self, frame_indices: np.ndarray, pixel_indices: tuple[Any, ...]) -> np.ndarray:
        """Decode and crop one frame at a time, so that only the selected pixels are held in memory."""
        crop_shape = np.broadcast_to(0, self.shape[1:])[pixel_indices].shape
        if frame_indices.size * np.prod(crop_shape) > _MAX_READ_BYTES:
            raise MemoryError("These frames would take more than 2 GB; read fewer at a time.")
        crops = np.empty((*frame_indices.shape, *crop_shape), np.uint8)
        for position, frame in np.ndenumerate(frame_indices):
            crops[position] = self.video[frame][pixel_indices]
        return crops[()]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __deepcopy__(self, memo: object) -> Self:
        return self  # for Duplicate Layer; the frames are read-only, so they can be shared


def _is_basic_index(index: object) -> bool:
    """Return whether NumPy treats `index` as a basic index, not an advanced one."""
    return isinstance(index, int | np.integer | slice | EllipsisType | None) and not isinstance(index, bool)
