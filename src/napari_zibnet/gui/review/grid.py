"""The thumbnail grid of a review page, with a chip for each track that is present."""

import math
from functools import lru_cache

from qtpy.QtCore import QPoint, QRect, Qt, Signal
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPen, QPixmap
from qtpy.QtWidgets import QSizePolicy, QWidget

from ...review.page import ReviewItem, ReviewPage
from ...review.privacy_review import PrivacyPage
from ...tracks.timebase import format_timestamp
from ...tracks.tools import Track
from ...video.previews import decode_preview
from ..images import create_scaled_pixmap, crop_black_borders
from ..palette import Palette
from ..state.session import Session

_GAP_PIXELS, _CHIP_HEIGHT_PIXELS, _TYPICAL_ASPECT_RATIO = 4, 21, 1.4
_SMALL_CELL_WIDTH_PIXELS = 150
_ALIGN_CENTRE = Qt.AlignmentFlag.AlignCenter
_OVERLAY_COLOUR = QColor(0, 0, 0, 170)


def paint_chips(painter: QPainter, box: QRect, item: ReviewItem, tracks: list[Track], keys: dict[int, str]) -> None:
    """Paint the chips from the lower left corner of `box`, wrapping upwards. `keys` has each track id's shortcut."""
    chips = [
        (f"{keys.get(track.id, '')} {track.name}{' ✓' * item.is_reviewed(track)}", track.colour, "black")
        for track in filter(item.is_present, tracks)
    ]
    if not chips:
        text = f"no {tracks[0].name}" if len(tracks) == 1 else "no tool"
        chips = [(text + " ✓" * all(map(item.is_reviewed, tracks)), "#3a3a3a", "white")]
    x, top = box.left(), box.bottom() + 1 - _CHIP_HEIGHT_PIXELS
    for text, colour, text_colour in chips:
        width = min(painter.fontMetrics().horizontalAdvance(text) + 12, box.width())
        if x + width > box.right() + 1:
            x, top = box.left(), top - _CHIP_HEIGHT_PIXELS - 1
        painter.fillRect(QRect(x, top, width, _CHIP_HEIGHT_PIXELS), QColor(colour))
        painter.setPen(QColor(text_colour))
        painter.drawText(QRect(x, top, width, _CHIP_HEIGHT_PIXELS), _ALIGN_CENTRE, text)
        x += width + 2


def paint_tag(painter: QPainter, corner: QPoint, text: str, max_width: int, text_colour: str = "white") -> None:
    text = painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideLeft, max_width - 8)
    box = QRect(corner.x(), corner.y(), painter.fontMetrics().horizontalAdvance(text) + 8, _CHIP_HEIGHT_PIXELS - 3)
    painter.fillRect(box, _OVERLAY_COLOUR)
    painter.setPen(QColor(text_colour))
    painter.drawText(box, _ALIGN_CENTRE, text)


@lru_cache
def _choose_column_count(item_count: int, width: int, height: int) -> int:
    def compute_thumbnail_height(columns: int) -> float:
        return min(height / math.ceil(item_count / columns), width / columns / _TYPICAL_ASPECT_RATIO)

    return max(range(1, item_count + 1), key=compute_thumbnail_height)


