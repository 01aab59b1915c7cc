"""The report's CSV tables. Empty tables are written too, so that no file of an earlier report remains."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass

from ..formats.io.table import escape_cell, serialize_table
from ..review.quality import ErrorEstimate
from .study import StudySummary
from .usage import StatusDurations, TrackUsage

type _RowIterator = Iterator[Sequence[object]]

_USAGE_COLUMNS = (
    "seconds", "uses", "first_use", "last_use", "absent_seconds",
    "predicted_seconds", "predicted_absent_seconds", "unknown_seconds",
    "uses_with_predictions", "first_use_with_predictions", "last_use_with_predictions",
)  # fmt: skip
_SPOT_CHECK_COLUMNS = tuple(f"spot_check_{name}" for name in ("samples", "wrong_seconds", "low", "high", "of_seconds"))
_REVIEW_COLUMN_SUFFIXES = ("reviewed_seconds", "predicted_seconds", "unknown_seconds")


@dataclass(frozen=True)
class ReportTable:
    header: Sequence[str]
    iter_rows: Callable[[StudySummary], _RowIterator]

    def to_csv_bytes(self, study: StudySummary) -> bytes:
        rows = ([_format_cell(value) for value in row] for row in self.iter_rows(study))
        return serialize_table(self.header, rows, ",")


def _format_cell(value: object) -> object:
    if isinstance(value, str):
        return escape_cell(value)
    return round(value, 3) if isinstance(value, float) else value


def _get_usage_cells(usage: TrackUsage) -> tuple[object, ...]:
    present, *other_durations = astuple(usage.durations)
    return (present, *astuple(usage.uses), *other_durations, *astuple(usage.uses_with_predictions))


def _get_review_cells(durations: StatusDurations, track_count: int = 1) -> tuple[float, ...]:
    return (durations.reviewed / track_count, durations.predicted / track_count, durations.unknown / track_count)


def _get_spot_check_cells(estimate: ErrorEstimate) -> tuple[object, ...]:
    return (estimate.checked_samples, estimate.wrong, estimate.low, estimate.high, estimate.unreviewed_seconds)


def _iter_usage_rows(study: StudySummary) -> _RowIterator:
    for operation in study.operations:
        for tool, usage in operation.tools.items():
            estimate = operation.spot_check.get(tool.name)
            spot_check_cells = _get_spot_check_cells(estimate) if estimate else (0, None, None, None, None)
            yield (operation.name, tool.name, *_get_usage_cells(usage), *spot_check_cells)


def _iter_usage_by_phase_rows(study: StudySummary) -> _RowIterator:
    for operation in study.operations:
        for phase, tools in operation.tools_by_phase.items():
            for tool, usage in tools.items():
                yield (operation.name, phase.name if phase else None, tool.name, *_get_usage_cells(usage))


def _iter_phase_rows(study: StudySummary) -> _RowIterator:
    for operation in study.operations:
        for phase, usage in operation.phases.items():
            yield (operation.name, phase.name, *_get_usage_cells(usage))


def _iter_operation_rows(study: StudySummary) -> _RowIterator:
    for operation in study.operations:
        tool_cells = _get_review_cells(operation.tool_durations, len(study.tools))
        phase_cells = _get_review_cells(operation.phase_durations) if study.phases else (None, None, None)
        flag_cells = (operation.flag_count, operation.flagged_seconds)
        yield (operation.name, operation.duration_seconds, *tool_cells, *phase_cells, *flag_cells)


def _iter_balance_rows(study: StudySummary) -> _RowIterator:
    balance = study.balance
    for tool, count in balance.counts.items():
        tool_cells = (count, balance.irlbl[tool], balance.partly_reviewed_present[tool])
        yield (tool, *tool_cells, balance.samples, balance.mean_ir, balance.cvir)


def _iter_agreement_rows(study: StudySummary) -> _RowIterator:
    for reader, kappas in study.agreement.items():
        for kappa in kappas:
            yield (reader, *astuple(kappa))


_PHASE_COLUMNS = [
    column.replace("first_use", "start").replace("last_use", "end").replace("uses", "stretches")
    for column in _USAGE_COLUMNS
]
_REVIEW_COLUMNS = [f"{group}_{column}" for group in ("tools", "phases") for column in _REVIEW_COLUMN_SUFFIXES]
_OPERATION_COLUMNS = ("video", "video_seconds", *_REVIEW_COLUMNS, "flags", "flagged_seconds")
_BALANCE_COLUMNS = ("tool", "present", "irlbl", "partly_reviewed_present", "samples", "mean_ir", "cvir")

REPORT_TABLES = {
    "usage.csv": ReportTable(("video", "tool", *_USAGE_COLUMNS, *_SPOT_CHECK_COLUMNS), _iter_usage_rows),
    "usage-by-phase.csv": ReportTable(("video", "phase", "tool", *_USAGE_COLUMNS), _iter_usage_by_phase_rows),
    "phases.csv": ReportTable(("video", "phase", *_PHASE_COLUMNS), _iter_phase_rows),
    "operations.csv": ReportTable(_OPERATION_COLUMNS, _iter_operation_rows),
    "balance.csv": ReportTable(_BALANCE_COLUMNS, _iter_balance_rows),
    "agreement.csv": ReportTable(("reader", "track", "kappa", "samples", "differing"), _iter_agreement_rows),
}
