"""All uses of napari's private API."""

import weakref
from collections.abc import Callable, Generator
from contextlib import contextmanager
from typing import Any

import numpy as np
from napari.layers.image._slice import _ImageSliceRequest
from napari.layers.image.image import _ImageSlicingState
from qtpy.QtCore import QSignalBlocker
from qtpy.QtWidgets import QMainWindow

_IDENTITY_SHADER_STEPS = {
    "clim": "vec4 apply_clim(vec4 color) { vec2 unused = $clim; return color; }",
    "gamma": "vec4 apply_gamma(vec4 color) { float unused = $gamma; return color; }",
}
_display_arrays: dict[int, Any] = {}  # by the id of a layer's data


class _DisplaySliceRequest(_ImageSliceRequest):
    """A slice request that carries the registered display array in place of the layer's data."""

    def __init__(self, *, data: Any, **fields: Any) -> None:
        super().__init__(data=_display_arrays.get(id(data), data), **fields)


def register_display_array(data: object, display_array: object) -> Callable[[], object]:
    """Make image layers of `data` draw `display_array`, until `data` is collected or the returned function is called.

    The patch is on napari's class, because Duplicate Layer creates and slices a layer before a plugin can patch it.
    It is removed with the last registration.
    """
    _display_arrays[id(data)] = display_array
    _ImageSlicingState._slice_request_class = _DisplaySliceRequest
    return weakref.finalize(data, _unregister_display_array, id(data))


def _unregister_display_array(data_id: int) -> None:
    del _display_arrays[data_id]
    if not _display_arrays:
        _ImageSlicingState._slice_request_class = _ImageSliceRequest


def unwrap_viewer(viewer: Any) -> Any:
    """Return the viewer behind the proxy that widgets get, which is slow and has no stable identity."""
    return getattr(viewer, "__wrapped__", viewer)


def get_main_window(viewer: Any) -> QMainWindow:
    return unwrap_viewer(viewer).window._qt_window


def get_canvas_widget(viewer: Any) -> Any:
    return unwrap_viewer(viewer).window._qt_viewer.canvas.native


def is_viewer_closed(viewer: Any) -> bool:
    return not hasattr(unwrap_viewer(viewer).window, "_qt_window")


def make_canvas_current(viewer: Any) -> None:
    """Make the canvas's OpenGL context current, as removing a layer requires.

    napari then runs the other layers' queued OpenGL commands. In the window's context, they crash the next draw.
    """
    if not is_viewer_closed(viewer):
        get_canvas_widget(viewer).makeCurrent()


@contextmanager
def guard_layer_removal(viewer: Any) -> Generator[None]:
    """Call `make_canvas_current` before each layer is removed, within the context."""
    callback = viewer.layers.events.removing.connect(lambda: make_canvas_current(viewer))
    yield
    viewer.layers.events.removing.disconnect(callback)


def hide_layer_docks(viewer: Any) -> None:
    """Hide the layer list and controls, which take a quarter of a laptop's screen. The Window menu restores them."""
    qt_viewer = unwrap_viewer(viewer).window._qt_viewer
    qt_viewer.dockLayerControls.hide()
    qt_viewer.dockLayerList.hide()


def stop_napari_playback(viewer: Any) -> bool:
    """Stop the playback of napari's own play button, and return whether it was running."""
    sliders = viewer.window._qt_viewer.dims
    if was_playing := bool(sliders.is_playing):
        sliders.stop()
    return was_playing


