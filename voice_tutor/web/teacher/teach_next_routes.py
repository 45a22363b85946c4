"""The route of a class's "What to teach next" page."""

import time
from typing import Annotated

from fastapi import Query, Response

from voice_tutor.nlp.guardrails.moderation import compile_alternation
from voice_tutor.reports.teach_next import build_teaching_report
from voice_tutor.storage.connection import SECONDS_PER_DAY
from voice_tutor.web.dependencies import AppStateDependency
from voice_tutor.web.teacher.rendering import render_page
from voice_tutor.web.teacher.routing import RequestedClass, create_router

PERIODS_IN_DAYS = 7, 30, 90, 365
router = create_router()


@router.get("/classes/{class_id}/teach-next")
async def get_teach_next_page(
    school_class: RequestedClass, app_state: AppStateDependency, days: Annotated[int, Query(ge=2, le=3650)] = 30
) -> Response:
    since, blocklist = (
        time.time() - days * SECONDS_PER_DAY,
        compile_alternation(app_state.factory.models.safety.profanity),
    )
    report = await app_state.store.read(build_teaching_report, school_class.id, since, blocklist)
    return render_page("teach_next", school_class=school_class, report=report, days=days, periods=PERIODS_IN_DAYS)
