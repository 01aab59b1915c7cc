"""Conversion of a decoded frame to an upright RGB image with square pixels."""

from dataclasses import dataclass
from typing import Self

import av
import numpy as np
from av.video.reformatter import Colorspace, VideoReformatter

_UNSPECIFIED_COLORSPACE = 2  # AVCOL_SPC_UNSPECIFIED
_MIN_HD_WIDTH, _MAX_SD_HEIGHT = 1280, 576


@dataclass(frozen=True)
class Orientation:
    transpose: bool = False
    flip_x: bool = False
    flip_y: bool = False

    @classmethod
    def from_frame(cls, frame: av.VideoFrame) -> Self:
        """Read the frame's display matrix, which encodes mirroring as well as rotation."""
        matrix = frame.side_data.get("DISPLAYMATRIX")
        if matrix is None:
            return cls()
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        return cls(False, a < 0, d < 0) if abs(a) >= abs(b) else cls(True, c < 0, b < 0)

    def apply(self, image: np.ndarray) -> np.ndarray:
        if self.transpose:
            image = image.swapaxes(0, 1)
        return image[:: -1 if self.flip_y else 1, :: -1 if self.flip_x else 1]


_UPRIGHT = Orientation()


class FrameConverter:
    """Converts the frames of one file, using each frame's colour space and range. Sizes are (height, width)."""

    def __init__(self, first_frame: av.VideoFrame, pixel_aspect: float, *, is_legacy: bool = False) -> None:
        self._pixel_aspect, self._is_legacy = pixel_aspect, is_legacy
        self._orientation = Orientation.from_frame(first_frame)
        self._scaler = VideoReformatter()
        self.size = self._get_upright_size(first_frame)

    def _get_upright_size(self, frame: av.VideoFrame) -> tuple[int, int]:
        height, width = frame.height, round(frame.width * self._pixel_aspect)
        return (width, height) if self._orientation.transpose else (height, width)

    def _guess_colorspace(self, frame: av.VideoFrame) -> Colorspace | None:
        """Return BT.709 for untagged HD video, as players assume, or None for the scaler's default (tag or BT.601)."""
        is_untagged = frame.colorspace == _UNSPECIFIED_COLORSPACE and not frame.format.is_rgb
        is_hd = frame.width >= _MIN_HD_WIDTH or frame.height > _MAX_SD_HEIGHT
        return Colorspace.ITU709 if is_untagged and is_hd and not self._is_legacy else None

    def convert(self, frame: av.VideoFrame, size: tuple[int, int]) -> np.ndarray:
        """Return a uint8 RGB image of exactly `size`, letterboxed if the frame has another aspect ratio."""
        upright_size = self._get_upright_size(frame)
        scale = min(size[0] / upright_size[0], size[1] / upright_size[1])
        height, width = (max(round(side * scale), 1) for side in upright_size)
        # A difference of up to 2 pixels is rounding error, so stretch instead of letterboxing.
        height = size[0] if size[0] - height <= 2 else height
        width = size[1] if size[1] - width <= 2 else width
        scaler_size = (height, width) if self._orientation.transpose else (width, height)
        colorspace, interpolation = self._guess_colorspace(frame), "BICUBIC" if scale < 1 else "BILINEAR"
        rgb = self._scaler.reformat(frame, *scaler_size, "rgb24", colorspace, interpolation=interpolation, threads=1)
        image = self._orientation.apply(rgb.to_ndarray())
        if (height, width) == size:
            # Keep the row padding: allocating a contiguous copy can double the time per frame.
            can_skip_copy = rgb is not frame and self._orientation == _UPRIGHT
            return image if can_skip_copy else image.copy()
        letterboxed = np.zeros((*size, 3), np.uint8)
        top, left = (size[0] - height) // 2, (size[1] - width) // 2
        letterboxed[top : top + height, left : left + width] = image
        return letterboxed
