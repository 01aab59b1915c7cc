"""The video's layer, the playhead and playback."""

import time
from typing import Any

import numpy as np
from napari.layers import Image
from napari.utils.events import disconnect_events
from qtpy.QtCore import QObject, Qt, QTimer, Signal

from ...project.cache import VideoCache
from ...tracks.timebase import Timebase
from ...video.recording import Video
from ..napari_private import make_canvas_current, patch_layer_slicing, simplify_shader, skip_unchanged_transforms
from .frame_source import FrameQuality, FrameSource
from .lazy_frames import LAYER_OPTIONS, LazyFrames

PLAYBACK_SPEEDS = (0.25, 0.5, 1, 2, 4, 8, 16, 32)
_MIN_SAMPLES_ONLY_SPEED = 4  # from this speed on, the frames between samples are skipped


def schedule_layer_removal(viewer: Any, layers: list[Any]) -> None:
    """Remove `layers` in the next event loop iteration, since napari may be deleting a selection that holds them."""

    def remove_layers() -> None:
        for layer in layers:
            if layer in viewer.layers:
                make_canvas_current(viewer)  # the workspace, and its guard, may be closed by now
                viewer.layers.remove(layer)

    QTimer.singleShot(0, remove_layers)


class Player(QObject):
    """Plays in real time multiplied by `speed`, but slows down rather than skip a sample."""

    frame_changed = Signal()
    sample_played = Signal(int)  # the index of a sample that playback has displayed
    state_changed = Signal()

    def __init__(self, viewer: Any, video: Video, name: str, timebase: Timebase, cache: VideoCache) -> None:
        super().__init__()
        self._viewer, self._timebase = viewer, timebase
        self.source = FrameSource(video, timebase, cache)
        self.data = LazyFrames(video, self.source.get_display_image)
        self.frame, self.speed, self.direction = 0, 1.0, 0
        self._clock_seconds = self._last_tick_time = 0.0
        self._stop_frame: int | None = None
        self._awaited_frame: int | None = None
        self._is_advancing = False
        self._slider_origin, self._slider_step = 0.0, 1.0
        self._timer = QTimer(self)
        self._timer.setInterval(8)
        self._timer.setTimerType(Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._on_tick)
        self.source.decoded.connect(self._on_decoded)
        self.source.failed.connect(self.pause)

        self._enforce_2d_view()
        viewer.layers.events.inserted.connect(self._on_layer_inserted)
        self.layer = viewer.add_image(self.data, name=name, interpolation2d="linear", **LAYER_OPTIONS)
        self._move_below_annotation_layers()
        self.layer.axis_labels = ("frame", "y", "x")
        self._clear_hint()
        for emitter in (self.layer.events.scale, self.layer.events.translate, self.layer.events.affine):
            emitter.connect(self._on_transform_changed)
        self.fit_to_canvas()
        viewer.events.help.connect(self._clear_hint)
        viewer.canvas.events.size.connect(self.fit_to_canvas)
        viewer.dims.events.point.connect(self._on_slider_moved)
        viewer.dims.events.ndisplay.connect(self._enforce_2d_view, position="first")
        viewer.dims.events.order.connect(self._enforce_2d_view, position="first")
        self._on_transform_changed()

    def close(self) -> None:
        self._timer.stop()
        self.source.decoded.disconnect(self._on_decoded)
        for source in (self._viewer, self._viewer.canvas, self._viewer.layers, self._viewer.dims):
            disconnect_events(source.events, self)
        self.source.close()
        if self.layer in self._viewer.layers:
            self._viewer.layers.remove(self.layer)
        schedule_layer_removal(self._viewer, self._get_video_layers())
        QTimer.singleShot(0, lambda data=self.data: data.unregister_display_array())  # after that removal

    def _get_video_layers(self) -> list[Any]:
        return [layer for layer in self._viewer.layers if getattr(layer, "data", None) is self.data]

    def _on_layer_inserted(self, event: Any) -> None:
        if event.value in self._get_video_layers():  # also a layer from Duplicate Layer
            patch_layer_slicing(event.value)
            skip_unchanged_transforms(self._viewer, event.value)
            simplify_shader(self._viewer, event.value)

    def _move_below_annotation_layers(self) -> None:
        layers = self._viewer.layers
        if annotation_indices := [index for index, layer in enumerate(layers) if not isinstance(layer, Image)]:
            layers.move(layers.index(self.layer), annotation_indices[0])

    def _clear_hint(self) -> None:
        """Clear napari's layer hint, which names keys that the plugin has rebound."""
        self._viewer.help = ""

    def fit_to_canvas(self) -> None:
        self._viewer.reset_view(layers=[self.layer], margin=0.01)

    def _enforce_2d_view(self) -> None:
        """Revert 3D mode and rolled axes, in which a video cannot be displayed."""
        dims = self._viewer.dims
        dims.ndisplay = 2
        if set(dims.order[-2:]) != {dims.ndim - 2, dims.ndim - 1}:
            dims.order = tuple(range(dims.ndim))

    @property
    def is_playing(self) -> bool:
        return self.direction != 0

    @property
    def is_loading(self) -> bool:
        """Whether the displayed image is not yet that of `frame`."""
        return self.source.displayed.frame != self.frame or self.source.displayed.quality == FrameQuality.PLACEHOLDER

    def seek(self, frame: int) -> None:
        clamped_frame = int(np.clip(frame, 0, self._timebase.frame_count - 1))
        self._viewer.dims.set_point(self._viewer.dims.ndim - 3, self._slider_origin + clamped_frame * self._slider_step)

    def _on_transform_changed(self) -> None:
        """Cache the mapping from frame index to slider position; querying the layer takes a millisecond."""
        self._slider_origin, second_position = (self.layer.data_to_world((frame, 0, 0))[0] for frame in (0, 1))
        self._slider_step = second_position - self._slider_origin
        self._on_slider_moved()

    def _on_slider_moved(self) -> None:
        point = self._viewer.dims.point
        if len(point) < 3:
            return
        frame = round((point[-3] - self._slider_origin) / self._slider_step)
        frame = min(max(frame, 0), self._timebase.frame_count - 1)
        if frame == self.frame:
            return
        if self.is_playing and not self._is_advancing:
            self.pause()
        self.frame = frame
        self.frame_changed.emit()

    def play(self, direction: int = 1, stop_frame: int | None = None) -> None:
        """Play forward (`direction` 1) or backward (-1). Forward playback ends before `stop_frame`."""
        self.direction, self._stop_frame, self._awaited_frame = direction, stop_frame, None
        self._clock_seconds, self._last_tick_time = float(self._timebase.frame_edges[self.frame]), time.monotonic()
        if not self.is_loading:
            self.sample_played.emit(self._timebase.frame_to_sample(self.frame))
        self._timer.start()
        self.state_changed.emit()

    def pause(self) -> None:
        if self.is_playing:
            self.direction, self._awaited_frame = 0, None
            self._timer.stop()
            if self.source.displayed.quality != FrameQuality.EXACT:
                self.source.request_frame(self.frame)
            self.state_changed.emit()

    def set_speed(self, speed: float) -> None:
        self.speed = speed
        self.state_changed.emit()

    def change_speed(self, steps: int) -> None:
        index = np.clip(PLAYBACK_SPEEDS.index(self.speed) + steps, 0, len(PLAYBACK_SPEEDS) - 1)
        self.set_speed(PLAYBACK_SPEEDS[int(index)])

    def _on_tick(self) -> None:
        timebase, now = self._timebase, time.monotonic()
        self._clock_seconds += (now - self._last_tick_time) * self.speed * self.direction
        self._last_tick_time = now
        if self._awaited_frame is not None:
            return
        last_frame = 0 if self.direction < 0 else (self._stop_frame or timebase.frame_count) - 1
        if self.frame * self.direction >= last_frame * self.direction:
            return self.pause()
        if self.direction > 0:
            next_sample_frame = min(timebase.get_sample_span(self.frame)[1], last_frame)
        else:
            next_sample_frame = timebase.get_sample_span(max(self.frame - 1, 0))[0]
        target_frame = timebase.time_to_frame(self._clock_seconds)
        is_samples_only = self.speed >= _MIN_SAMPLES_ONLY_SPEED
        if (target_frame - next_sample_frame) * self.direction >= 0:
            target_frame = next_sample_frame
            # The clock may lead by one sample period, which absorbs jitter without accumulating a backlog.
            target_seconds, period = timebase.frame_edges[target_frame], 1 / timebase.sample_rate
            self._clock_seconds = float(np.clip(self._clock_seconds, target_seconds - period, target_seconds + period))
        elif is_samples_only or (target_frame - self.frame) * self.direction <= 0:
            return
        if (is_samples_only and self.source.has_preview(target_frame)) or self.source.is_decoded(target_frame):
            self._advance_to(target_frame)
        else:
            self._awaited_frame = target_frame
            self.source.request_frame(target_frame)

    def _advance_to(self, frame: int) -> None:
        """Move the playhead to `frame`, whose image must be available, without pausing."""
        self.sample_played.emit(self._timebase.frame_to_sample(frame))
        self._is_advancing = True
        try:
            self.seek(frame)
        finally:
            self._is_advancing = False

    def _on_decoded(self, frame: int) -> None:
        if frame == self._awaited_frame:
            self._awaited_frame = None
            self._advance_to(frame)
        elif frame == self.frame == self.source.substituted_frame:
            self.source.substituted_frame = None
            for layer in self._get_video_layers():
                layer.refresh(extent=False)
            self.frame_changed.emit()
