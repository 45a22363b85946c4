"""Analyzes a typed answer, builds the reply and commits the turn."""

import time
from collections.abc import Callable

from voice_tutor.assessment.utterance import Utterance
from voice_tutor.inference.scheduler import Priority, get_scheduler
from voice_tutor.session.lesson import LessonSession
from voice_tutor.session.llm_reply import ReplyPlan
from voice_tutor.session.turn_result import TurnResult

MAX_LINE_LENGTH = 1000
LINE_TOO_LONG_MESSAGE = f"That line is over {MAX_LINE_LENGTH} characters. Type a shorter answer."


async def analyze_typed_answer(session: LessonSession, text: str) -> ReplyPlan:
    started_at, scheduler = time.monotonic(), get_scheduler()
    analysis = await scheduler.run_job(
        Priority.REPLY, lambda: session.assessor.assess_utterance(Utterance(text), session.state)
    )
    if not session.llm_assistant:
        return ReplyPlan(analysis)
    return await session.llm_assistant.plan_reply(session, analysis, time.monotonic() - started_at)


async def process_typed_answer(session: LessonSession, text: str, get_time_s: Callable[[], float]) -> TurnResult:
    reply_plan = await analyze_typed_answer(session, text)
    turn_result = session.propose_turn(reply_plan.analysis.assessment, get_time_s())
    async for _ in reply_plan.stream_lines(session.lesson, turn_result):
        pass
    session.commit_turn(turn_result)
    if not turn_result.response.lines and not session.state.has_ended:
        session.send_notice('The lesson is paused. Type "continue" to go on.')
    return turn_result
