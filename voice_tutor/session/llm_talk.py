"""Lets the LLM word the tutor's turn in a free conversation. The question bank covers whatever it fails to give."""

import time
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import replace

from voice_tutor.assessment.utterance import UtteranceAnalysis
from voice_tutor.dialogue.talk import get_talk_state
from voice_tutor.inference.scheduler import Priority
from voice_tutor.llm.reply_stream import ReplyStream
from voice_tutor.llm.talk import TALK_FORMAT, build_talk_contexts
from voice_tutor.nlp.guardrails.talk_validator import validate_generated_turn
from voice_tutor.session.lesson import LessonSession
from voice_tutor.session.llm_reply import ReplyPlan
from voice_tutor.session.llm_turn import LlmAssistant


class TalkAssistant(LlmAssistant):
    async def plan_reply(
        self,
        session: LessonSession,
        analysis: UtteranceAnalysis,
        waited_s: float,
        verify_audio: Callable[[], Awaitable[UtteranceAnalysis]] | None = None,
    ) -> ReplyPlan:
        """Return `analysis` with the LLM's turn. `waited_s` is deducted from the LLM deadline."""
        self.cancel_request()
        deadline, state = time.monotonic() + self.llm.config.deadline_s - waited_s, session.state
        # After a drill, the tutor responds to the answer that had the error.
        answer = (state.retry and state.retry.pending_assessment) or analysis.assessment
        scripted = session.propose_turn(analysis.assessment, 0)
        if scripted.response.reaction_index is None or not answer.talk or not (client := self._select_client(deadline)):
            return ReplyPlan(analysis)
        talk, next_talk = get_talk_state(state), get_talk_state(scripted.state)
        topic_talk = next_talk if answer.talk.intent == "change_topic" else talk
        facts = self.call_repository.list_learner_facts()  # for each request, since the learner may delete one
        turn_fields: dict[str, object] = {
            "topic": topic_talk.subject or session.lesson.topics[topic_talk.topic_id].name,
            "remembered": facts,
            "question": talk.question.text.en,
            "learner_said": answer.text,
            "suggested_question": next_talk.question.text.en,
        }
        turn_id, stream = uuid.uuid4().hex[:8], ReplyStream(TALK_FORMAT)
        self._stream, contexts = stream, build_talk_contexts(self.llm.prompts, session.lesson, state, turn_fields)
        runner = self._create_request_runner(client, "talk", turn_id)
        stream.start_request(runner, contexts, None, deadline - time.monotonic())
        if verify_audio and analysis.verification_timing:
            analysis = await verify_audio()
        await stream.wait_until(lambda _: False)
        if stream.has_failed or not (generated := stream.reply.talk):
            return ReplyPlan(analysis)
        checked_answer = answer if state.retry and state.retry.pending_assessment else analysis.assessment
        validated = await self.scheduler.run_job(
            Priority.REPLY,
            lambda: validate_generated_turn(self.validator, generated, checked_answer, talk, facts),
        )
        self.call_repository.record_validation(turn_id, "spoken" if validated else "refused")
        return ReplyPlan(replace(analysis, assessment=replace(analysis.assessment, generated_turn=validated)))
