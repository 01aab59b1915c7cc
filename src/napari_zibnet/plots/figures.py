"""Plots that draw on any matplotlib Figure, in the GUI or for a file."""

import io
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import combinations, cycle
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch, Wedge
from matplotlib.path import Path as MplPath
from matplotlib.ticker import LogLocator, NullFormatter

from ..drafts.computation import DraftEngine
from ..files import to_file_stem, write_atomically
from ..project.store import Store, is_project
from ..project.video_repository import VideoRecord
from ..tracks.imbalance import count_cooccurrences, count_label_sets
from ..tracks.spans import PRESENT
from ..tracks.stratification import StratificationStrategy, select_stratified_states
from ..tracks.timebase import format_timestamp
from ..tracks.tools import PALETTE
from ..workflows.evaluate import EvaluationResult

_GREY, _BLUE = "#9aa0a6", "#3f8fd8"


def use_style(foreground: str = "black", background: str = "white", font_size: float = 9) -> Any:
    """Return a matplotlib rc context. It disables mathtext, so that a tool named "$x$" is drawn literally."""
    foreground_keys = ("text.color", "axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color")
    background_keys = ("figure.facecolor", "axes.facecolor", "savefig.facecolor")
    disabled_keys = ("text.parse_math", "axes.spines.top", "axes.spines.right", "legend.frameon")
    settings: Any = dict.fromkeys(foreground_keys, foreground) | dict.fromkeys(background_keys, background)
    return matplotlib.rc_context(settings | dict.fromkeys(disabled_keys, False) | {"font.size": font_size})


def save_figure(path: Path, size_inches: tuple[float, float], draw: Callable[[Figure], None]) -> Path:
    buffer = io.BytesIO()
    with use_style():
        figure = Figure(size_inches, dpi=150, layout="constrained")
        draw(figure)
        figure.savefig(buffer, format="png")
    write_atomically(path, buffer.getvalue())
    return path


def get_default_colours(tools: Sequence[str]) -> dict[str, str]:
    return dict(zip(tools, cycle(PALETTE)))


def _draw_message(figure: Figure, text: str) -> None:
    figure.text(0.5, 0.5, text, ha="center", va="center", wrap=True)


def draw_upset(
    figure: Figure,
    states: np.ndarray,
    stratified_states: np.ndarray,
    colours: Mapping[str, str],
    max_set_count: int = 30,
) -> None:
    """Draw an UpSet plot of each label set's count in `states` and in `stratified_states`, both (samples, tools)."""
    sets, counts = count_label_sets(states)
    if not len(sets):
        return _draw_message(figure, "Confirm all tools for some\nseconds to see their label sets.")
    stratified_counts = {tuple(row): count for row, count in zip(*count_label_sets(stratified_states), strict=True)}
    set_count, sets, counts = len(sets), sets[:max_set_count], counts[:max_set_count]
    positions = np.arange(len(sets))
    bar_axes, matrix_axes = figure.subplots(2, 1, sharex=True, height_ratios=[7, max(len(colours), 4)])
    bar_axes.bar(positions, counts, 0.8, color=_GREY, label="all")
    stratified_heights = [stratified_counts.get(tuple(members), 0) for members in sets]
    bar_axes.bar(positions, stratified_heights, 0.45, color=_BLUE, label="stratified")
    bar_axes.set(yscale="log", ylim=(0.7, counts[0] * 4), ylabel="samples")
    bar_axes.yaxis.set(major_formatter="{x:,.0f}", major_locator=LogLocator(numticks=4))
    bar_axes.yaxis.set_minor_formatter(NullFormatter())
    bar_axes.legend(loc="upper right", ncols=2, borderaxespad=0, borderpad=0, handlelength=1, columnspacing=1)
    bar_axes.tick_params(bottom=False)
    columns, rows = np.meshgrid(positions, range(len(colours)), indexing="ij")
    matrix_axes.scatter(columns[~sets], rows[~sets], s=6, color=_GREY, alpha=0.35, linewidths=0)
    for position, members in zip(positions, sets, strict=True):
        matrix_axes.plot(np.full(members.sum(), position), np.flatnonzero(members), color=_GREY, linewidth=1, zorder=1)
    matrix_axes.scatter(columns[sets], rows[sets], s=28, c=np.array(list(colours.values()))[rows[sets]], zorder=2)
    matrix_axes.set_yticks(range(len(colours)), list(colours))
    label_prefix = f"the {max_set_count} commonest of " if set_count > max_set_count else ""
    matrix_axes.set(xticks=[], ylim=(len(colours) - 0.5, -0.5), xlabel=f"{label_prefix}{set_count} label sets")
    matrix_axes.spines[:].set_visible(False)
    matrix_axes.tick_params(left=False)


