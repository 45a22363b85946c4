"""Conducts a placement interview: orders its questions, decides when it is over, and announces the result."""

from voice_tutor.dialogue.response_builder import ResponseBuilder
from voice_tutor.dialogue.state import TalkState
from voice_tutor.domain.events import ResponseLine
from voice_tutor.domain.placement import PlacementInterview, PlacementResult
from voice_tutor.domain.talk import TalkQuestion

DURATION_S = 300
MAX_DURATION_S = 480  # for a learner who has not reached `MIN_WORDS` after `DURATION_S`
MIN_WORDS = 150
MAX_WORDS = 450
MAX_QUESTIONS = 14  # including "Can you tell me more?" and the like
QUESTIONS_PER_STAGE = 2
# A stage is reached after this many words each, even if fewer questions were asked, and never with under a third.
WORDS_PER_STAGE = 100


def _count_words(talk: TalkState) -> int:
    return sum(len(answer.split()) for answer in talk.unaided_answers)


def list_next_questions(interview: PlacementInterview, talk: TalkState, seed: int) -> list[TalkQuestion]:
    """Return the questions that have not been asked, those of the learner's stage first. `seed` rotates each stage."""
    if len(talk.asked_texts) >= MAX_QUESTIONS:
        return []
    word_count = _count_words(talk)
    stage_index = max(len(talk.asked_texts) // QUESTIONS_PER_STAGE, word_count // WORDS_PER_STAGE)
    stage_index = min(stage_index, 3 * word_count // WORDS_PER_STAGE)
    stages = [*reversed(interview.stages[: stage_index + 1]), *interview.stages[stage_index + 1 :]]
    questions = (stage[(seed + offset) % len(stage)] for stage in stages for offset in range(len(stage)))
    return [question for question in questions if question.text.en not in talk.asked_texts]


def is_over(talk: TalkState) -> bool:
    word_count = _count_words(talk)
    time_limit_s = DURATION_S if word_count >= MIN_WORDS else MAX_DURATION_S
    return word_count >= MAX_WORDS or talk.elapsed_s >= time_limit_s or len(talk.asked_texts) >= MAX_QUESTIONS


def announce_result(builder: ResponseBuilder) -> PlacementResult:
    """Rate the learner's unaided answers, and say the level, its range, the reasons and the disclaimer."""
    assert builder.lesson.placement
    assert builder.state.talk
    result = builder.lesson.placement.rate_answers(builder.state.talk.unaided_answers)
    builder.response.lines += [ResponseLine(text.en, "coach") for text in result.texts]
    return result
