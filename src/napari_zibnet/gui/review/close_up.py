"""A review item at full resolution, with the surrounding seconds playing in a loop."""

from collections.abc import Callable
from functools import partial

import numpy as np
from qtpy.QtCore import QPoint
from qtpy.QtGui import QColor, QPainter
from qtpy.QtWidgets import QWidget

from ...project.store import Store
from ...review.page import ReviewItem, ReviewPage
from ...review.privacy_review import PrivacyPage
from ...video.recording import Video
from ..images import create_scaled_pixmap
from ..state.session import Session
from ..widgets import create_single_shot_timer
from .grid import paint_chips, paint_tag

_CONTEXT_RADIUS_SECONDS = 2
_MAX_CONTEXT_FRAMES, _MAX_CONTEXT_HEIGHT_PIXELS = 40, 720
_CAPTION_HEIGHT_PIXELS = 32
_HOLD_MS, _MAX_FRAME_INTERVAL_MS = 1500, 500

type TimedImage = tuple[float, np.ndarray]  # (offset in seconds from the item's frame, image)


class CloseUpView(QWidget):
    def __init__(self, session: Session, key_labels: dict[int, str]) -> None:
        super().__init__()
        self._session, self._key_labels = session, key_labels
        self._page: ReviewPage | None = None
        self.item: ReviewItem | None = None
        self.timed_images: list[TimedImage] = []
        self._image_index = 0
        self._timer = create_single_shot_timer(self, 0, self._show_next_image)

    def show_item(self, page: ReviewPage) -> None:
        item = page.items[page.cursor_index]
        if item is not self.item:
            self._page, self.item, self.timed_images = page, item, []
            load_context = partial(self._load_images, item, _read_context_frames, lambda: self._timer.start(_HOLD_MS))
            self._load_images(item, lambda video, frame: [(0.0, video[frame])], on_done=load_context)
        self.update()

    def clear(self) -> None:
        self.item, self.timed_images = None, []

    def _load_images(
        self, item: ReviewItem, read_frames: Callable[[Video, int], list[TimedImage]], on_done: Callable[[], None]
    ) -> None:
        def task(project: Store) -> list[TimedImage]:
            with project.videos.get_files(item.video).open() as video:
                return read_frames(video, item.span[0]) if item is self.item else []

        def on_loaded(timed_images: list[TimedImage]) -> None:
            if item is self.item:
                self.timed_images = sorted(self.timed_images + timed_images, key=lambda timed_image: timed_image[0])
                self._image_index = [offset for offset, _ in self.timed_images].index(0)
                self.update()
                on_done()

        self._session.run_in_background(task, on_loaded)

    def _show_next_image(self) -> None:
        if (count := len(self.timed_images)) > 1:
            self._image_index = index = (self._image_index + 1) % count
            offset, next_offset = self.timed_images[index][0], self.timed_images[(index + 1) % count][0]
            interval_ms = min(round(abs(next_offset - offset) * 1000), _MAX_FRAME_INTERVAL_MS)
            self._timer.start(interval_ms if offset else _HOLD_MS)
            self.update()

    def paintEvent(self, event: object) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor("black"))
            if not (self.timed_images and self.item and self._page):
                return paint_tag(painter, QPoint(8, 8), "Loading…", self.width())
            offset, image = self.timed_images[self._image_index]
            # The caption is drawn above the image, whose corners can contain burned-in patient names.
            height = self.height() - _CAPTION_HEIGHT_PIXELS
            pixmap = create_scaled_pixmap(image, self.width(), height, self.devicePixelRatioF())
            size = pixmap.deviceIndependentSize().toSize()
            top = _CAPTION_HEIGHT_PIXELS + (height - size.height()) // 2
            painter.drawPixmap((self.width() - size.width()) // 2, top, pixmap)
            direction = "later" if offset > 0 else "earlier"
            caption = f"{abs(offset):.1f} s {direction}" if offset else "The picture to judge"
            paint_tag(painter, QPoint(8, 8), caption, self.width(), "white" if offset else "#ffd24d")
            is_unmarked = isinstance(self._page, PrivacyPage) and not any(map(self.item.is_present, self._page.tracks))
            if not (offset or is_unmarked):  # the item's states apply only to its own frame
                box = self.rect().adjusted(8, 8, -8, -8)
                paint_chips(painter, box, self.item, self._page.tracks, self._key_labels)


def _read_context_frames(video: Video, frame: int) -> list[TimedImage]:
    offsets = video.times - video.times[frame]
    is_near = (np.abs(offsets) <= _CONTEXT_RADIUS_SECONDS) | (np.abs(np.arange(len(video)) - frame) == 1)
    nearby_frames = np.flatnonzero(is_near & (offsets != 0))
    frames = nearby_frames[:: -(-len(nearby_frames) // _MAX_CONTEXT_FRAMES) or 1]
    scale = min(_MAX_CONTEXT_HEIGHT_PIXELS / video.size[0], 1)
    images = video.iter_frames(frames, (round(video.size[0] * scale), round(video.size[1] * scale)))
    return list(zip(offsets[frames].tolist(), images, strict=True))
