"""Conversion of NumPy images for Qt."""

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtGui import QImage, QPixmap

from ..model.backbone import find_content_columns


def to_qimage(pixels: np.ndarray) -> QImage:
    """Convert (height, width) packed 32-bit colours, or (height, width, 3) RGB bytes."""
    height, width = pixels.shape[:2]
    image_format = QImage.Format.Format_RGB32 if pixels.ndim == 2 else QImage.Format.Format_RGB888
    return QImage(pixels.tobytes(), width, height, pixels.nbytes // height, image_format).copy()


def crop_black_borders(image: np.ndarray) -> np.ndarray:
    """Return `image` without its black left and right borders."""
    return image[:, slice(*find_content_columns(image))]


def create_scaled_pixmap(image: np.ndarray, width: int, height: int, device_pixel_ratio: float) -> QPixmap:
    aspect_mode, transform_mode = Qt.AspectRatioMode.KeepAspectRatio, Qt.TransformationMode.SmoothTransformation
    size = round(width * device_pixel_ratio), round(height * device_pixel_ratio)
    pixmap = QPixmap.fromImage(to_qimage(image).scaled(*size, aspect_mode, transform_mode))
    pixmap.setDevicePixelRatio(device_pixel_ratio)
    return pixmap
