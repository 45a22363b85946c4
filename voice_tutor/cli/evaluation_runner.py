"""Implements `eval`: runs the regression conversations and prints their metrics."""

import asyncio
import json
import time
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pydantic import TypeAdapter, ValidationError
from rich.console import Console
from rich.progress import track
from rich.table import Table

from voice_tutor.bootstrap import create_llm_router, load_text_models
from voice_tutor.config import get_models_directory, load_settings
from voice_tutor.domain.lesson import LessonConfig
from voice_tutor.errors import UserError
from voice_tutor.evaluation.cases import EvaluationCase, load_cases
from voice_tutor.evaluation.metrics import METRIC_LABELS, EvaluationRun, diff_runs
from voice_tutor.evaluation.runner import CaseRunner
from voice_tutor.inference.model_store import ModelStore
from voice_tutor.reports.output_files import check_output_path, write_text_atomically
from voice_tutor.reports.service import open_record_service
from voice_tutor.session.factory import SessionFactory
from voice_tutor.session.speech_engines import SpeechModels
from voice_tutor.speech.tts.piper import PiperSynthesizer, resolve_voice_path
from voice_tutor.storage.connection import open_database
from voice_tutor.storage.store import Store

RUN_ADAPTER = TypeAdapter(EvaluationRun)
LEARNER_VOICE = "kristin"


def run_evaluation(
    case_filter: str | None,
    is_spoken: bool,
    is_local_only: bool,
    save_path: Path | None,
    baseline_path: Path | None,
    as_json: bool,
) -> None:
    selected_cases, baseline = _select_cases(case_filter), baseline_path and _load_saved_run(baseline_path)
    if save_path:
        check_output_path(save_path)
    if save_path and save_path.exists():
        _load_saved_run(save_path)  # raises unless the file is a saved run
    if save_path and not save_path.absolute().parent.is_dir():
        raise UserError(f"Cannot write {save_path}: there is no such folder.")
    evaluation_run = asyncio.run(_run_cases(selected_cases, is_spoken, is_local_only))
    if save_path:
        write_text_atomically(save_path, RUN_ADAPTER.dump_json(evaluation_run, indent=1).decode())
    report: dict[str, Any] = {
        **evaluation_run.compute_metrics(),
        "input": evaluation_run.input,
        "coach": evaluation_run.coach,
    }
    report["faults"] = evaluation_run.list_failed_turns()
    if baseline:
        report |= {
            "before": baseline.restrict_to_shared_cases(evaluation_run).compute_metrics(),
            "changes": list(diff_runs(baseline, evaluation_run)),
        }
    if as_json:
        print(json.dumps(report))
    else:
        _print_report(report)


def _select_cases(case_filter: str | None) -> dict[str, EvaluationCase]:
    all_cases, query = load_cases(), case_filter and case_filter.strip().lower()
    selected_cases = {
        case_name: case
        for case_name, case in all_cases.items()
        if query in (None, case_name, case_name.split("/")[0], case.scene)
    }
    if not selected_cases:
        personas = ", ".join(dict.fromkeys(name.split("/")[0] for name in all_cases))
        raise UserError(f"No case is for '{case_filter}'. Name a scene, or one of: {personas}.")
    return selected_cases


def _load_saved_run(path: Path) -> EvaluationRun:
    try:
        return RUN_ADAPTER.validate_json(path.read_bytes())
    except ValidationError as error:
        raise UserError(f"{path} is not a run that `eval --save` wrote. Name another file.") from error


async def _run_cases(selected_cases: dict[str, EvaluationCase], is_spoken: bool, is_local_only: bool) -> EvaluationRun:
    """Run `selected_cases` with the built-in scenes and default config, ignoring user overrides."""
    settings, store = load_settings(), ModelStore(get_models_directory())
    llm = None if is_local_only else create_llm_router(settings)
    models = load_text_models()
    speech_engines = (
        (SpeechModels(settings), PiperSynthesizer(resolve_voice_path(store, LEARNER_VOICE))) if is_spoken else None
    )
    progress_console = Console(stderr=True)
    with TemporaryDirectory() as data_directory, open_database(None) as db:
        runner = CaseRunner(
            SessionFactory(Store(db), Path(data_directory), LessonConfig(), time.time, models, llm), speech_engines
        )
        names = track(
            selected_cases,
            "Playing",
            console=progress_console,
            transient=True,
            disable=not progress_console.is_terminal,
        )
        results = {name: await runner.run_case(name, selected_cases[name]) for name in names}
    llm_description = f"{llm.chat_client.model}, prompts version {llm.prompts.version}" if llm else "local"
    return EvaluationRun("spoken" if is_spoken else "typed", llm_description, results)


def _print_report(report: dict[str, Any]) -> None:
    baseline = report.get("before")
    for turn in [] if baseline else report["faults"]:
        print(f"{turn['case']}, {turn['scene']}, {turn['step']}: {', '.join(turn['faults'])}")
        print(f"  Learner: {turn['heard'] or '(silence)'}")
        print(f"  Tutor ({turn['action']}, expected {turn['expected']}): {turn['reply']}\n")
    for change in report.get("changes", []):
        print(f"{change['case']}\n  Learner: {change['said'] or '(silence)'}")
        for stage in "before", "after":
            annotations = ", ".join([change[stage]["action"], *change[stage]["faults"]])
            print(f"  {stage.capitalize()} ({annotations}): {change[stage]['reply']}")
    print(f"Model-written conversations, {report['input']}. Coach: {report['coach']}.")
    table = Table("", *(["Before", "Now"] if baseline else [""]), box=None, show_header=bool(baseline))
    for key, label in METRIC_LABELS.items():
        values = [entry.get(key) for entry in filter(None, [baseline, report])]
        if values[-1] is not None:
            number_format = "{:.1%}" if key == "action_accuracy" else "{:,}"
            table.add_row(label, *("" if entry is None else number_format.format(entry) for entry in values))
    Console(highlight=False).print(table)


def print_lesson_sample(lesson_count: int, learner_name: str | None, as_json: bool) -> None:
    with open_record_service() as service:
        lessons = service.sample_lessons(lesson_count, learner_name)
    if as_json:
        print(json.dumps(lessons))
        return
    if not lessons:
        print("No lessons are stored yet.")
    for lesson in lessons:
        start_time = f"{datetime.fromtimestamp(lesson['started']):%Y-%m-%d %H:%M}"
        print(f"\n{lesson['learner']}, {lesson['scene']}, {start_time}")
        for turn in lesson["turns"]:
            if turn["said"] is not None:
                corrections = "".join(f"  [{error['wrong']} → {error['right']}]" for error in turn["errors"])
                print(f"  Learner: {turn['said'] or '(unclear)'}{corrections}")
            print(f"  Tutor ({turn['action']}): {turn['reply']}")
