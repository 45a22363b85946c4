"""Defines what differs between role-play, free conversation, review, the pronunciation drills and scene selection."""

from dataclasses import replace

from voice_tutor.dialogue import commands, correction_policy, placement, progress, talk
from voice_tutor.dialogue.activities import pronunciation_drill
from voice_tutor.dialogue.activities.scene_request import extract_scene_request
from voice_tutor.dialogue.correction_policy import CorrectionMode
from voice_tutor.dialogue.response_builder import ResponseBuilder
from voice_tutor.dialogue.state import DialogueState, defers_corrections, render_localized_text
from voice_tutor.domain.events import Assessment, LessonOpened, LessonSummary, ResponseLine, ResponseTimeout
from voice_tutor.domain.grammar_errors import group_errors_by_sentence
from voice_tutor.domain.lesson import LessonDefinition, format_error_types, format_list
from voice_tutor.domain.speech_metrics import PracticeWord

MAX_SUMMARY_SENTENCES = 2
MAX_DEFERRED_SENTENCES = 5
MAX_SUMMARY_WORDS = 3


def list_summary_words(state: DialogueState) -> list[PracticeWord]:
    """Return the practice words with the lowest scores."""
    return sorted(state.practice_words, key=lambda word: word.score)[:MAX_SUMMARY_WORDS]


class Activity:
    """Default behaviour. An activity has no state of its own; commands and pausing are shared by all."""

    correction_mode: CorrectionMode = "by_score"
    uses_llm = False

    def get_correction_mode(self, builder: ResponseBuilder) -> CorrectionMode:
        """Return `correction_mode`, adjusted to the learner's `corrections` setting if it is "by_score"."""
        if self.correction_mode != "by_score":
            return self.correction_mode
        if defers_corrections(builder.lesson, builder.state):
            return "deferred"
        return "explicit" if builder.lesson.profile.corrections == "all" else "by_score"

    def add_introduction(self, builder: ResponseBuilder, event: LessonOpened) -> None:
        """Add the lines that precede the first prompt."""

    def handle_answer(self, builder: ResponseBuilder, assessment: Assessment, timestamp: float) -> None:
        if builder.state.step_id in builder.lesson.words_by_step:
            pronunciation_drill.handle_word_attempt(builder, assessment)
        else:
            correction_policy.respond_to_answer(builder, assessment, timestamp, self.get_correction_mode(builder))

    def handle_timeout(self, builder: ResponseBuilder, event: ResponseTimeout, should_pause: bool) -> None:
        if should_pause:
            commands.pause_lesson(builder, "paused_by_silence")
        else:
            correction_policy.give_reference_answer(builder, "hesitation", event.is_muted)
        if event.is_muted and not builder.state.was_mute_reported:
            builder.state.was_mute_reported = True
            builder.add_system_phrase("microphone_muted")
            builder.response.lines.insert(0, builder.response.lines.pop())

    def is_mastered(self, builder: ResponseBuilder) -> bool:
        return False

    def add_ending(self, builder: ResponseBuilder) -> None:
        """Add the lines that follow the completion or the stop of the activity."""
        if builder.lesson.is_last_activity or builder.state.mode == "stopped":
            builder.add_system_phrase("farewell")


class GradedActivity(Activity):
    """An activity that counts as a lesson: it starts with its setting and ends with a summary."""

    def add_introduction(self, builder: ResponseBuilder, event: LessonOpened) -> None:
        if event.is_first_lesson:
            builder.add_system_phrase("first_lesson")
        self.add_objective(builder)
        if setting := render_localized_text(builder.scene, builder.state, builder.scene.setting).en:
            builder.response.lines.append(ResponseLine(setting, "coach", "facts"))

    def add_objective(self, builder: ResponseBuilder) -> None:
        """Name what the lesson practises."""

    def add_result(self, builder: ResponseBuilder, summary: LessonSummary) -> LessonSummary:
        """Say how the lesson went, and return `summary` with any additions."""
        if builder.state.mode == "completed":
            builder.add_system_phrase("completed")
        return summary

    def add_corrections(self, builder: ResponseBuilder) -> None:
        """Say the corrected sentences that belong in the summary."""
        sentences = list(dict.fromkeys(correction.corrected_text for correction in builder.state.corrections))
        if sentences := sentences[-MAX_SUMMARY_SENTENCES:]:
            builder.add_system_phrase("remember_one" if len(sentences) == 1 else "remember_these")
            builder.response.lines += [ResponseLine(sentence, "model") for sentence in sentences]

    def add_ending(self, builder: ResponseBuilder) -> None:
        state, is_mastered = builder.state, self.is_mastered(builder)
        words = list_summary_words(state)
        expressions = list(state.unused_targets.values())
        summary = LessonSummary(
            state.answer_count, is_mastered, list(state.corrections), expressions, words, progress.is_finished(state)
        )
        builder.response.summary = self.add_result(builder, summary)
        self.add_corrections(builder)
        if expressions:
            builder.add_example_sentence("offer", expressions[0])
        if words:
            word_list = format_list([f'"{word.word}"' for word in words])
            builder.add_system_phrase("hard_word" if len(words) == 1 else "hard_words", words=word_list)
        if not (words and state.mode == "completed"):  # otherwise a pronunciation drill follows
            super().add_ending(builder)


