"""Tracks mispronounced words and handles attempts in the pronunciation drill and in shadowing."""

from voice_tutor.dialogue import navigation
from voice_tutor.dialogue.response_builder import ResponseBuilder
from voice_tutor.dialogue.state import DialogueState
from voice_tutor.domain.events import Assessment, ReviewOutcome
from voice_tutor.domain.speech_metrics import PracticeWord, PronunciationResult, ScoredWord

MIN_CLEAR_SCORE = 80


def update_practice_words(state: DialogueState, pronunciation: PronunciationResult) -> None:
    """Add newly flagged practice words, and remove those that reached `MIN_CLEAR_SCORE`."""
    superseded_words = {word.word.lower() for word in pronunciation.words if word.score >= MIN_CLEAR_SCORE}
    superseded_words |= {word.word.lower() for word in pronunciation.practice_words}
    retained_words = [word for word in state.practice_words if word.word.lower() not in superseded_words]
    state.practice_words = [*retained_words, *pronunciation.practice_words]


def find_worst_occurrence(word: PracticeWord, pronunciation: PronunciationResult | None) -> ScoredWord | None:
    """Return the lowest-scoring occurrence of `word` in `pronunciation`, or None if it was not detected."""
    scored_words = pronunciation.words if pronunciation and pronunciation.is_attempt else []
    occurrences = [scored_word for scored_word in scored_words if scored_word.word == word.word]
    return min(occurrences, key=lambda scored_word: scored_word.score, default=None)


def handle_word_attempt(builder: ResponseBuilder, assessment: Assessment) -> None:
    """Give feedback on a practice word. Advance after at most two attempts."""
    state, word = builder.state, builder.lesson.words_by_step[builder.state.step_id]
    worst_occurrence = find_worst_occurrence(word, assessment.pronunciation)
    is_first_attempt = not (state.retry and state.retry.attempt_count)
    if worst_occurrence and word.card and not state.is_word_rated:
        state.is_word_rated = True
        builder.response.review_outcome = ReviewOutcome(
            word.card, "lapsed" if worst_occurrence.flagged else "remembered", True
        )
    builder.response.action = "continue"
    if worst_occurrence and worst_occurrence.score >= MIN_CLEAR_SCORE:
        builder.add_system_phrase("word_clear")
    elif assessment.pronunciation and is_first_attempt and state.retry:
        state.retry.attempt_count += 1
        if worst_occurrence and worst_occurrence.flagged:
            builder.add_own_recording(word.phrase)
            builder.add_pronunciation_tip(worst_occurrence.sound)
        builder.add_system_phrase("try_again")
        builder.request_repetition("model", state.retry)
        return
    else:
        builder.add_system_phrase("word_later" if worst_occurrence else "moving_on")
    state.answer_count += bool(worst_occurrence)
    navigation.skip_step(builder)


def handle_line_attempt(builder: ResponseBuilder, pronunciation: PronunciationResult | None) -> None:
    """Give feedback on a shadowed line, about its lowest-scoring flagged word. Advance after at most two attempts."""
    retry, builder.response.action = builder.state.retry, "continue"
    attempt = pronunciation if pronunciation and pronunciation.is_attempt else None
    worst_word = min(attempt.practice_words if attempt else [], key=lambda word: word.score, default=None)
    if attempt and not worst_word:
        builder.add_system_phrase("line_clear" if attempt.score >= MIN_CLEAR_SCORE else "line_heard")
    elif pronunciation and retry and not retry.attempt_count:
        retry.attempt_count += 1
        if worst_word:
            builder.add_system_phrase("line_hard_word", word=worst_word.word)
            builder.add_own_recording(worst_word.phrase)
            builder.add_pronunciation_tip(worst_word.sound)
        else:
            builder.add_system_phrase("line_not_heard")
        builder.add_system_phrase("try_again")
        builder.request_repetition("model", retry)
        return
    else:
        builder.add_system_phrase("word_later" if worst_word else "moving_on")
    navigation.skip_step(builder)
