"""Aggregates progress statistics, shared with the HTML page, and prints them to the terminal."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from itertools import product
from pathlib import Path
from statistics import fmean

from rich.console import Console
from rich.table import Table
from rich.text import Text

from voice_tutor.content.scene_catalog import SceneCatalog
from voice_tutor.content.scene_titles import SceneTitles
from voice_tutor.content.toml_files import load_prompt_file
from voice_tutor.content.translations import load_translation
from voice_tutor.domain.scene_outline import SceneOutline
from voice_tutor.reports.diff import render_word_diff
from voice_tutor.storage.statistics import JsonObject

MAX_PERIODS = 14
SPARKLINE_CHARACTERS = "▁▂▃▄▅▆▇█"
STATUS_LABELS = {"review": "under review", "mastered": "mastered", "rare": "only occasionally", "old": "not lately"}
METRIC_LABELS = {  # (label, unit)
    "start_s": ("Time to start", "s"),
    "words_per_minute": ("Speech rate", "words a minute"),
    "pauses": ("Mid-sentence pauses", "per answer"),
    "longest_run": ("Longest run", "words"),
    "pronunciation": ("Pronunciation", "of 100"),
}


class ReportLabels:
    def __init__(self, language: str, data_directory: Path, scene_ids: list[str]) -> None:
        translation = load_translation(language, data_directory / "languages")
        self._translations, self.native_labels = translation.model_extra or {}, translation.report
        self.scene_ids, self._scenes_directory = scene_ids, data_directory / "scenes"

    @cached_property
    def scene_titles(self) -> SceneTitles:
        return SceneTitles(SceneCatalog(self._scenes_directory))

    def get_error_type_labels(self, key_prefix: str, error_type: str) -> tuple[str, str]:
        """Return the (English, native language) text. `key_prefix` is "name" or "explain"."""
        english = load_prompt_file("phrases")[f"{key_prefix}_{error_type}"][0]
        return english[0].upper() + english[1:], self._translations.get(f"{key_prefix}_{error_type}", "")


@dataclass
class Period:
    first_day: date
    word_count: int = 0
    speaking_s: float = 0
    error_counts: Counter[str] = field(default_factory=Counter)
    speech_metrics: list[JsonObject] = field(default_factory=list)  # one per day

    def get_error_rate(self, error_type: str | None = None) -> float:
        """Return errors of `error_type` per 100 words, or of all types if it is None."""
        return 100 * (self.error_counts[error_type] if error_type else self.error_counts.total()) / self.word_count


def group_into_periods(days: list[JsonObject], nonempty_field: str = "words") -> list[Period]:
    """Group the days that have a value for `nonempty_field` into at most `MAX_PERIODS` periods."""
    days = [day for day in days if day[nonempty_field]]
    days_per_period, periods = -(-len(days) // MAX_PERIODS), []
    for index, day in enumerate(days):
        if not index % days_per_period:
            periods.append(Period(date.fromisoformat(day["day"])))
        periods[-1].word_count += day["words"]
        periods[-1].speaking_s += day["speaking_s"]
        periods[-1].error_counts.update(day["errors"])
        periods[-1].speech_metrics += filter(None, [day["delivery"]])
    return periods


def compute_metric_trends(all_days: list[JsonObject]) -> dict[str, list[tuple[date, float]]]:
    """Return (first day, mean weighted by answer count) per metric and period that has data."""
    trends = defaultdict(list)
    for metric, period in product(METRIC_LABELS, group_into_periods(all_days, "delivery")):
        if days := [day for day in period.speech_metrics if day[metric] is not None]:
            mean = fmean([day[metric] for day in days], [day["answers"] for day in days])
            trends[metric].append((period.first_day, round(mean, 1 if mean < 20 else None)))
    return dict(trends)


def get_scene_statuses(report: JsonObject, labels: ReportLabels) -> dict[str, str]:
    statuses = dict.fromkeys(labels.scene_ids, "not tried")
    for scene in report["scenes"]:
        completion_status = "finished" if scene["completed"] else "begun"
        statuses[scene["id"]] = "mastered" if scene["mastered"] else completion_status
    return statuses


def list_can_do_goals(report: JsonObject, scenes: list[SceneOutline]) -> list[JsonObject]:
    return [
        {
            "scene": scene.id,
            "goal": goal.goal.en,
            "goal_zh": goal.goal.native,
            "reached": goal.is_reached(report["unaided_steps"].get(scene.id, [])),
        }
        for scene in scenes
        for goal in scene.can_do
    ]


def format_duration(seconds: float) -> str:
    if seconds < 59.5:
        return f"{seconds:.0f} s"
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60} h {minutes % 60} min" if minutes >= 60 else f"{minutes} min {seconds} s"


def print_progress_report(console: Console, report: JsonObject, labels: ReportLabels) -> None:
    console.print(Text.assemble((report["learner"], "bold"), f"  level {report['level']}"))
    if not report["answered_lessons"]:
        console.print("No lessons yet. Start one with `voice-tutor`.")
        return
    speaking_time = format_duration(report["speaking_s"])
    console.print(f"Lessons: {report['answered_lessons']}   Words: {report['words']}   Speaking time: {speaking_time}")
    statuses = get_scene_statuses(report, labels)
    scene_texts = [f"{scene} ({status})" for scene, status in statuses.items() if status != "not tried"]
    untried_count = len(statuses) - len(scene_texts)
    console.print(Text("Scenes: " + ", ".join(scene_texts + [f"{untried_count} not tried"] * bool(untried_count))))
    reached_goals = [goal for goal in report["can_do"] if goal["reached"]]
    goal_count = f"{len(reached_goals)} of {len(report['can_do'])}"
    console.print(f"Days practised: {report['days_practised']}   Goals reached: {goal_count}")
    for goal in reached_goals:
        native_text = goal["goal_zh"] if report["language"] == "zh" else ""
        console.print(Text.assemble(("  ✓ ", "green"), goal["goal"], (f"  {native_text}", "dim")))
    due_counts = {"Sentences": report["due"], "Words": report["words_due"] + report["saved_words_due"]}
    if any(due_counts.values()):
        due_message = " ".join(f"{item_type} to review: {count}." for item_type, count in due_counts.items() if count)
        console.print(f"{due_message} Run `voice-tutor review`.", style="yellow")
    elif report["next_due"]:
        console.print(f"The next review is on {report['next_due']}.")
    if (llm_usage := report["language_model"])["calls"]:
        console.print(f"Language model, lately: {llm_usage['calls']} calls, {llm_usage['tokens']:,} tokens")
    if trends := compute_metric_trends(report["days"]):
        console.print()
        console.print(_build_metrics_table(trends))
    if practice_words := [entry["word"] for entry in report["hard_words"]]:
        console.print(Text(f"Hard to say: {', '.join(practice_words)}"))
    if report["errors"]:
        console.print()
        console.print(_build_error_table(report, labels))
        console.print()
    for entry in report["errors"]:
        example = entry["examples"][0]
        diff = render_word_diff(console, example["said"].rstrip(".?!"), example["better"].rstrip(".?!"))
        console.print(Text(f"{labels.get_error_type_labels('name', entry['type'])[0]}: ", "bold") + diff)


def _format_sparkline(values: list[float]) -> str:
    max_value = max(values) or 1
    return "".join(
        SPARKLINE_CHARACTERS[round((len(SPARKLINE_CHARACTERS) - 1) * value / max_value)] for value in values
    ) * (len(values) > 1)


def _build_metrics_table(trends: dict[str, list[tuple[date, float]]]) -> Table:
    table = Table("Speaking", "Latest", "First", "Trend", box=None, pad_edge=False)
    for metric, trend in trends.items():
        (name, unit), values = METRIC_LABELS[metric], [value for _, value in trend]
        table.add_row(name, f"{values[-1]:g} {unit}", f"{values[0]:g}", _format_sparkline(values))
    return table


def _build_error_table(report: JsonObject, labels: ReportLabels) -> Table:
    table = Table("Error", "Count", "Last", "Status", "Per 100 words", box=None, pad_edge=False)
    periods = group_into_periods(report["days"])
    for entry in report["errors"]:
        error_rates = [period.get_error_rate(entry["type"]) for period in periods] or [0.0]
        table.add_row(
            Text(" ".join(labels.get_error_type_labels("name", entry["type"]))),
            str(entry["count"]),
            entry["last"],
            Text(STATUS_LABELS[entry["status"]], {"review": "yellow", "mastered": "green"}.get(entry["status"], "dim")),
            f"{error_rates[-1]:4.1f} {_format_sparkline(error_rates)}",
        )
    return table
