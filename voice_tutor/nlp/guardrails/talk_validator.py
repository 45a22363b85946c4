"""Keeps only the parts of an LLM's turn in a free conversation that may be spoken, taught or stored."""

from voice_tutor.dialogue.state import TalkState
from voice_tutor.domain.events import Assessment
from voice_tutor.domain.scene import split_sentences
from voice_tutor.domain.talk import GeneratedTurn
from voice_tutor.nlp.gec.guards import list_lost_content_words, list_numbers
from voice_tutor.nlp.guardrails.reply_validator import GroundingContext, ReplyValidator
from voice_tutor.nlp.text.normalization import detect_polarity, has_negation, normalize_text, split_words

MAX_REPLY_WORDS = 50
MAX_SENTENCE_WORDS = 25
MAX_FACT_WORDS = 15
FACT_WORDS = ["learner", "name", "call", "like", "enjoy", "live", "work"]  # a fact may add these to what was said
ANSWERED_MIN_LOGIT = 2.0
# Cosine similarities.
SAME_QUESTION_MIN_SIMILARITY = 0.88
SAME_FACT_MIN_SIMILARITY = 0.9
SAME_MEANING_MIN_SIMILARITY = 0.65


def validate_generated_turn(
    validator: ReplyValidator, generated: GeneratedTurn, assessment: Assessment, talk: TalkState, known_facts: list[str]
) -> GeneratedTurn | None:
    """Return `generated` without its invalid parts, or None if its reply to `assessment` must not be spoken."""
    text, asked_text, models = assessment.text, talk.question.text.en, validator.models
    answers = [answer for _, answer in talk.answers]
    context = GroundingContext(text, [*known_facts, *answers], [*answers, text], is_conversation=True)
    results = [validator.validate_sentence(sentence, context) for sentence in generated.sentences]
    question_results = [validator.validate_sentence(part, context) for part in split_sentences(generated.question)]
    is_too_long = len(" ".join(generated.sentences).split()) > MAX_REPLY_WORDS
    if is_too_long or "invalid" in results or "unsafe" in results + question_results:
        return None

    def is_similar(sentence: str, others: list[str], min_similarity: float) -> bool:
        return max(validator.compute_similarities(sentence, others), default=0) >= min_similarity

    def is_teachable(sentence: str) -> bool:
        is_short = 0 < len(sentence.split()) <= MAX_SENTENCE_WORDS
        return is_short and validator.is_harmless(sentence, context) and models.corrector.is_correct(sentence)

    question = generated.question
    is_new_question = (
        question_results[-1:] == ["question"]
        and question_results.count("valid") == len(question_results) - 1
        and len(question.split()) <= MAX_SENTENCE_WORDS
        and not is_similar(question, talk.asked_texts, SAME_QUESTION_MIN_SIMILARITY)
        and models.conversation_model.score_coverage(text, asked_text, (question,))[0] < ANSWERED_MIN_LOGIT
    )
    rewording = generated.more_natural
    is_rewording = (
        assessment.is_grammatical
        and normalize_text(rewording) not in normalize_text(text)
        and any(
            _keeps_facts(sentence, rewording) and is_similar(rewording, [sentence], SAME_MEANING_MIN_SIMILARITY)
            for sentence in (text, *split_sentences(text))
        )
        and is_teachable(rewording)
    )
    facts = [
        fact
        for fact in generated.facts
        if 0 < len(fact.split()) <= MAX_FACT_WORDS
        and _is_stated(fact, asked_text, text)
        and not is_similar(fact, known_facts, SAME_FACT_MIN_SIMILARITY)
        and '"' not in fact
        and validator.is_harmless(fact, context)
    ]
    return GeneratedTurn(
        [sentence for sentence, result in zip(generated.sentences, results, strict=True) if result == "valid"],
        question * is_new_question,
        generated.example * (is_new_question and is_teachable(generated.example)),
        rewording * is_rewording,
        facts,
    )


def _keeps_facts(sentence: str, rewording: str) -> bool:
    """Return whether `rewording` has the numbers of `sentence`, and is negative only if `sentence` is."""
    numbers, new_numbers = (list_numbers(split_words(text)) for text in (sentence, rewording))
    is_negative, is_now_negative = (has_negation(normalize_text(text)) for text in (sentence, rewording))
    return numbers == new_numbers and is_negative == is_now_negative


def _is_stated(fact: str, question: str, answer: str) -> bool:
    """Return whether `answer` states `fact`. It may use the words of `question` if it has the same polarity."""
    is_negative, is_answer_negative = (has_negation(normalize_text(text)) for text in (fact, answer))
    is_denial = is_answer_negative or detect_polarity(normalize_text(answer)) == "no"
    words, stated_words = split_words(fact), split_words(f"{question} {answer}" if is_negative == is_denial else answer)
    return (
        not list_lost_content_words(words, stated_words + FACT_WORDS)
        and set(list_numbers(words)) <= set(list_numbers(stated_words))
        and is_negative <= is_denial
    )
