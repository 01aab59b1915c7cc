"""The report's statistics for the whole study. The page and the tables only format them."""

from dataclasses import dataclass

from ..privacy.pseudonyms import get_exported_video_name, get_neutral_reader_name
from ..progress import ProgressCallback
from ..project.layers import PROJECT_LAYER
from ..project.store import Store
from ..review.reads import TrackAgreement, compute_reader_agreement
from ..tracks.imbalance import ImbalanceMetrics, compute_imbalance
from ..tracks.tools import Track, TrackGroup
from ..workflows.statistics import collect_project_states
from .operation import OperationSummary, summarize_operation
from .usage import StatusDurations


@dataclass(frozen=True)
class StudySummary:
    tools: list[Track]
    phases: list[Track]
    operations: list[OperationSummary]
    balance: ImbalanceMetrics
    agreement: dict[str, list[TrackAgreement]]  # by second reader
    sample_rate: float
    version_number: int | None

    @property
    def tool_durations(self) -> StatusDurations:
        return sum((operation.tool_durations for operation in self.operations), StatusDurations())

    @property
    def phase_durations(self) -> StatusDurations:
        return sum((operation.phase_durations for operation in self.operations), StatusDurations())

    def sum_track_durations(self, track: Track) -> StatusDurations:
        usages = ((operation.tools | operation.phases)[track] for operation in self.operations)
        return sum((usage.durations for usage in usages), StatusDurations())


def summarize_study(
    project: Store, *, neutral_names: bool, original_file_names: bool, progress: ProgressCallback
) -> tuple[StudySummary, dict[str, str]]:
    """Return the summary, and the original name for each pseudonym in it."""
    tools, phases = list(project.tools), project.tools.get_active_tracks(TrackGroup.PHASES)
    videos = list(project.videos)
    operations, agreement, name_by_pseudonym = [], {}, {}
    project = project.with_layer(PROJECT_LAYER)
    for done_count, video in enumerate(videos, 1):
        name = get_exported_video_name(
            project, video, neutral_names=neutral_names, original_file_names=original_file_names
        )
        operations.append(summarize_operation(project, video, name, tools, phases))
        name_by_pseudonym[name] = video.name
        progress("Writing the report", done_count, len(videos))
    for position, reader in enumerate(project.layers.get_reader_layers()):
        if kappas := [kappa for kappa in compute_reader_agreement(project, reader) if kappa.samples]:
            name = get_neutral_reader_name(position) if neutral_names else reader
            agreement[name], name_by_pseudonym[name] = kappas, reader
    balance = compute_imbalance(collect_project_states(project), [tool.name for tool in tools])
    version_number = version.number if (version := project.models.active) else None
    study = StudySummary(tools, phases, operations, balance, agreement, project.videos.sample_rate, version_number)
    return study, {pseudonym: name for pseudonym, name in name_by_pseudonym.items() if pseudonym != name}
