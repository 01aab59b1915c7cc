"""Frames for display: decoded on a worker thread, with previews shown meanwhile."""

import threading
import time
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
from qtpy.QtCore import QObject, Signal

from ...errors import Failure, VideoError
from ...project.cache import VideoCache
from ...tracks.timebase import Timebase
from ...video.previews import decode_preview
from ...video.recording import Video

_DECODE_DELAY_SECONDS = 0.12  # a preview is replaced once the playhead has been still this long
_STEP_TIMEOUT_SECONDS = 0.03  # an adjacent frame is nearly always decoded by then, which avoids flicker


class FrameQuality(Enum):
    EXACT = auto()
    PREVIEW = auto()  # the requested frame, downscaled
    PLACEHOLDER = auto()  # a different frame


@dataclass(frozen=True, eq=False)
class DisplayedFrame:
    frame: int
    quality: FrameQuality
    image: np.ndarray  # of any size; the layer scales it


class FrameSource(QObject):
    decoded = Signal(int)
    failed = Signal(object)

    def __init__(self, video: Video, timebase: Timebase, cache: VideoCache) -> None:
        super().__init__()
        self._video, self._timebase, self._cache = video, timebase, cache
        self._condition = threading.Condition()
        self._pending_request: tuple[int, float] | None = None  # frame index, and monotonic time to start decoding
        self._decoded_frames: dict[int, np.ndarray] = {}
        self._is_closed = False
        # The last frame displayed inexactly. `displayed` cannot tell: a second layer may since have got it exactly.
        self.substituted_frame: int | None = None
        self.displayed = DisplayedFrame(-2, FrameQuality.PLACEHOLDER, np.zeros((*video.size, 3), np.uint8))
        self._thread = threading.Thread(target=self._run_decode_loop, daemon=True)
        self._thread.start()

    def get_display_image(self, frame: int) -> np.ndarray:
        """Return the best image available for `frame`. napari may call this from any thread."""
        with self._condition:
            self.displayed = self._get_best_available(frame)
            if self.displayed.quality != FrameQuality.EXACT:
                self.substituted_frame = frame
            return self.displayed.image

    def _get_best_available(self, frame: int) -> DisplayedFrame:
        if frame not in self._decoded_frames:
            sample = self._timebase.frame_to_sample(frame)
            preview = self._cache.read_preview(sample)
            if preview and frame == self._timebase.sample_frames[sample]:
                self.request_frame(frame, _DECODE_DELAY_SECONDS)
                return DisplayedFrame(frame, FrameQuality.PREVIEW, decode_preview(preview))
            self.request_frame(frame)
            is_adjacent = abs(frame - self.displayed.frame) == 1
            if not self._condition.wait_for(lambda: self.is_decoded(frame), _STEP_TIMEOUT_SECONDS * is_adjacent):
                image = decode_preview(preview) if preview else self._dim_displayed_image()
                return DisplayedFrame(frame, FrameQuality.PLACEHOLDER, image)
        if frame == self.displayed.frame + 1 and self._pending_request is None and frame + 1 < len(self._video):
            self.request_frame(frame + 1)  # prefetch for stepping or playing forward
        return DisplayedFrame(frame, FrameQuality.EXACT, self._decoded_frames[frame])

    def _dim_displayed_image(self) -> np.ndarray:
        image = self.displayed.image
        return image if self.displayed.quality == FrameQuality.PLACEHOLDER else image >> 1

    def has_preview(self, frame: int) -> bool:
        return self._cache.read_preview(self._timebase.frame_to_sample(frame)) is not None

    def is_decoded(self, frame: int) -> bool:
        return frame in self._decoded_frames

    def request_frame(self, frame: int, delay_seconds: float = 0) -> None:
        """Decode `frame` after `delay_seconds`, replacing any pending request."""
        with self._condition:
            self._pending_request = (frame, time.monotonic() + delay_seconds)
            self._condition.notify_all()

    def _wait_for_request(self) -> int | None:
        """Block until a request is due, and return its frame index; return None once closed."""
        with self._condition:
            while not self._is_closed:
                timeout_seconds = self._pending_request[1] - time.monotonic() if self._pending_request else None
                if self._pending_request and timeout_seconds is not None and timeout_seconds <= 0:
                    frame, self._pending_request = self._pending_request[0], None
                    return frame
                self._condition.wait(timeout_seconds)
        return None

    def _run_decode_loop(self) -> None:
        while (frame := self._wait_for_request()) is not None:
            try:
                image = self._decoded_frames[frame] if frame in self._decoded_frames else self._video[frame]
            except VideoError as error:
                self.failed.emit(Failure.from_exception(error))
                continue
            with self._condition:
                self._decoded_frames = dict(list(self._decoded_frames.items())[-3:]) | {frame: image}
                self._condition.notify_all()
            self.decoded.emit(frame)
        self._video.close()

    def close(self) -> None:
        with self._condition:
            self._is_closed = True
            self._condition.notify_all()
        self._thread.join(2)
