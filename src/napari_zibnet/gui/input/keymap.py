"""The key table, from which the bindings, the help dialog and docs/keys.md are generated."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import repeat

from ...editing import navigation
from ...editing.editor import Editor
from .. import commands, dialogs
from ..keyboard import ROW_KEYS
from ..napari_private import stop_napari_playback
from ..overlays import toggle_heat_map
from ..review import actions
from ..review.window import PAGE_HELP
from ..state.session import Session
from ..timeline.mouse import MOUSE_HELP


@dataclass(frozen=True)
class KeyBinding:
    """Calls `action(session, editor)`, with the pressed key's entry of `values` appended if there are any."""

    keys: str  # Qt's key names, separated by spaces
    description: str
    action: Callable[..., object]
    values: Sequence[float] = ()
    should_auto_repeat: bool = False
    custom_label: str = ""

    @property
    def label(self) -> str:
        return self.custom_label or self.keys.replace(" ", " / " if self.values else " or ")

    def get_action_arguments(self, session: Session, editor: Editor) -> tuple[object, ...]:
        return session, editor

    def run_action(self, session: Session, editor: Editor, value: float | None) -> None:
        arguments = [] if value is None else [value]
        self.action(*self.get_action_arguments(session, editor), *arguments)


class EditorBinding(KeyBinding):
    """Calls `action(editor)`."""

    def get_action_arguments(self, session: Session, editor: Editor) -> tuple[object, ...]:
        return (editor,)


class SessionBinding(KeyBinding):
    """Calls `action(session)`."""

    def get_action_arguments(self, session: Session, editor: Editor) -> tuple[object, ...]:
        return (session,)


def _bind_digits(prefix: str, description: str, first_row: int = 0, *, erase: bool = False) -> KeyBinding:
    keys, action = " ".join(prefix + digit for digit in ROW_KEYS[:10]), partial(Editor.press_digit_key, erase=erase)
    return EditorBinding(keys, description, action, range(first_row, first_row + 10), custom_label=f"{prefix}1–9, 0")


def _toggle_playback(session: Session, editor: Editor, direction: int) -> None:
    """Play in `direction`, or pause. Playback that starts inside the selection stops at its end."""
    player, selection = session.player, editor.selection
    assert player is not None
    if stop_napari_playback(session.viewer):
        return
    if player.is_playing and (direction > 0 or player.direction < 0):
        return player.pause()
    is_in_selection = selection and not editor.is_selecting and selection[0] <= player.frame < selection[1] - 1
    player.play(direction, selection[1] if selection and is_in_selection else None)


def _change_speed(session: Session, steps: int) -> None:
    if session.player:
        session.player.change_speed(steps)


def _step_frames(editor: Editor, offset: int) -> None:
    editor.playhead.seek(editor.frame + offset)


def _seek_fraction(editor: Editor, fraction: float) -> None:
    editor.playhead.seek(int(fraction * editor.annotations.video.frames))


def _set_selection_point(editor: Editor, is_out_point: bool) -> None:
    (navigation.set_out_point if is_out_point else navigation.set_in_point)(editor)


def _reset_zoom(session: Session, editor: Editor) -> None:
    navigation.zoom_timeline(editor, 1e-9)
    if session.player:
        session.player.fit_to_canvas()


def show_help(session: Session) -> None:
    dialogs.show_help(session.window, get_help_sections())


_DIRECTIONS = (-1, 1)

