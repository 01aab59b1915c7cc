"""Colours for custom-painted widgets, derived from napari's theme."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from napari.utils.theme import get_theme
from PIL.ImageColor import getrgb
from qtpy.QtGui import QColor


@dataclass(frozen=True)
class Palette:
    background: str
    text: str
    accent: str
    error: str

    @staticmethod
    @lru_cache
    def from_theme(theme_name: str) -> Palette:
        theme = get_theme(theme_name)
        is_dark = sum(getrgb(theme.background.as_hex())) < 384
        accent, error = ("#ffd24d", "#ff8f80") if is_dark else ("#a34e00", "#b3261e")
        return Palette(theme.background.as_hex(), theme.text.as_hex(), accent, error)

    def blend_rgb(self, weight: float, colour: str | None = None) -> np.ndarray:
        """Interpolate from the background (`weight` 0) to `colour` (1), which defaults to the text colour."""
        return np.array(getrgb(self.background)) * (1 - weight) + np.array(getrgb(colour or self.text)) * weight

    def blend_qcolor(self, weight: float, colour: str | None = None) -> QColor:
        return QColor(*self.blend_rgb(weight, colour).astype(int).tolist())
