"""Assesses review cards (a past error and its correction), saved words and pronunciation drills."""

import re
from dataclasses import replace

from rapidfuzz import fuzz

from voice_tutor.assessment.analyzer import UtteranceAnalyzer
from voice_tutor.assessment.pipeline import Assessor
from voice_tutor.assessment.practice_words import add_practice_words
from voice_tutor.assessment.utterance import Utterance, UtteranceAnalysis
from voice_tutor.dialogue.state import DialogueState
from voice_tutor.domain.events import AnswerMatch, Assessment
from voice_tutor.domain.lesson import LessonDefinition, ReviewCard
from voice_tutor.domain.vocabulary import DictionaryEntry
from voice_tutor.nlp.gec.construction_detector import detect_constructions
from voice_tutor.nlp.gec.guards import list_lost_content_words, preserves_meaning
from voice_tutor.nlp.gec.word_forms import get_lemmas
from voice_tutor.nlp.nlu.intent_index import CommonIntents
from voice_tutor.nlp.text.normalization import (
    detect_polarity,
    is_chinese,
    is_gibberish,
    normalize_text,
    normalize_unicode,
    split_words,
)
from voice_tutor.nlp.text.sentences import parse_words
from voice_tutor.nlp.text_models import TextModels
from voice_tutor.speech.pronunciation.scorer import score_pronunciation

# Thresholds on fuzz.ratio, 0 to 100.
SAME_SENTENCE_MIN_SIMILARITY = 85
PARAPHRASE_MIN_SIMILARITY = 60
NEW_SENTENCE_MIN_WORDS = 3
REQUEST_OPENING = re.compile(
    r"\b(?:(?:i|we)(?: would like|'d like| want| need)|(?:could|can|may) (?:i|we) (?:have|get))\b"
)


class ReviewAssessor(Assessor):
    def __init__(self, lesson: LessonDefinition, common_intents: CommonIntents, models: TextModels) -> None:
        super().__init__(lesson, common_intents, models, _match_current_step)

    def assess_utterance(self, utterance: Utterance, state: DialogueState) -> UtteranceAnalysis:
        if practice_word := self._lesson.words_by_step.get(state.step_id):
            normalized = replace(utterance, text=normalize_unicode(utterance.text))
            analysis = self._analyzer.analyze_utterance(normalized, normalized.text, state, self._learner_name)
            return _assess_practice_phrase(utterance, analysis, practice_word.phrase)
        card = self._lesson.cards_by_step.get(state.step_id)
        analysis = super().assess_utterance(_add_card_hypotheses(utterance, card) if card else utterance, state)
        if not (card or state.step_id in self._lesson.saved_words_by_step):
            return analysis
        assessment = analysis.assessment
        if not utterance.is_spoken or assessment.command or assessment.is_blocked_input or not analysis.words:
            return analysis
        if card and not assessment.is_understood:  # possibly an ASR error
            return replace(analysis, assessment=Assessment(assessment.text, is_intelligible=False))
        return replace(analysis, verification_timing="before") if analysis.verification_timing else analysis


def _add_card_hypotheses(utterance: Utterance, card: ReviewCard) -> Utterance:
    """Let acoustic verification choose between both sentences of `card`, whatever the transcript."""
    sentences = card.correction.learner_text, card.correction.corrected_text
    matches = (sentence for sentence in sentences if normalize_text(sentence) == normalize_text(utterance.text))
    return replace(utterance, text=next(matches, utterance.text), alternatives=(*sentences, *utterance.alternatives))


def _assess_practice_phrase(utterance: Utterance, analysis: UtteranceAnalysis, phrase: str) -> UtteranceAnalysis:
    """Score the pronunciation of `phrase`. The reply depends on it, so verification must run first."""
    assessment, emissions = analysis.assessment, utterance.emissions
    if assessment.command or not analysis.words:
        return analysis
    pronunciation = add_practice_words(score_pronunciation(emissions, phrase), phrase) if emissions else None
    is_complete = assessment.repeats_target or len(analysis.words) >= len(split_words(phrase))
    polarity = detect_polarity(normalize_text(utterance.text))
    return UtteranceAnalysis(
        utterance,
        Assessment(assessment.text, polarity=polarity, repeats_target=is_complete, pronunciation=pronunciation),
        "complete" if is_complete else "uncertain",
        analysis.words,
        "before" if utterance.is_spoken and not emissions else None,
    )