def draw_chord(figure: Figure, states: np.ndarray, colours: Mapping[str, str]) -> None:
    """Draw a chord diagram of the tools' co-occurrence counts in `states`, which is (samples, tools)."""
    pair_counts = count_cooccurrences(states)
    if not pair_counts.any():
        return _draw_message(figure, "No fully reviewed sample\nshows two tools yet.")
    axes = figure.add_subplot(aspect="equal", xlim=(-1.9, 1.9), ylim=(-1.5, 1.5))
    axes.axis("off")
    totals = pair_counts.sum(axis=1)
    gap = min(0.22, 3 / len(totals))  # radians between arcs, for the labels of rare tools
    widths = pair_counts / pair_counts.sum() * (2 * np.pi - gap * np.count_nonzero(totals))
    arc_starts = np.r_[0, np.cumsum(widths.sum(axis=1) + gap * (totals > 0))][:-1] + 0.4
    # Rotate the rarest tool to the left side, where adjacent labels do not overlap.
    arc_starts += np.pi - arc_starts[totals.argmin()]
    starts = arc_starts[:, None] + np.cumsum(widths, axis=1) - widths

    def compute_arc_points(first: int, second: int) -> np.ndarray:
        angles = np.linspace(starts[first, second], starts[first, second] + widths[first, second], 16)
        return np.column_stack([np.cos(angles), np.sin(angles)]) * 0.9

    for (tool, colour), start, width in zip(colours.items(), arc_starts, widths.sum(axis=1), strict=True):
        if width:
            axes.add_patch(Wedge((0, 0), 1, np.degrees(start), np.degrees(start + width), width=0.08, color=colour))
            x, y = np.cos(start + width / 2), np.sin(start + width / 2)
            alignment = "left" if x > 0.2 else "right" if x < -0.2 else "center"
            axes.text(1.08 * x, 1.14 * y, tool, ha=alignment, va="center")
    arc_and_curve_codes = [MplPath.LINETO] * 15 + [MplPath.CURVE3] * 2
    path_codes = [MplPath.MOVETO, *arc_and_curve_codes * 2]
    for first, second in combinations(range(len(colours)), 2):
        if pair_counts[first, second]:
            first_arc, second_arc = compute_arc_points(first, second), compute_arc_points(second, first)
            outline = MplPath([*first_arc, (0, 0), *second_arc, (0, 0), first_arc[0]], path_codes)
            rarer_index = min(first, second, key=lambda tool: totals[tool])
            axes.add_patch(PathPatch(outline, color=list(colours.values())[rarer_index], alpha=0.55, linewidth=0.3))


def draw_timeline(figure: Figure, project: Store, video: VideoRecord) -> None:
    """Draw each tool's labels, its draft where it is unreviewed, and its total time in view."""
    annotations = DraftEngine().load_annotations(project, video)
    timebase, tools, axes = annotations.timebase, annotations.tools, figure.add_subplot()
    for row, tool in enumerate(tools):
        label_states = annotations.labels[tool.id].states
        labelled, predicted = label_states.select_value(PRESENT), annotations.get_segments(tool).subtract(label_states)
        styles: list[dict[str, Any]] = [
            {"color": _GREY, "alpha": 0.2, "linewidth": 0},
            {"color": tool.colour, "linewidth": 0.2},
            {"facecolor": "none", "edgecolor": tool.colour, "hatch": "////", "linewidth": 0.4},
        ]
        for spans, style in zip((label_states, labelled, predicted), styles, strict=True):
            starts, stops = timebase.frame_edges[spans.starts], timebase.frame_edges[spans.stops]
            axes.broken_barh(list(zip(starts, stops - starts, strict=True)), (row - 0.35, 0.7), **style)
        usage_text = format_timestamp(timebase.sum_seconds(labelled.starts, labelled.stops))
        if len(predicted):
            usage_text += f" + {format_timestamp(timebase.sum_seconds(predicted.starts, predicted.stops))} predicted"
        axes.text(timebase.duration * 1.01, row, usage_text, va="center")
    axes.set_yticks(range(len(tools)), [tool.name for tool in tools])
    axes.set(xlim=(0, timebase.duration), ylim=(len(tools) - 0.5, -0.5), title=video.name)
    axes.set_xlabel("solid: labelled present; grey: labelled absent; hatched: predicted")
    axes.xaxis.set_major_formatter(lambda seconds, _: format_timestamp(seconds))


def draw_curves(figure: Figure, evaluation: EvaluationResult) -> None:
    """Draw each tool's ROC and precision-recall curves."""
    roc_axes, precision_axes = figure.subplots(1, 2)
    lines, names = [], []
    for index, (tool, colour) in enumerate(get_default_colours(list(evaluation.tools)).items()):
        if curves := evaluation.tools[tool].curves:
            style = {"color": colour, "linestyle": ("-", "--", "-.")[index % 3]}
            recall = np.r_[0, curves.recall]
            roc_axes.plot(np.r_[0, curves.false_positive_rate], recall, **style)
            lines += precision_axes.step(recall, np.r_[curves.precision[0], curves.precision], **style)
            names.append(f"{tool} (AP {curves.average_precision:.2f})")
    roc_axes.set(title="ROC", xlabel="false positive rate", ylabel="true positive rate")
    precision_axes.set(title="Precision and recall", xlabel="recall", ylabel="precision", ylim=(0, 1.02))
    figure.legend(lines, names, loc="outside right center")


def save_statistics_figures(
    directory: Path,
    sources: Sequence[Path],
    tools: Sequence[str],
    states: np.ndarray,
    psi: int,
    videos: Sequence[str] | None,
) -> list[Path]:
    """Save the UpSet plot, the chord diagram, and the timelines of `videos` (None for all) in project `sources`."""
    colours, height, timeline_files = get_default_colours(tools), 1.2 + 0.3 * len(tools), []
    for source in filter(is_project, sources):
        with Store.open(source) as project:
            colours |= {tool.name: tool.colour for tool in project.tools if tool.name in colours}
            for video in [project.videos[name] for name in videos] if videos else project.videos:
                file = directory / f"{to_file_stem(video.name)}-timeline.png"
                draw = partial(draw_timeline, project=project, video=video)
                timeline_files.append(save_figure(file, (11, height), draw))
    stratified_states = select_stratified_states(states, StratificationStrategy.LABEL_SET, psi)
    draw = partial(draw_upset, states=states, stratified_states=stratified_states, colours=colours)
    upset_file = save_figure(directory / "label-sets.png", (9, 2 + height), draw)
    chord_file = save_figure(directory / "pairs.png", (7, 5.5), partial(draw_chord, states=states, colours=colours))
    return [upset_file, chord_file, *timeline_files]
