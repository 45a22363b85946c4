"""Queries the LLM about an answer, and validates its output against the assessor and lesson."""

import hashlib
import re
import time
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from voice_tutor.assessment.utterance import UtteranceAnalysis
from voice_tutor.dialogue import scene_facts
from voice_tutor.dialogue.generated_reply import list_required_statements, should_call_llm
from voice_tutor.domain.events import Assessment, LlmAnalysis
from voice_tutor.domain.grammar_errors import SentenceCorrection, is_question
from voice_tutor.domain.scene import Scene, list_statements, split_sentences
from voice_tutor.inference.scheduler import InferenceScheduler, Priority
from voice_tutor.llm import router
from voice_tutor.llm.client import LlmClient
from voice_tutor.llm.prompts import PromptInput, build_role_play_contexts, build_summary_messages
from voice_tutor.llm.redaction import REDACTION_MARKER
from voice_tutor.llm.reply_stream import ReplyStream
from voice_tutor.llm.request_runner import RequestRunner
from voice_tutor.llm.response_parser import ROLE_PLAY_FORMAT
from voice_tutor.llm.tools import ToolExecutor
from voice_tutor.nlp.guardrails.reply_validator import REFUSAL, GroundingContext, ReplyValidator, ValidationResult
from voice_tutor.nlp.text.normalization import normalize_text
from voice_tutor.session.lesson import LessonSession
from voice_tutor.session.llm_reply import ReplyPlan, ValidatedReply
from voice_tutor.session.turn_result import TurnResult
from voice_tutor.storage.llm_calls import LlmCallRepository

MIN_REQUEST_TIME_S = 0.7  # with less time before the deadline, the LLM is not queried
PERSONAL_WORD_PATTERN = re.compile(r"\b(i|me|my|we|us|our|total|bill)\b")
DEICTIC_WORD_PATTERN = re.compile(
    r"\b(it|they|them|that|this|these|those|one|he|she|else|why|now|today|tonight|tomorrow|date)\b"
    r"|(?<!is )(?<!are )\bthere\b"
)


