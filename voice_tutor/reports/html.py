"""Renders a learner's progress as a self-contained HTML page."""

from base64 import b64encode
from datetime import datetime
from functools import cache

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from voice_tutor.reports import progress
from voice_tutor.reports.diff import iter_word_changes
from voice_tutor.speech.audio import transcode_to_mp3
from voice_tutor.storage.statistics import JsonObject


@cache
def get_jinja_environment(*extra_locations: tuple[str, str]) -> Environment:
    """Load templates from this package and from `extra_locations`, (package, directory) pairs."""
    locations = ("voice_tutor.reports", "templates"), *extra_locations
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(*location) for location in locations]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "duration": progress.format_duration,
        "base64": lambda raw_bytes: b64encode(raw_bytes).decode(),
        "mp3": transcode_to_mp3,  # Safari on macOS 14 cannot play Ogg
        "moment": lambda timestamp: f"{datetime.fromtimestamp(timestamp):%Y-%m-%d %H:%M}",
    }
    environment.globals |= {
        "statuses": progress.STATUS_LABELS,
        "measures": progress.METRIC_LABELS,
        "changes": iter_word_changes,
    }
    return environment


def render_progress_page(report: JsonObject, lessons: list[JsonObject], labels: progress.ReportLabels) -> str:
    template = get_jinja_environment().get_template("progress.html")
    periods = progress.group_into_periods(report["days"])
    error_rates = [period.get_error_rate(entry["type"]) for period in periods for entry in report["errors"]]
    return template.render(
        report=report,
        lessons=lessons,
        labels=labels,
        periods=periods,
        trends=progress.compute_metric_trends(report["days"]),
        highest_rate=max(error_rates, default=1),  # y-axis shared by all error types
        scenes=progress.get_scene_statuses(report, labels),
    )
