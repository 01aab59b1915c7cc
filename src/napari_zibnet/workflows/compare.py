"""Comparing a project's labels with a second annotator's export."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import ZibnetError
from ..formats.base import ReadOptions
from ..project.store import AnyPath, Store
from ..project.video_repository import VideoRecord
from ..review.disputes import Disagreement, find_disagreements
from ..tracks.labels import get_states_at
from ..tracks.metrics import compute_cohens_kappa
from ..tracks.spans import EMPTY_SPANS, UNREVIEWED
from ..tracks.tools import Track, to_name_key
from .imports.video_matching import iter_video_labels


@dataclass(frozen=True)
class AgreementResult:
    """The agreement between the project's labels and another annotator's, for one video.

    Attributes
    ----------
    video : VideoRecord
        The video that was compared.
    kappa : dict of str to float or None
        Cohen's kappa by tool name; None where it is undefined.
    sample_counts : dict of str to int
        The number of samples that both annotators reviewed, by tool name.
    disagreements : list of Disagreement
        The runs of samples on which they differ, longest first.
    other_states : dict of str to numpy.ndarray
        The other annotator's state at each sample, by tool name: 1 present, 0 absent, -1 unreviewed.
    """

    video: VideoRecord
    kappa: dict[str, float | None]
    sample_counts: dict[str, int]
    disagreements: list[Disagreement]
    other_states: dict[str, np.ndarray]

    def stack_other_states(self, tracks: Sequence[Track]) -> np.ndarray:
        """Return the other annotator's states as a matrix.

        Parameters
        ----------
        tracks : sequence of Track
            The track of each column.

        Returns
        -------
        numpy.ndarray
            Shape (samples, tracks). A track that was not compared is unreviewed (-1).
        """
        unreviewed = np.full(self.video.samples, UNREVIEWED)
        return np.column_stack([self.other_states.get(track.name, unreviewed) for track in tracks])


def compare_annotators(
    project: Store,
    file: AnyPath,
    *,
    video: str | None = None,
    fallback_video: str | None = None,
    options: ReadOptions | None = None,
) -> list[AgreementResult]:
    """Compute Cohen's kappa per video and tool on the samples reviewed in both the project and `file`."""
    results, tools = [], project.tools.names
    for record, labels in iter_video_labels(project, Path(file), video, options or ReadOptions(), fallback_video):
        timebase = project.videos.get_timebase(record)
        tracks = {to_name_key(name): labels.get_human_track(name).states for name in labels.tracks}
        other_spans = [tracks.get(to_name_key(tool), EMPTY_SPANS) for tool in tools]
        other_states = get_states_at(other_spans, timebase.sample_frames)
        project_states = project.get_sample_states(record, timebase)
        shared_counts = np.count_nonzero((project_states != UNREVIEWED) & (other_states != UNREVIEWED), axis=0)
        kappa_values = map(compute_cohens_kappa, project_states.T, other_states.T, strict=True)
        kappa = dict(zip(tools, kappa_values, strict=True))
        counts = dict(zip(tools, shared_counts.tolist(), strict=True))
        disagreements = find_disagreements(project_states, other_states, tools)
        other_states_by_tool = dict(zip(tools, other_states.T, strict=True))
        results.append(AgreementResult(record, kappa, counts, disagreements, other_states_by_tool))
    if not any(any(result.sample_counts.values()) for result in results):
        raise ZibnetError(f"No sample is reviewed both in the project and in {Path(file).name}.")
    return results