class ThumbnailGrid(QWidget):
    clicked = Signal(int, bool)  # the item's index, and whether Shift was held
    double_clicked = Signal()

    def __init__(self, session: Session, key_labels: dict[int, str]) -> None:
        super().__init__()
        self._session, self._key_labels = session, key_labels
        self.page: ReviewPage | None = None
        self.placeholder = ""
        self.was_painted = False
        self._thumbnails: dict[ReviewItem, QPixmap | None] = {}
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)

    def show_page(self, page: ReviewPage | None, placeholder: str = "") -> None:
        self.page, self.placeholder, self.was_painted, self._thumbnails = page, placeholder, False, {}
        self.update()

    def resizeEvent(self, event: object) -> None:
        self._thumbnails = {}

    @property
    def column_count(self) -> int:
        """The number of columns that maximizes the thumbnail size."""
        return _choose_column_count(len(self.page.items) if self.page else 1, self.width(), self.height())

    def get_cell_rect(self, index: int) -> QRect:
        column_count, item_count = self.column_count, len(self.page.items) if self.page else 1
        width, height = self.width() // column_count, self.height() // math.ceil(item_count / column_count)
        box = QRect(index % column_count * width, index // column_count * height, width, height)
        gap = _GAP_PIXELS if width >= _SMALL_CELL_WIDTH_PIXELS else 1
        return box.adjusted(gap, gap, -gap, -gap)

    def get_thumbnail(self, item: ReviewItem) -> QPixmap | None:
        if item not in self._thumbnails:
            cache = self._session.require_project().get_cache(item.video)
            jpeg = item.thumbnail if item.sample is None else cache.read_preview(item.sample)
            self._thumbnails[item] = self._create_pixmap(jpeg) if jpeg else None
        return self._thumbnails[item]

    def _create_pixmap(self, jpeg: bytes) -> QPixmap:
        image, box = decode_preview(jpeg), self.get_cell_rect(0)
        if not isinstance(self.page, PrivacyPage):  # a privacy page keeps the borders, which can contain names
            image = crop_black_borders(image)
        return create_scaled_pixmap(image, box.width(), box.height(), self.devicePixelRatioF())

    def paintEvent(self, event: object) -> None:
        palette = Palette.from_theme(self._session.viewer.theme)
        with QPainter(self) as painter:
            if self.page is None:
                font = painter.font()
                font.setPointSizeF(font.pointSizeF() * 1.3)
                painter.setFont(font)
                painter.setPen(QColor(palette.text))
                painter.drawText(self.rect(), _ALIGN_CENTRE | Qt.TextFlag.TextWordWrap, self.placeholder)
                return
            for index, item in enumerate(self.page.items):
                self._paint_item(painter, self.page, item, self.get_cell_rect(index))
            for index in map(self.page.items.index, self.page.selected_items):
                painter.setPen(QPen(QColor(palette.accent), 4 if index == self.page.cursor_index else 2))
                painter.drawRect(self.get_cell_rect(index).adjusted(-2, -2, 1, 1))
        self.was_painted = True

    def _paint_item(self, painter: QPainter, page: ReviewPage, item: ReviewItem, box: QRect) -> None:
        thumbnail, is_privacy_page = self.get_thumbnail(item), isinstance(page, PrivacyPage)
        painter.fillRect(box, QColor("black"))
        if thumbnail is not None:
            # Aligned to the top, to minimize the overlap with the chips.
            left = box.center().x() + 1 - int(thumbnail.deviceIndependentSize().width()) // 2
            painter.drawPixmap(left, box.top(), thumbnail)
        if thumbnail is None or item in page.skipped_items:
            painter.fillRect(box, _OVERLAY_COLOUR)
            painter.setPen(QColor("white"))
            painter.drawText(box, _ALIGN_CENTRE, "not analyzed yet" if thumbnail is None else "skipped")
        elif not is_privacy_page:
            paint_chips(painter, box, item, page.tracks, self._key_labels)
        elif any(map(item.is_present, page.tracks)):
            band = box.adjusted(0, box.height() - 16, 0, 0)
            painter.fillRect(band, QColor("#56b4e9"))
            painter.setPen(QColor("black"))
            painter.drawText(band, _ALIGN_CENTRE, "outside")
        if not is_privacy_page:  # nothing may cover a frame that is about to be approved
            video_prefix = "" if item.video == self._session.video else f"{item.video.name}  "
            paint_tag(painter, box.topLeft(), video_prefix + format_timestamp(item.timestamp_seconds), box.width())
        if item.note:
            paint_tag(painter, box.topLeft() + QPoint(0, _CHIP_HEIGHT_PIXELS - 2), item.note, box.width(), "#ffd24d")

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        for index in range(len(self.page.items) if self.page else 0):
            if event and self.get_cell_rect(index).contains(event.position().toPoint()):
                self.clicked.emit(index, bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier))

    def mouseDoubleClickEvent(self, event: object) -> None:
        self.double_clicked.emit()