@contextmanager
def deduplicate_step_events(viewer: Any) -> Generator[None]:
    """Slice the layers once for each step of `viewer.dims`, within the context.

    Unpatched, napari updates them twice and its slider sets the step again, which takes a third of a step's time.
    """
    dims, sliders = viewer.dims, viewer.window._qt_viewer.dims
    last_position = None

    def update_layers() -> None:
        nonlocal last_position
        if last_position == (position := (dims.point, dims.current_step)):
            return
        last_position = position
        viewer._layer_slicer.submit(layers=viewer.layers, dims=dims)
        if len(cursor := viewer.cursor.position) == dims.ndim:
            displayed, point = dims.displayed, dims.point
            viewer.cursor.position = tuple((cursor if axis in displayed else point)[axis] for axis in range(dims.ndim))

    def move_sliders() -> None:
        for widget in sliders.slider_widgets:
            with QSignalBlocker(widget.slider):
                widget._update_slider()

    point_changed, step_changed = dims.events.point, dims.events.current_step
    point_changed.disconnect(viewer._update_layers)
    step_changed.disconnect(sliders._update_slider)
    point_changed.connect(update_layers, position="first")
    step_changed.connect(update_layers, position="first")
    step_changed.connect(move_sliders)
    yield
    point_changed.disconnect(update_layers)
    step_changed.disconnect(update_layers)
    step_changed.disconnect(move_sliders)
    if not is_viewer_closed(viewer):
        point_changed.connect(viewer._update_layers, position="first")
        step_changed.connect(sliders._update_slider)


def patch_layer_slicing(layer: Any) -> None:
    """Scale a slice that is smaller than `layer.data.shape` to the full size, like a level of a multiscale image.

    Consecutive slices of one size reuse the layer's transforms and extent, which are slow to compute.
    """
    state, (height, width) = layer._slicing_state, layer.data.shape[1:3]
    update_slice, slice_dims = state._update_slice_response, layer._slice_dims

    def update_scaled_slice(response: Any) -> None:
        rows, columns = response.image.raw.shape[:2]
        if response.slice_input.displayed == [2, 1]:
            rows, columns = columns, rows
        scale_matrix = np.diag([1, height / rows, width / columns])
        if np.array_equal(scale_matrix, state.transforms.linear_matrix) and not layer.auto_contrast:
            state._slice_input, state._slice = response.slice_input, response.to_displayed(layer._raw_to_displayed)
        else:
            response.tile_to_data.linear_matrix = scale_matrix
            update_slice(response)

    def slice_keeping_extent(dims: Any, force: bool = False) -> None:
        if force:
            slice_dims(dims, force)
        elif state.set_slice_input_from_dims(dims, force):
            # A preview gets no thumbnail, because the exact frame follows it.
            is_exact = state._slice.image.raw.size == height * width * 3
            layer._refresh_sync(data_displayed=True, thumbnail=is_exact)

    state._update_slice_response, layer._slice_dims = update_scaled_slice, slice_keeping_extent
    layer.refresh(extent=False)


def skip_unchanged_transforms(viewer: Any, layer: Any) -> None:
    """Recompute the visual's matrix only when its inputs change; napari does so for every slice."""
    visual = _get_layer_visual(viewer, layer)
    update_matrix = visual._on_matrix_change
    last_placement: tuple[Any, ...] = ()

    def update_matrix_if_changed() -> None:
        nonlocal last_placement
        transforms = (layer._transforms.simplified, visual._world_to_layer_units_scale, visual.node.transform)
        placement = (*transforms, layer._slice_input.order, visual.node.children)
        if placement != last_placement:
            last_placement = placement
            update_matrix()

    visual._on_matrix_change = update_matrix_if_changed


def simplify_shader(viewer: Any, layer: Any) -> None:
    """Omit shader steps that have no effect. With software rendering, they take a quarter of a draw's time."""
    node = _get_layer_visual(viewer, layer)._layer_node._image_node
    all_steps, set_clipper = node._func_templates, node._set_clipper

    def update_colour_steps() -> None:
        is_identity = layer.gamma == 1 and list(layer.contrast_limits) == [0, 255]
        steps = all_steps | _IDENTITY_SHADER_STEPS if is_identity else all_steps
        if steps != node._func_templates:
            node._func_templates, node._need_colortransform_update = steps, True

    def set_clipper_if_grid(view: Any, clipper: Any) -> None:
        set_clipper(view, clipper if viewer.canvas.grid.enabled else None)

    layer.events.gamma.connect(update_colour_steps)
    layer.events.contrast_limits.connect(update_colour_steps)
    update_colour_steps()
    node._set_clipper = set_clipper_if_grid
    for view, clipper in list(node._clippers.items()):
        set_clipper_if_grid(view, clipper)
    node.detach(node._picking_filter)  # napari does not use picking for images


def _get_layer_visual(viewer: Any, layer: Any) -> Any:
    return viewer.window._qt_viewer.canvas.layer_to_visual[layer]