KEYMAP: dict[str, tuple[KeyBinding, ...]] = {
    "Review": (
        KeyBinding("Q", "Guided review: the pictures whose answers fix the most", actions.open_guided_review),
        KeyBinding("K", "Spot check: how much of the rest is wrong", actions.open_spot_check),
        KeyBinding(
            "C",
            "Pictures for the selected tool: the selection's, or its likeliest in all videos",
            actions.open_tool_search,
        ),
        KeyBinding("L", "Pictures like this one, for the selected tool", actions.open_similarity_search),
        KeyBinding("V", "Privacy review: approve frames for sharing", actions.open_out_of_body_review),
        EditorBinding("X", "Next flag, or next disagreement between two reads", navigation.go_to_flag_or_disagreement),
        KeyBinding("N", "Labels that the model, or a second read, disputes", actions.open_disputed_labels),
    ),
    "Label": (
        _bind_digits("", "Flip a tool at the sample or selection; hold while playing to paint it"),
        _bind_digits("Alt+", "Mark a tool absent; hold while playing to erase it", erase=True),
        _bind_digits("Ctrl+", "As the digits, for tracks 11 to 20, which are marked ^1 to ^0", first_row=10),
        EditorBinding("T", "As a tool's digit, for the selected track", Editor.press_selected_track_key),
        EditorBinding(
            "Return Enter",
            "Confirm the tracks in view at the sample or selection, and move on",
            Editor.confirm_and_advance,
            custom_label="Enter",
        ),
        EditorBinding("W", "Confirm all that you have just watched", Editor.confirm_watched),
        EditorBinding("B", "Pull the selected track's nearest boundary to the playhead", Editor.move_nearest_boundary),
        EditorBinding("G", "Fill the gap at the playhead", Editor.fill_gap),
        EditorBinding("Del Backspace", "Delete the segment at the playhead", Editor.delete_segment),
        EditorBinding("U", "Return the sample or selection to unreviewed", Editor.clear_labels),
        EditorBinding(
            "P",
            "To the phases and back. There, a digit sets one from here on, and Enter confirms it",
            Editor.toggle_phase_row,
        ),
        KeyBinding("M", "Flag the sample or selection as unsure, or take its flag away", commands.toggle_flag),
        SessionBinding("Ctrl+Z", "Undo", commands.undo),
        SessionBinding("Ctrl+Shift+Z Ctrl+Y", "Redo", commands.redo),
    ),
    "Move": (
        KeyBinding("Space", "Play or pause", _toggle_playback, (1,)),
        KeyBinding("J", "Play backward", _toggle_playback, (-1,)),
        SessionBinding("S F", "Slower / faster", _change_speed, _DIRECTIONS),
        EditorBinding("Left Right", "Previous / next sample", navigation.step_samples, _DIRECTIONS, True),
        EditorBinding(
            "Shift+Left Shift+Right", "Previous / next frame", _step_frames, _DIRECTIONS, True, "Shift+Left / Right"
        ),
        EditorBinding("PgUp PgDown", "Ten samples back / on", navigation.step_samples, (-10, 10), True),
        EditorBinding("Home End", "First / last frame", _seek_fraction, (0, 1)),
        EditorBinding("A D", "Previous / next boundary", navigation.go_to_boundary, _DIRECTIONS, True),
        EditorBinding("R", "Next unreviewed sample", navigation.go_to_unreviewed),
        SessionBinding(
            "Ctrl+PgUp Ctrl+PgDown",
            "Previous / next video",
            commands.switch_video,
            _DIRECTIONS,
            custom_label="Ctrl+PgUp / PgDown",
        ),
    ),
    "Select": (
        EditorBinding("Up Down", "Select the track above / below", navigation.step_rows, _DIRECTIONS, True),
        EditorBinding(
            "I O", "Start a selection, which follows the playhead / end it", _set_selection_point, (False, True)
        ),
        EditorBinding("E", "Extend the selection to the next boundary", navigation.extend_to_boundary),
        EditorBinding(
            "Esc", "Drop the selection, or else forget what was watched", navigation.clear_selection_or_watch_history
        ),
    ),
    "Look": (
        KeyBinding("H", "Heat map of the selected tool", toggle_heat_map),
        EditorBinding("- + =", "Zoom the timeline out / in", navigation.zoom_timeline, (0.5, 2, 2), True, "- / +"),
        KeyBinding("Z", "Show the whole video, and the whole picture", _reset_zoom),
        SessionBinding("Ctrl+R", "Retrain", commands.start_retraining),
        SessionBinding("? F1", "Show these keys", show_help),
    ),
}
# (binding, value or None) by key name
BINDINGS = {
    key: (binding, value)
    for group in KEYMAP.values()
    for binding in group
    for key, value in zip(binding.keys.split(), binding.values or repeat(None), strict=bool(binding.values))
}


def get_help_sections() -> dict[str, list[tuple[str, str]]]:
    """Return (input, description) rows by section title."""
    sections = {title: [(binding.label, binding.description) for binding in group] for title, group in KEYMAP.items()}
    return sections | {"On a page of pictures": list(PAGE_HELP), "Mouse": list(MOUSE_HELP)}


def format_help_markdown() -> str:
    intro = (
        "# Keys and mouse\n\nThe keys work as soon as a video is open, wherever the focus is. A text field keeps all "
        "of them, and a list keeps\nthose that it uses; click the tracks to get them back. Digits go by their place on "
        "any keyboard layout, and so do\nletters on one that is not Latin. On macOS, Ctrl is Cmd.\n\n"
        "`python scripts/write_key_docs.py` writes this page from the window's own table.\n"
    )
    return intro + "".join(
        f"\n## {title}\n\n| Input | Action |\n|---|---|\n" + "".join(f"| {keys} | {text} |\n" for keys, text in rows)
        for title, rows in get_help_sections().items()
    )
