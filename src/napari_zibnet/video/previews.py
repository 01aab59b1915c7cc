"""Downscaled JPEG previews of the samples, used both as model input and for scrubbing."""

import io

import numpy as np
from PIL import Image

PREVIEW_CACHE_KEY = "jpeg288q85"  # must change whenever either of the two constants below changes
_SHORT_SIDE_PIXELS = 288
_JPEG_QUALITY = 85


def compute_preview_size(size: tuple[int, int]) -> tuple[int, int]:
    scale = min(1.0, _SHORT_SIDE_PIXELS / min(size), 2 * _SHORT_SIDE_PIXELS / max(size))
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)


def encode_preview(image: np.ndarray) -> bytes:
    encoded = io.BytesIO()
    Image.fromarray(image).save(encoded, "JPEG", quality=_JPEG_QUALITY)
    return encoded.getvalue()


def decode_preview(jpeg: bytes) -> np.ndarray:
    return np.asarray(Image.open(io.BytesIO(jpeg), formats=["JPEG"]))
