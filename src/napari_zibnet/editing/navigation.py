"""Commands that move the playhead, the selection and the viewport."""

import numpy as np

from ..tracks.tools import Track
from .editor import Editor
from .gestures import NothingToDoError, Span


def step_samples(editor: Editor, offset: int) -> None:
    frames, frame = editor.timebase.sample_frames, editor.frame
    sample = frames.searchsorted(frame, "right") - 1 if offset > 0 else frames.searchsorted(frame)
    target_frame = int(frames[np.clip(sample + offset, 0, len(frames) - 1)])
    editor.playhead.seek(max(target_frame, frame) if offset > 0 else target_frame)


def step_rows(editor: Editor, offset: int) -> None:
    rows = editor.tracks_by_row
    editor.select(editor.selection, rows[int(np.clip(rows.index(editor.selected_track) + offset, 0, len(rows) - 1))])


def _find_next_boundary(editor: Editor, frame: int, direction: int) -> tuple[int, Track] | None:
    """Return the nearest (boundary, track) from `frame` in `direction` (±1). The selected track wins a tie."""
    nearest_distances: dict[Track, int] = {}
    for track in (editor.selected_track, *editor.tracks_by_row):
        distances = (editor.annotations.get_boundaries(track) - frame) * direction
        if (distances > 0).any():
            nearest_distances[track] = int(distances[distances > 0].min())
    if not nearest_distances:
        return None
    track = min(nearest_distances, key=nearest_distances.__getitem__)
    return frame + nearest_distances[track] * direction, track


def go_to_boundary(editor: Editor, direction: int) -> None:
    boundary = _find_next_boundary(editor, editor.frame, direction)
    if boundary is None:
        raise NothingToDoError("There is no further boundary that way.")
    frame, track = boundary
    editor.select(editor.selection if editor.is_selecting else None, track)
    editor.playhead.seek(frame)


def extend_to_boundary(editor: Editor) -> None:
    start, stop = editor.target_span
    boundary = _find_next_boundary(editor, stop if editor.selection else editor.frame, 1)
    analyzed_span = editor.timebase.samples_to_spans(~editor.annotations.is_awaiting_analysis).find_span_at(start)
    max_frame = analyzed_span[1] if analyzed_span else editor.timebase.frame_count
    new_stop = min(boundary[0], max_frame) if boundary else max_frame
    editor.select((start, max(new_stop, stop)))


def set_in_point(editor: Editor) -> None:
    editor.in_point, editor.is_selecting = editor.frame, True
    editor.selection = editor.get_snapped_span(editor.frame, editor.frame)
    editor.cursor_changed.emit()


def set_out_point(editor: Editor) -> None:
    start_frame = editor.selection[0] if editor.selection and not editor.is_selecting else editor.in_point
    editor.is_selecting = False
    editor.select(editor.get_snapped_span(editor.frame if start_frame is None else start_frame, editor.frame))


def clear_selection_or_watch_history(editor: Editor) -> None:
    if editor.selection is None:
        editor.watch_history.clear()
    editor.select(None)


def go_to_unreviewed(editor: Editor) -> None:
    frames = editor.timebase.sample_frames[editor.annotations.reviewed_tool_counts < len(editor.annotations.tools)]
    if not len(frames):
        raise NothingToDoError("This video is fully reviewed.")
    editor.playhead.seek(frames[frames.searchsorted(editor.frame, "right") % len(frames)])


def zoom_timeline(editor: Editor, factor: float) -> None:
    editor.viewport.scroll_to_frame(editor.frame)
    editor.viewport.zoom(factor, editor.timebase.frame_edges[editor.frame])
    editor.cursor_changed.emit()


def go_to_flag_or_disagreement(editor: Editor) -> None:
    """Select the next flag, or the next disagreement if two reads are compared. Wrap around at the end."""
    annotations, comparison = editor.annotations, editor.comparison
    if comparison:
        disagreements = {
            row: comparison.find_unresolved_disagreements(annotations, row) for row in editor.tracks_by_row
        }
        candidates = [((start, stop), row) for row, spans in disagreements.items() for start, stop, _ in spans]
    else:
        candidates = [((flag.start, flag.stop), editor.selected_track) for flag in annotations.flags]
    if not candidates:
        raise NothingToDoError("No disagreement is left." if comparison else "Nothing is flagged in this video.")
    current_position = editor.frame, editor.tracks_by_row.index(editor.selected_track) if editor.selection else -1

    def get_sort_key(item: tuple[Span, Track]) -> tuple[bool, tuple[int, int]]:
        position = (item[0][0], editor.tracks_by_row.index(item[1]))
        return position <= current_position, position

    span, row = min(candidates, key=get_sort_key)
    if comparison:
        message = comparison.format_disagreement(annotations, row, span[0])
    else:
        flag = next(flag for flag in annotations.flags if flag.start == span[0])
        message = f"Unsure, says {flag.annotator}: {flag.note}"
    editor.playhead.seek(span[0])
    editor.select(span, row)
    editor.show_message(f"{message} ({len(candidates)} in all.)")
