"""Class imbalance statistics of projects and label files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..formats.registry import translate_read_errors
from ..formats.tables import cholec80
from ..project.store import AnyPath, Store, is_project
from ..tracks.imbalance import ImbalanceMetrics, compute_imbalance
from ..tracks.spans import UNREVIEWED
from ..tracks.tools import to_name_key
from .evaluate import find_table_files


def collect_project_states(project: Store) -> np.ndarray:
    """Return the (samples, tools) label states of all videos, concatenated."""
    empty = np.empty((0, len(project.tools.names)), np.int8)
    return np.concatenate([empty, *(project.get_sample_states(video) for video in project.videos)])


def gather_states(paths: Sequence[AnyPath]) -> tuple[list[str], np.ndarray]:
    """Return tool names and (samples, tools) states of projects and label files; a missing tool is unreviewed."""
    tables = []
    for path in map(Path, paths):
        if is_project(path):
            with Store.open(path) as project:
                tables.append((project.tools.names, collect_project_states(project)))
            continue
        for file in find_table_files([path]):
            with translate_read_errors(file):
                matrix = cholec80.read_labels(file)
            tables.append((matrix.tool_names, matrix.values))
    name_by_key: dict[str, str] = {}
    for tools, _ in tables:
        for tool in tools:
            name_by_key.setdefault(to_name_key(tool), tool)
    aligned = []
    for tools, values in tables:
        aligned.append(np.full((len(values), len(name_by_key)), UNREVIEWED, np.int8))
        aligned[-1][:, [list(name_by_key).index(to_name_key(tool)) for tool in tools]] = values
    return list(name_by_key.values()), np.concatenate(aligned)


def stats(*paths: AnyPath) -> ImbalanceMetrics:
    """Measure the class imbalance of the labels in projects and label files.

    Parameters
    ----------
    *paths : str or path-like
        Project directories, label files in Cholec80's format, or directories of such files. Their samples are
        pooled and their tools matched by name; a tool that a source lacks is unreviewed there.

    Returns
    -------
    ImbalanceMetrics
        The sample counts and imbalance measures.
    """
    tools, states = gather_states(paths)
    return compute_imbalance(states, tools)