def _match_current_step(
    analyzer: UtteranceAnalyzer, analysis: UtteranceAnalysis, state: DialogueState
) -> UtteranceAnalysis:
    """Match `analysis` only to the current step, by sentence form rather than by intent."""
    assessment, text, step_match = analysis.assessment, analysis.assessment.text, AnswerMatch(state.step_id, 0)
    if not analysis.words or is_chinese(text) or is_gibberish(text):
        return analysis
    if card := analyzer.lesson.cards_by_step.get(state.step_id):
        is_answer = _is_card_attempt(card, assessment)
    elif saved_word := analyzer.lesson.saved_words_by_step.get(state.step_id):
        is_answer = _is_word_recalled(saved_word.entry, assessment)
        is_bare_word = len(split_words(text)) <= len(split_words(saved_word.entry.word)) + 1  # with an article
        if is_bare_word and not assessment.repeats_target:
            step_match = AnswerMatch(state.step_id, len(analyzer.lesson.scene.get_step(state.step_id).answers) - 1)
    else:
        is_answer = step_match in assessment.matches or _uses_elicited_construction(analyzer.lesson, assessment, state)
    if not (is_answer or assessment.repeats_target):
        assessment = replace(
            assessment, matches=[], acts=assessment.acts if assessment.command else [], is_slot_correction=False
        )
        return replace(analysis, assessment=assessment)
    answer = Assessment(
        text, matches=[step_match], repeats_target=assessment.repeats_target, disfluent_text=assessment.disfluent_text
    )
    is_known_complete = analysis.end_of_turn == "complete" or bool(card and text == card.correction.corrected_text)
    end_of_turn = analyzer.detect_end_of_turn(answer, state, is_known_complete)
    return replace(analysis, assessment=answer, end_of_turn=end_of_turn)


def _has_same_meaning(sentence: str, attempt: str) -> bool:
    """Return whether `attempt` keeps the content of `sentence`. All forms of a request count as equal."""
    sentence, attempt = (REQUEST_OPENING.sub("i want", normalize_text(text)) for text in (sentence, attempt))
    keeps_content = not list_lost_content_words(sentence.split(), attempt.split())
    return keeps_content and preserves_meaning(parse_words(sentence), attempt.split())


def _is_card_attempt(card: ReviewCard, assessment: Assessment) -> bool:
    text, original_text = normalize_text(assessment.text), normalize_text(card.correction.learner_text)
    similarity = max(fuzz.ratio(text, original_text), fuzz.ratio(text, normalize_text(card.correction.corrected_text)))
    is_complete = len(text.split()) >= len(original_text.split()) - 1
    is_paraphrase = similarity >= PARAPHRASE_MIN_SIMILARITY or AnswerMatch(card.step_id, 0) in assessment.matches
    keeps_meaning = _has_same_meaning(original_text, text) or _has_same_meaning(card.correction.corrected_text, text)
    return (
        is_complete
        and keeps_meaning
        and (similarity >= SAME_SENTENCE_MIN_SIMILARITY or (is_paraphrase and not assessment.command))
    )


def _is_word_recalled(entry: DictionaryEntry, assessment: Assessment) -> bool:
    """Return whether the answer contains `entry.word` in any inflection. A phrase may be split: "try it on"."""
    text, word, example = (
        normalize_text(source).replace("é", "e") for source in (assessment.text, entry.word, entry.example)
    )
    if assessment.command and assessment.command != word and text not in (word, example):
        return False
    if re.search(rf"\b{' ?'.join(word.replace(' ', ''))}s?\b", text):  # also "roundtrip" for "round trip"
        return True
    remaining_forms = ({token, *get_lemmas(token)} for token in text.split())
    return all(any(part in forms for forms in remaining_forms) for part in word.split())


def _uses_elicited_construction(lesson: LessonDefinition, assessment: Assessment, state: DialogueState) -> bool:
    text, elicited_types = assessment.text, lesson.scene.get_step(state.step_id).invites
    card_sentences = {normalize_text(card.correction.corrected_text) for card in lesson.cards_by_step.values()}
    if not assessment.is_answer or normalize_text(text) in card_sentences:
        return False
    return len(split_words(text)) >= NEW_SENTENCE_MIN_WORDS and bool(
        set(detect_constructions(text)) & set(elicited_types)
    )