@dataclass
class LlmAssistant:
    """Runs the LLM requests of one lesson session."""

    llm: router.LlmRouter
    validator: ReplyValidator
    call_repository: LlmCallRepository
    scheduler: InferenceScheduler
    _stream: ReplyStream | None = None

    def prefetch_fact_embeddings(self, session: LessonSession) -> None:
        """Embed the scene's facts in the background while the opening plays."""
        self.scheduler.submit_job(Priority.BACKGROUND, lambda: self._retrieve_facts(session, ""))

    async def plan_reply(
        self,
        session: LessonSession,
        analysis: UtteranceAnalysis,
        waited_s: float,
        verify_audio: Callable[[], Awaitable[UtteranceAnalysis]] | None = None,
    ) -> ReplyPlan:
        """Return the reply plan for `analysis`. `waited_s` is deducted from the LLM deadline.

        For spoken answers, `verify_audio` runs during the request and the reply is streamed by
        sentence.
        """
        self.cancel_request()
        deadline = time.monotonic() + self.llm.config.deadline_s - waited_s
        is_difficult, is_clearly_correct = await self.scheduler.run_job(
            Priority.REPLY, lambda: session.assessor.estimate_difficulty(analysis)
        )
        if not should_call_llm(session.lesson, session.state, analysis.assessment, is_clearly_correct):
            return ReplyPlan(analysis)
        prompt_context = await self.scheduler.run_job(
            Priority.REPLY, lambda: self._build_prompt_context(session, analysis)
        )
        tool_executor = ToolExecutor(
            session.lesson.scene,
            session.state,
            session.clock(),
            lambda query: self.scheduler.run_job(Priority.REPLY, lambda: self._retrieve_facts(session, query)),
            self.call_repository.list_recent_corrections,
        )
        turn_id, cache_key = uuid.uuid4().hex[:8], self._compute_cache_key(session, analysis)
        stream = self._stream = ReplyStream(ROLE_PLAY_FORMAT)
        if (
            cache_key
            and (cached := self.call_repository.get_cached_reply(cache_key))
            and REDACTION_MARKER not in cached
        ):
            stream.load_cached_reply(cached)
        elif client := self._select_client(deadline, is_difficult):
            runner = self._create_request_runner(client, "turn", turn_id)
            stream.start_request(
                runner,
                build_role_play_contexts(self.llm.prompts, prompt_context),
                tool_executor,
                deadline - time.monotonic(),
            )
        else:
            return ReplyPlan(analysis)
        if verify_audio and analysis.verification_timing:
            analysis = await verify_audio()
        await stream.wait_until(lambda reply: verify_audio and _is_actionable(reply.llm_analysis, reply.action))

        def on_end(outcome: str) -> None:
            self.call_repository.record_validation(turn_id, outcome, cache_key if outcome == "spoken" else None)

        return await self._validate_llm_output(session, analysis, stream, tool_executor, on_end)

    async def summarize_errors(self, session: LessonSession, corrections: list[SentenceCorrection]) -> None:
        client = self.llm.strong_client
        if not (corrections and client) or client.circuit_breaker.is_open:
            return
        runner = self._create_request_runner(client, "summary", turn_id := uuid.uuid4().hex[:8])
        text = await router.request_summary_advice(
            runner, build_summary_messages(self.llm.prompts, session.lesson, corrections)
        )
        is_valid = await self.scheduler.run_job(
            Priority.REPLY, lambda: self.validator.is_advice_valid(text, corrections)
        )
        self.call_repository.record_validation(turn_id, "shown" if is_valid else "refused")
        for observer in session.observers if is_valid else ():
            observer.on_advice(text)

    def cancel_request(self) -> None:
        if self._stream:
            self._stream.cancel_request()

    def _select_client(self, deadline: float, prefer_strong: bool = False) -> LlmClient | None:
        """Return None if every server is resting, or too little time is left before `deadline`."""
        has_time = deadline - time.monotonic() >= min(MIN_REQUEST_TIME_S, self.llm.config.deadline_s / 4)
        return self.llm.select_client(prefer_strong) if has_time else None

    async def _validate_llm_output(
        self,
        session: LessonSession,
        local_analysis: UtteranceAnalysis,
        stream: ReplyStream,
        tool_executor: ToolExecutor,
        on_end: Callable[[str], None],
    ) -> ReplyPlan:
        reply, text = stream.reply, local_analysis.assessment.text
        if stream.has_failed or not (reply.llm_analysis or reply.sentences):
            return ReplyPlan(local_analysis)
        llm_analysis = reply.llm_analysis or LlmAnalysis(100, [], "side_question" if is_question(text) else "off_topic")
        analysis = await self.scheduler.run_job(
            Priority.REPLY, lambda: session.assessor.merge_llm_analysis(local_analysis, session.state, llm_analysis)
        )
        scripted = session.propose_turn(analysis.assessment, 0)
        if scripted.response.reaction_index is None:
            on_end("overruled")
            return ReplyPlan(analysis)

        async def validate_sentences(sentences: list[str]) -> list[ValidationResult]:
            context = _build_grounding_context(
                session.lesson.scene, analysis.assessment, scripted, tool_executor.retrieved_facts
            )
            return await self.scheduler.run_job(
                Priority.REPLY, lambda: [self.validator.validate_sentence(sentence, context) for sentence in sentences]
            )

        llm_reply = ValidatedReply(
            stream,
            validate_sentences,
            self.validator.covers_scripted_sentence,
            scripted.response.action == "scene_end",
            on_end,
            self.llm.config.deadline_s / 3,
        )
        await llm_reply.collect_sentences()
        if not llm_reply.sentences and (analysis.assessment.has_unanswered_question or stream.has_failed):
            return ReplyPlan(local_analysis)  # falls back to the scripted response
        return ReplyPlan(analysis, llm_reply)

    def _build_prompt_context(self, session: LessonSession, analysis: UtteranceAnalysis) -> PromptInput:
        assessment = analysis.assessment
        # The scripted response that this answer would get if it had no errors.
        response = session.propose_turn(replace(assessment, errors=[], needs_rewrite=False, score=100), 0).response
        return PromptInput(
            session.lesson,
            session.state,
            assessment.text,
            [line.text for line in response.reaction_lines],
            self._retrieve_facts(session, assessment.text),
            assessment.is_unsure,
        )

    def _retrieve_facts(self, session: LessonSession, query: str) -> list[str]:
        return self.validator.find_relevant_facts(
            query, scene_facts.get_grounding_facts(session.lesson.scene, session.state)
        )

    def _create_request_runner(self, client: LlmClient, purpose: str, turn_id: str) -> RequestRunner:
        labels = {"purpose": purpose, "turn": turn_id, "prompt_version": self.llm.prompts.version}
        return RequestRunner(client, self.llm.config, self.call_repository, labels)

    def _compute_cache_key(self, session: LessonSession, analysis: UtteranceAnalysis) -> str | None:
        """Return None unless the answer is a side question, whose reply can be reused."""
        scene, text = session.lesson.scene, analysis.assessment.text
        if analysis.assessment.matches or not is_question(text) or DEICTIC_WORD_PATTERN.search(normalize_text(text)):
            return None
        is_personal = PERSONAL_WORD_PATTERN.search(normalize_text(text))
        scene_state = (scene_facts.get_displayed_facts(scene, session.state), session.state.seed % len(scene.versions))
        dialogue_context = (session.state.step_id, session.state.slot_values) if is_personal else None
        parts = (
            self.llm.prompts.version,
            self.llm.chat_client.model,
            scene.id,
            scene_state,
            dialogue_context,
            normalize_text(text),
        )
        return hashlib.sha256(repr(parts).encode()).hexdigest()


def _is_actionable(llm_analysis: LlmAnalysis | None, action: str | None) -> bool:
    """If `llm_analysis` has errors, require `action`, which may arrive after the reply text."""
    return bool(llm_analysis and (action or not llm_analysis.errors))


def _build_grounding_context(
    scene: Scene, assessment: Assessment, scripted: TurnResult, tool_results: list[str]
) -> GroundingContext:
    next_state, reaction = scripted.state, [line.text for line in scripted.response.reaction_lines]
    known_facts = [
        *scene_facts.get_grounding_facts(scene, next_state),
        *scene_facts.format_filled_slots(scene, next_state),
        *reaction,
        *tool_results,
    ]
    learner_history = [*next_state.earlier_texts, *(learner_text for learner_text, _ in next_state.recent_turns)]
    has_question = assessment.has_question or any(map(is_question, split_sentences(assessment.text)))
    is_request_granted = not has_question and not REFUSAL.search(normalize_text(" ".join(reaction)))
    unmatched_answer_replies = [
        line
        for match in assessment.matches
        for index, answer in enumerate(scene.get_step(match.step_id).answers)
        for line in answer.reply * (index != match.answer_index)
    ]
    error_phrases = [error.original for error in assessment.errors if error.original not in error.replacement]
    return GroundingContext(
        assessment.text,
        known_facts,
        learner_history,
        error_phrases,
        assessment.slot_values,
        unmatched_answer_replies,
        reaction,
        is_request_granted,
        list_required_statements(scripted.response),
        [part for line in scripted.response.lines if line.part != "reaction" for part in list_statements(line.text)],
    )
