"""Rendering the report's HTML page, which has no scripts and no external resources."""

from datetime import date

import jinja2

from ..text import format_count
from ..tracks.imbalance import format_imbalance, format_label_shortages, format_sample_counts
from ..tracks.timebase import format_timestamp
from .study import StudySummary
from .timeline import TIMELINE_WIDTH_PIXELS
from .usage import StatusDurations

_MISSING_VALUE_TEXT = "–"


def _format_duration(seconds: float) -> str:
    return "<0:01" if 0 < seconds < 0.5 else format_timestamp(round(seconds))


def _format_optional_timestamp(seconds: float | None) -> str:
    return _MISSING_VALUE_TEXT if seconds is None else format_timestamp(seconds)


def _format_decimal(value: float | None) -> str:
    return _MISSING_VALUE_TEXT if value is None else f"{value:.2f}"


def _format_percent(fraction: float) -> str:
    return "<1%" if 0 < fraction < 0.01 else f"{fraction:.0%}"


def _format_review_percentages(durations: StatusDurations) -> list[str]:
    """Format the reviewed, predicted and unknown percentages. They sum to 100, and reviewed is rounded down."""
    reviewed_percent, known_percent = (
        int(round(100 * seconds / durations.total, 6))
        for seconds in (durations.reviewed, durations.reviewed + durations.predicted)
    )
    percents = (reviewed_percent, known_percent - reviewed_percent, 100 - known_percent)
    parts = zip(percents, (durations.reviewed, durations.predicted, durations.unknown), strict=True)
    return ["<1%" if seconds and not percent else f"{percent}%" for percent, seconds in parts]


def render_page(study: StudySummary) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        format_duration=_format_duration,
        format_optional_timestamp=_format_optional_timestamp,
        format_decimal=_format_decimal,
        format_percent=_format_percent,
        format_count=format_count,
        format_thousands="{:,}".format,
    )
    environment.globals.update(
        timeline_width=TIMELINE_WIDTH_PIXELS,
        missing_value_text=_MISSING_VALUE_TEXT,
        format_review_percentages=_format_review_percentages,
    )
    page = environment.get_template("report.html").render(
        study=study,
        today=date.today().isoformat(),
        samples_text=format_sample_counts(study.balance),
        imbalance_text=format_imbalance(study.balance),
        shortages_text=format_label_shortages(study.balance),
    )
    return page.encode()
