"""A backbone's identity, the preprocessing of its input, and the cache format of its features."""

from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import numpy as np
from PIL import Image

from ..video.previews import decode_preview
from .architectures import DEFAULT_ARCHITECTURE, Architecture

_BRIGHTNESS_THRESHOLD = 32
_MIN_BRIGHT_FRACTION = 0.05


@dataclass(frozen=True)
class Backbone:
    architecture: Architecture = DEFAULT_ARCHITECTURE
    weights_hash: str | None = None  # of its adapters or fine-tuned layers; None for the unmodified hub weights
    weights_file: Path | None = None

    @property
    def key(self) -> str:
        return f"{self.architecture.name}-{self.weights_hash or 'hub'}"

    @property
    def feature_shape(self) -> tuple[int, int]:
        """(patches, channels) of one sample."""
        rows, columns = self.architecture.grid
        return rows * columns, self.architecture.channels

    def pack_features(self, features: np.ndarray) -> bytes:
        if self.architecture.dtype == "int8":
            features = features.round().clip(-127, 127)
        return features.astype(self.architecture.dtype).tobytes()

    def unpack_features(self, records: list[bytes]) -> np.ndarray:
        return np.frombuffer(b"".join(records), self.architecture.dtype).reshape(-1, *self.feature_shape)


def find_content_columns(image: np.ndarray) -> tuple[int, int]:
    """Return the column range without the black borders of an endoscopic view. It includes the central square."""
    height, width = image.shape[:2]
    max_channel = reduce(np.maximum, np.moveaxis(image[::8], -1, 0))  # max() is slow along a short last axis
    bright_columns = np.flatnonzero((max_channel > _BRIGHTNESS_THRESHOLD).mean(axis=0) > _MIN_BRIGHT_FRACTION)
    if width <= height or not len(bright_columns):
        return 0, width
    return min(int(bright_columns[0]), (width - height) // 2), max(int(bright_columns[-1]) + 1, (width + height) // 2)


def preprocess_preview(preview: bytes, size: tuple[int, int]) -> np.ndarray:
    """Decode a JPEG `preview`, crop its black borders, and resize it to `size` (height, width)."""
    image = decode_preview(preview)
    left, right = find_content_columns(image)
    return np.array(Image.fromarray(image[:, left:right]).resize(size[::-1], Image.Resampling.BICUBIC))