class RolePlay(GradedActivity):
    uses_llm = True

    def add_objective(self, builder: ResponseBuilder) -> None:
        state = builder.state
        if state.review_types and builder.lesson.is_last_activity:
            step_id = state.elicitation_step_id
            elicited_types = builder.scene.get_step(step_id).invites if step_id else []
            error_types = sorted(state.review_types, key=lambda error_type: error_type not in elicited_types)[:2]
            builder.add_system_phrase("working_on", types=format_error_types(builder.lesson.phrases, error_types))

    def is_mastered(self, builder: ResponseBuilder) -> bool:
        return progress.is_mastered(builder.lesson, builder.state)

    def add_result(self, builder: ResponseBuilder, summary: LessonSummary) -> LessonSummary:
        if builder.state.mode == "completed":
            phrase_key = "mastered" if summary.mastered else "completed" if summary.finished else "mostly_skipped"
            builder.add_system_phrase(phrase_key)
        return summary


class FreeConversation(GradedActivity):
    uses_llm = True

    def add_objective(self, builder: ResponseBuilder) -> None:
        talk_state = talk.get_talk_state(builder.state)
        builder.add_system_phrase("talk_hint")
        if error_types := builder.state.review_types[:2]:
            builder.add_system_phrase("working_on", types=format_error_types(builder.lesson.phrases, error_types))
        if talk_state.correction_timing == "end":
            builder.add_system_phrase("corrections_later")
        builder.add_pattern("talk_opening", topic=talk_state.subject or builder.lesson.topics[talk_state.topic_id].name)

    def handle_answer(self, builder: ResponseBuilder, assessment: Assessment, timestamp: float) -> None:
        talk.record_time(builder.state, timestamp)
        intent = assessment.talk.intent if assessment.talk else "answer"
        if intent not in ("answer", "digression", "question"):  # it is no attempt at a pending sentence
            builder.state.retry = None
        mode: CorrectionMode = (
            "deferred" if intent in ("farewell", "correct_end") else self.get_correction_mode(builder)
        )
        correction_policy.respond_to_answer(builder, assessment, timestamp, mode)

    def add_corrections(self, builder: ResponseBuilder) -> None:
        if talk.get_talk_state(builder.state).correction_timing == "now":
            super().add_corrections(builder)
            return
        corrections = {correction.corrected_text: correction for correction in builder.state.corrections}
        for correction in list(corrections.values())[-MAX_DEFERRED_SENTENCES:]:
            sentence = group_errors_by_sentence(correction.learner_text, correction.errors)[0]
            builder.add_system_phrase("deferred_correction", wrong=sentence.learner_text.rstrip(".?!"))
            builder.response.lines.append(ResponseLine(sentence.corrected_text, "model"))


class Placement(FreeConversation):
    """A conversation with its own questions, which ends with an estimate of the learner's level."""

    uses_llm = False

    def add_objective(self, builder: ResponseBuilder) -> None:
        builder.add_system_phrase("placement_opening")
        builder.add_system_phrase("corrections_later")

    def add_result(self, builder: ResponseBuilder, summary: LessonSummary) -> LessonSummary:
        return replace(summary, placement=placement.announce_result(builder))


class Review(GradedActivity):
    correction_mode = "explicit"


class PronunciationDrill(Activity):
    """An optional drill, which ends when the learner declines or ignores it."""

    def handle_answer(self, builder: ResponseBuilder, assessment: Assessment, timestamp: float) -> None:
        word = builder.lesson.words_by_step[builder.state.step_id]
        is_detected = pronunciation_drill.find_worst_occurrence(word, assessment.pronunciation)
        if assessment.polarity == "no" and not (is_detected or word.phrase.startswith("No")):
            self._end_early(builder)
        else:
            super().handle_answer(builder, assessment, timestamp)

    def handle_timeout(self, builder: ResponseBuilder, event: ResponseTimeout, should_pause: bool) -> None:
        self._end_early(builder)

    def _end_early(self, builder: ResponseBuilder) -> None:
        builder.state.mode, builder.response.action = "completed", "scene_end"
        builder.add_system_phrase("words_left")


class Shadowing(PronunciationDrill):
    """A drill of whole lines from the scene that has just ended."""

    def add_introduction(self, builder: ResponseBuilder, event: LessonOpened) -> None:
        builder.add_system_phrase("shadowing_opening")

    def handle_answer(self, builder: ResponseBuilder, assessment: Assessment, timestamp: float) -> None:
        pronunciation_drill.handle_line_attempt(builder, assessment.pronunciation)
        if builder.state.has_ended:
            builder.add_system_phrase("shadowing_end")


class SceneSelection(Activity):
    correction_mode = "none"

    def handle_answer(self, builder: ResponseBuilder, assessment: Assessment, timestamp: float) -> None:
        # `is_blocked_input` is ignored: any new situation is far from the scene names. Drafting has its own moderation.
        if assessment.is_intelligible and (description := extract_scene_request(assessment.text, builder.current_step)):
            builder.add_role_line(["{request_reply}"])
            builder.state.slot_values |= {"next": "draft", "description": description}
            builder.state.mode, builder.response.action = "completed", "scene_end"
        elif assessment.is_intelligible and not assessment.is_resolved:
            builder.state.unintelligible_streak = 0
            builder.response.action, builder.response.score = "clarify", assessment.score
            builder.add_system_phrase("choose_again", "prompt", choices=builder.template_values["choices"])
        else:
            super().handle_answer(builder, assessment, timestamp)

    def add_ending(self, builder: ResponseBuilder) -> None:
        """Add no farewell, because the selected activity follows."""


_ACTIVITIES = {
    "scene": RolePlay(),
    "talk": FreeConversation(),
    "review": Review(),
    "words": PronunciationDrill(),
    "shadowing": Shadowing(),
    "lobby": SceneSelection(),
}


def get_activity(lesson: LessonDefinition) -> Activity:
    return Placement() if lesson.placement else _ACTIVITIES[lesson.activity]
