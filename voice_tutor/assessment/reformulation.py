"""Selects a scene sentence as an example for an uncorrectable answer, or as the full form of a fragment."""

from dataclasses import replace

from voice_tutor.assessment.scoring import REWRITE_SCORE
from voice_tutor.dialogue.state import DialogueState, get_accepted_sentence, get_template_values
from voice_tutor.domain.events import Assessment
from voice_tutor.domain.grammar_errors import is_question
from voice_tutor.domain.lesson import LessonDefinition
from voice_tutor.domain.scene import Scene, filter_renderable, render_template, strip_pause_markers
from voice_tutor.nlp.gec.corrector import GrammarCorrector
from voice_tutor.nlp.gec.guards import list_lost_content_words, list_numbers
from voice_tutor.nlp.nlu.intent_index import IntentIndex
from voice_tutor.nlp.nlu.slots import extract_slot
from voice_tutor.nlp.text.clause import parse_clauses
from voice_tutor.nlp.text.lexicon import get_common_verb
from voice_tutor.nlp.text.normalization import has_negation, normalize_text, split_words

# Added to the embedding similarity, which is insensitive to these differences.
SLOT_MATCH_BONUS = 0.1
SLOT_MISMATCH_PENALTY = -0.5
MOOD_MISMATCH_PENALTY = -0.1
FRAGMENT_PENALTY = -0.1
MAX_FRAGMENT_WORDS = 3
MAX_CANDIDATES = 4
MAX_LOST_WORDS = 3
MAX_LENGTH_RATIO = 1.6  # of the learner's text to an example


def add_example(
    lesson: LessonDefinition, state: DialogueState, answer: Assessment, index: IntentIndex, corrector: GrammarCorrector
) -> Assessment:
    """Offer the scene sentence nearest to `answer`, since a partial correction would be ungrammatical."""
    if answer.repeats_target and state.retry:
        text = get_accepted_sentence(lesson, state)
    else:
        # Unlike reference answers, a teacher's examples may contain errors.
        candidates = [text for text in _rank_reformulations(index, answer, state) if _adds_no_facts(text, answer.text)]
        candidates = [text for text in candidates if _keeps_most_content(text, answer.text)]
        text = next(filter(corrector.is_correct, candidates[:MAX_CANDIDATES]), "")
    if not text:
        return answer
    return replace(answer, needs_rewrite=True, corrected_text=text, score=REWRITE_SCORE, correct_constructions=[])


def expand_fragment(answer: Assessment, state: DialogueState, index: IntentIndex) -> Assessment:
    """Where the goal is to ask, set `recast` to the reference question that a fragment stands for."""
    words, step = split_words(answer.text), index.scene.get_step(state.step_id)
    matches = [match for match in answer.matches if match.step_id == step.id]
    if not (step.learner_leads and matches and 0 < len(words) < MAX_FRAGMENT_WORDS):
        return answer
    questions = (
        text
        for text in _collect_candidates(index.scene, replace(answer, matches=matches), state)
        if is_question(text)
        and set(words) < set(split_words(text))
        and len(split_words(text)) > MAX_FRAGMENT_WORDS
        and _adds_no_facts(text, answer.text)
    )
    return replace(answer, recast=next(questions, ""))


def _adds_no_facts(candidate: str, learner_text: str) -> bool:
    """Return whether `candidate` keeps the polarity of `learner_text`, and adds only function words and verbs."""
    words, learner_words = split_words(candidate), split_words(learner_text)
    return (
        all(map(get_common_verb, list_lost_content_words(words, learner_words)))
        and set(list_numbers(words)) <= set(list_numbers(learner_words))
        and has_negation(" ".join(words)) == has_negation(" ".join(learner_words))
    )


def _keeps_most_content(candidate: str, learner_text: str) -> bool:
    """An example that drops part of the learner's message would seem to replace it. Verbs may change."""
    words = split_words(learner_text)
    lost_words = set(list_lost_content_words(words, split_words(candidate)))
    is_one_clause = len(parse_clauses(learner_text)) == 1
    return (
        len(words) <= MAX_LENGTH_RATIO * len(split_words(candidate))
        and len(lost_words) <= MAX_LOST_WORDS
        and sum(not get_common_verb(word) for word in lost_words) <= is_one_clause
    )


def _rank_reformulations(intent_index: IntentIndex, assessment: Assessment, state: DialogueState) -> list[str]:
    """Return candidates, most similar first. Small talk has none."""
    normalized_text, scene = normalize_text(assessment.text), intent_index.scene
    embedding = intent_index.embedder.embed_text(normalized_text)

    def score_candidate(candidate: str) -> float:
        normalized_candidate = normalize_text(candidate)
        return (
            float(intent_index.embedder.embed_text(normalized_candidate) @ embedding)
            + _score_slot_agreement(scene, assessment, candidate)
            + MOOD_MISMATCH_PENALTY * (is_question(candidate) != is_question(assessment.text))
            + FRAGMENT_PENALTY * (len(normalized_candidate.split()) <= MAX_FRAGMENT_WORDS)
        )

    return sorted(_collect_candidates(scene, assessment, state), key=score_candidate, reverse=True)


def _collect_candidates(scene: Scene, assessment: Assessment, state: DialogueState) -> list[str]:
    if not assessment.matches:
        replies = [act.replies for act in assessment.acts]
        return [text for question in scene.side_questions if question.reply in replies for text in question.examples]
    match, template_values = assessment.matches[0], get_template_values(scene, state) | assessment.slot_values
    answers = scene.get_step(match.step_id).answers
    candidates = []
    for answer in (step_answer for step_answer in answers if step_answer.means == answers[match.answer_index].means):
        reference_answers = filter_renderable(
            [strip_pause_markers(reference_answer.en) for reference_answer in answer.models], template_values
        )
        candidates += [render_template(reference_answer, template_values) for reference_answer in reference_answers]
        candidates += [*answer.examples, *(corrected_text for _, corrected_text in answer.wrong)]
    return candidates


def _score_slot_agreement(scene: Scene, assessment: Assessment, candidate: str) -> float:
    steps = [scene.get_step(match.step_id) for match in assessment.matches[:1]]
    candidate_values = {
        name: extract_slot(scene.details[name], candidate, is_requested=name == step.detail)
        for step in steps
        for name in filter(None, [step.detail, *step.also])
    }
    return sum(
        SLOT_MATCH_BONUS if value == assessment.slot_values.get(name) else SLOT_MISMATCH_PENALTY
        for name, value in candidate_values.items()
        if value
    )
