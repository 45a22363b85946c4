"""Streams the LLM's reply for one turn, and validates each sentence before it is spoken."""

from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from voice_tutor.assessment.utterance import UtteranceAnalysis
from voice_tutor.dialogue.generated_reply import list_required_statements
from voice_tutor.dialogue.machine import apply_event
from voice_tutor.domain.events import ReplyGenerated, ReplyRejected, ResponseLine
from voice_tutor.domain.lesson import LessonDefinition
from voice_tutor.nlp.guardrails.reply_validator import ValidationResult
from voice_tutor.session.turn_result import TurnResult

if TYPE_CHECKING:
    from voice_tutor.llm.reply_stream import ReplyStream

WORD_DURATION_S = 0.3  # estimated playback time per word


@dataclass
class ValidatedReply:
    stream: ReplyStream
    validate_sentences: Callable[[list[str]], Awaitable[list[ValidationResult]]]
    covers_sentence: Callable[[list[str], str], bool]
    ends_scene: bool
    on_end: Callable[[str], None]  # called with `outcome`
    max_gap_s: float  # silence allowed between two sentences
    sentences: list[str] = field(default_factory=list)
    outcome: str = ""  # set when the reply is complete or rejected
    _validated_count: int = 0
    _has_question: bool = False

    async def collect_sentences(self) -> None:
        """Wait for the next batch of sentences. A rejection discards the whole batch."""
        stream = self.stream
        accepted: list[str] = []
        while not self.outcome and (not accepted or len(stream.reply.sentences) > self._validated_count):
            await stream.wait_until(lambda reply: len(reply.sentences) > self._validated_count)
            new_sentences = stream.reply.sentences[self._validated_count :]
            self._validated_count += len(new_sentences)
            results = await self.validate_sentences(new_sentences)
            for text, result in zip(new_sentences, results, strict=True):
                # Drop the sentences after a question too, since they usually depend on it.
                self._has_question |= result == "question" and bool(accepted or self.sentences)
                accepted += [text] if result == "valid" and not self._has_question else []
            if rejection_reason := self._get_rejection_reason(results):
                stream.cancel_request()
                self._set_outcome(rejection_reason)
                return
            if not new_sentences:
                self._set_outcome("spoken" if accepted or self.sentences else "nothing to say")
        self.sentences += accepted
        stream.reschedule_deadline(self.max_gap_s + WORD_DURATION_S * len(" ".join(accepted).split()))

    def _get_rejection_reason(self, results: list[ValidationResult]) -> str:
        reply = self.stream.reply
        would_end = reply.is_scene_completed or reply.action == "scene_end"
        if "unsafe" in results:
            return "blocked"
        if self.stream.has_failed or "invalid" in results:
            return "refused"
        if reply.action not in (None, "continue", "scene_end") or would_end > self.ends_scene:
            return "overruled"
        return ""

    def _set_outcome(self, outcome: str) -> None:
        self.outcome = outcome
        self.on_end(outcome)


@dataclass(frozen=True)
class ReplyPlan:
    analysis: UtteranceAnalysis  # includes the LLM corrections that the assessor accepted
    llm_reply: ValidatedReply | None = None

    async def stream_lines(
        self, lesson: LessonDefinition, turn_result: TurnResult
    ) -> AsyncIterator[list[ResponseLine]]:
        """Yield batches of lines. `turn_result` always holds a full response, for barge-in."""
        llm_reply, scripted, yielded_count = self.llm_reply, (turn_result.state, turn_result.response), 0
        while llm_reply:
            state, response = scripted
            if sentences := list(llm_reply.sentences):
                facts = list_required_statements(response)
                covered_facts = [fact for fact in facts if llm_reply.covers_sentence(sentences, fact)]
                state, response = apply_event(lesson, state, ReplyGenerated(sentences, covered_facts), response)
            if llm_reply.outcome == "blocked":
                state, response = apply_event(lesson, state, ReplyRejected(), response)
            turn_result.state, turn_result.response = state, response
            if llm_reply.outcome:
                break
            stable_count = (response.reaction_index or 0) + len(llm_reply.sentences)
            yield response.lines[yielded_count:stable_count]
            yielded_count = stable_count
            await llm_reply.collect_sentences()
        yield turn_result.response.lines[yielded_count:]
