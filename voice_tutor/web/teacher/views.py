"""Loads and renders the teacher's overview, learner tables and learner pages."""

import time
from collections import defaultdict
from dataclasses import replace
from typing import Any, get_args

from fastapi import HTTPException
from fastapi.responses import HTMLResponse

from voice_tutor.content.scene_titles import SceneTitles
from voice_tutor.domain.grammar_errors import ErrorType
from voice_tutor.reports import progress
from voice_tutor.reports.service import RecordService
from voice_tutor.storage import assignment_work, school_statistics
from voice_tutor.storage.connection import SECONDS_PER_DAY
from voice_tutor.storage.learners import Learner
from voice_tutor.storage.statistics import JsonObject, get_progress, list_transcripts
from voice_tutor.storage.store import Database
from voice_tutor.web.app_state import AppState
from voice_tutor.web.enrollment import get_pin_version
from voice_tutor.web.teacher.assignment_views import create_labels
from voice_tutor.web.teacher.rendering import page_language, render_page
from voice_tutor.web.teacher.seat_routes import get_seat_context

STATISTICS_DAYS = 30
ACTIVE_DAYS = 7
MAX_LINKED_LEARNERS = 100  # the overview of a larger school lists no names
TABLE_PAGE_SIZE = 100
MAX_DISPLAYED_LESSONS = 20
MIN_HEATMAP_SCALE = 2.0  # errors per 100 words; keeps low rates from rendering as red


async def render_overview(app_state: AppState, status: int = 200, **context: Any) -> HTMLResponse:
    def load_context(db: Database) -> dict[str, Any]:
        now, members_by_class = time.time(), defaultdict(list)
        for row in (rows := school_statistics.search_learner_rows(db, "active")):
            members_by_class[row["class_id"]].append(row)
        counts_by_class = school_statistics.count_errors_by_class(db, now - STATISTICS_DAYS * SECONDS_PER_DAY)
        rates = [counts.get_error_rate(kind) for counts in counts_by_class.values() for kind in counts.counts_by_type]
        return {
            "classes": school_statistics.list_classes(db),
            "members_by_class": members_by_class,
            "counts_by_class": counts_by_class,
            "max_rate": max([*rates, MIN_HEATMAP_SCALE]),
            "shows_names": len(rows) <= MAX_LINKED_LEARNERS,
            "archived_count": len(school_statistics.search_learner_rows(db, "archived")),
            "active_since": now - ACTIVE_DAYS * SECONDS_PER_DAY,
            "problems": app_state.factory.catalog.load_outlines()[1],
        }

    context |= await app_state.store.read(load_context) | get_seat_context(app_state)
    return render_page("overview", status, types=get_args(ErrorType), days=STATISTICS_DAYS, **context)


def get_table_context(db: Database, rows: list[JsonObject], page: int) -> dict[str, Any]:
    """Return the variables of learner_table.html for page number `page` of the learners `rows`."""
    since, page_count = time.time() - STATISTICS_DAYS * SECONDS_PER_DAY, max(-(-len(rows) // TABLE_PAGE_SIZE), 1)
    page = min(page, page_count)
    page_rows = rows[(page - 1) * TABLE_PAGE_SIZE : page * TABLE_PAGE_SIZE]
    return {
        "rows": [row | school_statistics.get_learner_statistics(db, row["id"], since) for row in page_rows],
        "row_count": len(rows),
        "page": page,
        "page_count": page_count,
        "days": STATISTICS_DAYS,
        "classes": school_statistics.list_classes(db),
    }


async def render_learner_page(app_state: AppState, learner: Learner, status: int = 200, **context: Any) -> HTMLResponse:
    def load_context(db: Database) -> dict[str, Any]:
        if not (rows := school_statistics.get_learner_rows(db, [learner.id])):
            raise HTTPException(404, "There is no such learner.")
        lessons = list_transcripts(db, learner, MAX_DISPLAYED_LESSONS, answered_only=True)
        for turn in (turn for lesson in lessons for turn in lesson["turns"]):
            turn["recorded"] = app_state.recording_store.get_path(learner, turn["day"], turn["id"]).exists()
        progress_data = get_progress(db, learner, app_state.factory.lesson_config, time.time())
        return {
            "enrollment": rows[0],
            "classes": school_statistics.list_classes(db),
            "data": progress_data,
            "trends": progress.compute_metric_trends(progress_data["days"]),
            "lessons": lessons,
            "scene_titles": SceneTitles(app_state.factory.catalog),
            "work_items": assignment_work.list_learner_work(db, learner.id, time.time()),
            "labels": create_labels(app_state),
            "pin_mark": get_pin_version(db, learner),
        }

    context |= await app_state.store.read(load_context)
    is_locked_out = learner.id in app_state.authenticator.list_locked_out_ids()
    return render_page("learner", status, learner=learner, is_locked_out=is_locked_out, **context)


async def render_charts(app_state: AppState, learner: Learner) -> HTMLResponse:
    """Render the learner's progress report, with its labels also in the teacher's language."""
    learner = replace(learner, profile=learner.profile.model_copy(update={"language": page_language.get()}))

    def render_report(db: Database) -> str:
        report_service = RecordService(db, app_state.settings, app_state.recording_store)
        return report_service.render_page(learner, report_service.get_progress(learner), max_lessons=0)

    policy = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"
    return HTMLResponse(await app_state.store.read(render_report), headers={"content-security-policy": policy})
