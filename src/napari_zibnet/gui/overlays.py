"""Overlays on the video: a caption with the present tracks, and the selected tool's heat map."""

from typing import Any

import numpy as np
from qtpy.QtCore import QObject, Qt
from qtpy.QtWidgets import QLabel

from ..drafts.annotations import DisplayState
from ..editing.editor import Editor
from ..editing.gestures import NothingToDoError
from ..model.backbone import find_content_columns
from ..model.scorer import Model
from ..tracks.tools import TrackGroup
from ..video.previews import decode_preview
from .napari_private import get_canvas_widget, is_viewer_closed
from .playback.player import Player, schedule_layer_removal
from .state.session import Session

HEAT_MAP_LAYER_NAME = "Heat map"
_CAPTION_STYLE = "color: white; background: rgba(0, 0, 0, 165); font-size: 10pt; padding: 4px"
_HEAT_MAP_STYLE = {"colormap": "cyan", "blending": "additive", "opacity": 0.6, "interpolation2d": "linear"}


class Overlays(QObject):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._viewer = session, session.viewer
        self._heat_map_layer: Any = None
        self._heat_map_key: object = None
        self._models: dict[str, Model] = {}  # caches one model, by its version's uid
        # Not napari's text overlay, which compiles a shader whenever its text changes.
        self.caption_label = QLabel(get_canvas_widget(session.viewer))
        self.caption_label.setTextFormat(Qt.TextFormat.PlainText)
        self.caption_label.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.caption_label.setStyleSheet(_CAPTION_STYLE)
        self.caption_label.move(8, 8)
        self.caption_label.hide()
        for signal in (session.video_changed, session.tracks_changed, session.cursor_changed):
            signal.connect(self._update_overlays)

    def _update_overlays(self) -> None:
        session, editor, player = self._session, self._session.editor, self._session.player
        caption = format_caption(editor) + "\nLoading this frame..." * player.is_loading if editor and player else ""
        self._show_caption(caption)
        if self._heat_map_layer is not None and (editor is None or self._heat_map_layer not in self._viewer.layers):
            session.is_heat_map_visible = False
        if editor and player and session.is_heat_map_visible:
            with session.status.catch_errors():
                self._update_heat_map(editor, player)
        elif self._heat_map_layer is not None:
            layer, self._heat_map_layer, self._heat_map_key = self._heat_map_layer, None, None
            schedule_layer_removal(self._viewer, [layer])

    def _show_caption(self, text: str) -> None:
        if not is_viewer_closed(self._viewer) and text != self.caption_label.text():
            self.caption_label.setText(text)
            self.caption_label.adjustSize()
            self.caption_label.setVisible(bool(text))

    def _update_heat_map(self, editor: Editor, player: Player) -> None:
        annotations, sample = editor.annotations, editor.timebase.frame_to_sample(editor.frame)
        if (key := (annotations.model_predictions, sample, editor.selected_track)) == self._heat_map_key:
            return
        self._heat_map_key = key
        heat_map, left, right = self._compute_heat_map(editor, sample) or (np.zeros((1, 1), np.float32), 0.0, 1.0)
        if self._heat_map_layer is None:
            self._heat_map_layer = self._viewer.add_image(
                heat_map, name=HEAT_MAP_LAYER_NAME, contrast_limits=(0, 1), **_HEAT_MAP_STYLE
            )
            self._viewer.layers.selection.active = player.layer
        cell_size = np.array([annotations.video.height, (right - left) * annotations.video.width]) / heat_map.shape
        first_centre = cell_size / 2 - 0.5 + (0, left * annotations.video.width)
        self._heat_map_layer.data = heat_map
        self._heat_map_layer.scale = cell_size * player.layer.scale[1:]
        self._heat_map_layer.translate = first_centre * player.layer.scale[1:] + player.layer.translate[1:]

    def _compute_heat_map(self, editor: Editor, sample: int) -> tuple[np.ndarray, float, float] | None:
        """Return the heat map and its left and right edges as fractions of the frame width, or None if unavailable."""
        version, cache = editor.annotations.version, editor.project.get_cache(editor.annotations.video)
        if version is None or not version.can_score or editor.selected_track.id not in version.columns_by_track_id:
            return None
        if version.uid not in self._models:
            self._models = {version.uid: editor.project.models.load_model(version)}
        model = self._models[version.uid]
        records, jpeg = cache.get_feature_store(model.backbone.key).read([sample]), cache.read_preview(sample)
        if not records or not jpeg:
            return None
        preview = decode_preview(jpeg)
        left, right = (side / preview.shape[1] for side in find_content_columns(preview))
        features, column = (
            model.backbone.unpack_features(records)[0],
            version.columns_by_track_id[editor.selected_track.id],
        )
        return model.compute_heat_map(features, column), left, right


def toggle_heat_map(session: Session, editor: Editor) -> None:
    if editor.annotations.version is None or not editor.annotations.version.can_score:
        raise NothingToDoError("There is no model yet to draw a heat map from.")
    session.is_heat_map_visible = not session.is_heat_map_visible
    session.cursor_changed.emit()
    if session.is_heat_map_visible:
        hint = "The heat map shows where the model sees the selected tool. Up and Down select another; H hides it."
        editor.show_message(hint)


def format_caption(editor: Editor) -> str:
    annotations = editor.annotations
    states = {track: annotations.get_display_state_at(track, editor.frame) for track in annotations.tracks}
    lines = [
        track.name + " (predicted)" * (not state.is_reviewed) for track, state in states.items() if state.is_present
    ]
    tool_states = [state for track, state in states.items() if track.group == TrackGroup.TOOLS]
    if any(state.is_present for state in tool_states):
        return "\n".join(lines)
    if all(state.is_reviewed for state in tool_states):
        return "\n".join(["No tool", *lines])
    return "\n".join(["Nothing marked yet" if DisplayState.UNSCORED in tool_states else "No tool (predicted)", *lines])
